//! Log directories: placement, failures and cordons.

use crate::*;

/// Broker 2 has one log on a small volume and two on a large one. Broker 1 has t-0.
fn two_volumes() -> Bench {
    let held = |at, dir| json!({"partition": at, "replicas": [2, 3], "size_bytes": MB, "logs": [{"broker": 2, "dir": dir}]});
    let dirs =
        json!([{"path": "/big", "total_bytes": 9_000 * MB}, {"path": "/small", "total_bytes": 100 * MB}]);
    bench_of(json!({"brokers": [{"id": 1}, {"id": 2, "log_dirs": dirs}, {"id": 3}],
        "topics": [{"name": "t", "partitions": [{"partition": 0, "replicas": [1], "size_bytes": 500 * MB},
            held(1, "/small"), held(2, "/big"), held(3, "/big")]}]}))
}

impl Bench {
    /// The directories of broker 2 that have the partition.
    async fn dirs_with(&self, partition: i32) -> Vec<String> {
        let storage = self.sim.storage(Scope::All).await.unwrap();
        let logs = storage.logs(&t(partition)).iter().filter(|log| log.broker == BrokerId(2));
        logs.map(|log| storage.dirs[log.dir as usize].path.clone()).collect()
    }

    async fn cordon(&self, paths: &str) -> ClusterResult<()> {
        self.set(ConfigResource::Broker(BrokerId(2)), "cordoned.log.dirs", paths).await
    }
}

#[tokio::test]
async fn a_new_replica_fills_the_directory_with_the_fewest_logs_and_only_that_one_fails() {
    let bench = two_volumes();
    bench.start(0, &[2]).await.unwrap();
    assert_eq!(bench.dirs_with(0).await, ["/small"]);
    bench.wait(100.0);
    let (lost, spared) = (bench.get(1).await, bench.get(2).await);
    assert_eq!((lost.offline, lost.isr, lost.leader), (ids(&[2]), ids(&[3]), Some(BrokerId(3))));
    assert_eq!((spared.offline, spared.leader), (ids(&[]), Some(BrokerId(2))));
    assert!(bench.get(0).await.is_moving() && bench.dirs_with(1).await.is_empty());
    bench.assert_reads_back().await;
}

#[tokio::test]
async fn a_directory_that_is_named_first_gets_the_replica() {
    let bench = two_volumes();
    bench.sim.set_log_dir(&t(0), BrokerId(2), "/big").await.unwrap();
    bench.start(0, &[2]).await.unwrap();
    bench.wait(100.0);
    assert_eq!((bench.get(0).await.replicas, bench.dirs_with(0).await), (ids(&[2]), vec!["/big".to_owned()]));
}

#[tokio::test]
async fn a_repaired_directorys_replicas_catch_up_and_the_last_failure_kills_the_broker() {
    let bench = two_volumes();
    let event = |event, dir| bench.happen(json!({"event": event, "broker": 2, "dir": dir}));
    event("log-dir-fails", "/big");
    assert!(bench.sim.set_log_dir(&t(2), BrokerId(2), "/small").await.is_err());
    for copy in bench.copies().await {
        copy.happen(json!({"event": "log-dir-recovers", "broker": 2, "dir": "/big"}));
        copy.wait(2.0);
        assert_eq!((copy.get(2).await.isr, copy.dirs_with(2).await), (ids(&[3, 2]), vec!["/big".to_owned()]));
    }
    event("log-dir-fails", "/small");
    assert!(!bench.sim.metadata(Scope::Nothing).await.unwrap().is_alive(BrokerId(2)));
}

#[tokio::test]
async fn a_cordoned_directory_gets_nothing_and_a_cordoned_broker_may_only_be_left() {
    let bench = two_volumes();
    assert!(bench.cordon("/elsewhere").await.is_err());
    bench.cordon("/small").await.unwrap();
    assert!(bench.sim.set_log_dir(&t(2), BrokerId(2), "/small").await.is_err());
    bench.start(0, &[2]).await.unwrap();
    assert_eq!(bench.dirs_with(0).await, ["/big"]);
    bench.assert_reads_back().await;

    bench.cordon("*").await.unwrap();
    assert!(bench.start(1, &[3, 2]).await.is_err());
    assert_eq!(bench.start(1, &[3, 1]).await, Ok(()));

    let by_config = bench_of(json!({"brokers": [{"id": 1, "configs": {"cordoned.log.dirs": "*"}}]}));
    assert!(by_config.sim.storage(Scope::Nothing).await.unwrap().is_cordoned(BrokerId(1)));
}

#[tokio::test]
async fn a_move_between_directories_is_captured_and_is_cancelled_by_naming_the_current_one() {
    let bench = two_volumes();
    bench.sim.set_log_dir(&t(1), BrokerId(2), "/big").await.unwrap();
    bench.wait(0.502);
    assert_eq!(bench.dirs_with(1).await, ["/small", "/big"]);
    bench.assert_reads_back().await;
    bench.sim.set_log_dir(&t(1), BrokerId(2), "/small").await.unwrap();
    bench.wait(10.0);
    assert_eq!((bench.dirs_with(1).await, bench.disk_used(2).await), (vec!["/small".to_owned()], 3 * MB));
}
