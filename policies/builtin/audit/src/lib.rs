//! The `audit` policy: reports what endangers a cluster's data or availability, and changes nothing.

mod checks;
mod cluster;
mod drill;
mod finding;
mod settings;

use kastellan_sdk::{Error, Outcome, Policy, Result, done, json, run};
use serde::Serialize;

use crate::cluster::Cluster;
use crate::drill::Drill;
use crate::finding::{Counts, Finding};
use crate::settings::Settings;

struct Audit;
kastellan_sdk::export!(Audit);

#[derive(Serialize)]
struct Report {
    summary: String,
    #[serde(flatten)]
    counts: Counts,
    findings: Vec<Finding>,
    /// The checks that could not be made, and why.
    not_checked: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    drill: Option<Drill>,
}

impl Policy for Audit {
    const NAME: &str = "audit";
    const DESCRIPTION: &str = "Reports what endangers the cluster's data or availability. Changes nothing.";
    type Settings = Settings;
    type State = ();

    fn validate(settings: &Settings) -> Result<()> {
        settings.check()
    }

    fn step(settings: Settings, _: Option<()>) -> Result<Outcome> {
        let Some(cluster) = Cluster::read(settings.drill.is_some())? else {
            // A failure, since a success would resolve the findings that could not be looked for.
            let findings = [checks::no_controller()];
            publish(&findings);
            let error = Error::new("the brokers answer and no controller does, so nothing else was checked");
            return Err(error.with_report(json!({ "findings": findings })));
        };
        let report = audit(&cluster, &settings)?;
        publish(&report.findings);
        done(report)
    }
}

fn publish(findings: &[Finding]) {
    for Finding { code, subject, severity, message, remedy } in findings {
        run::finding(code.name(), subject, *severity, message, remedy);
    }
}

fn audit(cluster: &Cluster, settings: &Settings) -> Result<Report> {
    let drill = settings.drill.as_ref().map(|loss| drill::run(cluster, loss)).transpose()?;
    let findings = checks::all(cluster, settings);
    let counts = Counts::of(&findings);
    let summary = match &drill {
        Some(drill) => format!("{} {counts}", drill.summary),
        None => counts.to_string(),
    };
    Ok(Report {
        summary,
        counts,
        findings: finding::bounded(findings),
        not_checked: cluster.unknown.clone(),
        drill,
    })
}

#[cfg(test)]
mod tests;
