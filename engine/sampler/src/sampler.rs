//! Takes samples, on request or in a loop, and answers policies' questions about them.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use chrono::TimeDelta;
use kastellan_config::ClusterConfig;
use kastellan_model::{
    Broker, BrokerId, Clock, Cluster, ClusterError, ClusterResult, Metrics, Reading, Series, Timestamp,
    Traffic,
};
use kastellan_records::{SampleBlock, Store};
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

use crate::history::{BLOCKS_PER_SAMPLE, History, millis};
use crate::memory::Memory;
use crate::observe::{PlainTopics, observe};
use crate::prometheus::{self, Scraper};
use crate::sample::Sample;
use crate::{SamplerError, SamplerResult, metric};

/// The stored series that holds the [`Memory`].
const MEMORY_SERIES: &str = "memory";
/// Rates need two samples, so the second comes early. So does the next try after a failure.
const EARLY_SAMPLE: Duration = Duration::from_secs(10);
/// The part of the interval over which clusters take turns. Under a half, so that each sample keeps its point in the history.
const SPREAD: f64 = 0.3;
const LEAST_SPACING: Duration = Duration::from_secs(1);
const PRUNE_EVERY: TimeDelta = TimeDelta::hours(1);
/// A sample older than this many intervals no longer says what is so now.
const FRESH_FOR_INTERVALS: i64 = 3;
/// Keeps every read from sampling anew where a sample takes longer than a very short interval.
const FRESH_FOR_AT_LEAST: TimeDelta = TimeDelta::seconds(15);

/// One cluster's samples and history.
pub struct Sampler {
    pub(crate) name: String,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) history: History,
    pub(crate) state: RwLock<State>,
    /// A simulated cluster, which knows its traffic.
    pub(crate) stated: OnceLock<Arc<dyn Metrics>>,
    cluster: Arc<dyn Cluster>,
    store: Option<Arc<dyn Store>>,
    scraper: Scraper,
    /// Held while a sample is taken or anything is saved.
    turn: tokio::sync::Mutex<Turn>,
    /// The cluster has changed since the last sample.
    outdated: tokio::sync::Notify,
}

pub(crate) struct State {
    pub config: ClusterConfig,
    pub last: Option<Arc<Sample>>,
    /// Of the last attempt.
    pub error: Option<ClusterError>,
    /// The brokers that do not answer the health watch, which asks far more often.
    pub unanswering: BTreeSet<BrokerId>,
    pub memory: Memory,
    pub sample_ms: Option<u64>,
}

#[derive(Default)]
struct Turn {
    plain_topics: PlainTopics,
    saved_memory: Memory,
    pruned_at: Option<Timestamp>,
}

impl Sampler {
    /// Reads what the store remembers, and asks the cluster nothing. Without a store, history stays in memory.
    pub async fn open(
        name: &str,
        cluster: Arc<dyn Cluster>,
        config: &ClusterConfig,
        clock: Arc<dyn Clock>,
        store: Option<Arc<dyn Store>>,
    ) -> SamplerResult<Arc<Self>> {
        let memory = match &store {
            Some(store) => stored_memory(&**store, name).await?,
            None => Memory::default(),
        };
        Ok(Arc::new(Self {
            name: name.to_owned(),
            clock,
            history: History::new(name, store.clone()),
            turn: Turn { saved_memory: memory.clone(), ..Turn::default() }.into(),
            state: RwLock::new(State {
                config: config.clone(),
                last: None,
                error: None,
                unanswering: BTreeSet::new(),
                memory,
                sample_ms: None,
            }),
            stated: OnceLock::new(),
            cluster,
            store,
            scraper: Scraper::default(),
            outdated: Default::default(),
        }))
    }

    /// Takes new regions, endpoints and interval.
    pub fn reconfigure(&self, config: &ClusterConfig) {
        self.state.write().config = config.clone();
    }

    /// Has sustained traffic come from a simulated cluster, where its snapshot states it.
    pub fn take_traffic_from(&self, source: Arc<dyn Metrics>) {
        self.stated.get_or_init(|| source);
    }

    /// Shows at once that brokers or the whole cluster do not answer, and brings the next sample forward.
    pub fn health_changed(&self, unanswering: BTreeSet<BrokerId>, unreachable: Option<String>) {
        let mut state = self.state.write();
        state.unanswering = unanswering;
        state.error = unreachable.map(ClusterError::Unreachable).or(state.error.take());
        self.sample_soon();
    }

    pub fn sample_soon(&self) {
        self.outdated.notify_one();
    }

    /// Takes one sample. It fails only if the cluster's metadata cannot be read.
    pub async fn sample(&self) -> ClusterResult<()> {
        self.sample_in(&mut *self.turn.lock().await).await.map(drop)
    }

    /// Takes one sample for an operator. It keeps its distance from the last one, or it would have no rates.
    pub async fn refresh(&self) -> SamplerResult<()> {
        let mut turn = self.turn.lock().await;
        let age = self.state.read().last.as_ref().and_then(|last| (self.clock.now() - last.at).to_std().ok());
        if let Some(age) = age {
            tokio::time::sleep(LEAST_SPACING.saturating_sub(age)).await;
        }
        self.sample_in(&mut turn).await.map(drop).map_err(|error| self.unavailable(&error))
    }

    /// Samples at once and then at every interval, until it is cancelled. Clusters with another `place`, from 0 to 1,
    /// take their turns at other moments.
    pub async fn run(&self, place: f64, cancel: CancellationToken) {
        cancel.run_until_cancelled(self.keep_sampling(place)).await;
        self.save(&mut *self.turn.lock().await, usize::MAX).await;
    }

    /// Stops listing a broker that is gone for good.
    pub async fn forget(&self, id: BrokerId) -> SamplerResult<()> {
        let mut turn = self.turn.lock().await;
        let sample = self.sample_in(&mut turn).await.map_err(|error| self.unavailable(&error))?;
        if self.state.read().memory.forgotten.contains(&id) {
            return Ok(());
        }
        let view = &sample.brokers.get(&id).ok_or_else(|| self.no_broker(id))?.view;
        if view.alive {
            return Err(SamplerError::Conflict(format!(
                "broker {id} is alive; stop it before you forget it"
            )));
        }
        if view.replicas > 0 {
            return Err(SamplerError::Conflict(format!(
                "broker {id} still holds a replica of {} of the partitions; `kastellan plan --remove-brokers {id}` plans their move",
                view.replicas
            )));
        }
        self.state.write().memory.forget(id);
        self.save_memory(&mut turn).await
    }

    /// The last sample, however old. Waits for the first one.
    pub(crate) async fn last(&self) -> SamplerResult<Arc<Sample>> {
        let answer =
            self.sample_unless(|state| state.last.clone().map(Ok).or(state.error.clone().map(Err))).await;
        answer.map_err(|error| self.unavailable(&error))
    }

    pub(crate) async fn fresh(&self) -> ClusterResult<Arc<Sample>> {
        self.sample_unless(|state| self.last_if_fresh(state).map(Ok)).await
    }

    fn last_if_fresh(&self, state: &State) -> Option<Arc<Sample>> {
        let max_age = TimeDelta::milliseconds(millis(state.config.sample_every) * FRESH_FOR_INTERVALS);
        state.last.clone().filter(|last| self.clock.now() - last.at <= max_age.max(FRESH_FOR_AT_LEAST))
    }

    /// Never waits. Empty unless the last attempt to sample was recent, and worked.
    pub(crate) fn current_readings(&self, name: &str) -> Vec<Reading> {
        let sample = {
            let state = self.state.read();
            self.last_if_fresh(&state).filter(|_| state.error.is_none())
        };
        sample.map(|sample| self.readings(&sample, name)).unwrap_or_default()
    }

    fn readings(&self, sample: &Sample, name: &str) -> Vec<Reading> {
        if name == metric::REGION_BYTES_IN {
            let readings = self.region_views(sample, None).into_iter().filter_map(|region| {
                let figure = region.bytes_in_per_sec?;
                Some(Reading { subject: region.name, value: figure.value, measured: figure.measured })
            });
            return readings.collect();
        }
        let mut readings = metric::find(name).map(|metric| metric.read(sample)).unwrap_or_default();
        if name.starts_with("broker.") {
            let state = self.state.read();
            readings.retain(|each| {
                each.subject.parse().is_ok_and(|id| state.memory.brokers.contains_key(&BrokerId(id)))
            });
        }
        readings
    }

    async fn sample_unless(
        &self,
        known: impl Fn(&State) -> Option<ClusterResult<Arc<Sample>>>,
    ) -> ClusterResult<Arc<Sample>> {
        if let Some(answer) = known(&self.state.read()) {
            return answer;
        }
        let mut turn = self.turn.lock().await;
        if let Some(answer) = known(&self.state.read()) {
            return answer;
        }
        self.sample_in(&mut turn).await
    }

    async fn keep_sampling(&self, place: f64) {
        let mut failing = false;
        loop {
            let outcome = self.sample_in(&mut *self.turn.lock().await).await;
            match &outcome {
                Err(error) if !failing => tracing::warn!(cluster = self.name, %error, "cannot sample"),
                Ok(_) if failing => tracing::info!(cluster = self.name, "sampling again"),
                _ => {}
            }
            failing = outcome.is_err();
            let every = self.every();
            let has_rates = outcome.is_ok_and(|sample| sample.interval_secs.is_some());
            let wait = if has_rates {
                until_due(self.clock.now() - every.mul_f64(place * SPREAD), every)
            } else {
                every.min(EARLY_SAMPLE)
            };
            // A cluster whose health keeps changing is not sampled without a rest.
            let outdated = async {
                tokio::time::sleep(EARLY_SAMPLE).await;
                self.outdated.notified().await
            };
            let _ = tokio::time::timeout(wait, outdated).await;
        }
    }

    async fn sample_in(&self, turn: &mut Turn) -> ClusterResult<Arc<Sample>> {
        let began = Instant::now();
        let (endpoints, last, mut memory) = {
            let state = self.state.read();
            (state.config.prometheus.clone(), state.last.clone(), state.memory.clone())
        };
        // A standby shows the leader's history, and expects the brokers that the leader does.
        let leaders_store = self.store.as_ref().filter(|store| !store.takes_samples());
        if let Some(store) = leaders_store {
            memory = stored_memory(&**store, &self.name).await.unwrap_or(memory);
        }
        let read = tokio::try_join!(observe(&*self.cluster, &*self.clock), async {
            let urls = prometheus::urls(&endpoints, &*self.cluster).await?;
            Ok(self.scraper.scrape(&urls, &*self.clock).await)
        });
        let (mut seen, (mut scrapes, failures)) =
            read.inspect_err(|error| self.state.write().error = Some(error.clone()))?;
        for (broker, cause) in failures.into_iter().filter(|&(broker, _)| seen.metadata.is_alive(broker)) {
            seen.problems.push(format!("cannot read the Prometheus endpoint of broker {broker}: {cause}"));
        }
        for (broker, &cores) in &self.state.read().config.cores {
            scrapes.entry(*broker).and_modify(|scrape| scrape.cores = Some(cores.into()));
        }
        if last.is_some() {
            turn.plain_topics.refresh(&*self.cluster, &seen.metadata).await;
        }

        // On a large cluster this takes long enough to hold up a thread that serves requests.
        let (before, plain) = (last.clone(), std::mem::take(&mut turn.plain_topics));
        let derived = tokio::task::spawn_blocking(move || {
            (Arc::new(Sample::new(seen, scrapes, before.as_deref(), &plain, &mut memory)), plain, memory)
        });
        let (sample, plain, memory) =
            derived.await.map_err(|error| ClusterError::Unknown(format!("the sample was lost: {error}")))?;
        turn.plain_topics = plain;
        for problem in &sample.problems {
            if !last.as_ref().is_some_and(|last| last.problems.contains(problem)) {
                tracing::warn!(cluster = self.name, "{problem}");
            }
        }
        let span = Duration::try_from_secs_f64(sample.interval_secs.unwrap_or(0.0)).unwrap_or_default();
        for metric in metric::ALL.iter().filter(|metric| metric.rollup.is_some() && leaders_store.is_none()) {
            self.history.record(
                metric,
                metric.read(&sample),
                &metric.idle(&sample),
                sample.at,
                span,
                self.every(),
            );
        }
        {
            let mut state = self.state.write();
            (state.last, state.error, state.memory) = (Some(sample.clone()), None, memory);
        }
        self.save(turn, BLOCKS_PER_SAMPLE).await;
        self.state.write().sample_ms = began.elapsed().as_millis().try_into().ok();
        Ok(sample)
    }

    /// A failure is logged and no more: the sample is still good, and the next one saves what this did not.
    async fn save(&self, turn: &mut Turn, max_blocks: usize) {
        if self.store.as_ref().is_some_and(|store| !store.takes_samples()) {
            return;
        }
        let now = self.clock.now();
        let saved = async {
            self.history.save(now, max_blocks).await?;
            self.save_memory(turn).await?;
            // A command that takes one sample should not wait for this.
            if now - *turn.pruned_at.get_or_insert(now - PRUNE_EVERY + TimeDelta::minutes(1)) >= PRUNE_EVERY {
                self.history.prune(now, self.every()).await?;
                turn.pruned_at = Some(now);
            }
            SamplerResult::Ok(())
        };
        if let Err(error) = saved.await {
            tracing::warn!(cluster = self.name, %error, "cannot save the history");
        }
    }

    async fn save_memory(&self, turn: &mut Turn) -> SamplerResult<()> {
        let memory = self.state.read().memory.clone();
        if let Some(store) = self.store.as_ref().filter(|_| memory != turn.saved_memory) {
            let data = serde_json::to_vec(&memory).map_err(kastellan_records::StoreError::from)?;
            store
                .put_samples(
                    &self.name,
                    &[SampleBlock { series: MEMORY_SERIES.to_owned(), start_ms: 0, data }],
                )
                .await?;
            turn.saved_memory = memory;
        }
        Ok(())
    }

    pub(crate) fn every(&self) -> Duration {
        self.state.read().config.sample_every
    }

    pub(crate) fn no_broker(&self, id: BrokerId) -> SamplerError {
        SamplerError::NotFound(format!("cluster {} has no broker {id}", self.name))
    }

    fn unavailable(&self, error: &ClusterError) -> SamplerError {
        SamplerError::Unavailable(format!("cannot sample cluster {}: {error}", self.name))
    }
}

async fn stored_memory(store: &dyn Store, cluster: &str) -> SamplerResult<Memory> {
    let Some(row) = store.samples(cluster, MEMORY_SERIES, 0).await?.pop() else {
        return Ok(Memory::default());
    };
    Ok(serde_json::from_slice(&row.data).unwrap_or_else(|error| {
        tracing::warn!(cluster, %error, "the record of past brokers and controllers is damaged");
        Memory::default()
    }))
}

/// The wait for the next multiple of `every` that is not too close to give a useful rate.
fn until_due(now: Timestamp, every: Duration) -> Duration {
    let every_ms = millis(every);
    let wait_ms = every_ms - now.timestamp_millis().rem_euclid(every_ms);
    Duration::from_millis((wait_ms + if wait_ms < every_ms / 10 { every_ms } else { 0 }).unsigned_abs())
}

#[async_trait]
impl Metrics for Sampler {
    fn names(&self) -> Vec<String> {
        metric::ALL
            .iter()
            .map(|metric| metric.name)
            .chain([metric::REGION_BYTES_IN])
            .map(str::to_owned)
            .collect()
    }

    /// Takes a sample if there is no fresh one.
    async fn latest(&self, name: &str) -> ClusterResult<Vec<Reading>> {
        Ok(self.readings(&*self.fresh().await?, name))
    }

    async fn history(&self, name: &str, subjects: &[String], since: Timestamp) -> ClusterResult<Vec<Series>> {
        self.read_history(name, subjects, since)
            .await
            .map_err(|error| ClusterError::Unknown(error.to_string()))
    }

    fn partition_bytes_in(&self, topic: &str) -> Vec<f64> {
        let Some(sample) = self.state.read().last.clone() else { return Vec::new() };
        let Some((topic, figures)) = sample.topic(topic) else { return Vec::new() };
        // A snapshot may skip partition numbers; those after a hole are left unknown.
        let numbered =
            topic.partitions.iter().zip(0..).take_while(|(partition, index)| partition.index == *index);
        numbered.zip(&figures.partitions).map(|(_, each)| each.bytes_in_per_sec.unwrap_or(f64::NAN)).collect()
    }

    async fn traffic(&self, measure: Duration) -> ClusterResult<Traffic> {
        self.sustained(measure).await
    }

    fn missing_brokers(&self) -> Vec<Broker> {
        self.state.read().memory.missing_brokers()
    }

    fn forgotten_brokers(&self) -> Vec<BrokerId> {
        self.state.read().memory.forgotten.iter().copied().collect()
    }
}
