//! The process that makes one call.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use kastellan_records::StoreResult;
use kastellan_store::{Postgres, TermId};
use serde::{Deserialize, Serialize};

use super::Outcome;
use super::task::Task;

const REPORT_EVERY: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// Longer than a term, so that a leader that has lost the database is gone before it hears of a refusal.
const BEGIN_PATIENCE: Duration = Duration::from_secs(20);
const END_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub task: Task,
    pub record: Option<SharedRecord>,
}

/// Where the call is recorded, for a leader on another machine.
#[derive(Serialize, Deserialize)]
pub(super) struct SharedRecord {
    pub url: String,
    pub term: TermId,
    pub key: String,
}

/// Reads one call from standard input, makes it, and prints its outcome: `null` if it has not made it.
pub async fn supervise() -> anyhow::Result<()> {
    // So that Ctrl-C, or the end of a terminal, does not stop a restart halfway.
    let _ = rustix::process::setsid();
    let Ok(Order { task, record }) = serde_json::from_reader(io::stdin().lock()) else { return print(None) };
    let Some(record) = record else { return print(Some(&task.perform().await)) };
    let begun = begin(&record).await;
    // One line for the leader, which may be gone: empty, or why the hook is not started.
    let _ = writeln!(io::stderr(), "{}", begun.as_ref().err().map_or("", String::as_str));
    let Ok(database) = begun else { return print(None) };
    let report = async {
        loop {
            tokio::time::sleep(REPORT_EVERY).await;
            let _ = database.report_hook(&record.key, None).await;
        }
    };
    let outcome = tokio::select! {
        outcome = task.perform() => outcome,
        never = report => never,
    };
    let (printed, json) = (print(Some(&outcome)), serde_json::to_string(&outcome)?);
    persist(END_PATIENCE, || database.report_hook(&record.key, Some(json.clone()))).await?;
    printed
}

/// The database refuses a leader that has been replaced, so no hook starts twice.
async fn begin(record: &SharedRecord) -> Result<Postgres, String> {
    let database = Postgres::new(&record.url)?;
    match persist(BEGIN_PATIENCE, || database.begin_hook(&record.key, record.term)).await {
        Ok(true) => Ok(database),
        Ok(false) => Err("this server is no longer the leader".to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

async fn persist<T, F: Future<Output = StoreResult<T>>>(
    time: Duration,
    attempt: impl Fn() -> F,
) -> StoreResult<T> {
    let began = Instant::now();
    loop {
        match attempt().await {
            Err(error) if error.is_passing() && began.elapsed() < time => {
                tokio::time::sleep(RETRY_AFTER).await
            }
            result => return result,
        }
    }
}

fn print(outcome: Option<&Outcome>) -> anyhow::Result<()> {
    serde_json::to_writer(io::stdout().lock(), &outcome)?;
    io::stdout().flush()?;
    rustix::fs::fsync(io::stdout())?;
    // The lock says that the hook is running.
    let _ = rustix::fs::flock(io::stdout(), rustix::fs::FlockOperation::Unlock);
    Ok(())
}
