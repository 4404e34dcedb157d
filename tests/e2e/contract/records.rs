//! The contract's record batches and deletions.

use std::slice::from_ref;

use kastellan_model::{Batch, BrokerId, ConfigResource, OffsetSpec, PartitionId, Scope, keys};
use kastellan_tests::{MB, block_on};

use super::world::{World, kind, kinds};

fn offset(world: &dyn World, id: &PartitionId, spec: OffsetSpec) -> i64 {
    block_on(world.cluster().offsets(Scope::Partitions(from_ref(id)), spec)).unwrap()[id]
}

fn size_on(world: &dyn World, id: &PartitionId, broker: i32) -> u64 {
    let storage = block_on(world.cluster().storage(Scope::Partitions(from_ref(id)))).unwrap();
    storage.size_on(id, BrokerId(broker)).unwrap()
}

fn bytes(batches: &[Batch]) -> u64 {
    batches.iter().map(|batch| batch.bytes).sum()
}

pub fn batches_are_whole_and_add_up_to_the_log(world: &dyn World) {
    let topic = world.topic_with(&[&[1, 2]], 3 * MB, &[(keys::SEGMENT_BYTES, "1048576")]);
    let id = PartitionId::new(topic.clone(), 0);
    let read = |from, max_bytes: u64| block_on(world.cluster().batches(&id, from, max_bytes as u32));
    let end = offset(world, &id, OffsetSpec::Latest);

    let all = read(0, 10 * MB).unwrap();
    assert_eq!(bytes(&all), size_on(world, &id, 1));
    assert_eq!((all[0].first_offset, all.last().unwrap().last_offset), (0, end - 1));
    assert!(all.windows(2).all(|pair| pair[0].last_offset + 1 == pair[1].first_offset));
    assert!(all.iter().all(|batch| !batch.control));

    assert_eq!(read(0, bytes(&all[..3])).unwrap(), all[..3]);
    assert_eq!(read(0, bytes(&all[..3]) - 1).unwrap(), all[..2]);
    assert_eq!(read(all[1].last_offset, 0).unwrap(), all[1..2]);
    assert_eq!(read(end, MB).unwrap(), []);
    assert_eq!(kind(&read(end + 1, MB)), "refused");
    assert_eq!(kind(&block_on(world.cluster().batches(&PartitionId::new(topic, 1), 0, 1))), "not found");
}

pub fn a_transaction_ends_in_a_marker_that_takes_an_offset(world: &dyn World) {
    let id = PartitionId::new(world.topic(&[&[1, 2]], 0), 0);
    world.commit_transaction(&id);
    let batches = block_on(world.cluster().batches(&id, 0, 10_000)).unwrap();
    let shapes: Vec<_> = batches.iter().map(|it| (it.first_offset, it.last_offset, it.control)).collect();
    assert_eq!(shapes, [(0, 0, false), (1, 1, true)]);
    assert_eq!(batches[1].bytes, 78);
}

pub fn a_deletion_is_exact_and_a_new_replica_copies_only_what_is_left(world: &dyn World) {
    let id = PartitionId::new(world.topic(&[&[1, 2]], 10 * MB), 0);
    let (end, whole) = (offset(world, &id, OffsetSpec::Latest), size_on(world, &id, 1));
    let batches = block_on(world.cluster().batches(&id, end * 8 / 10, MB as u32)).unwrap();
    let inside_a_batch = batches.iter().find(|it| it.last_offset > it.first_offset).unwrap().last_offset;
    for cut in [inside_a_batch, inside_a_batch, 1, -1] {
        assert_eq!(kinds(block_on(world.cluster().delete_records(&[(id.clone(), cut)]))), ["ok"]);
        assert_eq!(offset(world, &id, OffsetSpec::Earliest), inside_a_batch, "after a cut at {cut}");
    }
    assert_eq!(offset(world, &id, OffsetSpec::Latest), end);
    assert_eq!(kind(&block_on(world.cluster().batches(&id, inside_a_batch - 1, 1))), "refused");

    world.reassign(&id, &[1, 3]);
    world.until("the move to end", &|| !world.partition(&id).is_moving());
    // Disk is freed by the segment, and this log is one.
    assert_eq!(size_on(world, &id, 1), whole);
    let copied = size_on(world, &id, 3);
    assert!((MB..3 * MB).contains(&copied), "{copied}");
}

pub fn a_bad_deletion_fails_alone(world: &dyn World) {
    let [plain, compacted] = [&[&[1][..], &[2], &[1]][..], &[&[3]]].map(|lists| world.topic(lists, MB / 10));
    world.set(&ConfigResource::Topic(compacted.clone()), &[(keys::CLEANUP_POLICY, Some("compact"))]);
    let id = |partition| PartitionId::new(plain.clone(), partition);
    let end = |partition| offset(world, &id(partition), OffsetSpec::Latest);
    let compacted = PartitionId::new(compacted, 0);
    // A broker shows a config a moment before its log follows it.
    world.until("the log to be compacted", &|| {
        kinds(block_on(world.cluster().delete_records(&[(compacted.clone(), 0)]))) == ["refused"]
    });

    let cuts = [
        (id(0), end(0) + 1),
        (id(1), end(1)),
        (compacted.clone(), 1),
        (id(7), 1),
        (PartitionId::new("no-such-topic", 0), 1),
        (id(2), 1),
    ];
    let outcomes = kinds(block_on(world.cluster().delete_records(&cuts)));
    assert_eq!(outcomes, ["refused", "ok", "refused", "not found", "not found", "ok"]);
    assert_eq!(kind(&block_on(world.cluster().delete_records(&[(id(0), 1), (id(0), 2)]))), "refused");
    let starts = [id(0), id(1), id(2), compacted].map(|id| offset(world, &id, OffsetSpec::Earliest));
    assert_eq!(starts, [0, end(1), 1, 0]);
}
