//! Approval, which needs nothing from the policy: its step is abandoned at its first action, a dry run from
//! the saved state shows what it would do, and only those changes are then allowed.

use std::collections::BTreeSet;
use std::sync::Arc;

use kastellan_model::host::{HostResult, Level};
use kastellan_store::{Action, ActionKind, NoticeKind, Part, RunStatus, StoreResult, Target};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ActiveRun, json_part, read_part};
use crate::actions::{Intent, unjournaled};
use crate::{EngineError, EngineResult, Runner};

/// The changes that a run's view lists; its counts and its table of brokers cover all of them.
const CHANGES_SHOWN: usize = 10_000;

/// What an approval allows: a target, and the value that it may be given.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Change(ActionKind, Target, String);

impl Change {
    /// `None` for what is free: rates and undoing.
    fn of(kind: ActionKind, target: &Target, after: &Value) -> Option<Self> {
        let free = matches!(kind, ActionKind::Throttle | ActionKind::Cancel);
        (!free).then(|| Self(kind, target.clone(), after.to_string()))
    }

    /// Whoever approves a move approves the election of its first replica, which a dry run may not need.
    fn implied_election(action: &Action) -> Option<Self> {
        let leader = action.after.get(0).filter(|_| action.kind == ActionKind::Reassign)?;
        Self::of(ActionKind::Elect, &action.target, leader)
    }
}

impl Runner {
    /// The intents that no approval covers, or `None` if the run may go ahead with all of them.
    pub(crate) async fn unapproved(
        &self,
        run: &ActiveRun,
        intents: &[Intent],
    ) -> StoreResult<Option<Vec<Intent>>> {
        if !run.spec.needs_approval {
            return Ok(None);
        }
        if run.status().approval.given_at.is_none() {
            return Ok(Some(intents.to_vec()));
        }
        let approved = self.approved(run).await?;
        let covered =
            |it: &&Intent| Change::of(it.kind, &it.target, &it.after).is_none_or(|it| approved.contains(&it));
        let missing: Vec<Intent> = intents.iter().filter(|intent| !covered(intent)).cloned().collect();
        Ok((!missing.is_empty()).then_some(missing))
    }

    async fn approved(&self, run: &ActiveRun) -> StoreResult<Arc<BTreeSet<Change>>> {
        if let Some(approved) = &run.memory().approved {
            return Ok(approved.clone());
        }
        let approved: Arc<BTreeSet<Change>> =
            read_part(&*self.journal, run.id, Part::Approved).await?.unwrap_or_default();
        Ok(run.memory().approved.insert(approved).clone())
    }

    pub(super) async fn ask_approval(
        self: &Arc<Self>,
        run: &Arc<ActiveRun>,
        attempted: Vec<Intent>,
    ) -> HostResult<()> {
        let Some(foreseen) = self.foresee(run).await? else { return Ok(()) };
        let mut preview = foreseen.preview;
        let mut changes = foreseen.actions;
        changes.retain(|action| Change::of(action.kind, &action.target, &action.after).is_some());
        let mut proposed: BTreeSet<Change> = changes
            .iter()
            .filter_map(|action| Change::of(action.kind, &action.target, &action.after))
            .collect();
        // The cluster may have changed since the step read it. What the step tried is shown in any case, or the
        // run could ask for ever.
        for intent in attempted {
            if Change::of(intent.kind, &intent.target, &intent.after)
                .is_some_and(|change| proposed.insert(change))
            {
                *preview.action_counts.entry(intent.kind.name().to_owned()).or_default() += 1;
                changes.insert(0, intent.into_action(0, self.now(), None));
            }
        }
        proposed.extend(changes.iter().filter_map(Change::implied_election));
        let message =
            format!("run {} of {} awaits approval of {} changes", run.id, run.spec.policy, changes.len());
        changes.truncate(CHANGES_SHOWN);
        changes.iter_mut().for_each(|action| action.outcome = kastellan_store::ActionOutcome::Simulated);
        (preview.changes, preview.error) = (changes, foreseen.error);
        run.note(self.now(), Level::Info, message.clone());
        let writes = vec![
            json_part(run.id, Part::Preview, &preview),
            json_part(run.id, Part::Proposed, &proposed),
            self.notice(run, NoticeKind::Approval, message),
        ];
        let wait = |status: &mut RunStatus| {
            (status.approval.awaited, status.next_step_at, status.reason) = (true, None, None);
            status.ending.is_none()
        };
        run.update_if(self, writes, wait).await.map(drop).map_err(unjournaled)
    }

    pub(crate) async fn approve(&self, run: &ActiveRun, by: &str) -> EngineResult<()> {
        let asked = run.status();
        let not_awaited = || {
            EngineError::Conflict(format!("run {} is {}, and awaits no approval", run.id, run.status().state))
        };
        if !asked.approval.awaited {
            return Err(not_awaited());
        }
        if run.spec.second_person && run.spec.requested_by.as_deref() == Some(by) {
            return Err(EngineError::Forbidden(format!(
                "{by} asked for run {}, so someone else must approve it",
                run.id
            )));
        }
        let mut approved: BTreeSet<Change> =
            read_part(&*self.journal, run.id, Part::Proposed).await?.unwrap_or_default();
        approved.extend(self.approved(run).await?.iter().cloned());
        let writes = vec![json_part(run.id, Part::Approved, &approved)];
        let give = |status: &mut RunStatus| {
            // Not if another approval has come between, after which the run may be asking for something else.
            let same_question = status.approval == asked.approval;
            if same_question {
                run.note(self.now(), Level::Info, format!("approved by {by}"));
                run.memory().approved = None;
            }
            status.approval = kastellan_store::Approval {
                awaited: false,
                given_by: Some(by.to_owned()),
                given_at: Some(self.now()),
            };
            same_question
        };
        if !run.update_if(self, writes, give).await? {
            return Err(not_awaited());
        }
        run.nudge();
        Ok(())
    }
}
