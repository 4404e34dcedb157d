//! Clusters in, findings out.

mod drills;
mod unknowns;

use kastellan_sdk::configs::{Configs, Entry};
use kastellan_sdk::metadata::{LogDir, ReplicaLog, Voter};
use kastellan_sdk::{Broker, BrokerId, Code, Error, Layout, PartitionId, PartitionSpec, Result, Value, json};

use crate::cluster::{
    Cluster, Disks, Events, MIN_ISR, THROTTLED_RATES, THROTTLED_REPLICAS, UNCLEAN_ELECTION,
};
use crate::{Report, audit};

fn set(configs: &mut Result<Configs>, key: &str, value: &str, source: &str) {
    let entry = Entry { key: key.into(), value: Some(value.into()), source: source.into() };
    configs.as_mut().unwrap().0.insert(key.into(), entry);
}

fn failed<T>(code: Code) -> Result<T> {
    let mut error = Error::new("no");
    error.code = code;
    Err(error)
}

fn voters(voters: &[(BrokerId, Option<bool>)]) -> Result<Vec<Voter>> {
    Ok(voters.iter().map(|&(id, caught_up)| Voter { id, caught_up }).collect())
}

fn hide(cluster: &mut Cluster, topic: &str, broker: BrokerId) {
    let partition = PartitionId::new(topic, 0);
    let log = ReplicaLog { partition, broker, dir: "/data".into(), size_bytes: 1, future: false };
    cluster.disks.as_mut().unwrap().hidden.push(log);
}

/// Brokers 1 to 4 in racks a, b, c, a, and `min.insync.replicas=2` on every topic.
fn cluster(partitions: impl IntoIterator<Item = PartitionSpec>) -> Cluster {
    let layout: Layout = partitions.into_iter().collect();
    let topics = layout.topics().len();
    let mut configs = Ok(Configs::default());
    set(&mut configs, MIN_ISR, "2", "cluster");
    Cluster {
        brokers: (1..).zip(["a", "b", "c", "a"]).map(|(id, rack)| Broker::new(id, Some(rack))).collect(),
        topic_configs: vec![configs; topics],
        layout,
        broker_configs: (1..=4).map(|id| (Some(id), Ok(Configs::default()))).collect(),
        controller: Ok(Some(1)),
        voters: voters(&[1, 2, 3].map(|id| (id, Some(true)))),
        disks: Ok(Disks::default()),
        last_hour: Some(Events::default()),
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

/// From one replica to three.
fn growing(topic: &str) -> PartitionSpec {
    PartitionSpec { adding: vec![2, 3], ..in_sync(topic, &[1]) }
}

fn report(cluster: &Cluster, settings: Value) -> Result<Report> {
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
            "Warning low-replication-factor topic a",
            "Warning low-replication-factor topic e",
            "Warning low-min-isr topic b",
            "Warning low-min-isr topic e",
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
    cluster.topic_configs[0] = Ok(Configs::default());
    assert_eq!(found(&cluster), [""; 0]);
}

#[test]
fn a_throttle_is_reported_only_when_no_move_needs_it() {
    let throttled = |first: PartitionSpec| {
        let mut cluster = cluster([first, sound("b")]);
        set(&mut cluster.topic_configs[0], THROTTLED_REPLICAS[0], "0:1", "topic");
        set(&mut cluster.topic_configs[1], THROTTLED_REPLICAS[0], "", "topic");
        set(cluster.broker_configs.get_mut(&Some(1)).unwrap(), THROTTLED_RATES[1], "1000", "broker");
        set(cluster.broker_configs.get_mut(&Some(2)).unwrap(), THROTTLED_RATES[1], "1000", "static");
        found(&cluster)
    };
    assert_eq!(
        throttled(sound("a")),
        ["Warning leftover-throttle broker 1", "Warning leftover-throttle topic a"]
    );
    assert_eq!(throttled(moving("a")), [""; 0]);
}

#[test]
fn a_cordon_must_name_a_path_as_log_dirs_spells_it() {
    let cordoned = |paths| {
        let mut cluster = cluster([sound("a")]);
        let configs = cluster.broker_configs.get_mut(&Some(1)).unwrap();
        set(configs, "log.dirs", "/a, /b/", "static");
        set(configs, "cordoned.log.dirs", paths, "broker");
        found(&cluster)
    };
    for sound in ["", "*", "/a", "/b/,/a"] {
        assert_eq!(cordoned(sound), [""; 0]);
    }
    for stale in ["/b", "/a,/c"] {
        assert_eq!(cordoned(stale), ["Warning stale-cordon broker 1"]);
    }
}

#[test]
fn a_lost_controller_a_dead_broker_and_churn_are_reported() {
    let mut cluster = cluster([sound("a")]);
    cluster.controller = Ok(None);
    cluster.brokers[3].alive = false;
    let isr_shrinks = vec![("1".into(), 3), ("2".into(), 4)];
    cluster.last_hour = Some(Events { leader_changes: 11.0, controller_changes: 4.0, isr_shrinks });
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
    assert!(
        report.findings[50]
            .message
            .starts_with("The problem under-replicated also affects 450 more: topic t050,")
    );
    assert_eq!(report.gaps.unchecked().len(), 450);
}

#[test]
fn the_minimum_isr_is_capped_by_the_replicas_and_counts_those_being_added() {
    let mut cluster =
        cluster([growing("a"), PartitionSpec::new("b", 0, &[1]), PartitionSpec::new("c", 0, &[1, 2])]);
    set(&mut cluster.topic_configs[2], MIN_ISR, "3", "topic");
    let settings = json!({"min_replication_factor": 1, "min_insync_replicas": 1});
    assert_eq!(
        found_with(&cluster, settings),
        ["Critical under-min-isr topic a", "Warning no-isr-slack topic c"]
    );
}

#[test]
fn no_remedy_stops_writes_or_clears_eligible_leaders() {
    let down = PartitionSpec { eligible: vec![2], ..in_sync("a", &[]) };
    let mut cluster =
        cluster([down, PartitionSpec::new("b.x", 0, &[1]), PartitionSpec::new("c", 0, &[1, 2])]);
    set(&mut cluster.topic_configs[2], MIN_ISR, "1", "topic");
    let findings = report(&cluster, json!({"min_replication_factor": 1})).unwrap().findings;
    let remedies: Vec<&str> = findings.iter().map(|finding| finding.remedy.as_str()).collect();
    assert!(remedies[0].starts_with("Bring back broker 2 without "), "{}", remedies[0]);
    assert_eq!(
        remedies[1..],
        [
            "To add replicas, run `kastellan run rebalance --set 'topics=b[.]x' --set replication_factor=3`.",
            "To add replicas, run `kastellan run rebalance --set 'topics=c' --set replication_factor=3`. Later, \
             while all of its replicas are in sync, set min.insync.replicas=2 on the topic.",
        ]
    );
}

#[test]
fn a_failed_directory_is_named_and_its_replicas_are_lost_even_while_the_isr_lists_them() {
    let noticed = PartitionSpec { offline: vec![3], ..in_sync("a", &[1, 2]) };
    let lost = |spec: PartitionSpec| PartitionSpec { offline: vec![3], ..spec };
    let mut cluster =
        cluster([noticed, lost(sound("b")), lost(PartitionSpec::new("c", 0, &[3])), sound("d")]);
    let failed = vec![LogDir { offline: true, ..LogDir::new(3, "/bad") }];
    cluster.disks = Ok(Disks { failed, ..Disks::default() });
    let settings = json!({"ignore_topics": ["*"]});
    assert_eq!(
        found_with(&cluster, settings.clone()),
        [
            "Critical offline-partitions topic c",
            "Critical failed-log-dir broker 3:/bad",
            "Warning under-replicated topic a",
            "Warning under-replicated topic b",
        ]
    );
    let finding = &report(&cluster, settings).unwrap().findings[1];
    assert!(finding.message.ends_with("has lost 3 replicas: a-0, b-0, c-0."), "{}", finding.message);
    assert!(
        finding.remedy.starts_with("Do not wipe the disk: no other replica of c-0"),
        "{}",
        finding.remedy
    );

    let drill = |id: BrokerId| report(&cluster, json!({"drill": {"broker": id}})).unwrap().drill.unwrap();
    assert_eq!(drill(1).unwritable.partitions, ["a-0", "b-0"]);
    assert!(drill(3).safe, "its repair needs a restart");
}
