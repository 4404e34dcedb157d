//! `kastellan policy inspect`.

use std::path::PathBuf;

use kastellan_catalog::Listing;
use serde_json::Value;

use super::project;
use crate::exit::{Exit, bad_input};
use crate::output::{self, Table};
use crate::session;
use crate::target::Target;

/// Bounds the walk through a schema that refers to itself.
const MAX_DEPTH: usize = 4;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A policy's folder, component or name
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
        field("Does", &paragraph(&description.description))?;
    }
    field("Version", &description.version)?;
    field("Digest", listing.digest.as_deref().unwrap_or_default())?;
    field("Size", &output::known(listing.size_bytes, |bytes| output::bytes(bytes as u64)))?;
    match description.grants.as_slice() {
        [] => field("Grants", "none; it only reads")?,
        grants if listing.builtin => field("Grants", &grants.join(", "))?,
        grants => field("Grants", &format!("{} (its job needs: grants = {grants:?})", grants.join(", ")))?,
    }
    let mut rows = Vec::new();
    if let Some(schema) = &description.settings {
        settings(schema, "", MAX_DEPTH, &mut rows);
    }
    if rows.is_empty() {
        return field("Settings", "none");
    }
    let mut table = Table::new(["SETTING", "TYPE", "DEFAULT", "DESCRIPTION"]);
    rows.into_iter().for_each(|row| table.row(row));
    output::line(format_args!("\n{table}"))
}

fn paragraph(text: &str) -> String {
    text.split("\n\n").next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A schema, and the alternatives that it offers.
fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    std::iter::once(schema)
        .chain(["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten())
}

fn settings(schema: &Value, prefix: &str, depth: usize, rows: &mut Vec<[String; 4]>) {
    for table in branches(schema).filter(|_| depth > 0) {
        for (key, member) in table["properties"].as_object().into_iter().flatten() {
            let required = table["required"].as_array().is_some_and(|keys| keys.iter().any(|it| it == key));
            let default = match &member["default"] {
                _ if required => "required".to_owned(),
                Value::Null | Value::Object(_) => String::new(),
                value => value.to_string(),
            };
            let about = paragraph(member["description"].as_str().unwrap_or_default());
            rows.push([format!("{prefix}{key}"), kind(member), default, about]);
            settings(member, &format!("{prefix}{key}."), depth - 1, rows);
            settings(&member["items"], &format!("{prefix}{key}[]."), depth - 1, rows);
        }
    }
}

fn kind(schema: &Value) -> String {
    let listed = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    let choices = branches(schema).flat_map(|it| [listed(&it["enum"]), listed(&it["const"])]).flatten();
    let mut names: Vec<_> = choices.filter(|it| !it.is_null()).map(|it| it.to_string()).collect();
    if names.is_empty() {
        for branch in branches(schema) {
            names.extend(listed(&branch["type"]).iter().filter_map(|name| match name.as_str()? {
                "null" => None,
                "array" => Some(format!("list of {}", kind(&branch["items"]))),
                "object" => Some("table".to_owned()),
                "string" => Some("text".to_owned()),
                name => Some(name.to_owned()),
            }));
        }
    }
    names.dedup();
    if names.is_empty() { "any".to_owned() } else { names.join(" or ") }
}
