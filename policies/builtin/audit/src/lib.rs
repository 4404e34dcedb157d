//! The `audit` policy: reports what endangers a cluster's data or availability, and changes nothing.

mod checks;
mod cluster;
mod drill;
mod finding;
mod gaps;
mod settings;

use kastellan_sdk::{Error, Outcome, Policy, Result, done, json, run};
use serde::Serialize;

use crate::cluster::Cluster;
use crate::drill::Drill;
use crate::finding::{Counts, Finding, counted};
use crate::gaps::Gaps;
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
    #[serde(skip)]
    gaps: Gaps,
}

impl Report {
    /// A check that could not be made might have found anything.
    fn failure(&self, settings: &Settings) -> Option<String> {
        let least = settings.fail_on?;
        let grave: Vec<_> = self.findings.iter().filter(|finding| finding.severity >= least).collect();
        match (grave.first(), self.not_checked.iter().find(|reason| !self.gaps.routine.contains(reason))) {
            (Some(first), _) => {
                Some(format!("fail_on: {}, such as: {}", counted(grave.len(), "finding"), first.message))
            }
            (None, unread) => unread.map(|reason| format!("fail_on: it could not check {reason}")),
        }
    }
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
        let Some(cluster) = Cluster::read()? else {
            // A failure, since a success would resolve the findings that could not be looked for.
            let findings = [checks::no_controller()];
            findings.iter().for_each(Finding::publish);
            let error = Error::new("the brokers answer and no controller does, so nothing else was checked");
            return Err(error.with_report(json!({ "findings": findings })));
        };
        let report = audit(&cluster, &settings)?;
        report.findings.iter().for_each(Finding::publish);
        run::not_checked(&report.gaps.unchecked());
        match report.failure(&settings) {
            Some(cause) => Err(Error::new(cause).with_report(&report)),
            None => done(report),
        }
    }
}

fn audit(cluster: &Cluster, settings: &Settings) -> Result<Report> {
    let drill = settings.drill.as_ref().map(|loss| drill::run(cluster, loss)).transpose()?;
    let mut gaps = Gaps::of(cluster, settings);
    let findings = checks::all(cluster, settings, &mut gaps);
    let counts = Counts::of(&findings);
    let summary = match &drill {
        Some(drill) => format!("{} {counts}", drill.summary),
        None => counts.to_string(),
    };
    let (findings, left_out) = finding::bounded(findings);
    // These are still true, and must not be resolved for want of room.
    left_out.iter().for_each(|finding| gaps.skip(&[finding.code], Some(&finding.subject)));
    gaps.skipped.retain(|(code, _)| code.is_none_or(|code| !settings.ignore.contains(&code)));
    let not_checked = std::mem::take(&mut gaps.reasons);
    Ok(Report { summary, counts, findings, not_checked, drill, gaps })
}

#[cfg(test)]
mod tests;
