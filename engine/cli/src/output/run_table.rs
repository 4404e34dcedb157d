//! A list of runs.

use kastellan_runtime::RunSummary;

use super::run::{elapsed, situation};
use crate::output::{self, Table};

const MAX_NOTE_CHARS: usize = 70;

pub fn run_table<'a>(runs: impl IntoIterator<Item = &'a RunSummary>) -> Table {
    let mut table = Table::new([">ID", "STATE", "JOB", "POLICY", "CLUSTER", "CREATED", ">TOOK", "NOTE"]);
    for run in runs {
        table.row([
            run.id.to_string(),
            run.state.to_string(),
            output::known(run.job.clone(), |job| job),
            format!("{}{}", run.policy, if run.dry_run { " (dry run)" } else { "" }),
            run.cluster.clone(),
            output::ago(run.created_at),
            output::known(elapsed(run), output::duration),
            output::shorten(&situation(run), MAX_NOTE_CHARS),
        ]);
    }
    table
}
