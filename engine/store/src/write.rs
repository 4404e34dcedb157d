//! Commits. Those that wait together share one transaction, and so one sync to disk.

use kastellan_records::{Key, Notice, StoreError, StoreResult, Write, is_new_work};
use serde::Serialize;
use serde_json::to_string;
use sqlx::{SqliteConnection, SqlitePool, query};
use tokio::sync::{mpsc, oneshot};

use crate::SqliteStore;
use crate::error::failed;
use crate::findings::change_findings;
use crate::reserve::Reserve;

const QUEUE: usize = 4_096;
const GROUP: usize = 256;

pub(crate) type Request = (Vec<Write>, oneshot::Sender<StoreResult<()>>);

impl SqliteStore {
    pub(crate) async fn enqueue(&self, writes: Vec<Write>) -> StoreResult<()> {
        let closed = || StoreError::Failed("it is closed".to_owned());
        let (answer, answered) = oneshot::channel();
        self.commits.send((writes, answer)).await.map_err(|_| closed())?;
        answered.await.map_err(|_| closed())?
    }
}

pub(crate) fn spawn(writer: SqlitePool, reserve: Reserve) -> mpsc::Sender<Request> {
    let (sender, mut requests) = mpsc::channel::<Request>(QUEUE);
    tokio::spawn(async move {
        let mut group = Vec::new();
        while requests.recv_many(&mut group, GROUP).await > 0 {
            let together = group.len() > 1 && !reserve.is_full() && transact(&writer, &group).await.is_ok();
            for request in group.drain(..) {
                // One request's fault must not fail the others.
                let result = if together { Ok(()) } else { commit_alone(&writer, &reserve, &request).await };
                let _ = request.1.send(result);
            }
        }
    });
    sender
}

async fn commit_alone(writer: &SqlitePool, reserve: &Reserve, request: &Request) -> StoreResult<()> {
    let alone = std::slice::from_ref(request);
    if is_new_work(&request.0) {
        return reserve.spare(transact(writer, alone)).await;
    }
    let thrifty = || async {
        // The write-ahead log then starts over in the space that it has, and does not grow.
        if reserve.is_full() {
            query("PRAGMA wal_checkpoint(PASSIVE)").execute(writer).await.map_err(failed)?;
        }
        transact(writer, alone).await
    };
    reserve.spend(thrifty).await
}

async fn transact(writer: &SqlitePool, requests: &[Request]) -> StoreResult<()> {
    let mut db = writer.acquire().await.map_err(failed)?;
    let result = async {
        query("BEGIN IMMEDIATE").execute(&mut *db).await.map_err(failed)?;
        for (writes, _) in requests {
            for write in writes {
                apply(&mut db, write).await?;
            }
        }
        query("COMMIT").execute(&mut *db).await.map_err(failed)?;
        Ok(())
    }
    .await;
    // After a full disk SQLite may have rolled back by itself, which sqlx's transactions do not expect.
    if result.is_err() {
        let _ = query("ROLLBACK").execute(&mut *db).await;
    }
    result
}

async fn apply(db: &mut SqliteConnection, write: &Write) -> StoreResult<()> {
    let statement = match write {
        Write::CreateRun(run) => query(
            "INSERT INTO runs (id, job, cluster, policy, state, finished_ms, slot_ms, idempotency_key, spec, status)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )
        .bind(run.id.0)
        .bind(&run.spec.job)
        .bind(&run.spec.cluster)
        .bind(&run.spec.policy)
        .bind(run.status.state.name())
        .bind(run.status.finished_at.map(|at| at.timestamp_millis()))
        .bind(run.spec.slot.map(|at| at.timestamp_millis()))
        .bind(&run.spec.idempotency_key)
        .bind(to_string(&run.spec)?)
        .bind(to_string(&run.status)?),
        Write::Status(id, status) => query("UPDATE runs SET state = ?, finished_ms = ?, status = ? WHERE id = ?")
            .bind(status.state.name())
            .bind(status.finished_at.map(|at| at.timestamp_millis()))
            .bind(to_string(status)?)
            .bind(id.0),
        Write::Value(key, value) => return put(db, key, value.as_deref()).await,
        Write::Actions(run, actions) => query(
            "INSERT OR REPLACE INTO actions
             SELECT ?, value ->> '$[0][0]', value ->> '$[0][1]', value -> 1 FROM json_each(?)",
        )
        .bind(run.0)
        .bind(flagged(actions, |it| (it.seq, it.outcome.is_settled()))?),
        Write::Moves(run, moves) => query(
            "INSERT OR REPLACE INTO moves
             SELECT ?, value ->> '$[0][0]', value ->> '$[0][1]', value -> 1 FROM json_each(?)",
        )
        .bind(run.0)
        .bind(flagged(moves, |it| (it.seq, it.state.in_flight()))?),
        Write::Events(run, events) => {
            query("INSERT OR REPLACE INTO events SELECT ?, value ->> 'seq', value FROM json_each(?)")
                .bind(run.0)
                .bind(to_string(events)?)
        }
        Write::Lease { cluster, lease } => query("INSERT OR REPLACE INTO leases VALUES (?, ?, ?, ?)")
            .bind(cluster)
            .bind(to_string(&lease.setting)?)
            .bind(lease.run.map(|run| run.0))
            .bind(to_string(lease)?),
        Write::DropLease { cluster, setting } => {
            query("DELETE FROM leases WHERE cluster = ? AND setting = ?").bind(cluster).bind(to_string(setting)?)
        }
        Write::Findings(change) => return change_findings(db, change).await,
        Write::Cluster(name, record) => {
            query("INSERT OR REPLACE INTO clusters VALUES (?, ?)").bind(name).bind(to_string(record)?)
        }
        Write::Slot { job, schedule, until } => {
            query("INSERT OR REPLACE INTO slots VALUES (?, ?, ?)").bind(job).bind(schedule).bind(until.timestamp_millis())
        }
        Write::Notice { notice, webhooks } => return notify(db, notice, webhooks).await,
        Write::AcceptRestore => query("DELETE FROM meta WHERE key = 'restored'"),
        Write::Instance(id) => query("UPDATE meta SET value = ? WHERE key = 'instance'").bind(id),
    };
    statement.execute(db).await.map_err(failed)?;
    Ok(())
}

async fn put(db: &mut SqliteConnection, key: &Key, value: Option<&[u8]>) -> StoreResult<()> {
    let sql = match (key, value) {
        (Key::Part(..) | Key::File(..), Some(_)) => "INSERT OR REPLACE INTO run_values VALUES (?, ?, ?, ?)",
        (Key::Part(..) | Key::File(..), None) => {
            "DELETE FROM run_values WHERE run = ? AND kind = ? AND key = ?"
        }
        (Key::Job(..), Some(_)) => "INSERT OR REPLACE INTO job_values VALUES (?, ?, ?)",
        (Key::Job(..), None) => "DELETE FROM job_values WHERE job = ? AND key = ?",
        (Key::Component(_), Some(_)) => "INSERT OR IGNORE INTO components VALUES (?, ?)",
        (Key::Component(_), None) => "DELETE FROM components WHERE digest = ?",
    };
    let statement = bind_key(query(sql), key);
    match value {
        Some(value) => statement.bind(value).execute(db).await.map_err(failed)?,
        None => statement.execute(db).await.map_err(failed)?,
    };
    Ok(())
}

pub(crate) type Statement<'q> = sqlx::query::Query<'q, sqlx::Sqlite, sqlx::sqlite::SqliteArguments>;

/// Binds the columns of the key's table that name it.
pub(crate) fn bind_key<'q>(statement: Statement<'q>, key: &Key) -> Statement<'q> {
    match key {
        Key::Part(run, part) => statement.bind(run.0).bind("part").bind(part.name()),
        Key::File(run, name) => statement.bind(run.0).bind("file").bind(name.clone()),
        Key::Job(job, name) => statement.bind(job.clone()).bind(name.clone()),
        Key::Component(digest) => statement.bind(digest.clone()),
    }
}

/// Rows of a number, a flag and a record, as one parameter for `json_each`.
fn flagged<T: Serialize>(records: &[T], columns: impl Fn(&T) -> (u64, bool)) -> serde_json::Result<String> {
    to_string(&records.iter().map(|record| (columns(record), record)).collect::<Vec<_>>())
}

pub(crate) async fn notify(
    db: &mut SqliteConnection,
    notice: &Notice,
    webhooks: &[String],
) -> StoreResult<()> {
    for webhook in webhooks {
        query("INSERT INTO notices (webhook, due_ms, data) VALUES (?, ?, ?)")
            .bind(webhook)
            .bind(notice.at.timestamp_millis())
            .bind(to_string(notice)?)
            .execute(&mut *db)
            .await
            .map_err(failed)?;
    }
    Ok(())
}
