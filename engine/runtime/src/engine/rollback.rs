//! A rollback: a new run of `migrate`, whose plan comes from an earlier run's journal.

use std::collections::BTreeMap;

use kastellan_config::ApprovalRule;
use kastellan_model::{Guardrail, PartitionId, Scope};
use kastellan_store::{Move, MoveState, Part, RunId, Trigger};
use serde_json::json;

use super::Engine;
use crate::runs::read_part;
use crate::text::some_of;
use crate::{EngineError, EngineResult, Origin, PolicySource, RunRequest, RunSummary, Settings};

const MIGRATE: &str = "migrate";

/// What a rollback keeps of a migration's settings: its pace.
const PACE: [&str; 4] = ["throttle", "max_moves_per_broker", "adjust_every", "max_produce_latency"];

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
        // Each partition's first origin, with the last target that it reached.
        let mut moved: BTreeMap<PartitionId, Move> = BTreeMap::new();
        for done in
            self.store().moves(id, 0, u32::MAX).await?.into_iter().filter(|it| it.state == MoveState::Done)
        {
            moved.entry(done.partition.clone()).or_insert_with(|| done.clone()).target = done.target.clone();
        }
        let ids: Vec<PartitionId> = moved.keys().cloned().collect();
        let metadata =
            self.runner().cluster(Some(&run.spec.cluster))?.metadata(Scope::Partitions(&ids)).await?;
        let (undoable, changed): (Vec<Move>, Vec<Move>) = moved.into_values().partition(|done| {
            let same_topic =
                metadata.topic(&done.partition.topic).is_some_and(|topic| topic.id == done.topic_id);
            same_topic && metadata.partition(&done.partition).is_some_and(|now| now.replicas == done.target)
        });
        let left_alone = some_of(changed.iter().map(|done| &done.partition));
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
        let back = |done: &Move| json!({"topic": done.partition.topic, "partition": done.partition.partition, "replicas": done.original});
        settings.insert(
            "plan".into(),
            json!({"version": 1, "partitions": undoable.iter().map(back).collect::<Vec<_>>()}),
        );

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
