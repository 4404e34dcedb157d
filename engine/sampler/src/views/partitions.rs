//! The partitions of all topics, by their state and their brokers.

use kastellan_model::{BrokerId, Partition, Topic};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::partition_view;
use crate::sample::Sample;
use crate::trouble::{all_partitions, missing};
use crate::{ListQuery, Page, PartitionState, PartitionView, Sampler, SamplerError, SamplerResult};

/// As `missing`, it keeps the partitions that miss no replica.
pub const NO_BROKER: &str = "none";

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WhichPartitions {
    /// Keeps the partitions that have a replica on this broker.
    #[param(value_type = Option<i32>)]
    pub broker: Option<BrokerId>,
    /// Keeps the partitions whose replica is out of sync or lost on one of these brokers, such as `1,2`; or `none`.
    #[param(pattern = "^(none|[0-9]{1,9}(,[0-9]{1,9})*)$")]
    pub missing: Option<String>,
}

/// How many partitions are in each state. Null is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PartitionCounts {
    pub all: usize,
    pub offline: usize,
    pub under_min_isr: Option<usize>,
    pub at_risk: Option<usize>,
    pub under_replicated: usize,
    pub not_preferred: usize,
    pub moving: Option<usize>,
}

impl PartitionCounts {
    pub(super) fn of(sample: &Sample, partitions: &[(&Topic, &Partition)]) -> Self {
        let count = |state| sample.min_isr.count(state, partitions.iter().copied());
        Self {
            all: partitions.len(),
            offline: count(PartitionState::Offline).unwrap_or_default(),
            under_min_isr: count(PartitionState::UnderMinIsr),
            at_risk: count(PartitionState::AtRisk),
            under_replicated: count(PartitionState::UnderReplicated).unwrap_or_default(),
            not_preferred: count(PartitionState::NotPreferred).unwrap_or_default(),
            moving: count(PartitionState::Moving).filter(|_| shows_moves(sample)),
        }
    }
}

impl Sampler {
    /// A partition that may or may not be in the state is left out, and its count is then unknown.
    pub async fn partitions_in(
        &self,
        state: Option<PartitionState>,
        which: &WhichPartitions,
        query: &ListQuery,
    ) -> SamplerResult<Page<PartitionView>> {
        let sample = self.last().await?;
        let is_chosen = self.chooser(&sample, which)?;
        let mut views = Vec::new();
        for (topic, figures) in sample.metadata.topics.iter().zip(&sample.topics) {
            let is_wanted = |partition: &Partition| {
                is_chosen(partition)
                    && state.is_none_or(|state| sample.min_isr.is(state, topic, partition) == Some(true))
            };
            let wanted = topic.partitions.iter().zip(&figures.partitions).filter(|it| is_wanted(it.0));
            views.extend(wanted.map(|(partition, figures)| partition_view(topic, partition, figures)));
        }
        query.page(&views, Some(sample.at))
    }

    pub async fn partition_counts(&self, which: &WhichPartitions) -> SamplerResult<PartitionCounts> {
        let sample = self.last().await?;
        let is_chosen = self.chooser(&sample, which)?;
        let chosen: Vec<_> = all_partitions(&sample.metadata).filter(|it| is_chosen(it.1)).collect();
        Ok(PartitionCounts::of(&sample, &chosen))
    }

    fn chooser(
        &self,
        sample: &Sample,
        which: &WhichPartitions,
    ) -> SamplerResult<impl Fn(&Partition) -> bool + use<>> {
        let (broker, absent) = (which.broker, which.missing.as_deref().map(brokers_in).transpose()?);
        let mut named = broker.iter().chain(absent.iter().flatten());
        if let Some(&unknown) = named.find(|id| !sample.brokers.contains_key(id)) {
            return Err(self.no_broker(unknown));
        }
        Ok(move |partition: &Partition| {
            broker.is_none_or(|id| partition.replicas.contains(&id))
                && absent.as_deref().is_none_or(|brokers| misses(partition, brokers))
        })
    }
}

/// Whether it misses the replica on one of the brokers; with no brokers, whether it misses none.
pub(super) fn misses(partition: &Partition, brokers: &[BrokerId]) -> bool {
    let mut missing = missing(partition);
    if brokers.is_empty() { missing.next().is_none() } else { missing.any(|id| brokers.contains(&id)) }
}

fn brokers_in(list: &str) -> SamplerResult<Vec<BrokerId>> {
    let ids = list.split(',').filter(|_| list != NO_BROKER).map(|id| id.parse().map(BrokerId));
    ids.collect::<Result<_, _>>().map_err(|_| {
        SamplerError::Invalid(format!("missing must be broker ids such as 1,2, or {NO_BROKER}, not {list:?}"))
    })
}

fn shows_moves(sample: &Sample) -> bool {
    sample.topics.iter().all(|topic| topic.view.moving_partitions.is_some())
}
