//! The leader is lost in the middle of real work. `scripts/soak --standby` has every other way to lose it.

use std::sync::Arc;

use async_trait::async_trait;
use kastellan_kafka::Kafka;
use kastellan_model::{Cluster, ClusterError, ClusterResult, ClusterWriter, Fence, Pass, Scope};
use kastellan_test_postgres::TestPostgres;
use kastellan_tests::{Kastellan, MB, TestCluster, block_on, replicas, wait_for, wait_until};
use serde_json::json;

use super::{is_ready, lead, leader, machine};
use crate::engine::{MOVE_JOB, Migration};
use crate::nodes::roll_config;

fn on(kafka: &TestCluster, url: &str, rest: &str) -> Kastellan {
    machine(url, &format!("{rest}\n[clusters.test]\nbootstrap_servers = {:?}", kafka.bootstrap()))
}

#[test]
#[ignore = "needs Kafka"]
fn a_standby_finishes_the_migration_of_a_leader_that_is_cut_off_from_the_database() {
    let (kafka, database) = (TestCluster::shared(), TestPostgres::start());
    let (migration, proxy) = (Migration::new(&kafka, 6, 8 * MB), database.proxy());
    let machines = [&proxy.url, &database.url].map(|url| on(&kafka, url, MOVE_JOB));
    let (first, second) = (lead(&machines[0]), machines[1].serve());
    kafka.wait_until_earlier_copies_are_forgotten();
    let id = migration.trigger(&first, "4MB/s");
    migration.wait_until_copying();
    proxy.cut(true);
    leader([&second]);
    assert!(!is_ready(&first));
    second.wait_for_state(&id, "succeeded");
    migration.assert_done();

    proxy.cut(false);
    first.process.wait_for_output("is the leader, with epoch 2");
    let moves = first.items(&format!("/v1/runs/{id}/moves"));
    assert_eq!(moves.iter().map(|it| it["state"].as_str().unwrap()).collect::<Vec<_>>(), ["done"; 6]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_command_hands_its_migration_to_a_server_that_starts_and_follows_it_to_its_end() {
    let (kafka, database) = (TestCluster::shared(), TestPostgres::start());
    let migration = Migration::new(&kafka, 6, 8 * MB);
    let [laptop, other] = [(); 2].map(|()| on(&kafka, &database.url, MOVE_JOB));
    kafka.wait_until_earlier_copies_are_forgotten();
    laptop.write("plan.json", migration.settings("")["plan"].to_string());
    let command = laptop.spawn(&["run", "migrate", "--set", "plan=plan.json", "--set", "throttle=500KB/s"]);
    migration.wait_until_copying();
    let server = lead(&other);
    command.wait_for_output("takes over from this command");
    server.http.post("/v1/runs/1/throttle", json!({"rate": "100MB/s"})).status(200);
    assert!(!command.wait().success().stderr.contains("no server"));
    migration.assert_done();
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_standby_follows_the_hook_of_a_killed_leader_and_restarts_no_broker_twice() {
    let (kafka, database, shared) = (TestCluster::shared(), TestPostgres::start(), Kastellan::new());
    let _topic = kafka.topic("rolled", [[4, 2, 3], [1, 2, 3]]);
    let script = format!(r#"sleep 2; echo $1 >>{}/restarted; "$KAFKA" restart $1"#, shared.dir().display());
    let config = roll_config(&kafka, &script, "brokers = [4], settle = '1s'");
    let machines = [(); 2].map(|()| on(&kafka, &database.url, &config));
    let (first, second) = (lead(&machines[0]), machines[1].serve());
    let id = first.trigger("roll", json!({}));
    wait_until("the hook", || database.sql("SELECT count(*) FROM hook_calls") == "1");
    first.kill();
    second.wait_for_state(&id, "succeeded");
    assert_eq!(std::fs::read_to_string(shared.dir().join("restarted")).unwrap(), "4\n");
    assert_eq!(database.sql("SELECT count(*) FROM hook_calls"), "0");
}

struct Closed;

#[async_trait]
impl Fence for Closed {
    async fn pass(&self, _: &str) -> ClusterResult<Pass> {
        Err(ClusterError::Refused("the fence is closed".to_owned()))
    }
}

#[test]
#[ignore = "needs Kafka"]
fn behind_a_closed_fence_reads_work_and_no_write_reaches_kafka() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("fenced", [[1, 2]]);
    let (fenced, before) = (Kafka::new(kafka.bootstrap(), None).unwrap(), kafka.overrides());
    fenced.set_fence(Arc::new(Closed));
    block_on(async {
        fenced.metadata(Scope::All).await.and(fenced.groups().await).and(fenced.quorum().await).unwrap();
        let values = [("retention.ms".to_owned(), Some("99999999".to_owned()))].into();
        let answers = [
            format!("{:?}", fenced.reassign(&[(topic.id(0), replicas(&[3, 4]))]).await),
            format!(
                "{:?}",
                fenced
                    .alter_configs(&[kastellan_model::ConfigChange { resource: topic.resource(), values }])
                    .await
            ),
            format!("{:?}", fenced.ledger().write(&[("key".to_owned(), None)]).await),
        ];
        assert!(answers.iter().all(|answer| answer.contains("the fence is closed")), "{answers:?}");
    });
    assert_eq!((topic.replicas(), kafka.overrides()), (vec![vec![1, 2]], before));
}

#[test]
#[ignore = "needs Kafka"]
fn on_sqlite_a_second_server_with_a_changing_job_is_told_so() {
    let kafka = TestCluster::shared();
    let nightly = "[jobs.nightly]\npolicy = 'leader-rebalance'\nschedule = '0 0 29 2 *'";
    let machines = [nightly, nightly, ""].map(|jobs| Kastellan::on(&kafka, jobs));
    let [first, second, reader] = machines.each_ref().map(Kastellan::serve);
    for (server, other) in [(&second, &machines[0]), (&first, &machines[1])] {
        server.process.wait_for_output(&format!(
            "{}) also runs jobs that change this cluster: nightly",
            other.data_dir().display()
        ));
        let findings = || server.items("/v1/clusters/test/findings");
        wait_for("the finding", || findings().into_iter().find(|it| it["code"] == "second-server"));
    }
    assert!(!reader.stop().stderr.contains("Another Kastellan"));
}
