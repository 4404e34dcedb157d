//! A write on a lease's behalf: its value, or the original that undoes it.

use async_trait::async_trait;
use kastellan_model::host::HostResult;
use kastellan_model::{ClusterResult, Outcomes, Timestamp};
use kastellan_records::{Action, ActionKind, Lease, LeaseKind, Setting, Target};

use super::values;
use crate::gate::{Batch, Change, Consent, Entry, Sight, Upkeep, Wire};
use crate::leases::{LeaseWrite, is_list};
use crate::{settings, since};

/// What becomes of the lease once the cluster has answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Then {
    Confirm,
    /// Its first write: a refusal leaves nothing to undo, so the lease goes.
    ConfirmOrDrop,
    Keep,
    Drop,
}

pub(crate) struct Leased {
    kind: ActionKind,
    pub setting: Setting,
    before: Option<String>,
    after: Option<String>,
    reason: Option<String>,
    lasts_secs: Option<u64>,
    /// Absent in one that was read from the journal.
    lease: Option<(Lease, Then)>,
}

impl Leased {
    pub fn new(
        LeaseWrite { lease, before, after }: LeaseWrite,
        then: Then,
        reason: &str,
        now: Timestamp,
    ) -> Self {
        let kind = match lease.kind {
            LeaseKind::Throttle => ActionKind::Throttle,
            LeaseKind::Retention => ActionKind::Retention,
            LeaseKind::Quota => ActionKind::QuotaOverride,
            LeaseKind::MinIsr => ActionKind::Config,
        };
        let lasts = lease.expires_at.filter(|_| !lease.released).map(|end| since(now, end));
        Self {
            kind,
            setting: lease.setting.clone(),
            before,
            after,
            reason: Some(reason.to_owned()),
            lasts_secs: lasts.map(|time| time.as_secs_f64().ceil() as u64),
            lease: Some((lease, then)),
        }
    }
}

impl Upkeep for Leased {}

#[async_trait]
impl Change for Leased {
    fn entry(&self) -> Entry {
        let entry = Entry::new(self.kind, Target::Setting(self.setting.clone()), &self.before, &self.after);
        Entry { leased: true, lasts_secs: self.lasts_secs, ..entry.because(self.reason.as_deref()) }
    }

    fn read(action: &Action) -> Option<Self> {
        let ((before, after), setting) = (values(action)?, action.target.setting()?.clone());
        let Action { kind, reason, lasts_secs, .. } = action.clone();
        Some(Self { kind, setting, before, after, reason, lasts_secs, lease: None })
    }

    fn before_send(&mut self, _: u64, batch: &mut Batch<'_>) {
        self.lease.iter().for_each(|(lease, _)| batch.save_lease(lease.clone()));
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        // An undo waits for no ledger.
        let leases = changes.iter().filter_map(|it| it.lease.as_ref()).map(|(lease, _)| lease);
        wire.gate.leases().announce(leases.filter(|lease| !lease.released).collect()).await?;
        let values: Vec<_> = changes.iter().map(|it| (it.setting.clone(), it.after.clone())).collect();
        Ok(settings::write(wire.kafka, &values).await)
    }

    fn after_send(&self, outcome: &ClusterResult<()>, batch: &mut Batch<'_>) {
        let Some((lease, then)) = &self.lease else { return };
        match (outcome, then) {
            (Ok(()), Then::Confirm | Then::ConfirmOrDrop) => {
                batch.save_lease(Lease { confirmed: true, ..lease.clone() })
            }
            (Ok(()), Then::Drop) => batch.drop_lease(lease),
            (Err(error), Then::ConfirmOrDrop) if !error.outcome_unknown() => batch.drop_lease(lease),
            _ => {}
        }
    }

    async fn is_applied(&self, sight: &Sight<'_>) -> HostResult<Option<bool>> {
        Ok(sight.has(&self.setting, self.after.as_deref()))
    }

    fn consent(&self) -> Consent {
        if self.kind == ActionKind::Throttle { Consent::Free } else { Consent::Exact }
    }

    /// The host undoes every lease.
    fn is_revertible(&self) -> bool {
        false
    }

    fn is_previewed(&self) -> bool {
        !is_list(&self.setting)
    }
}
