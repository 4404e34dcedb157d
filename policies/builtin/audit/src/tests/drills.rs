//! Which brokers can be lost.

use super::*;
use crate::drill::Drill;

fn drill(cluster: &Cluster, id: BrokerId) -> Drill {
    report(cluster, json!({"drill": {"broker": id}})).unwrap().drill.unwrap()
}

#[test]
fn a_drill_names_what_the_loss_would_make_worse() {
    let one_rack = PartitionSpec::new("d", 0, &[1, 4]);
    let cluster = cluster([sound("a"), in_sync("b", &[1, 2]), in_sync("c", &[2]), one_rack]);
    let harm = |loss: Value| {
        let drill = report(&cluster, json!({ "drill": loss })).unwrap().drill.unwrap();
        (drill.safe, drill.offline.partitions.join(" "), drill.unwritable.partitions.join(" "))
    };
    assert_eq!(harm(json!({"broker": 3})), (false, "".into(), "".into()));
    assert_eq!(harm(json!({"broker": 4})), (false, "".into(), "d-0".into()));
    assert_eq!(harm(json!({"broker": 2})), (false, "c-0".into(), "b-0".into()));
    assert_eq!(harm(json!({"rack": "a"})), (false, "d-0".into(), "b-0".into()));
}

#[test]
fn a_voter_that_the_quorum_cannot_spare_is_not_safe_to_lose() {
    let mut cluster = cluster([]);
    cluster.brokers[0].alive = false;
    let drill = |id| drill(&cluster, id);
    assert_eq!(
        drill(2).summary,
        "Without broker 2, the controller quorum would have only 1 of its 3 voters."
    );
    assert_eq!([1, 2, 4].map(|id| drill(id).safe), [true, false, true]);
}

#[test]
fn a_drill_does_not_count_on_a_broker_that_does_not_answer() {
    let mut cluster = cluster([sound("a"), PartitionSpec::new("b", 0, &[1])]);
    cluster.broker_configs.insert(Some(1), failed(Code::Unreachable));
    let drill = |id| drill(&cluster, id);
    assert_eq!(
        drill(2).summary,
        "Without broker 2 and with no answer from broker 1, the controller quorum would have only 1 of its \
         3 voters, and 1 partition would stop taking writes."
    );
    assert!(drill(4).safe);
    // It may be serving clients, and only out of Kastellan's reach.
    assert!(drill(1).summary.starts_with("Without broker 1, 1 partition would go offline"));
}

#[test]
fn a_drill_is_not_safe_when_the_brokers_withhold_a_topics_configs() {
    let mut cluster = cluster([sound("a")]);
    cluster.topic_configs[0] = failed(Code::Cluster);
    assert!(!drill(&cluster, 1).safe);
}

#[test]
fn a_drill_of_something_that_is_not_there_is_an_error_and_not_safe() {
    let error = |loss: Value| report(&cluster([sound("a")]), json!({ "drill": loss })).err().unwrap().message;
    assert_eq!(error(json!({"broker": 9})), "there is no broker 9; the brokers are 1, 2, 3, 4");
    assert_eq!(error(json!({"rack": "z"})), r#"drill.rack: no broker is in rack "z"; the racks are a, b, c"#);
}

#[test]
fn a_broker_waits_for_the_other_replicas_of_its_partitions_whatever_the_minimum_isr() {
    let mut cluster = cluster([in_sync("a", &[2, 3])]);
    set(&mut cluster.topic_configs[0], MIN_ISR, "1", "topic");
    assert_eq!(drill(&cluster, 2).out_of_sync.partitions, ["a-0"]);
    assert_eq!([1, 2, 3, 4].map(|id| drill(&cluster, id).safe), [true, false, false, true]);
}

#[test]
fn a_drill_uses_the_effective_minimum_isr() {
    let caught_up = PartitionSpec { isr: vec![1, 2], ..growing("a") };
    assert_eq!(drill(&cluster([caught_up]), 2).unwritable.partitions, ["a-0"]);
}

#[test]
fn a_hidden_topic_or_an_unread_directory_is_never_safe() {
    let mut cluster = cluster([sound("a")]);
    hide(&mut cluster, "secret", 4);
    cluster.disks.as_mut().unwrap().unread.insert(3);
    assert_eq!(drill(&cluster, 4).hidden_topics, ["secret"]);
    assert_eq!([2, 3, 4].map(|id| drill(&cluster, id).safe), [true, false, false]);
    cluster.disks = failed(Code::Cluster);
    assert!(!drill(&cluster, 2).safe);
}

#[test]
fn dedicated_controllers_count_only_while_they_are_caught_up() {
    let mut cluster = cluster([sound("a")]);
    for lagging in [Some(false), None] {
        cluster.voters = voters(&[(100, Some(true)), (101, Some(true)), (102, lagging)]);
        assert_eq!([1, 100, 101, 102].map(|id| drill(&cluster, id).safe), [true, false, false, true]);
    }
    assert_eq!(
        drill(&cluster, 101).summary,
        "Without controller 101, the controller quorum would have only 1 of its 3 voters (not known to be \
         caught up: 102)."
    );
    cluster.voters = voters(&[(100, Some(true)), (101, Some(false)), (102, Some(false))]);
    assert!(!drill(&cluster, 1).safe);
}

#[test]
fn a_quorum_that_cannot_be_read_is_not_safe_but_zookeeper_mode_has_none() {
    let mut cluster = cluster([sound("a")]);
    for code in [Code::Unreachable, Code::Cluster] {
        cluster.voters = failed(code);
        assert!(!drill(&cluster, 1).safe);
    }
    cluster.voters = failed(Code::Unsupported);
    let drill = drill(&cluster, 1);
    assert!(drill.safe && drill.not_checked[0].contains("ZooKeeper"), "{drill:?}");
}

#[test]
fn a_dead_broker_is_not_safe_while_a_partition_waits_for_it() {
    let mut cluster = cluster([PartitionSpec { leader: None, ..PartitionSpec::new("a", 0, &[4]) }]);
    cluster.brokers[3].alive = false;
    let drill = drill(&cluster, 4);
    assert_eq!(drill.summary, "Without broker 4, 1 partition would stay offline (already down: broker 4).");
    assert!(!drill.safe && drill.offline.partitions == ["a-0"]);
}
