//! A config gives the right values, or an error that names the line, the key and the cause.

use std::path::Path;

use kastellan_config::{ApprovalRule, ClusterSource, Config};
use kastellan_input::{Bytes, Rate, Reassignment, Span, kafka};
use kastellan_model::{BrokerId, GrantKind};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const EXAMPLE: &str = include_str!("../../../dist/kastellan.example.toml");
const CLUSTER: &str = "[clusters.prod]\nbootstrap_servers = \"k:9092\"\n";

fn parse(text: &str) -> Result<Config, String> {
    Config::parse(text, Path::new("/etc/kastellan")).map_err(|error| error.to_string())
}

#[test]
fn the_example_resolves_and_gains_the_read_only_jobs() {
    let config = parse(EXAMPLE).unwrap();
    assert_eq!(config.policy_dir.unwrap(), Path::new("/etc/kastellan/policies"));
    assert_eq!(
        Vec::from_iter(config.engine.jobs.keys()),
        ["nightly-leaders", "patch", "prod-audit", "prod-capacity", "weekend-rebalance"]
    );
    assert_eq!(config.engine.jobs["weekend-rebalance"].approval, ApprovalRule::Manual);
    assert_eq!(config.engine.jobs["prod-capacity"].schedule.as_ref().unwrap().to_string(), "0 0,12 * * *");
    assert_eq!(config.engine.clusters["prod"].regions[0].broker_capacity_bytes_per_sec, Some(120 << 20));
}

#[test]
fn values_may_be_written_as_people_write_them() {
    let config = parse(
        "[clusters.prod]\nbootstrap_servers = [\" a:1\", \"b:2, c:3\"]\nledger = \"False\"\nguardrails.protected_topics = \"orders, pay*\"\nregions.hot.brokers = [\"1\", 2]\n\
         [jobs.j]\npolicy = \"p\"\nwindows = \"sat\"\ntimezone = \"europe/berlin\"\nstart_at = 2030-01-31T02:00:00\n\
         approval = \"Manual\"\ngrants = { Elect = \"orders-*\" }",
    )
    .unwrap();
    let (cluster, job) = (&config.engine.clusters["prod"], &config.engine.jobs["j"]);
    assert_eq!(
        cluster.source,
        ClusterSource::Kafka { bootstrap_servers: "a:1,b:2,c:3".into(), command_config: None }
    );
    assert_eq!((cluster.ledger, &cluster.regions[0].brokers), (false, &vec![BrokerId(1), BrokerId(2)]));
    assert_eq!(cluster.guardrails.protected_topics.0, ["orders", "pay*"]);
    assert_eq!(job.start_at.unwrap().to_rfc3339(), "2030-01-31T01:00:00+00:00");
    assert!(
        job.grants.covers(GrantKind::Elect, "orders-eu") && !job.grants.covers(GrantKind::Elect, "users")
    );
}

#[test]
fn each_fault_is_named_with_its_line_and_key() {
    for (line, expected) in [
        ("shedule = \"@daily\"", "line 5: jobs.j.shedule: there is no such key; did you mean schedule?"),
        ("cluster = \"prd\"", "line 5: jobs.j.cluster: there is no cluster \"prd\"; did you mean prod?"),
        ("schedule = \"* *\"", "line 5: jobs.j.schedule: \"* *\" is not a schedule: it has 2 fields"),
        (
            "cleanup_deadline = 90",
            "line 5: jobs.j.cleanup_deadline: \"90\" is not a duration: 90 is ambiguous",
        ),
        ("grants = [\"all\"]", "line 5: jobs.j.grants: there is no grant \"all\"; choose from elect"),
        (
            "grants = { quotas = [\"etl-*\"] }",
            "line 5: jobs.j.grants: the quotas grant cannot be limited to [\"etl-*\"]",
        ),
        ("timezone = “UTC”", "line 5: "),
    ] {
        let error = parse(&format!("{CLUSTER}[jobs.j]\npolicy = \"p\"\n{line}")).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn faults_in_hooks_events_and_webhooks_are_named() {
    let job = "[jobs.j]\npolicy = 'p'\n";
    for (text, expected) in [
        ("[hooks.h]\ncommand = 'systemctl restart kafka'", "line 4: hooks.h.command: no shell splits it"),
        ("[hooks.h]\ncommand = ['ssh', '{hots}']", "line 4: hooks.h.command: {hots} is not one of"),
        ("[hooks.h]\ncommand = ['{host}']", "line 4: hooks.h.command: its first item is the program"),
        ("[hooks.h]\nurl = 'http://{host}.example/x'", "line 4: hooks.h.url: "),
        ("[hooks.h]\nurl = 'http://a:b@c.example'", "line 4: hooks.h.url: put its login into headers"),
        ("[hooks.h]\nurl = 'http://c.example'\nmanual = true", "hooks.h: give exactly one of"),
        ("[hooks.h]\nmanual = true\nread_only = true", "line 5: hooks.h.read_only: a hook that restarts"),
        (&format!("{job}grants = {{ hooks = ['gone'] }}"), "line 5: jobs.j.grants"),
        (&format!("{job}hold = '5m'"), "line 5: jobs.j.hold: "),
        ("watch.ignore = ['slow-brokr']", "did you mean slow-broker?"),
        ("[webhooks.w]\nurl = 'http://c.example'\nclusters = 'prd'", "did you mean prod?"),
        ("[webhooks.w]\nurl = 'http://c.example'\nmin_severity = 'high'", "line 5: webhooks.w.min_severity"),
    ] {
        let error = parse(&format!("{CLUSTER}{text}")).expect_err(text);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_secret_comes_from_a_file_and_is_never_shown() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("token"), "correct-horse-battery\r\n").unwrap();
    let config =
        Config::parse("[tokens.ci]\nsecret = { file = \"token\" }\nrole = \"viewer\"", folder.path())
            .unwrap();
    assert_eq!(config.server.tokens[0].secret.expose(), "correct-horse-battery");
    assert!(!format!("{config:?}").contains("horse"));
    for broken in ["secret = \"horse\"", "secret = \"correct-horse-battery"] {
        assert!(!parse(&format!("[tokens.ci]\nrole = \"viewer\"\n{broken}")).unwrap_err().contains("horse"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_slip_anywhere_is_harmless_or_has_a_line(at in 0..EXAMPLE.len(), slip in "[a-z0-9\"=\\[\\]., é-]") {
        let mut text = EXAMPLE.to_owned();
        text.replace_range(at..=at, &slip);
        prop_assert!(parse(&text).err().is_none_or(|error| error.starts_with("line ")), "{:?}", parse(&text).err());
    }
}

#[test]
fn an_error_inside_a_list_or_a_table_has_its_own_line_and_path() {
    let job = format!("{CLUSTER}[jobs.a]\npolicy = 'audit'\n[jobs.a.grants]\nelect = 'a'\nreassign = [1]\n");
    assert_eq!(
        parse(&job).unwrap_err(),
        "line 7: jobs.a.grants.reassign[0]: invalid type: integer `1`, expected a string"
    );
    assert_eq!(
        parse("[tokens.a]\nrole = 'viewer'\n[tokens.a.secret]\nname = 'a'").unwrap_err(),
        "line 4: tokens.a.secret.name: there is no such key; the keys here are env, file"
    );
}

#[test]
fn fuzzed_units_are_refused_or_stored_unchanged() {
    fn check<T: std::str::FromStr + serde::Serialize + PartialEq>(text: &str) {
        let Ok(value) = text.parse::<T>() else { return };
        let stored = serde_json::json!(value);
        assert!(stored.as_str().unwrap().parse().ok() == Some(value), "it is stored as {stored}");
        assert!(
            stored.as_str().unwrap().starts_with(|it| it != '0') || !text.contains(['1', '5']),
            "it is rounded to 0"
        );
    }
    kastellan_fuzz::text(
        &["1.5GB", "512 MiB/s", "1_048_576", "0.5kBps", "1h30m", "0.5 s", "7 days"],
        |text| {
            check::<Bytes>(text);
            check::<Rate>(text);
            check::<Span>(text);
        },
    );
}

#[test]
fn fuzzed_files_of_kafkas_tools_are_refused_or_written_unchanged() {
    let plan = r#"{"version":1, // a
        "partitions":[{"topic":"a","partition":"0","replicas":[1,2],"log_dirs":["any","/b"]},]}"#;
    let pasted = format!(
        "Current partition replica assignment\n{plan}\nProposed partition reassignment configuration\n{plan}"
    );
    kastellan_fuzz::text(&[plan, &pasted, "[1, 2;5-7]"], |text| {
        if let Ok(plan) = text.parse::<Reassignment>() {
            assert_eq!(plan.to_kafka_json().unwrap().parse(), Ok(plan));
        }
        assert!(kafka::parse_broker_list(text).unwrap_or_default().iter().all(|&id| id >= 0));
    });
}
