//! Leases as an operator sees them, each with the value that the cluster holds now.

use kastellan_model::Scope;
use kastellan_model::host::HostResult;

use kastellan_records::Lease;

use super::drift::foreign_value;
use super::ledger::Book;
use super::takeover::is_inherited;
use super::{is_quota, lists};
use crate::clusters::ManagedCluster;
use crate::{LeaseList, LeaseState, LeaseView, Runner, settings};

/// This store's leases, and those that the ledger shows of other Kastellans.
pub(crate) async fn list(runner: &Runner, cluster: &ManagedCluster) -> LeaseList {
    let (mut list, instance) = (LeaseList::default(), runner.identity.instance());
    let mut foreign = Vec::new();
    let read = async {
        let Some(book) = Book::read(cluster).await? else { return Ok(()) };
        let overrides = book.overrides.values().filter(|record| record.owner != instance);
        foreign.extend(overrides.map(|record| (record.lease.clone(), record.holder.clone())));
        if let Some(who) = book.other_holder(&instance) {
            let claimed = book.leases()?.into_iter().filter(|lease| !is_quota(lease));
            foreign.extend(claimed.map(|lease| (lease, who.to_owned())));
            list.held_by = Some(who.to_owned());
        }
        HostResult::Ok(())
    };
    let error = read.await.err().map(|error| error.message);
    LeaseList { items: current_views(cluster, &foreign).await, ledger_error: error, ..list }
}

/// From the journal alone.
pub(crate) fn stored_views(cluster: &ManagedCluster) -> Vec<LeaseView> {
    cluster.state().leases.select(|_| true).iter().map(|lease| view_of(cluster, lease, None, None)).collect()
}

/// This store's leases, and `foreign` ones with their holders.
pub(super) async fn current_views(cluster: &ManagedCluster, foreign: &[(Lease, String)]) -> Vec<LeaseView> {
    let mut leases = cluster.state().leases.select(|_| true);
    leases.extend(foreign.iter().map(|(lease, _)| lease.clone()));
    if leases.is_empty() {
        return Vec::new();
    }
    let read = async {
        let metadata = cluster.metadata(Scope::Nothing).await?;
        let settings = leases.iter().map(|lease| &lease.setting);
        HostResult::Ok(settings::read(&*cluster.kafka()?, &metadata, settings).await?)
    };
    let current = read.await;
    let view = |lease: &Lease, holder| {
        let value = match &current {
            Ok(values) => values.get(&lease.setting).cloned().map(|it| it.map_err(|it| it.to_string())),
            Err(error) => Some(Err(error.message.clone())),
        };
        view_of(cluster, lease, holder, value)
    };
    // Taken again, so that a rate which a run has just changed does not pass for someone else's.
    let own = cluster.state().leases.select(|_| true);
    let own = own.iter().map(|lease| view(lease, None));
    own.chain(foreign.iter().map(|(lease, holder)| view(lease, Some(holder.as_str())))).collect()
}

fn view_of(
    cluster: &ManagedCluster,
    lease: &Lease,
    holder: Option<&str>,
    current: Option<Result<Option<String>, String>>,
) -> LeaseView {
    let state = match holder {
        Some(_) => LeaseState::Foreign,
        None if lease.released => LeaseState::Pending,
        None => LeaseState::Held,
    };
    let obstacle = cluster.state().leases.obstacle(&lease.setting).filter(|_| lease.released);
    let mut view = LeaseView::new(&cluster.name, lease, state, None);
    let mut notes: Vec<String> = holder.map(|who| format!("held by {who}")).into_iter().collect();
    notes.extend(lease.serves.as_ref().map(|of| format!("for the override of {}", of.resource)));
    notes.extend(
        (holder.is_none() && is_inherited(lease))
            .then(|| "taken over; it stays until its moves end".to_owned()),
    );
    match current {
        Some(Ok(value)) => view.value = value,
        Some(Err(cause)) if obstacle.is_none() => notes.push(format!("the value is the last known: {cause}")),
        _ => {}
    }
    notes.extend(obstacle);
    let (value, is_list) = (view.value.as_deref(), lists::is_list(&lease.setting));
    let theirs = foreign_value(lease, value);
    let is_own = value.is_some_and(|value| {
        let has_entries = || lists::without(Some(&lease.value), Some(value)).is_empty();
        lease.own_values().contains(&value) || (is_list && has_entries())
    });
    // A value that has yet to be sent, or has been undone, is not one that someone has replaced.
    if !is_own && (theirs.is_some() || lease.displaced || (lease.confirmed && !lease.released)) {
        notes.push(format!("someone has replaced its value, {}", lease.value));
        view.state = if state == LeaseState::Held { LeaseState::Replaced } else { state };
    }
    view.original = theirs.unwrap_or(view.original);
    LeaseView { note: (!notes.is_empty()).then(|| notes.join("; ")), ..view }
}
