//! The first step: judges the whole plan and stores it, and changes nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kastellan_sdk::storage::{self, Scope};
use kastellan_sdk::{BrokerId, Code, Error, Result, Target, info, metadata, reassign, retention, warn};

use crate::cluster::{self, Partition};
use crate::context::Context;
use crate::governor::{DELIVERED, Governor, Needs};
use crate::plan::{self, Assignment};
use crate::queue::{Entry, Queue};
use crate::settings::Settings;
use crate::state::{Canary, Move, State, Tally};
use crate::words;

/// Where no traffic is sampled, the logs get this long to show their growth before the first move starts.
const MEASURE_MS: u64 = 1_000;
const ROLLBACK_FILE: &str = "rollback.json";

pub fn check(context: &Context, settings: &Settings, plan: &[Assignment]) -> Result<State> {
    let alive = cluster::brokers()?;
    let ids: Vec<_> = plan.iter().map(plan::id).collect();
    let seen = cluster::partitions(ids.iter())?;
    let mut faults = Vec::new();
    let (mut entries, mut rollback) = (Vec::new(), Vec::new());
    let mut unmeasured = false;
    for ((assignment, id), partition) in plan.iter().zip(ids).zip(seen) {
        let Some(partition) = partition else {
            if context.rollback {
                warn!("{id} no longer exists, and is left out");
            } else {
                faults.push(Error::new(format!("{id}: there is no such partition")));
            }
            continue;
        };
        let entry = entry(assignment, &partition);
        rollback.push(undo(assignment, &partition));
        let misled = settings.elect_leaders && partition.leader.as_ref() != entry.target.first();
        if entry.original == entry.target && entry.dirs.is_empty() && !entry.unsettled && !misled {
            continue;
        }
        unmeasured |= entry.copies() && partition.bytes_in_per_sec.is_none();
        if entry.copies() && partition.bytes_in_per_sec.is_some() {
            let mut one = Move::new(entry.clone(), 0, context.now_ms);
            one.see(partition, context.now_ms);
            let fault = endless(&one, settings.highest_rate(context));
            faults.extend(fault.map(|why| Error::new(format!("{}: {why}", entry.id))));
        }
        entries.push(entry);
    }
    // A rollback puts back what it can, even if a directory has failed since.
    if !context.rollback {
        faults.extend(unusable_dirs(&entries)?);
    }
    faults.extend(refusals(settings, &entries)?);
    if let Some(first) = faults.first() {
        let list = words::list(faults.iter().map(|fault| &fault.message), "; ");
        let names_a_stranger = entries.iter().flat_map(Entry::adding).any(|id| !alive.contains_key(&id));
        let code = match &first.code {
            _ if names_a_stranger => Code::BadSettings,
            Code::Policy | Code::NotFound | Code::Invalid => Code::BadSettings,
            refusal => refusal.clone(),
        };
        return Err(Error::coded(code, format!("the plan was not started: {list}")));
    }

    rank_topics(&mut entries);
    let held = cluster::replica_counts()?;
    let replaced = replaced(&entries, &held, &alive);
    let copies = entries.iter().filter(|entry| entry.copies()).count();
    let is_all_known = entries.iter().all(|entry| entry.size.is_some() || !entry.copies());
    let queue = Queue::store(entries, settings.canary)?;
    storage::put_bytes(Scope::Run, "plan.json", &plan::to_json(plan.to_vec())?)?;
    let planned = rollback.len() as u32;
    save_rollback(rollback)?;
    info!(
        "checked the plan: {} of {} to change, with {} to copy",
        queue.total,
        words::count(plan.len(), "partition"),
        words::known_bytes(queue.bytes(), is_all_known)
    );
    let measure = unmeasured && settings.highest_rate(context).is_some();
    Ok(State {
        checked_ms: context.now_ms,
        unmeasured,
        stepped_ms: context.now_ms,
        due_ms: context.now_ms + if measure { MEASURE_MS } else { 0 },
        queue,
        canary: if settings.canary > 0 && copies > 0 { Canary::Moving } else { Canary::Passed },
        governor: Governor::new(&cluster::lagging()?, &alive),
        replaced,
        tally: Tally { planned, ..Tally::default() },
        // Reading the health of a cluster means reading all of it: once a second for each 30,000 replicas.
        health_every_ms: (held.values().map(|count| u64::from(*count)).sum::<u64>() / 30)
            .clamp(1_000, 30_000),
        ..State::default()
    })
}

/// Says so if the partition is written to faster than even the highest rate copies it.
pub fn endless(one: &Move, highest_rate: Option<u64>) -> Option<String> {
    let (_, need) = Needs::default().with(one);
    let rate = highest_rate.filter(|rate| need >= *rate as f64 * DELIVERED)?;
    Some(format!(
        "the move could never finish: producers write {}, which with its followers takes a rate above {}, and \
         the throttle allows {} at most; raise throttle.max",
        words::rate(one.traffic.bytes_per_sec() as u64),
        words::rate((need / DELIVERED) as u64),
        words::rate(rate),
    ))
}

fn entry(assignment: &Assignment, partition: &Partition) -> Entry {
    let elsewhere = |(broker, dir): &&(BrokerId, String)| !plan::is_in_dir(partition, *broker, dir);
    Entry {
        id: plan::id(assignment),
        topic_id: partition.topic_id.clone(),
        topic_rank: 0,
        original: partition.target(),
        target: assignment.replicas.clone(),
        dirs: assignment.dirs.iter().filter(elsewhere).cloned().collect(),
        leader: partition.leader,
        size: partition.size(),
        unsettled: partition.is_moving(),
    }
}

/// It names directories only where the plan does, since elsewhere a broker is free to choose.
fn undo(assignment: &Assignment, partition: &Partition) -> Assignment {
    let logs = assignment.dirs.iter().filter_map(|(broker, _)| partition.log_on(*broker));
    let dirs = logs.map(|log| (log.broker, log.dir.clone())).collect();
    Assignment { dirs, ..Assignment::new(&assignment.topic, assignment.partition, partition.target()) }
}

/// A run can come here more than once, and its rollback undoes it all.
fn save_rollback(mut rollback: Vec<Assignment>) -> Result<()> {
    if let Some(earlier) =
        storage::get_bytes(Scope::Run, ROLLBACK_FILE)?.and_then(|bytes| plan::from_bytes(&bytes).ok())
    {
        let known: BTreeSet<_> = earlier.iter().map(|it| (&it.topic, it.partition)).collect();
        rollback.retain(|it| !known.contains(&(&it.topic, it.partition)));
        rollback.extend(earlier);
    }
    storage::put_bytes(Scope::Run, ROLLBACK_FILE, &plan::to_json(rollback)?)
}

/// The directories of the plan that can take no replica. Those of a broker that does not answer are judged at the move.
fn unusable_dirs(entries: &[Entry]) -> Result<Vec<Error>> {
    let named: BTreeMap<_, _> =
        entries.iter().rev().flat_map(|entry| entry.dirs.iter().map(|place| (place, &entry.id))).collect();
    if named.is_empty() {
        return Ok(Vec::new());
    }
    let known = metadata::log_dirs()?;
    let mut faults = Vec::new();
    for ((broker, path), id) in named {
        let own: Vec<_> = known.iter().filter(|dir| dir.broker == *broker).collect();
        let cause = match own.iter().find(|dir| plan::is_same_dir(&dir.path, path)) {
            Some(dir) if dir.offline => format!("log directory {path} of broker {broker} has failed"),
            Some(dir) if dir.cordoned => format!("{path} is in the cordoned.log.dirs of broker {broker}"),
            None if !own.is_empty() => {
                let paths = words::list(own.iter().map(|dir| &dir.path), ", ");
                format!("broker {broker} has no log directory {path}; it has {paths}")
            }
            _ => continue,
        };
        faults.push(Error::new(format!("{id}: {cause}")));
    }
    Ok(faults)
}

/// What the host would refuse for good.
fn refusals(settings: &Settings, entries: &[Entry]) -> Result<Vec<Error>> {
    let changed = entries.iter().filter(|entry| entry.original != entry.target);
    let targets: Vec<_> = changed.map(|entry| Target::new(entry.id.clone(), &entry.target[..])).collect();
    let refused = reassign::check(&targets, settings.allow_replication_factor_change)?.into_iter();
    let mut faults: Vec<_> = refused.map(|it| it.error).filter(|error| !error.is_temporary()).collect();
    let Some(retention) = &settings.retention else { return Ok(faults) };
    let copied = entries.iter().filter(|entry| entry.copies()).map(|entry| entry.id.topic.as_str());
    for topic in copied.collect::<BTreeSet<_>>().into_iter().filter(|topic| retention.covers(topic)) {
        match retention::estimate(topic, retention.limit) {
            Ok(_) => {}
            Err(error) if error.code == Code::Busy => {}
            Err(error) if error.is_temporary() => return Err(error),
            Err(error) => faults.push(Error { message: format!("cannot trim {topic}: {error}"), ..error }),
        }
    }
    Ok(faults)
}

/// The largest topics go first, so that the small ones fill the gaps at the end.
fn rank_topics(entries: &mut [Entry]) {
    let mut bytes: BTreeMap<&str, u64> = BTreeMap::new();
    for entry in entries.iter() {
        let sum = bytes.entry(&entry.id.topic).or_default();
        *sum = sum.saturating_add(entry.bytes());
    }
    let mut order: Vec<_> = bytes.into_iter().collect();
    order.sort_by_key(|&(_, bytes)| Reverse(bytes));
    let ranks: BTreeMap<String, u32> =
        order.into_iter().map(|(topic, _)| topic.to_owned()).zip(0..).collect();
    for entry in entries {
        entry.topic_rank = ranks.get(&entry.id.topic).copied().unwrap_or(0);
    }
}

/// The brokers that the plan empties, and the dead ones that it takes replicas from.
fn replaced(
    entries: &[Entry],
    held: &BTreeMap<BrokerId, u32>,
    alive: &BTreeMap<BrokerId, bool>,
) -> BTreeSet<BrokerId> {
    let mut removed: BTreeMap<BrokerId, u32> = BTreeMap::new();
    for entry in entries {
        let leaving = entry.original.iter().filter(|broker| !entry.target.contains(broker));
        leaving.for_each(|broker| *removed.entry(*broker).or_default() += 1);
    }
    let receivers: BTreeSet<_> = entries.iter().flat_map(Entry::adding).collect();
    removed.retain(|broker, count| {
        alive.get(broker) != Some(&true) || held.get(broker).is_none_or(|held| *count >= *held)
    });
    removed.into_keys().filter(|broker| !receivers.contains(broker)).collect()
}
