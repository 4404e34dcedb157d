//! One call into the policy, and the commit of what it answered.

use std::sync::Arc;
use std::time::Duration;

use kastellan_model::host::{ErrorCode, HostError, HostResult, Level};
use kastellan_model::policy::{Fault, Outcome};
use kastellan_records::{FailureKind, Key, Part, RunError, RunState, RunStatus, Stage, StoreResult, Write};

use super::{ActiveRun, json_part};
use crate::actions::unjournaled;
use crate::host::{Abandon, Draft, StepHost};
use crate::text::{printable, printable_json};
use crate::{FAILURE_SNAPSHOT, Runner, Settings};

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

impl Runner {
    pub(super) async fn step(self: &Arc<Self>, run: &Arc<ActiveRun>) -> HostResult<()> {
        let program = match self.program(run).await.map_err(unjournaled)? {
            Ok(program) => program,
            Err(error) => return self.fail(run, error, Vec::new()).await.map_err(unjournaled),
        };
        let block = self.block(run);
        {
            let mut memory = run.memory();
            (memory.nudged, memory.behind, memory.last_block) =
                (false, None, block.as_ref().map(|block| block.reason));
        }
        let host = Arc::new(StepHost::new(self.clone(), run.clone(), program.settings.clone()));
        let answer =
            program.entry.policy.step(host.clone(), program.state.as_deref(), self.config().limits).await;
        let mut draft = host.finish();
        // An early step must still be repeated if this one comes to nothing.
        let repeat = |error| {
            run.memory().nudged = true;
            error
        };
        let failure = match (draft.abandon.take(), answer) {
            (Some(Abandon::Approval(changes)), _) => {
                return self.ask_approval(run, changes).await.map_err(repeat);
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
            (None, Ok(outcome)) => {
                return self.conclude(run, outcome, draft).await.map_err(unjournaled).map_err(repeat);
            }
        };
        self.fail(run, failure, self.evidence(run).await).await.map_err(unjournaled).map_err(repeat)
    }

    /// The cluster as a failed step left it, for `runs export`, if that is quick to read and small to keep.
    async fn evidence(&self, run: &ActiveRun) -> Vec<Write> {
        if self.simulated {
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

    async fn conclude(&self, run: &ActiveRun, outcome: Outcome, draft: Draft) -> StoreResult<()> {
        let report = |json: &str| printable_json(json).map(|report| json_part(run.id, Part::Report, &report));
        match outcome {
            Outcome::Again { delay, state } => {
                let state: Arc<[u8]> = state.into();
                let writes = vec![Write::Value(Key::Part(run.id, Part::State), Some(state.clone()))];
                self.keep_step(run, draft, writes, delay, |_| {}).await?;
                if let Some(program) = &mut run.memory().program {
                    program.state = Some(state);
                }
                Ok(())
            }
            Outcome::Done { report: json } => match report(&json) {
                Ok(report) => {
                    let (cluster, job) = (run.spec.cluster.clone(), run.spec.owner());
                    let resolve = Write::ResolveFindings { cluster, job, run: run.id, at: self.now() };
                    let ending = self.ending(run, RunState::Succeeded);
                    self.keep_step(run, draft, vec![report, resolve], Duration::ZERO, |status| {
                        status.ending = Some(ending)
                    })
                    .await
                }
                Err(cause) => {
                    self.fail(
                        run,
                        error(FailureKind::PolicyError, &format!("its report is not JSON: {cause}")),
                        vec![],
                    )
                    .await
                }
            },
            Outcome::ContinueAs { policy, settings } => {
                self.continue_as(run, &policy, &settings, draft).await
            }
            Outcome::Failed { code, message, .. }
                if draft.saw(&code, ErrorCode::Blocked) || draft.saw(&code, ErrorCode::Busy) =>
            {
                // Only another tool has to be polled: a run that gives up its turn wakes the next.
                let polling = code == ErrorCode::Busy.name() && run.memory().behind.is_none();
                let at = self.after(if polling { BUSY_RETRY } else { BLOCKED_RETRY });
                let reason = Some(printable(&message, ERROR_BYTES));
                run.update(self, Vec::new(), |status| {
                    (status.reason, status.next_step_at) = (reason, Some(at))
                })
                .await
            }
            Outcome::Failed { code, message, report: json } => {
                // Only the host can say that it refused something.
                let kinds = [
                    (ErrorCode::Denied, FailureKind::Denied),
                    (ErrorCode::Guardrail, FailureKind::Guardrail),
                    (ErrorCode::Cluster, FailureKind::ClusterError),
                    (ErrorCode::Limit, FailureKind::Limit),
                ];
                let kind = kinds.into_iter().find(|&(host_code, _)| draft.saw(&code, host_code));
                let failure = error(kind.map_or(FailureKind::PolicyError, |(_, kind)| kind), &message);
                // A failure with a report is the policy's considered end, so what the step stored is kept.
                let writes = match json.and_then(|json| report(&json).ok()) {
                    Some(report) => draft.writes(self, run).into_iter().chain([report]).collect(),
                    None => self.evidence(run).await,
                };
                self.fail(run, failure, writes).await
            }
        }
    }

    /// Commits the step's state, storage and findings together, unless the run was cancelled meanwhile.
    async fn keep_step(
        &self,
        run: &ActiveRun,
        draft: Draft,
        more: Vec<Write>,
        delay: Duration,
        change: impl FnOnce(&mut RunStatus),
    ) -> StoreResult<()> {
        let pace = self.note_pace(run, draft.progress.as_deref()).await?;
        let last_step = more.iter().any(|write| matches!(write, Write::ResolveFindings { .. }));
        let kept = self.keep_unchecked(run, &draft, last_step).await?;
        let writes = draft.writes(self, run).into_iter().chain(kept).chain(more).chain(pace).collect();
        let reason = self.block(run).map(|block| block.message).or(draft.busy.filter(|_| !run.is_copying()));
        let next_step_at = self.after(delay.max(SHORTEST_DELAY));
        let keep = |status: &mut RunStatus| {
            let live = status.ending.is_none();
            status.steps += 1;
            status.untold_trims.retain(|topic| !draft.told_trims.contains(topic));
            status.file_bytes += draft.file_bytes;
            status.progress = draft.progress.or(status.progress.take());
            (status.reason, status.next_step_at, status.wake_on) =
                (reason, Some(next_step_at), draft.wake_on);
            change(status);
            if status.ending.is_some() {
                (status.reason, status.next_step_at) = (None, None);
            }
            live
        };
        run.update_if(self, writes, keep).await.map(drop)
    }

    async fn continue_as(
        &self,
        run: &ActiveRun,
        policy: &str,
        settings: &str,
        draft: Draft,
    ) -> StoreResult<()> {
        let checked = async {
            let entry = self.parts.catalog.get(policy).await.map_err(|error| error.to_string())?;
            let settings: Settings =
                serde_json::from_str(settings).map_err(|error| format!("its settings: {error}"))?;
            let settings = entry.check_settings(settings, None, self.config().limits).await;
            Ok::<_, String>((settings.map_err(|error| error.to_string())?, entry))
        };
        let (settings, entry) = match checked.await {
            Ok(checked) => checked,
            Err(cause) => {
                let failure =
                    error(FailureKind::PolicyError, &format!("it cannot continue as {policy}: {cause}"));
                return self.fail(run, failure, Vec::new()).await;
            }
        };
        self.keep_component(&entry).await?;
        run.note(self.now(), Level::Info, format!("continuing as {policy}"));
        let writes = vec![
            json_part(run.id, Part::StageSettings, &settings),
            Write::Value(Key::Part(run.id, Part::State), None),
        ];
        let stage = Stage { policy: policy.to_owned(), digest: entry.digest.clone() };
        self.keep_step(run, draft, writes, Duration::ZERO, |status| status.stage = Some(stage)).await?;
        run.memory().program = None;
        Ok(())
    }
}
