//! Reads the file, and gives every fault its place.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kastellan_input::file;
use kastellan_input::lenient::Number;
use kastellan_input::{Bytes, Span};
use serde::Deserialize;
use toml::de::{DeTable, DeValue};

use crate::clusters::WrittenCluster;
use crate::hooks::WrittenHook;
use crate::jobs::{WrittenJob, add_default_jobs};
use crate::server::{WrittenApi, WrittenToken};
use crate::values::{Fault, Within, check_name, positive};
use crate::webhooks::WrittenWebhook;
use crate::{ClusterConfig, ClusterSource, EngineConfig, ServerConfig, syntax};

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub engine: EngineConfig,
    pub server: ServerConfig,
    pub policy_dir: Option<PathBuf>,
    pub data_dir: Option<PathBuf>,
}

/// Only a server needs those of the tokens and webhooks, and an operator's shell seldom has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrets {
    Read,
    /// The config then has no tokens or webhooks, though runs still store notices for those.
    Skip,
}

/// Names the file, the line and the key. It never quotes the line, which may hold a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct Written {
    listen: Option<String>,
    policy_dir: Option<PathBuf>,
    data_dir: Option<PathBuf>,
    history: Option<Span>,
    #[serde(default)]
    limits: WrittenLimits,
    #[serde(default)]
    api: WrittenApi,
    #[serde(default)]
    tokens: BTreeMap<String, WrittenToken>,
    #[serde(default)]
    webhooks: BTreeMap<String, WrittenWebhook>,
    #[serde(default)]
    clusters: BTreeMap<String, WrittenCluster>,
    #[serde(default)]
    hooks: BTreeMap<String, WrittenHook>,
    #[serde(default)]
    jobs: BTreeMap<String, WrittenJob>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct WrittenLimits {
    step_time: Option<Span>,
    step_memory: Option<Bytes>,
    step_state: Option<Bytes>,
    live_runs: Option<Number<usize>>,
}

impl Config {
    /// Paths in the file are relative to its folder.
    pub fn load(path: &Path, secrets: Secrets) -> Result<Self, ConfigError> {
        let refuse = |cause: String| ConfigError(format!("{}: {cause}", path.display()));
        let bytes = file::read(path, file::MAX_CONFIG_BYTES)
            .map_err(|error| refuse(format!("it cannot be read: {error}")))?;
        let text = kastellan_input::text::decode(&bytes).map_err(|error| refuse(error.0))?;
        if text.trim().is_empty() {
            return Err(refuse("it is empty".to_owned()));
        }
        let absolute = std::path::absolute(path).map_err(|error| refuse(error.to_string()))?;
        Self::read(&text, absolute.parent().unwrap_or(Path::new("/")), secrets)
            .map_err(|error| refuse(error.0))
    }

    pub fn parse(text: &str, folder: &Path) -> Result<Self, ConfigError> {
        Self::read(text, folder, Secrets::Read)
    }

    fn read(text: &str, folder: &Path, secrets: Secrets) -> Result<Self, ConfigError> {
        let place = |offset: Option<usize>| {
            offset.map_or(String::new(), |offset| format!("line {}: ", syntax::line_of(text, offset)))
        };
        let table = DeTable::parse(text).map_err(|error| ConfigError(syntax::explain(text, &error)))?;
        let written: Written = serde_path_to_error::deserialize(toml::Deserializer::from(table.clone()))
            .map_err(|error| {
                let path = Some(error.path().to_string())
                    .filter(|path| path != ".")
                    .map_or(String::new(), |path| path + ": ");
                // From inside a `Shape`, an error has the span of the whole, and ends with its own path.
                let keys: Vec<String> = error.path().iter().map(ToString::to_string).collect();
                let offset =
                    error.inner().span().map(|span| span.start).max(offset_of(table.get_ref(), &keys));
                let message = error.inner().message().split("\nin `").next().unwrap_or_default().trim_end();
                ConfigError(format!("{}{path}{}", place(offset), reword(message)))
            })?;
        written.resolve(folder, secrets).map_err(|Fault { path, cause }| {
            ConfigError(format!("{}{}: {cause}", place(offset_of(table.get_ref(), &path)), path.join(".")))
        })
    }

    /// One cluster, with only the read-only jobs that every cluster gets.
    pub fn for_source(name: &str, source: ClusterSource) -> Self {
        let mut config = Self::default();
        config.engine.clusters.insert(name.to_owned(), ClusterConfig::new(source));
        add_default_jobs(&mut config.engine.jobs, name);
        config
    }
}

/// Turns serde's list of the expected keys into a suggestion.
fn reword(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(key) if message.starts_with("unknown field") => {
            let known: Vec<&str> = quoted.collect();
            match kastellan_input::suggest(key, known.iter().copied()) {
                Some(close) => format!("there is no such key; did you mean {close}?"),
                None => format!("there is no such key; the keys here are {}", known.join(", ")),
            }
        }
        Some(key) if message.starts_with("missing field") => format!("the key {key} is missing"),
        _ => message.to_owned(),
    }
}

/// Of the deepest key on the path that the file has.
fn offset_of(table: &DeTable<'_>, path: &[String]) -> Option<usize> {
    let (first, rest) = path.split_first()?;
    let (key, value) = table.iter().find(|(key, _)| key.get_ref() == first)?;
    match value.get_ref() {
        DeValue::Table(inner) => offset_of(inner, rest),
        _ => None,
    }
    .or(Some(key.span().start))
}

impl Written {
    fn resolve(self, folder: &Path, secrets: Secrets) -> Result<Config, Fault> {
        let mut engine = EngineConfig::default();
        self.limits.apply(&mut engine).within("limits")?;
        engine.history = positive(self.history).within("history")?.map_or(engine.history, |span| span.0);
        let mut with_default_jobs = Vec::new();
        for (name, cluster) in self.clusters {
            with_default_jobs.extend(cluster.wants_default_jobs().then(|| name.clone()));
            let cluster = check_name(&name).and_then(|()| cluster.resolve(folder));
            engine.clusters.insert(name.clone(), cluster.within(&name).within("clusters")?);
        }
        for (name, hook) in self.hooks {
            let hook = check_name(&name).and_then(|()| hook.resolve(folder, secrets));
            engine.hooks.insert(name.clone(), hook.within(&name).within("hooks")?);
        }
        for (name, job) in self.jobs {
            let job = check_name(&name).and_then(|()| job.resolve(&engine, folder));
            engine.jobs.insert(name.clone(), job.within(&name).within("jobs")?);
        }
        with_default_jobs.iter().for_each(|cluster| add_default_jobs(&mut engine.jobs, cluster));

        let mut server = self.api.resolve(folder).within("api")?;
        if let Some(listen) = &self.listen {
            server.listen = ServerConfig::parse_listen(listen).within("listen")?;
        }
        for (name, webhook) in &self.webhooks {
            let subscribed = check_name(name).and_then(|()| webhook.subscribe(name, &mut engine.subscribers));
            subscribed.within(name).within("webhooks")?;
        }
        if secrets == Secrets::Read {
            for (name, token) in self.tokens {
                let token =
                    check_name(&name).and_then(|()| token.resolve(&name, &engine, &server.tokens, folder));
                server.tokens.push(token.within(&name).within("tokens")?);
            }
            for (name, webhook) in self.webhooks {
                server
                    .webhooks
                    .push(webhook.resolve(&name, &engine, folder).within(&name).within("webhooks")?);
            }
        }
        let beside = |path: Option<PathBuf>| path.map(|path| folder.join(path));
        Ok(Config { engine, server, policy_dir: beside(self.policy_dir), data_dir: beside(self.data_dir) })
    }
}

impl WrittenLimits {
    fn apply(self, engine: &mut EngineConfig) -> Result<(), Fault> {
        let limits = &mut engine.limits;
        let size = |size: Bytes| usize::try_from(size.0).unwrap_or(usize::MAX);
        limits.guest_time =
            positive(self.step_time).within("step_time")?.map_or(limits.guest_time, |span| span.0);
        limits.wall_time = limits.wall_time.max(limits.guest_time.saturating_mul(2));
        limits.memory_bytes =
            positive(self.step_memory).within("step_memory")?.map_or(limits.memory_bytes, size);
        limits.state_bytes = positive(self.step_state).within("step_state")?.map_or(limits.state_bytes, size);
        engine.max_live_runs =
            positive(self.live_runs).within("live_runs")?.map_or(engine.max_live_runs, |runs| runs.0);
        Ok(())
    }
}
