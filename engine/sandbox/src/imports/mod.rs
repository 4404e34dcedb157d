//! The WIT's imports, one module an interface. Each only translates: the [`Host`](kastellan_model::host::Host) decides.

mod configs;
mod hooks;
mod layout;
mod metadata;
mod metrics;
mod moves;
mod nodes;
mod quotas;
mod run;
mod units;

use kastellan_model::host::{ErrorCode, HostError, HostResult, Refusals};
use kastellan_model::{BrokerId, PartitionId, Timestamp};
pub use layout::Layout;
pub use metadata::MarkedBroker;

use crate::bindings::wit::types;
use crate::guest::Guest;

/// The outer error ends the step; the inner one goes to the policy.
type Answer<T> = wasmtime::Result<Result<T, types::Error>>;

impl types::Host for Guest {}

impl Guest {
    async fn answer<T>(&mut self, call: impl Future<Output = HostResult<T>>) -> Answer<T> {
        Ok(self.meter.wait(call).await?.map_err(Into::into))
    }

    async fn refusals(
        &mut self,
        call: impl Future<Output = HostResult<Refusals>>,
    ) -> Answer<Vec<types::Refusal>> {
        let refusal = |(id, error): (PartitionId, HostError)| types::Refusal {
            partition: (&id).into(),
            error: error.into(),
        };
        Ok(self.answer(call).await?.map(|refused| refused.into_iter().map(refusal).collect()))
    }
}

impl From<HostError> for types::Error {
    fn from(error: HostError) -> Self {
        Self { code: error.code.name().to_owned(), message: error.message }
    }
}

impl From<&PartitionId> for types::PartitionId {
    fn from(id: &PartitionId) -> Self {
        Self { topic: id.topic.to_string(), partition: id.partition }
    }
}

impl From<types::PartitionId> for PartitionId {
    fn from(id: types::PartitionId) -> Self {
        Self::new(id.topic, id.partition)
    }
}

fn invalid(message: String) -> HostError {
    HostError::new(ErrorCode::Invalid, crate::guest::clip(message))
}

fn partition_ids(ids: Vec<types::PartitionId>) -> Vec<PartitionId> {
    ids.into_iter().map(Into::into).collect()
}

fn broker_numbers(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|broker| broker.0).collect()
}

fn millis(time: Timestamp) -> u64 {
    time.timestamp_millis().try_into().unwrap_or(0)
}
