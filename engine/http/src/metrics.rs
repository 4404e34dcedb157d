//! Prometheus metrics. Counters are kept as things happen; gauges are read from the engine at each scrape.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::atomic::AtomicU64;

use axum::http::StatusCode;
use kastellan_model::Timestamp;
use kastellan_records::{RunState, Severity};
use kastellan_runtime::{ClusterView, Engine, RunSummary};
use kastellan_sampler::{Health, ListQuery, MAX_LIMIT};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::sync::broadcast::error::RecvError;

use crate::Api;
use crate::problem::{Answer, Problem};

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

/// Prometheus keeps the label `job` for itself.
const JOB: &str = "kastellan_job";

const FINAL_STATES: [RunState; 4] =
    [RunState::Succeeded, RunState::Failed, RunState::Cancelled, RunState::Skipped];

/// The keys of a run's progress that become gauges, each with its name and help.
const PROGRESS: [(&str, &str, &str); 6] = [
    ("done", "run_progress_done", "Items that a run has finished so far, such as a migration's partitions"),
    ("total", "run_progress_planned", "Total number of items that a run has to do"),
    ("bytes_done", "run_copied_bytes", "Bytes that a run has copied so far"),
    ("bytes_total", "run_planned_bytes", "Total bytes that a run has to copy"),
    ("bytes_per_sec", "run_copy_bytes_per_second", "Bytes per second that a run is copying"),
    ("seconds_left", "run_remaining_seconds", "Estimated seconds until a run ends"),
];

pub(crate) struct Metrics {
    /// The labels that the next three have series for, since a family cannot list its own.
    jobs: Mutex<BTreeSet<Labels>>,
    runs: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
    delays: Family<Labels, Histogram>,
    requests: Family<Labels, Counter>,
    deliveries: Family<Labels, Counter>,
    pub config_refused: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            jobs: Mutex::default(),
            runs: Family::default(),
            // From 16 ms to three days.
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.015_625, 4.0, 13))
            }),
            delays: Family::new_with_constructor(|| {
                Histogram::new([0.01, 0.1, 1.0, 10.0, 60.0, 600.0, 3_600.0])
            }),
            requests: Family::default(),
            deliveries: Family::default(),
            config_refused: Gauge::default(),
        }
    }
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

fn of_job(cluster: &str, job: Option<&str>, policy: &str) -> Labels {
    labels([("cluster", cluster), (JOB, job.unwrap_or_default()), ("policy", policy)])
}

fn with(mut labels: Labels, name: &'static str, value: &str) -> Labels {
    labels.push((name, value.to_owned()));
    labels
}

fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    (to - from).as_seconds_f64().max(0.0)
}

impl Metrics {
    pub fn count_request(&self, status: StatusCode) {
        self.requests.get_or_create(&labels([("status", status.as_str())])).inc();
    }

    pub fn count_delivery(&self, webhook: &str, outcome: &str) {
        self.deliveries.get_or_create(&labels([("webhook", webhook), ("outcome", outcome)])).inc();
    }

    pub async fn count_runs(&self, engine: &Engine) -> Infallible {
        let mut milestones = engine.subscribe();
        loop {
            match milestones.recv().await {
                Ok(run) => self.count_run(&run),
                Err(RecvError::Lagged(missed)) => tracing::warn!(missed, "the metrics missed some runs"),
                Err(RecvError::Closed) => return std::future::pending().await,
            }
        }
    }

    fn count_run(&self, run: &RunSummary) {
        if run.dry_run {
            return;
        }
        let job = of_job(&run.cluster, run.job.as_deref(), &run.policy);
        let mut jobs = self.jobs.lock();
        jobs.insert(job.clone());
        if run.state.is_final() {
            self.runs.get_or_create(&with(job.clone(), "state", run.state.name())).inc();
            if let Some((started, finished)) = run.started_at.zip(run.finished_at) {
                self.durations.get_or_create(&job).observe(seconds(started, finished));
            }
        } else if let Some((slot, started)) = run.slot.zip(run.started_at)
            && run.rollout.is_none_or(|rollout| rollout.position == 0)
        {
            self.delays.get_or_create(&job).observe(seconds(slot, started));
        }
    }

    /// `increase` cannot see a counter's first step unless it has seen it at zero.
    fn expect_runs(&self, job: Labels) {
        let mut jobs = self.jobs.lock();
        for state in FINAL_STATES {
            drop(self.runs.get_or_create(&with(job.clone(), "state", state.name())));
        }
        jobs.insert(job);
    }

    /// Drops the series of the clusters that are gone.
    fn keep_only(&self, clusters: &[(Labels, ClusterView)]) {
        let is_gone = |job: &Labels| !clusters.iter().any(|(cluster, _)| job.starts_with(cluster));
        for job in self.jobs.lock().extract_if(.., is_gone) {
            for state in FINAL_STATES {
                self.runs.remove(&with(job.clone(), "state", state.name()));
            }
            self.durations.remove(&job);
            self.delays.remove(&job);
        }
    }
}

struct Scrape(Registry);

impl Scrape {
    fn gauges(&mut self, name: &str, help: &str) -> Gauges {
        let family = Gauges::default();
        self.0.register(name, help, family.clone());
        family
    }

    /// An unknown value is left out, never shown as zero.
    fn each<T>(&mut self, name: &str, help: &str, rows: &[(Labels, T)], value: impl Fn(&T) -> Option<f64>) {
        let family = self.gauges(name, help);
        for (labels, row) in rows {
            if let Some(value) = value(row) {
                family.get_or_create(labels).set(value);
            }
        }
    }

    fn counters(&mut self, api: &Api) {
        let Metrics { runs, durations, delays, requests, deliveries, .. } = api.metrics();
        for (name, job) in &api.engine().config().jobs {
            job.clusters().for_each(|it| api.metrics().expect_runs(of_job(it, Some(name), &job.policy)));
        }
        self.0.register("runs", "Runs that have ended, by their final state", runs.clone());
        self.0.register(
            "run_duration_seconds",
            "Seconds from a run's first step to its end",
            durations.clone(),
        );
        self.0.register(
            "schedule_delay_seconds",
            "Seconds from a job's scheduled time to the first step of its run",
            delays.clone(),
        );
        self.0.register("http_requests", "HTTP requests answered, by status code", requests.clone());
        self.0.register(
            "webhook_deliveries",
            "Attempts to call a webhook, by outcome: delivered, failed (it will be retried) or dropped",
            deliveries.clone(),
        );
    }

    fn live_runs(&mut self, engine: &Engine) {
        let live = self.gauges("live_runs", "Runs that have not ended, by their current state");
        let mut in_progress = Vec::new();
        for run in engine.live_runs().into_iter().filter(|run| !run.dry_run) {
            let job = of_job(&run.cluster, run.job.as_deref(), &run.policy);
            live.get_or_create(&with(job.clone(), "state", run.state.name())).inc();
            in_progress
                .extend(run.progress.map(|progress| (with(job, "run", &run.id.to_string()), progress)));
        }
        for (key, name, help) in PROGRESS {
            self.each(name, help, &in_progress, |progress| progress[key].as_f64());
        }
    }

    async fn findings(&mut self, engine: &Engine, clusters: &[(Labels, ClusterView)]) -> Answer<()> {
        let findings = self.gauges("findings", "Open findings, by severity");
        let counts = engine.store().finding_counts().await?;
        for (labels, cluster) in clusters {
            for severity in [Severity::Info, Severity::Warning, Severity::Critical] {
                let count =
                    counts.iter().find(|it| it.0 == cluster.name && it.1 == severity).map_or(0, |it| it.2);
                findings.get_or_create(&with(labels.clone(), "severity", severity.name())).set(count as f64);
            }
        }
        Ok(())
    }

    async fn samples(&mut self, api: &Api, clusters: &[(Labels, ClusterView)]) {
        let (mut summaries, mut regions) = (Vec::new(), Vec::new());
        for (labels, cluster) in clusters {
            let Some(sampler) = api.sampler(&cluster.name) else { continue };
            let summary = sampler.summary();
            // Asking for the regions of a cluster that does not answer would make the scrape wait for it.
            if !matches!(summary.health, Health::Unknown | Health::Unreachable)
                && let Ok(page) = sampler
                    .regions(
                        &ListQuery { limit: Some(MAX_LIMIT), ..ListQuery::default() },
                        crate::routes::job_capacity(api, &cluster.name),
                    )
                    .await
            {
                regions
                    .extend(page.items.into_iter().map(|it| (with(labels.clone(), "region", &it.name), it)));
            }
            summaries.push((labels.clone(), summary));
        }
        self.each(
            "cluster_up",
            "1 if the last attempt to sample the cluster worked, else 0",
            &summaries,
            |it| (it.health != Health::Unknown).then_some(f64::from(it.health != Health::Unreachable)),
        );
        self.each(
            "under_replicated_partitions",
            "Partitions with a replica out of sync, at the last sample",
            &summaries,
            |it| Some(it.under_replicated_partitions? as f64),
        );
        self.each("offline_partitions", "Partitions with no leader, at the last sample", &summaries, |it| {
            Some(it.offline_partitions? as f64)
        });
        self.each("failed_log_dirs", "Failed log directories, at the last sample", &summaries, |it| {
            it.sampled_at.map(|_| it.failed_log_dirs.len() as f64)
        });
        self.each(
            "region_fullest_disk_ratio",
            "How full the region's fullest disk is, from 0 to 1",
            &regions,
            |it| Some(it.fullest_disk_percent? / 100.0),
        );
        self.each(
            "region_capacity_bytes_per_second",
            "Bytes per second that producers can write to the region's live brokers",
            &regions,
            |it| Some(it.capacity_bytes_per_sec as f64),
        );
        self.each(
            "region_in_bytes_per_second",
            "Bytes per second that producers write to the region",
            &regions,
            |it| Some(it.bytes_in_per_sec?.value),
        );
        self.each("region_disk_used_bytes", "Bytes used on the region's disks", &regions, |it| {
            Some(it.disk_used_bytes? as f64)
        });
        self.each("region_disk_size_bytes", "Total size of the region's disks, in bytes", &regions, |it| {
            Some(it.disk_total_bytes? as f64)
        });
    }
}

/// A standby has only the first, so that no alert fires twice.
pub(crate) async fn render(api: &Api) -> Answer<String> {
    let (is_leader, mut scrape) =
        (api.installation().is_leader(), Scrape(Registry::with_prefix("kastellan")));
    let leader = Gauge::<i64>::default();
    leader.set(is_leader.into());
    scrape.0.register("leader", "1 if this server is the leader, 0 if it is a standby", leader);
    if is_leader {
        of_leader(api, &mut scrape).await?;
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &scrape.0).map_err(Problem::internal)?;
    Ok(text)
}

async fn of_leader(api: &Api, scrape: &mut Scrape) -> Answer<()> {
    let engine = api.engine();
    let clusters: Vec<_> =
        engine.clusters().into_iter().map(|it| (labels([("cluster", &it.name)]), it)).collect();
    api.metrics().keep_only(&clusters);
    let refused = api.metrics().config_refused.clone();
    scrape.0.register(
        "config_refused",
        "1 if the last reload of the config failed, so that an older config is in use, else 0",
        refused,
    );
    scrape.counters(api);
    scrape.live_runs(engine);
    scrape.each(
        "leases",
        "Throttles and other temporary changes that Kastellan has yet to undo",
        &clusters,
        |it| Some(it.leases as f64),
    );
    scrape.each(
        "pending_leases",
        "Temporary changes that should have been undone, but are still in place",
        &clusters,
        |it| Some(it.pending_leases as f64),
    );
    scrape.each(
        "cluster_frozen",
        "1 if the cluster is frozen, so that new changes are refused, else 0",
        &clusters,
        |it| Some(it.frozen.is_some().into()),
    );
    let health =
        |(labels, cluster): &(Labels, ClusterView)| Some((labels.clone(), engine.health(&cluster.name)?));
    let health: Vec<_> = clusters.iter().filter_map(health).collect();
    scrape.each(
        "dead_brokers",
        "Brokers that are down, not counting those that a run is restarting",
        &health,
        |it| Some(it.dead_brokers as f64),
    );
    scrape.each(
        "under_min_isr_partitions",
        "Partitions that refuse writes with acks=all, unless a run's restart is the cause",
        &health,
        |it| Some(it.under_min_isr_partitions? as f64),
    );
    scrape.each("restarting_nodes", "Nodes that a run is restarting, or has just restarted", &health, |it| {
        Some(it.restarting_nodes as f64)
    });
    scrape.findings(engine, &clusters).await?;
    scrape.samples(api, &clusters).await;
    Ok(())
}
