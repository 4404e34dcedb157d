//! Matches topic names against the patterns in the settings.

use std::collections::BTreeSet;

use kastellan_sdk::{Error, Result, bail};
use regex_lite::Regex;

/// Plain names are looked up, since a list may have thousands.
pub struct Patterns {
    names: BTreeSet<String>,
    expressions: Vec<(String, Regex)>,
}

impl Patterns {
    pub fn new(setting: &str, patterns: &[String]) -> Result<Self> {
        let (mut names, mut expressions) = (BTreeSet::new(), Vec::new());
        for pattern in patterns.iter().map(|pattern| pattern.trim()) {
            if pattern.replace("\\.", "").chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') {
                names.insert(pattern.replace("\\.", "."));
                continue;
            }
            if is_wildcard(pattern) {
                let meant = pattern.replace(".*", "*").replace('*', ".*");
                bail!(
                    "{setting}: {pattern:?} is read as a regular expression; for any ending write {meant:?}"
                );
            }
            // By itself first: "a)(b" would pass between the anchors.
            let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
            let bad =
                |error| Error::new(format!("{setting}: {pattern:?} is not a regular expression: {error}"));
            expressions.push((pattern.to_owned(), whole.map_err(bad)?));
        }
        Ok(Self { names, expressions })
    }

    pub fn matches(&self, topic: &str) -> bool {
        self.names.contains(topic) || self.expressions.iter().any(|(_, regex)| regex.is_match(topic))
    }

    /// A pattern that matches none of `topics`, which are sorted.
    pub fn first_unused(&self, topics: &[String]) -> Option<&str> {
        let name = self.names.iter().find(|name| topics.binary_search(name).is_err());
        let unused = |(_, regex): &&(String, Regex)| !topics.iter().any(|topic| regex.is_match(topic));
        name.or_else(|| self.expressions.iter().find(unused).map(|(text, _)| text)).map(String::as_str)
    }
}

/// `logs-*` is a valid expression, and does not match `logs-app`.
fn is_wildcard(pattern: &str) -> bool {
    let before_stars = pattern.match_indices('*').map(|(at, _)| &pattern[..at]);
    let mut repeated =
        before_stars.filter_map(|head| head.strip_suffix(|c: char| c.is_alphanumeric() || "-_".contains(c)));
    repeated.any(|rest| !rest.ends_with('\\'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_is_refused_with_the_expression_that_was_meant() {
        let refusal = Patterns::new("exclude_topics", &["logs-*".into()]).err().unwrap();
        assert!(refusal.message.ends_with("write \"logs-.*\""), "{refusal}");
        assert!(Patterns::new("topics", &["a\\d*".into(), "[a-z]*".into(), "(ab)*".into()]).is_ok());
    }

    #[test]
    fn a_pattern_must_match_the_whole_name() {
        let patterns =
            Patterns::new("topics", &["orders".into(), "a\\.b".into(), "x|logs-.*".into()]).unwrap();
        let topics = ["a.b", "axb", "logs-1", "orders", "orders-dlq", "xy"].map(String::from);
        let matched: Vec<_> = topics.iter().filter(|topic| patterns.matches(topic)).collect();
        assert_eq!(matched, ["a.b", "logs-1", "orders"]);
        assert_eq!(
            (patterns.first_unused(&topics), patterns.first_unused(&topics[1..])),
            (None, Some("a.b"))
        );
    }
}
