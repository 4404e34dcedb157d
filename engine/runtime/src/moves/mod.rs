//! The life of a move, between brokers or between directories: started, and then done, cancelled or lost. Nothing
//! holds the gate while it waits for one.

mod facts;
mod flights;
mod observe;
mod turn;

pub(crate) use facts::{facts, of_other_tools};
pub(crate) use flights::Flights;
pub(crate) use turn::{begin_copying, end_turn, keep_turn, must_give_way, take_turn, tend_turn};

use kastellan_model::host::{HostResult, Refusals};
use kastellan_model::{BrokerId, ClusterResult};
use kastellan_records::{Move, MoveState, Write};

use self::observe::observe;
use crate::changes::cancel::{Cancel, CancelJudge};
use crate::gate::{Batch, Gate, refusals};
use crate::runs::ActiveRun;

pub(crate) fn same_set(some: &[BrokerId], others: &[BrokerId]) -> bool {
    some.iter().all(|it| others.contains(it)) && others.iter().all(|it| some.contains(it))
}

/// A move that is sent again keeps the number of the action that first started it.
pub(crate) fn journal_start(known: &mut Move, seq: u64, batch: &mut Batch<'_>) {
    if known.seq == 0 {
        known.seq = seq;
        batch.edit_status(|status| status.moves_started += 1);
    }
    known.started_at = batch.now;
    batch.save_move(known.clone());
}

pub(crate) fn journal_answer(known: &Move, outcome: &ClusterResult<()>, batch: &mut Batch<'_>) {
    let reorder = known.between_dirs.is_none() && same_set(&known.original, &known.target);
    batch.save_move(match outcome {
        Ok(()) => known.with_state(if reorder { MoveState::Done } else { MoveState::Copying }, batch.now),
        // It may yet land, and its time to do so starts now.
        Err(error) if error.outcome_unknown() => Move { started_at: batch.now, ..known.clone() },
        Err(_) => known.with_state(MoveState::Cancelled, batch.now),
    });
}

/// Records what has become of the run's moves, and finishes the cancels that are under way.
pub(crate) async fn settle(gate: &Gate<'_>, run: &ActiveRun) -> HostResult<Refusals> {
    cancel(gate, run, |_| false).await
}

/// Also cancels the moves that `chosen` picks, where that loses no data and stops no writes.
pub(crate) async fn cancel(
    gate: &Gate<'_>,
    run: &ActiveRun,
    chosen: impl Fn(&Move) -> bool,
) -> HostResult<Refusals> {
    let metadata = observe(gate, run).await?;
    let mut moves = run.flights.all();
    moves.retain(|known| known.state == MoveState::Cancelling || chosen(known));
    if moves.is_empty() {
        return Ok(Refusals::new());
    }
    let judge = CancelJudge::new(gate.cluster, &metadata).await?;
    let (mut refused, mut decided, mut cancels) = (Refusals::new(), Vec::new(), Vec::new());
    for mut known in moves {
        let Some(now) = metadata.partition(&known.partition) else { continue };
        let between_brokers = known.between_dirs.is_none();
        // One that was sent and has not shown up cannot be cancelled yet, and must not be forgotten.
        if between_brokers && !now.is_moving() && now.replicas == known.original {
            continue;
        }
        if between_brokers && let Err(error) = judge.judge(&known.partition, now) {
            refused.push((known.partition, error));
            continue;
        }
        if known.state != MoveState::Cancelling {
            known = known.with_state(MoveState::Cancelling, gate.runner.now());
            decided.push(known.clone());
        }
        if !between_brokers || now.is_moving() || same_set(&now.replicas, &known.original) {
            cancels.push(Cancel::of(known, now.replicas.clone()));
        }
    }
    if !decided.is_empty() {
        gate.commit(Some(run), vec![Write::Moves(run.id, decided)]).await?;
    }
    if !cancels.is_empty() {
        gate.leases().check_claim().await?;
        refused.extend(refusals(gate.upkeep(Some(run), cancels).await?));
        observe(gate, run).await?;
    }
    Ok(refused)
}

/// Stops following the run's moves, on a cluster that is no longer this engine's.
pub(crate) async fn disown(gate: &Gate<'_>, run: &ActiveRun) -> HostResult<()> {
    let lost = run.flights.all().iter().map(|it| it.with_state(MoveState::Lost, gate.runner.now())).collect();
    gate.commit(Some(run), vec![Write::Moves(run.id, lost)]).await
}
