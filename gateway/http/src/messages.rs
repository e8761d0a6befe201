//! Lists what became of a company's messages. It shows neither their text nor the replies.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::HeaderMap,
};
use cadre_core::{
    Core,
    auth::Right,
    web::{ApiError, bearer},
};
use cadre_store::MessageState;
use serde::Deserialize;
use serde_json::{Value, json};

const MOST: u16 = 1000;

#[derive(Deserialize)]
pub(crate) struct Filter {
    agent: Option<String>,
    state: Option<MessageState>,
    limit: Option<u16>,
}

pub(crate) async fn list(
    State(core): State<Arc<Core>>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    core.user_with_right(bearer(&headers)?, &namespace, Right("list", "agents"))
        .await?;
    let Query(Filter {
        agent,
        state,
        limit,
    }) = filter.map_err(ApiError::invalid)?;
    let limit = limit.unwrap_or(50);
    if limit > MOST
        || agent
            .as_ref()
            .is_some_and(|agent| agent.contains(char::is_control))
    {
        return Err(ApiError::invalid(format!(
            "limit is at most {MOST}, and agent is an Agent's name"
        )));
    }
    let messages = core
        .cluster
        .tenant(&namespace)
        .await?
        .messages(agent.as_deref(), state, limit)
        .await?;
    Ok(Json(json!({"object": "list", "data": messages})))
}
