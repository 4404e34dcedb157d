//! What operators see while the run goes on.

use kastellan_sdk::BrokerId;
use serde::Serialize;

use crate::pace::{self, Outlook};
use crate::state::{Canary, Move, Phase, State};
use crate::step::Step;
use crate::words;

const MAX_PARTITIONS: usize = 200;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Progress<'a> {
    pub stage: &'static str,
    pub message: String,
    pub done: u32,
    pub total: u32,
    pub bytes_done: u64,
    pub bytes_total: u64,
    pub bytes_per_sec: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_left: Option<u64>,
    pub partitions: Vec<PartitionProgress<'a>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PartitionProgress<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub stage: &'static str,
    pub from: &'a [BrokerId],
    pub to: &'a [BrokerId],
    pub bytes_done: u64,
    pub bytes_total: u64,
    pub bytes_per_sec: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_left: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<&'a str>,
}

/// The counts alone.
pub fn totals(state: &State, stage: &'static str, message: String) -> Progress<'static> {
    let unfinished = || state.active.iter().filter(|one| !matches!(one.phase, Phase::Electing { .. }));
    let bytes_done = unfinished().map(|one| one.copied).fold(state.tally.bytes_copied, u64::saturating_add);
    let left = unfinished().map(Move::left).fold(state.queue.bytes(), u64::saturating_add);
    Progress {
        stage,
        message,
        done: (state.queue.total - state.queue.left()).saturating_sub(state.active.len() as u32),
        total: state.queue.total,
        bytes_done,
        bytes_total: bytes_done.saturating_add(left),
        ..Progress::default()
    }
}

pub fn of<'a>(step: &'a Step, outlook: &Outlook) -> Progress<'a> {
    let state = &step.state;
    let copying = state.active.iter().filter(|one| one.is_copying()).count();
    let stage = match state.canary {
        Canary::Moving | Canary::Watching { .. } => "canary",
        Canary::Passed if copying > 0 => "copy",
        Canary::Passed if state.trims.is_running() => "trim",
        Canary::Passed if step.hold.is_some() || state.active.iter().any(Move::is_waiting) => "wait",
        Canary::Passed => "elect",
    };
    let trouble = state.active.iter().find_map(|one| {
        let verb = if one.is_waiting() { " waits" } else { "" };
        Some(format!("{}{verb}: {}", one.entry.id, remark(one)?))
    });
    let in_flight = || format!("{} in flight", words::count(copying, "move"));
    let message = match (&step.hold, trouble) {
        (Some(hold), _) if copying == 0 => hold.clone(),
        (Some(hold), _) => format!("{}; {hold}", in_flight()),
        (None, Some(trouble)) if copying == 0 => trouble,
        (None, Some(trouble)) => format!("{}; {trouble}", in_flight()),
        (None, None) if matches!(state.canary, Canary::Watching { .. }) => {
            "watching the cluster's health".to_owned()
        }
        (None, None) => in_flight(),
    };
    let totals = totals(state, stage, message);
    let bytes_per_sec = if copying > 0 { state.meter.bytes_per_sec() } else { 0.0 };
    let is_stuck =
        step.hold.is_some() || state.active.iter().any(|one| one.is_copying() && remark(one).is_some());
    let seconds_left = (outlook.secs_left.map(|secs| secs.ceil() as u64))
        .or(secs(totals.bytes_total - totals.bytes_done, bytes_per_sec))
        .map(|secs| secs.max(pace::observed_secs(&state.active).ceil() as u64))
        .filter(|_| !is_stuck);
    // Nobody sees a dry run's single steps.
    let shown = if step.context.dry_run { 0 } else { MAX_PARTITIONS };
    let (first, rest) = (state.active.iter().filter(|one| one.is_copying()), state.active.iter());
    let moves = first.chain(rest.filter(|one| !one.is_copying())).take(shown);
    Progress {
        bytes_per_sec: bytes_per_sec as u64,
        seconds_left,
        partitions: moves.map(|one| partition(one, seconds_left)).collect(),
        ..totals
    }
}

/// A move speeds up as others end, so none takes longer than the whole run.
fn partition(one: &Move, run_secs: Option<u64>) -> PartitionProgress<'_> {
    let own_secs = secs(one.left(), one.best_speed()).filter(|_| remark(one).is_none());
    PartitionProgress {
        topic: &one.entry.id.topic,
        partition: one.entry.id.partition,
        stage: match &one.phase {
            Phase::Ready | Phase::Held { .. } => "wait",
            Phase::Copying(advance) if advance.blocker.is_some() => "stalled",
            Phase::Copying(_) => "copy",
            Phase::Cancelling { .. } => "cancel",
            Phase::Electing { .. } | Phase::Over => "elect",
        },
        from: &one.entry.original,
        to: &one.entry.target,
        bytes_done: one.copied,
        bytes_total: one.bytes(),
        bytes_per_sec: one.meter.bytes_per_sec() as u64,
        seconds_left: own_secs.map(|secs| secs.min(run_secs.unwrap_or(secs))),
        message: remark(one),
    }
}

fn remark(one: &Move) -> Option<&str> {
    match &one.phase {
        Phase::Held { why, .. } => Some(why),
        Phase::Copying(advance) => advance.blocker.as_deref(),
        _ => None,
    }
}

fn secs(bytes: u64, bytes_per_sec: f64) -> Option<u64> {
    (bytes_per_sec >= 1.0).then(|| (bytes as f64 / bytes_per_sec).ceil() as u64)
}
