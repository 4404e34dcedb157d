//! Finds each language's compiler, or says how to install it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::project::Language;

pub const RUST_TARGET: &str = "wasm32-unknown-unknown";

#[derive(Debug, thiserror::Error)]
#[error("{tool} is not installed; install it with: {install}")]
pub struct Missing {
    tool: &'static str,
    pub install: String,
}

/// Prefers the project's own tool to one on the `PATH`.
pub fn find(project: &Path, language: Language) -> Result<PathBuf, Missing> {
    let absolute = std::path::absolute(project).unwrap_or_else(|_| project.to_owned());
    let own = |path: &str| Some(absolute.join(path)).filter(|path| path.is_file());
    let here = env::current_dir().ok().filter(|here| absolute.starts_with(here));
    let shown = here.and_then(|here| absolute.strip_prefix(here).ok()).unwrap_or(project);
    match language {
        Language::Python => own(".venv/bin/componentize-py").or_else(|| on_path("componentize-py")).ok_or_else(|| {
            let venv = quoted(&shown.join(".venv"));
            let install = format!("python3 -m venv {venv} && {venv}/bin/pip install 'componentize-py==0.25.*'");
            Missing { tool: "componentize-py", install }
        }),
        Language::Js => own("node_modules/.bin/jco").or_else(|| on_path("jco")).ok_or_else(|| Missing {
            tool: "jco",
            install: format!(
                "npm install --prefix {} --save-dev @bytecodealliance/jco@1.42 @bytecodealliance/componentize-js@0.23",
                quoted(if shown.as_os_str().is_empty() { Path::new(".") } else { shown })
            ),
        }),
        Language::Rust => {
            let usual = on_path("cargo");
            let missing = match usual {
                Some(_) => Missing { tool: "Rust's WebAssembly target", install: format!("rustup target add {RUST_TARGET}") },
                None => Missing {
                    tool: "Rust",
                    install: format!("curl -sSf https://sh.rustup.rs | sh -s -- -y --target {RUST_TARGET}"),
                },
            };
            usual.into_iter().chain(cached_toolchains()).find(|cargo| has_target(cargo, project)).ok_or(missing)
        }
    }
}

fn on_path(program: &str) -> Option<PathBuf> {
    let found =
        env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(program)).find(|path| path.is_file());
    std::path::absolute(found?).ok()
}

/// Those that `scripts/build-policies` installs where rustup cannot add the target.
fn cached_toolchains() -> impl Iterator<Item = PathBuf> {
    let cache =
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let entries =
        cache.and_then(|cache| cache.join("kastellan").read_dir().ok()).into_iter().flatten().flatten();
    entries
        .filter(|it| it.file_name().to_string_lossy().starts_with("wasm-rust-"))
        .map(|it| it.path().join("bin/cargo"))
}

fn has_target(cargo: &Path, project: &Path) -> bool {
    let mut rustc = Command::new(cargo.with_file_name("rustc"));
    let answer =
        rustc.args(["--print", "target-libdir", "--target", RUST_TARGET]).current_dir(project).output();
    answer.is_ok_and(|answer| Path::new(String::from_utf8_lossy(&answer.stdout).trim()).is_dir())
}

pub fn quoted(path: &Path) -> String {
    crate::output::quoted(&path.to_string_lossy())
}
