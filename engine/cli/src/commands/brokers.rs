//! `kastellan brokers`: an operator's lasting word on a broker.

use serde_json::{Value, json};

use super::safe_to_stop;
use crate::exit::Exit;
use crate::output;
use crate::session::{self, escape};
use crate::target::Target;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Mark a broker so that no run gives it a replica
    Cordon(Broker),
    /// Mark a broker so that no run makes it a leader
    Demote(Broker),
    /// Remove a broker's marks
    Restore(Broker),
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
        Command::Cordon(Broker { id }) => {
            let drain = format!("`kastellan run rebalance --set remove_brokers={id}`");
            (
                id,
                "cordon",
                format!("is cordoned: no run gives it a replica.\nIt keeps those that it has until {drain}."),
            )
        }
        Command::Demote(Broker { id }) => (
            id,
            "demote",
            format!(
                "is demoted: no run makes it a leader.\nIt leads what it leads now until {MOVE_LEADERS}."
            ),
        ),
        Command::Restore(Broker { id }) => (
            id,
            "restore",
            format!(
                "has no marks, and no removed log directory.\nIt gets its leaders back with {MOVE_LEADERS}."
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
