//! A journal in memory, for dry runs and simulations.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{
    Action, Event, Finding, FindingChange, FindingKey, FindingRecord, Journal, Key, Lease, LiveRun, Move,
    Recovered, Run, RunId, Setting, StoreError, StoreResult, Write,
};

#[derive(Default)]
pub struct MemoryJournal {
    /// Answers for values that were never written here.
    beneath: Option<Arc<dyn Journal>>,
    tables: Mutex<Tables>,
}

#[derive(Default)]
struct Tables {
    runs: BTreeMap<RunId, Run>,
    values: HashMap<Key, Option<Arc<[u8]>>>,
    actions: BTreeMap<(RunId, u64), Action>,
    moves: BTreeMap<(RunId, u64), Move>,
    events: BTreeMap<(RunId, u64), Event>,
    leases: BTreeMap<(String, Setting), Lease>,
    findings: BTreeMap<(String, FindingKey), FindingRecord>,
    instance: Option<String>,
    rest: Recovered,
}

fn of_run<T>(table: &BTreeMap<(RunId, u64), T>, run: RunId) -> impl DoubleEndedIterator<Item = &T> {
    table.range((run, 0)..=(run, u64::MAX)).map(|(_, row)| row)
}

impl MemoryJournal {
    /// Reads the values of `beneath` until they are overwritten, and never writes to it.
    pub fn over(beneath: Arc<dyn Journal>) -> Self {
        Self { beneath: Some(beneath), tables: Mutex::default() }
    }

    pub fn run(&self, id: RunId) -> Option<Run> {
        self.tables.lock().runs.get(&id).cloned()
    }

    pub fn actions(&self, run: RunId, keep: impl Fn(&Action) -> bool) -> Vec<Action> {
        of_run(&self.tables.lock().actions, run).filter(|action| keep(action)).cloned().collect()
    }

    pub fn moves(&self, run: RunId) -> Vec<Move> {
        of_run(&self.tables.lock().moves, run).cloned().collect()
    }

    pub fn events(&self, run: RunId) -> Vec<Event> {
        of_run(&self.tables.lock().events, run).cloned().collect()
    }

    /// Those written here.
    pub fn files(&self, run: RunId) -> BTreeMap<String, Arc<[u8]>> {
        let file = |(key, value): (&Key, &Option<Arc<[u8]>>)| match key {
            Key::File(owner, name) if *owner == run => Some((name.clone(), value.clone()?)),
            _ => None,
        };
        self.tables.lock().values.iter().filter_map(file).collect()
    }

    pub fn open_findings(&self) -> Vec<Finding> {
        self.tables.lock().findings.values().filter_map(|record| record.shown(None)).collect()
    }
}

impl Tables {
    fn change_findings(&mut self, change: &FindingChange) {
        let take =
            |(cluster, key): (&str, &FindingKey)| self.findings.remove(&(cluster.to_owned(), key.clone()));
        let changed = change.apply(change.reads().into_iter().filter_map(take).collect());
        let open = changed.records.into_iter().filter(|record| record.resolved_at.is_none());
        self.findings.extend(open.map(|record| ((record.cluster.clone(), record.key.clone()), record)));
    }

    /// So that a commit which fails has changed nothing.
    fn refuse_duplicates(&self, writes: &[Write]) -> StoreResult<()> {
        let mut created: Vec<&Run> = Vec::new();
        for write in writes {
            let Write::CreateRun(run) = write else { continue };
            if self.runs.values().chain(created.iter().copied()).any(|known| known.is_duplicate_of(run)) {
                return Err(StoreError::Duplicate);
            }
            created.push(run);
        }
        Ok(())
    }

    fn apply(&mut self, write: Write) {
        match write {
            Write::CreateRun(run) => drop(self.runs.insert(run.id, run)),
            Write::Status(id, status) => {
                if let Some(run) = self.runs.get_mut(&id) {
                    run.status = *status;
                }
            }
            Write::Value(key, value) => drop(self.values.insert(key, value)),
            Write::Actions(run, rows) => {
                self.actions.extend(rows.into_iter().map(|row| ((run, row.seq), row)))
            }
            Write::Moves(run, rows) => self.moves.extend(rows.into_iter().map(|row| ((run, row.seq), row))),
            Write::Events(run, rows) => self.events.extend(rows.into_iter().map(|row| ((run, row.seq), row))),
            Write::Lease { cluster, lease } => {
                drop(self.leases.insert((cluster, lease.setting.clone()), lease))
            }
            Write::DropLease { cluster, setting } => drop(self.leases.remove(&(cluster, setting))),
            Write::Findings(change) => self.change_findings(&change),
            Write::Cluster(name, record) => drop(self.rest.clusters.insert(name, *record)),
            Write::Slot { job, schedule, until } => drop(self.rest.slots.insert(job, (schedule, until))),
            Write::Instance(id) => self.instance = Some(id),
            Write::Notice { .. } | Write::AcceptRestore => {}
        }
    }
}

#[async_trait]
impl Journal for MemoryJournal {
    async fn commit(&self, writes: Vec<Write>) -> StoreResult<()> {
        let mut tables = self.tables.lock();
        tables.refuse_duplicates(&writes)?;
        writes.into_iter().for_each(|write| tables.apply(write));
        Ok(())
    }

    async fn value(&self, key: &Key) -> StoreResult<Option<Arc<[u8]>>> {
        let own = self.tables.lock().values.get(key).cloned();
        match (own, &self.beneath) {
            (None, Some(beneath)) => beneath.value(key).await,
            (own, _) => Ok(own.flatten()),
        }
    }

    async fn job_bytes(&self, job: &str) -> StoreResult<u64> {
        let size = |(key, value): (&Key, &Option<Arc<[u8]>>)| match (key, value) {
            (Key::Job(owner, key), Some(value)) if owner == job => (key.len() + value.len()) as u64,
            _ => 0,
        };
        Ok(self.tables.lock().values.iter().map(size).sum())
    }

    async fn policy_findings(&self, cluster: &str, policy: &str) -> StoreResult<Vec<FindingRecord>> {
        let is_asked = |it: &&FindingRecord| it.cluster == cluster && it.policies().contains(policy);
        Ok(self.tables.lock().findings.values().filter(is_asked).cloned().collect())
    }

    async fn recover(&self) -> StoreResult<Recovered> {
        let tables = self.tables.lock();
        let live = |run: &Run| LiveRun {
            run: run.clone(),
            last_action: of_run(&tables.actions, run.id).next_back().map_or(0, |action| action.seq),
            last_event: of_run(&tables.events, run.id).next_back().map_or(0, |event| event.seq),
            pending_actions: of_run(&tables.actions, run.id)
                .filter(|action| !action.outcome.is_settled())
                .cloned()
                .collect(),
            moves_in_flight: of_run(&tables.moves, run.id)
                .filter(|it| it.state.in_flight())
                .cloned()
                .collect(),
        };
        let leased = |run: &Run| tables.leases.values().any(|lease| lease.run == Some(run.id));
        let component = |(key, value): (&Key, &Option<Arc<[u8]>>)| match (key, value) {
            (Key::Component(digest), Some(_)) => Some(digest.clone()),
            _ => None,
        };
        Ok(Recovered {
            instance: tables.instance.clone().unwrap_or_else(|| format!("memory-{:p}", self)),
            last_run: tables.runs.keys().next_back().map_or(0, |id| id.0),
            runs: tables
                .runs
                .values()
                .filter(|run| !run.status.state.is_final() || leased(run))
                .map(live)
                .collect(),
            leases: tables
                .leases
                .iter()
                .map(|((cluster, _), lease)| (cluster.clone(), lease.clone()))
                .collect(),
            components: tables.values.iter().filter_map(component).collect(),
            ..tables.rest.clone()
        })
    }
}
