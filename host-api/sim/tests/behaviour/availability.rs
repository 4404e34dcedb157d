//! The minimum ISR, eligible leader replicas, and the controllers.

use kastellan_model::{ClusterError, OffsetSpec, keys};

use crate::*;

fn with_min_isr(min: u32, partition: Value) -> Bench {
    let brokers: Vec<_> = (1..=4).map(|id| json!({"id": id})).collect();
    bench_of(json!({"brokers": brokers, "elr": true, "cluster_configs": {"min.insync.replicas": min},
        "topics": [{"name": "t", "partitions": [partition]}]}))
}

fn dies(broker: i32) -> Value {
    json!({"event": "broker-dies", "broker": broker})
}

fn returns(broker: i32) -> Value {
    json!({"event": "broker-returns", "broker": broker})
}

#[tokio::test]
async fn a_lone_replica_refuses_writes_while_it_is_copied_unless_the_minimum_is_lowered() {
    for (lowered, end) in [(false, 1_000), (true, 1_002)] {
        let bench = with_min_isr(
            2,
            json!({"partition": 0, "replicas": [1], "size_bytes": 1_000 * MB,
            "end_offset": 1_000, "bytes_in_per_sec": MB}),
        );
        if lowered {
            bench.set_topic(keys::MIN_ISR, "1").await;
        }
        assert!(bench.sim.refused_writes().is_empty());
        bench.start(0, &[2]).await.unwrap();
        bench.wait(2.0);
        assert_eq!(bench.sim.offsets(Scope::All, OffsetSpec::Latest).await.unwrap()[&t(0)], end);
        bench.wait(100.0);
        assert_eq!(bench.sim.refused_writes().contains(&t(0)), !lowered);
    }
}

#[tokio::test]
async fn a_cancel_drops_a_new_replica_that_the_minimum_rests_on() {
    let bench = with_min_isr(
        2,
        json!({"partition": 0, "replicas": [3, 4, 1, 2], "adding": [3, 4],
        "removing": [1, 2], "isr": [1, 3], "size_bytes": MB}),
    );
    assert!(bench.sim.refused_writes().is_empty());
    assert_eq!(bench.sim.cancel(&[t(0)]).await.unwrap(), [Ok(())]);
    assert_eq!((bench.get(0).await.isr, bench.sim.refused_writes()), (ids(&[1]), [t(0)].into()));
}

#[tokio::test]
async fn an_eligible_replica_leads_when_it_returns_unless_the_minimum_was_written() {
    let topic = ConfigResource::Topic("t".into());
    for (written, leader) in
        [(None, Some(BrokerId(2))), (Some(topic), None), (Some(ConfigResource::Cluster), None)]
    {
        let bench = with_min_isr(2, json!({"partition": 0, "replicas": [1, 2, 3]}));
        (1..=3).for_each(|broker| bench.happen(dies(broker)));
        let down = bench.get(0).await;
        assert_eq!((down.isr, down.eligible, down.offline), (ids(&[]), ids(&[2, 3]), ids(&[1, 2, 3])));
        bench.assert_reads_back().await;
        if let Some(resource) = written {
            bench.set(resource, keys::MIN_ISR, "2").await.unwrap();
        }
        bench.happen(returns(1));
        assert_eq!(bench.get(0).await.leader, None);
        bench.happen(returns(2));
        bench.wait(10.0);
        let after = bench.get(0).await;
        assert_eq!((after.leader, after.eligible), (leader, ids(&[])));
    }
}

#[tokio::test]
async fn dedicated_controllers_lag_and_lose_their_majority() {
    let bench = bench_of(json!({"brokers": [{"id": 1}],
        "quorum": {"leader": 100, "voters": [100, 101, 102], "lagging": [101], "caught_up_unknown": [102]}}));
    let voters = bench.sim.quorum().await.unwrap().voters;
    assert_eq!(voters.iter().map(|it| it.caught_up).collect::<Vec<_>>(), [Some(true), Some(false), None]);
    bench.assert_reads_back().await;
    bench.happen(json!({"event": "controller-lags", "controller": 100}));
    assert_eq!(bench.sim.quorum().await.unwrap().leader, None);
    bench.happen(json!({"event": "controller-catches-up", "controller": 101}));
    assert_eq!(bench.sim.quorum().await.unwrap().leader, Some(BrokerId(101)));
}

#[tokio::test]
async fn a_stopped_broker_is_listed_until_it_is_unregistered() {
    let bench = bench(json!([{"partition": 0, "replicas": [1, 2]}]));
    let listed = async |scope, id| bench.sim.metadata(scope).await.unwrap().broker(BrokerId(id)).is_some();
    for id in [2, 5] {
        bench.happen(dies(id));
        assert!(listed(Scope::Nothing, id).await);
        bench.sim.unregister_broker(BrokerId(id)).await.unwrap();
        assert!(!listed(Scope::Nothing, id).await);
    }
    assert!(listed(Scope::All, 2).await && !listed(Scope::All, 5).await);
    assert!(matches!(bench.start(0, &[2, 1]).await, Err(ClusterError::Refused(_))));
    assert_eq!(bench.sim.unregister_broker(BrokerId(9)).await, Ok(()));
    bench.assert_reads_back().await;
}

#[tokio::test]
async fn zookeeper_has_no_quorum_refuses_a_dead_destination_and_retargets_from_the_original() {
    let bench = bench_of(json!({"zookeeper": true,
        "brokers": [{"id": 1}, {"id": 2}, {"id": 3}, {"id": 4, "alive": false}],
        "topics": [{"name": "t", "partitions": [{"partition": 0, "replicas": [1], "size_bytes": MB}]}]}));
    assert!(matches!(bench.sim.quorum().await, Err(ClusterError::Unsupported(_))));
    assert!(matches!(bench.sim.unregister_broker(BrokerId(4)).await, Err(ClusterError::Unsupported(_))));
    assert!(bench.start(0, &[4]).await.is_err());
    bench.start(0, &[2]).await.unwrap();
    bench.start(0, &[3]).await.unwrap();
    assert_eq!(bench.get(0).await.replicas, ids(&[3, 1]));
    bench.assert_reads_back().await;
}
