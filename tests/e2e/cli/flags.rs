//! No flag is silently ignored, and no rate is taken without its unit.

use super::simulated;

/// Each flag of `kafka-reassign-partitions`, with the actions that Kafka 4.4 lets it go with; then our own.
const FLAGS: [(&str, &str); 13] = [
    ("--reassignment-json-file plan.json", "execute verify cancel"),
    ("--topics-to-move-json-file topics.json", "generate"),
    ("--broker-list 1,2,3", "generate"),
    ("--disable-rack-aware", "generate"),
    ("--preserve-throttles", "verify cancel"),
    ("--throttle 50000000", "execute"),
    ("--replica-alter-log-dirs-throttle 50000000", "execute"),
    ("--additional", "execute"),
    ("--disallow-replication-factor-change", "execute"),
    ("--timeout 10000", "execute cancel"),
    ("--dry-run", "execute"),
    ("--max-moves-per-broker 2", "execute"),
    ("--relax rack-spread", "generate execute"),
];

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

#[test]
fn reassign_takes_a_flag_only_with_the_actions_that_kafkas_tool_does() {
    let kastellan = simulated("");
    kastellan.write("topics.json", r#"{"topics": [{"topic": "orders"}]}"#);
    for action in ["generate", "execute", "verify", "cancel", "list"] {
        let mut allowed = format!("reassign --snapshot cluster.json --{action}");
        for (flag, actions) in FLAGS {
            if actions.contains(action) {
                allowed = format!("{allowed} {flag}");
            } else {
                let refusal = kastellan.run(&words(&format!("reassign --{action} {flag}")));
                refusal.exits(2).says("cannot be used with").says(words(flag)[0]);
            }
        }
        kastellan.run(&words(&allowed)).success();
    }
    let twice =
        "reassign --generate --topics-to-move-json-file topics.json --broker-list 1,2 --broker-list 3";
    kastellan.run(&words(twice)).exits(2).says("cannot be used multiple times");
}

#[test]
fn elect_takes_a_partition_only_with_its_topic() {
    let kastellan = simulated("");
    for rest in ["--all-topic-partitions", "--path-to-json-file plan.json", ""] {
        kastellan.run(&words(&format!("elect --partition 0 {rest}"))).exits(2).says("--partition");
    }
    kastellan.run(&words("elect --partition 0 --topic orders --dry-run")).success();
}

#[test]
fn a_rate_or_a_size_without_its_unit_is_refused_wherever_it_is_given() {
    let kastellan = simulated("");
    let cluster = "[clusters.a]\nsnapshot = 'cluster.json'\n";
    kastellan
        .write("region.toml", format!("{cluster}regions.hot = {{ brokers = [1], broker_capacity = 20 }}"));
    kastellan.write(
        "job.toml",
        format!("{cluster}[jobs.a]\npolicy = 'rebalance'\nsettings.migrate.throttle = 20"),
    );
    let execute = "reassign --execute --reassignment-json-file plan.json --dry-run";
    for line in [
        &format!("{execute} --throttle 20"),
        &format!("{execute} --replica-alter-log-dirs-throttle 20"),
        "run migrate --set plan=plan.json --set throttle=20",
        "run migrate --set plan=plan.json --set throttle.initial=1MB/s --set throttle.min=20",
        "run migrate --set plan=plan.json --set retention.size=20",
        "run quotas --set override.user=etl --set override.producer_byte_rate=20 --set override.for=1h",
        "run capacity --set new_topic_peak=20",
        "plan --max-bytes 20",
        "runs throttle 1 20",
        "runs throttle 1 --max 20",
        "check --config region.toml",
        "check --config job.toml",
    ] {
        kastellan.run(&words(line)).exits(2).says("it has no unit; write 20MB");
    }
    kastellan.run(&words(&format!("{execute} --throttle 90000B/s"))).success().says("90.0 kB/s");
}
