//! `rebalance`'s report on a plan, as a table and notes on standard error.

use std::collections::BTreeSet;

use kastellan_model::BrokerId;
use serde::Deserialize;

use crate::output::{self, Table};

const UNKNOWN: &str = "unknown";

#[derive(Deserialize)]
pub struct Report {
    pub complete: bool,
    #[serde(default)]
    pub cordoned_in_kafka: BTreeSet<i32>,
    notes: Vec<Note>,
    plan: Summary,
}

#[derive(Deserialize)]
struct Note {
    severity: String,
    message: String,
    remedy: String,
}

#[derive(Deserialize)]
struct Summary {
    partitions_changed: usize,
    replicas_copied: usize,
    leaders_changed: usize,
    bytes_to_copy: Option<u64>,
    copies_of_unknown_size: u64,
    bytes_for_even_disks: Option<u64>,
    imbalance_percent_before: Imbalance,
    imbalance_percent_after: Imbalance,
    brokers: Vec<Broker>,
}

#[derive(Deserialize)]
struct Imbalance {
    disk: Option<f64>,
    replicas: f64,
    leaders: f64,
    leader_traffic: Option<f64>,
}

#[derive(Deserialize)]
struct Broker {
    id: BrokerId,
    rack: Option<String>,
    before: Load,
    after: Load,
}

#[derive(Deserialize)]
struct Load {
    bytes: Option<u64>,
    replicas: u64,
    replicas_of_unknown_size: u64,
    leaders: u64,
    leader_bytes_per_sec: Option<u64>,
    leaders_of_unknown_traffic: u64,
}

/// A sum that leaves out `unknown` partitions.
fn amount(sum: Option<u64>, unknown: u64, show: impl Fn(u64) -> String) -> String {
    match sum {
        None => UNKNOWN.to_owned(),
        Some(sum) if unknown > 0 => format!("at least {}", show(sum)),
        Some(sum) => show(sum),
    }
}

pub fn describe(Report { plan, notes, complete, .. }: &Report) {
    fn change(before: String, after: String) -> String {
        if before == after { after } else { format!("{before} -> {after}") }
    }
    let rate = |bytes_per_sec| output::rate(bytes_per_sec as f64);
    let mut table = Table::new(["BROKER", "RACK", ">DATA", ">REPLICAS", ">LEADERS", ">LEADER TRAFFIC"]);
    for broker in &plan.brokers {
        let cell = |show: &dyn Fn(&Load) -> String| change(show(&broker.before), show(&broker.after));
        table.row([
            broker.id.to_string(),
            output::known(broker.rack.as_deref(), str::to_owned),
            cell(&|load| amount(load.bytes, load.replicas_of_unknown_size, output::bytes)),
            cell(&|load| load.replicas.to_string()),
            cell(&|load| load.leaders.to_string()),
            cell(&|load| amount(load.leader_bytes_per_sec, load.leaders_of_unknown_traffic, rate)),
        ]);
    }
    let off = |figure: fn(&Imbalance) -> Option<f64>| {
        let show =
            |imbalance| figure(imbalance).map_or(UNKNOWN.to_owned(), |percent| format!("{percent:.1}%"));
        change(show(&plan.imbalance_percent_before), show(&plan.imbalance_percent_after))
    };
    let figures = [
        off(|it| it.disk),
        off(|it| Some(it.replicas)),
        off(|it| Some(it.leaders)),
        off(|it| it.leader_traffic),
    ];
    table.row(["imbalance".to_owned(), String::new()].into_iter().chain(figures));
    output::notes(table);

    output::notes(match plan.partitions_changed {
        0 if *complete => "\nNothing to change.".to_owned(),
        0 => "\nNothing can be changed.".to_owned(),
        changed => format!(
            "\nChanges {} and {}. Copies {} in {}{}.",
            output::count(changed, "partition"),
            output::count(plan.leaders_changed, "leader"),
            match plan.bytes_to_copy {
                None => "an unknown amount".to_owned(),
                bytes => amount(bytes, plan.copies_of_unknown_size, output::bytes),
            },
            output::count(plan.replicas_copied, "replica"),
            plan.bytes_for_even_disks
                .map(|bytes| format!("; exactly even disks need {}", output::bytes(bytes)))
                .unwrap_or_default(),
        ),
    });
    for note in notes {
        let label = if note.severity == "info" { "note" } else { "warning" };
        output::note(output::one_line(format!("{label}: {}. {}", note.message, note.remedy).trim_end()));
    }
}
