//! Files that never end, and who may read the files that Kastellan writes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use kastellan_tests::{Kastellan, Output};
use serde_json::json;

use super::{serve_under, simulated, under};

#[test]
fn an_endless_file_is_refused_with_its_limit_wherever_it_is_named() {
    let kastellan = simulated("");
    let nowhere = "--bootstrap-server 127.0.0.1:1";
    for (command, limit) in [
        ("check --config /dev/zero".to_owned(), "16.8 MB"),
        (format!("status {nowhere} --command-config /dev/zero"), "16.8 MB"),
        ("plan --snapshot /dev/zero".to_owned(), "268.4 MB"),
        ("run migrate --dry-run --set plan=/dev/zero".to_owned(), "268.4 MB"),
        ("run migrate --dry-run --settings /dev/zero".to_owned(), "268.4 MB"),
        ("run /dev/zero --dry-run".to_owned(), "268.4 MB"),
        ("reassign --verify --reassignment-json-file /dev/zero".to_owned(), "268.4 MB"),
        ("elect --election-type preferred --path-to-json-file /dev/zero".to_owned(), "268.4 MB"),
    ] {
        kastellan.run(&Vec::from_iter(command.split(' '))).exits(2).says(limit);
    }
    let piped = under(&["sh", "-c", r#"yes | "$@""#, "sh"], &kastellan, &["run", "audit", "--settings", "-"]);
    Output::of(piped).exits(2).says("limit of 268.4 MB");

    for (config, limit) in [
        ("tokens.ci = { secret = { file = '/dev/zero' }, role = 'viewer' }", "16.8 MB"),
        ("api.tls = { certificate = '/dev/zero', key = '/dev/zero' }", "16.8 MB"),
        ("jobs.move = { policy = 'migrate', settings.plan = '/dev/zero' }", "268.4 MB"),
    ] {
        kastellan.write(Kastellan::CONFIG, format!("{config}\nclusters.test.snapshot = 'cluster.json'"));
        kastellan.run(&["serve", "--listen", "127.0.0.1:0"]).exits(2).says(limit);
    }
}

#[test]
fn a_snapshot_has_the_same_limit_on_replicas_as_a_plan() {
    let kastellan = Kastellan::new();
    let partition = json!({"partition": 0, "replicas": Vec::from_iter(1..=200_000)});
    let snapshot = json!({"brokers": [{"id": 1}], "topics": [{"name": "wide", "partitions": [partition]}]});
    kastellan.write("wide.json", snapshot.to_string());
    kastellan.run(&["status", "--snapshot", "wide.json"]).exits(2).says("limit of 1000 replicas");
}

#[test]
fn only_its_owner_can_read_the_database_or_a_backup() {
    let kastellan = simulated("");
    let careless = ["sh", "-c", r#"umask 0 && exec "$@""#, "sh"];
    let files = || fs::read_dir(kastellan.data_dir()).unwrap().map(|entry| entry.unwrap().path());
    let assert_private = || {
        assert!(files().any(|file| file.ends_with("kastellan.db-wal")));
        for file in files() {
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{}", file.display());
        }
    };
    let server = serve_under(&careless, &kastellan);
    Output::of(under(&careless, &kastellan, &["backup", kastellan.data_dir().to_str().unwrap()])).success();
    assert_private();

    server.kill();
    for file in files().filter(|file| file.to_str().unwrap().contains("kastellan.db")) {
        fs::set_permissions(file, Permissions::from_mode(0o644)).unwrap();
    }
    let _server = serve_under(&careless, &kastellan);
    assert_private();
}
