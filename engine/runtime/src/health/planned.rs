//! What a planned restart explains, and so raises no alarm for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kastellan_model::{BrokerId, Partition, Scope};
use kastellan_records::{FindingKey, Observation};

use super::conditions::{BROKER_DOWN, broker_of, topic_of};
use super::layout::Trouble;
use crate::clusters::ManagedCluster;
use crate::{Runner, since};

/// However patient a run is, a node that is away or behind for longer than this is a finding.
const LONGEST: Duration = Duration::from_secs(30 * 60);

/// A reading from just before a node's return still shows it down.
const STALE_READINGS: Duration = Duration::from_secs(10);

/// The nodes that runs are restarting.
#[derive(Clone, Default)]
pub struct Planned {
    pub away: BTreeSet<BrokerId>,
    /// Those, and the ones that may still be catching up.
    pub behind: BTreeSet<BrokerId>,
}

impl Planned {
    pub(crate) fn now(runner: &Runner, cluster: &ManagedCluster) -> Self {
        let (mut planned, now) = (Self::default(), runner.now());
        for run in runner.runs.on(cluster).iter().filter(|run| !run.has_ended()) {
            for call in run.status().calls.values() {
                let Some(restart) = call.restart else { continue };
                let is_away =
                    call.node_away().is_some() && restart.down_at.is_none_or(|at| since(at, now) < LONGEST);
                let back_within = |span| restart.back_at.is_some_and(|at| since(at, now) < span);
                planned.away.extend((is_away || back_within(STALE_READINGS)).then_some(restart.node));
                planned.behind.extend((is_away || back_within(LONGEST)).then_some(restart.node));
            }
        }
        planned
    }

    pub(super) fn explains(&self, partition: &Partition) -> bool {
        let mut missing = partition.lagging().chain(partition.offline.iter().copied()).peekable();
        missing.peek().is_some() && missing.all(|id| self.behind.contains(&id))
    }
}

/// Takes out of a run's findings those that a planned restart explains.
pub(crate) async fn withhold_planned(
    runner: &Runner,
    cluster: &ManagedCluster,
    reported: &mut BTreeMap<FindingKey, Observation>,
) -> BTreeSet<FindingKey> {
    let planned = Planned::now(runner, cluster);
    if planned.behind.is_empty() || reported.is_empty() {
        return BTreeSet::new();
    }
    let metadata = cluster.metadata(Scope::All).await.ok();
    let is_explained = |key: &FindingKey, _: &mut Observation| match topic_of(&key.subject) {
        Some(name) if Trouble::is_code(&key.code) => {
            let is_fine = |it: &Partition| Trouble::of(it, 1).is_none() || planned.explains(it);
            metadata
                .as_ref()
                .and_then(|it| it.topic(name))
                .is_some_and(|it| it.partitions.iter().all(is_fine))
        }
        _ => key.code == BROKER_DOWN && broker_of(&key.subject).is_some_and(|id| planned.away.contains(&id)),
    };
    reported.extract_if(.., is_explained).map(|(key, _)| key).collect()
}
