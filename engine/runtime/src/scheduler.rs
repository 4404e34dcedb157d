//! Turns schedules into runs. A slot is stored with its run, so it fires once whatever the clock does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kastellan_config::JobConfig;
use kastellan_model::Timestamp;
use kastellan_records::{
    FailureKind, Notice, NoticeKind, Run, RunError, RunSpec, RunState, RunStatus, StoreError, StoreResult,
    Trigger, Write,
};
use parking_lot::Mutex;

use crate::runs::{self, ActiveRun};
use crate::{EngineError, RunRequest, Runner};

pub(crate) struct Scheduler(Mutex<Slots>);

struct Slots {
    /// By job: its schedule, and the instant up to which that has been dealt with.
    done: BTreeMap<String, (String, Timestamp)>,
    /// The jobs whose slot is on its way to the store.
    firing: BTreeSet<String>,
}

/// A job whose timing is edited starts afresh, so that no slot of the new timing counts as missed.
fn timing(job: &JobConfig) -> Option<String> {
    let schedule = job.schedule.as_ref().map(|schedule| format!("{schedule} {}", job.windows.timezone()));
    let parts: Vec<String> = schedule.into_iter().chain(job.start_at.map(|at| at.to_rfc3339())).collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}

pub(crate) fn next_slot(job: &JobConfig, after: Timestamp) -> Option<Timestamp> {
    let scheduled =
        job.schedule.as_ref().and_then(|schedule| schedule.next_after(after, job.windows.timezone()));
    scheduled.into_iter().chain(job.start_at.filter(|&at| at > after)).min()
}

/// After downtime, only the last of the missed slots.
fn last_slot(job: &JobConfig, after: Timestamp, now: Timestamp) -> Option<Timestamp> {
    let scheduled =
        job.schedule.as_ref().and_then(|schedule| schedule.last_in(after, now, job.windows.timezone()));
    scheduled.into_iter().chain(job.start_at.filter(|&at| after < at && at <= now)).max()
}

impl Scheduler {
    pub fn new(done: BTreeMap<String, (String, Timestamp)>) -> Self {
        Self(Mutex::new(Slots { done, firing: BTreeSet::new() }))
    }

    /// The slots that are due, each of which must be handed to [`fire`](Self::fire), and when the next one is.
    pub async fn due_slots(
        &self,
        runner: &Runner,
    ) -> StoreResult<(Vec<(String, Timestamp)>, Option<Timestamp>)> {
        let (config, now) = (runner.config(), runner.now());
        let timed = || config.jobs.iter().filter_map(|(name, job)| Some((name, job, timing(job)?)));
        let is_new = |name: &String, timing: &String| {
            self.0.lock().done.get(name).is_none_or(|(known, _)| known != timing)
        };
        let new: Vec<_> = timed()
            .filter(|(name, _, timing)| is_new(name, timing))
            .map(|(name, _, it)| (name.clone(), it))
            .collect();
        if !new.is_empty() {
            let writes = new.iter().cloned().map(|(job, schedule)| Write::Slot { job, schedule, until: now });
            runner.journal.commit(writes.collect()).await?;
            self.0.lock().done.extend(new.into_iter().map(|(job, schedule)| (job, (schedule, now))));
        }
        let (mut due, mut next) = (Vec::new(), None::<Timestamp>);
        let mut slots = self.0.lock();
        for (name, job, _) in timed() {
            let Some(&(_, until)) = slots.done.get(name) else { continue };
            if let Some(slot) = last_slot(job, until, now).filter(|_| slots.firing.insert(name.clone())) {
                due.push((name.clone(), slot));
            }
            next = next.into_iter().chain(next_slot(job, now.max(until))).min();
        }
        Ok((due, next))
    }

    /// Stores the slot with its run. If the store fails, the slot is due again.
    pub async fn fire(
        &self,
        runner: &Runner,
        name: &str,
        slot: Timestamp,
    ) -> Option<kastellan_records::RunId> {
        let config = runner.config();
        let fired = async {
            let job = config.jobs.get(name)?;
            let schedule = timing(job)?;
            let write = Write::Slot { job: name.to_owned(), schedule: schedule.clone(), until: slot };
            let run = match start_job(runner, name, job, Cause::Slot(slot), vec![write]).await {
                Err(StoreError::Duplicate) => None,
                result => result
                    .inspect_err(|error| tracing::error!(job = name, %error, "a slot was not stored"))
                    .ok()?,
            };
            self.0.lock().done.insert(name.to_owned(), (schedule, slot));
            Some(run?.id)
        };
        let id = fired.await;
        self.0.lock().firing.remove(name);
        id
    }
}

pub(crate) enum Cause {
    Slot(Timestamp),
    /// In words.
    Event(String),
    /// An event that must not start the job, and why not.
    Refused(String, String),
}

/// Starts a job that nobody has asked for, or records why not.
pub(crate) async fn start_job(
    runner: &Runner,
    name: &str,
    job: &JobConfig,
    cause: Cause,
    writes: Vec<Write>,
) -> StoreResult<Option<Arc<ActiveRun>>> {
    let (slot, event, refusal) = match cause {
        Cause::Slot(slot) => (Some(slot), None, None),
        Cause::Event(event) => (None, Some(event), None),
        Cause::Refused(event, why) => (None, Some(event), Some(why)),
    };
    let mut request = RunRequest { slot, event, ..RunRequest::for_job(name, job) };
    request.origin.trigger = if slot.is_some() { Trigger::Schedule } else { Trigger::Event };
    let spec = runs::spec_of(runner, &request, request.cluster.as_deref().unwrap_or_default());
    let mut status = RunStatus::default();
    status.end(RunState::Skipped, runner.now());
    status.reason = slot.and_then(|slot| why_skip(runner, name, job, slot));
    if let Some(message) = refusal {
        status.end(RunState::Failed, runner.now());
        status.error = Some(RunError { kind: FailureKind::Limit, message });
    } else if status.reason.is_none() {
        let created =
            async { runs::create(runner, runs::check(runner, request).await?, writes.clone()).await };
        match created.await {
            Ok(run) => return Ok(Some(run)),
            Err(EngineError::Store(error)) => return Err(error),
            Err(EngineError::Overloaded(reason)) => status.reason = Some(reason),
            Err(error) => {
                status.end(RunState::Failed, runner.now());
                status.error = Some(RunError { kind: FailureKind::PolicyError, message: error.to_string() });
            }
        }
    }
    record_unstarted(runner, spec, status, writes).await.map(|()| None)
}

fn why_skip(runner: &Runner, name: &str, job: &JobConfig, slot: Timestamp) -> Option<String> {
    let windows = &job.windows;
    if !windows.is_open(slot) {
        return Some(format!("outside its windows ({windows})"));
    }
    if !windows.is_open(runner.now()) {
        return Some(format!("it was missed, and it is now outside its windows ({windows})"));
    }
    let live = runner.runs.unfinished(|run| run.spec.job.as_deref() == Some(name) && !run.spec.dry_run)?;
    Some(format!("it overlaps run {}, which is still {}", live.id, live.status().state))
}

async fn record_unstarted(
    runner: &Runner,
    spec: RunSpec,
    status: RunStatus,
    mut writes: Vec<Write>,
) -> StoreResult<()> {
    let run = Run { id: runner.runs.next_id(), spec: Arc::new(spec), status };
    if let Some(error) = &run.status.error {
        tracing::error!(job = run.spec.job, "the job could not start: {}", error.message);
        let notice = Notice {
            kind: NoticeKind::Failure,
            at: runner.now(),
            cluster: run.spec.cluster.clone(),
            job: run.spec.job.clone(),
            run: Some(run.id),
            message: format!("run {} of {} could not start: {}", run.id, run.spec.policy, error.message),
            findings: Vec::new(),
        };
        writes.push(Write::Notice { notice, webhooks: runner.webhooks(NoticeKind::Failure) });
    }
    writes.push(Write::CreateRun(run.clone()));
    runner.journal.commit(writes).await?;
    runner.runs.announce(&run);
    Ok(())
}
