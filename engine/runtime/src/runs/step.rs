//! One call into the policy, and the commit of what it answered.

use std::sync::Arc;
use std::time::Duration;

use kastellan_model::host::{ErrorCode, HostError, HostResult, Level};
use kastellan_model::policy::{Fault, Outcome};
use kastellan_records::{FailureKind, Key, Part, RunError, RunState, RunStatus, StoreResult, Write};

use super::cleanup::{deadline, fail};
use super::program::{Program, program};
use super::{ActiveRun, approval, findings, handover, json_part, pace, read_part};
use crate::commands::Task;
use crate::gate::block;
use crate::host::{Abandon, Draft, StepHost};
use crate::journal::unjournaled;
use crate::text::{printable, printable_json};
use crate::{FAILURE_SNAPSHOT, Runner};

/// Keeps a policy that never waits from monopolising the store.
const SHORTEST_DELAY: Duration = Duration::from_millis(20);

/// How soon a step that was blocked or found the cluster busy is repeated, if nothing wakes it sooner.
const BLOCKED_RETRY: Duration = Duration::from_secs(30);
const BUSY_RETRY: Duration = Duration::from_secs(2);

const ERROR_BYTES: usize = 16 << 10;

const EVIDENCE_TIME: Duration = Duration::from_secs(2);
const EVIDENCE_BYTES: usize = 4 << 20;

fn error(kind: FailureKind, message: &str) -> RunError {
    RunError { kind, message: printable(message, ERROR_BYTES) }
}

pub(super) async fn step(runner: &Arc<Runner>, run: &Arc<ActiveRun>) -> HostResult<()> {
    let for_task = run.spec.has_task && run.status().steps == 0;
    let begin = |settings| {
        run.alarm.begin_step(block(runner, run).map(|block| block.reason));
        run.cluster.state().mover.leave_queue(run.id);
        Arc::new(StepHost::new(runner.clone(), run.clone(), settings))
    };
    let (answer, mut draft) = if for_task {
        let task: Option<Task> =
            read_part(&*runner.journal, run.id, Part::Task).await.map_err(unjournaled)?;
        let task =
            task.ok_or_else(|| HostError::new(ErrorCode::Invalid, "its task is missing from the store"))?;
        let host = begin(Arc::default());
        let outcome = match host.answer(task.perform(runner, run).await) {
            Ok(report) => Outcome::Done { report: report.to_string() },
            Err(HostError { code, message }) => {
                Outcome::Failed { code: code.name().to_owned(), message, report: None }
            }
        };
        (Ok(outcome), host.finish())
    } else {
        let Program { entry, settings, state } = match program(runner, run).await.map_err(unjournaled)? {
            Ok(program) => program,
            Err(error) => return fail(runner, run, error, Vec::new()).await.map_err(unjournaled),
        };
        let host = begin(settings);
        (entry.policy.step(host.clone(), state.as_deref(), runner.config().limits).await, host.finish())
    };
    // An early step must still be repeated if this one comes to nothing.
    let repeat = |error| {
        run.alarm.step_soon();
        error
    };
    let failure = match (draft.abandon.take(), answer) {
        (Some(Abandon::Approval(changes)), _) => {
            return approval::ask(runner, run, changes).await.map_err(repeat);
        }
        (Some(Abandon::Retry(cause)), _) => return Err(repeat(cause)),
        (Some(Abandon::Limit(message)), _) | (None, Err(Fault::Limit(message))) => {
            error(FailureKind::Limit, &message)
        }
        (None, Err(Fault::Abandoned)) => return Ok(()),
        (None, Err(Fault::Trap(message))) => error(FailureKind::Trap, &message),
        (None, Err(Fault::TimeLimit(message))) => error(FailureKind::TimeLimit, &message),
        (None, Err(Fault::MemoryLimit(message))) => error(FailureKind::MemoryLimit, &message),
        (None, Ok(Outcome::Failed { code, message, .. })) if draft.saw(&code, ErrorCode::Unreachable) => {
            return Err(repeat(HostError::new(ErrorCode::Unreachable, printable(&message, ERROR_BYTES))));
        }
        (None, Ok(Outcome::Done { .. })) if for_task && !run.spec.digest.is_empty() => {
            let kept = keep_step(runner, run, draft, Vec::new(), Duration::ZERO, |_| {}).await;
            return kept.map_err(unjournaled).map_err(repeat);
        }
        (None, Ok(outcome)) => {
            return conclude(runner, run, outcome, draft).await.map_err(unjournaled).map_err(repeat);
        }
    };
    fail(runner, run, failure, evidence(run).await).await.map_err(unjournaled).map_err(repeat)
}

/// The cluster as a failed step left it, for `runs export`, if that is quick to read and small to keep.
async fn evidence(run: &ActiveRun) -> Vec<Write> {
    if run.spec.dry_run {
        return Vec::new();
    }
    let snapshot =
        tokio::time::timeout(EVIDENCE_TIME, run.cluster.snapshot()).await.ok().and_then(Result::ok);
    let json =
        snapshot.and_then(|it| serde_json::to_vec(&it).ok()).filter(|json| json.len() <= EVIDENCE_BYTES);
    Vec::from_iter(
        json.map(|json| Write::Value(Key::File(run.id, FAILURE_SNAPSHOT.to_owned()), Some(json.into()))),
    )
}

async fn conclude(runner: &Runner, run: &ActiveRun, outcome: Outcome, draft: Draft) -> StoreResult<()> {
    let report = |json: &str| printable_json(json).map(|report| json_part(run.id, Part::Report, &report));
    match outcome {
        Outcome::Again { delay, state } => {
            let state: Arc<[u8]> = state.into();
            let writes = vec![Write::Value(Key::Part(run.id, Part::State), Some(state.clone()))];
            keep_step(runner, run, draft, writes, delay, |_| {}).await?;
            if let Some(program) = run.program.get() {
                run.program.set(Program { state: Some(state), ..program });
            }
            Ok(())
        }
        Outcome::Done { report: json } => match report(&json) {
            Ok(report) => {
                keep_step(runner, run, draft, vec![report], Duration::ZERO, |status| {
                    status.begin_ending(RunState::Succeeded, deadline(runner, run));
                })
                .await
            }
            Err(cause) => {
                fail(
                    runner,
                    run,
                    error(FailureKind::PolicyError, &format!("its report is not JSON: {cause}")),
                    vec![],
                )
                .await
            }
        },
        Outcome::ContinueAs { policy, settings } => {
            let handover = match handover::prepare(runner, run, &policy, &settings).await? {
                Ok(handover) => handover,
                Err(cause) => {
                    let failure =
                        error(FailureKind::PolicyError, &format!("it cannot continue as {policy}: {cause}"));
                    return fail(runner, run, failure, Vec::new()).await;
                }
            };
            run.note(runner.now(), Level::Info, format!("continuing as {policy}"));
            let enter = |status: &mut RunStatus| status.stage = Some(handover.stage);
            keep_step(runner, run, draft, handover.writes, Duration::ZERO, enter).await?;
            run.program.clear();
            Ok(())
        }
        Outcome::Failed { code, message, .. }
            if draft.saw(&code, ErrorCode::Blocked) || draft.saw(&code, ErrorCode::Busy) =>
        {
            // Only another tool has to be polled: a run that gives up its turn wakes the next.
            let polling =
                code == ErrorCode::Busy.name() && run.cluster.state().mover.ahead_of(run.id).is_none();
            let at = runner.after(if polling { BUSY_RETRY } else { BLOCKED_RETRY });
            let reason = Some(printable(&message, ERROR_BYTES));
            let wait = |status: &mut RunStatus| {
                (status.reason, status.next_step_at) = (reason, Some(at));
                !status.phase.is_ending()
            };
            run.update_if(runner, Vec::new(), wait).await.map(drop)
        }
        Outcome::Failed { code, message, report: json } => {
            // Only the host can say that it refused something.
            let kinds = [
                (ErrorCode::Denied, FailureKind::Denied),
                (ErrorCode::Guardrail, FailureKind::Guardrail),
                (ErrorCode::Cluster, FailureKind::ClusterError),
                (ErrorCode::Unsupported, FailureKind::ClusterError),
                (ErrorCode::Unknown, FailureKind::ClusterError),
                (ErrorCode::Limit, FailureKind::Limit),
            ];
            let refusal = kinds.into_iter().find(|&(host_code, _)| draft.saw(&code, host_code));
            let kind = match (refusal, code.as_str()) {
                (Some((_, kind)), _) => kind,
                (None, "bad-settings") => FailureKind::BadSettings,
                (None, "incomplete") => FailureKind::Incomplete,
                (None, _) => FailureKind::PolicyError,
            };
            let failure = error(kind, &message);
            if let Some(progress) = draft.progress.clone() {
                run.update(runner, Vec::new(), |status| status.progress = Some(progress)).await?;
            }
            // A failure with a report is the policy's considered end, so what the step stored is kept.
            let writes = match json.and_then(|json| report(&json).ok()) {
                Some(report) => {
                    let mut writes = draft.writes(run);
                    writes.extend(
                        findings::check_findings(runner, run, &draft.findings, &writes, false).await?,
                    );
                    writes.into_iter().chain([report]).collect()
                }
                None => evidence(run).await,
            };
            fail(runner, run, failure, writes).await
        }
    }
}

/// Commits the step's state, storage and findings together, unless the run was cancelled meanwhile.
async fn keep_step(
    runner: &Runner,
    run: &ActiveRun,
    draft: Draft,
    more: Vec<Write>,
    delay: Duration,
    change: impl FnOnce(&mut RunStatus),
) -> StoreResult<()> {
    let pace = pace::note_pace(runner, run, draft.progress.as_deref()).await?;
    let succeeded = more.iter().any(|write| matches!(write, Write::Value(Key::Part(_, Part::Report), _)));
    let mut writes = draft.writes(run);
    writes.extend(findings::check_findings(runner, run, &draft.findings, &writes, succeeded).await?);
    writes.extend(more.into_iter().chain(pace));
    let reason =
        block(runner, run).map(|block| block.message).or(draft.busy.filter(|_| !run.flights.is_copying()));
    let next_step_at = runner.after(delay.max(SHORTEST_DELAY));
    let keep = |status: &mut RunStatus| {
        let live = !status.phase.is_ending();
        status.steps += 1;
        status.untold_trims.retain(|topic| !draft.told_trims.contains(topic));
        status.file_bytes += draft.file_bytes;
        status.progress = draft.progress.or(status.progress.take());
        (status.reason, status.next_step_at, status.wake_on) = (reason, Some(next_step_at), draft.wake_on);
        change(status);
        live
    };
    run.update_if(runner, writes, keep).await.map(drop)
}
