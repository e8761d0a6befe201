//! Who is calling the company API, and the one way in which they change an Issue.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use cadre_rules::{
    CompanyView,
    issues::{Actor, Case, Denial},
};
use cadre_store::{Booking, CADRE, Event, IssueRow, Tenant, Which};
use serde_json::{Value, json};

use super::{Refusal, missing, refuse};
use crate::{
    Gateway,
    auth::{Caller, Right, is_from_channel},
    bus::News,
    work,
};

const RUN_HEADER: &str = "x-paperclip-run-id";

/// A run that is going on.
pub(super) struct Run {
    pub(super) id: String,
    pub(super) booking: Booking,
    /// How many turns led to it.
    pub(super) hops: u32,
}

/// A caller who has been checked, in one company.
pub(super) struct Desk {
    pub(super) gateway: Arc<Gateway>,
    pub(super) namespace: String,
    pub(super) tenant: Tenant,
    pub(super) view: Arc<CompanyView>,
    /// An agent's name, or a user's.
    pub(super) caller: String,
    /// `None` for a user.
    pub(super) run: Option<Run>,
}

impl Desk {
    /// A user needs `right` in the whole company. With no `company`, the caller must be an agent.
    pub(super) async fn open(
        gateway: Arc<Gateway>,
        headers: &HeaderMap,
        company: Option<&str>,
        right: Right,
    ) -> Result<Self, Refusal> {
        let Some(run) = headers.get(RUN_HEADER) else {
            let namespace = company.ok_or_else(|| {
                refuse(StatusCode::UNAUTHORIZED, "an id is NAMESPACE.NAME, and an agent sends X-Paperclip-Run-Id")
            })?;
            let view = gateway.cluster.view(namespace);
            let Caller::User(user) = gateway.caller(headers, namespace, &view).await? else {
                return Err(refuse(StatusCode::FORBIDDEN, "this route takes a Kubernetes token"));
            };
            gateway.reviewer.require(&user, right, namespace, None).await?;
            let tenant = gateway.cluster.tenant(namespace).await?;
            return Ok(Self {
                gateway,
                namespace: namespace.into(),
                tenant,
                view,
                caller: user.name().into(),
                run: None,
            });
        };
        let agent = gateway.agent(headers).await?;
        if company.is_some_and(|company| company != agent.namespace) {
            return Err(missing("company"));
        }
        let (tenant, view) = (gateway.cluster.tenant(&agent.namespace).await?, gateway.cluster.view(&agent.namespace));
        let id = run.to_str().ok().and_then(|id| id.parse::<uuid::Uuid>().ok()).unwrap_or_default();
        let live = tenant.live_run(&agent.name, id, None).await?.filter(|_| view.available(&agent.name).is_ok());
        let live = live.ok_or_else(|| refuse(StatusCode::FORBIDDEN, "this agent has no such run in progress"))?;
        if is_from_channel(&live.sender) {
            return Err(refuse(StatusCode::FORBIDDEN, "a run for a message from a Channel cannot act in the company"));
        }
        let booking = Booking { issue: live.booking.issue.filter(|_| live.sender == CADRE), ..live.booking };
        let hops =
            tenant.issues(Which::Named(booking.issue.as_slice())).await?.pop().map_or(0, |row| row.progress.hops);
        let run = Some(Run { id: id.to_string(), booking, hops });
        Ok(Self { gateway, namespace: agent.namespace, tenant, view, caller: agent.name, run })
    }

    /// Also returns the name in `id`.
    pub(super) async fn at(
        gateway: Arc<Gateway>,
        headers: &HeaderMap,
        id: &str,
        right: Right,
    ) -> Result<(Self, String), Refusal> {
        let (company, name) = id.split_once('.').map_or((None, id), |(company, name)| (Some(company), name));
        let desk = Self::open(gateway, headers, company, right).await?;
        Ok((desk, name.into()))
    }

    pub(super) fn id(&self, name: &str) -> String {
        format!("{}.{name}", self.namespace)
    }

    pub(super) fn name<'a>(&self, id: &'a str) -> &'a str {
        id.strip_prefix(&self.namespace).and_then(|rest| rest.strip_prefix('.')).unwrap_or(id)
    }

    /// For what only an agent does here. A person writes resources with their own token.
    pub(super) fn agents_run(&self) -> Result<&Run, Refusal> {
        self.run
            .as_ref()
            .ok_or_else(|| refuse(StatusCode::FORBIDDEN, "this route is for agents; use kubectl or the cadre command"))
    }

    /// An entry whose actor is the credential's, whatever the request says.
    pub(super) fn event(&self, issue: &str, action: &str, details: Value) -> Event {
        let actor_type = if self.run.is_some() { "agent" } else { "user" }.into();
        let run = self.run.as_ref().and_then(|run| run.id.parse().ok());
        Event { actor_type, actor: self.caller.clone(), run, ..work::event(issue, action, details) }
    }

    pub(super) fn case<'a>(&'a self, row: &'a mut IssueRow) -> Case<'a> {
        let actor = self.run.as_ref().map_or(Actor::Board, |run| Actor::Agent { name: &self.caller, run: &run.id });
        Case {
            view: &self.view,
            spec: &row.spec,
            filed_by: row.filed_by.as_deref(),
            hindrance: None,
            actor,
            progress: &mut row.progress,
        }
    }

    /// An Issue that the caller may see.
    pub(super) async fn issue(&self, name: &str) -> Result<IssueRow, Refusal> {
        // PostgreSQL's text holds no NUL.
        let mut row = self.tenant.issues(Which::Named(&[name.replace('\0', " ")])).await?.pop();
        // Only the publisher follows edits, so that a replica whose watch lags undoes none.
        if let (None, Some(issue)) = (&row, self.gateway.cluster.directory.issues.get(&self.namespace, name)) {
            work::follow(row.insert(IssueRow::default()), &issue);
        }
        let mut row = row.ok_or_else(|| missing("issue"))?;
        if self.case(&mut row).is_visible() { Ok(row) } else { Err(missing("issue")) }
    }

    /// Applies `change` to the Issue as it is, again if someone else was quicker, and logs what it returns.
    pub(super) async fn edit(
        &self,
        name: &str,
        change: impl Fn(&mut Case) -> Result<Vec<Event>, Denial>,
    ) -> Result<(IssueRow, Vec<Event>), Refusal> {
        loop {
            if let Some(saved) = self.try_edit(self.issue(name).await?, &change).await? {
                return Ok(saved);
            }
        }
    }

    /// `None` if the Issue has changed since `row` was read.
    pub(super) async fn try_edit(
        &self,
        mut row: IssueRow,
        change: impl Fn(&mut Case) -> Result<Vec<Event>, Denial>,
    ) -> Result<Option<(IssueRow, Vec<Event>)>, Refusal> {
        if !row.listed {
            return Err(refuse(StatusCode::CONFLICT, "the Issue's resource is gone, so it can only be read"));
        }
        let (hindrance, before) = (work::hindrance(&self.tenant, &self.view, &row).await?, &row.progress);
        let assignee = before.assignee.as_deref().map(|name| self.id(name));
        let details = json!({"issueId": self.id(&row.name), "status": before.phase, "assigneeAgentId": assignee,
            "checkoutRunId": before.holder, "executionRunId": before.holder});
        row.progress.hops = row.progress.hops.max(self.run.as_ref().map_or(0, |run| run.hops));
        let events = change(&mut Case { hindrance, ..self.case(&mut row) })
            .map_err(|denial| Refusal(Refusal::from(denial).0, Some(details.into())))?;
        let saved = self.tenant.save_issue(&row, &events).await;
        // After an error too, for the commit may have gone through.
        self.gateway.bus.publish(News::Issues(self.namespace.clone()));
        Ok(saved?.then_some((row, events)))
    }
}
