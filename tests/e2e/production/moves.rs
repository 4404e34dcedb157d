//! Moves and trims where `min.insync.replicas` is 2, topics are tiered and share groups read them.

use kastellan_model::Cluster;
use kastellan_tests::{Kastellan, MB, Process, TestCluster, TestTopic, block_on, wait_until};

fn migrate(kastellan: &Kastellan, topic: &TestTopic, target: &[i32], more: &str) -> Process {
    kastellan.write("plan.json", topic.plan([target]).to_string());
    let command =
        format!("run migrate --set plan=plan.json --bootstrap-server {} {more}", topic.cluster().bootstrap());
    kastellan.spawn(&command.split_whitespace().collect::<Vec<_>>())
}

#[test]
#[ignore = "needs Kafka"]
fn a_partition_with_one_replica_takes_writes_while_it_moves() {
    let kafka = TestCluster::production();
    let topic = kafka.topic("single", [[1]]);
    topic.fill(30 * MB);
    let (before, kastellan) = (kafka.overrides(), Kastellan::new());
    let run = migrate(&kastellan, &topic, &[2], "--set throttle=4MB/s");
    wait_until("the copy to begin", || topic.bytes_on(2) > 0);
    assert!(topic.takes_a_write() && !kafka.moving().is_empty());
    run.wait().success();
    assert_eq!((topic.replicas(), kafka.overrides()), (vec![vec![2]], before));
}

#[test]
#[ignore = "needs Kafka"]
fn a_trim_of_a_tiered_topic_empties_the_local_disk_and_deletes_no_record() {
    let kafka = TestCluster::production();
    let topic = kafka.topic_with(
        "tiered",
        [[1, 2]],
        &[("remote.storage.enable", "true"), ("segment.bytes", "1048576")],
    );
    topic.fill(8 * MB);
    let (before, kastellan) = (kafka.overrides(), Kastellan::new());
    migrate(&kastellan, &topic, &[3, 2], "--set retention.size=1MB --grant retention")
        .wait()
        .success()
        .says("trimmed");
    assert!(topic.bytes_on(2) < 8 * MB);
    assert_eq!((topic.offsets().0, kafka.overrides()), (0, before));
}

#[test]
#[ignore = "needs Kafka"]
fn a_trim_stops_at_a_share_group() {
    let kafka = TestCluster::production();
    let topic = kafka.topic("queue", [[1, 2]]);
    topic.write(500, 1_000);
    let reset =
        format!("share-groups --reset-offsets --to-latest --execute --group {0} --topic {0}", topic.name);
    kafka.tool(&reset.split(' ').collect::<Vec<_>>()).success();
    topic.write(500, 1_000);
    let kastellan = Kastellan::new();
    migrate(&kastellan, &topic, &[3, 2], "--set retention.time=1ms --grant retention").wait().success();
    assert_eq!(topic.offsets(), (500, 1_000));
}

#[test]
#[ignore = "needs Kafka"]
fn a_missing_delete_acl_refuses_the_dry_run_and_the_run() {
    let kafka = TestCluster::production();
    let topic = kafka.topic("guarded", [[1, 2]]);
    topic.write(500, 1_000);
    let user = kafka.user("trimmer");
    user.allow("--operation All --cluster --topic * --group *");
    user.deny(&format!("--operation Delete --topic {}", topic.name));
    let client = user.client();
    wait_until("the ACLs to hold", || block_on(client.may_delete_records(&topic.name)).is_err());
    let kastellan = Kastellan::new();
    kastellan.write("plan.json", topic.plan([[3, 2]]).to_string());
    for dry_run in ["--dry-run", ""] {
        let command = format!(
            "run migrate --set plan=plan.json --set retention=1ms --grant retention {dry_run} --bootstrap-server {} \
             --command-config {}",
            user.bootstrap(),
            user.properties().display()
        );
        kastellan
            .run(&command.split_whitespace().collect::<Vec<_>>())
            .exits(1)
            .says("the plan was not started")
            .says("Delete");
    }
    assert_eq!((topic.offsets(), topic.replicas()), ((0, 500), vec![vec![1, 2]]));
}
