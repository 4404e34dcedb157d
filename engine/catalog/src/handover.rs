//! Checks the settings that a policy passes on to another, so that a fault in them shows before the run begins.

use std::sync::Arc;

use kastellan_model::policy::Limits;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Catalog, CatalogError, Entry};

/// On a top-level setting's schema. As `{policy, settings}`, it says that the setting is a table of that policy's
/// settings, to which these are added. As `true`, it says that the setting itself is a `{policy, settings}`.
pub(crate) const KEYWORD: &str = "x-continues-as";

#[derive(Deserialize)]
struct Handover {
    policy: String,
    #[serde(default)]
    settings: Map<String, Value>,
}

impl Catalog {
    /// For settings that have passed [`Entry::check_settings`]. Gives the policies that they name.
    pub async fn check_handovers(
        &self,
        entry: &Entry,
        settings: &Map<String, Value>,
        limits: Limits,
    ) -> Result<Vec<Arc<Entry>>, CatalogError> {
        let mut named = Vec::new();
        let Some(schema) = &entry.policy.description().settings else { return Ok(named) };
        for (key, value) in settings {
            let (mark, Some(table)) = (&schema["properties"][key][KEYWORD], value.as_object()) else {
                continue;
            };
            let (handover, place) = match mark {
                Value::Bool(true) => (Handover::deserialize(value), format!("{key}.settings")),
                _ => (Handover::deserialize(mark), key.clone()),
            };
            let Ok(Handover { policy, mut settings }) = handover else { continue };
            if mark.is_object() {
                settings.extend(table.clone());
            }
            let next = self
                .get(&policy)
                .await
                .map_err(|error| CatalogError::BadSettings(format!("{key}: {error}")))?;
            let checked = next.check_settings(settings, None, limits).await;
            checked.map_err(|error| CatalogError::BadSettings(format!("{place}.{error}")))?;
            named.push(next);
        }
        Ok(named)
    }
}
