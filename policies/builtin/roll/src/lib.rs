//! Restarts nodes through a hook, one batch after another. The host's guardrails decide what is safe.

mod order;
mod report;
mod restart;
mod settings;
mod survey;

use std::collections::BTreeSet;
use std::time::Duration;

use kastellan_input::Span;
use kastellan_input::text::count;
use kastellan_sdk::hooks::{self, Request};
use kastellan_sdk::{
    BrokerId, Code, Error, Grant, Outcome, Policy, Result, again, again_when_unblocked, done, info, json,
    nodes, quorum, run,
};
use serde::{Deserialize, Serialize};

use crate::report::{Report, joined};
use crate::restart::{Restart, Standing};
use crate::settings::Settings;
use crate::survey::{Stall, Survey};

const POLL_MS: u64 = 1_000;
/// On a large cluster, a step takes at most one part in this many of the time.
const REST: u64 = 4;
/// An unhealthy node is restarted only once it has not got better for this long.
const STUCK_MS: u64 = 30_000;
/// After a longer gap between two steps, as for a pause, no node has been watched and none is given up on.
const LONGEST_GAP_MS: u64 = 120_000;

/// A batch that took longer has waited for an approval or a window, which says nothing of the next.
const LONGEST_ESTIMATE_MS: u64 = 15 * 60_000;

struct Roll;
kastellan_sdk::export!(Roll);

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// Its `left` includes the batch.
    report: Report,
    /// It is saved before any of its hooks is called.
    batch: Vec<Restart>,
    batch_began_ms: u64,
    longest_batch_ms: u64,
    /// When the window closes in which the last batch began.
    window_closes_ms: Option<u64>,
    is_past_canary: bool,
    /// Of the unhealthy node that is next, and of the cluster while no restart is safe.
    stuck: Option<(BrokerId, Stall)>,
    unsafe_for: Stall,
    last_step_ms: u64,
    last_message: String,
}

enum Next {
    Now,
    Wait(String),
    Stop(Error, Vec<BrokerId>),
}

impl Policy for Roll {
    const NAME: &str = "roll";
    const DESCRIPTION: &str = "Restarts or upgrades brokers and controllers through a hook, with no downtime";
    const GRANTS: &[Grant] = &[Grant::Elect, Grant::Hooks, Grant::Features];
    type Settings = Settings;
    type State = State;

    fn validate(settings: &Settings) -> Result<()> {
        settings.check()
    }

    fn step(settings: Settings, state: Option<State>) -> Result<Outcome<State>> {
        let began_ms = run::now_ms();
        let Some(mut state) = state else { return again(Duration::ZERO, begin(&settings)?) };
        if state.report.left.is_empty() {
            let last = settings.finalize.then(finalize).transpose()?;
            return done(state.report.finished(run::is_dry_run(), last));
        } else if state.batch.is_empty() && run::blocked().is_some() {
            state.forget_stalls();
            return again_when_unblocked(state);
        } else if began_ms.saturating_sub(std::mem::replace(&mut state.last_step_ms, began_ms))
            > LONGEST_GAP_MS
        {
            state.forget_stalls();
        }
        let survey = Survey::read()?;
        let next = match state.batch.is_empty() {
            true => state.choose(&settings, &survey, began_ms)?,
            false => state.carry_on(&settings, &survey, began_ms)?,
        };
        let delay_ms = match next {
            Next::Stop(cause, others) => return Err(state.report.stopped(cause, &others, run::is_dry_run())),
            Next::Now => 0,
            Next::Wait(message) => {
                state.last_message = message;
                POLL_MS.max(run::now_ms().saturating_sub(began_ms).min(4 * POLL_MS) * REST)
            }
        };
        let batch: Vec<_> = state.batch.iter().map(|restart| restart.node).collect();
        run::progress(state.report.progress(&state.last_message, &batch));
        again(Duration::from_millis(delay_ms), state)
    }
}

/// Refuses now whatever would stop the roll halfway.
fn begin(settings: &Settings) -> Result<State> {
    let hook = &settings.hook;
    if hooks::kind(hook)? != "restart" {
        return Err(Error::bad_request(format_args!("hook: {hook} is read_only, or has restarts = false")));
    }
    if settings.finalize
        && let Some(error) = quorum::metadata_version().err().filter(|error| error.code == Code::Unsupported)
    {
        return Err(Error::bad_request(format_args!("finalize: {error}")));
    }
    let (survey, mut report) = (Survey::read()?, Report::default());
    (report.left, report.skipped) = match &settings.brokers {
        Some(named) => (named.iter().copied().collect::<BTreeSet<_>>().into_iter().collect(), Vec::new()),
        None => survey.nodes.iter().map(|node| node.id).partition(|&id| {
            survey.node(id).is_some_and(|it| it.voter || it.state != "down")
                || !survey.partners(id).is_empty()
        }),
    };
    let each: Vec<_> = report.left.iter().map(|&id| vec![id]).collect();
    let refusals = nodes::check_stop(&each)?.into_iter().filter_map(Result::err);
    let refusals: Vec<Error> = refusals.filter(|error| !error.is_temporary()).collect();
    match &refusals[..] {
        [] => Ok(State { report, last_message: "starting".to_owned(), ..State::default() }),
        [first, ..] if first.code == Code::NotFound => {
            Err(Error::bad_request(format_args!("brokers: {first}")))
        }
        [only] => Err(only.clone()),
        [first, rest @ ..] => {
            let message = format!("{first}. {} cannot be restarted either", count(rest.len(), "more node"));
            let all: Vec<_> = refusals.iter().map(|error| &error.message).collect();
            Err(Error::coded(first.code.clone(), message).with_report(json!({ "refused": all })))
        }
    }
}

fn finalize() -> Result<String> {
    let levels = match quorum::metadata_version() {
        // The simulated brokers keep their version.
        Ok(quorum::Levels { finalized, supported }) if finalized < supported || !run::is_dry_run() => {
            (finalized, supported)
        }
        Err(error) if !run::is_dry_run() => return Err(error),
        _ => {
            return Ok(
                "It would then ask for an approval to finalize metadata.version, which cannot be undone."
                    .into(),
            );
        }
    };
    match levels {
        (finalized, supported) if finalized >= supported => {
            Ok(format!("metadata.version is at level {finalized}, the highest that every broker supports."))
        }
        (_, supported) => {
            match quorum::finalize(supported) {
                // Nothing in a simulation brings a node back.
                Err(error) if error.code == Code::Busy && run::is_dry_run() => {
                    return Ok(format!("It would then wait: {error}."));
                }
                finalized => finalized?,
            }
            let verb = if run::is_dry_run() { "It would finalize" } else { "Finalized" };
            Ok(format!("{verb} metadata.version at level {supported}."))
        }
    }
}

impl State {
    fn forget_stalls(&mut self) {
        (self.stuck, self.unsafe_for) = Default::default();
        self.batch.iter_mut().for_each(|restart| restart.stall = Stall::default());
    }

    fn choose(&mut self, settings: &Settings, survey: &Survey, now_ms: u64) -> Result<Next> {
        let mut most = settings.max_parallel;
        if settings.canary > self.report.done() {
            most = most.min(settings.canary - self.report.done());
        } else if settings.canary > 0 && !self.is_past_canary {
            let canaries = joined(&self.report.batches.concat(), ", ");
            let left = count(self.report.left.len(), "more node");
            run::await_approval(&format!("the canary ({canaries}) is back and in sync; restart {left}?"))?;
            self.is_past_canary = true;
            return Ok(Next::Now);
        }
        let closes_ms = run::window_closes_ms();
        if closes_ms == self.window_closes_ms
            && closes_ms.is_some_and(|at| at < now_ms + self.longest_batch_ms)
        {
            return Ok(Next::Wait("the window closes before another restart would end".to_owned()));
        }
        let batch = order::next_batch(survey, &self.report.left, most);
        let first = batch[0];
        let mut stuck = self.stuck.take().filter(|it| it.0 == first).unwrap_or((first, Stall::default()));
        if !survey.is_healthy(first) {
            let stuck_ms = stuck.1.measure(survey, &[first], now_ms)?;
            self.stuck = Some(stuck);
            if stuck_ms < STUCK_MS {
                let name = survey.name(first);
                let rest = Span(Duration::from_millis(STUCK_MS));
                let message =
                    format!("{name} is not healthy; it goes next, once it has not got better for {rest}");
                return Ok(Next::Wait(message));
            }
        }
        let groups = [batch, vec![first]];
        let verdicts = nodes::check_stop(&groups)?;
        if let Some((safe, _)) = groups.iter().zip(&verdicts).find(|(_, verdict)| verdict.is_ok()) {
            self.batch = safe.iter().copied().map(Restart::new).collect();
            (self.batch_began_ms, self.window_closes_ms, self.unsafe_for) =
                (now_ms, closes_ms, Stall::default());
            return Ok(Next::Now);
        }
        let Some(Err(refusal)) = verdicts.into_iter().last() else { return Ok(Next::Now) };
        let all: Vec<_> = survey.nodes.iter().map(|node| node.id).collect();
        Ok(if !refusal.is_temporary() {
            Next::Stop(refusal, Vec::new())
        } else if self.unsafe_for.measure(survey, &all, now_ms)? >= settings.timeout_ms() {
            let waited = Span(Duration::from_millis(settings.timeout_ms()));
            Next::Stop(Error::incomplete(format!("after {waited} with no progress, {refusal}")), Vec::new())
        } else {
            Next::Wait(format!("waiting until it is safe: {refusal}"))
        })
    }

    fn carry_on(&mut self, settings: &Settings, survey: &Survey, now_ms: u64) -> Result<Next> {
        let (mut due, mut called, mut waits, mut failure) = (Vec::new(), Vec::new(), Vec::new(), None);
        for restart in &mut self.batch {
            match restart.follow(settings, survey, now_ms)? {
                Standing::Due => due.push(restart.clone()),
                Standing::Failed(cause) => failure = failure.or(Some((restart.node, cause))),
                Standing::Settled => called.push(restart.node),
                Standing::Waiting(message) => {
                    called.push(restart.node);
                    waits.push(message);
                }
            }
        }
        if let Some((node, cause)) = failure {
            // A hook that fails has often left its broker running.
            if survey.is_healthy(node) && run::blocked().is_none() {
                nodes::give_leaders_back(node)?;
            }
            return Ok(Next::Stop(Error::incomplete(cause), called));
        } else if !due.is_empty() {
            return self.call_hooks(settings, survey, &due);
        } else if !waits.is_empty() {
            return Ok(Next::Wait(waits.join("; ")));
        }
        for &node in &called {
            give_back(node)?;
        }
        let took_ms = now_ms.saturating_sub(self.batch_began_ms);
        self.longest_batch_ms = self.longest_batch_ms.max(took_ms.min(LONGEST_ESTIMATE_MS));
        self.report.left.retain(|id| !called.contains(id));
        self.report.batches.push(called);
        self.batch.clear();
        self.last_message = format!("{} restarted", count(self.report.done(), "node"));
        Ok(Next::Now)
    }

    /// A node that is no longer safe to stop leaves the batch, and is chosen again later.
    fn call_hooks(&mut self, settings: &Settings, survey: &Survey, due: &[Restart]) -> Result<Next> {
        let each: Vec<_> = due.iter().map(|restart| vec![restart.node]).collect();
        let mut verdicts = nodes::check_stop(&each)?;
        for (restart, _) in due.iter().zip(&verdicts).filter(|(_, verdict)| verdict.is_ok()) {
            let moved = nodes::move_leaders_away(restart.node)?;
            if moved > 0 {
                info!("moved {} away from broker {}", count(moved, "leader"), restart.node);
            }
        }
        for (restart, verdict) in due.iter().zip(&mut verdicts).filter(|(_, verdict)| verdict.is_ok()) {
            match hooks::start(&settings.hook, &restart.call_id(), &Request::broker(restart.node)) {
                Ok(_) => info!("restarting {}", survey.name(restart.node)),
                Err(error) if matches!(error.code, Code::Busy | Code::Guardrail) => *verdict = Err(error),
                Err(error) => return Err(error),
            }
        }
        let mut next = Next::Now;
        for (restart, refusal) in
            due.iter().zip(verdicts).filter_map(|(it, verdict)| Some((it, verdict.err()?)))
        {
            give_back(restart.node)?;
            self.batch.retain(|other| other.node != restart.node);
            next = Next::Wait(format!("waiting until it is safe: {refusal}"));
        }
        Ok(next)
    }
}

fn give_back(node: BrokerId) -> Result<()> {
    let given = nodes::give_leaders_back(node)?;
    if given > 0 {
        info!("gave {} back to broker {node}", count(given, "leader"));
    }
    Ok(())
}
