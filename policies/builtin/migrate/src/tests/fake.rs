//! A small cluster on a virtual clock, and a driver that steps a migration against it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::host::{
    Block, BlockReason, BrokerId, Code, Context, Error, Host, Lag, Log, Partition, PartitionId, Refusals,
    Replica, Result, RetentionLimit, Target,
};
use crate::progress::Progress;
use crate::report::Ending;
use crate::settings::Settings;
use crate::state::State;
use crate::step::Next;

pub const MB: u64 = 1_000_000;
const TICK_MS: u64 = 250;

#[derive(Clone, Debug, Default)]
pub struct Part {
    pub replicas: Vec<BrokerId>,
    pub leader: BrokerId,
    pub size: u64,
    pub traffic: u64,
    pub behind: Vec<BrokerId>,
    pub dirs: BTreeMap<BrokerId, String>,
    /// The target, the bytes copied, and whether the run started it.
    pub moving: Option<(Vec<BrokerId>, u64, bool)>,
}

impl Part {
    fn adding(&self) -> Vec<BrokerId> {
        let target = self.moving.iter().flat_map(|(target, ..)| target);
        target.copied().filter(|broker| !self.replicas.contains(broker)).collect()
    }
}

#[derive(Default)]
pub struct World {
    pub context: Context,
    pub parts: BTreeMap<PartitionId, Part>,
    pub dead: BTreeSet<BrokerId>,
    pub sampled: bool,
    pub latency_ms: BTreeMap<BrokerId, f64>,
    pub rates: BTreeMap<BrokerId, u64>,
    /// Every change of a rate, with its reason.
    pub rate_changes: Vec<(BrokerId, u64, String)>,
    pub starts: Vec<PartitionId>,
    /// The most moves that a broker had at once.
    pub peak: usize,
    /// By topic, when its retention was lowered.
    pub lowered: BTreeMap<String, u64>,
    /// Only tiered topics take time to shrink.
    pub trim_takes_ms: u64,
    /// How the host refuses a trim.
    pub unread: Option<Code>,
    pub topic_id: String,
    /// Another run is moving data.
    pub busy: bool,
    pub copied_while_lowered: bool,
    pub files: BTreeMap<String, Vec<u8>>,
    pub log: Vec<String>,
    pub progress: Value,
    /// Moves that the host has journaled and not sent.
    pub unsent: BTreeMap<PartitionId, Vec<BrokerId>>,
}

pub fn id(topic: &str, partition: i32) -> PartitionId {
    PartitionId::new(topic, partition)
}

impl World {
    pub fn add(&mut self, topic: &str, replicas: &[BrokerId], sizes_mb: &[u64]) {
        for (partition, size) in (0..).zip(sizes_mb) {
            let part =
                Part { replicas: replicas.to_vec(), leader: replicas[0], size: size * MB, ..Part::default() };
            self.parts.insert(id(topic, partition), part);
        }
    }

    pub fn part(&mut self, topic: &str, partition: i32) -> &mut Part {
        self.parts.get_mut(&id(topic, partition)).unwrap()
    }

    pub fn block(&mut self, reason: Option<BlockReason>) {
        self.context.block = reason.map(|reason| Block { reason, message: format!("{reason:?}") });
    }

    pub fn moving(&self) -> usize {
        self.parts.values().filter(|part| part.moving.is_some()).count()
    }

    fn tick(&mut self) {
        self.context.now_ms += TICK_MS;
        let mut load: BTreeMap<(BrokerId, bool), u64> = BTreeMap::new();
        for part in self.parts.values().filter(|part| !part.adding().is_empty()) {
            *load.entry((part.leader, true)).or_default() += 1;
            part.adding().into_iter().for_each(|broker| *load.entry((broker, false)).or_default() += 1);
        }
        let total = |broker| [true, false].iter().filter_map(|side| load.get(&(broker, *side))).sum::<u64>();
        self.peak = load.keys().map(|(broker, _)| total(*broker) as usize).fold(self.peak, usize::max);
        for (id, part) in &mut self.parts {
            part.size += part.traffic * TICK_MS / 1000;
            let lowered_ms = self.lowered.get(&id.topic);
            if lowered_ms.is_some_and(|ms| self.context.now_ms >= ms + self.trim_takes_ms) {
                part.size = part.size.min(10 * MB);
            }
            let adding = part.adding();
            let Some((target, copied, _)) = &mut part.moving else { continue };
            self.copied_while_lowered |= lowered_ms.is_some();
            let ends = adding
                .iter()
                .map(|broker| (*broker, false))
                .chain(adding.first().map(|_| (part.leader, true)));
            if ends.clone().any(|(broker, _)| self.dead.contains(&broker)) {
                continue;
            }
            let share =
                ends.map(|end| self.rates.get(&end.0).unwrap_or(&(200 * MB)) * 9 / 10 / load[&end]).min();
            *copied += share.map_or(part.size, |rate| rate * TICK_MS / 1000);
            if *copied >= part.size {
                part.replicas = target.clone();
                part.moving = None;
                if !part.replicas.contains(&part.leader) {
                    part.leader = part.replicas[0];
                }
            }
        }
    }
}

#[derive(Default)]
pub struct Fake {
    pub world: RefCell<World>,
    /// After this many more changes, one is applied and then fails, as in a crash.
    pub crash_in: Cell<Option<u32>>,
}

impl Fake {
    fn changed<T>(&self, value: T) -> Result<T> {
        let left = self.crash_in.get();
        self.crash_in.set(left.and_then(|left| left.checked_sub(1)));
        if left == Some(0) { Err(Error::coded(Code::Unreachable, "crashed")) } else { Ok(value) }
    }
}

impl Host for Fake {
    fn context(&self) -> Context {
        self.world.borrow().context.clone()
    }

    fn now_ms(&self) -> u64 {
        self.context().now_ms
    }

    fn info(&self, message: &str) {
        self.world.borrow_mut().log.push(message.to_owned());
    }

    fn warn(&self, message: &str) {
        self.info(message);
    }

    fn finding(&self, _: &str, _: &str, message: &str, _: &str) {
        self.info(message);
    }

    fn progress(&self, progress: &Progress) {
        self.world.borrow_mut().progress = json!(progress);
    }

    fn watch(&self, _: bool) {}

    fn load(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.world.borrow().files.get(key).cloned())
    }

    fn save(&self, key: &str, value: &[u8]) -> Result<()> {
        self.world.borrow_mut().files.insert(key.to_owned(), value.to_vec());
        Ok(())
    }

    fn brokers(&self) -> Result<BTreeMap<BrokerId, bool>> {
        Ok((1..=6).map(|broker| (broker, !self.world.borrow().dead.contains(&broker))).collect())
    }

    fn replica_counts(&self) -> Result<BTreeMap<BrokerId, u32>> {
        let world = self.world.borrow();
        let held =
            |broker| world.parts.values().filter(|part| part.replicas.contains(&broker)).count() as u32;
        Ok((1..=6).map(|broker| (broker, held(broker))).collect())
    }

    fn partitions(&self, ids: &[&PartitionId]) -> Result<Vec<Option<Partition>>> {
        let world = self.world.borrow();
        let read = |part: &Part| {
            let (target, copied, _) = part.moving.clone().unwrap_or((part.replicas.clone(), 0, false));
            let leaving = part.replicas.iter().filter(|broker| !target.contains(broker));
            let replicas: Vec<_> = (target.iter().chain(leaving))
                .map(|&broker| {
                    let adding = !part.replicas.contains(&broker);
                    let in_sync = !adding && !part.behind.contains(&broker) && !world.dead.contains(&broker);
                    Replica { broker, in_sync, adding, removing: !target.contains(&broker) }
                })
                .collect();
            let log = |replica: &Replica| Log {
                broker: replica.broker,
                dir: part.dirs.get(&replica.broker).map_or("/a", String::as_str).to_owned(),
                bytes: if replica.adding { copied } else { part.size },
                future: false,
            };
            Partition {
                topic_id: world.topic_id.clone(),
                leader: Some(part.leader),
                logs: replicas
                    .iter()
                    .filter(|replica| !world.dead.contains(&replica.broker))
                    .map(log)
                    .collect(),
                replicas,
                bytes_in_per_sec: world.sampled.then_some(part.traffic as f64),
            }
        };
        Ok(ids.iter().map(|id| world.parts.get(id).map(read)).collect())
    }

    fn topic_sizes(&self, topic: &str) -> Result<Vec<Option<u64>>> {
        let world = self.world.borrow();
        Ok(world.parts.iter().filter(|(id, _)| id.topic == topic).map(|(_, part)| Some(part.size)).collect())
    }

    fn lagging(&self) -> Result<Vec<Lag>> {
        let world = self.world.borrow();
        let lags = world.parts.values().map(|part| Lag {
            leader: Some(part.leader),
            behind: part
                .replicas
                .iter()
                .copied()
                .filter(|it| part.behind.contains(it) || world.dead.contains(it))
                .collect(),
            moving: part.moving.is_some(),
        });
        Ok(lags.filter(|lag| !lag.behind.is_empty()).collect())
    }

    fn produce_latency_ms(&self) -> Result<BTreeMap<BrokerId, f64>> {
        Ok(self.world.borrow().latency_ms.clone())
    }

    fn spare_capacity(&self) -> BTreeMap<BrokerId, u64> {
        BTreeMap::new()
    }

    fn check(&self, targets: &[Target], _: bool) -> Result<Refusals> {
        let unknown = targets.iter().filter(|(_, replicas)| replicas.iter().any(|broker| *broker > 6));
        Ok(unknown.map(|(id, _)| ((*id).clone(), Error::coded(Code::Guardrail, "unknown broker"))).collect())
    }

    fn start(&self, targets: &[Target], _: bool) -> Result<Refusals> {
        let mut world = self.world.borrow_mut();
        assert_eq!(world.context.block, None, "a move was started while the run was blocked");
        for &(id, target) in targets {
            world.starts.push(id.clone());
            world.unsent.remove(id);
            let part = world.parts.get_mut(id).unwrap();
            assert!(part.moving.is_none(), "{id} was started twice");
            if target.iter().all(|broker| part.replicas.contains(broker)) && target.contains(&part.leader) {
                part.replicas = target.to_vec();
            } else {
                part.moving = Some((target.to_vec(), 0, true));
            }
        }
        self.changed(Refusals::new())
    }

    fn cancel(&self, partitions: &[&PartitionId]) -> Result<Refusals> {
        partitions.iter().for_each(|id| self.world.borrow_mut().parts.get_mut(id).unwrap().moving = None);
        self.changed(Refusals::new())
    }

    fn in_flight(&self) -> BTreeMap<PartitionId, Vec<BrokerId>> {
        let ours = |(id, part): (&PartitionId, &Part)| {
            part.moving.as_ref().filter(|(.., ours)| *ours).map(|(target, ..)| (id.clone(), target.clone()))
        };
        let world = self.world.borrow();
        world.parts.iter().filter_map(ours).chain(world.unsent.clone()).collect()
    }

    fn set_log_dir(&self, partition: &PartitionId, broker: BrokerId, dir: &str) -> Result<()> {
        self.world.borrow_mut().parts.get_mut(partition).unwrap().dirs.insert(broker, dir.to_owned());
        Ok(())
    }

    fn elect(&self, partitions: &[&PartitionId]) -> Result<Refusals> {
        let mut world = self.world.borrow_mut();
        assert_eq!(world.context.block, None, "a leader was elected while the run was blocked");
        for id in partitions {
            let part = world.parts.get_mut(id).unwrap();
            part.leader = part.replicas[0];
        }
        self.changed(Refusals::new())
    }

    fn rates(&self) -> BTreeMap<BrokerId, u64> {
        self.world.borrow().rates.clone()
    }

    fn set_rates(&self, rates: &[(BrokerId, u64)], reason: &str) -> Result<()> {
        let mut world = self.world.borrow_mut();
        if world.busy {
            return Err(Error::coded(Code::Busy, "another run is moving data"));
        }
        world.rates.extend(rates.iter().copied());
        world.rate_changes.extend(rates.iter().map(|&(broker, rate)| (broker, rate, reason.to_owned())));
        self.changed(())
    }

    fn clear_rates(&self, brokers: &[BrokerId]) -> Result<()> {
        self.world.borrow_mut().rates.retain(|broker, _| !brokers.contains(broker));
        self.changed(())
    }

    fn is_tiered(&self, _: &str) -> Result<bool> {
        Ok(self.world.borrow().trim_takes_ms > 0)
    }

    fn estimate_trim(&self, topic: &str, _: RetentionLimit) -> Result<Option<u64>> {
        if let Some(code) = self.world.borrow().unread.clone() {
            return Err(Error::coded(code, "the group billing has not read it"));
        }
        Ok(Some(
            self.topic_sizes(topic)?.into_iter().flatten().map(|size| size.saturating_sub(10 * MB)).sum(),
        ))
    }

    fn lower_retention(&self, topic: &str, limit: RetentionLimit, _: u64) -> Result<bool> {
        self.estimate_trim(topic, limit)?;
        let (now_ms, mut world) = (self.now_ms(), self.world.borrow_mut());
        if world.trim_takes_ms > 0 {
            world.lowered.entry(topic.to_owned()).or_insert(now_ms);
        } else {
            let parts = world.parts.iter_mut().filter(|(id, _)| id.topic == topic);
            parts.for_each(|(_, part)| part.size = part.size.min(10 * MB));
        }
        self.changed(true)
    }

    fn restore_retention(&self, topic: &str) -> Result<()> {
        self.world.borrow_mut().lowered.remove(topic);
        self.changed(())
    }
}

/// A migration under way.
pub struct Run {
    pub fake: Fake,
    settings: Settings,
    state: String,
    due_ms: u64,
    pub steps: u32,
    pub ending: Option<Box<Ending>>,
}

impl Run {
    /// Checks a plan that sends each partition of these topics to the given replicas.
    pub fn new(world: World, topics: &[(&str, &[BrokerId])], settings: Value) -> Result<Self> {
        let entries = world.parts.keys().filter_map(|id| {
            let (_, replicas) = topics.iter().find(|(topic, _)| *topic == id.topic)?;
            Some(json!({ "topic": id.topic, "partition": id.partition, "replicas": replicas }))
        });
        let plan = json!({ "version": 1, "partitions": entries.collect::<Vec<_>>() });
        Self::of_plan(world, &plan, settings)
    }

    pub fn of_plan(world: World, plan: &Value, settings: Value) -> Result<Self> {
        let settings = Settings::new(&kastellan_sdk::parse_settings(&settings.to_string())?)?;
        let fake = Fake { world: RefCell::new(world), ..Fake::default() };
        let plan = crate::plan::from_bytes(plan.to_string().as_bytes())?;
        let state = crate::check::check(&fake, &fake.context(), &settings, &plan)?;
        Ok(Self { fake, settings, due_ms: state.due_ms, state: state.encode()?, steps: 0, ending: None })
    }

    pub fn world(&mut self) -> &mut World {
        self.fake.world.get_mut()
    }

    /// Changes the world, and wakes the run as the host would.
    pub fn event(&mut self, change: impl FnOnce(&mut World)) {
        change(self.world());
        self.due_ms = 0;
    }

    /// Goes on for this long, or until the run ends.
    pub fn pass(&mut self, secs: u64) {
        let until_ms = self.fake.now_ms() + secs * 1000;
        while self.ending.is_none() && self.fake.now_ms() < until_ms {
            if self.fake.now_ms() >= self.due_ms {
                self.step();
            }
            self.world().tick();
        }
    }

    pub fn finish(&mut self) -> &Ending {
        self.pass(100_000);
        self.ending.as_ref().expect("the run never ended")
    }

    fn step(&mut self) {
        self.steps += 1;
        match crate::step::step(
            &self.fake,
            &self.fake.context(),
            &self.settings,
            State::decode(&self.state).unwrap(),
        ) {
            Ok(Next::Again { delay_ms, state }) => {
                (self.state, self.due_ms) = (state.encode().unwrap(), self.fake.now_ms() + delay_ms);
            }
            Ok(Next::End(ending)) => self.ending = Some(ending),
            Err(error) if error.is_temporary() => self.due_ms = self.fake.now_ms() + 3_000,
            Err(error) => panic!("{error}"),
        }
    }
}
