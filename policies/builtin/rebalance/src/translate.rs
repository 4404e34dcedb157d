//! Describes the cluster to the planner.

use std::collections::BTreeMap;

use kastellan_planner::{self as planner, Cluster, Log};
use kastellan_sdk::configs::{self, Resource};
use kastellan_sdk::{Broker, BrokerId, Columns, Result, metadata, metrics, run};

use crate::demotion::Demotions;
use crate::settings::Settings;
use crate::survey::{Held, Survey};

const MIN_ISR: &str = "min.insync.replicas";
const DAY_MS: u64 = 24 * 3_600_000;

fn fill(list: &mut Vec<planner::BrokerId>, ids: impl Iterator<Item = BrokerId>) {
    list.clear();
    list.extend(ids.map(planner::BrokerId));
}

pub fn cluster(survey: &Survey, settings: &Settings, demotions: &Demotions) -> Result<Cluster> {
    // Leaders can be moved even when a broker will not say what is on its disks.
    let sizes = match survey.layout.sizes() {
        Err(_) if settings.moves_no_replicas() => &[],
        answer => answer?,
    };
    let traffic = survey.layout.sustained_traffic(settings.measure())?;
    let known = |rates: &[f64], at: usize| rates.get(at).copied().filter(|rate| !rate.is_nan());
    let mut cluster = Cluster::new(brokers(survey, sizes)?);
    let all_logs = logs(survey);
    let [mut replicas, mut out_of_sync, mut lost, mut usual_order] = [const { Vec::new() }; 4];
    for (topic, min_isr) in survey.layout.topics().zip(min_isr(survey, settings)?) {
        let mut partitions = cluster.add_topic(topic.name(), survey.scope(topic));
        for partition in topic.partitions() {
            fill(&mut replicas, partition.target());
            match partition.leader() {
                Some(_) => fill(&mut out_of_sync, partition.lagging()),
                None => out_of_sync.clone_from(&replicas),
            }
            if !survey.dirs.failed.is_empty() {
                fill(&mut lost, survey.lost(partition));
            }
            fill(&mut usual_order, demotions.usual_order(partition).iter().copied());
            partitions.add(planner::Partition {
                number: partition.number(),
                replicas: &replicas,
                out_of_sync: &out_of_sync,
                lost: &lost,
                min_isr,
                size_bytes: sizes.get(partition.index()).and_then(|&size| size.try_into().ok()),
                bytes_in_per_sec: known(&traffic.produced, partition.index()),
                bytes_out_per_sec: known(&traffic.consumed, partition.index()),
                logs: all_logs.get(partition.slots()).unwrap_or_default(),
                usual_order: &usual_order,
                moving: partition.is_moving(),
            });
        }
    }
    Ok(cluster)
}

/// One entry a replica, or none if no broker has several directories.
fn logs(survey: &Survey) -> Vec<Option<Log>> {
    let Some(placement) = &survey.placement else { return Vec::new() };
    let numbers: Vec<_> =
        placement.dirs.iter().map(|dir| survey.dirs.number(dir.broker, &dir.path)).collect();
    let log = |(&dir, &bytes): (&i32, &i64)| {
        Some(Log {
            dir: numbers[usize::try_from(dir).ok()?]?,
            bytes: bytes.max(0) as u64,
            is_arriving: false,
        })
    };
    let mut logs: Vec<_> = placement.replica_dirs.iter().zip(&placement.replica_sizes).map(log).collect();
    for &slot in &placement.moving {
        logs[slot as usize].iter_mut().for_each(|log| log.is_arriving = true);
    }
    logs
}

/// With the dead ones that only replica lists still name.
fn brokers(survey: &Survey, sizes: &[i64]) -> Result<Vec<planner::Broker>> {
    // The bytes that are on a working disk and that the planner counts itself.
    let mut held = Held::new(&survey.brokers);
    for partition in survey.layout.partitions() {
        let size = sizes.get(partition.index()).map_or(0, |&size| size.max(0) as u64);
        for (&broker, flags) in partition.replicas().iter().zip(partition.replica_flags()) {
            let settled = flags & (Columns::ADDING | Columns::REMOVING | Columns::OFFLINE) == 0;
            held.add(broker, if settled { size } else { 0 });
        }
    }
    let capacities = metadata::capacities();
    let cpu = cpu_percents(&survey.brokers)?;
    let unlisted = held.sparse.keys().filter(|&&id| survey.brokers.iter().all(|broker| broker.id != id));
    let unlisted = unlisted.map(|&id| Broker { alive: false, ..Broker::new(id, None) });
    let translate = |broker: Broker| {
        let (volumes, dirs) = survey.dirs.of(broker.id);
        let used_bytes = volumes.iter().map(|volume| volume.used_bytes).fold(0, u64::saturating_add);
        let capacity = capacities.iter().find(|it| it.broker == broker.id);
        planner::Broker {
            id: planner::BrokerId(broker.id),
            rack: broker.rack,
            region: survey.region_of.get(&broker.id).cloned(),
            alive: broker.alive,
            cordoned: broker.cordoned || survey.dirs.is_faulty(broker.id),
            cordoned_in_kafka: survey.dirs.cordoned.contains(&broker.id),
            demoted: broker.demoted,
            disk_bytes: volumes.iter().map(|volume| volume.total_bytes).reduce(u64::saturating_add),
            other_bytes: used_bytes.saturating_sub(held.of(broker.id)),
            max_produce: capacity.and_then(|it| it.produce),
            max_network: capacity.and_then(|it| it.network),
            cpu_percent: cpu.get(&broker.id).copied().filter(|_| broker.alive),
            volumes,
            dirs,
        }
    };
    Ok(survey.brokers.iter().cloned().chain(unlisted).map(translate).collect())
}

fn cpu_percents(brokers: &[Broker]) -> Result<BTreeMap<i32, f64>> {
    let means = |ago_ms: u64| -> Result<Vec<_>> {
        let all = metrics::history("broker.cpu_percent", &[], run::now_ms().saturating_sub(ago_ms))?;
        let mean = |broker: &Broker| {
            let percents =
                all.iter().filter(|it| it.subject.parse() == Ok(broker.id)).flat_map(|it| &it.values);
            let (sum, count) =
                percents.filter(|it| !it.is_nan()).fold((0.0, 0.0), |sum, it| (sum.0 + it, sum.1 + 1.0));
            (count > 0.0).then(|| sum / count)
        };
        Ok(brokers.iter().map(mean).collect())
    };
    let (day, recent) = (means(DAY_MS)?, means(u64::from(planner::RECENT_CPU_SECS) * 1000)?);
    let sustained = planner::sustained_cpu(&Vec::from_iter(day.into_iter().zip(recent)));
    Ok(brokers.iter().zip(sustained).filter_map(|(broker, percent)| Some((broker.id, percent?))).collect())
}

/// One entry a topic. It matters only to copies, so it is read only where there may be one.
fn min_isr(survey: &Survey, settings: &Settings) -> Result<Vec<Option<u16>>> {
    let mut min_isr = vec![Some(1); survey.layout.topics().len()];
    if !settings.moves_no_replicas() {
        let topics = survey.layout.topics().filter(|&topic| survey.includes(topic));
        let answers = configs::get_many(topics.clone().map(|it| Resource::Topic(it.name())), &[MIN_ISR])?;
        for (topic, answer) in topics.zip(answers) {
            let value = answer.ok().map(|configs| configs.parse::<u32>(MIN_ISR).unwrap_or(1));
            min_isr[topic.index()] = value.map(|value| value.try_into().unwrap_or(u16::MAX));
        }
    }
    Ok(min_isr)
}
