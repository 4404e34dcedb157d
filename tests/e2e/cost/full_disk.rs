//! The data folder on a small file system of its own, which another program fills and keeps full.

use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use kastellan_tests::{Kastellan, MB, Output, Process, Server, TestCluster, wait_until};
use serde_json::{Value, json};

use super::{plan, serve_under, simulated, slow_migration, under};

/// Mounted in a namespace, which needs no root and ends with its last process.
struct Disk<'a> {
    kastellan: &'a Kastellan,
    holder: Process,
}

impl<'a> Disk<'a> {
    fn mount(kastellan: &'a Kastellan) -> Self {
        std::fs::create_dir_all(kastellan.data_dir()).unwrap();
        let script = r#"mount -t tmpfs -o size=48m tmpfs "$0" && echo mounted && exec sleep infinity"#;
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(kastellan.data_dir());
        let mut holder = Process::start(command);
        wait_until("the mount", || {
            assert!(holder.is_running(), "this test needs user namespaces");
            holder.stdout().contains("mounted")
        });
        Self { kastellan, holder }
    }

    fn inside<T>(&self, start: impl FnOnce(&[&str]) -> T) -> T {
        let (pid, dir) =
            (self.holder.pid().to_string(), format!("--wdns={}", self.kastellan.dir().display()));
        start(&["nsenter", "--target", &pid, "--user", "--mount", "--preserve-credentials", &dir])
    }

    fn serve(&self) -> Server {
        self.inside(|wrapper| serve_under(wrapper, self.kastellan))
    }

    fn run(&self, arguments: &[&str]) -> Output {
        self.inside(|wrapper| Output::of(under(wrapper, self.kastellan, arguments)))
    }

    /// Takes all the room there is, and any that comes free, until `work` is done.
    fn while_full<T>(&self, work: impl FnOnce() -> T) -> T {
        let path = format!("/proc/{}/root{}/filler", self.holder.pid(), self.kastellan.data_dir().display());
        let mut filler = File::create(&path).unwrap();
        let mut fill = move || while filler.write_all(&[0; 4_096]).is_ok() {};
        fill();
        let result = std::thread::scope(|scope| {
            let (_working, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                while done.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
                    fill();
                }
            });
            work()
        });
        std::fs::remove_file(path).unwrap();
        result
    }
}

fn leases(server: &Server) -> Vec<Value> {
    server.items("/v1/clusters/test/leases")
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_disk_starts_nothing_and_still_freezes_and_cancels() {
    let kastellan = simulated("");
    let disk = Disk::mount(&kastellan);
    let server = disk.serve();
    let id = server.start_run(slow_migration(plan()));
    wait_until("the move", || !server.items(&format!("/v1/runs/{id}/moves")).is_empty());
    assert!(!leases(&server).is_empty());

    let server = disk.while_full(|| {
        assert!(server.http.get("/readyz").status(503).body.contains("disk is full"));
        server.http.post("/v1/jobs/reviewed/runs", Value::Null).status(507);
        wait_until("the run to say why it waits", || {
            server.run(&id)["reason"].to_string().contains("is full")
        });
        disk.run(&["freeze", "--reason", "no room"]).success();
        disk.run(&["runs", "cancel", &id]).success();
        server.wait_for_state(&id, "cancelled");
        assert_eq!(leases(&server), [Value::Null; 0]);

        // A clean stop deletes SQLite's other files, so a start must find room for them.
        server.stop();
        disk.run(&["clusters", "list"]).success().says("no room");
        let server = disk.serve();
        server.http.get("/readyz").status(503);
        disk.run(&["unfreeze"]).success();
        server
    });
    server.http.get("/readyz").status(200);
    server.wait_for_state(&server.trigger("reviewed", Value::Null), "awaiting-approval");
}

#[test]
#[ignore = "needs user namespaces"]
fn on_a_full_disk_moves_finish_and_the_run_goes_on_with_room() {
    let kastellan = simulated("");
    let disk = Disk::mount(&kastellan);
    let server = disk.serve();
    let both = [0, 1].map(|id| json!({"topic": "orders", "partition": id, "replicas": [3, 2]}));
    let mut request = slow_migration(json!({"partitions": both}));
    request["settings"]["max_moves_per_broker"] = json!(1);
    let id = server.start_run(request);
    let moves = || server.items(&format!("/v1/runs/{id}/moves")).len();
    wait_until("the first move", || moves() == 1);
    disk.while_full(|| {
        server.http.get("/readyz").status(503);
        disk.run(&["runs", "throttle", &id, "100GB/s"]).success();
        wait_until("the throttles to be lifted", || leases(&server).is_empty());
        assert_eq!(moves(), 1);
    });
    server.wait_for_state(&id, "succeeded");
    assert_eq!(moves(), 2);
}

#[test]
#[ignore = "needs Kafka"]
fn a_migration_is_cancelled_after_a_restart_on_a_full_disk() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("orders", [[1, 2], [2, 1]]);
    topic.fill(40 * MB);
    let (overrides, replicas) = (kafka.overrides(), topic.replicas());
    let kastellan = Kastellan::on(&kafka, "").env("KASTELLAN_CONFIG", Kastellan::CONFIG);
    let disk = Disk::mount(&kastellan);
    let server = disk.serve();
    let id = server.start_run(slow_migration(topic.plan([[3, 2], [2, 3]])));
    wait_until("both moves", || kafka.moving().len() == 2);
    server.stop();

    disk.while_full(|| {
        disk.run(&["freeze"]).success();
        disk.serve().kill();
        let server = disk.serve();
        server.http.get("/readyz").status(503);
        assert!(!kafka.moving().is_empty() && kafka.overrides() != overrides, "the copy ended too soon");
        disk.run(&["runs", "cancel", &id]).success();
        server.wait_for_state(&id, "cancelled");
        assert_eq!(leases(&server), [Value::Null; 0]);
    });
    assert_eq!((kafka.overrides(), topic.replicas()), (overrides, replicas));
    let listed = kafka.tool(&["reassign", "--list"]);
    listed.success().says("No partition reassignments found");
}
