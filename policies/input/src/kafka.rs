//! The election file, the list of topics and the list of brokers that Kafka's own tools take.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer};

use crate::lenient::Number;
use crate::{InputError, json, lenient};

const PROPOSED: &str = "Proposed partition reassignment configuration";
const CURRENT: &str = "Current partition replica assignment";

const MAX_LISTED_BROKERS: usize = 10_000;

/// No topic's name has a space, so one around it is a slip.
pub(crate) fn topic_name<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let name = String::deserialize(from)?;
    Ok(if name.trim().len() == name.len() { name } else { name.trim().to_owned() })
}

pub(crate) fn check_version(version: Option<i32>) -> Result<(), InputError> {
    match version {
        None | Some(1) => Ok(()),
        Some(other) => Err(InputError(format!("version: it is {other}, and only version 1 exists"))),
    }
}

pub(crate) fn first_repeat<T: Ord>(items: impl IntoIterator<Item = T>) -> Option<usize> {
    let mut seen = BTreeSet::new();
    items.into_iter().position(|item| !seen.insert(item))
}

/// The JSON in a file that may be the pasted output of `kafka-reassign-partitions`: the proposed block of
/// `--generate`, or the rollback block of `--execute`. Lines before it are blanked, so that errors name true ones.
pub(crate) fn json_block(text: &str) -> Cow<'_, str> {
    // Inside a comment or a string, the same words are no heading.
    let starts_line = |&at: &usize| {
        text[..at].trim_end_matches([' ', '\t', '\u{feff}']).chars().next_back().is_none_or(|it| it == '\n')
    };
    let find = |heading| text.match_indices(heading).map(|(at, _)| at).find(starts_line);
    let heading = find(PROPOSED).or_else(|| find(CURRENT));
    let Some(start) = heading.and_then(|at| Some(at + text[at..].find('{')?)) else { return text.into() };
    let end = text.rfind('}').map_or(text.len(), |at| at + 1).max(start);
    ("\n".repeat(text[..start].matches('\n').count()) + &text[start..end]).into()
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
        version: Option<Number<i32>>,
        topics: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        #[serde(deserialize_with = "topic_name")]
        topic: String,
    }
    let file: File = json::from_str(text)?;
    check_version(file.version.map(|it| it.0))?;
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
