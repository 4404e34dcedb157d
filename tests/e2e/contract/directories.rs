//! The contract's log directories.

use std::slice::from_ref;

use kastellan_model::{BrokerId, ConfigResource, LogDir, PartitionId, Scope, Storage};
use kastellan_tests::{MB, Profile, block_on, replicas};

use super::world::{World, kind, kinds};

const CORDONED: &str = "cordoned.log.dirs";

fn storage(world: &dyn World) -> Storage {
    block_on(world.cluster().storage(Scope::All)).unwrap()
}

fn dirs(world: &dyn World, broker: i32) -> [LogDir; 2] {
    let own = storage(world).dirs.into_iter().filter(|dir| dir.broker == BrokerId(broker));
    own.collect::<Vec<_>>().try_into().unwrap()
}

/// A replica that is moving between directories is in both.
fn places(world: &dyn World, id: &PartitionId, broker: i32) -> Vec<String> {
    let storage = storage(world);
    let logs = storage.logs(id).iter().filter(|log| log.broker == BrokerId(broker));
    logs.map(|log| storage.dirs[log.dir as usize].path.clone()).collect()
}

fn set_dir(world: &dyn World, id: &PartitionId, broker: i32, path: &str) -> &'static str {
    kind(&block_on(world.cluster().set_log_dir(id, BrokerId(broker), path)))
}

fn wait_until_in(world: &dyn World, id: &PartitionId, broker: i32, path: &str) {
    world.until(&format!("{id} to be in {path}"), &|| places(world, id, broker) == [path]);
}

pub fn a_replica_moves_between_log_directories(world: &dyn World) {
    let id = PartitionId::new(world.topic(&[&[1]], MB), 0);
    let other =
        dirs(world, 1).into_iter().find(|dir| !places(world, &id, 1).contains(&dir.path)).unwrap().path;
    assert_eq!((set_dir(world, &id, 1, "/no/such/dir"), set_dir(world, &id, 1, &other)), ("refused", "ok"));
    wait_until_in(world, &id, 1, &other);

    let [_, ahead] = dirs(world, 2);
    assert_eq!(set_dir(world, &id, 2, &ahead.path), "ok");
    world.reassign(&id, &[1, 2]);
    wait_until_in(world, &id, 2, &ahead.path);
}

pub fn a_new_replica_goes_to_the_directory_with_the_fewest_logs(world: &dyn World) {
    let topic = world.topic(&[&[1][..]; 4], MB / 10);
    let id = |partition| PartitionId::new(topic.clone(), partition);
    let before = storage(world);
    let mut own = dirs(world, 3);
    own.sort_by_key(|dir| {
        let logs = before.topics.values().flatten().map(|log| &before.dirs[log.dir as usize]);
        logs.filter(|place| (place.broker, &place.path) == (dir.broker, &dir.path)).count()
    });
    let [fewest, most] = own.map(|dir| dir.path);
    // The directory with the fewest logs gets the most bytes, which count for nothing.
    let large = PartitionId::new(world.topic(&[&[1]], 2 * MB), 0);
    for (id, path) in [(id(0), &most), (id(1), &most), (id(2), &most), (large, &fewest)] {
        assert_eq!(set_dir(world, &id, 3, path), "ok");
        world.reassign(&id, &[1, 3]);
        wait_until_in(world, &id, 3, path);
    }
    world.reassign(&id(3), &[1, 3]);
    world.until("the new replica", &|| !places(world, &id(3), 3).is_empty());
    assert_eq!(places(world, &id(3), 3), [fewest]);
}

pub fn a_cordoned_directory_takes_no_replica(world: &dyn World) {
    if !world.is_kafka_4() {
        return assert!(storage(world).dirs.iter().all(|dir| !dir.cordoned));
    }
    let topic = world.topic(&[&[1][..]; 3], 0);
    let id = |partition| PartitionId::new(topic.clone(), partition);
    let cordon = |value, expected: [bool; 2]| {
        world.set(&ConfigResource::Broker(BrokerId(3)), &[(CORDONED, value)]);
        world.until("the cordon to show", &|| dirs(world, 3).map(|dir| dir.cordoned) == expected);
    };
    let reassign =
        |partition, target| kinds(block_on(world.cluster().reassign(&[(id(partition), replicas(target))])));
    let [closed, open] = dirs(world, 3).map(|dir| dir.path);

    cordon(Some(&closed), [true, false]);
    assert!(!storage(world).is_cordoned(BrokerId(3)));
    for partition in 0..2 {
        world.reassign(&id(partition), &[1, 3]);
        wait_until_in(world, &id(partition), 3, &open);
        world.until("the move to end", &|| !world.partition(&id(partition)).is_moving());
    }
    assert_eq!(set_dir(world, &id(0), 3, &closed), "refused");

    cordon(Some("*"), [true, true]);
    assert!(storage(world).is_cordoned(BrokerId(3)));
    // The controller learns of it from a heartbeat, and then refuses even a replica that the broker has.
    world.until("the controller to refuse the broker", &|| reassign(0, &[3, 1]) == ["refused"]);
    assert_eq!(reassign(2, &[1, 3]), ["refused"]);
    assert_eq!(reassign(1, &[1, 2]), ["ok"]);

    cordon(None, [false, false]);
    world.until("the controller to take the broker", &|| reassign(2, &[1, 3]) == ["ok"]);
}

/// The replicas are added by moves, so a KRaft controller may not know their directories.
pub fn a_failed_directory_is_named_and_its_replicas_are_offline(world: &dyn World) {
    let topic = world.topic(&[&[1], &[1]], MB / 10);
    let [lost, kept] = [0, 1].map(|partition| PartitionId::new(topic.clone(), partition));
    let paths = dirs(world, 4).map(|dir| dir.path);
    for (id, path) in [&lost, &kept].into_iter().zip(&paths) {
        assert_eq!(set_dir(world, id, 4, path), "ok");
        world.reassign(id, &[1, 4]);
        world.until("the move to end", &|| !world.partition(id).is_moving());
        assert_eq!(places(world, id, 4), from_ref(path));
    }
    world.without_dir(4, &paths[0], &|| {
        assert_eq!(dirs(world, 4).map(|dir| dir.offline), [true, false]);
        world.until("the replica to be offline", &|| {
            let partition = world.partition(&lost);
            (partition.offline, partition.isr) == (replicas(&[4]), replicas(&[1]))
        });
        let spared = world.partition(&kept);
        assert_eq!((spared.offline.len(), spared.isr.len()), (0, 2));
        assert_eq!((places(world, &lost, 4).len(), places(world, &kept, 4).len()), (0, 1));
        assert!(block_on(world.cluster().metadata(Scope::Nothing)).unwrap().is_alive(BrokerId(4)));
    });
}

pub fn only_the_directories_show_a_topic_that_acls_hide(world: &dyn World) {
    if world.profile() != Profile::Production {
        return;
    }
    let (seen, hidden) = (world.topic(&[&[1]], 0), world.topic(&[&[4]], MB / 10));
    world.seeing_only(&seen, &|cluster| {
        let metadata = block_on(cluster.metadata(Scope::All)).unwrap();
        assert!(metadata.topic(&seen).is_some() && metadata.topic(&hidden).is_none());
        assert_eq!(kind(&block_on(cluster.metadata(Scope::Topics(from_ref(&hidden))))), "unauthorized");

        let storage = block_on(cluster.storage(Scope::All)).unwrap();
        let logs = storage.hidden(&metadata);
        assert!(!logs.contains_key(&seen));
        assert!(matches!(logs[&hidden], [log] if log.broker == BrokerId(4) && log.bytes >= MB / 10));
    });
}
