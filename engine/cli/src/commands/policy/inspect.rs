//! `kastellan policy inspect`.

use std::path::PathBuf;

use kastellan_catalog::Listing;

use super::project;
use crate::exit::{Exit, bad_input};
use crate::output::{self, settings};
use crate::session;
use crate::target::Target;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A policy's name, source folder or .wasm file
    #[arg(value_name = "NAME", default_value = ".")]
    policy: PathBuf,
}

pub async fn run(target: &Target, Args { policy }: &Args) -> anyhow::Result<Exit> {
    let listing = if target.server.is_some() && !project::is_path(policy) {
        let listings: Vec<Listing> =
            session::with(target, async |api| api.list("/v1/policies").await).await?;
        let listing = listings.into_iter().find(|listing| policy.as_os_str() == &*listing.name);
        listing.ok_or_else(|| bad_input(format_args!("the server has no policy {}", policy.display())))?
    } else {
        target.note_unused_server("that policy is a file or folder on this machine");
        project::find(&*project::catalog(target)?, policy).await?.listing()
    };
    if target.json { output::json(&listing) } else { show(&listing) }?;
    Ok(if listing.quarantined.is_some() { Exit::Failure } else { Exit::Success })
}

fn show(listing: &Listing) -> anyhow::Result<()> {
    let field = |name: &str, value: &str| output::line(format_args!("{name:<9}{}", output::one_line(value)));
    field("Policy", &format!("{}{}", listing.name, if listing.builtin { " (built in)" } else { "" }))?;
    let Some(description) = &listing.description else {
        return field("Broken", listing.quarantined.as_deref().unwrap_or_default());
    };
    if !description.description.is_empty() {
        field("Does", &settings::first_paragraph(&description.description))?;
    }
    field("Version", &description.version)?;
    field("Digest", listing.digest.as_deref().unwrap_or_default())?;
    field("Size", &output::known(listing.size_bytes, |bytes| output::bytes(bytes as u64)))?;
    match description.grants.as_slice() {
        [] => field("Grants", "none; it only reads")?,
        grants if listing.builtin => field("Grants", &grants.join(", "))?,
        grants => field("Grants", &format!("{} (its job needs: grants = {grants:?})", grants.join(", ")))?,
    }
    match settings::described(description, |_| true) {
        list if list.is_empty() => field("Settings", "none"),
        list => output::line(format_args!("\nSettings:\n{list}")),
    }
}
