//! Trims: deletes a topic's oldest records, or lowers a tiered topic's local retention for a while.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kastellan_input::Bytes;
use kastellan_model::host::{ErrorCode, HostError, HostResult, Level, RetentionLimit};
use kastellan_model::{
    ConfigResource, Configs, GrantKind, Group, Guardrail, Guardrails, Metadata, PartitionId, Scope, Topic,
    TopicName, keys,
};
use kastellan_records::{ActionKind, Lease, LeaseKind, RunStatus, Setting, Target, Write};
use serde_json::json;

use super::{StepHost, invalid};
use crate::actions::{Acting, Intent, each, marked, unjournaled};
use crate::leases::{Want, Wanted};
use crate::simulation::DELETES;
use crate::text::some_of;
use crate::trim::{Bias, Cut, Logs};

const LONGEST: Duration = Duration::from_secs(24 * 3_600);
const DEFAULT_SEGMENT_BYTES: u64 = 1 << 30;

/// A topic that may be trimmed.
struct Trim {
    topic: Arc<Topic>,
    configs: Configs,
    tiered: bool,
    /// Those of the asked limits that are below the topic's own.
    limit: RetentionLimit,
}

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

fn amount(bytes: Option<u64>) -> String {
    bytes.map_or("an unknown amount".to_owned(), |bytes| format!("about {}", Bytes(bytes)))
}

fn replaced(topic: &str) -> HostError {
    HostError::new(ErrorCode::NotFound, format!("topic {topic} was deleted and created again"))
}

impl Trim {
    fn target(&self, cut: &Cut) -> Target {
        Target::Log { partition: cut.id.clone(), topic_id: self.topic.id.clone() }
    }

    fn lowers_nothing(&self) -> bool {
        self.limit.ms.or(self.limit.bytes).is_none()
    }
}

impl StepHost {
    pub(super) async fn topic_named(&self, name: &TopicName) -> HostResult<Arc<Topic>> {
        let mut metadata = self.run.cluster.metadata(Scope::Topics(std::slice::from_ref(name))).await?;
        metadata
            .topics
            .pop()
            .ok_or_else(|| HostError::new(ErrorCode::NotFound, format!("there is no topic {name}")))
    }

    async fn judge_trim(&self, name: &str, asked: RetentionLimit) -> HostResult<Trim> {
        self.granted(GrantKind::Retention, [name])?;
        self.guardrails().judge_topic(name)?;
        let topic = self.topic_named(&name.into()).await?;
        let configs = self.configs_of(&ConfigResource::Topic(topic.name.clone())).await?;
        let policy = configs.value(keys::CLEANUP_POLICY).unwrap_or("delete");
        let never = |what| {
            Err(HostError::new(ErrorCode::Guardrail, format!("topic {name} {what}, so it is never trimmed")))
        };
        if topic.internal || name.starts_with("__") {
            return never("is internal");
        } else if policy.contains("compact") {
            return never("is compacted");
        } else if !policy.contains("delete") {
            return never("has no cleanup.policy");
        } else if configs.is_true(keys::REMOTE_STORAGE) && configs.is_true("remote.log.copy.disable") {
            return never("is tiered and has remote.log.copy.disable on");
        }
        let tiered = configs.is_true(keys::REMOTE_STORAGE);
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
        Ok(Trim { topic, configs, tiered, limit })
    }

    pub(super) async fn estimate_trim(&self, name: &str, limit: RetentionLimit) -> HostResult<Option<u64>> {
        let trim = self.judge_trim(name, limit).await?;
        self.run.memory().estimated.insert(trim.topic.name.clone(), trim.topic.id.clone());
        if trim.lowers_nothing() {
            return Ok(Some(0));
        } else if trim.tiered {
            return self.local_bytes(&trim).await;
        }
        let kafka = self.run.cluster.kafka()?;
        let logs = Logs::read(&*kafka, &trim.topic, false).await?;
        let mut cuts = logs.cuts(trim.limit, self.runner.now(), Bias::KeepMore).await?;
        let all_known = cuts.iter().all(|cut| !cut.unsure);
        self.narrow(&trim, &logs, &mut cuts).await?;
        if !cuts.is_empty() {
            kafka.may_delete_records(name).await?;
        }
        Ok(logs.bytes(&cuts).await?.into_iter().sum::<Option<u64>>().filter(|_| all_known))
    }

    /// Stops each cut at its slowest reader and at what an approver saw, and drops those that are then empty.
    /// Gives the groups that held one back, and refuses if they leave nothing to delete.
    async fn narrow(
        &self,
        trim: &Trim,
        logs: &Logs<'_>,
        cuts: &mut Vec<Cut>,
    ) -> HostResult<BTreeSet<String>> {
        let rules = self.guardrails();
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
        let repeated = self.run.status().untold_trims.contains(&*trim.topic.name);
        if let Some(refusal) = refusal.filter(|_| cuts.is_empty() && !repeated) {
            return Err(refusal);
        }
        if let Some(approved) = self.runner.approved_so_far(&self.run).await.map_err(unjournaled)? {
            let mut seen = cuts.clone();
            seen.iter_mut().for_each(|cut| cut.stop_at(approved.offset(&trim.target(cut)).unwrap_or(0)));
            seen.retain(|cut| !cut.is_empty());
            // A trim of which the approver saw nothing asks again.
            if repeated || !seen.is_empty() {
                *cuts = seen;
            }
        }
        Ok(holders)
    }

    pub(super) async fn trim(&self, name: &str, limit: RetentionLimit, period: Duration) -> HostResult<bool> {
        self.granted(GrantKind::Retention, [name])?;
        if period.is_zero() || period > LONGEST {
            return Err(invalid("retention may be lowered for up to 24 hours"));
        }
        self.unblocked()?;
        let trim = self.judge_trim(name, limit).await?;
        if self.run.memory().estimated.get(name).is_some_and(|id| *id != trim.topic.id) {
            return Err(replaced(name));
        }
        if trim.tiered {
            return self.lower_local_retention(&trim, period).await;
        }
        if !trim.lowers_nothing() {
            self.delete_records(&trim).await?;
        }
        self.draft.lock().told_trims.insert(name.to_owned());
        Ok(self.run.status().untold_trims.contains(name))
    }

    async fn delete_records(&self, trim: &Trim) -> HostResult<()> {
        let kafka = self.run.cluster.kafka()?;
        let logs = Logs::read(&*kafka, &trim.topic, false).await?;
        let mut cuts = logs.cuts(trim.limit, self.runner.now(), Bias::KeepMore).await?;
        let unsure: Vec<_> = cuts.iter().filter(|cut| cut.unsure).map(|cut| &cut.id).collect();
        if !unsure.is_empty() {
            let message = format!(
                "the trim may keep more of {} than it was asked to: the offsets or ages could not be read, or the \
                 sizes of the records are too uneven to estimate",
                some_of(unsure)
            );
            self.run.note(self.runner.now(), Level::Warn, message);
        }
        let mut holders = self.narrow(trim, &logs, &mut cuts).await?;
        if cuts.is_empty() {
            return Ok(());
        }
        let bytes: HashMap<_, _> =
            cuts.iter().map(|cut| cut.id.clone()).zip(logs.bytes(&cuts).await?).collect();

        // Measuring takes a while and holds nobody up, so the readers and the topic are read again.
        let acting = self.begin_change().await?;
        holders.extend(self.narrow(trim, &logs, &mut cuts).await?);
        if cuts.is_empty() {
            return Ok(());
        }
        let intent = |cut: &Cut| Intent {
            kind: ActionKind::Retention,
            target: trim.target(cut),
            before: json!(cut.start),
            after: json!(cut.offset),
        };
        let intents: Vec<_> = cuts.iter().map(intent).collect();
        self.approved(&intents).await?;
        let name = &trim.topic.name;
        if self.topic_named(name).await?.id != trim.topic.id {
            return Err(replaced(name));
        }
        self.unblocked()?;
        let records: i64 = cuts.iter().map(|cut| cut.offset - cut.start).sum();
        let size = amount(cuts.iter().map(|cut| bytes[&cut.id]).sum());
        let mut reason = format!("{DELETES}{records} records ({size}) of topic {name}");
        if !holders.is_empty() {
            reason += &format!("; it keeps what these groups have yet to read: {}", some_of(&holders));
        }
        for cut in self.send_cuts(&acting, name, &cuts, intents, &reason).await? {
            self.run.memory().remains.add(&cut.id, bytes[&cut.id].unwrap_or(0), &logs.storage);
        }
        Ok(())
    }

    /// Gives the cuts that Kafka has made. It fails only if there are none, or if an answer was lost.
    async fn send_cuts<'c>(
        &self,
        acting: &Acting<'_>,
        topic: &str,
        cuts: &'c [Cut],
        intents: Vec<Intent>,
        reason: &str,
    ) -> HostResult<Vec<&'c Cut>> {
        let (run, runner) = (&*self.run, &*self.runner);
        let repeated = run.status().untold_trims.contains(topic);
        let actions = acting.draft(run, intents, Some(reason));
        let begin = |status: &mut RunStatus| status.untold_trims.extend([topic.to_owned()]);
        run.update(runner, vec![Write::Actions(run.id, actions.clone())], begin)
            .await
            .map_err(unjournaled)?;

        let offsets: Vec<_> = cuts.iter().map(|cut| (cut.id.clone(), cut.offset)).collect();
        let outcomes = each(run.cluster.kafka()?.delete_records(&offsets).await, cuts.len());
        let made: Vec<_> =
            cuts.iter().zip(&outcomes).filter(|(_, it)| it.is_ok()).map(|(cut, _)| cut).collect();
        let failure =
            outcomes.iter().filter_map(|it| it.as_ref().err()).max_by_key(|it| it.outcome_unknown());
        let in_vain = made.is_empty() && !repeated && failure.is_some_and(|error| !error.outcome_unknown());
        if let Some(error) = failure.filter(|_| !in_vain) {
            run.note(runner.now(), Level::Warn, format!("topic {topic} may be only partly trimmed: {error}"));
        } else if !made.is_empty() {
            run.note(runner.now(), Level::Info, format!("the trim {reason}"));
        }
        let end = |status: &mut RunStatus| status.untold_trims.retain(|it| !in_vain || it != topic);
        run.update(runner, vec![marked(run, actions, &outcomes)], end).await.map_err(unjournaled)?;
        match failure {
            Some(error) if in_vain || error.outcome_unknown() => Err(error.clone().into()),
            _ => Ok(made),
        }
    }

    /// What Kafka would take from the local disks of a tiered topic: whole segments only.
    async fn local_bytes(&self, trim: &Trim) -> HostResult<Option<u64>> {
        let kafka = self.run.cluster.kafka()?;
        let logs = Logs::read(&*kafka, &trim.topic, true).await?;
        let by_age = RetentionLimit { bytes: None, ..trim.limit };
        let cuts = logs.cuts(by_age, self.runner.now(), Bias::KeepMore).await?;
        let segment =
            trim.configs.number(keys::SEGMENT_BYTES).map_or(DEFAULT_SEGMENT_BYTES, |it| it.max(1) as u64);
        let goes = |(cut, by_age): (&Cut, Option<u64>)| {
            let size = logs.storage.size(&cut.id).filter(|_| !cut.unsure)?;
            let bytes = by_age?.max(trim.limit.bytes.map_or(0, |keep| size.saturating_sub(keep)));
            Some(if bytes == size { size } else { bytes / segment * segment })
        };
        Ok(cuts.iter().zip(logs.bytes(&cuts).await?).map(goes).sum())
    }

    /// Deleting records would take a tiered topic's remote data too. What leaves the local disk can still be read.
    async fn lower_local_retention(&self, trim: &Trim, period: Duration) -> HostResult<bool> {
        let name = &trim.topic.name;
        if trim.lowers_nothing() {
            // A step that is repeated finds its own lease.
            let state = self.run.cluster.state();
            return Ok(state.leases.values().any(|lease| self.is_own_trim(lease, name) && !lease.released));
        }
        let size = amount(self.local_bytes(trim).await?);
        let resource = ConfigResource::Topic(name.clone());
        let (mut intents, mut wants) = (Vec::new(), Vec::new());
        let limits =
            [(keys::LOCAL_RETENTION_MS, trim.limit.ms), (keys::LOCAL_RETENTION_BYTES, trim.limit.bytes)];
        for (key, value) in limits.into_iter().filter_map(|(key, value)| Some((key, value?.to_string()))) {
            let (setting, before) =
                (Setting::config(resource.clone(), key), trim.configs.overridden(&resource, key));
            intents.push(Intent::setting(ActionKind::Retention, &setting, before, Some(&value)));
            wants.push(Want {
                setting,
                kind: LeaseKind::Retention,
                value: Wanted::Exactly(value),
                topic_id: trim.topic.id.clone(),
                expires_at: Some(self.runner.after(period)),
            });
        }
        let acting = self.begin_change().await?;
        self.approved(&intents).await?;
        if self.topic_named(name).await?.id != trim.topic.id {
            return Err(replaced(name));
        }
        let reason = format!("leaves {size} of topic {name} in remote storage alone");
        self.run.note(
            self.runner.now(),
            Level::Info,
            format!("lowering the local retention, which {reason}"),
        );
        acting.hold(&self.run, wants, &Metadata::default(), &reason).await.map(|()| true)
    }

    fn is_own_trim(&self, lease: &Lease, topic: &str) -> bool {
        lease.run == Some(self.run.id)
            && lease.kind == LeaseKind::Retention
            && lease.setting.topic().is_some_and(|name| **name == *topic)
    }

    pub(super) async fn end_trim(&self, topic: &str) -> HostResult<()> {
        if !self.run.cluster.state().leases.values().any(|lease| self.is_own_trim(lease, topic)) {
            return Ok(());
        }
        let acting = self.runner.act(&self.run.cluster).await?;
        acting.release(|lease| self.is_own_trim(lease, topic)).await?;
        acting.undo().await
    }
}
