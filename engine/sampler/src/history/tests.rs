//! Roll-up, pruning and size, on a real store.

use std::path::{Path, PathBuf};

use chrono::TimeDelta;
use kastellan_model::{Clock, SystemClock};
use kastellan_store::SqliteStore;

use super::*;
use crate::metric;

const MINUTE: Duration = Duration::from_secs(60);

fn at(minutes: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + TimeDelta::days(20_000) + TimeDelta::minutes(minutes)
}

async fn open(dir: &Path) -> History {
    History::new("default", Some(SqliteStore::open(&dir.join(kastellan_store::FILE_NAME)).await.unwrap()))
}

fn record(history: &History, name: &str, subject: &str, minute: i64, value: f64) {
    let readings = vec![Reading { subject: subject.into(), value, measured: true }];
    history.record(metric::find(name).unwrap(), readings, &[], at(minute), MINUTE, MINUTE);
}

async fn read(history: &History, name: &str, since: i64, now: i64) -> Vec<Series> {
    history.read(metric::find(name).unwrap(), &[], at(since), at(now), MINUTE).await.unwrap()
}

#[tokio::test]
async fn idle_time_lowers_the_mean_of_a_point_with_readings_and_makes_no_point_of_its_own() {
    let (dir, name) = (tempfile::tempdir().unwrap(), "broker.bytes_in_per_sec");
    let history = open(dir.path()).await;
    for minute in 1..=180 {
        match minute {
            ..=30 | 166.. => record(&history, name, "1", minute, 100.0),
            _ => {
                history.record(metric::find(name).unwrap(), vec![], &["1".into()], at(minute), MINUTE, MINUTE)
            }
        }
    }
    let hourly = read(&history, name, -30 * 24 * 60, 180).await;
    assert_eq!(format!("{:?}", hourly[0].values), "[50.0, NaN, 25.0]");
}

#[tokio::test]
async fn old_history_is_rolled_up_into_means_and_sums_and_then_pruned() {
    let dir = tempfile::tempdir().unwrap();
    let history = open(dir.path()).await;
    for minute in 1..=120 {
        record(&history, "broker.leaders", "1", minute, if minute <= 30 { 10.0 } else { 20.0 });
        record(&history, "broker.isr_shrinks", "1", minute, 1.0);
    }
    let month = 30 * 1_440;
    history.save(at(month), usize::MAX).await.unwrap();
    history.prune(at(month), MINUTE).await.unwrap();
    assert_eq!(read(&history, "broker.leaders", 0, month).await[0].values, [15.0, 20.0]);
    assert_eq!(read(&history, "broker.isr_shrinks", 0, month).await[0].values, [60.0, 60.0]);
    assert_eq!(read(&history, "broker.leaders", 0, 120).await, [], "the minutes are gone");
    history.prune(at(14 * month), MINUTE).await.unwrap();
    assert_eq!(read(&history, "broker.leaders", 0, month).await, []);
}

#[tokio::test]
async fn when_a_sample_cannot_save_every_series_brokers_go_first_and_topics_take_turns() {
    let dir = tempfile::tempdir().unwrap();
    let history = open(dir.path()).await;
    for minute in 1..=3 {
        record(&history, "broker.leaders", "1", minute, 1.0);
        ["a", "b", "c"].iter().for_each(|topic| record(&history, "topic.size_bytes", topic, minute, 1.0));
        history.save(at(minute), 4).await.unwrap();
    }
    let reopened = open(dir.path()).await;
    assert_eq!(read(&reopened, "broker.leaders", 0, 3).await[0].values, [1.0; 3]);
    assert_eq!(read(&reopened, "topic.size_bytes", 0, 3).await.len(), 3);
}

/// Stands for 200,000 partitions: the history's size follows from brokers, topics and groups alone. The values
/// are noise, which does not compress. `tests/bench/sampler` names a folder, to go on from the result.
#[tokio::test]
#[ignore = "slow"]
async fn slow_a_week_of_100_brokers_4000_topics_and_1000_groups_takes_under_a_gibibyte() {
    const WEEK: i64 = 7 * 1_440;
    let scratch = tempfile::tempdir().unwrap();
    let dir = std::env::var_os("KASTELLAN_BENCH_DIR").map_or(scratch.path().to_owned(), PathBuf::from);
    let history = open(&dir).await;
    let (end, mut noise) = (SystemClock.now(), fastrand::Rng::with_seed(1));
    for age in (0..WEEK).rev() {
        let now = end - TimeDelta::minutes(age);
        for metric in metric::ALL.iter().filter(|metric| metric.rollup.is_some()) {
            // Past the hours for which topics keep every minute, one sample fills a point as well as ten.
            let subjects = match metric.name.split('.').next() {
                Some("cluster") => 1,
                Some("broker") => 100,
                _ if age > 8 * 60 && age % 10 != 0 => 0,
                Some("topic") => 4_000,
                _ => 1_000,
            };
            let reading =
                |id: i32| Reading { subject: id.to_string(), value: noise.f64() * 5e7, measured: false };
            history.record(metric, (1..=subjects).map(reading).collect(), &[], now, MINUTE, MINUTE);
        }
        if age % 720 == 0 {
            history.save(now, usize::MAX).await.unwrap();
            history.prune(now, MINUTE).await.unwrap();
        }
    }
    history.store.as_ref().unwrap().close().await;
    assert!(std::fs::metadata(dir.join(kastellan_store::FILE_NAME)).unwrap().len() < 1 << 30);
}
