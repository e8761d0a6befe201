//! Reading agents and their tree.

use std::collections::HashMap;

use cadre_crds::{AdapterType, Agent, AgentPhase, AgentState, Approval, ApprovalPhase, Hire};
use cadre_rules::{approvals, budget::Scope};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::{Nothing, Reply, budgets::Money, desk::Desk, missing};

/// Agents below this depth are listed as roots of their own, so that any JSON reader takes the tree.
const ORG_DEPTH: usize = 50;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Member {
    id: String,
    company_id: String,
    name: String,
    url_key: String,
    role: Option<String>,
    title: Option<String>,
    reports_to: Option<String>,
    capabilities: Option<String>,
    /// An Agent's phase, or `pending_approval`.
    pub(super) status: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Agent")]
pub(super) struct AgentResponse {
    #[serde(flatten)]
    member: Member,
    adapter_type: &'static str,
    /// `manual` or `budget`.
    pause_reason: Option<&'static str>,
    #[serde(flatten)]
    month: super::budgets::Month,
    /// Nearest manager first.
    chain_of_command: Vec<Member>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct OrgNode {
    #[serde(flatten)]
    member: Member,
    reports: Vec<OrgNode>,
}

/// Paperclip's names for the adapters.
pub(super) const ADAPTERS: [(&str, AdapterType); 5] = [
    ("builtin", AdapterType::Builtin),
    ("process", AdapterType::Process),
    ("http", AdapterType::Http),
    ("claude_local", AdapterType::Claude),
    ("codex_local", AdapterType::Codex),
];

pub(super) fn adapter_name(desk: &Desk, agent: &Agent) -> &'static str {
    let kind = desk.view.settings(agent).adapter.kind;
    ADAPTERS
        .iter()
        .find(|(_, other)| *other == kind)
        .map_or("builtin", |(name, _)| name)
}

pub(super) fn member(desk: &Desk, agent: &Agent) -> Member {
    let name = agent.name_any();
    let spec = agent.spec.clone();
    // The controller may not have seen an edit yet.
    let published = desk
        .find::<Agent>(&name)
        .and_then(|agent| agent.status.as_ref()?.phase);
    let phase = match (spec.state, published) {
        (Some(AgentState::Terminated), _) => AgentPhase::Terminated,
        (Some(AgentState::Paused), _) => AgentPhase::Paused,
        (_, Some(AgentPhase::Paused)) if desk.view.absence(Some(&name)).is_none() => {
            AgentPhase::Idle
        }
        (_, phase) => phase.unwrap_or(AgentPhase::Idle),
    };
    Member {
        id: desk.id(&name),
        company_id: desk.namespace.clone(),
        url_key: name.clone(),
        name,
        role: spec.role,
        title: spec.title,
        reports_to: desk.id_of(spec.reports_to),
        capabilities: spec.capabilities,
        status: json!(phase).as_str().unwrap_or_default().into(),
    }
}

fn describe(desk: &Desk, money: &Money, agent: &Agent) -> AgentResponse {
    let name = agent.name_any();
    let member = member(desk, agent);
    let above = desk
        .view
        .org
        .chain_of_command(&name)
        .into_iter()
        .take(ORG_DEPTH);
    let by_hand = agent.spec.state == Some(AgentState::Paused);
    AgentResponse {
        adapter_type: adapter_name(desk, agent),
        pause_reason: (member.status == "paused").then_some(if by_hand {
            "manual"
        } else {
            "budget"
        }),
        month: if desk.oversees(&name) {
            money.month(desk, &Scope::Agent(name))
        } else {
            Default::default()
        },
        chain_of_command: above
            .filter_map(|name| Some(self::member(desk, desk.view.agents.get(&name)?)))
            .collect(),
        member,
    }
}

/// The agent that an undecided Approval would hire.
pub(super) fn candidate(desk: &Desk, approval: &Approval) -> Option<AgentResponse> {
    let undecided = matches!(
        approvals::phase(approval),
        ApprovalPhase::Pending | ApprovalPhase::RevisionRequested
    );
    let Hire {
        name,
        role,
        title,
        reports_to,
        capabilities,
        like,
        ..
    } = approval.spec.hire.clone().filter(|_| undecided)?;
    let mut agent = Agent::new(&name, Default::default());
    let spec = &mut agent.spec;
    spec.role = role;
    spec.title = title;
    spec.capabilities = capabilities;
    spec.reports_to = reports_to.or(approval.spec.requested_by.clone());
    spec.settings.adapter =
        like.and_then(|like| desk.view.agents.get(&like)?.spec.settings.adapter.clone());
    let mut whole = describe(desk, &Money::default(), &agent);
    whole.member.status = "pending_approval".into();
    Some(whole)
}

fn candidates(desk: &Desk) -> impl Iterator<Item = AgentResponse> {
    let all = desk
        .all::<Approval>()
        .into_iter()
        .filter(|approval| super::approvals::is_visible(desk, approval));
    all.filter_map(|approval| candidate(desk, &approval))
        .filter(|hire| !desk.view.agents.contains_key(&hire.member.name))
}

pub(super) async fn named(desk: &Desk, name: &str) -> Reply<AgentResponse> {
    match desk.view.agents.get(name) {
        Some(agent) => Ok(describe(desk, &Money::read(desk).await?, agent)),
        None => candidates(desk)
            .find(|hire| hire.member.name == name)
            .ok_or_else(|| missing("agent")),
    }
}

pub(super) async fn get(desk: Desk, _: Nothing) -> Reply<AgentResponse> {
    named(
        &desk,
        if desk.subject == "me" && desk.run.is_some() {
            &desk.caller
        } else {
            &desk.subject
        },
    )
    .await
}

pub(super) async fn list(desk: Desk, _: Nothing) -> Reply<Vec<AgentResponse>> {
    let money = Money::read(&desk).await?;
    Ok(desk
        .view
        .agents
        .values()
        .map(|agent| describe(&desk, &money, agent))
        .chain(candidates(&desk))
        .collect())
}

/// An agent whose place in the tree is not sound is a root.
pub(super) async fn org(desk: Desk, _: Nothing) -> Reply<Vec<OrgNode>> {
    let living = desk
        .view
        .agents
        .iter()
        .filter(|(_, agent)| agent.spec.state != Some(AgentState::Terminated));
    let mut deepest_first = Vec::from_iter(
        living.map(|(name, agent)| (desk.view.org.chain_of_command(name).len(), name, agent)),
    );
    deepest_first.sort_by_key(|(depth, ..)| std::cmp::Reverse(*depth));
    let mut reports: HashMap<Option<&String>, Vec<OrgNode>> = HashMap::new();
    for (depth, name, agent) in deepest_first {
        let node = OrgNode {
            member: member(&desk, agent),
            reports: reports.remove(&Some(name)).unwrap_or_default(),
        };
        reports
            .entry(
                agent
                    .spec
                    .reports_to
                    .as_ref()
                    .filter(|_| depth % ORG_DEPTH > 0),
            )
            .or_default()
            .push(node);
    }
    Ok(reports.remove(&None).unwrap_or_default())
}
