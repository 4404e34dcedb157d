//! `kastellan findings`: the problems that runs and the health watch have reported.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use kastellan_http::List;
use kastellan_records::{Finding, Severity};
use serde_json::json;

use crate::exit::Exit;
use crate::output::{self, Table};
use crate::session::{self, Session, escape};
use crate::target::Target;

/// As many of a cluster's resolved findings as are listed. There may be months of them.
const LATEST_RESOLVED: usize = 100;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// List the findings that have most recently been resolved, instead of the open ones
    #[arg(long, global = true)]
    resolved: bool,
    /// List only findings of this severity or a higher one
    #[arg(long, global = true, value_parser = ["info", "warning", "critical"], default_value = "info")]
    severity: String,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the open findings, most severe first. `kastellan findings` alone does the same
    List,
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<Exit> {
    let Args { resolved, severity, .. } = args;
    let mut findings = session::with(target, async |session| read(session, resolved).await).await?;
    findings.retain(|finding| finding.severity >= Severity::from_name(&severity));
    if target.json {
        output::json(&json!({ "items": findings }))?;
    } else if findings.is_empty() {
        let state = if resolved { "resolved" } else { "open" };
        let limit =
            if severity == "info" { String::new() } else { format!(" of severity {severity} or higher") };
        output::line(format_args!("There are no {state} findings{limit}."))?;
    } else if resolved {
        output::line(history(&findings))?;
    } else {
        output::line(with_remedies(&findings))?;
    }
    Ok(Exit::Success)
}

async fn read(session: &Session, resolved: bool) -> anyhow::Result<Vec<Finding>> {
    if session.has_samples() && !resolved {
        for cluster in session.clusters().await?.into_iter().map(|cluster| cluster.summary) {
            if let Some(cause) = cluster.error {
                output::note(format_args!(
                    "warning: cluster {} cannot be read, so its findings may be old: {cause}",
                    cluster.name
                ));
            }
        }
    }
    if !session.is_served() && !resolved {
        output::note(
            "No server is watching, so only earlier runs' findings are known. `kastellan run audit` checks the cluster now.",
        );
    }
    let mut findings = Vec::new();
    for name in session.cluster_names().await? {
        let path = format!("/v1/clusters/{}/findings", escape(&name));
        if resolved {
            let page: List<Finding> =
                session.get(&format!("{path}?resolved=true&limit={LATEST_RESOLVED}")).await?;
            if page.next.is_some() {
                output::note(format_args!(
                    "Cluster {name} has older resolved findings, which the HTTP API lists."
                ));
            }
            findings.extend(page.items);
        } else {
            findings.extend(session.list(&path).await?);
        }
    }
    findings.sort_by_key(|it| Reverse((it.resolved_at, it.severity)));
    Ok(findings)
}

/// Findings of one kind share a heading, and those with the same remedy share that.
fn with_remedies(findings: &[Finding]) -> String {
    let mut sorted: Vec<&Finding> = findings.iter().collect();
    sorted.sort_by_key(|&it| (Reverse(it.severity), &it.cluster, &it.code));
    let kinds =
        sorted.chunk_by(|a, b| (a.severity, &a.cluster, &a.code) == (b.severity, &b.cluster, &b.code));
    let paragraph = |kind: &[&Finding]| {
        let (first, seen) = (kind[0], kind.iter().map(|it| it.last_seen_at).max().unwrap_or_default());
        let reporters: BTreeSet<_> = kind.iter().flat_map(|it| &it.reported_by).collect();
        let mut lines = vec![format!(
            "{}: {} on {} (last seen {}, by {})",
            first.severity.name(),
            first.code,
            first.cluster,
            output::ago(seen),
            output::listed(reporters)
        )];
        for alike in kind.chunk_by(|a, b| a.remedy == b.remedy) {
            lines.extend(alike.iter().map(|it| format!("  {}: {}", it.subject, it.message)));
            lines.extend((!alike[0].remedy.is_empty()).then(|| format!("    {}", alike[0].remedy)));
        }
        lines.iter().map(|line| output::one_line(line)).collect::<Vec<_>>().join("\n")
    };
    kinds.map(paragraph).collect::<Vec<_>>().join("\n\n")
}

fn history(findings: &[Finding]) -> Table {
    let mut table =
        Table::new(["CLUSTER", "SEVERITY", "CODE", "SUBJECT", "ENDED", "REPORTED BY", ">RUN", "MESSAGE"]);
    for finding in findings {
        let how = if finding.expired { " (expired)" } else { "" };
        table.row([
            finding.cluster.clone(),
            finding.severity.name().to_owned(),
            finding.code.clone(),
            finding.subject.clone(),
            output::ago(finding.resolved_at.unwrap_or(finding.last_seen_at)) + how,
            finding.reported_by.join(", "),
            finding.run.map_or("-".to_owned(), |run| run.to_string()),
            finding.message.clone(),
        ]);
    }
    table
}
