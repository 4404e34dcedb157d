//! How many brokers a region could do without.

use std::collections::BTreeMap;

use crate::report::BrokerLoad;
use crate::settings::Settings;

/// Those that are left must carry `load` and hold the data with the spare ones lost, keep a broker in each rack, and
/// be enough for partitions of `widest` replicas. `None` if the disks are unknown.
///
/// It is not said which go, so each is taken to be the largest.
pub fn brokers_to_remove(live: &[&BrokerLoad], load: f64, widest: usize, settings: &Settings) -> Option<u64> {
    let spare = settings.spare_brokers as usize;
    let used: u64 = live.iter().map(|it| it.disk_used_bytes).sum::<Option<u64>>()?;
    let disks: Vec<_> =
        live.iter().map(|it| Some(settings.usable_disk(it.disk_total_bytes?))).collect::<Option<_>>()?;
    let needed = |mut sizes: Vec<f64>, amount: f64| {
        sizes.sort_by(f64::total_cmp);
        let sums = sizes.iter().scan(0.0, |sum, size| Some(std::mem::replace(sum, *sum + size)));
        sums.take_while(|&sum| sum < amount).count()
    };
    let for_traffic = needed(live.iter().map(|it| it.capacity_bytes_per_sec as f64).collect(), load);
    let mut racks = BTreeMap::<_, Vec<usize>>::new();
    live.iter().enumerate().for_each(|(at, broker)| racks.entry(&broker.rack).or_default().push(at));
    // With no more racks than replicas, each rack holds its own data, whatever room the others have.
    let of_rack = |members: &Vec<usize>| {
        let used: u64 = members.iter().filter_map(|&at| live[at].disk_used_bytes).sum();
        needed(members.iter().map(|&at| disks[at]).collect(), used as f64).max(1)
    };
    let for_racks = if racks.len() <= widest { racks.values().map(of_rack).sum() } else { racks.len() };
    let for_disks = needed(disks.clone(), used as f64);
    let kept = (for_traffic.max(for_disks).max(widest) + spare).max(for_racks);
    Some(live.len().saturating_sub(kept) as u64)
}
