//! What `status` and `capacity` say of a broker with several volumes.

use kastellan_tests::{Kastellan, MB};
use serde_json::json;

/// Broker 1 is nearly empty in sum, with one volume nearly full. Broker 2 has lost a directory.
fn uneven() -> Kastellan {
    let dir = |path, total: u64, used: u64| json!({"path": path, "total_bytes": total * MB, "used_bytes": used * MB});
    let kastellan = Kastellan::new();
    let brokers = json!([{"id": 1, "log_dirs": [dir("/roomy", 9_000, 1), dir("/tight", 200, 180)]},
        {"id": 2, "log_dirs": [{"path": "/broken", "offline": true}, dir("/sound", 9_000, 1)]}]);
    kastellan.write("cluster.json", json!({ "brokers": brokers }).to_string());
    kastellan.write(Kastellan::CONFIG, "[clusters.test]\nsnapshot = 'cluster.json'\n");
    kastellan.env("KASTELLAN_CONFIG", Kastellan::CONFIG)
}

#[test]
fn the_status_names_the_fullest_volume_and_a_failed_directory() {
    let kastellan = uneven();
    let status = kastellan.run(&["status"]).success().says("is degraded").says("failed-disk");
    status.says("log directory /broken of broker 2 has failed").says("90% of").says("(/tight)");
    kastellan.run(&["status", "brokers", "1"]).success().says("/roomy");
}

#[test]
fn capacity_finds_the_volume_that_is_full() {
    uneven().run(&["run", "capacity"]).says("broker 1 that holds /tight").says("Move replicas to /roomy");
}
