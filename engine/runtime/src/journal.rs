//! Commits. Memory changes only after the journal has.

use kastellan_model::host::{ErrorCode, HostError};
use kastellan_records::{StoreError, StoreResult, Write};

use crate::Runner;
use crate::clusters::ClusterState;
use crate::runs::ActiveRun;

/// Nothing is sent that is not journaled, so a store that fails blocks the run until it works again.
pub(crate) fn unjournaled(error: StoreError) -> HostError {
    HostError::new(ErrorCode::Blocked, error.to_string())
}

/// Commits the writes with the run's unwritten log, and then hands each to the owner that holds it in memory.
pub(crate) async fn commit(
    runner: &Runner,
    state: &ClusterState,
    run: Option<&ActiveRun>,
    mut writes: Vec<Write>,
) -> StoreResult<()> {
    let held = |write: &&Write| {
        matches!(write, Write::Actions(..) | Write::Moves(..) | Write::Lease { .. } | Write::DropLease { .. })
    };
    let to_follow: Vec<Write> = writes.iter().filter(held).cloned().collect();
    let events = run.map(|run| run.log.take()).unwrap_or_default();
    writes.extend(run.filter(|_| !events.is_empty()).map(|run| Write::Events(run.id, events.clone())));
    if writes.is_empty() {
        return Ok(());
    }
    if let Err(error) = runner.journal.commit(writes).await {
        run.inspect(|run| run.log.put_back(events));
        return Err(error);
    }
    let mut former_owners = std::collections::BTreeSet::new();
    for write in to_follow {
        match (write, run) {
            (Write::Actions(_, actions), Some(run)) => run.actions.follow(actions),
            (Write::Moves(_, moves), Some(run)) => run.flights.follow(moves),
            (Write::Lease { lease, .. }, _) => former_owners.extend(state.leases.insert(lease)),
            (Write::DropLease { setting, .. }, _) => former_owners.extend(state.leases.remove(&setting)),
            _ => {}
        }
    }
    former_owners.into_iter().for_each(|id| runner.runs.retire(id));
    Ok(())
}
