//! Plays a simulation a stretch at a time, with what an operator can do in between.

use std::time::Duration;

use kastellan_model::Clock;
use kastellan_model::host::RateBounds;
use kastellan_records::RunId;

use super::{MOST_STEPS, Simulation};
use crate::{EngineError, EngineResult, RunView, later, runs};

const OPERATOR: &str = "the operator";

impl Simulation {
    /// Plays all runs and events for this long.
    pub async fn pass(&mut self, time: Duration) -> EngineResult<()> {
        let end = later(self.clock.now(), time);
        for _ in 0..MOST_STEPS {
            let next = self.tick().await?;
            let now = self.clock.now();
            if now >= end {
                return Ok(());
            }
            self.clock.set(next.unwrap_or(end).clamp(now, end));
        }
        Err(EngineError::Invalid(format!("{time:?} had not passed after {MOST_STEPS} steps")))
    }

    /// A run as it stands, with all of its actions and its whole log.
    pub async fn run(&self, id: RunId) -> EngineResult<RunView> {
        self.view(id, |_| true).await
    }

    pub async fn pause(&self, id: RunId) -> EngineResult<()> {
        runs::pause(&self.runner, &*self.active(id)?, OPERATOR).await
    }

    pub async fn resume(&self, id: RunId) -> EngineResult<()> {
        runs::resume(&self.runner, &*self.active(id)?, OPERATOR).await
    }

    pub async fn cancel(&self, id: RunId) -> EngineResult<()> {
        runs::cancel(&self.runner, &*self.active(id)?, OPERATOR).await
    }

    pub async fn bound_rates(&self, id: RunId, bounds: RateBounds) -> EngineResult<()> {
        let run = self.active(id)?;
        let reason = runs::bound_rates(&self.runner, &run, bounds, OPERATOR).await?;
        Ok(runs::apply_bounds(&self.runner, &run, &reason).await?)
    }

    /// With no reason, unfreezes the cluster.
    pub async fn freeze(&self, reason: Option<String>) -> EngineResult<()> {
        let cluster = self.runner.clusters.find(None, &self.runner.runs)?;
        cluster.update_shared(&*self.runner.journal, |record| record.frozen = reason).await?;
        Ok(())
    }
}
