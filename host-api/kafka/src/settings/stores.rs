//! Reads trust stores and key stores (PEM, PKCS#12 or JKS) into the PEM that both clients take.

use std::path::Path;

use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use openssl::x509::X509;

use super::SettingsError;
use super::identity::{Identity, Key, choose, conversion, to_pem};
use super::properties::{Properties, Value};

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const JCEKS_MAGIC: [u8; 4] = [0xce; 4];
const DER_SEQUENCE: u8 = 0x30;
/// The object identifier of an encrypted key in a PKCS#12 file, and the tag that wraps the key.
const KEY_BAG: &[u8] = b"\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x02\xa0";

#[derive(Debug)]
pub struct Tls {
    /// `None` trusts the system's authorities.
    pub trusted_pem: Option<String>,
    pub identity: Option<Identity>,
    pub check_host_name: bool,
    pub check_certificate: bool,
}

#[derive(Default)]
struct Contents {
    certificates: Vec<X509>,
    keys: Vec<Key>,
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
        super::install_cryptography();
        let (authorities, trusted_pem) = trusted(properties)?.unzip();
        Ok(Self {
            trusted_pem,
            identity: identity(properties, &authorities.unwrap_or_default())?,
            check_host_name,
            check_certificate: properties.flag("enable.ssl.certificate.verification")?.unwrap_or(true),
        })
    }
}

fn trusted(properties: &Properties) -> Result<Option<(Vec<X509>, String)>, SettingsError> {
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
    let pem =
        to_pem(&contents.certificates).map_err(|_| source.place.error("holds a damaged certificate"))?;
    Ok(Some((contents.certificates, pem)))
}

fn identity(properties: &Properties, trusted: &[X509]) -> Result<Option<Identity>, SettingsError> {
    const PASSWORD: &str = "ssl.keystore.password";
    let store = properties.get(&[PASSWORD])?.map(|password| password.text);
    let key = properties.get(&["ssl.key.password"])?.map(|password| password.text).or(store.clone());
    let private_key = Some(key.as_deref().unwrap_or_default());
    let passwords =
        Passwords { store: store.as_deref().or(key.as_deref()), store_key: PASSWORD, private_key };
    let files = ["ssl.keystore.location", "ssl.key.location"];
    let keys = load(properties, &files, &["ssl.keystore.key", "ssl.key.pem"], passwords)?;
    let chain_texts = ["ssl.keystore.certificate.chain", "ssl.certificate.pem"];
    let chain = load(
        properties,
        &["ssl.certificate.location"],
        &chain_texts,
        Passwords { private_key: None, ..passwords },
    )?;
    let (Contents { mut certificates, keys }, source) = match (keys, &chain) {
        (Some(keys), _) => keys,
        (None, Some((_, source))) => {
            return Err(source.place.error("gives a certificate, but no private key is set"));
        }
        (None, None) => return Ok(None),
    };
    if let Some((chain, _)) = chain {
        certificates = chain.certificates;
    }
    let file = properties.word(&files)?.map(|location| location.path());
    choose(keys, &certificates, trusted, file.as_deref()).map(Some).map_err(|cause| source.place.error(cause))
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
        let contents = match kastellan_input::text::decode_lossy(&bytes) {
            _ if bytes.starts_with(&JKS_MAGIC) => from_jks(&bytes, passwords),
            _ if bytes.starts_with(&JCEKS_MAGIC) => {
                let advice = conversion(&location.path(), "-srcstoretype JCEKS");
                Err(format!("is a JCEKS store, and that is not supported; {advice}"))
            }
            text if text.contains("-----BEGIN") => from_pem(&text, passwords),
            _ if bytes.first() == Some(&DER_SEQUENCE) => from_der(&location.path(), &bytes, passwords),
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
            contents.keys.push(Key { alias: None, key: key.map_err(|_| cause)? });
        }
    }
    Ok(contents)
}

const WRONG_KEY_PASSWORD: &str = "holds a private key that ssl.key.password does not open";

fn rewrap(base64: &str) -> String {
    let letters: Vec<char> = base64.chars().filter(|c| !c.is_whitespace()).collect();
    letters.chunks(64).map(String::from_iter).collect::<Vec<_>>().join("\n")
}

fn from_der(file: &Path, bytes: &[u8], passwords: Passwords<'_>) -> Result<Contents, String> {
    if let Ok(certificate) = X509::from_der(bytes) {
        return Ok(Contents { certificates: vec![certificate], keys: Vec::new() });
    }
    let store = Pkcs12::from_der(bytes).map_err(|_| "is not a whole PKCS#12 file")?;
    let password = passwords.store.filter(|password| !password.contains('\0')).unwrap_or_default();
    let parsed = store.parse2(password).map_err(|error| {
        if error.to_string().contains("unsupported") {
            format!(
                "is encrypted with a cipher that OpenSSL has retired; {}",
                conversion(file, "-srcstoretype PKCS12")
            )
        } else {
            passwords.wrong()
        }
    })?;
    let certificates = parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect();
    let others = encrypted_keys(bytes).skip(1);
    let others =
        others.filter_map(|key| PKey::private_key_from_pkcs8_passphrase(key, password.as_bytes()).ok());
    let keys = parsed.pkey.into_iter().chain(others).map(|key| Key { alias: None, key }).collect();
    Ok(Contents { certificates, keys })
}

/// OpenSSL hands out only the first key of a PKCS#12 file. Each item starts at a key, and runs on to the file's end.
fn encrypted_keys(store: &[u8]) -> impl Iterator<Item = &[u8]> {
    (0..store.len()).filter_map(|at| {
        let (&length, rest) = store[at..].strip_prefix(KEY_BAG)?.split_first()?;
        // With its high bit set, the byte counts the further bytes of the length.
        rest.get(usize::from(length.saturating_sub(0x80))..)
    })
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
    let mut keys = Vec::new();
    match passwords.private_key {
        Some(password) => {
            for alias in aliases.iter().filter(|alias| store.is_private_key_entry(alias)) {
                let entry = store
                    .get_private_key_entry(alias, password.as_bytes())
                    .map_err(|_| WRONG_KEY_PASSWORD)?;
                let key = PKey::private_key_from_pkcs8(&entry.private_key)
                    .map_err(|_| "holds a damaged private key")?;
                keys.push(Key { alias: Some(alias.clone()), key });
                certificates.extend(entry.certificate_chain);
            }
        }
        None => {
            let entries = aliases.iter().filter_map(|alias| store.get_trusted_certificate_entry(alias).ok());
            certificates.extend(entries.map(|entry| entry.certificate));
        }
    }
    let certificates: Result<_, _> =
        certificates.iter().map(|certificate| X509::from_der(&certificate.content)).collect();
    Ok(Contents { certificates: certificates.map_err(|_| "holds a damaged certificate")?, keys })
}
