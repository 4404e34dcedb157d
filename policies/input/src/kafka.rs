//! The files and lists that Kafka's own tools take.

use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{InputError, json, lenient};

const PROPOSED: &str = "Proposed partition reassignment configuration";
const CURRENT: &str = "Current partition replica assignment";

/// Of one partition.
pub const MAX_REPLICAS: usize = 1_000;
const MAX_LISTED_BROKERS: usize = 10_000;

/// Deserializing checks the shape alone; [`parse_reassignment`] and [`check`](Self::check) do the rest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reassignment {
    #[serde(default = "one", deserialize_with = "lenient::number")]
    pub version: i64,
    pub partitions: Vec<Assignment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    #[serde(deserialize_with = "topic_name")]
    pub topic: String,
    #[serde(deserialize_with = "lenient::number")]
    pub partition: i32,
    #[serde(deserialize_with = "replicas")]
    pub replicas: Vec<i32>,
    /// One for each replica: a path, or `any`.
    #[serde(default, deserialize_with = "log_dirs", skip_serializing_if = "Option::is_none")]
    pub log_dirs: Option<Vec<String>>,
}

fn one() -> i64 {
    1
}

/// No topic's name has a space, so one around it is a slip.
fn topic_name<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let name = String::deserialize(from)?;
    Ok(if name.trim().len() == name.len() { name } else { name.trim().to_owned() })
}

/// A list with an item for each replica. One that is too long is refused before the rest of it is read.
struct PerReplica<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for PerReplica<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a sequence")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
                let mut items = Vec::new();
                while let Some(item) = list.next_element()? {
                    if items.len() == MAX_REPLICAS {
                        let limit =
                            format_args!("it is over the limit of {MAX_REPLICAS} replicas for a partition");
                        return Err(A::Error::custom(limit));
                    }
                    items.push(item);
                }
                Ok(items)
            }
        }

        from.deserialize_seq(Items(PhantomData)).map(Self)
    }
}

fn replicas<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<i32>, D::Error> {
    Ok(PerReplica::<lenient::Number<i32>>::deserialize(from)?.0.into_iter().map(|id| id.0).collect())
}

fn log_dirs<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Option::<PerReplica<String>>::deserialize(from)?.map(|dirs| dirs.0))
}

fn check_version(version: i64) -> Result<(), InputError> {
    if version == 1 {
        Ok(())
    } else {
        Err(InputError(format!("version: it is {version}, and only version 1 exists")))
    }
}

fn first_repeat<T: Ord>(items: impl IntoIterator<Item = T>) -> Option<usize> {
    let mut seen = BTreeSet::new();
    items.into_iter().position(|item| !seen.insert(item))
}

impl Reassignment {
    pub fn new(partitions: Vec<Assignment>) -> Self {
        Self { version: 1, partitions }
    }

    /// Refuses what Kafka's tool would, except an empty plan, and spells each `any` as Kafka does.
    pub fn check(mut self) -> Result<Self, InputError> {
        check_version(self.version)?;
        let repeated = first_repeat(self.partitions.iter().map(|entry| (&entry.topic, entry.partition)));
        for (at, entry) in self.partitions.iter_mut().enumerate() {
            let twice = first_repeat(&entry.replicas).map(|at| entry.replicas[at]);
            let cause = match (&mut entry.log_dirs, twice) {
                _ if repeated == Some(at) => "the partition is listed twice".to_owned(),
                _ if entry.topic.is_empty() => "the topic's name is empty".to_owned(),
                _ if entry.partition < 0 || entry.replicas.iter().any(|&id| id < 0) => {
                    "a number is negative".to_owned()
                }
                _ if entry.replicas.is_empty() => "its list of replicas is empty".to_owned(),
                (_, Some(broker)) => format!("broker {broker} is in its replicas twice"),
                (Some(dirs), _) if dirs.len() != entry.replicas.len() => {
                    format!("it has {} replicas but {} log_dirs", entry.replicas.len(), dirs.len())
                }
                (dirs, _) => {
                    for dir in dirs.iter_mut().flatten() {
                        *dir = if dir.trim().eq_ignore_ascii_case("any") { "any" } else { dir.trim() }
                            .to_owned();
                    }
                    match dirs.iter().flatten().find(|dir| *dir != "any" && !dir.contains(['/', '\\'])) {
                        Some(dir) => format!("the log dir {dir:?} is neither \"any\" nor a path"),
                        None => continue,
                    }
                }
            };
            return Err(InputError(format!(
                "partitions[{at}] ({}-{}): {cause}",
                entry.topic, entry.partition
            )));
        }
        Ok(self)
    }
}

/// The JSON in a file that may be the pasted output of `kafka-reassign-partitions`: the proposed block of
/// `--generate`, or the rollback block of `--execute`. Lines before it are blanked, so that errors name true ones.
fn json_block(text: &str) -> std::borrow::Cow<'_, str> {
    let find = |heading| {
        (!text.trim_start().starts_with('{') || text.contains(PROPOSED)).then(|| text.find(heading))?
    };
    let Some(start) =
        find(PROPOSED).or_else(|| find(CURRENT)).and_then(|at| Some(at + text[at..].find('{')?))
    else {
        return text.into();
    };
    let end = text.rfind('}').map_or(text.len(), |at| at + 1).max(start);
    ("\n".repeat(text[..start].matches('\n').count()) + &text[start..end]).into()
}

pub fn parse_reassignment(text: &str) -> Result<Reassignment, InputError> {
    let block = json_block(text);
    if json::weigh(&block).longest_text_bytes > json::MAX_TEXT_BYTES {
        let limit = json::MAX_TEXT_BYTES >> 10;
        return Err(InputError(format!("a quote is left open, or a text is over the limit of {limit} KiB")));
    }
    /// What `kastellan reassign --generate --json` prints.
    #[derive(Deserialize)]
    struct Generated {
        proposed: Reassignment,
    }
    let plan = json::from_str::<Reassignment>(&block);
    plan.or_else(|error| json::from_str(&block).map(|Generated { proposed }| proposed).map_err(|_| error))?
        .check()
}

/// The file of `kafka-leader-election`, or of the older preferred-replica tool. A reassignment file will do.
pub fn parse_election(text: &str) -> Result<Vec<(String, i32)>, InputError> {
    #[derive(Deserialize)]
    struct File {
        partitions: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        #[serde(deserialize_with = "topic_name")]
        topic: String,
        #[serde(deserialize_with = "lenient::number")]
        partition: i32,
    }
    let file: File = json::from_str(&json_block(text))?;
    let partitions: Vec<(String, i32)> =
        file.partitions.into_iter().map(|entry| (entry.topic, entry.partition)).collect();
    match first_repeat(&partitions) {
        Some(at) => Err(InputError(format!(
            "partitions[{at}]: {}-{} is listed twice",
            partitions[at].0, partitions[at].1
        ))),
        None => Ok(partitions),
    }
}

pub fn parse_topics_to_move(text: &str) -> Result<Vec<String>, InputError> {
    #[derive(Deserialize)]
    struct File {
        #[serde(default = "one", deserialize_with = "lenient::number")]
        version: i64,
        topics: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        #[serde(deserialize_with = "topic_name")]
        topic: String,
    }
    let file: File = json::from_str(text)?;
    check_version(file.version)?;
    let topics: Vec<String> = file.topics.into_iter().map(|entry| entry.topic).collect();
    match first_repeat(&topics) {
        Some(at) => Err(InputError(format!("topics[{at}]: {} is listed twice", topics[at]))),
        None => Ok(topics),
    }
}

/// Ids between commas or spaces, and ranges such as `1-9`.
pub fn parse_broker_list(text: &str) -> Result<Vec<i32>, InputError> {
    let mut brokers = Vec::new();
    let list = text.trim().trim_matches(['[', ']', '"', '\'']);
    for item in
        list.split(|it: char| it == ',' || it == ';' || it.is_whitespace()).filter(|item| !item.is_empty())
    {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        match (first.parse::<i32>(), last.parse::<i32>()) {
            (Ok(first), Ok(last)) if first <= last => {
                if brokers.len() + last.abs_diff(first) as usize >= MAX_LISTED_BROKERS {
                    return Err(InputError(format!(
                        "the broker list is over the limit of {MAX_LISTED_BROKERS} brokers"
                    )));
                }
                brokers.extend(first..=last)
            }
            _ => {
                return Err(InputError(format!(
                    "{item:?} in the broker list is not a broker's id or a range of them"
                )));
            }
        }
    }
    match first_repeat(&brokers) {
        Some(at) => Err(InputError(format!("broker {} is in the broker list twice", brokers[at]))),
        None if brokers.is_empty() => Err(InputError("the broker list is empty".to_owned())),
        None => Ok(brokers),
    }
}
