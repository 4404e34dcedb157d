//! A host whose cluster is empty, and answers only when a test lets it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use kastellan_model::host::*;
use kastellan_model::*;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

pub struct Stub {
    settings: String,
    pub calls: Mutex<Vec<&'static str>>,
    pub asked: Notify,
    pub answers: Semaphore,
    pub abandon: AtomicBool,
}

impl Stub {
    pub fn answering(settings: serde_json::Value) -> Arc<Self> {
        let stub = Self::silent(settings);
        stub.answers.add_permits(1);
        stub
    }

    pub fn silent(settings: serde_json::Value) -> Arc<Self> {
        Arc::new(Self {
            settings: settings.to_string(),
            calls: Mutex::default(),
            asked: Notify::new(),
            answers: Semaphore::new(0),
            abandon: AtomicBool::new(false),
        })
    }

    async fn answer<T: Default>(&self, call: &'static str) -> HostResult<T> {
        self.asked.notify_one();
        drop(self.answers.acquire().await);
        self.calls.lock().push(call);
        Ok(T::default())
    }
}

macro_rules! host {
    (at_once { $($sync:ident($($sync_arg:ty),*) -> $sync_answer:ty;)* } when_let { $($call:ident($($arg:ty),*) -> $answer:ty;)* }) => {
        #[async_trait]
        impl Host for Stub {
            fn abandoned(&self) -> bool {
                self.abandon.load(Ordering::SeqCst)
            }

            fn settings(&self, _: &[String]) -> String {
                self.settings.clone()
            }

            $(fn $sync(&self, $(_: $sync_arg),*) -> $sync_answer {
                Default::default()
            })*

            $(async fn $call(&self, $(_: $arg),*) -> HostResult<$answer> {
                self.answer(stringify!($call)).await
            })*

            async fn metadata(&self, _: Scope<'_>) -> HostResult<Metadata> {
                self.answer("metadata").await
            }

            async fn storage(&self, _: Scope<'_>) -> HostResult<Storage> {
                self.answer("storage").await
            }

            async fn configs(&self, _: &[ConfigResource], _: &[&str]) -> HostResult<Vec<HostResult<Configs>>> {
                self.answer("configs").await
            }

            async fn hook_kind(&self, _: &str) -> HostResult<hooks::HookKind> {
                self.answer("hook_kind").await.map(|()| hooks::HookKind::ReadOnly)
            }

            async fn get(&self, _: StorageScope, _: &str) -> HostResult<Option<Vec<u8>>> {
                self.answer("get").await
            }
        }
    };
}

host! {
    at_once {
        info(&str) -> Option<String>;
        now() -> Timestamp;
        utc_offset_secs() -> i32;
        blocked() -> Option<Block>;
        window_closes() -> Option<Timestamp>;
        wake_on(&str) -> ();
        log(Level, &str) -> ();
        progress(&str) -> ();
        finding(NewFinding) -> ();
        not_checked(Vec<Unchecked>) -> ();
        marks() -> Marks;
        regions() -> Vec<Region>;
        capacities() -> kastellan_model::Capacities;
        off_limits(&str) -> bool;
        partition_bytes_in(&str) -> Vec<f64>;
        moves_in_flight() -> Vec<MoveInFlight>;
        rates() -> BTreeMap<BrokerId, u64>;
        operator_bounds() -> RateBounds;
        quota_overrides() -> Vec<QuotaOverride>;
    }
    when_let {
        put(StorageScope, &str, Option<Vec<u8>>) -> ();
        quorum() -> Quorum;
        await_approval(&str) -> ();
        read_hook(&str, hooks::HookRequest) -> hooks::HookReply;
        start_hook(&str, &str, hooks::HookRequest) -> ();
        hook_call(&str) -> Option<(hooks::HookCall, String)>;
        nodes() -> Nodes;
        check_stops(Vec<Vec<BrokerId>>) -> Vec<HostResult<()>>;
        move_leaders_away(BrokerId) -> usize;
        give_leaders_back(BrokerId) -> usize;
        add_voter(BrokerId, Vec<Endpoint>) -> ();
        remove_voter(BrokerId) -> ();
        metadata_version() -> MetadataVersion;
        finalize_metadata_version(i16) -> ();
        hidden() -> Hidden;
        latest(&str) -> Vec<Reading>;
        history(&str, &[String], Timestamp) -> Vec<Series>;
        produce_latency() -> BTreeMap<BrokerId, Duration>;
        elect(Vec<PartitionId>) -> Refusals;
        check_moves(Vec<(PartitionId, Replicas)>, bool) -> Refusals;
        start_moves(Vec<(PartitionId, Replicas)>, bool) -> Refusals;
        cancel_moves(Vec<PartitionId>) -> Refusals;
        set_log_dir(PartitionId, BrokerId, String) -> ();
        cordon(BrokerId) -> ();
        remove_log_dir(BrokerId, String) -> ();
        traffic(Duration) -> kastellan_model::Traffic;
        set_rates(Vec<(BrokerId, u64)>, &str) -> ();
        clear_rates(Vec<BrokerId>) -> ();
        set_configs(ConfigChange) -> ();
        estimate_retention(&str, RetentionLimit) -> Option<u64>;
        lower_retention(&str, RetentionLimit, Duration) -> bool;
        restore_retention(&str) -> ();
        quotas() -> Vec<Quota>;
        set_quotas(Vec<QuotaChange>) -> ();
        override_quota(Quota, Duration) -> ();
    }
}
