//! What a run needs next, from its phase and the facts alone.

use kastellan_model::Timestamp;
use kastellan_records::{Phase, RunStatus};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Work {
    Start,
    /// Play the whole of a dry run.
    Rehearse,
    /// Call the policy.
    Step,
    /// Look after its moves, its leases and the events that it waits for.
    Tend,
    CleanUp,
}

/// What is true of a run apart from its status.
#[derive(Clone, Copy, Default)]
pub(super) struct Facts {
    pub now: Timestamp,
    pub start_at: Option<Timestamp>,
    /// It is not yet its turn in its rollout.
    pub behind_others: bool,
    /// The run comes from a backup that may not act yet, so what it remembers is out of date.
    pub restored: bool,
    /// Set after a failure to reach the cluster or the store.
    pub not_before: Option<Timestamp>,
    /// Something has happened that the policy has not seen: a block has come or gone, say.
    pub has_news: bool,
    /// When a window next opens or closes, or the cluster is next read for events.
    pub look_at: Option<Timestamp>,
    /// Set if its moves or actions need looking at between steps.
    pub tend_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Next {
    /// What to do if the run is advanced now.
    pub work: Option<Work>,
    /// When it should be advanced; `None` if only an operator or another run can make it go on.
    pub due: Option<Timestamp>,
}

pub(super) fn next(status: &RunStatus, facts: &Facts) -> Next {
    let at_once = |work| Next { work: Some(work), due: Some(facts.now) };
    let wait = |due| Next { work: None, due };
    let tend =
        |due: &[Option<Timestamp>]| Next { work: Some(Work::Tend), due: due.iter().flatten().min().copied() };
    match status.phase {
        Phase::Ended { .. } => wait(None),
        Phase::Working | Phase::AwaitingApproval | Phase::CleaningUp { .. }
            if facts.restored && status.started_at.is_some() =>
        {
            wait(None)
        }
        _ if facts.not_before.is_some_and(|at| facts.now < at) => wait(facts.not_before),
        Phase::CleaningUp { .. } => at_once(Work::CleanUp),
        Phase::Queued if status.paused.is_some() || facts.behind_others => wait(None),
        Phase::Queued if facts.start_at.is_some_and(|at| facts.now < at) => wait(facts.start_at),
        Phase::Queued => at_once(Work::Start),
        Phase::Rehearsing => at_once(Work::Rehearse),
        Phase::Working if facts.has_news || status.next_step_at.is_none_or(|at| at <= facts.now) => {
            at_once(Work::Step)
        }
        Phase::Working => tend(&[status.next_step_at, facts.look_at, facts.tend_at, facts.not_before]),
        Phase::AwaitingApproval => tend(&[facts.tend_at, facts.not_before]),
    }
}

#[cfg(test)]
mod tests {
    use kastellan_records::RunState;

    use super::*;

    fn at(second: i64) -> Option<Timestamp> {
        Timestamp::from_timestamp(second, 0)
    }

    fn plan(phase: Phase, facts: Facts) -> (Option<Work>, Option<Timestamp>) {
        let started_at = at(0).filter(|_| phase != Phase::Queued);
        let status = RunStatus { phase, started_at, next_step_at: at(60), ..RunStatus::default() };
        let Next { work, due } = next(&status, &Facts { now: at(10).unwrap(), ..facts });
        (work, due)
    }

    #[test]
    fn a_working_run_steps_early_only_for_news() {
        let quiet = Facts { look_at: at(30), ..Facts::default() };
        assert_eq!(plan(Phase::Working, quiet), (Some(Work::Tend), at(30)));
        assert_eq!(plan(Phase::Working, Facts { has_news: true, ..quiet }), (Some(Work::Step), at(10)));
    }

    #[test]
    fn a_run_that_awaits_approval_is_tended_and_never_stepped() {
        let facts = Facts { has_news: true, look_at: at(11), tend_at: at(12), ..Facts::default() };
        assert_eq!(plan(Phase::AwaitingApproval, facts), (Some(Work::Tend), at(12)));
    }

    #[test]
    fn of_a_backups_runs_only_dry_runs_go_on() {
        let restored = Facts { restored: true, has_news: true, ..Facts::default() };
        let cleaning = Phase::CleaningUp { outcome: RunState::Failed, deadline: at(0).unwrap() };
        assert_eq!([plan(Phase::Working, restored), plan(cleaning, restored)], [(None, None); 2]);
        assert_eq!(plan(Phase::Rehearsing, restored).0, Some(Work::Rehearse));
    }

    #[test]
    fn nothing_is_done_before_the_start_or_a_retry() {
        assert_eq!(plan(Phase::Queued, Facts { start_at: at(20), ..Facts::default() }), (None, at(20)));
        let failed = Facts { not_before: at(15), has_news: true, ..Facts::default() };
        assert_eq!(plan(Phase::Working, failed), (None, at(15)));
    }
}
