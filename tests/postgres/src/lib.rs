//! A real PostgreSQL for one test, from `scripts/postgres`.

mod proxy;

use std::net::TcpListener;
use std::process::Command;

pub use proxy::Proxy;

/// Deleted when dropped.
pub struct TestPostgres {
    port: u16,
    pub url: String,
}

impl TestPostgres {
    pub const PASSWORD: &str = "test-password";

    pub fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = Self { port, url: String::new() };
        server.url = server.script(&["up"]);
        server
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/postgres"));
        command.args(arguments).env("KASTELLAN_POSTGRES_PORT", self.port.to_string());
        command
    }

    /// Gives what it has printed.
    #[track_caller]
    pub fn script(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    #[track_caller]
    pub fn sql(&self, text: &str) -> String {
        self.script(&["sql", text])
    }

    /// The URL of an empty schema, which is quicker to make than a database.
    pub fn schema(&self, name: &str) -> String {
        self.sql(&format!("CREATE SCHEMA {name}"));
        format!("{}?options=-csearch_path%3D{name}", self.url)
    }

    /// As if the leader had not been heard from for a whole term.
    pub fn expire_the_term(&self) {
        self.sql("UPDATE leader SET expires_at = now(), quiet_at = now()");
    }

    pub fn proxy(&self) -> Proxy {
        Proxy::to(self.port, &self.url)
    }
}

impl Drop for TestPostgres {
    fn drop(&mut self) {
        let _ = self.command(&["down"]).status();
    }
}
