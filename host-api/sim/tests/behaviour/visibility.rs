//! What is easy to miss: hidden topics, silent brokers, readers with no commit, and topics made again.

use kastellan_model::ClusterError;

use crate::*;

#[tokio::test]
async fn a_hidden_topic_shows_only_in_the_log_directories() {
    let bench = bench_of(json!({"brokers": [{"id": 1}, {"id": 2, "log_dirs_unknown": true}],
        "topics": [{"name": "t", "hidden": true, "partitions": [{"partition": 0, "replicas": [1]}]}]}));
    let metadata = bench.sim.metadata(Scope::All).await.unwrap();
    let storage = bench.sim.storage(Scope::All).await.unwrap();
    assert_eq!((metadata.topics.len(), storage.hidden(&metadata).len(), storage.dirs.len()), (0, 1, 1));
    assert!(matches!(
        bench.sim.metadata(Scope::Partitions(&[t(0)])).await,
        Err(ClusterError::Unauthorized(_))
    ));
    let configs = bench.sim.configs(&[ConfigResource::Topic("t".into())], &[]).await.unwrap();
    assert!(matches!(configs[0], Err(ClusterError::Unauthorized(_))));
    bench.assert_reads_back().await;
}

#[tokio::test]
async fn a_read_that_failed_for_the_snapshot_fails_again_and_is_not_merely_unknown() {
    let bench = bench_of(json!({"brokers": [{"id": 1}], "quorum_error": {"unreachable": "no answer"},
        "groups_error": {"unauthorized": "no Describe"}}));
    assert_eq!(bench.sim.quorum().await, Err(ClusterError::Unreachable("no answer".to_owned())));
    assert_eq!(bench.sim.groups().await, Err(ClusterError::Unauthorized("no Describe".to_owned())));
    bench.assert_reads_back().await;
}

#[tokio::test]
async fn a_group_reads_a_topic_before_its_first_commit() {
    let bench = bench(json!([{"partition": 0, "replicas": [1]}]));
    let holds = json!({"id": "queue", "protocol": "share", "members": 1, "assigned": [{"topic": "t", "partition": 0}]});
    for group in [holds, json!({"id": "joining", "members": 1, "subscribed": ["t"]})] {
        bench.happen(json!({"event": "group-changed", "group": group}));
    }
    let groups = bench.sim.groups().await.unwrap();
    assert_eq!(
        groups.iter().map(|it| (&*it.protocol, it.reads("t"))).collect::<Vec<_>>(),
        [("share", true), ("classic", true)]
    );
    bench.assert_reads_back().await;
}

#[tokio::test]
async fn a_topic_that_is_made_again_has_a_new_id_and_no_commits() {
    let bench = bench_of(json!({"brokers": [{"id": 1}],
        "topics": [{"name": "t", "id": "simulated-2", "partitions": [{"partition": 0, "replicas": [1]}]}],
        "groups": [{"id": "g", "committed": [{"topic": "t", "partition": 0, "offset": 5}]}]}));
    bench.happen(json!({"event": "topic-deleted", "topic": "t"}));
    bench.happen(json!({"event": "topic-created", "topic": "t", "replicas": [[1]]}));
    assert_eq!(bench.sim.metadata(Scope::All).await.unwrap().topics[0].id.as_deref(), Some("simulated-3"));
    assert!(!bench.sim.groups().await.unwrap()[0].reads("t"));
}
