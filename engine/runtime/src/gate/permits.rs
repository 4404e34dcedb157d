//! What an approval allows, and whether it covers a change.

use std::collections::BTreeSet;
use std::sync::Arc;

use kastellan_config::ApprovalRule;
use kastellan_model::{Metadata, Scope, TopicName};
use kastellan_records::{ActionKind, Part, StoreResult, Target};
use serde::{Deserialize, Serialize};

use super::{Change, Consent, Entry, Stop};
use crate::Runner;
use crate::journal::unjournaled;
use crate::runs::{ActiveRun, read_part};

/// Stored as a list in this order, of which the last two may be missing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Permit(
    ActionKind,
    Target,
    /// The value that the target may be given, as JSON.
    String,
    /// The id of its topic: empty if there is none, and absent if the approval holds for any.
    #[serde(default)]
    Option<Arc<str>>,
    /// For a lease: how many seconds it may last, or 0 if it ends with its run. Absent for a lasting change.
    #[serde(default)]
    Option<u64>,
);

impl Permit {
    fn of(entry: Entry, topics: &Metadata) -> Self {
        let topic_id = entry.target.topic().and_then(|name| topics.topic(name)?.id.clone());
        let term = entry.leased.then(|| entry.lasts_secs.unwrap_or(0));
        Self(entry.kind, entry.target, entry.after.to_string(), Some(topic_id.unwrap_or_default()), term)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Permits(BTreeSet<Permit>);

impl Permits {
    /// `topics` are those of the cluster that the approver is shown.
    pub fn add(&mut self, change: &dyn Change, topics: &Metadata) {
        let entries = std::iter::once(change.entry()).chain(change.implies());
        self.0.extend(entries.map(|entry| Permit::of(entry, topics)));
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    fn on<'a>(&'a self, kind: ActionKind, target: &'a Target) -> impl Iterator<Item = &'a Permit> {
        let first = Permit(kind, target.clone(), String::new(), None, None);
        self.0.range(first..).take_while(move |it| it.0 == kind && it.1 == *target)
    }

    /// For [`Consent::UpTo`]: the highest number that was approved.
    pub fn limit(&self, kind: ActionKind, target: &Target) -> Option<i64> {
        self.on(kind, target).filter_map(|it| it.2.parse().ok()).max()
    }

    pub fn allow(&self, change: &dyn Change, topics: &Metadata) -> bool {
        let Permit(kind, target, value, topic_id, term) = Permit::of(change.entry(), topics);
        match change.consent() {
            Consent::Free => true,
            Consent::UpTo => {
                self.limit(kind, &target).is_some_and(|it| value.parse().is_ok_and(|own: i64| own <= it))
            }
            Consent::Exact | Consent::Own => self.on(kind, &target).any(|it| {
                let long_enough = it.4.is_some() == term.is_some() && it.4 >= term;
                it.2 == value && (it.3.is_none() || it.3 == topic_id) && long_enough
            }),
        }
    }

    pub fn topics_of<'a>(changes: impl Iterator<Item = &'a dyn Change>) -> Vec<TopicName> {
        let topics = changes.filter_map(|change| change.entry().target.topic().cloned());
        topics.collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// `None` if the run needs no approval, or has had none yet.
pub(crate) async fn approved_so_far(runner: &Runner, run: &ActiveRun) -> StoreResult<Option<Arc<Permits>>> {
    if run.approval_rule() != ApprovalRule::None { approvals_given(runner, run).await } else { Ok(None) }
}

/// `None` if it has had none yet.
pub(crate) async fn approvals_given(runner: &Runner, run: &ActiveRun) -> StoreResult<Option<Arc<Permits>>> {
    let Some(given_at) = run.status().approval.given_at else { return Ok(None) };
    if let Some((_, permits)) = run.permits.get().filter(|(at, _)| *at == given_at) {
        return Ok(Some(permits));
    }
    let permits: Arc<Permits> =
        read_part(&*runner.journal, run.id, Part::Approved).await?.unwrap_or_default();
    run.permits.set((given_at, permits.clone()));
    Ok(Some(permits))
}

/// Hands the changes back if the run may make all of them. Until its first approval, it may not even make none.
pub(crate) async fn approved<C: Change>(
    runner: &Runner,
    run: &ActiveRun,
    changes: Vec<C>,
) -> Result<Vec<C>, Stop> {
    let ask = |changes: Vec<C>| Stop::Approval(changes.into_iter().map(|it| Box::new(it) as _).collect());
    let always_asks = changes.iter().any(|change| change.consent() == Consent::Own);
    if run.spec.approved_in_advance || (run.approval_rule() == ApprovalRule::None && !always_asks) {
        return Ok(changes);
    }
    let Some(permits) = approvals_given(runner, run).await.map_err(unjournaled)? else {
        return Err(ask(changes));
    };
    let names = Permits::topics_of(changes.iter().map(|it| it as _));
    let topics = if names.is_empty() {
        Metadata::default()
    } else {
        run.cluster.metadata(Scope::Topics(&names)).await?
    };
    let (allowed, missing): (Vec<C>, Vec<C>) = changes.into_iter().partition(|it| permits.allow(it, &topics));
    if missing.is_empty() { Ok(allowed) } else { Err(ask(missing)) }
}
