//! A history goes from SQLite to PostgreSQL, and through backups to either.

use kastellan_test_postgres::TestPostgres;
use kastellan_tests::{Kastellan, repository};
use serde_json::json;

use super::{SIMULATED, configure, lead, machine};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_history_is_imported_backed_up_and_restored_to_both_kinds_of_database() {
    let (database, own) = (TestPostgres::start(), format!("policy_dir = 'policies'\n{SIMULATED}"));
    let old = machine(&database.url, "");
    configure(&old, &own);
    old.write("policies/mine.wasm", std::fs::read(repository("policies/dist/audit.wasm")).unwrap());
    old.run(&["run", "mine"]).success();
    old.run(&["freeze", "--reason", "before the move"]).success();
    let history = |machine: &Kastellan| machine.run(&["runs", "show", "1", "--json"]).success().json();
    let before = history(&old);

    configure(&old, &format!("database = {{ env = 'DATABASE_URL' }}\n{own}"));
    for command in [&["serve", "--listen", "0"][..], &["runs", "list"]] {
        old.run(command).exits(2).says("kastellan database import");
    }
    old.run(&["database", "import"]).success();
    old.run(&["database", "import"]).exits(2).says("there is no");
    configure(&old, &own);
    old.run(&["runs", "list"]).exits(2).says("are in PostgreSQL");

    let new = machine(&database.url, SIMULATED);
    let server = lead(&new);
    assert_eq!(history(&new), before);
    assert!(server.items("/v1/clusters")[0]["frozen"].as_str().unwrap().contains("before the move"));
    server.wait_for_state(&server.start_run(json!({"policy": "mine"})), "succeeded");
    let backup = new.dir().join("backup.db");
    let backup = backup.to_str().unwrap();
    new.run(&["backup", backup]).success();
    old.write("b.toml", format!("database = {:?}\ndata_dir = 'other'", database.url));
    old.run(&["restore", backup, "--config", "b.toml"]).exits(1).says("is using it");

    let (on_postgres, on_sqlite) = (machine(&database.schema("restored"), SIMULATED), machine("", ""));
    configure(&on_sqlite, &own);
    for restored in [on_postgres, on_sqlite] {
        restored.run(&["restore", "cluster.json"]).exits(2).says("cluster.json cannot be used");
        restored.run(&["restore", backup]).success();
        assert_ne!(restored.run(&["restore", backup]).code, Some(0));
        assert_eq!(history(&restored), before);
        restored.run(&["clusters", "list"]).success().says("restored from a backup");
        restored.run(&["unfreeze"]).success();
        assert_eq!(restored.run(&["run", "mine", "--json"]).success().json()["id"], "3");
    }
}
