//! Plans replica placement and leadership. It does no I/O, and the same input gives the same plan.
//!
//! A round first mends what breaks a hard rule, and then searches for balance. A result that is not clearly better is
//! dropped, and rounds repeat until one changes nothing. Planning again on the result starts with that very round, so
//! it gives an empty plan. Directories are chosen last.
//!
//! What is done for every replica is `inline(always)`: in the sandbox, each call checks the stack and the deadline.

mod cluster;
mod dirs;
mod disks;
mod goal;
mod layout;
mod leaders;
mod limits;
mod loads;
mod note;
mod repair;
mod report;
mod resource;
mod search;
mod site;
mod summary;
mod targets;

pub use cluster::{Broker, BrokerId, Cluster, Dir, DirState, Log, Partition, Scope, TopicBuilder, Volume};
pub use goal::{Error, Goal};
pub use limits::{RECENT_CPU_SECS, sustained_cpu};
pub use note::{Note, NoteKind};
pub use report::{Change, Plan};
pub use summary::{BrokerChange, DirChange, Failure, Imbalance, Load, Summary};

use layout::Layout;
use note::Troubles;
use repair::Repair;
use search::{Outcome, Spending};
use site::Site;
use targets::Targets;

/// Every round but the last must gain much, so real input takes one to three.
const MAX_ROUNDS: usize = 32;
/// With more partitions than this, no further round is spent on balance alone.
const MAX_RECHECKED: usize = 50_000;

/// Finds a cheap way from `cluster` to `goal`. What cannot be reached is in [`Plan::notes`].
pub fn plan(cluster: &Cluster, goal: &Goal) -> Result<Plan, Error> {
    Ok(Draft::new(cluster, goal)?.plan())
}

/// The figures of a change that something else has made. `after` has each partition's replicas, in the cluster's order.
pub fn compare(cluster: &Cluster, after: &[Vec<BrokerId>]) -> Result<Summary, Error> {
    let goal = Goal { leaders_only: true, ..Goal::default() };
    let site = Site::new(cluster, &goal)?;
    let mut layout = Layout::with_capacity(after.len(), site.original.nodes.len());
    for (partition, ids) in site.original.partitions().zip(after) {
        let find =
            |id: &BrokerId| site.nodes().nth(site.hosts.binary_search_by_key(id, |host| host.id).ok()?);
        let row: Option<Vec<_>> = ids.iter().map(find).collect();
        layout.push(
            &row.filter(|row| !row.is_empty())
                .ok_or_else(|| Error::BadReplicas(cluster.name_of(partition)))?,
        );
    }
    let placement = dirs::Placement { changes: vec![Vec::new(); site.hosts.len()], ..Default::default() };
    Ok(Summary::new(&site, &layout, Targets::new(&site, &layout).ideal(), &placement))
}

/// The result of planning, from which changes can still be taken out.
pub struct Draft<'a> {
    site: Site<'a>,
    layout: Layout,
    troubles: Troubles,
    /// By partition: those that are left exactly as they are, directories included. Empty if none is.
    withdrawn: Vec<bool>,
    targets: Targets,
    outcome: Outcome,
}

impl<'a> Draft<'a> {
    pub fn new(cluster: &'a Cluster, goal: &'a Goal) -> Result<Self, Error> {
        let site = Site::new(cluster, goal)?;
        let mut current = leaders::restored(&site);
        let mut rounds_left = if goal.max_bytes.is_some() { 1 } else { MAX_ROUNDS };
        loop {
            let mut repair = Repair::new(&site, &current);
            let mut next = repair.mend();
            next.put_in_order(&site, &current, &leaders::required(&site, &current, &next));
            let targets = Targets::new(&site, &next);
            let mut outcome = search::improve(&site, &current, &targets, &mut next, &mut repair.disks);
            // A broker that is excused from holding more can still lead what it does hold.
            if targets.excuses_brokers && outcome.triggered > Spending::Nothing {
                outcome.is_even &= !search::even_out_leaders(&site, &current, &mut next, &repair.disks);
            }
            repair.relieve_full_disks(&mut next);

            rounds_left -= 1;
            // With regions, a move in one can change what is fair in another, so only the next round can tell.
            let is_balanced = outcome.is_even && site.zones == 1 || cluster.numbers.len() > MAX_RECHECKED;
            let settled = is_balanced && repair.is_complete();
            if settled || rounds_left == 0 || next == current {
                let mut troubles = repair.troubles;
                let left_out = limits::overloading(&site, &next, &mut troubles);
                let mut draft =
                    Self { site, layout: next, troubles, withdrawn: Vec::new(), targets, outcome };
                if left_out.contains(&true) {
                    draft.leave_out(|partition| left_out[partition]);
                }
                return Ok(draft);
            }
            current = next;
        }
    }

    pub fn plan(&self) -> Plan {
        report::write(self)
    }

    /// Leaves the partitions that pass the test, given a topic and a number, as they are today.
    /// Returns whether the goal needed any of those changes.
    pub fn withdraw(&mut self, test: impl Fn(&str, i32) -> bool) -> bool {
        let cluster = self.site.cluster;
        let needed = self.leave_out(|it| test(&cluster.topic_of(it).name, cluster.numbers[it]));
        let left_out = limits::overloading(&self.site, &self.layout, &mut self.troubles);
        needed | (left_out.contains(&true) && self.leave_out(|partition| left_out[partition]))
    }

    fn leave_out(&mut self, test: impl Fn(usize) -> bool) -> bool {
        let site = &self.site;
        let mut layout = Layout::with_capacity(site.cluster.numbers.len(), self.layout.nodes.len());
        let mut needed = false;
        self.withdrawn.resize(site.cluster.numbers.len(), false);
        for partition in self.layout.partitions() {
            let (old, new) = (site.original.of(partition), self.layout.of(partition));
            let withdrawn = test(partition);
            self.withdrawn[partition] |= withdrawn;
            needed |= withdrawn && old != new && !site.goal.leaders_only && site.misses_goal(partition, old);
            layout.push(if withdrawn { old } else { new });
        }
        self.layout = layout;
        needed
    }
}
