//! The copies in flight, and how they share each broker's bandwidth and throttles.

use kastellan_model::{BrokerId, Partition, PartitionId, keys};

use crate::state::{DirIndex, NodeIndex, Seconds, State};

/// What a broker sends, and what it receives, with no throttle.
pub(crate) const UNTHROTTLED_BYTES_PER_SEC: f64 = 200e6;

/// The share of a throttle's rate that Kafka delivers.
const DELIVERED: f64 = 0.9;

const START_DELAY: Seconds = 0.5;

/// Bandwidth that one copy cannot use is offered to the others this many times.
const SHARING_ROUNDS: usize = 4;

/// Below this, rounding could keep a copy from ever ending.
const INSTANT: Seconds = 1e-6;

/// What limits a broker's copying.
#[derive(Clone, Copy)]
enum Limit {
    Sending,
    Receiving,
    LeaderThrottle,
    FollowerThrottle,
    LogDirThrottle,
}

impl Limit {
    const COUNT: usize = 5;

    /// Its place in [`Copying::budgets`].
    fn of(self, node: NodeIndex) -> usize {
        node * Self::COUNT + self as usize
    }
}

#[derive(Clone, Copy, Default)]
struct Budget {
    bytes_per_sec: f64,
    /// What the listed replicas that are in sync use. They are never held back, but they count.
    in_sync_bytes_per_sec: f64,
    left: f64,
    takers: u32,
    share: f64,
}

pub(crate) struct Transfer {
    id: PartitionId,
    topic_serial: u32,
    broker: BrokerId,
    pub dir: DirIndex,
    volume: usize,
    /// Between two directories of one broker.
    future: bool,
    starts_at: Seconds,
    size_bytes: f64,
    pub copied_bytes: f64,
    traffic: f64,
    /// The budgets that it draws on; none while it has no live source or destination.
    budgets: smallvec::SmallVec<[usize; 4]>,
    /// How fast it gains on its source: its share, less the partition's own traffic.
    gain_per_sec: f64,
}

impl Transfer {
    fn is_of(&self, topic_serial: u32, partition: i32) -> bool {
        self.topic_serial == topic_serial && self.id.partition == partition
    }

    fn is_active(&self, now: Seconds) -> bool {
        self.starts_at <= now && !self.budgets.is_empty()
    }

    fn seconds_left(&self) -> Seconds {
        match self.size_bytes - self.copied_bytes {
            left if left <= 0.0 => 0.0,
            left => left / self.gain_per_sec,
        }
    }
}

#[derive(Default)]
pub(crate) struct Copying {
    transfers: Vec<Transfer>,
    budgets: Vec<Budget>,
    /// By volume.
    filling_per_sec: Vec<f64>,
    /// When the shares next change; `None` once anything that they rest on has changed.
    next_change: Option<Seconds>,
}

impl Copying {
    fn find(&self, topic_serial: u32, partition: i32, broker: BrokerId, future: bool) -> Option<&Transfer> {
        let mut copies = self.transfers.iter();
        copies.find(|copy| {
            copy.is_of(topic_serial, partition) && copy.broker == broker && copy.future == future
        })
    }

    /// The copy that makes a new replica.
    pub fn replica(&self, topic_serial: u32, partition: i32, broker: BrokerId) -> Option<&Transfer> {
        self.find(topic_serial, partition, broker, false)
    }

    /// The copy that takes a replica to another directory of its broker.
    pub fn future(&self, topic_serial: u32, partition: i32, broker: BrokerId) -> Option<&Transfer> {
        self.find(topic_serial, partition, broker, true)
    }

    /// Each copy's partition, broker, whether it is between directories, and the copy itself.
    pub fn all(&self) -> impl Iterator<Item = (&PartitionId, BrokerId, bool, &Transfer)> {
        self.transfers.iter().map(|copy| (&copy.id, copy.broker, copy.future, copy))
    }

    /// Max-min fairness: every copy takes an even share of its tightest budget, and those with room to spare
    /// go again.
    fn share_out(&mut self, now: Seconds) {
        let budgets = &mut self.budgets;
        for budget in budgets.iter_mut() {
            budget.left = (budget.bytes_per_sec - budget.in_sync_bytes_per_sec).max(0.0);
        }
        self.transfers.iter_mut().for_each(|copy| copy.gain_per_sec = 0.0);
        let mut hungry: Vec<&mut Transfer> =
            self.transfers.iter_mut().filter(|copy| copy.is_active(now)).collect();
        for _ in 0..SHARING_ROUNDS {
            hungry.retain(|copy| copy.budgets.iter().all(|&at| budgets[at].left >= 1e-3));
            if hungry.is_empty() {
                break;
            }
            hungry.iter().flat_map(|copy| &copy.budgets).for_each(|&at| budgets[at].takers += 1);
            for budget in budgets.iter_mut().filter(|budget| budget.takers > 0) {
                budget.share = budget.left / f64::from(std::mem::take(&mut budget.takers));
            }
            for copy in &mut hungry {
                let share = copy.budgets.iter().map(|&at| budgets[at].share).fold(f64::INFINITY, f64::min);
                copy.gain_per_sec += share;
                copy.budgets.iter().for_each(|&at| budgets[at].left -= share);
            }
        }
        for copy in &mut self.transfers {
            copy.gain_per_sec = (copy.gain_per_sec - copy.traffic).max(0.0);
        }
    }
}

impl State {
    /// Only dynamic configs count: Kafka shows a rate from `server.properties` but never enforces it.
    pub fn reread_limits(&mut self, at: NodeIndex) {
        let node = &self.nodes[at];
        let throttle = |key: &str| {
            let rate = node.configs.get(key).or(self.rest.cluster_configs.get(key));
            rate.and_then(|rate| rate.trim().parse::<u64>().ok())
                .map_or(f64::MAX, |rate| rate as f64 * DELIVERED)
        };
        let budgets = &mut self.copying.budgets;
        budgets.resize(self.nodes.len() * Limit::COUNT, Budget::default());
        for (limit, bytes_per_sec) in [
            (Limit::Sending, node.copy_bytes_per_sec),
            (Limit::Receiving, node.copy_bytes_per_sec),
            (Limit::LeaderThrottle, throttle(keys::LEADER_RATE)),
            (Limit::FollowerThrottle, throttle(keys::FOLLOWER_RATE)),
            (Limit::LogDirThrottle, throttle(keys::LOG_DIR_RATE)),
        ] {
            budgets[limit.of(at)].bytes_per_sec = bytes_per_sec;
        }
        self.copying.next_change = None;
    }

    /// Adds a partition's in-sync replication to the throttles that list it; a `sign` of -1 takes it off again.
    pub fn charge(&mut self, id: &PartitionId, sign: f64) {
        let Some(topic) = self.topics.get(&id.topic).filter(|topic| !topic.throttled.is_empty()) else {
            return;
        };
        let Some(at) = topic.position(id.partition) else { return };
        let (partition, traffic) = (&topic.layout.partitions[at], topic.logs[at].traffic() * sign);
        let Some(leader) = partition.leader.filter(|_| traffic != 0.0) else { return };
        let mut add = |limit: Limit, broker: BrokerId| {
            if let Some(&node) = self.node_of.get(&broker) {
                self.copying.budgets[limit.of(node)].in_sync_bytes_per_sec += traffic;
            }
        };
        for &follower in partition.isr.iter().filter(|&&broker| broker != leader) {
            if topic.throttled.leader.names(id.partition, leader) {
                add(Limit::LeaderThrottle, leader);
            }
            if topic.throttled.follower.names(id.partition, follower) {
                add(Limit::FollowerThrottle, follower);
            }
        }
        self.copying.next_change = None;
    }

    pub fn charge_topic(&mut self, name: &str, sign: f64) {
        let Some(topic) = self.topics.get(name) else { return };
        let name = topic.layout.name.clone();
        for partition in topic.throttled.partitions(&topic.layout) {
            self.charge(&PartitionId::new(name.clone(), partition), sign);
        }
    }

    /// The replica must have its directory.
    pub fn start_replica_copy(&mut self, id: &PartitionId, broker: BrokerId, copied_bytes: f64) {
        let (Ok((topic, at)), Some(dir)) = (self.find(id), self.dir_of(id, broker)) else { return };
        let deleted = topic.logs[at].disk_bytes() - topic.logs[at].bytes_to_copy(self.now);
        if deleted > 0.0 {
            self.lacking.insert((id.clone(), broker), deleted);
        }
        self.start_copy(id, dir, false, copied_bytes);
    }

    pub fn start_copy(&mut self, id: &PartitionId, dir: DirIndex, future: bool, copied_bytes: f64) {
        let Some(topic) = self.topics.get(&id.topic) else { return };
        let broker = self.dirs[dir].broker;
        let size_bytes = self.replica_bytes(id, broker);
        self.dirs[dir].logs += usize::from(future);
        let copied_bytes = copied_bytes.min(size_bytes);
        self.copying.transfers.push(Transfer {
            id: id.clone(),
            topic_serial: topic.serial,
            broker,
            dir,
            volume: self.dirs[dir].volume,
            future,
            starts_at: self.now + if copied_bytes > 0.0 { 0.0 } else { START_DELAY },
            size_bytes,
            copied_bytes,
            traffic: 0.0,
            budgets: smallvec::SmallVec::new(),
            gain_per_sec: 0.0,
        });
        self.grow_dir(dir, copied_bytes);
        self.route(self.copying.transfers.len() - 1);
    }

    /// Ends a copy and frees its space; says whether there was one.
    pub fn abort_copy(&mut self, id: &PartitionId, broker: BrokerId, future: bool) -> bool {
        let Some(serial) = self.topics.get(&id.topic).map(|topic| topic.serial) else { return false };
        let wanted = |copy: &Transfer| {
            copy.is_of(serial, id.partition) && copy.broker == broker && copy.future == future
        };
        let Some(at) = self.copying.transfers.iter().position(wanted) else { return false };
        let copy = self.copying.transfers.swap_remove(at);
        self.grow_dir(copy.dir, -copy.copied_bytes);
        self.dirs[copy.dir].logs -= usize::from(future);
        self.copying.next_change = None;
        true
    }

    /// A log grows at its end, and shrinks by its oldest records, which are the first to be copied.
    pub fn resize_copies(&mut self, topic_serial: u32, partition: i32, broker: BrokerId, bytes: f64) {
        let copies = self.copying.transfers.iter_mut();
        for copy in copies.filter(|copy| copy.is_of(topic_serial, partition) && copy.broker == broker) {
            let freed = (-bytes).min(copy.copied_bytes).max(0.0);
            copy.size_bytes += bytes;
            copy.copied_bytes -= freed;
            self.volumes[copy.volume].used_bytes -= freed;
        }
        self.copying.next_change = None;
    }

    /// Call after anything changes that decides where a partition's copies, or a whole topic's, draw from.
    pub fn reroute(&mut self, topic_serial: u32, partition: Option<i32>) {
        for at in 0..self.copying.transfers.len() {
            let copy = &self.copying.transfers[at];
            if copy.topic_serial == topic_serial
                && partition.is_none_or(|partition| partition == copy.id.partition)
            {
                self.route(at);
            }
        }
    }

    fn route(&mut self, at: usize) {
        let copy = &self.copying.transfers[at];
        let Ok((topic, position)) = self.find(&copy.id) else { return };
        let Partition { leader, index, .. } = topic.layout.partitions[position];
        let mut budgets = smallvec::SmallVec::new();
        let source = leader.and_then(|leader| Some((leader, self.live_node_index(leader).ok()?)));
        let held_back =
            !self.held_back.is_empty() && self.held_back.contains(&(copy.id.clone(), copy.broker));
        match (self.live_node_index(copy.broker), source) {
            _ if topic.layout.partitions[position].offline.contains(&copy.broker) => {}
            (Ok(to), _) if copy.future => {
                budgets.extend([Limit::Receiving.of(to), Limit::LogDirThrottle.of(to)])
            }
            (Ok(to), Some((leader, from))) if !held_back => {
                budgets.extend([Limit::Sending.of(from), Limit::Receiving.of(to)]);
                if topic.throttled.leader.names(index, leader) {
                    budgets.push(Limit::LeaderThrottle.of(from));
                }
                if topic.throttled.follower.names(index, copy.broker) {
                    budgets.push(Limit::FollowerThrottle.of(to));
                }
            }
            _ => {}
        }
        let traffic = topic.logs[position].traffic();
        let copy = &mut self.copying.transfers[at];
        (copy.budgets, copy.traffic) = (budgets, traffic);
        self.copying.next_change = None;
    }

    /// When a copy next starts or ends, or a disk is full.
    pub fn next_copy_change(&mut self) -> Seconds {
        if let Some(next) = self.copying.next_change {
            return next;
        }
        let (copying, now) = (&mut self.copying, self.now);
        let mut next = f64::INFINITY;
        copying.filling_per_sec.clear();
        if !copying.transfers.is_empty() {
            copying.share_out(now);
            copying.filling_per_sec.resize(self.volumes.len(), 0.0);
        }
        for copy in &copying.transfers {
            copying.filling_per_sec[copy.volume] += copy.gain_per_sec;
            if copy.starts_at > now {
                next = next.min(copy.starts_at);
            } else if copy.is_active(now) {
                next = next.min(now + copy.seconds_left());
            }
        }
        for (volume, &filling) in self.volumes.iter().zip(&copying.filling_per_sec) {
            if filling > 0.0 {
                next = next.min(now + volume.room().max(0.0) / filling);
            }
        }
        copying.next_change = Some(next);
        next
    }

    /// `until` must not be past [`State::next_copy_change`].
    pub fn copy_until(&mut self, until: Seconds) {
        let (since, changes) = (self.now, self.next_copy_change() <= until);
        self.now = until;
        for copy in &mut self.copying.transfers {
            let bytes = (copy.gain_per_sec * (until - since)).min(copy.size_bytes - copy.copied_bytes);
            copy.copied_bytes += bytes;
            self.volumes[copy.volume].used_bytes += bytes;
        }
        if !changes {
            return;
        }
        self.copying.next_change = None;
        // Scaled, since a float is coarser when much time has passed.
        let instant = INSTANT.max(until * 1e-12);
        let whole = |copy: &mut Transfer| copy.is_active(until) && copy.seconds_left() <= instant;
        let done: Vec<Transfer> = self.copying.transfers.extract_if(.., whole).collect();
        let is_full = |copy: &&Transfer| {
            let (volume, filling) = (&self.volumes[copy.volume], self.copying.filling_per_sec[copy.volume]);
            copy.gain_per_sec > 0.0 && volume.room() <= filling * instant
        };
        let mut full: Vec<usize> =
            self.copying.transfers.iter().filter(is_full).map(|it| it.volume).collect();
        full.sort_unstable();
        full.dedup();
        for copy in &done {
            self.grow_dir(copy.dir, copy.size_bytes - copy.copied_bytes);
        }
        for copy in done.iter().filter(|copy| copy.future) {
            if let Some(old) = self.unplace(&copy.id, copy.broker) {
                self.grow_dir(old, -copy.size_bytes);
            }
            self.dirs[copy.dir].logs -= 1;
            self.place(&copy.id, copy.dir);
        }
        for copy in done.iter().filter(|copy| !copy.future) {
            self.join_isr(&copy.id, copy.broker);
        }
        full.into_iter().for_each(|volume| self.fail_volume(volume));
    }
}
