//! Letting strangers in: they get a code, and someone who may edit the Channel approves it.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::{HeaderMap, StatusCode},
};
use cadre_channels::Arrival;
use cadre_crds::Channel;
use cadre_protocol::Address;
use cadre_rules::channels::Sender;
use cadre_store::{Event, Pairing, Result as Stored, Tenant};
use chrono::Utc;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Content, owner::Owner, status::chosen, wording};
use crate::{
    Gateway,
    auth::Right,
    error::{ApiError, read_body},
    work::event,
};

/// Without I, O, 0 and 1, which people mistake for each other.
const LETTERS: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";

/// With the platform in it, since a Channel of another type may get this one's name.
fn sender_of(channel: &Channel, sender: &Sender) -> String {
    format!("{}:{}", channel.spec.type_.as_str(), sender.proof())
}

pub(crate) async fn is_paired(tenant: &Tenant, channel: &Channel, sender: &Sender) -> Stored<bool> {
    Ok(tenant
        .pairing(&channel.name_any(), &sender_of(channel, sender))
        .await?
        .is_some_and(|pairing| pairing.approved_at.is_some()))
}

/// Sends a stranger their code, once. Returns why their message goes no further.
pub(super) async fn request(owner: &Owner, channel: &Channel, arrival: &Arrival) -> Stored<&'static str> {
    let (_turn, tenant, sender) = (owner.pairing.lock().await, owner.tenant(), sender_of(channel, &arrival.sender));
    let fresh = Pairing {
        channel: channel.name_any(),
        name: wording::one_line(&arrival.sender.name, 64),
        code: rand::random::<[u8; 8]>()
            .iter()
            .map(|byte| char::from(LETTERS[usize::from(*byte) % LETTERS.len()]))
            .collect(),
        address: json!(arrival.address.clone().unprompted()).to_string(),
        requested_at: Utc::now(),
        approved_at: None,
        approved_by: None,
        sender,
    };
    let Pairing { code, sender, .. } = match tenant.pairing(&fresh.channel, &fresh.sender).await? {
        Some(pending) => pending,
        None if tenant.request_pairing(&fresh).await? => fresh,
        None => return Ok("the sender is not paired, and too many others have asked to be"),
    };
    let notice = Content::Text(wording::pairing_code(&code, &sender));
    notice.send(&owner.gateway, tenant, &owner.id.namespace, &format!("pairing/{code}"), &arrival.address).await?;
    Ok("the sender is not paired; see `cadre pairing list`")
}

#[derive(Deserialize)]
pub(crate) struct Which {
    /// A Channel's name or type.
    channel: Option<String>,
    /// The code, or for a revocation also the sender.
    code: Option<String>,
}

async fn pairings(gateway: &Gateway, namespace: &str, which: &Which) -> Result<(Tenant, Vec<Pairing>), ApiError> {
    let names = Vec::from_iter(
        chosen(&gateway.cluster.view(namespace), which.channel.as_deref())?.iter().map(|channel| channel.name_any()),
    );
    let tenant = gateway.cluster.tenant(namespace).await?;
    Ok((tenant.clone(), tenant.pairings(&names).await?))
}

pub(crate) async fn list(
    State(gateway): State<Arc<Gateway>>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    which: Result<Query<Which>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    gateway.authorize(&headers, &namespace, Right("list", "channels")).await?;
    Ok(Json(
        json!({"object": "list", "data": pairings(&gateway, &namespace, &which.map_err(ApiError::invalid)?.0).await?.1}),
    ))
}

pub(crate) async fn approve(
    State(gateway): State<Arc<Gateway>>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, ApiError> {
    decide(&gateway, &namespace, &headers, body, true).await
}

pub(crate) async fn revoke(
    State(gateway): State<Arc<Gateway>>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, ApiError> {
    decide(&gateway, &namespace, &headers, body, false).await
}

/// It takes the right that adding to `allowFrom` would.
async fn decide(
    gateway: &Gateway,
    namespace: &str,
    headers: &HeaderMap,
    body: Body,
    admits: bool,
) -> Result<Json<Value>, ApiError> {
    let user = gateway.authorize(headers, namespace, Right("patch", "channels")).await?;
    let which: Which = serde_json::from_slice(&read_body(body, 1).await?)
        .map_err(|_| ApiError::invalid("send a code, and maybe a channel, in JSON"))?;
    let (given, (tenant, mut meant)) =
        (which.code.as_deref().unwrap_or_default().trim(), pairings(gateway, namespace, &which).await?);
    let names = |sender: &str| sender == given || sender.split_once(':').is_some_and(|(_, id)| id == given);
    meant.retain(|pairing| pairing.code.eq_ignore_ascii_case(given) || (!admits && names(&pairing.sender)));
    if meant.is_empty() {
        let message =
            "there is no such pairing, or its hour has passed; `cadre pairing list` shows those that there are";
        return Err(ApiError::new(StatusCode::NOT_FOUND, "PairingNotFound", message));
    }
    for pairing in &meant {
        if admits {
            tenant.approve_pairing(pairing, user.name()).await?;
            let to: Address = serde_json::from_str(&pairing.address).map_err(cadre_store::Error::from)?;
            Content::Text(wording::PAIRED.into())
                .send(gateway, &tenant, namespace, &format!("paired/{}", pairing.code), &to)
                .await?;
        } else {
            tenant.revoke_pairing(pairing).await?;
        }
        let action = if admits { "channel.pairing_approved" } else { "channel.pairing_revoked" };
        let entry = event(&pairing.channel, action, json!({"sender": pairing.sender}));
        tenant
            .log(&[Event {
                entity_type: "channel".into(),
                actor_type: "user".into(),
                actor: user.name().into(),
                ..entry
            }])
            .await?;
    }
    let data =
        Vec::from_iter(meant.iter().map(|pairing| json!({"channel": pairing.channel, "sender": pairing.sender})));
    Ok(Json(json!({"object": "list", "data": data})))
}
