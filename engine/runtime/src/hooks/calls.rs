//! Follows a run's calls to their end, and the nodes that they restart until those are back.

use std::time::Duration;

use kastellan_model::hooks::{CallState, HookCall, HookReply};
use kastellan_model::host::{HostResult, Level};
use kastellan_model::{BrokerId, Node, NodeState, Scope, Timestamp};
use kastellan_records::{Action, ActionKind, ActionOutcome, Key, NoticeKind, RunId, RunStatus, Write};

use super::HookProgress;
use crate::journal::unjournaled;
use crate::runs::{ActiveRun, notice};
use crate::{EngineError, EngineResult, Runner, nodes, printable, since};

pub(crate) const WATCH_EVERY: Duration = Duration::from_millis(500);

/// A node can stop and start unseen in a longer gap than this between two looks.
const LONGEST_GAP: Duration = Duration::from_millis(1_500);

/// A controller fetches twice a second, and one that restarts quickly misses only a few fetches.
const MISSED_FETCH: Duration = Duration::from_millis(900);

/// A hook may return before its node has stopped. One that was not watched is believed after this long.
const TIME_TO_STOP: Duration = Duration::from_secs(30);

const FAILURE_BYTES: usize = 1 << 10;

fn output_key(run: RunId, call: &HookCall) -> Key {
    Key::File(run, format!("hook-{}.txt", call.seq))
}

fn is_open(call: &HookCall) -> bool {
    call.is_under_way() || call.node_away().is_some()
}

pub(crate) fn is_following(run: &ActiveRun) -> bool {
    run.status().calls.values().any(is_open)
}

pub(crate) async fn call_with_output(
    runner: &Runner,
    run: &ActiveRun,
    id: &str,
) -> HostResult<Option<(HookCall, String)>> {
    let Some(call) = run.status().calls.get(id).cloned() else { return Ok(None) };
    let output = runner.journal.value(&output_key(run.id, &call)).await.map_err(unjournaled)?;
    Ok(Some((call, String::from_utf8_lossy(&output.unwrap_or_default()).into_owned())))
}

/// Says in the log, and to the webhooks that hear of approvals, that the run needs a person.
pub(crate) fn tell_operators(runner: &Runner, run: &ActiveRun, node: BrokerId, first: &str) -> Write {
    let message = format!("{first}, run `kastellan runs restarted {} {node}`", run.id);
    run.note(runner.now(), Level::Info, message.clone());
    notice(runner, run, NoticeKind::Approval, format!("run {} of {}: {message}", run.id, run.spec.policy))
}

pub(crate) async fn settle(runner: &Runner, run: &ActiveRun) -> HostResult<()> {
    let mut pending = run.actions.pending();
    pending.retain(|action| action.kind == ActionKind::Hook);
    if pending.is_empty() && !is_following(run) {
        return Ok(());
    }
    let (before, line) = (run.status().calls.clone(), run.cluster.line()?);
    let (mut calls, mut writes, mut ended) = (before.clone(), Vec::new(), Vec::new());
    for call in calls.values_mut().filter(|it| matches!(it.state, CallState::Launching | CallState::Running))
    {
        let reply = follow(call, line.hook_progress(&call.key).await, runner.now());
        if let Some(reply) = reply.filter(|reply| !reply.output.is_empty())
            && runner.journal.has_room().await
        {
            writes.push(Write::Value(output_key(run.id, call), Some(reply.output.into_bytes().into())));
        }
        ended.extend((!call.is_under_way()).then(|| call.key.clone()));
        if let Some(failure) = &call.failure {
            run.note(runner.now(), Level::Warn, format!("hook {}: {failure}", call.hook));
        }
        if let Some(node) = call.awaited_node().filter(|_| call.state == CallState::Unknown) {
            let first = format!("it is not known whether node {node} has been restarted. Once it has");
            writes.push(tell_operators(runner, run, node, &first));
        }
    }
    // It never started, so the policy's next request for it is judged afresh.
    calls.retain(|_, call| call.state != CallState::Launching);
    // After the hooks, so that a node is back only by a reading from after its hook's end.
    if calls.values().any(|call| call.node_away().is_some()) {
        let nodes = nodes::read(&run.cluster, Scope::Nothing).await.ok().map(|(nodes, _)| nodes);
        let (now, last) = (runner.now(), run.nodes_seen_at.get());
        nodes.as_ref().inspect(|_| run.nodes_seen_at.set(now));
        for (id, call) in &mut calls {
            let Some((nodes, node)) = nodes.as_ref().zip(call.node_away()) else { continue };
            let gap = since(last.map_or(call.started_at, |last| last.max(call.started_at)), now);
            // A gap after the hook's end is no reason to believe a hook that was seen to do nothing.
            let is_unwatched = gap > LONGEST_GAP && before[id].is_under_way();
            call.restart.iter_mut().for_each(|restart| restart.unwatched |= is_unwatched);
            watch(call, nodes.0.get(&node), gap, now);
            if call.restart.is_some_and(|it| it.back_at.is_some() && it.down_at.is_none() && !it.reported) {
                let message = format!(
                    "node {node} could not be watched while hook {} ran, so it counts as restarted on the hook's word",
                    call.hook
                );
                run.note(now, Level::Warn, message);
            }
        }
    }
    let outcome = |action: Action| mark(calls.values().find(|call| call.seq == action.seq), action);
    let marked: Vec<Action> = pending.into_iter().filter_map(outcome).collect();
    if calls == before && marked.is_empty() {
        return Ok(());
    }
    writes.push(Write::Actions(run.id, marked));
    // An operator may have reported a restart meanwhile. The next look then starts from that.
    let replace = |status: &mut RunStatus| std::mem::replace(&mut status.calls, calls) == before;
    if run.update_if(runner, writes, replace).await.map_err(unjournaled)? {
        for key in ended {
            line.forget_hook(&key).await;
        }
        run.alarm.step_soon();
    }
    Ok(())
}

fn follow(call: &mut HookCall, progress: HookProgress, now: Timestamp) -> Option<HookReply> {
    let (state, failure, reply) = match progress {
        HookProgress::NoTrace if call.state == CallState::Launching => return None,
        HookProgress::NoTrace => (CallState::Unknown, Some("its outcome was lost".to_owned()), None),
        HookProgress::Running => (CallState::Running, None, None),
        HookProgress::Ended(Err(fault)) if fault.outcome_unknown => {
            (CallState::Unknown, Some(fault.cause), None)
        }
        HookProgress::Ended(Err(fault)) => (CallState::Failed, Some(fault.cause), None),
        HookProgress::Ended(Ok(reply)) => {
            let state = if reply.failure.is_none() { CallState::Succeeded } else { CallState::Failed };
            (state, reply.failure.clone(), Some(reply))
        }
    };
    (call.state, call.status) = (state, reply.as_ref().map(|reply| reply.status));
    call.failure = failure.map(|cause| printable(&cause, FAILURE_BYTES));
    call.ended_at = (!call.is_under_way()).then_some(now);
    reply
}

/// A hook's word alone is not enough: it may return before the node has stopped, or do nothing.
fn watch(call: &mut HookCall, node: Option<&Node>, gap: Duration, now: Timestamp) {
    let Some(restart) = &mut call.restart else { return };
    let is_up = node.is_some_and(|it| {
        let serves = if restart.is_broker { it.is_broker } else { it.last_fetch < Some(MISSED_FETCH) };
        serves && it.state == NodeState::Up
    });
    // A broker that only hangs has not stopped. It makes the look a long one, where a closed port does not.
    let is_running = |it: &Node| {
        restart.is_broker
            && it.is_broker
            && !it.is_fenced
            && (it.state != NodeState::Silent || gap > LONGEST_GAP)
    };
    if !is_up && !node.is_some_and(is_running) {
        restart.down_at.get_or_insert(now);
    } else if let Some(ended_at) = call.ended_at.filter(|_| is_up) {
        let is_believed =
            restart.unwatched && call.state == CallState::Succeeded && since(ended_at, now) >= TIME_TO_STOP;
        if restart.down_at.is_some() || restart.reported || is_believed {
            (restart.back_at, call.state, call.failure) = (Some(now), CallState::Succeeded, None);
        }
    }
}

/// The action with its outcome, once it has one.
fn mark(call: Option<&HookCall>, action: Action) -> Option<Action> {
    let Some(call) = call else {
        let error = Some("it was interrupted before the hook had started".to_owned());
        return Some(Action { outcome: ActionOutcome::Failed, error, ..action });
    };
    let outcome = match call.state {
        CallState::Succeeded => ActionOutcome::Applied,
        CallState::Failed => ActionOutcome::Failed,
        CallState::Unknown if call.restart.is_none() => ActionOutcome::Unknown,
        _ => return None,
    };
    Some(Action { outcome, error: call.failure.clone(), ..action })
}

/// An operator's word that a node has been restarted, or with a `failure`, that it could not be.
pub(crate) async fn report_restart(
    runner: &Runner,
    run: &ActiveRun,
    node: BrokerId,
    failure: Option<String>,
    by: &str,
) -> EngineResult<()> {
    let (now, mut is_repeat) = (runner.now(), false);
    let failure = failure.map(|cause| format!("{by} has reported: {}", printable(&cause, FAILURE_BYTES)));
    let report = |status: &mut RunStatus| {
        let succeeded = status.calls.values().filter(|call| call.state == CallState::Succeeded);
        is_repeat = failure.is_none() && succeeded.filter_map(|call| call.restart).any(|it| it.node == node);
        let awaited = status.calls.values_mut().find(|call| call.awaited_node() == Some(node));
        let Some(call) = awaited else { return false };
        let done = || format!("{by} has reported that node {node} was restarted");
        run.note(now, Level::Info, failure.clone().unwrap_or_else(done));
        // A manual hook's first report is only its end, and is checked like any hook's.
        let overrules = failure.is_none() && call.state != CallState::Awaited;
        call.restart.iter_mut().for_each(|restart| restart.reported = overrules);
        call.state = if failure.is_none() { CallState::Succeeded } else { CallState::Failed };
        (call.failure, call.ended_at) = (failure, Some(now));
        true
    };
    if run.update_if(runner, Vec::new(), report).await? || is_repeat {
        run.alarm.nudge();
        return Ok(());
    }
    let awaited: Vec<_> = run.status().calls.values().filter_map(HookCall::awaited_node).collect();
    let rather = match awaited.is_empty() {
        true => String::new(),
        false => format!("; it waits for {}", crate::text::some_of(awaited)),
    };
    Err(EngineError::Conflict(format!("run {} has not asked for a restart of node {node}{rather}", run.id)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_broker_that_hangs_or_trails_the_quorum_has_not_stopped() {
        let has_stopped = |state, is_fenced, gap_ms| {
            let now = Timestamp::UNIX_EPOCH;
            let restart = json!({"node": 1, "is_broker": true, "unwatched": false, "reported": false});
            let call = json!({"hook": "", "seq": 1, "key": "", "state": "running", "started_at": now, "restart": restart});
            let mut call: HookCall = serde_json::from_value(call).unwrap();
            let (id, host, last_fetch) = (BrokerId(1), None, None);
            let node = Node {
                id,
                is_broker: true,
                is_voter: true,
                is_active: false,
                is_fenced,
                state,
                host,
                last_fetch,
            };
            watch(&mut call, Some(&node), Duration::from_millis(gap_ms), now);
            call.restart.unwrap().down_at.is_some()
        };
        assert!(has_stopped(NodeState::Starting, true, 2_500) && has_stopped(NodeState::Silent, false, 500));
        assert!(
            !has_stopped(NodeState::Starting, false, 500) && !has_stopped(NodeState::Silent, false, 2_500)
        );
    }
}
