//! Which metrics a policy may ask for. An empty answer to a misspelt name would pass for a cluster at rest.

use kastellan_input::suggest;
use kastellan_model::MetricName;
use kastellan_model::host::HostResult;

use super::invalid;

pub(super) fn known(metric: &str) -> HostResult<MetricName> {
    // Bounds the search for the nearest name, and the message.
    const MAX_NAME_BYTES: usize = 100;
    let names = || MetricName::ALL.iter().map(|known| known.name);
    MetricName::ALL.iter().copied().find(|known| known.name == metric).ok_or_else(|| {
        let metric = crate::printable(metric, MAX_NAME_BYTES);
        let help = match suggest(&metric, names()) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => format!("the metrics are {}", names().collect::<Vec<_>>().join(", ")),
        };
        invalid(format!("there is no metric {metric:?}; {help}"))
    })
}

pub(super) fn with_history(metric: &str) -> HostResult<()> {
    if !known(metric)?.has_history {
        return Err(invalid(format!("metric {metric} has no history; read its latest value")));
    }
    Ok(())
}
