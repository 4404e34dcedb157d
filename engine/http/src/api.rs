//! What the routes share, and the router that joins them.

use std::convert::Infallible;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::extract::FromRef;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use kastellan_catalog::Entry;
use kastellan_config::ServerConfig;
use kastellan_records::StoreResult;
use kastellan_runtime::{Engine, EngineResult};
use kastellan_sampler::Sampler;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tower_http::catch_panic::CatchPanicLayer;

use crate::guard::{self, Access, Queues};
use crate::listener::{Bound, Certificate};
use crate::metrics::Metrics;
use crate::{
    ConfigRefusal, DatabaseView, Leader, Listener, Problem, ServeError, console, openapi, routes, sso,
    webhooks,
};

/// How long requests under way may go on once the server is told to stop.
const DRAIN: Duration = Duration::from_secs(5);

/// An engine, and what the routes need beside it. A server has a new one whenever it gains or loses the lead.
#[async_trait]
pub trait Installation: Send + Sync {
    fn engine(&self) -> Engine;

    fn sampler(&self, cluster: &str) -> Option<Arc<Sampler>>;

    /// On SQLite, always.
    fn is_leader(&self) -> bool;

    /// `None` for a store in memory.
    fn database(&self) -> Option<DatabaseView>;

    /// That of its own term as the leader on PostgreSQL.
    fn epoch(&self) -> Option<i64>;

    /// For a server that is not the leader: brings its engine up to date with the store, and says who is.
    async fn catch_up(&self) -> EngineResult<Option<Leader>>;

    /// Why each job that could not start a run now could not.
    async fn job_faults(&self) -> Vec<String>;

    /// A consistent copy of the database, which is gone once it is closed.
    async fn backup(&self) -> StoreResult<File>;

    /// Stores a policy under its name, or with none, deletes it.
    async fn share_policy(&self, name: &str, entry: Option<&Entry>) -> StoreResult<()>;
}

/// The API, across all the installations that it has. Cheap to clone.
#[derive(Clone)]
pub struct Front(Arc<Inner>);

struct Inner {
    installation: watch::Sender<Arc<dyn Installation>>,
    access: RwLock<Arc<Access>>,
    metrics: Metrics,
    network_queues: Queues,
    local_queues: Queues,
    bound: Mutex<Option<Bound>>,
    config_refusal: Mutex<Option<ConfigRefusal>>,
}

/// The API as one request finds it.
#[derive(Clone)]
pub(crate) struct Api {
    front: Front,
    installation: Arc<dyn Installation>,
    engine: Engine,
}

impl FromRef<Front> for Api {
    fn from_ref(front: &Front) -> Self {
        let installation = front.0.installation.borrow().clone();
        Self { front: front.clone(), engine: installation.engine(), installation }
    }
}

/// A new config that has passed every check, so that taking it cannot fail.
pub struct Reload {
    config: ServerConfig,
    certificate: Option<Certificate>,
}

impl Front {
    pub fn new(config: ServerConfig, installation: Arc<dyn Installation>) -> Self {
        Self(Arc::new(Inner {
            installation: watch::Sender::new(installation),
            access: RwLock::new(Arc::new(Access::new(config, None))),
            metrics: Metrics::default(),
            network_queues: Queues::default(),
            local_queues: Queues::default(),
            bound: Mutex::default(),
            config_refusal: Mutex::default(),
        }))
    }

    pub fn switch_to(&self, installation: Arc<dyn Installation>) {
        self.0.installation.send_replace(installation);
    }

    pub fn set_config_refused(&self, cause: Option<&str>) {
        self.0.metrics.config_refused.set(cause.is_some().into());
        let mut refusal = self.0.config_refusal.lock();
        let since = refusal.as_ref().map_or_else(chrono::Utc::now, |first| first.since);
        *refusal = cause.map(|cause| ConfigRefusal { since, cause: Some(cause.to_owned()) });
    }

    pub fn router(&self) -> Router {
        let not_found = async |uri: Uri| {
            Problem::not_found(format!("there is no route {}; /openapi.json lists them", uri.path()))
        };
        let wrong_method = async |method: Method, uri: Uri| {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        };
        Router::from(routes::guarded())
            .route_layer(from_fn_with_state(self.clone(), guard::take_turns))
            .route_layer(from_fn_with_state(self.clone(), guard::leave_writes_to_the_leader))
            .route_layer(from_fn_with_state(self.clone(), guard::authenticate))
            .merge(crate::cruise_control::routes(self))
            .merge(routes::public())
            .merge(sso::routes())
            .route("/openapi.json", axum::routing::get(openapi::serve))
            .with_state(self.clone())
            .merge(console::routes())
            .method_not_allowed_fallback(wrong_method)
            .fallback(not_found)
            .layer(CatchPanicLayer::custom(|_| {
                Problem::internal("the request met a fault in Kastellan; its log has the cause")
                    .into_response()
            }))
            .layer(from_fn_with_state(self.clone(), guard::screen))
    }

    /// Answers requests, counts runs and delivers webhooks, until `stop`.
    pub async fn serve(&self, listener: Listener, stop: CancellationToken) -> Result<(), ServeError> {
        *self.0.bound.lock() = Some(listener.bound());
        tokio::select! {
            served = listener.serve(self.router(), stop, DRAIN) => served,
            never = self.work_while_leading() => match never {},
        }
    }

    async fn work_while_leading(&self) -> Infallible {
        let mut switches = self.0.installation.subscribe();
        loop {
            let api = Api::from_ref(self);
            tokio::select! {
                _ = switches.changed() => {}
                never = api.metrics().count_runs(api.engine()) => return never,
                never = webhooks::deliver(&api) => return never,
            }
        }
    }

    /// Checks a new config against the address that the server has, and reads its certificate.
    pub async fn prepare(&self, config: ServerConfig) -> Result<Reload, ServeError> {
        let bound = self.0.bound.lock().clone();
        let certificate = match bound {
            Some(bound) => bound.check(&config).await?,
            None => None,
        };
        Ok(Reload { config, certificate })
    }

    pub fn reload(&self, Reload { config, certificate }: Reload) {
        if let (Some(bound), Some(certificate)) = (&*self.0.bound.lock(), certificate) {
            bound.renew(&certificate);
        }
        let mut access = self.0.access.write();
        *access = Arc::new(Access::new(config, Some(&access)));
    }
}

impl Api {
    pub(crate) fn console_url(&self) -> Option<String> {
        self.access().config.public_url.clone().or_else(|| self.front.0.bound.lock().as_ref()?.named_url())
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.engine
    }

    pub(crate) fn sampler(&self, cluster: &str) -> Option<Arc<Sampler>> {
        self.installation.sampler(cluster)
    }

    pub(crate) fn installation(&self) -> &dyn Installation {
        &*self.installation
    }

    pub(crate) fn access(&self) -> Arc<Access> {
        self.front.0.access.read().clone()
    }

    /// The command line on the server's machine waits for nobody on the network.
    pub(crate) fn queues(&self, local: bool) -> &Queues {
        if local { &self.front.0.local_queues } else { &self.front.0.network_queues }
    }

    pub(crate) fn config_refusal(&self) -> Option<ConfigRefusal> {
        self.front.0.config_refusal.lock().clone()
    }

    pub(crate) fn metrics(&self) -> &Metrics {
        &self.front.0.metrics
    }
}
