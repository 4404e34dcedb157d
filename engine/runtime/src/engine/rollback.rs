//! A rollback: a new run of `migrate`, whose plan comes from an earlier run's journal.

use std::collections::BTreeMap;

use kastellan_config::ApprovalRule;
use kastellan_model::host::HostResult;
use kastellan_model::{BrokerId, Guardrail, Partition, PartitionId, Scope};
use kastellan_records::{Move, MoveState, Part, RunId, Trigger};
use serde_json::{Value, json};

use super::Engine;
use crate::cluster::ManagedCluster;
use crate::runs::read_part;
use crate::text::some_of;
use crate::{EngineError, EngineResult, Origin, PolicySource, RunRequest, RunSummary, Settings};

const MIGRATE: &str = "migrate";

/// What a rollback keeps of a migration's settings: its pace.
const PACE: [&str; 4] = ["throttle", "max_moves_per_broker", "adjust_every", "max_produce_latency"];

/// The entries of a plan that undoes the finished moves, and the partitions that have changed since.
async fn way_back(cluster: &ManagedCluster, moves: Vec<Move>) -> HostResult<(Vec<Value>, Vec<PartitionId>)> {
    // For a partition's replicas, and for each broker's directory: the first origin, with the last target.
    let mut moved: BTreeMap<PartitionId, BTreeMap<Option<BrokerId>, Move>> = BTreeMap::new();
    for done in moves.into_iter().filter(|it| it.state == MoveState::Done) {
        let own = moved.entry(done.partition.clone()).or_default();
        let first = own.entry(done.between_dirs.as_ref().map(|it| it.broker)).or_insert_with(|| done.clone());
        first.target = done.target;
        if let Some((first, last)) = first.between_dirs.as_mut().zip(done.between_dirs) {
            first.to = last.to;
        }
    }
    let ids: Vec<PartitionId> = moved.keys().cloned().collect();
    let metadata = cluster.metadata(Scope::Partitions(&ids)).await?;
    let storage = cluster.kafka()?.storage(Scope::Partitions(&ids)).await?;
    let (mut entries, mut changed) = (Vec::new(), Vec::new());
    for (id, moves) in moved {
        let stands = |now: &Partition, done: &Move| {
            metadata.topic(&id.topic).is_some_and(|topic| topic.id == done.topic_id)
                && match &done.between_dirs {
                    Some(it) => storage.dir_of(&id, it.broker, false).is_none_or(|dir| dir == it.to),
                    None => now.replicas == done.target,
                }
        };
        let Some(now) = metadata.partition(&id).filter(|now| moves.values().all(|done| stands(now, done)))
        else {
            changed.push(id);
            continue;
        };
        let replicas = moves.get(&None).map_or_else(|| now.target(), |done| done.original.clone());
        let mut entry = json!({"topic": id.topic, "partition": id.partition, "replicas": replicas});
        if moves.keys().any(Option::is_some) {
            let dir = |broker| Some(moves.get(&Some(broker))?.between_dirs.as_ref()?.from.as_str());
            entry["log_dirs"] = replicas.iter().map(|&broker| dir(broker).unwrap_or("any")).collect();
        }
        entries.push(entry);
    }
    Ok((entries, changed))
}

impl Engine {
    /// Puts the partitions that run `id` moved back where it found them, under that run's grants and windows.
    /// One that has been deleted, or moved again since, is left alone.
    pub async fn rollback(&self, id: RunId, dry_run: bool, origin: Origin) -> EngineResult<RunSummary> {
        // Before the plan is built, which would differ once the first rollback is under way.
        if let Some(key) = origin.stored_key(None)
            && let Some(earlier) = self.store().run_by_idempotency_key(&key).await?
            && (earlier.spec.rollback_of, earlier.spec.dry_run) == (Some(id), dry_run)
        {
            return Ok((&earlier).into());
        }
        let run = self.stored(id).await?;
        if !run.status.state.is_final() {
            return Err(EngineError::Conflict(format!(
                "run {id} is {}; cancel it first, or let it end",
                run.status.state
            )));
        }
        let cluster = self.runner().cluster(Some(&run.spec.cluster))?;
        let (undoable, changed) = way_back(&cluster, self.store().moves(id, 0, u32::MAX).await?).await?;
        let left_alone = some_of(&changed);
        if undoable.is_empty() {
            let why = if changed.is_empty() {
                "it finished no move".to_owned()
            } else {
                format!("{left_alone} changed since")
            };
            return Err(EngineError::Conflict(format!("run {id} has nothing to roll back: {why}")));
        }

        let mut settings = Settings::new();
        let policy = run.status.stage.as_ref().map_or(&run.spec.policy, |stage| &stage.policy);
        for part in [Part::Settings, Part::StageSettings] {
            let earlier: Settings = read_part(self.store(), id, part).await?.unwrap_or_default();
            let paced = policy == MIGRATE || policy == "rebalance";
            settings.extend(earlier.into_iter().filter(|(key, _)| paced && PACE.contains(&key.as_str())));
        }
        settings.insert("plan".into(), json!({"version": 1, "partitions": undoable}));

        let spec = &run.spec;
        let mut request = RunRequest {
            cluster: Some(spec.cluster.clone()),
            grants: spec.grants.clone(),
            relax: spec.relax.clone(),
            windows: spec.windows.clone(),
            approval: match (spec.needs_approval, spec.second_person) {
                (_, true) => ApprovalRule::SecondPerson,
                (true, _) => ApprovalRule::Manual,
                _ => ApprovalRule::None,
            },
            dry_run,
            origin: Origin { trigger: Trigger::Rollback, ..origin },
            rollback_of: Some(id),
            ..RunRequest::new(PolicySource::Name(MIGRATE.into()), settings)
        };
        // What was there before is allowed back, whatever its racks and its length.
        request.relax.extend([Guardrail::RackSpread, Guardrail::ReplicationFactor]);
        request.settings.insert("allow_replication_factor_change".into(), true.into());
        let summary = self.submit(request).await?;
        if let Some(new) = self.runner().active_run(summary.id).filter(|_| !changed.is_empty()) {
            let message = format!("left alone, since they have changed since run {id}: {left_alone}");
            new.note(summary.created_at, kastellan_model::host::Level::Warn, message);
        }
        Ok(summary)
    }
}
