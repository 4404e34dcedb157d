//! Key stores that Java connects with. Each connects, or its error gives a command after which it does.

use std::process::Command;

use kastellan_model::Cluster;
use kastellan_tests::{Kastellan, Output, block_on, wait_until};
use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::x509::X509;

use super::Listener::{MutualTls, Tls};
use super::connecting::{SSL, Secured, TRUST};

const STORE: &str = "ssl.keystore.password=store-secret\nssl.keystore.location=";
const P521: &str = "ec -pkeyopt ec_paramgen_curve:P-521";

impl Secured {
    #[track_caller]
    fn shell(&self, script: &str) {
        let mut command = Command::new("bash");
        command.current_dir(&self.tls).args(["-euo", "pipefail", "-c", script]);
        Output::of(command).success();
    }

    /// Makes `NAME.key`, `NAME.pem` and `NAME.p12`.
    fn issue(&self, name: &str, key: &str, user: &str, authority: &str) {
        self.shell(&format!(
            "openssl req -newkey {key} -nodes -subj /CN={user} -keyout {name}.key |
               openssl x509 -req -days 30 -CA {authority}.pem -CAkey {authority}.key -CAcreateserial -out {name}.pem \
                 -extfile <(echo subjectAltName=IP:127.0.0.1)
             openssl pkcs12 -export -in {name}.pem -inkey {name}.key -name {name} -passout pass:store-secret \
               -out {name}.p12"
        ));
    }

    fn import(&self, from: &str, to: &str, kind: &str) {
        self.shell(&format!(
            "keytool -importkeystore -srckeystore {from} -srcstorepass store-secret -destkeystore {to} \
               -deststoretype {kind} -deststorepass store-secret"
        ));
    }

    /// Runs the command in the store's error as a user would, and connects with the file that it writes.
    #[track_caller]
    fn works_once_converted(&self, trust: &str, store: &str, cause: &str) {
        let error = self.fails(MutualTls, &[SSL, trust, STORE, store], cause);
        let command = error.split('`').nth(1).expect("a command").replace("ALIAS", "admin");
        self.shell(&format!("{command} < <(yes store-secret)"));
        let converted = command.split('\'').nth(3).unwrap();
        self.works(MutualTls, &[SSL, trust, STORE, converted]);
        std::fs::remove_file(converted).unwrap();
    }

    pub(super) fn every_kind_of_key_works(&self) {
        for key in
            [P521, "ec -pkeyopt ec_paramgen_curve:P-384", "ec -pkeyopt ec_paramgen_curve:P-256", "ed25519"]
        {
            self.issue("curve", key, "admin", "ca");
            self.works(MutualTls, &[SSL, TRUST, STORE, "curve.p12"]);
        }
        self.issue("curve", "ec -pkeyopt ec_paramgen_curve:secp256k1", "admin", "ca");
        self.fails(MutualTls, &[SSL, TRUST, STORE, "curve.p12"], "a kind of key that is not supported");
    }

    /// What `openssl x509 -req` made before OpenSSL 3.2, as in Kafka's own guide.
    pub(super) fn a_version_1_certificate_works(&self) {
        let read = |name| std::fs::read(self.tls.join(name)).unwrap();
        let [admin, ca] = ["admin.pem", "ca.pem"].map(|name| X509::from_pem(&read(name)).unwrap());
        let mut old = X509::builder().unwrap();
        old.set_subject_name(admin.subject_name()).unwrap();
        old.set_issuer_name(ca.subject_name()).unwrap();
        old.set_serial_number(admin.serial_number()).unwrap();
        old.set_pubkey(&admin.public_key().unwrap()).unwrap();
        old.set_not_before(admin.not_before()).unwrap();
        old.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
        old.sign(&PKey::private_key_from_pem(&read("ca.key")).unwrap(), MessageDigest::sha256()).unwrap();
        let old = old.build();
        assert_eq!(old.version(), 0);
        std::fs::write(self.tls.join("v1.pem"), old.to_pem().unwrap()).unwrap();
        self.works(MutualTls, &[SSL, TRUST, "ssl.certificate.location=v1.pem\nssl.key.location=admin.key"]);
        let config = self.tls.join("client.properties");
        let (address, config) = (MutualTls.of(&self.kafka), config.to_str().unwrap());
        Kastellan::new()
            .run(&["reassign", "--list", "--bootstrap-server", &address, "--command-config", config])
            .success();
    }

    pub(super) fn a_store_with_several_keys_works(&self) {
        // This key comes first, by its place and by its name, and is of no use with this cluster.
        self.issue("abroad", P521, "admin", "other-ca");
        self.shell("cp abroad.p12 several.p12; cat ca.pem other-ca.pem > both-cas.pem");
        self.import("admin.p12", "several.p12", "PKCS12");
        self.import("several.p12", "several.jks", "JKS");
        for store in ["several.p12", "several.jks"] {
            self.works(MutualTls, &[SSL, TRUST, STORE, store]);
        }
        let both = "ssl.ca.location=both-cas.pem\n";
        self.works_once_converted(both, "several.jks", "it holds 2 keys, and \"abroad\" was presented");

        self.issue("limited", P521, "limited", "ca");
        self.import("limited.p12", "several.p12", "PKCS12");
        self.works_once_converted(TRUST, "several.p12", "holds keys for several users");
    }

    pub(super) fn an_old_store_works_once_converted(&self) {
        self.import("admin.p12", "admin.jceks", "JCEKS");
        self.works_once_converted(TRUST, "admin.jceks", "is a JCEKS store");
        self.shell(
            "keytool -J-Dkeystore.pkcs12.legacy -importkeystore -srckeystore admin.p12 -srcstorepass store-secret \
               -destkeystore rc2.p12 -deststorepass store-secret",
        );
        self.works_once_converted(TRUST, "rc2.p12", "a cipher that OpenSSL has retired");
    }

    /// Leaves the TLS listener with a certificate from another authority.
    pub(super) fn a_broker_and_an_authority_with_p521_keys_are_trusted(&self) {
        self.shell(&format!(
            "openssl req -x509 -newkey {P521} -nodes -days 30 -subj /CN=p521 -keyout p521-ca.key -out p521-ca.pem"
        ));
        self.issue("p521", P521, "broker", "p521-ca");
        let store = self.tls.join("p521.p12");
        self.kafka.set_broker_config(1, "listener.name.ssl.ssl.keystore.location", store.to_str().unwrap());
        let client = self.client(&Tls.of(&self.kafka), &[SSL, "ssl.ca.location=p521-ca.pem"]).unwrap();
        wait_until("the broker's new certificate", || block_on(client.quorum()).is_ok());
        self.fails(Tls, &[SSL, TRUST], "is not trusted");
    }
}
