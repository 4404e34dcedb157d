//! Every command finds `./kastellan.toml` alike.

use kastellan_tests::Kastellan;

use super::simulated;

/// They are about no cluster, policy folder or database.
const NEED_NO_CONFIG: [&str; 3] = ["demo", "completions", "policy new"];

/// Each command that `--help` leads to, with a word for each argument that it requires.
fn commands(kastellan: &Kastellan, path: &str) -> Vec<String> {
    let help = kastellan.run(&Vec::from_iter(path.split_whitespace().chain(["--help"]))).success().stdout;
    let Some((_, listed)) = help.split_once("\nCommands:\n") else {
        let usage = help.lines().find(|line| line.starts_with("Usage:")).unwrap();
        let required = usage.split(' ').filter(|word| word.starts_with('<')).map(|_| " 1");
        return vec![format!("{}{}", path.trim(), required.collect::<String>())];
    };
    let names = listed.split("\n\n").next().unwrap().lines().filter(|line| !line.starts_with("   "));
    let names = names.map(|line| line.split_whitespace().next().unwrap()).filter(|&name| name != "help");
    names.flat_map(|name| commands(kastellan, &format!("{path} {name}"))).collect()
}

#[test]
fn every_command_reads_the_config_in_its_folder() {
    let kastellan = Kastellan::new();
    kastellan.write(Kastellan::CONFIG, "misspelt_key = true");
    kastellan.write("policy.py", "");
    kastellan.write("scenarios/one.toml", "snapshot.brokers = [{ id = 1 }]");
    let mut all = commands(&kastellan, "");
    all.retain(|command| !NEED_NO_CONFIG.iter().any(|name| command.starts_with(name)));
    assert!(all.len() > 35, "{all:?}");
    for command in all.iter().map(String::as_str).chain(["run audit --help", "jobs run 1 --help"]) {
        let line = match command.split(' ').collect::<Vec<_>>()[..] {
            ["reassign", ..] => "reassign --list",
            ["elect", ..] => "elect --all-topic-partitions",
            ["runs", "throttle", ..] => "runs throttle 1 5MB/s",
            _ => command,
        };
        kastellan.run(&Vec::from_iter(line.split(' '))).exits(2).says("kastellan.toml").says("misspelt_key");
    }
}

#[test]
fn a_named_cluster_config_or_server_outranks_the_config_in_the_folder() {
    let host = simulated("");
    let server = host.serve();
    let laptop = Kastellan::new();
    laptop.write(Kastellan::CONFIG, "misspelt_key = true");
    let [snapshot, config] = ["cluster.json", Kastellan::CONFIG].map(|name| host.dir().join(name));
    laptop.run(&["status", "--snapshot", snapshot.to_str().unwrap()]).success().says("Cluster default");
    laptop.run(&["status", "--config", config.to_str().unwrap()]).success().says("Cluster test");
    laptop.run(&["status", "--server", server.url()]).success().says("Cluster test");

    let laptop = laptop.env("KASTELLAN_SERVER", server.url());
    laptop.run(&["status"]).success().says("Cluster test");
    laptop.run(&["check"]).exits(2).says("misspelt_key");
}
