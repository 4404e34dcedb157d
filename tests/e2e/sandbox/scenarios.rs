//! `policy test` and `runs export`.

use kastellan_tests::Kastellan;
use serde_json::{Value, json};

use super::{fixture, job, scenario, simulated};

fn test(body: &str) -> kastellan_tests::Output {
    let kastellan = simulated("");
    kastellan.write("case.toml", format!("snapshot = {:?}\n{body}", scenario("cluster.snapshot.json")));
    kastellan.run(&["policy", "test", "policies/hostile.wasm", "case.toml"])
}

#[test]
fn the_component_that_was_built_against_api_1_0_still_loads_and_runs() {
    let kastellan = Kastellan::new();
    kastellan.write("kept.wasm", fixture("api-1-0"));
    let listing = kastellan.run(&["policy", "inspect", "kept.wasm", "--json"]).success().json();
    assert_eq!(
        listing["digest"], "8f800be4238e90f1c3402450beae6c369935e11dbfba640c9ce0ad44cb9dd90e",
        "it must never be built again"
    );
    kastellan.run(&["policy", "test", "kept.wasm", &scenario("api-1-0.toml")]).success();
}

#[test]
fn a_failed_scenario_shows_only_what_differs() {
    let output = test(
        r#"
        settings = { then = "elect", topic = "orders" }
        grants = ["elect"]
        [expect]
        actions = [{ kind = "elect", subject = "orders-1", after = 1 }]
        findings = []
        report = { elected = 1 }
        leaders = { orders-0 = 1, orders-1 = 2 }
        "#,
    );
    let shown = "\
FAIL  case.toml (- expected, + happened)
  actions:
  - elect orders-1: * -> 1
  + elect orders-0: 2 -> 1
  report.elected:
  - 1
  + nothing
  leader of orders-1:
  - 2
  + 1
";
    let output = output.exits(1).says("0 passed, 1 failed");
    assert!(output.stdout.starts_with(shown), "{}", output.stdout);
}

#[test]
fn an_event_happens_on_the_virtual_clock() {
    let dies_after = |delay: &str| {
        test(&format!(
            r#"
            settings = {{ then = "reassign", topic = "orders", replicas = [3, 2], wait_ms = 86_400_000 }}
            grants = ["reassign"]
            events = [{{ after = "{delay}", event = "broker-dies", broker = 3 }}]
            expect.error = {{ kind = "guardrail", message = "broker 3" }}
            "#
        ))
    };
    dies_after("23h").success();
    dies_after("30d").exits(1).says("+ succeeded");
}

#[test]
fn a_bad_scenario_is_refused_with_the_place_and_the_cause() {
    for (body, said) in [
        ("expct = {}", "unknown field `expct`"),
        ("expect.actions = [{ kind = \"elcet\" }]", "expect.actions[0].kind"),
        ("events = [{ after = \"soon\", event = \"broker-dies\", broker = 1 }]", "events[0].after"),
        ("settings = { then = \"suceed\" }", "did you mean succeed?"),
        ("settings = { then = ", "line 2"),
    ] {
        test(body).exits(2).says("case.toml").says(said);
    }
}

#[test]
fn last_nights_failure_becomes_a_test_that_starts_at_the_failed_step() {
    let settings = r#"settings = { then = "trap", throttle = 9, wait_ms = 1, configs = { "ssl.key.password" = "swordfish" } }"#;
    let kastellan = simulated(&job("nightly", "hostile", &format!("grants = [\"throttle\"]\n{settings}")));
    let server = kastellan.serve();
    let id = server.trigger("nightly", json!({}));
    server.wait_for_state(&id, "failed");
    kastellan.run(&["runs", "export", &id, "--output", "night.json"]).success();
    kastellan.run(&["runs", "export", &id, "--output", "night.json"]).exits(2);
    server.stop();

    let exported = std::fs::read_to_string(kastellan.dir().join("night.json")).unwrap();
    assert!(!exported.contains("swordfish"), "{exported}");
    let test = ["policy", "test", "policies/hostile.wasm", "night.json", "--json"];
    let verdict = kastellan.run(&test).exits(1).says("trapped on purpose").json();
    assert_eq!(verdict["items"][0]["step_ms"].as_array().unwrap().len(), 1);

    let mut fixed: Value = serde_json::from_str(&exported).unwrap();
    fixed["settings"]["then"] = "succeed".into();
    kastellan.write("night.json", fixed.to_string());
    kastellan.run(&test).success();
}
