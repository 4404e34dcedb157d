//! Turns a component's bytes into a policy, or says why it is not one.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use kastellan_model::policy::{Compiler, LARGE_COMPONENT_BYTES, Policy};
use tokio::sync::Semaphore;
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Cache, CacheConfig, Config, Engine, PoolingAllocationConfig};

use crate::bindings::{self, PolicyPre};
use crate::guest::{Guest, MAX_CORE_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};
use crate::policy::WasmPolicy;
use crate::pool::{MAX_LIVE_GUESTS, Pool};

/// The version of `wit/` that this host offers.
pub const API_VERSION: &str = "1.0.0";

/// What a policy's author is told, where the policy's own SDK cannot.
pub const NO_NETWORK: &str = "A policy has no network. To reach a service, declare it as [hooks.NAME] in the config, \
    grant that hook to the job, and call it through the SDK's hooks module";

/// WASI's HTTP, and the modules of Node.js as `jco` imports them.
const NETWORK_IMPORTS: [&str; 4] = ["wasi:http/", "jco:node/http", "jco:node/net", "jco:node/tls"];
const PACKAGE: &str = "kastellan:policy/";
const GUEST_STACK_BYTES: usize = 1 << 20;
/// Host calls run on the guest's stack, below its own frames.
const HOST_STACK_BYTES: usize = 3 << 20;

/// Compiles components and runs them within their limits.
pub struct Sandbox {
    shared: Arc<Shared>,
    /// Two lanes, so that a built-in policy never waits for a Python one.
    small_compiles: Semaphore,
    large_compiles: Semaphore,
}

struct Shared {
    cache_dir: Option<PathBuf>,
    runtime: OnceLock<Result<Runtime, String>>,
}

struct Runtime {
    linker: Linker<Guest>,
    pool: Arc<Pool>,
}

impl Sandbox {
    /// Does no work until the first compilation. Compiled code is kept under `cache_dir`, which only this user
    /// may be able to write to.
    pub fn new(cache_dir: Option<&Path>) -> Self {
        // Wasmtime deletes the files that it does not know from its folder, so it gets one of its own.
        let cache_dir = cache_dir.map(|dir| dir.join("wasmtime"));
        Self {
            shared: Arc::new(Shared { cache_dir, runtime: OnceLock::new() }),
            small_compiles: Semaphore::new(2),
            large_compiles: Semaphore::new(1),
        }
    }
}

#[async_trait]
impl Compiler for Sandbox {
    async fn compile(&self, component: Arc<[u8]>) -> Result<Arc<dyn Policy>, String> {
        check_header(&component)?;
        let lane =
            if component.len() > LARGE_COMPONENT_BYTES { &self.large_compiles } else { &self.small_compiles };
        let turn = lane.acquire().await;
        let shared = self.shared.clone();
        let linked = tokio::task::spawn_blocking(move || {
            let runtime = shared.runtime.get_or_init(|| {
                Runtime::new(shared.cache_dir.as_deref())
                    .map_err(|error| format!("cannot start the sandbox: {error:#}"))
            });
            let runtime = runtime.as_ref()?;
            let linked = runtime.link(&component);
            release_freed_memory();
            Ok::<_, String>((linked?, runtime.pool.clone()))
        });
        let (linked, pool) = linked.await.map_err(|error| format!("the compiler failed: {error}"))??;
        drop(turn);
        Ok(Arc::new(WasmPolicy::describe(linked, pool).await?))
    }
}

impl Runtime {
    fn new(cache_dir: Option<&Path>) -> wasmtime::Result<Self> {
        let mut config = Config::new();
        config
            .epoch_interruption(true)
            .wasm_memory64(false)
            .max_wasm_stack(GUEST_STACK_BYTES)
            .async_stack_size(GUEST_STACK_BYTES + HOST_STACK_BYTES)
            .wasm_backtrace_max_frames(None)
            .generate_address_map(false)
            .cache(cache_dir.and_then(open_cache));
        // The slots need terabytes of address space, which some containers do not allow.
        let engine = Engine::new(config.clone().allocation_strategy(slots())).or_else(|error| {
            tracing::debug!("allocating policy instances on demand: {error:#}");
            Engine::new(&config)
        })?;
        let mut linker = Linker::new(&engine);
        crate::wasi::add_to_linker(&mut linker)?;
        bindings::Policy::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        Ok(Self { linker, pool: Arc::new(Pool::new(engine)?) })
    }

    fn link(&self, bytes: &[u8]) -> Result<PolicyPre<Guest>, String> {
        let engine = self.linker.engine();
        // Threads of its own: in a shared pool, a small component would queue behind a large one's functions.
        let threads = rayon::ThreadPoolBuilder::new().thread_name(|_| "policy-compile".to_owned()).build();
        let threads = threads.map_err(|error| format!("cannot start the compiler: {error}"))?;
        let component = threads
            .install(|| Component::from_binary(engine, bytes))
            .map_err(|error| format!("the component cannot be compiled: {error:#}"))?;

        let shape = component.component_type();
        let exports: Vec<_> = shape.exports(engine).map(|(name, _)| name).collect();
        shape
            .imports(engine)
            .map(|(name, _)| name)
            .chain(exports.iter().copied())
            .try_for_each(check_version)?;
        if !exports.iter().any(|name| name.starts_with("kastellan:policy/lifecycle@")) {
            return Err(
                "the component is not a policy: it does not export kastellan:policy/lifecycle".to_owned()
            );
        }
        let linked = self.linker.instantiate_pre(&component);
        let linked = linked.map_err(|error| {
            let mut imports = shape.imports(engine).map(|(name, _)| name);
            match imports.find(|name| NETWORK_IMPORTS.iter().any(|start| name.starts_with(start))) {
                Some(name) => format!("the component imports {name}. {NO_NETWORK}"),
                None => format!("the component needs what the sandbox does not offer: {error:#}"),
            }
        })?;
        PolicyPre::new(linked)
            .map_err(|error| format!("the component's exports are not a policy's: {error:#}"))
    }
}

/// Enough that no guest within its own limits can use up another's share.
fn slots() -> PoolingAllocationConfig {
    let mut slots = PoolingAllocationConfig::new();
    slots
        .total_component_instances(MAX_LIVE_GUESTS)
        .total_stacks(MAX_LIVE_GUESTS)
        .max_core_instances_per_component(MAX_CORE_INSTANCES)
        .total_core_instances(MAX_LIVE_GUESTS * MAX_CORE_INSTANCES)
        .max_memories_per_module(MAX_MEMORIES)
        .max_memories_per_component(MAX_MEMORIES)
        .total_memories(MAX_LIVE_GUESTS * MAX_MEMORIES)
        .max_tables_per_module(MAX_TABLES)
        .max_tables_per_component(MAX_TABLES)
        .total_tables(MAX_LIVE_GUESTS * MAX_TABLES)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_core_instance_size(8 << 20)
        .max_component_instance_size(16 << 20);
    slots
}

fn open_cache(dir: &Path) -> Option<Cache> {
    let open = || {
        let mut config = CacheConfig::new();
        config.with_directory(std::path::absolute(dir)?);
        Cache::new(config)
    };
    open()
        .inspect_err(|error| tracing::warn!("compiling policies with no cache: {}: {error:#}", dir.display()))
        .ok()
}

fn check_header(bytes: &[u8]) -> Result<(), String> {
    match bytes {
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => Ok(()),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            Err("it is a WebAssembly module, not a component; `kastellan policy build` makes one".to_owned())
        }
        [] => Err("it is empty".to_owned()),
        _ => Err("it is not a WebAssembly component; `kastellan policy build` makes one".to_owned()),
    }
}

fn check_version(interface: &str) -> Result<(), String> {
    let Some((_, wanted)) = interface.strip_prefix(PACKAGE).and_then(|rest| rest.split_once('@')) else {
        return Ok(());
    };
    let numbers =
        |version: &str| version.split('.').map_while(|part| part.parse().ok()).collect::<Vec<u64>>();
    if numbers(wanted) > numbers(API_VERSION) {
        return Err(format!(
            "it was built for policy API {wanted}, and this Kastellan offers {API_VERSION}; upgrade Kastellan, or \
             build the policy again with this one's `kastellan policy build`"
        ));
    }
    Ok(())
}

/// Cranelift frees tens of megabytes that glibc would otherwise keep for as long as the server lives.
fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code, reason = "malloc_trim takes no pointer and may be called from any thread")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Wraps a core module that was built with the Rust SDK as a component.
pub fn componentize(module: &[u8]) -> Result<Vec<u8>, String> {
    let encode = || wit_component::ComponentEncoder::default().validate(true).module(module)?.encode();
    encode().map_err(|error| format!("{error:#}"))
}
