//! What an operator can do to leases.

use std::collections::BTreeSet;
use std::sync::Arc;

use kastellan_model::Scope;
use kastellan_model::host::ErrorCode;
use kastellan_model::host::HostResult;
use kastellan_records::{Lease, LeaseKind, RunStatus};

use super::ledger::Book;
use super::listing::{current_views, stored_views};
use super::takeover::is_inherited;
use super::{Leases, is_quota};
use crate::clusters::ManagedCluster;
use crate::gate::Gate;
use crate::text::some_of;
use crate::{EngineResult, LeaseChoice, LeaseState, LeaseView, Released, Runner, moves};

/// Undoes the pending leases and the chosen ones.
pub(crate) async fn release_chosen(
    runner: &Runner,
    cluster: &Arc<ManagedCluster>,
    choice: LeaseChoice,
) -> EngineResult<Released> {
    let chosen = |lease: &Lease| {
        choice.run.map_or(choice.all, |run| lease.run == Some(run))
            && !(choice.take_over && is_inherited(lease))
    };
    let mut released = Released::default();
    let gate = match Gate::enter(runner, cluster).await {
        Ok(gate) => gate,
        Err(error) if choice.abandon && error.code != ErrorCode::Blocked => {
            let gate = Gate::enter_locally(runner, cluster).await;
            gate.leases().release(chosen).await?;
            released.abandoned = gate.leases().abandon().await?;
            released.remaining = stored_views(cluster);
            return Ok(released);
        }
        Err(error) => return Err(error.into()),
    };
    let leases = gate.leases();
    let mut foreign = leases.deal_with_others(choice, &mut released.notes).await?;
    leases.pause_owners(chosen, &mut released.notes).await?;
    leases.release(chosen).await?;

    // The release is stored and will be carried out, so what fails from here on is a note and no refusal.
    let inherited = leases.tend_inherited().await;
    let before = current_views(cluster, &foreign).await;
    let undo = async {
        let inherited = inherited.unwrap_or_else(|error| vec![format!("unknown ({error})")]);
        released.notes.extend((!inherited.is_empty()).then(|| {
            format!("the throttles that were taken over stay until their moves end: {}", some_of(&inherited))
        }));
        leases.undo().await?;
        let now = runner.now();
        if foreign.iter().any(|(lease, _)| lease.has_expired(now)) {
            leases.undo_foreign_overrides().await?;
            foreign.retain(|(lease, _)| !lease.has_expired(now));
        }
        HostResult::Ok(())
    };
    if let Err(error) = undo.await {
        released.notes.push(format!("not everything is undone yet: {error}"));
    }
    if choice.abandon {
        released.abandoned = leases.abandon().await?;
    }
    if let Err(error) = leases.publish().await {
        released.notes.push(format!("the ledger is not up to date yet: {error}"));
    }
    released.remaining = current_views(cluster, &foreign).await;
    let left = |it: &LeaseView| {
        let mut left = released.remaining.iter().chain(&released.abandoned);
        left.any(|left| (&left.resource, &left.key) == (&it.resource, &it.key))
    };
    released.undone = before.into_iter().filter(|lease| !left(lease)).collect();
    if released.undone.iter().any(|lease| lease.kind == LeaseKind::Throttle)
        && let Ok(moving) = cluster.metadata(Scope::Moving).await
        && !moving.topics.is_empty()
    {
        let ids = some_of(moving.partitions().map(|(id, _)| id));
        released.notes.push(format!("still moving, now with no throttle of Kastellan's: {ids}"));
    }
    Ok(released)
}

impl Leases<'_> {
    /// Takes over or refuses, as the operator has chosen. Gives the other Kastellans' overrides, with their holders.
    async fn deal_with_others(
        &self,
        choice: LeaseChoice,
        notes: &mut Vec<String>,
    ) -> HostResult<Vec<(Lease, String)>> {
        let ends_foreign = choice.foreign_overrides || (choice.all && choice.take_over);
        if choice.take_over {
            self.take_over(|_| true).await?;
        } else if let Ok(Some(book)) = Book::read(self.cluster).await
            && let Some(who) = book.other_holder(&self.runner.identity.instance())
        {
            let refusal = self.held_by(who);
            if !ends_foreign && !self.table().any(is_quota) {
                return Err(refusal);
            }
            notes.push(refusal.message);
        }
        if ends_foreign {
            self.expire_foreign_overrides().await?;
        }
        let foreign = self.foreign_overrides().await.unwrap_or_else(|error| {
            notes.push(format!("other Kastellans' overrides are unknown: {error}"));
            Default::default()
        });
        Ok(foreign.into_values().map(|it| (it.lease, it.holder)).collect())
    }

    /// Otherwise a run would put its throttles straight back.
    async fn pause_owners(
        &self,
        chosen: impl Fn(&Lease) -> bool,
        notes: &mut Vec<String>,
    ) -> EngineResult<()> {
        let throttles =
            self.table().select(|it| it.kind == LeaseKind::Throttle && !it.released && chosen(it));
        for id in throttles.iter().filter_map(|lease| lease.run).collect::<BTreeSet<_>>() {
            let Some(run) = self.runner.runs.get(id) else { continue };
            let pause = |status: &mut RunStatus| {
                status.paused = Some("an operator released its leases".to_owned());
                status.throttles_released = true;
            };
            run.update(self.runner, Vec::new(), pause).await?;
            if !run.flights.is_copying() {
                moves::end_turn(self.runner, &run);
            }
            run.alarm.nudge();
            notes.push(format!("run {id} is paused; `kastellan runs resume {id}` puts its throttles back"));
        }
        Ok(())
    }

    /// Forgets the leases that are released and not undone.
    pub async fn abandon(&self) -> HostResult<Vec<LeaseView>> {
        let mut views = stored_views(self.cluster);
        views.retain(|view| view.state == LeaseState::Pending);
        for lease in self.table().select(|lease| lease.released) {
            let Lease { setting, value, .. } = &lease;
            self.report(
                &lease,
                format!("an operator abandoned the lease on {setting}; it may still be {value}"),
            );
            let run = lease.run.and_then(|id| self.runner.runs.get(id));
            self.commit(run.as_deref(), vec![self.state.drop_lease(&lease)]).await?;
        }
        Ok(views)
    }
}
