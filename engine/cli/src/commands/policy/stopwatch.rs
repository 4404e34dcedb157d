//! Times each step of the policies that a compiler makes.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use kastellan_model::host::Host;
use kastellan_model::policy::{Compiler, Description, Fault, Limits, Outcome, Policy};

type Laps = Arc<Mutex<Vec<Duration>>>;

pub struct Stopwatch {
    compiler: Arc<dyn Compiler>,
    laps: Laps,
}

struct Timed {
    policy: Arc<dyn Policy>,
    laps: Laps,
}

impl Stopwatch {
    pub fn new(compiler: Arc<dyn Compiler>) -> Self {
        Self { compiler, laps: Laps::default() }
    }

    /// The steps since it was last asked.
    pub fn take(&self) -> Vec<Duration> {
        std::mem::take(&mut self.laps.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[async_trait]
impl Compiler for Stopwatch {
    async fn compile(&self, component: Arc<[u8]>) -> Result<Arc<dyn Policy>, String> {
        Ok(Arc::new(Timed { policy: self.compiler.compile(component).await?, laps: self.laps.clone() }))
    }
}

#[async_trait]
impl Policy for Timed {
    fn description(&self) -> &Description {
        self.policy.description()
    }

    async fn validate(&self, settings: &str, limits: Limits) -> Result<Result<(), String>, Fault> {
        self.policy.validate(settings, limits).await
    }

    async fn step(
        &self,
        host: Arc<dyn Host>,
        state: Option<&[u8]>,
        limits: Limits,
    ) -> Result<Outcome, Fault> {
        let started = Instant::now();
        let outcome = self.policy.step(host, state, limits).await;
        self.laps.lock().unwrap_or_else(PoisonError::into_inner).push(started.elapsed());
        outcome
    }
}
