//! A history is the same after it has gone to PostgreSQL and come back.

use std::path::Path;
use std::sync::Arc;

use kastellan_records::*;
use kastellan_store::{Candidate, Postgres, Seat, SqliteStore};
use kastellan_test_postgres::TestPostgres;
use sqlx::{AssertSqlSafe, ConnectOptions, query_scalar};

use crate::records::*;

pub async fn lead(url: &str) -> (Postgres, Arc<dyn Store>) {
    let database = Postgres::new(url).unwrap();
    database.prepare().await.unwrap();
    let Seat::Won(term) = database.campaign(&Candidate::default()).await.unwrap() else {
        panic!("it is taken")
    };
    (database.clone(), database.store(Some(term)))
}

/// Every row of every table, with each value's type.
async fn dump(path: &Path) -> Vec<String> {
    let mut db = sqlx::sqlite::SqliteConnectOptions::new().filename(path).connect().await.unwrap();
    let tables = "SELECT 'SELECT ' || quote(t.name) || ' || ' || (
                      SELECT group_concat('typeof(' || name || ') || hex(' || name || ')', ' || ')
                      FROM pragma_table_info(t.name)) || ' FROM ' || t.name
                  FROM sqlite_schema t WHERE type = 'table'";
    let mut rows = Vec::new();
    for select in query_scalar::<_, String>(tables).fetch_all(&mut db).await.unwrap() {
        let of_table: Vec<String> =
            query_scalar(AssertSqlSafe(select.clone())).fetch_all(&mut db).await.unwrap();
        assert!(!of_table.is_empty(), "nothing is tested by {select}");
        rows.extend(of_table);
    }
    rows.sort();
    rows
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_every_row_of_a_history_arrives_and_comes_back_in_a_backup() {
    let (server, folder, run) = (TestPostgres::start(), tempfile::tempdir().unwrap(), RunId(1));
    let [original, direct, round_trip] =
        ["original", "direct", "round-trip"].map(|it| folder.path().join(it));
    let store = SqliteStore::open(&original).await.unwrap();
    let writes = vec![
        create_as(
            1,
            RunSpec { slot: Some(at(0)), idempotency_key: Some("k".into()), ..spec(Some("a"), "prod", "b") },
        ),
        create(9),
        finish(9, 0),
        Write::Actions(run, vec![action(1, ActionOutcome::Pending), action(2, ActionOutcome::Applied)]),
        Write::Moves(run, vec![moved(1, MoveState::Copying)]),
        Write::Events(run, (1..3_000).map(event).collect()),
        put(Key::File(run, "\0\x01".into()), b"\0\xff"),
        put(Key::Job("a".into(), "b".into()), b""),
        put(Key::Component("c".into()), &[7; 100_000]),
        lease("prod", 1, Some(1), "100"),
        check("prod", "a", 1, &[("x", Severity::Critical)], &[]),
        Write::Cluster("prod".into(), Box::default()),
        Write::Slot { job: "a".into(), schedule: "b".into(), until: at(1) },
    ];
    store.commit(writes).await.unwrap();
    store
        .put_samples("prod", &[SampleBlock { series: "a\0".into(), start_ms: -1, data: vec![1] }])
        .await
        .unwrap();
    assert_eq!(store.prune(at(1)).await.unwrap(), 1);
    store.close().await;

    let database = Postgres::new(&server.url).unwrap();
    database.prepare().await.unwrap();
    database.load(&original, Vec::new()).await.unwrap();
    let refusal = database.load(&original, Vec::new()).await.unwrap_err().to_string();
    assert!(refusal.contains("it has a history already"), "{refusal}");
    database.backup(&round_trip).await.unwrap();
    SqliteStore::backup(&original, &direct).await.unwrap();
    assert_eq!(dump(&round_trip).await, dump(&direct).await);

    let (_, store) = lead(&server.url).await;
    let Recovered { last_run, restored, .. } = store.recover().await.unwrap();
    assert_eq!((last_run, restored), (9, false));
    store.commit(vec![check("prod", "a", 2, &[("y", Severity::Critical)], &[])]).await.unwrap();
    assert_eq!(store.due_deliveries(at(9), 9).await.unwrap().len(), 2);
}
