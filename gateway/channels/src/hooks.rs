//! Serves `/hooks/{namespace}/{channel}`. A request causes no write and no query until its
//! signature has been verified.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json,
    body::Body,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::{HeaderMap, Method, StatusCode, header},
    response::IntoResponse,
};
use cadre_core::{
    Core,
    accounts::ChannelId,
    web::{ApiError, read_body},
};
use cadre_crds::{Channel, ChannelType};
use cadre_platforms::{Hook, Remedy};
use cadre_rules::CompanyView;
use cadre_services::chats::is_id;
use cadre_store::WAITING_LIMIT;
use chrono::Utc;
use kube::ResourceExt;
use serde_json::Value;

use crate::intake;

/// WhatsApp sends bodies of up to 3 MB.
const BODY_MEBIBYTES: usize = 4;

pub(super) fn chat_channel<'a>(
    view: &'a CompanyView,
    name: &str,
) -> Result<&'a Arc<Channel>, ApiError> {
    let missing = || {
        let is_a2a = |channel: &Arc<Channel>| {
            channel.name_any() == name && channel.spec.type_ == ChannelType::A2a
        };
        let message = if view.router.channels().any(is_a2a) {
            "an a2a Channel takes its calls at /a2a below this address"
        } else {
            "that namespace has no chat Channel of that name"
        };
        ApiError::new(StatusCode::NOT_FOUND, "ChannelNotFound", message)
    };
    view.chat_channels()
        .find(|channel| channel.name_any() == name)
        .ok_or_else(missing)
}

pub(crate) async fn receive(
    State(core): State<Arc<Core>>,
    Path((namespace, name)): Path<(String, String)>,
    query: Result<Query<BTreeMap<String, String>>, QueryRejection>,
    method: Method,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse, ApiError> {
    let view = core.cluster.view(&namespace);
    let channel = chat_channel(&view, &name)?;
    let query = query.map_err(ApiError::invalid)?.0;
    let body = read_body(body, BODY_MEBIBYTES).await?;
    let hook = Hook {
        is_get: method != Method::POST,
        query,
        headers,
        body,
    };
    let delivered = deliver(&core, channel, &hook).await;
    note(&core, channel, delivered.as_ref().err());
    let answer = delivered?;
    if !hook.is_get
        && core
            .open_account(channel)
            .1
            .is_ok_and(|platform| platform.capabilities().shares_hooks)
    {
        let is_sibling = |other: &&Arc<Channel>| {
            other.spec.type_ == channel.spec.type_ && other.name_any() != name
        };
        // Each Channel checks the signature with its own secret, and takes only its own messages.
        for other in Vec::from_iter(view.chat_channels().filter(is_sibling)) {
            match deliver(&core, other, &hook).await {
                Err(error) if error.retry_after.is_some() && error.code != NOT_READY => {
                    return Err(error);
                }
                Err(_) => (),
                Ok(_) => note(&core, other, None),
            }
        }
    }
    let answer = match answer {
        Value::Null => ().into_response(),
        Value::String(text) => text.into_response(),
        other => Json(other).into_response(),
    };
    // A challenge is echoed, so no browser may take it for a page.
    Ok(([(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], answer))
}

/// Only memory is touched here. The worker `hook_news` stores it.
fn note(core: &Core, channel: &Channel, failure: Option<&ApiError>) {
    let mut all = core.accounts.hook_news.lock();
    let news = all.entry(ChannelId::of(channel)).or_default();
    match failure {
        Some(error) => {
            news.failure = Some((Utc::now(), error.message.clone()));
            news.failures += 1;
        }
        None => news.passed_at = Some(Utc::now()),
    }
}

const NOT_READY: &str = "ChannelNotReady";

async fn deliver(core: &Core, channel: &Channel, hook: &Hook) -> Result<Value, ApiError> {
    let id = ChannelId::of(channel);
    let (account, platform) = core.open_account(channel);
    let platform = platform.map_err(|_| {
        ApiError::unavailable(
            NOT_READY,
            "the Channel is not ready; its conditions say why",
        )
    })?;
    let hooked = platform
        .hook(hook)
        .await
        .map_err(|fault| match fault.remedy {
            Remedy::Credentials => ApiError::new(
                StatusCode::UNAUTHORIZED,
                "Unauthenticated",
                account.explain(&fault),
            ),
            Remedy::None => ApiError::invalid(account.explain(&fault)),
            _ => ApiError::unavailable("PlatformUnavailable", account.explain(&fault)),
        })?;
    let tenant = core.cluster.tenant(&id.namespace).await?;
    for bounce in hooked
        .bounces
        .iter()
        .filter(|bounce| is_id(&bounce.key) && is_id(&bounce.chat))
    {
        tenant
            .bounce(
                &id.name,
                &bounce.key,
                &bounce.chat,
                &account.explain(&bounce.fault),
            )
            .await?;
    }
    let digest = account.digest(&channel.uid().unwrap_or_default());
    let prepared = intake::prepare(hooked.inbound_messages, &digest);
    if intake::store(core, &tenant, channel, &prepared).await? {
        Ok(hooked.answer)
    } else {
        Err(ApiError::unavailable(
            "QueueFull",
            format!(
                "{WAITING_LIMIT} messages wait on this Channel already, or as many bytes as the \
                 company's maxInboxBytes"
            ),
        ))
    }
}
