//! `rebalance`'s report on a plan, as tables and notes on standard error.

use std::collections::BTreeSet;

use kastellan_model::BrokerId;
use kastellan_runtime::Failure;
use serde::Deserialize;

use crate::output::loads::{self, Traffic, amount, change};
use crate::output::{self, Table};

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
    bytes_across_racks: Option<u64>,
    bytes_for_even_disks: Option<u64>,
    replicas_between_dirs: usize,
    bytes_between_dirs: u64,
    imbalance_percent_before: Imbalance,
    imbalance_percent_after: Imbalance,
    worst_failure_before: Option<Failure>,
    worst_failure_after: Option<Failure>,
    replication_across_racks_bytes_per_sec_before: Option<u64>,
    replication_across_racks_bytes_per_sec_after: Option<u64>,
    brokers: Vec<Broker>,
}

#[derive(Deserialize)]
struct Imbalance {
    disk: Option<f64>,
    replicas: f64,
    leaders: f64,
    leader_traffic: Option<f64>,
    inbound: Option<f64>,
    outbound: Option<f64>,
    failover: Option<f64>,
    dirs: Option<f64>,
}

#[derive(Deserialize)]
struct Broker {
    id: BrokerId,
    rack: Option<String>,
    before: Load,
    after: Load,
    #[serde(default)]
    dirs: Vec<Dir>,
}

#[derive(Deserialize)]
struct Dir {
    path: String,
    bytes_before: u64,
    bytes_after: u64,
}

#[derive(Deserialize)]
struct Load {
    bytes: Option<u64>,
    replicas: u64,
    replicas_of_unknown_size: u64,
    leaders: u64,
    #[serde(flatten)]
    traffic: Traffic,
}

impl Summary {
    fn off(&self, figure: fn(&Imbalance) -> Option<f64>) -> String {
        let show =
            |imbalance| figure(imbalance).map_or("unknown".to_owned(), |percent| format!("{percent:.1}%"));
        change(show(&self.imbalance_percent_before), show(&self.imbalance_percent_after))
    }

    fn replicas(&self) -> Table {
        let mut table = Table::new(["BROKER", "RACK", ">DATA", ">REPLICAS", ">LEADERS"]);
        for broker in &self.brokers {
            let cell = |show: &dyn Fn(&Load) -> String| change(show(&broker.before), show(&broker.after));
            table.row([
                broker.id.to_string(),
                output::known(broker.rack.as_deref(), str::to_owned),
                cell(&|load| amount(load.bytes, load.replicas_of_unknown_size, output::bytes)),
                cell(&|load| load.replicas.to_string()),
                cell(&|load| load.leaders.to_string()),
            ]);
        }
        let figures =
            [self.off(|it| it.disk), self.off(|it| Some(it.replicas)), self.off(|it| Some(it.leaders))];
        table.row(["imbalance".to_owned(), String::new()].into_iter().chain(figures));
        table
    }

    fn traffic(&self) -> String {
        let rows: Vec<_> =
            self.brokers.iter().map(|it| (it.id, it.before.traffic, it.after.traffic)).collect();
        let Some(mut table) = loads::traffic(&rows) else {
            let known = self.imbalance_percent_before.inbound.is_some();
            return if known { "There is no traffic." } else { "The traffic is unknown." }.to_owned();
        };
        let figures: [fn(&Imbalance) -> _; 4] =
            [|it| it.leader_traffic, |it| it.inbound, |it| it.outbound, |it| it.failover];
        table.row(["imbalance".to_owned()].into_iter().chain(figures.map(|figure| self.off(figure))));
        table.to_string()
    }

    fn dirs(&self) -> Option<Table> {
        let changed =
            self.brokers.iter().filter(|it| it.dirs.iter().any(|dir| dir.bytes_before != dir.bytes_after));
        let rows = changed.flat_map(|it| {
            it.dirs.iter().map(|dir| (it.id.to_string(), &*dir.path, dir.bytes_before, dir.bytes_after))
        });
        let mut table = loads::dirs(rows)?;
        table.row(["imbalance".to_owned(), String::new(), self.off(|it| it.dirs)]);
        Some(table)
    }

    fn changes(&self) -> String {
        let (partitions, leaders) = (
            output::count(self.partitions_changed, "partition"),
            output::count(self.leaders_changed, "leader"),
        );
        let mut text = format!("Changes {partitions} and {leaders}.");
        if self.replicas_copied > 0 || self.replicas_between_dirs == 0 {
            let bytes = match self.bytes_to_copy {
                None => "an unknown amount".to_owned(),
                bytes => amount(bytes, self.copies_of_unknown_size, output::bytes),
            };
            let needed = self
                .bytes_for_even_disks
                .map(|it| format!("; exactly even disks need {}", output::bytes(it)));
            text += &format!(
                " Copies {bytes} in {}{}.",
                output::count(self.replicas_copied, "replica"),
                needed.unwrap_or_default()
            );
        }
        if self.replicas_between_dirs > 0 {
            let (bytes, replicas) = (
                output::bytes(self.bytes_between_dirs),
                output::count(self.replicas_between_dirs, "replica"),
            );
            text += &format!(" Copies {bytes} in {replicas} between the directories of a broker.");
        }
        text
    }
}

pub fn describe(Report { plan, notes, complete, .. }: &Report) {
    let tables =
        [plan.replicas().to_string(), plan.traffic()].into_iter().chain(plan.dirs().map(|it| it.to_string()));
    tables.for_each(|table| output::notes(format_args!("{table}\n")));
    output::notes(match plan.partitions_changed {
        0 if *complete => "Nothing to change.".to_owned(),
        0 => "Nothing can be changed.".to_owned(),
        _ => plan.changes(),
    });
    let replication = plan
        .replication_across_racks_bytes_per_sec_before
        .zip(plan.replication_across_racks_bytes_per_sec_after);
    let failure = loads::worst_failure(plan.worst_failure_before, plan.worst_failure_after);
    failure
        .into_iter()
        .chain(loads::across_racks(plan.bytes_across_racks, replication))
        .for_each(output::note);
    for note in notes {
        let label = if note.severity == "info" { "note" } else { "warning" };
        output::note(output::one_line(format!("{label}: {}. {}", note.message, note.remedy).trim_end()));
    }
}
