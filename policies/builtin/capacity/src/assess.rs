//! Works out each broker's, region's and logical cluster's load and room.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_sdk::metrics::Series;
use kastellan_sdk::{Broker, BrokerId, Region, Result, bail};

use crate::cluster::{ByBroker, Cluster};
use crate::report::{
    BestRegion, BrokerLoad, Group, History, OtherTraffic, Report, Reserved, VolumeLoad, rounded, whole,
};
use crate::settings::{DEFAULT_BROKER_CAPACITY, Method, Reservation, Settings};
use crate::{advice, series, surplus, volumes};

/// The one region of a cluster that declares none.
pub const WHOLE_CLUSTER_REGION: &str = "all";

struct Assessor<'a> {
    cluster: &'a Cluster,
    settings: &'a Settings,
    method: &'a Method,
    regions: Vec<Region>,
    reserved: BTreeMap<BrokerId, f64>,
}

pub fn assess(cluster: &Cluster, settings: &Settings, method: &Method) -> Result<Report> {
    let mut regions = cluster.regions.clone();
    if regions.is_empty() {
        let brokers = cluster.brokers.iter().map(|broker| broker.id).collect();
        regions.push(Region { name: WHOLE_CLUSTER_REGION.to_owned(), brokers, ..Region::default() });
    }
    let mut assessor = Assessor { cluster, settings, method, regions, reserved: BTreeMap::new() };
    let reservations = settings.reservations.iter().enumerate().map(|(at, it)| assessor.reserve(at, it));
    let reservations = reservations.collect::<Result<_>>()?;

    let brokers: Vec<BrokerLoad> = cluster.brokers.iter().map(|broker| assessor.broker(broker)).collect();
    let regions: Vec<Group> =
        assessor.regions.iter().map(|region| assessor.group(&region.name, &[region], &brokers)).collect();
    let mut logical: BTreeMap<&str, Vec<&Region>> = BTreeMap::new();
    for region in &assessor.regions {
        region.logical_clusters.iter().for_each(|name| logical.entry(name).or_default().push(region));
    }
    let mut report = Report {
        summary: String::new(),
        findings: Vec::new(),
        notes: Vec::new(),
        history: History {
            minutes: brokers.iter().map(|broker| broker.history_minutes).max().unwrap_or(0),
            duration: method.duration,
            lookback_secs: method.lookback_ms / 1_000,
        },
        broker_capacity_bytes_per_sec: method.broker_capacity,
        logical_clusters: logical
            .iter()
            .map(|(name, regions)| assessor.group(name, regions, &brokers))
            .collect(),
        best_region: settings.new_topic_peak.and_then(|peak| best_region(&regions, peak.0)),
        regions,
        volumes: brokers.iter().flat_map(|broker| broker.volumes.iter().cloned()).collect(),
        log_dirs: cluster.dir_loads.clone(),
        brokers,
        reservations,
    };
    (report.summary, report.notes) = (advice::summary(&report), advice::notes(&report, settings));
    report.findings = advice::findings(&report, settings);
    Ok(report)
}

impl Assessor<'_> {
    /// Spreads what is left of a reservation over the brokers that will take it.
    fn reserve(&mut self, at: usize, reservation: &Reservation) -> Result<Reserved> {
        let Reservation { topic, peak, region } = reservation;
        let history = self.cluster.topic_bytes_in.iter().find(|series| series.subject == *topic);
        let arrived = history.and_then(|series| series::peak(series, self.method.window_ms()));
        let remaining = (peak.0 as f64 - arrived.unwrap_or(0.0)).max(0.0);

        let names = || self.regions.iter().map(|region| region.name.as_str()).collect::<Vec<_>>().join(", ");
        let leaders = self.cluster.topic_leaders.get(topic).filter(|leaders| !leaders.is_empty());
        let takers = match (region, leaders, &self.regions[..]) {
            (Some(name), ..) => match self.regions.iter().find(|region| region.name == *name) {
                Some(region) => self.takers_in(region),
                None if self.cluster.regions.is_empty() => {
                    bail!(
                        "reservations[{at}].region: there is no region {name:?}; the cluster has no regions, so leave it out"
                    )
                }
                None => bail!(
                    "reservations[{at}].region: there is no region {name:?}; the regions are {}",
                    names()
                ),
            },
            (None, Some(leaders), _) => leaders.clone(),
            (None, None, [only]) => self.takers_in(only),
            (None, None, _) => {
                bail!(
                    "reservations[{at}].region: {topic} has no leaders yet, so name its region: one of {}",
                    names()
                )
            }
        };
        for &id in &takers {
            *self.reserved.entry(id).or_default() += remaining / takers.len() as f64;
        }
        Ok(Reserved {
            topic: topic.clone(),
            region: region.clone(),
            peak_bytes_per_sec: peak.0,
            arrived_bytes_per_sec: arrived.map(whole),
            remaining_bytes_per_sec: whole(remaining),
        })
    }

    fn takers_in(&self, region: &Region) -> Vec<BrokerId> {
        let live =
            self.cluster.brokers.iter().filter(|broker| broker.alive && region.brokers.contains(&broker.id));
        let live: Vec<BrokerId> = live.map(|broker| broker.id).collect();
        if live.is_empty() { region.brokers.clone() } else { live }
    }

    /// The broker's own, or else the least of the `regions` that hold it; `None` if it is left to the default.
    fn declared_capacity<'r>(
        &self,
        id: BrokerId,
        regions: impl IntoIterator<Item = &'r Region>,
    ) -> Option<u64> {
        let holding = regions.into_iter().filter(|region| region.brokers.contains(&id));
        let of_regions = holding.filter_map(|region| region.broker_capacity_bytes_per_sec).min();
        self.cluster.declared.get(&id).copied().or(of_regions).or(self.method.broker_capacity)
    }

    fn peak(&self, series: Option<&Series>) -> Option<f64> {
        series::peak(series?, self.method.window_ms())
    }

    fn other_traffic(&self, ids: &BTreeSet<BrokerId>) -> OtherTraffic {
        let peak = |all| self.peak(together(all, ids).as_ref()).map(whole);
        let replication_in = together(&self.cluster.replication_in, ids);
        // A sum over only the brokers with a known figure would pass for the whole.
        let live = self.cluster.brokers.iter().filter(|broker| broker.alive && ids.contains(&broker.id));
        let all_out_known = live.into_iter().all(|broker| self.cluster.bytes_out.contains_key(&broker.id));
        OtherTraffic {
            peak_out_bytes_per_sec: peak(&self.cluster.bytes_out).filter(|_| all_out_known),
            peak_replication_in_bytes_per_sec: self.peak(replication_in.as_ref()).map(whole),
            peak_replication_out_bytes_per_sec: peak(&self.cluster.replication_out),
            replication_measured: replication_in.is_some_and(|series| series.measured),
        }
    }

    fn broker(&self, broker: &Broker) -> BrokerLoad {
        let id = broker.id;
        let capacity = self.declared_capacity(id, &self.regions).unwrap_or(DEFAULT_BROKER_CAPACITY);
        let traffic = self.cluster.bytes_in.get(&id);
        let (actual, reserved) = (self.peak(traffic), self.reserved.get(&id).copied().unwrap_or(0.0));
        let headroom = actual.filter(|_| broker.alive).map(|actual| capacity as f64 - actual - reserved);
        let growth = traffic.and_then(|series| series::daily_peak_growth(series, self.method.window_ms()));
        let volumes = volumes::of_broker(self.cluster, self.settings, id);
        let sum = |bytes: fn(&VolumeLoad) -> Option<u64>| {
            volumes.iter().map(bytes).reduce(|a, b| a?.checked_add(b?)).flatten()
        };
        let failed = self.cluster.log_dirs.iter().filter(|dir| dir.broker == id && dir.offline);
        BrokerLoad {
            id,
            rack: broker.rack.clone(),
            alive: broker.alive,
            capacity_bytes_per_sec: if broker.alive { capacity } else { 0 },
            actual_bytes_per_sec: actual.map(whole),
            reserved_bytes_per_sec: whole(reserved),
            estimated_bytes_per_sec: actual.map(|actual| whole(actual + reserved)),
            measured: traffic.is_some_and(|series| series.measured),
            other_traffic: self.other_traffic(&BTreeSet::from([id])),
            headroom_bytes_per_sec: headroom.map(whole),
            days_until_traffic_full: headroom
                .and_then(|room| series::days_until_full(room, growth))
                .map(rounded),
            disk_used_bytes: sum(|volume| volume.used_bytes),
            disk_total_bytes: sum(|volume| volume.total_bytes),
            days_until_disk_full: volumes.iter().filter_map(|volume| volume.days_until_full).reduce(f64::min),
            volumes,
            failed_log_dirs: failed.map(|dir| dir.path.clone()).collect(),
            history_minutes: traffic.map_or(0, series::sampled_minutes),
        }
    }

    /// A broker that is in several of the regions counts once.
    fn group(&self, name: &str, regions: &[&Region], brokers: &[BrokerLoad]) -> Group {
        let ids: BTreeSet<BrokerId> =
            regions.iter().flat_map(|region| region.brokers.iter().copied()).collect();
        let live: Vec<&BrokerLoad> =
            brokers.iter().filter(|broker| broker.alive && ids.contains(&broker.id)).collect();
        let declared = |id| self.declared_capacity(id, regions.iter().copied());
        let capacity_of = |id| declared(id).unwrap_or(DEFAULT_BROKER_CAPACITY) as f64;
        let capacity: f64 = live.iter().map(|broker| capacity_of(broker.id)).sum();
        let largest_broker = ids.iter().map(|&id| capacity_of(id)).fold(0.0, f64::max);
        let largest_live = live.iter().map(|broker| capacity_of(broker.id)).fold(0.0, f64::max);
        let mut racks: BTreeMap<Option<&String>, f64> = BTreeMap::new();
        live.iter()
            .for_each(|broker| *racks.entry(broker.rack.as_ref()).or_default() += capacity_of(broker.id));
        let largest_rack = racks.values().copied().reduce(f64::max).filter(|_| !racks.contains_key(&None));

        let actual =
            ids.iter().filter_map(|id| self.peak(self.cluster.bytes_in.get(id))).reduce(|a, b| a + b);
        let reserved: f64 = ids.iter().filter_map(|id| self.reserved.get(id)).sum();
        let traffic = together(&self.cluster.bytes_in, &ids);
        let peak = self.peak(traffic.as_ref());
        let load = peak.map(|peak| peak + reserved);
        let headroom = load.map(|load| capacity - load);
        let growth =
            traffic.as_ref().and_then(|series| series::daily_peak_growth(series, self.method.window_ms()));

        let disk = |bytes: fn(&BrokerLoad) -> Option<u64>| {
            live.iter().try_fold(0u64, |sum, broker| sum.checked_add(bytes(broker)?))
        };
        let (disk_used, disk_total) = (disk(|it| it.disk_used_bytes), disk(|it| it.disk_total_bytes));
        let spare = f64::from(self.settings.spare_brokers) * largest_broker;
        let for_traffic = headroom.map(|headroom| (spare - headroom) / largest_broker.max(1.0));
        let for_disk = disk_used
            .zip(disk_total.filter(|&total| total > 0))
            .map(|(used, total)| (used as f64 / self.settings.usable_disk(total) - 1.0) * live.len() as f64);
        // Room on the disks alone does not show that no broker is needed.
        let to_add =
            for_traffic.into_iter().chain(for_disk.filter(|&brokers| brokers > 0.0)).reduce(f64::max);
        Group {
            name: name.to_owned(),
            live_brokers: live.len(),
            capacity_bytes_per_sec: capacity as u64,
            capacity_is_default: ids.iter().any(|&id| declared(id).is_none()),
            actual_bytes_per_sec: actual.map(whole),
            reserved_bytes_per_sec: whole(reserved),
            estimated_bytes_per_sec: actual.map(|actual| whole(actual + reserved)),
            peak_bytes_per_sec: peak.map(whole),
            latest_bytes_per_sec: traffic.as_ref().and_then(series::last).map(whole),
            measured: traffic.is_some_and(|series| series.measured),
            other_traffic: self.other_traffic(&ids),
            used_percent: load.filter(|_| capacity > 0.0).map(|load| rounded(100.0 * load / capacity)),
            headroom_bytes_per_sec: headroom.map(whole),
            headroom_one_broker_lost_bytes_per_sec: headroom.map(|room| whole(room - largest_live)),
            headroom_one_rack_lost_bytes_per_sec: headroom
                .zip(largest_rack)
                .map(|(room, rack)| whole(room - rack)),
            growth_bytes_per_sec_per_day: growth.map(whole),
            days_until_traffic_full: headroom
                .and_then(|room| series::days_until_full(room, growth))
                .map(rounded),
            disk_used_bytes: disk_used,
            disk_total_bytes: disk_total,
            days_until_disk_full: live
                .iter()
                .filter_map(|broker| broker.days_until_disk_full)
                .reduce(f64::min),
            brokers_to_add: to_add.map(|brokers| brokers.ceil().max(0.0) as u64),
            brokers_to_remove: load.and_then(|load| {
                let widest = ids.iter().filter_map(|id| self.cluster.widest.get(id)).max();
                surplus::brokers_to_remove(&live, load, widest.copied().unwrap_or(1), self.settings)
            }),
            brokers: ids.into_iter().collect(),
        }
    }
}

fn together(all: &ByBroker, ids: &BTreeSet<BrokerId>) -> Option<Series> {
    series::sum(&ids.iter().filter_map(|id| all.get(id)).collect::<Vec<_>>())
}

/// Of those where it fits, the one with the most room after losing a broker; one with a full disk comes last.
fn best_region(regions: &[Group], peak_bytes_per_sec: u64) -> Option<BestRegion> {
    let peak = i64::try_from(peak_bytes_per_sec).unwrap_or(i64::MAX);
    let candidates = regions.iter().filter_map(|region| {
        let room = region.headroom_bytes_per_sec?.saturating_sub(peak);
        let room_after_loss = region.headroom_one_broker_lost_bytes_per_sec?.saturating_sub(peak);
        let fits = room >= 0 && region.days_until_disk_full != Some(0.0);
        let best = BestRegion {
            name: region.name.clone(),
            peak_bytes_per_sec,
            fits,
            fits_with_one_broker_lost: fits && room_after_loss >= 0,
            headroom_bytes_per_sec: room,
        };
        Some(((fits, room_after_loss), best))
    });
    candidates.rev().max_by_key(|&(rank, _)| rank).map(|(_, best)| best)
}
