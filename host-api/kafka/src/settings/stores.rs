//! Reads trust stores and key stores (PEM, PKCS#12 or JKS) into the PEM that both clients take.

use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;

use super::properties::{Properties, Value, decode};
use super::{Secret, SettingsError};

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const JCEKS_MAGIC: [u8; 4] = [0xce; 4];
const DER_SEQUENCE: u8 = 0x30;

#[derive(Debug)]
pub struct Tls {
    /// `None` trusts the system's authorities.
    pub trusted_pem: Option<String>,
    pub identity: Option<Identity>,
    pub check_host_name: bool,
    pub check_certificate: bool,
}

#[derive(Debug)]
pub struct Identity {
    /// The client's own certificate comes first.
    pub chain_pem: String,
    pub key_pem: Secret,
}

#[derive(Default)]
struct Contents {
    certificates: Vec<X509>,
    key: Option<PKey<Private>>,
}

/// A store's passwords, with the keys that set them.
#[derive(Clone, Copy)]
struct Passwords<'a> {
    store: Option<&'a str>,
    store_key: &'a str,
    /// `None` if no private key is wanted.
    private_key: Option<&'a str>,
}

impl Passwords<'_> {
    fn wrong(self) -> String {
        format!("{} does not open{}", self.store_key, super::quotes_hint(self.store.unwrap_or_default()))
    }
}

impl Tls {
    pub(super) fn from_properties(properties: &Properties) -> Result<Self, SettingsError> {
        let algorithm = properties.raw("ssl.endpoint.identification.algorithm");
        let check_host_name = match algorithm
            .map(|value| (value.text.trim_matches('"').to_lowercase(), value))
        {
            None => true,
            Some((word, _)) if word == "https" => true,
            Some((word, _)) if word.is_empty() || word == "none" => false,
            Some((_, value)) => return Err(value.unknown("use https, or leave it empty to skip the check")),
        };
        Ok(Self {
            trusted_pem: trusted(properties)?,
            identity: identity(properties)?,
            check_host_name,
            check_certificate: properties.flag("enable.ssl.certificate.verification")?.unwrap_or(true),
        })
    }
}

fn trusted(properties: &Properties) -> Result<Option<String>, SettingsError> {
    const PASSWORD: &str = "ssl.truststore.password";
    let password = properties.get(&[PASSWORD])?.map(|password| password.text);
    let passwords = Passwords { store: password.as_deref(), store_key: PASSWORD, private_key: None };
    let files = ["ssl.truststore.location", "ssl.ca.location"];
    // `probe` is librdkafka's word for the system's authorities.
    if properties.word(&files)?.is_some_and(|location| location.text == "probe") {
        return Ok(None);
    }
    let Some((contents, source)) =
        load(properties, &files, &["ssl.truststore.certificates", "ssl.ca.pem"], passwords)?
    else {
        return Ok(None);
    };
    if contents.certificates.is_empty() {
        return Err(source.place.error("holds no certificate"));
    }
    to_pem(&contents.certificates).map(Some).map_err(|_| source.place.error("holds a damaged certificate"))
}

fn identity(properties: &Properties) -> Result<Option<Identity>, SettingsError> {
    const PASSWORD: &str = "ssl.keystore.password";
    let store = properties.get(&[PASSWORD])?.map(|password| password.text);
    let key = properties.get(&["ssl.key.password"])?.map(|password| password.text).or(store.clone());
    let private_key = Some(key.as_deref().unwrap_or_default());
    let passwords =
        Passwords { store: store.as_deref().or(key.as_deref()), store_key: PASSWORD, private_key };
    let keys = load(
        properties,
        &["ssl.keystore.location", "ssl.key.location"],
        &["ssl.keystore.key", "ssl.key.pem"],
        passwords,
    )?;
    let chain_texts = ["ssl.keystore.certificate.chain", "ssl.certificate.pem"];
    let chain = load(
        properties,
        &["ssl.certificate.location"],
        &chain_texts,
        Passwords { private_key: None, ..passwords },
    )?;
    let (Contents { mut certificates, key }, source) = match (keys, &chain) {
        (Some(keys), _) => keys,
        (None, Some((_, source))) => {
            return Err(source.place.error("gives a certificate, but no private key is set"));
        }
        (None, None) => return Ok(None),
    };
    if let Some((chain, _)) = chain {
        certificates = chain.certificates;
    }
    let key = key.ok_or_else(|| source.place.error("holds no private key"))?;
    let own = certificates
        .iter()
        .position(|certificate| certificate.public_key().is_ok_and(|own| own.public_eq(&key)));
    let own =
        own.ok_or_else(|| source.place.error("gives a private key, but no certificate belongs to it"))?;
    certificates[..=own].rotate_right(1);
    let damaged = |_| source.place.error("holds a damaged key or certificate");
    let key_pem = String::from_utf8_lossy(&key.private_key_to_pem_pkcs8().map_err(damaged)?).into_owned();
    Ok(Some(Identity { chain_pem: to_pem(&certificates).map_err(damaged)?, key_pem: Secret(key_pem) }))
}

/// From a file, whose kind its first bytes tell more surely than `ssl.*.type` does, or else from inline PEM.
fn load(
    properties: &Properties,
    files: &[&str],
    texts: &[&str],
    passwords: Passwords<'_>,
) -> Result<Option<(Contents, Value)>, SettingsError> {
    let (contents, source) = if let Some(location) = properties.word(files)? {
        let bytes = location.file()?;
        let contents = match decode(&location.path(), &bytes) {
            Ok(text) if text.contains("-----BEGIN") => from_pem(&text, passwords),
            _ if bytes.starts_with(&JKS_MAGIC) => from_jks(&bytes, passwords),
            _ if bytes.starts_with(&JCEKS_MAGIC) => {
                Err("is a JCEKS store, which is not supported; use PKCS#12".into())
            }
            _ if bytes.first() == Some(&DER_SEQUENCE) => from_der(&bytes, passwords),
            _ => Err("is not a PEM, PKCS#12 or JKS file".into()),
        };
        (contents.map_err(|cause| format!("names {:?}, which {cause}", location.path())), location)
    } else if let Some(text) = properties.get(texts)? {
        (from_pem(&text.text, passwords), text)
    } else {
        return Ok(None);
    };
    Ok(Some((contents.map_err(|cause| source.place.error(cause))?, source)))
}

/// A properties file joins continued lines, so each block is laid out afresh before OpenSSL sees it.
fn from_pem(text: &str, passwords: Passwords<'_>) -> Result<Contents, String> {
    let mut contents = Contents::default();
    for block in text.split("-----BEGIN ").skip(1) {
        let parts =
            block.split_once("-----").and_then(|(label, rest)| Some((label, rest.split_once("-----END")?.0)));
        let (label, body) = parts.ok_or("has a PEM block that is cut short")?;
        // OpenSSL's old encryption has header lines, which only a real file can hold.
        let body = if body.contains("Proc-Type") { body.trim().to_owned() } else { rewrap(body) };
        let pem = format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
        if label.ends_with("CERTIFICATE") {
            contents
                .certificates
                .push(X509::from_pem(pem.as_bytes()).map_err(|_| "holds a damaged certificate")?);
        } else if let Some(password) = passwords.private_key.filter(|_| label.ends_with("PRIVATE KEY")) {
            // A callback, since without one OpenSSL would ask at the terminal.
            let key = PKey::private_key_from_pem_callback(pem.as_bytes(), |buffer| {
                let length = password.len().min(buffer.len());
                buffer[..length].copy_from_slice(&password.as_bytes()[..length]);
                Ok(length)
            });
            let cause =
                if pem.contains("ENCRYPTED") { WRONG_KEY_PASSWORD } else { "holds a damaged private key" };
            contents.key = Some(key.map_err(|_| cause)?);
        }
    }
    Ok(contents)
}

const WRONG_KEY_PASSWORD: &str = "holds a private key that ssl.key.password does not open";

fn rewrap(base64: &str) -> String {
    let letters: Vec<char> = base64.chars().filter(|c| !c.is_whitespace()).collect();
    letters.chunks(64).map(String::from_iter).collect::<Vec<_>>().join("\n")
}

fn from_der(bytes: &[u8], passwords: Passwords<'_>) -> Result<Contents, String> {
    if let Ok(certificate) = X509::from_der(bytes) {
        return Ok(Contents { certificates: vec![certificate], key: None });
    }
    let store = Pkcs12::from_der(bytes).map_err(|_| "is not a whole PKCS#12 file")?;
    let password = passwords.store.filter(|password| !password.contains('\0')).unwrap_or_default();
    let parsed = store.parse2(password).map_err(|error| {
        if error.to_string().contains("unsupported") {
            "is encrypted with a cipher that OpenSSL has retired; export it again with a current keytool"
                .to_owned()
        } else {
            passwords.wrong()
        }
    })?;
    let certificates = parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect();
    Ok(Contents { certificates, key: parsed.pkey })
}

fn from_jks(bytes: &[u8], passwords: Passwords<'_>) -> Result<Contents, String> {
    let mut store = jks::KeyStore::new();
    match (store.load(bytes, passwords.store.unwrap_or_default().as_bytes()), passwords.store) {
        // The password only guards a checksum, which Java too skips when it is given none.
        (Ok(()), _) | (Err(jks::KeyStoreError::InvalidDigest), None) => {}
        (Err(jks::KeyStoreError::InvalidDigest), _) => {
            return Err(passwords.wrong());
        }
        (Err(_), _) => return Err("is not a whole JKS file".into()),
    }
    let mut aliases = store.aliases();
    aliases.sort();
    let mut certificates = Vec::new();
    let mut key = None;
    match passwords.private_key {
        Some(password) => {
            if let Some(alias) = aliases.iter().find(|alias| store.is_private_key_entry(alias)) {
                let entry = store
                    .get_private_key_entry(alias, password.as_bytes())
                    .map_err(|_| WRONG_KEY_PASSWORD)?;
                key = Some(
                    PKey::private_key_from_pkcs8(&entry.private_key)
                        .map_err(|_| "holds a damaged private key")?,
                );
                certificates = entry.certificate_chain;
            }
        }
        None => {
            let entries = aliases.iter().filter_map(|alias| store.get_trusted_certificate_entry(alias).ok());
            certificates.extend(entries.map(|entry| entry.certificate));
        }
    }
    let certificates: Result<_, _> =
        certificates.iter().map(|certificate| X509::from_der(&certificate.content)).collect();
    Ok(Contents { certificates: certificates.map_err(|_| "holds a damaged certificate")?, key })
}

fn to_pem(certificates: &[X509]) -> Result<String, ErrorStack> {
    certificates
        .iter()
        .map(|certificate| Ok(String::from_utf8_lossy(&certificate.to_pem()?).into_owned()))
        .collect()
}
