//! Works out the run that undoes an earlier one, from that one's journal.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_config::builtin;
use kastellan_input::{Assignment, Reassignment};
use kastellan_model::host::{HostResult, RateBounds};
use kastellan_model::{BrokerId, Guardrail, Partition, PartitionId, Scope};
use kastellan_records::{Action, ActionKind, ActionOutcome, Move, MoveState, Part, Run, Target, Trigger};
use serde_json::json;

use crate::clusters::ManagedCluster;
use crate::commands::Task;
use crate::gate::{Premise, Sight};
use crate::runs::{self, Checked, read_part};
use crate::text::some_of;
use crate::{EngineError, EngineResult, Origin, PolicySource, RunRequest, Runner, Settings, changes};

/// What the history shows in place of a policy, if the rollback moves nothing.
pub(crate) const NAME: &str = "rollback";

/// An ended run, with all that it did.
pub(crate) struct History {
    pub run: Run,
    pub actions: Vec<Action>,
    pub moves: Vec<Move>,
}

/// The rollback has the run's grants, windows, approval and pace.
pub(crate) async fn plan(
    runner: &Runner,
    history: History,
    dry_run: bool,
    origin: Origin,
) -> EngineResult<Checked> {
    let History { run, mut actions, moves } = history;
    let (id, spec) = (run.id, &run.spec);
    if !run.status.state.is_final() {
        let message = format!("run {id} is {}; cancel it first, or let it end", run.status.state);
        return Err(EngineError::Conflict(message));
    }
    if let Some(other) =
        runner.runs.unfinished(|it| it.spec.rollback_of == Some(id) && !it.spec.dry_run && !dry_run)
    {
        return Err(EngineError::Conflict(format!("run {} is rolling back run {id} already", other.id)));
    }
    let cluster = runner.clusters.successor(&spec.cluster, &runner.runs)?;
    crate::clusters::identify(runner, &cluster).await?;
    actions.retain(|action| action.outcome == ActionOutcome::Applied);
    let (plan, premises, changed) = moves_back(&cluster, moves).await?;
    let (reverts, superseded) = reverts(&cluster, &actions).await?;
    let changed: Vec<String> = changed.iter().map(ToString::to_string).chain(superseded).collect();
    if plan.partitions.is_empty() && reverts.is_empty() {
        let why = match changed.is_empty() {
            true if cluster.state().leases.any(|lease| lease.is_held_by(id)) => {
                format!("it only holds leases, which `kastellan leases release --run {id}` ends")
            }
            true => "it finished no move, and made no other change that can be undone".to_owned(),
            false => format!("{} changed since", some_of(&changed)),
        };
        return Err(EngineError::Conflict(format!("run {id} has nothing to roll back: {why}")));
    }

    let (mover, own_pace) = (builtin::rollback(), own_pace(runner, &run).await?);
    let bounds = bounds(&run, &actions, own_pace.is_some());
    let mut request = RunRequest {
        cluster: Some(cluster.name.clone()),
        dry_run,
        origin: Origin { trigger: Trigger::Rollback, ..origin },
        rollback_of: Some(id),
        ..RunRequest::like(spec, NAME, Settings::new())
    };
    let mut checked = if plan.partitions.is_empty() {
        Checked::bare(runs::spec_of(runner, &request, &cluster.name))
    } else {
        // What was there before is allowed back, whatever its racks and its length.
        request.relax.extend([Guardrail::RackSpread, Guardrail::ReplicationFactor]);
        request.policy = PolicySource::Name(mover.policy.clone());
        request.settings = mover.settings(own_pace.unwrap_or_default(), json!(plan));
        runs::check(runner, request).await?
    };
    (checked.bounds, checked.premises) = (bounds, premises);
    if !changed.is_empty() {
        checked
            .warnings
            .push(format!("left alone, since they have changed since run {id}: {}", some_of(&changed)));
    }
    let mut losses: Vec<String> = actions.iter().filter_map(|action| changes::read(action)?.loss()).collect();
    losses.dedup();
    if !losses.is_empty() {
        checked.warnings.push(format!("no rollback brings back what run {id} deleted: {}", some_of(&losses)));
    }
    Ok(if reverts.is_empty() { checked } else { checked.after(Task::Revert(reverts)) })
}

/// The settings that paced the run's moves, if the policy that rolls back made them too.
async fn own_pace(runner: &Runner, run: &Run) -> EngineResult<Option<Settings>> {
    if let Some(kept) = read_part(&*runner.journal, run.id, Part::RollbackSettings).await? {
        return Ok(Some(kept));
    }
    let settings: Settings = read_part(&*runner.journal, run.id, Part::Settings).await?.unwrap_or_default();
    Ok(builtin::rollback().kept_settings(&run.spec.policy, &settings))
}

/// The operator's bounds stay. Without the run's own pace, its highest rate is the cap.
fn bounds(run: &Run, actions: &[Action], has_own_pace: bool) -> RateBounds {
    let throttles: Vec<_> =
        actions.iter().filter(|it| it.kind == ActionKind::Throttle && !has_own_pace).collect();
    // A setting's last write puts back its original, which is no rate of the run's.
    let last: BTreeMap<_, _> = throttles.iter().map(|action| (&action.target, &action.after)).collect();
    let rates = throttles.iter().filter(|action| last[&action.target] != &action.after);
    let highest = rates.filter_map(|action| action.after.as_str()?.parse().ok()).max();
    let RateBounds { min_bytes_per_sec, max_bytes_per_sec } = run.status.bounds;
    let max_bytes_per_sec =
        max_bytes_per_sec.or(highest.map(|rate: u64| rate.max(min_bytes_per_sec.unwrap_or(0))));
    RateBounds { min_bytes_per_sec, max_bytes_per_sec }
}

/// For each target that is reverted at once: one action from its first value to its last. Then the subjects that
/// no longer have that last value.
async fn reverts(cluster: &ManagedCluster, actions: &[Action]) -> HostResult<(Vec<Action>, Vec<String>)> {
    let mut net: BTreeMap<_, Action> = BTreeMap::new();
    for action in actions.iter().filter(|it| changes::read(it).is_some_and(|it| it.is_revertible())) {
        let first = net.entry((action.kind, &action.target)).or_insert_with(|| action.clone());
        first.after = action.after.clone();
    }
    let net: Vec<Action> = net.into_values().filter(|action| action.before != action.after).collect();
    let (mut standing, mut changed) = (Vec::new(), Vec::new());
    if !net.is_empty() {
        let sight = Sight::of(cluster, &net).await?;
        for action in net {
            match sight.shows(&action).await? {
                Some(false) => changed.push(action.subject),
                _ => standing.push(action),
            }
        }
    }
    Ok((standing, changed))
}

/// The plan that undoes the finished moves, where it finds its partitions, and the partitions that have changed since.
async fn moves_back(
    cluster: &ManagedCluster,
    mut moves: Vec<Move>,
) -> HostResult<(Reassignment, Vec<Premise>, Vec<PartitionId>)> {
    moves.retain(|it| matches!(it.state, MoveState::Done | MoveState::Lost));
    let ids = Vec::from_iter(moves.iter().map(|it| it.partition.clone()).collect::<BTreeSet<_>>());
    let metadata = cluster.metadata(Scope::Partitions(&ids)).await?;
    let storage = cluster.kafka()?.storage(Scope::Partitions(&ids)).await?;
    // A move that the run lost sight of, to a dead broker or a takeover, may have finished without it.
    let has_arrived = |lost: &Move| match &lost.between_dirs {
        Some(it) => storage.dir_of(&lost.partition, it.broker, false) == Some(&it.to),
        None => metadata.partition(&lost.partition).is_some_and(|now| now.replicas == lost.target),
    };
    // For a partition's replicas, and for each broker's directory: the first origin, with the last target.
    let mut moved: BTreeMap<PartitionId, BTreeMap<Option<BrokerId>, Move>> = BTreeMap::new();
    for done in moves.into_iter().filter(|it| it.state == MoveState::Done || has_arrived(it)) {
        let own = moved.entry(done.partition.clone()).or_default();
        let first = own.entry(done.between_dirs.as_ref().map(|it| it.broker)).or_insert_with(|| done.clone());
        first.target = done.target;
        if let Some((first, last)) = first.between_dirs.as_mut().zip(done.between_dirs) {
            first.to = last.to;
        }
    }
    let (mut partitions, mut premises, mut changed) = (Vec::new(), Vec::new(), Vec::new());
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
        premises.push(Premise(ActionKind::Reassign, Target::Partition(id.clone()), json!(now.target())));
        premises.extend(moves.values().filter_map(|done| done.between_dirs.as_ref()).map(|it| {
            let replica = Target::Replica { partition: id.clone(), broker: it.broker };
            Premise(ActionKind::LogDir, replica, json!(it.to))
        }));
        let replicas = moves.get(&None).map_or_else(|| now.target(), |done| done.original.clone());
        let dir = |broker: &BrokerId| Some((broker.0, moves.get(&Some(*broker))?.between_dirs.clone()?.from));
        partitions.push(Assignment {
            topic: id.topic.to_string(),
            partition: id.partition,
            replicas: replicas.iter().map(|broker| broker.0).collect(),
            dirs: replicas.iter().filter_map(dir).collect(),
        });
    }
    Ok((Reassignment { partitions }, premises, changed))
}
