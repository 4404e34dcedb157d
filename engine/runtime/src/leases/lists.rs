//! Kafka's throttled-replica lists, which a run shares with whoever wrote to them before.

use std::collections::BTreeSet;

use kastellan_model::{entries, keys};
use kastellan_records::Setting;

/// Kafka's limit on a config's value. Past it, an older controller may resign.
pub(super) const MAX_LIST_BYTES: usize = 32_767;

/// Leaves room for the entries of others.
pub(crate) const MAX_OWN_LIST_BYTES: usize = 24_000;

pub(crate) fn is_list(setting: &Setting) -> bool {
    [keys::LEADER_REPLICAS, keys::FOLLOWER_REPLICAS].contains(&setting.key.as_str())
}

pub(super) fn merge<'a>(original: Option<&'a str>, own: impl IntoIterator<Item = &'a str>) -> String {
    if entries(original).any(|entry| entry == "*") {
        return "*".to_owned();
    }
    let mut seen = BTreeSet::new();
    entries(original).chain(own).filter(|&entry| seen.insert(entry)).collect::<Vec<_>>().join(",")
}

/// The entries of `list` that are not in `other`.
pub(super) fn without<'a>(list: Option<&'a str>, other: Option<&str>) -> Vec<&'a str> {
    let other: BTreeSet<&str> = entries(other).collect();
    entries(list).filter(|entry| !other.contains(entry)).collect()
}

/// What is another's in `current`, given that a lease made `own` out of `original`.
pub(super) fn foreign_part(current: &str, original: Option<&str>, own: &[&str]) -> Option<String> {
    let own: BTreeSet<&str> = own.iter().flat_map(|&value| without(Some(value), original)).collect();
    let rest: Vec<&str> = entries(Some(current)).filter(|entry| !own.contains(entry)).collect();
    (!rest.is_empty()).then(|| rest.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_keeps_earlier_entries_and_a_star() {
        assert_eq!(merge(Some("0:1, 0:2,"), ["0:2", "5:4"]), "0:1,0:2,5:4");
        assert_eq!(merge(Some("*"), ["0:2"]), "*");
        assert_eq!(merge(None, ["0:2"]), "0:2");
    }

    #[test]
    fn what_another_tool_appended_is_told_from_our_own() {
        assert_eq!(foreign_part("0:1,5:4,9:9", Some("0:1"), &["0:1,5:4"]).as_deref(), Some("0:1,9:9"));
        assert_eq!(foreign_part("5:4", None, &["5:4,6:4"]), None);
    }

    #[test]
    fn a_fuzzed_list_gets_its_own_entries_back() {
        kastellan_fuzz::text(&["0:1, 0:2,5:4", "*", ""], |original| {
            let merged = merge(Some(original), ["5:4", "6:4"]);
            let left = foreign_part(&merged, Some(original), &[&merged]);
            let set = |list| BTreeSet::from_iter(entries(list));
            assert!(left.as_deref() == Some("*") || set(left.as_deref()) == set(Some(original)));
        });
    }
}
