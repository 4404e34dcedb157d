//! What a command and a URL get, and what comes of their failures. No broker is restarted here.

use kastellan_tests::{Kastellan, Output, Receiver, TestCluster, wait_until};

use super::{configured, lines};

const TOKEN: &str = "t0p-s3cret-t0ken";

fn roll(kastellan: &Kastellan, hook: &str, more: &[&str]) -> kastellan_tests::Process {
    let (setting, grant) = (format!("hook={hook}"), format!("hooks={hook}"));
    kastellan
        .spawn(&[&["run", "roll", "--set", "brokers=4", "--set", &setting, "--grant", &grant], more].concat())
}

#[track_caller]
fn fails_with(output: Output, words: &str) {
    let output = output.exits(1).says(words);
    assert!(!output.stdout.contains(TOKEN) && !output.stderr.contains(TOKEN), "{}", output.stdout);
}

#[test]
#[ignore = "needs Kafka"]
fn a_command_gets_single_arguments_a_clean_environment_and_bounded_time() {
    let kafka = TestCluster::shared();
    let config = r#"
        [hooks.tell]
        command = ["sh", "-c", 'printf "%s\n" "$@" >arguments; env >env; echo "no $TOKEN" >&2; exit 3', "-", "{broker} on {host}; $(id)"]
        env = { TOKEN = { env = "OUTER" } }
        [hooks.hang]
        command = ["sh", "-c", "sleep 600 & echo $! >child; yes"]
        timeout = "1s"
        [hooks.missing]
        command = ["./no-such-program", "{broker}"]
    "#;
    let kastellan = configured(&kafka, config).env("OUTER", TOKEN).env("UNRELATED", "1");
    roll(&kastellan, "tell", &["--dry-run"]).wait().success().says("It would restart 1 node");
    assert_eq!(lines(&kastellan, "arguments"), [""; 0]);

    fails_with(roll(&kastellan, "tell", &[]).wait(), "it exited with 3: no [secret]");
    assert_eq!(lines(&kastellan, "arguments"), ["4 on 127.0.0.1; $(id)"]);
    let env = lines(&kastellan, "env").join("\n");
    assert!(env.contains(&format!("TOKEN={TOKEN}")) && env.contains("KASTELLAN_IDEMPOTENCY_KEY="), "{env}");
    assert!(!env.contains("OUTER") && !env.contains("UNRELATED") && !env.contains("HOME="), "{env}");

    fails_with(roll(&kastellan, "hang", &[]).wait(), "killed after its timeout of 1s");
    let child = format!("/proc/{}/cmdline", lines(&kastellan, "child")[0]);
    wait_until("the hook's own child to end", || std::fs::read(&child).unwrap_or_default().is_empty());
    fails_with(roll(&kastellan, "missing", &[]).wait(), "cannot run");
    assert_eq!(std::fs::read_dir(kastellan.data_dir().join("hooks")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs Kafka"]
fn a_cancelled_run_lasts_as_long_as_its_hook() {
    let kafka = TestCluster::shared();
    let script = "touch called; until [ -e go ]; do sleep 0.1; done; exit 1";
    let kastellan = Kastellan::on(&kafka, &super::roll_config(&kafka, script, "brokers = [4]"));
    let server = kastellan.serve();
    let id = server.trigger("roll", serde_json::json!({}));
    wait_until("the hook", || kastellan.dir().join("called").exists());
    kastellan.run(&["runs", "cancel", &id]).success();
    wait_until("the run to wait", || server.run(&id)["reason"] == "letting hook restart finish");
    kastellan.write("go", "");
    server.wait_for_state(&id, "cancelled");
}

#[test]
#[ignore = "needs Kafka"]
fn a_url_gets_its_secret_and_a_key_and_no_redirect_is_followed() {
    let (kafka, receiver, elsewhere) = (TestCluster::shared(), Receiver::new(), Receiver::new());
    let config = format!(
        "[hooks.web]\nurl = '{}/nodes/{{broker}}?key=in-the-url'\nheaders = {{ Authorization = 'Bearer {TOKEN}' }}",
        receiver.url()
    );
    let kastellan = configured(&kafka, &config);
    let rolling = roll(&kastellan, "web", &[]);
    let call =
        receiver.reply(&format!("307 X\r\nLocation: {}", elsewhere.url()), &format!("{TOKEN} in-the-url"));
    fails_with(rolling.wait(), "follows no redirect: [secret] [secret]");
    assert_eq!(call.head[0], "POST /nodes/4?key=in-the-url HTTP/1.1");
    assert_eq!(call.header("authorization"), Some(&*format!("Bearer {TOKEN}")));
    assert!(call.header("idempotency-key").is_some() && call.json()["broker"] == 4, "{call:?}");
    assert_eq!(elsewhere.drop_waiting() + receiver.drop_waiting(), 0);
}
