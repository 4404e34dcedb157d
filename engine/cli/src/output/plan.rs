//! The figures of a plan, as tables and sentences.

use kastellan_input::Percent;
use kastellan_planner::{Imbalance, Load, Summary};
use serde::Deserialize;

use super::loads::{self, amount, change};
use super::{Table, bytes, count, known};

/// The `plan` of `rebalance`'s report.
#[derive(Deserialize)]
pub struct Figures(pub Summary);

impl Figures {
    fn off(&self, figure: fn(&Imbalance) -> Option<f64>) -> String {
        let show = |imbalance| {
            figure(imbalance).map_or("unknown".to_owned(), |percent| Percent(percent).to_string())
        };
        change(show(&self.0.before), show(&self.0.after))
    }

    pub fn replicas(&self) -> Table {
        let mut table = Table::new(["BROKER", "RACK", ">DATA", ">REPLICAS", ">LEADERS"]);
        for broker in &self.0.brokers {
            let cell = |show: &dyn Fn(&Load) -> String| change(show(&broker.before), show(&broker.after));
            table.row([
                format!("{}{}", broker.id, if broker.alive { "" } else { " (down)" }),
                known(broker.rack.as_deref(), str::to_owned),
                cell(&|load| amount(load.bytes, load.replicas_of_unknown_size, bytes)),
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
        let rows: Vec<_> = self.0.brokers.iter().map(|it| (it.id, it.before, it.after)).collect();
        let Some(mut table) = loads::traffic(&rows) else {
            let known = self.0.before.inbound.is_some();
            return if known { "There is no traffic." } else { "The traffic is unknown." }.to_owned();
        };
        let figures: [fn(&Imbalance) -> _; 4] =
            [|it| it.leader_traffic, |it| it.inbound, |it| it.outbound, |it| it.failover];
        table.row(["imbalance".to_owned()].into_iter().chain(figures.map(|figure| self.off(figure))));
        table.to_string()
    }

    fn dirs(&self) -> Option<Table> {
        let changed =
            self.0.brokers.iter().filter(|it| it.dirs.iter().any(|dir| dir.bytes_before != dir.bytes_after));
        let rows = changed.flat_map(|it| {
            it.dirs.iter().map(|dir| (it.id.to_string(), &*dir.path, dir.bytes_before, dir.bytes_after))
        });
        let mut table = loads::dirs(rows)?;
        table.row(["imbalance".to_owned(), String::new(), self.off(|it| it.dirs)]);
        Some(table)
    }

    pub fn changes(&self) -> String {
        let (partitions, leaders) = (
            count(self.0.partitions_changed as usize, "partition"),
            count(self.0.leaders_changed as usize, "leader"),
        );
        let mut text = format!("Changes {partitions} and {leaders}.");
        if self.0.replicas_copied > 0 || self.0.replicas_between_dirs == 0 {
            let copied = match self.0.bytes_to_copy {
                None => "an unknown amount".to_owned(),
                sum => amount(sum, self.0.copies_of_unknown_size, bytes),
            };
            let needed = self
                .0
                .bytes_for_even_disks
                .map(|it| format!("; perfectly even disks would need {}", bytes(it)));
            text += &format!(
                " Copies {copied} in {}{}.",
                count(self.0.replicas_copied as usize, "replica"),
                needed.unwrap_or_default()
            );
        }
        if self.0.replicas_between_dirs > 0 {
            let (copied, replicas) =
                (bytes(self.0.bytes_between_dirs), count(self.0.replicas_between_dirs as usize, "replica"));
            text += &format!(" Copies {copied} in {replicas} between the directories of a broker.");
        }
        text
    }

    pub fn tables(&self) -> impl Iterator<Item = String> {
        [self.replicas().to_string(), self.traffic()].into_iter().chain(self.dirs().map(|it| it.to_string()))
    }

    /// The worst failure, and what crosses racks.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let plan = &self.0;
        let unknown = plan.brokers.iter().map(|it| it.after.leaders_of_unknown_outbound).sum();
        let replication = plan
            .replication_across_racks_bytes_per_sec_before
            .zip(plan.replication_across_racks_bytes_per_sec_after);
        let failure = loads::worst_failure(plan.worst_failure_before, plan.worst_failure_after, unknown);
        failure.into_iter().chain(loads::across_racks(plan.bytes_across_racks, replication))
    }
}
