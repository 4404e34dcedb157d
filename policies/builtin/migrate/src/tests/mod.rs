//! Whole migrations against a fake host.

mod control;
mod fake;
mod moves;
mod rates;
mod settings;

use self::fake::World;

/// One topic `a` on brokers 1 and 2, with partitions of these sizes in MB.
fn world(sizes_mb: &[u64]) -> World {
    let mut world = World::default();
    world.add("a", &[1, 2], sizes_mb);
    world
}

/// Sends topic `a` from broker 1 to broker 4.
const TO_FOUR: &[(&str, &[i32])] = &[("a", &[4, 2])];

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
