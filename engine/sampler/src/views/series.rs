//! History as policies read it and as charts draw it.

use chrono::TimeDelta;
use kastellan_model::{Series, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::WHOLE_CLUSTER_REGION;
use crate::history::{Keep, Rollup};
use crate::metric::{self, BROKER_BYTES_IN, CLUSTER_BYTES_IN, REGION_BYTES_IN};
use crate::{Page, Sampler, SamplerError, SamplerResult, SeriesView};

const DEFAULT_LAST_SECS: u32 = 86_400;
const DEFAULT_POINTS: usize = 300;
const MAX_POINTS: usize = 25_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SeriesQuery {
    /// Such as `broker.bytes_in_per_sec`.
    pub metric: String,
    /// A broker's id, or the name of a region, topic or group. Without it, all brokers or regions.
    pub subject: Option<String>,
    /// How far back to go; a day by default.
    pub last_secs: Option<u32>,
    /// The most points in a series; 300 by default. Neighbours are merged to fit.
    pub points: Option<usize>,
}

impl Sampler {
    pub async fn series(&self, query: &SeriesQuery) -> SamplerResult<Page<SeriesView>> {
        let name = query.metric.as_str();
        let found = metric::find(if name == REGION_BYTES_IN { BROKER_BYTES_IN } else { name });
        let Some((metric, rollup)) = found.and_then(|metric| Some((metric, metric.rollup?))) else {
            let kept = metric::ALL.iter().filter(|metric| metric.rollup.is_some()).map(|metric| metric.name);
            let names: Vec<&str> = kept.chain([REGION_BYTES_IN]).collect();
            return Err(SamplerError::Invalid(format!(
                "{name:?} has no history; use one of {}",
                names.join(", ")
            )));
        };
        let subjects: Vec<String> =
            query.subject.iter().filter(|subject| !subject.is_empty()).cloned().collect();
        if subjects.is_empty() && metric.keep() == Keep::Week {
            return Err(SamplerError::Invalid(format!(
                "{name} needs a subject: the name of a topic or group"
            )));
        }
        let points = query.points.unwrap_or(DEFAULT_POINTS);
        if !(1..=MAX_POINTS).contains(&points) {
            return Err(SamplerError::Invalid(format!(
                "points must be from 1 to {MAX_POINTS}, not {points}"
            )));
        }
        let until = self.clock.now();
        let since = until - TimeDelta::seconds(query.last_secs.unwrap_or(DEFAULT_LAST_SECS).into());
        let series = self.read_history(name, &subjects, since).await?;
        let readings = self.current_readings(name);
        let view = |series: Series| {
            let merged = series.values.len().div_ceil(points).max(1);
            SeriesView {
                metric: name.to_owned(),
                values: thin(&series.values, merged, rollup),
                current: readings.iter().any(|reading| reading.subject == series.subject),
                subject: series.subject,
                start: series.start,
                until,
                step_ms: series.step_ms * merged as u64,
                measured: series.measured,
            }
        };
        let items: Vec<SeriesView> = series.into_iter().map(view).collect();
        let sampled_at = self.state.read().last.as_ref().map(|last| last.at);
        Ok(Page { total: items.len(), items, next: None, sampled_at })
    }

    pub(crate) async fn read_history(
        &self,
        name: &str,
        subjects: &[String],
        since: Timestamp,
    ) -> SamplerResult<Vec<Series>> {
        let read = async |name: &str, subjects: &[String]| match metric::find(name) {
            Some(metric) => self.history.read(metric, subjects, since, self.clock.now(), self.every()).await,
            None => Ok(Vec::new()),
        };
        if name != REGION_BYTES_IN {
            return read(name, subjects).await;
        }
        let regions = self.state.read().config.regions.clone();
        let mut sums: Vec<Series> = Vec::new();
        let mut brokers = Vec::new();
        if regions.is_empty() {
            // It has no point for a time in which a live broker's traffic was unknown, where a sum would be too low.
            let whole = read(CLUSTER_BYTES_IN, &[]).await?.into_iter();
            sums.extend(whole.map(|series| Series { subject: WHOLE_CLUSTER_REGION.to_owned(), ..series }));
        } else {
            brokers = read(BROKER_BYTES_IN, &[]).await?;
        }
        for region in regions {
            let ids: Vec<String> = region.brokers.iter().map(ToString::to_string).collect();
            sums.extend(sum(
                &region.name,
                brokers.iter().filter(|series| ids.contains(&series.subject)).collect(),
            ));
        }
        sums.retain(|series| subjects.is_empty() || subjects.contains(&series.subject));
        Ok(sums)
    }
}

/// Each point sums the parts that have a sample there: a broker that is down takes no traffic.
fn sum(subject: &str, parts: Vec<&Series>) -> Option<Series> {
    let first = parts.iter().min_by_key(|part| part.start)?;
    let mut values: Vec<f64> = Vec::new();
    for part in &parts {
        let offset = ((part.start - first.start).num_milliseconds().unsigned_abs() / first.step_ms) as usize;
        values.resize(values.len().max(offset + part.values.len()), f64::NAN);
        for (sum, &value) in
            values[offset..].iter_mut().zip(&part.values).filter(|(_, value)| !value.is_nan())
        {
            *sum = if sum.is_nan() { value } else { *sum + value };
        }
    }
    let measured = parts.iter().all(|part| part.measured);
    Some(Series { subject: subject.to_owned(), start: first.start, step_ms: first.step_ms, values, measured })
}

/// Makes one point of each `merged` points.
fn thin(values: &[f64], merged: usize, rollup: Rollup) -> Vec<Option<f64>> {
    let points = values.chunks(merged).map(|chunk| {
        let known = chunk.iter().filter(|value| !value.is_nan());
        let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
        (count > 0.0).then(|| if rollup == Rollup::Mean { sum / count } else { sum })
    });
    points.collect()
}
