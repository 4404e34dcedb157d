//! Hooks for a simulated cluster. None that changes something is ever called.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use kastellan_model::hooks::{HookKind, HookReply, HookRequest};
use kastellan_sim::{Event, Sim};
use parking_lot::Mutex;

use super::{HookFault, HookProgress, HookReader, Hooks, Invocation, Launch};

/// A call succeeds at once, and a restart takes the simulated node away for a while.
pub struct FakeHooks {
    sim: Arc<Sim>,
    /// Answers the read-only hooks that have no reply here.
    reader: Option<Arc<dyn HookReader>>,
    /// By hook.
    replies: BTreeMap<String, HookReply>,
    ended: Mutex<BTreeMap<String, HookReply>>,
}

impl FakeHooks {
    pub fn new(
        sim: Arc<Sim>,
        reader: Option<Arc<dyn HookReader>>,
        replies: BTreeMap<String, HookReply>,
    ) -> Self {
        Self { sim, reader, replies, ended: Mutex::default() }
    }
}

fn no_reply(cause: &str) -> HookFault {
    HookFault { cause: cause.to_owned(), outcome_unknown: false }
}

#[async_trait]
impl HookReader for FakeHooks {
    async fn read(&self, call: &Invocation) -> Result<HookReply, HookFault> {
        match (self.replies.get(&call.name), &self.reader) {
            (Some(reply), _) => Ok(reply.clone()),
            (None, Some(reader)) => reader.read(call).await,
            (None, None) => Err(no_reply("it does not answer")),
        }
    }
}

#[async_trait]
impl Hooks for FakeHooks {
    async fn start(&self, key: &str, call: &Invocation) -> Result<Launch, String> {
        let reply = self.replies.get(&call.name).cloned().unwrap_or_default();
        if let (Some(node), HookKind::Restart, None) = (call.request.broker, call.kind(), &reply.failure) {
            self.sim.apply(&Event::NodeRestarts { node })?;
        }
        self.ended.lock().insert(key.to_owned(), reply);
        Ok(Launch::Running)
    }

    async fn progress(&self, key: &str) -> HookProgress {
        self.ended.lock().get(key).cloned().map_or(HookProgress::NoTrace, |it| HookProgress::Ended(Ok(it)))
    }

    async fn forget(&self, key: &str) {
        self.ended.lock().remove(key);
    }
}

type Replies = BTreeMap<(String, HookRequest), Result<HookReply, HookFault>>;

/// A dry run may play a year in a second, so it asks each question once, and only so many.
pub(crate) struct Remembered(pub Arc<dyn HookReader>, pub Mutex<Replies>);

const MOST_QUESTIONS: usize = 200;

#[async_trait]
impl HookReader for Remembered {
    async fn read(&self, call: &Invocation) -> Result<HookReply, HookFault> {
        let question = (call.name.clone(), call.request.clone());
        if let Some(reply) = self.1.lock().get(&question) {
            return reply.clone();
        }
        if self.1.lock().len() >= MOST_QUESTIONS {
            return Err(no_reply(&format!("a dry run makes at most {MOST_QUESTIONS} different calls")));
        }
        let reply = self.0.read(call).await;
        self.1.lock().insert(question, reply.clone());
        reply
    }
}
