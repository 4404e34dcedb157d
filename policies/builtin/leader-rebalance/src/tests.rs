//! The decisions, on layouts made by hand.

use std::collections::BTreeSet;

use kastellan_sdk::{
    Broker, BrokerId, Columns, Layout, PartitionId, PartitionSpec, Value, json, parse_settings,
};

use crate::decide::{Decision, State};
use crate::report::Report;
use crate::settings::Settings;
use crate::survey::{Survey, unknown_names};

/// `count` partitions that prefer `replicas[0]`, of which `replicas[1]` leads the first `misled`.
fn topic(name: &str, replicas: [BrokerId; 2], count: i32, misled: i32) -> Vec<PartitionSpec> {
    let spec = |at| PartitionSpec {
        leader: Some(replicas[usize::from(at < misled)]),
        ..PartitionSpec::new(name, at, &replicas)
    };
    (0..count).map(spec).collect()
}

struct Run {
    specs: Vec<PartitionSpec>,
    brokers: Vec<Broker>,
    settings: Settings,
    state: State,
}

impl Run {
    fn new(topics: &[Vec<PartitionSpec>], settings: Value, scheduled: bool) -> Self {
        let (specs, settings) = (topics.concat(), parse_settings(&settings.to_string()).unwrap());
        let state =
            State::new(&Survey::of(&specs.iter().cloned().collect(), &settings), &settings, 0, scheduled);
        Self { specs, brokers: (1..=3).map(|id| Broker::new(id, None)).collect(), settings, state }
    }

    fn step(&mut self, now_secs: u64) -> Decision {
        let layout: Layout = self.specs.iter().cloned().collect();
        let survey = Survey::of(&layout, &self.settings);
        self.state.watch(&survey, now_secs * 1000);
        let decision = self.state.decide(&survey, &self.brokers, &self.settings, now_secs * 1000);
        if let Decision::Elect(batch) = &decision {
            let elected =
                self.specs.iter_mut().filter(|it| batch.contains(&PartitionId::new(&it.topic, it.partition)));
            elected.for_each(|spec| spec.leader = Some(spec.replicas[0]));
            self.state.record(batch.len(), [].into_iter());
        }
        decision
    }

    fn elected(&mut self, now_secs: u64) -> Vec<String> {
        match self.step(now_secs) {
            Decision::Elect(batch) => batch.iter().map(ToString::to_string).collect(),
            _ => Vec::new(),
        }
    }

    fn report(&self) -> Report {
        let layout: Layout = self.specs.iter().cloned().collect();
        Report::new(&self.state, &Survey::of(&layout, &self.settings), &self.brokers, 0)
            .summarised(false, false)
    }
}

#[test]
fn only_a_broker_strictly_above_the_threshold_gets_its_leaders_back() {
    let mut run = Run::new(&[topic("a", [1, 3], 10, 1), topic("b", [2, 3], 10, 2)], json!({}), false);
    assert_eq!(run.elected(0), ["b-0", "b-1"]);
    let report = run.report();
    let leaders: Vec<_> = report.brokers.iter().map(|row| (row.leaders_before, row.leaders_after)).collect();
    assert_eq!(leaders, [(9, 9), (8, 10), (3, 1)]);
    assert_eq!(report.summary, "elected 2 leaders; left 1 partition within imbalance_percent");
}

#[test]
fn batches_are_paced_and_go_on_below_the_threshold() {
    let mut run = Run::new(&[topic("a", [1, 2], 20, 3)], json!({ "batch_size": 2 }), false);
    assert_eq!(run.elected(0), ["a-0", "a-1"]);
    run.state.next_batch_ms = 1000;
    assert_eq!(run.step(0), Decision::Wait { until_ms: 1000 });
    assert_eq!(run.elected(1), ["a-2"]);
    assert_eq!(run.step(1), Decision::Finish);
}

#[test]
fn moving_lagging_demoted_and_protected_partitions_are_left() {
    let mut specs = topic("a", [1, 2], 3, 3);
    specs[0].adding = vec![1];
    specs[1].isr = vec![2];
    let mut protected = topic("c", [1, 2], 1, 1);
    protected[0].topic_flags = Columns::OFF_LIMITS;
    let mut run = Run::new(&[specs, topic("b", [3, 2], 1, 1), protected], json!({}), false);
    run.brokers[2].demoted = true;
    assert_eq!(run.elected(0), ["a-2"]);
    assert_eq!(json!(run.report().skipped), json!({ "demoted": 1, "out_of_sync": 1 }));
}

#[test]
fn the_scope_can_be_topics_partitions_or_every_topic_of_a_broker() {
    let mut orders = topic("orders-eu", [1, 2], 2, 2);
    orders[1].replicas.push(3);
    let topics = [orders, topic("logs", [1, 2], 2, 2)];
    for (settings, expected) in [
        (json!({ "topics": ["ord*"] }), ["orders-eu-0", "orders-eu-1"]),
        (json!({ "brokers": [3] }), ["orders-eu-0", "orders-eu-1"]),
        (
            json!({ "partitions": ["orders-eu-1", { "topic": "logs", "partition": "0" }] }),
            ["logs-0", "orders-eu-1"],
        ),
        (json!({ "partitions": [1] }), ["logs-1", "orders-eu-1"]),
    ] {
        assert_eq!(Run::new(&topics, settings, false).elected(0), expected);
    }
}

#[test]
fn a_scheduled_run_waits_until_each_replica_has_stayed_in_sync() {
    let mut run = Run::new(&[topic("a", [1, 2], 2, 2)], json!({}), true);
    assert_eq!(run.step(0), Decision::Wait { until_ms: 300_000 });
    run.specs[1].isr = vec![2];
    run.step(100);
    run.specs[1].isr = vec![1, 2];
    assert_eq!(run.elected(300), ["a-0"]);
    assert_eq!(run.step(301), Decision::Wait { until_ms: 400_000 });
    assert_eq!(run.elected(400), ["a-1"]);
}

#[test]
fn a_broker_that_is_still_catching_up_gets_no_leaders_and_the_run_ends() {
    let mut specs = topic("a", [1, 2], 100, 100);
    specs[10..].iter_mut().for_each(|spec| spec.isr = vec![2]);
    let mut run = Run::new(&[specs], json!({}), true);
    assert_eq!(run.step(300), Decision::Wait { until_ms: 600_000 });
    assert_eq!(run.step(601), Decision::Finish);
}

#[test]
fn a_refused_election_is_reported_and_not_repeated() {
    let mut run = Run::new(&[topic("a", [1, 2], 1, 1)], json!({}), false);
    run.state.record(1, [(PartitionId::new("a", 0), "no".to_owned())].into_iter());
    assert_eq!(run.step(0), Decision::Finish);
    assert_eq!(
        run.report().summary,
        "elected 0 leaders; left 1 partition whose election was refused; a-0: no"
    );
}

#[test]
fn bad_names_are_named() {
    let error = parse_settings::<Settings>(r#"{"partitions": ["a-0", -1]}"#).unwrap_err();
    assert_eq!(error.message, r#"partitions[1]: -1 is not a partition; write it as "orders-0""#);
    let settings =
        parse_settings(r#"{"topics": ["b", "c*"], "partitions": ["a:5"], "brokers": [9]}"#).unwrap();
    assert_eq!(
        unknown_names(&topic("a", [1, 2], 1, 0).into_iter().collect(), &BTreeSet::from([1, 2]), &settings),
        [
            "topics: there is no topic \"b\"",
            "partitions: there is no partition a-5",
            "brokers: there is no broker 9"
        ]
    );
}
