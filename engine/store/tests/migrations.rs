//! What an older release has stored is all there after the upgrade.

use kastellan_model::Timestamp;
use kastellan_records::{Finding, RunId, Severity};
use kastellan_store::SqliteStore;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};

const FORMAT_1: &str = concat!(
    include_str!("../migrations/0001_initial.sql"),
    r#"PRAGMA application_id = 0x4b53544c; PRAGMA user_version = 1;
    INSERT INTO clusters VALUES ('prod', '{"id": "abc"}');
    INSERT INTO runs (id, job, cluster, policy, state, spec, status) VALUES (7, 'watch', 'prod', 'audit', 'queued', '{}', '{}');
    INSERT INTO findings (cluster, job, code, subject, severity, message, remedy, run, first_ms, last_ms, resolved_ms) VALUES
        ('prod', 'audit@prod', 'thin', 'topic a', 'warning', 'ad hoc', '', 1, 1800000000001, 1800000000001, NULL),
        ('prod', 'watch', 'thin', 'topic a', 'critical', 'a "job"', '[1]', 7, 1800000000500, 1800000000999, NULL),
        ('prod', 'pruned', 'full', '4', 'info', 'old', '', 2, 5, 6, NULL),
        ('prod', 'watch', 'thin', 'topic a', 'warning', 'earlier', '', 3, 1, 2, 3),
        ('test', 'capacity@test', 'full', '4', 'warning', 'elsewhere', '', 4, 1, 2, NULL);
    INSERT INTO notices (webhook, due_ms, data) VALUES ('pager', 0, '{"kind": "finding", "at": "2027-01-15T08:00:00Z",
        "cluster": "prod", "job": "watch", "run": "7", "message": "m", "findings": [{"cluster": "prod", "job": "watch",
        "code": "thin", "subject": "topic a", "severity": "critical", "message": "m", "remedy": "", "run": "7",
        "first_seen_at": "2027-01-15T08:00:00Z", "last_seen_at": "2027-01-15T08:00:00Z", "resolved_at": null}]}');"#
);

#[tokio::test]
async fn the_findings_of_several_jobs_become_one_of_their_cluster() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let mut db = SqliteConnectOptions::new().filename(&path).create_if_missing(true).connect().await.unwrap();
    sqlx::raw_sql(FORMAT_1).execute(&mut db).await.unwrap();
    db.close().await.unwrap();

    let store = SqliteStore::open(&path).await.unwrap();
    let at = |ms| Timestamp::from_timestamp_millis(ms).unwrap();
    let merged = Finding {
        cluster: "prod".into(),
        job: "watch".into(),
        reported_by: vec!["audit@prod".into(), "watch".into()],
        code: "thin".into(),
        subject: "topic a".into(),
        severity: Severity::Critical,
        message: r#"a "job""#.into(),
        remedy: "[1]".into(),
        run: Some(RunId(7)),
        first_seen_at: at(1_800_000_000_001),
        last_seen_at: at(1_800_000_000_999),
        resolved_at: None,
        expired: false,
    };
    let open = store.findings("prod", None, false, 0, 9).await.unwrap();
    assert_eq!((open.len(), &open[0], open[1].job.as_str()), (2, &merged, "pruned"));
    let watch = ["watch".to_owned()];
    assert_eq!(store.findings("prod", Some(&watch), false, 0, 9).await.unwrap()[0].reported_by, watch);
    let resolved = store.findings("prod", Some(&watch), true, 0, 9).await.unwrap();
    assert_eq!((resolved[0].message.as_str(), resolved[0].resolved_at), ("earlier", Some(at(3))));

    let mut counts = store.finding_counts().await.unwrap();
    counts.sort();
    let expected = [("prod", Severity::Info), ("prod", Severity::Critical), ("test", Severity::Warning)];
    assert_eq!(counts, expected.map(|(cluster, severity)| (cluster.to_owned(), severity, 1)));
    let audited = store.policy_findings("prod", "audit").await.unwrap();
    assert_eq!(serde_json::to_value(&audited).unwrap()[0]["cluster_id"], "abc");
    assert_eq!(store.policy_findings("test", "capacity").await.unwrap().len(), 1);
    assert_eq!(store.due_deliveries(at(0), 9).await.unwrap()[0].notice.findings.len(), 1);
}
