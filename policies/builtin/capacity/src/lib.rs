//! The `capacity` policy: how much traffic and disk each region has room for. It changes nothing.

mod advice;
mod assess;
mod cluster;
mod dirs;
mod logi;
mod report;
mod series;
mod settings;
mod surplus;
mod volumes;

use kastellan_sdk::{Outcome, Policy, Result, done, run};

use crate::cluster::Cluster;
use crate::settings::Settings;

struct Capacity;
kastellan_sdk::export!(Capacity);

impl Policy for Capacity {
    const NAME: &str = "capacity";
    const DESCRIPTION: &str =
        "Compares each region's peak traffic and disk with its capacity. Changes nothing.";
    const FILES: &[&str] = &["region_capacity_config"];
    type Settings = Settings;
    type State = ();

    fn validate(settings: &Settings) -> Result<()> {
        settings.check()
    }

    fn step(settings: Settings, _: Option<()>) -> Result<Outcome> {
        let method = settings.method(&run::info("cluster").unwrap_or_default())?;
        let report = assess::assess(&Cluster::read(&settings, &method)?, &settings, &method)?;
        report.findings.iter().for_each(run::Finding::publish);
        run::not_checked(&advice::unchecked(&report));
        done(report)
    }
}

#[cfg(test)]
mod tests;
