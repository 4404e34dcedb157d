//! Taking a lease, or changing its value.

use std::collections::BTreeSet;
use std::sync::Arc;

use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{ClusterError, Metadata, Timestamp};
use kastellan_records::{Lease, LeaseKind, RunId, Setting};

use super::Leases;
use super::{LeaseWrite, lists};
use crate::changes::leased::{Leased, Then};
use crate::gate::Sent;
use crate::runs::ActiveRun;
use crate::settings;

pub(crate) struct Want {
    pub setting: Setting,
    pub kind: LeaseKind,
    pub value: Wanted,
    pub topic_id: Option<Arc<str>>,
    pub expires_at: Option<Timestamp>,
}

pub(crate) enum Wanted {
    Exactly(String),
    /// Added to whatever a list held before.
    Entries(BTreeSet<String>),
}

impl Want {
    fn value_over(&self, original: Option<&str>) -> String {
        match &self.value {
            Wanted::Exactly(value) => value.clone(),
            Wanted::Entries(entries) => lists::merge(original, entries.iter().map(String::as_str)),
        }
    }

    pub fn is_met_by(&self, lease: &Lease, run: &ActiveRun) -> bool {
        lease.confirmed
            && !lease.released
            && lease.run == Some(run.id)
            && (&lease.topic_id, lease.expires_at) == (&self.topic_id, self.expires_at)
            && lease.value == self.value_over(lease.original.as_deref())
    }
}

impl Leases<'_> {
    /// Makes the cluster hold the wanted values.
    pub(super) async fn hold(
        &self,
        run: &ActiveRun,
        wants: Vec<Want>,
        brokers: &Metadata,
        reason: &str,
    ) -> HostResult<()> {
        if wants.is_empty() {
            return Ok(());
        }
        self.claim().await?;
        let writes = self.writes_for(run, wants, brokers, reason).await?;
        self.taken(&self.upkeep(Some(run), writes).await?)
    }

    /// A setting that has a lease already, from whichever run, keeps that lease's original value. One on a deleted
    /// topic is passed over.
    pub async fn writes_for(
        &self,
        run: &ActiveRun,
        wants: Vec<Want>,
        brokers: &Metadata,
        reason: &str,
    ) -> HostResult<Vec<Leased>> {
        let current =
            settings::read(&*self.cluster.kafka()?, brokers, wants.iter().map(|want| &want.setting)).await?;
        let mut writes = Vec::new();
        for want in wants {
            let before = match current.get(&want.setting).cloned() {
                None | Some(Err(ClusterError::NotFound(_))) => continue,
                Some(answer) => answer?,
            };
            let held = self.table().get(&want.setting);
            let then = if held.is_some() { Then::Confirm } else { Then::ConfirmOrDrop };
            let held = held.filter(|it| it.topic_id == want.topic_id);
            let lease = self.leased(want, held, &before, Some(run.id));
            if lease.value.len() > lists::MAX_LIST_BYTES {
                let message =
                    format!("{} would pass Kafka's limit of {} bytes", lease.setting, lists::MAX_LIST_BYTES);
                return Err(HostError::new(ErrorCode::Limit, message));
            }
            let write = LeaseWrite { before, after: Some(lease.value.clone()), lease };
            writes.push(Leased::new(write, then, reason, self.runner.now()));
        }
        Ok(writes)
    }

    /// Has the new leases looked after, and fails if one was not taken.
    pub fn taken(&self, sent: &[Sent<Leased>]) -> HostResult<()> {
        self.state.wake.notify_one();
        let mut failures = sent.iter().filter_map(|it| it.outcome.clone().err());
        failures.find(|it| !matches!(it, ClusterError::NotFound(_))).map_or(Ok(()), |error| Err(error.into()))
    }

    /// The lease that gives a setting its wanted value, where the cluster holds `before`.
    pub(super) fn leased(
        &self,
        want: Want,
        held: Option<Lease>,
        before: &Option<String>,
        run: Option<RunId>,
    ) -> Lease {
        let now = self.runner.now();
        let Some(mut held) = held else {
            return Lease {
                value: want.value_over(before.as_deref()),
                setting: want.setting,
                kind: want.kind,
                run,
                original: before.clone(),
                earlier: Vec::new(),
                confirmed: false,
                displaced: false,
                adopted: false,
                released: false,
                topic_id: want.topic_id,
                created_at: now,
                changed_at: now,
                expires_at: want.expires_at,
                serves: None,
                asked: None,
            };
        };
        held.run = run;
        if let Some(theirs) = super::drift::foreign_value(&held, before.as_deref()) {
            self.report(
                &held,
                format!("another tool has changed {}; that is put back afterwards", held.setting),
            );
            held.adopt(theirs);
        }
        let value = want.value_over(held.original.as_deref());
        Lease { expires_at: want.expires_at, ..held.with_value(value, now) }
    }
}
