//! What every change must pass besides its guardrails: the grant, the window and the approval.

use kastellan_model::host::{ErrorCode, HostError, HostResult, Level, Refusals};
use kastellan_model::{GrantKind, Guardrails};

use super::{Abandon, StepHost};
use crate::actions::{Acting, Intent};

impl StepHost {
    /// With no topics, any grant of the kind will do.
    pub(super) fn granted<'a>(
        &self,
        kind: GrantKind,
        topics: impl IntoIterator<Item = &'a str>,
    ) -> HostResult<()> {
        let grants = &self.run.spec.grants;
        if !grants.has(kind) {
            return Err(self.denial(kind, format!("this run has no {kind} grant"), None));
        }
        match topics.into_iter().find(|topic| !grants.covers(kind, topic)) {
            Some(topic) => {
                Err(self.denial(kind, format!("its {kind} grant does not cover topic {topic}"), Some(topic)))
            }
            None => Ok(()),
        }
    }

    /// For a change that reaches every topic.
    pub(super) fn granted_everywhere(&self, kind: GrantKind) -> HostResult<()> {
        self.granted(kind, [])?;
        if self.run.spec.grants.covers_all(kind) {
            return Ok(());
        }
        Err(self.denial(kind, format!("its {kind} grant is limited to some topics"), None))
    }

    /// Ends with the line that would allow the call.
    fn denial(&self, kind: GrantKind, cause: String, topic: Option<&str>) -> HostError {
        let mut wanted = self.run.spec.grants.clone();
        match (topic, wanted.0.get_mut(&kind)) {
            (Some(topic), Some(topics)) => topics.0.push(topic.to_owned()),
            _ => drop(wanted.0.insert(kind, kastellan_model::TopicPatterns::all())),
        }
        let line = if wanted.0.values().all(|topics| topics.is_all()) {
            format!(
                "grants = [{}]",
                wanted.0.keys().map(|kind| format!("\"{kind}\"")).collect::<Vec<_>>().join(", ")
            )
        } else {
            let entries = wanted.0.iter().map(|(kind, topics)| format!("{kind} = {:?}", topics.0));
            format!("grants = {{ {} }}", entries.collect::<Vec<_>>().join(", "))
        };
        let remedy = match &self.run.spec.job {
            Some(job) => format!("To allow it, write under [jobs.{job}]: {line}"),
            None => format!("To allow it, pass --grant {kind}, or write in its job: {line}"),
        };
        HostError::new(ErrorCode::Denied, format!("{cause}. {remedy}"))
    }

    pub(super) fn unblocked(&self) -> HostResult<()> {
        match self.runner.block(&self.run) {
            Some(block) => Err(HostError::new(ErrorCode::Blocked, block.message)),
            None if self.run.status().ending.is_some() => {
                Err(HostError::new(ErrorCode::Blocked, "the run is ending"))
            }
            None => Ok(()),
        }
    }

    /// The right to make a new change. A pause that came while it waited for that still counts.
    pub(super) async fn begin_change(&self) -> HostResult<Acting<'_>> {
        self.unblocked()?;
        let acting = self.runner.act(&self.run.cluster).await?;
        self.unblocked()?;
        Ok(acting)
    }

    /// Abandons the step if an operator has to see these changes first.
    pub(super) async fn approved(&self, intents: &[Intent]) -> HostResult<()> {
        let Some(unapproved) = self.runner.unapproved(&self.run, intents).await? else {
            return Ok(());
        };
        self.abandon(Abandon::Approval(unapproved));
        Err(HostError::new(ErrorCode::Blocked, "the run awaits approval"))
    }

    pub(super) fn guardrails(&self) -> Guardrails {
        let mut rules = self.run.cluster.guardrails();
        rules.relaxed.extend(&self.run.spec.relax);
        rules
    }

    /// Notes each error on its way to the policy, so that none can be hidden or made up.
    pub(super) fn answer<T>(&self, result: HostResult<T>) -> HostResult<T> {
        result.inspect_err(|error| self.given(error))
    }

    pub(super) fn answer_each(&self, result: HostResult<Refusals>) -> HostResult<Refusals> {
        self.answer(result).inspect(|refusals| refusals.iter().for_each(|(_, error)| self.given(error)))
    }

    fn given(&self, error: &HostError) {
        let mut draft = self.draft.lock();
        match error.code {
            ErrorCode::Busy => draft.busy = Some(error.message.clone()),
            // Blocked with no block to show: the store has failed, and the step cannot be kept.
            ErrorCode::Blocked if self.unblocked().is_ok() => {
                draft.abandon.get_or_insert(Abandon::Retry(error.clone()));
            }
            _ => {}
        }
        if !draft.errors_given.contains(&error.code) {
            draft.errors_given.push(error.code);
            if matches!(error.code, ErrorCode::Denied | ErrorCode::Guardrail) {
                let message = crate::printable(&format!("refused: {error}"), super::context::LINE_BYTES);
                self.run.note(self.runner.now(), Level::Warn, message);
            }
        }
    }
}
