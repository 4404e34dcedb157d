//! Adds and removes voters of a dynamic quorum, with messages that krafka lacks.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::BufMut;
use kastellan_model::{ClusterError, ClusterResult, Endpoint, Voter, some_of};
use krafka::__private::protocol::{ApiKey, KafkaString, TaggedFields, TryEncode, VersionedEncode};

use super::quorum;
use super::unregister::Answer;
use crate::link::{Acl, CONTROLLER_TIME_MS, Link, Pauses, Request, check};

/// A leader that has removed itself resigns, and the others take a while to elect one.
const CONFIRM_TIME: Duration = Duration::from_secs(15);

pub async fn add(link: &Link, observer: &Voter, endpoints: &[Endpoint]) -> ClusterResult<()> {
    let view = link.locate().await?;
    let answer = link.send(&view.home, &Add(&view.cluster_id, observer, endpoints)).await?;
    conclude(link, answer, observer, true).await.map_err(|error| match error {
        // Kafka answers with a timeout if it cannot connect to the new voter.
        ClusterError::Unreachable(cause) => ClusterError::Unreachable(format!(
            "{cause}. Check too that the active controller can reach {}",
            some_of(endpoints)
        )),
        other => other,
    })
}

pub async fn remove(link: &Link, voter: &Voter) -> ClusterResult<()> {
    let view = link.locate().await?;
    let answer = link.send(&view.home, &Remove(&view.cluster_id, voter)).await?;
    conclude(link, answer, voter, false).await
}

async fn conclude(link: &Link, answer: Answer, member: &Voter, votes: bool) -> ClusterResult<()> {
    let action = format!("{} voter {}", if votes { "add" } else { "remove" }, member.id);
    check(answer.code, answer.message.as_deref(), Acl::Cluster("Alter"), || action.clone())?;
    let mut pauses = Pauses::within(CONFIRM_TIME);
    while !quorum::read(link).await.is_ok_and(|quorum| quorum.voter(member.id).is_some() == votes) {
        if !pauses.next().await {
            return Err(ClusterError::Unreachable(format!("Kafka agreed to {action}, and does not show it")));
        }
    }
    Ok(())
}

/// Each begins with the cluster's id.
struct Add<'a>(&'a str, &'a Voter, &'a [Endpoint]);
struct Remove<'a>(&'a str, &'a Voter);

impl Request for Add<'_> {
    const KEY: ApiKey = ApiKey::AddRaftVoter;
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    type Response = Answer;
}

impl Request for Remove<'_> {
    const KEY: ApiKey = ApiKey::RemoveRaftVoter;
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    type Response = Answer;
}

fn put_member(member: &Voter, buffer: &mut impl BufMut) {
    buffer.put_i32(member.id.0);
    buffer.put_slice(&member.directory.unwrap_or_default());
}

impl VersionedEncode for Add<'_> {
    fn encode_versioned(&self, _: i16, buffer: &mut impl BufMut) -> krafka::Result<()> {
        // The length of a compact array, plus one, then fits in a byte.
        const MOST_ENDPOINTS: usize = 126;
        let Self(cluster_id, observer, endpoints) = *self;
        let endpoints = &endpoints[..endpoints.len().min(MOST_ENDPOINTS)];
        KafkaString::new(cluster_id).try_encode_compact(buffer)?;
        buffer.put_i32(CONTROLLER_TIME_MS);
        put_member(observer, buffer);
        buffer.put_u8(endpoints.len() as u8 + 1);
        for Endpoint { listener, host, port } in endpoints {
            KafkaString::new(listener).try_encode_compact(buffer)?;
            KafkaString::new(host).try_encode_compact(buffer)?;
            buffer.put_u16(*port);
            TaggedFields::default().try_encode(buffer)?;
        }
        TaggedFields::default().try_encode(buffer)
    }
}

impl VersionedEncode for Remove<'_> {
    fn encode_versioned(&self, _: i16, buffer: &mut impl BufMut) -> krafka::Result<()> {
        KafkaString::new(self.0).try_encode_compact(buffer)?;
        put_member(self.1, buffer);
        TaggedFields::default().try_encode(buffer)
    }
}
