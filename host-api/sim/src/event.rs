//! What can happen to the simulated cluster from outside: faults, traffic, and other tools.

use std::time::Duration;

use kastellan_model::{
    BrokerId, ClusterError, ClusterResult, ConfigChange, ConfigResource, PartitionId, QuotaChange,
    QuotaEntity, Replicas, TopicName, keys,
};
use serde::{Deserialize, Serialize};

use crate::copying::UNTHROTTLED_BYTES_PER_SEC;
use crate::seed::{Placement, TOPIC_ID_PREFIX};
use crate::snapshot::{self, ConfigValues, Snapshot};
use crate::state::State;

pub(crate) const HEALTHY_PRODUCE_LATENCY: Duration = Duration::from_millis(5);

/// Written as `{"event": "broker-dies", "broker": 2}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Event {
    BrokerDies {
        broker: BrokerId,
    },
    /// Its replicas are in sync two seconds later. It leads only what had no leader.
    BrokerReturns {
        broker: BrokerId,
    },
    /// A broker or a dedicated controller stops, and returns 30 seconds later.
    NodeRestarts {
        node: BrokerId,
    },
    /// A new, empty broker.
    BrokerJoins {
        broker: BrokerId,
        #[serde(default)]
        rack: Option<String>,
        #[serde(default)]
        disk_bytes: Option<u64>,
    },
    BrokerSlows {
        broker: BrokerId,
        produce_latency_ms: u64,
        /// The most that it sends or receives for moves; 0 stalls them.
        #[serde(default)]
        copy_bytes_per_sec: Option<u64>,
    },
    BrokerRecovers {
        broker: BrokerId,
    },
    /// Its replicas go offline. A broker whose last directory fails dies.
    LogDirFails {
        broker: BrokerId,
        dir: String,
    },
    /// Its replicas are in sync two seconds later.
    LogDirRecovers {
        broker: BrokerId,
        dir: String,
    },
    /// A voter of the quorum stops, or falls behind its leader.
    ControllerLags {
        controller: BrokerId,
    },
    ControllerCatchesUp {
        controller: BrokerId,
    },
    /// The replica leaves the in-sync set, or stops copying if it is being added.
    ReplicaLags {
        topic: TopicName,
        partition: i32,
        broker: BrokerId,
    },
    ReplicaCatchesUp {
        topic: TopicName,
        partition: i32,
        broker: BrokerId,
    },
    TopicCreated {
        topic: TopicName,
        /// One list a partition.
        replicas: Vec<Replicas>,
        /// Of each partition.
        #[serde(default)]
        size_bytes: u64,
        #[serde(default, deserialize_with = "snapshot::written::config_values")]
        configs: ConfigValues,
    },
    TopicDeleted {
        topic: TopicName,
    },
    /// Sets the traffic of one partition, or of each of the topic's.
    TrafficChanges {
        topic: TopicName,
        #[serde(default)]
        partition: Option<i32>,
        bytes_in_per_sec: f64,
    },
    /// A producer makes a log longer, on top of any steady traffic. No group reads these records by itself.
    RecordsWritten {
        topic: TopicName,
        partition: i32,
        records: snapshot::Records,
    },
    /// A group appears, or takes the place of the one with its id.
    GroupChanged {
        group: snapshot::Group,
    },
    /// Another tool starts a move.
    PartitionMoved {
        topic: TopicName,
        partition: i32,
        replicas: Replicas,
    },
    /// Another tool cancels a move.
    MoveCancelled {
        topic: TopicName,
        partition: i32,
    },
    /// Another tool sets a config, or with no value removes it.
    ConfigChanged {
        resource: ConfigResource,
        key: String,
        #[serde(default)]
        value: Option<String>,
    },
    /// Another tool sets a quota, or with no value removes it.
    QuotaChanged {
        entity: QuotaEntity,
        key: String,
        #[serde(default)]
        value: Option<f64>,
    },
    /// Every live broker's rates and every topic's lists go, as after `kafka-reassign-partitions --verify`.
    ThrottlesWiped,
    /// Calls fail, and the cluster carries on.
    ClusterUnreachable,
    ClusterReachable,
}

impl State {
    pub fn apply(&mut self, event: &Event) -> ClusterResult<()> {
        let id = |topic: &TopicName, partition: &i32| PartitionId::new(topic.clone(), *partition);
        match event {
            Event::BrokerDies { broker } => self.node_index(*broker).map(|_| self.kill(*broker))?,
            Event::NodeRestarts { node } => self.restart(*node)?,
            Event::BrokerReturns { broker } => self.revive(*broker)?,
            Event::BrokerJoins { broker, rack, disk_bytes } => {
                if broker.0 < 0 || self.node(*broker).is_some() {
                    return Err(ClusterError::Refused(format!("{broker} is not free as a broker's id")));
                }
                let (rack, disk_bytes) = (rack.clone(), *disk_bytes);
                self.add_broker(snapshot::Broker { rack, disk_bytes, ..snapshot::Broker::new(*broker) });
            }
            Event::BrokerSlows { broker, produce_latency_ms, copy_bytes_per_sec } => {
                self.set_speed(*broker, Duration::from_millis(*produce_latency_ms), *copy_bytes_per_sec)?;
            }
            Event::BrokerRecovers { broker } => self.set_speed(*broker, HEALTHY_PRODUCE_LATENCY, None)?,
            Event::LogDirFails { broker, dir } => self.fail_dirs(&[self.named_dir(*broker, dir)?]),
            Event::LogDirRecovers { broker, dir } => self.repair_dir(self.named_dir(*broker, dir)?),
            Event::ControllerLags { controller } => self.set_caught_up(*controller, false)?,
            Event::ControllerCatchesUp { controller } => self.set_caught_up(*controller, true)?,
            Event::RecordsWritten { topic, partition, records } => {
                self.write_records(&id(topic, partition), records)?;
            }
            Event::GroupChanged { group } => self.set_group(group)?,
            Event::ReplicaLags { topic, partition, broker } => {
                self.hold_back(id(topic, partition), *broker)?
            }
            Event::ReplicaCatchesUp { topic, partition, broker } => {
                let id = id(topic, partition);
                self.check_replica(&id, *broker)?;
                self.held_back.remove(&(id.clone(), *broker));
                self.change(&id, |_| {});
                self.catch_up();
            }
            Event::TopicCreated { topic, replicas, size_bytes, configs } => {
                self.create_topic(topic, replicas, *size_bytes, configs)?;
            }
            Event::TopicDeleted { topic } => self.delete_topic(topic)?,
            Event::TrafficChanges { topic, partition, bytes_in_per_sec } => {
                self.set_traffic(topic, *partition, *bytes_in_per_sec)?;
            }
            Event::PartitionMoved { topic, partition, replicas } => {
                self.reassign(&id(topic, partition), replicas)?
            }
            Event::MoveCancelled { topic, partition } => self.cancel(&id(topic, partition))?,
            Event::ConfigChanged { resource, key, value } => {
                self.alter_configs(&ConfigChange {
                    resource: resource.clone(),
                    values: [(key.clone(), value.clone())].into(),
                })?;
            }
            Event::QuotaChanged { entity, key, value } => {
                self.quotas.alter(&QuotaChange {
                    entity: entity.clone(),
                    key: key.clone(),
                    value: *value,
                })?;
            }
            Event::ThrottlesWiped => self.wipe_throttles()?,
            Event::ClusterUnreachable => self.reachable = false,
            Event::ClusterReachable => self.reachable = true,
        }
        Ok(())
    }

    fn set_speed(
        &mut self,
        broker: BrokerId,
        latency: Duration,
        copy_bytes_per_sec: Option<u64>,
    ) -> ClusterResult<()> {
        let at = self.node_index(broker)?;
        let node = &mut self.nodes[at];
        node.produce_latency = latency;
        node.slowest_produce = node.slowest_produce.max(latency);
        node.copy_bytes_per_sec = copy_bytes_per_sec.map_or(UNTHROTTLED_BYTES_PER_SEC, |rate| rate as f64);
        self.reread_limits(at);
        Ok(())
    }

    fn check_replica(&self, id: &PartitionId, broker: BrokerId) -> ClusterResult<()> {
        if !self.partition(id)?.replicas.contains(&broker) {
            return Err(ClusterError::NotFound(format!("{id} has no replica on broker {broker}")));
        }
        Ok(())
    }

    fn hold_back(&mut self, id: PartitionId, broker: BrokerId) -> ClusterResult<()> {
        self.check_replica(&id, broker)?;
        if self.partition(&id)?.isr.as_slice() == [broker] {
            return Err(ClusterError::Refused(format!(
                "broker {broker} has the only replica of {id} that is in sync"
            )));
        }
        self.held_back.insert((id.clone(), broker));
        self.change(&id, |partition| partition.isr.retain(|member| *member != broker));
        Ok(())
    }

    fn create_topic(
        &mut self,
        name: &TopicName,
        replicas: &[Replicas],
        size_bytes: u64,
        configs: &ConfigValues,
    ) -> ClusterResult<()> {
        let refuse = |cause: String| ClusterError::Refused(format!("cannot create topic {name:?}: {cause}"));
        snapshot::check_topic_name(name).map_err(refuse)?;
        if self.topics.contains_key(name) {
            return Err(refuse("it exists".to_owned()));
        }
        for &broker in replicas.iter().flatten() {
            self.node_index(broker)?;
        }
        let partition = |(replicas, partition): (&Replicas, i32)| snapshot::Partition {
            partition,
            replicas: replicas.clone(),
            size_bytes: Some(size_bytes),
            bytes_in_per_sec: Some(0.0),
            end_offset: Some((size_bytes / 1_000) as i64),
            ..snapshot::Partition::default()
        };
        let topic = snapshot::Topic {
            name: name.clone(),
            id: Some(format!(
                "{TOPIC_ID_PREFIX}{}",
                self.last_topic_id.max(self.topics_made.into()).wrapping_add(1)
            )),
            configs: configs.clone(),
            partitions: replicas.iter().zip(0..).map(partition).collect(),
            ..snapshot::Topic::default()
        };
        let alone = Snapshot {
            brokers: vec![snapshot::Broker::new(BrokerId(0))],
            topics: vec![topic],
            ..Snapshot::default()
        };
        alone.check().map_err(|fault| refuse(fault.to_string()))?;
        alone.topics.into_iter().for_each(|topic| self.add_topic(topic, Placement::New));
        Ok(())
    }

    fn delete_topic(&mut self, name: &TopicName) -> ClusterResult<()> {
        let topic = self.topic(name)?;
        let partitions = topic.layout.partitions.iter().enumerate();
        let partitions: Vec<_> = partitions.map(|(at, it)| (topic.id(at), it.replicas.clone())).collect();
        self.charge_topic(name, -1.0);
        for (id, replicas) in partitions {
            replicas.into_iter().for_each(|broker| self.delete_replica(&id, broker));
            self.moving.remove(&id);
            self.out_of_sync.remove(&id);
        }
        self.topics.remove(name);
        self.forget_commits(name);
        Ok(())
    }

    fn set_traffic(&mut self, name: &TopicName, only: Option<i32>, bytes_per_sec: f64) -> ClusterResult<()> {
        if !(bytes_per_sec.is_finite() && bytes_per_sec >= 0.0) {
            return Err(ClusterError::Refused("bytes_in_per_sec must be 0 or more".to_owned()));
        }
        let only = only
            .map(|partition| self.find(&PartitionId::new(name.clone(), partition)))
            .transpose()?
            .map(|(_, at)| at);
        let (serial, now) = (self.topic(name)?.serial, self.now);
        self.charge_topic(name, -1.0);
        let logs = self.topics.get_mut(name).into_iter().flat_map(|topic| topic.logs.iter_mut().enumerate());
        logs.filter(|&(at, _)| only.is_none_or(|only| only == at))
            .for_each(|(_, log)| log.set_traffic(bytes_per_sec, now));
        self.charge_topic(name, 1.0);
        self.reroute(serial, None);
        Ok(())
    }

    fn wipe_throttles(&mut self) -> ClusterResult<()> {
        let throttled = |configs: &ConfigValues| keys::THROTTLES.iter().any(|key| configs.contains_key(*key));
        let brokers = self
            .nodes
            .iter()
            .filter(|node| node.broker.alive)
            .map(|node| ConfigResource::Broker(node.broker.id));
        let topics = self.topics.iter().filter(|(_, topic)| throttled(&topic.configs));
        let resources: Vec<_> =
            brokers.chain(topics.map(|(name, _)| ConfigResource::Topic(name.clone()))).collect();
        resources.into_iter().try_for_each(|resource| {
            self.alter_configs(&ConfigChange {
                resource,
                values: keys::THROTTLES.map(|key| (key.to_owned(), None)).into(),
            })
        })
    }
}
