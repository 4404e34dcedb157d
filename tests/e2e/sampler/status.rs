//! What the sampler sees of real Kafka.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use kastellan_model::{Cluster, OffsetSpec, Scope};
use kastellan_tests::{Kastellan, MB, Server, TestCluster, block_on, wait_for, wait_until};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde_json::{Value, json};

use super::{item, sampling};

#[test]
fn a_snapshot_shows_as_text_and_json_and_bad_input_exits_with_2() {
    let kastellan = Kastellan::new();
    let partitions = json!([{"partition": 0, "replicas": [1, 2], "size_bytes": 1500}]);
    let snapshot = json!({
        "brokers": [{"id": 1, "rack": "a\u{1b}[2J"}, {"id": 2, "alive": false}],
        "topics": [{"name": "orders", "partitions": partitions}],
    });
    kastellan.write("s.json", snapshot.to_string());
    let status = |rest: &[&str]| kastellan.run(&[&["status", "--snapshot", "s.json"], rest].concat());
    let overview = status(&[]).success().says("is degraded").says("1 of 2 alive").says("1 under-replicated");
    assert!(!overview.stdout.contains('\u{1b}'));
    status(&["brokers", "2"]).success().says("Out of sync").says("orders-0");
    let topics = status(&["topics", "--json"]).success().json();
    assert_eq!(
        (&topics["items"][0]["size_bytes"], &topics["items"][0]["bytes_in_per_sec"]),
        (&json!(1500), &Value::Null)
    );
    status(&["topics", "--sort", "colour"]).exits(2).says("cannot sort by");
    status(&["topics", "missing"]).exits(2).says("no topic");
    status(&["groups"]).exits(1).says("unknown");
}

/// The topic's bytes for each record, over `samples` samples in which records arrived.
fn record_bytes(server: &Server, topic: &str, samples: usize) -> f64 {
    let (mut seen, mut bytes, mut records) = (Vec::new(), 0.0, 0.0);
    wait_until("enough samples have traffic", || {
        let page = server.http.get(&format!("/v1/clusters/test/topics?search={topic}")).status(200).json();
        let rate = |key: &str| page["items"][0][key]["value"].as_f64();
        if let (Some(rate), Some(messages @ 1.0..)) = (rate("bytes_in_per_sec"), rate("messages_in_per_sec"))
            && !seen.contains(&page["sampled_at"])
        {
            seen.push(page["sampled_at"].clone());
            (bytes, records) = (bytes + rate, records + messages);
        }
        seen.len() >= samples
    });
    bytes / records
}

#[test]
#[ignore = "needs Kafka"]
fn slow_the_estimate_holds_while_retention_deletes_and_a_replica_moves() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic_with(
        "trimmed",
        [[1, 2]],
        &[("segment.bytes", "1048576"), ("retention.bytes", "3000000")],
    );
    let kastellan = sampling(&kafka, 2, "");
    let server = kastellan.serve();
    let load = topic.load(MB);
    let path = format!("/v1/clusters/test/topics/{}/partitions", topic.name);
    wait_until("retention deletes", || server.items(&path)[0]["start_offset"].as_i64() > Some(0));
    let before = record_bytes(&server, &topic.name, 3);
    topic.reassign([[3, 4]]);
    let during = record_bytes(&server, &topic.name, 4);
    drop(load);
    // The load's records are 1,000 bytes, to which Kafka adds its headers.
    for bytes in [before, during] {
        assert!((950.0..1_150.0).contains(&bytes), "{before} and {during} bytes a record");
    }
}

#[test]
#[ignore = "needs Kafka"]
fn the_jmx_exporter_gives_measured_traffic_and_who_is_throttled() {
    let kafka = TestCluster::with("--jmx");
    let topic = kafka.topic("scraped", [[1, 2]]);
    let endpoints: String =
        kafka.brokers().map(|id| format!("{id} = \"{}\"\n", kafka.metrics_url(id))).collect();
    let kastellan = sampling(&kafka, 2, &format!("[clusters.test.prometheus]\n{endpoints}"));
    let server = kastellan.serve();
    let client = "shop:{a}";
    let settings = json!({"quotas": [{"client_id": client, "consumer_byte_rate": "20kB/s"}]});
    server.wait_for_state(
        &server.start_run(json!({"policy": "quotas", "cluster": "test", "settings": settings})),
        "succeeded",
    );
    let _load = topic.load_as(client, MB / 2);

    wait_until("broker 1 measures the load", || {
        let broker = &server.items("/v1/clusters/test/brokers")[0];
        let is_measured = |key: &str| broker[key]["measured"] == true;
        let rate = broker["bytes_in_per_sec"]["value"].as_f64().unwrap_or(0.0);
        is_measured("bytes_in_per_sec") && is_measured("bytes_out_per_sec") && (400e3..650e3).contains(&rate)
    });
    let throttled = wait_for("the consumer is throttled", || {
        server.items("/v1/clusters/test/throttled").into_iter().find(|item| item["client_id"] == client)
    });
    assert_eq!((&throttled["request"], &throttled["brokers"]), (&json!("fetch"), &json!([1])));
    wait_until("its quota says so", || {
        server.items("/v1/clusters/test/quotas").iter().any(|it| it["throttled"] == true)
    });
    kastellan.run(&["status", "quotas"]).success().says("Throttled now").says(client);
    kastellan.run(&["status", "clients"]).success().says(client);
}

#[test]
#[ignore = "needs Kafka"]
fn slow_bytes_out_are_estimated_from_commits_as_the_broker_counts_them() {
    let kafka = TestCluster::with("--jmx");
    let topic = kafka.topic("read", [[1, 2]; 3]);
    let endpoints: String =
        kafka.brokers().map(|id| format!("{id} = \"{}\"\n", kafka.metrics_url(id))).collect();
    let kastellans =
        ["", &format!("[clusters.test.prometheus]\n{endpoints}")].map(|rest| sampling(&kafka, 5, rest));
    let stop = AtomicBool::new(false);
    let rates = std::thread::scope(|scope| {
        for group in 0..3 {
            let consumer: BaseConsumer = ClientConfig::new()
                .set("bootstrap.servers", kafka.bootstrap())
                .set("group.id", format!("{}-{group}", topic.name))
                .set("auto.offset.reset", "earliest")
                .create()
                .unwrap();
            consumer.subscribe(&[&topic.name]).unwrap();
            let (stop, began) = (&stop, Instant::now());
            scope.spawn(move || {
                while !stop.load(Ordering::Relaxed) && began.elapsed() < Duration::from_secs(180) {
                    consumer.poll(Duration::from_millis(100));
                }
            });
        }
        let (kafka, produce) = (
            &kafka,
            ["producer-perf", "--topic", &topic.name, "--record-size", "1000", "--throughput", "500"],
        );
        let producer = scope.spawn(move || kafka.tool(&[&produce[..], &["--num-records", "17000"]].concat()));
        let servers = kastellans.each_ref().map(Kastellan::serve);
        wait_until("all three groups to commit", || {
            let groups = servers[0].items(&format!("/v1/clusters/test/groups?search={}", topic.name));
            groups.iter().filter(|group| group["lag"].is_u64()).count() == 3
        });
        let (mut seen, mut rates) = (Vec::new(), [Vec::new(), Vec::new()]);
        wait_until("four more samples", || {
            for (server, rates) in servers.iter().zip(&mut rates) {
                let page = server.http.get(&format!("/v1/clusters/test/topics?search={}", topic.name)).json();
                let sample = (server.url().to_owned(), page["sampled_at"].clone());
                if !seen.contains(&sample) {
                    seen.push(sample);
                    rates.push(page["items"][0]["bytes_out_per_sec"].clone());
                }
            }
            rates.iter().all(|rates| rates.len() >= 5)
        });
        assert!(servers[1].items("/v1/clusters/test/brokers")[0]["cpu_percent"].as_f64() > Some(0.0));
        stop.store(true, Ordering::Relaxed);
        producer.join().unwrap().success();
        rates
    });
    assert_eq!((&rates[0][4]["measured"], &rates[1][4]["measured"]), (&json!(false), &json!(true)));
    let [estimated, counted] =
        rates.map(|all| all[2..5].iter().map(|it| it["value"].as_f64().unwrap()).sum::<f64>());
    println!("estimated {estimated}, counted {counted}");
    assert!(counted > 1e6 && (estimated / counted - 1.0).abs() < 0.15, "{estimated} against {counted}");
}

#[test]
#[ignore = "needs Kafka"]
fn lag_covers_classic_and_kip_848_groups() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("lagged", [[1, 2], [2, 3]]);
    topic.fill(MB);
    let end = block_on(kafka.admin().offsets(Scope::Partitions(&topic.ids()), OffsetSpec::Latest)).unwrap()
        [&topic.id(0)];
    let join = |protocol: &str, commit: Option<i64>| {
        let id = format!("{}-{protocol}-{}", topic.name, commit.unwrap_or(-1));
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", kafka.bootstrap())
            .set("group.id", &id)
            .set("group.protocol", protocol);
        let consumer: BaseConsumer = config.set("enable.auto.commit", "false").create().unwrap();
        consumer.subscribe(&[&topic.name]).unwrap();
        wait_until("the consumer has joined", || {
            consumer.poll(Duration::from_millis(100));
            consumer.assignment().unwrap().count() == 2
        });
        if let Some(commit) = commit {
            let mut offsets = TopicPartitionList::new();
            offsets.add_partition_offset(&topic.name, 0, Offset::Offset(commit)).unwrap();
            consumer.commit(&offsets, CommitMode::Sync).unwrap();
        }
        (id, consumer)
    };
    let cases = [
        ("classic", Some(end - 7), json!(7)),
        ("consumer", Some(end - 3), json!(3)),
        ("classic", Some(end + 100), json!(0)),
        ("consumer", None, Value::Null),
    ];
    let members: Vec<_> = cases.iter().map(|(protocol, commit, _)| join(protocol, *commit)).collect();
    let groups = Kastellan::new()
        .run(&["status", "groups", "--json", "--bootstrap-server", kafka.bootstrap()])
        .success()
        .json();
    for ((protocol, _, lag), (id, _)) in cases.iter().zip(&members) {
        let group = item(&groups["items"], "id", id.as_str());
        assert_eq!(
            (&group["protocol"], &group["lag"], &group["members"]),
            (&json!(protocol), lag, &json!(1)),
            "{id}"
        );
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_stopped_controller_is_replaced_in_the_history_and_remembered_across_a_restart() {
    let kafka = TestCluster::shared();
    let kastellan = sampling(&kafka, 1, "");
    let server = kastellan.serve();
    let first = server.items("/v1/clusters/test/controllers")[0]["controller"].as_i64().unwrap();
    let _down = kafka.stop(first as i32);
    let broker = format!("/v1/clusters/test/brokers/{first}");
    wait_until("another controller is seen", || {
        server.items("/v1/clusters/test/controllers")[0]["controller"].as_i64().is_some_and(|id| id != first)
    });
    let down_since = wait_for("it is seen down", || {
        server.http.get(&broker).json()["down_since"].as_str().map(str::to_owned)
    });
    server.stop();

    let server = kastellan.serve();
    let remembered = server.http.get(&broker).status(200).json();
    assert_eq!((&remembered["down_since"], remembered["rack"].is_string()), (&json!(down_since), true));
    assert_eq!(server.items("/v1/clusters/test/controllers").last().unwrap()["controller"], first);
    kastellan.run(&["status"]).success().says("3 of 4 alive").says("Sampled by the server");
}
