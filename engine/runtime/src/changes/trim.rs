//! Trims: deletes a topic's oldest records.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kastellan_input::Bytes;
use kastellan_model::host::{ErrorCode, HostError, HostResult, Level, RetentionLimit};
use kastellan_model::{
    ClusterResult, ConfigResource, Configs, GrantKind, Group, Guardrail, Guardrails, Outcomes, PartitionId,
    Scope, Topic, TopicName, keys,
};
use kastellan_records::{Action, ActionKind, RunStatus, Target};

use super::config::configs_of;
use super::{invalid, local_retention, values};
use crate::Runner;
use crate::clusters::ManagedCluster;
use crate::gate::{
    self, Admitted, Batch, Change, Consent, Entry, Gate, Need, Request, Sent, Sight, Stop, Verdict, Wire,
};
use crate::journal::unjournaled;
use crate::runs::ActiveRun;
use crate::text::some_of;
use crate::trim::{Bias, Cut, Logs};

const LONGEST: Duration = Duration::from_secs(24 * 3_600);

/// Refuses as busy for a group that may not read the topic at all, since that shows once it has settled.
pub(super) fn refuse_unread(rules: &Guardrails, id: &PartitionId, group: &Group) -> HostResult<()> {
    let kind = if group.protocol == "share" { "share" } else { "consumer" };
    if (Group { topics_unknown: false, ..group.clone() }).reads(&id.topic) {
        let cause = format!("{kind} group {} has not yet read what would be deleted", group.id);
        return rules.refuse(Guardrail::UnreadData, id, cause);
    }
    let cause =
        format!("{kind} group {} may read it: the group is rebalancing, or ACLs hide its topics", group.id);
    rules
        .refuse(Guardrail::UnreadData, id, cause)
        .map_err(|error| HostError::new(ErrorCode::Busy, error.message))
}

pub(super) fn amount(bytes: Option<u64>) -> String {
    bytes.map_or("an unknown amount".to_owned(), |bytes| format!("about {}", Bytes(bytes)))
}

fn replaced(topic: &str) -> HostError {
    HostError::new(ErrorCode::NotFound, format!("topic {topic} was deleted and created again"))
}

pub(super) async fn topic_named(cluster: &ManagedCluster, name: &TopicName) -> HostResult<Arc<Topic>> {
    let mut metadata = cluster.metadata(Scope::Topics(std::slice::from_ref(name))).await?;
    metadata
        .topics
        .pop()
        .ok_or_else(|| HostError::new(ErrorCode::NotFound, format!("there is no topic {name}")))
}

/// A topic that may be trimmed.
pub(super) struct Trimmable {
    pub topic: Arc<Topic>,
    pub configs: Configs,
    tiered: bool,
    /// Those of the asked limits that are below the topic's own.
    pub limit: RetentionLimit,
}

impl Trimmable {
    async fn read(run: &ActiveRun, name: &str, asked: RetentionLimit) -> HostResult<Self> {
        run.guardrails().judge_topic(name)?;
        let topic = topic_named(&run.cluster, &name.into()).await?;
        let configs = configs_of(&run.cluster, &ConfigResource::Topic(topic.name.clone()), &[]).await?;
        let policy = configs.value(keys::CLEANUP_POLICY).unwrap_or("delete");
        let tiered = configs.is_true(keys::REMOTE_STORAGE);
        let never = |what| {
            Err(HostError::new(ErrorCode::Guardrail, format!("topic {name} {what}, so it is never trimmed")))
        };
        if topic.internal || name.starts_with("__") {
            return never("is internal");
        } else if policy.contains("compact") {
            return never("is compacted");
        } else if !policy.contains("delete") {
            return never("has no cleanup.policy");
        } else if tiered && configs.is_true("remote.log.copy.disable") {
            return never("is tiered and has remote.log.copy.disable on");
        }
        let lower = |asked: Option<u64>, whole, local| {
            // A local limit of -2 follows the whole one, and any other negative limit is none.
            let present = configs.number(local).filter(|&it| tiered && it != -2).or(configs.number(whole));
            asked
                .filter(|&it| i64::try_from(it).is_ok_and(|it| present.is_none_or(|now| now < 0 || it < now)))
        };
        let limit = RetentionLimit {
            ms: lower(asked.ms, keys::RETENTION_MS, keys::LOCAL_RETENTION_MS),
            bytes: lower(asked.bytes, keys::RETENTION_BYTES, keys::LOCAL_RETENTION_BYTES),
        };
        Ok(Self { topic, configs, tiered, limit })
    }

    pub fn lowers_nothing(&self) -> bool {
        self.limit.ms.or(self.limit.bytes).is_none()
    }

    pub fn needs(&self) -> Vec<Need<'_>> {
        vec![Need::Topic(GrantKind::Retention, &self.topic.name)]
    }

    pub async fn refuse_if_replaced(&self, cluster: &ManagedCluster) -> HostResult<()> {
        let same = topic_named(cluster, &self.topic.name).await?.id == self.topic.id;
        if same { Ok(()) } else { Err(replaced(&self.topic.name)) }
    }

    /// Stops each cut at its slowest reader and at what an approver saw, and drops those that are then empty.
    /// Gives the groups that held one back, and refuses if they leave nothing to delete.
    async fn narrow(
        &self,
        runner: &Runner,
        run: &ActiveRun,
        logs: &Logs<'_>,
        cuts: &mut Vec<Cut>,
    ) -> HostResult<BTreeSet<String>> {
        let rules = run.guardrails();
        cuts.retain(|cut| !cut.is_empty());
        let (mut holders, mut refusal) = (BTreeSet::new(), None);
        if !cuts.is_empty() && !rules.relaxed.contains(&Guardrail::UnreadData) {
            let readers = logs.readers().await?;
            for cut in cuts.iter_mut() {
                if let Some((offset, group)) = logs.first_unread(cut, &readers).await? {
                    cut.stop_at(offset);
                    holders.insert(group.id.clone());
                    refusal = refusal.or_else(|| refuse_unread(&rules, &cut.id, group).err());
                }
            }
            cuts.retain(|cut| !cut.is_empty());
        }
        let repeated = run.status().untold_trims.contains(&*self.topic.name);
        if let Some(refusal) = refusal.filter(|_| cuts.is_empty() && !repeated) {
            return Err(refusal);
        }
        if let Some(permits) = gate::approved_so_far(runner, run).await.map_err(unjournaled)? {
            let mut seen = cuts.clone();
            for cut in &mut seen {
                let log = Target::Log { partition: cut.id.clone(), topic_id: self.topic.id.clone() };
                cut.stop_at(permits.limit(ActionKind::Retention, &log).unwrap_or(0));
            }
            seen.retain(|cut| !cut.is_empty());
            // A trim of which the approver saw nothing asks again.
            if repeated || !seen.is_empty() {
                *cuts = seen;
            }
        }
        Ok(holders)
    }
}

/// About how many bytes a trim would take from one replica of each partition.
pub(crate) async fn estimate(
    runner: &Runner,
    run: &ActiveRun,
    name: &str,
    limit: RetentionLimit,
) -> HostResult<Option<u64>> {
    gate::authorize(run, &[Need::Topic(GrantKind::Retention, name)])?;
    let trimmable = Trimmable::read(run, name, limit).await?;
    run.trims.note_estimate(&trimmable.topic);
    if trimmable.lowers_nothing() {
        return Ok(Some(0));
    } else if trimmable.tiered {
        return local_retention::freed_bytes(runner, run, &trimmable).await;
    }
    let kafka = run.cluster.kafka()?;
    let logs = Logs::read(&*kafka, &trimmable.topic, false).await?;
    let mut cuts = logs.cuts(trimmable.limit, runner.now(), Bias::KeepMore).await?;
    let all_known = cuts.iter().all(|cut| !cut.unsure);
    trimmable.narrow(runner, run, &logs, &mut cuts).await?;
    if !cuts.is_empty() {
        kafka.may_delete_records(name).await?;
    }
    Ok(logs.bytes(&cuts).await?.into_iter().sum::<Option<u64>>().filter(|_| all_known))
}

/// Whether the run has trimmed the topic, in this step or in one that was not kept.
pub(crate) async fn trim(
    runner: &Runner,
    run: &ActiveRun,
    name: &str,
    limit: RetentionLimit,
    period: Duration,
) -> Result<bool, Stop> {
    gate::authorize(run, &[Need::Topic(GrantKind::Retention, name)])?;
    if period.is_zero() || period > LONGEST {
        return Err(invalid("retention may be lowered for up to 24 hours").into());
    }
    gate::unblocked(runner, run)?;
    let trimmable = Trimmable::read(run, name, limit).await?;
    if run.trims.is_replaced(&trimmable.topic) {
        return Err(replaced(name).into());
    }
    if trimmable.tiered {
        return local_retention::lower(runner, run, &trimmable, period).await;
    }
    if !trimmable.lowers_nothing() {
        // Measuring takes a while, so it is done before the gate, where it holds nobody up.
        let kafka = run.cluster.kafka()?;
        let logs = Logs::read(&*kafka, &trimmable.topic, false).await?;
        gate::apply(runner, run, DeleteRecords::measure(runner, run, &trimmable, logs).await?).await?;
    }
    Ok(run.status().untold_trims.contains(name))
}

struct DeleteRecords<'a> {
    trimmable: &'a Trimmable,
    logs: Logs<'a>,
    cuts: Vec<Cut>,
    bytes: HashMap<PartitionId, Option<u64>>,
    /// The groups that have held a cut back.
    holders: BTreeSet<String>,
    /// An earlier step, which was not kept, has trimmed the topic.
    repeated: bool,
}

impl<'a> DeleteRecords<'a> {
    async fn measure(
        runner: &Runner,
        run: &ActiveRun,
        trimmable: &'a Trimmable,
        logs: Logs<'a>,
    ) -> HostResult<Self> {
        let mut cuts = logs.cuts(trimmable.limit, runner.now(), Bias::KeepMore).await?;
        let unsure: Vec<_> = cuts.iter().filter(|cut| cut.unsure).map(|cut| &cut.id).collect();
        if !unsure.is_empty() {
            let message = format!(
                "the trim may keep more of {} than it was asked to: the offsets or ages could not be read, or the \
                 sizes of the records are too uneven to estimate",
                some_of(unsure)
            );
            run.note(runner.now(), Level::Warn, message);
        }
        let holders = trimmable.narrow(runner, run, &logs, &mut cuts).await?;
        let bytes = cuts.iter().map(|cut| cut.id.clone()).zip(logs.bytes(&cuts).await?).collect();
        let repeated = run.status().untold_trims.contains(&*trimmable.topic.name);
        Ok(Self { trimmable, logs, cuts, bytes, holders, repeated })
    }
}

#[async_trait]
impl Request for DeleteRecords<'_> {
    type Change = Trim;

    fn needs(&self) -> Vec<Need<'_>> {
        self.trimmable.needs()
    }

    fn check(&self, _: &ActiveRun) -> HostResult<bool> {
        Ok(!self.cuts.is_empty())
    }

    async fn judge(&mut self, gate: &Gate<'_>, run: &ActiveRun) -> HostResult<Verdict<Trim>> {
        self.holders.extend(self.trimmable.narrow(gate.runner, run, &self.logs, &mut self.cuts).await?);
        let topic = &self.trimmable.topic;
        let records: i64 = self.cuts.iter().map(|cut| cut.offset - cut.start).sum();
        let size = amount(self.cuts.iter().map(|cut| self.bytes[&cut.id]).sum());
        let mut summary = format!("deletes for good {records} records ({size}) of topic {}", topic.name);
        if !self.holders.is_empty() {
            summary += &format!("; it keeps what these groups have yet to read: {}", some_of(&self.holders));
        }
        let trim = |cut: &Cut| Trim {
            partition: cut.id.clone(),
            topic_id: topic.id.clone(),
            start: cut.start,
            offset: cut.offset,
            summary: summary.clone(),
        };
        Ok(self.cuts.iter().map(trim).collect::<Vec<_>>().into())
    }

    async fn prepare(&mut self, admitted: &Admitted<'_>, _: &mut Verdict<Trim>) -> HostResult<()> {
        self.trimmable.refuse_if_replaced(admitted.gate.cluster).await
    }

    /// It fails only if no cut was made, or if an answer was lost.
    async fn conclude(&mut self, gate: &Gate<'_>, run: &ActiveRun, sent: &[Sent<Trim>]) -> HostResult<()> {
        let (topic, now) = (&*self.trimmable.topic.name, gate.runner.now());
        let made: Vec<&Trim> = sent.iter().filter(|it| it.outcome.is_ok()).map(|it| &it.change).collect();
        for Trim { partition, .. } in &made {
            run.trims.add_remains(partition, self.bytes[partition].unwrap_or(0), &self.logs.storage);
        }
        let failures = sent.iter().filter_map(|it| it.outcome.as_ref().err());
        let Some(error) = failures.max_by_key(|error| error.outcome_unknown()) else {
            made.first().inspect(|trim| run.note(now, Level::Info, format!("the trim {}", trim.summary)));
            return Ok(());
        };
        if made.is_empty() && !self.repeated && !error.outcome_unknown() {
            let untrimmed = |status: &mut RunStatus| status.untold_trims.retain(|it| it != topic);
            run.update(gate.runner, Vec::new(), untrimmed).await.map_err(unjournaled)?;
            return Err(error.clone().into());
        }
        run.note(now, Level::Warn, format!("topic {topic} may be only partly trimmed: {error}"));
        if error.outcome_unknown() { Err(error.clone().into()) } else { Ok(()) }
    }
}

/// Deletes one partition's records from `start` up to, and not including, `offset`.
pub(crate) struct Trim {
    partition: PartitionId,
    topic_id: Option<Arc<str>>,
    start: i64,
    offset: i64,
    /// Of the whole topic's trim.
    summary: String,
}

#[async_trait]
impl Change for Trim {
    fn entry(&self) -> Entry {
        let log = Target::Log { partition: self.partition.clone(), topic_id: self.topic_id.clone() };
        Entry::new(ActionKind::Retention, log, self.start, self.offset).because(Some(&self.summary))
    }

    fn read(action: &Action) -> Option<Self> {
        let Target::Log { partition, topic_id } = action.target.clone() else { return None };
        let (start, offset) = values(action)?;
        Some(Self { partition, topic_id, start, offset, summary: action.reason.clone()? })
    }

    /// The step may not be kept, and its repeat must hear of the trim.
    fn before_send(&mut self, _: u64, batch: &mut Batch<'_>) {
        let topic = self.partition.topic.to_string();
        batch.edit_status(|status| status.untold_trims.extend([topic]));
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        let offsets: Vec<_> = changes.iter().map(|it| (it.partition.clone(), it.offset)).collect();
        wire.kafka.delete_records(&offsets).await
    }

    async fn is_applied(&self, sight: &Sight<'_>) -> HostResult<Option<bool>> {
        let same_topic = sight.metadata.topic(&self.partition.topic).is_some_and(|it| it.id == self.topic_id);
        Ok(sight.starts.get(&self.partition).filter(|_| same_topic).map(|&start| start >= self.offset))
    }

    fn consent(&self) -> Consent {
        Consent::UpTo
    }

    fn is_revertible(&self) -> bool {
        false
    }

    fn loss(&self) -> Option<String> {
        Some(self.summary.clone())
    }
}
