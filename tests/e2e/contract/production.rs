//! The driver's calls that need tiered storage, share groups, ACLs or dedicated controllers.

use std::slice::from_ref;

use kastellan_model::{
    BrokerId, Cluster, ClusterError, ClusterResult, ClusterWriter, Group, OffsetSpec, Scope,
};
use kastellan_tests::{MB, TestCluster, block_on, wait_for, wait_until};

use super::real_only::member;

fn group(cluster: &dyn Cluster, id: &str) -> Option<Group> {
    block_on(cluster.groups()).ok()?.into_iter().find(|group| group.id == id)
}

fn lacks<T>(result: ClusterResult<T>, acl: &str) -> bool {
    matches!(result, Err(ClusterError::Unauthorized(message)) if message.ends_with(&format!("lacks the ACL {acl}")))
}

#[test]
#[ignore = "needs Kafka"]
fn remote_batches_are_read_and_deleted_like_local_ones() {
    let kafka = TestCluster::production();
    let configs = [("remote.storage.enable", "true"), ("segment.bytes", "1048576")];
    let topic = kafka.topic_with("remote", [[1, 2]], &configs);
    let id = topic.id(0);
    topic.fill(5 * MB);
    let read = |from, max_bytes| block_on(kafka.admin().batches(&id, from, max_bytes));
    let local = read(0, u32::MAX).unwrap();

    topic.set_config("local.retention.bytes", "1");
    wait_until("local segments to go", || topic.bytes_on(1) < 2 * MB);
    assert_eq!(read(0, u32::MAX).unwrap(), local);
    let cut = local[2].last_offset;
    assert_eq!(read(cut, 1).unwrap(), local[2..3]);

    assert_eq!(block_on(kafka.admin().delete_records(&[(id.clone(), cut)])), Ok(vec![Ok(())]));
    let earliest = kafka.tool(&["offsets", "--topic", &topic.name, "--time", "earliest"]).success().stdout;
    assert_eq!(earliest.trim(), format!("{}:0:{cut}", topic.name));
    assert!(matches!(read(cut - 1, 1), Err(ClusterError::Refused(_))));
}

#[test]
#[ignore = "needs Kafka"]
fn a_share_group_shows_its_members_and_then_its_start_offsets() {
    let kafka = TestCluster::production();
    let topic = kafka.topic("queue", [[1, 2]]);
    let (name, id) = (&*topic.name, topic.id(0));
    std::thread::scope(|scope| {
        let options = format!(
            "console-share-consumer --topic {name} --group {name} --max-messages 1 --timeout-ms 180000"
        );
        let kafka = &kafka;
        let consumer = scope.spawn(move || kafka.tool(&options.split(' ').collect::<Vec<_>>()).success());
        let live = wait_for("a member with a partition", || {
            group(kafka.admin(), name).filter(|it| !it.assigned.is_empty())
        });
        assert_eq!((&*live.protocol, live.members, live.topics_unknown), ("share", Some(1), false));
        assert_eq!((live.assigned, live.subscribed), ([id.clone()].into(), [name.into()].into()));
        // It starts at the log's end, whenever its first fetch finds that.
        wait_until("the member to take a record", || {
            topic.fill(1);
            consumer.is_finished()
        });
    });
    topic.fill(1);

    let idle = wait_for("a start offset", || {
        group(kafka.admin(), name).filter(|it| it.members == Some(0) && it.committed.contains_key(&id))
    });
    let end =
        block_on(kafka.admin().offsets(Scope::Partitions(from_ref(&id)), OffsetSpec::Latest)).unwrap()[&id];
    assert!(idle.assigned.is_empty() && idle.committed[&id] < end, "{idle:?}");
    let shown = kafka.tool(&["share-groups", "--describe", "--group", name]).success().stdout;
    let row: Vec<&str> =
        shown.lines().find(|line| line.starts_with(name)).unwrap().split_whitespace().collect();
    assert_eq!(row[3], idle.committed[&id].to_string(), "{shown}");
}

#[test]
#[ignore = "needs Kafka"]
fn what_acls_withhold_is_an_error_or_unknown_and_never_empty() {
    let kafka = TestCluster::production();
    let (topic, hidden) = (kafka.topic("seen", [[1, 2]]), kafka.topic("hidden", [[1, 2]]));
    let _member = member(&kafka, &hidden.name, "consumer", &hidden.name);
    wait_until("an assignment", || {
        group(kafka.admin(), &hidden.name).is_some_and(|it| !it.assigned.is_empty())
    });

    let user = kafka.user("partial");
    let (client, name) = (user.client(), &topic.name);
    assert!(lacks(block_on(client.groups()), "Describe on the cluster"));
    assert!(lacks(block_on(client.unregister_broker(BrokerId(99))), "Alter on the cluster"));

    user.allow(&format!("--operation Describe --cluster --topic __consumer_offsets --topic {name}"));
    wait_until("Read to be named", || {
        lacks(block_on(client.batches(&topic.id(0), 0, 1)), &format!("Read on topic {name}"))
    });
    let deleted = block_on(client.delete_records(&[(topic.id(0), 0)])).unwrap().remove(0);
    assert!(lacks(deleted, &format!("Delete on topic {name}")));

    user.allow("--operation Describe --group *");
    let withheld = wait_for("the group", || group(&client, &hidden.name));
    assert!(withheld.topics_unknown && withheld.members.is_none(), "{withheld:?}");
    user.deny(&format!("--operation Describe --group {}", hidden.name));
    wait_until("the group to be named", || {
        lacks(block_on(client.groups()), &format!("Describe on group {}", hidden.name))
    });
}

#[test]
#[ignore = "needs Kafka"]
fn a_controller_that_is_silent_is_not_caught_up() {
    let kafka = TestCluster::production();
    let lagging = || -> Vec<i32> {
        let voters = block_on(kafka.admin().quorum()).unwrap().voters.into_iter();
        voters.filter(|voter| voter.caught_up != Some(true)).map(|voter| voter.id.0).collect()
    };
    let leader = kafka.active_controller();
    let follower = kafka.dedicated_nodes().into_iter().find(|node| *node != leader).unwrap();
    let pause = kafka.pause(follower);
    wait_until("the silent controller to lag", || lagging() == [follower]);
    drop(pause);
    wait_until("it to catch up", || lagging().is_empty());
}
