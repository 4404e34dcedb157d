//! One properties file, for the admin client and for rdkafka, against real secured listeners.

use std::path::PathBuf;
use std::process::Command;

use kastellan_kafka::Kafka;
use kastellan_model::{Cluster, ClusterError, Scope};
use kastellan_tests::{Output, TestCluster, block_on};

use super::Listener::{self, Astray, Controller, MutualTls, Plaintext, Sasl, SaslTls, Tls};
use super::{login, token_endpoint};

pub(super) const SSL: &str = "security.protocol=SSL\n";
const SASL: &str = "security.protocol=SASL_PLAINTEXT\n";
const SASL_SSL: &str = "security.protocol=SASL_SSL\n";
pub(super) const TRUST: &str = "ssl.truststore.location=trust.jks\nssl.truststore.password=store-secret\n";

pub(super) struct Secured {
    pub(super) kafka: TestCluster,
    /// Holds the stores, and the properties file that names them.
    pub(super) tls: PathBuf,
    endpoint: String,
}

/// One test, since a secured cluster takes a while to start.
#[test]
#[ignore = "needs Kafka"]
fn every_login_works_for_both_clients_and_every_mistake_has_its_own_message() {
    let kafka = TestCluster::private("--secure --brokers 1");
    let secured = Secured { tls: kafka.dir().join("tls"), endpoint: token_endpoint::start(), kafka };
    secured.every_store_works();
    secured.every_mechanism_works();
    secured.every_mistake_in_connecting_is_named();
    secured.every_mistake_in_a_store_is_named();
    secured.a_rotated_password_is_picked_up();
    secured.every_kind_of_key_works();
    secured.a_version_1_certificate_works();
    secured.a_store_with_several_keys_works();
    secured.an_old_store_works_once_converted();
    secured.a_broker_and_an_authority_with_p521_keys_are_trusted();
    super::secrets::stay_secret(&secured.kafka);
}

impl Secured {
    fn file(&self, name: &str, text: &str) -> PathBuf {
        std::fs::write(self.tls.join(name), text).unwrap();
        self.tls.join(name)
    }

    pub(super) fn client(&self, address: &str, properties: &[&str]) -> Result<Kafka, String> {
        Kafka::new(address, Some(&self.file("client.properties", &properties.concat())))
            .map_err(|error| error.to_string())
    }

    /// The admin client reads, and rdkafka writes the ledger and reads it back.
    #[track_caller]
    pub(super) fn works(&self, listener: Listener, properties: &[&str]) {
        let client = self.client(&listener.of(&self.kafka), properties).unwrap();
        assert_eq!(block_on(client.storage(Scope::Nothing)).unwrap().dirs.len(), 1);
        let value = fastrand::u64(..).to_string();
        block_on(client.ledger().write(&[("key".to_owned(), Some(value.clone()))])).unwrap();
        assert_eq!(block_on(client.ledger().read()).unwrap()[0].value, value);
    }

    #[track_caller]
    pub(super) fn fails(&self, listener: Listener, properties: &[&str], message: &str) -> String {
        self.fails_at(&listener.of(&self.kafka), properties, message)
    }

    #[track_caller]
    fn fails_at(&self, address: &str, properties: &[&str], message: &str) -> String {
        let error = match self.client(address, properties) {
            Ok(client) => block_on(client.metadata(Scope::All)).unwrap_err().to_string(),
            Err(error) => error,
        };
        eprintln!("{error}");
        assert!(error.contains(message), "no {message:?} in: {error}");
        assert!(!error.contains("-secret"), "a secret is in: {error}");
        error
    }

    fn oauth(&self, secret: &str) -> String {
        format!(
            "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url={}\nsasl.jaas.config=\
             org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required clientId='ops' \
             clientSecret='{secret}' scope='kafka admin';\n",
            self.endpoint
        )
    }

    fn every_store_works(&self) {
        let mut encrypt = Command::new("openssl");
        encrypt
            .current_dir(&self.tls)
            .args("pkcs8 -topk8 -in admin.key -out locked.key -passout pass:key-secret".split(' '));
        Output::of(encrypt).success();
        let read = |name| std::fs::read_to_string(self.tls.join(name)).unwrap();
        let inline = |key: &str, name| format!("{key}={}\n", read(name).trim().replace('\n', " \\\n  "));
        self.file("both.pem", &(read("ca.pem") + &read("locked.key") + &read("admin.pem")));

        self.works(Tls, &[SSL, TRUST]);
        self.works(Tls, &[SSL, "ssl.truststore.location=trust.jks"]);
        self.works(Tls, &[SSL, "ssl.truststore.location=trust.p12\nssl.truststore.password=store-secret"]);
        self.works(Tls, &[SSL, "ssl.truststore.type=PEM\nssl.truststore.location=ca.pem"]);
        self.works(Tls, &[SSL, "enable.ssl.certificate.verification=false"]);
        let (store, key) = ("ssl.keystore.password=store-secret\n", "ssl.key.password=key-secret\n");
        self.works(MutualTls, &[SSL, TRUST, store, "ssl.keystore.location=admin.p12"]);
        self.works(MutualTls, &[SSL, TRUST, store, key, "ssl.keystore.location=admin.jks"]);
        self.works(MutualTls, &[SSL, TRUST, key, "ssl.keystore.type=PEM\nssl.keystore.location=both.pem"]);
        let certificates = inline("ssl.truststore.certificates", "ca.pem")
            + &inline("ssl.keystore.certificate.chain", "admin.pem");
        self.works(MutualTls, &[SSL, &certificates, &inline("ssl.keystore.key", "admin.key")]);
        let librdkafka =
            "ssl.ca.location=ca.pem\nssl.certificate.location=admin.pem\nssl.key.location=locked.key\n";
        self.works(MutualTls, &["security.protocol=ssl\n", librdkafka, key]);

        // The brokers' certificate names 127.0.0.1 alone.
        let by_name = Tls.of(&self.kafka).replace("127.0.0.1", "localhost");
        self.fails_at(&by_name, &[SSL, TRUST], "was not issued for that host name");
        let unchecked = "ssl.endpoint.identification.algorithm=\n";
        block_on(self.client(&by_name, &[SSL, TRUST, unchecked]).unwrap().quorum()).unwrap();
        self.fails_at(&by_name, &[SSL, unchecked, "ssl.ca.location=other-ca.pem"], "is not trusted");
    }

    fn every_mechanism_works(&self) {
        for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
            self.works(Sasl, &[SASL, &login(mechanism, "admin", "admin-secret")]);
        }
        let commented =
            login("PLAIN", "admin", "admin-secret").replace("required", "required /* it's ours; */");
        self.works(Sasl, &[SASL, &commented.replace(";\n", "; // rotated in May\n")]);
        self.file("password", "admin-secret\n");
        self.works(SaslTls, &[SASL_SSL, TRUST, &login("PLAIN", "admin", "${dir:.:password}")]);
        let librdkafka = "sasl.mechanisms=SCRAM-SHA-512\nsasl.username=admin\nsasl.password=admin-secret\n";
        self.works(SaslTls, &["security.protocol=sasl_ssl\nssl.ca.location=ca.pem\n", librdkafka]);

        self.works(SaslTls, &[SASL_SSL, TRUST, &self.oauth("client-secret")]);
        let bearer = "sasl.mechanism=OAUTHBEARER\n";
        let token = self.file("token", &token_endpoint::token());
        self.works(
            Sasl,
            &[SASL, bearer, &format!("sasl.oauthbearer.token.endpoint.url=file://{}", token.display())],
        );
        self.works(
            Sasl,
            &[SASL, bearer, "sasl.jaas.config=Module required unsecuredLoginStringClaim_sub=admin;"],
        );
    }

    fn every_mistake_in_connecting_is_named(&self) {
        for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
            let message =
                format!("refused the {mechanism} login of user 'admin': wrong user name or password");
            self.fails(Sasl, &[SASL, &login(mechanism, "admin", "wrong-secret")], &message);
        }
        let admin = &login("SCRAM-SHA-256", "admin", "admin-secret");
        self.fails(
            SaslTls,
            &[SASL_SSL, TRUST, admin],
            "does not offer the SASL mechanism SCRAM-SHA-256; it offers",
        );
        self.fails(Sasl, &[SASL, &self.oauth("wrong-secret")], "refused client 'ops'");
        self.file("bad-token", "not-secret.a.token");
        let bad_token = "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=file:bad-token";
        self.fails(Sasl, &[SASL, bad_token], "refused the OAUTHBEARER token");
        self.fails(Sasl, &[], "wants a SASL login");
        self.fails(SaslTls, &[SSL, TRUST], "set security.protocol to SASL_SSL");
        self.fails(Plaintext, &[SASL, admin], "is not a SASL listener");

        self.fails(Tls, &[], "expects TLS, but was sent plaintext");
        self.fails(SaslTls, &[SASL, admin], "expects TLS, but was sent plaintext");
        self.fails(Plaintext, &[SSL, TRUST], "check that it is a TLS listener");
        self.fails(Tls, &[SSL], "is not trusted");
        self.fails(Tls, &[SSL, "ssl.ca.location=other-ca.pem"], "is not trusted");
        self.fails(MutualTls, &[SSL, TRUST], "wants a client certificate");
        let stranger = "ssl.certificate.location=other-ca.pem\nssl.key.location=other-ca.key";
        self.fails(MutualTls, &[SSL, TRUST, stranger], "did not accept the client certificate");

        let advertised =
            format!("advertised address: 127.0.0.1:{} refused the connection", self.kafka.port() + 80);
        self.fails(Astray, &[], &advertised);
        self.fails(Controller, &[], "is a controller's listener");
        self.fails(
            Sasl,
            &[SASL, &login("PLAIN", "limited", "limited-secret")],
            "lacks the ACL Describe on the cluster",
        );
    }

    fn every_mistake_in_a_store_is_named(&self) {
        for store in ["trust.jks", "trust.p12"] {
            let properties = [SSL, "ssl.truststore.password=wrong-secret\nssl.truststore.location=", store];
            self.fails(Tls, &properties, "line 3: ssl.truststore.location names");
            self.fails(Tls, &properties, "ssl.truststore.password does not open");
            let quoted = [SSL, "ssl.truststore.password=\"store-secret\"\nssl.truststore.location=", store];
            self.fails(Tls, &quoted, "the quotes around a value are part of it");
            let whole = std::fs::read(self.tls.join(store)).unwrap();
            std::fs::write(self.tls.join("cut"), &whole[..whole.len() / 2]).unwrap();
            self.fails(Tls, &[SSL, "ssl.truststore.location=cut"], "is not a whole");
        }
        let password = "ssl.keystore.password=store-secret\n";
        self.fails(
            Tls,
            &[SSL, password, "ssl.keystore.location=admin.jks"],
            "ssl.key.password does not open",
        );
        self.fails(Tls, &[SSL, "ssl.keystore.location=both.pem"], "ssl.key.password does not open");
        self.fails(Tls, &[SSL, password, "ssl.keystore.location=trust.jks"], "holds no private key");
        let mismatched = "ssl.certificate.location=broker.pem\nssl.key.location=admin.key";
        self.fails(Tls, &[SSL, mismatched], "no certificate belongs to it");
    }

    fn a_rotated_password_is_picked_up(&self) {
        self.file("password", "old-secret");
        let client = self
            .client(&Sasl.of(&self.kafka), &[SASL, &login("PLAIN", "admin", "${dir:.:password}")])
            .unwrap();
        self.file("password", "admin-secret");
        assert!(matches!(block_on(client.quorum()), Err(ClusterError::Unauthorized(_))));
        block_on(client.quorum()).unwrap();
    }
}
