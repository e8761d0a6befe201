//! Checks that a webhook comes from someone who knows a Repository's or a Trigger's signing secret.

use aws_lc_rs::hmac;
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use cadre_crds::WebhookSignature;
use chrono::Utc;
use http::HeaderMap;
use subtle::ConstantTimeEq;

use crate::text::header;

/// A signature with a timestamp is good for this long before and after it.
const TOLERANCE_SECONDS: u64 = 300;

/// With an empty secret, nothing passes.
pub fn is_signed(secret: &[u8], headers: &HeaderMap, body: &[u8]) -> bool {
    if secret.is_empty() {
        return false;
    }
    has_hub_signature(secret, headers, body)
        || has_standard_signature(secret, headers, body, Utc::now().timestamp())
        || has_gitlab_token(secret, headers)
}

/// Takes only this kind of signature. With an empty secret, nothing passes.
pub fn is_signed_as(
    kind: WebhookSignature,
    secret: &[u8],
    headers: &HeaderMap,
    body: &[u8],
) -> bool {
    match kind {
        _ if secret.is_empty() => false,
        WebhookSignature::Standard => {
            has_standard_signature(secret, headers, body, Utc::now().timestamp())
        }
        WebhookSignature::Github => has_hub_signature(secret, headers, body),
        WebhookSignature::Bearer => has_bearer_token(secret, headers),
        _ => false,
    }
}

/// GitHub and Gitea sign the body alone.
fn has_hub_signature(secret: &[u8], headers: &HeaderMap, body: &[u8]) -> bool {
    let digits = header(headers, "x-hub-signature-256").strip_prefix("sha256=");
    let Some(Ok(given)) = digits.map(hex::decode) else {
        return false;
    };
    is_same(&given, sign(secret, &[body]).as_ref())
}

/// GitLab follows Standard Webhooks, which signs the id and the time too.
fn has_standard_signature(secret: &[u8], headers: &HeaderMap, body: &[u8], now: i64) -> bool {
    let timestamp = header(headers, "webhook-timestamp");
    let Ok(sent_at) = timestamp.parse::<i64>() else {
        return false;
    };
    if sent_at.abs_diff(now) > TOLERANCE_SECONDS {
        return false;
    }
    let prefix = format!("{}.{timestamp}.", header(headers, "webhook-id"));
    standard_keys(secret).iter().any(|key| {
        let signature = sign(key, &[prefix.as_bytes(), body]);
        let expected = format!("v1,{}", BASE64_STANDARD.encode(signature));
        // While a secret is being replaced, there is a signature for each.
        let mut signatures = header(headers, "webhook-signature").split(' ');
        signatures.any(|given| is_same(given.as_bytes(), expected.as_bytes()))
    })
}

/// The key is in base64 after `whsec_`. With no such prefix, the standard's libraries decode the
/// secret all the same, and other senders take it as it is.
fn standard_keys(secret: &[u8]) -> Vec<Vec<u8>> {
    let decode = |encoded: &[u8]| {
        let encoded = String::from_utf8_lossy(encoded);
        let decoded = BASE64_STANDARD_NO_PAD.decode(encoded.trim_end_matches('='));
        decoded.unwrap_or_default()
    };
    let mut keys = match secret.strip_prefix(b"whsec_") {
        Some(encoded) => vec![decode(encoded)],
        None => vec![secret.to_vec(), decode(secret)],
    };
    keys.retain(|key| !key.is_empty());
    keys
}

/// An older GitLab sends the secret itself.
fn has_gitlab_token(secret: &[u8], headers: &HeaderMap) -> bool {
    let given = headers.get("x-gitlab-token");
    given.is_some_and(|given| is_secret(secret, given.as_bytes()))
}

fn has_bearer_token(secret: &[u8], headers: &HeaderMap) -> bool {
    let Some((scheme, token)) = header(headers, "authorization").split_once(' ') else {
        return false;
    };
    scheme.eq_ignore_ascii_case("bearer") && is_secret(secret, token.trim().as_bytes())
}

/// Comparing digests hides the secret's length too.
fn is_secret(secret: &[u8], given: &[u8]) -> bool {
    let given = sign(secret, &[given]);
    is_same(given.as_ref(), sign(secret, &[secret]).as_ref())
}

fn sign(key: &[u8], parts: &[&[u8]]) -> hmac::Tag {
    let mut context = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
    for part in parts {
        context.update(part);
    }
    context.sign()
}

fn is_same(given: &[u8], expected: &[u8]) -> bool {
    given.ct_eq(expected).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        let mut headers = HeaderMap::new();
        for (name, value) in pairs {
            headers.insert(*name, value.parse().unwrap());
        }
        headers
    }

    #[test]
    fn a_hub_signature_covers_the_body() {
        let signature = "sha256=77325902caca812dc259733aacd046b73817372c777b8d95b402647474516e13";
        let signed = headers(&[("x-hub-signature-256", signature)]);
        assert!(is_signed(b"secret", &signed, b"{}"));
        assert!(!is_signed(b"secret", &signed, b"[]"));
        assert!(!is_signed(b"other", &signed, b"{}"));
        assert!(!is_signed(b"secret", &HeaderMap::new(), b"{}"));
    }

    #[test]
    fn a_standard_signature_covers_the_body_and_expires() {
        let signatures = "v1,b2xk v1,+WnQ+rxA3fN+diwkbLFm0pQkKzNSRys74IZFgq+pHiA=";
        let signed = headers(&[
            ("webhook-id", "one"),
            ("webhook-timestamp", "1000"),
            ("webhook-signature", signatures),
        ]);
        let secret = b"whsec_c2VjcmV0";
        assert!(has_standard_signature(secret, &signed, b"{}", 1300));
        assert!(has_standard_signature(b"c2VjcmV0", &signed, b"{}", 1000));
        assert!(has_standard_signature(b"secret", &signed, b"{}", 1000));
        assert!(!has_standard_signature(secret, &signed, b"{}", 1301));
        assert!(!has_standard_signature(secret, &signed, b"[]", 1000));
    }

    #[test]
    fn a_trigger_takes_only_its_own_kind_of_signature() {
        let bearer = headers(&[("authorization", "bearer secret")]);
        assert!(is_signed_as(
            WebhookSignature::Bearer,
            b"secret",
            &bearer,
            b""
        ));
        assert!(!is_signed_as(
            WebhookSignature::Bearer,
            b"secrets",
            &bearer,
            b""
        ));
        assert!(!is_signed_as(
            WebhookSignature::Github,
            b"secret",
            &bearer,
            b""
        ));
        assert!(!is_signed_as(
            WebhookSignature::Standard,
            b"secret",
            &bearer,
            b""
        ));
    }

    #[test]
    fn gitlabs_token_must_be_the_secret_and_not_empty() {
        let with = |token: &str| headers(&[("x-gitlab-token", token)]);
        assert!(is_signed(b"secret", &with("secret"), b""));
        assert!(!is_signed(b"secret", &with("secre"), b""));
        assert!(!is_signed(b"", &with(""), b""));
    }
}
