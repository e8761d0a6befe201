//! Serves what a company has spent, as totals or call by call.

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
use cadre_services::{
    cost_totals::{self, Breakdown},
    costs::days,
};
use chrono::NaiveDate;
use serde::Deserialize;
use serde_json::{Value, json};

const MOST_CALLS: u16 = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Filter {
    by: Option<Breakdown>,
    from: Option<NaiveDate>,
    to: Option<NaiveDate>,
    limit: Option<u16>,
}

pub(crate) async fn totals(
    State(core): State<Arc<Core>>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    core.user_with_right(bearer(&headers)?, &namespace, Right("list", "budgets"))
        .await?;
    let filter = filter.map_err(ApiError::invalid)?;
    let tenant = core.cluster.tenant(&namespace).await?;
    let days = days(filter.from, filter.to)?;
    let totals = cost_totals::totals(&tenant, filter.by.unwrap_or_default(), days).await?;
    Ok(Json(json!({"object": "list", "data": totals})))
}

pub(crate) async fn calls(
    State(core): State<Arc<Core>>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    core.user_with_right(bearer(&headers)?, &namespace, Right("list", "budgets"))
        .await?;
    let filter = filter.map_err(ApiError::invalid)?;
    let limit = filter.limit.unwrap_or(100);
    if limit > MOST_CALLS {
        return Err(ApiError::invalid(format!(
            "limit is at most {MOST_CALLS}; ask for fewer days at a time"
        )));
    }
    let calls = core
        .cluster
        .tenant(&namespace)
        .await?
        .entries(days(filter.from, filter.to)?, limit)
        .await?;
    Ok(Json(json!({"object": "list", "data": calls})))
}
