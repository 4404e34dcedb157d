//! Parses a request's JSON. It is weighed first, since a tree of values can take forty times as much as its text.

use std::fmt;
use std::marker::PhantomData;

use kastellan_catalog::MAX_VALUES;
use kastellan_input::json::{MAX_TEXT_BYTES, Weight, weigh};
use kastellan_runtime::Settings;
use serde::de::{DeserializeOwned, Error, MapAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::problem::{Answer, Problem};

/// Well under serde_json's own limit, so that settings can still be read once they are inside a run.
const MAX_NESTING: usize = 32;

pub(crate) fn parse<T: DeserializeOwned + Default>(body: &[u8]) -> Answer<T> {
    let text = kastellan_input::text::decode(body)
        .map_err(|cause| Problem::invalid(format!("the body: {cause}")))?;
    if matches!(text.trim_ascii(), "" | "null") {
        return Ok(T::default());
    }
    if weigh(&text).depth > MAX_NESTING {
        return Err(Problem::invalid(format!("the body is nested more than {MAX_NESTING} levels deep")));
    }
    let mut budget = Budget::default();
    for (key, value) in serde_json::from_str::<Members<&RawValue>>(&text).map_err(in_the_body)?.0 {
        // These two are kept as text, and the settings are weighed one by one when their policy is known.
        if !matches!(
            (key.as_str(), value.get().as_bytes().first()),
            ("settings", Some(b'{')) | ("component", Some(b'"'))
        ) {
            budget.charge(&key, weigh(value.get()))?;
        }
    }
    let mut json = serde_json::Deserializer::from_str(&text);
    let value = serde_path_to_error::deserialize(&mut json).map_err(in_the_body)?;
    json.end().map_err(in_the_body)?;
    Ok(value)
}

fn in_the_body(cause: impl fmt::Display) -> Problem {
    Problem::invalid(format!("in the body: {cause}"))
}

#[derive(Default)]
struct Budget {
    values: usize,
}

impl Budget {
    /// Takes nothing for what it refuses.
    fn charge(&mut self, place: &str, weight: Weight) -> Answer<()> {
        if self.values + weight.values > MAX_VALUES {
            return Err(in_the_body(format_args!("{place}: it is over the limit of {MAX_VALUES} values")));
        }
        if weight.longest_text_bytes > MAX_TEXT_BYTES {
            return Err(in_the_body(format_args!("{place}: {}", too_long("a text"))));
        }
        self.values += weight.values;
        Ok(())
    }
}

fn too_long(what: &str) -> String {
    format!("{what} is over the limit of {}", kastellan_input::Bytes(MAX_TEXT_BYTES as u64))
}

/// A policy's settings, each still as its JSON.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct WrittenSettings(Members<Box<RawValue>>);

impl Serialize for WrittenSettings {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.0.iter().map(|(key, json)| (key, json)))
    }
}

impl WrittenSettings {
    /// A setting that takes a file, such as a plan, may be of any size. A large one is given to the policy as
    /// the file's text, which is how the command line gives it. `files` is awaited only then.
    pub(crate) async fn resolve(self, files: impl Future<Output = Answer<Vec<String>>>) -> Answer<Settings> {
        let Members(members) = self.0;
        let weights: Vec<Weight> = members.iter().map(|(_, json)| weigh(json.get())).collect();
        let mut trial = Budget::default();
        let all_fit = weights.iter().all(|&weight| trial.charge("", weight).is_ok());
        let files = if all_fit { Vec::new() } else { files.await? };
        let (mut settings, mut budget) = (Settings::new(), Budget::default());
        for ((key, json), weight) in members.into_iter().zip(weights) {
            let place = format!("settings.{key}");
            let value = if files.contains(&key) && !json.get().starts_with('"') && weight.values > 0 {
                Value::String(Box::<str>::from(json).into())
            } else {
                if !files.contains(&key) {
                    budget.charge(&place, weight)?;
                }
                serde_json::from_str(json.get())
                    .map_err(|cause| in_the_body(format_args!("{place}: {cause}")))?
            };
            settings.insert(key, value);
        }
        Ok(settings)
    }
}

/// An object's members in their order, with any that are repeated.
#[derive(Clone, Debug, Default)]
struct Members<V>(Vec<(String, V)>);

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Members<V> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        /// Far more than any policy has settings.
        const MAX_MEMBERS: usize = 1_000;

        struct Object<V>(PhantomData<V>);

        impl<'de, V: Deserialize<'de>> Visitor<'de> for Object<V> {
            type Value = Members<V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a JSON object")
            }

            /// Serde's own refusal would quote all of it.
            fn visit_str<E: Error>(self, _: &str) -> Result<Members<V>, E> {
                Err(E::invalid_type(Unexpected::Other("text"), &self))
            }

            fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Members<V>, A::Error> {
                let mut members = Vec::new();
                while let Some(key) = object.next_key::<String>()? {
                    if key.len() > MAX_TEXT_BYTES {
                        return Err(A::Error::custom(too_long("a key")));
                    }
                    if members.len() == MAX_MEMBERS {
                        return Err(A::Error::custom(format_args!(
                            "it is over the limit of {MAX_MEMBERS} keys"
                        )));
                    }
                    members.push((key, object.next_value()?));
                }
                Ok(Members(members))
            }
        }

        from.deserialize_any(Object(PhantomData))
    }
}
