//! The contract's reads, and the ledger.

use kastellan_model::{BrokerId, Clock, OffsetSpec, PartitionId, Scope, SystemClock};
use kastellan_tests::{MB, Profile, block_on, replicas};

use super::world::{World, kind};

pub fn metadata_shows_what_is_in_scope_and_creates_nothing(world: &dyn World) {
    let (one, other) = (world.topic(&[&[1, 2], &[3, 1]], 0), world.topic(&[&[4]], 0));
    let id = |partition| PartitionId::new(one.clone(), partition);

    let nothing = block_on(world.cluster().metadata(Scope::Nothing)).unwrap();
    let racks: Vec<_> =
        nothing.brokers.iter().map(|broker| (broker.id.0, broker.rack.as_deref().unwrap())).collect();
    assert_eq!(racks, [(1, "a"), (2, "b"), (3, "c"), (4, "a")]);
    assert!(nothing.topics.is_empty() && nothing.brokers.iter().all(|broker| broker.alive));

    let all = block_on(world.cluster().metadata(Scope::All)).unwrap();
    assert!(!all.cluster_id.is_empty() && all.cluster_id == nothing.cluster_id);
    assert_eq!(all.brokers, nothing.brokers);
    assert!(all.topics.is_sorted_by_key(|topic| topic.name.clone()));
    assert_ne!(
        all.topic(&one).unwrap().id.as_ref().unwrap(),
        all.topic(&other).unwrap().id.as_ref().unwrap()
    );
    let second = all.partition(&id(1)).unwrap();
    assert_eq!(
        (second.leader, &second.replicas, second.isr.len()),
        (Some(BrokerId(3)), &replicas(&[3, 1]), 2)
    );

    let names =
        [one.clone(), "no-such-topic".into(), "not a name!".into(), "x".repeat(40_000).into(), one.clone()];
    assert_eq!(world.in_scope(Scope::Topics(&names)), [id(0), id(1)]);
    assert_eq!(
        world.in_scope(Scope::Partitions(&[id(1), id(7), PartitionId::new("no-such-topic", 0)])),
        [id(1)]
    );
    for scope in [Scope::Topics(&[]), Scope::Partitions(&[]), Scope::Moving, Scope::OutOfSync] {
        assert_eq!(world.in_scope(scope), [], "{scope:?}");
    }
    assert!(
        block_on(world.cluster().offsets(Scope::Topics(&names[1..3]), OffsetSpec::Latest))
            .unwrap()
            .is_empty()
    );
    // A topic made by accident would exist before one that is made later.
    world.topic(&[&[1]], 0);
    assert!(world.in_scope(Scope::All).iter().all(|id| &*id.topic != "no-such-topic"));
}

pub fn storage_gives_each_replicas_size(world: &dyn World) {
    let topic = world.topic(&[&[1, 2], &[2, 3]], MB);
    let id = |partition| PartitionId::new(topic.clone(), partition);
    let read = |scope| block_on(world.cluster().storage(scope)).unwrap();

    let (names, second) = ([topic.clone()], [id(1)]);
    for storage in [read(Scope::All), read(Scope::Topics(&names))] {
        let holders: Vec<_> =
            storage.logs(&id(1)).iter().map(|log| storage.dirs[log.dir as usize].broker.0).collect();
        assert_eq!(holders, [2, 3]);
        assert!((MB..MB * 11 / 10).contains(&storage.size_on(&id(0), BrokerId(2)).unwrap()));
        assert_eq!(storage.size_on(&id(0), BrokerId(3)), None);
    }
    let one = read(Scope::Partitions(&second));
    assert_eq!((one.logs(&id(0)).len(), one.logs(&id(1)).len()), (0, 2));
    let disks = read(Scope::Nothing);
    assert_eq!((disks.dirs.len(), disks.topics.len(), disks.disks().len()), (8, 0, 4));
}

pub fn offsets_span_what_was_written(world: &dyn World) {
    let topics = [world.topic(&[&[1, 4], &[2, 3]], MB), world.topic(&[&[4]], 0)];
    let (full, empty) = (PartitionId::new(topics[0].clone(), 1), PartitionId::new(topics[1].clone(), 0));
    let read = |spec| block_on(world.cluster().offsets(Scope::Topics(&topics), spec)).unwrap();

    let (starts, ends) = (read(OffsetSpec::Earliest), read(OffsetSpec::Latest));
    assert_eq!((starts.len(), ends.len()), (3, 3));
    assert_eq!((starts[&full], starts[&empty], ends[&empty]), (0, 0, 0));
    assert!(ends[&full] > 0);
    assert_eq!(read(OffsetSpec::At(SystemClock.now() + chrono::Duration::days(1))), ends);
}

pub fn the_quorum_has_a_leader_among_its_voters(world: &dyn World) {
    let read = || block_on(world.cluster().quorum());
    let expected = match world.profile() {
        Profile::Basic => [1, 2, 3],
        Profile::Production => [11, 12, 13],
        Profile::ZooKeeper => return assert_eq!(kind(&read()), "unsupported"),
    };
    world.until("every voter to be caught up", &|| {
        read().unwrap().voters.iter().all(|voter| voter.caught_up == Some(true))
    });
    let quorum = read().unwrap();
    let voters: Vec<BrokerId> = quorum.voters.iter().map(|voter| voter.id).collect();
    assert_eq!(voters, expected.map(BrokerId));
    assert!(voters.contains(&quorum.leader.unwrap()) && quorum.epoch > 0);
}

pub fn every_broker_answers_a_ping(world: &dyn World) {
    world.until("an answer from each broker", &|| {
        let pings = block_on(world.cluster().ping()).unwrap();
        pings.keys().map(|broker| broker.0).eq(1..=4) && pings.values().all(Option::is_some)
    });
}

pub fn the_probe_times_every_broker(world: &dyn World) {
    world.until("a latency for each broker", &|| {
        let latencies = super::world::latencies(world.cluster());
        latencies.keys().map(|broker| broker.0).eq(1..=4)
            && latencies.values().all(|latency| !latency.is_zero())
    });
    let metadata = block_on(world.cluster().metadata(Scope::All)).unwrap();
    assert!(metadata.topics.iter().all(|topic| topic.internal || !topic.name.starts_with("__kastellan")));
}

pub fn the_ledger_keeps_last_values_in_the_order_of_writing(world: &dyn World) {
    let ledger = world.ledger();
    let write = |records: &[(&str, Option<&str>)]| {
        let records: Vec<_> =
            records.iter().map(|(key, value)| (key.to_string(), value.map(str::to_owned))).collect();
        block_on(ledger.write(&records)).unwrap();
    };
    let read = || -> Vec<String> {
        block_on(ledger.read())
            .unwrap()
            .iter()
            .map(|record| format!("{}={}", record.key, record.value))
            .collect()
    };
    assert!(read().is_empty());
    let topics = block_on(world.cluster().metadata(Scope::All)).unwrap();
    assert!(topics.topic(kastellan_kafka::LEDGER_TOPIC).is_none(), "reading created the ledger");

    write(&[("a", Some("1")), ("b", Some("")), ("c", Some("ü\n"))]);
    assert_eq!(read(), ["a=1", "b=", "c=ü\n"]);
    write(&[("a", Some("2")), ("c", None), ("never", None)]);
    assert_eq!(read(), ["b=", "a=2"]);
    assert_eq!(read(), ["b=", "a=2"]);
    write(&[("a", None), ("b", None)]);
    assert!(read().is_empty());
}
