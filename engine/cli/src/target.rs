//! The flags that say which cluster, and which Kastellan, a command is about.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kastellan_catalog::Catalog;
use kastellan_config::{
    ClusterConfig, ClusterSource, Config, Secrets, is_pattern, matches_cluster, share_an_address,
};
use kastellan_input::file;
use kastellan_sandbox::Sandbox;
use kastellan_server::Folder;

use crate::exit::bad_input;
use crate::output;

const DEFAULT_CLUSTER: &str = "default";
const LOCAL_CONFIG: &str = "kastellan.toml";

/// They can stand anywhere on the command line.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Target {
    /// The Kafka brokers to connect to, separated by commas
    #[arg(long, global = true, value_name = "HOST:PORT", alias = "bootstrap-servers")]
    pub bootstrap_server: Option<String>,
    /// A client.properties file with the TLS and SASL settings, as Kafka's own tools take it
    #[arg(long, global = true, value_name = "FILE", alias = "admin.config")]
    pub command_config: Option<PathBuf>,
    /// Work on a simulated cluster, made from this output of `kastellan snapshot`
    #[arg(long, global = true, value_name = "FILE")]
    pub snapshot: Option<PathBuf>,
    /// Send the command to this Kastellan server, or to a leader and its standbys, separated by commas. The token is read
    /// from KASTELLAN_TOKEN
    #[arg(long, global = true, value_name = "URL", env = "KASTELLAN_SERVER")]
    pub server: Option<String>,
    /// The server was named on the command line, and not only by the variable.
    #[arg(skip)]
    pub server_is_flag: bool,
    /// Kastellan's config file [default: ./kastellan.toml, unless --snapshot, --server or another cluster's address is given]
    #[arg(long, global = true, value_name = "FILE", env = "KASTELLAN_CONFIG")]
    pub config: Option<PathBuf>,
    /// The cluster's name, if there are several. status, findings, freeze and unfreeze also take a pattern such as
    /// 'prod-*'
    #[arg(long, global = true, value_name = "NAME")]
    pub cluster: Option<String>,
    /// The folder in which Kastellan keeps its database [default: the config's data_dir, or ~/.local/state/kastellan]
    #[arg(long, global = true, value_name = "FOLDER", env = "KASTELLAN_DATA_DIR")]
    pub data_dir: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// When showing a run or a dry run, show its whole report and not only the main points
    #[arg(long, global = true)]
    pub verbose: bool,
}

impl Target {
    /// With no config and no cluster to go by, the config in this folder.
    pub fn or_local_config(&self) -> Self {
        let local = Some(PathBuf::from(LOCAL_CONFIG)).filter(|path| self.is_bare() && path.exists());
        Self { config: self.config.clone().or(local), ..self.clone() }
    }

    /// Whether it names neither a config nor a cluster's source.
    pub fn is_bare(&self) -> bool {
        self.config.is_none() && self.bootstrap_server.is_none() && self.snapshot.is_none()
    }

    /// An address that the config in this folder knows must not get past that config's freeze and guardrails.
    pub fn or_config_of_its_address(self) -> Self {
        let local = Path::new(LOCAL_CONFIG);
        let is_known = self.config.is_none()
            && self.bootstrap_server.is_some()
            && Config::load(local, Secrets::Skip).is_ok_and(|it| self.find(&it.engine.clusters).is_some());
        if is_known { Self { config: Some(local.to_owned()), ..self } } else { self }
    }

    pub fn detail(&self) -> output::Detail {
        if self.verbose { output::Detail::Full } else { output::Detail::Brief }
    }

    pub fn has_cluster_pattern(&self) -> bool {
        self.cluster.as_deref().is_some_and(is_pattern)
    }

    /// Whether `--cluster` is missing, or names or matches this one.
    pub fn means_cluster(&self, name: &str) -> bool {
        self.cluster
            .as_deref()
            .is_none_or(|own| own == name || (is_pattern(own) && matches_cluster(own, name)))
    }

    /// For work that is done on this machine whatever `--server` says. The variable is meant for other commands.
    pub fn note_unused_server(&self, because: &str) {
        if self.server_is_flag {
            output::note(format_args!("warning: --server is not used, since {because}"));
        }
    }

    /// The config file, with the cluster that the other flags give.
    pub fn load_config(&self) -> anyhow::Result<Config> {
        self.load_config_with(Secrets::Skip)
    }

    pub fn load_config_with(&self, secrets: Secrets) -> anyhow::Result<Config> {
        let name = self.cluster.as_deref().unwrap_or(DEFAULT_CLUSTER);
        if self.has_cluster_pattern() && self.source()?.is_some() {
            return Err(bad_input(
                "a pattern in --cluster needs a config or a server; it cannot be used with --bootstrap-server or --snapshot",
            ));
        }
        let (path, source) = match (&self.config, self.source()?) {
            (Some(path), source) => (path, source),
            (None, Some(source)) => return Ok(Config::for_source(name, source)),
            (None, None) => return Ok(Config::default()),
        };
        let mut config = Config::load(path, secrets).map_err(bad_input)?;
        let Some(source) = source else { return Ok(config) };
        let clusters = &mut config.engine.clusters;
        match (&source, self.find(clusters)) {
            (ClusterSource::Kafka { command_config: given, .. }, Some(name)) => {
                if let Some(ClusterSource::Kafka { command_config, .. }) =
                    clusters.get_mut(&name).map(|cluster| &mut cluster.source)
                {
                    *command_config = given.clone().or(command_config.take());
                }
            }
            // It stands in for the config's cluster, under that one's guardrails and jobs.
            (ClusterSource::Snapshot(_), Some(name)) => {
                clusters.entry(name).and_modify(|cluster| cluster.source = source);
            }
            (_, None) if clusters.contains_key(name) => {
                return Err(bad_input(format_args!(
                    "{} gives cluster {name} other addresses than --bootstrap-server does; leave one of the two \
                     out, or name the other cluster with --cluster",
                    path.display()
                )));
            }
            (_, None) => drop(clusters.insert(name.to_owned(), ClusterConfig::new(source))),
        }
        Ok(config)
    }

    fn source(&self) -> anyhow::Result<Option<ClusterSource>> {
        let absolute = |path: &Path| {
            std::path::absolute(path).map_err(|error| bad_input(format_args!("{path:?}: {error}")))
        };
        match (&self.bootstrap_server, &self.snapshot) {
            (Some(_), Some(_)) => Err(bad_input("give either --bootstrap-server or --snapshot")),
            (Some(servers), None) => Ok(Some(ClusterSource::Kafka {
                bootstrap_servers: servers.clone(),
                command_config: self.command_config.as_deref().map(absolute).transpose()?,
            })),
            (None, _) if self.command_config.is_some() => Err(bad_input(
                "--command-config needs --bootstrap-server; in a config, set the cluster's command_config",
            )),
            (None, snapshot) => Ok(snapshot.clone().map(ClusterSource::Snapshot)),
        }
    }

    /// The name of the one cluster that fits the flags, if only one does.
    fn find(&self, clusters: &BTreeMap<String, ClusterConfig>) -> Option<String> {
        let fits = |(name, cluster): &(&String, &ClusterConfig)| {
            let at_address = match (&self.bootstrap_server, &cluster.source) {
                (None, _) => true,
                (Some(ours), ClusterSource::Kafka { bootstrap_servers, .. }) => {
                    share_an_address(ours, bootstrap_servers)
                }
                (Some(_), ClusterSource::Snapshot(_)) => false,
            };
            at_address && self.cluster.as_ref().is_none_or(|wanted| wanted == *name)
        };
        let mut fitting = clusters.iter().filter(fits);
        fitting.next().filter(|_| fitting.next().is_none()).map(|(name, _)| name.clone())
    }

    /// The cluster of `config` that the flags mean.
    pub fn choose(&self, config: &Config) -> anyhow::Result<(String, ClusterConfig)> {
        let clusters = &config.engine.clusters;
        let simulated = || clusters.get_key_value(DEFAULT_CLUSTER).filter(|_| self.snapshot.is_some());
        let found = self.find(clusters).and_then(|name| clusters.get_key_value(&name)).or_else(simulated);
        let names = clusters.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        found.map(|(name, cluster)| (name.clone(), cluster.clone())).ok_or_else(|| match &self.cluster {
            _ if clusters.is_empty() => {
                bad_input("no cluster is given, and this folder has no kastellan.toml that names one; use --bootstrap-server, --config, --snapshot or --server")
            }
            Some(name) => bad_input(format_args!("there is no cluster {name:?}; the clusters are: {names}")),
            None => bad_input(format_args!("choose a cluster with --cluster: {names}")),
        })
    }

    pub fn data_dir(&self) -> anyhow::Result<PathBuf> {
        self.data_dir_under(&self.load_config()?)
    }

    /// The data folder, if there are records to find through it. Only the default one may be out of reach.
    pub fn existing_folder(&self) -> anyhow::Result<Option<Arc<Folder>>> {
        let config = self.load_config()?;
        if config.database.is_some() {
            return Folder::create(&self.data_dir_under(&config)?).map(Some);
        }
        let found = self.data_dir_under(&config).and_then(|path| Folder::existing(&path));
        if self.data_dir.is_some() || config.data_dir.is_some() { found } else { Ok(found.ok().flatten()) }
    }

    pub fn data_dir_under(&self, config: &Config) -> anyhow::Result<PathBuf> {
        let chosen = self.data_dir.clone().or(config.data_dir.clone());
        let path = chosen.or_else(|| Some(base_dir("XDG_STATE_HOME", ".local/state")?.join("kastellan")));
        path.ok_or_else(|| bad_input("this user has no home folder; give --data-dir"))
    }

    /// Where compiled policies are kept.
    pub fn cache_dir(&self) -> Option<PathBuf> {
        Some(base_dir("XDG_CACHE_HOME", ".cache")?.join("kastellan/compiled"))
    }

    /// The built-in policies, and those in the config's policy folder.
    pub fn catalog(&self, config: &Config) -> Arc<Catalog> {
        Arc::new(Catalog::new(Arc::new(Sandbox::new(self.cache_dir().as_deref())), config.policy_dir.clone()))
    }
}

/// A file that the user named; `-` is standard input.
pub fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    let limit = file::MAX_DATA_BYTES;
    let read = if path == Path::new("-") { file::read_stdin(limit) } else { file::read(path, limit) };
    read.map_err(|error| bad_input(format_args!("cannot read {}: {error}", path.display())))
}

fn base_dir(variable: &str, under_home: &str) -> Option<PathBuf> {
    let given = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    given.or_else(|| Some(std::env::home_dir()?.join(under_home)))
}
