//! What other tools do to the settings that leases hold.

use std::collections::BTreeMap;
use std::time::Duration;

use kastellan_model::host::HostResult;
use kastellan_records::{Lease, LeaseKind, RunId, Setting};

use super::Leases;
use super::{LeaseWrite, is_gone, lists, min_isr};
use crate::changes::leased::{Leased, Then};
use crate::gate::LATE;
use crate::runs::{ActiveRun, pause_for_fault};
use crate::text::some_of;
use crate::{settings, since};

/// A run is paused when its throttles are removed this often within [`CONFLICT_SPAN`].
const CONFLICTS: usize = 3;
const CONFLICT_SPAN: Duration = Duration::from_secs(600);

/// If someone else has written `current`, the value that undoing the lease should leave.
pub(super) fn foreign_value(lease: &Lease, current: Option<&str>) -> Option<Option<String>> {
    let (original, own) = (lease.original.as_deref(), lease.own_values());
    match current {
        _ if current == original => None,
        // Whoever wrote over the lease has cleaned up after themselves.
        None => lease.adopted.then_some(None),
        Some(current) if own.contains(&current) => None,
        Some(current) if lists::is_list(&lease.setting) => lists::foreign_part(current, original, &own)
            .filter(|theirs| Some(theirs.as_str()) != original)
            .map(Some),
        Some(current) => Some(Some(current.to_owned())),
    }
}

impl Leases<'_> {
    /// Puts back held values that were removed. A value that someone has replaced is left and reported.
    pub(super) async fn correct_drift(&self) -> HostResult<()> {
        // Lowering retention again would delete more than its run has judged.
        let leases =
            self.table().select(|it| it.confirmed && !it.released && it.kind != LeaseKind::Retention);
        if leases.is_empty() {
            return Ok(());
        }
        let metadata = self.survey(&leases).await?;
        let current =
            settings::read(&*self.cluster.kafka()?, &metadata, leases.iter().map(|it| &it.setting)).await?;
        let now = self.runner.now();
        let mut by_run: BTreeMap<Option<RunId>, Vec<LeaseWrite>> = BTreeMap::new();
        for mut lease in leases.into_iter().filter(|lease| !is_gone(lease, &metadata)) {
            let Some(Ok(before)) = current.get(&lease.setting).cloned() else { continue };
            let stale = since(lease.changed_at, now) < LATE
                && before.as_ref().is_some_and(|it| lease.earlier.contains(it));
            if stale || before.as_ref() == Some(&lease.value) || (lease.displaced && before == lease.original)
            {
                continue;
            }
            let mut value = lease.value.clone();
            match foreign_value(&lease, before.as_deref()) {
                Some(Some(theirs)) if !lists::is_list(&lease.setting) => {
                    self.report(
                        &lease,
                        format!("someone else has set {} to {theirs}; it is left so", lease.setting),
                    );
                    let run = lease.run.and_then(|id| self.runner.runs.get(id));
                    lease.adopt(Some(theirs));
                    let displaced = Lease { displaced: true, ..lease };
                    self.commit(run.as_deref(), vec![self.state.save(displaced)]).await?;
                    continue;
                }
                Some(theirs) if lists::is_list(&lease.setting) => {
                    let own = lists::without(Some(&lease.value), lease.original.as_deref());
                    value = lists::merge(theirs.as_deref(), own);
                    lease.adopt(theirs);
                }
                Some(theirs) => lease.adopt(theirs),
                None => {}
            }
            if value.len() <= lists::MAX_LIST_BYTES && min_isr::why_not_write(&lease, &metadata).is_none() {
                let write =
                    LeaseWrite { before, after: Some(value.clone()), lease: lease.with_value(value, now) };
                by_run.entry(write.lease.run).or_default().push(write);
            }
        }
        for (id, writes) in by_run {
            let run = id.and_then(|id| self.runner.runs.get(id));
            let settings: Vec<Setting> = writes.iter().map(|write| write.lease.setting.clone()).collect();
            self.report(
                &writes[0].lease,
                format!("another tool removed or replaced {}; putting it back", some_of(&settings)),
            );
            // Counted as confirmed even if this write fails, so that the next pass looks at it again.
            let put_back = |write: LeaseWrite| {
                let write = LeaseWrite { lease: Lease { confirmed: true, ..write.lease }, ..write };
                Leased::new(write, Then::Confirm, "put back", now)
            };
            self.upkeep(run.as_deref(), writes.into_iter().map(put_back).collect()).await?;
            if let Some(run) = run {
                self.count_conflict(&run, &settings).await?;
            }
        }
        Ok(())
    }

    async fn count_conflict(&self, run: &ActiveRun, settings: &[Setting]) -> HostResult<()> {
        let too_many = self.table().count_conflict(run.id, self.runner.now(), CONFLICTS, CONFLICT_SPAN);
        if !too_many || run.status().paused.is_some() || run.is_ending() {
            return Ok(());
        }
        let reason = format!(
            "conflict: another tool keeps removing its throttles ({}), as `kafka-reassign-partitions --verify` \
             and Cruise Control do. Stop that tool, then resume the run",
            some_of(settings)
        );
        pause_for_fault(self.runner, run, reason).await
    }
}
