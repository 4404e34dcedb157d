//! `kastellan findings`: the problems that runs and the health watch have reported.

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
    /// The latest resolved findings instead
    #[arg(long, global = true)]
    resolved: bool,
    /// Only those of this severity or a higher one
    #[arg(long, global = true, value_parser = ["info", "warning", "critical"], default_value = "info")]
    severity: String,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the open findings, most severe first. It is the default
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
    } else {
        output::line(table(&findings, resolved))?;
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
    let mut findings = Vec::new();
    for name in session.cluster_names().await? {
        let path = format!("/v1/clusters/{}/findings", escape(&name));
        if resolved {
            let page: List<Finding> =
                session.get(&format!("{path}?resolved=true&limit={LATEST_RESOLVED}")).await?;
            if page.next.is_some() {
                output::note(format_args!("Cluster {name} has older ones, which the HTTP API lists."));
            }
            findings.extend(page.items);
        } else {
            findings.extend(session.list(&path).await?);
        }
    }
    findings.sort_by_key(|it| std::cmp::Reverse((it.resolved_at, it.severity)));
    Ok(findings)
}

fn table(findings: &[Finding], resolved: bool) -> Table {
    let when = if resolved { "ENDED" } else { "LAST SEEN" };
    let mut table =
        Table::new(["CLUSTER", "SEVERITY", "CODE", "SUBJECT", when, "REPORTED BY", ">RUN", "MESSAGE"]);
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
