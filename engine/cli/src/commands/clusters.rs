//! `kastellan clusters`, `freeze` and `unfreeze`: what is remembered of a whole cluster.

use kastellan_http::Cluster;
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::output::{self, Table, known};
use crate::session::{self, escape};
use crate::target::Target;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the clusters, with their marks, leases and freezes
    List,
    /// Let a name mean the cluster that its address leads to now, after a rebuild; drops its marks and leases
    Forget { name: String },
}

#[derive(Debug, clap::Args)]
pub struct Freeze {
    /// Shown to every run that has to wait
    #[arg(long, default_value = "frozen by an operator")]
    reason: String,
}

pub async fn run(target: &Target, command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::List => list(target).await,
        Command::Forget { name } => {
            let target = Target { cluster: Some(name), ..target.clone() };
            tell(&target, "forget", json!({}), |_| {
                "now means whichever cluster its address leads to.".to_owned()
            })
            .await
        }
    }
}

pub async fn freeze(target: &Target, args: Freeze) -> anyhow::Result<Exit> {
    let result = |_: &Cluster| {
        "is frozen: no run makes a new change until `kastellan unfreeze`.\nMoves in flight finish, and leases are still undone.".to_owned()
    };
    tell(target, "freeze", json!({ "reason": args.reason }), result).await
}

pub async fn unfreeze(target: &Target) -> anyhow::Result<Exit> {
    let result = |cluster: &Cluster| match &cluster.frozen {
        Some(reason) => format!("is still frozen: {reason}"),
        None => "is not frozen.".to_owned(),
    };
    tell(target, "unfreeze", json!({}), result).await
}

async fn tell(
    target: &Target,
    verb: &str,
    body: Value,
    result: impl FnOnce(&Cluster) -> String,
) -> anyhow::Result<Exit> {
    session::with(target, async |session| {
        let path = format!("/v1/clusters/{}/{verb}", escape(&session.cluster().await?));
        let cluster: Cluster = session.post(&path, &body).await?;
        if target.json {
            output::json(&cluster)
        } else {
            output::line(format_args!("Cluster {} {}", cluster.summary.name, result(&cluster)))
        }?;
        Ok(if verb == "unfreeze" && cluster.frozen.is_some() { Exit::Failure } else { Exit::Success })
    })
    .await
}

async fn list(target: &Target) -> anyhow::Result<Exit> {
    let clusters = session::with(target, async |session| session.clusters().await).await?;
    let mut table = Table::new(["CLUSTER", "ID", ">LEASES", ">PENDING", ">MOVING RUN", "MARKS", "FROZEN"]);
    for cluster in &clusters {
        let marks = cluster.marks.iter().flat_map(|(id, marks)| {
            marks.iter().map(move |mark| format!("{id} {}", String::from(mark.clone())))
        });
        let marks: Vec<String> = marks.collect();
        table.row([
            cluster.summary.name.clone(),
            known(cluster.id.clone(), |id| id),
            cluster.leases.to_string(),
            cluster.pending_leases.to_string(),
            known(cluster.mover, |run| run.to_string()),
            if marks.is_empty() { "-".to_owned() } else { marks.join(", ") },
            cluster.frozen.clone().unwrap_or_else(|| "no".to_owned()),
        ]);
    }
    if target.json { output::json(&json!({ "items": clusters })) } else { output::line(table) }?;
    Ok(Exit::Success)
}
