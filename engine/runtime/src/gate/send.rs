//! The last three steps of every change: its intent is committed, it is sent, and its outcome is marked.

use kastellan_model::host::{HostResult, Level, Refusals};
use kastellan_model::{ClusterResult, ClusterWriter, Outcomes, Timestamp};
use kastellan_records::{ActionOutcome, Lease, Move, RunStatus, Write};

use super::{Change, Gate, Sent};
use crate::journal::unjournaled;
use crate::runs::ActiveRun;

/// What a change is sent through. It is made only once the change's intent is durable.
pub(crate) struct Wire<'a> {
    pub kafka: &'a dyn ClusterWriter,
    pub hooks: &'a dyn crate::Hooks,
    pub gate: &'a Gate<'a>,
}

type StatusEdit = Box<dyn FnOnce(&mut RunStatus) + Send>;

/// The records of one commit.
pub(crate) struct Batch<'a> {
    pub now: Timestamp,
    gate: &'a Gate<'a>,
    run: Option<&'a ActiveRun>,
    writes: Vec<Write>,
    moves: Vec<Move>,
    edits: Vec<StatusEdit>,
}

impl<'a> Batch<'a> {
    fn new(gate: &'a Gate<'a>, run: Option<&'a ActiveRun>) -> Self {
        let (writes, moves, edits) = Default::default();
        Self { now: gate.runner.now(), gate, run, writes, moves, edits }
    }

    pub fn save_move(&mut self, known: Move) {
        self.moves.push(known);
    }

    pub fn save_lease(&mut self, lease: Lease) {
        self.writes.push(self.gate.state.save(lease));
    }

    pub fn drop_lease(&mut self, lease: &Lease) {
        self.writes.push(self.gate.state.drop_lease(lease));
    }

    pub fn write_for_run(&mut self, write: impl FnOnce(&crate::Runner, &ActiveRun) -> Write) {
        self.writes.extend(self.run.map(|run| write(self.gate.runner, run)));
    }

    pub fn edit_status(&mut self, edit: impl FnOnce(&mut RunStatus) + Send + 'static) {
        self.edits.push(Box::new(edit));
    }

    pub fn warn(&self, message: String) {
        self.run.inspect(|run| run.note(self.now, Level::Warn, message));
    }

    async fn commit(self) -> HostResult<()> {
        let Self { gate, run, mut writes, moves, edits, .. } = self;
        writes.extend(run.filter(|_| !moves.is_empty()).map(|run| Write::Moves(run.id, moves)));
        match run.filter(|_| !edits.is_empty()) {
            Some(run) => {
                let edit = |status: &mut RunStatus| edits.into_iter().for_each(|edit| edit(status));
                run.update(gate.runner, writes, edit).await.map_err(unjournaled)
            }
            None => gate.commit(run, writes).await,
        }
    }
}

/// A call that failed as a whole failed for each of its items.
pub(crate) fn each(result: ClusterResult<Outcomes>, count: usize) -> Outcomes {
    result.unwrap_or_else(|error| vec![Err(error); count])
}

/// The partitions whose change failed, or got no answer.
pub(crate) fn refusals<C: Change>(sent: Vec<Sent<C>>) -> Refusals {
    let refusal = |sent: Sent<C>| {
        let error = sent.outcome.err()?;
        Some((sent.change.entry().target.partition()?.clone(), error.into()))
    };
    sent.into_iter().filter_map(refusal).collect()
}

impl Gate<'_> {
    pub(super) async fn send<C: Change>(
        &self,
        run: Option<&ActiveRun>,
        mut changes: Vec<C>,
    ) -> HostResult<Vec<Sent<C>>> {
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let line = self.cluster.line()?;
        let (mut intents, mut actions) = (Batch::new(self, run), Vec::new());
        for change in &mut changes {
            let seq = run.map_or(0, |run| run.actions.next_seq());
            actions.push(change.entry().into_action(seq, intents.now));
            change.before_send(seq, &mut intents);
        }
        intents.writes.extend(run.map(|run| Write::Actions(run.id, actions.clone())));
        intents.commit().await?;

        let outcomes =
            C::send(&mut changes, &Wire { kafka: line.writer(), hooks: line.hooks(), gate: self }).await;
        let outcomes = each(outcomes, changes.len());

        let mut marks = Batch::new(self, run);
        for ((change, action), outcome) in changes.iter().zip(&mut actions).zip(&outcomes) {
            action.error = outcome.as_ref().err().map(ToString::to_string);
            action.outcome = match outcome {
                Ok(()) if change.outlasts_its_send() => ActionOutcome::Pending,
                Ok(()) => ActionOutcome::Applied,
                // It stays pending, and is settled by reading the cluster.
                Err(error) if error.outcome_unknown() => ActionOutcome::Pending,
                Err(_) => ActionOutcome::Failed,
            };
            change.after_send(outcome, &mut marks);
        }
        marks.writes.extend(run.map(|run| Write::Actions(run.id, actions)));
        marks.commit().await?;
        Ok(changes.into_iter().zip(outcomes).map(|(change, outcome)| Sent { change, outcome }).collect())
    }
}
