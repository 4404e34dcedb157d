//! A run that continues as another policy, in the version that the run pinned when it was created.

use std::sync::Arc;

use kastellan_catalog::Entry;
use kastellan_config::builtin;
use kastellan_records::{Key, Part, Stage, StoreResult, Write};

use super::program::pinned;
use super::{ActiveRun, json_part};
use crate::{Runner, Settings};

pub(super) struct Handover {
    pub stage: Stage,
    pub writes: Vec<Write>,
}

/// The inner error says why the run cannot continue as `policy`.
pub(super) async fn prepare(
    runner: &Runner,
    run: &ActiveRun,
    policy: &str,
    settings: &str,
) -> StoreResult<Result<Handover, String>> {
    let entry = find(runner, run, policy).await?;
    let checked = async {
        let entry = entry?;
        let settings: Settings =
            serde_json::from_str(settings).map_err(|it| format!("its settings: {it}"))?;
        let settings = entry.check_settings(settings, None, runner.config().limits).await;
        Ok((settings.map_err(|error| error.to_string())?, entry))
    };
    let (settings, entry) = match checked.await {
        Ok(checked) => checked,
        Err(cause) => return Ok(Err(cause)),
    };
    runner.components.keep(&*runner.journal, vec![(entry.digest.clone(), entry.component.clone())]).await?;
    let mut writes = vec![
        json_part(run.id, Part::StageSettings, &settings),
        Write::Value(Key::Part(run.id, Part::State), None),
    ];
    // A later handover replaces the stage's settings.
    let kept = builtin::rollback().kept_settings(policy, &settings);
    writes.extend(kept.map(|kept| json_part(run.id, Part::RollbackSettings, &kept)));
    Ok(Ok(Handover { stage: Stage { policy: policy.to_owned(), digest: entry.digest.clone() }, writes }))
}

async fn find(runner: &Runner, run: &ActiveRun, policy: &str) -> StoreResult<Result<Arc<Entry>, String>> {
    let current = async || runner.parts.catalog.get(policy).await.map_err(|error| error.to_string());
    let Some(digest) = run.spec.handovers.get(policy) else {
        let unpinned =
            "it was added after the run was created, or the job's digest does not list it".to_owned();
        return Ok(current()
            .await
            .and_then(|it| if run.spec.handovers.is_empty() { Ok(it) } else { Err(unpinned) }));
    };
    if let Ok(entry) = pinned(runner, digest).await? {
        return Ok(Ok(entry));
    }
    let replaced = format!("it was replaced after the run was created, which pins it at digest {digest}");
    Ok(current().await.and_then(|entry| if entry.digest == *digest { Ok(entry) } else { Err(replaced) }))
}
