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
mod targets;

pub use cluster::{Broker, BrokerId, Cluster, Partition, Scope, TopicBuilder};
pub use goal::{Error, Goal};
pub use note::{Note, NoteKind};
pub use report::{BrokerChange, Change, Imbalance, Load, Plan, Summary};

use repair::Repair;
use site::Site;

/// Every round but the last must gain much, so real input takes one to three.
const MAX_ROUNDS: usize = 32;

/// Finds a cheap way from `cluster` to `goal`. What cannot be reached is in [`Plan::notes`].
pub fn plan(cluster: &Cluster, goal: &Goal) -> Result<Plan, Error> {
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
            return Ok(report::write(&site, &next, repair, &replicas, &leaders));
        }
        current = next;
    }
}
