//! Idle connections, stalled requests and slow dry runs keep no operator waiting.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use kastellan_tests::{Http, PATIENCE, Server, repository};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

use super::{serve_under, simulated};

fn connect(server: &Server) -> TcpStream {
    let stream = TcpStream::connect(server.url().trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

#[test]
fn a_thousand_idle_connections_lock_nobody_out() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let kastellan = simulated("");
    let server = serve_under(&["sh", "-c", r#"ulimit -n 512 && exec "$@""#, "sh"], &kastellan);
    // The data folder's socket has no deadline for a first request, so only the limit can make room on it.
    let _local: Vec<_> =
        (0..1_000).map(|_| UnixStream::connect(kastellan.data_dir().join("api.sock")).unwrap()).collect();
    let remote: Vec<_> = (0..1_000).map(|_| connect(&server)).collect();
    kastellan.run(&["freeze"]).success();
    kastellan.run(&["unfreeze", "--server", server.url()]).success();
    Http::new(server.url()).get("/readyz").status(200);

    let mut newest = &remote[999];
    newest.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let mut status = [0; 12];
    newest.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200", "the commands waited until the connections timed out");
}

#[test]
fn large_bodies_that_stall_hold_up_no_small_one() {
    let kastellan = simulated("");
    let server = kastellan.serve();
    let head = "POST /v1/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 20002\r\n\r\n";
    let stalled = [(); 4].map(|()| {
        let mut stream = connect(&server);
        write!(stream, "{head}{:20000}", "").unwrap();
        stream
    });
    server.http.post("/v1/clusters/test/freeze", json!({"reason": "incident"})).status(200);
    stalled.iter().for_each(|mut stream| stream.write_all(b"{}").unwrap());
    for mut stream in stalled {
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 400");
    }
}

#[test]
fn slow_dry_runs_block_neither_safe_to_stop_nor_an_approval() {
    let kastellan = simulated("policy_dir = 'policies'\nlimits.step_time = '1h'");
    kastellan.write(
        "policies/slow.wasm",
        std::fs::read(repository("policies/dist/fixtures/hostile.wasm")).unwrap(),
    );
    let server = kastellan.serve();
    let slow = [(); 3].map(|()| {
        let id = server.start_run(json!({"policy": "slow", "dry_run": true, "settings": {"then": "loop"}}));
        server.wait_for_state(&id, "running");
        id
    });
    kastellan.run(&["brokers", "safe-to-stop", "3"]).success().says("Safe");
    server.wait_for_state(&server.trigger("reviewed", Value::Null), "awaiting-approval");

    // The third is still waiting for its turn.
    server.http.post(&format!("/v1/runs/{}/cancel", slow[2]), Value::Null).status(200);
    server.wait_for_state(&slow[2], "cancelled");
    assert_eq!(server.run(&slow[0])["state"], "running");
}
