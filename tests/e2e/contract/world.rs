//! What a case of the contract needs of either cluster: 4 brokers in racks a, b, c, a, with two directories each.

use std::sync::Arc;

use kastellan_model::{
    ClusterError, ClusterResult, ClusterWriter, ConfigChange, ConfigResource, Ledger, Outcomes, Partition,
    PartitionId, Scope, TopicName,
};
use kastellan_tests::{Profile, block_on, replicas};

pub trait World {
    fn cluster(&self) -> &dyn ClusterWriter;
    fn profile(&self) -> Profile;
    /// Kafka 3 has no eligible leader replicas and no cordons, and does not list its dead brokers.
    fn is_kafka_4(&self) -> bool;
    fn ledger(&self) -> Arc<dyn Ledger>;
    fn topic_with(&self, assignment: &[&[i32]], bytes_each: u64, configs: &[(&str, &str)]) -> TopicName;
    fn delete_topic(&self, topic: &TopicName);
    /// Writes one record in a transaction.
    fn commit_transaction(&self, id: &PartitionId);
    /// With `acks=all`. The partition must have a leader.
    fn takes_writes(&self, id: &PartitionId) -> bool;
    /// Runs `work` while the broker is down, and known to be.
    fn without(&self, broker: i32, work: &dyn Fn());
    /// Runs `work` while one of the broker's log directories has failed.
    fn without_dir(&self, broker: i32, path: &str, work: &dyn Fn());
    /// Runs `work` as a user who may describe the cluster and this one topic. Needs the production profile.
    fn seeing_only(&self, topic: &TopicName, work: &dyn Fn(&dyn ClusterWriter));
    /// Lets time pass until the condition holds.
    fn until(&self, what: &str, holds: &dyn Fn() -> bool);

    fn topic(&self, assignment: &[&[i32]], bytes_each: u64) -> TopicName {
        self.topic_with(assignment, bytes_each, &[])
    }

    fn partition(&self, id: &PartitionId) -> Partition {
        let metadata =
            block_on(self.cluster().metadata(Scope::Partitions(std::slice::from_ref(id)))).unwrap();
        metadata.partition(id).unwrap().clone()
    }

    fn in_scope(&self, scope: Scope<'_>) -> Vec<PartitionId> {
        let metadata = block_on(self.cluster().metadata(scope)).unwrap();
        metadata.partitions().map(|(id, _)| id).filter(|id| !id.topic.starts_with("__")).collect()
    }

    fn reassign(&self, id: &PartitionId, target: &[i32]) {
        assert_eq!(kinds(block_on(self.cluster().reassign(&[(id.clone(), replicas(target))]))), ["ok"]);
    }

    fn set(&self, resource: &ConfigResource, values: &[(&str, Option<&str>)]) {
        assert_eq!(block_on(self.cluster().alter_configs(&[change(resource, values)])), Ok(vec![Ok(())]));
    }
}

pub fn change(resource: &ConfigResource, values: &[(&str, Option<&str>)]) -> ConfigChange {
    let values = values.iter().map(|(key, value)| (key.to_string(), value.map(str::to_owned))).collect();
    ConfigChange { resource: resource.clone(), values }
}

/// The two clusters word their errors differently, and must agree on the kind.
pub fn kind<T>(result: &ClusterResult<T>) -> &'static str {
    match result {
        Ok(_) => "ok",
        Err(ClusterError::Unreachable(_)) => "unreachable",
        Err(ClusterError::NotFound(_)) => "not found",
        Err(ClusterError::Refused(_)) => "refused",
        Err(ClusterError::Unauthorized(_)) => "unauthorized",
        Err(ClusterError::Unsupported(_)) => "unsupported",
        Err(other) => panic!("{other:?}"),
    }
}

#[track_caller]
pub fn kinds<T>(outcomes: ClusterResult<Outcomes<T>>) -> Vec<&'static str> {
    outcomes.unwrap().iter().map(kind).collect()
}

/// Gives the probe what it needs first, as the engine does.
pub fn latencies(
    cluster: &dyn ClusterWriter,
) -> std::collections::BTreeMap<kastellan_model::BrokerId, std::time::Duration> {
    let needs = block_on(cluster.probe_needs()).unwrap();
    match needs.topic {
        Some(assignment) => block_on(cluster.make_probe_topic(&assignment)).unwrap(),
        None => drop(block_on(cluster.elect(&needs.elections)).unwrap()),
    }
    block_on(cluster.produce_latency()).unwrap()
}
