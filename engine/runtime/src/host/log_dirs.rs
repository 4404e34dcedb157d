//! Choosing the directory of a new replica, and moving a replica between two directories of its broker.

use kastellan_model::guardrails::MoveJudge;
use kastellan_model::host::{ErrorCode, HostError, HostResult, Refusals};
use kastellan_model::{BrokerId, GrantKind, Marks, PartitionId};
use kastellan_records::{ActionKind, DirChange, Move, MoveState, RunStatus, Target, Write};
use serde_json::json;

use super::{StepHost, invalid};
use crate::actions::{Acting, Intent, marked, unjournaled};
use crate::moves::with_state;
use crate::text::some_of;

fn intent(id: &PartitionId, broker: BrokerId, from: Option<&str>, to: &str) -> Intent {
    let target = Target::Replica { partition: id.clone(), broker };
    Intent { kind: ActionKind::LogDir, target, before: json!(from), after: json!(to) }
}

impl StepHost {
    /// Tells brokers where to create new replicas, and takes out of `moves` those for which that failed. It needs
    /// no approval beyond that of the moves.
    pub(super) async fn steer(
        &self,
        acting: &Acting<'_>,
        replicas: Vec<(PartitionId, BrokerId, String)>,
        moves: &mut Vec<Move>,
    ) -> HostResult<Refusals> {
        if replicas.is_empty() {
            return Ok(Refusals::new());
        }
        let kafka = self.run.cluster.kafka()?;
        let intents = replicas.iter().map(|(id, broker, dir)| intent(id, *broker, None, dir)).collect();
        let send = async {
            let mut outcomes = Vec::new();
            for (id, broker, dir) in &replicas {
                outcomes.push(kafka.set_log_dir(id, *broker, dir).await);
            }
            Ok(outcomes)
        };
        let outcomes = acting.perform(&self.run, intents, send).await?;
        let mut refusals: Refusals = replicas
            .iter()
            .zip(outcomes)
            .filter_map(|((id, ..), it)| Some((id.clone(), it.err()?.into())))
            .collect();
        refusals.dedup_by(|a, b| a.0 == b.0);
        moves.retain(|known| refusals.iter().all(|(id, _)| *id != known.partition));
        Ok(refusals)
    }

    pub(super) async fn place_log(&self, id: PartitionId, broker: BrokerId, dir: String) -> HostResult<()> {
        self.granted(GrantKind::Reassign, [&*id.topic])?;
        let is_dir = |path: &str| path.trim_end_matches('/') == dir.trim_end_matches('/');
        let own = self.run.memory().dir_moves.get(&(id.clone(), broker)).cloned();
        if let Some(own) =
            own.as_ref().filter(|it| it.between_dirs.as_ref().is_some_and(|it| is_dir(&it.from)))
        {
            // That cancels the run's own move, which is always allowed.
            let acting = self.runner.act(&self.run.cluster).await?;
            let refusals = acting.cancel_dir_moves(&self.run, |known| known.seq == own.seq).await?;
            return refusals
                .into_iter()
                .find(|(other, _)| *other == id)
                .map_or(Ok(()), |(_, error)| Err(error));
        }
        let rules = self.guardrails();
        rules.judge_topic(&id.topic)?;
        let acting = self.begin_change().await?;
        let facts = self.facts(vec![id.clone()]).await?;
        let (Some(topic), Some(partition)) = (facts.metadata.topic(&id.topic), facts.metadata.partition(&id))
        else {
            return Err(HostError::new(ErrorCode::NotFound, format!("{id}: there is no such partition")));
        };
        let storage = &facts.storage;
        let dirs = || (0..).zip(&storage.dirs).filter(|(_, known)| known.broker == broker && !known.offline);
        let Some((at, destination)) = dirs().find(|(_, known)| is_dir(&known.path)) else {
            let paths = some_of(dirs().map(|(_, known)| &known.path));
            return Err(invalid(format!(
                "{id}: broker {broker} has no log directory {dir}; it has: {paths}"
            )));
        };
        let (from, to) = (storage.dir_of(&id, broker, false), destination.path.as_str());
        if storage.dir_of(&id, broker, true).or(from) == Some(to) {
            return Ok(());
        }
        if from != Some(to) {
            MoveJudge::new(&rules, &Marks::new(), &facts).judge_dir(&id, at)?;
        }
        let intent = intent(&id, broker, from, to);
        self.approved(std::slice::from_ref(&intent)).await?;

        let Some(from) = from.filter(|&from| from != to) else {
            let kafka = self.run.cluster.kafka()?;
            let send = async { Ok(vec![kafka.set_log_dir(&id, broker, to).await]) };
            acting.perform(&self.run, vec![intent], send).await?.into_iter().collect::<Result<(), _>>()?;
            self.run.memory().placed.extend(from.is_none().then(|| ((id, broker), to.to_owned())));
            return Ok(());
        };
        let new = Move {
            seq: own.map_or(0, |known| known.seq),
            topic_id: topic.id.clone(),
            original: partition.target(),
            target: partition.target(),
            size_bytes: storage.size_on(&id, broker),
            state: MoveState::Starting,
            started_at: self.runner.now(),
            finished_at: None,
            between_dirs: Some(DirChange { broker, from: from.to_owned(), to: to.to_owned() }),
            partition: id,
        };
        self.move_between_dirs(&acting, new, intent, (broker, to)).await
    }

    async fn move_between_dirs(
        &self,
        acting: &Acting<'_>,
        mut new: Move,
        intent: Intent,
        (broker, to): (BrokerId, &str),
    ) -> HostResult<()> {
        let run = &*self.run;
        self.runner.take_turn(run)?;
        acting.claim().await?;
        let copies_here = |status: &mut RunStatus| status.log_dir_brokers.insert(broker);
        run.update_if(&self.runner, Vec::new(), copies_here).await.map_err(unjournaled)?;
        acting.sync_throttles(run, &[], "for a move between directories").await?;
        self.unblocked()?;

        let actions = acting.draft(run, vec![intent], None);
        if new.seq == 0 {
            new.seq = actions[0].seq;
        }
        new.started_at = self.runner.now();
        let begun = vec![Write::Actions(run.id, actions.clone()), Write::Moves(run.id, vec![new.clone()])];
        acting.commit(Some(run), begun).await?;
        let outcome = run.cluster.kafka()?.set_log_dir(&new.partition, broker, to).await;
        let state = match &outcome {
            Ok(()) => MoveState::Copying,
            Err(error) if error.outcome_unknown() => MoveState::Starting,
            Err(_) => MoveState::Cancelled,
        };
        let after = Write::Moves(run.id, vec![with_state(&new, state, self.runner.now())]);
        acting.commit(Some(run), vec![marked(run, actions, &vec![outcome.clone()]), after]).await?;
        Ok(outcome?)
    }
}
