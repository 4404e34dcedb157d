//! Throttles, disks, log directories and retention.

use kastellan_model::{OffsetSpec, keys};

use crate::*;

fn two_partitions(bytes_in_per_sec: u64) -> Bench {
    let partition = |at| json!({"partition": at, "replicas": [1, 2], "size_bytes": 2_000 * MB, "bytes_in_per_sec": bytes_in_per_sec});
    bench(json!([partition(0), partition(1)]))
}

#[tokio::test]
async fn a_throttle_needs_both_a_rate_and_a_list_and_delivers_nine_tenths() {
    let bench = two_partitions(0);
    bench.set_rate(3, keys::FOLLOWER_RATE, 10 * MB).await;
    bench.start(0, &[1, 3]).await.unwrap();
    bench.wait(1.5);
    assert_eq!(bench.size_on(0, 3).await, 200 * MB);
    bench.set_topic(keys::FOLLOWER_REPLICAS, "0:3").await;
    bench.wait(10.0);
    assert_eq!(bench.size_on(0, 3).await, 290 * MB);
    bench.happen(json!({"event": "throttles-wiped"}));
    bench.wait(1.0);
    assert_eq!(bench.size_on(0, 3).await, 490 * MB);
}

#[tokio::test]
async fn a_leaders_budget_is_shared_and_what_one_copy_cannot_use_goes_to_the_other() {
    let bench = two_partitions(0);
    bench.set_topic(keys::LEADER_REPLICAS, "*").await;
    bench.set_topic(keys::FOLLOWER_REPLICAS, "*").await;
    bench.set_rate(1, keys::LEADER_RATE, 10 * MB).await;
    bench.set_rate(3, keys::FOLLOWER_RATE, 2 * MB).await;
    bench.start(0, &[1, 3]).await.unwrap();
    bench.start(1, &[1, 4]).await.unwrap();
    bench.wait(10.5);
    assert_eq!((bench.size_on(0, 3).await, bench.size_on(1, 4).await), (18 * MB, 72 * MB));
}

#[tokio::test]
async fn listed_partitions_own_traffic_eats_the_budget() {
    let bench = two_partitions(MB);
    bench.set_rate(1, keys::LEADER_RATE, 10 * MB).await;
    bench.set_topic(keys::LEADER_REPLICAS, "0:1").await;
    bench.start(0, &[1, 3]).await.unwrap();
    bench.wait(10.5);
    // Of 9 MB/s, one goes to the follower in sync and one to keeping up.
    assert_eq!(bench.size_on(0, 3).await, 70 * MB);
    bench.set_topic(keys::LEADER_REPLICAS, "*").await;
    bench.wait(10.0);
    assert_eq!(bench.size_on(0, 3).await, 130 * MB);
    bench.happen(json!({"event": "traffic-changes", "topic": "t", "bytes_in_per_sec": 3 * MB}));
    bench.wait(1e6);
    assert_eq!(bench.size_on(0, 3).await, 130 * MB);
}

#[tokio::test]
async fn how_often_the_cluster_is_read_changes_nothing() {
    let mut ends = Vec::new();
    for reads in [1, 1_000] {
        let partition = |at: u64| json!({"partition": at, "replicas": [1, 2], "size_bytes": (at + 1) * 100 * MB, "bytes_in_per_sec": 1e5});
        let bench = bench((0..4).map(partition).collect());
        bench.set_topic(keys::LEADER_REPLICAS, "*").await;
        bench.set_rate(1, keys::LEADER_RATE, 10 * MB).await;
        for partition in 0..4 {
            bench.start(partition, &[3, 2]).await.unwrap();
        }
        for _ in 0..reads {
            bench.wait(100.0 / f64::from(reads));
            bench.get(0).await;
        }
        ends.push(bench.size_on(3, 3).await);
    }
    assert!(ends[0] < 400 * MB && ends[0].abs_diff(ends[1]) <= 1, "{ends:?}");
}

#[tokio::test]
async fn a_broker_dies_when_its_disk_fills() {
    let bench = bench(json!([{"partition": 0, "replicas": [1], "size_bytes": 6_000 * MB},
                             {"partition": 1, "replicas": [2], "size_bytes": 6_000 * MB}]));
    bench.start(0, &[2]).await.unwrap();
    bench.wait(20.4);
    assert!(bench.sim.metadata(Scope::Nothing).await.unwrap().is_alive(BrokerId(2)));
    bench.wait(0.2);
    assert_eq!((bench.get(1).await.leader, bench.get(0).await.is_moving()), (None, true));
}

#[tokio::test]
async fn a_replica_moves_between_directories_as_a_future_log() {
    let bench = bench_of(json!({"brokers": [{"id": 1, "log_dirs": [{"path": "/a"}, {"path": "/b"}]}],
        "topics": [{"name": "t", "partitions": [{"partition": 0, "replicas": [1], "size_bytes": 90 * MB}]}]}));
    bench.set_rate(1, keys::LOG_DIR_RATE, 10 * MB).await;
    assert!(bench.sim.set_log_dir(&t(0), BrokerId(1), "/c").await.is_err());
    bench.sim.set_log_dir(&t(0), BrokerId(1), "/b").await.unwrap();
    let logs = async || {
        let storage = bench.sim.storage(Scope::All).await.unwrap();
        storage.logs(&t(0)).iter().map(|log| (log.dir, log.bytes / MB, log.future)).collect::<Vec<_>>()
    };
    bench.wait(5.5);
    assert_eq!(logs().await, [(0, 90, false), (1, 45, true)]);
    bench.wait(5.0);
    assert_eq!(logs().await, [(1, 90, false)]);
}

#[tokio::test]
async fn retention_drops_whole_segments_at_the_next_check_and_spares_compacted_topics() {
    for (policy, size_left, start) in [("delete", 400 * MB, 600), ("compact", 1_000 * MB, 0)] {
        let bench =
            bench(json!([{"partition": 0, "replicas": [1], "size_bytes": 1_000 * MB, "end_offset": 1_000}]));
        bench.set_topic(keys::CLEANUP_POLICY, policy).await;
        bench.set_topic(keys::SEGMENT_BYTES, &(300 * MB).to_string()).await;
        bench.set_topic(keys::RETENTION_BYTES, &(150 * MB).to_string()).await;
        assert_eq!(bench.size_on(0, 1).await, 1_000 * MB);
        bench.wait(300.0);
        assert_eq!((bench.size_on(0, 1).await, bench.disk_used(1).await), (size_left, size_left));
        assert_eq!(bench.sim.offsets(Scope::All, OffsetSpec::Earliest).await.unwrap()[&t(0)], start);
    }
}

#[tokio::test]
async fn time_retention_needs_to_know_the_records_age() {
    let bench =
        bench(json!([{"partition": 0, "replicas": [1], "size_bytes": 1_000 * MB, "bytes_in_per_sec": MB},
                             {"partition": 1, "replicas": [1], "size_bytes": 1_000 * MB}]));
    bench.set_topic(keys::SEGMENT_BYTES, &(100 * MB).to_string()).await;
    bench.set_topic(keys::RETENTION_MS, "250000").await;
    bench.wait(300.0);
    assert_eq!((bench.size_on(0, 1).await, bench.size_on(1, 1).await), (300 * MB, 1_000 * MB));
}
