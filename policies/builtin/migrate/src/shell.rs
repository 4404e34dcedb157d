//! The real host, through the SDK.

use std::collections::BTreeMap;
use std::time::Duration;

use kastellan_sdk::run::{self, Event, Level, Severity};
use kastellan_sdk::storage::{self, Scope};
use kastellan_sdk::{Columns, Refusal, configs, elect, metadata, metrics, reassign, retention, throttle};

use crate::host::{
    Block, BlockReason, BrokerId, Code, Context, Host, Lag, Log, Partition, PartitionId, Refusals, Replica,
    Result, RetentionLimit, Target,
};
use crate::progress::Progress;

pub struct Sdk;

impl Host for Sdk {
    fn context(&self) -> Context {
        let bounds = throttle::operator_bounds();
        let block = run::blocked().map(|block| Block {
            reason: match block.reason.as_str() {
                "window" => BlockReason::Window,
                "preempted" => BlockReason::Preempted,
                _ => BlockReason::Other,
            },
            message: block.message,
        });
        Context {
            now_ms: run::now_ms(),
            utc_offset_secs: run::utc_offset_secs(),
            dry_run: run::is_dry_run(),
            rollback: run::info("trigger").as_deref() == Some("rollback"),
            block,
            operator_min: bounds.min_bytes_per_sec,
            operator_max: bounds.max_bytes_per_sec,
        }
    }

    fn now_ms(&self) -> u64 {
        run::now_ms()
    }

    fn info(&self, message: &str) {
        run::log(Level::Info, message);
    }

    fn warn(&self, message: &str) {
        run::log(Level::Warn, message);
    }

    fn finding(&self, code: &str, subject: &str, message: &str, remedy: &str) {
        run::finding(code, subject, Severity::Warning, message, remedy);
    }

    fn progress(&self, progress: &Progress) {
        run::progress(progress);
    }

    fn watch(&self, lag: bool) {
        run::wake_on(Event::Brokers);
        if lag {
            run::wake_on(Event::OutOfSync);
        }
    }

    fn load(&self, key: &str) -> Result<Option<Vec<u8>>> {
        storage::get_bytes(Scope::Run, key)
    }

    fn save(&self, key: &str, value: &[u8]) -> Result<()> {
        storage::put_bytes(Scope::Run, key, value)
    }

    fn brokers(&self) -> Result<BTreeMap<BrokerId, bool>> {
        Ok(metadata::brokers()?.into_iter().map(|broker| (broker.id, broker.alive)).collect())
    }

    fn replica_counts(&self) -> Result<BTreeMap<BrokerId, u32>> {
        let mut counts = BTreeMap::new();
        metadata::all()?
            .columns()
            .replicas
            .iter()
            .for_each(|broker| *counts.entry(*broker).or_default() += 1);
        Ok(counts)
    }

    fn partitions(&self, ids: &[&PartitionId]) -> Result<Vec<Option<Partition>>> {
        let ids = owned(ids);
        let layout = metadata::of_partitions(&ids)?;
        let mut logs = vec![Vec::new(); layout.len()];
        for log in unless_unknown(metadata::logs(&ids))? {
            if let Some(partition) = layout.partition(&log.partition) {
                let log = Log { broker: log.broker, dir: log.dir, bytes: log.size_bytes, future: log.future };
                logs[partition.index()].push(log);
            }
        }
        let replica = |(&broker, flags): (&BrokerId, &u8)| Replica {
            broker,
            in_sync: flags & Columns::IN_SYNC != 0,
            adding: flags & Columns::ADDING != 0,
            removing: flags & Columns::REMOVING != 0,
        };
        let read = |id| {
            layout.partition(id).map(|partition| Partition {
                topic_id: partition.topic().id().unwrap_or_default().to_owned(),
                leader: partition.leader(),
                replicas: partition.replicas().iter().zip(partition.replica_flags()).map(replica).collect(),
                bytes_in_per_sec: partition.bytes_in_per_sec(),
                logs: std::mem::take(&mut logs[partition.index()]),
            })
        };
        Ok(ids.iter().map(read).collect())
    }

    fn topic_sizes(&self, topic: &str) -> Result<Vec<Option<u64>>> {
        let layout = metadata::of_topics(&[topic])?;
        layout.partitions().map(|partition| unless_unknown(partition.size_bytes())).collect()
    }

    fn lagging(&self) -> Result<Vec<Lag>> {
        let layout = metadata::out_of_sync()?;
        // A retired broker keeps its partitions of the probe's topic.
        let partitions = layout.partitions().filter(|it| it.topic().name() != metrics::PROBE_TOPIC);
        let lags = partitions.map(|partition| Lag {
            leader: partition.leader(),
            behind: partition.lagging().collect(),
            moving: partition.is_moving(),
        });
        Ok(lags.collect())
    }

    fn produce_latency_ms(&self) -> Result<BTreeMap<BrokerId, f64>> {
        Ok(metrics::produce_latency()?.into_iter().map(|latency| (latency.broker, latency.ms)).collect())
    }

    fn spare_capacity(&self) -> BTreeMap<BrokerId, u64> {
        let mut spare = BTreeMap::new();
        for region in metadata::regions() {
            let Some(capacity) = region.broker_capacity_bytes_per_sec else { continue };
            spare.extend(region.brokers.iter().map(|broker| (*broker, capacity)));
        }
        if !spare.is_empty() {
            for reading in metrics::latest("broker.bytes_in_per_sec").unwrap_or_default() {
                if let Some(left) = reading.subject.parse().ok().and_then(|broker| spare.get_mut(&broker)) {
                    *left = left.saturating_sub(reading.value as u64);
                }
            }
        }
        spare
    }

    fn check(&self, targets: &[Target], resize: bool) -> Result<Refusals> {
        reassign::check(&owned_targets(targets), resize).map(by_partition)
    }

    fn start(&self, targets: &[Target], resize: bool) -> Result<Refusals> {
        reassign::start(&owned_targets(targets), resize).map(by_partition)
    }

    fn cancel(&self, partitions: &[&PartitionId]) -> Result<Refusals> {
        reassign::cancel(&owned(partitions)).map(by_partition)
    }

    fn in_flight(&self) -> BTreeMap<PartitionId, Vec<BrokerId>> {
        reassign::in_flight().into_iter().map(|one| (one.partition, one.target)).collect()
    }

    fn set_log_dir(&self, partition: &PartitionId, broker: BrokerId, dir: &str) -> Result<()> {
        reassign::set_log_dir(partition, broker, dir)
    }

    fn elect(&self, partitions: &[&PartitionId]) -> Result<Refusals> {
        elect::preferred(&owned(partitions)).map(by_partition)
    }

    fn rates(&self) -> BTreeMap<BrokerId, u64> {
        throttle::rates()
    }

    fn set_rates(&self, rates: &[(BrokerId, u64)], reason: &str) -> Result<()> {
        throttle::set(rates.iter().copied(), reason)
    }

    fn clear_rates(&self, brokers: &[BrokerId]) -> Result<()> {
        throttle::clear(brokers)
    }

    fn is_tiered(&self, topic: &str) -> Result<bool> {
        const KEY: &str = "remote.storage.enable";
        let configs = configs::get(configs::Resource::Topic(topic), &[KEY])?;
        Ok(configs.value(KEY).is_some_and(|on| on.eq_ignore_ascii_case("true")))
    }

    fn estimate_trim(&self, topic: &str, limit: RetentionLimit) -> Result<Option<u64>> {
        retention::estimate(topic, limit)
    }

    fn lower_retention(&self, topic: &str, limit: RetentionLimit, for_ms: u64) -> Result<bool> {
        retention::lower(topic, limit, Duration::from_millis(for_ms))
    }

    fn restore_retention(&self, topic: &str) -> Result<()> {
        retention::restore(topic)
    }
}

fn owned(ids: &[&PartitionId]) -> Vec<PartitionId> {
    ids.iter().copied().cloned().collect()
}

fn owned_targets(targets: &[Target]) -> Vec<reassign::Target> {
    targets.iter().map(|&(id, replicas)| reassign::Target::new(id.clone(), replicas)).collect()
}

fn by_partition(refusals: Vec<Refusal>) -> Refusals {
    refusals.into_iter().map(|refusal| (refusal.partition, refusal.error)).collect()
}

/// A snapshot may have no sizes, and a move needs none.
fn unless_unknown<T: Default>(result: Result<T>) -> Result<T> {
    result.or_else(|error| if error.code == Code::Unknown { Ok(T::default()) } else { Err(error) })
}
