//! `kastellan backup`: a consistent copy of the database, also while a server runs.

use std::path::{Path, PathBuf};

use anyhow::Context;
use kastellan_server::{Database, Folder};
use serde_json::json;

use crate::exit::{Exit, bad_input};
use crate::target::Target;
use crate::{output, session};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The file to write, which must not exist. Given a folder, writes a file there that is named after the time
    #[arg(value_name = "FILE")]
    destination: PathBuf,
}

pub async fn run(target: &Target, Args { mut destination }: Args) -> anyhow::Result<Exit> {
    if destination.is_dir() {
        destination.push(chrono::Utc::now().format("kastellan-%Y%m%dT%H%M%SZ.db").to_string());
    }
    if destination.exists() {
        return Err(bad_input(format_args!(
            "{} exists already, and was left as it is",
            destination.display()
        )));
    }
    match target.server {
        Some(_) => download(target, &destination).await?,
        None => copy(target, &destination).await?,
    }
    let size_bytes = std::fs::metadata(&destination)?.len();
    if target.json {
        output::json(&json!({ "path": destination.to_string_lossy(), "size_bytes": size_bytes }))?;
    } else {
        output::line(format_args!(
            "Wrote {} ({}). `kastellan restore` reads it.",
            destination.display(),
            output::bytes(size_bytes)
        ))?;
    }
    Ok(Exit::Success)
}

async fn copy(target: &Target, destination: &Path) -> anyhow::Result<()> {
    let (config, data_dir) = (target.load_config()?, target.data_dir()?);
    let missing =
        || bad_input(format_args!("{} has no database to back up; see --data-dir", data_dir.display()));
    let folder = match config.database {
        Some(_) => Folder::create(&data_dir)?,
        None => Folder::existing(&data_dir)?.ok_or_else(missing)?,
    };
    // A server has PostgreSQL's URL, which this shell may lack.
    if !folder.database().exists() && session::is_served_on(&folder).await? {
        return download(target, destination).await;
    }
    Ok(Database::open(&config, &folder).await?.backup(destination).await?)
}

/// Under another name until it is whole, so that no part can be taken for a backup. Only this user can read it.
async fn download(target: &Target, destination: &Path) -> anyhow::Result<()> {
    let cannot_write = || format!("cannot write {}", destination.display());
    let folder = std::path::absolute(destination)?.with_file_name("");
    let mut partial =
        tempfile::Builder::new().suffix(".partial").tempfile_in(folder).with_context(cannot_write)?;
    session::with(target, async |session| session.post_into("/v1/backup", &mut partial).await).await?;
    partial.as_file().sync_all().with_context(cannot_write)?;
    partial.persist_noclobber(destination).map(drop).with_context(cannot_write)
}
