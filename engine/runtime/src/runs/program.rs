//! The policy that a run is at, in the version that it pins, with its settings and state.

use std::collections::BTreeMap;
use std::sync::Arc;

use kastellan_catalog::Entry;
use kastellan_records::{FailureKind, Journal, Key, Part, RunError, RunId, StoreResult, Write};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::ActiveRun;
use crate::Runner;

#[derive(Clone)]
pub(crate) struct Program {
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

impl Runner {
    /// The inner error ends the run.
    pub(crate) async fn program(&self, run: &ActiveRun) -> StoreResult<Result<Program, RunError>> {
        if let Some(program) = &run.memory().program {
            return Ok(Ok(program.clone()));
        }
        let status = run.status();
        let (digest, part) = match &status.stage {
            Some(stage) => (&stage.digest, Part::StageSettings),
            None => (&run.spec.digest, Part::Settings),
        };
        let entry = match self.parts.catalog.cached(digest) {
            Some(entry) => Ok(entry),
            None => match self.journal.value(&Key::Component(digest.clone())).await? {
                Some(component) => {
                    self.parts.catalog.load(component).await.map_err(|error| error.to_string())
                }
                None => Err("it is missing from the store".to_owned()),
            },
        };
        let entry = match entry {
            Ok(entry) => entry,
            Err(cause) => {
                let message = format!("the policy that the run pins ({digest}) cannot be loaded: {cause}");
                return Ok(Err(RunError { kind: FailureKind::PolicyError, message }));
            }
        };
        let program = Program {
            entry,
            settings: read_part(&*self.journal, run.id, part).await?.unwrap_or_default(),
            state: if status.steps == 0 {
                None
            } else {
                self.journal.value(&Key::Part(run.id, Part::State)).await?
            },
        };
        run.memory().program = Some(program.clone());
        Ok(Ok(program))
    }

    /// Stores a component for as long as a run may need it, so that an upgrade never swaps it in mid-run.
    pub(crate) async fn keep_component(&self, entry: &Entry) -> StoreResult<()> {
        if !self.stored_components.lock().contains(&entry.digest) {
            let write = Write::Value(Key::Component(entry.digest.clone()), Some(entry.component.clone()));
            self.journal.commit(vec![write]).await?;
            self.stored_components.lock().insert(entry.digest.clone());
        }
        Ok(())
    }
}
