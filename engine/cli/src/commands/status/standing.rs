//! The first lines of `kastellan status`: what is broken, and what holds the cluster back or is changing it.

use std::collections::BTreeMap;

use kastellan_http::Cluster;
use kastellan_model::Mark;
use kastellan_runtime::RunSummary;
use kastellan_sampler::{BrokerView, ClusterSummary, Health};
use serde::Serialize;

use super::fleet;
use crate::output::{self, count, listed};
use crate::session::{Remembered, Session, escape};
use crate::target::Target;

const MAX_RUNS: usize = 5;
const MAX_NOTE_CHARS: usize = 100;

/// What Kastellan knows of a cluster, beside its sample.
#[derive(Default, Serialize)]
pub(super) struct Standing {
    frozen: Option<String>,
    /// By broker id.
    marks: BTreeMap<String, Vec<Mark>>,
    /// Those that have not ended.
    runs: Vec<RunSummary>,
    /// In words, if a server has any.
    #[serde(skip)]
    findings: Option<String>,
    /// No process is there to finish the runs.
    #[serde(skip)]
    is_unattended: bool,
}

impl Standing {
    pub async fn read(target: &Target, session: &Session, cluster: &Cluster) -> anyhow::Result<Self> {
        let (name, marks) = (&cluster.summary.name, cluster.marks.clone());
        if !session.is_transient() {
            let runs = session.list(&format!("/v1/runs?live=true&cluster={}", escape(name))).await?;
            let counted: Vec<Cluster> = session.list("/v1/clusters").await?;
            let has_any =
                |it: &&Cluster| it.open_findings.is_some_and(|it| it.critical + it.warning + it.info > 0);
            let findings =
                counted.iter().filter(has_any).find(|it| it.summary.name == *name).map(fleet::findings);
            return Ok(Self { frozen: cluster.frozen.clone(), marks, runs, findings, is_unattended: false });
        }
        // The engine in this process is always frozen, and has no runs.
        if target.snapshot.is_some() {
            return Ok(Self { marks, ..Self::default() });
        }
        let (remembered, config) = (Remembered::of(target).await?, target.load_config()?.engine);
        let id = cluster.summary.cluster_id.as_deref();
        let names: Vec<&String> = remembered.records_of(name, id).iter().map(|record| &record.name).collect();
        let is_its =
            |run: &&RunSummary| names.contains(&&run.cluster) || (names.is_empty() && run.cluster == *name);
        Ok(Self {
            frozen: remembered.frozen(&config, name, id),
            marks,
            runs: remembered.runs.iter().filter(is_its).cloned().collect(),
            findings: None,
            is_unattended: !remembered.is_held,
        })
    }

    pub fn lead(&self, cluster: &ClusterSummary, brokers: &[BrokerView]) -> String {
        let health = match cluster.health {
            Health::Unknown => "has not been sampled yet",
            Health::Healthy => "is healthy",
            Health::Degraded => "is degraded",
            Health::Critical => "is in a critical state",
            Health::Unreachable => "is unreachable",
        };
        let mut rows: Vec<_> = problems(cluster, brokers).into_iter().map(|it| ("Problem", it)).collect();
        match &self.findings {
            Some(counts) => {
                rows.push(("Findings", format!("{counts}; `kastellan findings` says what to do")))
            }
            None if matches!(cluster.health, Health::Degraded | Health::Critical) => {
                rows.push(("Next", "`kastellan run audit` says what is at risk, and what to do".to_owned()));
            }
            None => {}
        }
        rows.extend(self.frozen.iter().map(|why| ("Frozen", format!("{why}; no run makes a new change"))));
        for (broker, marks) in self.marks.iter().filter(|(_, marks)| !marks.is_empty()) {
            let words = marks.iter().map(|mark| match mark {
                Mark::Cordoned => "is cordoned (gets no new replicas)".to_owned(),
                Mark::Demoted => "is demoted (is not made a leader)".to_owned(),
                Mark::RemovedDir(path) => format!("keeps {path} empty"),
            });
            rows.push(("Marked", format!("broker {broker} {}", listed(words))));
        }
        rows.extend(self.runs.iter().take(MAX_RUNS).map(|run| ("Run", self.describe(run))));
        if let more @ 1.. = self.runs.len().saturating_sub(MAX_RUNS) {
            rows.push(("Run", format!("and {more} more; `kastellan runs list` shows them")));
        }
        let frozen = if self.frozen.is_some() { ", and it is frozen" } else { "" };
        let rows = rows.iter().map(|(label, text)| format!("{label:12}{text}"));
        let lines = [format!("Cluster {} {health}{frozen}.", cluster.name)].into_iter().chain(rows);
        lines.map(|line| output::one_line(&line)).collect::<Vec<_>>().join("\n")
    }

    fn describe(&self, run: &RunSummary) -> String {
        let (id, what) = (run.id, run.job.as_ref().unwrap_or(&run.policy));
        if self.is_unattended {
            return format!(
                "{id} ({what}) is unfinished, and no server is running; `kastellan runs resume {id}` continues it"
            );
        }
        let dry = if run.dry_run { ", a dry run" } else { "" };
        match output::shorten(&output::run::situation(run), MAX_NOTE_CHARS) {
            note if note.is_empty() => format!("{id} ({what}{dry}) is {}", run.state),
            note => format!("{id} ({what}{dry}) is {}: {note}", run.state),
        }
    }
}

/// The worst first.
fn problems(cluster: &ClusterSummary, brokers: &[BrokerView]) -> Vec<String> {
    let mut lines = Vec::from_iter(cluster.error.clone());
    if let Some(at) = cluster.sampled_at.filter(|_| cluster.error.is_some()) {
        lines.push(format!("all that follows is from the last sample that worked, {}", output::ago(at)));
    }
    let partitions = |number: Option<usize>, state: &str| {
        let number = number.filter(|&number| number > 0)?;
        Some(format!("{} {} {state}", count(number, "partition"), if number == 1 { "is" } else { "are" }))
    };
    lines.extend(partitions(cluster.offline_partitions, "offline, and cannot be read or written"));
    let unwritable = "under min.insync.replicas, so writes with acks=all fail";
    lines.extend(partitions(cluster.under_min_isr_partitions, unwritable));
    // `--search` and `--limit` narrow the list of brokers.
    let down: Vec<_> = brokers.iter().filter(|broker| !broker.alive).map(|broker| broker.id).collect();
    lines.extend(
        match cluster.brokers.zip(cluster.live_brokers).map(|(all, live)| all.saturating_sub(live)) {
            None | Some(0) => None,
            Some(number) if number != down.len() => Some(format!("{} down", count(number, "broker"))),
            Some(1) => Some(format!("broker {} is down", listed(down))),
            Some(_) => Some(format!("brokers {} are down", listed(down))),
        },
    );
    lines.extend(cluster.silent_brokers.iter().map(|id| format!("broker {id} does not answer")));
    lines.extend(cluster.failed_log_dirs.iter().map(|dir| {
        format!(
            "log directory {} of broker {} has failed, and its replicas are offline",
            dir.path, dir.broker
        )
    }));
    lines.extend(partitions(cluster.under_replicated_partitions, "under-replicated"));
    lines.extend(cluster.problems.iter().cloned());
    lines
}
