//! Runs real hooks.
//!
//! A hook that changes something is called by a process of its own, the supervisor, so that the call goes on and its
//! end is kept if the engine is killed. The supervisor's standard output is a file in the data folder, which is
//! locked for as long as it lives and has the outcome afterwards.

mod perform;
mod task;

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use async_trait::async_trait;
use kastellan_model::hooks::HookReply;
use kastellan_runtime::{HookFault, HookProgress, HookReader, Hooks, Invocation, Launch};
use tokio::io::AsyncWriteExt;

use self::task::Task;

/// The hidden command of this program that calls [`supervise`].
pub const SUPERVISOR_COMMAND: &str = "supervise-hook";

type Outcome = Result<HookReply, HookFault>;

pub(crate) struct RealHooks {
    /// Without one, only read-only hooks can be called.
    folder: Option<PathBuf>,
    /// From the start, since an upgrade may replace the file.
    program: io::Result<PathBuf>,
}

impl RealHooks {
    pub fn new(data_folder: Option<&Path>) -> Self {
        Self { folder: data_folder.map(|path| path.join("hooks")), program: std::env::current_exe() }
    }

    fn file(&self, key: &str) -> io::Result<PathBuf> {
        let folder = self.folder.as_ref().ok_or_else(|| io::Error::other("there is no data folder"))?;
        Ok(folder.join(format!("{key}.json")))
    }

    async fn launch(&self, key: &str, task: &Task) -> io::Result<()> {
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
            .stderr(Stdio::null())
            .spawn()?;
        // Through a pipe, since it has the secrets.
        let mut input = child.stdin.take().ok_or_else(|| io::Error::other("it has no input"))?;
        input.write_all(&serde_json::to_vec(task)?).await?;
        tokio::spawn(async move { child.wait().await });
        Ok(())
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
        self.launch(key, &task).await.map_err(|error| format!("it could not be started: {error}"))?;
        Ok(Launch::Running)
    }

    async fn progress(&self, key: &str) -> HookProgress {
        self.read_progress(key).unwrap_or_else(|error| {
            let cause = format!("its outcome was lost: {error}");
            HookProgress::Ended(Err(HookFault { cause, outcome_unknown: true }))
        })
    }

    async fn forget(&self, key: &str) {
        let _ = self.file(key).and_then(std::fs::remove_file);
    }
}

/// Reads one call from standard input, makes it, and prints its outcome: `null` if it got no whole call.
pub async fn supervise() -> anyhow::Result<()> {
    // So that Ctrl-C, or the end of a terminal, does not stop a restart halfway.
    let _ = rustix::process::setsid();
    let outcome = match serde_json::from_reader::<_, Task>(io::stdin().lock()) {
        Ok(task) => Some(task.perform().await),
        Err(_) => None,
    };
    serde_json::to_writer(io::stdout().lock(), &outcome)?;
    io::Write::flush(&mut io::stdout())?;
    Ok(rustix::fs::fsync(io::stdout())?)
}
