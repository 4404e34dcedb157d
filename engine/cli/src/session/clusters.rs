//! Which of the engine's clusters a command is about.

use kastellan_config::{ClusterSource, share_an_address};
use kastellan_http::Cluster;
use kastellan_server::Folder;

use super::{Session, escape};
use crate::exit::bad_input;

impl Session {
    /// The engine's name for the target's cluster.
    pub async fn cluster(&self) -> anyhow::Result<String> {
        if self.target.has_cluster_pattern() {
            return Err(bad_input(
                "this command is about one cluster; give its name with --cluster, not a pattern",
            ));
        }
        let mut chosen = self.clusters().await?;
        // After a rename, the former name is listed without an address until its runs have ended.
        let addressed = chosen.iter().filter(|it| it.bootstrap_servers.is_some());
        let ids: Vec<String> = addressed.filter_map(|it| it.id.clone()).collect();
        chosen.retain(|it| {
            it.bootstrap_servers.is_some() || !it.id.as_ref().is_some_and(|id| ids.contains(id))
        });
        if chosen.len() > 1 {
            let names: Vec<&str> = chosen.iter().map(|cluster| cluster.summary.name.as_str()).collect();
            return Err(bad_input(format_args!("choose a cluster with --cluster: {}", names.join(", "))));
        }
        let none = || bad_input("no cluster is given; use --bootstrap-server, --config or --server");
        Ok(chosen.pop().ok_or_else(none)?.summary.name)
    }

    /// Of all that the target means. There is at least one, since an answer about none would be a guess.
    pub async fn cluster_names(&self) -> anyhow::Result<Vec<String>> {
        let names: Vec<String> = self.clusters().await?.into_iter().map(|it| it.summary.name).collect();
        if names.is_empty() { Ok(vec![self.cluster().await?]) } else { Ok(names) }
    }

    /// The start of the routes about the target's cluster.
    pub async fn cluster_path(&self) -> anyhow::Result<String> {
        Ok(format!("/v1/clusters/{}", escape(&self.cluster().await?)))
    }

    /// The one that the target names, or else all.
    pub async fn clusters(&self) -> anyhow::Result<Vec<Cluster>> {
        let mut known: Vec<Cluster> = self.list("/v1/clusters").await?;
        if self.is_transient() {
            return Ok(known);
        }
        let names: Vec<String> = known.iter().map(|cluster| cluster.summary.name.clone()).collect();
        let has = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        if let Some(name) = &self.target.cluster {
            known.retain(|cluster| self.target.means_cluster(&cluster.summary.name));
            if known.is_empty() && self.target.bootstrap_server.is_none() {
                return Err(bad_input(format_args!("there is no cluster {name:?}; the clusters are: {has}")));
            }
        }
        if let Some(servers) = self.target_address()? {
            self.keep_those_at(&servers, &mut known).await?;
            if known.is_empty() {
                let whom = self.folder.as_deref().map_or("the server".to_owned(), Folder::describe_holder);
                return Err(bad_input(format_args!(
                    "{whom} does not manage the cluster at {servers} (its clusters: {has}); add it to that \
                     config, or use another data folder with --data-dir"
                )));
            }
        } else if self.target.config.is_some() && self.target.server.is_none() && self.node().is_none() {
            self.keep_those_configured(&mut known)?;
        }
        Ok(known)
    }

    /// For a config that has several clusters, or a simulated one.
    fn keep_those_configured(&self, known: &mut Vec<Cluster>) -> anyhow::Result<()> {
        let own = self.target.load_config()?.engine.clusters;
        let is_own = |cluster: &Cluster| match own.get(&cluster.summary.name).map(|own| &own.source) {
            Some(ClusterSource::Snapshot(_)) => cluster.simulated,
            Some(ClusterSource::Kafka { bootstrap_servers, .. }) => cluster
                .bootstrap_servers
                .as_ref()
                .is_some_and(|theirs| share_an_address(bootstrap_servers, theirs)),
            None => own.is_empty(),
        };
        known.retain(is_own);
        if known.is_empty() && !own.is_empty() {
            let whom = self.folder.as_deref().map_or("the server".to_owned(), Folder::describe_holder);
            return Err(bad_input(format_args!(
                "{whom} manages none of this config's clusters ({}); give its own config with --config, or use \
                 another data folder with --data-dir",
                self.target.config.clone().unwrap_or_default().display()
            )));
        }
        Ok(())
    }

    /// Where the flags or the config say that the cluster is. An engine that is already running may have been
    /// started with another config, and must not be asked to act on its own cluster instead.
    fn target_address(&self) -> anyhow::Result<Option<String>> {
        if self.target.config.is_none() || self.target.server.is_some() {
            return Ok(self.target.bootstrap_server.clone());
        }
        match self.target.choose(&self.target.load_config()?).map(|(_, cluster)| cluster.source) {
            Ok(ClusterSource::Kafka { bootstrap_servers, .. }) => Ok(Some(bootstrap_servers)),
            _ => Ok(None),
        }
    }

    /// One cluster has many addresses, so failing a common one its id decides.
    async fn keep_those_at(&self, servers: &str, known: &mut Vec<Cluster>) -> anyhow::Result<()> {
        let shares_one = |cluster: &Cluster| {
            cluster.bootstrap_servers.as_ref().is_some_and(|theirs| share_an_address(servers, theirs))
        };
        if known.iter().any(shares_one) {
            known.retain(shares_one);
            return Ok(());
        }
        let (_, cluster) = self.target.choose(&self.target.load_config()?)?;
        let id = kastellan_server::cluster_id(&cluster.source).await?;
        known.retain(|cluster| cluster.id.as_ref() == Some(&id));
        Ok(())
    }
}
