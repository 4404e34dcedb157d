//! One module for each family of commands.

mod backup;
mod brokers;
mod check;
mod clusters;
mod database;
mod demo;
mod elect;
mod findings;
mod help;
mod jobs;
mod leases;
mod plan;
mod policy;
mod reassign;
mod reload;
mod run;
mod runs;
mod safe_to_stop;
mod serve;
mod snapshot;
mod status;

use clap::CommandFactory;

use crate::exit::{Exit, bad_input};
use crate::target::Target;
use crate::{logs, output};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Watch Kastellan work on a simulated cluster, or with --bootstrap-server on a real one
    Demo(demo::Args),
    /// Start the server: it runs the scheduled jobs, watches the clusters, and serves the web console and the API
    Serve(serve::Args),
    /// Validate the config file, and show when each job starts next
    Check(check::Args),
    /// Show what is wrong with a cluster, and list its brokers, topics, consumer groups or quotas
    Status(status::Args),
    /// Run a policy once, such as rebalance, migrate, roll or audit
    Run(run::Args),
    /// List and start jobs. A job is a policy with its settings and schedule, named in the config
    #[command(subcommand)]
    Jobs(jobs::Command),
    /// List, show, pause, approve, cancel and roll back runs. A run is one execution of a policy
    #[command(subcommand)]
    Runs(runs::Command),
    /// List the problems that Kastellan has found, with what to do about each
    Findings(findings::Args),
    /// List and undo leases: the throttles and other temporary changes that Kastellan has made
    #[command(subcommand)]
    Leases(leases::Command),
    /// Cordon or demote a broker, or ask whether it is safe to stop
    #[command(subcommand)]
    Brokers(brokers::Command),
    /// List the clusters, or forget one that has been rebuilt
    #[command(subcommand)]
    Clusters(clusters::Command),
    /// Stop every run from making new changes to a cluster. Moves in flight still finish
    Freeze(clusters::Freeze),
    /// Allow changes to a cluster again, after a freeze or after a restore from a backup
    Unfreeze(clusters::Which),
    /// Plan a rebalance and print it as Kafka's reassignment JSON. Nothing is changed
    Plan(plan::Args),
    /// Move partitions. It takes the flags of kafka-reassign-partitions.sh
    Reassign(reassign::Args),
    /// Elect preferred leaders. It takes the flags of kafka-leader-election.sh
    Elect(elect::Args),
    /// Print a cluster's brokers, partitions and configs as JSON, for use with --snapshot
    Snapshot,
    /// Create, build, test and upload policies of your own
    Policy(policy::Args),
    /// Back up Kastellan's database. A server may be running
    Backup(backup::Args),
    /// Restore a backup into an empty database
    Restore(database::Restore),
    /// Move Kastellan's database from SQLite to PostgreSQL
    #[command(subcommand)]
    Database(database::Command),
    /// Print a script that completes commands and flags in your shell
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
    #[command(name = kastellan_server::SUPERVISOR_COMMAND, hide = true)]
    SuperviseHook,
}

impl Command {
    /// Every command falls back on `./kastellan.toml`, unless it is about a server, which has its own config.
    pub fn target(&self, given: Target) -> Target {
        // These ignore KASTELLAN_SERVER, so that it can stay set in a shell.
        let works_here = match self {
            Self::Serve(_) | Self::Check(_) | Self::Restore(_) | Self::Database(_) => true,
            Self::Policy(args) => args.works_here(),
            _ => false,
        };
        let asks_server = if works_here { given.server_is_flag } else { given.server.is_some() };
        match self {
            _ if asks_server => given,
            // An address alone must not start the config's jobs.
            Self::Serve(_) | Self::Demo(_) => given.or_local_config(),
            _ => given.or_local_config().or_config_of_its_address(),
        }
    }

    /// What `--help` after the name of a policy or a job is about.
    pub fn help_topic(&self) -> Option<help::Topic> {
        match self {
            Self::Run(args) => Some(help::Topic::Policy(args.policy.clone())),
            Self::Jobs(jobs::Command::Run(args)) => Some(help::Topic::Job(args.name.clone())),
            _ => None,
        }
    }

    pub async fn run(self, target: &Target) -> anyhow::Result<Exit> {
        match &self {
            Self::Serve(_) if target.json => logs::start("info", logs::Format::Json),
            Self::Serve(args) => logs::start("info", args.log_format),
            // A command shows its run's own log, which says the same.
            _ => logs::start("error", logs::Format::Text),
        }
        match &self {
            Self::Serve(_) | Self::Demo(_) if target.server_is_flag => {
                return Err(bad_input(
                    "this command starts a server on this machine; leave out --server, or give its address with --listen",
                ));
            }
            Self::Completions { .. } => target.note_unused_server("the script is this program's own"),
            _ if target.snapshot.is_some() => {
                target.note_unused_server("a snapshot is simulated on this machine")
            }
            _ => {}
        }
        match self {
            Self::Demo(args) => demo::run(target, args).await,
            Self::Serve(args) => serve::run(target, args).await,
            Self::Check(args) => check::run(target, args).await,
            Self::Status(args) => status::run(target, args).await,
            Self::Run(args) => run::run(target, args).await,
            Self::Jobs(command) => jobs::run(target, command).await,
            Self::Runs(command) => runs::run(target, command).await,
            Self::Findings(args) => findings::run(target, args).await,
            Self::SuperviseHook => kastellan_server::supervise().await.map(|()| Exit::Success),
            Self::Leases(command) => leases::run(target, command).await,
            Self::Brokers(command) => brokers::run(target, command).await,
            Self::Clusters(command) => clusters::run(target, command).await,
            Self::Freeze(args) => clusters::freeze(target, args).await,
            Self::Unfreeze(which) => clusters::unfreeze(target, which).await,
            Self::Plan(args) => plan::run(target, args).await,
            Self::Reassign(args) => reassign::run(target, args).await,
            Self::Elect(args) => elect::run(target, args).await,
            Self::Snapshot => snapshot::run(target).await,
            Self::Policy(args) => policy::run(target, args).await,
            Self::Backup(args) => backup::run(target, args).await,
            Self::Restore(args) => database::restore(target, args).await,
            Self::Database(command) => database::run(target, command).await,
            Self::Completions { shell } => {
                // The generator panics on a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Cli::command(), "kastellan", &mut script);
                output::write(|out| out.write_all(&script)).map(|()| Exit::Success)
            }
        }
    }
}
