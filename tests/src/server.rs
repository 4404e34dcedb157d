//! A running `kastellan serve`.

use std::net::TcpListener;

use serde_json::Value;

use crate::{Http, Kastellan, Output, Process, wait_for, wait_until};

const FINAL_STATES: [&str; 4] = ["succeeded", "failed", "cancelled", "skipped"];

/// Killed when dropped.
pub struct Server {
    pub process: Process,
    pub http: Http,
}

impl Kastellan {
    /// Serves [`Kastellan::CONFIG`] on a free port.
    #[track_caller]
    pub fn serve(&self) -> Server {
        self.listen(&["serve", "--config", Self::CONFIG])
    }

    /// Runs any command that takes `--listen`, and waits until it answers.
    #[track_caller]
    pub fn listen(&self, arguments: &[&str]) -> Server {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut process = self.spawn(&[arguments, &["--listen", &address]].concat());
        let http = Http::new(format!("http://{address}"));
        wait_until("the server to answer", || {
            assert!(process.is_running(), "the server has ended");
            http.try_get("/healthz").is_some()
        });
        Server { process, http }
    }
}

impl Server {
    pub fn url(&self) -> &str {
        &self.http.base
    }

    /// Triggers a job, with no body if `body` is null. Gives the run's id.
    #[track_caller]
    pub fn trigger(&self, job: &str, body: Value) -> String {
        self.start(&format!("/v1/jobs/{job}/runs"), body)
    }

    /// Posts to `/v1/runs`. Gives the run's id.
    #[track_caller]
    pub fn start_run(&self, body: Value) -> String {
        self.start("/v1/runs", body)
    }

    #[track_caller]
    fn start(&self, path: &str, body: Value) -> String {
        let response = self.http.post(path, body).status(202);
        response.header("location").expect("a Location").rsplit('/').next().unwrap().to_owned()
    }

    #[track_caller]
    pub fn run(&self, id: &str) -> Value {
        self.http.get(&format!("/v1/runs/{id}")).status(200).json()
    }

    /// The items on a list's first page.
    #[track_caller]
    pub fn items(&self, path: &str) -> Vec<Value> {
        self.http.get(path).status(200).json()["items"].as_array().expect("a list").clone()
    }

    /// Waits for the run to be in this state. Fails at once if it ends in another.
    #[track_caller]
    pub fn wait_for_state(&self, id: &str, state: &str) -> Value {
        let reached =
            |run: &Value| run["state"] == state || FINAL_STATES.iter().any(|end| run["state"] == *end);
        let run = wait_for(&format!("run {id} to be {state}"), || Some(self.run(id)).filter(reached));
        assert_eq!(run["state"], state, "{run:#}");
        run
    }

    /// SIGKILL.
    pub fn kill(self) -> Output {
        self.process.kill()
    }

    /// SIGTERM, after which it must exit with 0.
    #[track_caller]
    pub fn stop(self) -> Output {
        self.process.terminate().success()
    }
}
