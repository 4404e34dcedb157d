//! Runs real hooks.
//!
//! A hook that changes something is called by a process of its own, the supervisor, so that the call goes on and its
//! end is kept if the engine is killed. The supervisor's standard output is a file in the data folder, which is
//! locked for as long as it lives and has the outcome afterwards. On PostgreSQL it also keeps a record there.

mod perform;
mod supervisor;
mod task;

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use async_trait::async_trait;
use kastellan_model::Fence;
use kastellan_model::hooks::HookReply;
use kastellan_runtime::{HookFault, HookProgress, HookReader, Hooks, Invocation, Launch};
use kastellan_store::HookRecord;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

pub use self::supervisor::supervise;
use self::supervisor::{Order, SharedRecord};
use self::task::Task;
use crate::leadership::Lead;

/// The hidden command of this program that calls [`supervise`].
pub const SUPERVISOR_COMMAND: &str = "supervise-hook";

type Outcome = Result<HookReply, HookFault>;

pub(crate) struct RealHooks {
    /// Without one, only read-only hooks can be called.
    folder: Option<PathBuf>,
    /// From the start, since an upgrade may replace the file.
    program: io::Result<PathBuf>,
    lead: Option<Lead>,
}

impl RealHooks {
    pub fn new(data_folder: Option<&Path>, lead: Option<Lead>) -> Self {
        Self { folder: data_folder.map(|path| path.join("hooks")), program: std::env::current_exe(), lead }
    }

    fn file(&self, key: &str) -> io::Result<PathBuf> {
        let folder = self.folder.as_ref().ok_or_else(|| io::Error::other("there is no data folder"))?;
        Ok(folder.join(format!("{key}.json")))
    }

    async fn launch(&self, key: &str, task: Task) -> io::Result<()> {
        let mut record = None;
        if let Some(Lead { term, shared }) = &self.lead {
            term.pass("a hook").await.map_err(io::Error::other)?;
            record = Some(SharedRecord {
                url: shared.url.expose().to_owned(),
                term: term.id,
                key: key.to_owned(),
            });
        }
        let is_recorded = record.is_some();
        let path = self.file(key)?;
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let file = File::create(&path)?;
        file.try_lock()?;
        // After a power cut, a missing file must still mean that the hook was never started.
        File::open(folder)?.sync_all()?;
        let program = self.program.as_ref().map_err(|error| io::Error::other(error.to_string()))?;
        let mut child = tokio::process::Command::new(program)
            .arg(SUPERVISOR_COMMAND)
            .stdin(Stdio::piped())
            .stdout(file)
            .stderr(Stdio::piped())
            .spawn()?;
        // Through a pipe, since it has the secrets.
        let mut input = child.stdin.take().ok_or_else(|| io::Error::other("it has no input"))?;
        input.write_all(&serde_json::to_vec(&Order { task, record })?).await?;
        let (errors, mut refusal) = (child.stderr.take().filter(|_| is_recorded), String::new());
        drop(input);
        tokio::spawn(async move { child.wait().await });
        // So that a call which the journal shows as running has its record.
        if let Some(errors) = errors {
            BufReader::new(errors).read_line(&mut refusal).await.ok();
        }
        if refusal.trim().is_empty() { Ok(()) } else { Err(io::Error::other(refusal.trim())) }
    }

    fn read_progress(&self, key: &str) -> io::Result<HookProgress> {
        let mut file = match self.file(key).and_then(File::open) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(HookProgress::NoTrace),
            file => file?,
        };
        match file.try_lock_shared() {
            Err(TryLockError::WouldBlock) => return Ok(HookProgress::Running),
            locked => locked?,
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let outcome: Option<Outcome> = serde_json::from_slice(&bytes)
            .map_err(|_| io::Error::other("its supervisor was ended, or the machine was restarted"))?;
        Ok(outcome.map_or(HookProgress::NoTrace, HookProgress::Ended))
    }
}

#[async_trait]
impl HookReader for RealHooks {
    async fn read(&self, call: &Invocation) -> Outcome {
        let task = Task::new(call, None).map_err(|cause| HookFault { cause, outcome_unknown: false })?;
        task.ok_or_else(|| HookFault { cause: "it is manual".to_owned(), outcome_unknown: false })?
            .perform()
            .await
    }
}

#[async_trait]
impl Hooks for RealHooks {
    async fn start(&self, key: &str, call: &Invocation) -> Result<Launch, String> {
        let Some(task) = Task::new(call, Some(key))? else { return Ok(Launch::ByHand) };
        self.launch(key, task).await.map_err(|error| format!("it could not be started: {error}"))?;
        Ok(Launch::Running)
    }

    async fn progress(&self, key: &str) -> HookProgress {
        let lost = |cause: &dyn std::fmt::Display| {
            HookProgress::Ended(Err(HookFault {
                cause: format!("its outcome was lost: {cause}"),
                outcome_unknown: true,
            }))
        };
        let own = self.read_progress(key).unwrap_or_else(|error| lost(&error));
        let Some(lead) = self.lead.as_ref().filter(|_| own == HookProgress::NoTrace) else { return own };
        match lead.shared.postgres.hook_record(key).await {
            Ok(HookRecord::Missing) => HookProgress::NoTrace,
            Ok(HookRecord::Running) | Err(_) => HookProgress::Running,
            Ok(HookRecord::Silent) => lost(&"the machine that ran it has stopped reporting"),
            Ok(HookRecord::Ended(json)) => {
                serde_json::from_str(&json).map_or_else(|it| lost(&it), HookProgress::Ended)
            }
        }
    }

    async fn forget(&self, key: &str) {
        let _ = self.file(key).and_then(std::fs::remove_file);
        if let Some(lead) = &self.lead {
            let _ = lead.shared.postgres.forget_hook(key).await;
        }
    }
}
