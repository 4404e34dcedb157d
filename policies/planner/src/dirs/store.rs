//! One broker's log directories, and which of them each replica goes to.

use crate::note::NoteKind;
use crate::{Broker, DirState};

/// How far from its share a directory may be, as a part of that share.
pub const TOLERANCE: f64 = 0.05;
/// Evening out may copy this many times what it takes to come within the tolerance, to get closer still.
const ALLOWANCE: f64 = 1.06;
/// Being off by fewer bytes than this is even.
const GRAIN: f64 = 65_536.0;

pub struct Replica {
    pub partition: usize,
    pub bytes: f64,
    /// Its directory today; `None` for a new replica.
    pub home: Option<usize>,
    pub at: Option<usize>,
    /// Why it may not move.
    pub fixed: Option<NoteKind>,
}

pub struct Store<'a> {
    broker: &'a Broker,
    pub replicas: Vec<Replica>,
    /// These three are by directory.
    pub today: Vec<f64>,
    pub bytes: Vec<f64>,
    shares: Vec<f64>,
    /// What each volume may still take. Space that the plan frees is not counted, since it may come too late.
    rooms: Vec<f64>,
}

/// How `total` bytes are shared by the open directories, which hold `today` now, so that they end equally full.
///
/// Directories on one volume have equal parts of its space, and of whatever else is on it. If the space of any is
/// unknown, all are taken to be alike.
pub fn shares(broker: &Broker, today: &[f64], total: f64) -> Vec<f64> {
    let is_known =
        broker.dirs.iter().all(|dir| dir.volume.is_some_and(|at| broker.volumes[at].total_bytes > 0));
    let vessel = |dir: &crate::Dir| {
        let Some(volume) = dir.volume.filter(|_| is_known) else { return (1.0, 0.0) };
        let beside = || broker.dirs.iter().zip(today).filter(|(it, _)| it.volume == dir.volume);
        let (logs, open) =
            (beside().map(|(_, bytes)| bytes), beside().filter(|(it, _)| it.state == DirState::Open));
        let (space, count) = (&broker.volumes[volume], open.count() as f64);
        (space.total_bytes as f64 / count, (space.used_bytes as f64 - logs.sum::<f64>()).max(0.0) / count)
    };
    let mut vessels: Vec<_> =
        broker.dirs.iter().map(|it| (it.state == DirState::Open).then(|| vessel(it))).collect();
    loop {
        let (space, other) =
            vessels.iter().flatten().fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        let share = |(own_space, own_other): (f64, f64)| (total + other) * (own_space / space) - own_other;
        match vessels.iter_mut().find(|it| it.is_some_and(|it| share(it) < 0.0)) {
            Some(too_full) => *too_full = None,
            None => return vessels.iter().map(|it| it.map_or(0.0, share).max(0.0)).collect(),
        }
    }
}

impl<'a> Store<'a> {
    pub fn new(broker: &'a Broker, max_percent: f64, today: Vec<f64>, replicas: Vec<Replica>) -> Self {
        let mut bytes = vec![0.0; today.len()];
        replicas.iter().for_each(|it| it.at.into_iter().for_each(|at| bytes[at] += it.bytes));
        let is_shared = |it: &&Replica| {
            it.at.is_none_or(|at| match broker.dirs[at].state {
                DirState::Open => true,
                DirState::Cordoned => false,
                DirState::Removed => it.fixed.is_none(),
            })
        };
        let shares = shares(broker, &today, replicas.iter().filter(is_shared).map(|it| it.bytes).sum());
        let rooms = broker
            .volumes
            .iter()
            .map(|it| it.total_bytes as f64 * max_percent / 100.0 - it.used_bytes as f64);
        Self { broker, replicas, today, bytes, shares, rooms: rooms.collect() }
    }

    pub fn imbalance_percent(&self) -> f64 {
        self.worst_percent(&self.bytes, &self.shares)
    }

    pub fn imbalance_percent_today(&self) -> f64 {
        let total = self.open().map(|dir| self.today[dir]).sum();
        self.worst_percent(&self.today, &shares(self.broker, &self.today, total))
    }

    fn worst_percent(&self, bytes: &[f64], shares: &[f64]) -> f64 {
        let mean = shares.iter().sum::<f64>() / self.open().count() as f64;
        // A directory that is too full to have a share is measured against the others'.
        let scale = |dir: usize| if shares[dir] > mean / 1000.0 { shares[dir] } else { mean };
        let off = self.open().map(|dir| ((bytes[dir] - shares[dir]).abs(), scale(dir)));
        off.filter(|&(off, _)| off > GRAIN).map(|(off, scale)| off / scale * 100.0).fold(0.0, f64::max)
    }

    fn open(&self) -> impl Iterator<Item = usize> + Clone + use<'a> {
        let dirs = self.broker.dirs.iter().enumerate();
        dirs.filter(|(_, dir)| dir.state == DirState::Open).map(|(at, _)| at)
    }

    fn room(&self, dir: usize) -> f64 {
        self.broker.dirs[dir].volume.map_or(f64::INFINITY, |volume| self.rooms[volume])
    }

    /// What having the replica there adds to the bytes that are copied inside the broker.
    fn cost(&self, replica: usize, to: usize) -> f64 {
        let Replica { bytes, home, at, .. } = self.replicas[replica];
        bytes * (f64::from(home.is_some_and(|it| it != to)) - f64::from(home.is_some() && home != at))
    }

    fn may_move(&self, replica: usize, to: usize, budget: f64) -> bool {
        let Replica { bytes, home, fixed, .. } = self.replicas[replica];
        fixed.is_none()
            && (home == Some(to) || bytes == 0.0 || bytes <= self.room(to))
            && self.cost(replica, to) <= budget
    }

    fn relocate(&mut self, replica: usize, to: usize, budget: &mut f64) {
        *budget -= self.cost(replica, to);
        let Replica { bytes, home, at, .. } = self.replicas[replica];
        for (dir, bytes) in at.map(|from| (from, -bytes)).into_iter().chain([(to, bytes)]) {
            self.bytes[dir] += bytes;
            if let Some(volume) = self.broker.dirs[dir].volume.filter(|_| home != Some(dir)) {
                self.rooms[volume] -= bytes;
            }
        }
        self.replicas[replica].at = Some(to);
    }

    /// Houses the new replicas, and those in removed directories. Returns the partitions of those that stay, and why.
    pub fn settle(&mut self, budget: &mut f64) -> Vec<(usize, NoteKind)> {
        self.replicas.sort_by(|a, b| b.bytes.total_cmp(&a.bytes));
        let mut counts = vec![0usize; self.bytes.len()];
        self.replicas.iter().flat_map(|it| it.at).for_each(|dir| counts[dir] += 1);
        let mut stuck = Vec::new();
        // The planner has made sure of room for the new ones, so they go first.
        for is_new in [true, false] {
            for replica in 0..self.replicas.len() {
                let Replica { partition, bytes, at, fixed, .. } = self.replicas[replica];
                if at.map_or(!is_new, |at| is_new || self.broker.dirs[at].state != DirState::Removed) {
                    continue;
                }
                // An empty partition may yet grow, so those are spread by number.
                let want = |&dir: &usize| {
                    if bytes > 0.0 { self.shares[dir] - self.bytes[dir] } else { -(counts[dir] as f64) }
                };
                let fitting = self.open().filter(|&dir| self.may_move(replica, dir, *budget));
                match fitting.max_by(|a, b| want(a).total_cmp(&want(b)).then(b.cmp(a))) {
                    Some(dir) => {
                        counts[dir] += 1;
                        self.relocate(replica, dir, budget);
                    }
                    None if is_new => {}
                    None => stuck.push((
                        partition,
                        fixed.unwrap_or(if bytes > *budget { NoteKind::Capped } else { NoteKind::NoRoom }),
                    )),
                }
            }
        }
        stuck
    }

    /// How far the directory would be beyond the tolerance with `more` bytes.
    fn error(&self, dir: usize, more: f64) -> f64 {
        let allowed = (self.shares[dir] * TOLERANCE * 0.999).max(GRAIN);
        ((self.bytes[dir] + more - self.shares[dir]).abs() - allowed).max(0.0)
    }

    fn total_error(&self) -> f64 {
        self.open().map(|dir| self.error(dir, 0.0)).sum()
    }

    pub fn even_out(&mut self, budget: &mut f64) {
        let (error, start) = (self.total_error(), Vec::from_iter(self.replicas.iter().map(|it| it.at)));
        if error == 0.0 {
            return;
        }
        self.move_in_bulk(budget);
        while self.total_error() > 0.0 && self.mend_one(budget) {}
        if self.total_error() > error * 0.98 {
            for (replica, at) in start.into_iter().enumerate() {
                at.into_iter().for_each(|at| self.relocate(replica, at, budget));
            }
        }
    }

    /// Works out what each directory should give or take, and fills those amounts, the largest replicas first.
    fn move_in_bulk(&mut self, budget: &mut f64) {
        let beyond = |sign: f64, tolerance: f64| {
            let of = |dir: usize| {
                (sign * (self.bytes[dir] - self.shares[dir]) - self.shares[dir] * tolerance).max(0.0)
            };
            let mut amounts = vec![0.0; self.bytes.len()];
            self.open().for_each(|dir| amounts[dir] = of(dir));
            amounts
        };
        let sum = |sign, tolerance| beyond(sign, tolerance).iter().sum::<f64>();
        let amount = (sum(1.0, TOLERANCE).max(sum(-1.0, TOLERANCE)) * ALLOWANCE).min(*budget);
        let [mut gives, mut takes] = [1.0, -1.0].map(|sign| {
            let (mut narrow, mut wide) = (0.0, 1000.0);
            for _ in 0..f64::MANTISSA_DIGITS {
                let middle = (narrow + wide) / 2.0;
                if sum(sign, middle) > amount { narrow = middle } else { wide = middle }
            }
            beyond(sign, wide)
        });
        for replica in 0..self.replicas.len() {
            let Replica { bytes, at: Some(from), .. } = self.replicas[replica] else { continue };
            // A crumb is not worth a move.
            if bytes > gives[from] || bytes < self.shares[from] * 1e-5 || bytes == 0.0 {
                continue;
            }
            let fitting = self.open().filter(|&to| bytes <= takes[to] && self.may_move(replica, to, *budget));
            if let Some(to) = fitting.max_by(|&a, &b| takes[a].total_cmp(&takes[b])) {
                gives[from] -= bytes;
                takes[to] -= bytes;
                self.relocate(replica, to, budget);
            }
        }
    }

    /// Makes the move, or the swap, that gains most for what it copies. Returns whether there was one.
    fn mend_one(&mut self, budget: &mut f64) -> bool {
        /// With more replicas than this, there are small ones enough to do without swaps.
        const MAX_SWAPPED: usize = 400;
        let error = self.total_error();
        let least_gain = error / 50.0;
        let mut best = (0.0, None);
        let mut weigh =
            |from: usize, to: usize, bytes: f64, cost: f64, step: (usize, usize, Option<usize>)| {
                let gain = self.error(from, 0.0) + self.error(to, 0.0)
                    - self.error(from, -bytes)
                    - self.error(to, bytes);
                let worth = gain / (cost.max(0.0) + least_gain);
                // A step that copies much for little is taken only if it reaches the goal.
                let pays = gain * 2.0 >= cost || gain >= error * 0.9999;
                if gain > least_gain && pays && cost <= *budget && worth > best.0 {
                    best = (worth, Some(step));
                }
            };
        let is_open = |&dir: &usize| self.broker.dirs[dir].state == DirState::Open;
        let placed = || {
            self.replicas
                .iter()
                .enumerate()
                .filter_map(|(at, it)| Some((at, it.at.filter(is_open)?, it.bytes)))
        };
        for (replica, from, bytes) in placed() {
            for to in self.open().filter(|&to| to != from && self.may_move(replica, to, f64::INFINITY)) {
                let cost = self.cost(replica, to);
                weigh(from, to, bytes, cost, (replica, to, None));
                let others = placed()
                    .take_while(|_| self.replicas.len() <= MAX_SWAPPED)
                    .skip_while(|it| it.0 <= replica);
                for (other, _, back) in
                    others.filter(|&(it, at, _)| at == to && self.may_move(it, from, f64::INFINITY))
                {
                    weigh(from, to, bytes - back, cost + self.cost(other, from), (replica, to, Some(other)));
                }
            }
        }
        let Some((replica, to, other)) = best.1 else { return false };
        let from = self.replicas[replica].at;
        self.relocate(replica, to, budget);
        other.zip(from).into_iter().for_each(|(other, from)| self.relocate(other, from, budget));
        true
    }
}
