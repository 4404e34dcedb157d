//! Seeded schedules of faults. `KASTELLAN_SEEDS=FIRST..END` chooses them.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;
use kastellan_model::host::RateBounds;
use kastellan_model::{BrokerId, Cluster, Ledger, LedgerRecord, Scope};
use kastellan_records::{RunId, RunState};
use serde_json::{Value, json};

use super::rig::Break;
use super::world::*;
use crate::{LeaseChoice, RunRequest, leases, runs};

/// A fault, and what ends it.
fn fault(rng: &mut Rng) -> (Value, Option<Value>) {
    let broker = rng.i32(1..=4);
    let (topic, partition, target) = PLAN[rng.usize(..PLAN.len())];
    let of_broker = |event: &str| json!({"event": event, "broker": broker});
    let of_replica =
        |event: &str| json!({"event": event, "topic": topic, "partition": partition, "broker": target[1]});
    let stall = json!({"event": "broker-slows", "broker": broker, "produce_latency_ms": 500, "copy_bytes_per_sec": 0});
    match rng.u8(..12) {
        0..3 => (of_broker("broker-dies"), Some(of_broker("broker-returns"))),
        3..5 => (stall, Some(of_broker("broker-recovers"))),
        5..7 => (of_replica("replica-lags"), Some(of_replica("replica-catches-up"))),
        7..9 => (json!({"event": "cluster-unreachable"}), Some(json!({"event": "cluster-reachable"}))),
        9..11 => (json!({"event": "move-cancelled", "topic": topic, "partition": partition}), None),
        _ => (json!({"event": "topic-deleted", "topic": "b"}), None),
    }
}

/// Broker 2 has a second directory, and nothing in it.
fn cluster() -> Value {
    let mut cluster = small_cluster();
    let dir = |path| json!({"path": path, "total_bytes": 1_000 * MB});
    cluster["brokers"][1]["log_dirs"] = json!([dir("/old"), dir("/new")]);
    for (topic, partition) in [(0, 0), (0, 1), (1, 1)] {
        cluster["topics"][topic]["partitions"][partition]["logs"] = json!([{"broker": 2, "dir": "/old"}]);
    }
    cluster
}

/// Half the time it also moves two replicas between directories, one of them with its partition.
fn any_migration(rng: &mut Rng) -> RunRequest {
    let mut request = migration();
    request.settings["max_moves_per_broker"] = json!(rng.u8(1..=3));
    if rng.bool() {
        for at in [0, 3] {
            request.settings["plan"]["partitions"][at]["log_dirs"] = json!(["any", "/new"]);
        }
    }
    request
}

fn plan_breaks(world: &World, rng: &mut Rng) {
    let mut breaks = world.rig.breaks.lock();
    let kinds = [Break::Crash, Break::Lost, Break::Unanswered];
    let first = breaks.calls + 1;
    breaks.planned = (0..rng.u8(..6)).map(|_| (first + rng.u64(..300), kinds[rng.usize(..3)])).collect();
    breaks.throttled = true;
}

struct Schedule {
    rng: Rng,
    request: RunRequest,
    world: World,
    run: RunId,
    /// The machines that were given up for lost, and are not.
    former: Vec<World>,
    /// The length of the journal at its last backup.
    backup: usize,
    remedies: Vec<Value>,
    /// What a lost machine has leased is known only while the ledger is there.
    ledger_was_deleted: bool,
}

impl Schedule {
    async fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (world, request) = (World::new(cluster()).await, any_migration(&mut rng));
        let run = world.submit(request.clone()).await;
        plan_breaks(&world, &mut rng);
        let (backup, former, remedies) = (world.rig.commits.lock().len(), Vec::new(), Vec::new());
        Self { rng, request, world, run, former, backup, remedies, ledger_was_deleted: false }
    }

    /// Some events do not apply, such as the death of a broker that is dead.
    fn apply(&self, event: Value) {
        drop(self.world.rig.sim.apply(&serde_json::from_value(event).unwrap()));
    }

    async fn turn(&mut self, turn: u8) {
        let Self { rng, world, .. } = self;
        world.pass(Duration::from_millis(rng.u64(..6_000))).await;
        world.rig.check_copies().await;
        let active = world.runner.runs.get(self.run).filter(|it| !it.status().state.is_final());
        match (rng.u8(..22), active) {
            (0, Some(active)) => drop(runs::cancel(&world.runner, &active, "ops").await),
            (1, Some(active)) => drop(runs::pause(&world.runner, &active, "ops").await),
            (2..5, _) => self.remedies.pop().into_iter().for_each(|remedy| self.apply(remedy)),
            (5, _) => world.rename(&format!("name-{turn}")),
            (6, _) if self.former.is_empty() => {
                world.delete_ledger().await;
                self.ledger_was_deleted = true;
            }
            (7, _) => {
                let stored = world.freeze(Some("test")).await;
                world.rig.breaks.lock().frozen |= stored;
            }
            (8, Some(active)) => {
                let bounds =
                    RateBounds { min_bytes_per_sec: None, max_bytes_per_sec: Some(rng.u64(2..9) * MB) };
                if let Ok(reason) = runs::bound_rates(&world.runner, &active, bounds, "ops").await {
                    let _ = runs::apply_bounds(&world.runner, &active, &reason).await;
                }
            }
            (9, _) if !self.ledger_was_deleted => self.succeed_machine(false).await,
            (10, _) if !self.ledger_was_deleted => self.succeed_machine(true).await,
            (11..14, _) if !self.former.is_empty() => {
                self.former.last_mut().unwrap().pass(secs(rng.u64(..5))).await
            }
            _ => {
                let (event, remedy) = fault(rng);
                self.apply(event);
                self.remedies.extend(remedy);
            }
        }
        if self.rng.u8(..3) == 0 {
            self.backup = self.world.rig.commits.lock().len();
        }
    }

    /// A new machine takes over, from a backup or with an empty store, and the operator insists until it has.
    async fn succeed_machine(&mut self, from_backup: bool) {
        let next = match from_backup {
            true => self.world.restored(self.backup).await,
            false => self.world.other_machine().await,
        };
        if !from_backup {
            self.run = next.submit(self.request.clone()).await;
            runs::pause(&next.runner, &next.active(self.run), "ops").await.unwrap();
        }
        plan_breaks(&next, &mut self.rng);
        self.backup = next.rig.commits.lock().len();
        let former = std::mem::replace(&mut self.world, next);
        former.rig.breaks.lock().planned.clear();
        self.former.push(former);
        for attempt in 0.. {
            let (runner, cluster) = (&self.world.runner, self.world.cluster());
            let choice = LeaseChoice { take_over: true, ..LeaseChoice::default() };
            let outcome = match from_backup {
                true => leases::accept_restore(runner, &cluster).await,
                false => leases::release_chosen(runner, &cluster, choice).await.map(drop),
            };
            let Err(error) = outcome else { break };
            assert!(attempt < 30, "{error}");
            self.remedies.pop().into_iter().for_each(|remedy| self.apply(remedy));
            self.world.pass(secs(1)).await;
        }
        self.resume().await;
    }

    async fn resume(&mut self) {
        let world = &mut self.world;
        while world.status(self.run).paused.is_some() && !world.status(self.run).state.is_final() {
            let _ = runs::resume(&world.runner, &world.active(self.run), "ops").await;
            world.pass(secs(1)).await;
        }
    }

    /// Ends every fault, the freeze and the pause.
    async fn mend(&mut self) {
        std::mem::take(&mut self.remedies).into_iter().for_each(|remedy| self.apply(remedy));
        let world = &mut self.world;
        world.rig.breaks.lock().frozen = false;
        while crate::gate::freeze(&world.runner, &world.cluster()).is_some() || world.cluster().id().is_none()
        {
            // As the engine does for each name of its config.
            let _ = crate::clusters::identify(&world.runner, &world.cluster()).await;
            world.freeze(None).await;
            world.pass(secs(1)).await;
        }
        self.resume().await;
    }
}

/// Whether the run succeeded.
async fn play(seed: u64) -> bool {
    let mut schedule = Schedule::new(seed).await;
    let (overrides, original) = (schedule.world.overrides().await, schedule.world.replicas().await);
    for turn in 0..schedule.rng.u8(1..10) {
        schedule.turn(turn).await;
    }
    schedule.world.pass(secs([1, 20, 120][schedule.rng.usize(..3)])).await;
    schedule.mend().await;

    let Schedule { mut world, run, mut former, request, .. } = schedule;
    let ended = world.pass_until(secs(30 * 86_400), |world| world.status(run).state.is_final()).await;
    assert!(ended, "{:?}\n{}", world.status(run), world.log(run));
    let succeeded = world.status(run).state == RunState::Succeeded;
    for machine in &mut former {
        machine.pass(secs(1)).await;
        crate::clusters::identify(&machine.runner, &machine.cluster()).await.unwrap();
        for run in machine.runner.runs.all() {
            let _ = runs::cancel(&machine.runner, &run, "ops").await;
        }
        machine.pass(secs(120)).await;
    }
    // A restore that is tried again ousts the name of its first try, which nobody will come back to read.
    let names: Vec<_> = former.iter().chain([&world]).map(|it| it.runner.identity.instance()).collect();
    for LedgerRecord { key, .. } in world.rig.ledger.read().await.unwrap() {
        if key.strip_prefix("ousted/").is_some_and(|name| names.iter().all(|it| it != name)) {
            world.rig.ledger.write(&[(key, None)]).await.unwrap();
        }
    }
    world.assert_clean(&overrides, &world.log(run)).await;
    for machine in &mut former {
        machine.assert_clean(&overrides, "a former machine").await;
    }
    for (id, replicas) in world.replicas().await {
        // Kafka's cancel loses the order, which only the machine that started the move knows.
        let is_original = match former.is_empty() {
            true => replicas == original[&id],
            false => BTreeSet::from_iter(&replicas) == BTreeSet::from_iter(&original[&id]),
        };
        let allowed = replicas == planned()[&id] || (!succeeded && is_original);
        assert!(allowed, "{id} is on {replicas:?}\n{}", world.log(run));
    }
    if succeeded && request.settings["plan"]["partitions"][0].get("log_dirs").is_some() {
        let storage = world.rig.sim.storage(Scope::All).await.unwrap();
        assert_eq!(storage.dir_of(&id("a", 0), BrokerId(2), false), Some("/new"), "{}", world.log(run));
    }
    succeeded
}

#[tokio::test]
async fn whatever_happens_the_run_ends_clean_with_each_partition_old_or_new() {
    let seeds = std::env::var("KASTELLAN_SEEDS").unwrap_or_else(|_| "0..100".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let (mut outcomes, mut broken) = ([0, 0], Vec::new());
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        match AssertUnwindSafe(play(seed)).catch_unwind().await {
            Ok(succeeded) => outcomes[usize::from(succeeded)] += 1,
            Err(_) => {
                eprintln!("That was seed {seed}.");
                broken.push(seed);
            }
        }
    }
    println!("{} runs succeeded, and {} failed or were cancelled", outcomes[1], outcomes[0]);
    assert!(broken.is_empty(), "seeds {broken:?}");
    assert!(outcomes[0] + outcomes[1] < 100 || outcomes[1] > outcomes[0], "faults should seldom fail a run");
}
