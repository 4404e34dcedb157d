//! Commits. Those that wait together share one transaction, and so one sync to disk.

use std::collections::BTreeMap;
use std::sync::Arc;

use kastellan_records::{Key, Notice, Run, RunId, StoreError, StoreResult, Write, is_new_work};
use serde::Serialize;
use serde_json::to_string;
use tokio::sync::{mpsc, oneshot};

use crate::database::{Database, SqlStore, WhenFull, Work};
use crate::findings::change_findings;
use crate::sql::{Connection, Sql, Value, sql, values};

const QUEUE: usize = 4_096;
const GROUP: usize = 256;

pub(crate) type Request = (Vec<Write>, oneshot::Sender<StoreResult<()>>);

impl SqlStore {
    pub(crate) async fn enqueue(&self, writes: Vec<Write>) -> StoreResult<()> {
        let closed = || StoreError::Failed("it is closed".to_owned());
        let (answer, answered) = oneshot::channel();
        self.commits.send((writes, answer)).await.map_err(|_| closed())?;
        answered.await.map_err(|_| closed())?
    }
}

pub(crate) fn spawn(db: Arc<Database>) -> mpsc::Sender<Request> {
    let (sender, mut requests) = mpsc::channel::<Request>(QUEUE);
    tokio::spawn(async move {
        let mut group = Vec::new();
        while requests.recv_many(&mut group, GROUP).await > 0 {
            let (commits, answers): (Vec<_>, Vec<_>) = group.drain(..).unzip();
            let together = match commits.len() {
                1 => None,
                _ => Some(db.transact(Work::Commits(&commits), WhenFull::Refuse).await),
            };
            for (alone, answer) in commits.chunks(1).zip(answers) {
                let when_full = if is_new_work(&alone[0]) { WhenFull::Refuse } else { WhenFull::UseReserve };
                let result = match &together {
                    Some(result @ (Ok(_) | Err(StoreError::InDoubt))) => result.clone(),
                    // One request's fault must not fail the others.
                    _ => db.transact(Work::Commits(alone), when_full).await,
                };
                let _ = answer.send(result.map(drop));
            }
        }
    });
    sender
}

pub(crate) async fn apply(db: &mut Connection<'_>, commits: &[Vec<Write>]) -> StoreResult<()> {
    for writes in commits {
        for write in writes {
            let statements = match write {
                Write::Findings(change) => change_findings(db, change).await?,
                _ => statements(write)?,
            };
            db.execute_all(&statements).await?;
        }
    }
    Ok(())
}

fn statements(write: &Write) -> serde_json::Result<Vec<Sql>> {
    let drop_lease = |cluster: &str, setting| {
        to_string(setting)
            .map(|it| sql!("DELETE FROM leases WHERE cluster = $1 AND setting = $2", cluster, it))
    };
    Ok(vec![match write {
        Write::CreateRun(Run { id, spec, status }) => sql!(
            "INSERT INTO runs (id, job, cluster, policy, state, finished_ms, slot_ms, idempotency_key, spec, status)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
            id.0,
            spec.job.clone(),
            &spec.cluster,
            &spec.policy,
            status.state.name(),
            status.finished_at.map(|at| at.timestamp_millis()),
            spec.unique_slot().map(|at| at.timestamp_millis()),
            spec.idempotency_key.clone(),
            to_string(spec)?,
            to_string(status)?,
        ),
        Write::Status(id, status) => sql!(
            "UPDATE runs SET state = $1, finished_ms = $2, status = $3 WHERE id = $4",
            status.state.name(),
            status.finished_at.map(|at| at.timestamp_millis()),
            to_string(status)?,
            id.0,
        ),
        Write::Value(key, Some(value)) => put(key, value.clone()),
        Write::Value(key, None) => by_key("DELETE", key),
        Write::Actions(run, rows) => {
            return replace("actions", Some("settled"), *run, rows, |it| (it.seq, it.outcome.is_settled()));
        }
        Write::Moves(run, rows) => {
            return replace("moves", Some("in_flight"), *run, rows, |it| (it.seq, it.state.in_flight()));
        }
        Write::Events(run, rows) => return replace("events", None, *run, rows, |it| (it.seq, false)),
        Write::Lease { cluster, lease } => {
            let (setting, run) = (to_string(&lease.setting)?, lease.run.map(|run| run.0));
            let insert = sql!("INSERT INTO leases VALUES ($1, $2, $3, $4)", cluster, setting, run, to_string(lease)?);
            return Ok(vec![drop_lease(cluster, &lease.setting)?, insert]);
        }
        Write::DropLease { cluster, setting } => drop_lease(cluster, setting)?,
        // It reads before it writes.
        Write::Findings(_) => return Ok(Vec::new()),
        Write::Cluster(name, record) => sql!(
            "INSERT INTO clusters VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET data = excluded.data",
            name,
            to_string(record)?,
        ),
        Write::Slot { job, schedule, until } => sql!(
            "INSERT INTO slots VALUES ($1, $2, $3)
             ON CONFLICT (job) DO UPDATE SET schedule = excluded.schedule, until_ms = excluded.until_ms",
            job,
            schedule,
            until.timestamp_millis(),
        ),
        Write::Notice { notice, webhooks } => return notify(notice, webhooks),
        Write::AcceptRestore => sql!("DELETE FROM meta WHERE key = 'restored'"),
        Write::Instance(id) => sql!("UPDATE meta SET value = $1 WHERE key = 'instance'", id),
    }])
}

/// The key's table, and the columns that name it there with their values.
fn place(key: &Key) -> (&'static str, &'static str, Vec<Value>) {
    match key {
        Key::Part(run, part) => ("run_values", "run, kind, key", values![run.0, "part", part.name()]),
        Key::File(run, name) => ("run_values", "run, kind, key", values![run.0, "file", name]),
        Key::Job(job, name) => ("job_values", "job, key", values![job, name]),
        Key::Component(digest) => ("components", "digest", values![digest]),
    }
}

pub(crate) fn by_key(verb: &str, key: &Key) -> Sql {
    let (table, columns, values) = place(key);
    let mut statement = sql!(format!("{verb} FROM {table} WHERE ({columns}) = "));
    statement.bind_list(values);
    statement
}

fn put(key: &Key, value: Arc<[u8]>) -> Sql {
    let (table, columns, values) = place(key);
    let again = if matches!(key, Key::Component(_)) { "NOTHING" } else { "UPDATE SET data = excluded.data" };
    let mut statement = sql!(format!("INSERT INTO {table} VALUES "));
    statement.bind_list(values.into_iter().chain([value.into()]));
    statement.push(&format!(" ON CONFLICT ({columns}) DO {again}"));
    statement
}

/// Stores a run's numbered records, each with the flag that its table has.
fn replace<T: Serialize>(
    table: &str,
    flag: Option<&str>,
    run: RunId,
    records: &[T],
    columns: impl Fn(&T) -> (u64, bool),
) -> serde_json::Result<Vec<Sql>> {
    // PostgreSQL refuses a statement that has one key twice.
    let mut rows = BTreeMap::new();
    for record in records {
        let ((seq, is_set), json) = (columns(record), to_string(record)?);
        rows.insert(
            seq,
            if flag.is_some() { values![run.0, seq, is_set, json] } else { values![run.0, seq, json] },
        );
    }
    let flag = flag.map_or(String::new(), |flag| format!(", {flag} = excluded.{flag}"));
    let tail = format!("ON CONFLICT (run, seq) DO UPDATE SET data = excluded.data{flag}");
    Ok(Sql::batches(&format!("INSERT INTO {table}"), rows.into_values().collect(), &tail))
}

pub(crate) fn notify(notice: &Notice, webhooks: &[String]) -> serde_json::Result<Vec<Sql>> {
    let row = |webhook| Ok(values![webhook, notice.at.timestamp_millis(), to_string(notice)?]);
    let rows = webhooks.iter().map(row).collect::<serde_json::Result<_>>()?;
    Ok(Sql::batches("INSERT INTO notices (webhook, due_ms, data)", rows, ""))
}
