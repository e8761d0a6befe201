//! Computes the digests by which the controller recognises a manifest that it has applied.

use serde_json::Value;
use sha2::{Digest, Sha256};

pub(crate) fn digest(value: &Value) -> String {
    hex::encode(&Sha256::digest(value.to_string())[..8])
}
