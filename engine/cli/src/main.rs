//! The `kastellan` command.

mod commands;
mod exit;
mod launch;
mod logs;
mod output;
mod session;
mod signals;
mod strimzi;
mod target;

use std::env::args_os;
use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A long dry run takes a fifth less time with it than with glibc's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs a Kafka cluster's routine operations, such as rebalancing and rolling restarts. Each operation is a policy: a
/// small program that Kastellan runs in a sandbox
#[derive(Debug, Parser)]
#[command(name = "kastellan", version, max_term_width = 110)]
#[command(after_help = "Examples:
  kastellan demo
  kastellan status --bootstrap-server localhost:9092
  kastellan run rebalance --bootstrap-server localhost:9092 --dry-run
  kastellan run rebalance --help

Exit codes: 0 for success, 1 for a failure, 2 for bad input.")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    target: target::Target,
}

impl Cli {
    fn read(words: impl Iterator<Item = OsString>) -> Result<Self, clap::Error> {
        let matches = Self::command().try_get_matches_from(words)?;
        let Self { command, mut target } = Self::from_arg_matches(&matches)?;
        target.server_is_flag = matches.value_source("server") == Some(ValueSource::CommandLine);
        Ok(Self { target: command.target(target), command })
    }
}

fn main() -> ExitCode {
    let (Cli { command, target }, topic) = match Cli::read(args_os()) {
        Ok(cli) => (cli, None),
        // Clap stops at `--help`, and knows nothing of a policy's settings.
        Err(error) => {
            let rest = args_os().filter(|word| word != "--help" && word != "-h");
            let cli = (error.kind() == ErrorKind::DisplayHelp).then(|| Cli::read(rest).ok()).flatten();
            let Some((topic, cli)) = cli.and_then(|cli| Some((cli.command.help_topic()?, cli))) else {
                error.exit()
            };
            (cli, Some(topic))
        }
    };
    // The usual 1,024 open files are a courtesy to programs that call `select`, and few for a large cluster.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    kastellan_kafka::install_cryptography();
    exit::code(tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let result = match topic {
            Some(topic) => runtime.block_on(Box::pin(topic.show(&target))),
            None => runtime.block_on(Box::pin(command.run(&target))),
        };
        // All that matters is on disk by now, and a policy that is still being compiled is not worth the wait.
        runtime.shutdown_background();
        result
    }))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_clash() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }

    /// The manual's reference is made from these texts.
    #[test]
    fn every_command_and_flag_has_a_description() {
        let mut commands = vec![<super::Cli as clap::CommandFactory>::command()];
        while let Some(command) = commands.pop() {
            assert!(command.get_about().is_some(), "{command}");
            for flag in command.get_arguments().filter(|flag| !flag.is_hide_set()) {
                assert!(flag.get_help().is_some(), "{command}: {}", flag.get_id());
            }
            commands.extend(command.get_subcommands().filter(|it| !it.is_hide_set()).cloned());
        }
    }
}
