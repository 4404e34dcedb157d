//! `kastellan policy test`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use kastellan_catalog::{Catalog, Entry};
use kastellan_model::{Cluster, GrantKind, Grants, Scope, TopicPatterns};
use kastellan_runtime::simulation::{Setup, Simulation};
use kastellan_runtime::{PolicySource, RunRequest};
use kastellan_sandbox::Sandbox;
use serde::Serialize;

use super::expect::Difference;
use super::project;
use super::scenario::Scenario;
use super::stopwatch::Stopwatch;
use crate::exit::{Exit, bad_input};
use crate::output;
use crate::target::Target;

const SHOWN_LOG_LINES: usize = 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A policy's name, .wasm file or source folder. A folder is built again if it has changed
    #[arg(value_name = "NAME", default_value = ".")]
    policy: PathBuf,
    /// Scenario files, or folders of them [default: NAME/scenarios]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Verdict {
    scenario: String,
    passed: bool,
    differences: Vec<Difference>,
    log: Vec<String>,
    /// How long each step took in the sandbox, with its calls to the simulated cluster.
    step_ms: Vec<f64>,
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<Exit> {
    let read = |path: PathBuf| match Scenario::read(&path) {
        Ok(scenario) => Ok((path, scenario)),
        Err(cause) => Err(bad_input(format_args!("{}: {cause}", path.display()))),
    };
    let scenarios = files(args)?.into_iter().map(read).collect::<anyhow::Result<Vec<_>>>()?;
    let stopwatch = Arc::new(Stopwatch::new(Arc::new(Sandbox::new(target.cache_dir().as_deref()))));
    let catalog = Arc::new(Catalog::new(stopwatch.clone(), target.load_config()?.policy_dir));
    let entry = project::find(&catalog, &args.policy).await?;

    let mut verdicts = Vec::new();
    for (path, scenario) in scenarios {
        let played = play(&catalog, &entry, &path, scenario).await;
        let (differences, log) =
            played.map_err(|error| bad_input(format_args!("{}: {error}", path.display())))?;
        let step_ms = stopwatch.take().iter().map(|time| time.as_secs_f64() * 1e3).collect();
        let scenario = path.display().to_string();
        let verdict = Verdict { scenario, passed: differences.is_empty(), differences, log, step_ms };
        if !target.json {
            show(&verdict)?;
        }
        verdicts.push(verdict);
    }
    let failed = verdicts.iter().filter(|verdict| !verdict.passed).count();
    if target.json {
        output::json(&serde_json::json!({ "items": verdicts }))?;
    } else {
        output::line(format_args!("{} passed, {failed} failed", verdicts.len() - failed))?;
    }
    Ok(if failed == 0 { Exit::Success } else { Exit::Failure })
}

fn files(Args { policy, scenarios }: &Args) -> anyhow::Result<Vec<PathBuf>> {
    let beside = if policy.is_file() { policy.with_file_name("scenarios") } else { policy.join("scenarios") };
    let usual = [beside.strip_prefix(".").map_or(beside.clone(), Path::to_owned)];
    let mut files = Vec::new();
    for place in if scenarios.is_empty() { &usual[..] } else { scenarios } {
        if !scenarios.is_empty() && !place.is_dir() {
            files.push(place.clone());
            continue;
        }
        let entries = place.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut found: Vec<_> = entries.filter(|path| is_scenario(path)).collect();
        if found.is_empty() {
            return Err(bad_input(format_args!(
                "{} holds no scenario (NAME.toml or NAME.json)",
                place.display()
            )));
        }
        found.sort();
        files.append(&mut found);
    }
    Ok(files)
}

/// A snapshot that several scenarios share may lie beside them.
fn is_scenario(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    !name.starts_with('.')
        && (name.ends_with(".toml") || name.ends_with(".json") && !name.ends_with("snapshot.json"))
}

async fn play(
    catalog: &Arc<Catalog>,
    entry: &Entry,
    path: &Path,
    scenario: Scenario,
) -> anyhow::Result<(Vec<Difference>, Vec<String>)> {
    let other = match &scenario.policy {
        Some(name) => Some(catalog.get(name).await.map_err(|error| anyhow!("policy: {error}"))?),
        None => None,
    };
    let entry = other.as_deref().unwrap_or(entry);
    let declared = entry.policy.description().grants.iter().filter_map(|name| name.parse().ok());
    let mut usual = Grants::of(declared.filter(|&kind| !entry.builtin && kind != GrantKind::Hooks));
    if !scenario.hooks.is_empty() {
        usual.0.insert(GrantKind::Hooks, TopicPatterns(scenario.hooks.keys().cloned().collect()));
    }
    let mut request = RunRequest {
        base_dir: path.parent().map(Path::to_owned),
        grants: scenario.grants.unwrap_or(usual),
        accept_offline: scenario.accept_offline,
        relax: scenario.relax,
        windows: scenario.windows,
        ..RunRequest::new(PolicySource::Component(entry.component.clone()), scenario.settings)
    };
    request.origin.trigger = scenario.trigger;

    let setup = Setup {
        start: scenario.start,
        hooks: scenario.hooks.iter().map(|(name, hook)| (name.clone(), hook.config())).collect(),
        hook_replies: scenario.hooks.iter().map(|(name, hook)| (name.clone(), hook.reply())).collect(),
        ..Setup::default()
    };
    let mut simulation = Simulation::new(scenario.snapshot, catalog.clone(), setup).await?;
    scenario.events.into_iter().for_each(|(after, event)| simulation.schedule(after, event));
    let id = simulation.submit(request).await?;
    simulation.restore(id, scenario.saved).await?;
    let run = simulation.play(id).await?;

    let cluster = simulation.cluster().metadata(Scope::All).await.ok();
    let differences = scenario.expect.compare(&run, &simulation.journal().open_findings(), cluster.as_ref());
    Ok((differences, run.log.into_iter().map(|line| line.message).collect()))
}

fn show(verdict: &Verdict) -> anyhow::Result<()> {
    if verdict.passed {
        let slowest = Duration::from_secs_f64(verdict.step_ms.iter().copied().fold(0.0, f64::max) / 1e3);
        let steps = output::count(verdict.step_ms.len(), "step");
        return output::line(format_args!("ok    {} ({steps}, the slowest {slowest:.1?})", verdict.scenario));
    }
    output::line(format_args!("FAIL  {} (- expected, + happened)", verdict.scenario))?;
    for difference in &verdict.differences {
        output::line(format_args!("  {}:", difference.of))?;
        for (sign, texts) in [('-', &difference.expected), ('+', &difference.happened)] {
            for line in texts.iter().flat_map(|text| text.lines()) {
                output::line(format_args!("  {sign} {line}"))?;
            }
        }
    }
    let last = &verdict.log[verdict.log.len().saturating_sub(SHOWN_LOG_LINES)..];
    last.iter().try_for_each(|line| output::line(format_args!("  log: {}", output::one_line(line))))
}
