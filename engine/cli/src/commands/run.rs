//! `kastellan run`: one run of a policy.

use chrono::{NaiveTime, TimeDelta};
use chrono_tz::Tz;
use kastellan_input::Span;
use kastellan_model::{Clock, GrantKind, Grants, Guardrail, SystemClock, Timestamp};
use kastellan_schedule::{parse_start, parse_timezone};

use crate::exit::{Exit, bad_input};
use crate::launch::{self, Request, settings};
use crate::output;
use crate::target::Target;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kastellan run migrate --help
  kastellan run leader-rebalance --bootstrap-server localhost:9092
  kastellan run migrate --set plan=plan.json --set throttle.initial=50MB/s --dry-run
  kastellan run migrate --set plan=plan.json --window 'Mon-Fri 22:00-06:00' --timezone Europe/Berlin")]
pub struct Args {
    /// audit, capacity, leader-rebalance, migrate, quotas, rebalance, roll, voters, a policy of your own, or the path of
    /// a .wasm file. With --help after it, lists that policy's settings
    pub policy: String,
    #[command(flatten)]
    settings: settings::Args,
    /// Show what it would do, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Allow the run one more kind of change: elect, reassign, throttle, configs, retention, quotas, voters or features.
    /// hooks=NAME allows it to call that hook
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = grant)]
    grant: Vec<(GrantKind, String)>,
    /// Allow a restart to take these topics offline, or to stop their writes, if that cannot be avoided
    #[arg(long, value_name = "TOPICS", value_delimiter = ',')]
    accept_offline: Vec<String>,
    /// Turn off one safety check for this run, such as rack-spread. A refusal names the check
    #[arg(long, value_name = "GUARDRAIL", value_delimiter = ',')]
    relax: Vec<Guardrail>,
    /// Change the cluster only at these times of the week, such as "Mon-Fri 02:00-05:00". May be repeated
    #[arg(long, value_name = "TIMES")]
    window: Vec<String>,
    #[command(flatten)]
    start: Start,
    /// Hand the run to the server, and return without waiting for it
    #[arg(long, conflicts_with = "dry_run")]
    detach: bool,
}

/// When a run starts.
#[derive(Debug, clap::Args)]
pub struct Start {
    /// Start at this time: 02:00, "2030-01-31 02:00", 2030-01-31T02:00:00Z, or after a delay such as 90m
    #[arg(long, value_name = "TIME")]
    start_at: Option<String>,
    /// The time zone of the times on this command line, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// If another run is moving data, interrupt it and go first. It continues afterwards
    #[arg(long)]
    pub preempt: bool,
}

impl Start {
    /// Says how it has read the time, since a wrong zone would otherwise show only hours later.
    pub fn time(&self) -> anyhow::Result<Option<Timestamp>> {
        let Some(written) = &self.start_at else { return Ok(None) };
        let zone = parse_timezone(self.timezone.as_deref().unwrap_or("UTC")).map_err(bad_input)?;
        let time = start_time(written.trim(), zone, SystemClock.now());
        let time = time.map_err(|cause| bad_input(format_args!("--start-at {written}: {cause}")))?;
        output::note(format_args!("The run starts at {}, {}.", output::time(time), output::ago(time)));
        Ok(Some(time))
    }
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<Exit> {
    let mut grants = Grants::default();
    args.grant.into_iter().for_each(|(kind, name)| grants.0.entry(kind).or_default().0.push(name));
    grants.0.values_mut().for_each(|names| names.0.dedup());
    let request = Request {
        settings: args.settings.read()?,
        start_at: args.start.time()?,
        policy: args.policy,
        dry_run: args.dry_run,
        grants,
        accept_offline: args.accept_offline,
        relax: args.relax,
        windows: args.window,
        timezone: args.start.timezone,
        preempt: args.start.preempt,
        detach: args.detach,
    };
    launch::print_started(target, &launch::run(target, request).await?, !args.detach)
}

/// A kind, with the topics or the hook that it is for.
fn grant(written: &str) -> Result<(GrantKind, String), String> {
    let (kind, name) =
        written.split_once('=').map_or((written, None), |(kind, name)| (kind, Some(name.trim())));
    match (kind.parse()?, name) {
        (GrantKind::Hooks, Some(name)) => Ok((GrantKind::Hooks, name.to_owned())),
        (GrantKind::Hooks, None) => Err("name the hook, as in hooks=restart".to_owned()),
        (kind, None) => Ok((kind, "*".to_owned())),
        (kind, Some(_)) => {
            Err(format!("write --grant {kind}; only a job in the config can limit it to some topics"))
        }
    }
}

fn start_time(written: &str, zone: Tz, now: Timestamp) -> Result<Timestamp, String> {
    let time = if let Ok(time) = written.parse::<NaiveTime>() {
        let local_now = now.with_timezone(&zone).naive_local();
        let today = local_now.date().and_time(time);
        let next = if today > local_now { today } else { today + TimeDelta::days(1) };
        parse_start(&next.to_string(), zone).map_err(|error| error.to_string())?
    } else if let Ok(Span(delay)) = written.trim_start_matches('+').parse() {
        TimeDelta::from_std(delay)
            .ok()
            .and_then(|delay| now.checked_add_signed(delay))
            .ok_or("that is too far away")?
    } else {
        parse_start(written, zone)
            .map_err(|error| format!("{error}; you can also give a time of day, or a delay such as 90m"))?
    };
    // A script's "now" is a little behind by the time that it is read.
    if time < now - TimeDelta::minutes(1) {
        return Err(format!("that was {}", output::ago(time)));
    }
    Ok(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(written: &str) -> Result<String, String> {
        let (zone, now) = (parse_timezone("Europe/Berlin").unwrap(), "2030-03-30T12:00:00Z".parse().unwrap());
        start_time(written, zone, now).map(|time| time.format("%d %H:%M").to_string())
    }

    #[test]
    fn a_start_is_read_in_its_zone_and_a_time_of_day_is_the_next_one() {
        let starts =
            ["14:00", "04:00", "2030-04-02 02:00", "2030-04-02T02:00:00Z", "90m"].map(|it| read(it).unwrap());
        assert_eq!(starts, ["30 13:00", "31 02:00", "02 00:00", "02 02:00", "30 13:30"]);
    }

    #[test]
    fn a_start_that_is_past_or_unclear_is_refused() {
        assert!(read("2020-01-01 00:00").is_err() && read("tomorrow").is_err() && read("0200").is_err());
    }
}
