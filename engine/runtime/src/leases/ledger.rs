//! The ledger: who holds a cluster and what is leased, kept in the cluster itself.
//!
//! Each Kastellan writes its claim under a key of its own, and the earliest claim that still stands holds the
//! cluster. Compaction keeps that order, so of two that start together exactly one wins. Quota overrides are no
//! part of the claim.

use std::collections::BTreeMap;

use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{ClusterResult, LedgerRecord, Timestamp};
use kastellan_records::{Claim, FailureKind, Lease, RunError};
use serde::{Deserialize, Serialize};

use super::Leases;
use super::is_quota;
use super::shared::{OVERRIDE, OverrideRecord, Overrides};
use crate::clusters::ManagedCluster;
use crate::journal::unjournaled;
use crate::text::printable;
use crate::{moves, runs};

const CLAIM: &str = "claim/";
const LEASE: &str = "lease/";
/// Tells a Kastellan that another has taken the cluster from it.
const OUSTED: &str = "ousted/";

#[derive(Serialize, Deserialize)]
struct ClaimRecord {
    holder: String,
    since: Timestamp,
}

/// The ledger as it was read.
#[derive(Default)]
pub(super) struct Book {
    /// Instances and who they are, earliest first.
    claims: Vec<(String, String)>,
    leases: BTreeMap<String, String>,
    ousted: BTreeMap<String, String>,
    pub overrides: Overrides,
    pub unreadable_override: Option<String>,
}

fn unreadable(key: &str, error: &serde_json::Error) -> String {
    let key = printable(key, 500);
    format!("the ledger's record {key} cannot be read ({error}); a newer release may have written it")
}

impl Book {
    /// `None` where the config turns the ledger off.
    pub async fn read(cluster: &ManagedCluster) -> ClusterResult<Option<Self>> {
        Ok(cluster.line()?.read_ledger().await?.map(Self::of))
    }

    fn of(records: Vec<LedgerRecord>) -> Self {
        let mut book = Self::default();
        for record in records {
            if let Some(instance) = record.key.strip_prefix(CLAIM) {
                let who = match serde_json::from_str::<ClaimRecord>(&record.value) {
                    Ok(claim) => format!("{}, since {}", claim.holder, claim.since.format("%F %T UTC")),
                    Err(_) => format!("instance {instance}"),
                };
                book.claims.push((instance.to_owned(), printable(&who, 500)));
            } else if let Some(instance) = record.key.strip_prefix(OUSTED) {
                book.ousted.insert(instance.to_owned(), printable(&record.value, 500));
            } else if record.key.starts_with(LEASE) {
                book.leases.insert(record.key, record.value);
            } else if record.key.starts_with(OVERRIDE) {
                match serde_json::from_str(&record.value) {
                    Ok(record) => book.add_override(record),
                    Err(error) => book.unreadable_override = Some(unreadable(&record.key, &error)),
                }
            }
        }
        let (owner, holder) = book.claims.first().cloned().unwrap_or_default();
        for (key, value) in book.leases.clone() {
            let Ok(lease) = serde_json::from_str(&value) else { continue };
            let (owner, holder) = (owner.clone(), holder.clone());
            book.add_override(OverrideRecord {
                owner,
                holder,
                lease,
                amended: false,
                claimed_key: Some(key),
            });
        }
        book
    }

    /// The first record of a quota stands.
    fn add_override(&mut self, record: OverrideRecord) {
        if record.is_valid() {
            let claimed_key = record.claimed_key.clone();
            let record = OverrideRecord { holder: printable(&record.holder, 500), ..record };
            self.overrides.entry(record.lease.setting.clone()).or_insert(record).claimed_key = claimed_key;
        }
    }

    /// Who holds the cluster, if that is not `instance`.
    pub fn other_holder(&self, instance: &str) -> Option<&str> {
        self.claims.first().filter(|(first, _)| first != instance).map(|(_, who)| who.as_str())
    }

    /// The instance that holds the cluster.
    pub fn holder(&self) -> Option<&str> {
        self.claims.first().map(|(instance, _)| instance.as_str())
    }

    pub fn leases(&self) -> HostResult<Vec<Lease>> {
        let parse = |(key, value): (&String, &String)| {
            serde_json::from_str(value)
                .map_err(|error| HostError::new(ErrorCode::Invalid, unreadable(key, &error)))
        };
        self.leases.iter().map(parse).collect()
    }
}

fn key(lease: &Lease) -> String {
    format!("{LEASE}{}", serde_json::json!(lease.setting))
}

/// Without what changes between a lease's values, so that it is written once for each.
pub(super) fn entry(lease: &Lease) -> (String, Option<String>) {
    let lease = Lease { confirmed: false, released: false, ..lease.clone() };
    (key(&lease), Some(serde_json::json!(lease).to_string()))
}

impl Leases<'_> {
    fn holds(&self, book: &Book) -> bool {
        book.holder() == Some(&self.runner.identity.instance())
    }

    fn own_claim(&self) -> (String, Option<String>) {
        let claim = ClaimRecord { holder: self.runner.parts.holder.clone(), since: self.runner.now() };
        (format!("{CLAIM}{}", self.runner.identity.instance()), Some(serde_json::json!(claim).to_string()))
    }

    /// Something is moving, or is leased under the claim.
    fn needs_claim(&self) -> bool {
        self.table().any(|lease| !is_quota(lease)) || self.state.mover.holder().is_some()
    }

    pub(super) async fn remember(&self, claim: Claim) -> HostResult<()> {
        self.state
            .record
            .update(&*self.runner.journal, |record| record.claim = claim)
            .await
            .map_err(unjournaled)
    }

    /// The ledger still needs looking after while it has an override of this Kastellan's.
    async fn forget_claim(&self) -> HostResult<()> {
        if self.table().any(is_quota) { Ok(()) } else { self.remember(Claim::None).await }
    }

    pub(super) fn held_by(&self, who: &str) -> HostError {
        let message = format!(
            "cluster {} is held by another Kastellan ({who}). If that one is gone for good, run \
             `kastellan leases release --all --take-over`",
            self.cluster.name
        );
        HostError::new(ErrorCode::Denied, message)
    }

    /// Succeeds only if this Kastellan holds the cluster, or can take it because none does.
    pub async fn claim(&self) -> HostResult<()> {
        let Some(mut book) = Book::read(self.cluster).await? else { return Ok(()) };
        self.accept_ousting(&book).await?;
        if book.claims.is_empty() {
            self.remember(Claim::Written).await?;
            self.table().set_ledger_behind(true);
            self.state.wake.notify_one();
            self.write_ledger(&[self.own_claim()]).await?;
            book = Book::read(self.cluster).await?.unwrap_or_default();
            if !self.holds(&book) {
                self.write_ledger(&[(self.own_claim().0, None)]).await?;
            }
        }
        match book.other_holder(&self.runner.identity.instance()) {
            Some(who) => Err(self.held_by(who)),
            None if self.holds(&book) => Ok(()),
            None => Err(HostError::new(ErrorCode::Busy, "another Kastellan is taking the cluster over")),
        }
    }

    pub async fn refuse_if_held(&self) -> HostResult<()> {
        let book = Book::read(self.cluster).await?.unwrap_or_default();
        book.other_holder(&self.runner.identity.instance()).map_or(Ok(()), |who| Err(self.held_by(who)))
    }

    /// A ledger that cannot be read stops nothing, but one that shows a takeover does.
    pub async fn check_claim(&self) -> HostResult<()> {
        self.read_own_claim().await.map(drop)
    }

    /// The ledger, if it may hold something of this Kastellan's and can be read.
    pub(super) async fn read_own_claim(&self) -> HostResult<Option<Book>> {
        if !self.state.is_claimed() {
            return Ok(None);
        }
        let Ok(Some(book)) = Book::read(self.cluster).await else { return Ok(None) };
        self.accept_ousting(&book).await.map(|()| Some(book))
    }

    /// Someone may have deleted the ledger's topic, or its records.
    pub(super) async fn rewrite_if_lost(&self, book: Option<Book>) -> HostResult<()> {
        let Some(book) = book.filter(|_| self.state.is_claimed()) else { return Ok(()) };
        let is_missing = |lease: &Lease| match is_quota(lease) {
            true => !book.overrides.contains_key(&lease.setting),
            false => !book.leases.contains_key(&key(lease)),
        };
        if self.table().any(is_missing) {
            self.table().set_ledger_behind(true);
        }
        if book.claims.is_empty() && self.needs_claim() { self.claim().await } else { Ok(()) }
    }

    /// The Kastellan that took over has inherited the claim's leases, so this one forgets them, and its moves.
    pub(super) async fn accept_ousting(&self, book: &Book) -> HostResult<()> {
        let instance = self.runner.identity.instance();
        let Some(who) = book.ousted.get(&instance) else { return Ok(()) };
        let message = format!("cluster {} was taken over by another Kastellan ({who})", self.cluster.name);
        let leases = self.table().select(|lease| !is_quota(lease));
        let mut affected = !leases.is_empty();
        for run in self.runner.runs.on(self.cluster) {
            if run.has_turn() || run.flights.is_copying() || leases.iter().any(|it| it.run == Some(run.id)) {
                let error = RunError { kind: FailureKind::Denied, message: message.clone() };
                runs::fail(self.runner, &run, error, Vec::new()).await.map_err(unjournaled)?;
                moves::disown(self, &run).await?;
                moves::end_turn(self.runner, &run);
                affected = true;
            }
        }
        self.commit(None, leases.iter().map(|lease| self.state.drop_lease(lease)).collect()).await?;
        self.write_ledger(&[(format!("{OUSTED}{instance}"), None)]).await?;
        self.forget_claim().await?;
        if affected { Err(HostError::new(ErrorCode::Denied, message)) } else { Ok(()) }
    }

    /// What takes the cluster from the chosen instances. Word of it goes first, so that the old holder never finds
    /// the cluster merely free.
    pub(super) fn ousting_records(
        &self,
        book: &Book,
        chosen: impl Fn(&str) -> bool,
    ) -> Vec<(String, Option<String>)> {
        let (own, who) = (self.runner.identity.instance(), Some(self.runner.parts.holder.clone()));
        let others =
            || book.claims.iter().map(|(instance, _)| instance).filter(|it| **it != own && chosen(it));
        let told = others().map(|instance| (format!("{OUSTED}{instance}"), who.clone()));
        let claim = (!self.holds(book)).then(|| self.own_claim());
        told.chain(claim).chain(others().map(|instance| (format!("{CLAIM}{instance}"), None))).collect()
    }

    /// Writes leases to the ledger before their values are sent.
    pub async fn announce(&self, leases: Vec<&Lease>) -> ClusterResult<()> {
        if !self.cluster.line()?.has_ledger() {
            return Ok(());
        }
        let record = |it| if is_quota(it) { self.override_record(it).entry() } else { entry(it) };
        self.write_ledger(&leases.into_iter().map(record).collect::<Vec<_>>()).await
    }

    /// Brings the ledger up to date, and gives the cluster up once nothing is moving, or leased under the claim.
    pub async fn publish(&self) -> HostResult<()> {
        let (behind, idle) = (self.state.must_publish(), !self.needs_claim());
        let Some(book) = (if behind { Book::read(self.cluster).await? } else { None }) else {
            self.table().set_ledger_behind(false);
            return Ok(());
        };
        self.accept_ousting(&book).await?;
        let holding = self.holds(&book);
        self.follow_ledger(&book).await?;
        let mut records = self.override_updates(&book);
        if holding {
            let own: BTreeMap<_, _> = self.table().select(|it| !is_quota(it)).iter().map(entry).collect();
            records.extend(
                book.leases.keys().filter(|&key| !own.contains_key(key)).map(|key| (key.clone(), None)),
            );
            records.extend(own.into_iter().filter(|(key, value)| book.leases.get(key) != value.as_ref()));
        }
        if idle || !holding {
            records.push((self.own_claim().0, None));
        }
        self.write_ledger(&records).await?;
        // A claim that is still needed and has been lost is written again by the next pass.
        if idle || book.other_holder(&self.runner.identity.instance()).is_some() {
            self.forget_claim().await?;
        }
        self.table().set_ledger_behind(false);
        Ok(())
    }
}
