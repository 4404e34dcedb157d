//! A user who may do only what one test allows, on a cluster that enforces ACLs.

use std::path::PathBuf;

use kastellan_kafka::Kafka;
use tempfile::TempDir;

use crate::TestCluster;

/// The SASL_PLAINTEXT listener's distance from the plaintext one.
const SASL_PORTS: u16 = 50;

/// No two have the same name, so the ACLs of one test never reach another.
pub struct TestUser<'a> {
    pub name: String,
    cluster: &'a TestCluster,
    folder: TempDir,
}

impl TestCluster {
    /// A new user without ACLs. The cluster must be of the production profile, or `--secure`.
    pub fn user(&self, stem: &str) -> TestUser<'_> {
        let name = format!("{stem}-{:06x}", fastrand::u32(..1 << 24));
        let user = TestUser { name, cluster: self, folder: TempDir::with_prefix("kastellan-user-").unwrap() };
        let login = format!("sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.config=principal={}", user.name);
        std::fs::write(user.properties(), format!("security.protocol=SASL_PLAINTEXT\n{login}\n")).unwrap();
        user
    }
}

impl TestUser<'_> {
    /// Takes the words of `kafka-acls.sh`, such as `--operation Describe --topic orders`. A broker may learn of
    /// the ACL a moment after this returns.
    #[track_caller]
    pub fn allow(&self, acl: &str) {
        self.add("--allow-principal", acl);
    }

    #[track_caller]
    pub fn deny(&self, acl: &str) {
        self.add("--deny-principal", acl);
    }

    #[track_caller]
    fn add(&self, kind: &str, acl: &str) {
        let arguments = format!("acls --add {kind} User:{} {acl}", self.name);
        self.cluster.tool(&arguments.split_whitespace().collect::<Vec<_>>()).success();
    }

    /// For `--bootstrap-server`.
    pub fn bootstrap(&self) -> String {
        format!("127.0.0.1:{}", self.cluster.port() + SASL_PORTS)
    }

    /// For Kastellan's `--command-config`.
    pub fn properties(&self) -> PathBuf {
        self.folder.path().join("client.properties")
    }

    pub fn client(&self) -> Kafka {
        Kafka::new(&self.bootstrap(), Some(&self.properties())).unwrap()
    }
}
