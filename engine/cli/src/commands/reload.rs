//! Gives a server its new config: at a SIGHUP, and when its files have changed.
//!
//! It loads the config again and again and compares the results, so it follows every file and symlink that loading does.

use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kastellan_config::{ClusterSource, Config};
use kastellan_input::file;
use kastellan_server::Node;
use tokio::sync::Notify;

/// A change is taken once two looks in a row agree, so that its writer has finished.
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// With a large config, loading takes one part in this many of the time, as long as that keeps the watch useful.
const REST: u32 = 100;
const LONGEST_REST: Duration = Duration::from_secs(30);
/// The cause of a refusal may lie elsewhere: a broker may have yet to learn a new password.
const RETRY_EVERY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum When {
    /// Whenever one of the files changes, and on SIGHUP
    #[default]
    OnChange,
    /// Only on SIGHUP
    OnSignal,
}

/// What the files amount to at one time.
#[derive(Clone, PartialEq)]
struct Look {
    config: Result<Config, String>,
    /// Of the files that the config only names, and that others read.
    fingerprint: u64,
}

impl Look {
    fn of(config: anyhow::Result<Config>) -> Self {
        let mut hasher = DefaultHasher::new();
        if let Ok(Config { server, engine, .. }) = &config {
            for path in server.tls.iter().flat_map(|tls| [&tls.certificate, &tls.key]) {
                path.is_file().then(|| file::read(path, file::MAX_CONFIG_BYTES).ok()).hash(&mut hasher);
            }
            for cluster in engine.clusters.values() {
                if let ClusterSource::Kafka { command_config: Some(path), .. } = &cluster.source {
                    kastellan_kafka::fingerprint(path).hash(&mut hasher);
                }
            }
        }
        Self { config: config.map_err(|error| format!("{error:#}")), fingerprint: hasher.finish() }
    }
}

pub struct Reloader {
    /// Must give equal configs for as long as the files stay the same.
    load: Arc<dyn Fn() -> anyhow::Result<Config> + Send + Sync>,
    when: When,
    /// The last that the server has taken or refused.
    tried: Look,
    refused_at: Option<Instant>,
}

impl Reloader {
    /// Call before the files that `config` names are read, so that no change to them is missed.
    pub fn new(
        config: &Config,
        when: When,
        load: impl Fn() -> anyhow::Result<Config> + Send + Sync + 'static,
    ) -> Self {
        Self { load: Arc::new(load), when, tried: Look::of(Ok(config.clone())), refused_at: None }
    }

    pub async fn run(mut self, node: &Node, hangups: &Notify) -> Infallible {
        let (mut previous, mut rest) = (self.tried.clone(), LOOK_EVERY);
        loop {
            let is_asked = tokio::select! {
                () = hangups.notified() => true,
                () = tokio::time::sleep(rest), if self.when == When::OnChange => false,
            };
            let (began, load) = (Instant::now(), self.load.clone());
            let look = tokio::task::spawn_blocking(move || Look::of(load())).await;
            let look = look.unwrap_or_else(|fault| Look::of(Err(fault.into())));
            rest = (began.elapsed() * REST).clamp(LOOK_EVERY, LONGEST_REST);
            let is_news = is_asked || look != self.tried;
            let is_due = is_news || self.refused_at.is_some_and(|at| at.elapsed() >= RETRY_EVERY);
            if is_asked || (is_due && look == previous) {
                self.take(node, look.clone(), is_news).await;
            }
            previous = look;
        }
    }

    async fn take(&mut self, node: &Node, look: Look, is_news: bool) {
        let taken = match look.config.clone() {
            Ok(config) => node.reload(config).await.map_err(|error| format!("{error:#}")),
            Err(cause) => Err(cause),
        };
        (self.tried, self.refused_at) = (look, taken.is_err().then(Instant::now));
        node.set_config_refused(taken.as_ref().err().map(String::as_str));
        match taken {
            Ok(()) => tracing::info!("reloaded the config"),
            Err(cause) if is_news => {
                tracing::error!("the config was not reloaded, and the old one stays: {cause}")
            }
            Err(_) => {}
        }
    }
}
