//! Quota overrides in the ledger, which need no claim: every Kastellan respects them, and ends those that expire.
//!
//! Each quota has one record, and whoever wrote the latest override of it owns it.

use std::collections::BTreeMap;
use std::sync::Arc;

use kastellan_model::Metadata;
use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_records::{Lease, Resource, Setting};
use serde::{Deserialize, Serialize};

use super::Leases;
use super::drift::foreign_value;
use super::ledger::Book;
use super::{LeaseWrite, is_quota};
use crate::changes::leased::{Leased, Then};
use crate::clusters::ManagedCluster;
use crate::gate::Gate;
use crate::{Runner, settings};

pub(super) const OVERRIDE: &str = "override/";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OverrideRecord {
    /// An instance; empty once an operator has ended the override from another.
    pub owner: String,
    /// The owner, in words.
    pub holder: String,
    pub lease: Lease,
    /// Another Kastellan has changed the original, and the owner has yet to learn of it.
    #[serde(default)]
    pub amended: bool,
    /// Release 0.1 wrote overrides under its claim, with this key.
    #[serde(skip)]
    pub claimed_key: Option<String>,
}

pub(super) type Overrides = BTreeMap<Setting, OverrideRecord>;

fn key(setting: &Setting) -> String {
    format!("{OVERRIDE}{}", serde_json::json!(setting))
}

impl OverrideRecord {
    /// A record is acted on with no operator asking, so it may be nothing but a quota.
    pub(super) fn is_valid(&self) -> bool {
        is_quota(&self.lease) && matches!(self.lease.setting.resource, Resource::Quota(_))
    }

    /// Without what changes between a lease's values, so that it is written once for each.
    pub(super) fn entry(&self) -> (String, Option<String>) {
        let lease = Lease { confirmed: false, released: false, ..self.lease.clone() };
        (key(&lease.setting), Some(serde_json::json!(Self { lease, ..self.clone() }).to_string()))
    }

    /// The record that makes another value come back when the override ends.
    pub fn amended(&self, original: Option<String>) -> (String, Option<String>) {
        Self { lease: self.lease.clone().over(original), amended: true, ..self.clone() }.entry()
    }

    fn removal(&self) -> impl Iterator<Item = (String, Option<String>)> {
        self.claimed_key.clone().into_iter().chain([key(&self.lease.setting)]).map(|key| (key, None))
    }
}

/// Also remembers them, for policies that ask.
fn foreign_in(runner: &Runner, cluster: &ManagedCluster, book: &Book) -> HostResult<Overrides> {
    if let Some(cause) = &book.unreadable_override {
        return Err(HostError::new(ErrorCode::Invalid, cause.clone()));
    }
    let (mut foreign, instance) = (book.overrides.clone(), runner.identity.instance());
    foreign.retain(|_, record| record.owner != instance);
    cluster.state().leases.set_foreign_overrides(foreign.values().map(|it| it.lease.clone()).collect());
    Ok(foreign)
}

/// Learns of other Kastellans' overrides, and ends those that have expired: their owners may be gone.
pub(crate) async fn end_foreign_overrides(runner: &Runner, cluster: &Arc<ManagedCluster>) -> HostResult<()> {
    let Some(book) = Book::read(cluster).await? else { return Ok(()) };
    if foreign_in(runner, cluster, &book)?.values().any(|record| record.lease.has_expired(runner.now())) {
        Gate::enter(runner, cluster).await?.leases().undo_foreign_overrides().await?;
    }
    Ok(())
}

/// For a process that does not stay to look after leases.
pub(crate) async fn end_expired_overrides(runner: &Runner, cluster: &Arc<ManagedCluster>) -> HostResult<()> {
    let expired = |lease: &Lease| is_quota(lease) && lease.has_expired(runner.now());
    if cluster.state().leases.any(expired) {
        let gate = Gate::enter(runner, cluster).await?;
        gate.leases().release(expired).await?;
        gate.leases().undo().await?;
        gate.leases().publish().await?;
    }
    end_foreign_overrides(runner, cluster).await
}

impl Leases<'_> {
    pub(super) fn override_record(&self, lease: &Lease) -> OverrideRecord {
        let (owner, holder) = (self.runner.identity.instance(), self.runner.parts.holder.clone());
        OverrideRecord { owner, holder, lease: lease.clone(), amended: false, claimed_key: None }
    }

    /// Other Kastellans' overrides, once this one's own are up to date with the ledger.
    pub async fn foreign_overrides(&self) -> HostResult<Overrides> {
        let Some(book) = Book::read(self.cluster).await? else { return Ok(Overrides::new()) };
        self.follow_ledger(&book).await?;
        foreign_in(self.runner, self.cluster, &book)
    }

    /// Forgets the overrides that another Kastellan has replaced or ended, and takes the originals that it has changed.
    pub(super) async fn follow_ledger(&self, book: &Book) -> HostResult<()> {
        let (mut gone, mut unrecorded, mut amended) = (Vec::new(), Vec::new(), Vec::new());
        for lease in self.table().select(is_quota) {
            match book.overrides.get(&lease.setting) {
                Some(record) if record.owner != self.runner.identity.instance() => gone.push(lease),
                Some(OverrideRecord { amended: true, lease: theirs, .. }) => {
                    amended.push(lease.over(theirs.original.clone()))
                }
                None if lease.confirmed => unrecorded.push(lease),
                _ => {}
            }
        }
        // One that is still in force has not been ended: the ledger has been lost, or was off.
        let settings = unrecorded.iter().map(|lease| &lease.setting);
        let current = settings::read(&*self.cluster.kafka()?, &Metadata::default(), settings).await?;
        gone.extend(unrecorded.into_iter().filter(|lease| {
            let Some(Ok(now)) = current.get(&lease.setting) else { return false };
            now.as_ref() != Some(&lease.value) || *now == lease.original
        }));
        for lease in gone {
            self.report(
                &lease,
                format!("another Kastellan has replaced or ended the override of {}", lease.setting),
            );
            let run = lease.run.and_then(|id| self.runner.runs.get(id));
            self.commit(run.as_deref(), vec![self.state.drop_lease(&lease)]).await?;
        }
        if !amended.is_empty() {
            let records: Vec<_> = amended.iter().map(|it| self.override_record(it).entry()).collect();
            self.commit(None, amended.into_iter().map(|lease| self.state.save(lease)).collect()).await?;
            self.write_ledger(&records).await?;
        }
        Ok(())
    }

    /// What makes the ledger show this Kastellan's overrides as they are.
    pub(super) fn override_updates(&self, book: &Book) -> Vec<(String, Option<String>)> {
        let own = self.table().select(is_quota);
        let mut stale = book.overrides.clone();
        stale.retain(|_, record| record.owner == self.runner.identity.instance());
        let mut updates = Vec::new();
        for lease in &own {
            let (entry, known) = (self.override_record(lease).entry(), stale.remove(&lease.setting));
            if known.is_none_or(|known| known.claimed_key.is_some() || known.entry() != entry) {
                updates.push(entry);
            }
        }
        updates.extend(stale.values().flat_map(OverrideRecord::removal));
        updates
    }

    /// Makes other Kastellans' overrides expire now, and tells their owners to let go of them.
    pub(super) async fn expire_foreign_overrides(&self) -> HostResult<()> {
        let expire = |record: OverrideRecord| {
            let lease = Lease { expires_at: Some(self.runner.now()), ..record.lease };
            OverrideRecord { owner: String::new(), lease, ..record }.entry()
        };
        let records: Vec<_> = self.foreign_overrides().await?.into_values().map(expire).collect();
        Ok(self.write_ledger(&records).await?)
    }

    /// The record stays its owner's until the original is back, so an attempt that fails takes nothing from anyone.
    pub(super) async fn undo_foreign_overrides(&self) -> HostResult<()> {
        let mut expired = self.foreign_overrides().await?;
        expired.retain(|_, record| record.lease.has_expired(self.runner.now()));
        if expired.is_empty() {
            return Ok(());
        }
        let mut current =
            settings::read(&*self.cluster.kafka()?, &Metadata::default(), expired.keys()).await?;
        let mut writes = Vec::new();
        for OverrideRecord { lease, holder, .. } in expired.values() {
            let before = current.remove(&lease.setting).transpose()?.flatten();
            tracing::info!(
                cluster = self.cluster.name,
                holder,
                "the override of {} has expired",
                lease.setting
            );
            if foreign_value(lease, before.as_deref()).is_none() {
                let lease = Lease { run: None, released: true, ..lease.clone() };
                writes.push(LeaseWrite { before, after: lease.original.clone(), lease });
            }
        }
        let forget = writes.iter().map(|write| self.state.drop_lease(&write.lease)).collect();
        let undo = |write| Leased::new(write, Then::Drop, "undone", self.runner.now());
        let sent = self.upkeep(None, writes.into_iter().map(undo).collect()).await?;
        self.commit(None, forget).await?;
        sent.into_iter().try_for_each(|it| it.outcome)?;
        // Not the record of an override that someone has made in the meantime.
        let is_ended = |now: &OverrideRecord| {
            expired.get(&now.lease.setting).is_some_and(|then| then.entry() == now.entry())
        };
        let (ended, left): (Vec<_>, Vec<_>) =
            self.foreign_overrides().await?.into_values().partition(is_ended);
        self.write_ledger(&ended.iter().flat_map(OverrideRecord::removal).collect::<Vec<_>>()).await?;
        self.table().set_foreign_overrides(left.into_iter().map(|record| record.lease).collect());
        Ok(())
    }
}
