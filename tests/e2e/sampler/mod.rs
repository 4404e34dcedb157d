//! `kastellan status`, the sampler behind it, and the `capacity`, `quotas` and `audit` policies.

mod audit;
mod brokers;
mod capacity;
mod overrides;
mod quotas;
mod status;

use kastellan_tests::{Kastellan, TestCluster};
use serde_json::Value;

/// With the cluster named `test` and sampled every `secs`. `rest` goes on from the cluster's table.
fn sampling(kafka: &TestCluster, secs: u32, rest: &str) -> Kastellan {
    let kastellan = Kastellan::new();
    let cluster =
        format!("[clusters.test]\nbootstrap_servers = \"{}\"\nsample_every = \"{secs}s\"", kafka.bootstrap());
    kastellan.write(Kastellan::CONFIG, format!("{cluster}\n{rest}"));
    kastellan
}

/// The item whose `key` is `value`.
#[track_caller]
fn item<'a>(items: &'a Value, key: &str, value: impl Into<Value>) -> &'a Value {
    let value = value.into();
    let found = items.as_array().and_then(|items| items.iter().find(|item| item[key] == value));
    found.unwrap_or_else(|| panic!("no {key} is {value} in {items}"))
}
