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

#[test]
fn an_address_that_the_config_has_does_not_get_past_its_freeze() {
    let kastellan = Kastellan::new();
    // Nothing listens on these ports, and a freeze in the config needs no answer.
    kastellan.write(
        Kastellan::CONFIG,
        "[clusters.prod]\nbootstrap_servers = '127.0.0.1:1,127.0.0.1:2'\nfrozen = true",
    );
    let list = |address| kastellan.run(&["jobs", "list", "--bootstrap-server", address]).success().stdout;
    assert!(list("127.0.0.1:2").contains("prod") && !list("127.0.0.1:3").contains("prod"));
    kastellan.run(&["unfreeze", "--bootstrap-server", "127.0.0.1:2"]).says("clusters.prod.frozen");
}

#[test]
fn checking_warns_of_an_address_that_a_server_would_refuse() {
    let warning = "`kastellan serve` would not start";
    simulated("listen = '0.0.0.0:7717'").run(&["check"]).success().says(warning);
    assert!(!simulated("").run(&["check"]).success().stderr.contains(warning));
}
