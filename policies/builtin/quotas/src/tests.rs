//! Settings and a cluster's quotas in, changes and findings out.

use kastellan_sdk::quotas::{ActiveOverride, Quota};
use kastellan_sdk::{BrokerId, Layout, PartitionSpec, Value, json};

use crate::plan::{Memory, Present, plan};
use crate::quota::{CLIENT_ID, Entity, PRODUCER_BYTE_RATE, Slot};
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
    crashes_after_setting: bool,
}

fn client(id: &str) -> Slot {
    Slot { entity: Entity::from_settings([(CLIENT_ID, Some(id))]), key: PRODUCER_BYTE_RATE.into() }
}

fn clients(rates: &[(&str, u64)]) -> Value {
    let quotas: Vec<Value> =
        rates.iter().map(|(id, rate)| json!({"client_id": id, "producer_byte_rate": rate})).collect();
    json!({ "quotas": quotas })
}

impl Job {
    fn run(&mut self, settings: Value) -> Report {
        let settings: Settings = serde_json::from_value(settings).unwrap();
        settings.check().unwrap();
        let layout: Layout =
            (0..).zip(&self.leaders).map(|(at, &id)| PartitionSpec::new("orders", at, &[id])).collect();
        let shares = budget::shares(&settings, &layout, 4);
        let plan = plan(&settings, &shares, &self.present, &self.memory).unwrap();
        let enforces = settings.mode == Mode::Enforce && settings.declares();
        if enforces && self.crashes_after_setting {
            self.memory.claim(&plan.changes);
        } else if enforces {
            self.memory = plan.memory.clone();
        }
        let report = Report::new(&settings, plan, shares, &self.present, None);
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
    assert_eq!(messages(&report), ["producer_byte_rate of client-id a was 7, and has been put back to 100."]);
    job.present.lasting.clear();
    assert_eq!(job.changes(clients(&[("a", 100)])), ["Drift client-id a Some(100.0)"]);
    assert_eq!(job.changes(clients(&[("a", 100)])), [""; 0]);
    assert_eq!(job.changes(clients(&[("a", 200)])), ["Declared client-id a Some(200.0)"]);
}

#[test]
fn report_mode_names_the_drift() {
    let mut settings = clients(&[("a", 100)]);
    settings["mode"] = json!("report");
    assert_eq!(
        messages(&Job::default().run(settings)),
        ["producer_byte_rate of client-id a is unset, and should be 100."]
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
    let budget = |split| json!({"budgets": [{"app": "shop", "topic": "orders", "producer_byte_rate": 1200, "split": split}]});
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
fn a_user_quota_that_shadows_a_client_id_quota_is_warned_of() {
    let with = |rival: Value| {
        Job::default().run(json!({"quotas": [{"client_id": "a", "producer_byte_rate": 1}, rival]}))
    };
    assert_eq!(
        messages(&with(json!({"user": "<default>", "producer_byte_rate": 9}))),
        ["producer_byte_rate of client-id a never applies: the quota of the default user outranks it."]
    );
    assert_eq!(with(json!({"user": "u", "producer_byte_rate": 9})).findings[0].code, "quota-shadowed");
    assert!(with(json!({"user": "u", "consumer_byte_rate": 9})).findings.is_empty());
    assert!(with(json!({"user": "u", "client_id": "b", "producer_byte_rate": 9})).findings.is_empty());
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
    assert_eq!(exported["quotas"][0]["consumer_byte_rate"], 1 << 20);
    exported["prune"] = json!(true);
    let report = job.run(exported);
    assert_eq!((report.declared, report.changes.len()), (4, 0));
}

#[test]
fn settings_that_kafka_would_refuse_or_misread_are_refused_first() {
    let one = |quota: Value| json!({ "quotas": [quota] });
    let cases = [
        (one(json!({"producer_byte_rate": 1})), "quotas[0]: name a user"),
        (one(json!({"user": "a"})), "quotas[0]: user a has no limit"),
        (
            one(json!({"user": null, "client_id": "a", "producer_byte_rate": 1})),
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
        (json!({"override": {"client_id": "a", "producer_byte_rate": 1}}), "override: missing field `for`"),
    ];
    for (settings, start) in cases {
        let error = kastellan_sdk::validate::<Quotas>(&settings.to_string()).unwrap_err();
        assert!(error.message.starts_with(start), "{error}");
    }
}
