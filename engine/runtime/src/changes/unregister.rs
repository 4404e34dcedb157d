//! Makes Kafka forget a broker that is gone for good.

use std::collections::BTreeSet;

use async_trait::async_trait;
use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{BrokerId, ClusterError, ClusterResult, GrantKind, Outcomes, Scope};
use kastellan_records::{Action, ActionKind, Target};

use crate::clusters::ManagedCluster;
use crate::gate::{Change, Entry, Gate, Need, Request, Sight, Verdict, Wire};
use crate::runs::ActiveRun;
use crate::text::some_of;

#[derive(Clone, Copy)]
pub(crate) struct Unregister(pub BrokerId);

impl Unregister {
    /// Refuses unless the broker is known to be down and to hold no replica.
    pub async fn check_gone(self, cluster: &ManagedCluster) -> HostResult<()> {
        let (Self(broker), name, reader) = (self, &cluster.name, cluster.reader()?);
        let hidden = cluster.hidden().await?.storage.topics;
        let metadata = cluster.metadata(Scope::All).await?;
        let remembered = reader.metrics.missing_brokers().iter().any(|it| it.id == broker)
            || reader.metrics.forgotten_brokers().contains(&broker);
        if metadata.broker(broker).is_none() && !remembered {
            return Err(HostError::new(
                ErrorCode::NotFound,
                format!("cluster {name} has no broker {broker}"),
            ));
        }
        let held = metadata.partitions().filter(|(_, partition)| partition.replicas.contains(&broker));
        let held: Vec<_> = held.map(|(id, _)| id).collect();
        let refusal = if metadata.is_alive(broker) {
            format!("broker {broker} is alive; stop it before you unregister it")
        } else if !held.is_empty() {
            format!(
                "broker {broker} still holds replicas ({}); move them to other brokers first",
                some_of(&held)
            )
        } else if !hidden.is_empty() {
            format!(
                "broker {broker} may hold replicas of topics that ACLs hide ({}); give Kastellan's user the ACL \
                 Describe on every topic",
                some_of(BTreeSet::from_iter(hidden.keys()))
            )
        } else if reader.cluster.quorum().await.is_err_and(|it| matches!(it, ClusterError::Unsupported(_))) {
            format!(
                "cluster {name} is in ZooKeeper mode, where a stopped broker is not registered; only forget it"
            )
        } else {
            return Ok(());
        };
        Err(HostError::new(ErrorCode::Guardrail, refusal))
    }
}

#[async_trait]
impl Request for Unregister {
    type Change = Self;

    fn needs(&self) -> Vec<Need<'_>> {
        vec![Need::Everywhere(GrantKind::Reassign)]
    }

    async fn judge(&mut self, gate: &Gate<'_>, _: &ActiveRun) -> HostResult<Verdict<Self>> {
        match self.check_gone(gate.cluster).await {
            // A step that is repeated finds its work done.
            Err(error) if error.code == ErrorCode::NotFound => Ok(Vec::new().into()),
            checked => checked.map(|()| vec![*self].into()),
        }
    }
}

#[async_trait]
impl Change for Unregister {
    fn entry(&self) -> Entry {
        Entry::new(ActionKind::Unregister, Target::Broker(self.0), "registered", "unregistered")
    }

    fn read(action: &Action) -> Option<Self> {
        if let Target::Broker(broker) = action.target { Some(Self(broker)) } else { None }
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        let mut outcomes = Vec::new();
        for Self(broker) in changes {
            outcomes.push(wire.kafka.unregister_broker(*broker).await);
        }
        Ok(outcomes)
    }

    /// Before Kafka 4.0 a dead broker is not listed, whether or not it is registered.
    async fn is_applied(&self, sight: &Sight<'_>) -> HostResult<Option<bool>> {
        Ok(sight.metadata.broker(self.0).map(|_| false))
    }

    /// A broker that starts registers itself again.
    fn is_revertible(&self) -> bool {
        false
    }
}
