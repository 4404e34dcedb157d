//! The rates that a policy asks for. The leases that carry them out are the host's business.

use std::collections::BTreeMap;

use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{BrokerId, GrantKind};
use kastellan_records::RunStatus;

use super::{StepHost, invalid};
use crate::changes::leased::Leased;
use crate::clusters::identify;
use crate::gate::{self, Gate, Need, Stop};
use crate::journal::unjournaled;
use crate::moves;
use crate::text::printable;

const BROKERS: usize = 10_000;
const REASON_BYTES: usize = 1 << 10;

impl StepHost {
    pub(super) async fn set_throttle(&self, rates: Vec<(BrokerId, u64)>, reason: &str) -> Result<(), Stop> {
        let (runner, run) = (&*self.runner, &*self.run);
        gate::authorize(run, &[Need::Any(GrantKind::Throttle)])?;
        if let Some((broker, rate)) = rates.iter().find(|&&(_, rate)| rate == 0 || rate > i64::MAX as u64) {
            return Err(
                invalid(format!("broker {broker} cannot have a rate of {rate} bytes a second")).into()
            );
        }
        if rates.len() + run.status().rates.len() > BROKERS {
            let message = format!("a run may have rates for {BROKERS} brokers");
            return Err(HostError::new(ErrorCode::Limit, message).into());
        }
        identify(runner, &run.cluster).await?;
        // Changing a rate is always allowed, but a run that is blocked cannot begin to throttle.
        if !run.has_turn() && run.status().rates.is_empty() {
            gate::unblocked(runner, run)?;
        }
        gate::approved::<Leased>(runner, run, Vec::new()).await?;
        // Before the gate, so that runs which wait for their turn hold nobody up.
        let new_turn = gate::unblocked(runner, run).is_ok() && !run.has_turn();
        if new_turn {
            moves::take_turn(runner, run)?;
        }
        let gate = Gate::enter(runner, &run.cluster).await?;
        if new_turn {
            gate.leases().refuse_if_held().await?;
        }
        self.change_rates(|current| current.extend(rates)).await?;
        Ok(gate.leases().sync_throttles(run, &[], &printable(reason, REASON_BYTES)).await?)
    }

    pub(super) async fn clear_throttle(&self, brokers: Vec<BrokerId>) -> HostResult<()> {
        gate::authorize(&self.run, &[Need::Any(GrantKind::Throttle)])?;
        let gate = Gate::enter(&self.runner, &self.run.cluster).await?;
        self.change_rates(|current| current.retain(|broker, _| !brokers.contains(broker))).await?;
        gate.leases().sync_throttles(&self.run, &[], "lifted").await
    }

    async fn change_rates(&self, change: impl FnOnce(&mut BTreeMap<BrokerId, u64>)) -> HostResult<()> {
        let changed = |status: &mut RunStatus| {
            let before = status.rates.clone();
            change(&mut status.rates);
            status.rates != before
        };
        self.run.update_if(&self.runner, Vec::new(), changed).await.map(drop).map_err(unjournaled)
    }
}
