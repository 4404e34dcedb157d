//! Topic and broker configs: what is inherited, what Kafka refuses, and the throttled-replica lists.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_model::{
    BrokerId, ClusterError, ClusterResult, ConfigChange, ConfigEntry, ConfigResource, ConfigSource, Configs,
    Topic, TopicName, keys,
};

use crate::dirs::CORDONED_DIRS;
use crate::logs::Log;
use crate::snapshot::ConfigValues;
use crate::state::State;

const MAX_VALUE_BYTES: usize = 32_767;

const DELETE_ON_DISABLE: &str = "remote.log.delete.on.disable";

/// The topic configs that decide what a retention check deletes, and their names as cluster defaults.
const RETENTION_KEYS: [(&str, &str); 6] = [
    (keys::RETENTION_MS, "log.retention.ms"),
    (keys::RETENTION_BYTES, "log.retention.bytes"),
    (keys::LOCAL_RETENTION_MS, "log.local.retention.ms"),
    (keys::LOCAL_RETENTION_BYTES, "log.local.retention.bytes"),
    (keys::CLEANUP_POLICY, "log.cleanup.policy"),
    (keys::SEGMENT_BYTES, "log.segment.bytes"),
];

pub(crate) fn is_on(value: Option<&str>) -> bool {
    value.is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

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
                let same_name = [keys::MIN_ISR, keys::UNCLEAN_ELECTION].map(|key| (key, key));
                shared = same_name
                    .into_iter()
                    .chain(RETENTION_KEYS)
                    .filter_map(|(key, default)| {
                        Some((key.to_owned(), self.rest.cluster_configs.get(default)?.clone()))
                    })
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
        for (key, value) in &change.values {
            self.check_config(resource, key, value.as_deref())
                .map_err(|cause| ClusterError::Refused(format!("{key} of {resource} {cause}")))?;
        }
        let writes = |key: &str| change.values.contains_key(key);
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
                let topic = self.topic(name)?;
                let (serial, mut configs) = (topic.serial, topic.configs.clone());
                apply(&mut configs);
                // The controller drops a topic's write that changes nothing, but not a broker's or the cluster's.
                let min_isr_changes = configs.get(keys::MIN_ISR) != topic.configs.get(keys::MIN_ISR);
                let tiering_ends = self.check_tiering(&topic.configs, &configs).map_err(|cause| {
                    ClusterError::Refused(format!("cannot change the configs of {resource}: {cause}"))
                })?;
                self.charge_topic(name, -1.0);
                if let Some(topic) = self.topics.get_mut(name) {
                    topic.throttled = ThrottleLists::of(&configs);
                    topic.configs = configs;
                    topic.logs.iter_mut().filter(|_| tiering_ends).for_each(Log::delete_remote);
                }
                self.charge_topic(name, 1.0);
                self.reroute(serial, None);
                if min_isr_changes {
                    self.min_isr_written(name);
                }
                if RETENTION_KEYS.iter().any(|(key, _)| writes(key)) || writes(keys::REMOTE_STORAGE) {
                    self.schedule_retention(name, self.now);
                }
            }
            ConfigResource::Broker(id) => {
                let at = self.live_node_index(*id)?;
                apply(&mut self.nodes[at].configs);
                self.reread_limits(at);
                if writes(CORDONED_DIRS) {
                    self.reread_cordon(at);
                }
            }
            ConfigResource::Cluster => {
                apply(&mut self.rest.cluster_configs);
                (0..self.nodes.len()).for_each(|at| self.reread_limits(at));
                let names: Vec<TopicName> = self.topics.keys().cloned().collect();
                if writes(keys::MIN_ISR) {
                    names.iter().for_each(|name| self.min_isr_written(name));
                }
                if RETENTION_KEYS.iter().any(|(_, default)| writes(default)) {
                    names.iter().for_each(|name| self.schedule_retention(name, self.now));
                }
            }
        }
        Ok(())
    }

    /// No value is a removal.
    fn check_config(&self, resource: &ConfigResource, key: &str, value: Option<&str>) -> Result<(), String> {
        match (resource, key, value) {
            (ConfigResource::Broker(_), keys::MIN_ISR, Some(_)) if self.rest.elr => {
                Err("cannot be set per broker while eligible leader replicas are enabled".to_owned())
            }
            (ConfigResource::Cluster, keys::MIN_ISR, None) if self.rest.elr => {
                Err("cannot be removed while eligible leader replicas are enabled".to_owned())
            }
            (ConfigResource::Cluster, CORDONED_DIRS, Some(_)) => Err("can only be set per broker".to_owned()),
            (ConfigResource::Broker(id), CORDONED_DIRS, Some(paths)) => {
                self.node_of.get(id).map_or(Ok(()), |&at| self.check_cordon(at, paths))
            }
            (_, _, Some(value)) => check_value(key, value),
            (_, _, None) => Ok(()),
        }
    }

    /// Checks a topic's new overrides, and says whether they turn tiering off and so delete its remote data.
    fn check_tiering(&self, old: &ConfigValues, new: &ConfigValues) -> Result<bool, String> {
        let inherited = |key: &str| {
            let default = RETENTION_KEYS.iter().find(|(of_topic, _)| *of_topic == key);
            let dynamic = default.and_then(|(_, default)| self.rest.cluster_configs.get(*default));
            dynamic.or(self.rest.topic_defaults.get(key))
        };
        let value = |key: &str| new.get(key).or(inherited(key)).map(String::as_str);
        if !is_on(value(keys::REMOTE_STORAGE)) {
            let was_on = is_on(old.get(keys::REMOTE_STORAGE).map(String::as_str));
            if was_on && !is_on(value(DELETE_ON_DISABLE)) {
                return Err(format!("tiering can only be turned off with {DELETE_ON_DISABLE}=true"));
            }
            return Ok(was_on);
        }
        if value(keys::CLEANUP_POLICY).is_some_and(|policy| policy.contains("compact")) {
            return Err("a tiered topic cannot be compacted".to_owned());
        }
        let number = |key: &str| value(key)?.trim().parse::<i64>().ok();
        for (local, whole) in [
            (keys::LOCAL_RETENTION_MS, keys::RETENTION_MS),
            (keys::LOCAL_RETENTION_BYTES, keys::RETENTION_BYTES),
        ] {
            if number(local).zip(number(whole)).is_some_and(|(it, most)| most >= 0 && (it == -1 || it > most))
            {
                return Err(format!("{local} cannot be above {whole}"));
            }
        }
        Ok(false)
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
        keys::UNCLEAN_ELECTION | keys::REMOTE_STORAGE | DELETE_ON_DISABLE => (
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
