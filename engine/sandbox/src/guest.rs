//! What the host holds for one instance, and the bounds on its memory.

use std::sync::Arc;

use async_trait::async_trait;
use kastellan_input::Bytes;
use kastellan_model::host::Host;
use kastellan_model::policy::Fault;
use tokio::sync::OwnedSemaphorePermit;
use wasmtime::component::{ResourceTable, ResourceTableError};
use wasmtime::{ResourceLimiterAsync, Store, Trap, UpdateDeadline};

use crate::meter::Meter;
use crate::pool::{LARGE_GUEST_BYTES, Pool};
use crate::wasi::Wasi;

pub const MAX_CORE_INSTANCES: u32 = 200;
pub const MAX_MEMORIES: u32 = 2;
pub const MAX_TABLES: u32 = 8;
pub const MAX_TABLE_ELEMENTS: usize = 100_000;
const MAX_HANDLES: usize = 50_000;
/// What one call may copy out of the guest, in its arguments or its answer.
const MAX_TRANSFER_BYTES: usize = 64 << 20;

pub struct Guest {
    pub meter: Arc<Meter>,
    pub table: ResourceTable,
    /// Made on first use: a Rust policy has none.
    pub wasi: Option<Wasi>,
    pool: Arc<Pool>,
    /// The guest's memories, and what the host keeps behind its handles.
    memory_bytes: usize,
    large: Option<OwnedSemaphorePermit>,
}

impl Guest {
    pub fn store(pool: Arc<Pool>, meter: Arc<Meter>) -> Store<Self> {
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        let engine = pool.engine.clone();
        let mut store =
            Store::new(&engine, Self { meter, table, wasi: None, pool, memory_bytes: 0, large: None });
        store.limiter_async(|guest| guest);
        store.set_hostcall_fuel(MAX_TRANSFER_BYTES);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| {
            let Self { meter, pool, .. } = store.data();
            meter.check()?;
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(meter.clone().give_way(pool.processors.clone()))))
        });
        store
    }

    /// Counts a host call, and gives the host that is to answer it.
    pub fn host(&mut self) -> Result<Arc<dyn Host>, Fault> {
        self.meter.count_call()?;
        self.meter.check()?;
        self.meter.host.clone().ok_or_else(|| {
            Fault::Trap("the policy called the host outside a step, where it can only log".to_owned())
        })
    }

    /// A host call that answers at once.
    pub fn ask<T>(&mut self, question: impl FnOnce(&dyn Host) -> T) -> wasmtime::Result<T> {
        let answer = question(&*self.host()?);
        self.meter.check()?;
        Ok(answer)
    }

    pub async fn reserve(&mut self, bytes: usize) -> Result<(), Fault> {
        let (wanted, limit) = (self.memory_bytes.saturating_add(bytes), self.meter.limits.memory_bytes);
        if wanted > limit {
            return Err(Fault::MemoryLimit(format!(
                "the policy needed more than its memory limit of {}",
                size(limit)
            )));
        }
        if wanted > LARGE_GUEST_BYTES && self.large.is_none() {
            self.large = Some(self.meter.wait_for(self.pool.large.clone()).await?);
        }
        self.memory_bytes = wanted;
        Ok(())
    }

    pub fn release(&mut self, bytes: usize) {
        self.memory_bytes = self.memory_bytes.saturating_sub(bytes);
    }

    /// Names the cause of a call that ended with no answer.
    pub fn fault(&self, error: &wasmtime::Error) -> Fault {
        if let Some(fault) = error.downcast_ref::<Fault>() {
            return fault.clone();
        }
        if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) {
            return Fault::Limit(format!("the policy held more than its limit of {MAX_HANDLES} handles"));
        }
        if matches!(error.downcast_ref(), Some(Trap::StackOverflow)) {
            return Fault::MemoryLimit(
                "the policy exhausted its stack; look for endless recursion".to_owned(),
            );
        }
        let cause = error.root_cause().to_string();
        // Wasmtime gives this error no public type.
        if cause.contains("fuel allocated for hostcalls") {
            let limit = size(MAX_TRANSFER_BYTES);
            return Fault::Limit(format!(
                "the policy passed the host more than its limit of {limit} in one call"
            ));
        }
        match self.wasi.as_ref().map(Wasi::last_errors).filter(|text| !text.is_empty()) {
            Some(text) => Fault::Trap(format!("{cause}, after it wrote: {text}")),
            None => Fault::Trap(cause),
        }
    }
}

/// Growth past a limit ends the call, where a mere refusal would surface as the language's own obscure abort.
#[async_trait]
impl ResourceLimiterAsync for Guest {
    async fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        max: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let growth = desired.saturating_sub(current);
        self.reserve(growth).await?;
        let possible = max.is_none_or(|max| desired <= max);
        if !possible {
            self.release(growth);
        }
        Ok(possible)
    }

    async fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        if desired > MAX_TABLE_ELEMENTS {
            let message = format!("the policy grew a table past its limit of {MAX_TABLE_ELEMENTS} elements");
            return Err(Fault::MemoryLimit(message).into());
        }
        Ok(true)
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES as usize
    }
}

pub fn size(bytes: usize) -> Bytes {
    Bytes(bytes as u64)
}

/// The start of a guest's text, which may be as long as the guest likes.
pub fn clip(mut text: String) -> String {
    const MAX_BYTES: usize = 16 << 10;
    if text.len() > MAX_BYTES {
        text.truncate(text.floor_char_boundary(MAX_BYTES));
        text.push_str("...");
    }
    text
}
