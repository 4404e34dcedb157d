//! Finds other Kastellans whose schedules change the same cluster. Servers that share no database would each run them.
//!
//! Each such server keeps a record of itself in the cluster's ledger.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kastellan_config::JobConfig;
use kastellan_model::Timestamp;
use kastellan_model::host::HostResult;
use serde::{Deserialize, Serialize};

use crate::clusters::ManagedCluster;
use crate::gate;
use crate::text::some_of;
use crate::{Runner, printable, runs, since};

const SERVER: &str = "server/";
const RENEW_EVERY: Duration = Duration::from_secs(60);
const GONE_AFTER: Duration = Duration::from_secs(180);

#[derive(Serialize, Deserialize)]
struct ServerRecord {
    holder: String,
    /// Some of their names.
    jobs: String,
    at: Timestamp,
}

/// What is said of each, by where it is.
pub(super) type OtherServers = BTreeMap<String, String>;

async fn changes_unasked(runner: &Runner, job: &JobConfig) -> bool {
    let starts_itself = job.schedule.is_some()
        || job.events.is_some()
        || job.on_region_change
        || job.start_at.is_some_and(|at| at > runner.now());
    starts_itself
        && (!job.grants.0.is_empty()
            || kastellan_catalog::is_builtin(&job.policy)
                && (runner.parts.catalog.get(&job.policy).await)
                    .is_ok_and(|entry| !runs::grants_of(&entry, &job.grants).0.is_empty()))
}

pub(crate) async fn call_the_roll(runner: &Runner, cluster: &Arc<ManagedCluster>) -> HostResult<()> {
    let (config, mut jobs) = (runner.config(), Vec::new());
    for (name, job) in config.jobs.iter().filter(|(_, job)| job.covers(&cluster.name)) {
        jobs.extend(changes_unasked(runner, job).await.then_some(name));
    }
    let ledger = if jobs.is_empty() { None } else { cluster.line()?.read_ledger().await? };
    let (own_key, now) = (format!("{SERVER}{}", runner.identity.instance()), runner.now());
    let (mut others, mut writes, mut is_listed) = (OtherServers::new(), Vec::new(), ledger.is_none());
    for record in ledger.into_iter().flatten().filter(|record| record.key.starts_with(SERVER)) {
        let Ok(ServerRecord { holder, jobs, at }) = serde_json::from_str(&record.value) else { continue };
        if record.key == own_key {
            is_listed = since(at, now) < RENEW_EVERY;
        } else if since(at, now) >= GONE_AFTER {
            writes.push((record.key, None));
        } else {
            let (holder, jobs) = (printable(&holder, 400), printable(&jobs, 1_000));
            let said =
                format!("Another Kastellan ({holder}) also runs jobs that change this cluster: {jobs}.");
            others.insert(holder, said);
        }
    }
    let before = cluster.health.0.lock().other_servers.replace(others.clone()).unwrap_or_default();
    for (_, said) in others.iter().filter(|(holder, _)| !before.contains_key(*holder)) {
        tracing::warn!(cluster = cluster.name, "{said} {REMEDY}");
    }
    if !is_listed && gate::freeze(runner, cluster).is_none() {
        let own = ServerRecord { holder: runner.parts.holder.clone(), jobs: some_of(jobs), at: now };
        writes.push((own_key, Some(serde_json::json!(own).to_string())));
        gate::sign_ledger(runner, cluster, &writes).await?;
    }
    Ok(())
}

pub(super) const REMEDY: &str = "A job that is in both servers' configs runs twice. Stop one server, or give both \
                                 the same `database`, so that one becomes a standby. This finding ends three minutes \
                                 after the other server stops.";
