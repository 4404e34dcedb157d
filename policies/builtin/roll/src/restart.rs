//! One node's way from the call of its hook until it has settled.

use kastellan_input::Span;
use kastellan_input::text::some_of;
use kastellan_sdk::hooks::{self, Call};
use kastellan_sdk::{BrokerId, Result, info, run};
use serde::{Deserialize, Serialize};

use crate::settings::Settings;
use crate::survey::{Stall, Survey};

/// A node that falls out of sync this often while it settles is not going to.
const MOST_RELAPSES: u32 = 5;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Restart {
    pub node: BrokerId,
    pub stall: Stall,
    healthy_since_ms: Option<u64>,
    relapses: u32,
}

pub enum Standing {
    /// Its hook has not been called.
    Due,
    Waiting(String),
    Settled,
    Failed(String),
}

impl Restart {
    pub fn new(node: BrokerId) -> Self {
        Self { node, ..Self::default() }
    }

    /// The host calls the hook once for each id, however often a step is repeated.
    pub fn call_id(&self) -> String {
        format!("node {}", self.node)
    }

    pub fn follow(&mut self, settings: &Settings, survey: &Survey, now_ms: u64) -> Result<Standing> {
        let (id, name) = (self.node, survey.name(self.node));
        let Some(Call { state, failure, node, .. }) = hooks::status(&self.call_id())? else {
            return Ok(Standing::Due);
        };
        let (hook, seen) = (&settings.hook, node.unwrap_or_default());
        let report = format!("`kastellan runs restarted {} {id}`", run::info("id").unwrap_or_default());
        let (doing, trouble) = match (state.as_str(), seen.as_str()) {
            ("failed", _) => {
                let cause = failure.unwrap_or_default();
                return Ok(Standing::Failed(format!("hook {hook} failed for {name}: {cause}")));
            }
            ("running", _) => return Ok(Standing::Waiting(format!("hook {hook} is restarting {name}"))),
            ("awaited", _) => return Ok(Standing::Waiting(format!("restart {name}, and then run {report}"))),
            ("unknown", "up") => {
                let ask =
                    format!("it is not known whether {name} was restarted; once it has been, run {report}");
                return Ok(Standing::Waiting(ask));
            }
            (_, "up") => (
                format!(
                    "hook {hook} is done, and {name} has not been seen to stop; if it was restarted, run {report}"
                ),
                format!("hook {hook} succeeded, but {name} was not seen to stop. Check what the hook does"),
            ),
            (_, "back") if survey.is_healthy(id) => return Ok(self.settle(settings, &name, now_ms)),
            _ => away(survey, id, &name),
        };
        self.relapses += u32::from(self.healthy_since_ms.take().is_some());
        Ok(if self.relapses >= MOST_RELAPSES {
            Standing::Failed(format!("{name} keeps falling out of sync. Read its log"))
        } else if self.stall.measure(survey, &[id], now_ms)? >= settings.timeout_ms() {
            let waited = Span(std::time::Duration::from_millis(settings.timeout_ms()));
            Standing::Failed(format!("after {waited} with no progress, {trouble}"))
        } else {
            Standing::Waiting(doing)
        })
    }

    fn settle(&mut self, settings: &Settings, name: &str, now_ms: u64) -> Standing {
        let since_ms = *self.healthy_since_ms.get_or_insert_with(|| {
            info!("{name} is back, and in sync");
            now_ms
        });
        self.stall = Stall::default();
        if now_ms.saturating_sub(since_ms) >= settings.settle_ms() {
            Standing::Settled
        } else {
            Standing::Waiting(format!("{name} is settling"))
        }
    }
}

/// What a node is doing, and what has gone wrong if that does not end.
fn away(survey: &Survey, id: BrokerId, name: &str) -> (String, String) {
    match survey.node(id) {
        Some(node) if node.is_up() => {
            let behind = some_of(survey.behind(id), ", ");
            (
                format!("{name} is catching up on {behind}"),
                format!(
                    "{name} is still out of sync for {behind}. Check its log, its disks and any throttles"
                ),
            )
        }
        node => (
            match node.is_some_and(|node| node.is_starting()) {
                true => format!("{name} is starting, or recovering its logs"),
                false => format!("waiting for {name} to come back"),
            },
            format!("{name} has not come back. Read its log, and start it"),
        ),
    }
}
