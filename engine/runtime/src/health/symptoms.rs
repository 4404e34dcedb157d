//! What the watch tells the sampler, which by itself would show a dead broker as well for a whole interval.

use std::collections::BTreeSet;

use kastellan_model::host::ErrorCode;
use kastellan_model::{BrokerId, Timestamp};

use super::Readings;
use super::layout::Trouble;
use crate::Runner;
use crate::clusters::ManagedCluster;

/// Without counts, which change all the time while a broker catches up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Symptoms {
    pub unanswering: BTreeSet<BrokerId>,
    /// Why the cluster as a whole gives no answer.
    pub unreachable: Option<String>,
    down: BTreeSet<BrokerId>,
    failed_dirs: BTreeSet<(BrokerId, String)>,
    troubles: BTreeSet<Trouble>,
}

impl Symptoms {
    fn of(readings: &Readings, now: Timestamp) -> Self {
        let error = readings.failing.as_ref().map(|(_, error)| error);
        let dirs = readings.storage.iter().flat_map(|storage| &storage.dirs);
        let layout = || readings.layout.iter();
        Self {
            unanswering: readings.answers.unanswering(now),
            unreachable: error.filter(|it| it.code == ErrorCode::Unreachable).map(|it| it.message.clone()),
            down: layout().flat_map(|it| it.replicas_of_dead.keys().copied()).collect(),
            failed_dirs: dirs.filter(|dir| dir.offline).map(|dir| (dir.broker, dir.path.clone())).collect(),
            troubles: layout().flat_map(|it| it.troubled.keys().map(|key| key.1)).collect(),
        }
    }
}

pub(crate) fn tell_sampler(runner: &Runner, cluster: &ManagedCluster) {
    let symptoms = {
        let mut readings = cluster.health.0.lock();
        let symptoms = Symptoms::of(&readings, runner.now());
        if std::mem::replace(&mut readings.told, symptoms.clone()) == symptoms {
            return;
        }
        symptoms
    };
    runner.parts.connector.health_changed(&cluster.name, &symptoms);
}
