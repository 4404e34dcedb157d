//! Reads text, units and Kafka's files as people write them. The host and policies share it: all but `file` is pure.

#[cfg(feature = "host")]
pub mod file;
pub mod json;
pub mod kafka;
pub mod lenient;
mod reassignment;
pub mod text;
mod units;
pub mod week;

pub use reassignment::{Assignment, MAX_REPLICAS, Reassignment};
pub use units::{Bytes, Percent, Rate, Span};

/// Names the place and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InputError(pub String);

/// The candidate that `word` is most likely a misspelling of.
pub fn suggest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |text: &str| text.trim().to_lowercase().replace(['-', '.', ' '], "_");
    let word = plain(word);
    let most_edits = (word.len() / 3).max(1);
    let letters = word.chars().count();
    // Comparing takes memory for the product of the lengths, and `word` may be megabytes long.
    let distance = |candidate| {
        let known = plain(candidate);
        let near = known.chars().count().abs_diff(letters) <= most_edits;
        near.then(|| (strsim::damerau_levenshtein(&word, &known), candidate))
    };
    let (edits, closest) = candidates.into_iter().filter_map(distance).min()?;
    (edits <= most_edits).then_some(closest)
}
