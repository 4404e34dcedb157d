//! Reassignments, elections and dead brokers.

use kastellan_model::{ClusterError, keys};

use crate::*;

fn one_partition() -> Bench {
    bench(json!([{"partition": 0, "replicas": [1, 2, 3], "size_bytes": 1_000 * MB}]))
}

#[tokio::test]
async fn a_move_lists_its_target_first_and_hands_over_the_lead_when_it_ends() {
    let bench = one_partition();
    bench.start(0, &[4, 2, 3]).await.unwrap();
    let moving = bench.get(0).await;
    assert_eq!((moving.replicas, moving.adding, moving.removing), (ids(&[4, 2, 3, 1]), ids(&[4]), ids(&[1])));
    assert_eq!(bench.sim.metadata(Scope::Moving).await.unwrap().partitions().count(), 1);
    assert_eq!(bench.sim.metadata(Scope::OutOfSync).await.unwrap().partitions().count(), 0);

    bench.wait(5.499);
    assert!(bench.get(0).await.is_moving());
    bench.wait(0.001);
    let moved = bench.get(0).await;
    assert_eq!((moved.replicas, moved.leader), (ids(&[4, 2, 3]), Some(BrokerId(4))));
    assert_eq!((bench.disk_used(1).await, bench.disk_used(4).await), (0, 1_000 * MB));
}

#[tokio::test]
async fn a_cancel_does_not_restore_the_order_and_frees_the_copy() {
    let bench = one_partition();
    bench.start(0, &[4, 2, 3]).await.unwrap();
    bench.wait(2.0);
    assert_eq!(bench.sim.cancel(&[t(0)]).await.unwrap(), [Ok(())]);
    assert_eq!(bench.get(0).await.replicas, ids(&[2, 3, 1]));
    assert_eq!(bench.disk_used(4).await, 0);
}

#[tokio::test]
async fn a_cancel_is_refused_when_only_new_replicas_are_in_sync() {
    let bench = bench(
        json!([{"partition": 0, "replicas": [2, 3, 1], "adding": [2, 3], "removing": [1], "isr": [2]}]),
    );
    assert!(matches!(bench.sim.cancel(&[t(0)]).await.unwrap()[0], Err(ClusterError::Refused(_))));
}

#[tokio::test]
async fn retargeting_then_cancelling_raises_the_replication_factor_as_in_kraft() {
    let bench = one_partition();
    bench.start(0, &[1, 2, 4]).await.unwrap();
    bench.start(0, &[1, 2, 5]).await.unwrap();
    bench.sim.cancel(&[t(0)]).await.unwrap();
    assert_eq!(bench.get(0).await.replicas, ids(&[1, 2, 3, 4]));
}

#[tokio::test]
async fn a_reorder_applies_at_once_and_leaves_the_leader_until_an_election() {
    let bench = one_partition();
    bench.start(0, &[3, 2, 1]).await.unwrap();
    let reordered = bench.get(0).await;
    assert_eq!((reordered.is_moving(), reordered.leader), (false, Some(BrokerId(1))));
    bench.sim.elect(&[t(0)]).await.unwrap();
    assert_eq!(bench.get(0).await.leader, Some(BrokerId(3)));
}

#[tokio::test]
async fn bad_targets_are_refused_and_a_dead_destination_is_waited_for() {
    let bench = one_partition();
    for target in [&[][..], &[1, 1, 2], &[1, 2, 9]] {
        assert!(matches!(bench.start(0, target).await, Err(ClusterError::Refused(_))));
    }
    assert!(matches!(bench.start(7, &[1]).await, Err(ClusterError::NotFound(_))));

    bench.happen(json!({"event": "broker-dies", "broker": 4}));
    bench.start(0, &[1, 2, 4]).await.unwrap();
    bench.wait(1_000.0);
    bench.happen(json!({"event": "broker-returns", "broker": 4}));
    bench.wait(4.0);
    assert!(bench.get(0).await.is_moving());
    bench.wait(1.0);
    assert_eq!(bench.get(0).await.replicas, ids(&[1, 2, 4]));
}

#[tokio::test]
async fn a_broker_that_returns_can_lead_only_once_it_has_caught_up() {
    let bench = one_partition();
    bench.set_rate(1, keys::LEADER_RATE, 5).await;
    bench.happen(json!({"event": "broker-dies", "broker": 1}));
    assert_eq!(bench.get(0).await.leader, Some(BrokerId(2)));
    let broker = [ConfigResource::Broker(BrokerId(1))];
    assert!(matches!(bench.sim.configs(&broker, &[]).await.unwrap()[0], Err(ClusterError::Unreachable(_))));

    bench.happen(json!({"event": "broker-returns", "broker": 1}));
    assert!(bench.sim.elect(&[t(0)]).await.unwrap()[0].is_err());
    bench.wait(2.0);
    assert_eq!(bench.get(0).await.leader, Some(BrokerId(2)));
    assert_eq!(bench.sim.elect(&[t(0)]).await.unwrap(), [Ok(())]);
    let configs = bench.sim.configs(&broker, &[]).await.unwrap().remove(0).unwrap();
    assert_eq!(configs.value(keys::LEADER_RATE), Some("5"));
}

#[tokio::test]
async fn a_config_value_is_limited_to_32767_bytes() {
    let (bench, topic) = (one_partition(), ConfigResource::Topic("t".into()));
    let list = |entries: usize| vec!["0:1"; entries].join(",");
    assert_eq!(bench.set(topic.clone(), keys::LEADER_REPLICAS, &list(8_192)).await, Ok(()));
    assert!(bench.set(topic.clone(), keys::LEADER_REPLICAS, &list(8_193)).await.is_err());
    assert!(bench.set(topic, keys::LEADER_REPLICAS, "*,0:1").await.is_err());
}

#[tokio::test]
async fn whatever_happens_disks_and_indexes_agree_with_the_partitions() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let partition = |at: i32| json!({"partition": at, "replicas": [at % 5 + 1, (at + 1) % 5 + 1], "size_bytes": 300 * MB});
        let bench = bench((0..6).map(partition).collect());
        for _ in 0..60 {
            let (broker, partition) = (random.i32(1..=5), random.i32(0..6));
            let event = match random.u8(..8) {
                0 => json!({"event": "broker-dies", "broker": broker}),
                1 => json!({"event": "broker-returns", "broker": broker}),
                2 => json!({"event": "replica-lags", "topic": "t", "partition": partition, "broker": broker}),
                3 => {
                    json!({"event": "replica-catches-up", "topic": "t", "partition": partition, "broker": broker})
                }
                4 => json!({"event": "move-cancelled", "topic": "t", "partition": partition}),
                _ => {
                    json!({"event": "partition-moved", "topic": "t", "partition": partition, "replicas": [broker, random.i32(1..=5)]})
                }
            };
            // Some cannot happen, and must then change nothing.
            let _ = bench.sim.apply(&serde_json::from_value(event).unwrap());
            bench.wait(random.f64() * 2.0);
            assert_eq!(bench.sim.snapshot().check(), Ok(()), "seed {seed}");
        }
        (1..=5).for_each(|broker| bench.happen(json!({"event": "broker-returns", "broker": broker})));
        let (all, storage) =
            (bench.sim.metadata(Scope::All).await.unwrap(), bench.sim.storage(Scope::All).await.unwrap());
        for (broker, disk) in storage.disks() {
            let held: u64 =
                storage.topics["t"].iter().filter(|log| log.broker == broker).map(|log| log.bytes).sum();
            assert!(
                held.abs_diff(disk.used_bytes) < 10,
                "seed {seed}: broker {broker} holds {held} in {disk:?}"
            );
        }
        let moving = all.partitions().filter(|(_, partition)| partition.is_moving());
        assert!(
            bench.sim.metadata(Scope::Moving).await.unwrap().partitions().eq(moving.collect::<Vec<_>>()),
            "seed {seed}"
        );
        let lagging = all.partitions().filter(|(_, partition)| partition.lagging().next().is_some());
        assert!(
            bench.sim.metadata(Scope::OutOfSync).await.unwrap().partitions().eq(lagging.collect::<Vec<_>>()),
            "seed {seed}"
        );
    }
}
