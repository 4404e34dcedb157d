//! The sampler on a simulated cluster and a virtual clock. `tests/e2e/sampler` runs it on real Kafka.

#[path = "sampler/partial.rs"]
mod partial;

use std::sync::Arc;

use chrono::TimeDelta;
use kastellan_config::{ClusterConfig, ClusterSource};
use kastellan_model::{BrokerId, Clock, Marks, Metrics, Region, Timestamp, VirtualClock};
use kastellan_records::Store;
use kastellan_sampler::{Figure, Health, ListQuery, Sampler, SamplerError, SeriesQuery};
use kastellan_sim::{Sim, Snapshot};
use kastellan_store::SqliteStore;
use serde_json::{Value, json};

struct Rig {
    clock: Arc<VirtualClock>,
    sim: Arc<Sim>,
    config: ClusterConfig,
    store: Arc<dyn Store>,
    sampler: Arc<Sampler>,
    _dir: tempfile::TempDir,
}

fn start() -> Timestamp {
    Timestamp::UNIX_EPOCH + TimeDelta::days(20_000)
}

impl Rig {
    /// Has taken one sample.
    async fn new(snapshot: Value) -> Self {
        let clock = Arc::new(VirtualClock::new(start()));
        let sim =
            Arc::new(Sim::new(Snapshot::parse(snapshot.to_string().as_bytes()).unwrap(), clock.clone()));
        let dir = tempfile::tempdir().unwrap();
        let store = SqliteStore::open(&dir.path().join("db")).await.unwrap();
        let config = ClusterConfig::new(ClusterSource::Snapshot("unused".into()));
        let sampler =
            Sampler::open("test", sim.clone(), &config, clock.clone(), Some(store.clone())).await.unwrap();
        sampler.sample().await.unwrap();
        Self { clock, sim, config, store, sampler, _dir: dir }
    }

    async fn restart(&mut self) {
        let store = Some(self.store.clone());
        self.sampler =
            Sampler::open("test", self.sim.clone(), &self.config, self.clock.clone(), store).await.unwrap();
    }

    async fn sample_after(&self, minutes: i64) {
        self.clock.set(self.clock.now() + TimeDelta::minutes(minutes));
        self.sampler.sample().await.unwrap();
    }

    fn happen(&self, event: Value) {
        self.sim.apply(&serde_json::from_value(event).unwrap()).unwrap();
    }

    async fn latest(&self, metric: &str) -> Vec<f64> {
        self.sampler.latest(metric).await.unwrap().iter().map(|reading| reading.value).collect()
    }

    async fn history(&self, metric: &str, subject: &str) -> String {
        let series = self.sampler.history(metric, &[subject.to_owned()], start()).await.unwrap();
        format!("{:?}", series[0].values)
    }
}

/// Brokers 1 to 3, and `orders` with 1,000 B/s into broker 1 and 3,000 B/s into broker 2.
fn shop() -> Value {
    let partition = |partition, replicas, rate| {
        json!({"partition": partition, "replicas": replicas, "bytes_in_per_sec": rate,
               "size_bytes": 100_000, "start_offset": 500, "end_offset": 1_500})
    };
    json!({
        "brokers": [{"id": 1, "rack": "a"}, {"id": 2, "rack": "b"}, {"id": 3, "rack": "c"}],
        "topics": [{"name": "orders", "partitions": [partition(0, [1, 2], 1_000), partition(1, [2, 1], 3_000)]}],
    })
}

fn sorted(sort: &str) -> ListQuery {
    ListQuery { sort: Some(sort.into()), ..ListQuery::default() }
}

#[tokio::test]
async fn rates_are_unknown_after_one_sample_and_estimated_after_two() {
    let rig = Rig::new(shop()).await;
    assert_eq!(
        (rig.sampler.summary().bytes_in_per_sec, rig.sampler.summary().log_bytes),
        (None, Some(400_000))
    );
    assert_eq!(rig.latest("broker.bytes_in_per_sec").await, [0.0; 0]);
    rig.sample_after(1).await;
    assert_eq!(rig.sampler.summary().bytes_in_per_sec, Some(Figure { value: 4_000.0, measured: false }));
    assert_eq!(rig.latest("broker.bytes_in_per_sec").await, [1_000.0, 3_000.0, 0.0]);
    assert_eq!(rig.latest("broker.replication_in_bytes_per_sec").await, [3_000.0, 1_000.0, 0.0]);
    assert_eq!(rig.latest("broker.bytes_out_per_sec").await, [0.0; 0]);
    assert_eq!(rig.sampler.partition_bytes_in("orders"), [1_000.0, 3_000.0]);
    let detail = rig.sampler.broker(BrokerId(1), &Marks::new()).await.unwrap();
    assert_eq!((detail.topics[0].bytes_in_percent, detail.topics[0].log_bytes), (Some(100.0), Some(200_000)));
}

#[tokio::test]
async fn a_replica_that_moves_is_not_counted_as_traffic() {
    let rig = Rig::new(shop()).await;
    rig.happen(json!({"event": "partition-moved", "topic": "orders", "partition": 0, "replicas": [3]}));
    rig.sample_after(1).await;
    assert_eq!(rig.latest("broker.bytes_in_per_sec").await, [0.0, 3_000.0, 1_000.0]);
    assert_eq!(rig.latest("cluster.leader_changes").await, [1.0]);
    assert_eq!(rig.latest("cluster.isr_shrinks").await, [0.0]);
}

#[tokio::test]
async fn history_survives_a_restart_and_keeps_its_gap() {
    let mut rig = Rig::new(shop()).await;
    rig.sample_after(1).await;
    rig.sample_after(1).await;
    rig.restart().await;
    rig.sample_after(2).await;
    rig.sample_after(1).await;
    assert_eq!(rig.history("broker.bytes_in_per_sec", "2").await, "[3000.0, 3000.0, NaN, NaN, 3000.0]");
    assert_eq!(rig.history("region.bytes_in_per_sec", "all").await, "[4000.0, 4000.0, NaN, NaN, 4000.0]");

    let brokers = vec![BrokerId(1), BrokerId(3)];
    let region =
        Region { name: "odd".into(), brokers, broker_capacity_bytes_per_sec: None, logical_clusters: vec![] };
    rig.config.regions.push(region);
    rig.sampler.reconfigure(&rig.config);
    let query =
        SeriesQuery { metric: "region.bytes_in_per_sec".into(), points: Some(3), ..SeriesQuery::default() };
    assert_eq!(
        rig.sampler.series(&query).await.unwrap().items[0].values,
        [Some(1_000.0), None, Some(1_000.0)]
    );
}

#[tokio::test]
async fn a_late_sample_leaves_no_gap_and_a_long_silence_does() {
    let rig = Rig::new(shop()).await;
    rig.sample_after(2).await;
    rig.sample_after(3).await;
    assert_eq!(rig.history("broker.bytes_in_per_sec", "1").await, "[1000.0, 1000.0, NaN, NaN, 1000.0]");
}

#[tokio::test]
async fn a_dead_broker_is_remembered_across_restarts_until_it_is_forgotten() {
    let mut rig = Rig::new(shop()).await;
    assert!(matches!(rig.sampler.forget(BrokerId(3)).await, Err(SamplerError::Conflict(_))));
    rig.happen(json!({"event": "broker-dies", "broker": 2}));
    rig.happen(json!({"event": "broker-dies", "broker": 3}));
    rig.sample_after(1).await;
    assert_eq!(rig.latest("broker.isr_shrinks").await, [0.0, 2.0, 0.0]);
    rig.restart().await;
    assert_eq!(rig.sampler.missing_brokers()[1].rack.as_deref(), Some("c"));
    rig.sample_after(5).await;
    assert_eq!(rig.latest("broker.down_secs").await, [0.0, 300.0, 300.0]);

    assert!(matches!(rig.sampler.forget(BrokerId(2)).await, Err(SamplerError::Conflict(_))));
    rig.sampler.forget(BrokerId(3)).await.unwrap();
    assert_eq!((rig.sampler.summary().brokers, rig.sampler.summary().health), (Some(2), Health::Degraded));
    rig.restart().await;
    rig.happen(json!({"event": "broker-returns", "broker": 2}));
    rig.sample_after(1).await;
    assert_eq!(rig.latest("broker.down_secs").await, [0.0, 0.0]);
    assert_eq!(rig.sampler.summary().health, Health::Healthy);
}

#[tokio::test]
async fn an_unreachable_cluster_keeps_its_last_sample_for_operators_but_not_for_policies() {
    let rig = Rig::new(shop()).await;
    rig.happen(json!({"event": "cluster-unreachable"}));
    rig.clock.set(start() + TimeDelta::minutes(10));
    assert!(rig.sampler.latest("broker.down_secs").await.is_err());
    let summary = rig.sampler.summary();
    assert_eq!(
        (summary.health, summary.sampled_at, summary.partitions),
        (Health::Unreachable, Some(start()), Some(2))
    );
}

#[tokio::test]
async fn lag_is_never_negative_and_is_unknown_without_a_commit() {
    let mut snapshot = shop();
    let commit = |partition, offset| json!({"topic": "orders", "partition": partition, "offset": offset});
    snapshot["groups"] = json!([
        {"id": "ahead", "committed": [commit(0, 9_000), commit(1, 1_400)]},
        {"id": "new"},
        {"id": "overrun", "committed": [commit(0, 200)]},
    ]);
    let groups = Rig::new(snapshot).await.sampler.groups(&sorted("-lag")).await.unwrap().items;
    let lags: Vec<_> = groups.iter().map(|group| (group.id.as_str(), group.lag, group.lost)).collect();
    assert_eq!(
        lags,
        [("overrun", Some(1_300), Some(300)), ("ahead", Some(100), Some(0)), ("new", None, None)]
    );
    assert_eq!(groups[0].topics[0].partial.uncommitted_partitions, 1);
}

#[tokio::test]
async fn groups_that_cannot_be_read_are_unknown_rather_than_none() {
    let groups = Rig::new(shop()).await.sampler.groups(&ListQuery::default()).await;
    assert!(matches!(groups, Err(SamplerError::Unavailable(_))), "{groups:?}");
}

#[tokio::test]
async fn topics_carry_cmaks_figures() {
    let brokers: Vec<Value> = (1..=9).map(|id| json!({ "id": id })).collect();
    let snapshot = json!({"brokers": brokers, "topics": [{"name": "t", "partitions": [
        {"partition": 0, "replicas": [1, 2]},
        {"partition": 1, "replicas": [1, 3]},
        {"partition": 2, "replicas": [1, 4], "leader": 4},
        {"partition": 3, "replicas": [5, 8], "isr": [5]},
        {"partition": 4, "replicas": [6, 7]},
        {"partition": 5, "replicas": [7, 6]},
    ]}]});
    let topic = Rig::new(snapshot).await.sampler.topics(&ListQuery::default()).await.unwrap().items.remove(0);
    assert_eq!(
        (topic.brokers, topic.spread_percent, topic.skew_percent, topic.leader_skew_percent),
        (7, 77, 14, 14)
    );
    assert_eq!((topic.under_replicated_percent, topic.preferred_percent, topic.size_bytes), (16, 83, None));
}

#[tokio::test]
async fn a_list_is_searched_sorted_and_paged_and_a_bad_query_says_why() {
    let topic = |n: i32| {
        let partitions = [json!({"partition": 0, "replicas": [1], "size_bytes": n})];
        json!({"name": format!("{}-{n}", ["Even", "odd"][n as usize % 2]), "partitions": partitions})
    };
    let rig =
        Rig::new(json!({"brokers": [{"id": 1}], "topics": (0..6).map(topic).collect::<Vec<_>>()})).await;
    let mut query = ListQuery { search: Some("eVEN".into()), limit: Some(2), ..sorted("-size_bytes") };
    let first = rig.sampler.topics(&query).await.unwrap();
    query.cursor = first.next;
    let second = rig.sampler.topics(&query).await.unwrap();
    let names: Vec<_> = first.items.iter().chain(&second.items).map(|topic| topic.name.as_str()).collect();
    assert_eq!((names, second.total, second.next), (vec!["Even-4", "Even-2", "Even-0"], 3, None));

    let error = rig.sampler.topics(&sorted("colour")).await.unwrap_err().to_string();
    assert!(error.starts_with("cannot sort by \"colour\"; use one of name, "), "{error}");
    for bad in
        [ListQuery { limit: Some(0), ..sorted("") }, ListQuery { cursor: Some("-1".into()), ..sorted("") }]
    {
        assert!(matches!(rig.sampler.topics(&bad).await, Err(SamplerError::Invalid(_))));
    }
}

#[test]
fn every_metric_is_documented() {
    let page = include_str!("../../../docs/reference/metrics.md");
    for metric in kastellan_sampler::metric::ALL {
        assert!(page.contains(&format!("`{}`", metric.name)), "{}", metric.name);
    }
}

#[tokio::test]
async fn a_full_volume_and_a_failed_directory_are_not_lost_in_their_brokers_sum() {
    let dir = |path, total, used| json!({"path": path, "total_bytes": total, "used_bytes": used});
    let dirs = [dir("/big", 1_000, 20), dir("/small", 100, 95), dir("/small-too", 100, 95)];
    let rig = Rig::new(json!({"brokers": [{"id": 1, "log_dirs": dirs}], "zookeeper": true})).await;
    let broker = rig.sampler.broker(BrokerId(1), &Marks::new()).await.unwrap().broker;
    assert_eq!((broker.disk_used_bytes, broker.fullest_disk_percent), (Some(115), Some(95.0)));
    assert_eq!(broker.fullest_dir().unwrap().path, "/small");
    assert_eq!(broker.log_dirs.iter().map(|dir| dir.volume).collect::<Vec<_>>(), [1, 2, 2].map(Some));
    let regions = rig.sampler.regions(&sorted("fullest_disk_percent"), None).await.unwrap();
    assert_eq!(regions.items[0].fullest_disk_percent, Some(95.0));
    assert_eq!((rig.sampler.summary().health, rig.sampler.summary().problems), (Health::Healthy, vec![]));

    rig.happen(json!({"event": "log-dir-fails", "broker": 1, "dir": "/big"}));
    rig.sample_after(1).await;
    let summary = rig.sampler.summary();
    assert_eq!((summary.health, &*summary.failed_log_dirs[0].path), (Health::Degraded, "/big"));
    assert_eq!(rig.latest("log_dir.disk_used_bytes").await, [95.0, 95.0]);
    assert!(rig.history("log_dir.disk_used_bytes", "1:/small").await.ends_with("95.0]"));
}

#[tokio::test]
async fn a_broker_that_does_not_describe_its_directories_is_named_and_not_empty() {
    let rig = Rig::new(json!({"brokers": [{"id": 1, "log_dirs_unknown": true}]})).await;
    let summary = rig.sampler.summary();
    assert_eq!(summary.problems, ["cannot read the log directories of broker 1"]);
    assert_eq!(summary.log_bytes, None);
}

#[tokio::test]
async fn what_the_health_watch_has_seen_shows_before_the_next_sample() {
    let rig = Rig::new(shop()).await;
    assert_eq!(rig.sampler.summary().health, Health::Healthy);
    rig.sampler.health_changed([BrokerId(2)].into(), None);
    let summary = rig.sampler.summary();
    assert_eq!((summary.health, summary.silent_brokers), (Health::Degraded, vec![BrokerId(2)]));
    rig.sampler.health_changed([].into(), Some("no broker answers".to_owned()));
    assert_eq!(rig.sampler.summary().health, Health::Unreachable);
    rig.sample_after(1).await;
    assert_eq!(rig.sampler.summary().health, Health::Healthy);
}

#[tokio::test]
async fn a_cluster_with_a_silent_broker_is_not_healthy() {
    let rig = Rig::new(json!({"brokers": [{"id": 1}, {"id": 2, "log_dirs_unknown": true}]})).await;
    assert_eq!(rig.sampler.summary().health, Health::Degraded);
}

#[tokio::test]
async fn a_group_lists_a_topic_before_its_first_commit() {
    let mut snapshot = shop();
    snapshot["groups"] = json!([{"id": "new", "protocol": "share", "members": 1, "subscribed": ["orders"]}]);
    let groups = Rig::new(snapshot).await.sampler.groups(&ListQuery::default()).await.unwrap();
    let topic = &groups.items[0].topics[0];
    assert_eq!((&*topic.topic, topic.lag, topic.partial.uncommitted_partitions), ("orders", None, 2));
}

#[tokio::test]
async fn sustained_traffic_is_the_mean_of_the_history_and_outlasts_a_restart() {
    let mut snapshot = shop();
    let committed = json!([{"topic": "orders", "partition": 1, "offset": 1_500}]);
    snapshot["groups"] = json!([{"id": "billing", "members": 1, "committed": committed}]);
    let mut rig = Rig::new(snapshot).await;
    for _ in 0..100 {
        rig.sample_after(1).await;
    }
    rig.happen(
        json!({"event": "traffic-changes", "topic": "orders", "partition": 0, "bytes_in_per_sec": 21_000}),
    );
    rig.sample_after(1).await;
    assert_eq!(rig.sampler.partition_bytes_in("orders"), [21_000.0, 3_000.0]);
    let rates = async |rig: &Rig| {
        let traffic = rig.sampler.traffic(std::time::Duration::ZERO).await.unwrap();
        [0, 1]
            .map(|at| traffic.of("orders", at))
            .map(|it| [it.bytes_in, it.bytes_out].map(|it| (it.unwrap() / 100.0).round()))
    };
    assert_eq!(rates(&rig).await, [[12.0, 0.0], [30.0, 30.0]]);

    rig.restart().await;
    rig.sample_after(1).await;
    assert_eq!(rates(&rig).await, [[21.0, 15.0], [21.0, 15.0]]);
}
