//! The run's report and findings.

use std::collections::BTreeSet;

use kastellan_input::Bytes;
pub use kastellan_input::text::count;
use kastellan_planner::{self as planner, NoteKind, Plan};
use kastellan_sdk::run::{self, Severity};
use kastellan_sdk::{BrokerId, Result, Value};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub summary: String,
    /// False if a replica stays where the settings forbid it, or a partition lacks the replicas asked for.
    pub complete: bool,
    pub notes: Vec<Note>,
    /// The planner's summary of the first plan.
    plan: Value,
    /// `migrate`'s report on each plan.
    pub migrations: Vec<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    code: String,
    #[serde(with = "SeverityName")]
    severity: Severity,
    message: String,
    remedy: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Severity", rename_all = "kebab-case")]
enum SeverityName {
    Info,
    Warning,
    Critical,
}

impl Note {
    pub fn new(code: &str, severity: Severity, message: String, remedy: &str) -> Self {
        Self { code: code.to_owned(), severity, message, remedy: remedy.to_owned() }
    }

    pub fn is_critical(&self) -> bool {
        self.severity == Severity::Critical
    }

    pub fn publish(&self) {
        run::finding(&self.code, "cluster", self.severity, &self.message, &self.remedy);
    }

    pub fn join(notes: &[Self]) -> String {
        notes.iter().map(|note| format!("{}. {}", note.message, note.remedy)).collect::<Vec<_>>().join(" ")
    }
}

impl From<&planner::Note> for Note {
    fn from(note: &planner::Note) -> Self {
        let severity = match note.kind {
            kind if kind.defeats_goal() => Severity::Critical,
            NoteKind::Uneven | NoteKind::Capped => Severity::Info,
            _ => Severity::Warning,
        };
        Self::new(note.kind.code(), severity, note.message.clone(), note.kind.remedy())
    }
}

impl Report {
    /// `requested` says that the settings name a placement, so that falling short of it is a failure.
    pub fn new(plan: &Plan, requested: bool) -> Result<Self> {
        let figures = &plan.summary;
        let summary = match figures.partitions_changed {
            0 => "nothing to change".to_owned(),
            changed => format!(
                "planned changes to {}: {} to copy, {} to change",
                count(changed, "partition"),
                Bytes(figures.bytes_to_copy),
                count(figures.leaders_changed, "leader"),
            ),
        };
        Ok(Self {
            summary,
            complete: !requested || !plan.notes.iter().any(|note| note.kind.defeats_goal()),
            notes: plan.notes.iter().map(Note::from).collect(),
            plan: serde_json::to_value(figures)?,
            migrations: Vec::new(),
        })
    }

    /// Below the trigger, all that a plan can hold is rack repairs.
    pub fn hold_back(&mut self, plan: &Plan, trigger: f64) {
        let imbalance = plan.summary.before.worst();
        self.summary = match trigger.is_finite() {
            true => format!(
                "nothing was changed: the imbalance is {imbalance:.1}%, and the trigger is {trigger}%"
            ),
            false => "nothing could be changed".to_owned(),
        };
        if !plan.is_empty() {
            self.plan = Value::Null;
            let message = format!(
                "{} could be spread over more racks",
                count(plan.summary.partitions_changed, "partition")
            );
            self.notes.push(Note::new(
                "narrow-racks",
                Severity::Warning,
                message,
                "Run rebalance without a trigger.",
            ));
        }
    }

    pub fn bytes_copied(&self) -> u64 {
        self.migrations.iter().filter_map(|report| report["bytes_copied"].as_u64()).sum()
    }

    /// Replaces what was planned with what was done.
    pub fn conclude(&mut self, drained: &BTreeSet<BrokerId>) {
        let mut parts: Vec<_> =
            self.migrations.iter().filter_map(|it| it["summary"].as_str()).map(str::to_owned).collect();
        if !drained.is_empty() {
            parts.push(format!(
                "{} {} empty and cordoned",
                brokers(drained),
                if drained.len() == 1 { "is" } else { "are" }
            ));
        }
        self.summary = parts.join("; ");
    }
}

pub fn brokers(ids: &BTreeSet<BrokerId>) -> String {
    let list: Vec<_> = ids.iter().map(BrokerId::to_string).collect();
    format!("broker{} {}", if ids.len() == 1 { "" } else { "s" }, list.join(", "))
}
