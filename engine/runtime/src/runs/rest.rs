//! What an ended run leaves to a retry. A hook outlasts a cancel, so its policy's last word may be out of date.

use std::collections::BTreeMap;
use std::sync::Arc;

use kastellan_model::hooks::{CallState, HookCall};
use kastellan_records::RunStatus;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

fn has_worked(call: &HookCall) -> bool {
    call.state == CallState::Succeeded && call.restart.is_none_or(|it| it.down_at.is_some() || it.reported)
}

/// The run's progress, with each item of `done_by` whose call has worked taken out of `rest`, and counted as done.
pub(super) fn final_progress(status: &RunStatus) -> Option<Arc<RawValue>> {
    let settled = || {
        let mut progress: Value = serde_json::from_str(status.progress.as_ref()?.get()).ok()?;
        let by_call: BTreeMap<String, Value> =
            serde_json::from_value(progress.as_object_mut()?.remove("done_by")?).ok()?;
        let worked = by_call.iter().filter(|(id, _)| status.calls.get(*id).is_some_and(has_worked));
        let done: Vec<&Value> = worked.map(|(_, item)| item).collect();
        for list in progress["rest"].as_object_mut()?.values_mut().filter_map(Value::as_array_mut) {
            list.retain(|item| !done.contains(&item));
        }
        progress["done"] = progress["done"].as_u64()?.saturating_add(done.len() as u64).into();
        to_raw_value(&progress).ok().map(Arc::from)
    };
    settled().or_else(|| status.progress.clone())
}
