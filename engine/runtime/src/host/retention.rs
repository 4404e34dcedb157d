//! Lowering a topic's retention for a while: what would go, whether it may, and the lease.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kastellan_input::Bytes;
use kastellan_model::host::{ErrorCode, HostError, HostResult, Level, RetentionLimit};
use kastellan_model::{
    ClusterError, ClusterResult, ConfigResource, Configs, GrantKind, Guardrail, Metadata, OffsetSpec,
    PartitionId, Scope, Timestamp, TopicName, keys,
};
use kastellan_store::{ActionKind, LeaseKind, Setting};

use super::{StepHost, invalid};
use crate::actions::Intent;
use crate::leases::{Want, Wanted};

const LONGEST: Duration = Duration::from_secs(24 * 3_600);
const DEFAULT_SEGMENT_BYTES: u64 = 1 << 30;

/// A lowering that has passed the guardrails.
struct Trim {
    metadata: Metadata,
    configs: Configs,
    /// Only those that are below the present limit.
    limits: Vec<(&'static str, u64)>,
    /// From one replica of each partition.
    bytes: Option<u64>,
}

/// What goes from one partition.
struct Cut {
    bytes: Option<u64>,
    /// Nothing at or above this offset goes.
    offsets: Option<(i64, i64)>,
}

/// A snapshot that lacks the data is no error.
fn known<T: Default>(result: ClusterResult<T>) -> ClusterResult<T> {
    result.or_else(
        |error| if matches!(error, ClusterError::Unknown(_)) { Ok(T::default()) } else { Err(error) },
    )
}

/// `offsets` are the log's start, its end, and the first record that the time limit keeps.
fn cut(
    limit: RetentionLimit,
    size: Option<u64>,
    offsets: Option<(i64, i64, Option<i64>)>,
    segment_bytes: u64,
) -> Cut {
    let by_size = size
        .map(|size| limit.bytes.map_or(0.0, |most| size.saturating_sub(most) as f64 / size.max(1) as f64));
    let by_time = match (limit.ms, offsets) {
        (None, _) => Some(0.0),
        (Some(_), Some((start, end, Some(kept)))) => {
            Some((kept - start).max(0) as f64 / (end - start).max(1) as f64)
        }
        (Some(_), _) => None,
    };
    // Kafka deletes whole segments, and the active one only once all of it has expired.
    let bytes = size.zip(by_size).zip(by_time).map(|((size, by_size), by_time)| match by_time {
        1.0.. => size,
        _ => (size as f64 * by_size.max(by_time)) as u64 / segment_bytes * segment_bytes,
    });
    // Where a share is unknown, all of the log may go.
    let share = if limit.bytes.is_some() { by_size.unwrap_or(1.0) } else { 0.0 }.max(by_time.unwrap_or(1.0));
    Cut {
        bytes,
        offsets: offsets
            .map(|(start, end, _)| (start, start + ((end - start) as f64 * share).round() as i64)),
    }
}

impl StepHost {
    async fn judge_trim(&self, topic: &TopicName, asked: RetentionLimit) -> HostResult<Trim> {
        self.granted(GrantKind::Retention, [&**topic])?;
        self.guardrails().judge_topic(topic)?;
        let metadata = self.run.cluster.metadata(Scope::Topics(std::slice::from_ref(topic))).await?;
        let missing = || HostError::new(ErrorCode::NotFound, format!("there is no topic {topic}"));
        let internal = metadata.topic(topic).ok_or_else(missing)?.internal || topic.starts_with("__");
        let configs = self.configs_of(&ConfigResource::Topic(topic.clone())).await?;
        let compacted = configs.value(keys::CLEANUP_POLICY).is_some_and(|policy| policy.contains("compact"));
        if internal || compacted {
            let what = if internal { "internal" } else { "compacted" };
            return Err(HostError::new(
                ErrorCode::Guardrail,
                format!("topic {topic} is {what}, so its retention is never lowered"),
            ));
        }
        let tiered = configs.value(keys::REMOTE_STORAGE).is_some_and(|on| on.eq_ignore_ascii_case("true"));
        let lower = |asked: Option<u64>, whole: &'static str, local: &'static str| {
            // A local limit of -2 follows the whole one, and any other negative limit is none.
            let present = configs.number(local).filter(|&it| tiered && it != -2).or(configs.number(whole));
            let asked = asked.filter(|&asked| {
                i64::try_from(asked).is_ok_and(|it| present.is_none_or(|now| now < 0 || it < now))
            })?;
            Some((if tiered { local } else { whole }, asked))
        };
        let ms = lower(asked.ms, keys::RETENTION_MS, keys::LOCAL_RETENTION_MS);
        let bytes = lower(asked.bytes, keys::RETENTION_BYTES, keys::LOCAL_RETENTION_BYTES);
        let limit = RetentionLimit { ms: ms.map(|(_, it)| it), bytes: bytes.map(|(_, it)| it) };
        let mut trim =
            Trim { metadata, configs, limits: ms.into_iter().chain(bytes).collect(), bytes: Some(0) };
        if !trim.limits.is_empty() {
            let cuts = self.cuts(topic, limit, &trim.metadata, &trim.configs).await?;
            // What leaves the local disk of a tiered topic can still be read.
            if !tiered {
                self.judge_readers(topic, &cuts).await?;
            }
            trim.bytes = cuts.values().map(|cut| cut.bytes).sum();
        }
        Ok(trim)
    }

    async fn cuts(
        &self,
        topic: &TopicName,
        limit: RetentionLimit,
        metadata: &Metadata,
        configs: &Configs,
    ) -> HostResult<HashMap<PartitionId, Cut>> {
        let (kafka, scope) = (self.run.cluster.kafka()?, Scope::Topics(std::slice::from_ref(topic)));
        let storage = kafka.storage(scope).await?;
        let starts = known(kafka.offsets(scope, OffsetSpec::Earliest).await)?;
        let ends = known(kafka.offsets(scope, OffsetSpec::Latest).await)?;
        let oldest = limit.ms.map(|ms| (self.runner.now().timestamp_millis() - ms as i64).max(0));
        let kept = match oldest.and_then(Timestamp::from_timestamp_millis) {
            Some(oldest) => known(kafka.offsets(scope, OffsetSpec::At(oldest)).await)?,
            None => HashMap::new(),
        };
        let segment_bytes =
            configs.number(keys::SEGMENT_BYTES).map_or(DEFAULT_SEGMENT_BYTES, |it| it.max(1) as u64);
        let of = |(id, _)| {
            let offsets =
                starts.get(&id).zip(ends.get(&id)).map(|(&start, &end)| (start, end, kept.get(&id).copied()));
            let cut = cut(limit, storage.size(&id), offsets, segment_bytes);
            (id, cut)
        };
        Ok(metadata.partitions().map(of).collect())
    }

    async fn judge_readers(&self, topic: &TopicName, cuts: &HashMap<PartitionId, Cut>) -> HostResult<()> {
        let groups = known(self.run.cluster.kafka()?.groups().await)?;
        for group in groups.iter().filter(|group| group.committed.keys().any(|id| id.topic == *topic)) {
            // A group that reads the topic will come to a partition for which it has no commit yet.
            let unread = |(id, cut): &(&PartitionId, &Cut)| {
                cut.offsets.is_none_or(|(start, kept)| {
                    group.committed.get(id).map_or(start, |&at| at.max(start)) < kept
                })
            };
            if let Some(id) = cuts.iter().filter(unread).map(|(id, _)| id).min() {
                let cause = format!("consumer group {} has not yet read what would be deleted", group.id);
                self.guardrails().refuse(Guardrail::UnreadData, id, cause)?;
            }
        }
        Ok(())
    }

    /// A limit that is lowered for good must spare unread data as much as one that is leased.
    pub(super) async fn judge_lasting_retention(
        &self,
        topic: &TopicName,
        key: &str,
        value: Option<&str>,
        configs: &Configs,
    ) -> HostResult<()> {
        let lowered = |of: &str| {
            // What a removed override uncovers is unknown, so it counts as keeping nothing.
            let new: i64 = (key == of).then(|| value.unwrap_or("0"))?.trim().parse().ok()?;
            u64::try_from(new).ok().filter(|_| configs.number(key).is_none_or(|old| old < 0 || new < old))
        };
        let limit = RetentionLimit { ms: lowered(keys::RETENTION_MS), bytes: lowered(keys::RETENTION_BYTES) };
        if limit.ms.or(limit.bytes).is_none() {
            return Ok(());
        }
        let metadata = self.run.cluster.metadata(Scope::Topics(std::slice::from_ref(topic))).await?;
        self.judge_readers(topic, &self.cuts(topic, limit, &metadata, configs).await?).await
    }

    pub(super) async fn estimate_trim(&self, topic: &str, limit: RetentionLimit) -> HostResult<Option<u64>> {
        Ok(self.judge_trim(&Arc::from(topic), limit).await?.bytes)
    }

    pub(super) async fn trim(
        &self,
        topic: &str,
        limit: RetentionLimit,
        period: Duration,
    ) -> HostResult<bool> {
        self.granted(GrantKind::Retention, [topic])?;
        if period.is_zero() || period > LONGEST {
            return Err(invalid("retention may be lowered for up to 24 hours"));
        }
        let acting = self.begin_change().await?;
        let topic: TopicName = Arc::from(topic);
        let resource = ConfigResource::Topic(topic.clone());
        let Trim { metadata, configs, limits, bytes } = self.judge_trim(&topic, limit).await?;
        if limits.is_empty() {
            // A step that is repeated finds its own lease.
            let state = self.run.cluster.state();
            let mut held = state.leases.values().filter(|it| it.kind == LeaseKind::Retention && !it.released);
            return Ok(
                held.any(|lease| lease.run == Some(self.run.id) && lease.setting.topic() == Some(&topic))
            );
        }
        let (mut intents, mut wants) = (Vec::new(), Vec::new());
        for (key, value) in limits {
            let (setting, value) = (Setting::config(resource.clone(), key), value.to_string());
            intents.push(Intent::setting(
                ActionKind::Retention,
                &setting,
                configs.overridden(&resource, key),
                Some(&value),
            ));
            wants.push(Want {
                setting,
                kind: LeaseKind::Retention,
                value: Wanted::Exactly(value),
                topic_id: metadata.topic(&topic).and_then(|topic| topic.id.clone()),
                expires_at: Some(self.runner.after(period)),
            });
        }
        self.approved(&intents).await?;
        self.unblocked()?;
        let amount = bytes.map_or("an unknown amount".to_owned(), |bytes| format!("about {}", Bytes(bytes)));
        let reason = format!("{}{amount} of topic {topic}", crate::simulation::DELETES);
        self.run.note(self.runner.now(), Level::Info, format!("lowering retention, which {reason}"));
        acting.hold(&self.run, wants, &metadata, &reason).await.map(|()| true)
    }

    pub(super) async fn end_trim(&self, topic: &str) -> HostResult<()> {
        let acting = self.runner.act(&self.run.cluster).await?;
        let own = |lease: &kastellan_store::Lease| {
            lease.run == Some(self.run.id) && lease.kind == LeaseKind::Retention
        };
        acting
            .release(|lease| own(lease) && lease.setting.topic().is_some_and(|name| **name == *topic))
            .await?;
        acting.undo().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BY_SIZE: RetentionLimit = RetentionLimit { ms: None, bytes: Some(250) };
    const BY_TIME: RetentionLimit = RetentionLimit { ms: Some(1), bytes: None };

    #[test]
    fn only_whole_segments_are_counted() {
        let cut = cut(BY_SIZE, Some(1_000), Some((0, 100, None)), 200);
        assert_eq!((cut.bytes, cut.offsets), (Some(600), Some((0, 75))));
    }

    #[test]
    fn a_log_that_has_wholly_expired_goes_with_its_active_segment() {
        assert_eq!(cut(BY_TIME, Some(150), Some((10, 20, Some(20))), 200).bytes, Some(150));
    }

    #[test]
    fn records_of_unknown_age_are_all_at_risk() {
        let cut = cut(BY_TIME, Some(1_000), Some((10, 20, None)), 200);
        assert_eq!((cut.bytes, cut.offsets), (None, Some((10, 20))));
    }
}
