//! Plays the rest of a stored run on a copy of its cluster.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_records::{Action, Key, Part, RunError, RunState, RunStatus, Write};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::{ActiveRun, json_part};
use crate::hooks::Remembered;
use crate::journal::unjournaled;
use crate::simulation::{Setup, Simulation};
use crate::{Preview, Runner};

/// In each queue. Each holds a copy of its cluster in memory.
const DRY_RUNS_AT_ONCE: usize = 2;

/// Dry runs queue by their purpose, so that slow ones hold up neither an approval nor a quick question.
pub(crate) struct DryRunQueues {
    approvals: Semaphore,
    /// Of built-in policies that only read, which end soon.
    questions: Semaphore,
    others: Semaphore,
}

impl Default for DryRunQueues {
    fn default() -> Self {
        let queue = || Semaphore::new(DRY_RUNS_AT_ONCE);
        Self { approvals: queue(), questions: queue(), others: queue() }
    }
}

impl DryRunQueues {
    fn of(&self, run: &ActiveRun) -> &Semaphore {
        let is_question = run.spec.grants.0.is_empty() && kastellan_catalog::is_builtin(&run.spec.policy);
        match (run.spec.dry_run, is_question) {
            (false, _) => &self.approvals,
            (true, true) => &self.questions,
            (true, false) => &self.others,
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

/// `None` if the run was cancelled, or the engine is stopping. Boxed, since a simulation advances runs too.
pub(super) fn foresee<'a>(
    runner: &'a Arc<Runner>,
    run: &'a Arc<ActiveRun>,
) -> BoxFuture<'a, HostResult<Option<Foreseen>>> {
    async move {
        let stop = || runner.is_stopping() || run.is_ending();
        let cancelled = async {
            while !stop() {
                run.alarm.woken().await;
            }
        };
        let _slot = tokio::select! {
            biased;
            () = cancelled => return Ok(None),
            slot = runner.dry_runs.of(run).acquire() => slot,
        };
        let (snapshot, origin) = crate::clusters::copy(runner, &run.cluster).await?;
        let setup = Setup {
            cluster: run.cluster.name.clone(),
            start: runner.now(),
            guardrails: run.cluster.guardrails(),
            limits: runner.config().limits,
            origin,
            hooks: runner.config().hooks.clone(),
            hook_replies: Default::default(),
            hook_reader: Some(Arc::new(Remembered(run.cluster.line()?.hook_reader(), Default::default()))),
        };
        let played = async {
            let mut simulation = Simulation::forked(snapshot, runner, run, setup).await?;
            let view = simulation.preview(run.id, &stop).await?;
            crate::EngineResult::Ok((view, simulation))
        };
        let (view, simulation) =
            played.await.map_err(|it| HostError::new(ErrorCode::Cluster, it.to_string()))?;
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
pub(super) async fn rehearse(runner: &Arc<Runner>, run: &Arc<ActiveRun>) -> HostResult<()> {
    let Some(mut foreseen) = foresee(runner, run).await? else { return Ok(()) };
    foreseen.actions.truncate(runner.config().dry_run_actions);
    let journal = foreseen.simulation.journal();
    for event in journal.events(run.id) {
        run.add_line(event.at, event.level, event.from_policy, event.message);
    }
    let mut writes = vec![
        json_part(run.id, Part::Preview, &foreseen.preview),
        json_part(run.id, Part::Report, &foreseen.report),
        Write::Actions(run.id, foreseen.actions),
    ];
    let files = journal.files(run.id).into_iter();
    writes.extend(files.map(|(name, data)| Write::Value(Key::File(run.id, name), Some(data))));
    let outcome = if foreseen.error.is_some() { RunState::Failed } else { RunState::Succeeded };
    let steps = journal.run(run.id).map_or(0, |played| played.status.steps);
    // Freeing a large cluster piece by piece takes a while, and nobody need wait for it.
    let simulation = foreseen.simulation;
    tokio::task::spawn_blocking(move || drop(simulation));
    let end = |status: &mut RunStatus| {
        (status.error, status.steps) = (foreseen.error, steps);
        status.begin_ending(outcome, runner.now())
    };
    run.update_if(runner, writes, end).await.map(drop).map_err(unjournaled)
}
