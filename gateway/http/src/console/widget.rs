//! Serves the page that the webchat widget frames.

use std::sync::Arc;

use axum::{
    extract::{Path, State},
    http::HeaderMap,
    response::{Html, IntoResponse},
};
use cadre_core::{Core, web::ApiError};
use maud::html;

use super::{
    chat, frame,
    parts::{agent_avatar, display_name, empty},
};
use crate::chat::widget;

type Named = Path<(String, String)>;

pub(super) async fn page(
    State(core): State<Arc<Core>>,
    Path((namespace, name)): Named,
) -> Result<impl IntoResponse, ApiError> {
    let view = core.cluster.view(&namespace);
    let channel = widget::channel(&view, &name)?;
    let route = widget::route(&view, channel, Some("*"));
    let agent = view
        .agents
        .get(&route.agent_id)
        .filter(|_| route.held.is_none());
    let title = agent.map_or("Chat", |agent| display_name(agent));
    let origins = Vec::from_iter(
        channel
            .spec
            .allowed_origins
            .iter()
            .flatten()
            .map(|origin| origin.trim_end_matches('/')),
    );
    let body = html! {
        main.chat.framed {
            header.row {
                h1.who { @if let Some(agent) = agent { (agent_avatar(agent)) } (title) }
                span.muted { "AI assistant" }
            }
            (chat::conversation(html! {}, title, Some(widget::TEXT_CHARS)))
        }
    };
    Ok((
        super::policy(&origins.join(" ")),
        frame::bare(title, "visitor.js", body),
    ))
}

pub(super) async fn history(
    State(core): State<Arc<Core>>,
    Path((namespace, name)): Named,
    headers: HeaderMap,
) -> Result<Html<String>, ApiError> {
    let view = core.cluster.view(&namespace);
    let route = widget::route(
        &view,
        widget::channel(&view, &name)?,
        Some(&widget::visitor(&headers)?),
    );
    let greeting = empty("chat", "How can I help?", html! { "Ask me anything." });
    let log = chat::log(
        &core.cluster.tenant(&namespace).await?,
        &route.agent_id,
        &route.session_key,
        greeting,
    )
    .await?;
    Ok(Html(html! { div #log role="log" { (log) } }.into_string()))
}
