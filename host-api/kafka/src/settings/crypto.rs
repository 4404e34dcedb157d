//! The cryptography behind rustls: ring's, with OpenSSL for the keys that Java takes and ring does not.

use std::sync::{Arc, Once};

use openssl::bn::BigNumContext;
use openssl::ec::{EcGroup, EcKey, EcPoint};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, PKeyRef, Private};
use openssl::rsa::Padding;
use openssl::sign::{RsaPssSaltlen, Verifier};
use rustls::crypto::{KeyProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm, alg_id,
};
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme as Scheme};

/// Call it before any other use of TLS: the admin client takes no provider but the process's, and the first stays.
pub fn install_cryptography() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        #[allow(deprecated, reason = "ring needs no CMake to build")]
        let mut provider = rustls::crypto::ring::default_provider();
        let WebPkiSupportedAlgorithms { all, mapping } = provider.signature_verification_algorithms;
        provider.signature_verification_algorithms = WebPkiSupportedAlgorithms {
            all: [all, P521_CHECKS].concat().leak(),
            mapping: [mapping, &[(Scheme::ECDSA_NISTP521_SHA512, &P521_CHECKS[..1])]].concat().leak(),
        };
        provider.key_provider = &OpenSslKeys;
        drop(provider.install_default());
    });
}

/// The ways in which this key can sign a handshake, best first. It has none if TLS 1.3 has no use for it.
pub(super) fn schemes(key: &PKeyRef<Private>) -> &'static [Scheme] {
    match (key.id(), key.ec_key().ok().and_then(|key| key.group().curve_name())) {
        (Id::RSA, _) => &[Scheme::RSA_PSS_SHA256, Scheme::RSA_PKCS1_SHA256],
        (Id::ED25519, _) => &[Scheme::ED25519],
        (Id::ED448, _) => &[Scheme::ED448],
        (_, Some(Nid::X9_62_PRIME256V1)) => &[Scheme::ECDSA_NISTP256_SHA256],
        (_, Some(Nid::SECP384R1)) => &[Scheme::ECDSA_NISTP384_SHA384],
        (_, Some(Nid::SECP521R1)) => &[Scheme::ECDSA_NISTP521_SHA512],
        _ => &[],
    }
}

#[derive(Debug)]
struct OpenSslKeys;

impl KeyProvider for OpenSslKeys {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(Key(PKey::private_key_from_der(key.secret_der()).map_err(failed)?)))
    }
}

/// It gives rustls no public key to compare with the certificate, since rustls cannot read one of X.509 version 1.
/// Whoever loads a key and a certificate must check that they belong together.
#[derive(Debug)]
struct Key(PKey<Private>);

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[Scheme]) -> Option<Box<dyn Signer>> {
        let scheme = *schemes(&self.0).iter().find(|scheme| offered.contains(scheme))?;
        Some(Box::new(Signing { key: self.0.clone(), scheme }))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        match self.0.id() {
            Id::RSA => SignatureAlgorithm::RSA,
            Id::ED25519 => SignatureAlgorithm::ED25519,
            Id::ED448 => SignatureAlgorithm::ED448,
            _ => SignatureAlgorithm::ECDSA,
        }
    }
}

#[derive(Debug)]
struct Signing {
    key: PKey<Private>,
    scheme: Scheme,
}

impl Signer for Signing {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        use openssl::sign::Signer;
        let signer = match self.scheme {
            Scheme::ED25519 | Scheme::ED448 => Signer::new_without_digest(&self.key),
            Scheme::ECDSA_NISTP384_SHA384 => Signer::new(MessageDigest::sha384(), &self.key),
            Scheme::ECDSA_NISTP521_SHA512 => Signer::new(MessageDigest::sha512(), &self.key),
            _ => Signer::new(MessageDigest::sha256(), &self.key),
        };
        let mut signer = signer.map_err(failed)?;
        if self.scheme == Scheme::RSA_PSS_SHA256 {
            signer.set_rsa_padding(Padding::PKCS1_PSS).map_err(failed)?;
            signer.set_rsa_pss_saltlen(RsaPssSaltlen::DIGEST_LENGTH).map_err(failed)?;
        }
        signer.sign_oneshot_to_vec(message).map_err(failed)
    }

    fn scheme(&self) -> Scheme {
        self.scheme
    }
}

fn failed(error: ErrorStack) -> rustls::Error {
    rustls::Error::General(format!("the private key cannot be used: {error}"))
}

/// A handshake uses the first. A certificate may be signed with any of them.
const P521_CHECKS: &[&dyn SignatureVerificationAlgorithm] = &[
    &P521 { signature: alg_id::ECDSA_SHA512, digest: MessageDigest::sha512 },
    &P521 { signature: alg_id::ECDSA_SHA384, digest: MessageDigest::sha384 },
    &P521 { signature: alg_id::ECDSA_SHA256, digest: MessageDigest::sha256 },
];

/// Checks what a broker or an authority has signed with a P-521 key.
#[derive(Debug)]
struct P521 {
    signature: AlgorithmIdentifier,
    digest: fn() -> MessageDigest,
}

impl P521 {
    fn is_valid(&self, point: &[u8], message: &[u8], signature: &[u8]) -> Result<bool, ErrorStack> {
        let (curve, mut scratch) = (EcGroup::from_curve_name(Nid::SECP521R1)?, BigNumContext::new()?);
        let point = EcPoint::from_bytes(&curve, point, &mut scratch)?;
        let key = EcKey::from_public_key(&curve, &point)?;
        key.check_key()?;
        let key = PKey::from_ec_key(key)?;
        Verifier::new((self.digest)(), &key)?.verify_oneshot(signature, message)
    }
}

impl SignatureVerificationAlgorithm for P521 {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        match self.is_valid(key, message, signature) {
            Ok(true) => Ok(()),
            Ok(false) | Err(_) => Err(InvalidSignature),
        }
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.signature
    }
}

#[cfg(test)]
mod tests {
    use openssl::ec::PointConversionForm;

    use super::*;

    #[test]
    fn a_p521_signature_holds_only_for_its_own_key_message_and_digest() {
        let curve = EcGroup::from_curve_name(Nid::SECP521R1).unwrap();
        let [key, other] = [(); 2].map(|()| EcKey::generate(&curve).unwrap());
        let [point, other] = [&key, &other].map(|key| {
            let mut scratch = BigNumContext::new().unwrap();
            key.public_key().to_bytes(&curve, PointConversionForm::UNCOMPRESSED, &mut scratch).unwrap()
        });
        let signer = Key(PKey::from_ec_key(key).unwrap()).choose_scheme(&[Scheme::ECDSA_NISTP521_SHA512]);
        let signature = signer.unwrap().sign(b"hello").unwrap();
        let holds = |check: usize, point: &[u8], message: &[u8]| {
            P521_CHECKS[check].verify_signature(point, message, &signature).is_ok()
        };
        assert!(holds(0, &point, b"hello"));
        assert!(!holds(0, &point, b"hullo") && !holds(0, &other, b"hello") && !holds(1, &point, b"hello"));
        assert!(!holds(0, &point[1..], b"hello") && !holds(0, &[0], b"hello"));
    }
}
