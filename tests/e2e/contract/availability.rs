//! The contract's rules on when a partition takes writes, and on brokers that are down.

use std::slice::from_ref;

use kastellan_model::{BrokerId, ConfigResource, PartitionId, Scope, keys};
use kastellan_tests::{Profile, block_on, replicas};

use super::moves::{held_partition, release};
use super::world::{World, kind, kinds};

pub fn replicas_that_are_being_added_count_towards_the_minimum_isr(world: &dyn World) {
    let id = held_partition(world, &[1]);
    let topic = ConfigResource::Topic(id.topic.clone());
    world.set(&topic, &[(keys::MIN_ISR, Some("2"))]);
    // Kafka 3 asks for the configured minimum, however few replicas there are.
    if world.is_kafka_4() {
        assert!(world.takes_writes(&id));
    }
    world.reassign(&id, &[4]);
    world.until("writes to be refused", &|| !world.takes_writes(&id));

    world.set(&topic, &[(keys::MIN_ISR, Some("1"))]);
    world.until("writes to be taken", &|| world.takes_writes(&id));
    assert!(world.partition(&id).is_moving());
    release(world);
}

/// A partition on brokers 1 and 4.
fn pair(world: &dyn World, min_isr: &str) -> PartitionId {
    PartitionId::new(world.topic_with(&[&[1, 4]], 0, &[(keys::MIN_ISR, min_isr)]), 0)
}

/// Its rules share one outage, since a restart takes many seconds.
pub fn a_stopped_broker_stays_eligible_and_registered(world: &dyn World) {
    let (short, enough) = (pair(world, "2"), pair(world, "1"));
    let alone = PartitionId::new(world.topic(&[&[4]], 0), 0);
    world.without(4, &|| {
        world.until("broker 4 to be offline", &|| world.partition(&enough).offline == replicas(&[4]));
        assert_eq!([&short, &enough].map(|id| world.takes_writes(id)), [false, true]);
        assert_eq!(kinds(block_on(world.cluster().delete_records(&[(alone.clone(), 0)]))), ["unreachable"]);
        assert_eq!(kind(&block_on(world.cluster().batches(&alone, 0, 1))), "unreachable");

        let stopped = replicas(if world.is_kafka_4() { &[4] } else { &[] });
        let eligible = [&short, &alone, &enough].map(|id| world.partition(id).eligible);
        assert_eq!(eligible, [stopped.clone(), stopped, replicas(&[])]);

        // With its only broker unregistered, it might never have a leader again.
        world.delete_topic(&alone.topic);
        unregistering_forgets_the_broker_but_not_its_replicas(world, &enough);
    });
    let back = world.partition(&short);
    assert_eq!((back.isr.len(), back.offline.len(), back.eligible.len()), (2, 0, 0));
}

pub fn writing_the_minimum_isr_clears_eligible_replicas(world: &dyn World) {
    let ids = [pair(world, "2"), pair(world, "2")];
    let eligible = || ids.each_ref().map(|id| world.partition(id).eligible == replicas(&[4]));
    let set = |resource: ConfigResource, value| world.set(&resource, &[(keys::MIN_ISR, Some(value))]);
    world.without(4, &|| {
        world.until("broker 4 to be eligible", &|| eligible() == [true, true]);
        // A topic's write counts only if it changes the override, and the cluster's counts always.
        set(ConfigResource::Topic(ids[0].topic.clone()), "2");
        set(ConfigResource::Topic(ids[1].topic.clone()), "3");
        assert_eq!(eligible(), [true, false]);
        set(ConfigResource::Cluster, "2");
        world.until("every eligible replica to be forgotten", &|| eligible() == [false, false]);
    });
}

fn unregistering_forgets_the_broker_but_not_its_replicas(world: &dyn World, id: &PartitionId) {
    let cluster = world.cluster();
    let unregister = || kind(&block_on(cluster.unregister_broker(BrokerId(4))));
    if world.profile() == Profile::ZooKeeper {
        return assert_eq!(unregister(), "unsupported");
    }
    let listed = || block_on(cluster.metadata(Scope::Nothing)).unwrap().broker(BrokerId(4)).is_some();
    assert_eq!(listed(), world.is_kafka_4());
    for _a_broker_that_is_not_registered_is_a_success in 0..2 {
        assert_eq!((unregister(), listed()), ("ok", false));
    }
    let metadata = block_on(cluster.metadata(Scope::Partitions(from_ref(id)))).unwrap();
    assert_eq!(metadata.broker(BrokerId(4)).map(|broker| broker.alive), Some(false));
    assert_eq!(metadata.partition(id).unwrap().replicas, replicas(&[1, 4]));
    assert_eq!(kinds(block_on(cluster.reassign(&[(id.clone(), replicas(&[4, 1]))]))), ["refused"]);
}
