//! What a scenario expects, and how a run differs from it.

use std::collections::BTreeMap;

use kastellan_model::{BrokerId, Metadata, PartitionId};
use kastellan_records::{Action, ActionKind, ActionOutcome, FailureKind, Finding, Severity};
use kastellan_runtime::RunView;
use serde::Deserialize;
use serde_json::{Value, json};

use super::scenario::present;

const MAX_LINES: usize = 20;

/// What is left out is not checked, except that a run with no `error` must succeed.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    error: Option<ExpectedError>,
    actions: Option<Vec<ExpectedAction>>,
    findings: Option<Vec<ExpectedFinding>>,
    report: Option<Value>,
    log: Vec<String>,
    leaders: BTreeMap<String, BrokerId>,
    replicas: BTreeMap<String, Vec<BrokerId>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExpectedError {
    kind: Option<FailureKind>,
    #[serde(default)]
    message: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExpectedAction {
    kind: ActionKind,
    subject: Option<String>,
    #[serde(default, deserialize_with = "present")]
    before: Option<Value>,
    #[serde(default, deserialize_with = "present")]
    after: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExpectedFinding {
    code: String,
    subject: Option<String>,
    severity: Option<Severity>,
    #[serde(default)]
    message: String,
}

/// One part of a scenario's expectations that was not met.
#[derive(Debug, serde::Serialize)]
pub struct Difference {
    pub of: String,
    pub expected: Vec<String>,
    pub happened: Vec<String>,
}

impl Difference {
    fn of(part: &str, expected: impl ToString, happened: impl ToString) -> Self {
        Self {
            of: part.to_owned(),
            expected: vec![expected.to_string()],
            happened: vec![happened.to_string()],
        }
    }
}

impl Expect {
    pub fn compare(
        &self,
        run: &RunView,
        findings: &[Finding],
        cluster: Option<&Metadata>,
    ) -> Vec<Difference> {
        let mut differences = Vec::from_iter(self.ending(run));
        if let Some(expected) = &self.actions {
            // Any move brings many writes of throttles, which say little about the policy's decisions.
            let throttles = expected.iter().any(|action| action.kind == ActionKind::Throttle);
            let counts = |it: &&Action| {
                it.outcome != ActionOutcome::Failed && (throttles || it.kind != ActionKind::Throttle)
            };
            differences.extend(unmatched("actions", expected, run.actions.iter().filter(counts).collect()));
        }
        if let Some(expected) = &self.findings {
            differences.extend(unmatched("findings", expected, findings.iter().collect()));
        }
        if let Some(expected) = &self.report {
            compare_json("report", expected, Some(&run.report), &mut differences);
        }
        for text in self.log.iter().filter(|text| !run.log.iter().any(|line| line.message.contains(*text))) {
            differences.push(Difference::of("log", format_args!("a line with {text:?}"), "no such line"));
        }
        let partition = |name: &str| {
            let (topic, number) = name.rsplit_once('-')?;
            cluster?.partition(&PartitionId::new(topic, number.parse().ok()?))
        };
        for (name, leader) in &self.leaders {
            let found = partition(name).map(|partition| json!(partition.leader));
            compare_json(&format!("leader of {name}"), &json!(leader), found.as_ref(), &mut differences);
        }
        for (name, replicas) in &self.replicas {
            let found = partition(name).map(|partition| json!(partition.replicas));
            compare_json(&format!("replicas of {name}"), &json!(replicas), found.as_ref(), &mut differences);
        }
        differences
    }

    fn ending(&self, run: &RunView) -> Option<Difference> {
        let (expected, error) = (self.error.as_ref(), run.summary.error.as_ref());
        let happened = match error {
            Some(error) => format!("failed ({}): {}", error.kind, error.message),
            None => word(&run.summary.state),
        };
        match (expected, error) {
            (None, _) => (happened != "succeeded").then(|| Difference::of("run", "succeeded", happened)),
            (Some(it), Some(error))
                if it.kind.is_none_or(|kind| kind == error.kind) && error.message.contains(&it.message) =>
            {
                None
            }
            (Some(it), _) => {
                let kind = it.kind.map(|kind| format!(" ({kind})")).unwrap_or_default();
                Some(Difference::of("run", format_args!("failed{kind}: {}", it.message), happened))
            }
        }
    }
}

trait Pattern {
    type Of;

    fn matches(&self, happened: &Self::Of) -> bool;
    fn show(&self) -> String;
    fn show_happened(happened: &Self::Of) -> String;
}

impl Pattern for ExpectedAction {
    type Of = Action;

    fn matches(&self, action: &Action) -> bool {
        // A config's value is text, which a scenario may write as a number or a boolean.
        let same = |expected: &Option<Value>, value: &Value| {
            expected.as_ref().is_none_or(|it| alike(it, value) || value.as_str() == Some(&it.to_string()))
        };
        self.kind == action.kind
            && self.subject.as_ref().is_none_or(|subject| *subject == action.subject)
            && same(&self.before, &action.before)
            && same(&self.after, &action.after)
    }

    fn show(&self) -> String {
        let value = |value: &Option<Value>| value.as_ref().map_or("*".to_owned(), Value::to_string);
        let subject = self.subject.as_deref().unwrap_or("*");
        format!("{} {subject}: {} -> {}", self.kind.name(), value(&self.before), value(&self.after))
    }

    fn show_happened(action: &Action) -> String {
        format!("{} {}: {} -> {}", action.kind.name(), action.subject, action.before, action.after)
    }
}

impl Pattern for ExpectedFinding {
    type Of = Finding;

    fn matches(&self, finding: &Finding) -> bool {
        self.code == finding.code
            && self.subject.as_ref().is_none_or(|subject| *subject == finding.subject)
            && self.severity.is_none_or(|severity| severity == finding.severity)
            && finding.message.contains(&self.message)
    }

    fn show(&self) -> String {
        let severity = self.severity.map(|severity| format!(" ({})", word(&severity))).unwrap_or_default();
        let message = if self.message.is_empty() { String::new() } else { format!(": {}", self.message) };
        format!("{} {}{severity}{message}", self.code, self.subject.as_deref().unwrap_or("*"))
    }

    fn show_happened(finding: &Finding) -> String {
        format!("{} {} ({}): {}", finding.code, finding.subject, word(&finding.severity), finding.message)
    }
}

/// Pairs each expectation with one thing that happened, in any order.
fn unmatched<P: Pattern>(part: &str, expected: &[P], mut happened: Vec<&P::Of>) -> Option<Difference> {
    // The choosiest go first, so that a vague one does not take what only they could have matched.
    let mut expected: Vec<_> = expected.iter().collect();
    expected.sort_by_cached_key(|pattern| happened.iter().filter(|it| pattern.matches(it)).count());
    expected.retain(|pattern| {
        happened.iter().position(|it| pattern.matches(it)).map(|at| happened.remove(at)).is_none()
    });
    (!expected.is_empty() || !happened.is_empty()).then(|| Difference {
        of: part.to_owned(),
        expected: first_lines(expected.into_iter().map(P::show)),
        happened: first_lines(happened.into_iter().map(P::show_happened)),
    })
}

fn first_lines(lines: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let more = lines.len().saturating_sub(MAX_LINES);
    lines.take(MAX_LINES).chain((more > 0).then(|| format!("and {more} more"))).collect()
}

/// A table need only have the keys that are expected of it; an empty one must be empty.
fn compare_json(path: &str, expected: &Value, found: Option<&Value>, differences: &mut Vec<Difference>) {
    match (expected, found) {
        (Value::Object(members), Some(Value::Object(found))) if !members.is_empty() => {
            for (key, member) in members {
                compare_json(&format!("{path}.{key}"), member, found.get(key), differences);
            }
        }
        (_, Some(found)) if alike(expected, found) => {}
        _ => differences.push(Difference::of(
            path,
            expected,
            found.map_or("nothing".to_owned(), Value::to_string),
        )),
    }
}

fn alike(expected: &Value, found: &Value) -> bool {
    match (expected, found) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| alike(a, b)),
        (Value::Object(a), Value::Object(b)) if !a.is_empty() => {
            a.iter().all(|(key, a)| b.get(key).is_some_and(|b| alike(a, b)))
        }
        _ => expected == found,
    }
}

fn word(case: &impl serde::Serialize) -> String {
    json!(case).as_str().unwrap_or_default().to_owned()
}
