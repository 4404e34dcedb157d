//! The simulated cluster, through its public face. The contract suite compares it with real Kafka.

mod availability;
mod copying;
mod dirs;
mod fuzzed;
mod partitions;
mod records;
mod snapshots;
mod visibility;

use std::sync::Arc;

use chrono::TimeDelta;
use kastellan_model::{
    BrokerId, Clock, Cluster, ClusterResult, ClusterWriter, ConfigChange, ConfigResource, Partition,
    PartitionId, Replicas, Scope, Timestamp, VirtualClock,
};
use kastellan_sim::{Sim, Snapshot};
use serde_json::{Value, json};

const MB: u64 = 1_000_000;

struct Bench {
    sim: Sim,
    clock: Arc<VirtualClock>,
}

/// Five brokers with 10 GB each, and topic `t` with these partitions.
fn bench(partitions: Value) -> Bench {
    let brokers: Vec<_> = (1..=5).map(|id| json!({"id": id, "disk_bytes": 10_000 * MB})).collect();
    bench_of(json!({"brokers": brokers, "topics": [{"name": "t", "partitions": partitions}]}))
}

fn bench_of(snapshot: Value) -> Bench {
    let clock = Arc::new(VirtualClock::new(Timestamp::UNIX_EPOCH + TimeDelta::days(20_000)));
    Bench { sim: Sim::new(Snapshot::parse(snapshot.to_string().as_bytes()).unwrap(), clock.clone()), clock }
}

fn t(partition: i32) -> PartitionId {
    PartitionId::new("t", partition)
}

fn ids(brokers: &[i32]) -> Replicas {
    brokers.iter().copied().map(BrokerId).collect()
}

impl Bench {
    fn wait(&self, seconds: f64) {
        self.clock.set(self.clock.now() + TimeDelta::milliseconds((seconds * 1e3).round() as i64));
    }

    fn happen(&self, event: Value) {
        self.sim.apply(&serde_json::from_value(event).unwrap()).unwrap();
    }

    async fn get(&self, partition: i32) -> Partition {
        self.sim
            .metadata(Scope::Partitions(&[t(partition)]))
            .await
            .unwrap()
            .partition(&t(partition))
            .unwrap()
            .clone()
    }

    async fn start(&self, partition: i32, target: &[i32]) -> ClusterResult<()> {
        self.sim.reassign(&[(t(partition), ids(target))]).await.unwrap().remove(0)
    }

    async fn set(&self, resource: ConfigResource, key: &str, value: &str) -> ClusterResult<()> {
        let values = [(key.to_owned(), Some(value.to_owned()))].into();
        self.sim.alter_configs(&[ConfigChange { resource, values }]).await.unwrap().remove(0)
    }

    async fn set_topic(&self, key: &str, value: &str) {
        self.set(ConfigResource::Topic("t".into()), key, value).await.unwrap();
    }

    async fn set_rate(&self, broker: i32, key: &str, bytes_per_sec: u64) {
        self.set(ConfigResource::Broker(BrokerId(broker)), key, &bytes_per_sec.to_string()).await.unwrap();
    }

    async fn size_on(&self, partition: i32, broker: i32) -> u64 {
        self.sim.storage(Scope::All).await.unwrap().size_on(&t(partition), BrokerId(broker)).unwrap()
    }

    /// The same cluster again, from a capture and from its own snapshot.
    async fn copies(&self) -> [Bench; 2] {
        let captured = Snapshot::capture(&self.sim, &self.sim).await.unwrap();
        [captured, self.sim.snapshot()].map(|snapshot| bench_of(serde_json::to_value(snapshot).unwrap()))
    }

    /// Checks that each copy gives the answers that this cluster does.
    async fn assert_reads_back(&self) {
        let answers = async |sim: &Sim| {
            let quorum = sim.quorum().await.map_err(|error| std::mem::discriminant(&error));
            (sim.metadata(Scope::All).await, sim.storage(Scope::All).await, sim.groups().await, quorum)
        };
        for copy in self.copies().await {
            assert_eq!(answers(&copy.sim).await, answers(&self.sim).await);
        }
    }

    async fn disk_used(&self, broker: i32) -> u64 {
        self.sim.storage(Scope::Nothing).await.unwrap().disks()[&BrokerId(broker)].used_bytes
    }
}
