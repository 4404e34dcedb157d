//! A scenario's file: a cluster, a run, what happens meanwhile, and what should come of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use kastellan_config::{HookAction, HookConfig};
use kastellan_input::{Span, file, text};
use kastellan_model::hooks::HookReply;
use kastellan_model::{GrantKind, Grants, Guardrail, Timestamp, TopicPatterns};
use kastellan_records::Trigger;
use kastellan_runtime::{SavedStep, Settings};
use kastellan_schedule::{Windows, parse_timezone};
use kastellan_sim::{Event, Snapshot};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::expect::Expect;

/// Monday 2026-01-05 at midnight UTC: a scenario gives the same result on any day.
const DEFAULT_START_SECS: i64 = 1_767_571_200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(default, rename = "description")]
    _description: String,
    policy: Option<String>,
    snapshot: Value,
    start_at: Option<Timestamp>,
    #[serde(default)]
    settings: Settings,
    grants: Option<Value>,
    #[serde(default)]
    relax: BTreeSet<Guardrail>,
    #[serde(default)]
    windows: Vec<String>,
    timezone: Option<String>,
    #[serde(default)]
    trigger: Trigger,
    #[serde(default, deserialize_with = "present")]
    state: Option<Value>,
    state_base64: Option<String>,
    #[serde(default)]
    storage: Stored<Value>,
    #[serde(default)]
    storage_base64: Stored<String>,
    #[serde(default)]
    events: Vec<Settings>,
    #[serde(default)]
    hooks: BTreeMap<String, FakeHook>,
    #[serde(default)]
    accept_offline: TopicPatterns,
    #[serde(default)]
    expect: Expect,
}

/// It takes a broker, or any path and body, and always gives the same reply.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FakeHook {
    read_only: bool,
    restarts: Option<bool>,
    /// An exit code, or an HTTP status.
    status: i32,
    output: String,
}

impl FakeHook {
    pub fn config(&self) -> HookConfig {
        let action = HookAction::Http { url: "http://scenario.invalid".to_owned(), method: "POST" };
        let mut hook = HookConfig::new(action, self.read_only);
        hook.restarts = self.restarts;
        hook
    }

    pub fn reply(&self) -> HookReply {
        let Self { status, output, .. } = self;
        let failure = (!matches!(status, 0 | 200..300)).then(|| format!("it answered {status}"));
        HookReply { status: *status, failure, output: output.clone() }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stored<T: Default> {
    pub run: BTreeMap<String, T>,
    pub job: BTreeMap<String, T>,
}

pub struct Scenario {
    /// The name of one to play in place of the policy under test.
    pub policy: Option<String>,
    pub snapshot: Snapshot,
    pub start: Timestamp,
    /// `None` for those that the policy declares.
    pub grants: Option<Grants>,
    pub relax: BTreeSet<Guardrail>,
    pub windows: Windows,
    pub trigger: Trigger,
    pub settings: Settings,
    pub saved: SavedStep,
    pub events: Vec<(Duration, Event)>,
    pub hooks: BTreeMap<String, FakeHook>,
    pub accept_offline: TopicPatterns,
    pub expect: Expect,
}

impl Scenario {
    /// An error names the place in the file, but not the file.
    pub fn read(path: &Path) -> Result<Self, String> {
        let bytes = file::read(path, file::MAX_DATA_BYTES).map_err(|error| error.to_string())?;
        let source = text::decode(&bytes).map_err(|error| error.to_string())?;
        let written: Written = typed("", kastellan_config::parse_table(path, &source)?.into())?;

        let snapshot = snapshot(written.snapshot, path.parent().unwrap_or(Path::new("")))?;
        let zone = parse_timezone(written.timezone.as_deref().unwrap_or("UTC"));
        let zone = zone.map_err(|error| format!("timezone: {error}"))?;
        let (plain, coded) = (written.storage, written.storage_base64);
        let state = match (written.state, written.state_base64) {
            (Some(_), Some(_)) => return Err("give state or state_base64, not both".to_owned()),
            (Some(state), None) => Some(state.to_string().into_bytes()),
            (None, coded) => coded.map(|coded| decode("state_base64", &coded)).transpose()?,
        };
        Ok(Self {
            policy: written.policy,
            start: written
                .start_at
                .or(snapshot.taken_at)
                .or(Timestamp::from_timestamp(DEFAULT_START_SECS, 0))
                .unwrap_or_default(),
            snapshot,
            grants: written.grants.map(grants).transpose()?,
            relax: written.relax,
            windows: Windows::parse(&written.windows, zone).map_err(|error| format!("windows: {error}"))?,
            trigger: written.trigger,
            settings: written.settings,
            saved: SavedStep {
                state,
                files: stored(plain.run, coded.run)?,
                job_values: stored(plain.job, coded.job)?,
                ..SavedStep::default()
            },
            events: written.events.into_iter().enumerate().map(event).collect::<Result<_, _>>()?,
            hooks: written.hooks,
            accept_offline: written.accept_offline,
            expect: written.expect,
        })
    }
}

/// Tells `null` from a key that is left out.
pub fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

fn typed<T: DeserializeOwned>(place: &str, value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = format!("{place}.{}", error.path()).replace(".[", "[");
        match path.trim_matches('.') {
            "" => error.inner().to_string(),
            path => format!("{path}: {}", error.inner()),
        }
    })
}

fn snapshot(written: Value, dir: &Path) -> Result<Snapshot, String> {
    if let Some(file) = written.as_str() {
        let bytes = file::read(&dir.join(file), file::MAX_DATA_BYTES)
            .map_err(|error| format!("snapshot: cannot read {file}: {error}"))?;
        return Snapshot::parse(&bytes).map_err(|error| format!("snapshot: {file}: {error}"));
    }
    // A snapshot ignores keys that it does not know, and in TOML every key below `[snapshot]` is its own.
    let strays = [
        "settings",
        "grants",
        "relax",
        "windows",
        "timezone",
        "trigger",
        "start_at",
        "state",
        "storage",
        "events",
        "hooks",
        "accept_offline",
        "expect",
    ];
    if let Some(stray) = strays.iter().find(|key| written.get(key).is_some()) {
        return Err(format!("snapshot.{stray}: this key is the scenario's; move it above [snapshot]"));
    }
    let snapshot: Snapshot = typed("snapshot", written)?;
    snapshot.check().map_err(|error| format!("snapshot: {error}"))?;
    Ok(snapshot)
}

fn grants(written: Value) -> Result<Grants, String> {
    if written.is_object() {
        typed("grants", written)
    } else {
        typed::<Vec<GrantKind>>("grants", written).map(Grants::of)
    }
}

fn event((at, mut written): (usize, Settings)) -> Result<(Duration, Event), String> {
    let after = written.remove("after").map(|after| typed::<Span>(&format!("events[{at}].after"), after));
    Ok((after.transpose()?.unwrap_or_default().0, typed(&format!("events[{at}]"), written.into())?))
}

fn stored(
    plain: BTreeMap<String, Value>,
    coded: BTreeMap<String, String>,
) -> Result<BTreeMap<String, Vec<u8>>, String> {
    let plain = plain.into_iter().map(|(key, value)| Ok((key, value.to_string().into_bytes())));
    let coded = coded
        .into_iter()
        .map(|(key, text)| decode(&format!("storage_base64: {key}"), &text).map(|it| (key, it)));
    plain.chain(coded).collect()
}

pub fn decode(place: &str, text: &str) -> Result<Vec<u8>, String> {
    BASE64_STANDARD.decode(text).map_err(|error| format!("{place}: {error}"))
}
