//! `kastellan leases`: the temporary changes that are in a cluster now.

use kastellan_records::RunId;
use kastellan_runtime::{LeaseList, LeaseState, LeaseView, Released, RunView};
use serde_json::json;

use crate::exit::Exit;
use crate::output::{self, Table, count, known, shorten_value};
use crate::session::{self, Session, escape};
use crate::target::Target;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the throttles, temporary configs and quota overrides that are in force, also those of another Kastellan
    List,
    /// Undo the leases that no unfinished run needs, by restoring the original values
    Release(Release),
}

#[derive(Debug, clap::Args, serde::Serialize)]
pub struct Release {
    /// Also undo the leases of unfinished runs, which are then paused, and end quota overrides early
    #[arg(long)]
    all: bool,
    /// Undo only this run's leases, even if the run is unfinished
    #[arg(long, value_name = "ID", conflicts_with = "all")]
    run: Option<RunId>,
    /// Take over the cluster and its leases from another Kastellan, which must be gone for good. Its throttles stay until
    /// their moves end
    #[arg(long)]
    take_over: bool,
    /// Also end the quota overrides that other Kastellans have made
    #[arg(long)]
    foreign_overrides: bool,
    /// Forget the leases that cannot be undone, such as those on a broker that will never return
    #[arg(long)]
    abandon: bool,
}

pub async fn run(target: &Target, command: Command) -> anyhow::Result<Exit> {
    session::with(target, async |session| match command {
        Command::List => list(target, session).await,
        Command::Release(args) => release(target, session, &args).await,
    })
    .await
}

async fn list(target: &Target, session: &Session) -> anyhow::Result<Exit> {
    // Several names for one cluster share its leases.
    let mut ids = std::collections::BTreeSet::new();
    let clusters = session.clusters().await?.into_iter();
    let names: Vec<String> = clusters
        .filter(|it| it.id.clone().is_none_or(|id| ids.insert(id)))
        .map(|it| it.summary.name)
        .collect();
    if names.is_empty() {
        output::note(
            "Only the data folder was read. Add --bootstrap-server or --config to see another Kastellan's leases too.",
        );
    }
    let mut all = LeaseList::default();
    for name in names {
        let list: LeaseList = session.get(&format!("/v1/clusters/{}/leases", escape(&name))).await?;
        if let Some(holder) = &list.held_by {
            output::note(format_args!(
                "Cluster {name} is held by {holder}. If that is gone for good, `kastellan leases release --take-over` \
                 undoes its leases."
            ));
        }
        if let Some(error) = &list.ledger_error {
            output::note(format_args!(
                "warning: the ledger of cluster {name} could not be read, so leases may be missing: {error}"
            ));
        }
        all.items.extend(list.items);
        (all.held_by, all.ledger_error) =
            (all.held_by.or(list.held_by), all.ledger_error.or(list.ledger_error));
    }
    match all.items.is_empty() {
        _ if target.json => output::json(&all)?,
        true if all.ledger_error.is_some() => {}
        true => output::line("There are no leases.")?,
        false => output::line(table(&all.items))?,
    }
    Ok(if all.ledger_error.is_some() { Exit::Failure } else { Exit::Success })
}

async fn release(target: &Target, session: &Session, args: &Release) -> anyhow::Result<Exit> {
    let cluster = match args.run {
        Some(id) if session.clusters().await?.len() > 1 => {
            session.get::<RunView>(&format!("/v1/runs/{id}")).await?.summary.cluster
        }
        _ => session.cluster().await?,
    };
    let path = format!("/v1/clusters/{}/leases/release", escape(&cluster));
    session.admit_others();
    let released: Released = session.post(&path, &json!(args)).await?;
    released.notes.iter().for_each(output::note);
    if target.json {
        output::json(&released)?;
    } else {
        let parts =
            [("Undid", &released.undone), ("Abandoned", &released.abandoned), ("Left", &released.remaining)];
        let parts = parts.iter().filter(|(_, leases)| !leases.is_empty());
        let parts: Vec<String> = parts
            .map(|(verb, leases)| format!("{verb} {}:\n{}", count(leases.len(), "lease"), undoing(leases)))
            .collect();
        output::line(if parts.is_empty() { "There are no leases.".to_owned() } else { parts.join("\n\n") })?;
    }
    let is_left =
        |states: &[LeaseState]| released.remaining.iter().any(|lease| states.contains(&lease.state));
    if args.run.is_none()
        && !args.all
        && !args.take_over
        && is_left(&[LeaseState::Held, LeaseState::Replaced])
    {
        output::note(
            "Those that are in use were left. --all undoes them too, and a move that they throttle then copies at \
             full speed.",
        );
    }
    if args.run.is_none() && is_left(&[LeaseState::Foreign]) {
        output::note("Other Kastellans' overrides were left; --foreign-overrides ends them too.");
    }
    Ok(if is_left(&[LeaseState::Pending]) { Exit::Failure } else { Exit::Success })
}

fn shown(value: &Option<String>) -> String {
    value.as_deref().map_or_else(|| "(not set)".to_owned(), shorten_value)
}

fn table(leases: &[LeaseView]) -> Table {
    let mut table =
        Table::new(["CLUSTER", "RESOURCE", "KEY", "VALUE", "ORIGINAL", "STATE", ">RUN", "SINCE", "NOTE"]);
    for lease in leases {
        let state = match lease.state {
            LeaseState::Held => "held",
            LeaseState::Pending => "pending",
            LeaseState::Foreign => "foreign",
            LeaseState::Replaced => "replaced",
        };
        let ends = lease.expires_at.map(|at| format!("ends {}", output::ago(at)));
        table.row([
            lease.cluster.clone(),
            lease.resource.clone(),
            lease.key.clone(),
            shown(&lease.value),
            shown(&lease.original),
            state.to_owned(),
            known(lease.run, |run| run.to_string()),
            output::ago(lease.created_at),
            ends.into_iter().chain(lease.note.clone()).collect::<Vec<_>>().join("; "),
        ]);
    }
    table
}

fn undoing(leases: &[LeaseView]) -> Table {
    let mut table = Table::new(["RESOURCE", "KEY", "VALUE", "ORIGINAL", "NOTE"]);
    for lease in leases {
        let (value, note) = (shown(&lease.value), lease.note.clone().unwrap_or_default());
        table.row([lease.resource.clone(), lease.key.clone(), value, shown(&lease.original), note]);
    }
    table
}
