//! Reading, capturing and writing snapshots.

use kastellan_model::{ClusterError, Metrics, OffsetSpec};

use crate::*;

fn fault(partitions: Value) -> String {
    let snapshot = json!({"brokers": [{"id": 1}], "topics": [{"name": "t", "partitions": partitions}]});
    Snapshot::parse(snapshot.to_string().as_bytes()).unwrap_err().to_string()
}

#[test]
fn faults_are_named_with_their_place() {
    let good = json!({"partition": 0, "replicas": [1]});
    assert_eq!(fault(json!([good, good])), "topics[0].partitions[1] (t-0): it is listed twice");
    assert_eq!(
        fault(json!([{"partition": 3, "replicas": [1], "leader": 2}])),
        "topics[0].partitions[0] (t-3): leader 2 is not one of its replicas [1]"
    );
    assert!(fault(json!([{"partition": 0, "replicas": [1, 1]}])).ends_with("replicas names broker 1 twice"));
    assert!(fault(json!([{"partition": 0}])).contains("replicas"));
}

#[tokio::test]
async fn what_a_snapshot_lacks_is_unknown() {
    let bench = bench(json!([{"partition": 0, "replicas": [9, 1]}]));
    let partition = bench.get(0).await;
    assert_eq!((partition.leader, partition.isr), (Some(BrokerId(1)), ids(&[1])));
    assert_eq!(bench.sim.storage(Scope::All).await.unwrap().size(&t(0)), None);
    assert!(bench.sim.offsets(Scope::All, OffsetSpec::Latest).await.unwrap().is_empty());
    assert!(bench.sim.partition_bytes_in("t").is_empty());
    assert!(matches!(bench.sim.groups().await, Err(ClusterError::Unknown(_))));
    assert!(matches!(bench.sim.quotas().await, Err(ClusterError::Unknown(_))));
}

#[tokio::test]
async fn a_series_with_no_start_ends_now() {
    let series = json!({"metric": "m", "subject": "1", "values": [1, null, 3]});
    let bench = bench_of(json!({"brokers": [{"id": 1}], "metrics": [series]}));
    assert_eq!(bench.sim.latest("m").await.unwrap()[0].value, 3.0);
    let since = bench.clock.now() - TimeDelta::seconds(90);
    let history = bench.sim.history("m", &[], since).await.unwrap().remove(0);
    assert_eq!(history.start, bench.clock.now() - TimeDelta::minutes(1));
    assert_eq!(format!("{:?}", history.values), "[NaN, 3.0]");
}

#[tokio::test]
async fn a_capture_in_mid_move_has_no_secrets_and_carries_on_from_where_it_was() {
    let first = bench_of(json!({
        "brokers": [{"id": 1, "static_configs": {"plugin.password": "hunter2", "num.io.threads": 8}}, {"id": 2}],
        "topics": [{"name": "t", "partitions": [{"partition": 0, "replicas": [1], "size_bytes": 1_000 * MB}]}]}));
    first.start(0, &[2]).await.unwrap();
    first.wait(3.5);
    let captured = serde_json::to_value(Snapshot::capture(&first.sim, &first.sim).await.unwrap()).unwrap();
    assert_eq!(captured["brokers"][0]["static_configs"], json!({"num.io.threads": "8"}));

    for snapshot in [captured, serde_json::to_value(first.sim.snapshot()).unwrap()] {
        let second = bench_of(snapshot);
        assert_eq!(second.size_on(0, 2).await, 600 * MB);
        second.wait(2.0);
        assert_eq!(second.get(0).await.replicas, ids(&[2]));
    }
}
