//! Reads text, units and Kafka's files as people write them. Pure, so that the host and policies share it.

pub mod json;
pub mod kafka;
pub mod lenient;
pub mod text;
mod units;
pub mod week;

pub use units::{Bytes, Rate, Span};

/// Names the place and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InputError(pub String);

/// The candidate that `word` is most likely a misspelling of.
pub fn suggest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |text: &str| text.trim().to_lowercase().replace(['-', '.', ' '], "_");
    let word = plain(word);
    let distance = |candidate| (strsim::damerau_levenshtein(&word, &plain(candidate)), candidate);
    let (edits, closest) = candidates.into_iter().map(distance).min()?;
    (edits <= (word.len() / 3).max(1)).then_some(closest)
}
