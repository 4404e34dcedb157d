//! `metrics`.

use std::time::Duration;

use kastellan_model::{BrokerId, Reading, Series, Timestamp};

use super::{Answer, millis};
use crate::bindings::wit::metrics;
use crate::guest::Guest;

impl metrics::Host for Guest {
    async fn latest(&mut self, metric: String) -> Answer<Vec<metrics::Reading>> {
        let host = self.host()?;
        let lower = |Reading { subject, value, measured }| metrics::Reading { subject, value, measured };
        Ok(self.answer(host.latest(&metric)).await?.map(|readings| readings.into_iter().map(lower).collect()))
    }

    async fn history(
        &mut self,
        metric: String,
        subjects: Vec<String>,
        since_ms: u64,
    ) -> Answer<Vec<metrics::Series>> {
        let host = self.host()?;
        let since = since_ms.try_into().ok().and_then(Timestamp::from_timestamp_millis);
        let Some(since) = since else { return Ok(Ok(Vec::new())) };
        let lower = |Series { subject, start, step_ms, values, measured }| metrics::Series {
            subject,
            start_ms: millis(start),
            step_ms,
            values,
            measured,
        };
        Ok(self
            .answer(host.history(&metric, &subjects, since))
            .await?
            .map(|all| all.into_iter().map(lower).collect()))
    }

    async fn produce_latency(&mut self) -> Answer<Vec<metrics::Latency>> {
        let host = self.host()?;
        let lower = |(BrokerId(broker), time): (_, Duration)| metrics::Latency {
            broker,
            ms: time.as_secs_f64() * 1e3,
        };
        Ok(self.answer(host.produce_latency()).await?.map(|all| all.into_iter().map(lower).collect()))
    }
}
