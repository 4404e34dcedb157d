//! `kastellan policy`: from nothing to a tested policy on a server.

pub mod export;

mod build;
mod expect;
mod inspect;
mod kit;
mod new;
mod project;
mod push;
mod scenario;
mod secrets;
mod stopwatch;
mod test;
mod tools;

use crate::exit::Exit;
use crate::target::Target;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Create a folder with a small working policy and its test
    New(new::Args),
    /// Compile a policy to NAME/NAME.wasm
    Build(build::Args),
    /// Test a policy against simulated clusters, as its scenario files describe
    Test(test::Args),
    /// Show a policy's version, its settings, and the kinds of change that it needs to be granted
    Inspect(inspect::Args),
    /// Upload a policy to a server
    Push(push::Args),
}

impl Args {
    /// Whether it works only on this machine's files.
    pub fn works_here(&self) -> bool {
        matches!(self.command, Command::New(_) | Command::Build(_) | Command::Test(_))
    }
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<Exit> {
    if args.works_here() {
        target.note_unused_server(
            "this works on files on this machine; `kastellan policy push` uploads a policy",
        );
    }
    match args.command {
        Command::New(args) => new::run(target, &args),
        Command::Build(args) => build::run(target, &args).await,
        Command::Test(args) => test::run(target, &args).await,
        Command::Inspect(args) => inspect::run(target, &args).await,
        Command::Push(args) => push::run(target, &args).await,
    }
}
