//! Serves the host's routes, which span tenants. They need cluster-wide rights to
//! `cadregateways/tenants`.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::{HeaderMap, StatusCode},
    routing::{delete, get, post},
};
use cadre_core::{
    Core,
    auth::Right,
    bus::Event,
    web::{ApiError, bearer, read_body},
};
use cadre_store::{TABLES, TenantSummary};
use chrono::{Datelike, NaiveDate};
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::HttpState;

/// A row may hold a file of 16 MiB, in hex.
const ROWS_MEBIBYTES: usize = 64;

type Answer = Result<Json<Value>, ApiError>;

pub(crate) fn routes() -> Router<HttpState> {
    Router::new()
        .route("/host/v1/usage", get(usage))
        .route("/host/v1/tenants", get(list).post(create))
        .route("/host/v1/tenants/{id}", delete(purge))
        .route("/host/v1/tenants/{id}/adopt", post(adopt))
        .route("/host/v1/tenants/{id}/rows", get(export).post(import))
}

/// Returns the caller's name.
async fn authorize(
    core: &Core,
    headers: &HeaderMap,
    verb: &'static str,
) -> Result<String, ApiError> {
    let user = core.authenticator.user(bearer(headers)?, None).await?;
    core.authenticator
        .require(&user, Right(verb, "cadregateways/tenants"), "", None)
        .await?;
    Ok(user.name().into())
}

async fn find(core: &Core, id: &str) -> Result<TenantSummary, ApiError> {
    let found = core
        .store
        .tenant_summaries()
        .await?
        .into_iter()
        .find(|summary| summary.id.to_string() == id);
    found.ok_or_else(|| {
        ApiError::new(
            StatusCode::NOT_FOUND,
            "TenantNotFound",
            "no tenant has that id; `cadre tenant list` has them",
        )
    })
}

/// Rows that a namespace is using are never changed from here.
async fn find_unbound(core: &Core, id: &str) -> Result<i64, ApiError> {
    match find(core, id).await? {
        summary if core.cluster.is_bound(&summary) => {
            let message = format!(
                "tenant {id} is that of namespace {}, which exists; delete that first",
                summary.namespace
            );
            Err(ApiError::new(StatusCode::CONFLICT, "TenantBound", message))
        }
        summary => Ok(summary.id),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Month {
    month: Option<String>,
}

async fn used(
    core: &Core,
    tenant: Option<i64>,
    query: Result<Query<Month>, QueryRejection>,
) -> Answer {
    let first = |month: String| {
        let day = NaiveDate::parse_from_str(&format!("{month}-01"), "%Y-%m-%d").ok();
        day.filter(|day| (1970..=9999).contains(&day.year()))
            .ok_or_else(|| ApiError::invalid("a month is written as 2027-01"))
    };
    let first = query
        .map_err(ApiError::invalid)?
        .0
        .month
        .map(first)
        .transpose()?;
    Ok(Json(
        json!({"object": "list", "data": core.store.usage(tenant, first).await?}),
    ))
}

async fn usage(
    State(core): State<Arc<Core>>,
    headers: HeaderMap,
    query: Result<Query<Month>, QueryRejection>,
) -> Answer {
    authorize(&core, &headers, "list").await?;
    used(&core, None, query).await
}

pub(crate) async fn usage_of_one(
    State(core): State<Arc<Core>>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    query: Result<Query<Month>, QueryRejection>,
) -> Answer {
    core.user_with_right(bearer(&headers)?, &namespace, Right("list", "budgets"))
        .await?;
    used(
        &core,
        Some(core.cluster.tenant(&namespace).await?.id()),
        query,
    )
    .await
}

async fn list(State(core): State<Arc<Core>>, headers: HeaderMap) -> Answer {
    authorize(&core, &headers, "list").await?;
    let describe = |summary: &TenantSummary| {
        let mut fields = json!(summary);
        let view = core
            .cluster
            .is_bound(summary)
            .then(|| core.cluster.view(&summary.namespace));
        fields["bound"] = view.is_some().into();
        fields["agents"] = view.as_ref().map(|view| view.agents.len()).into();
        fields["plan"] = view.and_then(|view| view.terms.plan.clone()).into();
        fields
    };
    let summaries = core.store.tenant_summaries().await?;
    let data = Vec::from_iter(summaries.iter().map(describe));
    Ok(Json(json!({"object": "list", "data": data})))
}

struct Namespace {
    name: String,
    uid: String,
}

/// Returns the namespace that the body names.
async fn namespace_in(core: &Core, body: Body) -> Result<Namespace, ApiError> {
    let body: Value = serde_json::from_slice(&read_body(body, 1).await?).unwrap_or_default();
    let name = body["namespace"]
        .as_str()
        .ok_or_else(|| ApiError::invalid(r#"the body is {"namespace": NAME}"#))?;
    Ok(Namespace {
        name: name.into(),
        uid: core.cluster.uid_of(name)?,
    })
}

async fn create(State(core): State<Arc<Core>>, headers: HeaderMap, body: Body) -> Answer {
    authorize(&core, &headers, "create").await?;
    let namespace = namespace_in(&core, body).await?;
    let id = core.store.unbound_tenant(&namespace.name).await?;
    Ok(Json(json!({"id": id})))
}

async fn adopt(
    State(core): State<Arc<Core>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let user = authorize(&core, &headers, "update").await?;
    let Namespace {
        name: namespace,
        uid,
    } = namespace_in(&core, body).await?;
    let tenant = find_unbound(&core, &id).await?;
    let adopted = core.store.adopt(tenant, &namespace, &uid).await;
    // This is published after an error too, since the commit may have gone through.
    core.bus.publish(Event::Resync);
    adopted?;
    tracing::info!(user, tenant, namespace, "a namespace adopted a tenant");
    Ok(Json(json!({"id": tenant})))
}

async fn purge(
    State(core): State<Arc<Core>>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Answer {
    let user = authorize(&core, &headers, "delete").await?;
    let tenant = find_unbound(&core, &id).await?;
    core.store.purge(tenant).await?;
    tracing::info!(user, tenant, "purged a tenant");
    Ok(Json(json!({"id": tenant})))
}

async fn export(
    State(core): State<Arc<Core>>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<Body, ApiError> {
    let user = authorize(&core, &headers, "get").await?;
    let tenant = find(&core, &id).await?.id;
    tracing::info!(user, tenant, "exporting a tenant");
    // A reader can tell from this that nothing is missing.
    let end = stream::once(async { Ok("[\"end\", {}]\n".into()) });
    Ok(Body::from_stream(core.store.export(tenant).chain(end)))
}

#[derive(Deserialize)]
struct Rows {
    table: String,
    rows: Vec<Value>,
}

async fn import(
    State(core): State<Arc<Core>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    authorize(&core, &headers, "create").await?;
    let tenant = find_unbound(&core, &id).await?;
    let Rows { table, rows } = serde_json::from_slice(&read_body(body, ROWS_MEBIBYTES).await?)
        .map_err(ApiError::invalid)?;
    let unknown = || {
        ApiError::invalid(format!(
            "this gateway has no table {table:.40}; upgrade it to the release that exported"
        ))
    };
    match core
        .store
        .import(
            tenant,
            TABLES
                .iter()
                .find(|known| **known == table)
                .ok_or_else(unknown)?,
            &rows,
        )
        .await
    {
        Err(error) if error.is_duplicate() => {
            let message = "this installation has those rows already; use `cadre tenant adopt`, or \
                purge them first";
            Err(ApiError::new(StatusCode::CONFLICT, "RowsExist", message))
        }
        Err(error) if !error.is_outage() => Err(ApiError::invalid(format!(
            "a row of {table} is not as it was exported: {error:.200}"
        ))),
        done => Ok(done.map(|()| Json(json!({"rows": rows.len()})))?),
    }
}
