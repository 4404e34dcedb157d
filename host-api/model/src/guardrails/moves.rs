//! Judges changes of replicas.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::marked;
use crate::host::{ErrorCode, HostError, HostResult};
use crate::{
    BrokerId, Disk, Guardrail, Guardrails, Mark, Marks, Metadata, Partition, PartitionId, Storage, TopicName,
    show_brokers,
};

/// The cluster as it was read just before the moves.
pub struct MoveFacts {
    /// The partitions to be judged.
    pub metadata: Metadata,
    /// Every partition that is moving already.
    pub moving: Metadata,
    /// Of both.
    pub storage: Storage,
    pub min_isr: HashMap<TopicName, usize>,
}

/// Judges moves one after another, counting those that it has admitted.
pub struct MoveJudge<'a> {
    rules: &'a Guardrails,
    marks: &'a Marks,
    facts: &'a MoveFacts,
    /// With all copies in flight counted as finished.
    disks: BTreeMap<BrokerId, Disk>,
    in_flight: usize,
}

impl<'a> MoveJudge<'a> {
    pub fn new(rules: &'a Guardrails, marks: &'a Marks, facts: &'a MoveFacts) -> Self {
        let mut judge = Self { rules, marks, facts, disks: facts.storage.disks(), in_flight: 0 };
        for (id, partition) in facts.moving.partitions() {
            judge.in_flight += 1;
            let size = facts.storage.size(&id).unwrap_or(0);
            for &broker in &partition.adding {
                judge.fill(broker, size.saturating_sub(facts.storage.size_on(&id, broker).unwrap_or(0)));
            }
        }
        judge
    }

    /// For a whole plan, which is judged by where it ends: counts the space that this move will free.
    pub fn count_freed(&mut self, id: &PartitionId, target: &[BrokerId]) {
        for log in self.facts.storage.logs(id).iter().filter(|log| !target.contains(&log.broker)) {
            if let Some(disk) = self.disks.get_mut(&log.broker) {
                disk.used_bytes = disk.used_bytes.saturating_sub(log.bytes);
            }
        }
    }

    /// Refuses as busy, since the move can start once others have ended.
    pub fn judge_cap(&self, id: &PartitionId) -> HostResult<()> {
        if self.in_flight < self.rules.max_moves {
            return Ok(());
        }
        let refusal = self.rules.refuse(
            Guardrail::MaxMoves,
            id,
            format_args!("{} moves are in flight", self.in_flight),
        );
        refusal.map_err(|error| HostError::new(ErrorCode::Busy, error.message))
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
        self.judge_racks(id, &original, target)?;
        let size = facts.storage.size(id).unwrap_or(0);
        for &broker in &added {
            self.judge_disk(id, broker, size)?;
        }
        added.iter().for_each(|&broker| self.fill(broker, size));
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
        Ok(())
    }

    fn judge_racks(&self, id: &PartitionId, original: &[BrokerId], target: &[BrokerId]) -> HostResult<()> {
        // A dead replica protects nothing, so replacing it from another rack is no loss.
        let spread = |brokers: &[BrokerId]| {
            let known = brokers.iter().filter_map(|&broker| self.facts.metadata.broker(broker));
            known
                .filter(|broker| broker.alive)
                .filter_map(|broker| broker.rack.as_deref())
                .collect::<BTreeSet<_>>()
                .len()
        };
        let (before, after) = (spread(original), spread(target));
        if after < before && after < target.len() {
            let cause =
                format!("{} would be in {after} racks, and it is in {before} now", show_brokers(target));
            return self.rules.refuse(Guardrail::RackSpread, id, cause);
        }
        Ok(())
    }

    fn judge_disk(&self, id: &PartitionId, broker: BrokerId, size: u64) -> HostResult<()> {
        let dirs = &self.facts.storage.dirs;
        let is_silent = || !dirs.is_empty() && !dirs.iter().any(|dir| dir.broker == broker);
        if size > 0
            && !self.disks.contains_key(&broker)
            && self.facts.metadata.is_alive(broker)
            && is_silent()
        {
            let cause = format!("broker {broker} does not say how full its disk is");
            let refusal = self.rules.refuse(Guardrail::Disk, id, cause);
            return refusal.map_err(|error| HostError::new(ErrorCode::Busy, error.message));
        }
        let Some(disk) = self.disks.get(&broker).filter(|disk| size > 0 && disk.total_bytes > 0) else {
            return Ok(());
        };
        let percent = disk.used_bytes.saturating_add(size) as f64 * 100.0 / disk.total_bytes as f64;
        if percent > self.rules.max_disk_percent {
            let limit = self.rules.max_disk_percent;
            let cause =
                format!("it would fill broker {broker}'s disk to {percent:.1}%, and the limit is {limit}%");
            return self.rules.refuse(Guardrail::Disk, id, cause);
        }
        Ok(())
    }

    fn fill(&mut self, broker: BrokerId, bytes: u64) {
        if let Some(disk) = self.disks.get_mut(&broker) {
            disk.used_bytes = disk.used_bytes.saturating_add(bytes);
        }
    }
}
