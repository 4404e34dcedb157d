//! Shows a run: what became of it first, then what it did, then what to do next.

use std::collections::BTreeMap;
use std::time::Duration;

use kastellan_model::host::Level;
use kastellan_planner as planner;
use kastellan_records::{Action, ActionKind, ActionOutcome, Event, FailureKind, RunState};
use kastellan_runtime::{Failure, Load, Preview, RunSummary, RunView};
use serde::Deserialize;
use serde_json::Value;

use super::{Figures, Table, ago, bytes, count, duration, loads, one_line, rate, report, shorten, time};

/// `runs show --actions` has the rest.
const MAX_ACTIONS: usize = 20;
const MAX_LOG_LINES: usize = 15;
const MAX_SETTING_CHARS: usize = 120;
const MAX_VALUE_CHARS: usize = 32;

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
            self.done.zip(positive(self.total)).map(|(done, total)| format!("{done}/{total}")),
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
        (Some(error), _) => format!("{}: {}", error.kind, error.message),
        (None, Some(reason)) => reason.clone(),
        // What a cancelled run was last doing is no longer so.
        (None, None) if run.state == RunState::Cancelled => String::new(),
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
pub fn outcome(run: &RunView) -> String {
    let mut parts = vec![headline(run), report_of(run).join("\n")];
    if let Some(preview) = forecast(run) {
        parts.extend(foresight(run, preview));
    }
    paragraphs(parts)
}

/// What `kastellan runs show` prints.
pub fn details(run: &RunView) -> String {
    let mut parts = vec![
        headline(run),
        facts(run),
        titled("Settings", report(&run.settings).iter().map(|line| shorten(line, MAX_SETTING_CHARS))),
    ];
    parts.push(titled("Report", report_of(run)));
    match forecast(run) {
        Some(preview) => parts.extend(foresight(run, preview)),
        None => parts.push(some_actions("Actions", &run.summary, &run.actions, run.action_count)),
    }
    let latest = &run.log[run.log.len().saturating_sub(MAX_LOG_LINES)..];
    let title = if latest.len() < run.log.len() { "Log (the last lines; --log has all)" } else { "Log" };
    parts.push(titled(title, latest.iter().map(log_line)));
    parts.extend(next_step(&run.summary));
    paragraphs(parts)
}

/// `rebalance`'s plan is shown as `kastellan plan` shows it, unless a preview has the same tables.
fn report_of(run: &RunView) -> Vec<String> {
    let (Some(fields), Ok(plan)) = (run.report.as_object(), Figures::deserialize(&run.report["plan"])) else {
        return report(&run.report);
    };
    let rest = fields.iter().filter(|(key, _)| *key != "plan");
    let mut lines = report(&rest.map(|(key, value)| (key.clone(), value.clone())).collect());
    if run.preview.as_ref().is_none_or(|preview| preview.brokers.is_empty() && preview.dirs.is_empty()) {
        let is_first = run.report["migrations"].as_array().is_some_and(|plans| plans.len() > 1);
        lines.extend(is_first.then(|| "\nThe first of its plans:".to_owned()));
        lines.extend(plan.tables().map(|table| format!("\n{table}")).chain([String::new()]));
        lines.extend(plan.remarks());
    }
    lines
}

fn paragraphs(parts: Vec<String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn titled(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines: Vec<String> = lines.into_iter().map(|line| indent(&line)).collect();
    if lines.is_empty() { String::new() } else { format!("{title}\n{}", lines.join("\n")) }
}

fn indent(text: &str) -> String {
    text.split('\n').map(|line| format!("  {line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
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
    let summary = view.report["summary"].as_str();
    let error = run.error.as_ref().map(|error| format!("{}: {}", error.kind, error.message));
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
            "bounds",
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
        .filter_map(|(name, fact)| Some(format!("  {name:13} {}", one_line(&fact?))))
        .collect();
    lines.join("\n")
}

/// What a dry run did, or what an approval would allow.
fn foresight(run: &RunView, preview: &Preview) -> Vec<String> {
    let counts: Vec<String> =
        preview.action_counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    let (actions, total) = match run.summary.dry_run {
        true => (&run.actions, run.action_count.max(preview.action_counts.values().sum())),
        false => (&preview.changes, preview.changes.len() as u64),
    };
    vec![
        before_and_after(preview),
        some_actions(&format!("Actions ({})", counts.join(", ")), &run.summary, actions, total),
    ]
}

pub fn before_and_after(preview: &Preview) -> String {
    let mut lines = Vec::new();
    if !preview.action_counts.is_empty() {
        let took = duration(Duration::try_from_secs_f64(preview.duration_secs).unwrap_or_default());
        lines.push(match preview.bytes_to_copy {
            0 if preview.duration_secs < 1.0 => "It would copy nothing.".to_owned(),
            0 => format!("It would copy nothing, and take about {took}."),
            copied => format!("It would copy {} in about {took}.", bytes(copied)),
        });
    }
    if preview.moves_of_unknown_size > 0 {
        lines.push(format!(
            "That leaves out {} of unknown size.",
            count(preview.moves_of_unknown_size as usize, "move")
        ));
    }
    lines.extend(preview.irreversible.iter().map(|change| format!("IRREVERSIBLE: {}", one_line(change))));
    lines.extend(
        preview
            .error
            .iter()
            .map(|error| format!("Its dry run failed ({}): {}", error.kind, one_line(&error.message))),
    );

    let mut table = Table::new([">BROKER", "RACK", ">REPLICAS", ">LEADERS", ">SIZE", ">RECEIVES", ">SENDS"]);
    for broker in &preview.brokers {
        let change = |show: fn(&Load) -> String| loads::change(show(&broker.before), show(&broker.after));
        table.row([
            broker.id.to_string(),
            broker.rack.clone().unwrap_or_else(|| "-".to_owned()),
            change(|load| load.replicas.to_string()),
            change(|load| load.leaders.to_string()),
            change(|load| bytes(load.size_bytes)),
            bytes(broker.bytes_in),
            bytes(broker.bytes_out),
        ]);
    }
    lines.extend((!preview.brokers.is_empty()).then(|| indent(&table.to_string())));

    let traffic = |load: Load| planner::Load {
        leader_bytes_per_sec: load.leader_bytes_per_sec,
        inbound_bytes_per_sec: load.inbound_bytes_per_sec,
        outbound_bytes_per_sec: load.outbound_bytes_per_sec,
        failover_bytes_per_sec: load.failover_bytes_per_sec,
        cpu_percent: load.cpu_percent,
        ..Default::default()
    };
    let rows: Vec<_> = preview
        .brokers
        .iter()
        .map(|it| (planner::BrokerId(it.id.0), traffic(it.before), traffic(it.after)))
        .collect();
    let dirs =
        preview.dirs.iter().map(|it| (it.broker.to_string(), &*it.path, it.bytes_before, it.bytes_after));
    let (traffic, unknown) = (loads::traffic(&rows), preview.partitions_of_unknown_traffic as usize);
    let caveat = (traffic.is_some() && unknown > 0)
        .then(|| format!("Some traffic of {} is unknown.", count(unknown, "partition")));
    lines.extend(traffic.into_iter().chain(loads::dirs(dirs)).map(|table| indent(&format!("\n{table}"))));
    lines.extend(caveat);
    let failure = |it: Failure| planner::Failure {
        lost: planner::BrokerId(it.lost.0),
        heir: planner::BrokerId(it.heir.0),
        outbound_bytes_per_sec: it.outbound_bytes_per_sec,
    };
    let [before, after] =
        [preview.worst_failure_before, preview.worst_failure_after].map(|it| it.map(failure));
    lines.extend(loads::worst_failure(before, after, preview.partitions_of_unknown_traffic));
    let replication = preview
        .replication_across_racks_bytes_per_sec_before
        .zip(preview.replication_across_racks_bytes_per_sec_after);
    lines.extend(loads::across_racks(preview.bytes_across_racks, replication));
    lines.join("\n")
}

/// Where not all fit, throttles give way to what the run was for.
fn some_actions(title: &str, run: &RunSummary, all: &[Action], total: u64) -> String {
    let crowded = all.len() > MAX_ACTIONS && all.iter().any(|action| action.kind != ActionKind::Throttle);
    let shown: Vec<&Action> = all
        .iter()
        .filter(|action| !(crowded && action.kind == ActionKind::Throttle))
        .take(MAX_ACTIONS)
        .collect();
    let hidden = total.saturating_sub(shown.len() as u64);
    let flag = if run.dry_run || run.state == RunState::AwaitingApproval { "--json" } else { "--actions" };
    let more = (hidden > 0).then(|| format!("and {hidden} more; {flag} shows them"));
    titled(title, (!shown.is_empty()).then(|| actions(shown).to_string()).into_iter().chain(more))
}

pub fn actions<'a>(actions: impl IntoIterator<Item = &'a Action>) -> Table {
    let mut table = Table::new(["TIME", "KIND", "SUBJECT", "BEFORE", "AFTER", "NOTE"]);
    for action in actions {
        // Paths and endpoints tend to differ only at their ends.
        let is_long = matches!(
            action.kind,
            ActionKind::LogDir | ActionKind::Cordon | ActionKind::Hook | ActionKind::Voter
        );
        let most = if is_long { MAX_SETTING_CHARS } else { MAX_VALUE_CHARS };
        let value = |value: &Value| match value {
            Value::Null => "-".to_owned(),
            Value::String(text) => match text.parse() {
                Ok(bytes_per_sec) if action.kind == ActionKind::Throttle => rate(bytes_per_sec),
                _ => shorten(text, most),
            },
            other => shorten(&other.to_string(), most),
        };
        let note = match action.outcome {
            ActionOutcome::Pending if action.kind == ActionKind::Hook => "under way".to_owned(),
            ActionOutcome::Pending => "not yet confirmed".to_owned(),
            ActionOutcome::Unknown => "may or may not have been applied".to_owned(),
            ActionOutcome::Failed => {
                format!("FAILED: {}", action.error.as_deref().unwrap_or("no reason given"))
            }
            ActionOutcome::Applied | ActionOutcome::Simulated => action.reason.clone().unwrap_or_default(),
        };
        let (kind, subject) = (action.kind.name().to_owned(), action.subject.clone());
        table.row([clock(action.at), kind, subject, value(&action.before), value(&action.after), note]);
    }
    table
}

fn clock(at: kastellan_model::Timestamp) -> String {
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
        RunState::AwaitingApproval => {
            Some(format!("Go on with `kastellan runs approve {id}`, or `kastellan runs cancel {id}`."))
        }
        RunState::Paused => {
            Some(format!("Go on with `kastellan runs resume {id}`, or `kastellan runs cancel {id}`."))
        }
        _ => None,
    }
}
