//! What is only partly known is not shown as whole, and what is searched for is found.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::num::NonZeroU64;

use kastellan_config::MetricsEndpoints;
use kastellan_model::{BrokerId, Capacity, Clock, Metrics, Region};
use kastellan_sampler::{GroupView, ListQuery, SamplerError, SeriesQuery};
use serde_json::{Value, json};

use super::{Rig, shop, sorted};

fn searched(search: &str, sort: &str) -> ListQuery {
    ListQuery { search: Some(search.into()), ..sorted(sort) }
}

/// Each partition has the offsets 0 to 1,000. `orders-2` and `solo-0` are on broker 3 alone.
async fn readers() -> Rig {
    let partition = |at, broker| json!({"partition": at, "replicas": [broker], "size_bytes": 1_000, "start_offset": 0, "end_offset": 1_000});
    let group = |id, commits: &[(&str, i32, i64)]| {
        let commit = |&(topic, partition, offset): &(&str, i32, i64)| json!({"topic": topic, "partition": partition, "offset": offset});
        json!({"id": id, "committed": commits.iter().map(commit).collect::<Vec<Value>>()})
    };
    Rig::new(json!({
        "brokers": [{"id": 1}, {"id": 2}, {"id": 3}],
        "topics": [
            {"name": "orders", "partitions": [partition(0, 1), partition(1, 2), partition(2, 3)]},
            {"name": "old-orders", "partitions": [partition(0, 1)]},
            {"name": "solo", "partitions": [partition(0, 3)]},
        ],
        "groups": [
            group("archive", &[("old-orders", 0, 950)]),
            group("caught-up", &[("old-orders", 0, 1_000)]),
            group("orders", &[("solo", 0, 0)]),
            group("worst", &[("orders", 0, 100), ("orders", 2, 0), ("old-orders", 0, 993)]),
        ],
    }))
    .await
}

async fn without_broker_3() -> Rig {
    let rig = readers().await;
    rig.happen(json!({"event": "broker-dies", "broker": 3}));
    rig.sample_after(1).await;
    rig
}

fn ids(groups: &[GroupView]) -> Vec<&str> {
    groups.iter().map(|group| group.id.as_str()).collect()
}

#[tokio::test]
async fn an_offline_partition_leaves_the_known_lag_and_the_worst_group_first() {
    let groups = without_broker_3().await.sampler.groups(&sorted("-lag")).await.unwrap().items;
    assert_eq!(ids(&groups), ["worst", "archive", "orders", "caught-up"]);
    let GroupView { lag, partial, .. } = groups[0];
    assert_eq!(
        (lag, partial.lag_at_least, partial.unknown_partitions, partial.uncommitted_partitions),
        (None, Some(907), 1, 1)
    );
    assert_eq!((groups[2].partial.lag_at_least, groups[2].partial.unknown_partitions), (None, 1));
}

#[tokio::test]
async fn a_group_lists_every_partition_of_its_topics_and_a_topic_its_own_share_of_the_lag() {
    let sampler = without_broker_3().await.sampler;
    let rows = sampler.group("worst", &sorted("")).await.unwrap().items;
    let rows: Vec<_> =
        rows.iter().map(|it| (&*it.topic, it.partition, it.committed_offset, it.lag)).collect();
    assert_eq!(
        rows,
        [
            ("orders", 2, Some(0), None),
            ("orders", 0, Some(100), Some(900)),
            ("old-orders", 0, Some(993), Some(7)),
            ("orders", 1, None, None),
        ]
    );
    let readers = sampler.groups_of("old-orders", &sorted("-lag")).await.unwrap().items;
    let lags: Vec<_> = readers.iter().map(|it| (&*it.id, it.lag)).collect();
    assert_eq!(lags, [("archive", Some(50)), ("worst", Some(7)), ("caught-up", Some(0))]);
    assert!(matches!(sampler.group("Worst", &sorted("")).await, Err(SamplerError::NotFound(_))));
    assert!(matches!(sampler.groups_of("order", &sorted("")).await, Err(SamplerError::NotFound(_))));
}

#[tokio::test]
async fn an_exact_name_comes_first_whatever_the_order_and_groups_are_found_by_topic() {
    let sampler = readers().await.sampler;
    let groups = sampler.groups(&searched("Orders", "id")).await.unwrap().items;
    assert_eq!(ids(&groups), ["orders", "worst", "archive", "caught-up"]);
    let topics = sampler.topics(&searched("orders", "name")).await.unwrap().items;
    assert_eq!(topics.iter().map(|it| &*it.name).collect::<Vec<_>>(), ["orders", "old-orders"]);

    let mut snapshot = shop();
    let quota = |user| json!({"entity": {"user": user}, "key": "producer_byte_rate", "value": 1});
    snapshot["quotas"] = json!(["Web", "a-web", "web"].map(quota));
    let quotas = Rig::new(snapshot).await.sampler.quotas(&searched("web", "")).await.unwrap().items;
    assert_eq!(
        quotas.iter().map(|it| &*it.subject).collect::<Vec<_>>(),
        ["user web", "user Web", "user a-web"]
    );
}

#[tokio::test]
async fn a_topic_with_an_offline_partition_keeps_its_known_size_and_its_place() {
    let topics = without_broker_3().await.sampler.topics(&sorted("-size_bytes")).await.unwrap().items;
    let first = &topics[0];
    assert_eq!(
        (&*first.name, first.size_bytes, first.size_bytes_at_least, first.not_preferred_partitions),
        ("orders", None, Some(2_000), 1)
    );
}

#[tokio::test]
async fn a_series_is_not_current_once_its_broker_or_its_cluster_stops_answering() {
    let rig = Rig::new(shop()).await;
    let current = async || {
        let query = SeriesQuery { metric: "broker.bytes_in_per_sec".into(), ..SeriesQuery::default() };
        let all = rig.sampler.series(&query).await.unwrap().items;
        assert_eq!(all[0].until, rig.clock.now());
        all.iter().map(|series| series.current).collect::<Vec<_>>()
    };
    rig.sample_after(1).await;
    rig.happen(json!({"event": "broker-dies", "broker": 3}));
    rig.sample_after(1).await;
    assert_eq!(current().await, [true, true, false]);
    rig.happen(json!({"event": "cluster-unreachable"}));
    rig.sampler.sample().await.unwrap_err();
    assert_eq!(current().await, [false; 3]);
}

#[tokio::test]
async fn a_regions_capacity_is_each_live_brokers_own_or_else_the_jobs() {
    let mut rig = Rig::new(shop()).await;
    let own = Capacity { produce_bytes_per_sec: NonZeroU64::new(500), ..Capacity::default() };
    rig.config.capacities.insert(BrokerId(1), own);
    rig.sampler.reconfigure(&rig.config);
    let capacity = async |of_job| {
        let region = rig.sampler.regions(&sorted(""), of_job).await.unwrap().items.remove(0);
        (region.capacity_bytes_per_sec, region.capacity_is_default)
    };
    assert_eq!(capacity(None).await, (500 + (240 << 20), true));
    assert_eq!(capacity(Some(60)).await, (620, false));
    rig.happen(json!({"event": "broker-dies", "broker": 3}));
    rig.sample_after(1).await;
    assert_eq!(capacity(Some(60)).await, (560, false));
}

/// Serves the metrics of a broker that delays client `web` by so much, at any path but `/broken`.
fn endpoint(throttle_ms: u32) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = [0; 1_024];
            let length = stream.read(&mut request).unwrap();
            let status = if request[..length].starts_with(b"GET /broken") { 500 } else { 200 };
            let body = format!("kafka_server_produce_throttle_time{{client_id=\"web\"}} {throttle_ms}\n");
            write!(stream, "HTTP/1.0 {status} X\r\n\r\n{body}").unwrap();
        }
    });
    url
}

#[tokio::test]
async fn nobody_is_throttled_only_if_every_live_broker_says_so() {
    let mut snapshot = shop();
    snapshot["quotas"] = json!([{"entity": {"client-id": "web"}, "key": "producer_byte_rate", "value": 1}]);
    let mut rig = Rig::new(snapshot).await;
    assert_eq!(rig.sampler.throttled().await.unwrap().unread_brokers, []);
    let (calm, busy) = (endpoint(0), endpoint(250));
    let broken = format!("{calm}/broken");
    let mut seen = async |urls: &[&String]| {
        let urls = (1..).map(BrokerId).zip(urls.iter().map(|&url| url.clone()));
        rig.config.prometheus = MetricsEndpoints::ByBroker(urls.collect());
        rig.sampler.reconfigure(&rig.config);
        rig.sample_after(1).await;
        let throttled = rig.sampler.throttled().await.unwrap();
        let quota = rig.sampler.quotas(&sorted("")).await.unwrap().items[0].throttled;
        let measured = rig.sampler.latest("client.produce_throttle_ms").await.unwrap()[0].measured;
        (throttled.known, throttled.items.len(), throttled.unread_brokers, quota, measured)
    };
    assert_eq!(seen(&[&calm, &calm, &calm]).await, (true, 0, vec![], Some(false), true));
    assert_eq!(seen(&[&calm, &broken, &calm]).await, (false, 0, vec![BrokerId(2)], None, false));
    assert_eq!(seen(&[&calm, &calm]).await, (false, 0, vec![BrokerId(3)], None, false));
    assert_eq!(seen(&[&busy, &broken, &calm]).await, (true, 1, vec![BrokerId(2)], Some(true), false));
}

#[tokio::test]
async fn a_regions_history_counts_a_dead_brokers_traffic_once() {
    let brokers = [1, 2, 3].map(BrokerId).to_vec();
    let declared =
        Region { name: "eu".into(), brokers, broker_capacity_bytes_per_sec: None, logical_clusters: vec![] };
    for regions in [vec![], vec![declared]] {
        let mut rig = Rig::new(shop()).await;
        rig.config.regions = regions;
        rig.sampler.reconfigure(&rig.config);
        rig.sample_after(1).await;
        rig.happen(json!({"event": "broker-dies", "broker": 2}));
        for _ in 0..9 {
            rig.sample_after(1).await;
        }
        let (metric, last_secs) = ("region.bytes_in_per_sec".into(), Some(30 * 86_400));
        let hourly = rig.sampler.series(&SeriesQuery { metric, last_secs, ..SeriesQuery::default() }).await;
        assert_eq!(hourly.unwrap().items[0].values, [Some(4_000.0)]);
    }
}
