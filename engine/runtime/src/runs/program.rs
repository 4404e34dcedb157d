//! The policy that a run is at, in the version that it pins, with its settings and state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kastellan_catalog::Entry;
use kastellan_records::{FailureKind, Journal, Key, Part, RunError, RunId, StoreResult, Write};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::sync::Mutex;

use super::ActiveRun;
use crate::Runner;

#[derive(Clone)]
pub(super) struct Program {
    pub entry: Arc<Entry>,
    /// By top-level key, unparsed, so that a step can leave out a large one at no cost.
    pub settings: Arc<BTreeMap<String, Box<RawValue>>>,
    pub state: Option<Arc<[u8]>>,
}

/// The write that stores `value` as a part of a run.
pub(crate) fn json_part(run: RunId, part: Part, value: &impl Serialize) -> Write {
    Write::Value(Key::Part(run, part), serde_json::to_vec(value).ok().map(Arc::from))
}

pub(crate) async fn read_part<T: DeserializeOwned>(
    journal: &dyn Journal,
    run: RunId,
    part: Part,
) -> StoreResult<Option<T>> {
    let bytes = journal.value(&Key::Part(run, part)).await?;
    Ok(bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
}

/// The digests of the components that the store has.
pub(crate) struct Components(Mutex<BTreeSet<String>>);

impl Components {
    pub fn new(stored: BTreeSet<String>) -> Self {
        Self(Mutex::new(stored))
    }

    /// Stores components for as long as a run may need them, so that an upgrade never swaps one in mid-run.
    pub(super) async fn keep(
        &self,
        journal: &dyn Journal,
        mut all: Vec<(String, Arc<[u8]>)>,
    ) -> StoreResult<()> {
        // Held through the commit, or runs that start together would each write them all.
        let mut stored = self.0.lock().await;
        all.retain(|(digest, _)| !stored.contains(digest));
        if !all.is_empty() {
            let writes =
                all.iter().cloned().map(|(digest, it)| Write::Value(Key::Component(digest), Some(it)));
            journal.commit(writes.collect()).await?;
            stored.extend(all.into_iter().map(|(digest, _)| digest));
        }
        Ok(())
    }
}

/// The version with this digest, from memory or from the store. The inner error says why there is none.
pub(super) async fn pinned(runner: &Runner, digest: &str) -> StoreResult<Result<Arc<Entry>, String>> {
    let catalog = &runner.parts.catalog;
    if let Some(entry) = catalog.cached(digest) {
        return Ok(Ok(entry));
    }
    Ok(match runner.journal.value(&Key::Component(digest.to_owned())).await? {
        Some(component) => catalog.load(component).await.map_err(|error| error.to_string()),
        None => Err("it is missing from the store".to_owned()),
    })
}

/// The inner error ends the run.
pub(super) async fn program(runner: &Runner, run: &ActiveRun) -> StoreResult<Result<Program, RunError>> {
    if let Some(program) = run.program.get() {
        return Ok(Ok(program));
    }
    let (status, journal) = (run.status(), &*runner.journal);
    let (digest, part) = match &status.stage {
        Some(stage) => (&stage.digest, Part::StageSettings),
        None => (&run.spec.digest, Part::Settings),
    };
    let entry = match pinned(runner, digest).await? {
        Ok(entry) => entry,
        Err(cause) => {
            let message = format!("the policy that the run pins ({digest}) cannot be loaded: {cause}");
            return Ok(Err(RunError { kind: FailureKind::PolicyError, message }));
        }
    };
    let program = Program {
        entry,
        settings: read_part(journal, run.id, part).await?.unwrap_or_default(),
        state: if status.steps == 0 { None } else { journal.value(&Key::Part(run.id, Part::State)).await? },
    };
    run.program.set(program.clone());
    Ok(Ok(program))
}
