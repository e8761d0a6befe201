//! Who is calling the company API, and the one way in which they change an Issue.

use std::{collections::HashMap, sync::Arc};

use axum::http::{HeaderMap, StatusCode};
use cadre_rules::{
    CompanyView,
    issues::{Actor, Denial, IssueEdit, is_closed},
};
use cadre_store::{CostAttribution, IssueFilter, IssueRow, LogEntry, Provenance, Tenant};
use serde_json::{Value, json};

use super::{Refusal, invalid, missing, refuse};
use crate::{
    Gateway,
    auth::{Right, RunIdentity, User, bearer, has_run_key},
    bus::Event,
    dispatch::setup::RunContext,
    work,
};

const RUN_HEADER: &str = "x-paperclip-run-id";

/// Whom a route is for. A person needs the right in the whole company.
#[derive(Clone, Copy)]
pub(super) enum Who {
    Anyone(Right, Tools),
    People(Right),
    Agents(Tools),
}

/// An agent's run needs one of these tools. With none listed, being an owner's run is enough.
pub(super) type Tools = &'static [&'static str];

/// A run that is going on.
pub(super) struct Run {
    pub(super) id: String,
    pub(super) attribution: CostAttribution,
    /// How many turns led to it.
    pub(super) hops: u32,
    pub(super) provenance: Provenance,
    tools: Vec<&'static str>,
}

impl Run {
    /// Holds a route to the policy that the model's tools are held to.
    pub(super) fn require(&self, tools: Tools) -> Result<(), Refusal> {
        if tools.is_empty() || tools.iter().any(|tool| self.tools.contains(tool)) {
            return Ok(());
        }
        Err(refuse(
            StatusCode::FORBIDDEN,
            format!(
                "this takes the tool {}, which this run does not have",
                tools.join(" or ")
            ),
        ))
    }
}

/// A caller who has been checked, in one company.
pub(super) struct Desk {
    pub(super) gateway: Arc<Gateway>,
    pub(super) namespace: String,
    pub(super) tenant: Tenant,
    pub(super) view: Arc<CompanyView>,
    /// An agent's name, or a user's.
    pub(super) caller: String,
    /// `None` for a person.
    pub(super) run: Option<Run>,
    /// With their token. `None` for an agent.
    pub(super) person: Option<(Arc<User>, String)>,
    /// The name in the path's `id`, and the path's `key`.
    pub(super) subject: String,
    pub(super) key: String,
    /// While it is set, the API server judges each write and stores none.
    pub(super) is_dry_run: bool,
}

impl Desk {
    pub(super) async fn open(
        gateway: Arc<Gateway>,
        headers: &HeaderMap,
        path: HashMap<String, String>,
        who: Who,
    ) -> Result<Self, Refusal> {
        // PostgreSQL's text holds no NUL.
        let part = |name: &str| path.get(name).map(|part| part.replace('\0', " "));
        let id = part("id").unwrap_or_default();
        let key = part("key").unwrap_or_default();
        let (company, subject) = id
            .split_once('.')
            .map_or((part("company"), &*id), |(company, name)| {
                (Some(company.into()), name)
            });
        let subject = subject.to_owned();
        let named = headers.get(RUN_HEADER);
        if named.is_none() && !has_run_key(headers) {
            let namespace = company.ok_or_else(|| {
                refuse(
                    StatusCode::UNAUTHORIZED,
                    "an id is NAMESPACE.NAME, and an agent sends its run's key",
                )
            })?;
            let (Who::Anyone(right, _) | Who::People(right)) = who else {
                gateway
                    .caller(headers, &namespace, &gateway.cluster.view(&namespace))
                    .await?;
                return Err(refuse(StatusCode::FORBIDDEN, "this route is for agents"));
            };
            let user = gateway.authorize(headers, &namespace, right).await?;
            let tenant = gateway.cluster.tenant(&namespace).await?;
            let view = gateway.cluster.view(&namespace);
            let caller = user.name().into();
            let person = Some((user, bearer(headers)?.into()));
            return Ok(Self {
                gateway,
                namespace,
                tenant,
                view,
                caller,
                run: None,
                person,
                subject,
                key,
                is_dry_run: false,
            });
        }

        let RunIdentity { agent, run } = gateway.run_identity(headers).await?;
        if company.is_some_and(|company| company != agent.namespace) {
            return Err(missing("company"));
        }
        let named = named.map(|id| {
            id.to_str()
                .ok()
                .and_then(|id| id.rsplit('.').next()?.parse::<uuid::Uuid>().ok())
                .unwrap_or_default()
        });
        if run.zip(named).is_some_and(|(own, named)| own != named) {
            return Err(invalid(
                "X-Paperclip-Run-Id is not the run that the key is for",
            ));
        }
        let tenant = gateway.cluster.tenant(&agent.namespace).await?;
        let view = gateway.cluster.view(&agent.namespace);
        let id = run.or(named).unwrap_or_default();
        let live = tenant
            .live_run(&agent.name, id, None)
            .await?
            .zip(view.available(&agent.name).ok());
        let (live, spec) = live.ok_or_else(|| {
            refuse(
                StatusCode::FORBIDDEN,
                "this agent has no such run in progress",
            )
        })?;
        let provenance = live.provenance;
        if !provenance.party.is_owner() {
            return Err(refuse(
                StatusCode::FORBIDDEN,
                "only a run for an owner can act in the company",
            ));
        }
        let (Who::Anyone(_, needed) | Who::Agents(needed)) = who else {
            return Err(refuse(
                StatusCode::FORBIDDEN,
                "only the board may do this; ask it with an Approval",
            ));
        };
        let (_, session_key, input) = tenant.message_of(id).await?;
        let settings = view.settings(spec);
        let context = RunContext {
            view: &view,
            agent: spec,
            settings: &settings,
            session_key: &session_key,
            provenance: &provenance,
            input: &input,
        };
        let tools = context.tools();
        let attribution = CostAttribution {
            issue: provenance.origin.issue().map(Into::into),
            ..live.attribution
        };
        let hops = tenant
            .issues(IssueFilter::Named(attribution.issue.as_slice()))
            .await?
            .pop()
            .map_or(0, |row| row.progress.hops);
        let run = Run {
            id: id.to_string(),
            attribution,
            hops,
            provenance,
            tools,
        };
        run.require(needed)?;
        let run = Some(run);
        Ok(Self {
            gateway,
            namespace: agent.namespace,
            tenant,
            view,
            caller: agent.name,
            run,
            person: None,
            subject,
            key,
            is_dry_run: false,
        })
    }

    /// A further right that a person needs.
    pub(super) async fn require(
        &self,
        verb: &'static str,
        resource: &'static str,
    ) -> Result<(), Refusal> {
        let Some((user, _)) = &self.person else {
            return Ok(());
        };
        Ok(self
            .gateway
            .authenticator
            .require(user, Right(verb, resource), &self.namespace, None)
            .await?)
    }

    /// Whether the caller is the board, that agent, or above it.
    pub(super) fn oversees(&self, agent: &str) -> bool {
        self.run.is_none() || self.view.is_under(agent, &self.caller)
    }

    pub(super) fn id_of(&self, name: Option<impl AsRef<str>>) -> Option<String> {
        name.map(|name| self.id(name.as_ref()))
    }

    pub(super) fn name_in(&self, id: Option<String>) -> Option<String> {
        id.map(|id| self.name(&id).to_owned())
    }

    pub(super) fn names_in(&self, ids: Option<Vec<String>>) -> Option<Vec<String>> {
        ids.map(|ids| ids.iter().map(|id| self.name(id).to_owned()).collect())
    }

    pub(super) async fn log(
        &self,
        kind: &str,
        name: &str,
        action: &str,
        details: Value,
    ) -> Result<LogEntry, Refusal> {
        let event = LogEntry {
            entity_type: kind.into(),
            ..self.event(name, &format!("{kind}.{action}"), details)
        };
        if !self.is_dry_run {
            self.tenant.log(std::slice::from_ref(&event)).await?;
        }
        Ok(event)
    }

    pub(super) fn id(&self, name: &str) -> String {
        format!("{}.{name}", self.namespace)
    }

    pub(super) fn name<'a>(&self, id: &'a str) -> &'a str {
        id.strip_prefix(&self.namespace)
            .and_then(|rest| rest.strip_prefix('.'))
            .unwrap_or(id)
    }

    /// An entry whose actor is the credential's, whatever the request says.
    pub(super) fn event(&self, issue: &str, action: &str, details: Value) -> LogEntry {
        let actor_type = if self.run.is_some() { "agent" } else { "user" }.into();
        let run = self.run.as_ref().and_then(|run| run.id.parse().ok());
        LogEntry {
            actor_type,
            actor: self.caller.clone(),
            run,
            ..work::event(issue, action, details)
        }
    }

    pub(super) fn issue_edit<'a>(&'a self, row: &'a mut IssueRow) -> IssueEdit<'a> {
        let actor = self.run.as_ref().map_or(Actor::Board, |run| Actor::Agent {
            name: &self.caller,
            run: &run.id,
        });
        IssueEdit {
            view: &self.view,
            spec: &row.spec,
            filed_by: row.filed_by.as_deref(),
            hindrance: None,
            actor,
            progress: &mut row.progress,
        }
    }

    async fn row(&self, name: &str) -> Result<IssueRow, Refusal> {
        // PostgreSQL's text holds no NUL.
        let mut row = self
            .tenant
            .issues(IssueFilter::Named(&[name.replace('\0', " ")]))
            .await?
            .pop();
        // Only the publisher follows edits, so that a replica whose watch lags undoes none.
        if let (None, Some(issue)) = (
            &row,
            self.gateway
                .cluster
                .directory
                .issues
                .get(&self.namespace, name),
        ) {
            work::follow(row.insert(IssueRow::default()), &issue);
        }
        row.ok_or_else(|| missing("issue"))
    }

    /// An Issue that the caller may see and act on.
    pub(super) async fn issue(&self, name: &str) -> Result<IssueRow, Refusal> {
        let mut row = self.row(name).await?;
        if self.issue_edit(&mut row).is_visible() {
            Ok(row)
        } else {
            Err(missing("issue"))
        }
    }

    /// The path's Issue, for reading alone. A run may also read those that its own is part of.
    pub(super) async fn readable_issue(&self) -> Result<IssueRow, Refusal> {
        let own = self
            .run
            .as_ref()
            .and_then(|run| run.attribution.issue.as_deref());
        let is_subject =
            |issue: &Arc<cadre_crds::Issue>| issue.metadata.name.as_ref() == Some(&self.subject);
        let is_above = own.is_some_and(|own| self.view.issues.lineage(own).any(is_subject));
        if is_above {
            self.row(&self.subject).await
        } else {
            self.issue(&self.subject).await
        }
    }

    /// Applies `change` to the Issue as it is, again if someone else was quicker, and logs what it returns.
    pub(super) async fn edit(
        &self,
        name: &str,
        change: impl Fn(&mut IssueEdit) -> Result<Vec<LogEntry>, Denial>,
    ) -> Result<(IssueRow, Vec<LogEntry>), Refusal> {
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
        change: impl Fn(&mut IssueEdit) -> Result<Vec<LogEntry>, Denial>,
    ) -> Result<Option<(IssueRow, Vec<LogEntry>)>, Refusal> {
        if !row.listed {
            return Err(refuse(
                StatusCode::CONFLICT,
                "the Issue's resource is gone, so it can only be read",
            ));
        }
        let hindrance = work::hindrance(&self.tenant, &self.view, &row).await?;
        let before = &row.progress;
        let assignee = before.assignee.as_deref().map(|name| self.id(name));
        let details = json!({"issueId": self.id(&row.name), "status": before.phase, "assigneeAgentId": assignee,
            "checkoutRunId": before.holder, "executionRunId": before.holder});
        row.progress.hops = row
            .progress
            .hops
            .max(self.run.as_ref().map_or(0, |run| run.hops));
        let events = change(&mut IssueEdit {
            hindrance,
            ..self.issue_edit(&mut row)
        })
        .map_err(|denial| Refusal(Refusal::from(denial).0, Some(details.into())))?;
        if self.is_dry_run {
            return Ok(Some((row, events)));
        }
        // It comes first, so that the look which this change causes finds it renewed.
        if self.run.is_none() && !events.is_empty() && !is_closed(row.progress.phase) {
            self.tenant.renew_allowance(&row.allowance()).await?;
        }
        let saved = self.tenant.save_issue(&row, &events).await;
        // After an error too, for the commit may have gone through.
        self.gateway
            .bus
            .publish(Event::Issues(self.namespace.clone()));
        Ok(saved?.then_some((row, events)))
    }
}
