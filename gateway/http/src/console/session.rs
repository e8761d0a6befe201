//! Signs people in. The cookie is a random key, and the database has the Kubernetes token sealed
//! with it, so neither is of use alone.

use std::{sync::Arc, time::Duration};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use axum::{
    Json,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use cadre_core::{
    Core,
    web::{ApiError, bearer, read_body},
};
use cookie::{Cookie, SameSite};
use maud::html;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{frame, parts::icon};

/// No other site can set this header, and none knows the value that goes with the cookie.
const CSRF: &str = "x-cadre-csrf";
const LIFETIME: Duration = Duration::from_secs(12 * 3600);
const LINK_LIFETIME: Duration = Duration::from_secs(3600);

/// This is the secret in a cookie or a link.
pub(super) struct Key(String);

fn signed_out() -> ApiError {
    ApiError::new(
        StatusCode::UNAUTHORIZED,
        "SignedOut",
        "Your sign-in has ended. Sign in again.",
    )
}

/// Cookies ignore ports, and several `cadre up` may run on one host.
fn cookie_name(headers: &HeaderMap) -> String {
    let host = headers
        .get(header::HOST)
        .and_then(|host| host.to_str().ok())
        .unwrap_or_default();
    format!(
        "cadre{}",
        host.rsplit_once(':')
            .and_then(|(_, port)| port.parse::<u16>().ok())
            .map(|port| format!("-{port}"))
            .unwrap_or_default()
    )
}

impl Key {
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        let name = cookie_name(headers);
        let lines = headers.get_all(header::COOKIE).iter();
        let mut cookies = lines.flat_map(|line| {
            Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())).flatten()
        });
        cookies
            .find(|cookie| cookie.name() == name)
            .map(|cookie| Self(cookie.value().into()))
    }

    fn derive(&self, purpose: &str) -> [u8; 32] {
        Sha256::new()
            .chain_update(purpose)
            .chain_update([0])
            .chain_update(&self.0)
            .finalize()
            .into()
    }

    pub(super) fn csrf(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.derive("csrf"))
    }

    /// Each key seals once, so one nonce will do.
    fn cipher(&self) -> Option<(LessSafeKey, Nonce)> {
        Some((
            LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &self.derive("seal")).ok()?),
            Nonce::assume_unique_for_key([0; 12]),
        ))
    }

    fn unseal(&self, mut sealed: Vec<u8>) -> Option<String> {
        let (cipher, nonce) = self.cipher()?;
        String::from_utf8(
            cipher
                .open_in_place(nonce, Aad::empty(), &mut sealed)
                .ok()?
                .into(),
        )
        .ok()
    }

    /// Makes a key for a token, if the API server accepts that token.
    async fn issue(core: &Core, token: &str, once: bool) -> Result<Self, ApiError> {
        core.authenticator.user(token, None).await?;
        let key = Self(BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()));
        let mut sealed = token.as_bytes().to_vec();
        let (cipher, nonce) = key.cipher().ok_or_else(signed_out)?;
        cipher
            .seal_in_place_append_tag(nonce, Aad::empty(), &mut sealed)
            .map_err(|_| signed_out())?;
        core.store
            .save_login(
                &key.derive("row"),
                &sealed,
                once,
                if once { LINK_LIFETIME } else { LIFETIME },
            )
            .await?;
        Ok(key)
    }

    pub(super) async fn token(&self, core: &Core) -> Result<String, ApiError> {
        core.store
            .login(&self.derive("row"))
            .await?
            .and_then(|sealed| self.unseal(sealed))
            .ok_or_else(signed_out)
    }

    /// Returns the cookie's key, if the request is from one of the console's own pages.
    fn proven(headers: &HeaderMap) -> Result<Self, ApiError> {
        let key = Self::of(headers).ok_or_else(signed_out)?;
        let given = headers.get(CSRF).map(HeaderValue::as_bytes);
        if bool::from(given.unwrap_or_default().ct_eq(key.csrf().as_bytes())) {
            Ok(key)
        } else {
            Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "Forbidden",
                "This page is from an earlier sign-in. Reload it.",
            ))
        }
    }
}

/// Lets the console's script call the API as the person. The cookie alone opens nothing there.
pub(crate) async fn lend_token(
    State(core): State<Arc<Core>>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if request.headers().contains_key(CSRF) {
        let token = Key::proven(request.headers())?.token(&core).await?;
        request.headers_mut().insert(
            header::AUTHORIZATION,
            format!("Bearer {token}")
                .try_into()
                .map_err(|_| signed_out())?,
        );
    }
    Ok(next.run(request).await)
}

pub(super) async fn form() -> Response {
    frame::bare(
        "Sign in",
        "console.js",
        html! {
            main.gate {
                p.brand { (icon("cadre")) "Cadre" }
                h1 { "Sign in" }
                p.muted { "You see and change here just what your Kubernetes roles allow." }
                form #login {
                    label {
                        "Kubernetes token"
                        input name="token" type="password" autocomplete="off" required autofocus;
                    }
                    p.error role="alert" {}
                    button.primary { "Sign in" }
                }
                p.muted { "Or run " code { "cadre console" } " for a link that signs you in." }
            }
        },
    )
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Proof {
    Token(String),
    Link(String),
}

fn set_cookie(headers: &HeaderMap, value: String, lifetime: Duration) -> impl IntoResponse + use<> {
    let is_secure = headers
        .get(header::ORIGIN)
        .is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let cookie = Cookie::build((cookie_name(headers), value))
        .path("/")
        .http_only(true)
        .secure(is_secure)
        .same_site(SameSite::Lax);
    (
        [(
            header::SET_COOKIE,
            cookie
                .max_age(lifetime.try_into().unwrap_or_default())
                .to_string(),
        )],
        Json(json!({})),
    )
}

pub(super) async fn sign_in(
    State(core): State<Arc<Core>>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse, ApiError> {
    // Another site's form must not sign a person in as someone else.
    let proof = serde_json::from_slice(&read_body(body, 1).await?)
        .ok()
        .filter(|_| headers.contains_key(CSRF));
    let token = match proof.ok_or_else(|| ApiError::invalid("sign in on the console's own page"))? {
        Proof::Token(token) => token
            .trim()
            .trim_start_matches("Bearer ")
            .split_whitespace()
            .collect(),
        Proof::Link(code) => {
            let link = Key(code);
            let spent = "That link has been used, or its hour has passed. Ask for another.";
            let token = core
                .store
                .take_login(&link.derive("row"), true)
                .await?
                .and_then(|sealed| link.unseal(sealed));
            token.ok_or_else(|| ApiError {
                message: spent.into(),
                ..signed_out()
            })?
        }
    };
    let refused = |error: ApiError| match error.status {
        StatusCode::UNAUTHORIZED => ApiError {
            message: "The cluster does not know that token. It may have expired.".into(),
            ..error
        },
        _ => error,
    };
    let checked = HeaderMap::from_iter(
        HeaderValue::try_from(format!("Bearer {token}"))
            .map(|value| (header::AUTHORIZATION, value)),
    );
    let key = Key::issue(
        &core,
        bearer(&checked).map_err(|error| refused(error.into()))?,
        false,
    )
    .await
    .map_err(refused)?;
    end_sign_in(&core, &headers).await?;
    Ok(set_cookie(&headers, key.0, LIFETIME))
}

/// Ends the sign-in whose cookie the request has, if it has one.
async fn end_sign_in(core: &Core, headers: &HeaderMap) -> Result<(), ApiError> {
    if let Some(key) = Key::of(headers) {
        core.store.take_login(&key.derive("row"), false).await?;
    }
    Ok(())
}

pub(super) async fn sign_out(
    State(core): State<Arc<Core>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    // The page may be from an earlier sign-in, so the header's value is not checked. No other site
    // can send it at all.
    if !headers.contains_key(CSRF) {
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "Forbidden",
            "sign out on the console's own page",
        ));
    }
    end_sign_in(&core, &headers).await?;
    Ok(set_cookie(&headers, String::new(), Duration::ZERO))
}

/// The code is in the fragment, which reaches no log and no link preview.
pub(super) async fn make_link(
    State(core): State<Arc<Core>>,
    headers: HeaderMap,
) -> Result<Json<Value>, ApiError> {
    let key = Key::issue(&core, bearer(&headers)?, true).await?;
    Ok(Json(json!({"path": format!("/console/_/login#{}", key.0)})))
}
