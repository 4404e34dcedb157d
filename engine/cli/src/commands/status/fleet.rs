//! The status of several clusters, one line each, the worst first.

use futures::StreamExt;
use kastellan_http::{Cluster, FindingCounts};
use kastellan_sampler::{ClusterSummary, Health};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::exit::bad_input;
use crate::output::{self, Table, known};
use crate::session::{self, FROZEN_BY_CONFIG, Reading, Session, escape};
use crate::target::Target;

const SAMPLED_AT_ONCE: usize = 16;

/// `None` if the target means one cluster.
pub(super) async fn read(target: &Target, asks_now: bool) -> anyhow::Result<Option<Vec<Cluster>>> {
    let has_pattern = target.has_cluster_pattern();
    if (target.cluster.is_some() && !has_pattern)
        || target.bootstrap_server.is_some()
        || target.snapshot.is_some()
    {
        return Ok(None);
    }
    let is_several = |clusters: usize| clusters > 1 || has_pattern;
    if let Some(session) = Session::server(target).await? {
        let clusters = session.clusters().await?;
        // After a rename, the former name is listed without an address until its runs have ended.
        if !is_several(clusters.iter().filter(|it| it.bootstrap_servers.is_some() || it.simulated).count()) {
            return Ok(None);
        }
        return if asks_now { sample_all(&session).await.map(Some) } else { Ok(Some(clusters)) };
    }
    let mut configured = target.load_config()?.engine.clusters;
    configured.retain(|name, _| target.means_cluster(name));
    if !is_several(configured.len()) {
        return Ok(None);
    } else if configured.is_empty() {
        return Err(bad_input(format_args!(
            "no cluster matches {:?}",
            target.cluster.as_deref().unwrap_or_default()
        )));
    }
    if target.existing_folder()?.is_some() {
        return session::with(target, async |session| sample_all(session).await.map(Some)).await;
    }
    let clusters = futures::stream::iter(configured).map(|(name, config)| async move {
        let frozen = config.frozen.then(|| FROZEN_BY_CONFIG.to_owned());
        Cluster { frozen, ..sample_alone(target, name).await }
    });
    if !target.json {
        output::note("There is no data folder here, so findings and operators' freezes are not shown.");
    }
    Ok(Some(clusters.buffered(SAMPLED_AT_ONCE).collect().await))
}

async fn sample_all(session: &Session) -> anyhow::Result<Vec<Cluster>> {
    let clusters = session.clusters().await?;
    let samples = futures::stream::iter(&clusters).map(|it| sample(session, &it.summary.name));
    samples.buffer_unordered(SAMPLED_AT_ONCE).count().await;
    session.clusters().await
}

/// A failure shows in the cluster's health.
async fn sample(session: &Session, name: &str) {
    let _ = session.post::<IgnoredAny>(&format!("/v1/clusters/{}/sample", escape(name)), &json!({})).await;
}

/// With no data folder, and so with no word on what only the database knows.
async fn sample_alone(target: &Target, name: String) -> Cluster {
    let target = Target { cluster: Some(name.clone()), ..target.clone() };
    let sampled = async {
        let session = Session::reading(&target, Reading::Placement).await?;
        sample(&session, &name).await;
        session.get::<Cluster>(&format!("/v1/clusters/{}", escape(&name))).await
    };
    match sampled.await {
        Ok(cluster) => cluster,
        Err(error) => {
            let (health, error) = (Health::Unreachable, Some(format!("{error:#}")));
            Cluster {
                summary: ClusterSummary { name, health, error, ..Default::default() },
                ..Default::default()
            }
        }
    }
}

pub fn health(cluster: &Cluster) -> String {
    json!(cluster.summary.health).as_str().unwrap_or_default().to_owned()
}

pub fn findings(cluster: &Cluster) -> String {
    known(cluster.open_findings, |FindingCounts { critical, warning, info }| {
        let counts = [(critical, "critical"), (warning, "warning"), (info, "info")];
        let words: Vec<String> =
            counts.iter().filter(|it| it.0 > 0).map(|(n, what)| format!("{n} {what}")).collect();
        if words.is_empty() { "none".to_owned() } else { words.join(", ") }
    })
}

pub(super) fn print(target: &Target, mut clusters: Vec<Cluster>) -> anyhow::Result<()> {
    if target.json {
        return output::json(&json!({ "items": clusters }));
    }
    let order = [Health::Critical, Health::Unreachable, Health::Degraded, Health::Unknown, Health::Healthy];
    clusters.sort_by_key(|cluster| order.iter().position(|&health| health == cluster.summary.health));
    let mut table = Table::new([
        "CLUSTER",
        "HEALTH",
        ">BROKERS",
        ">PARTITIONS",
        ">OFFLINE",
        ">UNDER-REPLICATED",
        ">MOVING",
        "FINDINGS",
        "SAMPLED",
        "NOTE",
    ]);
    for cluster in &clusters {
        let (summary, count) = (&cluster.summary, |count: Option<usize>| known(count, |it| it.to_string()));
        let note = cluster.frozen.iter().map(|why| format!("frozen: {why}")).chain(summary.error.clone());
        table.row([
            summary.name.clone(),
            health(cluster),
            known(summary.live_brokers.zip(summary.brokers), |(live, all)| format!("{live} of {all}")),
            count(summary.partitions),
            count(summary.offline_partitions),
            count(summary.under_replicated_partitions),
            count(summary.moving_partitions),
            findings(cluster),
            known(summary.sampled_at, output::ago),
            output::shorten(&note.collect::<Vec<_>>().join("; "), 70),
        ]);
    }
    output::line(table)?;
    output::note("`kastellan status --cluster NAME` shows one cluster's brokers.");
    Ok(())
}
