//! `kastellan policy new`.

use std::fs;
use std::path::PathBuf;

use super::project::Language;
use super::{kit, tools};
use crate::exit::{Exit, bad_input};
use crate::output;
use crate::target::Target;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The policy's name, which is also its folder
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// The language to write it in
    #[arg(long, value_enum, default_value = "python", ignore_case = true)]
    lang: Language,
}

pub fn run(target: &Target, Args { folder, lang }: &Args) -> anyhow::Result<Exit> {
    let name = folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy();
    kastellan_catalog::check_name(&name).map_err(bad_input)?;
    if kastellan_catalog::is_builtin(&name) {
        return Err(bad_input(format_args!("{name} is a built-in policy; choose another name")));
    }
    if *lang == Language::Rust && name.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(bad_input(format_args!(
            "{name} cannot name a Rust package, since it starts with a digit"
        )));
    }
    if folder.exists() && !fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(bad_input(format_args!("{} exists already; choose another name", folder.display())));
    }

    let (template, source) = match lang {
        Language::Python => ("policies/sdk/templates/python/", "policy.py"),
        Language::Js => ("policies/sdk/templates/js/", "policy.js"),
        Language::Rust => ("policies/sdk/templates/rust/", "src/lib.rs"),
    };
    for (path, text) in kit::under(template).chain(kit::under("policies/sdk/templates/common/")) {
        // Under their real names, these would act on the repository that holds the templates.
        let path = path.replace("gitignore", ".gitignore").replace(".template", "");
        kit::write(&folder.join(path), &text.replace("policy-name", &name))?;
    }
    if *lang == Language::Rust {
        kit::write(&folder.join("Cargo.lock"), kit::file("policies/Cargo.lock"))?;
    }
    kit::install(folder, *lang)?;

    let source = folder.join(source);
    if target.json {
        output::json(
            &serde_json::json!({ "name": name, "folder": folder.to_string_lossy(), "source": source.to_string_lossy() }),
        )?;
    } else {
        output::line(format_args!("Wrote {}. Next:", source.display()))?;
        if let Err(missing) = tools::find(folder, *lang) {
            output::line(format_args!("  {}", missing.install))?;
        }
        output::line(format_args!("  kastellan policy test {}", tools::quoted(folder)))?;
    }
    Ok(Exit::Success)
}
