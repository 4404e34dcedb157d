//! From nothing to a tested policy, in a folder that knows nothing of this repository.

use std::fs;
use std::process::Command;

use kastellan_tests::{Kastellan, Output, repository};

use super::{scenario, text, with_tools};

/// Runs a script as a user of this installation would.
fn shell(kastellan: &Kastellan, script: &str) -> Output {
    let mut command = Command::new("bash");
    let path = format!("{}:{}", text(Kastellan::binary().parent().unwrap()), std::env::var("PATH").unwrap());
    for (name, value) in kastellan.command(&[]).get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.args(["-euc", script]).current_dir(kastellan.dir()).env("PATH", path);
    Output::of(command)
}

fn assert_needs_no_window(kastellan: &Kastellan, policy: &str) {
    kastellan.run(&["policy", "test", policy, &scenario("template-needs-no-window.toml")]).success();
}

#[test]
fn a_missing_tool_comes_with_the_command_that_installs_it() {
    let kastellan = Kastellan::new().env("PATH", "/nowhere");
    for (language, install) in [
        ("python", "python/.venv/bin/pip install 'componentize-py==0.25.*'"),
        ("js", "npm install --prefix js --save-dev @bytecodealliance/jco"),
        ("rust", "--target wasm32-unknown-unknown"),
    ] {
        kastellan.run(&["policy", "new", language, "--lang", language]).success().says(install);
        kastellan.run(&["policy", "build", language]).exits(1).says(install);
    }
}

#[test]
fn a_new_policy_overwrites_nothing_and_needs_a_usable_name() {
    let kastellan = Kastellan::new();
    let own = kastellan.write("mine/policy.py", "mine");
    kastellan.run(&["policy", "new", "mine"]).exits(2).says("exists already");
    assert_eq!(fs::read_to_string(own).unwrap(), "mine");
    kastellan.run(&["policy", "new", "migrate"]).exits(2).says("built-in");
    kastellan.run(&["policy", "new", "a\"b"]).exits(2).says("cannot name a policy");
    kastellan.run(&["policy", "build"]).exits(2).says("not a policy's folder");
}

#[test]
fn inspect_shows_the_digest_the_settings_and_the_grants() {
    let component = text(repository("policies/dist/fixtures/hostile.wasm"));
    let shown = Kastellan::new().run(&["policy", "inspect", &component]).success();
    shown.says("Digest").says(r#"grants = ["throttle"]"#).says("wait_ms").says("list of integer");
}

#[test]
#[ignore = "installs tools"]
fn the_tutorial_works_as_it_is_written() {
    let page = fs::read_to_string(repository("docs/guides/writing-policies.md")).unwrap();
    let script: String =
        page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    let kastellan = Kastellan::new();
    shell(&kastellan, &script).success().says("1 passed, 0 failed").says("clicks");
    assert_needs_no_window(&kastellan, "thin-topics");
}

#[test]
#[ignore = "installs tools"]
fn slow_a_new_javascript_policy_passes_its_test_after_the_printed_commands() {
    let kastellan = Kastellan::new();
    let hints = kastellan.run(&["policy", "new", "thin", "--lang", "js"]).success().stdout;
    shell(&kastellan, hints.split_once('\n').unwrap().1).success().says("1 passed, 0 failed");
    assert_needs_no_window(&kastellan, "thin");
}

#[test]
#[ignore = "installs tools"]
fn slow_a_new_rust_policy_passes_its_test_and_is_built_again_when_it_changes() {
    let kastellan = with_tools();
    kastellan.run(&["policy", "new", "thin", "--lang", "rust"]).success();
    kastellan.run(&["policy", "test", "thin"]).success().says("Building");
    assert_eq!(kastellan.run(&["policy", "test", "thin"]).success().stderr, "");
    assert_needs_no_window(&kastellan, "thin");

    let source = fs::read_to_string(kastellan.dir().join("thin/src/lib.rs")).unwrap();
    kastellan.write("thin/src/lib.rs", source.replace("< min_replicas", "<= min_replicas"));
    kastellan.run(&["policy", "test", "thin"]).exits(1).says("+ too-few-replicas orders");

    // The standard library of this target has no sockets, so the address is never used.
    let chatty = r#"eprintln!("first\nsecond");
        if dbg!(min_replicas) == 3 { std::net::TcpStream::connect("127.0.0.1:0")?; }
        if min_replicas == 4 { std::net::TcpStream::connect("127.0.0.1:0").unwrap(); }
        done("#;
    kastellan.write("thin/src/lib.rs", source.replace("done(", chatty));
    kastellan.run(&["policy", "build", "thin"]).success();
    let cluster = scenario("cluster.snapshot.json");
    let run = |setting| {
        kastellan.run(&["run", "thin/thin.wasm", "--snapshot", &cluster, "--verbose", "--set", setting])
    };
    run("min_replicas=2").success().says("| checked ").says("| warning: second").says("min_replicas = 2");
    for setting in ["min_replicas=3", "min_replicas=4"] {
        run(setting).exits(1).says("declare it as [hooks.NAME] in the config");
    }
}

#[test]
fn a_component_that_imports_http_is_told_about_hooks() {
    let bare = fs::read_to_string(repository("policies/fixtures/bare.wat")).unwrap();
    let import =
        r#"(component (import "wasi:http/outgoing-handler@0.2.0" (instance (export "handle" (func))))"#;
    let kastellan = Kastellan::new();
    kastellan.write("web.wasm", wat::parse_str(bare.replacen("(component", import, 1)).unwrap());
    kastellan.run(&["policy", "inspect", "web.wasm"]).exits(2).says("declare it as [hooks.NAME]");
}
