//! `hooks`.

use kastellan_model::BrokerId;
use kastellan_model::hooks::{CallState, HookCall, HookKind, HookRequest};
use kastellan_model::host::{ErrorCode, HostError};

use super::Answer;
use crate::bindings::wit::hooks;
use crate::guest::Guest;

fn lift(hooks::Request { broker, path, body }: hooks::Request) -> HookRequest {
    HookRequest { broker: broker.map(BrokerId), path, body }
}

fn lower((call, output): (HookCall, String)) -> hooks::Call {
    let state = match call.state {
        CallState::Launching | CallState::Running => "running",
        CallState::Awaited => "awaited",
        CallState::Succeeded => "succeeded",
        CallState::Failed => "failed",
        CallState::Unknown => "unknown",
    };
    let node = call.restart.map(|restart| match (restart.down_at, restart.back_at) {
        (_, Some(_)) => "back",
        (Some(_), None) => "down",
        (None, None) => "up",
    });
    let (status, failure) = (call.status, call.failure);
    hooks::Call { state: state.to_owned(), status, output, failure, node: node.map(str::to_owned) }
}

impl hooks::Host for Guest {
    async fn kind(&mut self, hook: String) -> Answer<String> {
        let host = self.host()?;
        let name = |kind| match kind {
            HookKind::ReadOnly => "read-only",
            HookKind::Restart => "restart",
            HookKind::Change => "change",
        };
        Ok(self.answer(host.hook_kind(&hook)).await?.map(|kind| name(kind).to_owned()))
    }

    async fn read(&mut self, hook: String, request: hooks::Request) -> Answer<hooks::Reply> {
        let host = self.host()?;
        let reply = self.answer(host.read_hook(&hook, lift(request))).await?;
        Ok(reply.map(|it| hooks::Reply { ok: it.failure.is_none(), status: it.status, output: it.output }))
    }

    async fn start(&mut self, hook: String, id: String, request: hooks::Request) -> Answer<hooks::Call> {
        let host = self.host()?;
        let start = async {
            host.start_hook(&hook, &id, lift(request)).await?;
            host.hook_call(&id).await?.ok_or_else(|| HostError::new(ErrorCode::Unknown, "the call was lost"))
        };
        Ok(self.answer(start).await?.map(lower))
    }

    async fn status(&mut self, id: String) -> Answer<Option<hooks::Call>> {
        let host = self.host()?;
        Ok(self.answer(host.hook_call(&id)).await?.map(|call| call.map(lower)))
    }
}
