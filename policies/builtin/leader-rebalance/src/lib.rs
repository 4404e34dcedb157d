//! Gives partitions back to their preferred leaders, in paced batches.

mod decide;
mod report;
mod settings;
mod survey;
#[cfg(test)]
mod tests;

use std::time::Duration;

use kastellan_sdk::configs::{self, Resource};
use kastellan_sdk::run::{self, Event, Severity};
use kastellan_sdk::{
    Broker, Error, Grant, Layout, Outcome, Policy, Result, again, again_when_unblocked, done, elect, json,
    metadata, warn,
};

use crate::decide::{Decision, State};
use crate::report::Report;
use crate::settings::Settings;
use crate::survey::Survey;

const AUTOMATIC: &str = "auto.leader.rebalance.enable";

struct LeaderRebalance;
kastellan_sdk::export!(LeaderRebalance);

impl Policy for LeaderRebalance {
    const NAME: &str = "leader-rebalance";
    const DESCRIPTION: &str = "Gives partitions back to their preferred leaders, in paced batches";
    const GRANTS: &[Grant] = &[Grant::Elect];
    type Settings = Settings;
    /// `None` while the run waits to begin.
    type State = Option<State>;

    fn validate(settings: &Settings) -> Result<()> {
        settings.validate()
    }

    fn step(settings: Settings, state: Option<Option<State>>) -> Result<Outcome<Option<State>>> {
        let block = run::blocked();
        if block.is_some() && matches!(state, Some(None)) {
            return again_when_unblocked(None);
        }
        let (state, now_ms, brokers) = (state.flatten(), run::now_ms(), metadata::brokers()?);
        let layout =
            settings.named_topics().map_or_else(metadata::all, |topics| metadata::of_topics(&topics))?;
        let survey = Survey::of(&layout, &settings);
        let fresh = state.is_none();
        let mut state = match state {
            Some(state) => state,
            None => begin(&settings, &layout, &survey, &brokers, now_ms)?,
        };
        state.watch(&survey, now_ms);
        if state.settle_ms > 0 {
            run::wake_on(Event::OutOfSync);
        }

        let window_closed = block.as_ref().is_some_and(run::Block::is_window);
        // A scheduled run has the next slot to leave its work to. One that was triggered is owed its window.
        let owed = fresh || (!run::is_unattended() && !state.has_tried());
        let (delay_ms, stage) = match state.decide(&survey, &brokers, &settings, now_ms) {
            // It begins afresh, so that the threshold and `settle` are judged when it may act.
            _ if window_closed && owed => return again_when_unblocked(None),
            Decision::Finish => return finish(&state, &survey, &brokers, now_ms, false),
            _ if block.is_some() && fresh => return again_when_unblocked(None),
            _ if window_closed => return finish(&state, &survey, &brokers, now_ms, true),
            // The leaders from before are saved first, so that the report has them after a crash too.
            Decision::Elect(_) if fresh => (0, "elect"),
            Decision::Elect(_) if block.is_some() => {
                show_progress(&state, "wait");
                return again_when_unblocked(Some(state));
            }
            Decision::Elect(batch) => {
                let refused = elect::preferred(&batch)?;
                state.record(batch.len(), refused.into_iter().map(|it| (it.partition, it.error.message)));
                state.next_batch_ms = run::now_ms().saturating_add(settings.batch_interval_ms());
                (0, "elect")
            }
            Decision::Wait { until_ms } if until_ms == state.next_batch_ms => (until_ms - now_ms, "elect"),
            Decision::Wait { until_ms } => {
                ((until_ms - now_ms).min((state.settle_ms / 10).max(500)), "settle")
            }
        };
        show_progress(&state, stage);
        again(Duration::from_millis(delay_ms), Some(state))
    }
}

fn show_progress(state: &State, stage: &str) {
    let total: u32 =
        state.brokers.keys().filter_map(|id| state.before.get(id)).map(|it| it.led_elsewhere).sum();
    run::progress(json!({ "stage": stage, "done": state.elected, "total": total.max(state.elected) }));
}

fn begin(
    settings: &Settings,
    layout: &Layout,
    survey: &Survey,
    brokers: &[Broker],
    now_ms: u64,
) -> Result<State> {
    let scheduled = run::is_unattended();
    let unknown = survey::unknown_names(layout, &brokers.iter().map(|broker| broker.id).collect(), settings);
    // A topic that was deleted since the job was written must not stop the job's work on the others.
    if let Some(first) = unknown.first().filter(|_| !scheduled) {
        return Err(Error::bad_request(first));
    }
    for message in unknown.iter().take(20) {
        run::finding("unknown-name", message, Severity::Warning, message, "Correct the job's settings.");
    }
    let mut state = State::new(survey, settings, now_ms, scheduled);
    state.automatic_balancing = balances_itself(brokers);
    if state.automatic_balancing {
        let message =
            format!("{AUTOMATIC} seems to be on, so Kafka elects leaders itself and ignores windows");
        warn!("{message}");
        let remedy = format!("Set {AUTOMATIC}=false on the controllers and brokers, and restart them.");
        run::finding("automatic-leader-balancing", "cluster", Severity::Warning, &message, &remedy);
    }
    Ok(state)
}

/// Only the controllers' value counts, and they cannot be asked, so a broker's stands in for it.
fn balances_itself(brokers: &[Broker]) -> bool {
    let live = brokers.iter().find(|broker| broker.alive);
    let configs = live.and_then(|broker| configs::get(Resource::Broker(broker.id), &[AUTOMATIC]).ok());
    configs.is_some_and(|configs| {
        configs.value(AUTOMATIC).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    })
}

fn finish(
    state: &State,
    survey: &Survey,
    brokers: &[Broker],
    now_ms: u64,
    closed: bool,
) -> Result<Outcome<Option<State>>> {
    let report = Report::new(state, survey, brokers, now_ms).summarised(closed, run::is_dry_run());
    if closed && report.elected == 0 && report.skipped.contains_key(&decide::Obstacle::Settling) {
        let message = "the window closed while the preferred replicas were still settling";
        let remedy = "Start the job earlier in its window, or shorten settle.";
        run::finding("window-too-short", "settle", Severity::Warning, message, remedy);
    }
    if !report.failures.is_empty() || (report.not_reached > 0 && !closed) {
        return Err(Error::incomplete(&report.summary).with_report(&report));
    }
    done(report)
}
