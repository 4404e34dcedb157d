//! Input that is too large is refused with its limit.

use std::str::FromStr;

use kastellan_input::json::{self, Weight};
use kastellan_input::{Reassignment, kafka, suggest};

fn plan(replicas: i32, more: &str) -> String {
    let replicas = Vec::from_iter(0..replicas);
    format!(r#"{{"partitions": [{{"topic": "t", "partition": 0, "replicas": {replicas:?}{more}}}]}}"#)
}

#[test]
fn a_plans_entry_has_at_most_a_thousand_replicas() {
    assert!(Reassignment::from_str(&plan(1_000, r#", "log_dirs": null"#)).is_ok());
    let dirs = format!(r#", "log_dirs": {:?}"#, ["any"; 1_001]);
    for (text, key) in
        [(plan(1_001, ""), "replicas"), (plan(200_000, ""), "replicas"), (plan(1, &dirs), "log_dirs")]
    {
        let refusal = Reassignment::from_str(&text).unwrap_err().0;
        assert!(
            refusal.starts_with(&format!("partitions[0].{key}: it is over the limit of 1000")),
            "{refusal}"
        );
    }
}

#[test]
fn a_long_text_in_a_plan_is_not_quoted() {
    let refusal = Reassignment::from_str(&format!(r#"{{"partitions": "{}"}}"#, "x".repeat(70_000)));
    assert!(refusal.unwrap_err().0.ends_with("over the limit of 65.5 kB"));
}

#[test]
fn a_broker_list_names_at_most_ten_thousand_brokers() {
    assert_eq!(kafka::parse_broker_list("1-9999,20000").unwrap().len(), 10_000);
    let ranges: Vec<_> = (0..6_000).map(|at| format!("{}-{}", at * 10_000, at * 10_000 + 9_998)).collect();
    for list in ["1-10000,20000", "0-2147483647", &ranges.join(",")] {
        let refusal = kafka::parse_broker_list(list).unwrap_err().0;
        assert_eq!(refusal, "the broker list is over the limit of 10000 brokers");
    }
}

#[test]
fn a_long_word_is_no_misspelling() {
    assert_eq!(suggest(&"throttle".repeat(100_000), ["throttle"]), None);
}

#[test]
fn brackets_and_commas_in_text_weigh_nothing() {
    let weight = json::weigh(r#"{"a": "[[,\"{{{\\", "b": [[1], [2, 3]]}"#);
    assert_eq!(weight, Weight { depth: 3, values: 7, longest_text_bytes: 10 });
}
