//! Topic and broker configs: what is inherited, what Kafka refuses, and the throttled-replica lists.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_model::{
    BrokerId, ClusterError, ClusterResult, ConfigChange, ConfigEntry, ConfigResource, ConfigSource, Configs,
    Topic, keys,
};

use crate::snapshot::ConfigValues;
use crate::state::State;

const MAX_VALUE_BYTES: usize = 32_767;

const RETENTION_KEYS: [&str; 4] =
    [keys::RETENTION_MS, keys::RETENTION_BYTES, keys::LOCAL_RETENTION_MS, keys::LOCAL_RETENTION_BYTES];

pub(crate) enum ReplicaList {
    All,
    Only(BTreeSet<(i32, BrokerId)>),
}

impl ReplicaList {
    fn parse(text: &str) -> Option<Self> {
        if text.trim() == "*" {
            return Some(Self::All);
        }
        let entry = |entry: &str| {
            let (partition, broker) = entry.split_once(':')?;
            Some((partition.parse().ok()?, BrokerId(broker.parse().ok()?)))
        };
        text.split(',')
            .map(str::trim)
            .filter(|entry| !entry.is_empty())
            .map(entry)
            .collect::<Option<_>>()
            .map(Self::Only)
    }

    pub fn names(&self, partition: i32, broker: BrokerId) -> bool {
        match self {
            Self::All => true,
            Self::Only(replicas) => replicas.contains(&(partition, broker)),
        }
    }
}

pub(crate) struct ThrottleLists {
    pub leader: ReplicaList,
    pub follower: ReplicaList,
}

impl ThrottleLists {
    pub fn of(configs: &ConfigValues) -> Self {
        let list = |key: &str| {
            configs
                .get(key)
                .and_then(|text| ReplicaList::parse(text))
                .unwrap_or(ReplicaList::Only(BTreeSet::new()))
        };
        Self { leader: list(keys::LEADER_REPLICAS), follower: list(keys::FOLLOWER_REPLICAS) }
    }

    pub fn is_empty(&self) -> bool {
        [&self.leader, &self.follower]
            .iter()
            .all(|list| matches!(list, ReplicaList::Only(only) if only.is_empty()))
    }

    /// The partitions that either list names, each once.
    pub fn partitions(&self, topic: &Topic) -> Vec<i32> {
        let (ReplicaList::Only(leader), ReplicaList::Only(follower)) = (&self.leader, &self.follower) else {
            return topic.partitions.iter().map(|partition| partition.index).collect();
        };
        let mut partitions: Vec<i32> = leader.union(follower).map(|&(partition, _)| partition).collect();
        partitions.dedup();
        partitions
    }
}

impl State {
    /// A key that the snapshot does not give is absent, since its value is unknown.
    pub fn configs(&self, resource: &ConfigResource, wanted: &[&str]) -> ClusterResult<Configs> {
        let unknown = || Err(ClusterError::Unknown(format!("the snapshot lacks the configs of {resource}")));
        let shared;
        // Each layer outranks those before it.
        let layers: &[(&ConfigValues, ConfigSource)] = match resource {
            ConfigResource::Topic(name) => {
                let topic = self.topic(name)?;
                if topic.configs_unknown {
                    return unknown();
                }
                let same_name = [keys::MIN_ISR, keys::UNCLEAN_ELECTION].into_iter();
                shared = same_name
                    .filter_map(|key| Some((key.to_owned(), self.rest.cluster_configs.get(key)?.clone())))
                    .collect();
                &[
                    (&self.rest.topic_defaults, ConfigSource::Default),
                    (&shared, ConfigSource::Cluster),
                    (&topic.configs, ConfigSource::Topic),
                ]
            }
            ConfigResource::Broker(id) => {
                let node = &self.nodes[self.live_node_index(*id)?];
                if node.unreachable {
                    let cause = format!("{resource} did not answer when the snapshot was taken");
                    return Err(ClusterError::Unreachable(cause));
                }
                if node.configs_unknown {
                    return unknown();
                }
                &[
                    (&self.rest.broker_defaults, ConfigSource::Default),
                    (&node.static_configs, ConfigSource::Static),
                    (&self.rest.cluster_configs, ConfigSource::Cluster),
                    (&node.configs, ConfigSource::Broker),
                ]
            }
            ConfigResource::Cluster => &[(&self.rest.cluster_configs, ConfigSource::Cluster)],
        };
        let mut configs = BTreeMap::new();
        for &(values, source) in layers {
            let entry = |(key, value): (&String, &String)| {
                (key.clone(), ConfigEntry { value: Some(value.clone()), source })
            };
            match wanted {
                [] => configs.extend(values.iter().map(entry)),
                _ => configs.extend(wanted.iter().filter_map(|&key| values.get_key_value(key)).map(entry)),
            }
        }
        Ok(Configs(configs))
    }

    /// All of the change or none.
    pub fn alter_configs(&mut self, change: &ConfigChange) -> ClusterResult<()> {
        let resource = &change.resource;
        for (key, value) in change.values.iter().filter_map(|(key, value)| Some((key, value.as_ref()?))) {
            check_value(key, value)
                .map_err(|cause| ClusterError::Refused(format!("{key} of {resource} {cause}")))?;
        }
        let apply = |values: &mut ConfigValues| {
            for (key, value) in &change.values {
                match value {
                    Some(value) => values.insert(key.clone(), value.clone()),
                    None => values.remove(key),
                };
            }
        };
        match resource {
            ConfigResource::Topic(name) => {
                let serial = self.topic(name)?.serial;
                self.charge_topic(name, -1.0);
                if let Some(topic) = self.topics.get_mut(name) {
                    apply(&mut topic.configs);
                    topic.throttled = ThrottleLists::of(&topic.configs);
                }
                self.charge_topic(name, 1.0);
                self.reroute(serial, None);
                if RETENTION_KEYS.iter().any(|key| change.values.contains_key(*key)) {
                    self.schedule_retention(name);
                }
            }
            ConfigResource::Broker(id) => {
                let at = self.live_node_index(*id)?;
                apply(&mut self.nodes[at].configs);
                self.reread_limits(at);
            }
            ConfigResource::Cluster => {
                apply(&mut self.rest.cluster_configs);
                (0..self.nodes.len()).for_each(|at| self.reread_limits(at));
            }
        }
        Ok(())
    }
}

/// Checks the keys whose meaning the simulation knows.
fn check_value(key: &str, value: &str) -> Result<(), String> {
    if value.len() > MAX_VALUE_BYTES {
        return Err(format!("is {} bytes long; Kafka allows {MAX_VALUE_BYTES}", value.len()));
    }
    let at_least = |least: i64| {
        (
            value.trim().parse::<i64>().is_ok_and(|number| number >= least),
            format!("a whole number from {least} up"),
        )
    };
    let (valid, expected) = match key {
        keys::LEADER_RATE | keys::FOLLOWER_RATE | keys::LOG_DIR_RATE => at_least(0),
        keys::MIN_ISR | keys::SEGMENT_BYTES => at_least(1),
        keys::RETENTION_MS | keys::RETENTION_BYTES => at_least(-1),
        keys::LOCAL_RETENTION_MS | keys::LOCAL_RETENTION_BYTES => at_least(-2),
        keys::LEADER_REPLICAS | keys::FOLLOWER_REPLICAS => {
            (ReplicaList::parse(value).is_some(), "a list of PARTITION:BROKER, or *".to_owned())
        }
        keys::UNCLEAN_ELECTION | keys::REMOTE_STORAGE => (
            ["true", "false"].iter().any(|word| value.trim().eq_ignore_ascii_case(word)),
            "true or false".to_owned(),
        ),
        keys::CLEANUP_POLICY => (
            value.split(',').all(|part| matches!(part.trim(), "delete" | "compact")),
            "delete, compact or both".to_owned(),
        ),
        _ => return Ok(()),
    };
    if valid { Ok(()) } else { Err(format!("must be {expected}, not {value:?}")) }
}
