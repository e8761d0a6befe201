//! Letting strangers in: they get a code, and someone who may edit the Channel approves it.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::{HeaderMap, StatusCode},
};
use cadre_crds::{Channel, DmPolicy};
use cadre_platforms::InboundMessage;
use cadre_protocol::Address;
use cadre_rules::{
    CompanyView,
    channels::{Paired, Sender, audience, audience_of_paired, first_paired_owns},
    routing::RouteInput,
    trust::Audience,
};
use cadre_store::{LogEntry, Pairing, Result as Stored, Tenant};
use chrono::Utc;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Content, owner::Owner, status::chosen, wording};
use crate::{
    Gateway,
    auth::Right,
    error::{ApiError, read_body},
    work::{event, jobs},
};

/// Without I, O, 0 and 1, which people mistake for each other.
const LETTERS: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";

/// With the platform in it, since a Channel of another type may get this one's name.
fn sender_of(channel: &Channel, sender: &Sender) -> String {
    format!("{}:{}", channel.spec.type_.as_str(), sender.proof())
}

/// Whether a pairing could admit the sender or raise their audience.
pub(super) fn may_matter(channel: &Channel, route_input: &RouteInput, sender: &Sender) -> bool {
    let is_used =
        route_input.is_direct() && channel.spec.dm_policy.unwrap_or_default() == DmPolicy::Pairing;
    is_used && audience(&channel.spec, route_input, sender, Paired::No) != Audience::Owner
}

pub(super) async fn standing(
    tenant: &Tenant,
    channel: &Channel,
    sender: &Sender,
) -> Stored<Paired> {
    let pairing = tenant
        .pairing(&channel.name_any(), &sender_of(channel, sender))
        .await?;
    Ok(pairing.map_or(Paired::No, |pairing| pairing.standing()))
}

/// The audience that a pairing gives, once it is approved.
pub(crate) fn audience_of(view: &CompanyView, pairing: &Pairing) -> Option<Audience> {
    let channel = view.channel(&pairing.channel, None).ok()?;
    pairing
        .approved_at
        .map(|_| audience_of_paired(&channel.spec, pairing.standing()))
}

/// Sends a stranger their code, once. Returns why their message goes no further.
pub(super) async fn request(
    owner: &Owner,
    channel: &Channel,
    received: &InboundMessage,
) -> Stored<&'static str> {
    let _turn = owner.pairing.lock().await;
    let tenant = owner.tenant();
    let sender = sender_of(channel, &received.sender);
    let fresh = Pairing {
        channel: channel.name_any(),
        name: wording::one_line(&received.sender.name, 64),
        code: rand::random::<[u8; 8]>()
            .iter()
            .map(|byte| char::from(LETTERS[usize::from(*byte) % LETTERS.len()]))
            .collect(),
        address: json!(received.address.clone().unprompted()).to_string(),
        requested_at: Utc::now(),
        sender,
        ..Pairing::default()
    };
    let Pairing { code, sender, .. } = match tenant.pairing(&fresh.channel, &fresh.sender).await? {
        Some(pending) => pending,
        None if tenant.request_pairing(&fresh).await? => fresh,
        None => return Ok("the sender is not paired, and too many others have asked to be"),
    };
    let notice = Content::Text(wording::pairing_code(&code, &sender));
    notice
        .send(
            &owner.gateway,
            tenant,
            &owner.id.namespace,
            &format!("pairing/{code}"),
            &received.address,
        )
        .await?;
    Ok("the sender is not paired; see `cadre pairing list`")
}

#[derive(Deserialize)]
pub(crate) struct PairingQuery {
    /// A Channel's name or type.
    channel: Option<String>,
    /// The code. The sender does too, except to approve a request.
    code: Option<String>,
    /// Makes them an owner.
    #[serde(default)]
    owner: bool,
}

async fn pairings(
    gateway: &Gateway,
    namespace: &str,
    query: &PairingQuery,
) -> Result<(Tenant, Vec<Pairing>), ApiError> {
    let names = Vec::from_iter(
        chosen(&gateway.cluster.view(namespace), query.channel.as_deref())?
            .iter()
            .map(|channel| channel.name_any()),
    );
    let tenant = gateway.cluster.tenant(namespace).await?;
    Ok((tenant.clone(), tenant.pairings(&names).await?))
}

pub(crate) async fn list(
    State(gateway): State<Arc<Gateway>>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    query: Result<Query<PairingQuery>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    gateway
        .authorize(&headers, &namespace, Right("list", "channels"))
        .await?;
    let (_, all) = pairings(&gateway, &namespace, &query.map_err(ApiError::invalid)?.0).await?;
    let view = gateway.cluster.view(&namespace);
    let describe = |pairing: &Pairing| {
        let mut described = json!(pairing);
        described["audience"] = json!(audience_of(&view, pairing));
        described
    };
    Ok(Json(
        json!({"object": "list", "data": Vec::from_iter(all.iter().map(describe))}),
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
    let user = gateway
        .authorize(headers, namespace, Right("patch", "channels"))
        .await?;
    let query: PairingQuery = serde_json::from_slice(&read_body(body, 1).await?)
        .map_err(|_| ApiError::invalid("send a code, and maybe a channel, in JSON"))?;
    let given = query.code.as_deref().unwrap_or_default().trim();
    let (tenant, mut meant) = pairings(gateway, namespace, &query).await?;
    let names =
        |sender: &str| sender == given || sender.split_once(':').is_some_and(|(_, id)| id == given);
    let may_be_named = |pairing: &Pairing| !admits || pairing.approved_at.is_some();
    meant.retain(|pairing| {
        pairing.code.eq_ignore_ascii_case(given)
            || (may_be_named(pairing) && names(&pairing.sender))
    });
    if meant.is_empty() {
        let message = "there is no such pairing, or its hour has passed; `cadre pairing list` shows those that there are";
        return Err(ApiError::new(
            StatusCode::NOT_FOUND,
            "PairingNotFound",
            message,
        ));
    }
    let view = gateway.cluster.view(namespace);
    let mut data = Vec::new();
    for pairing in &meant {
        let to: Address =
            serde_json::from_str(&pairing.address).map_err(cadre_store::Error::from)?;
        let mut audience = None;
        if admits {
            let may_be_first = view
                .channel(&pairing.channel, None)
                .is_ok_and(|channel| first_paired_owns(&channel.spec));
            let approved = tenant
                .approve_pairing(pairing, user.name(), query.owner, may_be_first)
                .await?;
            audience = audience_of(&view, &approved);
            Content::Text(wording::PAIRED.into())
                .send(
                    gateway,
                    &tenant,
                    namespace,
                    &format!("paired/{}", pairing.code),
                    &to,
                )
                .await?;
        } else {
            tenant.revoke_pairing(pairing).await?;
            jobs::remove_those_of(gateway, namespace, &to).await?;
        }
        data.push(
            json!({"channel": pairing.channel, "sender": pairing.sender, "audience": audience}),
        );
        let action = if admits {
            "channel.pairing_approved"
        } else {
            "channel.pairing_revoked"
        };
        let entry = event(
            &pairing.channel,
            action,
            json!({"sender": pairing.sender, "audience": audience}),
        );
        tenant
            .log(&[LogEntry {
                entity_type: "channel".into(),
                actor_type: "user".into(),
                actor: user.name().into(),
                ..entry
            }])
            .await?;
    }
    Ok(Json(json!({"object": "list", "data": data})))
}
