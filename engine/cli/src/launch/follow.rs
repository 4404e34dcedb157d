//! Follows a run to its end, with its log and a progress bar on standard error.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use kastellan_http::List;
use kastellan_model::host::Level;
use kastellan_records::{Event, RunId, RunState};
use kastellan_runtime::{RunSummary, RunView};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::output::run::{Progress, details, log_line, next_step, situation};
use crate::output::{self, BARS, Detail};
use crate::session::{NoAnswer, Session};
use crate::signals::{Signal, Signals};

const FIRST_POLL: Duration = Duration::from_millis(5);
const SLOWEST_POLL: Duration = Duration::from_millis(250);
/// Where there is no terminal for a bar.
const PROGRESS_LINE_EVERY: Duration = Duration::from_secs(10);
/// A server that stays away for longer is not restarting.
const SERVER_PATIENCE: Duration = Duration::from_secs(120);
const BAR_STEPS: u64 = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stance {
    /// This command started the run.
    Started,
    /// It carries on with a run, whose log so far is old news.
    CarriesOn,
    /// It started the run, and does not wait for an approval.
    Hurries,
    /// It only looks.
    Watches,
}

/// Returns when the run has ended, or when the user stops following it.
///
/// Where a server has the run, Ctrl-C only stops following. Otherwise nothing would look after its throttles,
/// so Ctrl-C cancels it. `signals` must be from before the run was started.
pub async fn follow(
    session: &Session,
    id: RunId,
    stance: Stance,
    signals: &mut Signals,
) -> anyhow::Result<()> {
    let mut follower = Follower::new(session, id, stance);
    let mut cancelling = false;
    loop {
        let signal = tokio::select! {
            ended = follower.until_it_ends() => return ended,
            signal = signals.next() => signal,
        };
        match signal {
            _ if stance == Stance::Watches => return Ok(()),
            // A lost SSH connection must not stop a migration halfway.
            Signal::Hangup => {}
            _ if session.is_served() => {
                output::note(format_args!(
                    "Run {id} goes on in the server. Follow it with `kastellan runs show {id} --follow`, or stop it \
                     with `kastellan runs cancel {id}`."
                ));
                return Ok(());
            }
            Signal::Interrupt if !cancelling => {
                cancelling = true;
                output::note(format_args!(
                    "Cancelling run {id} and undoing its throttles. Press Ctrl-C again to exit at once."
                ));
                if let Err(error) =
                    session.post::<IgnoredAny>(&format!("/v1/runs/{id}/cancel"), &json!({})).await
                {
                    output::note(format_args!("{error:#}"));
                }
            }
            _ => return Ok(()),
        }
    }
}

/// The progress bar alone, for a caller that does the talking and answers signals.
pub async fn show_progress(session: &Session, id: RunId) -> anyhow::Result<()> {
    let mut follower = Follower::new(session, id, Stance::CarriesOn);
    follower.silent = true;
    follower.until_it_ends().await
}

struct Follower<'a> {
    session: &'a Session,
    id: RunId,
    stance: Stance,
    /// The last line of the log that was shown; `None` to skip what is there already.
    seen: Option<u64>,
    bar: Option<ProgressBar>,
    state: Option<RunState>,
    said_at: Instant,
    driving: bool,
    silent: bool,
}

impl<'a> Follower<'a> {
    fn new(session: &'a Session, id: RunId, stance: Stance) -> Self {
        let seen = matches!(stance, Stance::Started | Stance::Hurries).then_some(0);
        Self {
            session,
            id,
            stance,
            seen,
            bar: None,
            state: None,
            said_at: Instant::now(),
            driving: false,
            silent: false,
        }
    }

    async fn until_it_ends(&mut self) -> anyhow::Result<()> {
        let (mut pause, mut away_since) = (FIRST_POLL, None);
        let mut milestones = self.session.node().map(|node| node.engine().subscribe());
        loop {
            if self.stance == Stance::Watches && self.session.node().is_some() {
                return Ok(());
            }
            match self.look().await {
                Ok(state) if state.is_final() => return Ok(()),
                Ok(RunState::AwaitingApproval) if self.stance == Stance::Hurries => return Ok(()),
                Ok(_) => away_since = None,
                Err(error) if error.is::<NoAnswer>() => {
                    if away_since.is_none() {
                        output::note(format_args!("{error}; waiting for it to come back"));
                    }
                    if away_since.get_or_insert_with(Instant::now).elapsed() > SERVER_PATIENCE {
                        return Err(error.context(format!("run {} goes on when its server is back", self.id)));
                    }
                }
                Err(error) => return Err(error),
            }
            match milestones.as_mut().filter(|_| self.session.node().is_some()) {
                // An engine in this process says at once that a run has ended.
                Some(milestones) => drop(tokio::time::timeout(pause, milestones.recv()).await),
                None => tokio::time::sleep(pause).await,
            }
            pause = (pause * 3 / 2).min(SLOWEST_POLL);
        }
    }

    async fn look(&mut self) -> anyhow::Result<RunState> {
        let id = self.id;
        let run: RunSummary = self.session.get(&format!("/v1/runs/{id}/summary")).await?;
        if let Some(node) = self.session.node().filter(|_| !self.driving && self.stance != Stance::Watches) {
            self.driving = true;
            node.look_after(&run).await;
        }
        if !run.dry_run && !self.silent {
            self.show_log().await?;
        }
        if self.state.replace(run.state) != Some(run.state) && !self.silent {
            match run.state {
                RunState::AwaitingApproval => output::notes(details(
                    &self.session.get::<RunView>(&format!("/v1/runs/{id}")).await?,
                    None,
                    Detail::Brief,
                )),
                _ => next_step(&run).into_iter().for_each(output::note),
            }
        }
        if !run.state.is_final() {
            self.show_progress(&run);
        }
        Ok(run.state)
    }

    async fn show_log(&mut self) -> anyhow::Result<()> {
        let mut seen = self.seen.unwrap_or(0);
        loop {
            let page: List<Event> =
                self.session.get(&format!("/v1/runs/{}/events?cursor={seen}", self.id)).await?;
            for event in &page.items {
                seen = event.seq;
                if self.seen.is_some() && event.level > Level::Debug {
                    self.seen = Some(seen);
                    output::note(log_line(event));
                }
            }
            if page.next.is_none() || page.items.is_empty() {
                self.seen = Some(seen);
                return Ok(());
            }
        }
    }

    fn show_progress(&mut self, run: &RunSummary) {
        let fraction = Progress::of(run).fraction();
        let words = match (run.state, situation(run)) {
            (RunState::Running | RunState::Waiting, words) if !words.is_empty() => words,
            (state, words) if words.is_empty() => state.to_string(),
            (state, words) => format!("{state}: {words}"),
        };
        if !std::io::stderr().is_terminal() {
            if self.said_at.elapsed() >= PROGRESS_LINE_EVERY && !self.silent {
                self.said_at = Instant::now();
                let percent = fraction
                    .map_or(String::new(), |fraction| format!("{:.0}%, ", (fraction * 100.0).floor()));
                output::note(format_args!("run {}: {percent}{words}", run.id));
            }
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            BARS.add(ProgressBar::new(BAR_STEPS).with_prefix(format!("run {}", run.id)))
        });
        let template = if fraction.is_some() {
            "{prefix} [{bar:20}] {percent:>3}% {wide_msg}"
        } else {
            "{prefix} {spinner} {wide_msg}"
        };
        if let Ok(style) = ProgressStyle::with_template(template) {
            bar.set_style(style.progress_chars("=> "));
        }
        bar.set_position((fraction.unwrap_or(0.0) * BAR_STEPS as f64) as u64);
        bar.set_message(output::one_line(&words));
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
    }
}
