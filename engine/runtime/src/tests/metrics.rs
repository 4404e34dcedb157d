//! A policy's reads of metrics.

use kastellan_model::Timestamp;

use super::world::*;

async fn failure(metric: &'static str, history: bool) -> Option<String> {
    let mut world = World::new(small_cluster()).await;
    let read = once(move |host| async move {
        match history {
            true => host.history(metric, &[], Timestamp::UNIX_EPOCH).await.map(drop),
            false => host.latest(metric).await.map(drop),
        }
    });
    let run = world.submit(read).await;
    world.finish(run).await.error.map(|error| error.message)
}

#[tokio::test]
async fn a_misspelt_metric_is_an_error_and_one_with_no_samples_is_not() {
    for history in [false, true] {
        assert_eq!(failure("broker.bytes_in_per_sec", history).await, None);
        let message = failure("broker.bytes_in_per_second", history).await.unwrap();
        assert!(message.ends_with("did you mean broker.bytes_in_per_sec?"), "{message}");
        assert!(failure("cpu", history).await.unwrap().contains("group.lag"));
    }
    assert_eq!(failure("broker.down_secs", false).await, None);
    assert!(failure("broker.down_secs", true).await.unwrap().contains("has no history"));
}
