//! Asks a cluster for everything that one sample needs.

use std::collections::{HashMap, HashSet};

use kastellan_model::{
    BrokerId, Clock, Cluster, ClusterError, ClusterResult, ConfigResource, Configs, Group, Metadata,
    OffsetSpec, PartitionId, Quorum, Quota, Scope, Storage, Timestamp, TopicName, keys,
};

use crate::trouble::MinIsr;

pub(crate) type Offsets = HashMap<PartitionId, i64>;

/// The cluster's answers. Only the metadata is needed; any other part may be missing.
#[derive(Default)]
pub(crate) struct Observation {
    /// When the sizes and offsets were read.
    pub at: Timestamp,
    pub metadata: Metadata,
    /// The cluster would not list its moves, so no partition shows one.
    pub moves_hidden: bool,
    pub min_isr: MinIsr,
    pub storage: Storage,
    pub starts: Offsets,
    pub ends: Offsets,
    pub groups: Option<Vec<Group>>,
    pub quotas: Option<Vec<Quota>>,
    pub quorum: Option<Quorum>,
    pub problems: Vec<String>,
}

pub(crate) async fn observe(cluster: &dyn Cluster, clock: &dyn Clock) -> ClusterResult<Observation> {
    // Commits are read before end offsets, so that a busy consumer is never seen ahead of its partition.
    let ((metadata, no_moves), (groups, quotas, quorum)) = tokio::try_join!(metadata(cluster), async {
        Ok(tokio::join!(cluster.groups(), cluster.quotas(), cluster.quorum()))
    })?;
    let at = clock.now();
    let (storage, ends, min_isr) = tokio::join!(
        cluster.storage(Scope::All),
        cluster.offsets(Scope::All, OffsetSpec::Latest),
        MinIsr::read(cluster, &metadata)
    );
    // Start offsets are read after sizes, so that a deletion which shows in a size shows here too.
    let starts = cluster.offsets(Scope::All, OffsetSpec::Earliest).await;

    let mut problems = Vec::from_iter(no_moves.iter().map(|cause| format!("cannot read moves: {cause}")));
    if let Ok(storage) = &storage {
        let answered: HashSet<BrokerId> = storage.dirs.iter().map(|dir| dir.broker).collect();
        let silent = metadata.brokers.iter().filter(|broker| broker.alive && !answered.contains(&broker.id));
        problems
            .extend(silent.map(|broker| format!("cannot read the log directories of broker {}", broker.id)));
    }
    // A cluster in ZooKeeper mode has no quorum to read.
    let quorum = Some(quorum).filter(|answer| !matches!(answer, Err(ClusterError::Unsupported(_))));
    Ok(Observation {
        at,
        metadata,
        moves_hidden: no_moves.is_some(),
        min_isr: part(keys::MIN_ISR, min_isr, &mut problems).unwrap_or_default(),
        storage: part("sizes", storage, &mut problems).unwrap_or_default(),
        starts: part("start offsets", starts, &mut problems).unwrap_or_default(),
        ends: part("end offsets", ends, &mut problems).unwrap_or_default(),
        groups: part("consumer groups", groups, &mut problems),
        quotas: part("quotas", quotas, &mut problems),
        quorum: quorum.and_then(|quorum| part("the controller", quorum, &mut problems)),
        problems,
    })
}

/// With the reason why it shows no moves, if it cannot.
async fn metadata(cluster: &dyn Cluster) -> ClusterResult<(Metadata, Option<String>)> {
    match cluster.metadata(Scope::All).await {
        Err(ClusterError::Unsupported(cause) | ClusterError::Refused(cause)) => {
            Ok((cluster.metadata_without_moves().await?, Some(cause)))
        }
        metadata => Ok((metadata?, None)),
    }
}

fn part<T>(what: &str, answer: ClusterResult<T>, problems: &mut Vec<String>) -> Option<T> {
    match answer {
        Ok(value) => Some(value),
        // A snapshot that lacks a part is no fault.
        Err(ClusterError::Unknown(_)) => None,
        Err(error) => {
            problems.push(format!("cannot read {what}: {error}"));
            None
        }
    }
}

/// Which topics lose local data only from the front of the log, where their start offset tells of it.
/// Compacted and tiered topics do not, and one whose configs cannot be read is taken not to.
#[derive(Default)]
pub(crate) struct PlainTopics {
    plain: HashMap<TopicName, bool>,
    age_in_samples: u32,
}

impl PlainTopics {
    const REFRESH_AFTER_SAMPLES: u32 = 30;

    pub fn contains(&self, topic: &str) -> bool {
        self.plain.get(topic).copied().unwrap_or(false)
    }

    pub async fn refresh(&mut self, cluster: &dyn Cluster, metadata: &Metadata) {
        self.age_in_samples += 1;
        if self.age_in_samples > Self::REFRESH_AFTER_SAMPLES {
            *self = Self::default();
        }
        let names = metadata.topics.iter().map(|topic| &topic.name);
        let new: Vec<TopicName> = names.filter(|name| !self.plain.contains_key(*name)).cloned().collect();
        if new.is_empty() {
            return;
        }
        let resources: Vec<_> = new.iter().cloned().map(ConfigResource::Topic).collect();
        let answers = cluster.configs(&resources, &[keys::CLEANUP_POLICY, keys::REMOTE_STORAGE]).await;
        for (name, configs) in new.into_iter().zip(answers.unwrap_or_default()) {
            self.plain.insert(name, configs.as_ref().is_ok_and(is_plain));
        }
    }
}

fn is_plain(configs: &Configs) -> bool {
    !configs.value(keys::CLEANUP_POLICY).is_some_and(|policy| policy.contains("compact"))
        && !configs.value(keys::REMOTE_STORAGE).is_some_and(|tiered| tiered.eq_ignore_ascii_case("true"))
}
