//! What each policy does when it starts outside its window, on a frozen cluster or paused.

use kastellan_records::Trigger;
use kastellan_runtime::RunRequest;
use kastellan_tests::MB;
use serde_json::{Value, json};

use super::assert_has;
use super::layout::Layout;
use super::trial::{Trial, request, windows};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Block {
    /// It opens ten minutes after the start.
    Window,
    Freeze,
    Pause,
}

const BLOCKS: [Block; 3] = [Block::Window, Block::Freeze, Block::Pause];

impl Block {
    /// Returns five minutes later.
    fn start(self, layout: &Layout, mut request: RunRequest) -> Trial {
        let mut trial = Trial::on(layout);
        if self == Self::Window {
            request.windows = windows(&["00:10-23:00"], "UTC");
        }
        trial.freeze(self == Self::Freeze);
        trial.id = trial.submit(request);
        if self == Self::Pause {
            trial.pause();
        }
        trial.pass(300);
        trial
    }

    /// For a run that must have changed nothing so far, and must say why.
    #[track_caller]
    fn wait(self, layout: &Layout, request: RunRequest) -> Trial {
        let trial = self.start(layout, request);
        let run = trial.run();
        assert!(!trial.has_ended() && run["actions"] == json!([]), "{self:?}: {run:#}");
        let reason = match self {
            Self::Window => "outside its windows",
            Self::Freeze => "frozen",
            Self::Pause => "the operator",
        };
        assert_has(&run["reason"], reason);
        trial
    }

    /// Gives the run's report.
    #[track_caller]
    fn lift(self, trial: &mut Trial) -> Value {
        match self {
            Self::Window => {}
            Self::Freeze => trial.freeze(false),
            Self::Pause => trial.resume(),
        }
        trial.succeed()
    }
}

fn scheduled(mut request: RunRequest) -> RunRequest {
    request.origin.trigger = Trigger::Schedule;
    request
}

/// Broker 2 leads these partitions of `a`, which prefer broker 1.
fn misled(count: usize) -> Layout {
    (0..count).fold(Layout::new(&vec![1; count]), |layout, at| layout.with("a", at, "leader", json!(2)))
}

fn restart(trial: &Trial, broker: i32) {
    for event in ["broker-dies", "broker-returns"] {
        trial.apply(json!({ "event": event, "broker": broker }));
    }
}

#[test]
fn leader_rebalance_waits_and_then_elects_what_is_misled_by_then() {
    for block in BLOCKS {
        let mut trial =
            block.wait(&misled(1).and("b", &[3, 4], &[1]), request("leader-rebalance", json!({})));
        restart(&trial, 3);
        trial.pass(10);
        assert_eq!(block.lift(&mut trial)["elected"], 2, "{block:?}");
        assert!(trial.preferred_replicas_lead(), "{block:?}");
    }
}

#[test]
fn leader_rebalance_waits_for_its_window_although_nothing_is_misled_yet() {
    let mut trial = Block::Window.wait(&Layout::new(&[1]), request("leader-rebalance", json!({})));
    restart(&trial, 1);
    assert_eq!(trial.succeed()["elected"], 1);
}

#[test]
fn leader_rebalance_stops_when_its_window_closes_between_two_batches() {
    let mut request = request("leader-rebalance", json!({ "batch_size": 1, "batch_interval": "40s" }));
    request.windows = windows(&["00:00-00:01"], "UTC");
    let report = Trial::on(&misled(5)).start(request).succeed();
    assert_eq!([&report["elected"], &report["not_reached"]], [2, 3]);
    assert_has(&report["summary"], "stopped because the window is closed");
}

#[test]
fn a_scheduled_leader_rebalance_stops_when_its_window_closes_before_the_replicas_have_settled() {
    let mut request = scheduled(request("leader-rebalance", json!({})));
    request.windows = windows(&["00:00-00:02"], "UTC");
    let mut trial = Trial::on(&misled(1)).start(request);
    trial.pass(130);
    assert!(trial.has_ended());
    assert_eq!(trial.succeed()["skipped"], json!({ "settling": 1 }));
    let findings = trial.simulation.journal().open_findings();
    assert_eq!(findings.iter().map(|it| it.code.as_str()).collect::<Vec<_>>(), ["window-too-short"]);
}

#[test]
fn a_triggered_leader_rebalance_that_got_to_no_election_waits_for_the_next_window() {
    let mut request = request("leader-rebalance", json!({}));
    request.windows = windows(&["00:00-00:01", "00:10-00:20"], "UTC");
    let mut trial = Trial::on(&misled(1)).start(request);
    trial.pause();
    trial.pass(120);
    trial.resume();
    trial.pass(120);
    assert!(!trial.has_ended() && !trial.preferred_replicas_lead());
    assert_eq!(trial.succeed()["elected"], 1);
}

#[test]
fn migrate_waits_with_its_copies_its_reorders_and_its_elections() {
    let layout =
        Layout::new(&[10]).and("b", &[3, 4], &[1]).and("c", &[5, 6], &[1]).with("c", 0, "leader", json!(6));
    for block in BLOCKS {
        let plan = layout.plan(&[("a", &[4, 2]), ("b", &[4, 3]), ("c", &[5, 6])]);
        let mut trial = block.wait(&layout, request("migrate", json!({ "plan": plan })));
        let report = block.lift(&mut trial);
        assert_eq!([&report["moved"], &report["reordered"], &report["unchanged"]], [1; 3], "{block:?}");
        assert!(trial.preferred_replicas_lead(), "{block:?}");
    }
}

#[test]
fn rebalance_waits_and_then_plans_for_the_cluster_as_it_is_by_then() {
    for block in BLOCKS {
        let mut trial =
            block.wait(&Layout::new(&[10]), request("rebalance", json!({ "remove_brokers": [1] })));
        trial.apply(json!({ "event": "partition-moved", "topic": "a", "partition": 0, "replicas": [1, 3] }));
        trial
            .apply(json!({ "event": "topic-created", "topic": "b", "replicas": [[1, 2]], "size_bytes": MB }));
        trial.pass(10);
        let report = block.lift(&mut trial);
        assert_eq!(report["migrations"][0]["moved"], 2, "{block:?}: {report:#}");
        assert!(![trial.replicas("a"), trial.replicas("b")].concat().concat().contains(&1), "{block:?}");
    }
}

#[test]
fn rebalance_does_not_heal_a_broker_that_came_back_during_a_freeze() {
    let ring = |layout: Layout, at: i32| layout.and(&format!("t{at}"), &[at, at % 6 + 1], &[10]);
    let mut layout = (2..=6).fold(Layout::new(&[10]), ring).dead(2);
    layout.0["metrics"] = json!([{ "metric": "broker.down_secs", "subject": "2", "latest": 7_200 }]);
    for (returns, moves) in [(false, 2), (true, 0)] {
        let mut trial =
            Block::Freeze.wait(&layout, scheduled(request("rebalance", json!({ "heal_after": "1h" }))));
        if returns {
            trial.apply(json!({ "event": "broker-returns", "broker": 2 }));
        }
        trial.pass(10);
        Block::Freeze.lift(&mut trial);
        assert_eq!(trial.started().len(), moves, "{:#}", trial.run()["report"]);
    }
}

#[test]
fn quotas_waits_with_a_lasting_quota_and_with_an_override() {
    let lasting = json!({ "quotas": [{ "user": "ana", "producer_byte_rate": MB }] });
    let temporary = json!({ "override": { "user": "ana", "producer_byte_rate": MB, "for": "4m" } });
    for block in BLOCKS {
        for settings in [&lasting, &temporary] {
            let mut trial = block.wait(&Layout::new(&[1]), request("quotas", settings.clone()));
            block.lift(&mut trial);
            let quotas = trial.simulation.cluster().snapshot().quotas.unwrap();
            assert_eq!(quotas.iter().map(|it| it.value).collect::<Vec<_>>(), [1e6], "{block:?}: {settings}");
        }
    }
}

#[test]
fn a_run_that_only_reads_does_not_wait() {
    let readers = [
        ("audit", json!({})),
        ("capacity", json!({})),
        ("rebalance", json!({ "plan_only": true })),
        ("quotas", json!({ "mode": "report", "quotas": [{ "user": "ana", "producer_byte_rate": MB }] })),
    ];
    for block in [Block::Window, Block::Freeze] {
        for (policy, settings) in &readers {
            let run = block.start(&Layout::new(&[1]), request(policy, settings.clone())).run();
            assert_eq!(run["state"], "succeeded", "{block:?}: {run:#}");
        }
    }
}

#[test]
fn settings_that_do_not_fit_the_cluster_fail_without_waiting() {
    let layout = misled(1);
    let mistakes = [
        ("leader-rebalance", json!({ "topics": ["missing"] })),
        ("rebalance", json!({ "remove_brokers": [9] })),
        ("migrate", json!({ "plan": layout.plan(&[("a", &[9, 2])]) })),
        ("audit", json!({ "drill": { "broker": 9 } })),
    ];
    for block in [Block::Window, Block::Freeze] {
        for (policy, settings) in &mistakes {
            let run = block.start(&layout, request(policy, settings.clone())).run();
            assert_eq!(run["state"], "failed", "{block:?}: {run:#}");
        }
    }
}
