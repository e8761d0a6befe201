//! A GitHub App signs in with its key, and gets tokens that have only the permissions it names.

use axum::response::Response;
use chrono::DateTime;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Validation, jwk::Jwk};
use serde_json::{Value, json};

use super::{
    call::{Call, refuse, reply},
    store::{Grant, Store},
};
use crate::chats::PRIVATE_KEY;

pub(super) const APP_ID: u64 = 4711;

/// The App's owner granted all this, so that only Cadre's own restraint keeps it from `workflows`.
fn installed_permissions() -> Value {
    json!({
        "actions": "read",
        "checks": "read",
        "contents": "write",
        "issues": "write",
        "metadata": "read",
        "pull_requests": "write",
        "statuses": "read",
        "workflows": "write",
    })
}

/// Answers the routes that take the App's JWT in place of a token.
pub(super) fn answer(store: &mut Store, call: &Call, path: &[&str]) -> Response {
    if store.is_revoked || !is_signed_by_app(call) {
        return refuse(401, "A JSON web token could not be decoded");
    }
    match (call.method.as_str(), path) {
        ("GET", ["app"]) => reply(200, json!({"id": APP_ID, "slug": "bot"})),
        ("GET", ["repos", "acme", "web", "installation"]) => {
            let installation = json!({
                "id": 7,
                "app_id": APP_ID,
                "app_slug": "bot",
                "permissions": installed_permissions(),
            });
            reply(200, installation)
        }
        ("POST", ["app", "installations", "7", "access_tokens"]) => issue_token(store, call),
        _ => refuse(404, "Not Found"),
    }
}

fn is_signed_by_app(call: &Call) -> bool {
    let Some(token) = call.header("authorization").strip_prefix("Bearer ") else {
        return false;
    };
    let private = EncodingKey::from_rsa_pem(PRIVATE_KEY.as_bytes()).unwrap();
    let public = Jwk::from_encoding_key(&private, Algorithm::RS256).unwrap();
    let public = DecodingKey::from_jwk(&public).unwrap();
    let rules = Validation::new(Algorithm::RS256);
    let Ok(decoded) = jsonwebtoken::decode::<Value>(token, &public, &rules) else {
        return false;
    };
    let claims = decoded.claims;
    let now = jsonwebtoken::get_current_timestamp();
    let is_ours = claims["iss"] == APP_ID || claims["iss"] == APP_ID.to_string().as_str();
    let has_begun = claims["iat"].as_u64().is_some_and(|time| time <= now);
    let ends_soon = claims["exp"].as_u64().is_some_and(|time| time <= now + 600);
    is_ours && has_begun && ends_soon
}

fn issue_token(store: &mut Store, call: &Call) -> Response {
    let request = call.json();
    if request["repositories"] != json!(["web"]) {
        return store.complain(call, 422, "the token must be for this one repository");
    }
    let Some(wanted) = request["permissions"].as_object() else {
        return store.complain(call, 422, "the token must name its permissions");
    };
    if wanted.contains_key("workflows") {
        return store.complain(call, 422, "the token must not be able to edit workflows");
    }
    let installed = Grant::Only(installed_permissions());
    for (permission, level) in wanted {
        if !installed.covers(permission, level.as_str().unwrap_or_default()) {
            let message = "The permissions requested are not granted to this installation.";
            return store.complain(call, 422, message);
        }
    }

    let mut permissions = json!(wanted);
    permissions["metadata"] = json!("read");
    let secret = format!("{:032x}", rand::random::<u128>());
    let token = format!("ghs_{APP_ID}_{}", secret.repeat(8));
    let grant = Grant::Only(permissions.clone());
    store.tokens.insert(token.clone(), grant);
    let end = jsonwebtoken::get_current_timestamp() + 3600;
    let end = DateTime::from_timestamp(end as i64, 0).unwrap();
    let end = end.format("%Y-%m-%dT%H:%M:%SZ").to_string();
    reply(
        201,
        json!({"token": token, "expires_at": end, "permissions": permissions}),
    )
}
