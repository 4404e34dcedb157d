//! A topic that belongs to one test.

use kastellan_model::{
    BrokerId, Cluster, ClusterWriter, ConfigResource, Partition, PartitionId, Replicas, Scope,
};
use serde_json::{Value, json};

use crate::cluster::all;
use crate::wait::clean_up;
use crate::{TestCluster, block_on};

/// In every test topic's name, by which a later test knows a leftover.
pub(crate) const TEST_TOPIC_MARK: &str = "-test-";

/// Deleted when dropped.
pub struct TestTopic<'a> {
    pub name: String,
    cluster: &'a TestCluster,
    partitions: i32,
}

pub fn replicas(brokers: &[i32]) -> Replicas {
    brokers.iter().copied().map(BrokerId).collect()
}

impl TestCluster {
    /// A topic whose name starts with `stem`, with one partition for each replica list: `[[1, 2], [2, 3]]`.
    #[track_caller]
    pub fn topic(
        &self,
        stem: &str,
        assignment: impl IntoIterator<Item = impl AsRef<[i32]>>,
    ) -> TestTopic<'_> {
        self.topic_with(stem, assignment, &[])
    }

    #[track_caller]
    pub fn topic_with(
        &self,
        stem: &str,
        assignment: impl IntoIterator<Item = impl AsRef<[i32]>>,
        configs: &[(&str, &str)],
    ) -> TestTopic<'_> {
        let name = format!("{stem}{TEST_TOPIC_MARK}{:06x}", fastrand::u32(..1 << 24));
        let assignment: Vec<Replicas> = assignment.into_iter().map(|list| replicas(list.as_ref())).collect();
        block_on(self.admin().create_topic(&name, &assignment, configs)).unwrap();
        TestTopic { name, cluster: self, partitions: assignment.len() as i32 }
    }
}

impl TestTopic<'_> {
    pub fn cluster(&self) -> &TestCluster {
        self.cluster
    }

    pub fn id(&self, partition: i32) -> PartitionId {
        PartitionId::new(self.name.as_str(), partition)
    }

    pub fn ids(&self) -> Vec<PartitionId> {
        (0..self.partitions).map(|partition| self.id(partition)).collect()
    }

    pub fn resource(&self) -> ConfigResource {
        ConfigResource::Topic(self.name.as_str().into())
    }

    #[track_caller]
    pub fn fill(&self, bytes_each_partition: u64) {
        block_on(self.cluster.admin().produce_filler(&self.ids(), bytes_each_partition)).unwrap();
    }

    #[track_caller]
    pub fn set_config(&self, key: &str, value: &str) {
        self.cluster.set_config(self.resource(), key, Some(value));
    }

    #[track_caller]
    pub fn partitions(&self) -> Vec<Partition> {
        let metadata = self.cluster.metadata(Scope::Topics(&[self.name.as_str().into()]));
        metadata.topic(&self.name).expect("the topic exists").partitions.clone()
    }

    /// A moving partition shows its long list.
    #[track_caller]
    pub fn replicas(&self) -> Vec<Vec<i32>> {
        let ids = |partition: &Partition| partition.replicas.iter().map(|broker| broker.0).collect();
        self.partitions().iter().map(ids).collect()
    }

    /// -1 stands for none.
    #[track_caller]
    pub fn leaders(&self) -> Vec<i32> {
        self.partitions().iter().map(|partition| partition.leader.map_or(-1, |leader| leader.0)).collect()
    }

    #[track_caller]
    pub fn bytes_on(&self, broker: i32) -> u64 {
        let ids = self.ids();
        let storage = block_on(self.cluster.admin().storage(Scope::Partitions(&ids))).unwrap();
        ids.iter().filter_map(|id| storage.size_on(id, BrokerId(broker))).sum()
    }

    /// Kafka's reassignment JSON, for partitions 0 and up.
    pub fn plan(&self, targets: impl IntoIterator<Item = impl AsRef<[i32]>>) -> Value {
        let entry = |(partition, target): (usize, _)| json!({"topic": self.name, "partition": partition, "replicas": AsRef::<[i32]>::as_ref(&target)});
        json!({"version": 1, "partitions": targets.into_iter().enumerate().map(entry).collect::<Vec<_>>()})
    }

    /// Reassigns partitions 0 and up, as another tool would. A mere reorder leaves the leader where it is.
    #[track_caller]
    pub fn reassign(&self, targets: impl IntoIterator<Item = impl AsRef<[i32]>>) {
        let targets = targets.into_iter().map(|target| replicas(target.as_ref()));
        all(block_on(
            self.cluster.admin().reassign(&self.ids().into_iter().zip(targets).collect::<Vec<_>>()),
        ));
    }
}

impl Drop for TestTopic<'_> {
    fn drop(&mut self) {
        clean_up(|| block_on(self.cluster.admin().delete_topic(&self.name)).unwrap());
    }
}
