//! `kastellan policy push`.

use std::path::PathBuf;

use kastellan_catalog::Listing;

use super::project;
use crate::exit::{Exit, bad_input};
use crate::session::Session;
use crate::target::Target;
use crate::{output, session};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A policy's source folder or .wasm file
    #[arg(value_name = "NAME", default_value = ".")]
    policy: PathBuf,
    /// The name to store it under [default: the name in its source]
    #[arg(long)]
    name: Option<String>,
}

pub async fn run(target: &Target, Args { policy, name }: &Args) -> anyhow::Result<Exit> {
    if !project::is_path(policy) {
        return Err(bad_input(format_args!("{} is neither a policy's folder nor a file", policy.display())));
    }
    let entry = project::find(&*project::catalog(target)?, policy).await?;
    let name = name.as_ref().unwrap_or(&entry.name);
    kastellan_catalog::check_name(name).map_err(bad_input)?;
    let path = format!("/v1/policies/{name}");
    let upload = async |api: &Session| {
        // Refuses a server that holds the data folder for another config.
        api.clusters().await?;
        api.upload(&path, entry.component.to_vec()).await
    };
    let stored: Listing = session::with(target, upload).await?;
    if target.json {
        output::json(&stored)?;
    } else {
        output::line(format_args!("Pushed {name}, sha256 {}", entry.digest))?;
    }
    Ok(Exit::Success)
}
