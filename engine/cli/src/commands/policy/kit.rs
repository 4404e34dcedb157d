//! The WIT, SDKs and templates that this binary carries, and their copy in a project's `.kastellan` folder.

use std::fs;
use std::path::Path;

use anyhow::Context;

use super::project::Language;

pub const FOLDER: &str = ".kastellan";

/// By their paths in the repository.
static FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/kit.rs"));

const JS_ENTRY: &str = "export { default as lifecycle } from \"../policy.js\";\n";
const JS_BUNDLE: &str = "import { fileURLToPath } from \"node:url\";

export default {
  external: [/^kastellan:/],
  resolve: { alias: { kastellan: fileURLToPath(new URL(\"js/index.js\", import.meta.url)) } },
};
";

/// The files whose path starts with `prefix`, by the rest of it.
pub fn under(prefix: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().filter_map(move |&(path, text)| Some((path.strip_prefix(prefix)?, text)))
}

pub fn file(path: &str) -> &'static str {
    FILES.iter().find(|file| file.0 == path).map_or("", |file| file.1)
}

/// Brings a project's copy of the SDK up to this version.
pub fn install(project: &Path, language: Language) -> anyhow::Result<()> {
    let root = project.join(FOLDER);
    let copy =
        |from, to: &str| under(from).try_for_each(|(path, text)| write(&root.join(to).join(path), text));
    write(&root.join(".gitignore"), "*\n")?;
    copy("wit/", "wit")?;
    match language {
        Language::Python => copy("policies/sdk/python/", "python"),
        Language::Js => {
            write(&root.join("component.js"), JS_ENTRY)?;
            write(&root.join("bundle.mjs"), JS_BUNDLE)?;
            copy("policies/sdk/js/", "js")
        }
        Language::Rust => {
            write(&root.join("rust/Cargo.toml"), &rust_workspace()?)?;
            copy("policies/input/", "rust/input")?;
            copy("policies/sdk/rust/", "rust/sdk/rust")
        }
    }
}

/// The policies' own workspace, from which the SDK's crates inherit, cut down to those crates.
fn rust_workspace() -> anyhow::Result<String> {
    let mut manifest: toml::Table = file("policies/Cargo.toml").parse()?;
    manifest.remove("profile");
    let workspace = manifest.get_mut("workspace").and_then(toml::Value::as_table_mut);
    workspace
        .context("the SDK has no workspace")?
        .insert("members".into(), vec!["input", "sdk/rust", "sdk/rust/print"].into());
    Ok(manifest.to_string())
}

/// Leaves an unchanged file alone, so that compilers keep their caches.
pub fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}
