//! Shows a run: what became of it first, then what it did, then what to do next.

use std::collections::BTreeMap;
use std::time::Duration;

use kastellan_model::host::Level;
use kastellan_records::{Event, FailureKind, RunId, RunState};
use kastellan_runtime::{Preview, RunOutcome, RunSummary, RunView};
use serde::Deserialize;

use super::{
    Detail, actions, ago, bytes, duration, gist, indent, one_line, paragraphs, preview, rate, settings, time,
    titled,
};

const MAX_LOG_LINES: usize = 15;
/// One screen. A dry run's list of changes gets what the rest leaves of it.
const DRY_RUN_LINES: usize = 30;
/// The hint at `--verbose` and the command for a real run, each after an empty line.
const CLOSING_LINES: usize = 5;

/// The keys of a policy's progress that operators are shown.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Progress {
    stage: Option<String>,
    message: Option<String>,
    done: Option<f64>,
    total: Option<f64>,
    bytes_done: Option<f64>,
    bytes_total: Option<f64>,
    bytes_per_sec: Option<f64>,
    seconds_left: Option<f64>,
}

impl Progress {
    pub fn of(run: &RunSummary) -> Self {
        run.progress.as_ref().and_then(|json| Self::deserialize(json).ok()).unwrap_or_default()
    }

    /// From 0 to 1, by bytes where there are any.
    pub fn fraction(&self) -> Option<f64> {
        let share = |done: Option<f64>, total: Option<f64>| Some(done? / total.filter(|&total| total > 0.0)?);
        share(self.bytes_done, self.bytes_total)
            .or(share(self.done, self.total))
            .map(|share| share.clamp(0.0, 1.0))
    }

    pub fn words(&self) -> String {
        let positive = |figure: Option<f64>| figure.filter(|&figure| figure > 0.0);
        let doing = match (&self.stage, &self.message) {
            (Some(stage), Some(message)) => Some(format!("{stage}: {message}")),
            (stage, message) => message.clone().or(stage.clone()),
        };
        let parts = [
            self.done.zip(positive(self.total)).map(|(done, total)| format!("{done:.0}/{total:.0}")),
            (self.bytes_done.zip(positive(self.bytes_total)))
                .map(|(done, total)| format!("{} of {}", bytes(done as u64), bytes(total as u64))),
            positive(self.bytes_per_sec).map(rate),
            positive(self.seconds_left)
                .map(|secs| format!("{} left", duration(Duration::from_secs(secs.ceil() as u64)))),
            doing,
        ];
        one_line(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

/// In a few words: why it failed, why it waits, or how far it is.
pub fn situation(run: &RunSummary) -> String {
    match (&run.error, &run.reason) {
        (Some(error), _) => error.to_string(),
        (None, Some(reason)) => reason.clone(),
        (None, None) if run.state == RunState::Queued => {
            run.start_at.map_or(String::new(), |at| format!("it starts at {}", time(at)))
        }
        // What a cancelled run was last doing is no longer so.
        (None, None) if run.state == RunState::Cancelled => String::new(),
        // A policy's last words are about the simulation, in which it did act.
        (None, None) if run.state.is_final() && run.dry_run => String::new(),
        (None, None) if run.state.is_final() => Progress::of(run).message.unwrap_or_default(),
        (None, None) => Progress::of(run).words(),
    }
}

pub fn elapsed(run: &RunSummary) -> Option<Duration> {
    (run.finished_at.unwrap_or_else(chrono::Utc::now) - run.started_at?).to_std().ok()
}

/// An approved preview is out of date.
fn forecast(run: &RunView) -> Option<&Preview> {
    run.preview.as_ref().filter(|_| run.summary.dry_run || run.summary.state == RunState::AwaitingApproval)
}

/// What `kastellan run` prints at the end.
pub fn outcome(run: &RunView, left: Option<&RunOutcome>, detail: Detail) -> String {
    let mut parts = vec![headline(run)];
    match (forecast(run), detail) {
        (Some(preview), Detail::Brief) if run.summary.dry_run => {
            parts.extend([preview::cost(run, preview), gist::of(run), preview::what_changes(preview)]);
            let used: usize = parts.iter().filter(|it| !it.is_empty()).map(|it| it.lines().count() + 1).sum();
            parts.push(actions::planned(run, preview, DRY_RUN_LINES.saturating_sub(used + CLOSING_LINES)));
        }
        (Some(preview), _) => parts.extend(foresight(run, preview, detail)),
        (None, _) => parts.push(report_of(run, detail)),
    }
    match detail {
        Detail::Full if run.summary.dry_run => parts.push(log(run)),
        Detail::Full => {}
        Detail::Brief => parts.extend(where_the_rest_is(run)),
    }
    // A run that failed before it did anything has said all that there is to say.
    let left = left.filter(|left| left.has_changed || run.summary.error.is_none());
    parts.extend(left.map(|left| ways_on(run.summary.id, left)));
    paragraphs(parts)
}

fn ways_on(id: RunId, left: &RunOutcome) -> String {
    let mut lines = vec![one_line(&left.done.join(" "))];
    lines.extend(left.followed_by.iter().map(|later| {
        let verb = if later.rollback_of.is_some() { "rolls it back" } else { "takes over from it" };
        format!("Run {} {verb} ({}).", later.id, later.state)
    }));
    let retry = if left.has_changed { "To finish the rest" } else { "To try again" };
    for (offer, purpose, verb) in [(&left.retry, retry, "retry"), (&left.rollback, "To undo it", "rollback")]
    {
        let is_open = left.followed_by.is_empty() && offer.as_ref().is_some_and(|it| it.refused.is_none());
        lines.extend(is_open.then(|| format!("{purpose}: kastellan runs {verb} {id}")));
    }
    lines.join("\n")
}

/// What `kastellan runs show` prints.
pub fn details(run: &RunView, left: Option<&RunOutcome>, detail: Detail) -> String {
    let mut parts = vec![headline(run), facts(run), titled("Settings", settings::given(&run.settings))];
    match forecast(run) {
        Some(preview) => parts.extend(foresight(run, preview, detail)),
        None => {
            let report = report_of(run, detail);
            parts.extend([titled("Report", report.lines().map(str::to_owned)), actions::made(run)]);
        }
    }
    parts.push(log(run));
    parts.extend(where_the_rest_is(run).filter(|_| detail == Detail::Brief && !run.summary.dry_run));
    parts.extend(next_step(&run.summary).or(left.map(|left| ways_on(run.summary.id, left))));
    paragraphs(parts)
}

fn report_of(run: &RunView, detail: Detail) -> String {
    match detail {
        Detail::Brief => gist::of(run),
        Detail::Full => gist::whole(run),
    }
}

/// All that a dry run has found, or that an approval would allow.
fn foresight(run: &RunView, preview: &Preview, detail: Detail) -> [String; 4] {
    let report = report_of(run, detail);
    let title = if run.summary.dry_run { "Report of the simulation" } else { "Report" };
    [
        preview::cost(run, preview),
        preview::tables(preview),
        actions::foreseen(run, preview, detail),
        titled(title, report.lines().map(str::to_owned)),
    ]
}

fn log(run: &RunView) -> String {
    let latest = &run.log[run.log.len().saturating_sub(MAX_LOG_LINES)..];
    let whose = if run.summary.dry_run { " of the simulation" } else { "" };
    let part = if latest.len() < run.log.len() { " (the last lines)" } else { "" };
    titled(&format!("Log{whose}{part}"), latest.iter().map(log_line))
}

fn where_the_rest_is(run: &RunView) -> Option<String> {
    let is_summed_up = run.report["summary"].is_string();
    match (run.summary.dry_run, run.summary.state) {
        (true, _) if run.action_count > 0 => {
            Some("Add --verbose to see every change, the whole report and the log.".to_owned())
        }
        (true, RunState::Succeeded) => Some("Add --verbose to see the whole report and the log.".to_owned()),
        (false, _) if is_summed_up => {
            Some(format!("For the whole report: kastellan runs show {} --verbose", run.summary.id))
        }
        _ => None,
    }
}

fn headline(view: &RunView) -> String {
    let run = &view.summary;
    let what = run.job.as_ref().unwrap_or(&run.policy);
    let mut lines = vec![match (run.dry_run, run.state.is_final(), elapsed(run)) {
        (true, true, _) => format!("Dry run of {what} on {} {}; nothing was changed", run.cluster, run.state),
        (_, true, Some(took)) => {
            format!("Run {} of {what} on {} {} after {}", run.id, run.cluster, run.state, duration(took))
        }
        (_, true, None) => format!("Run {} of {what} on {} was {}", run.id, run.cluster, run.state),
        (_, false, _) => format!("Run {} of {what} on {} is {}", run.id, run.cluster, run.state),
    }];
    let summary = gist::summary(view);
    let error = run.error.as_ref().map(ToString::to_string);
    let said = |text: &&str| error.as_ref().is_none_or(|error| !error.contains(*text));
    // A traceback is the one text whose lines are its own. The bar marks them as the policy's.
    let trapped = run.error.as_ref().is_some_and(|error| error.kind == FailureKind::Trap);
    let shown =
        |error: &String| if trapped { error.trim_end().replace('\n', "\n| ") } else { one_line(error) };
    let rest = run.reason.as_deref().into_iter().chain(summary).filter(said).map(one_line);
    lines.extend(error.iter().map(shown).chain(rest).map(|text| indent(&text)));
    lines.extend((!run.state.is_final()).then(|| indent(&Progress::of(run).words())));
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

fn facts(view: &RunView) -> String {
    let run = &view.summary;
    let policy = |name: &str, digest: &str| match digest.get(..12) {
        Some(start) => format!("{name} (sha256 {start})"),
        None => name.to_owned(),
    };
    let moment = |at| format!("{} ({})", time(at), ago(at));
    let list = |words: Vec<String>| (!words.is_empty()).then(|| words.join(", "));
    let grant = |(kind, topics): (&kastellan_model::GrantKind, &kastellan_model::TopicPatterns)| match topics
        .is_all()
    {
        true => kind.to_string(),
        false if *kind == kastellan_model::GrantKind::Hooks => format!("hook {}", topics.0.join(" and ")),
        false => format!("{kind} on {}", topics.0.join(" ")),
    };
    let bounds = [
        ("at least", view.throttle_bounds.min_bytes_per_sec),
        ("at most", view.throttle_bounds.max_bytes_per_sec),
    ];
    let live = !run.state.is_final();
    let mut throttles: BTreeMap<u64, Vec<&str>> = BTreeMap::new();
    for (broker, &bytes_per_sec) in view.throttle.iter().filter(|_| live) {
        throttles.entry(bytes_per_sec).or_default().push(broker);
    }
    let facts = [
        ("policy", Some(policy(&run.policy, &run.digest))),
        ("continued as", run.continued_as.as_ref().map(|stage| policy(&stage.policy, &stage.digest))),
        ("trigger", Some(run.trigger.name().to_owned())),
        ("because", run.event.clone()),
        ("asked by", run.requested_by.clone()),
        ("approved by", run.approved_by.clone()),
        ("rolls back", run.rollback_of.map(|id| format!("run {id}"))),
        ("follows", run.retry_of.map(|id| format!("run {id}"))),
        ("created", Some(moment(run.created_at))),
        ("next step", run.next_step_at.filter(|_| live).map(moment)),
        ("finished", run.finished_at.filter(|_| !run.dry_run).map(moment)),
        ("grants", list(view.grants.0.iter().map(grant).collect())),
        ("relaxed", list(view.relax.iter().map(ToString::to_string).collect())),
        (
            "throttle",
            list(
                throttles
                    .iter()
                    .map(|(&at, on)| format!("{} on broker {}", rate(at as f64), on.join(" ")))
                    .collect(),
            ),
        ),
        (
            "throttle limit",
            list(
                bounds
                    .iter()
                    .filter_map(|&(word, at)| Some(format!("{word} {}", rate(at? as f64))))
                    .collect(),
            ),
        ),
    ];
    let lines: Vec<String> = facts
        .into_iter()
        .filter_map(|(name, fact)| Some(format!("  {name:14} {}", one_line(&fact?))))
        .collect();
    lines.join("\n")
}

pub(super) fn clock(at: kastellan_model::Timestamp) -> String {
    let local = at.with_timezone(&chrono::Local);
    let today = local.date_naive() == chrono::Local::now().date_naive();
    local.format(if today { "%H:%M:%S" } else { "%b %d %H:%M:%S" }).to_string()
}

/// A policy's own lines carry a bar, so that they cannot pass for the host's.
pub fn log_line(event: &Event) -> String {
    let level = match event.level {
        Level::Debug | Level::Info => "",
        Level::Warn => "warning: ",
        Level::Error => "error: ",
    };
    let lead = format!("{} {} ", clock(event.at), if event.from_policy { '|' } else { ' ' });
    format!("{lead}{level}{}", one_line(event.message.trim_end()))
}

/// The command that an operator most likely wants next.
pub fn next_step(run: &RunSummary) -> Option<String> {
    let id = run.id;
    match run.state {
        RunState::AwaitingApproval => Some(format!(
            "Allow these changes with `kastellan runs approve {id}`, or refuse them with `kastellan runs cancel {id}`."
        )),
        RunState::Paused => Some(format!(
            "Continue it with `kastellan runs resume {id}`, or stop it with `kastellan runs cancel {id}`."
        )),
        _ => None,
    }
}
