//! The `capacity` policy.

use kastellan_tests::{Kastellan, MB, TestCluster, wait_until};
use serde_json::json;

use super::{item, sampling};

const MIB: u64 = 1 << 20;

#[test]
fn a_snapshots_history_is_judged_by_logi_kafka_managers_file() {
    let kastellan = Kastellan::new();
    let history = |id: u64| {
        let values = [10, 10, 70, 10, 10, 10].map(|mib| mib * id * MIB);
        json!({"metric": "broker.bytes_in_per_sec", "subject": id.to_string(), "values": values})
    };
    let snapshot = json!({"brokers": [{"id": 1}, {"id": 2}, {"id": 3}], "metrics": [history(1), history(2), history(3)]});
    kastellan.write("s.json", snapshot.to_string());
    kastellan.write("logi.json", "\u{feff}[\r\n  {\"clusterId\": 4, // 集群\r\n  \"duration\": 3}\r\n]\r\n");
    let run =
        ["run", "capacity", "--snapshot", "s.json", "--json", "--set", "region_capacity_config=logi.json"];
    let region = &kastellan.run(&run).success().json()["report"]["regions"][0];
    assert_eq!(region["capacity_bytes_per_sec"], 360 * MIB);
    assert_eq!(region["actual_bytes_per_sec"], 180 * MIB);
    assert_eq!(region["headroom_one_broker_lost_bytes_per_sec"], 60 * MIB);
}

#[test]
#[ignore = "needs Kafka"]
fn a_local_run_sees_the_history_that_a_server_left() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("busy", [[1, 2]]);
    let kastellan = sampling(&kafka, 1, "[clusters.test.regions.hot]\nbrokers = [1, 2, 3]");
    let load = topic.load(MB / 2);
    let server = kastellan.serve();
    wait_until("the region has three samples of traffic", || {
        let series = server.items("/v1/clusters/test/series?metric=region.bytes_in_per_sec&last_secs=600");
        series.first().is_some_and(|series| series["values"].as_array().unwrap().len() >= 3)
    });
    server.stop();
    drop(load);

    let run = ["run", "capacity", "--config", Kastellan::CONFIG, "--json", "--set", "duration=1"];
    let report = &kastellan.run(&run).success().json()["report"];
    let region = item(&report["regions"], "name", "hot");
    assert_eq!(region["capacity_bytes_per_sec"], 360 * MIB);
    assert!((250e3..1e6).contains(&region["peak_bytes_per_sec"].as_f64().unwrap()), "{report}");
}
