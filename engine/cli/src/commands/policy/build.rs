//! `kastellan policy build`.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::SystemTime;
use std::{env, fs};

use anyhow::{Context, anyhow, bail};
use kastellan_catalog::{Catalog, Entry};
use kastellan_sandbox::NO_NETWORK;
use serde_json::Value;
use tokio::process::Command;

use super::project::{self, Language, Project};
use super::{kit, tools};
use crate::exit::Exit;
use crate::output;
use crate::target::Target;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The policy's folder
    #[arg(value_name = "NAME", default_value = ".")]
    folder: PathBuf,
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<Exit> {
    let project = Project::open(&args.folder)?;
    let entry = build(&*project::catalog(target)?, &project).await?;
    let file = project.component.to_string_lossy();
    if target.json {
        output::json(&serde_json::json!({ "name": entry.name, "file": file, "digest": entry.digest }))?;
    } else {
        output::line(format_args!(
            "{file}: {}, sha256 {}",
            output::bytes(entry.component.len() as u64),
            entry.digest
        ))?;
    }
    Ok(Exit::Success)
}

/// Replaces the project's component only with one that the sandbox has accepted.
pub async fn build(catalog: &Catalog, project: &Project) -> anyhow::Result<Arc<Entry>> {
    let tool = tools::find(&project.dir, project.language)?;
    output::note(format_args!("Building {}", project.component.display()));
    kit::install(&project.dir, project.language)?;
    let started = SystemTime::now();
    let scratch =
        tempfile::tempdir_in(project.dir.join(kit::FOLDER)).context("cannot make a folder to build in")?;
    let draft = scratch.path().join("component.wasm");
    match project.language {
        Language::Python => python(&tool, &project.dir, &draft).await?,
        Language::Js => javascript(&tool, &project.dir, &draft).await?,
        Language::Rust => rust(&tool, &project.dir, &draft).await?,
    }
    let entry = catalog.load(fs::read(&draft).context("the build left no component")?.into()).await?;
    // So that a source which was saved during the build counts as newer.
    fs::File::options().write(true).open(&draft)?.set_modified(started)?;
    fs::rename(&draft, &project.component)
        .with_context(|| format!("cannot write {}", project.component.display()))?;
    Ok(entry)
}

async fn python(tool: &Path, dir: &Path, draft: &Path) -> anyhow::Result<()> {
    let componentize = || {
        let mut command = Command::new(tool);
        command.current_dir(dir).args(["--quiet", "--wit-path", ".kastellan/wit", "--world", "policy"]);
        if dir.join(".venv").is_dir() {
            command.env("VIRTUAL_ENV", dir.join(".venv"));
        }
        command
    };
    // For editors and mypy. The tool refuses to write over them.
    let _ = fs::remove_dir_all(dir.join(".kastellan/types"));
    quietly(componentize().args(["bindings", ".kastellan/types"])).await?;
    let arguments = ["componentize", "kastellan_component", "-p", ".", "-p", ".kastellan/python", "-o"];
    quietly(componentize().args(arguments).arg(draft)).await
}

async fn javascript(tool: &Path, dir: &Path, draft: &Path) -> anyhow::Result<()> {
    quietly(Command::new(tool).current_dir(dir).args([
        "guest-types",
        ".kastellan/wit",
        "-o",
        ".kastellan/types",
    ]))
    .await?;
    let mut command = Command::new(tool);
    command.current_dir(dir).args(["componentize", ".kastellan/component.js", "--wit", ".kastellan/wit"]);
    command.args([
        "--bundle",
        "--bundle-config",
        ".kastellan/bundle.mjs",
        "--disable",
        "http",
        "fetch-event",
    ]);
    quietly(command.arg("--out").arg(draft)).await
}

async fn rust(cargo: &Path, dir: &Path, draft: &Path) -> anyhow::Result<()> {
    // Cargo takes rustc from the PATH, which must be the one with the WebAssembly target.
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path =
        env::join_paths(cargo.parent().map(Path::to_owned).into_iter().chain(env::split_paths(&inherited)))?;
    let mut command = Command::new(cargo);
    command.current_dir(dir).env("PATH", path).stdout(Stdio::piped()).kill_on_drop(true);
    command.args([
        "build",
        "--release",
        "--target",
        tools::RUST_TARGET,
        "--message-format=json-render-diagnostics",
    ]);
    let built = command.spawn().context("cannot start cargo")?.wait_with_output().await?;
    if !built.status.success() {
        bail!("the policy does not compile");
    }
    let messages =
        serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>().map_while(Result::ok);
    let files = messages.flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default());
    let module =
        files.filter_map(|file| file.as_str().filter(|it| it.ends_with(".wasm")).map(str::to_owned)).last();
    let module = module.context("cargo made no WebAssembly module")?;
    let component = kastellan_sandbox::componentize(&fs::read(module)?).map_err(|cause| {
        // HTTP clients take this target for a browser, and call its JavaScript.
        if cause.contains("__wbindgen") {
            return anyhow!("a dependency of the crate needs a browser. {NO_NETWORK}");
        }
        anyhow!("the crate is not a policy; does it call `kastellan_sdk::export!`? {cause}")
    })?;
    Ok(fs::write(draft, component)?)
}

/// Shows a tool's output only if it fails.
async fn quietly(command: &mut Command) -> anyhow::Result<()> {
    let tool = Path::new(command.as_std().get_program()).display().to_string();
    let ran = command.env("RUST_BACKTRACE", "0").stdin(Stdio::null()).kill_on_drop(true).output().await;
    let ran = ran.with_context(|| format!("cannot start {tool}"))?;
    if !ran.status.success() {
        let said = [ran.stdout, ran.stderr].concat();
        // These tools colour some of their errors whether or not they write to a terminal.
        let plain = regex::Regex::new(r"\x1b\[[0-9;]*m")?
            .replace_all(&String::from_utf8_lossy(&said), "")
            .into_owned();
        output::notes(plain.trim());
        let network = regex::Regex::new(r"No module named '(_?ssl|requests|httpx|urllib3)'")?;
        if network.is_match(&plain) {
            bail!("the policy does not build. {NO_NETWORK}");
        }
        bail!("the policy does not build");
    }
    Ok(())
}
