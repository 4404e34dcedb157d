//! Each region's traffic, disks and capacity.

use kastellan_model::{BrokerId, Capacities, Marks, Region};

use super::page::row;
use super::{WHOLE_CLUSTER_REGION, total_bytes};
use crate::sample::Sample;
use crate::{BrokerCapacity, BrokerView, Figure, ListQuery, Page, RegionView, Sampler, SamplerResult};

/// The `capacity` policy makes the same guess.
const DEFAULT_BROKER_CAPACITY_BYTES_PER_SEC: u64 = 120 << 20;

row! {
    RegionView,
    search(name),
    sort(
        name, live_brokers, broker_capacity_bytes_per_sec, capacity_bytes_per_sec, bytes_in_per_sec,
        disk_used_bytes, disk_total_bytes, fullest_disk_percent
    )
}

impl Sampler {
    /// `job_capacity` is for the brokers that neither the cluster's config nor their region gives one.
    pub async fn regions(
        &self,
        query: &ListQuery,
        job_capacity: Option<u64>,
    ) -> SamplerResult<Page<RegionView>> {
        let sample = self.last().await?;
        query.page(&self.region_views(&sample, job_capacity), Some(sample.at))
    }

    pub(crate) fn region_views(&self, sample: &Sample, job_capacity: Option<u64>) -> Vec<RegionView> {
        let (mut regions, own) = {
            let config = &self.state.read().config;
            (config.regions.clone(), config.capacities.clone())
        };
        if regions.is_empty() {
            regions.push(Region {
                name: WHOLE_CLUSTER_REGION.to_owned(),
                brokers: self.broker_views(sample, &Marks::new()).iter().map(|broker| broker.id).collect(),
                broker_capacity_bytes_per_sec: None,
                logical_clusters: Vec::new(),
            });
        }
        regions.into_iter().map(|region| view(region, sample, &own, job_capacity)).collect()
    }
}

fn view(region: Region, sample: &Sample, own: &Capacities, job_capacity: Option<u64>) -> RegionView {
    let live: Vec<&BrokerView> =
        sample.live_brokers().filter(|broker| region.brokers.contains(&broker.id)).collect();
    let shared = region.broker_capacity_bytes_per_sec.or(job_capacity);
    let declared =
        |id: BrokerId| own.get(&id).and_then(|it| it.produce_bytes_per_sec).map(u64::from).or(shared);
    let capacity = |broker: &&BrokerView| BrokerCapacity {
        broker: broker.id,
        rack: broker.rack.clone(),
        bytes_per_sec: declared(broker.id).unwrap_or(DEFAULT_BROKER_CAPACITY_BYTES_PER_SEC),
        is_default: declared(broker.id).is_none(),
    };
    let capacities: Vec<BrokerCapacity> = live.iter().map(capacity).collect();
    RegionView {
        name: region.name,
        capacity_is_default: region.brokers.iter().any(|&id| declared(id).is_none()),
        brokers: region.brokers,
        live_brokers: live.len(),
        logical_clusters: region.logical_clusters,
        broker_capacity_bytes_per_sec: shared.unwrap_or(DEFAULT_BROKER_CAPACITY_BYTES_PER_SEC),
        capacity_bytes_per_sec: capacities.iter().map(|it| it.bytes_per_sec).fold(0, u64::saturating_add),
        capacities,
        bytes_in_per_sec: Figure::sum(live.iter().map(|broker| broker.bytes_in_per_sec)),
        disk_used_bytes: total_bytes(live.iter().copied(), |broker| broker.disk_used_bytes),
        disk_total_bytes: total_bytes(live.iter().copied(), |broker| broker.disk_total_bytes),
        fullest_disk_percent: live.iter().filter_map(|broker| broker.fullest_disk_percent).reduce(f64::max),
    }
}
