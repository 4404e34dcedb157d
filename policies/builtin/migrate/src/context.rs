//! What the host tells a step about its run.

use kastellan_sdk::run::{self, Block};
use kastellan_sdk::{Code, Result, throttle};

/// What is fixed for the length of one step.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub now_ms: u64,
    pub utc_offset_secs: i32,
    pub dry_run: bool,
    pub rollback: bool,
    pub block: Option<Block>,
    pub operator_min: Option<u64>,
    pub operator_max: Option<u64>,
}

impl Context {
    pub fn read() -> Self {
        let bounds = throttle::operator_bounds();
        Self {
            now_ms: run::now_ms(),
            utc_offset_secs: run::utc_offset_secs(),
            dry_run: run::is_dry_run(),
            rollback: run::info("trigger").as_deref() == Some("rollback"),
            block: run::blocked(),
            operator_min: bounds.min_bytes_per_sec,
            operator_max: bounds.max_bytes_per_sec,
        }
    }

    pub fn is_outside_window(&self) -> bool {
        self.block.as_ref().is_some_and(Block::is_window)
    }

    pub fn is_preempted(&self) -> bool {
        self.block.as_ref().is_some_and(Block::is_preemption)
    }
}

/// Fails as `busy` while another run is moving data, and the host then repeats the step when that one is done.
pub fn take_turn() -> Result<()> {
    throttle::set([], "the run has its turn")
        .or_else(|error| if error.code == Code::Denied { Ok(()) } else { Err(error) })
}

pub fn moves_started() -> Option<u64> {
    run::info("moves-started")?.parse().ok()
}
