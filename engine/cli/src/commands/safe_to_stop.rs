//! `kastellan brokers safe-to-stop`: the `audit` policy's drill, answered by exit code.

use std::time::{Duration, Instant};

use anyhow::Context;
use kastellan_input::Span;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::exit::{Exit, bad_input};
use crate::launch::{self, Request};
use crate::output;
use crate::target::Target;

const ASK_EVERY: Duration = Duration::from_secs(2);
const MAX_NAMED: usize = 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The id of a broker or a dedicated controller. Give several to ask whether they can stop together
    #[arg(value_name = "ID", required = true, value_delimiter = ',')]
    brokers: Vec<i32>,
    /// If it is not safe now, wait until it is
    #[arg(long)]
    wait: bool,
    /// With --wait, give up after this long
    #[arg(long, value_name = "DURATION", default_value = "1h", requires = "wait")]
    timeout: Span,
}

#[derive(Deserialize)]
struct Drill {
    summary: String,
    safe: bool,
    offline: Harmed,
    unwritable: Harmed,
    out_of_sync: Harmed,
    not_checked: Vec<String>,
}

#[derive(Deserialize)]
struct Harmed {
    count: usize,
    partitions: Vec<String>,
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<Exit> {
    let began = Instant::now();
    // A snapshot never changes.
    let may_wait = || args.wait && target.snapshot.is_none() && began.elapsed() < args.timeout.0;
    let mut waiting_for = None;
    loop {
        let obstacle = match ask(target, &args.brokers).await {
            Ok((drill, json)) if drill.safe || !may_wait() => return print(target, &drill, &json),
            Ok((drill, _)) => drill.summary,
            // A cluster in a rolling restart drops a call now and then.
            Err(error) if waiting_for.is_some() && may_wait() => format!("{error:#}"),
            Err(error) => return Err(error),
        };
        if waiting_for.as_ref() != Some(&obstacle) {
            output::note(format_args!("Waiting. {obstacle}"));
        }
        waiting_for = Some(obstacle);
        tokio::time::sleep(ASK_EVERY).await;
    }
}

/// A dry run, since it needs no data folder and leaves no findings behind.
async fn ask(target: &Target, brokers: &[i32]) -> anyhow::Result<(Drill, Value)> {
    let settings = [("drill".to_owned(), json!({ "brokers": brokers }))].into_iter().collect();
    let run = launch::run(
        target,
        Request { policy: "audit".into(), settings, dry_run: true, ..Request::default() },
    )
    .await?;
    if run.exit() == Exit::Failure {
        let message = run.error().unwrap_or("the audit did not finish");
        let is_bad_request = run.report()["bad_request"] == true;
        return Err(if is_bad_request { bad_input(message) } else { anyhow::anyhow!("{message}") });
    }
    let json = run.report()["drill"].clone();
    Ok((Drill::deserialize(&json).context("the audit's report has no drill")?, json))
}

fn print(target: &Target, drill: &Drill, json: &Value) -> anyhow::Result<Exit> {
    if target.json {
        output::json(json)?;
    } else {
        let verdict = if drill.safe { "Safe" } else { "Not safe" };
        output::line(format_args!("{verdict}. {}", output::one_line(&drill.summary)))?;
        let fates = [
            ("offline", &drill.offline),
            ("no writes", &drill.unwritable),
            ("not in sync", &drill.out_of_sync),
        ];
        for (fate, harmed) in fates {
            let named = &harmed.partitions[..harmed.partitions.len().min(MAX_NAMED)];
            match harmed.count.saturating_sub(named.len()) {
                _ if named.is_empty() => {}
                0 => output::line(format_args!("  {fate}: {}", named.join(", ")))?,
                more => output::line(format_args!("  {fate}: {} and {more} more", named.join(", ")))?,
            }
        }
        for gap in &drill.not_checked {
            output::line(format_args!("  not checked: {}", output::one_line(gap)))?;
        }
    }
    Ok(if drill.safe { Exit::Success } else { Exit::Failure })
}
