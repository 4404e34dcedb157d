//! Whole migrations.

mod control;
mod dirs;
mod moves;
mod rates;
mod trims;

use kastellan_model::{GrantKind, Grants};
use kastellan_records::RunId;
use kastellan_runtime::RunRequest;
use kastellan_tests::MB;
use serde_json::{Value, json};

use super::layout::Layout;
use super::trial::{Trial, request};

/// Sends topic `a` from broker 1 to broker 4.
const TO_FOUR: &[(&str, &[i32])] = &[("a", &[4, 2])];

/// Open for the first minute, and again from the eleventh.
const BRIEF_WINDOW: &[&str] = &["00:00-00:01", "00:11-23:00"];

fn migration(plan: Value, mut settings: Value) -> RunRequest {
    settings["plan"] = plan;
    RunRequest { grants: Grants::of([GrantKind::Retention]), ..request("migrate", settings) }
}

/// Returns once the plan has been checked.
fn migrate(layout: &Layout, targets: &[(&str, &[i32])], settings: Value) -> Trial {
    Trial::on(layout).start(migration(layout.plan(targets), settings))
}

/// Adds the topic that [`another_run`] moves.
fn with_long_topic(layout: Layout) -> Layout {
    layout.and("long", &[5], &[100_000])
}

/// It takes a day, unless it is cancelled.
fn another_run(layout: &Layout) -> RunRequest {
    migration(layout.plan(&[("long", &[6])]), json!({ "throttle": MB }))
}

/// Starts a migration of [`TO_FOUR`] while the run that it gives has the turn to move data.
fn behind_another_run(layout: Layout, settings: Value) -> (Trial, RunId) {
    let layout = with_long_topic(layout);
    let mut trial = Trial::on(&layout).start(another_run(&layout));
    trial.pass(5);
    let other = trial.id;
    (trial.start(migration(layout.plan(TO_FOUR), settings)), other)
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a number"))
}
