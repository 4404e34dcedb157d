//! Starting and steering runs. `by` names who asks, for the run's log.

use std::sync::Arc;

use kastellan_model::host::RateBounds;
use kastellan_records::{Part, Run, RunId, StoreError};

use super::Engine;
use crate::runs::{ActiveRun, Checked, read_part};
use crate::{EngineError, EngineResult, RunRequest, RunSummary, Runner, Settings};

impl Engine {
    /// Checks the request, stores its run and starts it.
    pub async fn submit(&self, mut request: RunRequest) -> EngineResult<RunSummary> {
        request.origin.idempotency_key = request.origin.stored_key(request.job.as_deref());
        let checked = self.runner().check(request).await?;
        self.unbroken(async move |engine| {
            let Some(key) = checked.spec.idempotency_key.clone() else { return engine.start(checked).await };
            let again = Checked {
                entry: checked.entry.clone(),
                settings: checked.settings.clone(),
                spec: checked.spec.clone(),
            };
            if let Some(earlier) = engine.store().run_by_idempotency_key(&key).await? {
                return engine.repeated(&earlier, &again).await;
            }
            match engine.start(checked).await {
                Err(EngineError::Store(StoreError::Duplicate)) => {
                    let earlier =
                        engine.store().run_by_idempotency_key(&key).await?.ok_or(StoreError::Duplicate)?;
                    engine.repeated(&earlier, &again).await
                }
                started => started,
            }
        })
        .await
    }

    async fn start(&self, checked: Checked) -> EngineResult<RunSummary> {
        let run = self.runner().create(checked, Vec::new()).await?;
        let summary = (&run.record()).into();
        self.drive(&run);
        Ok(summary)
    }

    async fn repeated(&self, earlier: &Run, request: &Checked) -> EngineResult<RunSummary> {
        let settings: Option<Settings> = read_part(self.store(), earlier.id, Part::Settings).await?;
        let (old, new) = (&earlier.spec, &request.spec);
        let same = (&old.policy, &old.cluster, old.dry_run, old.start_at)
            == (&new.policy, &new.cluster, new.dry_run, new.start_at);
        if same && settings.as_ref() == Some(&request.settings) {
            return Ok(earlier.into());
        }
        Err(EngineError::Conflict(format!(
            "this idempotency key made run {}, for a different request",
            earlier.id
        )))
    }

    async fn steer<F>(
        &self,
        id: RunId,
        by: &str,
        change: impl FnOnce(Arc<Runner>, Arc<ActiveRun>, String) -> F + Send + 'static,
    ) -> EngineResult<RunSummary>
    where
        F: Future<Output = EngineResult<()>> + Send + 'static,
    {
        let Some(run) = self.runner().active_run(id).filter(|run| !run.status().state.is_final()) else {
            return Err(EngineError::Conflict(format!(
                "run {id} has ended: it is {}",
                self.summary(id).await?.state
            )));
        };
        let by = crate::printable(by, 200);
        self.unbroken(async move |engine| {
            change(engine.runner().clone(), run.clone(), by).await?;
            engine.drive(&run);
            Ok((&run.record()).into())
        })
        .await
    }

    /// No new change is made; moves in flight finish.
    pub async fn pause(&self, id: RunId, by: &str) -> EngineResult<RunSummary> {
        self.steer(id, by, async |runner, run, by| runner.pause(&run, &by).await).await
    }

    /// In the foreground, also carries on with a run that a kill has interrupted.
    pub async fn resume(&self, id: RunId, by: &str) -> EngineResult<RunSummary> {
        self.steer(id, by, async |runner, run, by| runner.resume(&run, &by).await).await
    }

    /// The run is `cancelled` once it has cleaned up.
    pub async fn cancel(&self, id: RunId, by: &str) -> EngineResult<RunSummary> {
        self.steer(id, by, async |runner, run, by| runner.cancel(&run, &by).await).await
    }

    pub async fn approve(&self, id: RunId, by: &str) -> EngineResult<RunSummary> {
        self.steer(id, by, async |runner, run, by| runner.approve(&run, &by).await).await
    }

    /// Replaces the operator's bounds on the run's rates. Equal bounds fix the rate, and none lift them.
    pub async fn throttle(&self, id: RunId, bounds: RateBounds, by: &str) -> EngineResult<RunSummary> {
        self.steer(id, by, async move |runner, run, by| runner.bound_rates(&run, bounds, &by).await).await
    }
}
