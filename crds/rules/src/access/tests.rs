use std::sync::Arc;

use cadre_protocol::ToolName::*;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{Objects, testing::parse};

/// This is a run of the agent `dev`, in a company that also has `cto`.
struct Scenario {
    company: CompanyView,
    settings: Settings,
    origin: Origin,
    party: Party,
    is_subagent: bool,
}

impl Scenario {
    fn new(spec: Value, audience: Audience) -> Self {
        let dev = Arc::new(Agent::new("dev", parse(spec)));
        let cto = Agent::new("cto", parse(json!({"memory": {"shareWith": ["dev"]}})));
        let company = CompanyView::new(Objects {
            agents: vec![dev.clone(), cto.into()],
            ..Objects::default()
        });
        Self {
            settings: company.settings(&dev),
            company,
            origin: Origin::User("sam".into()),
            party: Party::of(audience, "a chat"),
            is_subagent: false,
        }
    }

    fn facts(&self) -> RunFacts<'_> {
        RunFacts {
            agent: &self.company.agents["dev"],
            settings: &self.settings,
            session_key: "agent:dev:other",
            origin: &self.origin,
            party: &self.party,
            is_subagent: self.is_subagent,
        }
    }

    fn tools(&self) -> Vec<ToolName> {
        self.facts().tools(&self.company)
    }

    fn ask(&self, action: Action) -> Result<(), AccessDenied> {
        authorize(&self.company, self.facts(), action)
    }
}

#[test]
fn a_stranger_gets_only_the_tools_that_are_granted() {
    assert_eq!(Scenario::new(json!({}), Audience::Stranger).tools(), [Read]);
    let tools = json!({"strangers": ["group:web", "bash", "issue_create"], "deny": ["exec"]});
    let granted = Scenario::new(json!({"role": "dev", "tools": tools}), Audience::Stranger);
    assert_eq!(granted.tools(), [Read, WebFetch]);
}

#[test]
fn only_an_owners_run_acts_in_the_company_and_none_acts_as_the_board() {
    let member = Scenario::new(json!({"role": "dev"}), Audience::Member);
    assert!(member.tools().contains(&Exec) && member.tools().contains(&Cron));
    assert_eq!(
        member.ask(Action::ActInCompany(&[Cron])),
        Err(AccessDenied::NotForAnOwner)
    );
    assert_eq!(
        member.ask(Action::WriteElsewhere),
        Err(AccessDenied::OwnChatOnly)
    );

    let owner = Scenario::new(json!({"role": "dev"}), Audience::Owner);
    assert_eq!(owner.ask(Action::ActInCompany(&[IssueCreate])), Ok(()));
    assert_eq!(owner.ask(Action::WriteElsewhere), Ok(()));
    assert_eq!(owner.ask(Action::ActAsBoard), Err(AccessDenied::BoardOnly));
}

#[test]
fn a_run_for_an_issue_keeps_the_company_tools_that_are_not_denied() {
    let tools = json!({"profile": "minimal", "deny": ["issue_create"]});
    let mut run = Scenario::new(json!({"tools": tools}), Audience::Owner);
    assert_eq!(run.tools(), [SessionStatus]);

    run.origin = Origin::Issue("fix".into());
    assert_eq!(
        run.ask(Action::ActInCompany(&[IssueCreate, IssueUpdate])),
        Ok(())
    );
    let needed = AccessDenied::ToolNeeded("issue_create".into());
    assert_eq!(run.ask(Action::ActInCompany(&[IssueCreate])), Err(needed));
}

#[test]
fn only_a_run_for_an_issue_delivers() {
    let mut run = Scenario::new(json!({"role": "dev"}), Audience::Owner);
    assert!(!run.tools().contains(&ToolName::Deliver));
    run.origin = Origin::Issue("fix".into());
    assert!(run.tools().contains(&ToolName::Deliver));
}

#[test]
fn untrusted_work_has_an_owners_tools_and_nothing_private() {
    let collects = json!({"memory": {"collections": [{"name": "cto", "agent": "cto"}]}});
    let mut run = Scenario::new(collects, Audience::Owner);
    run.origin = Origin::Issue("fix".into());
    let owners_tools = run.tools();

    run.party = Party::of_work(Some(crate::trust::Untrusted::by("alerts")));
    assert_eq!(run.tools(), owners_tools);
    assert_eq!(run.ask(Action::ActInCompany(&[IssueUpdate])), Ok(()));
    assert!(run.ask(Action::ReadConversations("cto")).is_err());
    assert!(run.ask(Action::WriteElsewhere).is_err());
    assert!(run.ask(Action::ActAsBoard).is_err());
}

#[test]
fn a_subagent_reaches_nobody_and_a_sandboxed_session_schedules_nothing() {
    let mut subagent = Scenario::new(json!({"role": "dev"}), Audience::Owner);
    subagent.is_subagent = true;
    for tool in [Message, Cron, SessionsSend, SessionsSpawn, IssueCreate] {
        assert!(subagent.ask(Action::UseTool(tool)).is_err(), "{tool}");
    }
    assert_eq!(subagent.ask(Action::UseTool(SessionStatus)), Ok(()));

    let sandboxed = Scenario::new(json!({"sandbox": {"mode": "non-main"}}), Audience::Owner);
    assert!(sandboxed.tools().contains(&Message) && !sandboxed.tools().contains(&Cron));
}

#[test]
fn other_agents_are_out_of_reach_unless_both_sides_agree() {
    let collects = json!({"memory": {"collections": [{"name": "cto", "agent": "cto"}]}});
    let reads = |spec: &Value, audience| {
        Scenario::new(spec.clone(), audience)
            .ask(Action::ReadConversations("cto"))
            .is_ok()
    };
    assert!(reads(&collects, Audience::Owner));
    assert!(!reads(&collects, Audience::Member));
    assert!(!reads(&json!({}), Audience::Owner));

    let run = Scenario::new(json!({}), Audience::Owner);
    assert_eq!(run.ask(Action::MessageAgent("dev")), Ok(()));
    assert_eq!(
        run.ask(Action::MessageAgent("cto")),
        Err(AccessDenied::AgentOutOfReach)
    );
}

#[test]
fn a_stranger_gets_an_mcp_tool_only_by_a_grant() {
    let may_call = |audience, tool| {
        let tools = json!({"strangers": ["crm__find"], "deny": ["crm__drop"]});
        let run = Scenario::new(json!({"tools": tools}), audience);
        run.ask(Action::UseMcpTool {
            server: "crm",
            tool,
        })
        .is_ok()
    };
    assert!(may_call(Audience::Stranger, "find") && !may_call(Audience::Stranger, "edit"));
    assert!(may_call(Audience::Member, "edit") && !may_call(Audience::Owner, "drop"));
}

fn policy_list() -> impl Strategy<Value = Vec<&'static str>> {
    let mut entries = vec!["*", "bash", "group:fs", "group:company", "sessions_*"];
    entries.extend(ToolName::ALL.iter().map(|tool| tool.as_str()));
    prop::sample::subsequence(entries, 0..4)
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_lower_audience_never_has_more_and_deny_always_wins(
        allow in policy_list(),
        deny in policy_list(),
        strangers in policy_list(),
    ) {
        let tools = json!({"allow": allow, "deny": deny, "strangers": strangers});
        let tools_of = |audience| {
            Scenario::new(json!({"role": "dev", "tools": tools}), audience).tools()
        };
        let member = tools_of(Audience::Member);
        let owner = tools_of(Audience::Owner);
        prop_assert!(tools_of(Audience::Stranger).iter().all(|tool| member.contains(tool)));
        prop_assert!(member.iter().all(|tool| owner.contains(tool)));
        prop_assert!(owner.iter().all(|tool| !deny.contains(&tool.as_str())));
    }
}
