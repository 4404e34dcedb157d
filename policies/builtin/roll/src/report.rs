//! What a roll says of itself.

use std::collections::BTreeMap;

use kastellan_input::text::count;
use kastellan_sdk::{BrokerId, Error, Value, json, run};
use serde::{Deserialize, Serialize};

use crate::restart::Restart;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub summary: String,
    /// Those that have been restarted, in order.
    pub batches: Vec<Vec<BrokerId>>,
    pub left: Vec<BrokerId>,
    /// Dead brokers that hold nothing, and that the settings do not name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<BrokerId>,
}

pub fn joined(items: &[impl ToString], between: &str) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(between)
}

impl Report {
    pub fn done(&self) -> usize {
        self.batches.iter().map(Vec::len).sum()
    }

    pub fn finished(self, is_dry_run: bool, last: Option<String>) -> Self {
        let order: Vec<String> = self.batches.iter().map(|batch| joined(batch, "+")).collect();
        let verb = if is_dry_run { "It would restart" } else { "Restarted" };
        let all = format!("{verb} {}, in this order: {}.", count(self.done(), "node"), order.join(", "));
        let sentences = (!order.is_empty()).then_some(all).into_iter().chain(last);
        Self { summary: sentences.collect::<Vec<_>>().join(" "), ..self }
    }

    /// With `rest`, a retry restarts only the nodes that are left. Those of the batch count once their hooks have worked.
    pub fn progress(&self, message: &str, batch: &[BrokerId]) -> Value {
        let done_by: BTreeMap<_, _> =
            batch.iter().map(|&node| (Restart::new(node).call_id(), node)).collect();
        json!({
            "message": message,
            "done": self.done(),
            "total": self.done() + self.left.len(),
            "rest": { "brokers": self.left },
            "done_by": done_by,
        })
    }

    /// `others` are in the batch that was under way, and have had their hooks called.
    pub fn stopped(mut self, cause: Error, others: &[BrokerId], is_dry_run: bool) -> Error {
        run::progress(self.progress(&cause.message, others));
        self.left.retain(|id| !others.contains(id));
        let verb = if is_dry_run { "would stop" } else { "has stopped" };
        self.summary =
            format!("{}. The roll {verb}, with {} done", cause.message, count(self.done(), "node"));
        if !others.is_empty() {
            self.summary += &format!(" and node {} under way", joined(others, " and "));
        }
        if !is_dry_run {
            self.summary += &format!(
                ". Still to restart: {}. `kastellan run leader-rebalance` gives back any leaders that are still away",
                joined(&self.left, ", ")
            );
        }
        Error::coded(cause.code, &self.summary).with_report(&self)
    }
}
