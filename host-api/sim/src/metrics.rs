//! The snapshot's metrics, as policies read them.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use chrono::TimeDelta;
use kastellan_model::{Broker, ClusterResult, Metrics, Reading, Series, Timestamp, Traffic};

use crate::{Sim, snapshot};

/// One reading for each member of the controller quorum.
const VOTERS: &str = "controller.voter";

#[async_trait]
impl Metrics for Sim {
    fn names(&self) -> Vec<String> {
        let names: BTreeSet<String> =
            self.look().rest.metrics.iter().map(|series| series.metric.clone()).collect();
        names.into_iter().collect()
    }

    async fn latest(&self, metric: &str) -> ClusterResult<Vec<Reading>> {
        if let Some(quorum) = self.look().rest.quorum.as_ref().filter(|_| metric == VOTERS) {
            return Ok(quorum
                .voters
                .iter()
                .map(|id| Reading { subject: id.to_string(), value: 1.0, measured: true })
                .collect());
        }
        let reading = |series: &snapshot::Series| {
            let value = series.latest.or(series.values.last().copied().flatten())?;
            Some(Reading { subject: series.subject.clone(), value, measured: series.measured })
        };
        Ok(self
            .look()
            .rest
            .metrics
            .iter()
            .filter(|series| series.metric == metric)
            .filter_map(reading)
            .collect())
    }

    async fn history(
        &self,
        metric: &str,
        subjects: &[String],
        since: Timestamp,
    ) -> ClusterResult<Vec<Series>> {
        let state = self.look();
        let all = state.rest.metrics.iter().filter(|series| series.metric == metric);
        let wanted = all.filter(|series| subjects.is_empty() || subjects.contains(&series.subject));
        Ok(wanted.filter_map(|series| from(series, since, state.began)).collect())
    }

    fn partition_bytes_in(&self, topic: &str) -> Vec<f64> {
        // A hand-written snapshot may skip partition numbers, by any amount.
        const MAX_PARTITION: usize = 1 << 20;
        let state = self.look();
        let mut rates = Vec::new();
        let Ok(topic) = state.topic(topic) else { return rates };
        for (partition, log) in topic.layout.partitions.iter().zip(&topic.logs) {
            if let (Ok(at @ ..MAX_PARTITION), Some(rate)) =
                (usize::try_from(partition.index), log.known_traffic())
            {
                rates.resize(at, f64::NAN);
                rates.push(rate);
            }
        }
        rates
    }

    async fn traffic(&self, _: Duration) -> ClusterResult<Traffic> {
        let state = self.look();
        let topics = state.topics.iter().map(|(name, topic)| {
            let partitions = topic.layout.partitions.iter().zip(&topic.logs);
            (name.clone(), partitions.map(|(partition, log)| (partition.index, log.sustained())).collect())
        });
        Ok(Traffic(topics.collect()))
    }

    fn missing_brokers(&self) -> Vec<Broker> {
        self.look().nodes.iter().map(|node| &node.broker).filter(|broker| !broker.alive).cloned().collect()
    }
}

/// The part of a series from `since` on, if there is one.
fn from(series: &snapshot::Series, since: Timestamp, began: Timestamp) -> Option<Series> {
    let steps = |count: u64| TimeDelta::try_milliseconds(count.checked_mul(series.step_ms)?.try_into().ok()?);
    let start = match series.start {
        Some(start) => start,
        None => began.checked_sub_signed(steps(series.values.len().checked_sub(1)? as u64)?)?,
    };
    let before_ms = u64::try_from((since - start).num_milliseconds()).unwrap_or(0);
    let skipped = before_ms.div_ceil(series.step_ms.max(1));
    let values = series.values.get(usize::try_from(skipped).ok()?..).filter(|values| !values.is_empty())?;
    Some(Series {
        subject: series.subject.clone(),
        start: start.checked_add_signed(steps(skipped)?)?,
        step_ms: series.step_ms,
        values: values.iter().map(|value| value.unwrap_or(f64::NAN)).collect(),
        measured: series.measured,
    })
}
