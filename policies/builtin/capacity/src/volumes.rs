//! Works out how full each volume is, and when it will be. A volume fills whatever room its broker's others have.

use kastellan_sdk::BrokerId;
use kastellan_sdk::metadata::LogDir;

use crate::cluster::Cluster;
use crate::report::{VolumeLoad, rounded, whole};
use crate::series;
use crate::settings::Settings;

impl Settings {
    /// How much of a disk may be used before it counts as full.
    pub fn usable_disk(&self, total_bytes: u64) -> f64 {
        total_bytes as f64 * f64::from(self.disk_full_percent) / 100.0
    }
}

/// Its working volumes. A directory whose size is unknown is one by itself.
pub fn of_broker(cluster: &Cluster, settings: &Settings, broker: BrokerId) -> Vec<VolumeLoad> {
    let own = || cluster.log_dirs.iter().filter(|dir| dir.broker == broker);
    let mut volumes: Vec<Vec<&LogDir>> = Vec::new();
    for dir in own().filter(|dir| !dir.offline) {
        match volumes.iter_mut().find(|dirs| dir.volume.is_some() && dirs[0].volume == dir.volume) {
            Some(dirs) => dirs.push(dir),
            None => volumes.push(vec![dir]),
        }
    }
    let load = |dirs: Vec<&LogDir>| {
        let LogDir { used_bytes, total_bytes, .. } = *dirs[0];
        let history = match own().count() {
            1 => cluster.disk_used.get(&broker),
            _ => dirs.iter().find_map(|dir| cluster.dir_used.get(&format!("{broker}:{}", dir.path))),
        };
        let growth = history.and_then(series::daily_growth);
        let room = used_bytes.zip(total_bytes).map(|(used, total)| settings.usable_disk(total) - used as f64);
        let days = room.and_then(|room| series::days_until_full(room, growth));
        VolumeLoad {
            broker,
            dirs: dirs.iter().map(|dir| dir.path.clone()).collect(),
            used_bytes,
            total_bytes,
            growth_bytes_per_day: growth.map(whole),
            days_until_full: days.map(rounded),
        }
    };
    volumes.into_iter().map(load).collect()
}
