//! Kafka's reassignment file, to read and to write.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json_lenient::value::RawValue;

use crate::kafka::{check_version, first_repeat, json_block, topic_name};
use crate::{Bytes, InputError, json, lenient};

/// Of one partition.
pub const MAX_REPLICAS: usize = 1_000;

/// Leaves the directory to the broker.
const ANY_DIR: &str = "any";

/// Parsing refuses what Kafka's tool would, except an empty list. Serializing gives the file, with `log_dirs` for
/// the partitions that name a directory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reassignment {
    pub partitions: Vec<Assignment>,
}

/// Where one partition should be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub topic: String,
    pub partition: i32,
    /// The first is the preferred leader.
    pub replicas: Vec<i32>,
    /// A broker and its log directory, for each replica whose directory is not `any`.
    pub dirs: Vec<(i32, String)>,
}

impl Assignment {
    /// Each broker chooses its directory.
    pub fn new(topic: impl Into<String>, partition: i32, replicas: impl IntoIterator<Item = i32>) -> Self {
        Self { topic: topic.into(), partition, replicas: replicas.into_iter().collect(), dirs: Vec::new() }
    }

    /// `None` stands for `any`.
    pub fn dir_on(&self, broker: i32) -> Option<&str> {
        self.dirs.iter().find(|(other, _)| *other == broker).map(|(_, dir)| dir.as_str())
    }
}

impl FromIterator<Assignment> for Reassignment {
    fn from_iter<I: IntoIterator<Item = Assignment>>(partitions: I) -> Self {
        Self { partitions: partitions.into_iter().collect() }
    }
}

impl Reassignment {
    /// On one line, and with `log_dirs` for every partition, as Kafka's tool prints it.
    pub fn to_kafka_json(&self) -> serde_json::Result<String> {
        serde_json::to_string(&self.file(true))
    }

    fn file(&self, always_dirs: bool) -> impl Serialize {
        #[derive(Serialize)]
        struct File<'a> {
            version: u8,
            partitions: Entries<'a>,
        }
        File { version: 1, partitions: Entries { partitions: &self.partitions, always_dirs } }
    }
}

impl Serialize for Reassignment {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.file(false).serialize(to)
    }
}

struct Entries<'a> {
    partitions: &'a [Assignment],
    always_dirs: bool,
}

impl Serialize for Entries<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Entry<'a> {
            topic: &'a str,
            partition: i32,
            replicas: &'a [i32],
            #[serde(skip_serializing_if = "Option::is_none")]
            log_dirs: Option<Vec<&'a str>>,
        }
        to.collect_seq(self.partitions.iter().map(|it| {
            let dirs = it.replicas.iter().map(|&broker| it.dir_on(broker).unwrap_or(ANY_DIR));
            let log_dirs = (self.always_dirs || !it.dirs.is_empty()).then(|| dirs.collect());
            Entry { topic: &it.topic, partition: it.partition, replicas: &it.replicas, log_dirs }
        }))
    }
}

#[derive(Deserialize)]
#[serde(expecting = "an object with \"partitions\"")]
struct WrittenFile {
    version: Option<Whole>,
    partitions: Option<Vec<WrittenEntry>>,
    /// `kastellan reassign --generate --json` prints the file under this key.
    proposed: Option<Box<WrittenFile>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with \"topic\", \"partition\" and \"replicas\"")]
struct WrittenEntry {
    #[serde(deserialize_with = "topic_name")]
    topic: String,
    partition: Whole,
    replicas: PerReplica<Whole>,
    log_dirs: Option<PerReplica<String>>,
}

impl FromStr for Reassignment {
    type Err = InputError;

    /// Also takes the whole output of `--generate` or `--execute`.
    fn from_str(text: &str) -> Result<Self, InputError> {
        let block = json_block(text);
        if json::weigh(&block).longest_text_bytes > json::MAX_TEXT_BYTES {
            let limit = Bytes(json::MAX_TEXT_BYTES as u64);
            return Err(InputError(format!("a quote is left open, or a text is over the limit of {limit}")));
        }
        let file = match json::from_str(&block)? {
            WrittenFile { partitions: None, proposed: Some(file), .. } => *file,
            file => file,
        };
        check_version(file.version.map(|it| it.0))?;
        let entries = file.partitions.ok_or_else(|| InputError("missing field `partitions`".to_owned()))?;
        let repeated = first_repeat(entries.iter().map(|entry| (&entry.topic, entry.partition.0)));
        let read = |(at, entry): (usize, WrittenEntry)| {
            let replicas = entry.replicas.0.into_iter().map(|Whole(id)| id);
            let mut it = Assignment::new(entry.topic, entry.partition.0, replicas);
            let dirs = match repeated == Some(at) {
                true => Err("the partition is listed twice".to_owned()),
                false => check(&it).and_then(|()| named_dirs(&it.replicas, entry.log_dirs)),
            };
            it.dirs = dirs.map_err(|cause| {
                InputError(format!("partitions[{at}] ({}-{}): {cause}", it.topic, it.partition))
            })?;
            Ok(it)
        };
        entries.into_iter().enumerate().map(read).collect()
    }
}

fn check(Assignment { topic, partition, replicas, .. }: &Assignment) -> Result<(), String> {
    Err(match first_repeat(replicas) {
        _ if topic.is_empty() => "the topic's name is empty".to_owned(),
        _ if *partition < 0 || replicas.iter().any(|&id| id < 0) => "a number is negative".to_owned(),
        _ if replicas.is_empty() => "its list of replicas is empty".to_owned(),
        Some(at) => format!("broker {} is in its replicas twice", replicas[at]),
        None => return Ok(()),
    })
}

fn named_dirs(replicas: &[i32], written: Option<PerReplica<String>>) -> Result<Vec<(i32, String)>, String> {
    let Some(PerReplica(dirs)) = written else { return Ok(Vec::new()) };
    if dirs.len() != replicas.len() {
        return Err(format!("it has {} replicas but {} log_dirs", replicas.len(), dirs.len()));
    }
    let all = replicas.iter().zip(dirs.iter().map(|dir| dir.trim()));
    all.filter(|(_, dir)| !dir.eq_ignore_ascii_case(ANY_DIR))
        .map(|(&broker, dir)| match dir.contains(['/', '\\']) {
            true => Ok((broker, dir.to_owned())),
            false => Err(format!("the log dir {dir:?} is neither \"any\" nor a path")),
        })
        .collect()
}

/// A plan comes in requests, so a long list in a number's place is refused before it is parsed.
struct Whole(i32);

impl Whole {
    const MAX_BYTES: usize = 100;
}

impl<'de> Deserialize<'de> for Whole {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let written = Box::<RawValue>::deserialize(from)?;
        if written.get().len() > Self::MAX_BYTES {
            return Err(Error::custom("it is too long for a whole number"));
        }
        let value: Value = serde_json_lenient::from_str(written.get()).map_err(Error::custom)?;
        lenient::number(value).map(Self).map_err(Error::custom)
    }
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
