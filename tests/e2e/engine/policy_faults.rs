//! A policy that fails takes nothing with it, and leaves nothing behind.

use kastellan_model::keys;
use kastellan_tests::{Kastellan, TestCluster, repository};
use serde_json::json;

use super::list;

const CONFIG: &str = r#"
    policy_dir = "policies"
    limits = { step_time = "3s", step_memory = "128MiB" }

    [jobs.hostile]
    policy = "hostile"
    cluster = "test"
    grants = ["throttle"]
    trigger_settings = ["then"]
    settings = { throttle = 1234567, then = "trap" }

    [jobs.leaders]
    policy = "leader-rebalance"
    cluster = "test"
"#;

#[test]
#[ignore = "needs Kafka"]
fn a_policy_that_traps_loops_or_exhausts_its_memory_loses_its_throttle_and_harms_nothing_else() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("bystander", [[1, 2]]);
    kafka.set_broker_config(2, keys::LEADER_RATE, "77000000");
    let before = kafka.overrides();
    let kastellan = Kastellan::on(&kafka, CONFIG);
    kastellan.write(
        "policies/hostile.wasm",
        std::fs::read(repository("policies/dist/fixtures/hostile.wasm")).unwrap(),
    );
    let server = kastellan.serve();

    let faults = [
        ("trap", "trap", [2, 1]),
        ("loop", "time-limit", [1, 2]),
        ("exhaust-memory", "memory-limit", [2, 1]),
    ];
    for (deed, kind, order) in faults {
        topic.reassign([order]);
        let hostile = server.trigger("hostile", json!({"settings": {"then": deed}}));
        let bystander = server.trigger("leaders", json!(null));

        let failed = server.wait_for_state(&hostile, "failed");
        assert_eq!(failed["error"]["kind"], kind, "{failed:#}");
        let set = list(&failed, "actions")
            .iter()
            .filter(|action| action["after"] == "1234567" && action["outcome"] == "applied");
        assert_eq!(set.count(), 8, "two rates on each of four brokers: {failed:#}");
        assert_eq!(kafka.overrides(), before);

        server.wait_for_state(&bystander, "succeeded");
        assert_eq!(topic.leaders(), [order[0]]);
    }
    assert_eq!(server.items("/v1/clusters/test/leases"), [json!(null); 0]);
    server.stop();
}
