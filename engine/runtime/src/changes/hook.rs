//! Starts a hook that changes something. [`crate::hooks`] follows it from there.

use async_trait::async_trait;
use kastellan_model::hooks::{CallState, HookCall, HookKind, HookRequest, Restart};
use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{BrokerId, ClusterError, ClusterResult, Node, Outcomes};
use kastellan_records::{Action, ActionKind, Target};
use serde::{Deserialize, Serialize};

use super::invalid;
use super::leaders::Leaders;
use crate::gate::{Admitted, Batch, Change, Entry, Gate, Need, Request, Sight, Verdict, Wire};
use crate::hooks::{self, Invocation, Launch};
use crate::runs::ActiveRun;
use crate::{moves, nodes};

/// A run's status holds them all.
const MOST_CALLS: usize = 2_000;
const ID_BYTES: usize = 200;

pub(crate) struct StartHook {
    pub id: String,
    pub call: Invocation,
}

impl StartHook {
    fn restarted_node(&self) -> Option<BrokerId> {
        self.call.request.broker.filter(|_| self.call.kind() == HookKind::Restart)
    }
}

async fn judge_restart(gate: &Gate<'_>, run: &ActiveRun, id: BrokerId) -> HostResult<Option<Node>> {
    let (mut nodes, verdicts) = nodes::judge_stops(gate.runner, run, &[vec![id]]).await?;
    verdicts.into_iter().collect::<HostResult<()>>().map(|()| nodes.0.remove(&id))
}

#[async_trait]
impl Request for StartHook {
    type Change = CallHook;

    fn needs(&self) -> Vec<Need<'_>> {
        vec![Need::Hook(&self.call.name)]
    }

    fn check(&self, run: &ActiveRun) -> HostResult<bool> {
        let (Self { id, call }, status) = (self, run.status());
        if call.kind() == HookKind::ReadOnly {
            return Err(invalid(format!(
                "hook {} is read_only, so it must be read, and not started",
                call.name
            )));
        } else if id.is_empty() || id.len() > ID_BYTES || id.contains(char::is_control) {
            return Err(invalid(format!("a call's id is one line of 1 to {ID_BYTES} bytes")));
        }
        match status.calls.get(id) {
            Some(known)
                if (&known.hook, known.restart.map(|it| it.node)) == (&call.name, self.restarted_node()) =>
            {
                Ok(false)
            }
            Some(_) => Err(invalid(format!("the run has used the id {id:?} for another call"))),
            None if status.calls.len() < MOST_CALLS => Ok(true),
            None => {
                Err(HostError::new(ErrorCode::Limit, format!("a run may start {MOST_CALLS} hooks at most")))
            }
        }
    }

    async fn judge(&mut self, gate: &Gate<'_>, run: &ActiveRun) -> HostResult<Verdict<CallHook>> {
        let node = match (self.restarted_node(), self.call.request.broker) {
            (Some(id), _) => judge_restart(gate, run, id).await?,
            (None, Some(id)) => Some(hooks::node(run, id).await?),
            (None, None) => None,
        };
        let HookRequest { broker, path, body } = self.call.request.clone();
        let asked = match (self.restarted_node(), broker) {
            (Some(restart), _) => Asked::Restart { restart },
            (None, Some(broker)) => Asked::Broker { broker },
            (None, None) => Asked::Request { path, body },
        };
        let is_broker = node.as_ref().is_some_and(|node| node.is_broker);
        let call = Invocation { host: node.and_then(|node| node.host), ..self.call.clone() };
        let key = format!("{}-{}", gate.runner.identity.instance(), run.id);
        let (hook, id) = (call.name.clone(), self.id.clone());
        Ok(vec![CallHook { hook, id, asked, is_broker, key, call: Some(call), launch: None }].into())
    }

    async fn prepare(&mut self, admitted: &Admitted<'_>, _: &mut Verdict<CallHook>) -> HostResult<()> {
        let (Admitted { gate, run }, Some(id)) = (admitted, self.restarted_node()) else { return Ok(()) };
        // Taking the turn takes a while, in which the cluster may have changed.
        if moves::keep_turn(gate, run).await? {
            judge_restart(gate, run, id).await?;
        }
        Ok(())
    }
}

/// As the journal and approvals show it.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Asked {
    Restart {
        restart: BrokerId,
    },
    Broker {
        broker: BrokerId,
    },
    Request {
        path: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        body: Option<String>,
    },
}

pub(crate) struct CallHook {
    hook: String,
    id: String,
    asked: Asked,
    is_broker: bool,
    /// Its idempotency key, which ends with its action's number once it has one.
    key: String,
    call: Option<Invocation>,
    launch: Option<Launch>,
}

impl CallHook {
    fn restarted_node(&self) -> Option<BrokerId> {
        if let Asked::Restart { restart } = self.asked { Some(restart) } else { None }
    }
}

#[async_trait]
impl Change for CallHook {
    fn entry(&self) -> Entry {
        Entry::new(
            ActionKind::Hook,
            Target::Hook { hook: self.hook.clone(), id: self.id.clone() },
            (),
            &self.asked,
        )
    }

    fn read(action: &Action) -> Option<Self> {
        let Target::Hook { hook, id } = action.target.clone() else { return None };
        let asked = Asked::deserialize(&action.after).ok()?;
        Some(Self { hook, id, asked, is_broker: false, key: String::new(), call: None, launch: None })
    }

    fn before_send(&mut self, seq: u64, batch: &mut Batch<'_>) {
        self.key += &format!("-{seq}");
        let restart = |node| Restart {
            node,
            is_broker: self.is_broker,
            down_at: None,
            back_at: None,
            unwatched: false,
            reported: false,
        };
        let call = HookCall {
            hook: self.hook.clone(),
            seq,
            key: self.key.clone(),
            state: CallState::Launching,
            status: None,
            failure: None,
            started_at: batch.now,
            ended_at: None,
            restart: self.restarted_node().map(restart),
        };
        let id = self.id.clone();
        batch.edit_status(move |status| drop(status.calls.insert(id, call)));
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        let mut outcomes = Vec::new();
        for change in changes {
            let Some(call) = &change.call else { continue };
            let launch = wire.hooks.start(&change.key, call).await;
            outcomes.push(launch.map(|launch| change.launch = Some(launch)).map_err(ClusterError::Refused));
        }
        Ok(outcomes)
    }

    fn after_send(&self, outcome: &ClusterResult<()>, batch: &mut Batch<'_>) {
        let state = match self.launch {
            Some(Launch::Running) => CallState::Running,
            Some(Launch::ByHand) => CallState::Awaited,
            None => CallState::Failed,
        };
        if let Some(node) = self.restarted_node().filter(|_| state == CallState::Awaited) {
            let first = format!("node {node} can be restarted now. Once that is done");
            batch.write_for_run(|runner, run| hooks::tell_operators(runner, run, node, &first));
        }
        let (id, failure, now) =
            (self.id.clone(), outcome.as_ref().err().map(ToString::to_string), batch.now);
        batch.edit_status(move |status| {
            let Some(call) = status.calls.get_mut(&id) else { return };
            (call.state, call.ended_at, call.failure) = (state, failure.as_ref().map(|_| now), failure);
        });
    }

    fn outlasts_its_send(&self) -> bool {
        true
    }

    /// The cluster does not show it.
    async fn is_applied(&self, _: &Sight<'_>) -> HostResult<Option<bool>> {
        Ok(None)
    }

    /// A broker may lead nothing in the dry run, and something by the time that it is restarted.
    fn implies(&self) -> Vec<Entry> {
        let both = |broker| [Leaders::away(broker).entry(), Leaders::back(broker).entry()];
        self.restarted_node().into_iter().flat_map(both).collect()
    }

    fn is_revertible(&self) -> bool {
        false
    }
}
