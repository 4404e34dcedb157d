//! What a policy stores for its run and for its job.

use std::sync::Arc;

use kastellan_model::host::{ErrorCode, HostError, HostResult, StorageScope};
use kastellan_records::Key;

use super::{StepHost, invalid, storage_key};
use crate::journal::unjournaled;

const KEY_BYTES: usize = 200;
const KEYS_A_STEP: usize = 10_000;
/// Counting every write, since that is what the disk pays for.
const RUN_BYTES: u64 = 512 << 20;
const JOB_BYTES: u64 = 4 << 20;

impl StepHost {
    pub(super) async fn stored(&self, scope: StorageScope, key: &str) -> HostResult<Option<Arc<[u8]>>> {
        let drafted = self.draft.lock().values.get(&(scope, key.to_owned())).cloned();
        match drafted {
            Some(value) => Ok(value),
            None => self.runner.journal.value(&storage_key(&self.run, scope, key)).await.map_err(unjournaled),
        }
    }

    pub(super) async fn store(
        &self,
        scope: StorageScope,
        key: &str,
        value: Option<Vec<u8>>,
    ) -> HostResult<()> {
        if key.is_empty() || key.len() > KEY_BYTES || key.contains(char::is_control) {
            return Err(invalid(format!("a storage key is 1 to {KEY_BYTES} bytes of printable text")));
        }
        let size = |value: Option<&[u8]>| value.map_or(0, |value| (key.len() + value.len()) as u64);
        let (used, most) = match storage_key(&self.run, scope, key) {
            Key::File(..) | Key::Part(..) | Key::Component(_) => {
                (self.run.status().file_bytes + self.draft.lock().file_bytes, RUN_BYTES)
            }
            Key::Job(owner, _) => {
                let journal = &self.runner.journal;
                let stored = journal.job_bytes(&owner).await.map_err(unjournaled)?;
                let replaced =
                    journal.value(&storage_key(&self.run, scope, key)).await.map_err(unjournaled)?;
                let draft = self.draft.lock();
                let others = draft.values.iter().filter(|((of, name), _)| *of == scope && name != key);
                let drafted: u64 = others.map(|(_, value)| size(value.as_deref())).sum();
                (stored.saturating_sub(size(replaced.as_deref())) + drafted, JOB_BYTES)
            }
        };
        let mut draft = self.draft.lock();
        if draft.values.len() >= KEYS_A_STEP {
            return Err(HostError::new(ErrorCode::Limit, format!("a step may store {KEYS_A_STEP} keys")));
        }
        if value.is_some() && used + size(value.as_deref()) > most {
            return Err(HostError::new(
                ErrorCode::Limit,
                format!("storing {key} would pass the limit of {most} bytes"),
            ));
        }
        if scope == StorageScope::Run {
            draft.file_bytes += size(value.as_deref());
        }
        draft.values.insert((scope, key.to_owned()), value.map(Arc::from));
        Ok(())
    }
}
