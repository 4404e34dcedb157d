//! A point that a run passes only with an operator's approval. It changes nothing, and the journal keeps it.

use async_trait::async_trait;
use kastellan_model::host::HostResult;
use kastellan_model::{ClusterResult, Outcomes};
use kastellan_records::{Action, ActionKind, Target};

use crate::gate::{Change, Consent, Entry, Gate, Need, Request, Sight, Verdict, Wire};
use crate::runs::ActiveRun;

pub(crate) struct Question(pub String);

#[async_trait]
impl Request for Question {
    type Change = Self;

    fn needs(&self) -> Vec<Need<'_>> {
        Vec::new()
    }

    async fn judge(&mut self, _: &Gate<'_>, _: &ActiveRun) -> HostResult<Verdict<Self>> {
        Ok(vec![Self(self.0.clone())].into())
    }
}

#[async_trait]
impl Change for Question {
    fn entry(&self) -> Entry {
        Entry::new(ActionKind::Approval, Target::Question(self.0.clone()), "asked", "approved")
    }

    fn read(action: &Action) -> Option<Self> {
        if let Target::Question(question) = &action.target { Some(Self(question.clone())) } else { None }
    }

    async fn send(changes: &mut [Self], _: &Wire<'_>) -> ClusterResult<Outcomes> {
        Ok(vec![Ok(()); changes.len()])
    }

    async fn is_applied(&self, _: &Sight<'_>) -> HostResult<Option<bool>> {
        Ok(Some(true))
    }

    fn consent(&self) -> Consent {
        Consent::Own
    }

    fn is_revertible(&self) -> bool {
        false
    }
}
