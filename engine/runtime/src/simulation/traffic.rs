//! A dry run's effect on traffic and processors, by the planner's own sums.

use std::time::Duration;

use chrono::TimeDelta;
use kastellan_model::{BrokerId, Metadata, Metrics, Partition, Storage, Timestamp};
use kastellan_planner::{self as planner, Scope};

use crate::{Failure, Load, Preview};

/// How long a cluster that has no samples is watched.
const MEASURE: Duration = Duration::from_secs(5);

/// The replicas, with the one that leads first.
fn as_led(partition: &Partition) -> Vec<planner::BrokerId> {
    let mut replicas = partition.target();
    replicas.sort_by_key(|&broker| Some(broker) != partition.leader);
    replicas.iter().map(|id| planner::BrokerId(id.0)).collect()
}

/// Adds the figures that can be told. A cluster that cannot be sampled leaves them unknown.
pub(super) async fn add(
    preview: &mut Preview,
    (before, storage, after): (&Metadata, &Storage, &Metadata),
    metrics: &dyn Metrics,
    now: Timestamp,
) {
    let traffic = metrics.traffic(MEASURE).await.unwrap_or_default();
    let cpu_since =
        async |ago| metrics.history("broker.cpu_percent", &[], now - ago).await.unwrap_or_default();
    let day = cpu_since(TimeDelta::days(1)).await;
    let recent = cpu_since(TimeDelta::seconds(planner::RECENT_CPU_SECS.into())).await;
    let means = before.brokers.iter().map(|it| {
        [&day, &recent]
            .map(|all| all.iter().find(|series| series.subject == it.id.to_string())?.mean())
            .into()
    });
    let cpu = planner::sustained_cpu(&means.collect::<Vec<_>>());
    let broker = |(it, cpu_percent): (&kastellan_model::Broker, _)| planner::Broker {
        rack: it.rack.clone(),
        alive: it.alive,
        cpu_percent,
        ..planner::Broker::new(planner::BrokerId(it.id.0))
    };
    let (mut cluster, mut rows) =
        (planner::Cluster::new(before.brokers.iter().zip(cpu).map(broker).collect()), Vec::new());
    for topic in &before.topics {
        let (mut partitions, later) =
            (cluster.add_topic(&*topic.name, Scope::Included), after.topic(&topic.name));
        for partition in &topic.partitions {
            let rates = traffic.of(&topic.name, partition.index);
            partitions.add(planner::Partition {
                number: partition.index,
                replicas: &as_led(partition),
                size_bytes: storage
                    .size(&kastellan_model::PartitionId::new(topic.name.clone(), partition.index)),
                bytes_in_per_sec: rates.bytes_in,
                bytes_out_per_sec: rates.bytes_out,
                ..Default::default()
            });
            rows.push(as_led(later.and_then(|topic| topic.partition(partition.index)).unwrap_or(partition)));
        }
    }
    let Ok(summary) = planner::compare(&cluster, &rows) else { return };
    for change in &mut preview.brokers {
        let Some(planned) = summary.brokers.iter().find(|it| it.id.0 == change.id.0) else { continue };
        for (load, planned) in [(&mut change.before, planned.before), (&mut change.after, planned.after)] {
            *load = Load {
                leader_bytes_per_sec: planned.leader_bytes_per_sec,
                inbound_bytes_per_sec: planned.inbound_bytes_per_sec,
                outbound_bytes_per_sec: planned.outbound_bytes_per_sec,
                failover_bytes_per_sec: planned.failover_bytes_per_sec,
                cpu_percent: planned.cpu_percent,
                ..*load
            };
        }
    }
    let failure = |it: planner::Failure| Failure {
        lost: BrokerId(it.lost.0),
        heir: BrokerId(it.heir.0),
        outbound_bytes_per_sec: it.outbound_bytes_per_sec,
    };
    preview.worst_failure_before = summary.worst_failure_before.map(failure);
    preview.worst_failure_after = summary.worst_failure_after.map(failure);
    preview.bytes_across_racks = summary.bytes_across_racks;
    preview.replication_across_racks_bytes_per_sec_before =
        summary.replication_across_racks_bytes_per_sec_before;
    preview.replication_across_racks_bytes_per_sec_after =
        summary.replication_across_racks_bytes_per_sec_after;
    preview.partitions_of_unknown_traffic =
        summary.brokers.iter().map(|it| it.after.leaders_of_unknown_outbound).sum();
}
