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
    /// Write a small working policy, with a test, into a new folder
    New(new::Args),
    /// Make a policy's component, NAME/NAME.wasm
    Build(build::Args),
    /// Run scenarios against a simulated cluster
    Test(test::Args),
    /// Show a policy's digest, settings and the grants that it needs
    Inspect(inspect::Args),
    /// Upload a policy to a server
    Push(push::Args),
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<Exit> {
    if matches!(args.command, Command::New(_) | Command::Build(_) | Command::Test(_)) {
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
