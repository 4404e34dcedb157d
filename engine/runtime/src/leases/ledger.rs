//! The ledger: who holds a cluster and what is leased, kept in the cluster itself.
//!
//! Each Kastellan writes its claim under a key of its own, and the earliest claim that still stands holds the
//! cluster. Compaction keeps that order, so of two that start together exactly one wins. Quota overrides are no
//! part of the claim.

use std::collections::BTreeMap;

use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{ClusterResult, Ledger, Timestamp};
use kastellan_records::{Claim, FailureKind, Lease, RunError};
use serde::{Deserialize, Serialize};

use super::is_quota;
use super::shared::{OVERRIDE, OverrideRecord, Overrides};
use crate::actions::{Acting, unjournaled};
use crate::text::printable;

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
    pub async fn read(ledger: &dyn Ledger) -> ClusterResult<Self> {
        let mut book = Self::default();
        for record in ledger.read().await? {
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
        Ok(book)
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

    fn is_held_by(&self, instance: &str) -> bool {
        self.claims.first().is_some_and(|(first, _)| first == instance)
    }

    pub fn leases(&self) -> HostResult<Vec<Lease>> {
        let parse = |(key, value): (&String, &String)| {
            serde_json::from_str(value)
                .map_err(|error| HostError::new(ErrorCode::Invalid, unreadable(key, &error)))
        };
        self.leases.iter().map(parse).collect()
    }
}

/// Without what changes between a lease's values, so that it is written once for each.
fn entry(lease: &Lease) -> (String, Option<String>) {
    let lease = Lease { confirmed: false, released: false, ..lease.clone() };
    (format!("{LEASE}{}", serde_json::json!(lease.setting)), Some(serde_json::json!(lease).to_string()))
}

impl Acting<'_> {
    fn own_claim(&self) -> (String, Option<String>) {
        let claim = ClaimRecord { holder: self.runner.parts.holder.clone(), since: self.runner.now() };
        (format!("{CLAIM}{}", self.runner.instance), Some(serde_json::json!(claim).to_string()))
    }

    pub(super) async fn remember(&self, claim: Claim) -> HostResult<()> {
        self.cluster.update(&*self.runner.journal, |record| record.claim = claim).await.map_err(unjournaled)
    }

    /// The ledger still needs looking after while it has an override of this Kastellan's.
    async fn forget_claim(&self) -> HostResult<()> {
        if self.cluster.leases(is_quota).is_empty() { self.remember(Claim::None).await } else { Ok(()) }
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
        let Some(ledger) = self.cluster.ledger() else { return Ok(()) };
        let me = &self.runner.instance;
        let mut book = Book::read(&*ledger).await?;
        self.heed_ousting(&*ledger, &book).await?;
        if book.claims.is_empty() {
            self.remember(Claim::Written).await?;
            self.cluster.state().ledger_behind = true;
            self.cluster.wake.notify_one();
            ledger.write(&[self.own_claim()]).await?;
            book = Book::read(&*ledger).await?;
            if !book.is_held_by(me) {
                ledger.write(&[(self.own_claim().0, None)]).await?;
            }
        }
        match book.other_holder(me) {
            Some(who) => Err(self.held_by(who)),
            None if book.is_held_by(me) => Ok(()),
            None => Err(HostError::new(ErrorCode::Busy, "another Kastellan is taking the cluster over")),
        }
    }

    pub async fn refuse_if_held(&self) -> HostResult<()> {
        let Some(ledger) = self.cluster.ledger() else { return Ok(()) };
        let book = Book::read(&*ledger).await?;
        book.other_holder(&self.runner.instance).map_or(Ok(()), |who| Err(self.held_by(who)))
    }

    /// Before undoing: a ledger that cannot be read stops nothing, but one that shows a takeover does.
    pub async fn check_claim(&self) -> HostResult<()> {
        let claimed = self.cluster.state().record.claim == Claim::Written;
        let Some(ledger) = self.cluster.ledger().filter(|_| claimed) else { return Ok(()) };
        match Book::read(&*ledger).await {
            Ok(book) => self.heed_ousting(&*ledger, &book).await,
            Err(_) => Ok(()),
        }
    }

    /// The Kastellan that took over has inherited the claim's leases, so this one forgets them, and its moves.
    async fn heed_ousting(&self, ledger: &dyn Ledger, book: &Book) -> HostResult<()> {
        let Some(who) = book.ousted.get(&self.runner.instance) else { return Ok(()) };
        let message = format!("cluster {} was taken over by another Kastellan ({who})", self.cluster.name);
        let leases = self.cluster.leases(|lease| !is_quota(lease));
        let mut affected = !leases.is_empty();
        for run in self.runner.active_runs().iter().filter(|run| run.cluster.name == self.cluster.name) {
            if run.has_turn() || run.is_copying() || leases.iter().any(|lease| lease.run == Some(run.id)) {
                let error = RunError { kind: FailureKind::Denied, message: message.clone() };
                self.runner.fail(run, error, Vec::new()).await.map_err(unjournaled)?;
                self.disown_moves(run).await?;
                affected = true;
            }
        }
        self.cluster.state().mover = None;
        self.commit(None, leases.iter().map(|lease| self.cluster.drop_lease(lease)).collect()).await?;
        ledger.write(&[(format!("{OUSTED}{}", self.runner.instance), None)]).await?;
        self.forget_claim().await?;
        if affected { Err(HostError::new(ErrorCode::Denied, message)) } else { Ok(()) }
    }

    /// Writes leases to the ledger before their values are sent.
    pub(super) async fn announce<'a>(&self, leases: impl Iterator<Item = &'a Lease>) -> ClusterResult<()> {
        let Some(ledger) = self.cluster.ledger() else { return Ok(()) };
        let record = |it| if is_quota(it) { self.runner.override_record(it).entry() } else { entry(it) };
        let records: Vec<_> = leases.map(record).collect();
        if records.is_empty() { Ok(()) } else { ledger.write(&records).await }
    }

    /// Brings the ledger up to date, and gives the cluster up once nothing is moving, or leased under the claim.
    pub async fn publish(&self) -> HostResult<()> {
        let (behind, idle) = {
            let state = self.cluster.state();
            (
                state.ledger_behind && state.record.claim == Claim::Written,
                state.leases.values().all(is_quota) && state.mover.is_none(),
            )
        };
        let Some(ledger) = self.cluster.ledger().filter(|_| behind) else {
            self.cluster.state().ledger_behind = false;
            return Ok(());
        };
        let book = Book::read(&*ledger).await?;
        self.heed_ousting(&*ledger, &book).await?;
        let holding = book.is_held_by(&self.runner.instance);
        self.follow_ledger(&*ledger, &book).await?;
        let mut records = self.override_updates(&book);
        if holding {
            let own: BTreeMap<_, _> =
                self.cluster.leases(|lease| !is_quota(lease)).iter().map(entry).collect();
            records.extend(
                book.leases.keys().filter(|&key| !own.contains_key(key)).map(|key| (key.clone(), None)),
            );
            records.extend(own.into_iter().filter(|(key, value)| book.leases.get(key) != value.as_ref()));
        }
        if idle || !holding {
            records.push((self.own_claim().0, None));
        }
        if !records.is_empty() {
            ledger.write(&records).await?;
        }
        if idle || !holding {
            self.forget_claim().await?;
        }
        self.cluster.state().ledger_behind = false;
        Ok(())
    }

    /// Takes the cluster from whoever holds it, and inherits as released the ledger's leases.
    pub(super) async fn take_over(&self, ledger: &dyn Ledger) -> HostResult<()> {
        let me = &self.runner.instance;
        let book = Book::read(ledger).await?;
        self.heed_ousting(ledger, &book).await.ok();
        book.leases()?;
        // Word of the ousting goes first, so that the old holder never finds the cluster merely free.
        let others = || book.claims.iter().filter(|(instance, _)| instance != me);
        let who = Some(self.runner.parts.holder.clone());
        let mut records: Vec<_> =
            others().map(|(instance, _)| (format!("{OUSTED}{instance}"), who.clone())).collect();
        records.extend((!book.is_held_by(me)).then(|| self.own_claim()));
        self.inherit(&book).await?;
        self.remember(Claim::Written).await?;
        records.extend(others().map(|(instance, _)| (format!("{CLAIM}{instance}"), None)));
        ledger.write(&records).await?;
        // The old holder may have written more in the meantime.
        self.inherit(&Book::read(ledger).await?).await
    }

    /// The ledger is newer than a store that is empty or restored, so its word stands.
    pub(super) async fn inherit(&self, book: &Book) -> HostResult<()> {
        let known: BTreeMap<_, _> = self.cluster.leases(|_| true).iter().map(entry).collect();
        let mut leases = book.leases()?;
        leases.retain(|lease| {
            let (key, value) = entry(lease);
            known.get(&key) != Some(&value)
        });
        let inherit = |lease| self.cluster.save(Lease { run: None, released: true, ..lease });
        self.commit(None, leases.into_iter().map(inherit).collect()).await
    }
}
