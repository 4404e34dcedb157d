//! Runs as they are shown. The store has the pages of runs, actions, events, moves and findings.

use std::sync::Arc;

use kastellan_records::{Key, Part, Run, RunId};

use super::Engine;
use crate::runs::read_part;
use crate::{EngineError, EngineResult, RunSummary, RunView, SavedStep};

const LOG_LINES: u32 = 200;

impl Engine {
    pub(super) async fn stored(&self, id: RunId) -> EngineResult<Run> {
        self.store().run(id).await?.ok_or_else(|| EngineError::NotFound(format!("there is no run {id}")))
    }

    pub async fn summary(&self, id: RunId) -> EngineResult<RunSummary> {
        Ok((&self.stored(id).await?).into())
    }

    /// With its first `actions` actions.
    pub async fn run(&self, id: RunId, actions: u32) -> EngineResult<RunView> {
        let (store, run) = (self.store(), self.stored(id).await?);
        let (action_count, last_event) = store.counts(id).await?;
        Ok(RunView {
            settings: read_part(store, id, Part::Settings).await?.unwrap_or_else(|| serde_json::json!({})),
            report: read_part(store, id, Part::Report).await?.unwrap_or_default(),
            preview: read_part(store, id, Part::Preview).await?,
            actions: store.actions(id, 0, actions).await?,
            action_count,
            copied: read_part(store, id, Part::Pace).await?.unwrap_or_default(),
            log: store.events(id, last_event.saturating_sub(LOG_LINES.into()), LOG_LINES).await?,
            ..RunView::bare(&run)
        })
    }

    /// The unfinished runs, oldest first.
    pub fn live_runs(&self) -> Vec<RunSummary> {
        let runs = self.runner().runs.all().into_iter().map(|run| run.record());
        runs.filter(|run| !run.status.state.is_final()).map(|run| (&run).into()).collect()
    }

    /// One that the run's policy has stored.
    pub async fn file(&self, id: RunId, name: &str) -> EngineResult<Arc<[u8]>> {
        let file = self.store().value(&Key::File(id, name.to_owned())).await?;
        file.ok_or_else(|| EngineError::NotFound(format!("run {id} has no file {name:?}")))
    }

    pub async fn saved_step(&self, id: RunId) -> EngineResult<SavedStep> {
        let (store, run) = (self.store(), self.stored(id).await?);
        let settings = if run.status.stage.is_some() { Part::StageSettings } else { Part::Settings };
        let mut saved = SavedStep {
            settings: read_part(store, id, settings).await?.unwrap_or_default(),
            state: store.value(&Key::Part(id, Part::State)).await?.map(|state| state.to_vec()),
            job_values: store.job_values(&run.spec.storage_owner()).await?.into_iter().collect(),
            ..SavedStep::default()
        };
        for file in store.files(id).await? {
            saved.files.insert(file.name.clone(), self.file(id, &file.name).await?.to_vec());
        }
        Ok(saved)
    }
}
