//! Finds out from a request who calls the company API, and what its path names.

use std::{collections::HashMap, sync::Arc};

use axum::http::{HeaderMap, HeaderValue};
use cadre_core::{
    Core,
    error::{ServiceError, ServiceResult},
    principal::{RunIdentity, RunKey},
    web::bearer,
};
use cadre_services::{caller::Caller, permissions::Permission};
use uuid::Uuid;

const RUN_HEADER: &str = "x-paperclip-run-id";

/// These are the ids in a route's path. Those that the path does not have are empty.
#[derive(Debug, PartialEq)]
pub(super) struct PathIds {
    company: Option<String>,
    /// This is the name in the path's `id`.
    pub(super) name: String,
    pub(super) key: String,
}

impl PathIds {
    pub(super) fn of(parts: &HashMap<String, String>) -> Self {
        // PostgreSQL's text holds no NUL.
        let part = |name: &str| parts.get(name).map(|part| part.replace('\0', " "));
        let id = part("id").unwrap_or_default();
        let key = part("key").unwrap_or_default();
        match id.split_once('.') {
            Some((company, name)) => Self {
                company: Some(company.into()),
                name: name.into(),
                key,
            },
            None => Self {
                company: part("company"),
                name: id,
                key,
            },
        }
    }
}

/// Refuses a caller who lacks the permission, so that their request's body is never read.
pub(super) async fn sign_in(
    core: Arc<Core>,
    headers: &HeaderMap,
    path: &PathIds,
    permission: Permission,
) -> ServiceResult<Caller> {
    let token = bearer(headers)?;
    let named_run = headers.get(RUN_HEADER).map(run_id);
    if named_run.is_none() && !RunKey::is_meant(token) {
        let Some(namespace) = &path.company else {
            let message = "an id is NAMESPACE.NAME, and an agent sends its run's key";
            return Err(ServiceError::unauthenticated(message));
        };
        let user = core.sign_in_user(token, namespace).await?;
        return Caller::for_user(core, user, namespace, permission).await;
    }

    let RunIdentity { agent, run } = core.run_identity(token).await?;
    if path
        .company
        .as_ref()
        .is_some_and(|company| *company != agent.namespace)
    {
        return Err(ServiceError::missing("company"));
    }
    if run.zip(named_run).is_some_and(|(own, named)| own != named) {
        return Err(ServiceError::unprocessable(
            "X-Paperclip-Run-Id is not the run that the key is for",
        ));
    }
    let run = core
        .active_run(agent, run.or(named_run).unwrap_or_default())
        .await?;
    let caller = Caller::for_run(core, run).await?;
    caller.check(permission).await?;
    Ok(caller)
}

/// A header that is no run's id gives the nil id, which no run has.
fn run_id(header: &HeaderValue) -> Uuid {
    let id = header.to_str().unwrap_or_default();
    let last_part = id.rsplit('.').next().unwrap_or_default();
    last_part.parse().unwrap_or_default()
}

#[test]
fn an_id_names_its_company_or_leaves_it_to_the_caller() {
    let read = |id: &str| PathIds::of(&[("id".into(), id.into())].into());
    assert_eq!(read("acme.fix.v2").company.as_deref(), Some("acme"));
    assert_eq!(read("acme.fix.v2").name, "fix.v2");
    assert_eq!(read("fix").company, None);
    assert_eq!(read("a\0b").name, "a b");
}
