//! A move between two directories of one broker is a move like any other.

use kastellan_model::{BrokerId, Cluster, ClusterWriter, ConfigResource, PartitionId, Scope, keys};
use kastellan_runtime::RunRequest;
use kastellan_tests::{MB, block_on};
use serde_json::{Value, json};

use super::{BRIEF_WINDOW, another_run, migration, with_long_topic};
use crate::policies::assert_has;
use crate::policies::layout::Layout;
use crate::policies::trial::{Crashing, Trial, windows};

fn layout() -> Layout {
    with_long_topic(Layout::new(&[900, 90]))
}

/// Takes broker 1's replicas of `a` to `/b`, one at a time.
fn request(mut settings: Value) -> RunRequest {
    let entry = |at| json!({ "topic": "a", "partition": at, "replicas": [1, 2], "log_dirs": ["/b", "any"] });
    settings["max_moves_per_broker"] = json!(1);
    settings["throttle"] = json!({ "initial": 10 * MB, "min": 2 * MB });
    migration(json!({ "partitions": [entry(0), entry(1)] }), settings)
}

/// Returns a second before [`BRIEF_WINDOW`] closes, with a-0 being copied.
fn under_way(request: RunRequest) -> Trial {
    let mut trial = Trial::on(&layout());
    trial.pass(54);
    let mut trial = trial.start(request);
    trial.pass(5);
    assert!(copied(&trial) > Some(0));
    trial
}

/// Where a broker keeps a partition of `a`.
fn dir(trial: &Trial, partition: i32, broker: i32) -> String {
    let storage = block_on(trial.simulation.cluster().storage(Scope::All)).unwrap();
    storage.dir_of(&PartitionId::new("a", partition), BrokerId(broker), false).unwrap().to_owned()
}

fn dirs(trial: &Trial) -> [String; 2] {
    [0, 1].map(|partition| dir(trial, partition, 1))
}

/// The size of the copy that is being made in another directory.
fn copied(trial: &Trial) -> Option<u64> {
    let storage = block_on(trial.simulation.cluster().storage(Scope::All)).unwrap();
    storage.topics["a"].iter().find(|log| log.future).map(|log| log.bytes)
}

fn rate(trial: &Trial) -> Option<u64> {
    trial.config(ConfigResource::Broker(BrokerId(1)), keys::LOG_DIR_RATE)
}

/// The copy in flight ends at this rate and no other starts. The throttle then goes.
#[track_caller]
fn assert_winds_down(trial: &mut Trial, expected: u64) {
    trial.pass(2);
    let before = copied(trial).unwrap();
    trial.pass(30);
    let speed = (copied(trial).unwrap() - before) / 30;
    assert!(rate(trial) == Some(expected) && (expected / 2..=expected).contains(&speed), "{speed} B/s");
    trial.pass(520);
    assert_eq!((dirs(trial), copied(trial), rate(trial)), (["/b", "/a"].map(String::from), None, None));
}

#[track_caller]
fn assert_completes(trial: &mut Trial) {
    let report = trial.succeed();
    assert_eq!([&report["moved"], &report["bytes_copied"]], [2, 990 * MB]);
    assert_eq!((dirs(trial), rate(trial)), (["/b"; 2].map(String::from), None));
}

#[test]
fn log_dirs_are_honoured_for_new_replicas_and_old_ones() {
    let entry = |at, replicas| json!({ "topic": "a", "partition": at, "replicas": replicas, "log_dirs": ["/b", "any"] });
    let plan = json!({ "partitions": [entry(0, [4, 2]), entry(1, [1, 2])] });
    let mut trial = Trial::on(&Layout::new(&[5, 5])).start(migration(plan, json!({})));
    assert_eq!(trial.succeed()["moved"], 2);
    assert_eq!([dir(&trial, 0, 4), dir(&trial, 1, 1)], ["/b"; 2]);
    assert_eq!(trial.file("rollback.json")["partitions"][1]["log_dirs"], json!(["/a", "any"]));
}

#[test]
fn a_directory_that_can_take_no_replica_refuses_the_whole_plan() {
    let mut layout = Layout::new(&[5; 4]);
    layout.0["brokers"][1]["log_dirs"][1]["offline"] = json!(true);
    layout.0["brokers"][3]["log_dirs"][1]["cordoned"] = json!(true);
    let mut plan = layout.plan(&[("a", &[4, 2])]);
    for (at, dirs) in [["/c", "any"], ["any", "/b"], ["/b", "any"]].into_iter().enumerate() {
        plan["partitions"][at]["log_dirs"] = json!(dirs);
    }
    let run = Trial::on(&layout).start(migration(plan, json!({}))).end_as("failed");
    for fault in [
        "a-0: broker 4 has no log directory /c; it has /a, /b",
        "a-1: log directory /b of broker 2 has failed",
        "a-2: /b is in the cordoned.log.dirs of broker 4",
    ] {
        assert_has(&run["error"]["message"], fault);
    }
    assert_eq!(run["actions"], json!([]));
}

#[test]
fn it_stays_throttled_in_a_pause() {
    let mut trial = under_way(request(json!({})));
    trial.pause();
    assert_winds_down(&mut trial, 10 * MB);
    trial.resume();
    assert_completes(&mut trial);
}

#[test]
fn it_stays_throttled_in_a_freeze() {
    let mut trial = under_way(request(json!({})));
    trial.freeze(true);
    assert_winds_down(&mut trial, 10 * MB);
    trial.freeze(false);
    assert_completes(&mut trial);
}

#[test]
fn a_closing_window_slows_it() {
    let mut trial = under_way(RunRequest { windows: windows(BRIEF_WINDOW, "UTC"), ..request(json!({})) });
    assert_winds_down(&mut trial, 2 * MB);
    assert_completes(&mut trial);
}

#[test]
fn a_closing_window_can_cancel_it_even_after_a_crash() {
    let mut request = request(json!({ "on_window_close": "cancel" }));
    request.windows = windows(BRIEF_WINDOW, "UTC");
    let policy = Crashing::wrap(&mut request);
    for step in 0..3 {
        let mut trial = under_way(request.clone());
        policy.crash_after(step);
        trial.pass(5);
        assert_eq!((copied(&trial), rate(&trial)), (None, None), "step {step}");
        assert_completes(&mut trial);
    }
}

#[test]
fn it_gives_way_to_an_urgent_run() {
    let mut trial = under_way(request(json!({})));
    let urgent = trial.submit(RunRequest { preempt: true, ..another_run(&layout()) });
    trial.pass(10);
    assert_eq!((copied(&trial), trial.moving()), (None, 1));
    trial.cancel(urgent);
    assert_completes(&mut trial);
}

#[test]
fn a_cancel_stops_it() {
    let mut trial = under_way(request(json!({})));
    trial.cancel(trial.id);
    trial.pass(3);
    assert_eq!((dirs(&trial), copied(&trial), rate(&trial)), (["/a"; 2].map(String::from), None, None));
    assert_eq!(trial.run()["state"], "cancelled");
}

#[test]
fn one_that_another_tool_cancels_is_left_alone_and_the_rest_goes_on() {
    let mut trial = under_way(request(json!({})));
    block_on(trial.simulation.cluster().set_log_dir(&PartitionId::new("a", 0), BrokerId(1), "/a")).unwrap();
    trial.pass(30);
    assert!(trial.has_ended());
    assert_has(
        &trial.fail()["summary"],
        "a-0: another tool cancelled or changed the move; broker 1 is not copying",
    );
    assert_eq!(dirs(&trial), ["/a", "/b"]);
}

#[test]
fn its_dry_run_shows_the_bytes_and_the_time() {
    let run = block_on(Trial::on(&layout()).simulation.dry_run(request(json!({})))).unwrap();
    let preview = run.preview.unwrap();
    assert_eq!(preview.bytes_to_copy, 990 * MB);
    assert!((110.0..120.0).contains(&preview.duration_secs), "{} s", preview.duration_secs);
}
