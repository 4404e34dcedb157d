//! The host that a policy calls during one step. It answers reads, and hands each change to the gate.

mod answers;
mod context;
mod imports;
mod metrics;
mod storage;
mod throttle;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kastellan_model::host::{ErrorCode, HostError, StorageScope};
use kastellan_records::{Key, Write};
use parking_lot::Mutex;
use serde_json::value::RawValue;

use crate::Runner;
use crate::changes::invalid;
use crate::gate::Change;
use crate::runs::{ActiveRun, StepFindings};

pub(crate) struct StepHost {
    runner: Arc<Runner>,
    run: Arc<ActiveRun>,
    settings: Arc<BTreeMap<String, Box<RawValue>>>,
    draft: Mutex<Draft>,
}

/// What a step has produced besides its actions. It is committed only if the step returns.
#[derive(Default)]
pub(crate) struct Draft {
    pub abandon: Option<Abandon>,
    pub progress: Option<Arc<RawValue>>,
    pub wake_on: BTreeSet<String>,
    pub file_bytes: u64,
    /// What the step was last told to wait for.
    pub busy: Option<String>,
    /// The topics for which the step was told whether they are trimmed.
    pub told_trims: BTreeSet<String>,
    pub findings: StepFindings,
    values: BTreeMap<(StorageScope, String), Option<Arc<[u8]>>>,
    log_lines: usize,
    errors_given: Vec<ErrorCode>,
}

/// Why the host ends a step before the policy does.
pub(crate) enum Abandon {
    Approval(Vec<Box<dyn Change>>),
    Limit(String),
    /// The store failed.
    Retry(HostError),
}

impl StepHost {
    pub fn new(
        runner: Arc<Runner>,
        run: Arc<ActiveRun>,
        settings: Arc<BTreeMap<String, Box<RawValue>>>,
    ) -> Self {
        Self { runner, run, settings, draft: Mutex::default() }
    }

    pub fn finish(&self) -> Draft {
        std::mem::take(&mut self.draft.lock())
    }

    fn abandon(&self, why: Abandon) {
        self.draft.lock().abandon.get_or_insert(why);
    }
}

impl Draft {
    /// Whether the policy failed with this code, and the host really gave it such an error.
    pub fn saw(&self, failure_code: &str, code: ErrorCode) -> bool {
        failure_code == code.name() && self.errors_given.contains(&code)
    }

    pub fn writes(&self, run: &ActiveRun) -> Vec<Write> {
        let value = |((scope, name), value): (&(StorageScope, String), &Option<Arc<[u8]>>)| {
            Write::Value(storage_key(run, *scope, name), value.clone())
        };
        self.values.iter().map(value).collect()
    }
}

fn storage_key(run: &ActiveRun, scope: StorageScope, name: &str) -> Key {
    match scope {
        StorageScope::Run => Key::File(run.id, name.to_owned()),
        StorageScope::Job => Key::Job(run.spec.storage_owner(), name.to_owned()),
        StorageScope::Policy => Key::Job(run.spec.shared_storage_owner(), name.to_owned()),
    }
}
