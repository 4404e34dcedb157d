//! Settings and a cluster's quotas in, changes and findings out.

use kastellan_sdk::quotas::{ActiveOverride, Quota};
use kastellan_sdk::{BrokerId, Layout, PartitionSpec, Value, json};

use crate::plan::{Memory, Present, plan};
use crate::quota::{CLIENT_ID, Entity, PRODUCER_BYTE_RATE, Slot, USER};
use crate::report::Report;
use crate::settings::{Mode, Settings};
use crate::{Quotas, budget};

/// A job and the cluster that it runs on.
#[derive(Default)]
struct Job {
    present: Present,
    memory: Memory,
    /// Of topic `orders`.
    leaders: Vec<BrokerId>,
    /// Of each of its partitions, on a cluster with a replica selector.
    followers: Vec<BrokerId>,
    crashes_after_setting: bool,
    is_ad_hoc: bool,
    is_dry_run: bool,
}

fn client(id: &str) -> Slot {
    Slot { entity: Entity::from_settings([(CLIENT_ID, Some(id))]), key: PRODUCER_BYTE_RATE.into() }
}

fn clients(rates: &[(&str, u64)]) -> Value {
    let quotas: Vec<Value> = rates
        .iter()
        .map(|(id, rate)| json!({"client_id": id, "producer_byte_rate": format!("{rate}B/s")}))
        .collect();
    json!({ "quotas": quotas })
}

impl Job {
    fn run(&mut self, settings: Value) -> Report {
        let settings: Settings = serde_json::from_value(settings).unwrap();
        settings.check().unwrap();
        let partition =
            |(at, &leader)| PartitionSpec::new("orders", at, &[&[leader], &self.followers[..]].concat());
        let layout: Layout = (0..).zip(&self.leaders).map(partition).collect();
        let brokers = budget::Brokers { alive: 4, followers_serve: !self.followers.is_empty() };
        let shares = budget::shares(&settings, &layout, &brokers);
        // As between two runs.
        self.memory = serde_json::from_value(json!(self.memory)).unwrap();
        if self.is_ad_hoc {
            self.memory.disown();
        }
        let plan = plan(&settings, &shares, &self.present, &self.memory).unwrap();
        let enforces = settings.mode == Mode::Enforce && settings.declares();
        if enforces && self.crashes_after_setting {
            self.memory.claim(&plan);
        } else if enforces {
            self.memory = plan.memory.clone();
        }
        let report = Report::new(&settings, plan, shares, &self.present, None, self.is_dry_run);
        for change in report.changes.iter().filter(|_| enforces) {
            self.present.lasting.remove(&change.slot);
            self.present.lasting.extend(change.after.map(|value| (change.slot.clone(), value)));
        }
        report
    }

    fn changes(&mut self, settings: Value) -> Vec<String> {
        let changes = self.run(settings).changes;
        changes.iter().map(|it| format!("{:?} {} {:?}", it.reason, it.slot.entity, it.after)).collect()
    }
}

fn messages(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|finding| finding.message.as_str()).collect()
}

#[test]
fn drift_is_corrected_and_reported_once() {
    let mut job = Job::default();
    assert!(job.run(clients(&[("a", 100)])).findings.is_empty());
    job.present.lasting.insert(client("a"), 7.0);
    let report = job.run(clients(&[("a", 100)]));
    assert_eq!(
        messages(&report),
        ["producer_byte_rate of client-id a was 7 B/s. This run set it to the declared 100 B/s."]
    );
    job.present.lasting.clear();
    assert_eq!(job.changes(clients(&[("a", 100)])), ["Drift client-id a Some(100.0)"]);
    assert_eq!(job.changes(clients(&[("a", 100)])), [""; 0]);
    assert_eq!(job.changes(clients(&[("a", 200)])), ["Declared client-id a Some(200.0)"]);
}

#[test]
fn a_dry_run_says_what_it_would_do_and_two_values_that_differ_never_read_the_same() {
    let run = |is_dry_run, present| {
        let mut job = Job { is_dry_run, ..among(&[("", "a", present), ("", "other", 1.0)]) };
        job.run(clients(&[("a", 2_500_000)]))
    };
    let others = "The cluster has 1 quota that the settings do not declare.";
    let dry = run(true, 1_234_567.0);
    assert_eq!(dry.summary, format!("Would change 1 quota to match the settings. {others}"));
    assert_eq!(
        messages(&dry),
        ["producer_byte_rate of client-id a is 1.2 MB/s. A real run would set it to the declared 2.5 MB/s."]
    );
    let real = run(false, 2_500_001.0);
    assert_eq!(real.summary, format!("Changed 1 quota to match the settings. {others}"));
    assert!(messages(&real)[0].ends_with("was 2500001 B/s. This run set it to the declared 2500000 B/s."));
}

#[test]
fn report_mode_names_the_drift() {
    let mut settings = clients(&[("a", 100)]);
    settings["mode"] = json!("report");
    assert_eq!(
        messages(&Job::default().run(settings)),
        ["producer_byte_rate of client-id a is not set, and should be 100 B/s."]
    );
}

#[test]
fn it_removes_only_what_it_set_unless_told_to_prune() {
    let mut job = Job::default();
    job.present.lasting.extend([(client("foreign"), 1.0), (client("was-right"), 2.0)]);
    job.run(clients(&[("own", 3), ("taken-over", 4), ("was-right", 2)]));
    job.present.lasting.insert(client("taken-over"), 5.0);
    assert_eq!(job.changes(json!({"export": true})), [""; 0]);
    assert_eq!(job.changes(json!({"quotas": []})), ["Undeclared client-id own None"]);
    assert_eq!(job.changes(json!({"quotas": [], "prune": true})).len(), 3);
}

#[test]
fn a_quota_that_was_set_just_before_a_crash_is_still_its_own() {
    let mut job = Job { crashes_after_setting: true, ..Job::default() };
    job.run(clients(&[("a", 100)]));
    job.crashes_after_setting = false;
    assert_eq!(job.changes(clients(&[("a", 100)])), [""; 0]);
    assert_eq!(job.changes(json!({"quotas": []})), ["Undeclared client-id a None"]);
}

#[test]
fn an_override_is_neither_drift_nor_pruned() {
    let quota =
        |id| Quota { entity: client(id).entity.for_host(), key: PRODUCER_BYTE_RATE.into(), value: 1.0 };
    let active = |id, beneath| ActiveOverride { quota: quota(id), beneath, until_ms: 0 };
    let present =
        Present::new(vec![quota("a"), quota("b")], vec![active("a", Some(100.0)), active("b", None)], 0);
    let mut settings = clients(&[("a", 100)]);
    settings["prune"] = json!(true);
    assert_eq!(Job { present, ..Job::default() }.changes(settings), [""; 0]);
}

#[test]
fn a_budget_follows_its_topics_leaders() {
    let budget = |split| json!({"budgets": [{"app": "shop", "topic": "orders", "producer_byte_rate": "1200B/s", "split": split}]});
    let mut job = Job::default();
    assert_eq!(job.run(budget("brokers")).findings[0].code, "budget-without-leaders");
    assert_eq!(job.present.lasting[&client("shop.orders")], 300.0);
    job.leaders = vec![1, 2, 3, 1];
    assert_eq!(job.changes(budget("brokers")), ["Budget client-id shop.orders Some(400.0)"]);
    job.leaders = vec![1, 2, 1, 1];
    assert_eq!(job.changes(budget("brokers")), ["Budget client-id shop.orders Some(600.0)"]);
    assert_eq!(job.changes(budget("partitions")), ["Budget client-id shop.orders Some(900.0)"]);
}

#[test]
fn a_consumers_budget_is_split_among_followers_that_can_serve_it() {
    let budget = |split| {
        json!({"budgets": [{"app": "shop", "topic": "orders", "split": split,
                            "producer_byte_rate": "1200B/s", "consumer_byte_rate": "1200B/s"}]})
    };
    let mut job = Job { leaders: vec![1, 2], followers: vec![3, 4], ..Job::default() };
    let mut rates = |split| -> Vec<u64> {
        job.run(budget(split)).budgets.iter().map(|it| it.per_broker_bytes_per_sec).collect()
    };
    assert_eq!((rates("brokers"), rates("partitions")), (vec![600, 300], vec![600, 1200]));
}

/// A job on a cluster where someone else has set these quotas, by user and client id.
fn among(quotas: &[(&str, &str, f64)]) -> Job {
    let mut job = Job::default();
    for &(user, id, value) in quotas {
        let parts =
            [(USER, user), (CLIENT_ID, id)].map(|(kind, name)| (kind, (!name.is_empty()).then_some(name)));
        job.present.lasting.insert(Slot { entity: Entity::from_settings(parts), ..client("") }, value);
    }
    job
}

fn binding(rates: &[(&str, u64)]) -> Value {
    let mut settings = clients(rates);
    settings["quotas"].as_array_mut().unwrap().iter_mut().for_each(|quota| quota["binding"] = true.into());
    settings
}

#[test]
fn a_declared_quota_leaves_a_higher_exception_alone_and_reports_it() {
    let mut job = among(&[("big", "a", 900.0)]);
    assert_eq!(job.changes(clients(&[("a", 100)])), ["Declared client-id a Some(100.0)"]);
    assert!(messages(&job.run(clients(&[("a", 100)])))[0].contains("does not limit all of its clients"));
}

#[test]
fn a_binding_quota_of_a_client_id_holds_under_every_user_and_touches_no_other_client() {
    let mut job = among(&[("<default>", "", 900.0), ("big", "<default>", 800.0), ("small", "", 5.0)]);
    let before = job.present.lasting.clone();
    assert_eq!(
        job.changes(binding(&[("a", 100)])),
        [
            "Declared client-id a Some(100.0)",
            "Outranking default user, client-id a Some(100.0)",
            "Outranking user big, client-id a Some(100.0)"
        ]
    );
    let again = job.run(binding(&[("a", 100)]));
    assert!(again.changes.is_empty() && again.findings.is_empty(), "{again:?}");
    assert_eq!(
        job.changes(binding(&[("a", 850)]))[1..],
        ["Outranking default user, client-id a Some(850.0)", "Restored user big, client-id a None"]
    );
    job.run(clients(&[]));
    assert_eq!(job.present.lasting, before);
}

#[test]
fn a_quota_that_was_lowered_comes_back_even_after_a_crash() {
    let mut job = Job { crashes_after_setting: true, ..among(&[("etl", "<default>", 900.0)]) };
    let before = job.present.lasting.clone();
    let user = json!({"quotas": [{"user": "etl", "binding": true, "producer_byte_rate": "100B/s"}]});
    assert_eq!(job.changes(user)[1], "Outranking user etl, default client-id Some(100.0)");
    job.run(clients(&[]));
    job.crashes_after_setting = false;
    job.run(clients(&[]));
    assert_eq!(job.present.lasting, before);
}

#[test]
fn a_budget_binds_under_a_declared_user_but_a_declared_exception_stands() {
    let changes = Job::default().changes(json!({
        "budgets": [{"app": "shop", "topic": "orders", "producer_byte_rate": "400B/s"}],
        "quotas": [
            {"user": "web", "producer_byte_rate": "900B/s"},
            {"user": "vip", "client_id": "shop.orders", "producer_byte_rate": "900B/s"},
        ],
    }));
    assert_eq!(changes[3..], ["Outranking user web, client-id shop.orders Some(100.0)"]);
}

#[test]
fn a_run_outside_a_job_revises_only_what_was_lowered_for_its_own_quotas() {
    let mut job = Job { is_ad_hoc: true, ..among(&[("u", "", 900.0)]) };
    job.run(binding(&[("a", 100)]));
    assert_eq!(job.changes(binding(&[("b", 100)])).len(), 2);
    assert_eq!(job.changes(binding(&[("a", 200)]))[1..], ["Outranking user u, client-id a Some(200.0)"]);
}

#[test]
fn an_outranked_quota_is_reported_and_its_export_changes_nothing() {
    let mut job = among(&[("<default>", "", 900.0), ("", "a", 100.0)]);
    let report = job.run(json!({"export": true}));
    assert_eq!(
        messages(&report),
        [
            "producer_byte_rate of client-id a does not limit all of its clients. For some, Kafka uses the higher quota of default user, which takes precedence."
        ]
    );
    assert_eq!(job.changes(report.settings.unwrap()), [""; 0]);
}

#[test]
fn an_export_declares_exactly_what_the_cluster_has() {
    let mut job = Job::default();
    job.run(json!({"quotas": [
        {"user": "<default>", "client_id": "\\<default>", "consumer_byte_rate": "1MiB/s", "request_percentage": 12.5},
        {"user": "CN=a,O=b", "controller_mutation_rate": 3},
        {"ip": "10.0.0.1", "connection_creation_rate": 20},
    ]}));
    let mut exported = job.run(json!({"export": true})).settings.unwrap();
    assert_eq!(exported["quotas"][0]["consumer_byte_rate"], json!(kastellan_sdk::input::Rate(1 << 20)));
    exported["prune"] = json!(true);
    let report = job.run(exported);
    assert_eq!((report.declared, report.changes.len()), (4, 0));
}

#[test]
fn settings_that_kafka_would_refuse_or_misread_are_refused_first() {
    let one = |quota: Value| json!({ "quotas": [quota] });
    let cases = [
        (one(json!({"producer_byte_rate": "1B/s"})), "quotas[0]: name a user"),
        (one(json!({"user": "a"})), "quotas[0]: user a has no limit"),
        (
            one(json!({"user": null, "client_id": "a", "producer_byte_rate": "1B/s"})),
            "quotas[0].user: write a name",
        ),
        (one(json!({"user": "a", "request_percentage": 0})), "quotas[0]: request_percentage must be above 0"),
        (
            one(json!({"user": "a", "connection_creation_rate": 1})),
            "quotas[0]: connection_creation_rate cannot",
        ),
        (
            one(json!({"ip": "10.0.0.0/8", "connection_creation_rate": 1})),
            r#"quotas[0]: "10.0.0.0/8" is not one"#,
        ),
        (clients(&[("a", 1), ("a", 2)]), "quotas[1]: producer_byte_rate of client-id a is declared twice"),
        (json!({"prune": true}), "prune: no quota is declared"),
        (json!({"client_id_pattern": "{application}.{topic}"}), "client_id_pattern:"),
        (
            json!({"override": {"client_id": "a", "producer_byte_rate": "1B/s"}}),
            "override: missing field `for`",
        ),
    ];
    for (settings, start) in cases {
        let error = kastellan_sdk::validate::<Quotas>(&settings.to_string()).unwrap_err();
        assert!(error.message.starts_with(start), "{error}");
    }
}
