//! A snapshot of a cluster like production gives that cluster's answers.

use std::sync::Arc;

use kastellan_model::{BrokerId, Cluster, ClusterWriter, ConfigResource, Scope, SystemClock};
use kastellan_sim::{Sim, Snapshot};
use kastellan_tests::{Kastellan, TestCluster, block_on, wait_until};

fn simulated(kastellan: &Kastellan, arguments: &[&str]) -> Sim {
    let text = kastellan.run(&[&["snapshot"], arguments].concat()).success().stdout;
    Sim::new(Snapshot::parse(text.as_bytes()).unwrap(), Arc::new(SystemClock))
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_failed_directory_a_cordon_and_a_new_member_are_read_back_and_shown() {
    let kafka = TestCluster::production();
    let (failed, cordoned) = (kafka.log_dir(3, 2), kafka.log_dir(2, 1));
    // Enough partitions that both directories get some. Losing one replica of two leaves it eligible.
    let topic = kafka.topic("captured", [[1, 3]; 8]);
    block_on(kafka.admin().set_log_dir(&topic.id(0), BrokerId(3), &failed)).unwrap();
    wait_until("the replica to be in the directory", || {
        let storage = block_on(kafka.admin().storage(Scope::All)).unwrap();
        let mut logs = storage.logs(&topic.id(0)).iter();
        logs.any(|log| !log.future && storage.dirs[log.dir as usize].path == failed)
    });
    let _member = topic.member("captured-reader");
    kafka.set_broker_config(2, "cordoned.log.dirs", &cordoned);
    let _failed = kafka.fail_log_dir(3, &failed);
    let kastellan = Kastellan::on(&kafka, "").env("KASTELLAN_CONFIG", Kastellan::CONFIG);

    let answers = |cluster: &dyn Cluster| {
        let metadata = block_on(cluster.metadata(Scope::Topics(&[topic.id(0).topic]))).unwrap();
        let dirs = block_on(cluster.storage(Scope::Nothing)).unwrap().dirs.into_iter();
        let dirs: Vec<_> = dirs.map(|dir| (dir.broker, dir.path, dir.offline, dir.cordoned)).collect();
        let mut groups = block_on(cluster.groups()).unwrap();
        groups.retain(|group| group.id == "captured-reader");
        let quorum = block_on(cluster.quorum()).unwrap();
        let voters = quorum.voters.iter().map(|it| (it.id, it.caught_up, it.endpoints.clone()));
        let quorum = (quorum.leader, quorum.epoch, quorum.is_dynamic(), voters.collect::<Vec<_>>());
        (metadata, dirs, groups, quorum)
    };
    wait_until("the lost replica to leave the ISR", || topic.partitions()[0].isr.len() == 1);
    // Kafka may still be settling while the first snapshot is taken.
    wait_until("a snapshot that agrees", || answers(&simulated(&kastellan, &[])) == answers(kafka.admin()));
    let (metadata, dirs, groups, _) = answers(&simulated(&kastellan, &[]));
    let lost = metadata.partition(&topic.id(0)).unwrap();
    assert_eq!((&lost.offline[..], &lost.eligible[..]), (&[BrokerId(3)][..], &[BrokerId(3)][..]));
    assert!(dirs.contains(&(BrokerId(2), cordoned, false, true)) && groups[0].reads(&topic.name));

    kastellan
        .run(&["status"])
        .says(&format!("log directory {failed} of broker 3 has failed"))
        .says("failed-disk");
    kafka.set_config(ConfigResource::Broker(BrokerId(2)), "cordoned.log.dirs", None);
}

#[test]
#[ignore = "needs Kafka"]
fn a_topic_that_acls_hide_is_hidden_in_the_snapshot_too() {
    let kafka = TestCluster::production();
    let topic = kafka.topic("unseen", [[1, 2]]);
    let user = kafka.user("capturer");
    user.allow("--operation Describe --cluster");
    let client = user.client();
    wait_until("the ACL", || {
        block_on(client.storage(Scope::All)).is_ok_and(|it| it.logs(&topic.id(0)).len() == 2)
    });

    let (address, properties) = (user.bootstrap(), user.properties());
    let login = ["--bootstrap-server", &address, "--command-config", properties.to_str().unwrap()];
    let sim = simulated(&Kastellan::new(), &login);
    let (metadata, storage) =
        (block_on(sim.metadata(Scope::All)).unwrap(), block_on(sim.storage(Scope::All)).unwrap());
    let holders: Vec<_> =
        storage.hidden(&metadata)[&topic.id(0).topic].iter().map(|log| log.broker.0).collect();
    assert_eq!(holders, [1, 2]);
}
