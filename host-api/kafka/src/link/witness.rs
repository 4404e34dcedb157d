//! Has a second broker bear out what the first says of partitions.
//!
//! Each broker answers from its own copy of the controller's state, and a busy or cut-off one trails by any
//! length of time without saying so. A replica list written back from such a copy would undo a later change.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::{Either, select};
use kastellan_model::{ClusterError, ClusterResult, Metadata, Partition, PartitionId};
use tokio::time::timeout;

use super::{Link, Pauses, View};

/// How much longer than the first broker a witness may take.
const WITNESS_TIME: Duration = Duration::from_secs(1);
/// After so many silent witnesses the first broker is believed, so that an outage can still be read.
const MOST_SILENT: usize = 2;
/// How long brokers may disagree on a partition before the first counts as trailing.
const DISPUTE_TIME: Duration = Duration::from_secs(2);

/// What `ask` gets from the home broker, once another agrees. Fails as `Unreachable` if none does, and passes the
/// next read to that other.
pub async fn borne_out<'a, F>(
    link: &Link,
    view: &'a View,
    ask: impl Fn(&'a str) -> F,
) -> ClusterResult<Metadata>
where
    F: Future<Output = ClusterResult<Metadata>>,
{
    let others: Vec<&str> = view.addresses().into_iter().filter(|address| *address != view.home).collect();
    if others.is_empty() {
        return ask(&view.home).await;
    }
    let mut turn = link.witness.load(Relaxed);
    let mut hear = async || {
        for _ in 0..MOST_SILENT.min(others.len()) {
            link.witness.store(turn, Relaxed);
            let witness = others[turn % others.len()];
            turn += 1;
            if let (own, Some(theirs)) = both(ask(&view.home), ask(witness)).await? {
                return Ok((own, Some((witness, theirs))));
            }
        }
        ask(&view.home).await.map(|own| (own, None))
    };
    let (mut own, heard) = hear().await?;
    let Some((witness, theirs)) = heard else { return Ok(own) };
    let (mut dispute, mut pauses) = (Dispute::between(&own, &theirs), Pauses::within(DISPUTE_TIME));
    while let Some(first) = dispute.0.keys().next() {
        if !pauses.next().await {
            *link.view.lock() = Some(Arc::new(View { home: witness.to_owned(), ..view.clone() }));
            return Err(ClusterError::Unreachable(format!(
                "{} and {witness} disagree on the state of {first}: one of them trails the controller",
                view.home
            )));
        }
        if let (again, Some((_, theirs))) = hear().await? {
            dispute.narrow(&again, &theirs);
            own = again;
        }
    }
    Ok(own)
}

async fn both<F>(own: F, theirs: F) -> ClusterResult<(Metadata, Option<Metadata>)>
where
    F: Future<Output = ClusterResult<Metadata>>,
{
    let (own, theirs) = match select(pin!(own), pin!(theirs)).await {
        Either::Left((own, theirs)) => (own?, timeout(WITNESS_TIME, theirs).await.ok().and_then(Result::ok)),
        Either::Right((theirs, own)) => (own.await?, theirs.ok()),
    };
    let theirs = theirs.filter(|theirs| theirs.cluster_id == own.cluster_id);
    Ok((own, theirs))
}

/// The partitions of which a witness may know more, each with the higher leader epoch that proves it, if any.
struct Dispute(BTreeMap<PartitionId, Option<i32>>);

impl Dispute {
    fn between(own: &Metadata, theirs: &Metadata) -> Self {
        if own.topics == theirs.topics {
            return Self(BTreeMap::new());
        }
        let ids = own.partitions().chain(theirs.partitions()).map(|(id, _)| id);
        Self(ids.filter_map(|id| objection(&id, own, theirs).map(|proof| (id, proof))).collect())
    }

    /// Keeps those that are still open. A new disagreement is about a change made since the read began.
    fn narrow(&mut self, own: &Metadata, theirs: &Metadata) {
        self.0.retain(|id, proof| {
            own.partition(id).is_some_and(|own| Some(own.leader_epoch) < *proof)
                || objection(id, own, theirs).is_some()
        });
    }
}

/// A witness with a lower leader epoch is the one that trails. Some changes of the replicas and of the ISR leave
/// the epoch as it was, and a topic that is made again starts its epochs again.
fn objection(id: &PartitionId, own: &Metadata, theirs: &Metadata) -> Option<Option<i32>> {
    let same_topic = own.topic(&id.topic).map(|it| &it.id) == theirs.topic(&id.topic).map(|it| &it.id);
    match (own.partition(id), theirs.partition(id)) {
        (None, None) => None,
        (Some(own), Some(theirs)) if same_topic => match theirs.leader_epoch.cmp(&own.leader_epoch) {
            Ordering::Less => None,
            Ordering::Equal => (own.replicas != theirs.replicas || !same_isr(own, theirs)).then_some(None),
            Ordering::Greater => Some(Some(theirs.leader_epoch)),
        },
        _ => Some(None),
    }
}

fn same_isr(a: &Partition, b: &Partition) -> bool {
    a.isr.len() == b.isr.len() && a.isr.iter().all(|id| b.isr.contains(id))
}

#[cfg(test)]
mod tests {
    use kastellan_model::{Broker, BrokerId};

    use super::*;
    use crate::calls::tests::showing;

    fn is_disputed(own: &Metadata, witnesses: &[&Metadata]) -> bool {
        let mut dispute = Dispute::between(own, witnesses[0]);
        witnesses[1..].iter().for_each(|theirs| dispute.narrow(own, theirs));
        !dispute.0.is_empty()
    }

    #[test]
    fn a_broker_is_disputed_unless_a_witness_agrees_or_is_older() {
        let own = showing(1, &[1, 2], &[1, 2]);
        let (raised, shrunk) = (showing(1, &[1, 2, 3], &[1, 2]), showing(1, &[1, 2], &[1]));
        for newer in [&raised, &shrunk, &showing(1, &[2, 1], &[1, 2]), &Metadata::default()] {
            assert!(is_disputed(&own, &[newer, newer]));
            assert!(!is_disputed(&own, &[newer, &own]));
        }
        assert!(is_disputed(&Metadata::default(), &[&own]), "it has yet to learn of the topic");
        assert!(!is_disputed(&Metadata::default(), &[&own, &Metadata::default()]), "the topic was deleted");
        let mut made_again = showing(0, &[1, 2], &[1, 2]);
        Arc::make_mut(&mut made_again.topics[0]).id = Some("new".into());
        assert!(is_disputed(&own, &[&made_again]) && !is_disputed(&made_again, &[&own, &made_again]));
        assert!(!is_disputed(&own, &[&showing(1, &[1, 2], &[2, 1])]));
        assert!(!is_disputed(&own, &[&showing(0, &[3, 4], &[3, 4])]));
    }

    #[test]
    fn a_higher_epoch_outweighs_a_witness_that_trails_too() {
        let (own, newer) = (showing(1, &[1, 2], &[1, 2]), showing(2, &[3, 2], &[3, 2]));
        let mut dispute = Dispute::between(&own, &newer);
        dispute.narrow(&own, &own);
        assert!(!dispute.0.is_empty());
        dispute.narrow(&newer, &own);
        assert!(dispute.0.is_empty());
    }

    /// Reads twice from brokers that behave as they are named, starting at the first. Gives each read's number
    /// of replicas, which is 3 on a current broker.
    async fn two_reads(names: &[&str]) -> [Option<usize>; 2] {
        let broker = |(id, name): (i32, &&str)| {
            let id = BrokerId(id);
            (id, Broker { id, rack: None, alive: true, address: Some(format!("{name}:{id}")) })
        };
        let link = Link::new("unused:1", None).unwrap();
        *link.view.lock() = Some(Arc::new(View {
            cluster_id: String::new(),
            home: format!("{}:0", names[0]),
            brokers: (0..).zip(names).map(broker).collect(),
            controller: BrokerId(0),
        }));
        let read = async || {
            let view = link.view.lock().clone().unwrap();
            let ask = async |address: &str| match address.split_once(':').unwrap().0 {
                "current" => Ok(showing(1, &[1, 2, 3], &[1, 2, 3])),
                "trailing" => Ok(showing(1, &[1, 2], &[1, 2])),
                "silent" => std::future::pending().await,
                _ => Err(ClusterError::Unreachable("refused".into())),
            };
            let metadata = borne_out(&link, &view, ask).await.ok()?;
            Some(metadata.topics[0].partitions[0].replicas.len())
        };
        [read().await, read().await]
    }

    #[tokio::test]
    async fn reads_leave_a_trailing_broker_and_no_witness_holds_them_up() {
        let (left, outvoted, unheard, alone, undecided) = tokio::join!(
            two_reads(&["trailing", "dead", "current", "current"]),
            two_reads(&["current", "trailing", "current"]),
            two_reads(&["current", "silent", "dead"]),
            two_reads(&["current"]),
            two_reads(&["trailing", "current"]),
        );
        assert_eq!(left, [None, Some(3)]);
        assert_eq!([outvoted, unheard, alone], [[Some(3); 2]; 3]);
        assert_eq!(undecided, [None; 2]);
    }
}
