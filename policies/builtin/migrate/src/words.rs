//! Phrases for logs and reports.

use std::collections::BTreeSet;
use std::fmt::Display;

pub use kastellan_input::text::count;
use kastellan_sdk::BrokerId;

const MAX_LISTED: usize = 5;

pub fn bytes(bytes: u64) -> String {
    kastellan_input::Bytes(bytes).to_string()
}

/// A sum that may lack some of its parts.
pub fn known_bytes(sum: u64, is_whole: bool) -> String {
    match (is_whole, sum) {
        (true, _) => bytes(sum),
        (false, 0) => "an unknown amount".to_owned(),
        (false, _) => format!("at least {}", bytes(sum)),
    }
}

pub fn rate(bytes_per_sec: u64) -> String {
    kastellan_input::Rate(bytes_per_sec).to_string()
}

pub fn duration(ms: u64) -> String {
    format!("{:#}", kastellan_input::Span(std::time::Duration::from_millis(ms)))
}

/// The first few, and how many more there are.
pub fn list(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    let mut items = items.into_iter();
    let mut parts: Vec<_> = items.by_ref().take(MAX_LISTED).map(|item| item.to_string()).collect();
    parts.extend(Some(items.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    parts.join(separator)
}

pub fn brokers_are(brokers: &BTreeSet<BrokerId>) -> String {
    let (noun, verb) = if brokers.len() == 1 { ("broker", "is") } else { ("brokers", "are") };
    format!("{noun} {} {verb}", list(brokers, ", "))
}
