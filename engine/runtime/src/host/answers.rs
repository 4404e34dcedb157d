//! Notes each error on its way to the policy, so that none can be hidden or made up.

use kastellan_model::host::{ErrorCode, HostError, HostResult, Level, Refusals};

use super::{Abandon, StepHost};
use crate::gate::{self, Applied, Request, Stop};

impl StepHost {
    /// A request that needs an approval abandons the step.
    pub(crate) fn answer<T>(&self, result: Result<T, impl Into<Stop>>) -> HostResult<T> {
        let error = match result.map_err(Into::into) {
            Ok(value) => return Ok(value),
            Err(Stop::Error(error)) => error,
            Err(Stop::Approval(changes)) => {
                self.abandon(Abandon::Approval(changes));
                HostError::new(ErrorCode::Blocked, "the run awaits approval")
            }
        };
        self.given(&error);
        Err(error)
    }

    pub(super) fn answer_each(&self, result: Result<Refusals, impl Into<Stop>>) -> HostResult<Refusals> {
        self.answer(result).inspect(|refusals| refusals.iter().for_each(|(_, error)| self.given(error)))
    }

    /// For a request of which some partitions may be refused.
    pub(super) async fn apply_each(&self, request: impl Request) -> HostResult<Refusals> {
        self.answer_each(gate::apply(&self.runner, &self.run, request).await.map(Applied::refusals))
    }

    pub(super) async fn apply_whole(&self, request: impl Request) -> HostResult<()> {
        self.answer(gate::apply(&self.runner, &self.run, request).await.and_then(|it| Ok(it.whole()?)))
    }

    /// For an answer that is no refusal, and that the policy may yet hand back as its failure.
    pub(super) fn told(&self, code: ErrorCode) {
        let given = &mut self.draft.lock().errors_given;
        given.extend((!given.contains(&code)).then_some(code));
    }

    fn given(&self, error: &HostError) {
        let mut draft = self.draft.lock();
        match error.code {
            ErrorCode::Busy => draft.busy = Some(error.message.clone()),
            // Blocked with no block to show: the store has failed, and the step cannot be kept.
            ErrorCode::Blocked if gate::unblocked(&self.runner, &self.run).is_ok() => {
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
