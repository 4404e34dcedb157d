//! The log directories inside a broker.

use std::collections::BTreeMap;

use kastellan_tests::{Kastellan, MB, Output, TestCluster, TestTopic, wait_until};
use serde_json::{Value, json};

use super::snapshots::run;

/// Two brokers with a directory of 100 MB and one of 300 MB, and all 40 MB of each in the first.
fn snapshot() -> Value {
    let dirs = [("/data/a", 100 * MB), ("/data/b", 300 * MB)]
        .map(|(path, total)| json!({"path": path, "total_bytes": total}));
    let partition = |at| json!({"partition": at, "replicas": [at % 2 + 1, 2 - at % 2], "size_bytes": MB});
    json!({
        "brokers": [{"id": 1, "log_dirs": dirs}, {"id": 2, "log_dirs": dirs}],
        "topics": [{"name": "orders", "partitions": (0..40).map(partition).collect::<Vec<_>>()}],
    })
}

/// How many replicas a plan sends to each directory.
fn sent(plan: &Value) -> BTreeMap<String, usize> {
    let mut sent = BTreeMap::new();
    for entry in plan["partitions"].as_array().unwrap() {
        for (broker, dir) in
            entry["replicas"].as_array().unwrap().iter().zip(entry["log_dirs"].as_array().unwrap())
        {
            *sent.entry(format!("{broker}:{}", dir.as_str().unwrap())).or_default() += 1;
        }
    }
    sent.retain(|place, _| !place.ends_with("any"));
    sent
}

#[test]
fn directories_are_evened_out_by_capacity_only_when_that_is_asked_for() {
    run(&snapshot(), "plan").success().says("Nothing to change");
    let plan = run(&snapshot(), "plan --disks").success().says("40.0 MB -> 10.0 MB").json();
    assert_eq!(sent(&plan), [("1:/data/b".into(), 30), ("2:/data/b".into(), 30)].into());
    let dry = run(&snapshot(), "run rebalance --set disks=true --dry-run --json").success().json();
    assert_eq!(dry["preview"]["bytes_to_copy"], 60 * MB);
    assert_eq!(
        dry["preview"]["dirs"][1],
        json!({"broker": 1, "path": "/data/b", "bytes_before": 0, "bytes_after": 30 * MB})
    );
}

#[test]
fn a_directory_is_emptied_or_the_request_gets_a_reason() {
    let plan = run(&snapshot(), "plan --remove-disks 1:/data/a/").success().json();
    assert_eq!(sent(&plan), [("1:/data/b".into(), 40)].into());
    let done = run(&snapshot(), "run rebalance --set remove_disks=1:/data/a --json").success().json();
    assert!(
        done["report"]["summary"]
            .as_str()
            .unwrap()
            .contains("/data/a of broker 1 would have no replicas, and get none"),
        "{done}"
    );
    for (places, reason) in [
        ("1:/data/c", "broker 1 has no log directory /data/c; it has /data/a, /data/b"),
        ("1:/data/a,1:/data/b", "no log directory left"),
        ("9:/data/a", "broker 9 is unknown"),
        ("/data/a", "is not a broker and a path"),
    ] {
        assert_eq!(
            run(&snapshot(), &format!("plan --remove-disks {places}")).exits(2).says(reason).stdout,
            ""
        );
    }
    run(&snapshot(), "plan --remove-disks 1:/data/a --max-disk-percent 10")
        .exits(1)
        .says("fits in no other log directory");
}

#[test]
fn a_new_broker_is_told_its_directories_and_a_removed_one_gets_nothing() {
    let mut before = snapshot();
    let third = json!({"id": 3, "log_dirs": before["brokers"][0]["log_dirs"]});
    before["brokers"].as_array_mut().unwrap().push(third);
    let sent_before = sent(&run(&before, "plan --brokers 2,3").success().json());
    assert_eq!(sent_before, [("3:/data/a".into(), 10), ("3:/data/b".into(), 30)].into());
    before["marks"] = json!({"3": ["removed-dir:/data/a"]});
    assert_eq!(sent(&run(&before, "plan --brokers 2,3").success().json()), [("3:/data/b".into(), 40)].into());
    run(&before, "run rebalance --set brokers=2,3").success();
}

#[test]
fn capacity_and_a_dry_run_show_each_directory() {
    let mut before = snapshot();
    before["marks"] = json!({"2": ["removed-dir:/data/b"]});
    let dirs = run(&before, "run capacity --json").json()["report"]["log_dirs"].take();
    assert_eq!(
        dirs[0],
        json!({"broker": 1, "path": "/data/a", "state": "online", "replicas": 40, "data_bytes": 40 * MB})
    );
    assert_eq!(
        dirs[3],
        json!({"broker": 2, "path": "/data/b", "state": "removed", "replicas": 0, "data_bytes": 0})
    );

    let long = "/var/lib/kafka/volumes/of/this/broker/b";
    let before = serde_json::from_str(&snapshot().to_string().replace("/data/b", long)).unwrap();
    let shown = run(&before, "run rebalance --set disks=true --dry-run").success().stdout;
    assert!(shown.lines().any(|line| line.contains("log-dir") && line.contains(long)), "{shown}");
    let twice = serde_json::from_str(&snapshot().to_string().replace("/data/b", "/data/a")).unwrap();
    run(&twice, "plan").exits(2).says(r#"brokers[0].log_dirs: "/data/a" is listed twice"#);
}

#[test]
fn a_drain_does_not_take_up_an_unfinished_removal() {
    let mut before = snapshot();
    before["brokers"].as_array_mut().unwrap().push(json!({"id": 3}));
    before["marks"] = json!({"1": ["removed-dir:/data/a"]});
    let between_dirs =
        |command| run(&before, command).success().json()["report"]["plan"]["replicas_between_dirs"].take();
    assert_eq!(between_dirs("plan --remove-brokers 2 --json"), 0);
    assert_eq!(between_dirs("plan --brokers 1,2 --json"), 40);
}

#[test]
fn a_directory_with_the_metadata_log_is_not_passed_off_as_empty() {
    let warns = |configs: Value| {
        let mut before = snapshot();
        before["brokers"][0]["configs"] = configs;
        let output = run(&before, "run rebalance --set remove_disks=1:/data/a --json").success();
        output.stdout.contains("/data/a of broker 1: also holds the node's KRaft metadata log")
    };
    assert!(warns(json!({"process.roles": "broker,controller", "log.dirs": "/data/a/, /data/b"})));
    assert!(!warns(
        json!({"process.roles": "broker", "log.dirs": "/data/a,/data/b", "metadata.log.dir": "/meta"})
    ));
    assert!(!warns(json!({"process.roles": "", "log.dirs": "/data/a,/data/b"})));
}

fn on(kastellan: &Kastellan, command: &str) -> Output {
    kastellan.run(&command.split(' ').chain(["--config", Kastellan::CONFIG]).collect::<Vec<_>>())
}

/// The sizes of the topic's replicas in each of the broker's two directories, as `kafka-log-dirs` has them.
fn sizes(topic: &TestTopic<'_>, broker: i32) -> [Vec<u64>; 2] {
    let kafka = topic.cluster();
    let asked = ["log-dirs", "--describe", "--broker-list", &broker.to_string(), "--topic-list", &topic.name];
    let answer: Value =
        serde_json::from_str(kafka.tool(&asked).success().stdout.trim().lines().last().unwrap()).unwrap();
    [1, 2].map(|number| {
        let dirs = answer["brokers"][0]["logDirs"].as_array().unwrap();
        let dir = dirs.iter().find(|dir| dir["logDir"] == kafka.log_dir(broker, number)).unwrap();
        dir["partitions"].as_array().unwrap().iter().map(|it| it["size"].as_u64().unwrap()).collect()
    })
}

#[test]
#[ignore = "needs Kafka"]
fn a_directory_is_emptied_under_load_stays_empty_and_is_filled_again_once_restored() {
    let kafka = TestCluster::with("--log-dirs 2");
    let (topic, kastellan) = (kafka.topic("disks", [[1, 2]; 24]), Kastellan::on(&kafka, ""));
    topic.fill(2 * MB);
    let (load, dir) = (topic.load(100_000), kafka.log_dir(1, 2));
    on(&kastellan, &format!("run rebalance --set remove_disks=1:{dir}"))
        .success()
        .says("has no replicas, and gets none");
    assert_eq!(sizes(&topic, 1).map(|sizes| sizes.len()), [24, 0]);
    let late = kafka.topic("late", [[1]; 4]);
    assert_eq!(sizes(&late, 1).map(|sizes| sizes.len()), [4, 0]);
    on(&kastellan, "status brokers 1")
        .success()
        .says(&format!("removed-dir:{dir}"))
        .says("online,removed,cordoned");
    assert!(!on(&kastellan, "plan --disks").success().stdout.contains(&dir));

    on(&kastellan, "brokers restore 1").success();
    wait_until("the directory to take replicas", || {
        on(&kastellan, "plan --disks").success().stdout.contains(&dir)
    });
    on(&kastellan, "run rebalance --set disks=true").success();
    load.finish();
    let [first, second] = sizes(&topic, 1).map(|sizes| sizes.iter().sum::<u64>());
    assert!(first.abs_diff(second) <= (first + second) / 20, "{first} and {second}");
    wait_until("no config to be left", || {
        kafka.overrides().keys().all(|key| !key.contains("cordoned")) && kafka.throttles().is_empty()
    });
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_failed_directory_is_removed_by_replacing_its_replicas_under_load() {
    let kafka = TestCluster::with("--log-dirs 2");
    let (topic, kastellan) = (kafka.topic("failing", [[2, 4]; 6]), Kastellan::on(&kafka, ""));
    topic.fill(MB);
    let (load, dir, lost) = (topic.load(100_000), kafka.log_dir(4, 2), sizes(&topic, 4)[1].len());
    let _failed = kafka.fail_log_dir(4, &dir);
    wait_until("the replicas to be offline", || {
        topic.partitions().iter().filter(|it| !it.offline.is_empty()).count() == lost
    });
    let only = format!("--set topics={}", topic.name);
    on(&kastellan, &format!("run rebalance {only} --set remove_disks=4:{dir}")).success().says("has failed");
    load.finish();
    assert!(lost > 0 && topic.partitions().iter().all(|it| it.isr.len() == 2 && it.offline.is_empty()));
    assert_eq!(topic.replicas().iter().filter(|replicas| replicas.contains(&4)).count(), 6 - lost);
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_cordon_that_outlives_its_directory_is_lifted_unasked() {
    let kafka = TestCluster::private("--brokers 2 --log-dirs 7");
    let (kastellan, theirs) = (Kastellan::on(&kafka, ""), kafka.log_dir(2, 2));
    kafka.set_broker_config(2, "cordoned.log.dirs", &theirs);
    kafka.set_broker_config(2, "log.cleaner.threads", "2");
    let empty_dir = |number| {
        let dir = kafka.log_dir(2, number);
        on(&kastellan, &format!("run rebalance --set remove_disks=2:{dir}")).success();
        dir
    };
    let drop_dir = |number| restart_with(&kafka, &format!(",{}", empty_dir(number)), "");
    let is_sound = || {
        let describe = ["configs", "--describe", "--entity-type", "brokers", "--entity-name", "2"];
        let configs = kafka.tool(&describe).success().stdout;
        configs.contains(&format!("  cordoned.log.dirs={theirs} "))
            && configs.contains("  log.cleaner.threads=2 ")
    };
    for (number, command) in [(5, "brokers restore 2"), (4, "run leader-rebalance")] {
        drop_dir(number);
        assert!(!is_sound());
        on(&kastellan, "run audit").says("Broker 2 ignores its dynamic configs");
        on(&kastellan, command).success();
        wait_until("the broker to apply its configs", is_sound);
    }

    let topic = kafka.topic("moved", [[1]]);
    topic.fill(30 * MB);
    kastellan.write("plan.json", topic.plan([[2]]).to_string());
    let dir = empty_dir(7);
    let migration = "run migrate --set plan=plan.json --set throttle=2MB/s --config";
    let killed = kastellan.spawn(&migration.split(' ').chain([Kastellan::CONFIG]).collect::<Vec<_>>());
    wait_until("the move to start", || !kafka.moving().is_empty());
    killed.kill();
    let id =
        on(&kastellan, "runs list --json").success().json()["items"][0]["id"].to_string().replace('"', "");
    restart_with(&kafka, &format!(",{dir}"), "");
    for (steering, next) in [("resume", 6), ("rollback", 3)] {
        assert!(!is_sound());
        on(&kastellan, &format!("runs {steering} {id}")).success();
        wait_until("the broker to apply its configs", || is_sound() && kafka.throttles().is_empty());
        drop_dir(next);
    }
    assert_eq!(topic.replicas(), [[1]]);

    on(&kastellan, "freeze --reason incident").success();
    let server = kastellan.serve();
    assert!(!is_sound());
    on(&kastellan, "unfreeze").success();
    wait_until("the server to lift the cordon", is_sound);
    wait_until("the mark to go", || !server.http.get("/v1/clusters").body.contains("removed-dir"));
}

fn restart_with(kafka: &TestCluster, old: &str, new: &str) {
    let file = kafka.dir().join("2/node.properties");
    kafka.script(&["stop", "2"]).success();
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace(old, new)).unwrap();
    kafka.script(&["start", "2"]).success();
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_removal_copes_with_a_closing_slash_and_is_rolled_back_where_its_directory_remains() {
    let kafka = TestCluster::private("--brokers 2 --log-dirs 4");
    let (kastellan, [slashed, kept, dropped]) =
        (Kastellan::on(&kafka, ""), [2, 3, 4].map(|it| kafka.log_dir(2, it)));
    restart_with(&kafka, &slashed, &format!("{slashed}/"));
    let removal = format!("run rebalance --json --set remove_disks=2:{slashed}/,2:{kept},2:{dropped}");
    let removal = on(&kastellan, &removal).success().json()["id"].take();
    let cordon = || {
        let describe = ["configs", "--describe", "--entity-type", "brokers", "--entity-name", "2"];
        let configs = kafka.tool(&describe).success().stdout;
        [&slashed, &kept, &dropped].map(|dir| configs.contains(dir))
    };
    wait_until("the cordon", || cordon() == [false, true, true]);
    restart_with(&kafka, &format!(",{dropped}"), "");
    on(&kastellan, "run leader-rebalance").success();
    wait_until("one cordon to be lifted", || cordon() == [false, true, false]);

    let runs = on(&kastellan, "runs list --json").success().json();
    let forget =
        runs["items"].as_array().unwrap().iter().find(|it| it["policy"] == "forget-log-dirs").unwrap();
    let roll_back =
        |id: &Value| on(&kastellan, &format!("runs rollback {}", id.to_string().trim_matches('"')));
    roll_back(&forget["id"]).exits(1).says("no longer has the log directory");
    roll_back(&removal).success();
    wait_until("the other cordon to be lifted", || cordon() == [false; 3]);
    assert!(!on(&kastellan, "clusters list").success().stdout.contains("removed-dir"));
}
