//! `kastellan runs export`: a run's last step as a scenario.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use kastellan_http::Step;
use kastellan_runtime::{FAILURE_SNAPSHOT, RunView};
use serde_json::{Value, json};

use super::scenario::{Stored, decode};
use super::secrets::Secrets;
use crate::exit::{Exit, bad_input};
use crate::target::Target;
use crate::{output, session};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The run's id, as `kastellan runs list` shows it
    id: u64,
    /// Write the scenario to this new file, such as NAME/scenarios/last-night.json [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub async fn run(target: &Target, Args { id, output }: Args) -> anyhow::Result<Exit> {
    if let Some(path) = output.as_ref().filter(|path| path.exists()) {
        return Err(bad_input(format_args!("{} exists already", path.display())));
    }
    let (run, saved, snapshot) = session::with(target, async |api| {
        let run: RunView = api.get(&format!("/v1/runs/{id}")).await?;
        let mut saved: Step = api.get(&format!("/v1/runs/{id}/step")).await?;
        let snapshot = match saved.files.remove(FAILURE_SNAPSHOT) {
            Some(coded) => serde_json::from_slice(&bytes(FAILURE_SNAPSHOT, &coded)?)?,
            None => {
                output::note("The run kept no snapshot, so the scenario has the cluster as it is now.");
                api.get(&format!("/v1/clusters/{}/snapshot", session::escape(&run.summary.cluster))).await?
            }
        };
        Ok((run, saved, snapshot))
    })
    .await?;

    let scenario = scenario(&run, saved, snapshot)?;
    match output {
        Some(path) => std::fs::write(&path, format!("{scenario:#}\n"))
            .with_context(|| format!("cannot write {}", path.display()))?,
        None => output::json(&scenario)?,
    }
    Ok(Exit::Success)
}

fn scenario(run: &RunView, saved: Step, snapshot: Value) -> anyhow::Result<Value> {
    let summary = &run.summary;
    let (policy, digest) = summary
        .continued_as
        .as_ref()
        .map_or((&summary.policy, &summary.digest), |it| (&it.policy, &it.digest));
    let ending =
        summary.error.as_ref().map(|error| format!(", which failed ({}): {}", error.kind, error.message));
    let mut scenario = json!({
        "description": format!("The last step of run {} of {policy} (sha256 {digest}){}", summary.id, ending.unwrap_or_default()),
        "settings": if saved.settings.is_null() { json!({}) } else { saved.settings },
        "grants": run.grants,
        "relax": run.relax,
        "trigger": summary.trigger,
        "start_at": summary.finished_at,
        "expect": {},
    });

    if !run.grants.hooks().is_empty() {
        output::note(
            "The scenario has its hooks with empty replies, and none of the calls that the run had made.",
        );
        scenario["hooks"] = run.grants.hooks().iter().map(|name| (name.clone(), json!({}))).collect();
    }
    if summary.continued_as.is_some() {
        scenario["policy"] = json!(policy);
    }

    let (mut plain, mut coded) = (Stored::<Value>::default(), Stored::<String>::default());
    for (values, plain, coded) in
        [(saved.files, &mut plain.run, &mut coded.run), (saved.job_values, &mut plain.job, &mut coded.job)]
    {
        for (key, text) in values {
            match serde_json::from_slice(&bytes(&key, &text)?) {
                Ok(value) => drop(plain.insert(key, value)),
                Err(_) => drop(coded.insert(key, text)),
            }
        }
    }
    let mut coded_state = None;
    if let Some(text) = saved.state {
        match serde_json::from_slice(&bytes("state", &text)?) {
            Ok(value) => scenario["state"] = value,
            Err(_) => coded_state = Some(text),
        }
    }
    scenario["storage"] = json!(plain);

    let secrets = Secrets::remove_from(&mut scenario, &run.settings);
    let is_clean = |key: &str, text: &str| {
        let clean = bytes(key, text).is_ok_and(|bytes| !secrets.may_be_in(key, &bytes));
        if !clean {
            output::note(format_args!("Left out {key}, which is not JSON and may hold a secret."));
        }
        clean
    };
    if let Some(text) = coded_state.filter(|text| is_clean("the state", text)) {
        scenario["state_base64"] = text.into();
    }
    coded.run.retain(|key, text| is_clean(key, text));
    coded.job.retain(|key, text| is_clean(key, text));
    if !coded.run.is_empty() || !coded.job.is_empty() {
        scenario["storage_base64"] = json!(coded);
    }
    // On its own, since a secret that resembles a topic's name must not rename the topic.
    scenario["snapshot"] = snapshot;
    Secrets::remove_from(&mut scenario["snapshot"], &Value::Null);
    Ok(scenario)
}

fn bytes(name: &str, coded: &str) -> anyhow::Result<Vec<u8>> {
    decode(name, coded).map_err(|cause| anyhow!("the server's answer is not valid: {cause}"))
}
