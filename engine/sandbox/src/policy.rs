//! Calls a compiled policy, each time in a fresh instance.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kastellan_model::host::Host;
use kastellan_model::policy::{Description, Fault, Limits, Outcome, Policy};

use crate::bindings::{PolicyPre, lifecycle};
use crate::guest::{Guest, clip, size};
use crate::meter::Meter;
use crate::pool::Pool;

const DESCRIBE_TIME: Duration = Duration::from_secs(5);
const MAX_DESCRIPTION_BYTES: usize = 256 << 10;
const MAX_DELAY_DAYS: u64 = 31;

pub struct WasmPolicy {
    linked: PolicyPre<Guest>,
    pool: Arc<Pool>,
    description: Description,
}

/// A call of one of the policy's exports.
trait Export: Send + 'static {
    type Answer: Send + 'static;

    fn call(
        self,
        exports: &lifecycle::Guest,
        store: &mut wasmtime::Store<Guest>,
    ) -> impl Future<Output = wasmtime::Result<Self::Answer>> + Send;
}

struct Describe;
struct Validate(String);
struct Step(Option<Vec<u8>>);

impl Export for Describe {
    type Answer = String;

    async fn call(
        self,
        exports: &lifecycle::Guest,
        store: &mut wasmtime::Store<Guest>,
    ) -> wasmtime::Result<String> {
        exports.call_describe(store).await
    }
}

impl Export for Validate {
    type Answer = Result<(), String>;

    async fn call(
        self,
        exports: &lifecycle::Guest,
        store: &mut wasmtime::Store<Guest>,
    ) -> wasmtime::Result<Self::Answer> {
        exports.call_validate(store, &self.0).await
    }
}

impl Export for Step {
    type Answer = lifecycle::Outcome;

    async fn call(
        self,
        exports: &lifecycle::Guest,
        store: &mut wasmtime::Store<Guest>,
    ) -> wasmtime::Result<Self::Answer> {
        exports.call_step(store, self.0.as_deref()).await
    }
}

impl WasmPolicy {
    /// Instantiates the component once, to ask what it is.
    pub async fn describe(linked: PolicyPre<Guest>, pool: Arc<Pool>) -> Result<Self, String> {
        let policy = Self { linked, pool, description: Description::default() };
        let limits = Limits { guest_time: DESCRIBE_TIME, ..Limits::default() };
        let json = policy
            .call(Describe, None, limits)
            .await
            .map_err(|fault| format!("it does not start: {fault}"))?;
        if json.len() > MAX_DESCRIPTION_BYTES {
            return Err(format!("its description is over the limit of {}", size(MAX_DESCRIPTION_BYTES)));
        }
        let description = serde_json::from_str(&json);
        let description =
            description.map_err(|error| clip(format!("its description is not valid: {error}")))?;
        Ok(Self { description, ..policy })
    }

    async fn call<E: Export>(
        &self,
        export: E,
        host: Option<Arc<dyn Host>>,
        limits: Limits,
    ) -> Result<E::Answer, Fault> {
        let meter = Arc::new(Meter::new(limits, host));
        let (linked, pool, guest_meter) = (self.linked.clone(), self.pool.clone(), meter.clone());
        let call = async move {
            let _place = pool.enter().await.map_err(|_| Fault::Abandoned)?;
            guest_meter.start();
            guest_meter.check()?;
            let mut store = Guest::store(pool, guest_meter);
            let answer = match linked.instantiate_async(&mut store).await {
                Ok(instance) => export.call(instance.kastellan_policy_lifecycle(), &mut store).await,
                Err(error) => Err(error),
            };
            let guest = store.data();
            guest.meter.pause();
            if let Some(wasi) = &guest.wasi {
                wasi.flush();
            }
            answer.map_err(|error| guest.fault(&error))
        };
        Unfinished { call: Some(Box::pin(call)), meter }.finish().await
    }
}

type Call<T> = Pin<Box<dyn Future<Output = Result<T, Fault>> + Send>>;

/// A call that, if its caller gives up, is left to reach the end of the host call that it is in.
struct Unfinished<T: Send + 'static> {
    call: Option<Call<T>>,
    meter: Arc<Meter>,
}

impl<T: Send> Unfinished<T> {
    async fn finish(mut self) -> Result<T, Fault> {
        let answer = self.call.as_mut().ok_or(Fault::Abandoned)?.await;
        self.call = None;
        answer
    }
}

impl<T: Send> Drop for Unfinished<T> {
    fn drop(&mut self) {
        if let Some(call) = self.call.take()
            && !std::thread::panicking()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            self.meter.abandon();
            runtime.spawn(call);
        }
    }
}

#[async_trait]
impl Policy for WasmPolicy {
    fn description(&self) -> &Description {
        &self.description
    }

    async fn validate(&self, settings: &str, limits: Limits) -> Result<Result<(), String>, Fault> {
        Ok(self.call(Validate(settings.to_owned()), None, limits).await?.map_err(clip))
    }

    async fn step(
        &self,
        host: Arc<dyn Host>,
        state: Option<&[u8]>,
        limits: Limits,
    ) -> Result<Outcome, Fault> {
        let outcome = self.call(Step(state.map(<[u8]>::to_vec)), Some(host), limits).await?;
        bounded(outcome, limits)
    }
}

fn bounded(outcome: lifecycle::Outcome, limits: Limits) -> Result<Outcome, Fault> {
    let within = |what: &str, bytes: usize, limit: usize| {
        if bytes > limit {
            return Err(Fault::Limit(format!(
                "the policy's {what} is {} over its limit of {}",
                size(bytes - limit),
                size(limit)
            )));
        }
        Ok(())
    };
    Ok(match outcome {
        lifecycle::Outcome::Done(report) => {
            within("report", report.len(), limits.report_bytes)?;
            Outcome::Done { report }
        }
        lifecycle::Outcome::Again(lifecycle::Wait { delay_ms, state }) => {
            within("state", state.len(), limits.state_bytes)?;
            if delay_ms > MAX_DELAY_DAYS * 86_400_000 {
                let message = format!(
                    "the policy asked for a delay of {delay_ms} ms, over the limit of {MAX_DELAY_DAYS} days"
                );
                return Err(Fault::Limit(message));
            }
            Outcome::Again { delay: Duration::from_millis(delay_ms), state }
        }
        lifecycle::Outcome::ContinueAs(lifecycle::Handover { policy, settings }) => {
            Outcome::ContinueAs { policy: clip(policy), settings }
        }
        lifecycle::Outcome::Failed(lifecycle::Failure { code, message, report }) => {
            within("report", report.as_ref().map_or(0, String::len), limits.report_bytes)?;
            Outcome::Failed { code: clip(code), message: clip(message), report }
        }
    })
}
