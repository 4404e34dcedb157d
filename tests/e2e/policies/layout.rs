//! Writes the snapshot that a test starts from.

use kastellan_sim::Snapshot;
use kastellan_tests::MB;
use serde_json::{Value, json};

/// How much of each partition was written in the last hour.
pub const RECENT: u64 = 10 * MB;
const RECORD_BYTES: u64 = 1_000;

/// Brokers 1 to 6, each with the log directories `/a` and `/b`. Every replica is in `/a`.
#[derive(Clone)]
pub struct Layout(pub Value);

impl Layout {
    /// With one topic `a` on brokers 1 and 2, whose partitions have these sizes in MB.
    pub fn new(sizes_mb: &[u64]) -> Self {
        let broker = |id| json!({ "id": id, "log_dirs": [{ "path": "/a" }, { "path": "/b" }] });
        let brokers: Vec<_> = (1..=6).map(broker).collect();
        let empty = json!({ "brokers": brokers, "topics": [], "groups": [], "quotas": [] });
        Self(empty).and("a", &[1, 2], sizes_mb)
    }

    pub fn and(mut self, name: &str, replicas: &[i32], sizes_mb: &[u64]) -> Self {
        let partition = |(number, size_mb): (usize, &u64)| {
            let recent = RECENT.min(size_mb * MB);
            let records = [(size_mb * MB - recent, 7_200_000), (recent, 0)].map(
                |(bytes, age_ms)| json!({ "count": bytes / RECORD_BYTES, "bytes": RECORD_BYTES, "age_ms": age_ms }),
            );
            json!({ "partition": number, "replicas": replicas, "records": records })
        };
        let partitions: Vec<_> = sizes_mb.iter().enumerate().map(partition).collect();
        let topic = json!({ "name": name, "id": format!("id-of-{name}"), "partitions": partitions });
        self.0["topics"].as_array_mut().unwrap().push(topic);
        self
    }

    /// Sets a key of one partition.
    pub fn with(mut self, topic: &str, partition: usize, key: &str, value: Value) -> Self {
        self.topic(topic)["partitions"][partition][key] = value;
        self
    }

    pub fn dead(mut self, broker: usize) -> Self {
        self.0["brokers"][broker - 1]["alive"] = false.into();
        self
    }

    /// Makes topic `a` tiered. The brokers first look at its local retention after this long.
    pub fn tiered(mut self, first_check_secs: u64) -> Self {
        self.topic("a")["configs"] = json!({ "remote.storage.enable": true, "segment.bytes": MB });
        self.0["broker_defaults"] = json!({ "log.retention.check.interval.ms": first_check_secs * 2_000 });
        self
    }

    /// Sends each partition of these topics to the given replicas.
    pub fn plan(&self, targets: &[(&str, &[i32])]) -> Value {
        let mut entries = Vec::new();
        for (name, replicas) in targets {
            let topic = self.0["topics"].as_array().unwrap().iter().find(|it| it["name"] == *name).unwrap();
            let numbers = 0..topic["partitions"].as_array().unwrap().len();
            entries.extend(numbers.map(|at| json!({ "topic": name, "partition": at, "replicas": replicas })));
        }
        json!({ "version": 1, "partitions": entries })
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::parse(self.0.to_string().as_bytes()).unwrap()
    }

    fn topic(&mut self, name: &str) -> &mut Value {
        self.0["topics"].as_array_mut().unwrap().iter_mut().find(|it| it["name"] == name).unwrap()
    }
}
