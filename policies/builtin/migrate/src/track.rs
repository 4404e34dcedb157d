//! Follows the moves that have left the queue: their progress, their stalls, their ends and their elections.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_sdk::{BrokerId, Code, Error, PartitionId, Result, elect, reassign, throttle, warn};

use crate::cluster;
use crate::governor::{DELIVERED, Needs};
use crate::meter::Meter;
use crate::queue::Route;
use crate::settings::WindowClose;
use crate::state::{AfterCancel, Move, Phase};
use crate::step::{MAX_LOGGED, Step};
use crate::{plan, words};

/// Kafka lets a move starve for half a minute beside others, so a shorter halt is not worth a word.
const NAME_BLOCKER_MS: u64 = 30_000;
/// How many times `stall_timeout` a move may starve while its brokers are busy with others.
const STARVING_FACTOR: u64 = 4;
/// An urgent run waits for the moves that will end within this.
const PREEMPT_GRACE_SECS: f64 = 10.0;
/// A broker's view of a partition can trail the controller's.
pub const STALE_MS: u64 = 3_000;
const ELECTION_PATIENCE_MS: u64 = 60_000;
/// Speeds are averaged over about this long, as Kafka's own are.
const SPEED_SPAN_MS: f64 = 10_000.0;

type Refusals = BTreeMap<PartitionId, Error>;
type InFlight = BTreeMap<PartitionId, Vec<BrokerId>>;

impl Step<'_> {
    pub fn track(&mut self) -> Result<()> {
        let refusals = self.cancel()?;
        let in_flight: InFlight =
            reassign::in_flight().into_iter().map(|one| (one.partition, one.target)).collect();
        self.adopt(&in_flight)?;
        let elapsed_ms = self.context.now_ms.saturating_sub(self.state.stepped_ms);
        let busy = self.state.active.iter().filter(|one| one.is_copying()).flat_map(Move::brokers).collect();
        self.state.governor.count_time(&busy, elapsed_ms);
        self.observe(0)?;
        let rates = throttle::rates();
        let sum = rates.values().fold(0, |sum, &rate| rate.saturating_add(sum));
        if std::mem::replace(&mut self.state.metered_under, sum) != sum {
            self.state.meter = Meter::default();
            self.state.active.iter_mut().for_each(|one| one.meter = Meter::default());
        }

        let (mut copied, mut advancing) = (0u64, BTreeSet::new());
        for at in 0..self.state.active.len() {
            let one = &mut self.state.active[at];
            // After a crash, the host also lists a move that it journaled and may never have sent.
            let ours = in_flight.contains_key(&one.entry.id) && (one.seen.is_moving() || !one.is_waiting());
            if ours && one.is_waiting() {
                one.phase = Phase::copying(self.context.now_ms);
            }
            if one.is_copying() {
                let gained = measure(one, elapsed_ms);
                let receivers = one.entry.receivers().count() as u64;
                self.state.governor.count(one.source(), one.entry.receivers(), gained / receivers);
                advancing.extend(one.brokers().filter(|_| gained > 0));
                copied = copied.saturating_add(gained);
            }
            if !ours {
                self.settle(at);
            }
        }
        self.state.meter.add(copied, elapsed_ms);
        self.stop_if_a_cancel_is_overdue(&refusals);
        (0..self.state.active.len()).for_each(|at| self.judge(at, &advancing, &rates));
        Ok(())
    }

    /// Takes from the queue the moves that a step started just before a crash.
    fn adopt(&mut self, in_flight: &InFlight) -> Result<()> {
        let known = self.state.active.iter().filter(|one| in_flight.contains_key(&one.entry.id));
        if known.clone().count() == in_flight.len() {
            return Ok(());
        }
        let mut orphans: BTreeSet<_> = in_flight.keys().collect();
        for one in known {
            orphans.remove(&one.entry.id);
        }
        let receivers: BTreeSet<_> = orphans.iter().flat_map(|id| &in_flight[*id]).collect();
        for lane in 0..self.state.queue.lanes.len() {
            if matches!(self.state.queue.lanes[lane].route, Route::Copy { to, .. } if !receivers.contains(&to))
            {
                continue;
            }
            for _ in 0..self.state.queue.depth_of(&mut self.reader, lane, &orphans)? {
                let entry = self.state.queue.take(&mut self.reader, lane)?;
                self.state.active.extend(entry.map(|entry| Move::new(entry, lane, self.state.checked_ms)));
            }
        }
        Ok(())
    }

    /// Reads the active moves' partitions from the `first` on, and drops those whose topic is gone.
    pub fn observe(&mut self, first: usize) -> Result<()> {
        let moves = &mut self.state.active[first..];
        if moves.is_empty() {
            return Ok(());
        }
        let seen = cluster::partitions(moves.iter().map(|one| &one.entry.id))?;
        for (one, partition) in moves.iter_mut().zip(seen) {
            if let Some(partition) = partition.filter(|partition| plan::is_same_topic(&one.entry, partition))
            {
                one.see(partition, self.context.now_ms);
                continue;
            }
            one.phase = Phase::Over;
            self.hurry = true;
            let topic = &one.entry.id.topic;
            if self.state.deleted_topics.insert(one.entry.topic_rank, topic.clone()).is_none() {
                warn!("{topic} was deleted; its moves are skipped");
            }
        }
        Ok(())
    }

    /// Draws the conclusion for a partition that is not among the run's moves in flight.
    pub fn settle(&mut self, at: usize) {
        let now_ms = self.context.now_ms;
        let one = &mut self.state.active[at];
        let (entry, seen) = (&one.entry, &one.seen);
        let arrived = seen.is_on(&entry.target);
        let housed = entry.dirs.iter().all(|(broker, dir)| plan::is_in_dir(seen, *broker, dir));
        let copies_between_dirs = entry.dirs.iter().any(|(broker, dir)| seen.is_copying_to(*broker, dir));
        // A broker that does not answer may well be copying.
        let stays_put = |(broker, dir): &(BrokerId, String)| {
            entry.original.contains(broker)
                && seen.log_on(*broker).is_some_and(|log| !plan::is_same_dir(&log.dir, dir))
                && !seen.is_copying_to(*broker, dir)
        };
        match &mut one.phase {
            Phase::Over | Phase::Electing { .. } => {}
            _ if arrived && housed && !one.was_sent && !self.state.forgot_starts => {
                let tally = &mut self.state.tally;
                tally.moved_by_others += u32::from(entry.moves());
                tally.reordered_by_others += u32::from(!entry.moves() && entry.original != entry.target);
                one.phase = Phase::Electing { since_ms: now_ms };
            }
            _ if arrived && housed => {
                // A sender's log may still hold deleted records, which are not copied.
                let copies =
                    entry.receivers().map(|broker| seen.log_on(broker).map(|log| log.bytes).or(one.size));
                let copies = Vec::from_iter(copies);
                self.state.tally.copies_of_unknown_size +=
                    copies.iter().filter(|it| it.is_none()).count() as u32;
                let bytes = copies.into_iter().flatten().fold(0, u64::saturating_add);
                self.state.tally.bytes_copied = self.state.tally.bytes_copied.saturating_add(bytes);
                one.phase = Phase::Electing { since_ms: now_ms };
            }
            Phase::Ready | Phase::Held { .. } => {}
            Phase::Cancelling { .. }
                if copies_between_dirs || (seen.is_moving() && seen.target() == entry.target) => {}
            Phase::Cancelling { then: AfterCancel::Retry, .. } => {
                (one.phase, one.copied, one.speed, one.meter) = (Phase::Ready, 0, 0.0, Meter::default());
            }
            Phase::Cancelling { then: AfterCancel::GiveUp(why), .. } => {
                let why = why.clone();
                self.give_up(at, why);
            }
            // A change of directory is still under way.
            Phase::Copying(advance) if seen.target() == entry.target && !entry.dirs.iter().any(stays_put) => {
                advance.astray_ms = None
            }
            Phase::Copying(advance) => {
                if now_ms >= *advance.astray_ms.get_or_insert(now_ms) + STALE_MS {
                    let place = match entry.dirs.iter().find(|it| stays_put(it)) {
                        Some((broker, dir)) => format!("broker {broker} is not copying it to {dir}"),
                        None => format!("it is on {:?}", seen.target()),
                    };
                    let why = format!("another tool cancelled or changed the move; {place}");
                    self.give_up(at, why);
                }
            }
        }
    }

    /// Carries out the cancels that the last step decided on.
    fn cancel(&self) -> Result<Refusals> {
        let moves = self.state.active.iter().filter(|one| matches!(one.phase, Phase::Cancelling { .. }));
        let ids: Vec<_> = moves.map(|one| one.entry.id.clone()).collect();
        Ok(cluster::by_partition(if ids.is_empty() { Vec::new() } else { reassign::cancel(&ids)? }))
    }

    fn stop_if_a_cancel_is_overdue(&mut self, refusals: &Refusals) {
        for one in &self.state.active {
            let Phase::Cancelling { since_ms, .. } = one.phase else { continue };
            let waited_ms = self.context.now_ms.saturating_sub(since_ms);
            if waited_ms >= self.settings.max_wait_ms {
                let why = refusals.get(&one.entry.id).map_or("Kafka still lists it", |error| &error.message);
                self.stop = Some(format!("the move of {} cannot be cancelled: {why}", one.entry.id));
            }
        }
    }

    /// Names what blocks a copy, and marks it for cancelling if it has stalled or must give way.
    fn judge(&mut self, at: usize, advancing: &BTreeSet<BrokerId>, rates: &BTreeMap<BrokerId, u64>) {
        let (now_ms, timeout_ms) = (self.context.now_ms, self.settings.stall_timeout_ms);
        let one = &self.state.active[at];
        let Phase::Copying(advance) = &one.phase else { return };
        let mut advance = advance.clone();
        // While no step could run, the cluster may have been down as a whole, which is not the move's fault.
        let unseen_ms = now_ms.saturating_sub(self.state.due_ms).saturating_sub(NAME_BLOCKER_MS);
        advance.excused_ms = (advance.excused_ms + unseen_ms).min(now_ms);
        if one.left() < advance.least_left {
            (advance.advanced_ms, advance.excused_ms, advance.blocker) = (now_ms, now_ms, None);
            advance.least_left = one.left();
        }
        let halted_ms = now_ms.saturating_sub(advance.advanced_ms);
        if halted_ms >= NAME_BLOCKER_MS.min(timeout_ms / 2) {
            let blocker = self.blocker(one, rates);
            let starving = blocker.is_none() && one.brokers().any(|broker| advancing.contains(&broker));
            if starving && halted_ms < timeout_ms.saturating_mul(STARVING_FACTOR) {
                advance.excused_ms = now_ms;
            } else if blocker.is_some()
                || now_ms.saturating_sub(advance.excused_ms) >= NAME_BLOCKER_MS.min(timeout_ms)
            {
                let blocker = blocker.unwrap_or_else(|| {
                    format!(
                        "{} not gaining on the leader",
                        words::brokers_are(&one.entry.receivers().collect())
                    )
                });
                self.troubled += usize::from(advance.blocker.is_none());
                if advance.blocker.is_none() && self.troubled <= MAX_LOGGED {
                    warn!("{} has stalled: {blocker}", one.entry.id);
                }
                advance.blocker = Some(blocker);
            }
        }

        let window = self.context.is_outside_window() && self.settings.on_window_close == WindowClose::Cancel;
        let lengthy = advance.blocker.is_some() || one.left() as f64 > one.speed * PREEMPT_GRACE_SECS;
        let preempted = self.context.is_preempted() && lengthy;
        let then = match &advance.blocker {
            Some(blocker) if now_ms.saturating_sub(advance.excused_ms) >= timeout_ms => {
                let after = words::duration(timeout_ms);
                Some(AfterCancel::GiveUp(format!("cancelled after {after} without progress: {blocker}")))
            }
            _ => ((window || preempted) && (one.seen.is_moving() || !one.entry.dirs.is_empty()))
                .then_some(AfterCancel::Retry),
        };
        self.hurry |= then.is_some();
        self.state.active[at].phase =
            then.map_or(Phase::Copying(advance), |then| Phase::Cancelling { since_ms: now_ms, then });
    }

    fn blocker(&self, one: &Move, rates: &BTreeMap<BrokerId, u64>) -> Option<String> {
        let target = || one.entry.target.iter().copied();
        let down: BTreeSet<_> = target().filter(|broker| !self.is_alive(*broker)).collect();
        let kept = target().filter(|broker| one.entry.original.contains(broker));
        let behind: BTreeSet<_> = kept.filter(|broker| !one.seen.is_in_sync(*broker)).collect();
        let rate = one.brokers().filter_map(|broker| rates.get(&broker)).min();
        if one.sender.is_none() {
            Some("it has no leader to copy from".to_owned())
        } else if one.entry.receivers().any(|broker| down.contains(&broker))
            || (one.left() == 0 && !down.is_empty())
        {
            Some(format!("{} down", words::brokers_are(&down)))
        } else if one.left() == 0 && !behind.is_empty() {
            Some(format!("{} out of sync", words::brokers_are(&behind)))
        } else {
            let rate = rate.filter(|rate| Needs::default().with(one).1 >= **rate as f64 * DELIVERED)?;
            let traffic = words::rate(one.traffic.bytes_per_sec() as u64);
            Some(format!("producers write {traffic}, which a rate of {} cannot outrun", words::rate(*rate)))
        }
    }

    /// Hands the partitions that have arrived to their preferred leaders.
    pub fn elect(&mut self) -> Result<()> {
        let now_ms = self.context.now_ms;
        let (mut due, mut unfit) = (Vec::new(), Vec::new());
        for (at, one) in self.state.active.iter_mut().enumerate() {
            let Phase::Electing { since_ms } = &mut one.phase else { continue };
            let preferred = one.entry.target.first().copied();
            if !self.settings.elect_leaders
                || one.seen.leader == preferred
                || !one.seen.is_on(&one.entry.target)
            {
                one.phase = Phase::Over;
            } else if self.context.block.is_some() {
                *since_ms = now_ms;
            } else if preferred.is_some_and(|broker| one.seen.is_in_sync(broker)) {
                due.push(at);
            } else if one.entry.original.first().copied() == preferred {
                // It was led elsewhere before the plan, too.
                one.phase = Phase::Over;
            } else {
                unfit.push((at, "its preferred replica is not in sync".to_owned(), true));
            }
        }
        if !due.is_empty() {
            let ids: Vec<_> = due.iter().map(|at| self.state.active[*at].entry.id.clone()).collect();
            let mut refusals = match elect::preferred(&ids) {
                Err(error) if error.code == Code::Denied => {
                    ids.into_iter().map(|id| (id, error.clone())).collect()
                }
                result => cluster::by_partition(result?),
            };
            for at in due {
                match refusals.remove(&self.state.active[at].entry.id) {
                    Some(error) => {
                        let passing = !matches!(error.code, Code::Denied | Code::Guardrail);
                        unfit.push((at, error.message, passing));
                    }
                    None => {
                        self.state.active[at].phase = Phase::Over;
                        self.state.tally.elected += 1;
                    }
                }
            }
        }
        for (at, why, passing) in unfit {
            let one = &mut self.state.active[at];
            let fresh =
                matches!(one.phase, Phase::Electing { since_ms } if now_ms < since_ms + ELECTION_PATIENCE_MS);
            if !(passing && fresh) {
                one.phase = Phase::Over;
                let id = one.entry.id.clone();
                self.state.note_unelected(&id, why);
            }
        }
        Ok(())
    }
}

/// Updates what the move has copied, and gives the gain.
fn measure(one: &mut Move, elapsed_ms: u64) -> u64 {
    let (entry, seen, size) = (&one.entry, &one.seen, one.size.unwrap_or(0));
    let copy = |broker: BrokerId| {
        let log = seen.logs.iter().filter(|log| log.broker == broker).max_by_key(|log| log.future);
        match entry.dirs.iter().find(|(other, _)| *other == broker) {
            Some((_, dir)) if log.is_none_or(|log| !plan::is_same_dir(&log.dir, dir)) => log.map(|_| 0),
            None if seen.is_in_sync(broker) => Some(size),
            _ => log.map(|log| log.bytes.min(size)),
        }
    };
    // A broker that does not answer has not lost what it had.
    let unanswered = one.copied / entry.receivers().count().max(1) as u64;
    let copied =
        entry.receivers().map(|broker| copy(broker).unwrap_or(unanswered)).fold(0, u64::saturating_add);
    if let Phase::Copying(advance) = &mut one.phase
        && copied < one.copied
    {
        // The copy has begun again, or retention has cut it; the old mark says nothing any more.
        advance.least_left = advance.least_left.saturating_add(one.copied - copied);
    }
    let gained = copied.saturating_sub(one.copied);
    one.copied = copied;
    one.speed = smooth(one.speed, gained, elapsed_ms);
    one.meter.add(gained, elapsed_ms);
    gained
}

fn smooth(speed: f64, bytes: u64, elapsed_ms: u64) -> f64 {
    if elapsed_ms == 0 {
        return speed;
    }
    // The first bytes set the speed: an average that began at zero would be far too low for a while.
    let weight = if speed == 0.0 { 1.0 } else { (elapsed_ms as f64 / SPEED_SPAN_MS).min(1.0) };
    speed + weight * (bytes as f64 * 1000.0 / elapsed_ms as f64 - speed)
}
