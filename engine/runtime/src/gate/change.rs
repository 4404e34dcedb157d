//! What a kind of change must say about itself.

use async_trait::async_trait;
use kastellan_model::host::{HostResult, Refusals};
use kastellan_model::{ClusterResult, Outcomes, Timestamp};
use kastellan_records::{Action, ActionKind, ActionOutcome, Target};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Admitted, Batch, Gate, Need, Sight, Stop, Wire};
use crate::Runner;
use crate::runs::ActiveRun;

/// What a policy, an operator or a rollback asks for. Judging turns it into changes.
#[async_trait]
pub(crate) trait Request: Send + Sync {
    type Change: Change;

    fn needs(&self) -> Vec<Need<'_>>;

    /// Refuses bad arguments. False if there is plainly nothing to do, which is no fault even under a freeze.
    fn check(&self, _run: &ActiveRun) -> HostResult<bool> {
        Ok(true)
    }

    /// Reads the cluster, and applies the guardrails. What would change nothing is left out.
    async fn judge(&mut self, gate: &Gate<'_>, run: &ActiveRun) -> HostResult<Verdict<Self::Change>>;

    /// What must be in place before the changes are sent, such as their throttles.
    async fn prepare(&mut self, _: &Admitted<'_>, _: &mut Verdict<Self::Change>) -> HostResult<()> {
        Ok(())
    }

    /// What follows once their outcomes are marked.
    async fn conclude(&mut self, _: &Gate<'_>, _: &ActiveRun, _: &[Sent<Self::Change>]) -> HostResult<()> {
        Ok(())
    }
}

pub(crate) struct Verdict<C> {
    pub changes: Vec<C>,
    pub refused: Refusals,
}

impl<C> From<Vec<C>> for Verdict<C> {
    fn from(changes: Vec<C>) -> Self {
        Self { changes, refused: Refusals::new() }
    }
}

pub(crate) struct Sent<C> {
    pub change: C,
    pub outcome: ClusterResult<()>,
}

/// One change to a cluster, which is journaled as one action.
#[async_trait]
pub(crate) trait Change: Send + Sync + 'static {
    fn entry(&self) -> Entry;

    /// The change that an action of its kind stands for. It can be looked for, shown and undone, but not sent.
    fn read(action: &Action) -> Option<Self>
    where
        Self: Sized;

    /// Adds the records that must be durable with its intent, whose number is `seq`.
    fn before_send(&mut self, _seq: u64, _: &mut Batch<'_>) {}

    /// One outcome for each change, in their order.
    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes>
    where
        Self: Sized;

    /// Adds the records that go with its outcome.
    fn after_send(&self, _outcome: &ClusterResult<()>, _: &mut Batch<'_>) {}

    /// Whether its action stays pending once it is sent, until whatever follows it marks its end.
    fn outlasts_its_send(&self) -> bool {
        false
    }

    /// Whether the cluster shows it; `None` if that cannot be told.
    async fn is_applied(&self, sight: &Sight<'_>) -> HostResult<Option<bool>>;

    fn consent(&self) -> Consent {
        Consent::Exact
    }

    /// What whoever approves it approves too.
    fn implies(&self) -> Vec<Entry> {
        Vec::new()
    }

    /// Whether a rollback applies its inverse. Not if it has ended by itself, follows from other changes, or cannot
    /// be taken back.
    fn is_revertible(&self) -> bool;

    /// Applies its inverse, if it is revertible.
    async fn revert(&self, _: &Runner, _: &ActiveRun) -> Result<(), Stop> {
        Ok(())
    }

    /// What it destroys for good, in words, whether or not the change itself can be undone.
    fn loss(&self) -> Option<String> {
        None
    }

    /// False for upkeep that would drown the changes that matter in a preview.
    fn is_previewed(&self) -> bool {
        true
    }
}

/// What an approval must have shown, for a change to be made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Consent {
    /// Nothing: it only paces or cancels other changes.
    Free,
    /// The same value, for at least as long.
    Exact,
    /// A number that is at least its own.
    UpTo,
    /// As `Exact`, but when its time has come, and even in a run that needs no other approval.
    Own,
}

/// A change as the journal keeps it.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub kind: ActionKind,
    pub target: Target,
    pub before: Value,
    pub after: Value,
    pub reason: Option<String>,
    pub leased: bool,
    pub lasts_secs: Option<u64>,
}

impl Entry {
    pub fn new(kind: ActionKind, target: Target, before: impl Serialize, after: impl Serialize) -> Self {
        let (before, after) = (json!(before), json!(after));
        Self { kind, target, before, after, reason: None, leased: false, lasts_secs: None }
    }

    pub fn because(self, reason: Option<&str>) -> Self {
        Self { reason: reason.map(str::to_owned), ..self }
    }

    pub fn into_action(self, seq: u64, at: Timestamp) -> Action {
        let Self { kind, target, before, after, reason, leased, lasts_secs } = self;
        let (subject, outcome) = (target.to_string(), ActionOutcome::Pending);
        Action {
            seq,
            at,
            kind,
            subject,
            target,
            before,
            after,
            reason,
            leased,
            lasts_secs,
            outcome,
            error: None,
        }
    }
}
