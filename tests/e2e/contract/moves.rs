//! The contract's moves and elections.

use std::slice::from_ref;

use kastellan_model::{BrokerId, ConfigResource, OffsetSpec, PartitionId, Scope, keys};
use kastellan_tests::{MB, Profile, block_on, replicas};

use super::world::{World, change, kinds};

/// A partition whose moves to broker 4 crawl until [`release`].
pub fn held_partition(world: &dyn World, replicas: &[i32]) -> PartitionId {
    let topic = world.topic(&[replicas], 20 * MB);
    world.set(&ConfigResource::Topic(topic.clone()), &[(keys::FOLLOWER_REPLICAS, Some("0:4"))]);
    world.set(&ConfigResource::Broker(BrokerId(4)), &[(keys::FOLLOWER_RATE, Some("1000"))]);
    PartitionId::new(topic, 0)
}

pub fn release(world: &dyn World) {
    world.set(&ConfigResource::Broker(BrokerId(4)), &[(keys::FOLLOWER_RATE, None)]);
}

pub fn a_move_shows_its_target_first_and_ends_there(world: &dyn World) {
    let id = held_partition(world, &[1, 2]);
    for _the_same_target_again_changes_nothing in 0..2 {
        world.reassign(&id, &[4, 2]);
        let moving = world.partition(&id);
        assert_eq!(moving.replicas, replicas(&[4, 2, 1]));
        assert_eq!((&moving.adding, &moving.removing), (&replicas(&[4]), &replicas(&[1])));
        assert_eq!(moving.leader, Some(BrokerId(1)));
    }
    assert_eq!(world.in_scope(Scope::Moving), from_ref(&id));
    assert_eq!(world.in_scope(Scope::OutOfSync), []);
    assert_eq!(kinds(block_on(world.cluster().elect(from_ref(&id)))), ["refused"]);

    release(world);
    world.until("the move to end", &|| {
        let partition = world.partition(&id);
        assert_eq!(partition.target(), replicas(&[4, 2]), "{partition:?}");
        !partition.is_moving()
    });
    let moved = world.partition(&id);
    assert_eq!((moved.leader, moved.isr.len()), (Some(BrokerId(4)), 2));
    let storage = block_on(world.cluster().storage(Scope::Partitions(from_ref(&id)))).unwrap();
    assert!(storage.size_on(&id, BrokerId(4)).unwrap() >= 20 * MB);
}

pub fn a_cancel_keeps_the_replicas_but_not_their_order(world: &dyn World) {
    let id = held_partition(world, &[1, 2]);
    world.reassign(&id, &[4, 2]);
    let missing = PartitionId::new(id.topic.clone(), 9);
    assert_eq!(kinds(block_on(world.cluster().cancel(&[id.clone(), missing]))), ["ok", "not found"]);
    let cancelled = world.partition(&id);
    assert_eq!((cancelled.is_moving(), cancelled.replicas), (false, replicas(&[2, 1])));
    assert_eq!(kinds(block_on(world.cluster().cancel(from_ref(&id)))), ["ok"]);

    let topic = ConfigResource::Topic(id.topic.clone());
    let configs = block_on(world.cluster().configs(from_ref(&topic), &[])).unwrap().remove(0).unwrap();
    assert_eq!(configs.overridden(&topic, keys::FOLLOWER_REPLICAS), Some("0:4"));
}

pub fn a_reorder_applies_at_once_and_leaves_the_leader(world: &dyn World) {
    let id = PartitionId::new(world.topic(&[&[1, 2, 3]], 0), 0);
    world.reassign(&id, &[3, 1, 2]);
    let reordered = world.partition(&id);
    assert_eq!((reordered.is_moving(), &reordered.replicas), (false, &replicas(&[3, 1, 2])));
    assert_eq!(reordered.leader, Some(BrokerId(1)));

    let ids = [id.clone(), PartitionId::new("no-such-topic", 0)];
    for _an_election_that_is_not_needed_succeeds in 0..2 {
        assert_eq!(kinds(block_on(world.cluster().elect(&ids))), ["ok", "not found"]);
        let elected = world.partition(&id);
        assert_eq!(elected.leader, Some(BrokerId(3)));
        assert!(elected.leader_epoch > reordered.leader_epoch);
    }
    assert!(kinds(block_on(world.cluster().elect(&[]))).is_empty());

    world.reassign(&id, &[3, 1]);
    let fewer = world.partition(&id);
    assert_eq!((fewer.is_moving(), fewer.replicas), (false, replicas(&[3, 1])));
}

pub fn a_bad_target_fails_alone(world: &dyn World) {
    let topic = world.topic(&[&[1, 2][..]; 4], 0);
    let targets = [(0, &[1, 9][..]), (1, &[2, 2]), (2, &[]), (3, &[2, 1]), (4, &[1, 2])];
    let targets =
        targets.map(|(partition, target)| (PartitionId::new(topic.clone(), partition), replicas(target)));
    assert_eq!(
        kinds(block_on(world.cluster().reassign(&targets))),
        ["refused", "refused", "refused", "ok", "not found"]
    );
    let now: Vec<_> = targets[..4].iter().map(|(id, _)| world.partition(id).replicas).collect();
    assert_eq!(now, [[1, 2], [1, 2], [1, 2], [2, 1]].map(|list| replicas(&list)));
}

pub fn a_dead_broker_is_named_and_holds_up_only_what_needs_it(world: &dyn World) {
    let topics = [&[4, 1][..], &[4], &[1, 2]].map(|replicas| world.topic(&[replicas], 0));
    let [shared, alone, elsewhere] = topics.clone().map(|topic| PartitionId::new(topic, 0));
    let cluster = world.cluster();
    world.without(4, &|| {
        let metadata = block_on(cluster.metadata(Scope::All)).unwrap();
        assert_eq!(metadata.broker(BrokerId(4)).map(|broker| broker.alive), Some(false));
        let failed_over = metadata.partition(&shared).unwrap();
        assert_eq!((failed_over.leader, &failed_over.isr), (Some(BrokerId(1)), &replicas(&[1])));
        assert_eq!(metadata.partition(&alone).unwrap().leader, None);
        assert!(world.in_scope(Scope::OutOfSync).contains(&shared));

        let brokers = [4, 1].map(|id| ConfigResource::Broker(BrokerId(id)));
        assert_eq!(kinds(block_on(cluster.configs(&brokers, &[]))), ["unreachable", "ok"]);
        let rates = brokers.map(|broker| change(&broker, &[(keys::LEADER_RATE, Some("9000000"))]));
        assert_eq!(kinds(block_on(cluster.alter_configs(&rates))), ["unreachable", "ok"]);
        assert_eq!(kinds(block_on(cluster.elect(&[shared.clone(), elsewhere.clone()]))), ["refused", "ok"]);
        assert!(
            block_on(cluster.storage(Scope::All)).unwrap().disks().keys().map(|broker| broker.0).eq(1..=3)
        );
        let offsets = block_on(cluster.offsets(Scope::Topics(&topics), OffsetSpec::Latest)).unwrap();
        assert!(offsets.contains_key(&elsewhere) && !offsets.contains_key(&alone));

        // KRaft accepts a dead destination, and waits for it.
        let outcome = kinds(block_on(cluster.reassign(&[(elsewhere.clone(), replicas(&[1, 4]))])));
        if world.profile() == Profile::ZooKeeper {
            assert_eq!((outcome, world.in_scope(Scope::Moving)), (vec!["refused"], vec![]));
        } else {
            assert_eq!((outcome, world.in_scope(Scope::Moving)), (vec!["ok"], vec![elsewhere.clone()]));
        }
    });
    if world.profile() == Profile::ZooKeeper {
        world.reassign(&elsewhere, &[1, 4]);
    }
    world.until("the move to end", &|| world.partition(&elsewhere).replicas == replicas(&[1, 4]));
    assert_eq!(
        (world.partition(&shared).leader, world.partition(&alone).leader),
        (Some(BrokerId(1)), Some(BrokerId(4)))
    );
    assert_eq!(kinds(block_on(cluster.elect(from_ref(&shared)))), ["ok"]);
    assert_eq!(world.partition(&shared).leader, Some(BrokerId(4)));
}
