//! Custom policies: writing, testing and loading them, and what the sandbox does to hostile ones.

mod authoring;
mod examples;
mod hostile;
mod languages;
mod loading;
mod scenarios;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, PoisonError};

use kastellan_tests::{Kastellan, Output, repository};

fn fixture(name: &str) -> Vec<u8> {
    fs::read(repository(&format!("policies/dist/fixtures/{name}.wasm"))).unwrap()
}

/// The smallest policy, with these instructions in its start function and its step.
fn bare(start: &str, step: &str) -> Vec<u8> {
    let text = fs::read_to_string(repository("policies/fixtures/bare.wat")).unwrap();
    wat::parse_str(text.replace("(;START;)", start).replace("(;STEP;)", step)).unwrap()
}

fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_str().unwrap().to_owned()
}

fn scenario(name: &str) -> String {
    text(repository("tests/e2e/sandbox/scenarios").join(name))
}

/// An installation with the simulated cluster `test`, a policy folder that holds `hostile`, and these jobs.
fn simulated(config: &str) -> Kastellan {
    let kastellan = Kastellan::new();
    kastellan.write("policies/hostile.wasm", fixture("hostile"));
    configure(&kastellan, config);
    kastellan
}

fn configure(kastellan: &Kastellan, config: &str) {
    let cluster = format!("[clusters.test]\nsnapshot = {:?}", scenario("cluster.snapshot.json"));
    kastellan.write(Kastellan::CONFIG, format!("policy_dir = \"policies\"\n{config}\n{cluster}\n"));
}

fn job(name: &str, policy: &str, rest: &str) -> String {
    format!("[jobs.{name}]\npolicy = \"{policy}\"\ncluster = \"test\"\n{rest}\n")
}

fn script(name: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(repository(name));
    command.args(arguments);
    Output::of(command).success().stdout.trim().to_owned()
}

/// Outlives the test, so that what has not changed is not built again.
fn workshop(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("policies").join(name)
}

/// An installation that finds every language's tools.
fn with_tools() -> Kastellan {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        let (rust, others) =
            (script("scripts/build-policies", &["--toolchain"]), script("scripts/policy-tools", &[]));
        format!("{rust}:{others}:{}", std::env::var("PATH").unwrap())
    });
    Kastellan::new().env("PATH", &*PATH).env("CARGO_TARGET_DIR", workshop("rust-build"))
}

/// The component of a Python or JavaScript file of the repository, or of a Rust crate's folder.
fn built(source: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let build = || {
        // Tests also run in other processes, which build in the same folders.
        fs::create_dir_all(workshop("")).unwrap();
        let turn = fs::File::create(workshop(&format!("{}.lock", source.replace('/', "-")))).unwrap();
        turn.lock().unwrap();
        let source_path = repository(source);
        let mut project = source_path.clone();
        if source_path.is_file() {
            project = workshop(&source.replace(['/', '.'], "-"));
            let copy = project.join("policy").with_extension(source_path.extension().unwrap());
            if fs::read(&copy).ok() != fs::read(&source_path).ok() {
                fs::create_dir_all(&project).unwrap();
                fs::copy(&source_path, copy).unwrap();
            }
        }
        let command = if source_path.is_file() { "inspect" } else { "build" };
        with_tools().run(&["policy", command, &text(&project)]).success();
        project.join(project.file_name().unwrap()).with_extension("wasm")
    };
    BUILT
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .entry(source.to_owned())
        .or_insert_with(build)
        .clone()
}
