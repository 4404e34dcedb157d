//! Reads Logi-KafkaManager's `REGION_CAPACITY_CONFIG`.

use std::num::{NonZeroU32, NonZeroU64};

use kastellan_sdk::{Context, Result, Value, bail, input};
use serde::Deserialize;

const SETTING: &str = "region_capacity_config";

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Entry {
    #[serde(default, deserialize_with = "input::lenient::optional_number")]
    pub cluster_id: Option<i64>,
    #[serde(default, deserialize_with = "input::lenient::optional_number")]
    pub duration: Option<NonZeroU32>,
    #[serde(default, deserialize_with = "input::lenient::optional_number")]
    pub latest_time_unit_ms: Option<NonZeroU64>,
    /// For each broker, in bytes a second.
    #[serde(default, deserialize_with = "input::lenient::optional_number")]
    pub max_capacity_unit_b: Option<NonZeroU64>,
}

pub fn read(config: &Value) -> Result<Vec<Entry>> {
    let entries: Vec<Entry> = match config {
        Value::String(text) => input::json::from_str(text).context(SETTING)?,
        array => kastellan_sdk::parse_settings(&array.to_string()).context(SETTING)?,
    };
    for (at, entry) in entries.iter().enumerate() {
        if entries[..at].iter().any(|earlier| earlier.cluster_id == entry.cluster_id) {
            bail!("{SETTING}[{at}].clusterId: an earlier entry has the same one");
        }
    }
    Ok(entries)
}

/// The entry for `id`; without one, that for a cluster which is named by its number, or the only entry.
pub fn choose(mut entries: Vec<Entry>, id: Option<i64>, cluster: &str) -> Result<Entry> {
    let wanted = id.or(cluster.parse().ok());
    if let Some(at) = entries.iter().position(|entry| wanted.is_some() && entry.cluster_id == wanted) {
        return Ok(entries.swap_remove(at));
    }
    if wanted.is_none() && entries.len() <= 1 {
        return Ok(entries.pop().unwrap_or_default());
    }
    let ids: Vec<String> =
        entries.iter().filter_map(|entry| entry.cluster_id).map(|id| id.to_string()).collect();
    bail!("logi_cluster_id: set it to this cluster's clusterId in {SETTING}, which has [{}]", ids.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_numbers_may_be_in_quotes() {
        let entries = read(&r#"[{"clusterId": "4", "duration": 3.0}]"#.into()).unwrap();
        assert_eq!((entries[0].cluster_id, entries[0].duration), (Some(4), NonZeroU32::new(3)));
        let refusal = read(&r#"[{"duration": "0"}]"#.into()).unwrap_err().message;
        assert!(refusal.contains("[0].duration: \"0\" is not a whole number above 0"), "{refusal}");
    }
}
