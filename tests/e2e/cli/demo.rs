//! The demo, whose every figure is read from its cluster.

use kastellan_model::{Cluster, Scope};
use kastellan_tests::{Kastellan, TestCluster, block_on};

const DEMO: [&str; 5] = ["demo", "--quick", "--exit", "--listen", "127.0.0.1:0"];

#[test]
fn the_demo_tells_its_whole_story_on_a_simulated_cluster() {
    let kastellan = Kastellan::new();
    let told = kastellan
        .run(&DEMO)
        .success()
        .says("simulated")
        .says("elected 14 leaders")
        .says("Approved by the demo");
    told.says("throttle is cut")
        .says("throttle is raised")
        .says("Throttles left behind: 0")
        .says("quota is 5.0 MB/s");
    assert!(!kastellan.data_dir().exists());
}

#[test]
#[ignore = "needs Kafka"]
fn the_demo_leaves_a_real_cluster_as_it_found_it() {
    let kafka = TestCluster::shared();
    let overrides = kafka.overrides();
    let told =
        Kastellan::new().run(&[&DEMO[..], &["--bootstrap-server", kafka.bootstrap()]].concat()).success();
    told.says("elected 2 leaders").says("moved 6 partitions").says("4: 6").says("quota is 5.0 MB/s");
    let topics = block_on(kafka.admin().metadata(Scope::All)).unwrap().topics;
    assert!(topics.iter().all(|topic| !topic.name.starts_with("kastellan-demo")));
    assert_eq!((kafka.overrides(), block_on(kafka.admin().quotas()).unwrap()), (overrides, Vec::new()));
}
