//! Only the latest leader can commit or start a hook, whatever it believes.

use std::sync::Arc;

use kastellan_model::Fence;
use kastellan_records::{Key, Store, StoreError, StoreResult, Write};
use kastellan_store::{Candidate, HookRecord, Postgres, Seat, Term};
use kastellan_test_postgres::TestPostgres;

async fn connect(url: &str) -> Postgres {
    let database = Postgres::new(url).unwrap();
    database.prepare().await.unwrap();
    database
}

async fn win(database: &Postgres) -> Option<Arc<Term>> {
    if let Seat::Won(term) = database.campaign(&Candidate::default()).await.unwrap() {
        Some(term)
    } else {
        None
    }
}

fn key() -> Key {
    Key::Job("job".into(), "key".into())
}

async fn write(store: &dyn Store, value: &str) -> StoreResult<()> {
    store.commit(vec![Write::Value(key(), Some(value.as_bytes().into()))]).await
}

async fn read(database: &Postgres) -> String {
    String::from_utf8(database.store(None).value(&key()).await.unwrap().unwrap().to_vec()).unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_one_of_eight_that_start_together_leads_until_it_resigns() {
    let server = TestPostgres::start();
    let all = futures::future::join_all((0..8).map(|_| connect(&server.url))).await;
    for epoch in 1..=5 {
        let terms: Vec<_> =
            futures::future::join_all(all.iter().map(win)).await.into_iter().flatten().collect();
        assert_eq!(terms.iter().map(|term| term.id.epoch).collect::<Vec<_>>(), [epoch]);
        all[0].resign(&terms[0]).await.unwrap();
        assert!(terms[0].pass("test").await.is_err());
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_a_replaced_leader_commits_nothing_and_starts_no_hook() {
    let server = TestPostgres::start();
    let database = connect(&server.url).await;
    let old = win(&database).await.unwrap();
    assert!(database.begin_hook("early", old.id).await.unwrap());
    server.expire_the_term();
    let new = win(&database).await.unwrap();
    write(&*database.store(Some(new)), "new").await.unwrap();
    for store in [database.store(Some(old.clone())), database.store(None)] {
        assert_eq!(write(&*store, "old").await, Err(StoreError::NotLeader));
    }
    assert!(!database.begin_hook("late", old.id).await.unwrap() && !old.is_held());
    assert_eq!(
        (read(&database).await, database.hook_record("late").await),
        ("new".into(), Ok(HookRecord::Missing))
    );
    assert_eq!(database.hook_record("early").await, Ok(HookRecord::Running));
    database.report_hook("early", Some("done".into())).await.unwrap();
    database.report_hook("early", None).await.unwrap();
    assert_eq!(database.hook_record("early").await, Ok(HookRecord::Ended("done".into())));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_a_leader_that_is_cut_off_in_a_transaction_does_not_hold_up_the_next() {
    let server = TestPostgres::start();
    let (proxy, direct) = (server.proxy(), connect(&server.url).await);
    let cut_off = connect(&proxy.url).await;
    let store = cut_off.store(win(&cut_off).await);
    write(&*store, "first").await.unwrap();
    let many = (0..200_000).map(|_| Write::Value(key(), Some(b"late".as_slice().into()))).collect();
    let late = tokio::spawn(async move { store.commit(many).await });
    while server.sql("SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE '%leader 1'") == "0" {
    }
    proxy.cut(true);
    server.expire_the_term();
    write(&*direct.store(win(&direct).await), "new").await.unwrap();
    proxy.cut(false);
    assert_eq!((late.await.unwrap(), read(&direct).await), (Err(StoreError::NotLeader), "new".into()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_a_commit_whose_answer_is_lost_ends_the_term() {
    let server = TestPostgres::start();
    let proxy = server.proxy();
    let database = connect(&proxy.url).await;
    let term = win(&database).await.unwrap();
    let store = database.store(Some(term.clone()));
    proxy.lose_the_answer_to("doomed");
    assert_eq!(write(&*store, "doomed").await, Err(StoreError::InDoubt));
    assert_eq!((write(&*store, "next").await, term.is_held()), (Err(StoreError::NotLeader), false));
    assert_eq!(read(&database).await, "doomed");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_what_cannot_be_used_is_refused_by_its_cause_and_without_the_password() {
    let server = TestPostgres::start();
    let (url, ca) = (&server.url, server.script(&["dir"]) + "/ca.pem");
    assert_eq!(connect(&format!("{url}?sslrootcert={ca}")).await.leader().await, Ok(None));
    let (newer, taken) = (server.schema("newer"), server.schema("taken"));
    connect(&newer).await;
    server.sql("UPDATE newer.installation SET format = 99; CREATE TABLE taken.runs ()");
    for (url, cause) in [
        (format!("{url}?sslmode=verify-full"), "sslrootcert=FILE"),
        (format!("{url}?sslrootcert={ca}").replace("127.0.0.1", "localhost"), "not valid for name"),
        (url.replace("password@", "password-2@"), "password authentication failed"),
        (format!("{url}-absent"), "does not exist"),
        (format!("{url}?sslrootcert=absent.pem"), "its sslrootcert cannot be read"),
        (newer, "a newer release wrote it"),
        (taken, "needs an empty database"),
    ] {
        let refusal = Postgres::new(&url).unwrap().prepare().await.unwrap_err().to_string();
        assert!(refusal.contains(cause) && !refusal.contains(TestPostgres::PASSWORD), "{refusal}");
    }
    assert_eq!(server.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'taken'"), "1");
}
