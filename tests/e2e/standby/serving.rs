//! What a standby answers, and how the lead changes hands.

use kastellan_test_postgres::TestPostgres;
use kastellan_tests::{repository, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{SIMULATED, is_ready, lead, leader, machine};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_standby_serves_reads_names_the_leader_and_takes_over_at_a_sigterm() {
    let database = TestPostgres::start();
    let machines = [(); 2].map(|()| machine(&database.url, SIMULATED));
    let mut servers = std::thread::scope(|scope| {
        Vec::from(machines.each_ref().map(|it| scope.spawn(|| it.serve())).map(|it| it.join().unwrap()))
    });
    let at = leader([&servers[0], &servers[1]]);
    let (first, standby, beside_standby) = (servers.remove(at), servers.remove(0), &machines[1 - at]);
    standby.http.get("/readyz").status(503);
    assert!(standby.http.get("/metrics").body.contains("kastellan_leader 0"));
    wait_until("the standby to know", || standby.http.get("/v1/me").json()["standby"]["leader"].is_object());
    let refusal = standby.http.post("/v1/jobs/elect/runs", Value::Null).status(503).json();
    assert_eq!(
        (&refusal["leader"], database.sql("SELECT count(*) FROM runs")),
        (&json!(first.url()), "0".into())
    );

    // Through the standby's socket, through its URL, and with no server on the machine.
    beside_standby.run(&["freeze", "--reason", "drill"]).success();
    beside_standby.run(&["jobs", "run", "elect", "--dry-run", "--server", standby.url()]).success();
    let laptop = machine(&database.url, SIMULATED);
    laptop.run(&["brokers", "cordon", "1"]).success();
    laptop.run(&["clusters", "list"]).success().says("1 cordoned").says("drill");
    let component = repository("policies/dist/audit.wasm");
    laptop.run(&["policy", "push", component.to_str().unwrap(), "--name", "mine"]).success();
    wait_until("the upload", || standby.http.get("/v1/policies/mine").code == 200);
    assert_eq!(standby.items("/v1/clusters")[0]["marks"], json!({"1": ["cordoned"]}));

    standby.process.signal(Signal::STOP);
    laptop.run(&["runs", "list", "--server", &format!("{},{}", standby.url(), first.url())]).success();
    standby.process.signal(Signal::CONT);
    let both = format!("{},{}", first.url(), standby.url());
    let log = first.stop().says("handed the lead over");
    laptop.run(&["unfreeze", "--server", &both]).success();
    standby.wait_for_state(&standby.start_run(json!({"policy": "mine"})), "succeeded");
    standby.http.send("DELETE", "/v1/policies/mine", "").status(204);
    let again = machines[at].serve();
    again.http.get("/v1/policies/mine").status(404);
    assert!(!format!("{log}{}", standby.process.stderr()).contains(TestPostgres::PASSWORD));
    assert_eq!((is_ready(&again), database.sql("SELECT epoch FROM leader")), (false, "2".into()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lost_answer_and_a_restart_of_the_database_neither_lose_nor_repeat_a_run() {
    let database = TestPostgres::start();
    let proxy = database.proxy();
    let machine = machine(&proxy.url, SIMULATED);
    let server = lead(&machine);
    let keyed = server.http.header("idempotency-key", "doomed-key");
    proxy.lose_the_answer_to(r#""idempotency_key":""#);
    assert_eq!(keyed.post("/v1/jobs/elect/runs", Value::Null).status(503).json()["retry"], true);
    leader([&server]);
    assert_eq!(keyed.post("/v1/jobs/elect/runs", Value::Null).status(202).json()["id"], "1");
    server.wait_for_state("1", "succeeded");

    database.script(&["stop"]);
    let command = machine.spawn(&["jobs", "run", "elect", "--wait"]);
    server.process.wait_for_output("could not be renewed");
    database.script(&["start"]);
    command.wait().success();
    assert_eq!(database.sql("SELECT id, state FROM runs ORDER BY id"), "1|succeeded\n2|succeeded");
}
