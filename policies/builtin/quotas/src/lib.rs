//! The `quotas` policy: keeps a cluster's client quotas as they are declared.

mod budget;
mod plan;
mod precedence;
mod quota;
mod report;
mod settings;

use std::time::Duration;

use kastellan_sdk::configs::{self, Configs, Resource};
use kastellan_sdk::storage::{self, Scope};
use kastellan_sdk::{Context, Grant, Outcome, Policy, Result, again, done, metadata, metrics, quotas, run};

use crate::plan::{Memory, Present};
use crate::report::{Report, Throttled};
use crate::settings::{Mode, Override, Settings};

const MEMORY_KEY: &str = "quotas";
const OVERRIDE_KEY: &str = "override";
const REPLICA_SELECTOR: &str = "replica.selector.class";
const EXPORT_FILE: &str = "settings.json";

struct Quotas;
kastellan_sdk::export!(Quotas);

/// The first step has recorded which quotas the second will set, so that they are known to be this job's even
/// if that step crashes.
#[derive(serde::Serialize, serde::Deserialize)]
struct Claimed {}

impl Policy for Quotas {
    const NAME: &str = "quotas";
    const DESCRIPTION: &str =
        "Keeps client quotas as declared, and holds applications to cluster-wide budgets.";
    const GRANTS: &[Grant] = &[Grant::Quotas];
    type Settings = Settings;
    type State = Claimed;

    fn validate(settings: &Settings) -> Result<()> {
        settings.check()
    }

    fn step(settings: Settings, claimed: Option<Claimed>) -> Result<Outcome<Claimed>> {
        if claimed.is_none() {
            start_override(settings.r#override.as_ref())?;
        }
        let present = Present::new(quotas::current()?, quotas::overrides(), run::now_ms());
        let shares = read_shares(&settings)?;
        let mut memory: Memory = storage::get(Scope::Job, MEMORY_KEY)?.unwrap_or_default();
        if run::info("job").is_none() {
            // All runs outside a job share one memory, and each may be about other clients.
            memory.disown();
        }
        let plan = plan::plan(&settings, &shares, &present, &memory)?;

        if settings.mode == Mode::Enforce && settings.declares() {
            if !plan.changes.is_empty() {
                if claimed.is_none() {
                    memory.claim(&plan);
                    storage::put(Scope::Job, MEMORY_KEY, &memory)?;
                    return again(Duration::ZERO, Claimed {});
                }
                quotas::set(&plan.changes.iter().map(plan::Change::for_host).collect::<Vec<_>>())?;
            }
            storage::put(Scope::Job, MEMORY_KEY, &plan.memory)?;
        }

        let report = Report::new(&settings, plan, shares, &present, read_throttled(), run::is_dry_run());
        report.findings.iter().for_each(run::Finding::publish);
        if let Some(exported) = &report.settings {
            storage::put(Scope::Run, EXPORT_FILE, exported)?;
        }
        done(report)
    }
}

/// A schedule starts an override only once: otherwise one that was left in a job's settings would never end.
fn start_override(wanted: Option<&Override>) -> Result<()> {
    let Some(wanted) = wanted else {
        return if run::is_scheduled() { storage::delete(Scope::Job, OVERRIDE_KEY) } else { Ok(()) };
    };
    let quotas = wanted.quotas()?;
    let fingerprint = serde_json::to_string(&(&quotas, wanted.period()))?;
    if run::is_scheduled() {
        if storage::get::<String>(Scope::Job, OVERRIDE_KEY)?.as_ref() == Some(&fingerprint) {
            return Ok(());
        }
        storage::put(Scope::Job, OVERRIDE_KEY, &fingerprint)?;
    }
    for (slot, value) in quotas {
        let quota = quotas::Quota { entity: slot.entity.for_host(), key: slot.key.clone(), value };
        quotas::set_override(&quota, wanted.period()).context(format_args!("cannot override {slot}"))?;
    }
    Ok(())
}

fn read_shares(settings: &Settings) -> Result<Vec<budget::Share>> {
    let topics: Vec<&String> = settings.budgets().iter().map(|budget| &budget.topic).collect();
    if topics.is_empty() {
        return Ok(Vec::new());
    }
    let alive: Vec<_> =
        metadata::brokers()?.iter().filter(|it| it.alive).map(|it| Resource::Broker(it.id)).collect();
    // A broker that does not say may have one.
    let selects = |configs: &Result<Configs>| {
        configs.as_ref().map_or(true, |it| it.value(REPLICA_SELECTOR).is_some_and(|class| !class.is_empty()))
    };
    let followers_serve = settings.budgets().iter().any(|budget| budget.consumer_byte_rate.is_some())
        && configs::get_many(alive.iter().copied(), &[REPLICA_SELECTOR])?.iter().any(selects);
    let brokers = budget::Brokers { alive: alive.len(), followers_serve };
    Ok(budget::shares(settings, &metadata::of_topics(&topics)?, &brokers))
}

/// `None` unless the brokers' metrics tell. Quotas are enforced whether or not they do.
fn read_throttled() -> Option<Vec<Throttled>> {
    let (mut clients, mut is_whole) = (Vec::new(), true);
    for request in ["produce", "fetch"] {
        let rates = metrics::latest(&format!("client.{request}_bytes_per_sec")).ok()?;
        for delay in metrics::latest(&format!("client.{request}_throttle_ms")).ok()? {
            is_whole &= delay.measured;
            let bytes_per_sec =
                rates.iter().find(|rate| rate.subject == delay.subject).map(|rate| rate.value.round());
            clients.push(Throttled {
                subject: delay.subject,
                request,
                throttle_ms: delay.value.ceil(),
                bytes_per_sec,
            });
        }
    }
    is_whole &= !clients.is_empty();
    clients.retain(|client| client.throttle_ms > 0.0);
    (is_whole || !clients.is_empty()).then_some(clients)
}

#[cfg(test)]
mod tests;
