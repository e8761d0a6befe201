//! Tools for Issues and Approvals. Each is a call of the gateway's API, which decides what is allowed.

use std::io;

use cadre_protocol::Run;
use reqwest::{Method, Url};
use serde_json::{Value, json};

use crate::Agent;

/// A tool's description and the schema of its arguments.
pub(super) fn define(name: &str) -> Option<(&'static str, Value)> {
    let text = |description: &str| json!({"type": "string", "description": description});
    let one_of = |words: &[&str]| json!({"type": "string", "enum": words});
    let issue = || text("Its name; left out, the one that you were woken for");
    let (description, properties, required): (_, _, &[&str]) = match name {
        "org_chart" => (
            "List the company's agents, with their roles and reports.",
            json!({"of": text("An agent, to get only it and its managers")}),
            &[],
        ),
        "issue_list" => (
            "List your issues and those of the agents below you.",
            json!({"status": text("Comma-separated, such as todo,blocked"), "assignee": text("An agent")}),
            &[],
        ),
        "issue_get" => ("Read an issue with its parts, comments and plan.", json!({"issue": issue()}), &[]),
        "issue_create" => (
            "File an issue for yourself or an agent below you. It becomes a part of the one that you were woken for.",
            json!({"title": text("One line"), "description": text("All that the assignee needs to know"), "assignee": text("An agent"),
                "reviewer": text("An agent who must pass the work"), "priority": one_of(&["critical", "high", "medium", "low"]),
                "project": text("A project of the company"), "blockedBy": {"type": "array", "items": text("An issue that must be done first")}}),
            &["title", "assignee"],
        ),
        "issue_update" => (
            "Change an issue's status, hand it to an agent below you or to your manager, or comment. @name in a comment wakes that agent.",
            json!({"issue": issue(), "status": one_of(&["todo", "in_progress", "in_review", "done", "blocked", "cancelled"]),
                "assignee": text("An agent"), "comment": text("Markdown")}),
            &[],
        ),
        "issue_plan" => {
            ("Write or replace an issue's plan.", json!({"issue": issue(), "plan": text("Markdown")}), &["plan"])
        }
        "ask_board" => (
            "Ask the people who run the company. The issue is blocked until they answer, so end your turn.",
            json!({"issue": issue(), "question": text("With all that they need to answer")}),
            &["question"],
        ),
        "request_approval" => (
            "Ask the board to approve something, then end your turn. You are woken with the decision.",
            json!({"type": one_of(&["hire_agent", "approve_ceo_strategy", "budget_override", "request_board_approval"]),
                "rationale": text("What you propose, and why"), "resubmit": text("The approval that was sent back, if this revises one"),
                "name": text("hire_agent: lower-case, one word"), "role": text("hire_agent"), "capabilities": text("hire_agent"),
                "instructions": text("hire_agent"), "budgetMonthlyCents": {"type": "integer", "description": "hire_agent"},
                "budget": text("budget_override: the budget's name"), "extraCents": {"type": "integer", "description": "budget_override"}}),
            &["type", "rationale"],
        ),
        _ => return None,
    };
    Some((description, json!({"type": "object", "properties": properties, "required": required})))
}

struct Api<'a> {
    agent: &'a Agent,
    run: &'a Run,
}

impl Api<'_> {
    /// A GET's `fields` are its query.
    async fn call(&self, method: Method, path: &[&str], mut fields: Value) -> io::Result<Value> {
        let mut url: Url = self.agent.options.gateway_url.parse().map_err(io::Error::other)?;
        url.path_segments_mut().into_iter().for_each(|mut segments| _ = segments.clear().push("api").extend(path));
        // Models fill the arguments that they do not need with blanks.
        fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null() && value != ""));
        let request = self.agent.models.http.request(method.clone(), url).bearer_auth(self.agent.token()?);
        let request = if method == Method::GET { request.query(&fields) } else { request.json(&fields) };
        let response =
            request.header("x-paperclip-run-id", self.run.id.to_string()).send().await.map_err(io::Error::other)?;
        let (status, answer) = (response.status(), response.json::<Value>().await.unwrap_or_default());
        if status.is_success() {
            Ok(answer)
        } else {
            Err(io::Error::other(answer["error"].as_str().map_or_else(|| status.to_string(), Into::into)))
        }
    }

    async fn get(&self, path: &[&str]) -> io::Result<Value> {
        self.call(Method::GET, path, json!({})).await
    }
}

pub(super) async fn call(agent: &Agent, run: &Run, name: &str, arguments: &Value) -> io::Result<String> {
    let (api, company) = (Api { agent, run }, run.company.as_str());
    let given = |field: &str| arguments[field].as_str().filter(|text| !text.is_empty());
    let issue = || given("issue").or(run.issue.as_deref()).ok_or_else(|| io::Error::other("name the issue"));
    let answer = match name {
        "org_chart" => match given("of") {
            Some(agent) => api.get(&["agents", agent]).await?,
            None => api.get(&["companies", company, "org"]).await?,
        },
        "issue_list" => {
            let filter = json!({"status": given("status").unwrap_or("backlog,todo,in_progress,in_review,blocked"), "assigneeAgentId": given("assignee")});
            api.call(Method::GET, &["companies", company, "issues"], filter).await?
        }
        "issue_get" => {
            let mut whole = api.get(&["issues", issue()?]).await?;
            whole["plan"] =
                api.get(&["issues", issue()?, "documents", "plan"]).await.unwrap_or_default()["body"].take();
            whole["commentsNewestFirst"] = api.get(&["issues", issue()?, "comments"]).await?;
            whole
        }
        "issue_create" => {
            let new = json!({"title": arguments["title"], "description": arguments["description"], "priority": arguments["priority"],
                "assigneeAgentId": arguments["assignee"], "reviewerAgentId": arguments["reviewer"], "parentId": run.issue,
                "projectId": arguments["project"], "blockedByIssueIds": arguments["blockedBy"]});
            api.call(Method::POST, &["companies", company, "issues"], new).await?
        }
        "issue_update" => {
            let update = json!({"status": arguments["status"], "assigneeAgentId": arguments["assignee"], "comment": arguments["comment"]});
            let issue = api.call(Method::PATCH, &["issues", issue()?], update).await?;
            json!({"status": issue["status"], "assigneeAgentId": issue["assigneeAgentId"]})
        }
        "issue_plan" => {
            let path = ["issues", issue()?, "documents", "plan"];
            let base = api.get(&path).await.unwrap_or_default()["latestRevisionId"].take();
            api.call(Method::PUT, &path, json!({"body": arguments["plan"], "baseRevisionId": base})).await?;
            json!({"saved": true})
        }
        "ask_board" => {
            let question =
                json!({"kind": "ask_user_questions", "payload": {"questions": [{"prompt": arguments["question"]}]}});
            api.call(Method::POST, &["issues", issue()?, "interactions"], question).await?
        }
        _ => match given("resubmit") {
            Some(approval) => {
                api.call(Method::POST, &["approvals", approval, "resubmit"], json!({"payload": arguments})).await?
            }
            None => {
                api.call(
                    Method::POST,
                    &["companies", company, "approvals"],
                    json!({"type": arguments["type"], "payload": arguments}),
                )
                .await?
            }
        },
    };
    Ok(answer.to_string())
}
