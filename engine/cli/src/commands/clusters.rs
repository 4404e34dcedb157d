//! `kastellan clusters`, `freeze` and `unfreeze`: what is remembered of a whole cluster.

use kastellan_http::Cluster;
use serde_json::{Value, json};

use super::status::fleet;
use crate::exit::{Exit, bad_input};
use crate::output::{self, Table, known};
use crate::session::{self, escape};
use crate::target::Target;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the clusters, with their health, findings, marks and freezes
    List,
    /// Forget which Kafka cluster a name belongs to, after that cluster was rebuilt. Its marks and leases are dropped
    Forget {
        /// The cluster's name
        name: String,
    },
}

#[derive(Debug, clap::Args)]
pub struct Freeze {
    /// Why you freeze it. `kastellan status` and every waiting run show this
    #[arg(long, default_value = "frozen by an operator")]
    reason: String,
    #[command(flatten)]
    which: Which,
}

#[derive(Debug, Default, clap::Args)]
pub struct Which {
    /// Do this to every cluster. For some of them, give a pattern with --cluster
    #[arg(long)]
    all: bool,
}

impl Which {
    fn is_several(&self, target: &Target) -> anyhow::Result<bool> {
        if self.all && (target.cluster.is_some() || target.bootstrap_server.is_some()) {
            return Err(bad_input("--all means every cluster; leave out --cluster and --bootstrap-server"));
        }
        Ok(self.all || target.has_cluster_pattern())
    }
}

pub async fn run(target: &Target, command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::List => list(target).await,
        Command::Forget { name } => {
            let target = Target { cluster: Some(name), ..target.clone() };
            let result = |_: &Cluster| {
                "is forgotten. The name now belongs to the cluster that answers at its address.".to_owned()
            };
            tell(&target, false, "forget", json!({}), result).await
        }
    }
}

pub async fn freeze(target: &Target, args: Freeze) -> anyhow::Result<Exit> {
    let is_for_several = args.which.is_several(target)?;
    let result = |_: &Cluster| match is_for_several {
        true => "is frozen.".to_owned(),
        false => "is frozen: no run makes a new change until `kastellan unfreeze`.".to_owned(),
    };
    let exit = tell(target, is_for_several, "freeze", json!({ "reason": args.reason }), result).await?;
    if !target.json {
        output::line("Moves in flight still finish, and their throttles are still removed.")?;
    }
    Ok(exit)
}

pub async fn unfreeze(target: &Target, which: Which) -> anyhow::Result<Exit> {
    let result = |cluster: &Cluster| match &cluster.frozen {
        Some(reason) => format!("is still frozen: {reason}"),
        None => "is not frozen.".to_owned(),
    };
    tell(target, which.is_several(target)?, "unfreeze", json!({}), result).await
}

/// Several clusters are told at once, so that one that fails or hangs holds up no other.
async fn tell(
    target: &Target,
    is_for_several: bool,
    verb: &str,
    body: Value,
    result: impl Fn(&Cluster) -> String,
) -> anyhow::Result<Exit> {
    session::with(target, async |session| {
        if target.cluster.is_none()
            && !is_for_several
            && session.cluster().await.is_err()
            && session.cluster_names().await?.len() > 1
        {
            output::note(format_args!(
                "There are several clusters; `kastellan {verb} --all` takes every one."
            ));
        }
        let names =
            if is_for_several { session.cluster_names().await? } else { vec![session.cluster().await?] };
        let post =
            async |name: &String| session.post(&format!("/v1/clusters/{}/{verb}", escape(name)), &body).await;
        let (mut told, mut exit) = (Vec::<Cluster>::new(), Exit::Success);
        for (name, answer) in names.iter().zip(futures::future::join_all(names.iter().map(post)).await) {
            match answer {
                Ok(cluster) => told.push(cluster),
                Err(error) if !is_for_several => return Err(error),
                Err(error) => {
                    output::note(format_args!("error: cannot {verb} cluster {name}: {error:#}"));
                    exit = Exit::Failure;
                }
            }
        }
        match (target.json, is_for_several) {
            (true, true) => output::json(&json!({ "items": told })),
            (true, false) => told.iter().try_for_each(output::json),
            _ => told
                .iter()
                .try_for_each(|it| output::line(format_args!("Cluster {} {}", it.summary.name, result(it)))),
        }?;
        Ok(if verb == "unfreeze" && told.iter().any(|it| it.frozen.is_some()) { Exit::Failure } else { exit })
    })
    .await
}

async fn list(target: &Target) -> anyhow::Result<Exit> {
    let (clusters, is_sampled) =
        session::with(target, async |session| Ok((session.clusters().await?, session.has_samples()))).await?;
    let mut table = Table::new([
        "CLUSTER",
        "HEALTH",
        "FINDINGS",
        "ID",
        ">LEASES",
        ">PENDING",
        ">MOVING RUN",
        "MARKS",
        "FROZEN",
    ]);
    for cluster in &clusters {
        let marks = cluster.marks.iter().flat_map(|(id, marks)| {
            marks.iter().map(move |mark| format!("{id} {}", String::from(mark.clone())))
        });
        let marks: Vec<String> = marks.collect();
        table.row([
            cluster.summary.name.clone(),
            fleet::health(cluster),
            fleet::findings(cluster),
            known(cluster.id.clone(), |id| id),
            cluster.leases.to_string(),
            cluster.pending_leases.to_string(),
            known(cluster.mover, |run| run.to_string()),
            if marks.is_empty() { "-".to_owned() } else { marks.join(", ") },
            cluster.frozen.clone().unwrap_or_else(|| "no".to_owned()),
        ]);
    }
    if target.json { output::json(&json!({ "items": clusters })) } else { output::line(table) }?;
    if !is_sampled && !target.json && !clusters.is_empty() {
        output::note(
            "No server is running here, so their health is unknown. `kastellan status` checks it now.",
        );
    }
    Ok(Exit::Success)
}
