//! A policy's source folder, and the finding of the policy that a command names.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use kastellan_catalog::{Catalog, Entry, read_component};

use super::{build, kit};
use crate::exit::bad_input;
use crate::target::Target;

/// Bounds the search for changed sources.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
    #[value(alias = "rs")]
    Rust,
}

impl Language {
    /// The file that marks a folder as a policy in this language.
    fn marker(self) -> &'static str {
        match self {
            Self::Python => "policy.py",
            Self::Js => "policy.js",
            Self::Rust => "Cargo.toml",
        }
    }
}

pub struct Project {
    /// Absolute.
    pub dir: PathBuf,
    pub language: Language,
    /// As the user would type it.
    pub component: PathBuf,
}

impl Project {
    pub fn open(given: &Path) -> anyhow::Result<Self> {
        let refuse =
            |cause: &str| bad_input(format_args!("{} is not a policy's folder: {cause}", given.display()));
        let dir = given.canonicalize().map_err(|error| refuse(&error.to_string()))?;
        let mut languages = [Language::Python, Language::Js, Language::Rust]
            .into_iter()
            .filter(|it| dir.join(it.marker()).is_file());
        let language = match (languages.next(), languages.next()) {
            (Some(language), None) => language,
            (Some(one), Some(other)) => {
                return Err(refuse(&format!("it has both {} and {}", one.marker(), other.marker())));
            }
            (None, _) => {
                return Err(refuse(
                    "it has no policy.py, policy.js or Cargo.toml; `kastellan policy new NAME` makes one",
                ));
            }
        };
        let is_library = || fs::read_to_string(dir.join("Cargo.toml")).is_ok_and(|it| it.contains("cdylib"));
        if language == Language::Rust && !is_library() {
            return Err(refuse("its Cargo.toml lacks `[lib] crate-type = [\"cdylib\"]`"));
        }
        let mut file = dir.file_name().unwrap_or("policy".as_ref()).to_owned();
        file.push(".wasm");
        let component = if given == Path::new(".") { file.into() } else { given.join(file) };
        Ok(Self { dir, language, component })
    }

    /// Whether the component is newer than its sources and than this version's SDK.
    fn is_built(&self) -> anyhow::Result<bool> {
        let Some(built) = modified(&self.component) else { return Ok(false) };
        kit::install(&self.dir, self.language)?;
        let sdk = ["wit", "python", "js", "rust"].map(|part| self.dir.join(kit::FOLDER).join(part));
        Ok(!sdk.iter().chain([&self.dir]).any(|dir| changed_since(dir, built, MAX_DEPTH)))
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

fn changed_since(dir: &Path, time: SystemTime, depth: usize) -> bool {
    fs::read_dir(dir).into_iter().flatten().flatten().any(|entry| {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        let is_source = !name.starts_with('.')
            && !name.ends_with(".wasm")
            && !["__pycache__", "node_modules", "scenarios", "target", "Cargo.lock"].contains(&name.as_str());
        match path.is_dir() {
            true => is_source && depth > 0 && changed_since(&path, time, depth - 1),
            false => is_source && modified(&path).is_some_and(|changed| changed > time),
        }
    })
}

/// The built-in policies, and those in the config's policy folder if there is a config.
pub fn catalog(target: &Target) -> anyhow::Result<Arc<Catalog>> {
    Ok(target.catalog(&target.load_config()?))
}

/// Whether the argument stands for a folder or a file, as opposed to a policy that the catalog knows.
pub fn is_path(policy: &Path) -> bool {
    policy.is_file()
        || Project::open(policy).is_ok()
        || policy.to_str().is_none_or(|it| it.contains(['/', '.']))
}

/// A folder, which is built again if its sources have changed; a component's file; or a policy's name.
pub async fn find(catalog: &Catalog, policy: &Path) -> anyhow::Result<Arc<Entry>> {
    if !is_path(policy) {
        return catalog.get(&policy.to_string_lossy()).await.map_err(bad_input);
    }
    let mut file = policy.to_owned();
    if policy.is_dir() {
        let project = Project::open(policy)?;
        if !project.is_built()? {
            return build::build(catalog, &project).await;
        }
        file = project.component;
    }
    let refuse = |cause: String| bad_input(format_args!("{}: {cause}", file.display()));
    catalog.load(read_component(&file).map_err(refuse)?).await.map_err(|error| refuse(error.to_string()))
}
