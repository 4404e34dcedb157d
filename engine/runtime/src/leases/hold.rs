//! Taking a lease, or changing its value.

use std::collections::BTreeSet;
use std::sync::Arc;

use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{ClusterError, Metadata, Timestamp};
use kastellan_records::{Lease, LeaseKind, RunId, Setting};

use super::{LeaseWrite, lists};
use crate::actions::Acting;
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

impl Acting<'_> {
    /// Makes the cluster hold the wanted values. A setting that has a lease already, from whichever run, keeps
    /// that lease's original value. One on a deleted topic is passed over.
    pub async fn hold(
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
        let current =
            settings::read(&*self.cluster.kafka()?, brokers, wants.iter().map(|want| &want.setting)).await?;
        let mut writes = Vec::new();
        for want in wants {
            let before = match current.get(&want.setting).cloned() {
                None | Some(Err(ClusterError::NotFound(_))) => continue,
                Some(answer) => answer?,
            };
            let held = self
                .cluster
                .state()
                .leases
                .get(&want.setting)
                .filter(|it| it.topic_id == want.topic_id)
                .cloned();
            let lease = self.leased(want, held, &before, Some(run.id));
            if lease.value.len() > lists::MAX_LIST_BYTES {
                let message =
                    format!("{} would pass Kafka's limit of {} bytes", lease.setting, lists::MAX_LIST_BYTES);
                return Err(HostError::new(ErrorCode::Limit, message));
            }
            writes.push(LeaseWrite { before, after: Some(lease.value.clone()), lease });
        }
        let confirm = |lease| self.cluster.save(Lease { confirmed: true, ..lease });
        let is_new = |write: &LeaseWrite| !self.cluster.state().leases.contains_key(&write.lease.setting);
        let drops: Vec<_> =
            writes.iter().map(|it| is_new(it).then(|| self.cluster.drop_lease(&it.lease))).collect();
        let outcomes = self.write_leases(Some(run), writes, reason, confirm).await;
        self.cluster.wake.notify_one();
        let outcomes = outcomes?;
        // A first write that the cluster refused leaves nothing to undo.
        let refused = drops
            .into_iter()
            .zip(&outcomes)
            .filter(|(_, it)| it.as_ref().is_err_and(|it| !it.outcome_unknown()));
        self.commit(Some(run), refused.filter_map(|(drop, _)| drop).collect()).await?;
        let mut failures = outcomes.into_iter().filter_map(Result::err);
        failures
            .find(|error| !matches!(error, ClusterError::NotFound(_)))
            .map_or(Ok(()), |error| Err(error.into()))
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
