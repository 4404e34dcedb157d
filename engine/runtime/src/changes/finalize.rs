//! Raises `metadata.version`, which ends an upgrade.

use async_trait::async_trait;
use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{ClusterResult, GrantKind, NodeState, Outcomes, Scope};
use kastellan_records::{Action, ActionKind, Target};

use super::{invalid, values};
use crate::gate::{Change, Consent, Entry, Gate, Need, Request, Sight, Verdict, Wire};
use crate::nodes;
use crate::runs::ActiveRun;
use crate::text::some_of;

#[derive(Clone, Copy)]
pub(crate) struct Finalize {
    from: i16,
    to: i16,
}

impl Finalize {
    pub fn to(level: i16) -> Self {
        Self { from: 0, to: level }
    }
}

#[async_trait]
impl Request for Finalize {
    type Change = Self;

    fn needs(&self) -> Vec<Need<'_>> {
        vec![Need::Any(GrantKind::Features)]
    }

    async fn judge(&mut self, gate: &Gate<'_>, _: &ActiveRun) -> HostResult<Verdict<Self>> {
        let now = gate.cluster.kafka()?.metadata_version().await?;
        if now.finalized >= self.to {
            return Ok(Vec::new().into());
        } else if now.supported < self.to {
            let message = format!("a broker supports metadata.version only up to level {}", now.supported);
            return Err(invalid(message));
        }
        // A node that is away may still run the former version, and could then never start again.
        let (nodes, _) = nodes::read(gate.cluster, Scope::All).await?;
        let away: Vec<_> = nodes.0.values().filter(|node| node.state != NodeState::Up).collect();
        if !away.is_empty() {
            let message = format!("metadata.version is not finalized while {} is not up", some_of(away));
            return Err(HostError::new(ErrorCode::Busy, message));
        }
        Ok(vec![Self { from: now.finalized, ..*self }].into())
    }
}

#[async_trait]
impl Change for Finalize {
    fn entry(&self) -> Entry {
        Entry::new(ActionKind::Finalize, Target::MetadataVersion, self.from, self.to)
    }

    fn read(action: &Action) -> Option<Self> {
        values(action).map(|(from, to)| Self { from, to })
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        let mut outcomes = Vec::new();
        for change in changes {
            outcomes.push(wire.kafka.finalize_metadata_version(change.to).await);
        }
        Ok(outcomes)
    }

    async fn is_applied(&self, sight: &Sight<'_>) -> HostResult<Option<bool>> {
        Ok(Some(sight.cluster.kafka()?.metadata_version().await?.finalized >= self.to))
    }

    fn consent(&self) -> Consent {
        Consent::Own
    }

    fn is_revertible(&self) -> bool {
        false
    }

    fn loss(&self) -> Option<String> {
        let Self { from, to } = self;
        Some(format!(
            "the way back to the former Kafka version: metadata.version goes from level {from} to {to}"
        ))
    }
}
