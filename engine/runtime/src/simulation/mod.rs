//! Runs any policy, unchanged, on a simulated cluster and a virtual clock that skips to the next event.

mod operator;
mod summary;
mod traffic;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kastellan_catalog::Catalog;
use kastellan_config::{ClusterConfig, ClusterSource, EngineConfig, HookConfig};
use kastellan_model::hooks::{CallState, HookReply};
use kastellan_model::policy::Limits;
use kastellan_model::{Clock, Guardrails, Metrics, SystemClock, Timestamp, VirtualClock};
use kastellan_records::{
    Action, ActionOutcome, ClusterRecord, FailureKind, Journal, Key, MemoryJournal, Part, Phase, Run,
    RunError, RunId, RunSpec, RunStatus, Write,
};
use kastellan_sim::{Event, Sim, Snapshot};

use self::summary::Before;
use crate::runner::Polling;
use crate::runs::{self, ActiveRun, read_part};
use crate::{
    Connection, Connector, EngineError, EngineResult, FakeHooks, HookReader, Parts, Preview, Reader,
    RunRequest, RunView, Runner, SavedStep, changes, later,
};

/// A run that goes on beyond either is taken never to end.
const MOST_STEPS: u64 = 500_000;
const LONGEST: Duration = Duration::from_secs(366 * 86_400);

pub struct Setup {
    pub cluster: String,
    pub start: Timestamp,
    pub guardrails: Guardrails,
    pub limits: Limits,
    /// The live cluster that the snapshot is of, for what a snapshot cannot hold. It is only read.
    pub origin: Option<Reader>,
    pub hooks: BTreeMap<String, HookConfig>,
    /// By hook. One that changes something and has none here succeeds.
    pub hook_replies: BTreeMap<String, HookReply>,
    /// Answers the other read-only hooks.
    pub hook_reader: Option<Arc<dyn HookReader>>,
}

impl Default for Setup {
    fn default() -> Self {
        let (guardrails, limits, origin, hooks, hook_replies, hook_reader) = Default::default();
        let (cluster, start) = ("default".to_owned(), SystemClock.now());
        Self { cluster, start, guardrails, limits, origin, hooks, hook_replies, hook_reader }
    }
}

/// The same connection for any config.
impl Connector for Connection {
    fn connect(&self, _: &str, _: &ClusterConfig) -> Result<Connection, String> {
        Ok(self.clone())
    }
}

pub struct Simulation {
    sim: Arc<Sim>,
    clock: Arc<VirtualClock>,
    metrics: Arc<dyn Metrics>,
    journal: Arc<MemoryJournal>,
    runner: Arc<Runner>,
    start: Timestamp,
    events: BTreeMap<Timestamp, Vec<Event>>,
}

impl Simulation {
    pub async fn new(snapshot: Snapshot, catalog: Arc<Catalog>, setup: Setup) -> EngineResult<Self> {
        Self::over(MemoryJournal::default(), snapshot, catalog, setup, Polling::NONE).await
    }

    /// Holds a copy of a stored run as it stands, free to go on at once and with no approval.
    pub(crate) async fn forked(
        snapshot: Snapshot,
        parent: &Runner,
        run: &ActiveRun,
        setup: Setup,
    ) -> EngineResult<Self> {
        let journal = MemoryJournal::over(parent.journal.clone());
        let spec = RunSpec {
            needs_approval: false,
            approved_in_advance: true,
            dry_run: true,
            ..(*run.spec).clone()
        };
        let mut status = RunStatus {
            phase: if run.spec.dry_run { Phase::Queued } else { Phase::Working },
            paused: None,
            next_step_at: None,
            approval: Default::default(),
            ..(*run.status()).clone()
        };
        // The copy cannot follow a real hook, and takes it to have done its work.
        for call in status.calls.values_mut().filter(|call| call.is_under_way()) {
            (call.state, call.ended_at) = (CallState::Succeeded, Some(setup.start));
            call.restart.iter_mut().for_each(|restart| restart.reported = true);
        }
        // Renumbered, since the copy numbers its own moves from 1.
        let moves = (run.flights.all().into_iter())
            .map(|known| kastellan_records::Move { seq: u64::MAX - known.seq, ..known })
            .collect();
        journal
            .commit(vec![
                Write::CreateRun(Run { id: run.id, spec: Arc::new(spec), status }),
                Write::Moves(run.id, moves),
            ])
            .await?;
        Self::over(journal, snapshot, parent.parts.catalog.clone(), setup, Polling::ALONE).await
    }

    async fn over(
        journal: MemoryJournal,
        snapshot: Snapshot,
        catalog: Arc<Catalog>,
        setup: Setup,
        polling: Polling,
    ) -> EngineResult<Self> {
        let (journal, clock) = (Arc::new(journal), Arc::new(VirtualClock::new(setup.start)));
        let record = ClusterRecord { marks: snapshot.marks.clone(), ..ClusterRecord::default() };
        journal.commit(vec![Write::Cluster(setup.cluster.clone(), Box::new(record))]).await?;
        let cluster = ClusterConfig {
            regions: snapshot.regions.clone(),
            capacities: snapshot.capacities.clone(),
            guardrails: setup.guardrails,
            ..ClusterConfig::new(ClusterSource::Snapshot(Default::default()))
        };
        let sim = Sim::new(snapshot, clock.clone());
        let sim = Arc::new(match &setup.origin {
            Some(origin) => sim.with_origin(origin.cluster.clone()),
            None => sim.assuming_offsets(),
        });
        let metrics = setup.origin.map_or_else(|| sim.clone() as _, |origin| origin.metrics);
        let hooks = Arc::new(FakeHooks::new(sim.clone(), setup.hook_reader, setup.hook_replies));
        let connector =
            Arc::new(Connection { cluster: sim.clone(), ledger: None, hooks, metrics: metrics.clone() });
        let config = EngineConfig {
            clusters: [(setup.cluster, cluster)].into(),
            hooks: setup.hooks,
            limits: setup.limits,
            ..Default::default()
        };
        let parts = Parts { catalog, connector, clock: clock.clone(), holder: String::new() };
        let runner = Runner::open(parts, journal.clone(), config, polling).await?;
        Ok(Self { sim, metrics, clock, journal, runner, start: setup.start, events: BTreeMap::new() })
    }

    pub fn cluster(&self) -> &Arc<Sim> {
        &self.sim
    }

    /// Has the runs' actions, moves, files and findings.
    pub fn journal(&self) -> &MemoryJournal {
        &self.journal
    }

    /// Counted from the start.
    pub fn schedule(&mut self, after: Duration, event: Event) {
        self.events.entry(later(self.start, after)).or_default().push(event);
    }

    /// Creates a run, which does nothing until it is played. It needs no approval.
    pub async fn submit(&self, request: RunRequest) -> EngineResult<RunId> {
        let request = RunRequest { cluster: None, approval: Default::default(), ..request };
        let mut checked = runs::check(&self.runner, request).await?;
        checked.spec.approved_in_advance = true;
        Ok(runs::create(&self.runner, checked, Vec::new()).await?.id)
    }

    /// Makes a new run begin where another left off. Its settings are the request's.
    pub async fn restore(&self, id: RunId, saved: SavedStep) -> EngineResult<()> {
        let run = self.active(id)?;
        let steps = u64::from(saved.state.is_some());
        let mut writes = vec![Write::Value(Key::Part(id, Part::State), saved.state.map(Arc::from))];
        writes.extend(
            saved.files.into_iter().map(|(name, data)| Write::Value(Key::File(id, name), Some(data.into()))),
        );
        let job_value = |(name, data): (String, Vec<u8>)| {
            Write::Value(Key::Job(run.spec.storage_owner(), name), Some(data.into()))
        };
        writes.extend(saved.job_values.into_iter().map(job_value));
        Ok(run.update(&self.runner, writes, |status| status.steps = steps).await?)
    }

    /// Plays a request to its end, and sums up what it would do.
    pub async fn dry_run(&mut self, request: RunRequest) -> EngineResult<RunView> {
        let id = self.submit(RunRequest { dry_run: true, ..request }).await?;
        self.preview(id, &|| false).await
    }

    /// Plays a run to its end. Its view has all of its actions and its whole log.
    pub async fn play(&mut self, id: RunId) -> EngineResult<RunView> {
        self.play_until(id, &|| false).await?;
        self.view(id, |_| true).await
    }

    pub(crate) async fn preview(
        &mut self,
        id: RunId,
        stop: &(dyn Fn() -> bool + Sync),
    ) -> EngineResult<RunView> {
        let before = Before::read(&self.sim, self.metrics.clone(), self.start).await?;
        let windows = self.active(id)?.spec.windows.clone();
        self.play_until(id, stop).await?;
        let mut view =
            self.view(id, |action| changes::read(action).is_none_or(|it| it.is_previewed())).await?;
        for (seq, action) in (1..).zip(&mut view.actions) {
            action.seq = seq;
            if action.outcome == ActionOutcome::Applied {
                action.outcome = ActionOutcome::Simulated;
            }
        }
        let (began, end) = (view.summary.started_at.unwrap_or(self.start).max(self.start), self.clock.now());
        let duration = crate::since(began, end);
        let preview = before.compare(&self.sim, &view.actions, &self.journal.moves(id), duration).await?;
        let waits_for_window =
            !windows.is_open(began) || windows.closes_at(began).is_some_and(|closes| closes < end);
        view.preview = Some(Preview { throttle_bounds: view.throttle_bounds, waits_for_window, ..preview });
        Ok(view)
    }

    fn active(&self, id: RunId) -> EngineResult<Arc<ActiveRun>> {
        self.runner
            .runs
            .get(id)
            .ok_or_else(|| EngineError::NotFound(format!("there is no unfinished run {id}")))
    }

    /// Applies the events and does the work that is due now, and says when more will be.
    async fn tick(&mut self) -> EngineResult<Option<Timestamp>> {
        let now = self.clock.now();
        while let Some(due) = self.events.first_entry().filter(|due| *due.key() <= now) {
            due.remove().iter().try_for_each(|event| self.sim.apply(event)).map_err(EngineError::Invalid)?;
        }
        Ok(self.runner.tick().await.into_iter().chain(self.events.keys().next().copied()).min())
    }

    async fn play_until(&mut self, id: RunId, stop: &(dyn Fn() -> bool + Sync)) -> EngineResult<()> {
        let run = self.active(id)?;
        if run.spec.dry_run && run.phase() == Phase::Queued {
            // The cluster is a copy already, so the dry run works on it.
            self.clock.set(run.spec.start_at.unwrap_or(self.start).max(self.clock.now()));
            let begin =
                |it: &mut RunStatus| (it.phase, it.started_at) = (Phase::Working, Some(self.clock.now()));
            run.update(&self.runner, Vec::new(), begin).await?;
        }
        let horizon = later(run.spec.start_at.unwrap_or(self.start).max(self.clock.now()), LONGEST);
        for ticks in 0..MOST_STEPS * 2 {
            let (now, next) = (self.clock.now(), self.tick().await?);
            if run.status().state.is_final() || stop() {
                return Ok(());
            }
            match next.filter(|&next| next <= horizon && ticks != MOST_STEPS) {
                Some(next) => self.clock.set(next.max(now)),
                None if run.is_ending() => break,
                None => {
                    let waiting =
                        run.status().reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
                    let message =
                        format!("it had not ended after a simulated year or {MOST_STEPS} steps{waiting}");
                    runs::fail(
                        &self.runner,
                        &run,
                        RunError { kind: FailureKind::Limit, message },
                        Vec::new(),
                    )
                    .await?;
                    runs::cancel(&self.runner, &run, "the simulation").await?;
                }
            }
            // Nothing in a simulation waits, and other tasks need the thread too.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    async fn view(&self, id: RunId, keep: impl Fn(&Action) -> bool) -> EngineResult<RunView> {
        let run =
            self.journal.run(id).ok_or_else(|| EngineError::NotFound(format!("there is no run {id}")))?;
        let actions = self.journal.actions(id, keep);
        Ok(RunView {
            settings: read_part(&*self.journal, id, Part::Settings).await?.unwrap_or_default(),
            report: read_part(&*self.journal, id, Part::Report).await?.unwrap_or_default(),
            action_count: actions.len() as u64,
            actions,
            log: self.journal.events(id),
            ..RunView::bare(&run)
        })
    }
}
