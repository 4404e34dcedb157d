//! Speaks the HTTP API to whichever engine a command is about, so that each command is written once.

mod calls;
mod clusters;
mod failover;
mod reading;
mod remembered;
mod transport;

use std::sync::Arc;
use std::time::{Duration, Instant};

use kastellan_records::RunId;
use kastellan_runtime::Mode;
use kastellan_server::{Database, Folder, Lock, Node};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::calls::Conflict;
pub use self::calls::escape;
pub use self::reading::Reading;
pub use self::remembered::{FROZEN_BY_CONFIG, Remembered};
pub use self::transport::NoAnswer;
use self::transport::Transport;
use crate::exit::bad_input;
use crate::output;
use crate::target::Target;

/// How long the data folder's holder may take to answer or let go: it may be starting, or stopping.
const HOLDER_PATIENCE: Duration = Duration::from_secs(60);

pub struct Session {
    target: Box<Target>,
    folder: Option<Arc<Folder>>,
    transport: Mutex<Arc<Transport>>,
    /// The server that a standby has named, for as long as it answers.
    leader: Mutex<Option<Arc<Transport>>>,
}

/// With `--server`, or the process that holds the data folder, or else an engine in this process.
pub async fn with<T>(
    target: &Target,
    work: impl AsyncFnOnce(&Session) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let session = Session::open(target).await?;
    let done = CancellationToken::new();
    let work = async {
        let _done = done.clone().drop_guard();
        work(&session).await
    };
    let (result, ()) = tokio::join!(work, session.give_way_to_a_server(&done));
    if let Some(node) = session.transport().node() {
        node.stop().await;
        warn_of_unfinished(node);
    }
    result
}

/// Once this process has ended, nothing looks after what is left.
fn warn_of_unfinished(node: &Node) {
    let unfinished = node.engine().live_runs();
    let leases: usize = node.engine().clusters().iter().map(|cluster| cluster.leases).sum();
    match unfinished.first().map(|run| run.id) {
        Some(first) => {
            let which = match unfinished.len() {
                1 => format!("Run {first} is"),
                more => format!("{more} runs are"),
            };
            output::note(format_args!(
                "{which} unfinished, and no server is running. Moves and throttles stay as they are until you run \
                 `kastellan runs resume {first}`, `kastellan runs cancel {first}` or `kastellan serve`."
            ));
        }
        None if leases > 0 => output::note(format_args!(
            "No server is running to undo {}, such as a throttle. Start `kastellan serve`, or run \
             `kastellan leases release` when the change is no longer needed.",
            output::count(leases, "lease")
        )),
        None => {}
    }
}

pub async fn is_served_on(folder: &Folder) -> anyhow::Result<bool> {
    Ok(matches!(Transport::socket(folder).await?, Some(Transport::Socket { holder_serves: true, .. })))
}

enum Reached {
    Free(Lock),
    Held(Transport),
}

async fn reach(folder: &Folder) -> anyhow::Result<Reached> {
    let began = Instant::now();
    loop {
        if let Some(lock) = folder.try_lock(false)? {
            return Ok(Reached::Free(lock));
        }
        if let Some(socket) = Transport::socket(folder).await? {
            return Ok(Reached::Held(socket));
        }
        if began.elapsed() > HOLDER_PATIENCE {
            anyhow::bail!(
                "{} holds {} and does not answer",
                folder.describe_holder(),
                folder.path().display()
            );
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

impl Transport {
    async fn to_folder(target: &Target, folder: &Arc<Folder>) -> anyhow::Result<Self> {
        match reach(folder).await? {
            Reached::Free(lock) => {
                let config = target.load_config()?;
                let database = Database::open(&config, folder).await?;
                // The default folder also serves commands that are about other clusters.
                if target.data_dir.is_some() || config.data_dir.is_some() {
                    database.mark_folder()?;
                }
                let node = Node::for_command(target.catalog(&config), config, database, lock).await?;
                Ok(if node.engine().mode() == Mode::Standby { Self::Standby(node) } else { Self::Own(node) })
            }
            Reached::Held(socket) => Ok(socket),
        }
    }

    fn node(&self) -> Option<&Node> {
        if let Self::Own(node) = self { Some(node) } else { None }
    }
}

impl Session {
    fn new(target: &Target, folder: Option<Arc<Folder>>, transport: Transport) -> Self {
        Self {
            target: Box::new(target.clone()),
            folder,
            transport: Mutex::new(Arc::new(transport)),
            leader: Mutex::default(),
        }
    }

    async fn open(target: &Target) -> anyhow::Result<Self> {
        if let Some(address) = target.server.as_ref().filter(|_| target.snapshot.is_none()) {
            return Ok(Self::new(target, None, Transport::server(address)?));
        }
        if target.snapshot.is_some() {
            return Err(bad_input(
                "this command does not work on a snapshot, which has no history; to try it on a simulated cluster, start \
                 `kastellan serve --snapshot FILE` and use --server",
            ));
        }
        let folder = Folder::create(&target.data_dir()?)?;
        let transport = Transport::to_folder(target, &folder).await?;
        Ok(Self::new(target, Some(folder), transport))
    }

    /// With an engine that the caller has started.
    pub fn within(target: &Target, node: Node) -> Self {
        Self::new(target, None, Transport::Own(node))
    }

    fn transport(&self) -> Arc<Transport> {
        self.transport.lock().clone()
    }

    /// Whether the command lists every change of a dry run.
    pub fn prints_all(&self) -> bool {
        self.target.json || self.target.verbose
    }

    /// The engine in this process, if that is the one.
    pub fn node(&self) -> Option<Node> {
        self.transport().node().cloned()
    }

    /// Whether runs go on once this command has ended.
    pub fn is_served(&self) -> bool {
        matches!(
            *self.transport(),
            Transport::Server { .. } | Transport::Standby(_) | Transport::Socket { holder_serves: true, .. }
        )
    }

    /// Whether a server answers, which samples its clusters.
    pub fn has_samples(&self) -> bool {
        self.is_served() && !matches!(*self.transport(), Transport::Standby(_))
    }

    /// Whether another process will see this run to its end.
    pub fn is_looked_after(&self, id: RunId) -> bool {
        let holder =
            self.folder.as_ref().filter(|_| self.node().is_none()).and_then(|folder| folder.holder());
        self.is_served() || holder.is_some_and(|holder| holder.run == Some(id))
    }

    /// Before work that takes a while, such as compiling a policy: other commands need not wait for it.
    pub fn admit_others(&self) {
        self.node().inspect(Node::open_socket);
    }
}
