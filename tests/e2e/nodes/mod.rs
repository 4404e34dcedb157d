//! Hooks, rolls, voters and events, on real Kafka.

mod console;
mod events;
mod hooks;
mod roll;
mod voters;

use kastellan_tests::{Kastellan, TestCluster, repository};

/// The hook `restart`, which runs this shell script with the node as `$1`, and the job `roll` with these settings.
/// The script finds `scripts/kafka`, for this cluster, as `$KAFKA`.
pub fn roll_config(kafka: &TestCluster, script: &str, settings: &str) -> String {
    let inherited =
        ["HOME", "XDG_CACHE_HOME"].into_iter().filter_map(|name| Some((name, std::env::var(name).ok()?)));
    let env: String = inherited.map(|(name, value)| format!(", {name} = {value:?}")).collect();
    format!(
        "[hooks.restart]\ncommand = ['sh', '-c', {script:?}, '-', '{{broker}}']\n\
         env = {{ KAFKA = {:?}, KASTELLAN_KAFKA_PORT = '{}'{env} }}\n\
         [jobs.roll]\npolicy = 'roll'\ngrants = {{ hooks = ['restart'] }}\nsettings = {{ hook = 'restart', {settings} }}\n",
        repository("scripts/kafka"),
        kafka.port(),
    )
}

/// For commands with no server.
fn configured(kafka: &TestCluster, rest: &str) -> Kastellan {
    Kastellan::on(kafka, rest).env("KASTELLAN_CONFIG", Kastellan::CONFIG)
}

/// The lines of a file that a hook has written.
fn lines(kastellan: &Kastellan, name: &str) -> Vec<String> {
    std::fs::read_to_string(kastellan.dir().join(name))
        .unwrap_or_default()
        .lines()
        .map(str::to_owned)
        .collect()
}
