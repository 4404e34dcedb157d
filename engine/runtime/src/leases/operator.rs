//! What an operator can do to leases.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use kastellan_model::Scope;
use kastellan_records::{Lease, LeaseKind, Write};

use super::is_quota;
use super::ledger::Book;
use crate::cluster::ManagedCluster;
use crate::text::some_of;
use crate::{EngineResult, LeaseChoice, LeaseState, LeaseView, Released, Runner};

impl Runner {
    pub(crate) async fn release_leases(
        &self,
        cluster: &ManagedCluster,
        choice: LeaseChoice,
    ) -> EngineResult<Released> {
        let mut released = Released::default();
        let chosen = |lease: &Lease| choice.run.map_or(choice.all, |run| lease.run == Some(run));
        let acting = match self.act(cluster).await {
            Ok(acting) => acting,
            Err(_) if choice.abandon && !self.is_restored() => {
                let acting = self.act_locally(cluster).await;
                acting.release(chosen).await?;
                released.abandoned = acting.abandon().await?;
                released.remaining = cluster.lease_views();
                return Ok(released);
            }
            Err(error) => return Err(error.into()),
        };
        let mut foreign_overrides = Vec::new();
        if let Some(ledger) = cluster.ledger() {
            let ends_foreign = choice.foreign_overrides || (choice.all && choice.take_over);
            if choice.take_over {
                acting.take_over(&*ledger).await?;
            } else if let Ok(book) = Book::read(&*ledger).await
                && let Some(who) = book.other_holder(&self.instance)
            {
                let refusal = acting.held_by(who);
                if !ends_foreign && cluster.leases(is_quota).is_empty() {
                    return Err(refusal.into());
                }
                released.notes.push(refusal.message);
            }
            if ends_foreign {
                acting.expire_foreign_overrides(&*ledger).await?;
            }
            match acting.foreign_overrides().await {
                Ok(foreign) => {
                    foreign_overrides.extend(foreign.into_values().map(|it| (it.lease, it.holder)))
                }
                Err(error) => {
                    released.notes.push(format!("other Kastellans' overrides are unknown: {error}"))
                }
            }
        }

        let throttled =
            cluster.leases(|lease| lease.kind == LeaseKind::Throttle && !lease.released && chosen(lease));
        for id in throttled.iter().filter_map(|lease| lease.run).collect::<BTreeSet<_>>() {
            let Some(run) = self.active_run(id) else { continue };
            // Otherwise the run would put its throttles straight back.
            let reason = "an operator released its leases".to_owned();
            run.update(self, Vec::new(), |status| {
                (status.paused, status.throttles_released) = (Some(reason), true)
            })
            .await?;
            if !run.is_copying() {
                self.end_turn(&run);
            }
            run.nudge();
            released
                .notes
                .push(format!("run {id} is paused; `kastellan runs resume {id}` puts its throttles back"));
        }
        acting.release(chosen).await?;
        let before = cluster.current_views(&foreign_overrides).await;
        acting.undo().await?;
        let now = self.now();
        if foreign_overrides.iter().any(|(lease, _)| lease.has_expired(now)) {
            acting.undo_foreign_overrides().await?;
            foreign_overrides.retain(|(lease, _)| !lease.has_expired(now));
        }
        if choice.abandon {
            released.abandoned = acting.abandon().await?;
        }
        if let Err(error) = acting.publish().await {
            released.notes.push(format!("the ledger is not up to date yet: {error}"));
        }
        released.remaining = cluster.current_views(&foreign_overrides).await;
        let left = |it: &LeaseView| {
            released
                .remaining
                .iter()
                .chain(&released.abandoned)
                .any(|left| (&left.resource, &left.key) == (&it.resource, &it.key))
        };
        released.undone = before.into_iter().filter(|lease| !left(lease)).collect();
        if released.undone.iter().any(|lease| lease.kind == LeaseKind::Throttle) {
            let moving = cluster.metadata(Scope::Moving).await?;
            if !moving.topics.is_empty() {
                let ids = some_of(moving.partitions().map(|(id, _)| id));
                released.notes.push(format!("still moving, now with no throttle of Kastellan's: {ids}"));
            }
        }
        Ok(released)
    }

    /// Lets a store that was restored from a backup act. What it remembers of unfinished work is out of date,
    /// so its runs are paused and its leases are replaced by those that the ledger still shows.
    pub(crate) async fn accept_restore(&self) -> EngineResult<()> {
        for run in self.active_runs().iter().filter(|run| run.status().ending.is_none()) {
            let reason = "restored from a backup; check that it is still wanted, then resume or cancel it";
            run.update(self, Vec::new(), |status| status.paused = Some(reason.to_owned())).await?;
        }
        for cluster in self.clusters() {
            let Some(ledger) = cluster.ledger() else { continue };
            let acting = self.act_locally(&cluster).await;
            cluster.metadata(Scope::Nothing).await?;
            let book = Book::read(&*ledger).await?;
            let mut open =
                if book.other_holder(&self.instance).is_none() { book.leases()? } else { Vec::new() };
            open.extend(
                book.overrides.into_values().filter(|it| it.owner == self.instance).map(|it| it.lease),
            );
            let own = cluster.leases(|_| true);
            let mut writes: Vec<Write> = own.iter().map(|lease| cluster.drop_lease(lease)).collect();
            // Throttles stay while anything moves, and quota overrides until they end.
            let keep = |lease: Lease| Lease {
                run: None,
                confirmed: true,
                released: lease.kind == LeaseKind::Retention,
                ..lease
            };
            writes.extend(open.into_iter().map(|lease| cluster.save(keep(lease))));
            acting.commit(None, writes).await?;
            cluster.update(&*self.journal, |record| record.claim = kastellan_records::Claim::Written).await?;
            cluster.state().ledger_behind = true;
        }
        self.journal.commit(vec![Write::AcceptRestore]).await?;
        self.restored.store(false, Ordering::SeqCst);
        self.clusters().iter().for_each(|cluster| cluster.wake.notify_one());
        Ok(())
    }
}

impl crate::actions::Acting<'_> {
    /// Forgets the leases that are released and not undone.
    pub(crate) async fn abandon(&self) -> EngineResult<Vec<LeaseView>> {
        let views =
            self.cluster.lease_views().into_iter().filter(|view| view.state == LeaseState::Pending).collect();
        for lease in self.cluster.leases(|lease| lease.released) {
            self.report(
                &lease,
                format!(
                    "an operator abandoned the lease on {}; it may still be {}",
                    lease.setting, lease.value
                ),
            );
            let run = lease.run.and_then(|id| self.runner.active_run(id));
            self.commit(run.as_deref(), vec![self.cluster.drop_lease(&lease)]).await?;
        }
        Ok(views)
    }
}
