//! A snapshot that is accepted can be simulated, whatever its figures.

use super::*;

const SNAPSHOT: &str = r#"{"taken_at": "2026-01-05T00:00:00Z",
"cluster_configs": {"leader.replication.throttled.rate": 5000},
"brokers": [{"id": 1, "disk_bytes": 9000, "disk_used_bytes": 800}, {"id": 3, "configs": {"follower.replication.throttled.rate": 100}},
  {"id": 2, "log_dirs": [{"path": "/a", "total_bytes": 9000, "used_bytes": 700}, {"path": "/b"}]}],
"topics": [{"name": "t", "configs": {"retention.ms": 1000, "retention.bytes": 500, "segment.bytes": 100,
    "min.insync.replicas": 1, "follower.replication.throttled.replicas": "0:3, 1:3"}, "partitions": [
  {"partition": 0, "replicas": [3, 1, 2], "adding": [3], "removing": [1], "leader_epoch": 4, "size_bytes": 600, "bytes_in_per_sec": 5,
   "start_offset": 10, "end_offset": 70, "logs": [{"broker": 2, "dir": "/a", "size_bytes": 50, "future_dir": "/b", "future_bytes": 9}]},
  {"partition": 1, "replicas": [1, 2], "isr": [1], "records": [{"count": 5, "bytes": 10, "age_ms": 6}, {"count": 1, "marker": true}]}]}],
"groups": [{"id": "g", "members": 2, "committed": [{"topic": "t", "partition": 0, "offset": 20}]}],
"metrics": [{"metric": "broker.bytes_in_per_sec", "subject": "1", "step_ms": 60000, "values": [5, null]}]}"#;

#[test]
fn a_fuzzed_snapshot_is_refused_or_simulated() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    Snapshot::parse(SNAPSHOT.as_bytes()).unwrap();
    kastellan_fuzz::bytes(&[SNAPSHOT], |bytes| {
        let Ok(snapshot) = Snapshot::parse(bytes) else { return };
        let bench = bench_of(json!(snapshot));
        for seconds in [0.0, 1.0, 3_600.0] {
            bench.wait(seconds);
            runtime.block_on(bench.sim.metadata(Scope::All)).unwrap();
            runtime.block_on(bench.sim.storage(Scope::All)).unwrap();
        }
    });
}
