//! Changes of the quorum's voters, by the real `voters` component.

use kastellan_model::Cluster;
use serde_json::{Value, json};

use super::world::*;

async fn on_quorum(mut quorum: Value) -> World {
    let mut snapshot = small_cluster();
    quorum["leader"] = json!(11);
    quorum["endpoints"] = json!({"11": ["C://a:1"], "12": ["C://b:1"], "13": ["C://c:1"]});
    snapshot["quorum"] = quorum;
    World::new(snapshot).await
}

async fn changes(quorum: Value, settings: Value) -> Vec<String> {
    let mut world = on_quorum(quorum).await;
    let run = world.submit(request("voters", settings)).await;
    world.succeed(run).await;
    world.rig.journal.actions(run, |_| true).iter().map(|it| format!("{} {}", it.subject, it.after)).collect()
}

#[tokio::test]
async fn a_controllers_host_or_disk_is_replaced() {
    let quorum = json!({"dynamic": true, "voters": [11, 12, 13], "lagging": [13], "observers": [14]});
    let made = changes(quorum, json!({"voters": [11, 12, 14], "endpoints": {"14": "d:1"}})).await;
    assert_eq!(made, [r#"controller 14 ["C://d:1"]"#, r#"controller 13 "removed""#]);
    let quorum = json!({"dynamic": true, "voters": [11, 12, 13], "lagging": [13], "observers": [13]});
    let made = changes(quorum, json!({"voters": [11, 12, 13]})).await;
    assert_eq!(made, [r#"controller 13 "removed""#, r#"controller 13 ["C://c:1"]"#]);
}

#[tokio::test]
async fn an_unsafe_change_is_never_made() {
    let new = |id: i32, at: &str| json!({"voters": [11, 12, id], "endpoints": {id.to_string(): at}});
    for (dynamic, lagging, settings, cause) in [
        (false, json!([]), new(14, "d:1"), "the quorum is static"),
        (true, json!([]), new(15, "d:1"), "has not caught up"),
        (true, json!([]), new(14, "a:1"), "is that of voter 11"),
        (true, json!([]), new(4, "d:1"), "it is a broker"),
        (true, json!([]), json!({"voters": [11, 12, 14]}), "where node 14 listens"),
        (true, json!([12]), json!({"voters": [11, 12]}), "only 1 of 2 voters"),
    ] {
        let quorum =
            json!({"dynamic": dynamic, "voters": [11, 12, 13], "lagging": lagging, "observers": [4, 14]});
        let mut world = on_quorum(quorum).await;
        let before = world.rig.sim.quorum().await.unwrap();
        let refusal = world.refusal(request("voters", settings)).await;
        assert!(refusal.contains(cause), "{refusal}");
        assert_eq!(world.rig.sim.quorum().await.unwrap(), before);
    }
}
