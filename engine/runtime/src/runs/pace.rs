//! A run's copy rate over time, from the progress that its policy reports.

use kastellan_records::{Part, StoreResult, Write};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{ActiveRun, json_part, read_part};
use crate::{CopyPoint, Runner};

/// Every other point is dropped when there are this many, so that a run of any length fits.
const POINTS: usize = 400;
const CLOSEST_MS: i64 = 2_000;

#[derive(Deserialize)]
struct Progress {
    bytes_done: u64,
}

/// The write that adds this step's progress, if it is time for another point.
pub(super) async fn note_pace(
    runner: &Runner,
    run: &ActiveRun,
    progress: Option<&RawValue>,
) -> StoreResult<Option<Write>> {
    let now = runner.now();
    let due = !run.spec.dry_run && run.next_point_at.get().is_none_or(|at| at <= now);
    let progress = progress.filter(|_| due).and_then(|json| serde_json::from_str(json.get()).ok());
    let Some(Progress { bytes_done }) = progress else { return Ok(None) };
    let mut points: Vec<CopyPoint> =
        read_part(&*runner.journal, run.id, Part::Pace).await?.unwrap_or_default();
    if points.len() >= POINTS {
        points = points.into_iter().step_by(2).collect();
    }
    points.push(CopyPoint { at: now, bytes_done });
    let gap = ((now - points[0].at) / POINTS as i32).max(chrono::TimeDelta::milliseconds(CLOSEST_MS));
    run.next_point_at.set(now + gap);
    Ok(Some(json_part(run.id, Part::Pace, &points)))
}
