//! Reads topic and broker configs, and changes them with the `configs` grant.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::host::configs as host;
pub use crate::host::configs::Entry;
use crate::types::strings;
use crate::{BrokerId, Context, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource<'a> {
    Topic(&'a str),
    Broker(BrokerId),
    /// The default for all brokers.
    Cluster,
}

impl Resource<'_> {
    fn lower(self) -> host::Target {
        let (kind, name) = match self {
            Self::Topic(name) => ("topic", name.to_owned()),
            Self::Broker(id) => ("broker", id.to_string()),
            Self::Cluster => ("cluster", String::new()),
        };
        host::Target { kind: kind.to_owned(), name }
    }
}

/// One resource's effective configs, by key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Configs(pub BTreeMap<String, Entry>);

impl Configs {
    /// `None` for a secret, and for a key that is unknown.
    pub fn value(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.value.as_deref()
    }

    pub fn parse<T: FromStr>(&self, key: &str) -> Option<T> {
        self.value(key)?.trim().parse().ok()
    }
}

/// No keys means all of them.
pub fn get(resource: Resource<'_>, keys: &[&str]) -> Result<Configs> {
    get_many([resource], keys)?.pop().context("the host gave no answer")?
}

/// One answer a resource, in one call. No keys means all of them.
pub fn get_many<'a>(
    resources: impl IntoIterator<Item = Resource<'a>>,
    keys: &[&str],
) -> Result<Vec<Result<Configs>>> {
    let targets: Vec<_> = resources.into_iter().map(Resource::lower).collect();
    let by_key = |entries: Vec<Entry>| Configs(entries.into_iter().map(|it| (it.key.clone(), it)).collect());
    let answers = host::get(&targets, &strings(keys)).map_err(Error::host)?;
    Ok(answers.into_iter().map(|answer| answer.map(by_key).map_err(Error::host)).collect())
}

/// A lasting change; all of it or none. `None` removes an override.
pub fn set(resource: Resource<'_>, changes: &[(&str, Option<&str>)]) -> Result<()> {
    let lower =
        |&(key, value): &(&str, Option<&str>)| host::Change { key: key.into(), value: value.map(Into::into) };
    host::set(&resource.lower(), &changes.iter().map(lower).collect::<Vec<_>>()).map_err(Error::host)
}
