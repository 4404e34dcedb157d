//! `kastellan brokers`: sets and removes a broker's marks.

use serde_json::{Value, json};

use super::safe_to_stop;
use crate::exit::Exit;
use crate::output;
use crate::session::{self, escape};
use crate::target::Target;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Mark a broker so that no run gives it a new replica. Its replicas stay
    Cordon(Broker),
    /// Mark a broker so that no run makes it a leader. Its leaders stay until a rebalance
    Demote(Broker),
    /// Remove all of a broker's marks, or only its cordon or its demotion
    Restore {
        #[command(flatten)]
        broker: Broker,
        /// Remove only the cordon, so that it may get replicas again
        #[arg(long, conflicts_with = "demotion")]
        cordon: bool,
        /// Remove only the demotion, so that it may lead partitions again
        #[arg(long)]
        demotion: bool,
    },
    /// Stop listing a broker that is gone for good
    Forget {
        #[command(flatten)]
        broker: Broker,
        /// Also unregister it from Kafka, which otherwise lists it as fenced
        #[arg(long)]
        unregister: bool,
    },
    /// Say, by exit code, whether a broker can be stopped without harm
    SafeToStop(safe_to_stop::Args),
}

#[derive(Debug, clap::Args)]
pub struct Broker {
    /// The broker's id
    #[arg(value_parser = clap::value_parser!(i32).range(0..))]
    id: i32,
}

const MOVE_LEADERS: &str = "`kastellan run rebalance --set leaders_only=true`";

pub async fn run(target: &Target, command: Command) -> anyhow::Result<Exit> {
    let (id, verb, result) = match command {
        Command::SafeToStop(args) => return safe_to_stop::run(target, args).await,
        Command::Cordon(Broker { id }) => (
            id,
            "cordon",
            format!(
                "is cordoned: no run gives it a new replica.\nIts replicas have not moved. To move them away, run \
                 `kastellan run rebalance --set remove_brokers={id}`."
            ),
        ),
        Command::Demote(Broker { id }) => (
            id,
            "demote",
            format!(
                "is demoted: no run makes it a leader.\nIts leaders have not moved. To move them away, run \
                 {MOVE_LEADERS}."
            ),
        ),
        Command::Restore { broker: Broker { id }, cordon: true, .. } => (
            id,
            "uncordon",
            "is not cordoned.\nTo give it its share of the replicas, run `kastellan run rebalance`."
                .to_owned(),
        ),
        Command::Restore { broker: Broker { id }, demotion: true, .. } => {
            (id, "undemote", format!("is not demoted.\nTo give it its leaders back, run {MOVE_LEADERS}."))
        }
        Command::Restore { broker: Broker { id }, .. } => (
            id,
            "restore",
            format!(
                "has no marks, and runs may use all its log directories.\nIf it was demoted, give it its leaders \
                 back with {MOVE_LEADERS}."
            ),
        ),
        Command::Forget { broker: Broker { id }, unregister: true } => {
            (id, "unregister", "is unregistered from Kafka, and forgotten.".to_owned())
        }
        Command::Forget { broker: Broker { id }, unregister: false } => (
            id,
            "forget",
            format!(
                "is forgotten.\nA KRaft cluster keeps it registered until `kastellan brokers forget {id} --unregister`."
            ),
        ),
    };
    session::with(target, async |session| {
        let cluster = session.cluster().await?;
        let answer: Value = session
            .post(&format!("/v1/clusters/{}/brokers/{id}/{verb}", escape(&cluster)), &json!({}))
            .await?;
        if target.json {
            output::json(&answer)
        } else {
            output::line(format_args!("Broker {id} of cluster {cluster} {result}"))
        }?;
        Ok(Exit::Success)
    })
    .await
}
