//! Chooses the log directory of each new replica, and the moves between the directories of a broker.

mod store;
mod tilt;

use std::collections::BTreeMap;

pub use self::store::TOLERANCE;
use self::store::{Replica, Store};
pub use self::tilt::Tilt;
use crate::layout::Layout;
use crate::note::{NoteKind, Troubles};
use crate::site::{Condition, Node, Site};
use crate::summary::DirChange;
use crate::{Dir, DirState, Log};

#[derive(Default)]
pub struct Placement {
    /// The directory of each replica that is new or changes directory, by partition.
    pub dirs: BTreeMap<usize, Vec<(Node, u16)>>,
    /// By broker; empty for one with a single directory.
    pub changes: Vec<Vec<DirChange>>,
    /// Between the directories of a broker.
    pub replicas_moved: u64,
    pub bytes_moved: u64,
    /// The partitions with a replica that leaves a directory which is being emptied, sorted.
    pub required: Vec<usize>,
    /// Before and after; `None` if no broker has several directories.
    pub imbalance_percent: Option<(f64, f64)>,
}

/// `budget` is what is left of the cap on bytes.
pub fn place(
    site: &Site<'_>,
    layout: &Layout,
    mut budget: f64,
    withdrawn: &[bool],
    troubles: &mut Troubles,
) -> Placement {
    let mut placement = Placement { changes: vec![Vec::new(); site.hosts.len()], ..Placement::default() };
    if site.brokers.iter().all(|broker| broker.dirs.len() < 2) {
        return placement;
    }
    let mut stores = gather(site, layout, withdrawn);
    // Emptying a directory has the first call on the cap.
    let mut stuck: Vec<_> = stores.iter_mut().flat_map(|(_, store)| store.settle(&mut budget)).collect();
    let (mut before, mut after) = (0.0f64, 0.0f64);
    stores.sort_by(|a, b| b.1.imbalance_percent().total_cmp(&a.1.imbalance_percent()));
    for (node, mut store) in stores {
        let is_triggered =
            site.goal.trigger_percent.is_none_or(|percent| store.imbalance_percent() > percent);
        if site.goal.even_dirs && is_triggered {
            store.even_out(&mut budget);
        }
        (before, after) = (before.max(store.imbalance_percent_today()), after.max(store.imbalance_percent()));
        placement.add(site, node, &store);
    }
    stuck.sort_unstable();
    for (partition, kind) in stuck.into_iter().filter(|_| !site.goal.leaders_only) {
        let cause = match kind {
            NoteKind::ExcludedStays => "excluded, so left in a log directory that is being emptied",
            NoteKind::AlreadyMoving => {
                "left in a log directory that is being emptied, since a move is under way"
            }
            NoteKind::NoSource => "left in a log directory that is being emptied, since it has no leader",
            NoteKind::Capped => "left in its log directory for a later run by the cap on bytes",
            _ => "a replica fits in no other log directory of its broker",
        };
        troubles.add(kind, cause, partition);
    }
    placement.required.sort_unstable();
    placement.imbalance_percent = Some((before, after));
    placement
}

impl Placement {
    fn add(&mut self, site: &Site<'_>, node: Node, store: &Store<'_>) {
        let broker = &site.brokers[node.index()];
        for replica in store.replicas.iter().filter(|it| it.at != it.home) {
            let Some(at) = replica.at else { continue };
            self.dirs.entry(replica.partition).or_default().push((node, at as u16));
            if let Some(home) = replica.home {
                self.replicas_moved += 1;
                self.bytes_moved = self.bytes_moved.saturating_add(replica.bytes as u64);
                self.required
                    .extend((broker.dirs[home].state == DirState::Removed).then_some(replica.partition));
            }
        }
        let change = |(at, dir): (usize, &Dir)| DirChange {
            path: dir.path.clone(),
            total_bytes: dir.volume.map(|volume| broker.volumes[volume].total_bytes),
            bytes_before: store.today[at] as u64,
            bytes_after: store.bytes[at] as u64,
            replicas_after: store.replicas.iter().filter(|it| it.at == Some(at)).count() as u64,
        };
        self.changes[node.index()] = broker.dirs.iter().enumerate().map(change).collect();
    }
}

/// The brokers that have several directories, each with the replicas that it has under `layout`.
fn gather<'a>(site: &'a Site<'_>, layout: &Layout, withdrawn: &[bool]) -> Vec<(Node, Store<'a>)> {
    let mut all: Vec<_> = site.brokers.iter().map(|it| (vec![0.0; it.dirs.len()], Vec::new())).collect();
    for partition in layout.partitions() {
        let (old, new) = (site.original.of(partition), layout.of(partition));
        for (slot, node) in site.original.slots_of(partition).zip(old) {
            let (today, replicas) = &mut all[node.index()];
            let Some(Log { dir, bytes, is_arriving }) = site.log(slot) else { continue };
            let (home, bytes) = (Some(usize::from(dir)), bytes as f64);
            today[usize::from(dir)] += bytes;
            let fixed = match site.conditions[partition] {
                Condition::Excluded => Some(NoteKind::ExcludedStays),
                _ if withdrawn.get(partition) == Some(&true) => Some(NoteKind::ExcludedStays),
                Condition::Offline => Some(NoteKind::NoSource),
                Condition::Moving => Some(NoteKind::AlreadyMoving),
                _ => (is_arriving || site.goal.leaders_only).then_some(NoteKind::AlreadyMoving),
            };
            replicas.extend(new.contains(node).then_some(Replica {
                partition,
                bytes,
                home,
                at: home,
                fixed,
            }));
        }
        for node in new.iter().filter(|node| !old.contains(node)) {
            let bytes = site.cluster.sizes[partition];
            all[node.index()].1.push(Replica { partition, bytes, home: None, at: None, fixed: None });
        }
    }
    let several = site.nodes().zip(all).filter(|(_, (today, _))| today.len() > 1);
    let store = |node: Node, today, replicas| {
        Store::new(&site.brokers[node.index()], site.goal.max_disk_percent, today, replicas)
    };
    several.map(|(node, (today, replicas))| (node, store(node, today, replicas))).collect()
}
