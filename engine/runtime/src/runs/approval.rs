//! Approval, which needs nothing from the policy: its step is abandoned at its first action, a dry run from
//! the saved state shows what it would do, and only those changes are then allowed.

use std::sync::Arc;

use kastellan_config::ApprovalRule;
use kastellan_model::host::{HostResult, Level};
use kastellan_model::{Cluster, Scope};
use kastellan_records::{Action, ActionOutcome, Approval, NoticeKind, Part, Phase, RunStatus};

use super::cleanup::notice;
use super::{ActiveRun, dry_run, json_part, read_part};
use crate::gate::{Change, Consent, Permits, approvals_given};
use crate::journal::unjournaled;
use crate::{EngineError, EngineResult, Preview, Runner, changes};

/// The changes that a run's view lists; its counts and its table of brokers cover all of them.
const CHANGES_SHOWN: usize = 10_000;
const COMMENT_BYTES: usize = 2_000;

pub(super) async fn ask(
    runner: &Arc<Runner>,
    run: &Arc<ActiveRun>,
    mut attempted: Vec<Box<dyn Change>>,
) -> HostResult<()> {
    let Some(foreseen) = dry_run::foresee(runner, run).await? else { return Ok(()) };
    let mut preview = foreseen.preview;
    // A run that only cancels or throttles would otherwise be approved unseen.
    let is_free = |change: &dyn Change| change.consent() == Consent::Free;
    let shows_all = foreseen.actions.iter().filter_map(changes::read).all(|it| is_free(&*it));
    let needs_consent = |change: &dyn Change| shows_all || !is_free(change);
    let with_change =
        |action| changes::read(&action).filter(|it| needs_consent(&**it)).map(|it| (action, it));
    let (mut actions, shown): (Vec<_>, Vec<_>) = foreseen.actions.into_iter().filter_map(with_change).unzip();
    attempted.retain(|change| needs_consent(&**change));
    let names = Permits::topics_of(shown.iter().chain(&attempted).map(|it| &**it));
    let topics = foreseen.simulation.cluster().metadata(Scope::Topics(&names)).await?;
    let mut proposed = Permits::default();
    let is_due = |change: &dyn Change| {
        change.consent() != Consent::Own
            || attempted.iter().any(|it| it.entry().target == change.entry().target)
    };
    for (action, change) in actions.iter_mut().zip(&shown) {
        if is_due(&**change) {
            proposed.add(&**change, &topics);
        } else {
            action.reason = Some("asks for an approval of its own".to_owned());
        }
    }
    let question = attempted.iter().find(|it| it.consent() == Consent::Own).map(|it| match it.loss() {
        Some(loss) => format!("approval of a step that cannot be undone, and gives up {loss}"),
        None => format!("approval: {}", it.entry().target),
    });
    // The cluster may have changed since the step read it. What the step tried is shown in any case, or the run
    // could ask for ever. A change that stops at the number that is shown can make do with any.
    for change in attempted {
        let entry = change.entry();
        let bounded =
            change.consent() == Consent::UpTo && proposed.limit(entry.kind, &entry.target).is_some();
        if !bounded && !proposed.allow(&*change, &topics) {
            proposed.add(&*change, &topics);
            let action = entry.into_action(0, runner.now());
            // The removal of another tool's throttle is stored as a lease's is, and unlike that needs consent.
            let is_shown = |it: &Action| {
                (it.kind, &it.target, &it.after) == (action.kind, &action.target, &action.after)
            };
            if !(shows_all && actions.iter().any(is_shown)) {
                preview.count(&*change);
                actions.insert(0, action);
            }
        }
    }
    let awaited = question
        .clone()
        .unwrap_or_else(|| format!("approval of {}", kastellan_input::text::count(actions.len(), "change")));
    let message = format!("run {} of {} awaits {awaited}", run.id, run.spec.policy);
    actions.truncate(CHANGES_SHOWN);
    actions.iter_mut().for_each(|action| action.outcome = ActionOutcome::Simulated);
    (preview.changes, preview.error) = (actions, foreseen.error);
    run.note(runner.now(), Level::Info, message.clone());
    let writes = vec![
        json_part(run.id, Part::Preview, &preview),
        json_part(run.id, Part::Proposed, &proposed),
        notice(runner, run, NoticeKind::Approval, message),
    ];
    let wait = |status: &mut RunStatus| {
        (status.next_step_at, status.reason) = (None, question.map(|it| format!("it awaits {it}")));
        std::mem::replace(&mut status.phase, Phase::AwaitingApproval) == Phase::Working
    };
    run.update_if(runner, writes, wait).await.map(drop).map_err(unjournaled)
}

/// Foresees the duration again after the operator's bounds have changed. What awaits approval stays as it was shown.
pub(crate) async fn retime(runner: &Arc<Runner>, run: &Arc<ActiveRun>) -> HostResult<()> {
    let asked = run.status();
    if asked.phase != Phase::AwaitingApproval {
        return Ok(());
    }
    let Some(foreseen) = dry_run::foresee(runner, run).await? else { return Ok(()) };
    let shown: Option<Preview> =
        read_part(&*runner.journal, run.id, Part::Preview).await.map_err(unjournaled)?;
    let Some(shown) = shown else { return Ok(()) };
    let Preview { duration_secs, throttle_bounds, waits_for_window, .. } = foreseen.preview;
    let preview =
        Preview { duration_secs, throttle_bounds, waits_for_window, error: foreseen.error, ..shown };
    let is_current = |status: &mut RunStatus| {
        (status.phase, &status.approval, status.bounds) == (asked.phase, &asked.approval, throttle_bounds)
    };
    let writes = vec![json_part(run.id, Part::Preview, &preview)];
    run.update_if(runner, writes, is_current).await.map(drop).map_err(unjournaled)
}

pub(crate) async fn approve(
    runner: &Runner,
    run: &ActiveRun,
    by: &str,
    comment: Option<String>,
) -> EngineResult<()> {
    let comment = comment.as_deref().map(str::trim).filter(|comment| !comment.is_empty());
    if comment.is_some_and(|comment| comment.len() > COMMENT_BYTES) {
        return Err(EngineError::Invalid(format!("a comment may have {COMMENT_BYTES} bytes at most")));
    }
    let asked = run.status();
    let not_awaited =
        || EngineError::Conflict(format!("run {} is {}, and awaits no approval", run.id, run.status().state));
    if asked.phase != Phase::AwaitingApproval {
        return Err(not_awaited());
    }
    if run.approval_rule() == ApprovalRule::SecondPerson && run.spec.requested_by.as_deref() == Some(by) {
        let message = format!("{by} asked for run {}, so someone else must approve it", run.id);
        return Err(EngineError::Forbidden(message));
    }
    let mut approved: Permits =
        read_part(&*runner.journal, run.id, Part::Proposed).await?.unwrap_or_default();
    approvals_given(runner, run).await?.inspect(|earlier| approved.merge(earlier));
    let give = |status: &mut RunStatus| {
        // Not if another approval has come between, after which the run may be asking for something else.
        let same_question = (status.phase, &status.approval) == (asked.phase, &asked.approval);
        if same_question {
            let said = comment.map_or(String::new(), |it| format!(": {}", crate::printable(it, usize::MAX)));
            run.note(runner.now(), Level::Info, format!("approved by {by}{said}"));
            run.permits.clear();
        }
        (status.phase, status.reason) = (Phase::Working, None);
        status.approval = Approval {
            given_by: Some(by.to_owned()),
            given_at: Some(runner.now()),
            comment: comment.map(str::to_owned),
        };
        same_question
    };
    if !run.update_if(runner, vec![json_part(run.id, Part::Approved, &approved)], give).await? {
        return Err(not_awaited());
    }
    run.alarm.nudge();
    Ok(())
}
