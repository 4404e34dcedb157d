//! `elect`, `reassign` and `throttle`.

use kastellan_model::host::MoveInFlight;
use kastellan_model::{BrokerId, PartitionId, Replicas};
use wasmtime::Result;

use super::{Answer, broker_numbers, millis, partition_ids};
use crate::bindings::wit::types::{self, Refusal};
use crate::bindings::wit::{elect, reassign, throttle};
use crate::guest::Guest;

impl elect::Host for Guest {
    async fn preferred(&mut self, partitions: Vec<types::PartitionId>) -> Answer<Vec<Refusal>> {
        let host = self.host()?;
        self.refusals(host.elect(partition_ids(partitions))).await
    }
}

fn lift(targets: Vec<reassign::Target>) -> Vec<(PartitionId, Replicas)> {
    targets
        .into_iter()
        .map(|it| (it.partition.into(), it.replicas.into_iter().map(BrokerId).collect()))
        .collect()
}

impl reassign::Host for Guest {
    async fn check(&mut self, targets: Vec<reassign::Target>, resize: bool) -> Answer<Vec<Refusal>> {
        let host = self.host()?;
        self.refusals(host.check_moves(lift(targets), resize)).await
    }

    async fn start(&mut self, targets: Vec<reassign::Target>, resize: bool) -> Answer<Vec<Refusal>> {
        let host = self.host()?;
        self.refusals(host.start_moves(lift(targets), resize)).await
    }

    async fn cancel(&mut self, partitions: Vec<types::PartitionId>) -> Answer<Vec<Refusal>> {
        let host = self.host()?;
        self.refusals(host.cancel_moves(partition_ids(partitions))).await
    }

    async fn in_flight(&mut self) -> Result<Vec<reassign::Move>> {
        let lower = |it: &MoveInFlight| reassign::Move {
            partition: (&it.partition).into(),
            original: broker_numbers(&it.original),
            target: broker_numbers(&it.target),
            started_ms: millis(it.started),
            cancelling: it.cancelling,
        };
        self.ask(|host| host.moves_in_flight().iter().map(lower).collect())
    }

    async fn set_log_dir(&mut self, partition: types::PartitionId, broker: i32, dir: String) -> Answer<()> {
        let host = self.host()?;
        self.answer(host.set_log_dir(partition.into(), BrokerId(broker), dir)).await
    }

    async fn cordon(&mut self, broker: i32) -> Answer<()> {
        let host = self.host()?;
        self.answer(host.cordon(BrokerId(broker))).await
    }

    async fn remove_log_dir(&mut self, broker: i32, dir: String) -> Answer<()> {
        let host = self.host()?;
        self.answer(host.remove_log_dir(BrokerId(broker), dir)).await
    }
}

impl throttle::Host for Guest {
    async fn set(&mut self, rates: Vec<throttle::Rate>, reason: String) -> Answer<()> {
        let host = self.host()?;
        let rates = rates.into_iter().map(|rate| (BrokerId(rate.broker), rate.bytes_per_sec)).collect();
        self.answer(host.set_rates(rates, &reason)).await
    }

    async fn clear(&mut self, brokers: Vec<i32>) -> Answer<()> {
        let host = self.host()?;
        self.answer(host.clear_rates(brokers.into_iter().map(BrokerId).collect())).await
    }

    async fn rates(&mut self) -> Result<Vec<throttle::Rate>> {
        let lower = |(BrokerId(broker), bytes_per_sec)| throttle::Rate { broker, bytes_per_sec };
        self.ask(|host| host.rates().into_iter().map(lower).collect())
    }

    async fn operator_bounds(&mut self) -> Result<throttle::Bounds> {
        let bounds = self.ask(|host| host.operator_bounds())?;
        Ok(throttle::Bounds {
            min_bytes_per_sec: bounds.min_bytes_per_sec,
            max_bytes_per_sec: bounds.max_bytes_per_sec,
        })
    }
}
