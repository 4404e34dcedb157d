//! `kastellan backup`: a consistent copy of the database, also while a server runs.

use std::path::PathBuf;

use kastellan_server::Folder;
use kastellan_store::{FILE_NAME, SqliteStore};
use serde_json::json;

use crate::exit::{Exit, bad_input};
use crate::output;
use crate::target::Target;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The file to write, which must not exist; in a folder, one named after the time
    #[arg(value_name = "FILE")]
    destination: PathBuf,
}

pub async fn run(target: &Target, Args { mut destination }: Args) -> anyhow::Result<Exit> {
    if target.server.is_some() {
        return Err(bad_input("a backup is made on the server's own machine; leave out --server"));
    }
    let data_dir = target.data_dir()?;
    let folder = Folder::existing(&data_dir)?;
    let folder = folder.ok_or_else(|| {
        bad_input(format_args!("{} has no database to back up; see --data-dir", data_dir.display()))
    })?;
    if destination.is_dir() {
        destination.push(chrono::Utc::now().format("kastellan-%Y%m%dT%H%M%SZ.db").to_string());
    }
    if destination.exists() {
        return Err(bad_input(format_args!(
            "{} exists already, and was left as it is",
            destination.display()
        )));
    }
    SqliteStore::backup(&folder.database(), &destination).await?;
    let size_bytes = std::fs::metadata(&destination)?.len();
    if target.json {
        output::json(&json!({ "path": destination.to_string_lossy(), "size_bytes": size_bytes }))?;
    } else {
        output::line(format_args!(
            "Wrote {} ({}). To restore it, copy it into an empty data folder as {FILE_NAME}.",
            destination.display(),
            output::bytes(size_bytes)
        ))?;
    }
    Ok(Exit::Success)
}
