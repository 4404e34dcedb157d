//! The parts of the story that are the same on any cluster. Each says what it reads from the cluster.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use anyhow::{Context, ensure};
use kastellan_model::{ClusterWriter, Metadata, QuotaChange, Scope};
use kastellan_records::{RunId, RunState};
use kastellan_runtime::{JobTrigger, Origin, RunView};
use kastellan_server::Node;

use super::{CLIENT_ID, CLUSTER, QUOTA_BYTES_PER_SEC, QUOTA_KEY, quota_entity};
use crate::launch;
use crate::output::{self, Table, count, rate};
use crate::session::Session;
use crate::target::Target;

const POLL: Duration = Duration::from_millis(200);
/// For anything that the story waits for; far more than it needs.
const PATIENCE: Duration = Duration::from_secs(300);
const TIME_TO_APPROVE: Duration = Duration::from_secs(20);

pub struct Story<'a> {
    pub node: &'a Node,
    pub quick: bool,
    url: &'a str,
    session: Session,
    chapters: Cell<u32>,
}

pub fn say(text: impl Display) -> anyhow::Result<()> {
    output::line(format_args!("   {}", text.to_string().replace('\n', "\n   ")))
}

/// Waits until `look` gives something.
pub async fn until<T>(what: &str, look: impl AsyncFn() -> anyhow::Result<Option<T>>) -> anyhow::Result<T> {
    let looking = async {
        loop {
            if let Some(found) = look().await? {
                return Ok(found);
            }
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::time::timeout(PATIENCE, looking)
        .await
        .ok()
        .with_context(|| format!("gave up waiting for {what}"))?
}

impl<'a> Story<'a> {
    pub fn new(node: &'a Node, url: &'a str, quick: bool) -> Self {
        Self {
            node,
            quick,
            url,
            session: Session::within(&Target::default(), node.clone()),
            chapters: Cell::new(0),
        }
    }

    /// Time for reading.
    pub async fn pause(&self, seconds: u64) {
        if !self.quick {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
        }
    }

    pub async fn chapter(&self, title: &str) -> anyhow::Result<()> {
        self.pause(4).await;
        self.chapters.set(self.chapters.get() + 1);
        output::line(format_args!("\n{}. {title}", self.chapters.get()))
    }

    pub async fn metadata(&self, scope: Scope<'_>) -> anyhow::Result<Metadata> {
        Ok(self.node.engine().reader(Some(CLUSTER))?.cluster.metadata(scope).await?)
    }

    pub async fn start(&self, job: &str) -> anyhow::Result<RunId> {
        let origin = Origin { requested_by: Some("the demo".to_owned()), ..Origin::default() };
        Ok(self.node.engine().trigger(job, JobTrigger { origin, ..JobTrigger::default() }).await?.id)
    }

    pub async fn view(&self, id: RunId) -> anyhow::Result<RunView> {
        Ok(self.node.engine().run(id, 0).await?)
    }

    /// Follows a run to its end, and says whether it did its work: the user is free to cancel it.
    pub async fn finish(&self, id: RunId) -> anyhow::Result<bool> {
        launch::show_progress(&self.session, id).await?;
        let run = self.view(id).await?;
        if let Some(error) = &run.summary.error {
            anyhow::bail!("run {id} failed ({}): {}", error.kind, error.message);
        }
        let summary = run.report["summary"].as_str().map_or(String::new(), |summary| format!(": {summary}"));
        say(format_args!("Run {id} {}{summary}", run.summary.state))?;
        Ok(run.summary.state == RunState::Succeeded)
    }

    /// With the cluster's leaders astray.
    pub async fn restore_leaders(&self, scope: Scope<'_>) -> anyhow::Result<()> {
        let before = self.metadata(scope).await?;
        let misled = |metadata: &Metadata| {
            metadata.partitions().filter(|(_, it)| it.leader != it.replicas.first().copied()).count()
        };
        say(format_args!(
            "{} led by the wrong broker. The job `leaders` elects the preferred ones.",
            count(misled(&before), "partition")
        ))?;
        self.pause(3).await;
        self.finish(self.start("leaders").await?).await?;
        let after = self.metadata(scope).await?;
        let mut table = Table::new([">BROKER", ">LED BEFORE", ">LEADS NOW"]);
        for broker in &after.brokers {
            let led = |metadata: &Metadata| {
                metadata.partitions().filter(|(_, it)| it.leader == Some(broker.id)).count().to_string()
            };
            table.row([broker.id.to_string(), led(&before), led(&after)]);
        }
        say(table)
    }

    /// Starts the job `fill`, shows what it asks to do, and approves unless the user has answered.
    pub async fn approve_fill(&self) -> anyhow::Result<RunId> {
        let id = self.start("fill").await?;
        let settled = async || {
            let run = self.view(id).await?;
            Ok((run.summary.state == RunState::AwaitingApproval
                || run.summary.approved_by.is_some()
                || run.summary.state.is_final())
            .then_some(run))
        };
        let run = until("the dry run", settled).await?;
        if let Some(preview) = &run.preview {
            say(format_args!(
                "Run {id} of the job `fill` has changed nothing yet, and asks for approval. From its dry run:"
            ))?;
            say(output::preview::cost(&run, preview))?;
            say(output::preview::what_changes(preview))?;
        }
        let waits = async || Ok(self.view(id).await?.summary.state == RunState::AwaitingApproval);
        if !self.quick && waits().await? {
            say(format_args!(
                "Approve it at {}, or the demo will in {} seconds.",
                self.url,
                TIME_TO_APPROVE.as_secs()
            ))?;
            let answered =
                until("an answer", async || waits().await.map(|waits: bool| (!waits).then_some(())));
            tokio::time::timeout(TIME_TO_APPROVE, answered).await.unwrap_or(Ok(()))?;
        }
        if waits().await? {
            self.node.engine().approve(id, "the demo", None).await?;
        }
        self.view(id)
            .await?
            .summary
            .approved_by
            .map_or(Ok(()), |name| say(format_args!("Approved by {name}.")))?;
        Ok(id)
    }

    /// Follows the migration, and then looks for what it may have left.
    pub async fn finish_fill(&self, id: RunId, scope: Scope<'_>) -> anyhow::Result<()> {
        self.finish(id).await?;
        let mut replicas = BTreeMap::new();
        for (_, partition) in self.metadata(scope).await?.partitions() {
            partition.replicas.iter().for_each(|broker| *replicas.entry(*broker).or_insert(0) += 1);
        }
        let held: Vec<String> = replicas.iter().map(|(broker, held)| format!("{broker}: {held}")).collect();
        let leases = self.node.engine().cluster(Some(CLUSTER))?.leases;
        say(format_args!("Replicas by broker: {}. Throttles left behind: {leases}.", held.join(", ")))
    }

    /// `cluster` is a connection of the story's own, as another tool would have.
    pub async fn restore_quota(&self, cluster: &dyn ClusterWriter) -> anyhow::Result<()> {
        self.chapter("A quota is put back").await?;
        let raised = 100.0 * QUOTA_BYTES_PER_SEC as f64;
        let change = QuotaChange { entity: quota_entity(), key: QUOTA_KEY.to_owned(), value: Some(raised) };
        cluster.alter_quotas(&[change]).await?.into_iter().collect::<Result<(), _>>()?;
        say(format_args!(
            "Someone gives the client {CLIENT_ID} {} by hand, and forgets. The job `quotas` notices.",
            rate(raised)
        ))?;
        self.pause(3).await;
        let enforced = self.finish(self.start("quotas").await?).await?;
        let quota = cluster
            .quotas()
            .await?
            .into_iter()
            .find(|quota| quota.entity == quota_entity() && quota.key == QUOTA_KEY);
        let value = quota.context("the quota is gone")?.value;
        ensure!(!enforced || value < raised, "the quota was not put back");
        say(format_args!("The cluster says that its quota is {}.", rate(value)))
    }
}
