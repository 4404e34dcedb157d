//! The health watch: a server's own look, every few seconds, for brokers, disks and partitions in trouble.
//!
//! Its three readings are taken apart, so that a broker that hangs holds up only the one that waits for it.

mod answers;
mod conditions;
mod layout;
mod planned;
mod servers;
mod symptoms;

pub use conditions::broker_of;
pub use planned::Planned;
pub(crate) use planned::withhold_planned;
pub(crate) use servers::call_the_roll;
pub use symptoms::Symptoms;
pub(crate) use symptoms::tell_sampler;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kastellan_model::host::HostError;
use kastellan_model::{Broker, Scope, Storage, Timestamp};
use kastellan_records::{Check, Finding, FindingChange, FindingKey, Reporter, StoreResult, Write};
use parking_lot::Mutex;

use self::answers::Answers;
use self::conditions::{CONFLICT, Conditions, Outline};
use self::layout::Layout;
use crate::clusters::ManagedCluster;
use crate::{Runner, since};

/// What findings show in place of a policy.
const REPORTER: &str = "health-watch";

/// How often findings that have not changed get new figures, and runs' findings are looked over.
const RENEW_EVERY: Duration = Duration::from_secs(60);

/// Apart from `restarting`, they leave out what a planned restart explains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HealthCounts {
    pub dead_brokers: usize,
    /// `None` if `min.insync.replicas` could not be read.
    pub under_min_isr_partitions: Option<usize>,
    pub restarting_nodes: usize,
}

#[derive(Default)]
pub(crate) struct Health(Mutex<Readings>);

#[derive(Default)]
struct Readings {
    layout: Option<Arc<Layout>>,
    /// Since the first read that failed began, and why the last one did.
    failing: Option<(Timestamp, HostError)>,
    storage: Option<Storage>,
    answers: Answers,
    /// `None` until the ledger has been read.
    other_servers: Option<servers::OtherServers>,
    /// What the findings were last brought into step with, and when.
    published: Option<(Outline, Timestamp)>,
    /// What the sampler knows.
    told: Symptoms,
}

impl Health {
    pub fn counts(&self) -> Option<HealthCounts> {
        let readings = self.0.lock();
        readings.layout.as_deref().filter(|_| readings.failing.is_none()).map(Layout::counts)
    }

    /// `None` while the cluster does not answer.
    pub fn brokers(&self) -> Option<Vec<Broker>> {
        let readings = self.0.lock();
        readings.layout.as_ref().filter(|_| readings.failing.is_none()).map(|it| it.brokers.clone())
    }
}

pub(crate) async fn read_layout(runner: &Runner, cluster: &ManagedCluster) {
    let began = runner.now();
    let read = Layout::read(runner, cluster).await;
    let mut readings = cluster.health.0.lock();
    match read {
        Ok(mut layout) => {
            layout.confirm_by(readings.layout.as_deref());
            (readings.layout, readings.failing) = (Some(Arc::new(layout)), None);
        }
        Err(error) => readings.failing = Some((readings.failing.take().map_or(began, |it| it.0), error)),
    }
}

pub(crate) async fn read_disks(cluster: &ManagedCluster) {
    let storage = async { cluster.kafka()?.storage(Scope::Nothing).await }.await;
    cluster.health.0.lock().storage = storage.ok();
}

pub(crate) async fn ping(runner: &Runner, cluster: &ManagedCluster) {
    let Ok(pings) = async { cluster.kafka()?.ping().await }.await else { return };
    let (planned, Some(config)) = (Planned::now(runner, cluster), cluster.config()) else { return };
    cluster.health.0.lock().answers.add(&pings, &planned.away, config.watch.slow, runner.now());
}

/// Brings the cluster's findings into step with the readings. `open` is read only if there may be something to do.
pub(crate) async fn publish(
    runner: &Runner,
    cluster: &ManagedCluster,
    open: impl Future<Output = StoreResult<Vec<Finding>>>,
) -> StoreResult<()> {
    let (now, Some(config)) = (runner.now(), cluster.config()) else { return Ok(()) };
    let state = cluster.state();
    let conditions = {
        let readings = cluster.health.0.lock();
        let conditions = Conditions::of(&readings, cluster.guardrails().max_disk_percent, now)
            .with_conflicts(state.conflicts.open(now));
        let is_current =
            |(outline, at): &(_, _)| *outline == conditions.outline() && since(*at, now) < RENEW_EVERY;
        if readings.published.as_ref().is_some_and(is_current) {
            return Ok(());
        }
        conditions
    };
    let (open, own) = (open.await?, format!("{REPORTER}@{}", cluster.name));
    let is_ignored = |key: &FindingKey| config.watch.ignore.contains(&key.code.as_str());
    let mut reported = conditions.reported();
    reported.retain(|key, _| !is_ignored(key));
    let mut disproved = BTreeSet::new();
    for Finding { code, subject, reported_by, message, last_seen_at, .. } in open {
        let (key, is_own) = (FindingKey { code, subject }, reported_by.contains(&own));
        // A conflict outlasts a restart, and so must the close watch.
        let is_recalled =
            is_own && key.code == CONFLICT && state.conflicts.recall(&key.subject, message, last_seen_at);
        let is_over = !is_recalled && conditions.disproves(&key, is_own);
        disproved
            .extend((!reported.contains_key(&key) && (is_over || is_own && is_ignored(&key))).then_some(key));
    }
    let check = Check {
        cluster: cluster.name.clone(),
        cluster_id: cluster.id(),
        run: Check::NO_RUN,
        at: now,
        reporter: Reporter { policy: REPORTER.to_owned(), ..Reporter::default() },
        roster: Default::default(),
        webhooks: runner.config().subscribers.clone(),
        reported,
        unchecked: BTreeSet::new(),
        absent: BTreeSet::new(),
        disproved,
    };
    if !check.is_empty() {
        runner.journal.commit(vec![Write::Findings(Box::new(FindingChange::Check(check)))]).await?;
    }
    cluster.health.0.lock().published = Some((conditions.outline(), now));
    Ok(())
}
