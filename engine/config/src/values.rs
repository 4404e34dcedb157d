//! The kinds of value that several parts of the file share.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use kastellan_model::{Grants, TopicPatterns};
use serde::de::Error;
use serde::de::value::StrDeserializer;
use serde::{Deserialize, Deserializer};
use serde_untagged::UntaggedEnumVisitor;

use crate::{ApprovalRule, Secrets};

/// A fault that only shows once the file is read: the keys that lead to it, and its cause.
pub(crate) struct Fault {
    pub path: Vec<String>,
    pub cause: String,
}

impl<T: fmt::Display> From<T> for Fault {
    fn from(cause: T) -> Self {
        Self { path: Vec::new(), cause: cause.to_string() }
    }
}

pub(crate) trait Within<T> {
    /// Puts the fault under `key`.
    fn within(self, key: &str) -> Result<T, Fault>;
}

impl<T, E: Into<Fault>> Within<T> for Result<T, E> {
    fn within(self, key: &str) -> Result<T, Fault> {
        self.map_err(|error| {
            let mut fault = error.into();
            fault.path.insert(0, key.to_owned());
            fault
        })
    }
}

/// Names go into routes and metrics as they are.
pub(crate) fn check_name(name: &str) -> Result<(), Fault> {
    let plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|it| it.is_alphanumeric() || "-_.".contains(it));
    if plain && name.len() <= 100 {
        Ok(())
    } else {
        Err("a name is up to 100 letters, digits, -, _ and .".into())
    }
}

pub(crate) fn positive<T: Default + PartialEq>(value: Option<T>) -> Result<Option<T>, Fault> {
    if value == Some(T::default()) { Err("it must be above 0".into()) } else { Ok(value) }
}

/// The name among `known` that is meant, whatever its letter case.
pub(crate) fn one_of<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Result<&'a str, Fault> {
    let name = name.trim();
    let exact = known.clone().find(|&it| it == name);
    exact.or_else(|| known.clone().find(|it| it.eq_ignore_ascii_case(name))).ok_or_else(|| {
        let hint = match kastellan_input::suggest(name, known.clone()) {
            Some(close) => format!("did you mean {close}?"),
            None if known.clone().next().is_none() => "the config has none".to_owned(),
            None => format!("choose from {}", known.collect::<Vec<_>>().join(", ")),
        };
        format!("there is no {what} {name:?}; {hint}").into()
    })
}

/// The value that a word stands for.
pub(crate) fn choose<T: Copy>(what: &str, word: &str, choices: &[(&str, T)]) -> Result<T, Fault> {
    let name = one_of(what, word, choices.iter().map(|&(name, _)| name))?;
    choices.iter().find(|&&(known, _)| known == name).map(|&(_, value)| value).ok_or_else(|| name.into())
}

pub(crate) fn approval(written: Option<&str>) -> Result<ApprovalRule, Fault> {
    let rules = [
        ("none", ApprovalRule::None),
        ("manual", ApprovalRule::Manual),
        ("second-person", ApprovalRule::SecondPerson),
    ];
    choose("approval", written.unwrap_or("none"), &rules).within("approval")
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Flag(#[serde(deserialize_with = "kastellan_input::lenient::boolean")] pub bool);

/// Text, a list or a table, told apart by what is written so that errors inside it keep their place.
pub(crate) enum Shape<L, T> {
    Text(String),
    List(Vec<L>),
    Table(T),
}

impl<'de, L: Deserialize<'de>, T: Deserialize<'de>> Deserialize<'de> for Shape<L, T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("text in quotes, a list or a table")
            .string(|text| Ok(Self::Text(text.trim().to_owned())))
            .seq(|items| items.deserialize().map(Self::List))
            .map(|table| table.deserialize().map(Self::Table))
            .deserialize(from)
    }
}

/// A list, of which a single item may stand alone.
pub(crate) struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Shape::<T, serde::de::IgnoredAny>::deserialize(from)? {
            Shape::Text(text) => T::deserialize(StrDeserializer::new(&text)).map(|item| Self(vec![item])),
            Shape::List(items) => Ok(Self(items)),
            Shape::Table(_) => Err(D::Error::custom("a list is needed here, not a table")),
        }
    }
}

impl List<String> {
    pub fn trimmed(self) -> Vec<String> {
        self.0.into_iter().map(|item| item.trim().to_owned()).collect()
    }

    /// No topic's name has a comma or a space, so a pattern with one would silently match nothing.
    pub fn topics(self) -> TopicPatterns {
        let patterns = self.0.iter().flat_map(|item| item.split(|it: char| it == ',' || it.is_whitespace()));
        TopicPatterns(patterns.filter(|pattern| !pattern.is_empty()).map(str::to_owned).collect())
    }
}

/// `["elect"]`, or `{ elect = ["orders-*"] }`.
pub(crate) type WrittenGrants = Shape<String, BTreeMap<String, List<String>>>;

pub(crate) fn grants(written: Option<WrittenGrants>) -> Result<Grants, Fault> {
    let everywhere = |kind| (kind, TopicPatterns::all());
    let kinds: Vec<(String, TopicPatterns)> = match written {
        None => Vec::new(),
        Some(Shape::Text(kind)) => vec![everywhere(kind)],
        Some(Shape::List(kinds)) => kinds.into_iter().map(everywhere).collect(),
        Some(Shape::Table(kinds)) => {
            kinds.into_iter().map(|(kind, topics)| (kind, topics.topics())).collect()
        }
    };
    let parsed = kinds.into_iter().map(|(kind, topics)| Ok((kind.parse()?, topics)));
    let grants = parsed.collect::<Result<_, String>>().map(Grants);
    grants.and_then(|grants| grants.check().map(|()| grants)).within("grants")
}

/// An error does not name the file.
pub(crate) fn read_text(file: &Path, max_bytes: u64) -> Result<String, String> {
    let bytes = kastellan_input::file::read(file, max_bytes)
        .map_err(|error| format!("it cannot be read: {error}"))?;
    Ok(kastellan_input::text::decode(&bytes).map_err(|error| error.0)?.into_owned())
}

/// Text that is never shown.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct WrittenSource {
    env: Option<String>,
    file: Option<PathBuf>,
}

/// The text itself, `{ env = "NAME" }` or `{ file = "path" }`.
pub(crate) type WrittenSecret = Shape<serde::de::IgnoredAny, WrittenSource>;

/// Where a secret is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SecretSource {
    Text(Secret),
    Env(String),
    File(PathBuf),
}

impl SecretSource {
    pub(crate) fn new(written: WrittenSecret, folder: &Path) -> Result<Self, String> {
        match written {
            Shape::Text(text) => Ok(Self::Text(Secret(text))),
            Shape::Table(WrittenSource { env: Some(name), file: None }) => {
                Ok(Self::Env(name.trim().to_owned()))
            }
            Shape::Table(WrittenSource { env: None, file: Some(file) })
                if file.to_string_lossy().contains("://") =>
            {
                Err("file takes a path, and this is a URL; write the URL itself, without { file = ... }"
                    .into())
            }
            Shape::Table(WrittenSource { env: None, file: Some(file) }) => Ok(Self::File(folder.join(file))),
            _ => Err("write the text itself, { env = \"NAME\" } or { file = \"path\" }".into()),
        }
    }

    /// One that stands in the config itself always is.
    pub fn is_read(&self, secrets: Secrets) -> bool {
        secrets == Secrets::Read || matches!(self, Self::Text(_))
    }

    pub fn read(&self) -> Result<Secret, String> {
        let text = match self {
            Self::Text(text) => text.0.clone(),
            Self::Env(name) => std::env::var(name).map_err(|_| {
                // A template may have put the variable's value in the place of its name.
                match name.chars().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == '_') {
                    true => format!("the environment variable {name} is not set"),
                    false => {
                        "its environment variable is not set; env takes a name, such as MY_SECRET".into()
                    }
                }
            })?,
            Self::File(file) => read_text(file, kastellan_input::file::MAX_CONFIG_BYTES)
                .map_err(|cause| format!("{}: {cause}", file.display()))?,
        };
        if text.trim().is_empty() { Err("it is empty".into()) } else { Ok(Secret::new(text.trim())) }
    }
}

/// `None` if it is kept outside the config, and such secrets are not read.
pub(crate) fn secret(
    written: WrittenSecret,
    folder: &Path,
    secrets: Secrets,
) -> Result<Option<Secret>, Fault> {
    let source = SecretSource::new(written, folder)?;
    Ok(source.is_read(secrets).then(|| source.read()).transpose()?)
}

pub(crate) fn check_header(name: &str, value: Option<&Secret>) -> Result<(), &'static str> {
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        Err("a header's name is letters, digits, - and _")
    } else if value.is_some_and(|value| value.expose().contains(char::is_control)) {
        Err("a header's value is one line")
    } else {
        Ok(())
    }
}

/// The names among `known` that are meant.
pub(crate) fn among<T>(
    what: &str,
    names: Option<List<String>>,
    known: &BTreeMap<String, T>,
) -> Result<Option<Vec<String>>, Fault> {
    let name = |name: &String| one_of(what, name, known.keys().map(String::as_str)).map(str::to_owned);
    names.map(|names| names.0.iter().map(name).collect()).transpose()
}
