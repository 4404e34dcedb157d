//! `rebalance`'s report on a plan, as tables and notes on standard error.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::output::{self, Figures};

#[derive(Deserialize)]
pub struct Report {
    pub complete: bool,
    #[serde(default)]
    pub cordoned_in_kafka: BTreeSet<i32>,
    notes: Vec<Note>,
    plan: Figures,
}

#[derive(Deserialize)]
struct Note {
    severity: String,
    message: String,
    remedy: String,
}

pub fn describe(Report { plan, notes, complete, .. }: &Report) {
    plan.tables().for_each(|table| output::notes(format_args!("{table}\n")));
    output::notes(match plan.0.partitions_changed {
        0 if *complete => "Nothing to change.".to_owned(),
        0 => "Nothing can be changed.".to_owned(),
        _ => plan.changes(),
    });
    plan.remarks().for_each(output::note);
    for note in notes {
        let label = if note.severity == "info" { "note" } else { "warning" };
        output::note(output::one_line(format!("{label}: {}. {}", note.message, note.remedy).trim_end()));
    }
}
