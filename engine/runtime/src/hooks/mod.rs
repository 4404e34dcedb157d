//! What the engine asks of whatever runs hooks, and the life of a call.

mod calls;
mod fake;

pub(crate) use calls::{WATCH_EVERY, call_with_output, is_following, report_restart, settle, tell_operators};
pub use fake::FakeHooks;
pub(crate) use fake::Remembered;

use async_trait::async_trait;
use kastellan_config::HookConfig;
use kastellan_model::hooks::{HookKind, HookReply, HookRequest};
use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{BrokerId, Node, Scope};
use kastellan_records::RunId;
use serde::{Deserialize, Serialize};

use crate::changes::invalid;
use crate::gate::{self, Need};
use crate::runs::ActiveRun;
use crate::{Runner, nodes};

/// One call, with all that the host fills in.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub name: String,
    pub hook: HookConfig,
    pub request: HookRequest,
    pub cluster: String,
    pub run: RunId,
    /// Of the request's broker, as Kafka advertises it.
    pub host: Option<String>,
}

/// Why a call has no reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HookFault {
    pub cause: String,
    /// The hook may have done its work all the same.
    pub outcome_unknown: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launch {
    Running,
    ByHand,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HookProgress {
    /// Nothing is known of a call with this key.
    NoTrace,
    Running,
    Ended(Result<HookReply, HookFault>),
}

#[async_trait]
pub trait HookReader: Send + Sync {
    /// Calls a read-only hook, and waits for it.
    async fn read(&self, call: &Invocation) -> Result<HookReply, HookFault>;
}

/// In the engine, only the gate can start a hook.
#[async_trait]
pub trait Hooks: HookReader {
    /// Returns once the call is under way. It goes on, and its end is kept, if this process dies. An error means
    /// that nothing was done.
    async fn start(&self, key: &str, call: &Invocation) -> Result<Launch, String>;

    async fn progress(&self, key: &str) -> HookProgress;

    /// Its end is in the journal.
    async fn forget(&self, key: &str);
}

/// As the config has it now, if the run is granted it.
pub(crate) fn granted(runner: &Runner, run: &ActiveRun, name: &str) -> HostResult<HookConfig> {
    let name = crate::printable(name, 200);
    let Some(hook) = runner.config().hooks.get(&name).cloned() else {
        let message = format!("there is no hook {name:?}; declare it in the config, under [hooks.{name}]");
        return Err(HostError::new(ErrorCode::Denied, message));
    };
    gate::authorize(run, &[Need::Hook(&name)]).map(|()| hook)
}

impl Invocation {
    pub(crate) fn new(
        runner: &Runner,
        run: &ActiveRun,
        name: &str,
        request: HookRequest,
    ) -> HostResult<Self> {
        let hook = granted(runner, run, name)?;
        hook.check_request(&request).map_err(|cause| invalid(format!("hook {name} {cause}")))?;
        let cluster = run.cluster.name.clone();
        Ok(Self { name: name.to_owned(), hook, request, cluster, run: run.id, host: None })
    }

    pub(crate) fn kind(&self) -> HookKind {
        self.hook.kind(self.request.broker.is_some())
    }
}

/// So that a policy cannot make a hook act on whatever has another number.
pub(crate) async fn node(run: &ActiveRun, id: BrokerId) -> HostResult<Node> {
    let (mut nodes, _) = nodes::read(&run.cluster, Scope::All).await?;
    let missing = || HostError::new(ErrorCode::NotFound, format!("there is no broker or controller {id}"));
    nodes.0.remove(&id).ok_or_else(missing)
}

pub(crate) async fn read(
    runner: &Runner,
    run: &ActiveRun,
    name: &str,
    request: HookRequest,
) -> HostResult<HookReply> {
    let mut call = Invocation::new(runner, run, name, request)?;
    if call.kind() != HookKind::ReadOnly {
        return Err(invalid(format!("hook {name} is not read_only, so it must be started, and not read")));
    }
    if let Some(id) = call.request.broker {
        call.host = node(run, id).await?.host;
    }
    let reply = run.cluster.line()?.hook_reader().read(&call).await;
    reply.map_err(|fault| HostError::new(ErrorCode::Unknown, format!("hook {name}: {}", fault.cause)))
}
