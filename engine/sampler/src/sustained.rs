//! Each partition's sustained traffic: its topic's mean over the last day, shared out as recent samples have it.
//!
//! Topics have a stored history, with the brokers' own counters where those are scraped. Partitions are too many for
//! one, so each has only a running mean in memory.

use std::collections::HashMap;
use std::time::Duration;

use chrono::TimeDelta;
use kastellan_model::{ClusterResult, Metrics, Rates, Series, Traffic};

use crate::Sampler;
use crate::sample::Sample;

/// A day covers the daily cycle. Less history than that is read at the finer steps of the shorter spans.
const SPANS: [TimeDelta; 3] = [TimeDelta::hours(24), TimeDelta::hours(6), TimeDelta::hours(1)];
/// After this long, a sample counts for about a third in a partition's mean.
const MEMORY_SECS: f64 = 6.0 * 3_600.0;
/// A cluster on which nothing is written or read for this long is not watched any longer.
const GLANCE: Duration = Duration::from_secs(1);

/// A mean over time that slowly forgets.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mean {
    rate: f32,
    secs: f32,
}

impl Mean {
    pub fn after(self, rate: Option<f64>, secs: f64) -> Self {
        let Some(rate) = rate else { return self };
        let all = f64::from(self.secs) * (-secs / MEMORY_SECS).exp() + secs;
        Self {
            rate: (f64::from(self.rate) + (rate - f64::from(self.rate)) * secs / all) as f32,
            secs: all as f32,
        }
    }

    fn rate(self) -> Option<f64> {
        (self.secs > 0.0).then_some(self.rate.into())
    }
}

impl Sampler {
    pub(crate) async fn sustained(&self, measure: Duration) -> ClusterResult<Traffic> {
        let stated = match self.stated.get() {
            Some(source) => Some(source.traffic(measure).await?),
            None => None,
        };
        if stated.is_none() && !measure.is_zero() {
            self.watch(measure).await?;
        }
        let Some(sample) = self.state.read().last.clone() else { return Ok(stated.unwrap_or_default()) };
        let bytes_in = self.topic_means("topic.bytes_in_per_sec").await?;
        let bytes_out = self.topic_means("topic.bytes_out_per_sec").await?;
        let mut traffic = Traffic::default();
        for (topic, figures) in sample.metadata.topics.iter().zip(&sample.topics) {
            let means = |mean: fn(&crate::topic::PartitionSample) -> Mean| {
                figures.partitions.iter().map(|it| mean(it).rate()).collect::<Vec<_>>()
            };
            let written = share_out(bytes_in.get(&*topic.name).copied(), &means(|it| it.mean_in), &[]);
            let read = share_out(bytes_out.get(&*topic.name).copied(), &means(|it| it.mean_out), &written);
            let rates = topic.partitions.iter().zip(written.into_iter().zip(read));
            let rates = rates.map(|(it, (bytes_in, bytes_out))| (it.index, Rates { bytes_in, bytes_out }));
            traffic.0.insert(topic.name.clone(), rates.collect());
        }
        let says_all = |rates: &Vec<(i32, Rates)>| rates.iter().any(|(_, it)| it.bytes_out.is_some());
        for (topic, rates) in stated.unwrap_or_default().0 {
            if says_all(&rates) || traffic.0.get(&topic).is_none_or(|sampled| !says_all(sampled)) {
                traffic.0.insert(topic, rates);
            }
        }
        Ok(traffic)
    }

    /// Takes samples until they cover `measure`, unless earlier ones do.
    async fn watch(&self, measure: Duration) -> ClusterResult<()> {
        let is_busy = |sample: &Sample| {
            let mut all = sample.topics.iter().flat_map(|topic| &topic.partitions);
            all.any(|it| {
                it.bytes_in_per_sec != Some(0.0) || it.bytes_out_per_sec.is_some_and(|rate| rate > 0.0)
            })
        };
        for (wanted, is_glance) in [(measure.min(GLANCE), true), (measure, false)] {
            let sample = self.fresh().await?;
            let missing = wanted.as_secs_f64() - sample.covered_secs;
            if missing > 0.0 && (is_glance || is_busy(&sample)) {
                let age = (self.clock.now() - sample.at).as_seconds_f64();
                tokio::time::sleep(Duration::from_secs_f64(
                    (missing.max(GLANCE.as_secs_f64()) - age).max(0.0),
                ))
                .await;
                self.sample().await?;
            }
        }
        Ok(())
    }

    async fn topic_means(&self, metric: &str) -> ClusterResult<HashMap<String, f64>> {
        let (now, mut all) = (self.clock.now(), Vec::<Series>::new());
        for span in SPANS {
            if all.iter().any(|series| series.start < now - span) {
                break;
            }
            all = self.history(metric, &[], now - span).await?;
        }
        Ok(all.into_iter().filter_map(|series| series.mean().map(|mean| (series.subject, mean))).collect())
    }
}

/// Shares a topic's `total` by the partitions' own means or, if those are all zero, by `otherwise` or evenly.
fn share_out(total: Option<f64>, own: &[Option<f64>], otherwise: &[Option<f64>]) -> Vec<Option<f64>> {
    let Some(total) = total else { return own.to_vec() };
    let by = |weights: &[Option<f64>]| {
        let (sum, known) = (weights.iter().flatten().sum::<f64>(), weights.iter().flatten().count() as f64);
        // One that has no figure yet counts as an average one.
        let part =
            |weight: &Option<f64>| Some(total * weight.map_or(1.0, |it| it / sum * known) / own.len() as f64);
        (sum > 0.0).then(|| weights.iter().map(part).collect())
    };
    by(own).or_else(|| by(otherwise)).unwrap_or_else(|| vec![Some(total / own.len() as f64); own.len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topics_total_follows_its_partitions_then_its_writes_and_is_else_even() {
        let (some, none) = ([Some(1.0), Some(3.0), None], [Some(0.0); 3]);
        assert_eq!(share_out(Some(60.0), &some, &[]), [10.0, 30.0, 20.0].map(Some));
        assert_eq!(share_out(Some(60.0), &none, &some), [10.0, 30.0, 20.0].map(Some));
        assert_eq!(share_out(Some(60.0), &none, &none), [Some(20.0); 3]);
        assert_eq!(share_out(None, &some, &[]), some);
    }
}
