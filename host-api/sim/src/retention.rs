//! What adds records to a log and takes them away: producers, DeleteRecords and retention.

use kastellan_model::{
    Batch, ClusterError, ClusterResult, ConfigResource, Configs, PartitionId, Replicas, TopicName, keys,
};

use crate::configs::is_on;
use crate::logs::{Limits, Log};
use crate::snapshot;
use crate::state::{Seconds, State, Timer};

const DEFAULT_SEGMENT_BYTES: i64 = 1 << 30;
const CHECK_INTERVAL_KEY: &str = "log.retention.check.interval.ms";
const DEFAULT_CHECK_INTERVAL_MS: i64 = 300_000;

fn deletes(configs: &Configs) -> bool {
    configs.value(keys::CLEANUP_POLICY).is_none_or(|policy| policy.contains("delete"))
}

fn limits(configs: &Configs, bytes: &str, ms: &str) -> Limits {
    let limit = |key| configs.number(key).filter(|&limit| limit >= 0).map(|limit| limit as f64);
    Limits { bytes: limit(bytes), age: limit(ms).map(|ms| ms / 1e3) }
}

impl State {
    /// A log that its leader serves to Kastellan, with its start and end.
    pub fn served_log(&self, id: &PartitionId) -> ClusterResult<(&Log, i64, i64)> {
        let (topic, at) = self.find(id)?;
        self.check_visible(&id.topic)?;
        if topic.layout.partitions[at].leader.is_none() {
            return Err(ClusterError::Unreachable(format!("{id} has no leader")));
        }
        let log = &topic.logs[at];
        let span = log.start_offset(self.now).zip(log.end_offset(self.now));
        let (start, end) =
            span.ok_or_else(|| ClusterError::Unknown(format!("the snapshot lacks the offsets of {id}")))?;
        Ok((log, start, end))
    }

    pub fn batches(&self, id: &PartitionId, from: i64, max_bytes: u32) -> ClusterResult<Vec<Batch>> {
        let (log, start, end) = self.served_log(id)?;
        if !(start..=end).contains(&from) {
            let cause = format!("cannot read {id} from offset {from}: its log goes from {start} to {end}");
            return Err(ClusterError::Refused(cause));
        }
        let batches = log.batches(from, max_bytes, self.now);
        batches.ok_or_else(|| ClusterError::Unknown(format!("the snapshot lacks the size of {id}")))
    }

    /// The replicas keep their size until a retention check finds whole segments below the new start.
    pub fn delete_records(&mut self, id: &PartitionId, offset: i64) -> ClusterResult<()> {
        let (_, _, end) = self.served_log(id)?;
        let refuse = |cause: String| {
            Err(ClusterError::Refused(format!("cannot delete the records of {id} below {offset}: {cause}")))
        };
        if self.topic(&id.topic)?.layout.internal {
            return refuse("the topic is internal".to_owned());
        }
        if !deletes(&self.configs(&ConfigResource::Topic(id.topic.clone()), &[]).unwrap_or_default()) {
            return refuse(format!("the topic's {} lacks delete", keys::CLEANUP_POLICY));
        }
        if offset > end {
            return refuse(format!("its high watermark is {end}"));
        }
        let now = self.now;
        let log = self.log_mut(id)?;
        log.delete_below(offset);
        let deleted = log.disk_bytes() - log.bytes_to_copy(now);
        let serial = self.topic(&id.topic)?.serial;
        for broker in self.partition(id)?.replicas.clone() {
            // A copy that has not reached the new start throws away what it has, and begins there.
            let skipped = deleted - self.lacking_bytes(id, broker);
            if self.copying.replica(serial, id.partition, broker).is_some_and(|it| it.copied_bytes < skipped)
            {
                self.resize_replica(id, broker, -skipped);
                self.lacking.insert((id.clone(), broker), deleted);
            }
        }
        self.schedule_retention(&id.topic, now);
        Ok(())
    }

    pub fn write_records(&mut self, id: &PartitionId, records: &snapshot::Records) -> ClusterResult<()> {
        let refuse = |cause: &str| ClusterError::Refused(format!("cannot write to {id}: {cause}"));
        records.check().map_err(|cause| refuse(&cause))?;
        let (topic, at) = self.find(id)?;
        let (partition, now) = (&topic.layout.partitions[at], self.now);
        if topic.logs[at].end_offset(now).is_none() {
            return Err(refuse("the snapshot lacks its offsets"));
        }
        if !self.takes_writes(topic, partition) {
            return Err(refuse("too few of its replicas are in sync"));
        }
        let replicas: Replicas = partition.replicas.clone();
        let bytes = self.log_mut(id)?.append(records, now);
        replicas.iter().for_each(|&broker| self.resize_replica(id, broker, bytes));
        for broker in replicas {
            if let Some(volume) = self.dir_of(id, broker).map(|dir| self.dirs[dir].volume)
                && self.volumes[volume].room() < 0.0
            {
                self.fail_volume(volume);
            }
        }
        self.schedule_retention(&id.topic, now);
        Ok(())
    }

    /// Brokers look at retention only now and then. Only the checks that can find something are played: the
    /// first after anything changes, and the first after a record expires.
    pub fn schedule_retention(&mut self, topic: &TopicName, after: Seconds) {
        let live = self.nodes.iter().find(|node| node.broker.alive);
        let configs = live.and_then(|node| {
            self.configs(&ConfigResource::Broker(node.broker.id), &[CHECK_INTERVAL_KEY]).ok()
        });
        let interval_ms = configs.and_then(|configs| configs.number(CHECK_INTERVAL_KEY));
        let interval = interval_ms.unwrap_or(DEFAULT_CHECK_INTERVAL_MS).max(1) as f64 / 1e3;
        // Nothing tells where a real broker is in its interval, so the first check is halfway through one.
        let checks_done = (after / interval + 0.5).floor();
        let due = ((checks_done + 0.5) * interval).max(self.now + 1e-3);
        self.set_timer(due, Timer::Retention(topic.clone()));
    }

    pub fn enforce_retention(&mut self, name: &TopicName) {
        let Some(configs) = self.configs(&ConfigResource::Topic(name.clone()), &[]).ok().filter(deletes)
        else {
            return;
        };
        let whole = limits(&configs, keys::RETENTION_BYTES, keys::RETENTION_MS);
        let local = is_on(configs.value(keys::REMOTE_STORAGE))
            .then(|| limits(&configs, keys::LOCAL_RETENTION_BYTES, keys::LOCAL_RETENTION_MS));
        let segment_bytes =
            configs.number(keys::SEGMENT_BYTES).unwrap_or(DEFAULT_SEGMENT_BYTES).max(1) as f64;
        let now = self.now;
        let Some(topic) = self.topics.get_mut(name) else { return };
        let freed: Vec<f64> =
            topic.logs.iter_mut().map(|log| log.trim(whole, local, segment_bytes, now)).collect();
        let ages = whole.age.into_iter().chain(local.and_then(|local| local.age));
        let expiries =
            ages.flat_map(|age| topic.logs.iter().filter_map(move |log| log.next_expiry(age, now)));
        let (next_expiry, layout) = (expiries.reduce(f64::min), topic.layout.clone());
        for (partition, bytes) in layout.partitions.iter().zip(freed).filter(|&(_, bytes)| bytes > 0.0) {
            let id = PartitionId::new(name.clone(), partition.index);
            for &broker in &partition.replicas {
                // A replica that was made after a deletion never had the oldest bytes.
                let lacked = self.lacking.remove(&(id.clone(), broker)).unwrap_or(0.0);
                if lacked > bytes {
                    self.lacking.insert((id.clone(), broker), lacked - bytes);
                } else {
                    self.resize_replica(&id, broker, lacked - bytes);
                }
            }
        }
        if let Some(expiry) = next_expiry {
            self.schedule_retention(name, expiry);
        }
    }
}
