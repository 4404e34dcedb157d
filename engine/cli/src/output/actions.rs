//! The changes that a run has made or would make, as tables and counts.

use kastellan_records::{Action, ActionKind, ActionOutcome};
use kastellan_runtime::{Preview, RunView};
use serde_json::Value;

use super::run::clock;
use super::{Detail, Table, count, gist, listed, rate, report, shorten_value, titled};

/// `runs show --actions` has the rest.
const MAX_ROWS: usize = 20;
const BRIEF_ROWS: (usize, usize) = (3, 10);

/// It only serves another change: a throttle, the log directory of a new replica, leaders that make way for a restart.
fn is_supporting(action: &Action) -> bool {
    match action.kind {
        ActionKind::Throttle | ActionKind::Probe | ActionKind::Leaders => true,
        ActionKind::LogDir => action.before.is_null(),
        _ => false,
    }
}

/// What the run is for.
fn principal(all: &[Action]) -> Vec<&Action> {
    let has_others = !all.iter().all(is_supporting);
    all.iter().filter(|action| !(has_others && is_supporting(action))).collect()
}

/// Those at hand, and how many there are in all.
fn foreseen_in<'a>(run: &'a RunView, preview: &'a Preview) -> (&'a [Action], u64) {
    match run.summary.dry_run {
        true => (&run.actions, run.action_count.max(preview.action_counts.values().sum())),
        false => (&preview.changes, preview.changes.len() as u64),
    }
}

fn noun(kind: &str) -> String {
    match kind {
        "elect" => "leader election",
        "reassign" => "reassignment",
        "cancel" => "cancellation",
        "log-dir" => "log directory change",
        "retention" => "log trim",
        "quota-override" => "quota override",
        "hook" => "hook call",
        "leaders" => "leader handover",
        "finalize" => "metadata.version upgrade",
        "approval" => "approval request",
        other => return format!("{other} change"),
    }
    .to_owned()
}

/// `4 reassignments and 2 leader elections`.
pub fn counts(run: &RunView, preview: &Preview) -> String {
    let (all, _) = foreseen_in(run, preview);
    let only_supports = |kind: &str| {
        let mut own = all.iter().filter(|action| action.kind.name() == kind).peekable();
        own.peek().is_some() && own.all(is_supporting)
    };
    let has_others = !preview.action_counts.keys().all(|kind| only_supports(kind));
    let mut kinds: Vec<_> =
        preview.action_counts.iter().filter(|(kind, _)| !(has_others && only_supports(kind))).collect();
    kinds.sort_by_key(|(kind, _)| *kind == "elect");
    listed(kinds.into_iter().map(|(kind, &total)| count(total as usize, &noun(kind))))
}

/// A sentence on the rate at which the copies would start.
pub fn first_throttle(run: &RunView, preview: &Preview) -> Option<String> {
    if !preview.action_counts.contains_key(ActionKind::Throttle.name()) {
        return Some("It would set no throttle.".to_owned());
    }
    let throttles = foreseen_in(run, preview).0.iter().filter(|action| action.kind == ActionKind::Throttle);
    let start = throttles.clone().next()?.at;
    let rates = throttles.filter(|it| it.at == start).filter_map(|it| it.after.as_str()?.parse::<u64>().ok());
    let [least, most] = [rates.clone().min()?, rates.max()?].map(|it| rate(it as f64));
    let span = if least == most { least } else { format!("{least} to {most}") };
    Some(format!("The throttle would start at {span} per broker."))
}

/// The first of a dry run's changes, in about so many lines.
pub fn planned(run: &RunView, preview: &Preview, lines: usize) -> String {
    let (all, total) = foreseen_in(run, preview);
    let principal = principal(all);
    // The title, the headings and the count of the rest take a line each.
    let room = lines.saturating_sub(3).clamp(BRIEF_ROWS.0, BRIEF_ROWS.1);
    let shown = &principal[..if principal.len() <= room + 1 { principal.len() } else { room }];
    let mut table = Table::new(["KIND", "SUBJECT", "FROM", "TO"]);
    shown.iter().for_each(|action| table.row(cells(action)));
    let more = match principal.len() - shown.len() {
        _ if total > all.len() as u64 => Some("and more".to_owned()),
        0 => None,
        more => Some(format!("and {more} more")),
    };
    let title = match gist::summary(run) {
        Some(_) => format!("It would make {}:", counts(run, preview)),
        None => "The changes:".to_owned(),
    };
    titled(&title, (!shown.is_empty()).then(|| table.to_string()).into_iter().chain(more))
}

/// A dry run's changes, or those that an approval would allow.
pub fn foreseen(run: &RunView, preview: &Preview, detail: Detail) -> String {
    let (all, total) = foreseen_in(run, preview);
    let title = format!("Changes that it would make ({})", counts(run, preview));
    match detail {
        Detail::Brief => some(&title, all, MAX_ROWS, total, "--verbose"),
        Detail::Full => some(&title, all, usize::MAX, total, "--json"),
    }
}

pub fn made(run: &RunView) -> String {
    some("Actions", &run.actions, MAX_ROWS, run.action_count, "--actions")
}

fn some(title: &str, all: &[Action], most: usize, total: u64, flag: &str) -> String {
    let mut shown = if all.len() > most { principal(all) } else { all.iter().collect() };
    shown.truncate(most);
    let hidden = total.saturating_sub(shown.len() as u64);
    let more = (hidden > 0).then(|| format!("and {hidden} more; {flag} shows them"));
    titled(title, (!shown.is_empty()).then(|| actions(shown).to_string()).into_iter().chain(more))
}

pub fn actions<'a>(actions: impl IntoIterator<Item = &'a Action>) -> Table {
    let mut table = Table::new(["TIME", "KIND", "SUBJECT", "BEFORE", "AFTER", "NOTE"]);
    for action in actions {
        let note = match action.outcome {
            ActionOutcome::Pending if action.kind == ActionKind::Hook => "under way".to_owned(),
            ActionOutcome::Pending => "not yet confirmed".to_owned(),
            ActionOutcome::Unknown => "may or may not have been applied".to_owned(),
            ActionOutcome::Failed => {
                format!("FAILED: {}", action.error.as_deref().unwrap_or("no reason given"))
            }
            ActionOutcome::Applied | ActionOutcome::Simulated => action.reason.clone().unwrap_or_default(),
        };
        table.row([clock(action.at)].into_iter().chain(cells(action)).chain([note]));
    }
    table
}

/// Its kind, its subject, and the values before and after.
fn cells(action: &Action) -> [String; 4] {
    let is_rate = match action.kind {
        ActionKind::Quota | ActionKind::QuotaOverride => action.subject.contains("_byte_rate of "),
        kind => kind == ActionKind::Throttle,
    };
    let value = |value: &Value| match (value.as_str().and_then(|text| text.parse().ok()), action.kind) {
        (Some(bytes_per_sec), _) if is_rate => rate(bytes_per_sec),
        (_, ActionKind::Elect) if value.is_number() => format!("broker {value}"),
        (_, ActionKind::Throttle | ActionKind::Config) => shorten_value(&report::cell("", value)),
        // A request's body may be long.
        (_, ActionKind::Hook) => super::shorten(&report::cell("", value), 120),
        _ => report::cell("", value),
    };
    [action.kind.name().to_owned(), action.subject.clone(), value(&action.before), value(&action.after)]
}
