//! Clusters in, findings out.

use kastellan_sdk::configs::{Configs, Entry};
use kastellan_sdk::{Broker, BrokerId, Layout, PartitionSpec, Value, json};

use crate::cluster::{Cluster, Events, MIN_ISR, THROTTLED_RATES, THROTTLED_REPLICAS, UNCLEAN_ELECTION};
use crate::{Report, audit};

fn set(configs: &mut Configs, key: &str, value: &str, source: &str) {
    configs.0.insert(key.into(), Entry { key: key.into(), value: Some(value.into()), source: source.into() });
}

/// Brokers 1 to 4 in racks a, b, c, a, and `min.insync.replicas=2` on every topic.
fn cluster(partitions: impl IntoIterator<Item = PartitionSpec>) -> Cluster {
    let layout: Layout = partitions.into_iter().collect();
    let topics = layout.topics().len();
    let mut configs = Configs::default();
    set(&mut configs, MIN_ISR, "2", "cluster");
    Cluster {
        brokers: (1..).zip(["a", "b", "c", "a"]).map(|(id, rack)| Broker::new(id, Some(rack))).collect(),
        silent: Default::default(),
        topic_configs: vec![configs; topics],
        layout,
        broker_configs: Default::default(),
        topic_configs_failed: false,
        no_controller: false,
        voters: vec![1, 2, 3],
        last_hour: Events::default(),
        unknown: Vec::new(),
    }
}

fn sound(topic: &str) -> PartitionSpec {
    PartitionSpec::new(topic, 0, &[1, 2, 3])
}

fn in_sync(topic: &str, isr: &[BrokerId]) -> PartitionSpec {
    PartitionSpec { leader: isr.first().copied(), isr: isr.to_vec(), ..sound(topic) }
}

fn moving(topic: &str) -> PartitionSpec {
    PartitionSpec { replicas: vec![4, 2, 3, 1], adding: vec![4], removing: vec![1], ..sound(topic) }
}

fn report(cluster: &Cluster, settings: Value) -> kastellan_sdk::Result<Report> {
    audit(cluster, &serde_json::from_value(settings).unwrap())
}

fn found_with(cluster: &Cluster, settings: Value) -> Vec<String> {
    let findings = report(cluster, settings).unwrap().findings;
    findings.iter().map(|it| format!("{:?} {} {}", it.severity, it.code.name(), it.subject)).collect()
}

fn found(cluster: &Cluster) -> Vec<String> {
    found_with(cluster, json!({}))
}

#[test]
fn a_sound_cluster_has_no_findings_even_while_a_partition_moves() {
    assert_eq!(report(&cluster([sound("a"), moving("b")]), json!({})).unwrap().summary, "No findings.");
}

#[test]
fn a_partition_is_reported_under_its_gravest_fault_alone() {
    let lagging_while_moving = PartitionSpec { isr: vec![1, 2], ..moving("d") };
    assert_eq!(
        found(&cluster([in_sync("a", &[]), in_sync("b", &[1]), in_sync("c", &[1, 2]), lagging_while_moving])),
        [
            "Critical offline-partitions topic a",
            "Critical under-min-isr topic b",
            "Warning under-replicated topic c",
            "Warning under-replicated topic d",
        ]
    );
}

#[test]
fn risky_configs_and_placements_are_each_reported() {
    let specs = [("a", &[1, 2][..]), ("b", &[1, 2, 3]), ("c", &[1, 2, 3]), ("d", &[1, 4, 2]), ("e", &[1])];
    let mut cluster = cluster(specs.map(|(topic, replicas)| PartitionSpec::new(topic, 0, replicas)));
    set(&mut cluster.topic_configs[1], MIN_ISR, "1", "topic");
    set(&mut cluster.topic_configs[2], UNCLEAN_ELECTION, "TRUE", "static");
    assert_eq!(
        found(&cluster),
        [
            "Critical no-isr-slack topic e",
            "Warning low-replication-factor topic a",
            "Warning low-replication-factor topic e",
            "Warning low-min-isr topic b",
            "Warning no-isr-slack topic a",
            "Warning unclean-election topic c",
            "Warning rack-violation topic d",
        ]
    );
    let settings = json!({"ignore": ["rack-violation", "low-min-isr"], "ignore_topics": ["a*", "e"]});
    assert_eq!(found_with(&cluster, settings), ["Warning unclean-election topic c"]);
}

#[test]
fn an_unknown_config_is_not_judged() {
    let mut cluster = cluster([sound("a")]);
    cluster.topic_configs[0] = Configs::default();
    assert_eq!(found(&cluster), [""; 0]);
}

#[test]
fn a_throttle_is_reported_only_when_no_move_needs_it() {
    let throttled = |first: PartitionSpec| {
        let mut cluster = cluster([first, sound("b")]);
        set(&mut cluster.topic_configs[0], THROTTLED_REPLICAS[0], "0:1", "topic");
        set(&mut cluster.topic_configs[1], THROTTLED_REPLICAS[0], "", "topic");
        set(cluster.broker_configs.entry(Some(1)).or_default(), THROTTLED_RATES[1], "1000", "broker");
        set(cluster.broker_configs.entry(Some(2)).or_default(), THROTTLED_RATES[1], "1000", "static");
        found(&cluster)
    };
    assert_eq!(
        throttled(sound("a")),
        ["Warning leftover-throttle broker 1", "Warning leftover-throttle topic a"]
    );
    assert_eq!(throttled(moving("a")), [""; 0]);
}

#[test]
fn a_lost_controller_a_dead_broker_and_churn_are_reported() {
    let mut cluster = cluster([sound("a")]);
    cluster.no_controller = true;
    cluster.brokers[3].alive = false;
    let isr_shrinks = vec![("1".into(), 3), ("2".into(), 4)];
    cluster.last_hour = Events { leader_changes: 11.0, controller_changes: 4.0, isr_shrinks };
    assert_eq!(
        found(&cluster),
        [
            "Critical no-controller cluster",
            "Warning frequent-elections cluster",
            "Warning frequent-controller-changes cluster",
            "Warning frequent-isr-shrinks broker 2",
            "Info broker-down broker 4",
        ]
    );
}

#[test]
fn a_fault_in_every_topic_is_counted_in_full_and_listed_in_part() {
    let report =
        report(&cluster((0..500).map(|n| in_sync(&format!("t{n:03}"), &[1, 2]))), json!({})).unwrap();
    assert_eq!((report.summary.as_str(), report.findings.len()), ("500 findings, 0 critical.", 51));
    assert!(report.findings[50].message.starts_with("The same is true of 450 more: topic t050,"));
}

#[test]
fn a_drill_names_what_the_loss_would_make_worse() {
    let one_rack = PartitionSpec::new("d", 0, &[1, 4]);
    let cluster = cluster([sound("a"), in_sync("b", &[1, 2]), in_sync("c", &[2]), one_rack]);
    let harm = |loss: Value| {
        let drill = report(&cluster, json!({ "drill": loss })).unwrap().drill.unwrap();
        (drill.safe, drill.offline.partitions.join(" "), drill.unwritable.partitions.join(" "))
    };
    assert_eq!(harm(json!({"broker": 3})), (true, "".into(), "".into()));
    assert_eq!(harm(json!({"broker": 2})), (false, "c-0".into(), "b-0".into()));
    assert_eq!(harm(json!({"rack": "a"})), (false, "d-0".into(), "b-0".into()));
}

#[test]
fn a_voter_that_the_quorum_cannot_spare_is_not_safe_to_lose() {
    let mut cluster = cluster([]);
    cluster.brokers[0].alive = false;
    let drill = |id: BrokerId| report(&cluster, json!({"drill": {"broker": id}})).unwrap().drill.unwrap();
    assert_eq!(
        drill(2).summary,
        "Without broker 2, the controller quorum would have only 1 of its 3 voters."
    );
    assert_eq!([1, 2, 4].map(|id| drill(id).safe), [true, false, true]);
}

#[test]
fn a_drill_does_not_count_on_a_broker_that_does_not_answer() {
    let mut cluster = cluster([sound("a"), PartitionSpec::new("b", 0, &[1])]);
    cluster.silent = [1].into();
    let drill = |id: BrokerId| report(&cluster, json!({"drill": {"broker": id}})).unwrap().drill.unwrap();
    assert_eq!(
        drill(2).summary,
        "Without broker 2 and with no answer from broker 1, the controller quorum would have only 1 of its \
         3 voters, and 1 partition would stop taking writes."
    );
    assert!(drill(4).safe);
    // It may be serving clients, and only out of Kastellan's reach.
    assert_eq!(drill(1).summary, "Without broker 1, 1 partition would go offline.");
}

#[test]
fn a_drill_is_not_safe_when_the_brokers_withhold_a_topics_configs() {
    let mut cluster = cluster([sound("a")]);
    (cluster.topic_configs[0], cluster.topic_configs_failed) = (Configs::default(), true);
    assert!(!report(&cluster, json!({"drill": {"broker": 1}})).unwrap().drill.unwrap().safe);
}

#[test]
fn a_drill_of_something_that_is_not_there_is_an_error_and_not_safe() {
    let error = |loss: Value| report(&cluster([sound("a")]), json!({ "drill": loss })).err().unwrap().message;
    assert_eq!(error(json!({"broker": 9})), "drill: there is no broker 9; the brokers are 1, 2, 3, 4");
    assert_eq!(error(json!({"rack": "z"})), r#"drill.rack: no broker is in rack "z"; the racks are a, b, c"#);
}
