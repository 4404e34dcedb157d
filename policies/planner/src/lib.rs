//! Plans replica placement and leadership. It does no I/O, and the same input gives the same plan.
//!
//! A round first mends what breaks a hard rule, then balances replicas, then leaders. A balancing stage
//! whose result is not clearly better is dropped, and rounds repeat until one changes nothing. Planning
//! again on the result starts with that very round, so it gives an empty plan.
//!
//! What is done for every replica is `inline(always)`: in the sandbox, each call checks the stack and the deadline.

mod balance;
mod cluster;
mod disks;
mod goal;
mod layout;
mod leaders;
mod note;
mod repair;
mod replicas;
mod report;
mod shares;
mod site;
mod summary;
mod targets;

pub use cluster::{Broker, BrokerId, Cluster, Partition, Scope, TopicBuilder, Volume};
pub use goal::{Error, Goal};
pub use note::{Note, NoteKind};
pub use report::{Change, Plan};
pub use summary::{BrokerChange, Imbalance, Load, Summary};

use balance::Outcome;
use layout::Layout;
use note::Troubles;
use repair::Repair;
use site::Site;

/// Every round but the last must gain much, so real input takes one to three.
const MAX_ROUNDS: usize = 32;

/// Finds a cheap way from `cluster` to `goal`. What cannot be reached is in [`Plan::notes`].
pub fn plan(cluster: &Cluster, goal: &Goal) -> Result<Plan, Error> {
    Ok(Draft::new(cluster, goal)?.plan())
}

/// The result of planning, from which changes can still be taken out.
pub struct Draft<'a> {
    site: Site<'a>,
    layout: Layout,
    troubles: Troubles,
    replicas: Outcome,
    leaders: Outcome,
}

impl<'a> Draft<'a> {
    pub fn new(cluster: &'a Cluster, goal: &'a Goal) -> Result<Self, Error> {
        let site = Site::new(cluster, goal)?;
        let mut current = site.original.clone();
        let mut rounds_left = if goal.max_bytes.is_some() { 1 } else { MAX_ROUNDS };
        loop {
            let mut repair = Repair::new(&site, &current);
            let mut next = repair.mend();
            let replicas = replicas::balance(&site, &current, &mut next, &mut repair.disks);
            repair.relieve_full_disks(&mut next);
            let (chosen, leaders) = leaders::balance(&site, &current, &next, replicas.triggered);
            next.put_in_order(&site, &chosen);

            rounds_left -= 1;
            // With regions, a move in one can change what is fair in another, so only the next round can tell.
            let settled = replicas.even && leaders.even && repair.is_complete() && site.zones == 1;
            if settled || rounds_left == 0 || next == current {
                let troubles = repair.troubles;
                return Ok(Self { site, layout: next, troubles, replicas, leaders });
            }
            current = next;
        }
    }

    pub fn plan(&self) -> Plan {
        report::write(self)
    }

    /// Leaves the changed partitions that pass the test, given a topic and a number, as they are today.
    /// Returns whether the goal needed any of those changes.
    pub fn withdraw(&mut self, test: impl Fn(&str, i32) -> bool) -> bool {
        let site = &self.site;
        let mut layout = Layout::with_capacity(site.cluster.numbers.len(), self.layout.nodes.len());
        let mut needed = false;
        for topic in &site.cluster.topics {
            for partition in topic.partitions.clone() {
                let (old, new) = (site.original.of(partition), self.layout.of(partition));
                let withdrawn = old != new && test(&topic.name, site.cluster.numbers[partition]);
                needed |= withdrawn && !site.goal.leaders_only && site.misses_goal(partition, old);
                layout.push(if withdrawn { old } else { new });
            }
        }
        self.layout = layout;
        needed
    }
}
