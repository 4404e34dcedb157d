//! The trim of a tiered topic: a lease on its local retention. Deleting records would take its remote data too,
//! while what leaves the local disk can still be read.

use std::time::Duration;

use async_trait::async_trait;
use kastellan_model::host::{HostResult, Level, RetentionLimit};
use kastellan_model::{ConfigResource, Metadata, keys};
use kastellan_records::{Lease, LeaseKind, Setting};

use super::leased::Leased;
use super::trim::{Trimmable, amount};
use crate::Runner;
use crate::gate::{self, Admitted, Gate, Need, Request, Sent, Stop, Verdict};
use crate::leases::{Want, Wanted};
use crate::runs::ActiveRun;
use crate::trim::{Bias, Cut, Logs};

const DEFAULT_SEGMENT_BYTES: u64 = 1 << 30;

/// What Kafka would take from the local disks: whole segments only.
pub(super) async fn freed_bytes(
    runner: &Runner,
    run: &ActiveRun,
    trim: &Trimmable,
) -> HostResult<Option<u64>> {
    let kafka = run.cluster.kafka()?;
    let logs = Logs::read(&*kafka, &trim.topic, true).await?;
    let by_age = RetentionLimit { bytes: None, ..trim.limit };
    let cuts = logs.cuts(by_age, runner.now(), Bias::KeepMore).await?;
    let segment =
        trim.configs.number(keys::SEGMENT_BYTES).map_or(DEFAULT_SEGMENT_BYTES, |it| it.max(1) as u64);
    let goes = |(cut, by_age): (&Cut, Option<u64>)| {
        let size = logs.storage.size(&cut.id).filter(|_| !cut.unsure)?;
        let bytes = by_age?.max(trim.limit.bytes.map_or(0, |keep| size.saturating_sub(keep)));
        Some(if bytes == size { size } else { bytes / segment * segment })
    };
    Ok(cuts.iter().zip(logs.bytes(&cuts).await?).map(goes).sum())
}

fn is_own(lease: &Lease, run: &ActiveRun, topic: &str) -> bool {
    (lease.run, lease.kind) == (Some(run.id), LeaseKind::Retention)
        && lease.setting.topic().is_some_and(|name| **name == *topic)
}

/// Whether the run holds the lease afterwards.
pub(super) async fn lower(
    runner: &Runner,
    run: &ActiveRun,
    trimmable: &Trimmable,
    period: Duration,
) -> Result<bool, Stop> {
    let name = &trimmable.topic.name;
    if trimmable.lowers_nothing() {
        // A step that is repeated finds its own lease.
        return Ok(run.cluster.state().leases.any(|lease| is_own(lease, run, name) && !lease.released));
    }
    let size = amount(freed_bytes(runner, run, trimmable).await?);
    let reason = format!("leaves {size} of topic {name} in remote storage alone");
    gate::apply(runner, run, LowerLocalRetention { trimmable, period, reason }).await?;
    Ok(true)
}

pub(crate) async fn restore(runner: &Runner, run: &ActiveRun, topic: &str) -> HostResult<()> {
    if !run.cluster.state().leases.any(|lease| is_own(lease, run, topic)) {
        return Ok(());
    }
    let gate = Gate::enter(runner, &run.cluster).await?;
    gate.leases().release(|lease| is_own(lease, run, topic)).await?;
    gate.leases().undo().await
}

struct LowerLocalRetention<'a> {
    trimmable: &'a Trimmable,
    period: Duration,
    reason: String,
}

#[async_trait]
impl Request for LowerLocalRetention<'_> {
    type Change = Leased;

    fn needs(&self) -> Vec<Need<'_>> {
        self.trimmable.needs()
    }

    async fn judge(&mut self, gate: &Gate<'_>, run: &ActiveRun) -> HostResult<Verdict<Leased>> {
        let Trimmable { topic, limit, .. } = self.trimmable;
        let want = |(key, value): (&str, Option<u64>)| {
            Some(Want {
                setting: Setting::config(ConfigResource::Topic(topic.name.clone()), key),
                kind: LeaseKind::Retention,
                value: Wanted::Exactly(value?.to_string()),
                topic_id: topic.id.clone(),
                expires_at: Some(gate.runner.after(self.period)),
            })
        };
        let limits = [(keys::LOCAL_RETENTION_MS, limit.ms), (keys::LOCAL_RETENTION_BYTES, limit.bytes)];
        let wants = limits.into_iter().filter_map(want).collect();
        Ok(gate.leases().writes_for(run, wants, &Metadata::default(), &self.reason).await?.into())
    }

    async fn prepare(
        &mut self,
        Admitted { gate, run }: &Admitted<'_>,
        _: &mut Verdict<Leased>,
    ) -> HostResult<()> {
        self.trimmable.refuse_if_replaced(gate.cluster).await?;
        run.note(
            gate.runner.now(),
            Level::Info,
            format!("lowering the local retention, which {}", self.reason),
        );
        gate.leases().claim().await
    }

    async fn conclude(&mut self, gate: &Gate<'_>, _: &ActiveRun, sent: &[Sent<Leased>]) -> HostResult<()> {
        gate.leases().taken(sent)
    }
}
