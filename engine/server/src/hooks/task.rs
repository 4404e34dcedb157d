//! A call with its placeholders filled in and its secrets read.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use kastellan_config::{HookAction, HookConfig, SecretSource};
use kastellan_runtime::Invocation;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// These values are no secrets if the config has them as plain text, and hiding them would garble the output.
const PLAIN: [&str; 7] = ["PATH", "HOME", "USER", "LANG", "TZ", "Accept", "Content-Type"];
const SECRET_QUERY_KEYS: [&str; 6] = ["key", "token", "secret", "pass", "sig", "auth"];
const SHORTEST_PLAIN_SECRET: usize = 6;

#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    pub work: Work,
    pub timeout: Duration,
    /// What must not show in its output, longest first.
    pub secrets: Vec<String>,
    /// A read-only hook's output is refused if it is too long, since half an answer is a wrong one.
    pub needs_whole_output: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Work {
    Command { program: PathBuf, arguments: Vec<String>, folder: PathBuf, env: BTreeMap<String, String> },
    Http { url: String, method: String, headers: Vec<(String, String)>, body: Option<String> },
}

/// A broker names its own host, which must not pass for an option or a path.
fn host(call: &Invocation) -> Result<Option<String>, String> {
    let Some(id) = call.request.broker else { return Ok(None) };
    let is_name = |host: &String| {
        host.starts_with(|it: char| it.is_ascii_alphanumeric() || it == ':')
            && host.chars().all(|it| it.is_ascii_alphanumeric() || "-_.:".contains(it))
    };
    match call.hook.hosts.get(&id).or(call.host.as_ref().filter(|host| is_name(host))) {
        None if call.hook.uses("{host}") => Err(format!(
            "Kafka gives no usable host for node {id}; set hosts.{id} under [hooks.{}]",
            call.name
        )),
        host => Ok(host.cloned()),
    }
}

impl Task {
    /// `None` for a manual hook.
    pub fn new(call: &Invocation, key: Option<&str>) -> Result<Option<Self>, String> {
        let Invocation { hook, request, cluster, .. } = call;
        let (host, broker) = (host(call)?, request.broker.map(|id| id.to_string()));
        let fill = |text: &String| {
            text.replace("{broker}", broker.as_deref().unwrap_or_default())
                .replace("{cluster}", cluster)
                .replace("{host}", host.as_deref().unwrap_or_default())
        };
        let (values, secrets) = read_secrets(hook)?;
        let work = match &hook.action {
            HookAction::Manual => return Ok(None),
            HookAction::Command { arguments, folder } => {
                let own = [
                    ("PATH", std::env::var("PATH").ok()),
                    ("KASTELLAN_HOOK_CLUSTER", Some(cluster.clone())),
                    ("KASTELLAN_HOOK_RUN", Some(call.run.to_string())),
                    ("KASTELLAN_HOOK_BROKER", broker.clone()),
                    ("KASTELLAN_IDEMPOTENCY_KEY", key.map(str::to_owned)),
                ];
                let own = own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
                let (program, arguments) = arguments.split_first().ok_or("it names no program")?;
                Work::Command {
                    program: if program.contains('/') { folder.join(program) } else { program.into() },
                    arguments: arguments.iter().map(fill).collect(),
                    folder: folder.clone(),
                    env: own.chain(values).collect(),
                }
            }
            HookAction::Http { url, method } => {
                let about_node = request.broker.filter(|_| *method != "GET");
                let about_node =
                    about_node.map(|id| json!({ "cluster": cluster, "broker": id, "host": host }));
                let body = request.body.clone().or(about_node.map(|json| json.to_string()));
                let own =
                    [("Content-Type", body.as_ref().map(|_| "application/json")), ("Idempotency-Key", key)];
                let own =
                    own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())));
                let url = HookConfig::below(&fill(url), &request.path)?.into();
                Work::Http { url, method: (*method).to_owned(), headers: own.chain(values).collect(), body }
            }
        };
        let timeout = hook.timeout(request.broker.is_some());
        Ok(Some(Self { work, timeout, secrets, needs_whole_output: hook.read_only }))
    }
}

type Values = Vec<(String, String)>;

/// The values by name, and the texts to hide.
fn read_secrets(hook: &HookConfig) -> Result<(Values, Vec<String>), String> {
    let (mut values, mut secrets) = (Vec::new(), Vec::new());
    for (name, source) in &hook.secrets {
        let value = source.read().map_err(|cause| format!("{name}: {cause}"))?.expose().to_owned();
        let is_plain =
            value.len() < SHORTEST_PLAIN_SECRET || PLAIN.iter().any(|it| it.eq_ignore_ascii_case(name));
        if !is_plain || !matches!(source, SecretSource::Text(_)) {
            // A token may be echoed without its `Bearer`, or inside JSON.
            let words = value.split_whitespace().skip(1).filter(|word| word.len() >= SHORTEST_PLAIN_SECRET);
            secrets.extend(words.map(str::to_owned));
            secrets.extend([json!(value).to_string().trim_matches('"').to_owned(), value.clone()]);
        }
        values.push((name.clone(), value));
    }
    if let HookAction::Http { url, .. } = &hook.action {
        let url = HookConfig::below(url, "")?;
        let is_secret = |key: &str| SECRET_QUERY_KEYS.iter().any(|word| key.to_lowercase().contains(word));
        let pairs = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let pairs = pairs.map(|(key, value)| (key.into(), value.into())).chain(url.query_pairs());
        let hidden = pairs.filter(|(key, value)| is_secret(key) && value.len() >= SHORTEST_PLAIN_SECRET);
        secrets.extend(hidden.map(|(_, value)| value.into_owned()));
    }
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    Ok((values, secrets))
}
