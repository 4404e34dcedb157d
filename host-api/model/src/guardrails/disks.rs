//! How full each volume will be, and where a new replica has room.

use std::collections::{BTreeMap, HashMap};

use crate::{BrokerId, LogDir, Marks, Storage, Volume};

pub(super) fn is_removed(marks: &Marks, dir: &LogDir) -> bool {
    marks.get(&dir.broker).into_iter().flatten().any(|mark| mark.removed_dir() == Some(&dir.path))
}

pub(super) struct Disks<'a> {
    storage: &'a Storage,
    volumes: Vec<Volume>,
    /// Indexes into `volumes`, by the index of a directory.
    of_dir: HashMap<u32, usize>,
    /// Each broker's directories that take new replicas, where their space is known.
    open: BTreeMap<BrokerId, Vec<u32>>,
}

impl<'a> Disks<'a> {
    pub fn new(storage: &'a Storage, marks: &Marks) -> Self {
        let mut volumes = storage.volumes();
        volumes.retain(|volume| volume.total_bytes > 0);
        let (mut of_dir, mut open) = (HashMap::new(), BTreeMap::<_, Vec<_>>::new());
        for (at, volume) in volumes.iter().enumerate() {
            of_dir.extend(volume.dirs.iter().map(|&dir| (dir, at)));
            let is_open = |dir: &LogDir| !dir.cordoned && !is_removed(marks, dir);
            let uncordoned = volume.dirs.iter().filter(|&&dir| is_open(&storage.dirs[dir as usize]));
            open.entry(volume.broker).or_default().extend(uncordoned);
        }
        Self { storage, volumes, of_dir, open }
    }

    /// Whether other brokers answered for their directories, and this one did not.
    pub fn is_silent(&self, broker: BrokerId) -> bool {
        let dirs = &self.storage.dirs;
        !self.open.contains_key(&broker) && !dirs.is_empty() && dirs.iter().all(|dir| dir.broker != broker)
    }

    pub fn open_dirs(&self, broker: BrokerId) -> &[u32] {
        self.open.get(&broker).map_or(&[], Vec::as_slice)
    }

    /// Whether it matters which of its directories a broker picks.
    pub fn has_several_volumes(&self, broker: BrokerId) -> bool {
        self.open_dirs(broker).windows(2).any(|pair| self.of_dir[&pair[0]] != self.of_dir[&pair[1]])
    }

    /// How full the directory's volume would be with `bytes` more, if its space is known.
    pub fn percent(&self, dir: u32, bytes: u64) -> Option<f64> {
        let volume = &self.volumes[*self.of_dir.get(&dir)?];
        Some(volume.used_bytes.saturating_add(bytes) as f64 * 100.0 / volume.total_bytes as f64)
    }

    /// The directory that `bytes` more would leave least full.
    pub fn roomiest(&self, broker: BrokerId, bytes: u64) -> Option<u32> {
        let known = self.open_dirs(broker).iter().filter_map(|&dir| Some((dir, self.percent(dir, bytes)?)));
        known.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(dir, _)| dir)
    }

    pub fn fill(&mut self, dir: u32, bytes: u64) {
        self.change(dir, |used| used.saturating_add(bytes));
    }

    /// For a copy that may land in any of the broker's directories.
    pub fn fill_each(&mut self, broker: BrokerId, bytes: u64) {
        for volume in self.volumes.iter_mut().filter(|volume| volume.broker == broker) {
            volume.used_bytes = volume.used_bytes.saturating_add(bytes);
        }
    }

    pub fn free(&mut self, dir: u32, bytes: u64) {
        self.change(dir, |used| used.saturating_sub(bytes));
    }

    fn change(&mut self, dir: u32, change: impl FnOnce(u64) -> u64) {
        if let Some(&at) = self.of_dir.get(&dir) {
            self.volumes[at].used_bytes = change(self.volumes[at].used_bytes);
        }
    }
}
