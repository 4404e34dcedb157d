//! Removes the throttles that another tool's reassignment has left behind.

use async_trait::async_trait;
use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{BrokerId, ClusterError, ConfigResource, GrantKind, Scope, TopicName, keys};
use kastellan_records::Setting;

use super::config::SetConfig;
use crate::gate::{Gate, Need, Request, Verdict};
use crate::runs::ActiveRun;
use crate::settings;

/// Of every live broker, and of these topics.
#[derive(Default)]
pub(crate) struct ClearThrottles {
    pub topics: Vec<TopicName>,
    /// Set by the judging: something is being copied, so every throttle stays.
    pub moving: bool,
    /// Set by the judging: the brokers that are down, and keep theirs.
    pub down: Vec<BrokerId>,
}

#[async_trait]
impl Request for &mut ClearThrottles {
    type Change = SetConfig;

    fn needs(&self) -> Vec<Need<'_>> {
        vec![Need::Everywhere(GrantKind::Throttle)]
    }

    async fn judge(&mut self, gate: &Gate<'_>, _: &ActiveRun) -> HostResult<Verdict<SetConfig>> {
        gate.leases().refuse_if_held().await?;
        let (kafka, metadata) = (gate.cluster.kafka()?, gate.cluster.metadata(Scope::Moving).await?);
        let storage = kafka.storage(Scope::All).await?;
        let (live, down): (Vec<_>, Vec<_>) = metadata.brokers.iter().partition(|broker| broker.alive);
        if let Some(silent) = live.iter().find(|it| storage.dirs.iter().all(|dir| dir.broker != it.id)) {
            let message =
                format!("broker {} does not say whether it is copying between directories", silent.id);
            return Err(HostError::new(ErrorCode::Cluster, message));
        }
        self.down = down.iter().map(|broker| broker.id).collect();
        self.moving = gate.state.mover.holder().is_some()
            || metadata.partitions().next().is_some()
            || storage.topics.values().flatten().any(|log| log.future);
        if self.moving {
            return Ok(Vec::new().into());
        }
        let brokers = live.iter().map(|broker| ConfigResource::Broker(broker.id));
        let resources = brokers.chain(self.topics.iter().cloned().map(ConfigResource::Topic));
        let mut throttles: Vec<Setting> = resources
            .flat_map(|resource| keys::THROTTLES.map(|key| Setting::config(resource.clone(), key)))
            .collect();
        // The host undoes its own leases, and puts back what was there before them.
        throttles.retain(|setting| gate.state.leases.get(setting).is_none());
        let mut changes = Vec::new();
        for (setting, value) in settings::read(&*kafka, &metadata, throttles.iter()).await? {
            match value {
                Ok(None) | Err(ClusterError::NotFound(_)) => {}
                before => changes.push(SetConfig { setting, before: before?, after: None }),
            }
        }
        Ok(changes.into())
    }
}
