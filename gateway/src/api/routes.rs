//! Every route of the company API.

use std::sync::Arc;

use axum::Router;
use cadre_crds::{AgentState, Decision};

use super::{
    Nothing, agents, approvals, budgets, company, costs,
    desk::{Tools, Who},
    documents, export, interactions, issues, routines, runs, staffing,
    table::Table,
    thread,
};
use crate::{Gateway, auth::Right};

// The tools of which an agent's run needs one.
const ASK_APPROVAL: Tools = &["request_approval"];
const ASK_BOARD: Tools = &["ask_board"];
const COSTS: Tools = &["costs"];
const CREATE_ISSUE: Tools = &["issue_create"];
const CRON: Tools = &["cron"];
const LIST_ISSUES: Tools = &["issue_list"];
const NO_TOOL: Tools = &[];
const ORG: Tools = &["org_chart"];
const READ_APPROVALS: Tools = &["request_approval", "issue_get"];
const READ_ISSUE: Tools = &["issue_get"];
const READ_PLAN: Tools = &["issue_get", "issue_plan"];
const UPDATE_ISSUE: Tools = &["issue_update"];
const WRITE_PLAN: Tools = &["issue_plan"];

#[rustfmt::skip]
pub(crate) fn routes() -> Router<Arc<Gateway>> {
    let anyone = |verb, resource, tools| Who::Anyone(Right(verb, resource), tools);
    let people = |verb, resource| Who::People(Right(verb, resource));
    let mut api = Table::new();
    api.add("GET agents/{id}", anyone("list", "agents", ORG),
        "An agent and its chain of command. Its own id may be `me`.", agents::get);
    api.add("PATCH agents/{id}", people("patch", "agents"),
        "Change an agent, or its monthly Budget", staffing::update);
    api.add("PATCH agents/{id}/budgets", people("patch", "budgets"),
        "Set an agent's monthly Budget", budgets::set_for_agent);
    api.add("POST agents/{id}/pause", people("patch", "agents"),
        "Pause an agent", |desk, _: Nothing| staffing::set_state(desk, AgentState::Paused));
    api.add("POST agents/{id}/resume", people("patch", "agents"),
        "Resume an agent", |desk, _: Nothing| staffing::set_state(desk, AgentState::Active));
    api.add("POST agents/{id}/terminate", people("patch", "agents"),
        "Terminate an agent, for good", |desk, _: Nothing| staffing::set_state(desk, AgentState::Terminated));
    api.add("POST agents/{id}/wakeup 202", people("patch", "issues"),
        "Wake an agent for an open Issue", runs::wake);
    api.add("GET agents/me/inbox-lite", Who::Agents(LIST_ISSUES),
        "The caller's open Issues", issues::inbox);
    api.add("GET approvals/{id}", anyone("list", "approvals", READ_APPROVALS),
        "An Approval", approvals::get);
    api.add("POST approvals/{id}/approve", people("approve", "approvals"),
        "Approve it", |desk, verdict| approvals::decide(desk, verdict, Decision::Approved));
    api.add("POST approvals/{id}/reject", people("approve", "approvals"),
        "Reject it", |desk, verdict| approvals::decide(desk, verdict, Decision::Rejected));
    api.add("POST approvals/{id}/request-revision", people("approve", "approvals"),
        "Send it back", |desk, verdict| approvals::decide(desk, verdict, Decision::RevisionRequested));
    api.add("POST approvals/{id}/resubmit", anyone("patch", "approvals", ASK_APPROVAL),
        "Resubmit one that was sent back", approvals::resubmit);
    api.add("GET approvals/{id}/comments", anyone("list", "approvals", READ_APPROVALS),
        "Its comments, oldest first", approvals::comments);
    api.add("POST approvals/{id}/comments 201", anyone("patch", "approvals", ASK_APPROVAL),
        "Comment on it", approvals::comment);
    api.add("GET approvals/{id}/issues", anyone("list", "issues", LIST_ISSUES),
        "The Issues that wait for it", approvals::issues);
    api.add("GET companies/{company}", anyone("list", "agents", ORG),
        "The company", company::get);
    api.add("PATCH companies/{company}", people("list", "agents"),
        "Change its name, or its monthly Budget", company::update);
    api.add("GET companies/{company}/activity", people("list", "issues"),
        "The newest 200 entries of the log", runs::activity);
    api.add("POST companies/{company}/agent-hires 201", anyone("create", "approvals", ASK_APPROVAL),
        "Ask the board for a hire", staffing::hire);
    api.add("GET companies/{company}/agents", anyone("list", "agents", ORG),
        "Its agents, and the hires that await the board", agents::list);
    api.add("POST companies/{company}/agents 201", anyone("create", "agents", ASK_APPROVAL),
        "Create an agent. An agent gets 409, and asks for a hire instead.", staffing::create);
    api.add("GET companies/{company}/approvals", anyone("list", "approvals", READ_APPROVALS),
        "Its Approvals", approvals::list);
    api.add("POST companies/{company}/approvals 201", anyone("create", "approvals", ASK_APPROVAL),
        "Ask the board", approvals::create);
    api.add("POST companies/{company}/budget-incidents/{key}/resolve", people("patch", "budgets"),
        "Raise a Budget that warns or stops work, or leave it so", budgets::resolve);
    api.add("PATCH companies/{company}/budgets", people("patch", "budgets"),
        "Set the company's monthly Budget", budgets::set_for_company);
    api.add("GET companies/{company}/budgets/overview", anyone("list", "budgets", COSTS),
        "Its Budgets, and those that warn or stop work", budgets::overview);
    api.add("POST companies/{company}/budgets/policies 201", people("patch", "budgets"),
        "Set a Budget", budgets::set_policy);
    api.add("POST companies/{company}/cost-events 201", anyone("patch", "budgets", NO_TOOL),
        "Book a cost that did not pass the proxy", costs::report);
    api.add("GET companies/{company}/costs/by-agent", anyone("list", "budgets", COSTS),
        "Costs by agent", costs::by_agent);
    api.add("GET companies/{company}/costs/by-project", anyone("list", "budgets", COSTS),
        "Costs by project", costs::by_project);
    api.add("GET companies/{company}/costs/summary", anyone("list", "budgets", COSTS),
        "Costs against the monthly Budget", costs::summary);
    api.add("GET companies/{company}/dashboard", anyone("list", "budgets", COSTS),
        "Counts of agents, Issues, costs and Approvals", company::dashboard);
    api.add("POST companies/{company}/export", people("list", "agents"),
        "The company as a Paperclip package", export::package);
    api.add("GET companies/{company}/goals", anyone("list", "companies", ORG),
        "Its goals", company::goals);
    api.add("POST companies/{company}/goals 201", people("patch", "companies"),
        "Add a goal", company::add_goal);
    api.add("GET companies/{company}/heartbeat-runs", anyone("list", "agents", ORG),
        "The newest 200 runs", runs::list);
    api.add("GET companies/{company}/issues", anyone("list", "issues", LIST_ISSUES),
        "Of the 5000 Issues that changed last, those that match", issues::list);
    api.add("POST companies/{company}/issues 201", anyone("create", "issues", CREATE_ISSUE),
        "File an Issue", issues::create);
    api.add("GET companies/{company}/org", anyone("list", "agents", ORG),
        "The org tree", agents::org);
    api.add("GET companies/{company}/projects", anyone("list", "companies", ORG),
        "Its projects", company::projects);
    api.add("POST companies/{company}/projects 201", people("patch", "companies"),
        "Add a project", company::add_project);
    api.add("GET companies/{company}/routines", anyone("list", "routines", CRON),
        "Its Routines", routines::list);
    api.add("POST companies/{company}/routines 201", anyone("create", "routines", CRON),
        "Create a Routine. An agent's is for itself.", routines::create);
    api.add("POST heartbeat-runs/{id}/cancel", people("patch", "agents"),
        "Stop a run, and block its Issue", runs::cancel);
    api.add("GET issues/{id}", anyone("list", "issues", READ_ISSUE),
        "An Issue, and those around it", issues::get);
    api.add("PATCH issues/{id}", anyone("patch", "issues", UPDATE_ISSUE),
        "Move, hand over, reword or comment on an Issue", issues::update);
    api.add("GET issues/{id}/approvals", anyone("list", "approvals", READ_APPROVALS),
        "The Approvals that bear on it", approvals::of_issue);
    api.add("POST issues/{id}/checkout", Who::Agents(UPDATE_ISSUE),
        "Take an Issue for this run", issues::check_out);
    api.add("GET issues/{id}/comments", anyone("list", "issues", READ_ISSUE),
        "Its newest 1000 comments", thread::comments);
    api.add("POST issues/{id}/comments 201", anyone("patch", "issues", UPDATE_ISSUE),
        "Comment on it", thread::comment);
    api.add("GET issues/{id}/comments/{key}", anyone("list", "issues", READ_ISSUE),
        "One comment", thread::one);
    api.add("GET issues/{id}/documents/{key}", anyone("list", "issues", READ_PLAN),
        "A document, such as `plan`", documents::get);
    api.add("PUT issues/{id}/documents/{key}", anyone("patch", "issues", WRITE_PLAN),
        "Write a document", documents::put);
    api.add("GET issues/{id}/heartbeat-context", anyone("list", "issues", READ_ISSUE),
        "What a run needs of it, in one call", issues::context);
    api.add("GET issues/{id}/interactions", anyone("list", "issues", READ_ISSUE),
        "Its questions to the board", interactions::list);
    api.add("POST issues/{id}/interactions 201", Who::Agents(ASK_BOARD),
        "Ask the board, and block the Issue", interactions::ask);
    api.add("POST issues/{id}/interactions/{key}/accept", people("patch", "issues"),
        "Say yes", |desk, verdict| interactions::settle(desk, verdict, "accepted"));
    api.add("POST issues/{id}/interactions/{key}/reject", people("patch", "issues"),
        "Say no", |desk, verdict| interactions::settle(desk, verdict, "rejected"));
    api.add("POST issues/{id}/interactions/{key}/respond", people("patch", "issues"),
        "Answer", |desk, verdict| interactions::settle(desk, verdict, "answered"));
    api.add("POST issues/{id}/release", anyone("patch", "issues", UPDATE_ISSUE),
        "Give an Issue up", issues::release);
    api.add("GET issues/{id}/runs", anyone("list", "agents", READ_ISSUE),
        "Its newest 200 runs", runs::of_issue);
    api.add("PATCH routines/{id}", anyone("patch", "routines", CRON),
        "Change, pause or resume a Routine", routines::update);
    api.add("DELETE routines/{id}", anyone("delete", "routines", CRON),
        "Delete a Routine", routines::delete);
    api.finish()
}
