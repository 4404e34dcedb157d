//! The loops of a cluster's health watch, which also start the jobs that wait for its events.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kastellan_records::StoreResult;
use tokio_util::sync::CancellationToken;

use super::Engine;
use crate::clusters::ManagedCluster;
use crate::{events, health};

const READ_EVERY: Duration = Duration::from_secs(5);
/// On a large cluster, reading takes at most one part in this many of the time, as long as that keeps the watch quick.
const REST: u32 = 10;
const LONGEST_REST: Duration = Duration::from_secs(8);
/// At random within this, so that a broker's pauses cannot keep in step with the pings.
const PING_EVERY_MS: std::ops::Range<u64> = 500..1_000;
const PUBLISH_EVERY: Duration = Duration::from_secs(1);

async fn repeat<F: Future<Output = ()>>(read: impl Fn() -> F, pause: impl Fn(Duration) -> Duration) {
    loop {
        let began = Instant::now();
        read().await;
        tokio::time::sleep(pause(began.elapsed())).await;
    }
}

impl Engine {
    pub(super) async fn watch_health(self, cluster: Arc<ManagedCluster>, unused: CancellationToken) {
        let (runner, rest) = (self.runner(), |took: Duration| (took * REST).clamp(READ_EVERY, LONGEST_REST));
        let readings = futures::future::join3(
            repeat(|| health::read_layout(runner, &cluster), rest),
            repeat(|| health::read_disks(&cluster), |_| READ_EVERY),
            repeat(
                || health::ping(runner, &cluster),
                |_| Duration::from_millis(fastrand::u64(PING_EVERY_MS)),
            ),
        );
        // A commit, and what follows it in memory, is not cut short.
        let acting = async {
            let mut is_failing = false;
            while unused.run_until_cancelled(tokio::time::sleep(PUBLISH_EVERY)).await.is_some() {
                health::tell_sampler(runner, &cluster);
                let acted = self.act_on_health(&cluster).await;
                if let Some(error) = acted.as_ref().err().filter(|_| !is_failing) {
                    tracing::warn!(cluster = cluster.name, %error, "the health watch is waiting for the store");
                }
                is_failing = acted.is_err();
            }
        };
        tokio::join!(unused.run_until_cancelled(readings), acting);
    }

    pub(super) async fn call_the_roll(self, cluster: Arc<ManagedCluster>) {
        let call = || async {
            if let Err(error) = health::call_the_roll(self.runner(), &cluster).await {
                tracing::debug!(cluster = cluster.name, %error, "other servers could not be looked for");
            }
        };
        repeat(call, |_| READ_EVERY).await;
    }

    async fn act_on_health(&self, cluster: &ManagedCluster) -> StoreResult<()> {
        let (runner, config) = (self.runner(), self.config());
        if !cluster.is_configured() || runner.identity.is_restored_on(cluster) {
            return Ok(());
        }
        // Before the findings are brought up to date, so that they are at least as new as this.
        let brokers = cluster.health.brokers();
        let open = || self.store().findings(&cluster.name, None, false, 0, u32::MAX);
        health::publish(runner, cluster, open()).await?;
        let jobs = config.jobs.iter().filter(|(_, job)| job.covers(&cluster.name) && job.events.is_some());
        let Some(brokers) = brokers.filter(|_| jobs.clone().next().is_some()) else { return Ok(()) };
        let open = open().await?;
        for (name, job) in jobs {
            events::consider(runner, cluster, name, job, &open, &brokers)
                .await?
                .inspect(|run| self.drive(run));
        }
        Ok(())
    }
}
