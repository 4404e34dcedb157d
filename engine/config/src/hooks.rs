//! `[hooks.NAME]`, and what a policy may ask of each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kastellan_input::Span;
use kastellan_model::BrokerId;
use kastellan_model::hooks::{HookKind, HookRequest};
use serde::Deserialize;
use url::{Position, Url};

use crate::values::{Fault, Flag, List, Within, WrittenSecret, check_header, one_of, positive};
use crate::{SecretSource, Secrets};

const NODE_PLACEHOLDERS: [&str; 2] = ["{broker}", "{host}"];
const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];
/// A step waits for a read-only hook.
const LONGEST_READ: Duration = Duration::from_secs(60);
const PATH_BYTES: usize = 2 << 10;
const BODY_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HookAction {
    Command {
        arguments: Vec<String>,
        folder: PathBuf,
    },
    Http {
        url: String,
        method: &'static str,
    },
    /// A person or another tool does the work, and reports it.
    Manual,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HookConfig {
    pub action: HookAction,
    pub read_only: bool,
    /// Unless it is false, a call with a broker counts as that broker's restart.
    pub restarts: Option<bool>,
    timeout: Option<Duration>,
    /// A command's environment, or a request's headers. They are read at each call.
    pub secrets: BTreeMap<String, SecretSource>,
    /// In place of the hosts that Kafka advertises.
    pub hosts: BTreeMap<BrokerId, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct WrittenHook {
    command: Option<List<String>>,
    url: Option<String>,
    manual: Option<Flag>,
    method: Option<String>,
    read_only: Option<Flag>,
    restarts: Option<Flag>,
    timeout: Option<Span>,
    #[serde(default)]
    env: BTreeMap<String, WrittenSecret>,
    #[serde(default)]
    headers: BTreeMap<String, WrittenSecret>,
    #[serde(default)]
    hosts: BTreeMap<String, String>,
}

impl HookConfig {
    pub fn new(action: HookAction, read_only: bool) -> Self {
        let (restarts, timeout, secrets, hosts) = Default::default();
        Self { action, read_only, restarts, timeout, secrets, hosts }
    }

    pub fn kind(&self, with_broker: bool) -> HookKind {
        match self.restarts {
            _ if self.read_only => HookKind::ReadOnly,
            None | Some(true) if with_broker => HookKind::Restart,
            _ => HookKind::Change,
        }
    }

    pub fn timeout(&self, with_broker: bool) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(match self.kind(with_broker) {
            HookKind::ReadOnly => 10,
            HookKind::Change => 60,
            HookKind::Restart => 30 * 60,
        }))
    }

    pub fn uses(&self, placeholder: &str) -> bool {
        match &self.action {
            HookAction::Command { arguments, .. } => arguments.iter().any(|it| it.contains(placeholder)),
            HookAction::Http { url, .. } => url.contains(placeholder),
            HookAction::Manual => false,
        }
    }

    /// The error completes "hook NAME ...".
    pub fn check_request(&self, HookRequest { broker, path, body }: &HookRequest) -> Result<(), String> {
        let needs_broker = self.restarts == Some(true) || NODE_PLACEHOLDERS.iter().any(|it| self.uses(it));
        match &self.action {
            _ if broker.is_none() && needs_broker => Err("needs a broker".to_owned()),
            _ if path.is_empty() && body.is_none() => Ok(()),
            _ if broker.is_some() => Err("takes a broker, or a path and a body, and not both".to_owned()),
            HookAction::Http { method: "GET", .. } if body.is_some() => {
                Err("takes no body, since its method is GET".to_owned())
            }
            HookAction::Http { .. } if body.as_ref().is_some_and(|body| body.len() > BODY_BYTES) => {
                Err(format!("takes a body of {BODY_BYTES} bytes at most"))
            }
            HookAction::Http { url, .. } => Self::below(url, path).map(drop),
            _ => Err("takes no path and no body, since it has no URL".to_owned()),
        }
    }

    /// The URL of a policy's path, which cannot leave the base.
    pub fn below(base: &str, path: &str) -> Result<Url, String> {
        let mut url = Url::parse(base).map_err(|error| format!("has a bad URL: {error}"))?;
        let (own, query) = path.split_once('?').unwrap_or((path, ""));
        // Servers differ in what they decode before they resolve dots.
        let tricks = ["..", "\\", "//", "%2e", "%2f", "%5c", "%25"];
        if path.len() > PATH_BYTES {
            return Err(format!("takes a path of {PATH_BYTES} bytes at most"));
        } else if tricks.iter().any(|it| own.to_lowercase().contains(it)) || path.contains(char::is_control) {
            return Err(format!("takes only paths below its URL, and {path:?} might lead elsewhere"));
        }
        if !own.is_empty() {
            url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), own.trim_start_matches('/')));
        }
        let is_fixed = |key: &str| url.query_pairs().any(|(fixed, _)| fixed == key);
        if let Some((key, _)) = url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| is_fixed(key)) {
            return Err(format!("has {key:?} in its own URL, so a path cannot set it"));
        }
        if !query.is_empty() {
            url.set_query(Some(&url.query().map_or(query.to_owned(), |fixed| format!("{fixed}&{query}"))));
        }
        Ok(url)
    }
}

/// A misspelt placeholder would reach the program as it is.
fn check_placeholders(text: &str) -> Result<(), Fault> {
    let mut words = text.split('{').zip(text.split('{').skip(1)).filter_map(|(before, rest)| {
        let word = rest.split_once('}')?.0;
        (!before.ends_with(['$', '%'])
            && !word.is_empty()
            && word.chars().all(|it| it.is_alphabetic() || it == '_'))
        .then_some(word)
    });
    match words.find(|word| !["broker", "host", "cluster"].contains(word)) {
        Some(word) => Err(format!("{{{word}}} is not one of {{broker}}, {{host}} and {{cluster}}").into()),
        None => Ok(()),
    }
}

fn command(arguments: Vec<String>, folder: &Path) -> Result<HookAction, Fault> {
    arguments.iter().try_for_each(|argument| check_placeholders(argument))?;
    match &arguments[..] {
        [] => Err("it names no program".into()),
        [only] if only.contains(' ') && !folder.join(only).exists() => {
            Err(r#"no shell splits it, so write a list, such as ["systemctl", "restart", "kafka"]"#.into())
        }
        [program, ..] if program.is_empty() || program.contains('{') => {
            Err("its first item is the program, which takes no placeholder".into())
        }
        _ => Ok(HookAction::Command { arguments, folder: folder.to_owned() }),
    }
}

fn check_base(text: &str) -> Result<(), Fault> {
    crate::server::check_url(text)?;
    check_placeholders(text)?;
    let url = Url::parse(text)?;
    if url[..Position::BeforePath].contains(['{', '%']) {
        Err("only its path and its query take placeholders, since its headers go to its host".into())
    } else if !url.username().is_empty() || url.password().is_some() {
        Err("put its login into headers".into())
    } else {
        Ok(())
    }
}

impl WrittenHook {
    pub fn resolve(self, folder: &Path, reading: Secrets) -> Result<HookConfig, Fault> {
        let read_only = self.read_only.is_some_and(|flag| flag.0);
        let mut restarts = self.restarts.map(|flag| flag.0);
        let is_http = self.url.is_some();
        if !self.env.is_empty() && self.command.is_none() {
            return Err("only a command has an environment").within("env");
        } else if !is_http && (!self.headers.is_empty() || self.method.is_some()) {
            return Err("only a url has headers and a method".into());
        }
        let action = match (self.command, self.url, self.manual.is_some_and(|flag| flag.0)) {
            (Some(arguments), None, false) => command(arguments.0, folder).within("command")?,
            (None, Some(url), false) => {
                check_base(url.trim()).within("url")?;
                let method = self.method.as_deref().unwrap_or(if read_only { "GET" } else { "POST" });
                let method = one_of("method", method, METHODS.into_iter()).within("method")?;
                HookAction::Http { url: url.trim().to_owned(), method }
            }
            (None, None, true) if *restarts.get_or_insert(true) => HookAction::Manual,
            (None, None, true) => return Err("a manual hook is always a restart").within("restarts"),
            _ => return Err("give exactly one of command, url and manual = true".into()),
        };
        if read_only && restarts == Some(true) {
            return Err("a hook that restarts a node is not read-only").within("read_only");
        }
        let timeout = positive(self.timeout).within("timeout")?.map(|span| span.0);
        if read_only && timeout > Some(LONGEST_READ) {
            return Err("a read-only hook may take a minute at most").within("timeout");
        }
        let mut hook = HookConfig { restarts, timeout, ..HookConfig::new(action, read_only) };
        for (name, written) in self.env.into_iter().chain(self.headers) {
            let source = source(&name, written, is_http, folder, reading).within(&name);
            hook.secrets.insert(name, source.within(if is_http { "headers" } else { "env" })?);
        }
        for (id, host) in self.hosts {
            let broker = id.trim().parse().map_err(|_| "the key is not a node's id");
            hook.hosts.insert(BrokerId(broker.within(&id).within("hosts")?), host.trim().to_owned());
        }
        Ok(hook)
    }
}

fn source(
    name: &str,
    written: WrittenSecret,
    is_header: bool,
    folder: &Path,
    reading: Secrets,
) -> Result<SecretSource, Fault> {
    let source = SecretSource::new(written, folder)?;
    let value = (reading == Secrets::Read).then(|| source.read()).transpose()?;
    if is_header {
        check_header(name, value.as_ref())?;
    }
    Ok(source)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_below_its_base() {
        let below = |path| HookConfig::below("https://a.example/api/?team=1", path).map(String::from);
        assert_eq!(below("").unwrap(), "https://a.example/api/?team=1");
        assert_eq!(below("/x/a b#c?at=../1").unwrap(), "https://a.example/api/x/a%20b%23c?team=1&at=../1");
        assert_eq!(below("@b.example").unwrap(), "https://a.example/api/@b.example?team=1");
        for path in
            ["../x", "x/%2E%2e/y", "..;/x", "//b.example", "http://b", "a\\b", "a%2fb", ".\t./x", "?team=2"]
        {
            assert!(below(path).is_err(), "{path}");
        }
    }
}
