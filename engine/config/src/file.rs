//! One file of the config: its text, the place of a fault in it, and the files that it includes.

use std::path::{Path, PathBuf};

use kastellan_input::file::MAX_CONFIG_BYTES;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};
use wildmatch::WildMatch;

use crate::fleet::is_pattern;
use crate::values::{Fault, read_text};
use crate::{ConfigError, syntax};

/// Added at the end of a file, they would fall into its last table.
const TOP_KEYS: [&str; 6] = ["include", "listen", "policy_dir", "data_dir", "database", "history"];

pub(crate) struct File {
    /// As errors show it. A config that is only a text has none.
    pub name: Option<String>,
    /// Its paths are relative to this.
    pub folder: PathBuf,
    pub text: String,
}

impl File {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let refuse = |cause: String| ConfigError(format!("{}: {cause}", path.display()));
        let text = read_text(path, MAX_CONFIG_BYTES).map_err(refuse)?;
        if text.trim().is_empty() {
            return Err(refuse("it is empty".to_owned()));
        }
        let absolute = std::path::absolute(path).map_err(|error| refuse(error.to_string()))?;
        let folder = absolute.parent().unwrap_or(Path::new("/")).to_owned();
        Ok(Self { name: Some(path.display().to_string()), folder, text })
    }

    fn error(&self, offset: Option<usize>, message: &str) -> ConfigError {
        let name = self.name.as_ref().map_or(String::new(), |name| format!("{name}: "));
        let line =
            offset.map_or(String::new(), |offset| format!("line {}: ", syntax::line_of(&self.text, offset)));
        ConfigError(format!("{name}{line}{message}"))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        let table = DeTable::parse(&self.text);
        let table = table.map_err(|error| self.error(None, &syntax::explain(&self.text, &error)))?;
        serde_path_to_error::deserialize(toml::Deserializer::from(table.clone())).map_err(|error| {
            let path = Some(error.path().to_string())
                .filter(|path| path != ".")
                .map_or(String::new(), |path| path + ": ");
            // From inside a `Shape`, an error has the span of the whole, and ends with its own path.
            let keys: Vec<String> = error.path().iter().map(ToString::to_string).collect();
            let offset = error.inner().span().map(|span| span.start).max(offset_of(table.get_ref(), &keys));
            let message = error.inner().message().split("\nin `").next().unwrap_or_default().trim_end();
            self.error(offset, &format!("{path}{}", reword(message)))
        })
    }

    pub fn place<T>(&self, result: Result<T, Fault>) -> Result<T, ConfigError> {
        result.map_err(|Fault { path, cause }| {
            let offset = DeTable::parse(&self.text).ok().and_then(|table| offset_of(table.get_ref(), &path));
            self.error(offset, &format!("{}: {cause}", path.join(".")))
        })
    }

    /// The file that an entry of `include` names, or those that it matches, in the order of their names.
    pub fn included(&self, entry: &str) -> Result<Vec<PathBuf>, String> {
        let path = self.folder.join(entry);
        let (folder, name) = (path.parent().unwrap_or(&path), path.file_name().unwrap_or_default());
        if is_pattern(&Path::new(entry).parent().unwrap_or(Path::new("")).to_string_lossy()) {
            return Err(format!(
                "{entry:?} has a pattern in a folder's name; only a file's name may have one"
            ));
        } else if path.is_dir() {
            return Err(format!(
                "{entry:?} is a folder; for its files, write {:?}",
                Path::new(entry).join("*.toml")
            ));
        } else if !is_pattern(entry) {
            return Ok(vec![path]);
        }
        let listed = folder.read_dir().and_then(|entries| entries.map(|it| Ok(it?.file_name())).collect());
        let mut names: Vec<std::ffi::OsString> =
            listed.map_err(|error| format!("{} cannot be read: {error}", folder.display()))?;
        let pattern = WildMatch::new(&name.to_string_lossy());
        // An editor's lock files begin with a dot, and so do the folders inside a Kubernetes volume.
        names.retain(|name| {
            !name.to_string_lossy().starts_with('.') && pattern.matches(&name.to_string_lossy())
        });
        names.sort();
        match names.is_empty() {
            true => Err(format!("no file matches {}", path.display())),
            false => Ok(names.into_iter().map(|name| folder.join(name)).collect()),
        }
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
                None if TOP_KEYS.contains(&key) => {
                    "it belongs at the top, before the first [table]".to_owned()
                }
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
