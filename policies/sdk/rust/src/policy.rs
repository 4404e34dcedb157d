//! The trait that a policy implements, and its bridge to the WIT's exports.

use std::marker::PhantomData;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::raw::exports::kastellan::policy::lifecycle as wit;
use crate::types::{millis, strings};
use crate::{Context, Error, Outcome, Result, Value, host, json};

/// A kind of action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Grant {
    Elect,
    Reassign,
    Throttle,
    Configs,
    Retention,
    Quotas,
    /// The job names each hook.
    Hooks,
    Voters,
    Features,
}

/// The settings of a policy that has none.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

pub trait Policy {
    const NAME: &str;
    const VERSION: &str = "1.0.0";
    const DESCRIPTION: &str = "";
    /// The kinds of action that the policy needs.
    const GRANTS: &[Grant] = &[];
    /// The top-level settings for which the command line and the config accept a file's path.
    const FILES: &[&str] = &[];
    /// Large top-level settings that `validate` gets and `step` does not, so each must be an `Option` or have
    /// a default. A step that wants one calls [`run::setting`](crate::run::setting).
    const ON_DEMAND: &[&str] = &[];

    /// Its schema checks a job's settings; with `#[serde(deny_unknown_fields)]`, misspelt keys too.
    type Settings: DeserializeOwned + JsonSchema;
    /// What one step hands to the next, as JSON.
    type State: Serialize + DeserializeOwned;

    /// Checks what the schema cannot. The cluster cannot be read here.
    fn validate(_settings: &Self::Settings) -> Result<()> {
        Ok(())
    }

    /// Reads the cluster, may act, and says what comes next. `state` is `None` on the first step. A step is
    /// repeated after a crash, so it must work from what it sees.
    fn step(settings: Self::Settings, state: Option<Self::State>) -> Result<Outcome<Self::State>>;
}

/// Makes a [`Policy`] the one that this crate's component exports.
#[macro_export]
macro_rules! export {
    ($policy:ty) => {
        #[cfg(target_arch = "wasm32")]
        #[allow(unsafe_code, reason = "the canonical ABI passes raw pointers")]
        const _: () = {
            type Component = $crate::Exported<$policy>;
    $crate::raw::export_lifecycle!(Component with_types_in $crate::raw);
        };
        // Keeps a native build from calling the policy dead code.
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn() -> $crate::Value = $crate::describe::<$policy>;
    };
}

/// What the policy tells the host of itself.
pub fn describe<P: Policy>() -> Value {
    let generator = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true).into_generator();
    json!({
        "name": P::NAME,
        "version": P::VERSION,
        "description": P::DESCRIPTION,
        "settings": generator.into_root_schema_for::<P::Settings>(),
        "grants": P::GRANTS,
        "files": P::FILES,
    })
}

/// Parses settings and has the policy check them, as the host does when it loads a job.
pub fn validate<P: Policy>(settings: &str) -> Result<()> {
    P::validate(&parse_settings(settings)?)
}

/// Parses JSON; an error starts with the path of the bad key.
pub fn parse_settings<T: DeserializeOwned>(json: &str) -> Result<T> {
    parse_at("", json)
}

pub(crate) fn parse_at<T: DeserializeOwned>(root: &str, json: &str) -> Result<T> {
    // Tracking the path allocates for every key, so that is left to a second reading of bad input.
    serde_json::from_str(json).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
            let below = error.path().to_string();
            let path = match below.as_str() {
                "." => root.to_owned(),
                _ if root.is_empty() || below.starts_with('[') => format!("{root}{below}"),
                _ => format!("{root}.{below}"),
            };
            // The line and column are of text that the host wrote, which the user has never seen.
            let inner = error.inner();
            let place = format!(" at line {} column {}", inner.line(), inner.column());
            let cause = inner.to_string();
            let cause = cause.strip_suffix(&place).unwrap_or(&cause);
            Error::new(if path.is_empty() { cause.to_owned() } else { format!("{path}: {cause}") })
        })
    })
}

pub struct Exported<P>(PhantomData<P>);

impl<P: Policy> wit::Guest for Exported<P> {
    fn describe() -> String {
        report_panics();
        describe::<P>().to_string()
    }

    fn validate(settings: String) -> Result<(), String> {
        report_panics();
        validate::<P>(&settings).map_err(|error| error.message)
    }

    fn step(state: Option<Vec<u8>>) -> wit::Outcome {
        report_panics();
        step::<P>(state.as_deref()).unwrap_or_else(|Error { code, message, report }| {
            let message = explained(message);
            wit::Outcome::Failed(wit::Failure { code: code.name().to_owned(), message, report })
        })
    }
}

fn step<P: Policy>(state: Option<&[u8]>) -> Result<wit::Outcome> {
    let settings = parse_settings(&host::run::settings(&strings(P::ON_DEMAND)))?;
    let state = state.map(serde_json::from_slice).transpose().context("cannot read the saved state")?;
    Ok(match P::step(settings, state)? {
        Outcome::Done { report } => wit::Outcome::Done(report),
        Outcome::Again { delay, state } => wit::Outcome::Again(wit::Wait {
            delay_ms: millis(delay),
            state: serde_json::to_vec(&state).context("cannot save the state")?,
        }),
        Outcome::ContinueAs { policy, settings } => {
            wit::Outcome::ContinueAs(wit::Handover { policy, settings })
        }
    })
}

fn report_panics() {
    std::panic::set_hook(Box::new(|panic| host::run::abort(&explained(panic.to_string()))));
}

/// The standard library has these words for every socket and file, and by now the error is only its text.
fn explained(message: String) -> String {
    if !message.contains("operation not supported on this platform") {
        return message;
    }
    format!(
        "{message}. A policy has no network and no files. To reach a service, declare it as [hooks.NAME] in the \
         config, grant that hook to the job, and call it through kastellan_sdk::hooks"
    )
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_bad_setting_is_named_by_its_path() {
        let error = parse_settings::<BTreeMap<String, Vec<u8>>>(r#"{"brokers": [1, "x"]}"#).unwrap_err();
        assert_eq!(error.message, r#"brokers[1]: invalid type: string "x", expected u8"#);
        let error = parse_at::<BTreeMap<String, u8>>("plan", r#"{"version": true}"#).unwrap_err();
        assert_eq!(error.message, "plan.version: invalid type: boolean `true`, expected u8");
    }
}
