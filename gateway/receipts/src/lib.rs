//! Signs and verifies receipts, with no I/O. A receipt is an in-toto Statement in a DSSE envelope,
//! signed with ECDSA on P-256. The gateway signs, and the command line verifies.

mod envelope;
mod keys;

pub use envelope::{Envelope, VerifyError};
pub use keys::{KeyError, KeySet, PublicKey, SigningKey};
use sha2::{Digest, Sha256};

/// Returns the SHA-256 of these bytes in hexadecimal. That of its payload names a receipt.
pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
