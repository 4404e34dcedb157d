//! The clusters of a job: one, or several in stages.

use std::collections::BTreeMap;

use wildmatch::WildMatch;

use crate::ClusterConfig;
use crate::values::{Fault, List, Within, one_of};

pub fn is_pattern(name: &str) -> bool {
    name.contains(['*', '?'])
}

pub fn matches_cluster(pattern: &str, name: &str) -> bool {
    WildMatch::new_case_insensitive(pattern).matches(name)
}

/// Each entry is a stage, of a name, a pattern or a list of those. A pattern's clusters go in the order of their names,
/// and leave out those that are named anywhere, or that an earlier pattern has taken.
pub(crate) fn stages(
    cluster: Option<&str>,
    entries: Option<List<List<String>>>,
    known: &BTreeMap<String, ClusterConfig>,
) -> Result<Vec<Vec<String>>, Fault> {
    let names = known.keys().map(String::as_str);
    let only = |name: &str| Ok(vec![vec![name.to_owned()]]);
    match (cluster, entries, names.clone().next()) {
        (Some(_), Some(_), _) => Err("it has both cluster and clusters".into()),
        (Some(name), ..) if is_pattern(name) || name.contains(',') => {
            Err(format!("it takes one name; for several, write clusters = [{name:?}]")).within("cluster")
        }
        (Some(name), ..) => only(one_of("cluster", name, names).within("cluster")?),
        (None, Some(entries), _) => expand(entries, names).within("clusters"),
        (None, None, Some(name)) if known.len() == 1 => only(name),
        (None, None, _) => Err("the key cluster is missing".into()),
    }
}

fn expand<'a>(
    entries: List<List<String>>,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Result<Vec<Vec<String>>, Fault> {
    if let Some(joined) = entries.0.iter().flat_map(|it| &it.0).find(|it| it.trim().contains([',', ' '])) {
        return Err(format!("{joined:?} is not one name or pattern; put each in quotes of its own").into());
    }
    let entries: Vec<Vec<String>> = entries.0.into_iter().map(List::trimmed).collect();
    let mut taken = Vec::new();
    for name in entries.iter().flatten().filter(|it| !is_pattern(it)) {
        let name = one_of("cluster", name, known.clone())?;
        if taken.contains(&name) {
            return Err(format!("it names {name} twice").into());
        }
        taken.push(name);
    }
    let mut stages = Vec::new();
    for entry in &entries {
        let mut stage = Vec::new();
        for item in entry {
            if !is_pattern(item) {
                stage.push(one_of("cluster", item, known.clone())?);
                continue;
            }
            let mut found: Vec<&str> = known.clone().filter(|name| matches_cluster(item, name)).collect();
            if found.is_empty() {
                let names = kastellan_input::text::some_of(known, ", ");
                return Err(format!("no cluster matches {item:?}; the clusters are {names}").into());
            }
            found.retain(|name| !taken.contains(name));
            taken.extend(&found);
            stage.extend(found);
        }
        stages.extend((!stage.is_empty()).then(|| stage.into_iter().map(str::to_owned).collect()));
    }
    if stages.is_empty() { Err("it names no cluster".into()) } else { Ok(stages) }
}
