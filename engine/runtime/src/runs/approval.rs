//! Approval, which needs nothing from the policy: its step is abandoned at its first action, a dry run from
//! the saved state shows what it would do, and only those changes are then allowed.

use std::collections::BTreeSet;
use std::sync::Arc;

use kastellan_model::host::{HostResult, Level};
use kastellan_model::{Cluster, Metadata, Scope, TopicName};
use kastellan_records::{Action, ActionKind, NoticeKind, Part, RunStatus, StoreResult, Target};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ActiveRun, json_part, read_part};
use crate::actions::{Intent, unjournaled};
use crate::simulation::irreversible;
use crate::{EngineError, EngineResult, Runner};

/// The changes that a run's view lists; its counts and its table of brokers cover all of them.
const CHANGES_SHOWN: usize = 10_000;

/// What an approval allows: a target, the value that it may be given, and the id of its topic. The id is empty if
/// there is none, and absent in an approval that was stored without one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Change(ActionKind, Target, String, #[serde(default)] Option<Arc<str>>);

impl Change {
    /// `None` for what is free: rates and undoing.
    fn of(kind: ActionKind, target: &Target, after: &Value, topics: &Metadata) -> Option<Self> {
        let topic_id = || topics.topic(target.topic()?)?.id.clone();
        (!is_free(kind))
            .then(|| Self(kind, target.clone(), after.to_string(), Some(topic_id().unwrap_or_default())))
    }

    /// Whoever approves a move approves the election of its first replica, which a dry run may not need.
    fn implied_election(action: &Action, topics: &Metadata) -> Option<Self> {
        let leader = action.after.get(0).filter(|_| action.kind == ActionKind::Reassign)?;
        Self::of(ActionKind::Elect, &action.target, leader, topics)
    }
}

fn is_free(kind: ActionKind) -> bool {
    matches!(kind, ActionKind::Throttle | ActionKind::Cancel)
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Changes(BTreeSet<Change>);

impl Changes {
    /// The offset up to which a log's records may be deleted.
    pub fn offset(&self, log: &Target) -> Option<i64> {
        let first = Change(ActionKind::Retention, log.clone(), String::new(), None);
        let own = self.0.range(first..).take_while(|it| it.0 == ActionKind::Retention && it.1 == *log);
        own.filter_map(|it| it.2.parse().ok()).max()
    }

    fn allow(&self, intent: &Intent, topics: &Metadata) -> bool {
        if matches!(intent.target, Target::Log { .. }) {
            return intent.after.as_i64() <= self.offset(&intent.target);
        }
        Change::of(intent.kind, &intent.target, &intent.after, topics)
            .is_none_or(|it| self.0.contains(&it) || self.0.contains(&Change(it.0, it.1, it.2, None)))
    }
}

fn topics_of<'a>(targets: impl Iterator<Item = &'a Target>) -> Vec<TopicName> {
    targets.filter_map(Target::topic).collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

impl Runner {
    /// The intents that no approval covers, or `None` if the run may go ahead with all of them.
    pub(crate) async fn unapproved(
        &self,
        run: &ActiveRun,
        intents: &[Intent],
    ) -> HostResult<Option<Vec<Intent>>> {
        let Some(approved) = self.approved_so_far(run).await.map_err(unjournaled)? else {
            return Ok(run.spec.needs_approval.then(|| intents.to_vec()));
        };
        let names = topics_of(intents.iter().map(|intent| &intent.target));
        let topics = if names.is_empty() {
            Metadata::default()
        } else {
            run.cluster.metadata(Scope::Topics(&names)).await?
        };
        let missing: Vec<Intent> =
            intents.iter().filter(|it| !approved.allow(it, &topics)).cloned().collect();
        Ok((!missing.is_empty()).then_some(missing))
    }

    /// `None` if the run needs no approval, or has had none yet.
    pub(crate) async fn approved_so_far(&self, run: &ActiveRun) -> StoreResult<Option<Arc<Changes>>> {
        if !run.spec.needs_approval || run.status().approval.given_at.is_none() {
            return Ok(None);
        }
        if let Some(approved) = &run.memory().approved {
            return Ok(Some(approved.clone()));
        }
        let approved: Arc<Changes> =
            read_part(&*self.journal, run.id, Part::Approved).await?.unwrap_or_default();
        Ok(Some(run.memory().approved.insert(approved).clone()))
    }

    pub(super) async fn ask_approval(
        self: &Arc<Self>,
        run: &Arc<ActiveRun>,
        attempted: Vec<Intent>,
    ) -> HostResult<()> {
        let Some(foreseen) = self.foresee(run).await? else { return Ok(()) };
        let mut preview = foreseen.preview;
        let mut changes = foreseen.actions;
        changes.retain(|action| !is_free(action.kind));
        // The topics' ids are those of the cluster that the approver is shown.
        let names =
            topics_of(changes.iter().map(|it| &it.target).chain(attempted.iter().map(|it| &it.target)));
        let topics = foreseen.simulation.cluster().metadata(Scope::Topics(&names)).await?;
        let change = |action: &Action| Change::of(action.kind, &action.target, &action.after, &topics);
        let mut proposed = Changes(changes.iter().filter_map(change).collect());
        // The cluster may have changed since the step read it. What the step tried is shown in any case, or the
        // run could ask for ever. A trim stops at the offset that is shown, so any will do.
        for intent in attempted {
            if proposed.offset(&intent.target).is_none() && !proposed.allow(&intent, &topics) {
                let action = intent.into_action(0, self.now(), None);
                *preview.action_counts.entry(action.kind.name().to_owned()).or_default() += 1;
                preview.irreversible.extend(irreversible(&action));
                proposed.0.extend(change(&action));
                changes.insert(0, action);
            }
        }
        proposed.0.extend(changes.iter().filter_map(|action| Change::implied_election(action, &topics)));
        let message =
            format!("run {} of {} awaits approval of {} changes", run.id, run.spec.policy, changes.len());
        changes.truncate(CHANGES_SHOWN);
        changes.iter_mut().for_each(|action| action.outcome = kastellan_records::ActionOutcome::Simulated);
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
        let mut approved: Changes =
            read_part(&*self.journal, run.id, Part::Proposed).await?.unwrap_or_default();
        approved.0.extend(self.approved_so_far(run).await?.iter().flat_map(|earlier| earlier.0.clone()));
        let writes = vec![json_part(run.id, Part::Approved, &approved)];
        let give = |status: &mut RunStatus| {
            // Not if another approval has come between, after which the run may be asking for something else.
            let same_question = status.approval == asked.approval;
            if same_question {
                run.note(self.now(), Level::Info, format!("approved by {by}"));
                run.memory().approved = None;
            }
            status.approval = kastellan_records::Approval {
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
