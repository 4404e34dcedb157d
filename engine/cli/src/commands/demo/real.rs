//! The demo on a real cluster, where it touches only topics and a client id of its own.

use std::path::{Path, PathBuf};

use anyhow::Context;
use kastellan_config::Config;
use kastellan_input::{Assignment, Reassignment};
use kastellan_kafka::Kafka;
use kastellan_model::{
    Broker, Cluster, ClusterWriter, Outcomes, PartitionId, QuotaChange, Replicas, Scope, TopicName,
};
use serde_json::json;

use super::story::{Story, say};
use super::{CLUSTER, QUOTA_KEY, quota_entity, quota_job};
use crate::exit::bad_input;
use crate::output;

const PARTITIONS: i32 = 6;

pub struct Real {
    kafka: Kafka,
    servers: String,
    command_config: Option<PathBuf>,
    topic: TopicName,
    /// Those that the topic starts on.
    brokers: Vec<Broker>,
    newcomer: Broker,
}

fn all_applied(outcomes: Outcomes) -> anyhow::Result<()> {
    Ok(outcomes.into_iter().collect::<Result<(), _>>()?)
}

impl Real {
    pub async fn connect(servers: &str, command_config: Option<&Path>) -> anyhow::Result<Self> {
        let kafka = Kafka::new(servers, command_config).map_err(bad_input)?;
        let mut brokers = kafka.metadata(Scope::Nothing).await?.brokers;
        brokers.retain(|broker| broker.alive);
        brokers.truncate(4);
        let newcomer = brokers.pop().filter(|_| brokers.len() >= 2);
        let newcomer = newcomer
            .ok_or_else(|| bad_input("the demo needs three live brokers; `scripts/kafka up` starts four"))?;
        Ok(Self {
            kafka,
            servers: servers.to_owned(),
            command_config: command_config.map(std::path::absolute).transpose()?,
            topic: format!("kastellan-demo-{:06x}", fastrand::u32(..1 << 24)).into(),
            brokers,
            newcomer,
        })
    }

    pub fn introduction(&self) -> String {
        format!(
            "This is the real cluster at {}.\nThe demo changes only its own topic, {}, and its own client id's quota, and \
             removes both at the end.",
            self.servers, self.topic
        )
    }

    fn partitions(&self) -> Vec<PartitionId> {
        (0..PARTITIONS).map(|partition| PartitionId::new(self.topic.clone(), partition)).collect()
    }

    fn replicas(&self, partition: i32) -> [&Broker; 2] {
        [0, 1].map(|at| &self.brokers[(partition as usize + at) % self.brokers.len()])
    }

    fn assignment(&self, order: impl Fn(&mut Replicas)) -> Vec<(PartitionId, Replicas)> {
        let assign = |id: PartitionId| {
            let mut replicas = self.replicas(id.partition).iter().map(|broker| broker.id).collect();
            order(&mut replicas);
            (id, replicas)
        };
        self.partitions().into_iter().map(assign).collect()
    }

    /// Each partition gives the newcomer one replica: where it can, the one that shares its rack.
    fn plan(&self) -> String {
        let entry = |partition: i32| {
            let [first, second] = self.replicas(partition);
            let replicas = if second.rack == self.newcomer.rack {
                [first, &self.newcomer]
            } else {
                [&self.newcomer, second]
            };
            Assignment::new(&*self.topic, partition, replicas.map(|broker| broker.id.0))
        };
        json!(Reassignment::from_iter((0..PARTITIONS).map(entry))).to_string()
    }

    pub fn config(&self, folder: &Path) -> anyhow::Result<Config> {
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let properties = self
            .command_config
            .as_ref()
            .map(|path| format!("command_config = {}", quoted(&path.to_string_lossy())));
        let (servers, properties, topic, plan) =
            (quoted(&self.servers), properties.unwrap_or_default(), &self.topic, self.plan());
        let text = format!(
            "[clusters.{CLUSTER}]
             bootstrap_servers = {servers}
             {properties}
             sample_every = '5s'

             [jobs.leaders]
             policy = 'leader-rebalance'
             grants = {{ elect = ['{topic}'] }}
             settings = {{ topics = ['{topic}'] }}

             [jobs.fill]
             policy = 'migrate'
             approval = 'manual'
             grants = {{ elect = ['{topic}'], reassign = ['{topic}'] }}
             settings = {{ plan = '{plan}', throttle = '4MB/s' }}

             {}",
            quota_job()
        );
        Config::parse(&text, folder).map_err(bad_input)
    }

    pub async fn tell(&self, story: &Story<'_>) -> anyhow::Result<()> {
        let (partitions, topics) = (self.partitions(), [self.topic.clone()]);
        let bytes_each = if story.quick { 2_000_000 } else { 16_000_000 };
        story.chapter("Leaders come back").await?;
        // Created backwards and then reordered, which leaves each leader where a restart would.
        let backwards: Vec<Replicas> =
            self.assignment(|replicas| replicas.reverse()).into_iter().map(|(_, it)| it).collect();
        self.kafka.create_topic(&self.topic, &backwards, &[("min.insync.replicas", "1")]).await?;
        self.kafka.produce_filler(&partitions, bytes_each).await?;
        let lopsided =
            self.assignment(|_| {}).into_iter().filter(|(_, replicas)| replicas[0] == self.brokers[0].id);
        all_applied(self.kafka.reassign(&lopsided.collect::<Vec<_>>()).await?)?;
        let size = output::bytes(bytes_each * PARTITIONS as u64);
        say(format_args!(
            "The topic holds {size}, and broker {} has lost its leaders as if it had restarted.",
            self.brokers[0].id
        ))?;
        story.restore_leaders(Scope::Topics(&topics)).await?;

        story.chapter(&format!("Broker {} is filled, after an approval", self.newcomer.id)).await?;
        let id = story.approve_fill().await?;
        story.finish_fill(id, Scope::Topics(&topics)).await?;
        story.restore_quota(&self.kafka).await
    }

    pub async fn clear(&self) -> anyhow::Result<()> {
        let quota = QuotaChange { entity: quota_entity(), key: QUOTA_KEY.to_owned(), value: None };
        let (topic, quota) =
            (self.kafka.delete_topic(&self.topic).await, self.kafka.alter_quotas(&[quota]).await);
        topic.with_context(|| format!("the demo's topic {} is left", self.topic))?;
        quota.map_err(Into::into).and_then(all_applied).context("the demo's quota may be left")?;
        output::line(format_args!("Removed the topic {} and the demo's quota.", self.topic))
    }
}
