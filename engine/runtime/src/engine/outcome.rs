//! What an ended run has done. It is read from the journal, since a cancelled or crashed policy reports nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kastellan_config::builtin;
use kastellan_input::Bytes;
use kastellan_input::text::count;
use kastellan_model::BrokerId;
use kastellan_records::{
    Action, ActionKind, ActionOutcome, Move, MoveState, Run, RunFilter, RunId, RunSpec, Target,
};
use serde::Deserialize;
use serde_json::Value;

use super::{Engine, retry};
use crate::changes::leaders::Way;
use crate::clusters::ManagedCluster;
use crate::text::some_of;
use crate::{EngineError, EngineResult, Offer, RunOutcome, RunSummary, changes, rollback};

const PAGE: u32 = 10_000;
/// Followers are looked for among this many of a policy's latest runs on the cluster.
const RUNS_SEARCHED: u32 = 200;

#[derive(Default)]
struct Tally {
    moves_done: u64,
    moves_cancelled: u64,
    moves_lost: u64,
    bytes: u64,
    has_unknown_sizes: bool,
    others: BTreeMap<(&'static str, &'static str), u64>,
    losses: BTreeSet<String>,
    unknown: u64,
    /// The brokers that it took leaders from, and gave none back.
    without_leaders: BTreeSet<BrokerId>,
    pending_leases: usize,
    can_revert: bool,
}

impl Tally {
    fn add_move(&mut self, one: &Move) {
        match one.state {
            MoveState::Done => {
                let copies = one.destinations().count() as u64 + u64::from(one.between_dirs.is_some());
                self.moves_done += 1;
                self.bytes = self.bytes.saturating_add(one.size_bytes.unwrap_or(0).saturating_mul(copies));
                self.has_unknown_sizes |= copies > 0 && one.size_bytes.is_none();
            }
            MoveState::Cancelled => self.moves_cancelled += 1,
            _ => self.moves_lost += 1,
        }
    }

    fn add_action(&mut self, action: &Action) {
        self.unknown += u64::from(matches!(action.outcome, ActionOutcome::Unknown | ActionOutcome::Pending));
        if action.outcome != ActionOutcome::Applied {
            return;
        }
        if let Some(change) = changes::read(action) {
            self.can_revert |= change.is_revertible();
            self.losses.extend(change.loss());
        }
        if let (ActionKind::Leaders, Target::Broker(broker)) = (action.kind, &action.target) {
            match Way::deserialize(&action.after).ok() {
                Some(Way::Away) => drop(self.without_leaders.insert(*broker)),
                Some(Way::Back) => drop(self.without_leaders.remove(broker)),
                _ => {}
            }
        }
        let phrase = match action.kind {
            ActionKind::QuotaOverride => ("set", "quota override"),
            _ if action.leased => return,
            ActionKind::Elect => ("elected", "leader"),
            ActionKind::Cordon => ("changed", "cordon"),
            ActionKind::Config => ("changed", "config"),
            ActionKind::Retention => ("trimmed", "partition"),
            ActionKind::Quota => ("changed", "quota"),
            ActionKind::Unregister => ("unregistered", "broker"),
            ActionKind::Hook => ("made", "hook call"),
            ActionKind::Voter => ("changed", "voter"),
            ActionKind::Finalize => ("finalized", "upgrade"),
            // Moves and leaders are counted by how they ended, and the rest leaves nothing behind.
            ActionKind::Reassign
            | ActionKind::LogDir
            | ActionKind::Cancel
            | ActionKind::Leaders
            | ActionKind::Throttle
            | ActionKind::Probe
            | ActionKind::Approval => return,
        };
        *self.others.entry(phrase).or_default() += 1;
    }

    fn has_changed(&self) -> bool {
        self.moves_done + self.moves_lost + self.unknown > 0
            || !self.others.is_empty()
            || !self.without_leaders.is_empty()
    }

    fn sentences(&self) -> Vec<String> {
        let Self { moves_done, moves_cancelled, moves_lost, unknown, .. } = *self;
        let copied = match (self.bytes, self.has_unknown_sizes) {
            (0, _) => String::new(),
            (bytes, true) => format!(", which copied at least {}", Bytes(bytes)),
            (bytes, false) => format!(", which copied {}", Bytes(bytes)),
        };
        let others =
            self.others.iter().map(|((verb, noun), &times)| format!("It {verb} {}.", count(times, noun)));
        let if_any = |amount: u64, sentence: String| (amount > 0).then_some(sentence);
        let first = [
            if_any(moves_done, format!("It finished {}{copied}.", count(moves_done, "move"))),
            if_any(
                moves_cancelled,
                format!(
                    "It cancelled {}, which left the replicas where they were.",
                    count(moves_cancelled, "move")
                ),
            ),
            if_any(
                moves_lost,
                format!("It lost track of {}, which may have finished.", count(moves_lost, "move")),
            ),
        ];
        let last = [
            if_any(unknown, format!("{} may or may not have been applied.", count(unknown, "change"))),
            (!self.losses.is_empty()).then(|| format!("This cannot be undone: {}.", some_of(&self.losses))),
            (!self.without_leaders.is_empty()).then(|| {
                let brokers = some_of(&self.without_leaders);
                format!("Broker {brokers} did not get its leaders back; electing the preferred leaders does that.")
            }),
            (self.pending_leases > 0).then(|| {
                let leases = count(self.pending_leases, "temporary change");
                format!("Kastellan could not yet undo {leases}, such as a throttle on a dead broker, and keeps trying.")
            }),
            (!self.has_changed() && self.pending_leases == 0).then(|| "It left the cluster as it was.".to_owned()),
        ];
        first.into_iter().flatten().chain(others).chain(last.into_iter().flatten()).collect()
    }
}

/// By its policy's last count.
fn share_done(progress: &Value, has_moves: bool) -> Option<String> {
    let (done, total) = (progress["done"].as_u64()?, progress["total"].as_u64()?);
    (done < total).then(|| match has_moves {
        // Moves can finish after the policy's last step, so the journal counts those.
        true => format!("Its plan had {} to change.", count(total, "partition")),
        false => format!("It had done {done} of {total}."),
    })
}

impl Engine {
    /// Its offers are for anyone: whether a caller may take them is not judged here.
    pub async fn outcome(&self, run: &Run) -> EngineResult<RunOutcome> {
        let Run { id, spec, status } = run;
        if !status.state.is_final() {
            return Err(EngineError::Conflict(format!("run {id} has not ended: it is {}", status.state)));
        }
        let label = status.error.as_ref().map(|error| error.kind.to_string());
        let (retry, followed_by) = (
            retry::obstacle(run).is_none().then(Offer::default),
            self.followers(retry::predecessor(run), spec).await?,
        );
        if spec.dry_run {
            return Ok(RunOutcome { label, retry, followed_by, ..RunOutcome::default() });
        }
        let tally = self.tally(run).await?;
        let has_moves = tally.moves_done + tally.moves_cancelled + tally.moves_lost > 0;
        let share = RunSummary::from(run).progress.and_then(|progress| share_done(&progress, has_moves));
        Ok(RunOutcome {
            label,
            done: share.into_iter().chain(tally.sentences()).collect(),
            has_changed: tally.has_changed(),
            retry,
            rollback: (tally.can_revert || tally.moves_done + tally.moves_lost > 0).then(Offer::default),
            followed_by,
        })
    }

    async fn tally(&self, run: &Run) -> EngineResult<Tally> {
        let pending = |cluster: Arc<ManagedCluster>| {
            cluster.state().leases.select(|lease| lease.run == Some(run.id) && lease.released).len()
        };
        let pending_leases = self.find(Some(&run.spec.cluster)).map_or(0, pending);
        let (mut tally, mut after) = (Tally { pending_leases, ..Tally::default() }, 0);
        while let moves @ [.., last] = &self.store().moves(run.id, after, PAGE).await?[..] {
            moves.iter().for_each(|one| tally.add_move(one));
            after = last.seq;
        }
        after = 0;
        while let actions @ [.., last] = &self.store().actions(run.id, after, PAGE).await?[..] {
            actions.iter().for_each(|action| tally.add_action(action));
            after = last.seq;
        }
        Ok(tally)
    }

    /// The real runs that retry run `id` or roll it back.
    pub(super) async fn followers(&self, id: RunId, spec: &RunSpec) -> EngineResult<Vec<RunSummary>> {
        let mut followers = BTreeMap::new();
        for policy in BTreeSet::from([&*spec.policy, &*builtin::rollback().policy, rollback::NAME]) {
            let (cluster, policy) = (Some(spec.cluster.clone()), Some(policy.to_owned()));
            let runs = self
                .store()
                .runs(&RunFilter { cluster, policy, ..RunFilter::default() }, RUNS_SEARCHED)
                .await?;
            let follows =
                |it: &&Run| !it.spec.dry_run && [it.spec.retry_of, it.spec.rollback_of].contains(&Some(id));
            followers.extend(runs.iter().filter(follows).map(|it| (it.id, it.into())));
        }
        Ok(followers.into_values().collect())
    }
}
