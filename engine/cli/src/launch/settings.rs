//! A policy's settings, from `--settings` and `--set`.

use std::path::{Path, PathBuf};

use kastellan_input::{json, text};
use kastellan_runtime::Settings;
use serde_json::Value;

use crate::exit::bad_input;
use crate::target::read_file;

#[derive(Debug, clap::Args)]
#[group(id = "settings-flags")]
pub struct Args {
    /// Set one of the policy's settings, such as plan=plan.json or throttle.max=80MB/s. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Read settings from a JSON or TOML file; - is standard input. --set overrides them
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

impl Args {
    pub fn read(&self) -> anyhow::Result<Settings> {
        let mut settings = match &self.settings {
            Some(path) => parse(path, &read_text(path)?)
                .map_err(|cause| bad_input(format_args!("{}: {cause}", path.display())))?,
            None => Settings::new(),
        };
        for pair in &self.set {
            set(&mut settings, pair).map_err(|cause| bad_input(format_args!("--set {pair}: {cause}")))?;
        }
        Ok(settings)
    }
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    text::decode(&read_file(path)?)
        .map(Into::into)
        .map_err(|cause| bad_input(format_args!("{}: {cause}", path.display())))
}

fn parse(path: &Path, text: &str) -> Result<Settings, String> {
    if text.trim().is_empty() {
        return Err("it is empty; for the default settings, leave out --settings".to_owned());
    }
    kastellan_config::parse_table(path, text)
}

fn set(settings: &mut Settings, pair: &str) -> Result<(), String> {
    let (path, written) = pair.split_once('=').ok_or("write it as KEY=VALUE")?;
    let keys: Vec<&str> = path.split('.').map(str::trim).collect();
    let Some((last, tables)) = keys.split_last().filter(|_| !keys.contains(&"")) else {
        return Err("a key is missing".to_owned());
    };
    let mut table = settings;
    for key in tables {
        let inner = table.entry(*key).or_insert_with(|| Settings::new().into());
        table = inner.as_object_mut().ok_or_else(|| format!("{key} is already set to a single value"))?;
    }
    table.insert((*last).to_owned(), value(written.trim()));
    Ok(())
}

/// JSON where it reads back as it was written, and otherwise text, so that a topic named `1.10` keeps its name.
/// The policy's schema then turns text into what it needs.
fn value(written: &str) -> Value {
    match json::from_str(written) {
        Ok(json @ (Value::Object(_) | Value::Array(_) | Value::String(_))) => json,
        Ok(json) if serde_json::to_string(&json).is_ok_and(|again| again == written) => json,
        _ => written.into(),
    }
}

/// Replaces each path among `keys` by its file's text.
pub fn read_files(settings: &mut Settings, keys: &[String]) -> anyhow::Result<()> {
    for key in keys {
        if let Some(Value::String(given)) = settings.get_mut(key)
            && kastellan_catalog::is_path(given)
        {
            *given = read_text(Path::new(given)).map_err(|error| error.context(key.clone()))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn all(pairs: &[&str]) -> Result<Value, String> {
        let mut settings = Settings::new();
        pairs.iter().try_for_each(|pair| set(&mut settings, pair)).map(|()| settings.into())
    }

    #[test]
    fn dotted_keys_nest_and_values_keep_their_spelling() {
        let set = all(&[
            "throttle.min = 5MB/s",
            "throttle.max=100",
            "topic=1.10",
            "ids=[1, 2]",
            "on=true",
            "re=[a-z]+=x",
            "id={app}.{topic}",
            "name=\"7\"",
        ]);
        let expected = json!({"throttle": {"min": "5MB/s", "max": 100}, "topic": "1.10", "ids": [1, 2], "on": true, "re": "[a-z]+=x",
            "id": "{app}.{topic}", "name": "7"});
        assert_eq!(set, Ok(expected));
    }

    #[test]
    fn a_pair_that_could_lose_a_value_is_refused() {
        assert_eq!(
            all(&["throttle=5MB/s", "throttle.max=1"]),
            Err("throttle is already set to a single value".to_owned())
        );
        assert!(all(&["throttle"]).is_err() && all(&["a..b=1"]).is_err());
    }

    #[test]
    fn a_file_may_be_json_with_comments_or_toml() {
        let expected = json!({"throttle": {"max": "8MB/s"}});
        let (json, toml) = ("// mine\n{\"throttle\": {\"max\": \"8MB/s\"},}", "[throttle]\nmax = \"8MB/s\"");
        for (name, text) in [("a.json", json), ("a.TOML", toml), ("-", json), ("-", toml)] {
            assert_eq!(parse(Path::new(name), text).map(Value::Object), Ok(expected.clone()));
        }
        assert!(parse(Path::new("a.toml"), json).unwrap_err().starts_with("line 1: "));
    }
}
