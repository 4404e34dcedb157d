//! `kastellan run POLICY --help` and `kastellan jobs run JOB --help`: the settings that `--set` takes.

use kastellan_catalog::{CatalogError, Listing};
use kastellan_model::policy::Description;
use kastellan_model::{Clock, SystemClock};
use kastellan_runtime::JobView;

use crate::exit::{Exit, bad_input};
use crate::launch;
use crate::output::{self, settings};
use crate::session::{Session, escape};
use crate::target::Target;

const HOW_TO_WRITE: &str = "\
Write a duration as 90s or 1h30m, a size as 10GB, a rate as 50MB/s and a list as 1,2,3.
Write a list of tables, shown as NAME[], as JSON or in the file of --settings.";

pub enum Topic {
    /// A name, or the path of a component.
    Policy(String),
    Job(String),
}

impl Topic {
    pub async fn show(self, target: &Target) -> anyhow::Result<Exit> {
        let text = match self {
            Self::Policy(name) => of_policy(&name, &find_policy(target, &name).await?)?,
            Self::Job(name) => {
                let job = find_job(target, &name).await?;
                of_job(&job, &find_policy(target, &job.policy).await?)?
            }
        };
        output::line(text).map(|()| Exit::Success)
    }
}

async fn find_policy(target: &Target, name: &str) -> anyhow::Result<Listing> {
    let config = target.load_config()?;
    let catalog = target.catalog(&config);
    if let Some(entry) = launch::component(name, &catalog).await? {
        return Ok(entry.listing());
    }
    let here = match target.server.is_some() && target.snapshot.is_none() {
        true => Err(CatalogError::NotFound(String::new())),
        false => catalog.get(name).await,
    };
    match here {
        Ok(entry) => Ok(entry.listing()),
        // It may have been uploaded to the server.
        Err(CatalogError::NotFound(_)) if let Some(server) = Session::server(target).await? => {
            server.get(&format!("/v1/policies/{}", escape(name))).await
        }
        Err(CatalogError::NotFound(_)) if config.engine.jobs.contains_key(name) => Err(bad_input(
            format_args!("{name} is a job, not a policy; try `kastellan jobs run {name} --help`"),
        )),
        Err(error) => Err(bad_input(error)),
    }
}

async fn find_job(target: &Target, name: &str) -> anyhow::Result<JobView> {
    if let Some(server) = Session::server(target).await? {
        return server.get(&format!("/v1/jobs/{}", escape(name))).await;
    }
    let engine = target.load_config()?.engine;
    let job = engine.jobs.get(name).ok_or_else(|| {
        bad_input(format_args!("there is no job {name:?}; `kastellan jobs list` shows the jobs"))
    })?;
    Ok(JobView::new(name, job, &engine, SystemClock.now()))
}

fn description(listing: &Listing) -> anyhow::Result<&Description> {
    let cause = listing.quarantined.as_deref().unwrap_or("it is still being compiled");
    listing
        .description
        .as_ref()
        .ok_or_else(|| anyhow::anyhow!("policy {} cannot be used: {cause}", listing.name))
}

fn of_policy(given: &str, listing: &Listing) -> anyhow::Result<String> {
    let policy = description(listing)?;
    let mut parts = vec![
        output::one_line(&format!("{}: {}", listing.name, settings::first_paragraph(&policy.description))),
        format!("Usage: kastellan run {} [--set KEY=VALUE]... [--dry-run] [OPTIONS]", output::quoted(given)),
        match settings::described(policy, |_| true) {
            list if list.is_empty() => "It has no settings.".to_owned(),
            list => format!("Settings:\n{list}\n\n{HOW_TO_WRITE}"),
        },
    ];
    // A built-in policy has what it declares, but for the two grants that no policy starts with.
    let missing =
        policy.grants.iter().filter(|&kind| !listing.builtin || kind == "hooks" || kind == "retention");
    let flags: Vec<String> =
        missing.map(|kind| format!("--grant {kind}{}", if kind == "hooks" { "=NAME" } else { "" })).collect();
    let grants = (!flags.is_empty())
        .then(|| output::one_line(&format!("It may need {}.", output::listed(flags))) + "\n");
    parts.push(format!("{}`kastellan run --help` lists the other options.", grants.unwrap_or_default()));
    Ok(parts.join("\n\n"))
}

fn of_job(job: &JobView, listing: &Listing) -> anyhow::Result<String> {
    let is_open = |name: &str| {
        let below = |key: &String| {
            name.strip_prefix(key.as_str())
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        job.trigger_settings.iter().any(|key| key == "*" || below(key))
    };
    let (name, fixed) = (&job.name, settings::given(&job.settings));
    let parts = [
        format!("{name}: a job that runs the policy {} on {}", job.policy, output::clusters_of(job)),
        format!("Usage: kastellan jobs run {name} [--set KEY=VALUE]... [--dry-run] [OPTIONS]"),
        if fixed.is_empty() {
            "The job uses the policy's default settings.".to_owned()
        } else {
            format!("The job's own settings:\n  {}", fixed.join("\n  "))
        },
        match settings::described(description(listing)?, is_open) {
            _ if job.trigger_settings.is_empty() => {
                format!(
                    "--set can change none of them. To allow some, list them as trigger_settings under [jobs.{name}]."
                )
            }
            list if list.is_empty() => format!("--set can change: {}", job.trigger_settings.join(", ")),
            list => format!("Settings that --set can change for one run:\n{list}\n\n{HOW_TO_WRITE}"),
        },
        format!(
            "`kastellan run {} --help` lists all of the policy's settings, and `kastellan jobs run --help` the other options.",
            job.policy
        ),
    ];
    Ok(parts.join("\n\n"))
}
