//! Cordons, which are marks in Kastellan's own record of the cluster.

use async_trait::async_trait;
use kastellan_model::host::HostResult;
use kastellan_model::{BrokerId, ClusterError, ClusterResult, GrantKind, Mark, Marks, Outcomes};
use kastellan_records::{Action, ActionKind, ClusterRecord, Target};

use crate::Runner;
use crate::gate::{self, Change, Entry, Gate, Need, Request, Sight, Stop, Verdict, Wire};
use crate::runs::ActiveRun;

#[derive(Clone, Copy)]
pub(crate) struct Cordon {
    pub broker: BrokerId,
    /// False lifts it.
    pub on: bool,
}

impl Cordon {
    fn is_shown_by(self, marks: &Marks) -> bool {
        marks.get(&self.broker).is_some_and(|marks| marks.contains(&Mark::Cordoned)) == self.on
    }
}

#[async_trait]
impl Request for Cordon {
    type Change = Self;

    fn needs(&self) -> Vec<Need<'_>> {
        vec![Need::Everywhere(GrantKind::Reassign)]
    }

    fn check(&self, run: &ActiveRun) -> HostResult<bool> {
        Ok(!self.is_shown_by(&run.cluster.marks()) || run.cluster.id().is_none())
    }

    async fn judge(&mut self, gate: &Gate<'_>, _: &ActiveRun) -> HostResult<Verdict<Self>> {
        Ok(Vec::from_iter((!self.is_shown_by(&gate.cluster.marks())).then_some(*self)).into())
    }
}

#[async_trait]
impl Change for Cordon {
    fn entry(&self) -> Entry {
        let mark = |on: bool| on.then_some(Mark::Cordoned);
        Entry::new(ActionKind::Cordon, Target::Broker(self.broker), mark(!self.on), mark(self.on))
    }

    fn read(action: &Action) -> Option<Self> {
        let Target::Broker(broker) = action.target else { return None };
        Some(Self { broker, on: !action.after.is_null() })
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        let mark = |record: &mut ClusterRecord| {
            for Self { broker, on } in changes.iter() {
                let marks = record.marks.entry(*broker).or_default();
                let _ = if *on { marks.insert(Mark::Cordoned) } else { marks.remove(&Mark::Cordoned) };
            }
            record.marks.retain(|_, marks| !marks.is_empty());
        };
        let stored = wire.gate.state.record.update(&*wire.gate.runner.journal, mark).await;
        stored.map_err(|error| ClusterError::Unreachable(error.to_string()))?;
        Ok(vec![Ok(()); changes.len()])
    }

    async fn is_applied(&self, sight: &Sight<'_>) -> HostResult<Option<bool>> {
        Ok(Some(self.is_shown_by(&sight.cluster.marks())))
    }

    fn is_revertible(&self) -> bool {
        true
    }

    async fn revert(&self, runner: &Runner, run: &ActiveRun) -> Result<(), Stop> {
        Ok(gate::apply(runner, run, Self { on: !self.on, ..*self }).await?.whole()?)
    }
}
