//! What each broker's log directories hold, and how full their volumes are.

use std::collections::BTreeMap;

use kastellan_model::{BrokerId, Storage};

use crate::sample::BrokerSample;
use crate::{BrokerView, LogDirView};

impl LogDirView {
    /// How full its volume is.
    pub fn used_percent(&self) -> Option<f64> {
        let total = self.total_bytes.filter(|&total| total > 0)?;
        Some(100.0 * self.used_bytes? as f64 / total as f64)
    }
}

impl BrokerView {
    /// The first directory on its fullest volume.
    pub fn fullest_dir(&self) -> Option<&LogDirView> {
        let known = self.log_dirs.iter().filter_map(|dir| Some((dir.used_percent()?, dir)));
        known.rev().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, dir)| dir)
    }

    pub fn failed_dirs(&self) -> impl Iterator<Item = &LogDirView> {
        self.log_dirs.iter().filter(|dir| dir.failed)
    }
}

pub(crate) fn count_storage(brokers: &mut BTreeMap<BrokerId, BrokerSample>, storage: &Storage) {
    let view = |dir: &kastellan_model::LogDir| LogDirView {
        path: dir.path.clone(),
        failed: dir.offline,
        cordoned: dir.cordoned,
        volume: None,
        used_bytes: None,
        total_bytes: None,
        log_bytes: None,
    };
    let mut dirs: Vec<LogDirView> = storage.dirs.iter().map(view).collect();
    for log in storage.topics.values().flatten() {
        if let Some(dir) = dirs.get_mut(log.dir as usize) {
            dir.log_bytes = Some(dir.log_bytes.unwrap_or(0).saturating_add(log.bytes));
        }
    }
    for of_broker in storage.volumes().chunk_by(|a, b| a.broker == b.broker) {
        for (volume, number) in of_broker.iter().zip(1..) {
            for &at in &volume.dirs {
                let dir = &mut dirs[at as usize];
                dir.volume = Some(number);
                (dir.used_bytes, dir.total_bytes) = (Some(volume.used_bytes), Some(volume.total_bytes));
            }
        }
    }
    for (dir, listed) in dirs.into_iter().zip(&storage.dirs) {
        if let Some(broker) = brokers.get_mut(&listed.broker).filter(|broker| broker.view.alive) {
            broker.view.log_dirs.push(dir);
        }
    }
    let disks = storage.disks();
    for (id, BrokerSample { view, .. }) in brokers.iter_mut().filter(|(_, broker)| broker.view.alive) {
        let listed = view.log_dirs.iter().filter_map(|dir| dir.log_bytes).reduce(u64::saturating_add);
        view.log_bytes = listed.or((view.replicas == 0 && !view.log_dirs.is_empty()).then_some(0));
        // A working directory with no logs is empty, unless no size is known on the broker at all.
        for dir in view.log_dirs.iter_mut().filter(|dir| !dir.failed) {
            dir.log_bytes = dir.log_bytes.or(view.log_bytes.map(|_| 0));
        }
        view.disk_used_bytes = disks.get(id).map(|disk| disk.used_bytes);
        view.disk_total_bytes = disks.get(id).map(|disk| disk.total_bytes);
        view.fullest_disk_percent = view.fullest_dir().and_then(LogDirView::used_percent);
    }
}
