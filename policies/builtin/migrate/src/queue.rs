//! The moves that have yet to start. They are stored once; the state holds only a cursor for each lane.

use std::cmp::Reverse;
use std::collections::btree_map::Entry as MapEntry;
use std::collections::{BTreeMap, BTreeSet};

use kastellan_sdk::storage::{self, Scope};
use kastellan_sdk::{BrokerId, Error, PartitionId, Result};
use serde::{Deserialize, Serialize};

const ENTRIES_PER_CHUNK: usize = 256;
/// Past this, lanes no longer tell senders apart, which keeps the state small.
const MAX_LANES: usize = 16_384;

/// One partition of the plan, as it was when the plan was checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: PartitionId,
    pub topic_id: String,
    /// Topics are moved in this order.
    pub topic_rank: u32,
    pub original: Vec<BrokerId>,
    pub target: Vec<BrokerId>,
    /// The replicas that are not yet in the directory that the plan names.
    pub dirs: Vec<(BrokerId, String)>,
    pub leader: Option<BrokerId>,
    pub size: Option<u64>,
    /// Another tool was moving it, so `original` is only where it was heading.
    pub unsettled: bool,
}

impl Entry {
    pub fn adding(&self) -> impl Iterator<Item = BrokerId> {
        self.target.iter().copied().filter(|broker| !self.original.contains(broker))
    }

    /// The brokers that write a copy: new replicas, and those that change directory.
    pub fn receivers(&self) -> impl Iterator<Item = BrokerId> {
        let staying =
            self.dirs.iter().map(|(broker, _)| *broker).filter(|broker| self.original.contains(broker));
        self.adding().chain(staying)
    }

    pub fn copies(&self) -> bool {
        self.receivers().next().is_some()
    }

    /// Whether it does more than reorder the replicas.
    pub fn moves(&self) -> bool {
        self.copies() || self.original.len() != self.target.len()
    }

    pub fn bytes(&self) -> u64 {
        self.size.unwrap_or(0).saturating_mul(self.receivers().count() as u64)
    }

    fn route(&self) -> Route {
        let sender = self.adding().next().and(self.leader);
        self.receivers().next().map_or(Route::Instant, |to| Route::Copy { from: sender, to })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Route {
    Canary,
    /// Changes that copy nothing.
    Instant,
    Copy {
        from: Option<BrokerId>,
        to: BrokerId,
    },
}

/// The entries of one route, so that a full broker holds up no move between two others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lane {
    pub route: Route,
    next: u32,
    end: u32,
    /// Of the entry that was taken last.
    pub topic_rank: u32,
    pub bytes: u64,
}

impl Lane {
    pub fn is_empty(&self) -> bool {
        self.next >= self.end
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    pub lanes: Vec<Lane>,
    /// How many entries were stored.
    pub total: u32,
}

/// The chunks that one step has read.
#[derive(Default)]
pub struct Reader(BTreeMap<usize, Vec<u8>>);

impl Reader {
    fn entry(&mut self, index: u32) -> Result<Entry> {
        let (chunk, at) = (index as usize / ENTRIES_PER_CHUNK, index as usize % ENTRIES_PER_CHUNK);
        let bytes = match self.0.entry(chunk) {
            MapEntry::Occupied(known) => known.into_mut(),
            MapEntry::Vacant(unknown) => {
                unknown.insert(storage::get_bytes(Scope::Run, &key(chunk))?.unwrap_or_default())
            }
        };
        decode(bytes, at).ok_or_else(|| Error::new(format!("the stored plan is damaged at {}", key(chunk))))
    }
}

impl Queue {
    /// Stores the entries. The `canary` smallest copies get a lane of their own.
    pub fn store(entries: Vec<Entry>, canary: usize) -> Result<Self> {
        let mut routed: Vec<_> = entries.into_iter().map(|entry| (entry.route(), entry)).collect();
        if routed.iter().map(|(route, _)| route).collect::<BTreeSet<_>>().len() > MAX_LANES {
            for (route, _) in &mut routed {
                if let Route::Copy { from, .. } = route {
                    *from = None;
                }
            }
        }
        if canary > 0 {
            // An empty partition proves little, so it is a canary only for want of others.
            routed.sort_by_cached_key(|(_, entry)| (!entry.copies(), entry.bytes() == 0, entry.bytes()));
            let chosen = routed.iter_mut().take(canary).filter(|(_, entry)| entry.copies());
            chosen.for_each(|(route, _)| *route = Route::Canary);
        }
        routed.sort_by_cached_key(|(route, entry)| (*route, entry.topic_rank, Reverse(entry.bytes())));

        let mut queue = Self::default();
        for group in routed.chunk_by(|(a, _), (b, _)| a == b) {
            let (route, first) = &group[0];
            let (next, end) = (queue.total, queue.total + group.len() as u32);
            let bytes = group.iter().map(|(_, entry)| entry.bytes()).fold(0, u64::saturating_add);
            queue.lanes.push(Lane { route: *route, next, end, topic_rank: first.topic_rank, bytes });
            queue.total = end;
        }
        for (chunk, entries) in routed.chunks(ENTRIES_PER_CHUNK).enumerate() {
            storage::put_bytes(Scope::Run, &key(chunk), &encode(entries.iter().map(|(_, entry)| entry))?)?;
        }
        Ok(queue)
    }

    pub fn take(&mut self, reader: &mut Reader, lane: usize) -> Result<Option<Entry>> {
        let Some(lane) = self.lanes.get_mut(lane).filter(|lane| !lane.is_empty()) else { return Ok(None) };
        let entry = reader.entry(lane.next)?;
        lane.next += 1;
        lane.topic_rank = entry.topic_rank;
        lane.bytes = lane.bytes.saturating_sub(entry.bytes());
        Ok(Some(entry))
    }

    /// How many entries must be taken from a lane to get every one of `wanted` that it holds.
    pub fn depth_of(&self, reader: &mut Reader, lane: usize, wanted: &BTreeSet<&PartitionId>) -> Result<u32> {
        let Lane { next, end, .. } = self.lanes[lane];
        let mut depth = 0;
        for index in next..end {
            if wanted.contains(&reader.entry(index)?.id) {
                depth = index - next + 1;
            }
        }
        Ok(depth)
    }

    /// Every entry, taken or not.
    pub fn all(&self) -> Result<Vec<Entry>> {
        let mut reader = Reader::default();
        (0..self.total).map(|index| reader.entry(index)).collect()
    }

    pub fn left(&self) -> u32 {
        self.lanes.iter().map(|lane| lane.end - lane.next).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.bytes).fold(0, u64::saturating_add)
    }
}

fn key(chunk: usize) -> String {
    format!("queue/{chunk}")
}

/// A table of offsets, then the entries, so that one can be read without the others.
fn encode<'a>(entries: impl ExactSizeIterator<Item = &'a Entry>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; entries.len() * 4];
    for (at, entry) in entries.enumerate() {
        let offset = bytes.len() as u32;
        bytes[at * 4..at * 4 + 4].copy_from_slice(&offset.to_le_bytes());
        bytes = postcard::to_extend(entry, bytes).map_err(|error| Error::new(error.to_string()))?;
    }
    Ok(bytes)
}

fn decode(bytes: &[u8], at: usize) -> Option<Entry> {
    let offset = u32::from_le_bytes(*bytes.get(at * 4..)?.first_chunk()?);
    postcard::from_bytes(bytes.get(offset as usize..)?).ok()
}
