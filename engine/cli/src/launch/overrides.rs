//! With no server to end a run's quota overrides, the command that made them stays until they have ended.

use std::time::Duration;

use kastellan_model::GrantKind;
use kastellan_records::{LeaseKind, RunState};
use kastellan_runtime::{LeaseList, LeaseState, LeaseView, Released, RunView};
use serde_json::json;

use crate::output;
use crate::session::{Session, escape};
use crate::signals::{Signal, Signals};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Returns at once unless the run has left overrides that no server looks after. A signal ends them early.
pub async fn see_out(session: &Session, run: &RunView, signals: &mut Signals) -> anyhow::Result<()> {
    let (id, cluster) = (run.summary.id, &run.summary.cluster);
    let may_have_left = run.summary.state == RunState::Succeeded && run.grants.has(GrantKind::Quotas);
    if session.is_served() || run.summary.dry_run || !may_have_left {
        return Ok(());
    }
    let path = format!("/v1/clusters/{}/leases", escape(cluster));
    let is_left = |lease: &LeaseView| lease.kind == LeaseKind::Quota && lease.run == Some(id);
    let wait = async {
        let mut told = false;
        loop {
            let mut leases = session.get::<LeaseList>(&path).await?.items;
            leases.retain(is_left);
            let Some(end) = leases.iter().filter_map(|lease| lease.expires_at).max() else { return Ok(()) };
            // The data folder may have passed to a server, or to this process.
            if session.is_served() {
                return Ok(());
            }
            if let Some(node) = session.node() {
                node.engine().look_after_leases(cluster)?;
                node.open_socket();
            }
            if !std::mem::replace(&mut told, true) {
                for lease in leases.iter().filter(|lease| lease.state == LeaseState::Held) {
                    let value = lease.value.as_deref().unwrap_or_default();
                    output::note(format_args!("{} of {} is {value}.", lease.key, lease.resource));
                }
                output::note(format_args!(
                    "No server is running, so this command stays to end the override at {}, {}. Ctrl-C ends it now.",
                    output::time(end),
                    output::ago(end)
                ));
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    };
    tokio::select! {
        ended = wait => return ended,
        // A lost SSH connection must not lift an emergency limit.
        () = async { while signals.next().await == Signal::Hangup {} } => {}
    }
    output::note("Ending the override. Press Ctrl-C again to exit at once.");
    let (path, body) = (format!("{path}/release"), json!({ "run": id }));
    let released: Released = tokio::select! {
        released = session.post(&path, &body) => released?,
        () = async { while signals.next().await == Signal::Hangup {} } => anyhow::bail!("the override may not have ended"),
    };
    match released.remaining.into_iter().find(is_left) {
        Some(lease) => anyhow::bail!(
            "the override of {} has not ended: {}",
            lease.resource,
            lease.note.unwrap_or_default()
        ),
        None => Ok(()),
    }
}
