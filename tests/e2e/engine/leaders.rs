//! A scheduled leader rebalance keeps to its window.

use chrono::{DateTime, Duration, DurationRound, Utc};
use kastellan_tests::{Kastellan, TestCluster, wait_for, wait_until};
use rustix::process::Signal;

use super::list;

fn job(kafka: &TestCluster, opens: DateTime<Utc>) -> String {
    let local = |time: DateTime<Utc>| (time + Duration::hours(8)).format("%H:%M");
    format!(
        r#"
        [clusters.test]
        bootstrap_servers = "{}"

        [jobs.leaders]
        policy = "leader-rebalance"
        cluster = "test"
        schedule = "0/2 * * * * ?"
        timezone = "Asia/Shanghai"
        windows = ["Mon-Sun {}-{}"]
        settings = {{ settle = "2s" }}
        "#,
        kafka.bootstrap(),
        local(opens),
        local(opens + Duration::hours(1)),
    )
}

/// Restarts a broker while the window is closed, then moves the window to the minute that lies `ahead`.
fn leaders_come_back_only_in_a_window_that_opens(ahead: Duration) {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("leaders", [[4, 2], [2, 3], [4, 3], [3, 4]]);
    let kastellan = Kastellan::new();
    kastellan.write(Kastellan::CONFIG, job(&kafka, Utc::now() + Duration::hours(6)));
    let server = kastellan.serve();
    let runs = || server.items("/v1/runs?job=leaders");

    kafka.restart(4);
    let so_far = runs().first().map(|run| run["id"].clone());
    wait_until("three more slots", || {
        runs().iter().take_while(|run| Some(&run["id"]) != so_far.as_ref()).count() >= 3
    });
    for run in runs() {
        assert!(run["state"] == "skipped" && run["reason"].as_str().unwrap().contains("window"), "{run:#}");
    }
    assert_eq!(topic.leaders(), [2, 2, 3, 3]);

    let opens = (Utc::now() + ahead).duration_trunc(Duration::minutes(1)).unwrap();
    kastellan.write(Kastellan::CONFIG, job(&kafka, opens));
    server.process.signal(Signal::HUP);
    wait_until("the leaders to come back", || {
        let leaders = topic.leaders();
        assert!(Utc::now() >= opens || leaders == [2, 2, 3, 3], "leaders changed before the window opened");
        leaders == [4, 2, 4, 3]
    });
    let elected = wait_for("the run that elected them to end", || {
        let ended = runs().into_iter().filter(|run| run["state"] == "succeeded");
        ended
            .map(|run| server.run(&run["id"].to_string().replace('"', "")))
            .find(|run| !list(run, "actions").is_empty())
    });
    assert_eq!(elected["trigger"], "schedule");
    let subjects: Vec<_> =
        list(&elected, "actions").iter().map(|action| action["subject"].as_str().unwrap()).collect();
    assert!([0, 2].iter().all(|&at| subjects.contains(&&*topic.id(at).to_string())), "{elected:#}");
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_scheduled_job_restores_leaders_only_inside_its_window() {
    leaders_come_back_only_in_a_window_that_opens(Duration::zero());
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_scheduled_job_waits_for_the_clock_to_open_its_window() {
    leaders_come_back_only_in_a_window_that_opens(Duration::seconds(65));
}
