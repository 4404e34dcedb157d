//! The rates that a policy asks for. The leases that carry them out are the host's business.

use std::collections::BTreeMap;
use std::time::Duration;

use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{BrokerId, GrantKind};
use kastellan_records::RunStatus;

use super::{StepHost, invalid};
use crate::actions::unjournaled;
use crate::text::printable;

const BROKERS: usize = 10_000;
const REASON_BYTES: usize = 1 << 10;

impl StepHost {
    pub(super) async fn set_throttle(&self, rates: Vec<(BrokerId, u64)>, reason: &str) -> HostResult<()> {
        self.granted(GrantKind::Throttle, [])?;
        if let Some((broker, rate)) = rates.iter().find(|&&(_, rate)| rate == 0 || rate > i64::MAX as u64) {
            return Err(invalid(format!("broker {broker} cannot have a rate of {rate} bytes a second")));
        }
        if rates.len() + self.run.status().rates.len() > BROKERS {
            return Err(HostError::new(
                ErrorCode::Limit,
                format!("a run may have rates for {BROKERS} brokers"),
            ));
        }
        // Changing a rate is always allowed, but a run that is blocked cannot begin to throttle.
        if !self.run.has_turn() && self.run.status().rates.is_empty() {
            self.unblocked()?;
        }
        self.approved(&[]).await?;
        // Before the lock, so that runs which wait for their turn hold nobody up.
        let new_turn = self.unblocked().is_ok() && !self.run.has_turn();
        if new_turn {
            self.runner.take_turn(&self.run)?;
        }
        let acting = self.runner.act(&self.run.cluster).await?;
        if new_turn {
            acting.refuse_if_held().await?;
        }
        self.change_rates(|current| current.extend(rates)).await?;
        acting.sync_throttles(&self.run, &[], &printable(reason, REASON_BYTES)).await
    }

    pub(super) async fn clear_throttle(&self, brokers: Vec<BrokerId>) -> HostResult<()> {
        self.granted(GrantKind::Throttle, [])?;
        let acting = self.runner.act(&self.run.cluster).await?;
        self.change_rates(|current| current.retain(|broker, _| !brokers.contains(broker))).await?;
        acting.sync_throttles(&self.run, &[], "lifted").await
    }

    async fn change_rates(&self, change: impl FnOnce(&mut BTreeMap<BrokerId, u64>)) -> HostResult<()> {
        let changed = |status: &mut RunStatus| {
            let before = status.rates.clone();
            change(&mut status.rates);
            status.rates != before
        };
        self.run.update_if(&self.runner, Vec::new(), changed).await.map(drop).map_err(unjournaled)
    }

    /// The probe makes a topic and writes to it, so it waits for an approval as a change does.
    pub(super) async fn probe(&self) -> HostResult<BTreeMap<BrokerId, Duration>> {
        self.granted(GrantKind::Throttle, [])?;
        if !self.run.has_turn() {
            self.unblocked()?;
        }
        self.approved(&[]).await?;
        Ok(self.run.cluster.kafka()?.produce_latency().await?)
    }
}
