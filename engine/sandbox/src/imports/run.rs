//! `run` and `storage`.

use kastellan_model::host::{Level, NewFinding, StorageScope, Unchecked};
use kastellan_model::policy::Fault;
use wasmtime::Result;

use super::{Answer, millis};
use crate::bindings::wit::{run, storage};
use crate::guest::{Guest, clip};

impl run::Host for Guest {
    async fn settings(&mut self, omit: Vec<String>) -> Result<String> {
        self.ask(|host| host.settings(&omit))
    }

    async fn info(&mut self, key: String) -> Result<Option<String>> {
        self.ask(|host| host.info(&key))
    }

    async fn now_ms(&mut self) -> Result<u64> {
        self.ask(|host| millis(host.now()))
    }

    async fn utc_offset_secs(&mut self) -> Result<i32> {
        self.ask(|host| host.utc_offset_secs())
    }

    async fn blocked(&mut self) -> Result<Option<run::Block>> {
        self.ask(|host| {
            host.blocked().map(|it| run::Block { reason: it.reason.to_owned(), message: it.message })
        })
    }

    async fn window_closes_ms(&mut self) -> Result<Option<u64>> {
        self.ask(|host| host.window_closes().map(millis))
    }

    async fn await_approval(&mut self, question: String) -> Answer<()> {
        let host = self.host()?;
        self.answer(host.await_approval(&question)).await
    }

    async fn wake_on(&mut self, event: String) -> Result<()> {
        self.ask(|host| host.wake_on(&event))
    }

    async fn log(&mut self, level: run::Level, message: String) -> Result<()> {
        if self.meter.host.is_none() {
            return Ok(self.meter.count_call()?);
        }
        let level = match level {
            run::Level::Debug => Level::Debug,
            run::Level::Info => Level::Info,
            run::Level::Warn => Level::Warn,
            run::Level::Error => Level::Error,
        };
        self.ask(|host| host.log(level, &clip(message)))
    }

    async fn progress(&mut self, progress: String) -> Result<()> {
        self.ask(|host| host.progress(&progress))
    }

    async fn finding(
        &mut self,
        code: String,
        subject: String,
        severity: String,
        message: String,
        remedy: String,
    ) -> Result<()> {
        self.ask(|host| host.finding(NewFinding { code, subject, severity, message, remedy }))
    }

    async fn not_checked(&mut self, findings: Vec<run::Unchecked>) -> Result<()> {
        let findings = findings.into_iter().map(|it| Unchecked { code: it.code, subject: it.subject });
        self.ask(|host| host.not_checked(findings.collect()))
    }

    async fn abort(&mut self, message: String) -> Result<()> {
        Err(Fault::Trap(clip(message)).into())
    }
}

impl From<storage::Scope> for StorageScope {
    fn from(scope: storage::Scope) -> Self {
        match scope {
            storage::Scope::Run => Self::Run,
            storage::Scope::Job => Self::Job,
        }
    }
}

impl storage::Host for Guest {
    async fn get(&mut self, scope: storage::Scope, key: String) -> Answer<Option<Vec<u8>>> {
        let host = self.host()?;
        self.answer(host.get(scope.into(), &key)).await
    }

    async fn put(&mut self, scope: storage::Scope, key: String, value: Vec<u8>) -> Answer<()> {
        let host = self.host()?;
        self.answer(host.put(scope.into(), &key, Some(value))).await
    }

    async fn delete(&mut self, scope: storage::Scope, key: String) -> Answer<()> {
        let host = self.host()?;
        self.answer(host.put(scope.into(), &key, None)).await
    }

    async fn get_shared(&mut self, key: String) -> Answer<Option<Vec<u8>>> {
        let host = self.host()?;
        self.answer(host.get(StorageScope::Policy, &key)).await
    }

    async fn put_shared(&mut self, key: String, value: Option<Vec<u8>>) -> Answer<()> {
        let host = self.host()?;
        self.answer(host.put(StorageScope::Policy, &key, value)).await
    }
}
