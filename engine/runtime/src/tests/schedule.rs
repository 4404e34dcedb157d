//! Slots across restarts, downtime and clocks that jump.

use kastellan_config::JobConfig;
use kastellan_model::Clock;
use kastellan_records::RunId;
use kastellan_schedule::Windows;

use super::world::*;
use crate::{PolicySource, later};

/// A job whose runs take `lasts` seconds.
async fn with_job(schedule: &str, lasts: u64, change: impl FnOnce(&mut JobConfig)) -> World {
    let mut world = World::new(small_cluster()).await;
    let PolicySource::Name(policy) =
        script(move |_, step| async move { Ok((step == 0).then_some(secs(lasts))) }).policy
    else {
        unreachable!()
    };
    let mut job = JobConfig { schedule: schedule.parse().ok(), ..JobConfig::new(policy, "test") };
    change(&mut job);
    world.config.jobs.insert("job".into(), job);
    world.restart().await;
    world
}

/// Keeps the schedule for some minutes, with a restart after each.
async fn serve(world: &mut World, minutes: u64) {
    for minute in 0..=minutes {
        for (job, slot) in world.runner.scheduler.due_slots(&world.runner).await.unwrap().0 {
            world.runner.scheduler.fire(&world.runner, &job, slot).await;
        }
        world.pass(secs(if minute < minutes { 60 } else { 0 })).await;
        world.restart().await;
    }
}

fn history(world: &World) -> Vec<String> {
    let runs = (1..).map_while(|id| world.rig.journal.run(RunId(id)));
    let line = |run: kastellan_records::Run| {
        let why = run.status.reason.map_or(String::new(), |reason| format!(": {reason}"));
        format!("{} {}{why}", run.spec.slot.unwrap().format("%H:%M"), run.status.state)
    };
    runs.map(line).collect()
}

#[tokio::test]
async fn a_slot_fires_once_even_when_the_clock_goes_back() {
    let mut world = with_job("*/5 * * * *", 1, |_| {}).await;
    let start = world.clock.now();
    serve(&mut world, 11).await;
    world.clock.set(start);
    serve(&mut world, 16).await;
    assert_eq!(history(&world), ["00:05 succeeded", "00:10 succeeded", "00:15 succeeded"]);
}

#[tokio::test]
async fn after_downtime_one_missed_slot_is_made_up() {
    let mut world = with_job("*/5 * * * *", 1, |_| {}).await;
    serve(&mut world, 1).await;
    world.clock.set(later(world.clock.now(), secs(3 * 3_600)));
    serve(&mut world, 1).await;
    assert_eq!(history(&world), ["03:00 succeeded"]);
}

#[tokio::test]
async fn a_slot_that_overlaps_or_is_outside_the_windows_is_skipped_with_the_reason() {
    let windows = Windows::parse(&["00:04-00:07".into()], Default::default()).unwrap();
    let mut world = with_job("*/2 * * * *", 150, |job| job.windows = windows).await;
    serve(&mut world, 7).await;
    let skipped = [
        "00:02 skipped: outside its windows (00:04-00:07 UTC)",
        "00:06 skipped: it overlaps run 2, which is still waiting",
    ];
    assert_eq!(history(&world), [skipped[0], "00:04 succeeded", skipped[1]]);
}

#[tokio::test]
async fn a_one_off_start_fires_once() {
    let mut world = with_job("", 1, |job| job.start_at = "2026-01-05T00:02:00Z".parse().ok()).await;
    serve(&mut world, 6).await;
    assert_eq!(history(&world), ["00:02 succeeded"]);
}

#[tokio::test]
async fn a_job_whose_policy_is_not_the_pinned_one_fails_at_its_slot() {
    let mut world = with_job("* * * * *", 1, |job| job.digests = vec!["0".repeat(64)]).await;
    serve(&mut world, 1).await;
    assert!(world.status(RunId(1)).error.unwrap().message.contains("the job pins"));
}
