//! Chooses the key and the certificates that the client presents, from all that a key store holds.

use std::path::Path;

use openssl::asn1::Asn1Time;
use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use openssl::x509::{X509, X509VerifyResult};

use super::{Secret, crypto};

#[derive(Debug)]
pub struct Identity {
    /// The client's own certificate comes first.
    pub chain_pem: String,
    pub key_pem: Secret,
    /// For a store with several keys: which one this is, and how to present another.
    pub choice: Option<String>,
}

pub struct Key {
    /// A JKS file names the key. A PKCS#12 file names its certificate too.
    pub alias: Option<String>,
    pub key: PKey<Private>,
}

struct Candidate {
    alias: Option<String>,
    key: PKey<Private>,
    /// Never empty.
    chain: Vec<X509>,
}

impl Candidate {
    fn new(Key { alias, key }: Key, certificates: &[X509]) -> Option<Self> {
        let is_own = |certificate: &&X509| certificate.public_key().is_ok_and(|own| own.public_eq(&key));
        let own = certificates.iter().filter(is_own).min_by_key(|own| !is_current(own))?;
        let mut chain = vec![own.clone()];
        while let Some(issuer) =
            certificates.iter().find(|it| !chain.contains(it) && issued(it, &chain[chain.len() - 1]))
        {
            chain.push(issuer.clone());
        }
        let alias = alias.or_else(|| own.alias().map(|alias| String::from_utf8_lossy(alias).into_owned()));
        Some(Self { alias, key, chain })
    }

    /// Java presents a key from an authority that the broker asks for. Those that the client trusts stand in for
    /// them, since both of our clients need their key before they connect.
    fn rank(&self, trusted: &[X509]) -> (bool, bool, bool) {
        let is_trusted = self.chain.iter().any(|link| trusted.iter().any(|ca| issued(ca, link)));
        (!crypto::schemes(&self.key).is_empty(), is_current(&self.chain[0]), is_trusted)
    }

    fn has_the_subject_of(&self, other: &Self) -> bool {
        self.chain[0].subject_name().try_cmp(other.chain[0].subject_name()).is_ok_and(|order| order.is_eq())
    }
}

fn issued(issuer: &X509, certificate: &X509) -> bool {
    issuer.issued(certificate) == X509VerifyResult::OK
}

fn is_current(certificate: &X509) -> bool {
    Asn1Time::days_from_now(0)
        .is_ok_and(|now| certificate.not_before() <= now && certificate.not_after() >= now)
}

/// An error follows the name of the setting that gave the keys. `file` is the store, if they came from one.
pub fn choose(
    keys: Vec<Key>,
    certificates: &[X509],
    trusted: &[X509],
    file: Option<&Path>,
) -> Result<Identity, String> {
    if keys.is_empty() {
        return Err("holds no private key".to_owned());
    }
    let all: Vec<_> = keys.into_iter().filter_map(|key| Candidate::new(key, certificates)).collect();
    let best = all.iter().map(|it| it.rank(trusted)).max();
    let best: Vec<_> = all.iter().filter(|it| Some(it.rank(trusted)) == best).collect();
    let chosen = *best.first().ok_or("gives a private key, but no certificate belongs to it")?;
    if !best.iter().all(|it| it.has_the_subject_of(chosen)) {
        return Err(format!(
            "holds keys for several users, and cannot say which is meant; {}",
            advice(&all, file)
        ));
    }
    if crypto::schemes(&chosen.key).is_empty() {
        return Err(
            "holds a kind of key that is not supported; have a certificate issued for an RSA, P-256, \
                    P-384, P-521, Ed25519 or Ed448 key"
                .to_owned(),
        );
    }
    let damaged = |_| "holds a damaged key or certificate";
    let key_pem = chosen.key.private_key_to_pem_pkcs8().map_err(damaged)?;
    let choice = (all.len() > 1).then(|| {
        let name = chosen.alias.as_ref().map_or("one".to_owned(), |alias| format!("{alias:?}"));
        format!("it holds {} keys, and {name} was presented; {}", all.len(), advice(&all, file))
    });
    Ok(Identity {
        chain_pem: to_pem(&chosen.chain).map_err(damaged)?,
        key_pem: Secret(String::from_utf8_lossy(&key_pem).into_owned()),
        choice,
    })
}

fn advice(all: &[Candidate], file: Option<&Path>) -> String {
    let aliases: Option<Vec<_>> = all.iter().map(|it| Some(format!("{:?}", it.alias.as_ref()?))).collect();
    match (aliases, file) {
        (Some(aliases), Some(file)) => {
            format!("with one of {} as ALIAS, {}", aliases.join(", "), conversion(file, "-srcalias ALIAS"))
        }
        _ => "delete the other keys from it".to_owned(),
    }
}

/// How to copy a store into one that can be read. JKS keeps a key's own password, which PKCS#12 cannot.
pub fn conversion(file: &Path, options: &str) -> String {
    let quoted = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    format!(
        "run `keytool -importkeystore -srckeystore {} {options} -destkeystore {} -deststoretype JKS`, give the \
         same password for the new store, and use that",
        quoted(file),
        quoted(&file.with_extension("kastellan.jks"))
    )
}

pub fn to_pem(certificates: &[X509]) -> Result<String, ErrorStack> {
    certificates
        .iter()
        .map(|certificate| Ok(String::from_utf8_lossy(&certificate.to_pem()?).into_owned()))
        .collect()
}
