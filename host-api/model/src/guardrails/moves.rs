//! Judges changes of replicas.

use std::collections::{BTreeSet, HashMap};

use kastellan_input::Percent;

use super::disks::{Disks, is_removed};
use super::marked;
use crate::host::{ErrorCode, HostError, HostResult};
use crate::{
    BrokerId, Guardrail, Guardrails, Mark, Marks, Metadata, Partition, PartitionId, Storage, TopicName,
    show_brokers,
};

/// The cluster as it was read just before the moves.
#[derive(Default)]
pub struct MoveFacts {
    /// The partitions to be judged.
    pub metadata: Metadata,
    /// Every partition that is moving already.
    pub moving: Metadata,
    /// Of both.
    pub storage: Storage,
    /// Why `storage` is empty, on a cluster that shows its log directories to no one.
    pub storage_hidden: Option<String>,
    /// Each topic's `min.insync.replicas`, beneath any lease.
    pub min_isr: HashMap<TopicName, usize>,
    /// The topics whose `min.insync.replicas` must not be written now, and why.
    pub min_isr_fixed: HashMap<TopicName, String>,
    /// The directories that brokers have been asked to create replicas in.
    pub placed: HashMap<(PartitionId, BrokerId), String>,
}

/// Judges moves one after another, counting those that it has admitted.
pub struct MoveJudge<'a> {
    rules: &'a Guardrails,
    marks: &'a Marks,
    facts: &'a MoveFacts,
    /// With all copies in flight counted as finished.
    disks: Disks<'a>,
    /// The brokers that Kafka itself has cordoned.
    closed: BTreeSet<BrokerId>,
    in_flight: usize,
    /// The directory that each admitted replica must be sent to. Left alone, a broker picks the one with the
    /// fewest logs, however full it is.
    pub steered: Vec<(PartitionId, BrokerId, String)>,
}

impl<'a> MoveJudge<'a> {
    pub fn new(rules: &'a Guardrails, marks: &'a Marks, facts: &'a MoveFacts) -> Self {
        let storage = &facts.storage;
        let mut disks = Disks::new(storage, marks);
        let mut in_flight = 0;
        for (id, partition) in facts.moving.partitions() {
            in_flight += 1;
            let size = storage.size(&id).unwrap_or(0);
            for &broker in &partition.adding {
                match storage.logs(&id).iter().find(|log| log.broker == broker && !log.future) {
                    Some(log) => disks.fill(log.dir, size.saturating_sub(log.bytes)),
                    None => disks.fill_each(broker, size),
                }
            }
        }
        for (topic, logs) in &storage.topics {
            for copy in logs.iter().filter(|log| log.future) {
                let size = storage.size(&PartitionId::new(topic.clone(), copy.partition)).unwrap_or(0);
                disks.fill(copy.dir, size.saturating_sub(copy.bytes));
            }
        }
        let cordoned = storage.dirs.iter().filter(|dir| dir.cordoned).map(|dir| dir.broker);
        let closed = cordoned.filter(|&broker| storage.is_cordoned(broker)).collect();
        Self { rules, marks, facts, disks, closed, in_flight, steered: Vec::new() }
    }

    /// For a whole plan, which is judged by where it ends: counts the space that this move will free.
    pub fn count_freed(&mut self, id: &PartitionId, target: &[BrokerId]) {
        for log in self.facts.storage.logs(id).iter().filter(|log| !target.contains(&log.broker)) {
            self.disks.free(log.dir, log.bytes);
        }
    }

    /// Refuses as busy, since the move can start once others have ended.
    pub fn judge_cap(&self, id: &PartitionId) -> HostResult<()> {
        if self.in_flight < self.rules.max_moves {
            return Ok(());
        }
        self.rules.delay(Guardrail::MaxMoves, id, format!("{} moves are in flight", self.in_flight))
    }

    /// `resize` says that a change of replication factor was asked for.
    pub fn admit(&mut self, id: &PartitionId, target: &[BrokerId], resize: bool) -> HostResult<()> {
        let facts = self.facts;
        let missing = || HostError::new(ErrorCode::NotFound, format!("{id}: there is no such partition"));
        let partition = facts.metadata.partition(id).ok_or_else(missing)?;
        if partition.target().as_slice() == target {
            return Ok(());
        }
        self.rules.judge_topic(&id.topic)?;
        let original = partition.originals();
        let added: Vec<BrokerId> =
            target.iter().copied().filter(|broker| !original.contains(broker)).collect();
        self.judge_list(id, target, &added)?;
        if target.len() != original.len() && !resize {
            let cause =
                format!("its replication factor would go from {} to {}", original.len(), target.len());
            self.rules.refuse(Guardrail::ReplicationFactor, id, cause)?;
        }
        if target.iter().any(|&broker| !marked(self.marks, broker, Mark::Demoted)) {
            self.rules.judge_leader(self.marks, id, original.first().copied(), target[0])?;
        }
        self.judge_sync(id, partition, target, &added)?;
        self.judge_racks(id, partition, target)?;
        if let Some(cause) = facts.storage_hidden.as_ref().filter(|_| !added.is_empty()) {
            self.rules.refuse(
                Guardrail::Disk,
                id,
                format_args!("its size and the free space are unknown: {cause}"),
            )?;
        }
        let size = facts.storage.size(id);
        if let Some(leader) = partition.leader.filter(|_| size.is_none() && !added.is_empty())
            && self.disks.is_silent(leader)
        {
            self.rules.delay(Guardrail::Disk, id, format!("broker {leader} does not say how large it is"))?;
        }
        let size = size.unwrap_or(0);
        let dirs = added.iter().map(|&broker| self.find_room(id, broker, size));
        for (&broker, dir) in added.iter().zip(dirs.collect::<HostResult<Vec<_>>>()?) {
            let Some(dir) = dir else { continue };
            // Kafka's own choice spreads empty logs better, as long as every volume has room.
            let is_full = |&dir: &u32| self.disks.percent(dir, 0) > Some(self.rules.max_disk_percent);
            let mut marks = self.marks.get(&broker).into_iter().flatten();
            if (marks.any(|mark| mark.removed_dir().is_some())
                || self.disks.has_several_volumes(broker)
                    && (size > 0 || self.disks.open_dirs(broker).iter().any(is_full)))
                && !facts.placed.contains_key(&(id.clone(), broker))
            {
                self.steered.push((id.clone(), broker, facts.storage.dirs[dir as usize].path.clone()));
            }
            self.disks.fill(dir, size);
        }
        self.in_flight += usize::from(!added.is_empty());
        Ok(())
    }

    fn judge_list(&self, id: &PartitionId, target: &[BrokerId], added: &[BrokerId]) -> HostResult<()> {
        let refuse = |cause: String| Err(HostError::new(ErrorCode::Guardrail, format!("{id}: {cause}")));
        if target.is_empty() {
            return refuse("its list of replicas is empty".to_owned());
        }
        let mut seen = BTreeSet::new();
        if let Some(twice) = target.iter().find(|&&broker| !seen.insert(broker)) {
            return refuse(format!("broker {twice} is in its list of replicas twice"));
        }
        if let Some(broker) = target.iter().find(|broker| self.closed.contains(broker)) {
            return refuse(format!(
                "every log directory of broker {broker} is in its cordoned.log.dirs, so Kafka refuses a list of \
                 replicas that names it"
            ));
        }
        for &broker in added {
            match self.facts.metadata.broker(broker) {
                None => {
                    let brokers = self.facts.metadata.brokers.iter();
                    let live: Vec<BrokerId> = brokers.filter(|it| it.alive).map(|it| it.id).collect();
                    return refuse(format!(
                        "broker {broker} is unknown; the live brokers are {}",
                        show_brokers(&live)
                    ));
                }
                Some(known) if !known.alive => {
                    self.rules.refuse(Guardrail::DeadBroker, id, format_args!("broker {broker} is down"))?;
                }
                Some(_) => {}
            }
            if marked(self.marks, broker, Mark::Cordoned) {
                self.rules.refuse(Guardrail::Cordoned, id, format_args!("broker {broker} is cordoned"))?;
            }
        }
        Ok(())
    }

    fn judge_sync(
        &self,
        id: &PartitionId,
        now: &Partition,
        target: &[BrokerId],
        added: &[BrokerId],
    ) -> HostResult<()> {
        if now.leader.is_none() && !added.is_empty() {
            return self.rules.refuse(Guardrail::MinIsr, id, "it has no leader to copy from");
        }
        let will_sync = |broker: &&BrokerId| {
            now.isr.contains(broker) || (added.contains(broker) && self.facts.metadata.is_alive(**broker))
        };
        let in_sync = target.iter().filter(will_sync).count();
        let needed = self.facts.min_isr.get(&id.topic).copied().unwrap_or(1);
        if in_sync < needed && in_sync < now.isr.len() {
            let cause =
                format!("it would end with {in_sync} in-sync replicas, and min.insync.replicas is {needed}");
            return self.rules.refuse(Guardrail::MinIsr, id, cause);
        }
        if !added.is_empty()
            && (now.min_isr(needed)..needed).contains(&now.isr.len())
            && let Some(why) = self.facts.min_isr_fixed.get(&id.topic)
        {
            let cause = format!(
                "it would refuse writes while it is copied, unless min.insync.replicas is lowered, but {why}"
            );
            return self.rules.refuse(Guardrail::MinIsr, id, cause);
        }
        Ok(())
    }

    fn judge_racks(&self, id: &PartitionId, now: &Partition, target: &[BrokerId]) -> HostResult<()> {
        // A lost replica protects nothing, so replacing it from another rack is no loss.
        let spread = |brokers: &[BrokerId]| {
            let working = brokers.iter().filter(|broker| !now.offline.contains(broker));
            working
                .filter_map(|&broker| self.facts.metadata.broker(broker))
                .filter(|broker| broker.alive)
                .filter_map(|broker| broker.rack.as_deref())
                .collect::<BTreeSet<_>>()
                .len()
        };
        let (before, after) = (spread(&now.originals()), spread(target));
        if after < before && after < target.len() {
            let cause =
                format!("{} would be in {after} racks, and it is in {before} now", show_brokers(target));
            return self.rules.refuse(Guardrail::RackSpread, id, cause);
        }
        Ok(())
    }

    /// The directory for a new replica, if the broker's space is known.
    fn find_room(&self, id: &PartitionId, broker: BrokerId, size: u64) -> HostResult<Option<u32>> {
        if size > 0 && self.facts.metadata.is_alive(broker) && self.disks.is_silent(broker) {
            self.rules.delay(
                Guardrail::Disk,
                id,
                format!("broker {broker} does not say how full its disk is"),
            )?;
        }
        let placed = self.facts.placed.get(&(id.clone(), broker));
        let is_placed = |dir: &&u32| Some(&self.facts.storage.dirs[**dir as usize].path) == placed;
        let dir = self.disks.open_dirs(broker).iter().find(is_placed).copied();
        let dir = dir.or_else(|| self.disks.roomiest(broker, size));
        dir.map(|dir| self.judge_dir(id, dir).map(|()| dir)).transpose()
    }

    /// Judges a copy of the partition into a directory, given as an index into [`Storage::dirs`].
    pub fn judge_dir(&self, id: &PartitionId, dir: u32) -> HostResult<()> {
        let storage = &self.facts.storage;
        let (broker, path) = (storage.dirs[dir as usize].broker, &storage.dirs[dir as usize].path);
        if storage.dirs[dir as usize].cordoned {
            let message = format!("{id}: {path} is in the cordoned.log.dirs of broker {broker}");
            return Err(HostError::new(ErrorCode::Guardrail, message));
        }
        if is_removed(self.marks, &storage.dirs[dir as usize]) {
            self.rules.refuse(
                Guardrail::Cordoned,
                id,
                format_args!("{path} of broker {broker} is to stay empty"),
            )?;
        }
        let (size, limit) = (storage.size(id).unwrap_or(0), self.rules.max_disk_percent);
        match self.disks.percent(dir, size).filter(|&percent| size > 0 && percent > limit) {
            Some(percent) => {
                let cause = format!(
                    "it would fill broker {broker}'s disk to {} ({path}), and the limit is {limit}%",
                    Percent(percent)
                );
                self.rules.refuse(Guardrail::Disk, id, cause)
            }
            None => Ok(()),
        }
    }
}
