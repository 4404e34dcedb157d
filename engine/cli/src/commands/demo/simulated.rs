//! The demo on a simulated cluster, where brokers can restart, join and slow down on cue.

use std::sync::Arc;

use anyhow::Context;
use chrono::TimeDelta;
use kastellan_config::{ClusterConfig, Config};
use kastellan_model::{BrokerId, Clock, Quota, Replicas, Scope, SystemClock, VirtualClock};
use kastellan_records::RunId;
use kastellan_sampler::Sampler;
use kastellan_server::Folder;
use kastellan_sim::snapshot::{Broker, Commit, ConfigValues, Group, Partition, Quorum, Topic};
use kastellan_sim::{Event, Sim, Snapshot};
use kastellan_store::SqliteStore;
use tokio_util::sync::CancellationToken;

use super::story::{Story, say, until};
use super::{CLUSTER, QUOTA_BYTES_PER_SEC, QUOTA_KEY, quota_entity, quota_job};
use crate::output::rate;

const RACKS: [&str; 4] = ["a", "b", "c", "d"];
const BROKERS: i32 = 7;
const RESTARTED: BrokerId = BrokerId(2);
const NEW_BROKER: BrokerId = BrokerId(BROKERS + 1);
const RECORD_BYTES: u64 = 1_000;

/// Each topic's name and partitions, and each partition's size in MB and traffic in kB/s.
const TOPICS: [(&str, i32, u64, u64); 6] = [
    ("audit-trail", 7, 220, 40),
    ("clicks", 28, 160, 1_800),
    ("inventory", 7, 40, 60),
    ("orders", 21, 140, 1_400),
    ("payments", 14, 90, 300),
    ("search-log", 21, 120, 1_000),
];

fn rack(broker: BrokerId) -> String {
    RACKS[(broker.0 - 1) as usize % RACKS.len()].to_owned()
}

/// A quick demo has less data to move.
fn shrunk(bytes: u64, quick: bool) -> u64 {
    if quick { bytes / 4 } else { bytes }
}

fn disk_bytes(quick: bool) -> Option<u64> {
    Some(shrunk(12_000_000_000, quick))
}

fn snapshot(quick: bool) -> Snapshot {
    let mut random = fastrand::Rng::with_seed(7);
    let mut topic = |(name, partitions, megabytes, kilobytes_per_sec): (&str, i32, u64, u64)| {
        let mut partition = |partition: i32| {
            let percent = random.u64(70..130);
            let size_bytes = shrunk(megabytes * 10_000 * percent, quick);
            Partition {
                partition,
                // Any three neighbours are in different racks.
                replicas: (0..3).map(|at| BrokerId((partition + at) % BROKERS + 1)).collect::<Replicas>(),
                size_bytes: Some(size_bytes),
                bytes_in_per_sec: Some((kilobytes_per_sec * 10 * percent) as f64),
                end_offset: Some((size_bytes / RECORD_BYTES) as i64),
                ..Partition::default()
            }
        };
        let partitions = (0..partitions).map(&mut partition).collect();
        Topic { name: name.into(), id: Some(format!("demo-{name}")), partitions, ..Topic::default() }
    };
    let mut topics = TOPICS.map(&mut topic);
    // Something for the audit to find.
    topics[2].configs = values([("min.insync.replicas", "1")]);
    let groups = [
        ("billing", &topics[4], 120),
        ("fraud-check", &topics[3], 40),
        ("warehouse-loader", &topics[1], 9_000),
    ];
    Snapshot {
        cluster_id: Some("kastellan-demo".to_owned()),
        brokers: (1..=BROKERS)
            .map(BrokerId)
            .map(|id| Broker { rack: Some(rack(id)), disk_bytes: disk_bytes(quick), ..Broker::new(id) })
            .collect(),
        groups: Some(groups.map(|(id, topic, lag)| group(id, topic, lag)).into()),
        topics: topics.into(),
        topic_defaults: values([
            ("cleanup.policy", "delete"),
            ("min.insync.replicas", "2"),
            ("retention.bytes", "-1"),
            ("retention.ms", "604800000"),
            ("segment.bytes", "16777216"),
            ("unclean.leader.election.enable", "false"),
        ]),
        broker_defaults: values([("auto.leader.rebalance.enable", "false")]),
        quorum: Some(Quorum {
            leader: Some(BrokerId(2)),
            epoch: 1,
            voters: [1, 2, 3].map(BrokerId).into(),
            ..Quorum::default()
        }),
        quotas: Some(vec![Quota {
            entity: quota_entity(),
            key: QUOTA_KEY.to_owned(),
            value: QUOTA_BYTES_PER_SEC as f64,
        }]),
        ..Snapshot::default()
    }
}

fn group(id: &str, topic: &Topic, lag: i64) -> Group {
    let commit = |partition: &Partition| Commit {
        topic: topic.name.clone(),
        partition: partition.partition,
        offset: (partition.end_offset.unwrap_or(0) - lag).max(0),
    };
    let committed = topic.partitions.iter().map(commit).collect();
    Group { id: id.to_owned(), members: Some(3), committed, ..Group::default() }
}

fn values<const N: usize>(pairs: [(&str, &str); N]) -> ConfigValues {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// Writes the cluster and its past into the folder, and gives the config that serves it.
pub async fn prepare(folder: &Folder, quick: bool) -> anyhow::Result<Config> {
    let adjust_every = if quick { "1s" } else { "4s" };
    let text = format!(
        "[clusters.{CLUSTER}]
         snapshot = 'cluster.json'
         sample_every = '5s'
         regions.main = {{ brokers = [1, 2, 3, 4, 5, 6, 7, 8], broker_capacity = '200MB/s' }}

         [jobs.leaders]
         policy = 'leader-rebalance'
         schedule = '*/5 * * * *'

         [jobs.fill]
         policy = 'rebalance'
         approval = 'manual'
         [jobs.fill.settings.migrate]
         throttle = {{ initial = '80MB/s', min = '40MB/s', max = '160MB/s' }}
         max_produce_latency = '200ms'
         adjust_every = '{adjust_every}'

         {}",
        quota_job()
    );
    let file = folder.path().join("cluster.json");
    let config = Config::parse(&text, folder.path())?;
    let cluster = config.engine.clusters.get(CLUSTER).context("the demo's config has no cluster")?;
    let present = live_through_the_past(folder, cluster, quick).await?;
    std::fs::write(file, serde_json::to_vec(&present)?)?;
    Ok(config)
}

/// Samples the cluster once for each of the last minutes, so that the charts and the capacity have a history.
async fn live_through_the_past(
    folder: &Folder,
    config: &ClusterConfig,
    quick: bool,
) -> anyhow::Result<Snapshot> {
    let minutes = if quick { 15 } else { 90 };
    let clock = Arc::new(VirtualClock::new(SystemClock.now() - TimeDelta::minutes(minutes)));
    let (sim, store) =
        (Arc::new(Sim::new(snapshot(quick), clock.clone())), SqliteStore::open(&folder.database()).await?);
    let sampler = Sampler::open(CLUSTER, sim.clone(), config, clock.clone(), Some(store.clone())).await?;
    let mut random = fastrand::Rng::with_seed(11);
    for minute in 0..minutes {
        let swell = 1.0 + 0.3 * (minute as f64 / 25.0).sin();
        for (topic, .., kilobytes_per_sec) in TOPICS {
            let bytes_in_per_sec = kilobytes_per_sec as f64 * 1e3 * swell * (0.93 + 0.14 * random.f64());
            sim.apply(&Event::TrafficChanges { topic: topic.into(), partition: None, bytes_in_per_sec })
                .map_err(anyhow::Error::msg)?;
        }
        sampler.sample().await?;
        clock.set(clock.now() + TimeDelta::minutes(1));
    }
    // A sampler saves all that it has when it is stopped.
    let stopped = CancellationToken::new();
    stopped.cancel();
    sampler.run(0.0, stopped).await;
    store.close().await;
    Ok(sim.snapshot())
}

pub async fn tell(story: &Story<'_>) -> anyhow::Result<()> {
    let sim = story.node.sim(CLUSTER).context("the demo's cluster is not simulated")?;
    let happen = |event: Event| sim.apply(&event).map_err(anyhow::Error::msg);
    for job in ["audit", "capacity"] {
        story.start(&format!("{CLUSTER}-{job}")).await?;
    }

    story.chapter("A broker restarts, and its leaders come back").await?;
    happen(Event::BrokerDies { broker: RESTARTED })?;
    say(format_args!("Broker {RESTARTED} stops, and others take over its partitions."))?;
    story.pause(6).await;
    happen(Event::BrokerReturns { broker: RESTARTED })?;
    let in_sync = async || Ok(story.metadata(Scope::OutOfSync).await?.topics.is_empty().then_some(()));
    until("the broker to catch up", in_sync).await?;
    say("It is back and in sync, but leads nothing.")?;
    story.restore_leaders(Scope::All).await?;

    story.chapter("A new broker is filled, after an approval").await?;
    happen(Event::BrokerJoins {
        broker: NEW_BROKER,
        rack: Some(rack(NEW_BROKER)),
        disk_bytes: disk_bytes(story.quick),
    })?;
    say(format_args!("Broker {NEW_BROKER} joins, empty."))?;
    let id = story.approve_fill().await?;

    story.chapter("The throttle backs off under load, and recovers").await?;
    let slow_down = async {
        let Some(at_first) = rate_when(story, id, |_| true).await? else { return Ok(()) };
        say(format_args!("Broker {NEW_BROKER} is being filled at {}.", rate(at_first as f64)))?;
        story.pause(6).await;
        let Some(healthy) = rate_when(story, id, |_| true).await? else { return Ok(()) };
        happen(Event::BrokerSlows { broker: NEW_BROKER, produce_latency_ms: 600, copy_bytes_per_sec: None })?;
        say(format_args!("At {}, its producers start to wait 600 ms for an answer.", rate(healthy as f64)))?;
        let Some(cut) = rate_when(story, id, |now| now < healthy).await? else { return Ok(()) };
        say(format_args!("The throttle is cut to {}.", rate(cut as f64)))?;
        story.pause(5).await;
        happen(Event::BrokerRecovers { broker: NEW_BROKER })?;
        let Some(lowest) = rate_when(story, id, |_| true).await? else { return Ok(()) };
        say(format_args!("At {}, the producers are well again.", rate(lowest as f64)))?;
        let Some(raised) = rate_when(story, id, |now| now > lowest).await? else { return Ok(()) };
        say(format_args!(
            "The throttle is raised to {}, and goes on rising while the broker is healthy.",
            rate(raised as f64)
        ))
    };
    tokio::try_join!(slow_down, story.finish_fill(id, Scope::All))?;
    happen(Event::BrokerRecovers { broker: NEW_BROKER })?;
    story.restore_quota(&*sim).await
}

/// The new broker's throttle, once it is as wanted; `None` if the run ends first.
async fn rate_when(
    story: &Story<'_>,
    id: RunId,
    wanted: impl Fn(u64) -> bool,
) -> anyhow::Result<Option<u64>> {
    loop {
        let run = story.view(id).await?;
        let rate = run.throttle.get(&NEW_BROKER.to_string()).copied().filter(|&rate| wanted(rate));
        if rate.is_some() || run.summary.state.is_final() {
            return Ok(rate.filter(|_| !run.summary.state.is_final()));
        }
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    }
}
