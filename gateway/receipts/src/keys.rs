//! The key that signs receipts, and the form in which its public half is published.

use aws_lc_rs::{
    encoding::{AsDer, PublicKeyX509Der},
    rand::SystemRandom,
    signature::{
        ECDSA_P256_SHA256_ASN1, ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair,
        UnparsedPublicKey,
    },
};
use pem::{EncodeConfig, LineEnding, Pem};
use serde::{Deserialize, Serialize};

/// These errors carry no cause, because a parser's complaint may quote the key.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum KeyError {
    #[error("it is not a P-256 private key in PKCS #8 PEM")]
    Unreadable,
    #[error("the cryptography library failed")]
    Library,
}

/// This has no `Debug` or `Display`, so it cannot slip into a log.
pub struct SigningKey {
    pair: EcdsaKeyPair,
    public: PublicKey,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PublicKey {
    /// This is the SHA-256 of the key's DER. DSSE spells the field in this way.
    pub keyid: String,
    /// This is PEM.
    pub public_key: String,
}

/// The gateway publishes this document at `/receipts/keys`.
#[derive(Debug, Serialize, Deserialize)]
pub struct KeySet {
    pub keys: Vec<PublicKey>,
}

fn to_pem(label: &str, der: &[u8]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new(label, der), config)
}

impl SigningKey {
    /// Makes a private key, and returns it as PEM.
    pub fn generate_pem() -> Result<String, KeyError> {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING);
        let pair = pair.map_err(|_| KeyError::Library)?;
        let der = pair.to_pkcs8v1().map_err(|_| KeyError::Library)?;
        Ok(to_pem("PRIVATE KEY", der.as_ref()))
    }

    pub fn from_pem(text: &[u8]) -> Result<Self, KeyError> {
        let block = pem::parse(text).map_err(|_| KeyError::Unreadable)?;
        let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, block.contents());
        let pair = pair.map_err(|_| KeyError::Unreadable)?;
        let der: PublicKeyX509Der = pair.public_key().as_der().map_err(|_| KeyError::Library)?;
        let public = PublicKey {
            keyid: crate::digest(der.as_ref()),
            public_key: to_pem("PUBLIC KEY", der.as_ref()),
        };
        Ok(Self { pair, public })
    }

    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Result<Vec<u8>, KeyError> {
        let signature = self.pair.sign(&SystemRandom::new(), message);
        let signature = signature.map_err(|_| KeyError::Library)?;
        Ok(signature.as_ref().to_vec())
    }
}

impl PublicKey {
    /// A key that cannot be read has signed nothing.
    pub(crate) fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let Ok(block) = pem::parse(&self.public_key) else {
            return false;
        };
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, block.contents());
        key.verify(message, signature).is_ok()
    }
}

#[test]
fn a_public_key_is_no_signing_key() {
    let private = SigningKey::generate_pem().unwrap();
    let key = SigningKey::from_pem(private.as_bytes()).unwrap();
    let refused = SigningKey::from_pem(key.public().public_key.as_bytes());
    assert_eq!(refused.err(), Some(KeyError::Unreadable));
}
