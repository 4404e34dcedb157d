//! How policies get onto a server, and which version a run has.

use std::fs;

use kastellan_tests::{Kastellan, repository};
use serde_json::json;

use super::{bare, configure, fixture, job, simulated};

#[test]
fn a_file_is_picked_up_with_no_restart_and_a_broken_one_stops_nothing_else() {
    let jobs = job("fine", "hostile", "settings = { then = \"succeed\" }") + &job("hit", "broken", "");
    let kastellan = simulated(&jobs);
    kastellan.write("policies/broken.wasm", &fixture("hostile")[..1_000]);
    let server = kastellan.serve();
    server.wait_for_state(&server.trigger("fine", json!({})), "succeeded");
    let listed = server.items("/v1/policies");
    let broken = listed.iter().find(|policy| policy["name"] == "broken").unwrap();
    assert!(broken["quarantined"].as_str().unwrap().contains("cannot be compiled"), "{broken}");
    assert!(server.http.post("/v1/jobs/hit/runs", json!({})).json().to_string().contains("quarantined"));

    kastellan.write("policies/broken.wasm", bare("", ""));
    server.wait_for_state(&server.trigger("hit", json!({})), "succeeded");
}

#[test]
fn a_malformed_oversized_or_too_new_upload_is_refused_and_the_old_version_stays() {
    let kastellan = simulated("");
    let server = kastellan.serve();
    let source = fs::read_to_string(repository("policies/fixtures/bare.wat")).unwrap();
    let newer = wat::parse_str(source.replace("@1.0.0", "@1.7.0")).unwrap();
    for (body, reason) in [
        (b"import kastellan".to_vec(), "not a WebAssembly component"),
        (fixture("hostile")[..5_000].to_vec(), "cannot be compiled"),
        (newer, "built for policy API 1.7.0, and this Kastellan offers 1.0.0"),
    ] {
        let refusal = server.http.send("PUT", "/v1/policies/hostile", body).status(400).json();
        assert!(refusal["detail"].as_str().unwrap().contains(reason), "{refusal}");
    }
    // The server may hang up before the whole body has been sent.
    if let Ok(refusal) = server.http.try_send("PUT", "/v1/policies/hostile", vec![0; 65 << 20]) {
        refusal.status(413);
    }
    server.http.send("PUT", "/v1/policies/migrate", bare("", "")).status(409);
    assert_eq!(fs::read(kastellan.dir().join("policies/hostile.wasm")).unwrap(), fixture("hostile"));
    assert_eq!(kastellan.dir().join("policies").read_dir().unwrap().count(), 1);
}

#[test]
fn a_run_keeps_its_version_across_an_upload_and_a_restart() {
    let kastellan = simulated(&job("slow", "hostile", "settings = { then = \"fail\", wait_ms = 5000 }"));
    let server = kastellan.serve();
    let id = server.trigger("slow", json!({}));
    server.wait_for_state(&id, "waiting");
    server.http.post(&format!("/v1/runs/{id}/pause"), json!({}));
    kastellan.write("new.wasm", bare("", ""));
    let pushed =
        kastellan.run(&["policy", "push", "new.wasm", "--name", "hostile", "--json"]).success().json();
    server.kill();

    let server = kastellan.serve();
    server.http.post(&format!("/v1/runs/{id}/resume"), json!({}));
    let old = server.wait_for_state(&id, "failed");
    assert_eq!(old["error"]["message"], "failed on purpose");
    let new = server.wait_for_state(&server.trigger("slow", json!({})), "succeeded");
    assert!(new["digest"] == pushed["digest"] && old["digest"] != pushed["digest"]);
}

#[test]
fn a_job_that_pins_a_digest_runs_no_other() {
    let kastellan = simulated("");
    let digest =
        &kastellan.run(&["policy", "inspect", "policies/hostile.wasm", "--json"]).success().json()["digest"];
    configure(
        &kastellan,
        &job("pinned", "hostile", &format!("digest = {digest}\nsettings = {{ then = \"succeed\" }}")),
    );
    let server = kastellan.serve();
    server.wait_for_state(&server.trigger("pinned", json!({})), "succeeded");
    kastellan.write("policies/hostile.wasm", bare("", ""));
    let refusal = server.http.post("/v1/jobs/pinned/runs", json!({})).json();
    assert!(refusal["detail"].as_str().unwrap().contains(digest.as_str().unwrap()), "{refusal}");
}

#[test]
fn a_misspelt_setting_is_found_when_the_job_is_loaded() {
    let kastellan = simulated(&job("typo", "hostile", "settings = { then = \"succeed\", throtle = 5 }"));
    let said = "throtle: there is no such setting; did you mean throttle?";
    kastellan.run(&["check", "--config", Kastellan::CONFIG]).exits(2).says("typo").says(said);

    let server = kastellan.serve();
    server.process.wait_for_output(said);
    assert!(server.http.post("/v1/jobs/typo/runs", json!({})).status(400).json().to_string().contains(said));
}
