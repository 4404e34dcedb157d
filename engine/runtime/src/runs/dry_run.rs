//! Plays the rest of a stored run on a copy of its cluster.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::FutureExt;
use futures::future::BoxFuture;
use kastellan_model::host::HostResult;
use kastellan_records::{Action, Key, Part, RunError, RunState, RunStatus, Write};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::{ActiveRun, json_part};
use crate::actions::unjournaled;
use crate::simulation::{Setup, Simulation};
use crate::{Preview, Runner};

/// The most actions of a dry run that the history keeps.
const ACTIONS_KEPT: usize = 10_000;

/// In each queue. Each holds a copy of its cluster in memory.
const DRY_RUNS_AT_ONCE: usize = 2;

/// Dry runs queue by their purpose, so that slow ones hold up neither an approval nor a rolling restart.
pub(crate) struct DryRunQueues {
    approvals: Semaphore,
    /// `brokers safe-to-stop` is a dry run of `audit`.
    audits: Semaphore,
    others: Semaphore,
}

impl Default for DryRunQueues {
    fn default() -> Self {
        let queue = || Semaphore::new(DRY_RUNS_AT_ONCE);
        Self { approvals: queue(), audits: queue(), others: queue() }
    }
}

impl DryRunQueues {
    fn of(&self, run: &ActiveRun) -> &Semaphore {
        match (run.spec.dry_run, run.spec.policy.as_str()) {
            (false, _) => &self.approvals,
            (true, "audit") => &self.audits,
            (true, _) => &self.others,
        }
    }
}

pub(super) struct Foreseen {
    pub preview: Preview,
    pub actions: Vec<Action>,
    pub error: Option<RunError>,
    report: Value,
    pub simulation: Simulation,
}

impl Runner {
    /// `None` if the run was cancelled, or the engine is stopping. Boxed, since a simulation advances runs too.
    pub(super) fn foresee<'a>(
        self: &'a Arc<Self>,
        run: &'a Arc<ActiveRun>,
    ) -> BoxFuture<'a, HostResult<Option<Foreseen>>> {
        async move {
            let stop = || self.stopping.load(Ordering::SeqCst) || run.status().ending.is_some();
            let cancelled = async {
                while !stop() {
                    run.wake.notified().await;
                }
            };
            let _slot = tokio::select! {
                biased;
                () = cancelled => return Ok(None),
                slot = self.dry_runs.of(run).acquire() => slot,
            };
            let snapshot = run.cluster.snapshot().await?;
            let setup = Setup {
                cluster: run.cluster.name.clone(),
                start: self.now(),
                guardrails: run.cluster.guardrails(),
                limits: self.config().limits,
                origin: Some(run.cluster.connection()?.into()),
            };
            let played = async {
                let mut simulation = Simulation::forked(snapshot, self, run, setup).await?;
                let view = simulation.preview(run.id, &stop).await?;
                crate::EngineResult::Ok((view, simulation))
            };
            let (view, simulation) = played.await.map_err(|error| {
                kastellan_model::host::HostError::new(
                    kastellan_model::host::ErrorCode::Cluster,
                    error.to_string(),
                )
            })?;
            let (preview, error) = (view.preview.unwrap_or_default(), view.summary.error);
            Ok((!stop()).then_some(Foreseen {
                preview,
                actions: view.actions,
                error,
                report: view.report,
                simulation,
            }))
        }
        .boxed()
    }

    /// The whole of a run that is a dry run: its history is that of its simulation.
    pub(super) async fn dry_run(self: &Arc<Self>, run: &Arc<ActiveRun>) -> HostResult<()> {
        let Some(mut foreseen) = self.foresee(run).await? else { return Ok(()) };
        foreseen.actions.truncate(ACTIONS_KEPT);
        let journal = foreseen.simulation.journal();
        for event in journal.events(run.id) {
            run.log(event.at, event.level, event.from_policy, event.message);
        }
        let mut writes = vec![
            json_part(run.id, Part::Preview, &foreseen.preview),
            json_part(run.id, Part::Report, &foreseen.report),
            Write::Actions(run.id, foreseen.actions),
        ];
        writes.extend(
            journal
                .files(run.id)
                .into_iter()
                .map(|(name, data)| Write::Value(Key::File(run.id, name), Some(data))),
        );
        let ending =
            self.ending(run, if foreseen.error.is_some() { RunState::Failed } else { RunState::Succeeded });
        let steps = journal.run(run.id).map_or(0, |played| played.status.steps);
        let end = |status: &mut RunStatus| {
            (status.error, status.steps) = (foreseen.error, steps);
            status.ending.replace(ending).is_none()
        };
        run.update_if(self, writes, end).await.map(drop).map_err(unjournaled)
    }
}
