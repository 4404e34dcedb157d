//! `kastellan restore` and `kastellan database import`: filling an empty database.

use std::path::PathBuf;
use std::sync::Arc;

use kastellan_config::Config;
use kastellan_server::{Database, Folder, Lock};
use serde_json::json;

use super::serve;
use crate::exit::{Exit, bad_input};
use crate::output;
use crate::target::Target;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Copy the data folder's SQLite database into the empty PostgreSQL database that the config names
    Import,
}

#[derive(Debug, clap::Args)]
pub struct Restore {
    /// A file that `kastellan backup` has written
    #[arg(value_name = "FILE")]
    backup: PathBuf,
}

async fn hold(target: &Target) -> anyhow::Result<(Config, Arc<Folder>, Lock)> {
    if target.server_is_flag {
        return Err(bad_input(
            "this command works on a database that no server is using; leave out --server",
        ));
    }
    let (config, folder) = (target.load_config()?, Folder::create(&target.data_dir()?)?);
    let lock = serve::lock(&folder).await?;
    Ok((config, folder, lock))
}

pub async fn run(target: &Target, Command::Import: Command) -> anyhow::Result<Exit> {
    let (config, folder, lock) = hold(target).await?;
    let (place, kept) = Database::import(&config, &folder, &lock).await?;
    match target.json {
        true => output::json(&json!({ "database": place, "kept": kept })),
        false => output::line(format_args!(
            "Moved the history, and any policies in policy_dir, to {place}. Start the servers, and they carry on with its runs.\n\
             The SQLite file is kept as {kept}, and nothing reads it any more."
        )),
    }
    .map(|()| Exit::Success)
}

pub async fn restore(target: &Target, Restore { backup }: Restore) -> anyhow::Result<Exit> {
    let (config, folder, lock) = hold(target).await?;
    let (place, policies) = Database::restore(&config, &folder, &lock, &backup).await?;
    policies.iter().for_each(|file| output::note(format_args!("Wrote the uploaded policy {file}.")));
    match target.json {
        true => output::json(&json!({ "database": place })),
        false => output::line(format_args!(
            "Restored {} to {place}. A server started on it changes nothing until `kastellan unfreeze`.",
            backup.display()
        )),
    }
    .map(|()| Exit::Success)
}
