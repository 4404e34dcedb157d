//! Chooses what to show of a run's report: beside its summary, only what calls for attention.

use kastellan_records::Severity;
use kastellan_runtime::RunView;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Figures, one_line, paragraphs, report};

const MAX_FINDINGS: usize = 6;
const MAX_REMARKS: usize = 4;
const MAX_LINES_OF_A_KEY: usize = 8;

/// The keys in which the built-in policies say what they could not do.
const MISSES: [&str; 6] =
    ["failures", "leaders_not_elected", "not_trimmed", "deleted_topics", "skipped", "left"];
/// And what they have done, which a dry run shows as its changes.
const DEEDS: [&str; 3] = ["changes", "overrides", "trimmed"];
/// Of `capacity`'s many figures for a region: each one's key, and the key that makes its heading.
const REGION: [(&str, &str); 7] = [
    ("name", "region"),
    ("peak_bytes_per_sec", "peak_bytes_per_sec"),
    ("capacity_bytes_per_sec", "capacity_bytes_per_sec"),
    ("headroom_bytes_per_sec", "headroom_bytes_per_sec"),
    ("headroom_one_broker_lost_bytes_per_sec", "if_a_broker_fails_bytes_per_sec"),
    ("disk_used_bytes", "disk_used_bytes"),
    ("disk_total_bytes", "disk_size_bytes"),
];

#[derive(Deserialize)]
struct Finding {
    severity: String,
    message: String,
    #[serde(default)]
    remedy: String,
}

fn has_simulated_changes(run: &RunView) -> bool {
    run.summary.dry_run && run.action_count > 0
}

/// A policy need not know that it is in a dry run, and then reports what it "has moved". Such a summary is left out.
pub fn summary(run: &RunView) -> Option<&str> {
    let summary = run.report["summary"].as_str()?;
    (!has_simulated_changes(run) || summary.to_lowercase().contains("would")).then_some(summary)
}

/// All of a report that has no summary, since nothing then says which part matters.
pub fn of(run: &RunView) -> String {
    if !run.report["summary"].is_string() {
        let whole = whole(run);
        let is_misleading = has_simulated_changes(run) && !whole.is_empty();
        return if is_misleading {
            format!("In the simulation, the policy reported:\n{}", super::indent(&whole))
        } else {
            whole
        };
    }
    let deeds = DEEDS.iter().filter(|_| !has_simulated_changes(run));
    let keys = MISSES.iter().chain(deeds).flat_map(|&key| {
        let value = Some(&run.report[key]).filter(|value| **value != 0);
        let lines = report(&value.map(|value| (key.to_owned(), value.clone())).into_iter().collect());
        at_most(MAX_LINES_OF_A_KEY, lines)
    });
    paragraphs(vec![
        regions(run),
        plan(run),
        findings(&run.report).join("\n"),
        remarks(&run.report).join("\n"),
        keys.collect::<Vec<_>>().join("\n"),
    ])
}

/// `rebalance`'s plan is shown as `kastellan plan` shows it, unless a preview has the same tables.
pub fn whole(run: &RunView) -> String {
    let (Some(fields), Ok(plan)) = (run.report.as_object(), Figures::deserialize(&run.report["plan"])) else {
        return report(&run.report).join("\n");
    };
    let rest = fields.iter().filter(|(key, _)| *key != "plan");
    let mut lines = report(&rest.map(|(key, value)| (key.clone(), value.clone())).collect());
    if run.preview.as_ref().is_none_or(|preview| preview.brokers.is_empty() && preview.dirs.is_empty()) {
        let is_first = run.report["migrations"].as_array().is_some_and(|plans| plans.len() > 1);
        lines.extend(is_first.then(|| "\nThe first of its plans:".to_owned()));
        lines.extend(plan.tables().map(|table| format!("\n{table}")).chain([String::new()]));
        lines.extend(plan.remarks());
    }
    lines.join("\n")
}

fn at_most(most: usize, mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > most + 1 {
        lines.truncate(most);
        lines.push("  and more".to_owned());
    }
    lines
}

fn items<'a>(report: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    report[key].as_array().into_iter().flatten()
}

fn regions(run: &RunView) -> String {
    let row = |region: &Value| -> Map<_, _> {
        REGION.iter().map(|&(key, heading)| (heading.to_owned(), region[key].clone())).collect()
    };
    let rows: Vec<Value> = items(&run.report, "regions")
        .filter(|_| run.summary.policy == "capacity")
        .map(|it| row(it).into())
        .collect();
    report(&rows.into()).iter().map(|line| super::indent(line)).collect::<Vec<_>>().join("\n")
}

/// For a run of `rebalance` that stopped at its plan.
fn plan(run: &RunView) -> String {
    match Figures::deserialize(&run.report["plan"]) {
        Ok(plan) if run.action_count == 0 => super::indent(&plan.replicas().to_string()),
        _ => String::new(),
    }
}

fn findings(report: &Value) -> Vec<String> {
    let all = items(report, "findings").chain(items(report, "notes"));
    let mut all: Vec<Finding> = all.filter_map(|item| Finding::deserialize(item).ok()).collect();
    all.sort_by_key(|it| std::cmp::Reverse(Severity::from_name(&it.severity)));
    let mut lines = Vec::new();
    for Finding { severity, message, remedy } in all.iter().take(MAX_FINDINGS) {
        lines.push(one_line(&format!("{severity}: {message}")));
        lines.extend((!remedy.is_empty()).then(|| format!("  {}", one_line(remedy))));
    }
    let rest = all.get(MAX_FINDINGS..).unwrap_or_default();
    let critical = rest.iter().filter(|it| it.severity == "critical").count();
    lines.extend((!rest.is_empty()).then(|| format!("and {} more, {critical} of them critical", rest.len())));
    lines
}

fn remarks(report: &Value) -> Vec<String> {
    let texts = |key, label: &'static str| {
        items(report, key).filter_map(Value::as_str).map(move |text| format!("{label}: {}", one_line(text)))
    };
    at_most(MAX_REMARKS, texts("not_checked", "not checked").chain(texts("notes", "note")).collect())
}
