//! What a company has spent.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::HeaderMap,
};
use cadre_store::{Days, Grouping};
use chrono::{Datelike, NaiveDate};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Gateway, auth::Right, error::ApiError};

const MOST_CALLS: u16 = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Filter {
    by: Option<Grouping>,
    from: Option<NaiveDate>,
    to: Option<NaiveDate>,
    limit: Option<u16>,
}

pub(crate) fn days(from: Option<NaiveDate>, to: Option<NaiveDate>) -> Result<Days, ApiError> {
    if from
        .iter()
        .chain(&to)
        .any(|day| !(1970..=9999).contains(&day.year()))
    {
        return Err(ApiError::invalid(
            "from and to are days written as 2027-01-31",
        ));
    }
    if to.is_some_and(|to| from > Some(to)) {
        return Err(ApiError::invalid("from is later than to"));
    }
    Ok(Days { from, to })
}

pub(crate) async fn totals(
    State(gateway): State<Arc<Gateway>>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    gateway
        .authorize(&headers, &namespace, Right("list", "budgets"))
        .await?;
    let filter = filter.map_err(ApiError::invalid)?;
    let totals = gateway
        .cluster
        .tenant(&namespace)
        .await?
        .totals(filter.by.unwrap_or_default(), days(filter.from, filter.to)?)
        .await?;
    Ok(Json(json!({"object": "list", "data": totals})))
}

pub(crate) async fn calls(
    State(gateway): State<Arc<Gateway>>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    gateway
        .authorize(&headers, &namespace, Right("list", "budgets"))
        .await?;
    let filter = filter.map_err(ApiError::invalid)?;
    let limit = filter.limit.unwrap_or(100);
    if limit > MOST_CALLS {
        return Err(ApiError::invalid(format!(
            "limit is at most {MOST_CALLS}; ask for fewer days at a time"
        )));
    }
    let calls = gateway
        .cluster
        .tenant(&namespace)
        .await?
        .entries(days(filter.from, filter.to)?, limit)
        .await?;
    Ok(Json(json!({"object": "list", "data": calls})))
}
