//! Reads which brokers and controllers are up, and whether some may be stopped.

use std::collections::BTreeSet;

use kastellan_model::guardrails::StopFacts;
use kastellan_model::host::HostResult;
use kastellan_model::{BrokerId, ClusterError, Metadata, Nodes, Scope};

use crate::Runner;
use crate::clusters::ManagedCluster;
use crate::runs::ActiveRun;

/// Before Kafka 4.0, a dead broker is among the nodes only if a partition in `scope` or the sampler names it.
pub(crate) async fn read(cluster: &ManagedCluster, scope: Scope<'_>) -> HostResult<(Nodes, Metadata)> {
    let kafka = cluster.kafka()?;
    let (metadata, pings, quorum) = tokio::join!(cluster.all_brokers(scope), kafka.ping(), kafka.quorum());
    let quorum = match quorum {
        // ZooKeeper mode, or a snapshot that was written without a quorum.
        Err(ClusterError::Unsupported(_) | ClusterError::Unknown(_)) => None,
        quorum => Some(quorum?),
    };
    let metadata = metadata?;
    Ok((Nodes::of(&metadata.brokers, &pings?, quorum.as_ref()), metadata))
}

/// The nodes that any run's hook has taken down, or may at any moment.
pub(crate) fn restarting(runner: &Runner, cluster: &ManagedCluster) -> BTreeSet<BrokerId> {
    let runs = runner.runs.on(cluster).into_iter().filter(|run| !run.has_ended());
    runs.flat_map(|run| run.status().nodes_away().collect::<Vec<_>>()).collect()
}

/// One verdict for each group of nodes that would stop together.
pub(crate) async fn judge_stops(
    runner: &Runner,
    run: &ActiveRun,
    groups: &[Vec<BrokerId>],
) -> HostResult<(Nodes, Vec<HostResult<()>>)> {
    let (cluster, rules) = (&run.cluster, run.guardrails());
    let (nodes, metadata) = read(cluster, Scope::All).await?;
    let facts = StopFacts {
        nodes,
        min_isr: cluster.kafka()?.min_isr(&metadata).await?,
        metadata,
        restarting: restarting(runner, cluster),
        accepted: run.spec.accept_offline.clone(),
    };
    let mut verdicts: Vec<_> = groups.iter().map(|group| facts.judge(&rules, group)).collect();
    // It lists every log of every broker, so a run that only waits is spared it.
    if verdicts.iter().any(Result::is_ok) {
        let hidden = cluster.hidden().await?;
        for (verdict, group) in verdicts.iter_mut().zip(groups).filter(|(verdict, _)| verdict.is_ok()) {
            *verdict = facts.judge_hidden(&rules, group, &hidden);
        }
    }
    Ok((facts.nodes, verdicts))
}
