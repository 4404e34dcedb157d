//! The console, in a browser, on real Kafka. The steps are in `tests/console/kafka`.

use std::process::Command;

use kastellan_tests::{Kastellan, MB, TestCluster, block_on, repository};

use super::roll_config;

#[test]
#[ignore = "needs Kafka"]
fn an_operator_migrates_cancels_rolls_back_and_restarts_in_the_browser() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("browser", [[1, 2], [1, 2]]);
    topic.fill(MB / 10);
    block_on(kafka.admin().produce_filler(&[topic.id(1)], 60 * MB)).unwrap();
    let roll = roll_config(&kafka, r#""$KAFKA" restart $1"#, "settle = '1s'");
    let config = format!(
        "[clusters.test]\nbootstrap_servers = '{}'\ndefault_jobs = false\n{roll}trigger_settings = ['brokers']\n",
        kafka.bootstrap()
    );
    let browser = Command::new(repository("scripts/test.d/console"))
        .envs([("KASTELLAN_CONSOLE_TESTS", "kafka/operate"), ("CONFIG", &config), ("TOPIC", &topic.name)])
        .env("KASTELLAN_KAFKA_PORT", kafka.port().to_string())
        .env("KASTELLAN_BIN", Kastellan::binary())
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&[browser.stdout, browser.stderr].concat()).into_owned();
    assert!(browser.status.success() && said.contains("pass 2"), "{said}");
}
