//! The runs of a format 1 database get their phase from the fields that it was worked out from.

use kastellan_records::{Phase, RunId, RunState};
use kastellan_store::SqliteStore;
use serde_json::json;
use sqlx::{ConnectOptions, Connection};

#[tokio::test]
async fn each_phase_is_found_in_a_format_1_database() {
    let (at, folder) = ("2026-01-05T00:00:00Z", tempfile::tempdir().unwrap());
    let path = folder.path().join("kastellan.db");
    std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/../runtime/fixtures/format-1/kastellan.db"), &path)
        .unwrap();
    let ending = json!({"state": "failed", "deadline": at});
    let cases = [
        (json!({"state": "paused", "paused": "by ops", "started_at": null, "ending": null}), Phase::Queued),
        (json!({"state": "waiting", "started_at": at, "approval": {"awaited": false}}), Phase::Working),
        (json!({"state": "running", "started_at": at}), Phase::Rehearsing),
        (
            json!({"state": "paused", "started_at": at, "approval": {"awaited": true}}),
            Phase::AwaitingApproval,
        ),
        (
            json!({"state": "cleaning-up", "started_at": at, "approval": {"awaited": true}, "ending": ending}),
            Phase::CleaningUp { outcome: RunState::Failed, deadline: at.parse().unwrap() },
        ),
        (
            json!({"state": "failed", "finished_at": at, "ending": ending}),
            Phase::Ended { outcome: RunState::Failed },
        ),
        (json!({"state": "skipped", "finished_at": at}), Phase::Ended { outcome: RunState::Skipped }),
    ];
    let mut db = sqlx::sqlite::SqliteConnectOptions::new().filename(&path).connect().await.unwrap();
    for (id, (status, phase)) in (100_i64..).zip(&cases) {
        sqlx::query("INSERT INTO runs (id, cluster, policy, state, finished_ms, spec, status) VALUES (?, '', '', ?, ?, ?, ?)")
            .bind(id)
            .bind(status["state"].as_str())
            .bind(status.get("finished_at").map(|_| 0))
            .bind(json!({"dry_run": *phase == Phase::Rehearsing}).to_string())
            .bind(status.to_string())
            .execute(&mut db)
            .await
            .unwrap();
    }
    db.close().await.unwrap();

    let store = SqliteStore::open(&path).await.unwrap();
    for (id, (status, phase)) in (100..).zip(cases) {
        assert_eq!(store.run(RunId(id)).await.unwrap().unwrap().status.phase, phase, "{status}");
    }
}
