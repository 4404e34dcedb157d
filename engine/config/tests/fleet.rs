//! A config in several files, with jobs for several clusters.

use kastellan_config::{Config, Secrets};
use serde_json::json;

const CLUSTERS: &str = "clusters.staging.snapshot = 's'\nclusters.prod-us.snapshot = 's'\n\
                        clusters.prod-eu.snapshot = 's'\nclusters.prod-core.snapshot = 's'";

fn load(files: &[(&str, &str)], secrets: Secrets) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let loaded = Config::load(&folder.path().join(files[0].0), secrets);
    loaded.map_err(|error| error.to_string().replace(&format!("{}/", folder.path().display()), ""))
}

fn stages(keys: &str) -> Result<String, String> {
    let config = load(&[("k.toml", &format!("{CLUSTERS}\n[jobs.j]\npolicy = 'p'\n{keys}"))], Secrets::Read)?;
    Ok(config.engine.jobs["j"].stages.iter().map(|it| it.join(" ")).collect::<Vec<_>>().join(" > "))
}

#[test]
fn each_entry_is_a_stage_and_a_name_keeps_its_place_whatever_patterns_match_it() {
    for (written, expected) in [
        ("'*'", "prod-core prod-eu prod-us staging"),
        ("['Staging', 'prod-*', 'prod-core']", "staging > prod-eu prod-us > prod-core"),
        ("[['prod-us', 'prod-eu'], '*', 'prod-*']", "prod-us prod-eu > prod-core staging"),
    ] {
        assert_eq!(stages(&format!("clusters = {written}")).unwrap(), expected);
    }
    for (keys, cause) in [
        (
            "clusters = ['stagin']",
            "line 7: jobs.j.clusters: there is no cluster \"stagin\"; did you mean staging?",
        ),
        ("clusters = ['stage-*', 'prod-*']", "no cluster matches \"stage-*\""),
        ("clusters = ['staging', 'staging']", "it names staging twice"),
        ("clusters = 'staging, prod-*'", "put each in quotes of its own"),
        ("clusters = []", "it names no cluster"),
        ("cluster = 'prod-*'", "write clusters = [\"prod-*\"]"),
        ("cluster = 'staging'\nclusters = '*'", "both cluster and clusters"),
        ("clusters = ['staging', 'prod-eu']\nmax_parallel_clusters = 2", "it has no effect"),
    ] {
        let error = stages(keys).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn included_files_add_sections_with_paths_of_their_own() {
    let job =
        "[jobs.j]\npolicy = 'p'\nclusters = 'prod-*'\nsettings_file = 'j.json'\nsettings.throttle.max = 9";
    let files = [
        ("k.toml", "include = ['jobs/*.toml', '*.toml']"),
        ("jobs/j.toml", job),
        ("jobs/.#j.toml", "an editor's lock"),
        ("jobs/j.json", r#"{"plan": "p.json", "throttle": {"min": 1, "max": 2}}"#),
        ("z.toml", CLUSTERS),
    ];
    let job = load(&files, Secrets::Read).unwrap().engine.jobs.remove("j").unwrap();
    assert_eq!(json!(job.settings), json!({"plan": "p.json", "throttle": {"min": 1, "max": 9}}));
    assert!(job.base_dir.ends_with("jobs") && job.clusters().count() == 3);
}

#[test]
fn a_fault_in_an_included_file_names_that_file_and_its_line() {
    let job = "[jobs.j]\npolicy = 'p'\ncluster = 'staging'\nsettings_file = 'absent.toml'";
    for (include, text, expected) in [
        (
            "a.toml",
            "\n[clusters.staging]\nsnapshot = 's'",
            "a.toml: line 2: clusters.staging: k.toml has it too",
        ),
        ("a.toml", "\nlisten = '1'", "a.toml: line 2: listen: it belongs in the main file"),
        (
            "a.toml",
            "[jobs.j]\npolcy = 1",
            "a.toml: line 2: jobs.j.polcy: there is no such key; did you mean policy?",
        ),
        ("a.toml", job, "a.toml: line 4: jobs.j.settings_file: absent.toml: it cannot be read"),
        ("b.toml", "", "b.toml: it cannot be read"),
        ("b*.toml", "", "k.toml: line 1: include: no file matches b*.toml"),
    ] {
        let main = format!("include = '{include}'\n{CLUSTERS}");
        let error = load(&[("k.toml", &main), ("a.toml", text)], Secrets::Read).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn without_the_secrets_all_else_is_still_checked() {
    let config = |role: &str| {
        format!(
            "database = {{ env = 'UNSET_A' }}\ntokens.ci = {{ secret = {{ env = 'UNSET_B' }}, role = '{role}' }}\n\
             webhooks.chat.url = {{ file = 'absent' }}"
        )
    };
    assert!(load(&[("k.toml", &config("viewer"))], Secrets::Skip).is_ok());
    assert!(
        load(&[("k.toml", &config("viewer"))], Secrets::Read).unwrap_err().contains("UNSET_B is not set")
    );
    assert!(
        load(&[("k.toml", &config("veiwer"))], Secrets::Skip).unwrap_err().contains("did you mean viewer?")
    );
}

#[test]
fn a_secret_that_stands_in_the_place_of_its_source_is_not_shown() {
    for source in ["env = 'postgres://u:Hush@db/k'", "env = 'Hush0123'", "file = 'postgres://u:Hush@db/k'"] {
        let error =
            load(&[("k.toml", &format!("webhooks.chat.url = {{ {source} }}"))], Secrets::Read).unwrap_err();
        assert!(
            error.starts_with("k.toml: line 1: webhooks.chat.url: ") && !error.contains("Hush"),
            "{error}"
        );
    }
}

#[test]
fn a_top_level_key_below_a_table_is_sent_to_the_top() {
    assert!(stages("cluster = 'staging'\ndatabase = 'x'").unwrap_err().contains("belongs at the top"));
}

#[test]
fn the_default_jobs_of_many_clusters_are_spread_over_their_minute() {
    let schedules = |clusters: usize| {
        let text: String = (0..clusters).map(|it| format!("clusters.c{it}.snapshot = 's'\n")).collect();
        let jobs = load(&[("k.toml", &text)], Secrets::Read).unwrap().engine.jobs.into_values();
        let schedules = jobs.filter(|job| job.policy == "audit").map(|job| job.schedule.unwrap().to_string());
        schedules.collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(Vec::from_iter(schedules(10)), ["*/15 * * * *"]);
    assert!(schedules(100).len() > 40 && schedules(100).iter().all(|it| it.ends_with(" */15 * * * *")));
}
