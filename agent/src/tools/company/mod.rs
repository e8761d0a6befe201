//! Tools for Issues and Approvals. Each is a call of the gateway's API, which decides what is allowed.

mod results;

use std::{collections::HashMap, io};

use cadre_protocol::Run;
use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};
use parking_lot::Mutex;
use reqwest::{Method, Url};
use serde_json::{Value, json};

use crate::Agent;

const OPEN: &str = "backlog,todo,in_progress,in_review,blocked";

struct Api<'a> {
    agent: &'a Agent,
    run: &'a Run,
}

impl Api<'_> {
    /// A GET's `fields` are its query.
    async fn call(&self, method: Method, path: &[&str], mut fields: Value) -> io::Result<Value> {
        let mut url: Url = self
            .agent
            .options
            .gateway_url
            .parse()
            .map_err(io::Error::other)?;
        url.path_segments_mut()
            .into_iter()
            .for_each(|mut segments| _ = segments.clear().push("api").extend(path));
        // Models fill the arguments that they do not need with blanks.
        fields
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null() && value != ""));
        let request = self
            .agent
            .models
            .http
            .request(method.clone(), url)
            .bearer_auth(&self.run.key);
        let request = if method == Method::GET {
            request.query(&fields)
        } else {
            request.json(&fields)
        };
        let response = request.send().await.map_err(io::Error::other)?;
        let status = response.status();
        let answer = response.json::<Value>().await.unwrap_or_default();
        if status.is_success() {
            Ok(answer)
        } else {
            Err(io::Error::other(
                answer["error"]
                    .as_str()
                    .map_or_else(|| status.to_string(), Into::into),
            ))
        }
    }

    async fn get(&self, path: &[&str]) -> io::Result<Value> {
        self.call(Method::GET, path, json!({})).await
    }
}

/// By Issue, the revision of its plan that the model has read in this run.
pub(super) type SeenPlans = Mutex<HashMap<String, Value>>;

/// One call of a tool.
struct Use<'a> {
    plans: &'a SeenPlans,
    api: Api<'a>,
    run: &'a Run,
    arguments: &'a Value,
}

pub(super) async fn call(
    agent: &Agent,
    run: &Run,
    plans: &SeenPlans,
    name: &str,
    arguments: &Value,
) -> io::Result<String> {
    let tool = Use {
        plans,
        api: Api { agent, run },
        run,
        arguments,
    };
    let result = match name {
        "org_chart" => tool.org_chart().await,
        "costs" => tool.costs().await,
        "issue_list" => tool.list().await,
        "issue_get" => tool.get().await,
        "issue_create" => tool.create().await,
        "issue_update" => tool.update().await,
        "issue_plan" => tool.plan().await,
        "ask_board" => tool.ask_board().await,
        _ => tool.request_approval().await,
    };
    result.map_err(|error| tool.explain(&error))
}

pub(super) async fn has_work_left(agent: &Agent, run: &Run) -> io::Result<bool> {
    let Some(name) = &run.issue else {
        return Ok(false);
    };
    let issue = Api { agent, run }.get(&["issues", name]).await?;
    let is_closed = |part: &Value| part["status"] == "done" || part["status"] == "cancelled";
    Ok(issue["status"] == "in_progress"
        && results::name(&issue["assigneeAgentId"]) == run.agent
        && issue["hindrance"].is_null()
        && issue["children"]
            .as_array()
            .into_iter()
            .flatten()
            .all(is_closed))
}

impl Use<'_> {
    fn given(&self, field: &str) -> Option<&str> {
        self.arguments[field]
            .as_str()
            .map(str::trim)
            .filter(|text| !text.is_empty())
    }

    /// An agent's name, however the model dressed it.
    fn agent(&self, field: &str) -> Option<String> {
        let name = self.given(field)?.trim_start_matches('@').to_lowercase();
        let is_itself = ["me", "myself", "self"].contains(&name.as_str())
            && self
                .run
                .persona
                .reports
                .iter()
                .all(|report| report.name != name);
        Some(if is_itself {
            self.run.agent.clone()
        } else {
            name
        })
    }

    fn issue(&self) -> io::Result<&str> {
        let named = self.given("issue").or(self.run.issue.as_deref());
        named.ok_or_else(|| io::Error::other("name the issue; issue_list has the names"))
    }

    /// Adds what the refusal means for this call.
    fn explain(&self, error: &io::Error) -> io::Error {
        let mut message = error.to_string();
        if self.given("comment").is_some() {
            message += ". Nothing was changed, and your comment was not saved";
        }
        if let (Some(named), Some(own)) = (self.given("issue"), &self.run.issue)
            && named != own
        {
            message += &format!(". For your own task, which is {own}, leave issue out");
        }
        io::Error::other(message)
    }

    async fn org_chart(&self) -> io::Result<String> {
        Ok(match self.agent("of") {
            Some(agent) => results::chain_of_command(&self.api.get(&["agents", &agent]).await?),
            None => results::org(
                &self
                    .api
                    .get(&["companies", &self.run.company, "org"])
                    .await?,
                0,
            ),
        })
    }

    async fn costs(&self) -> io::Result<String> {
        let days = json!({"from": self.given("from"), "to": self.given("to")});
        Ok(results::costs(
            &self
                .api
                .call(
                    Method::GET,
                    &["companies", &self.run.company, "costs", "by-agent"],
                    days,
                )
                .await?,
        ))
    }

    /// The start of the local day that `since` names.
    fn since(&self) -> io::Result<Option<DateTime<Utc>>> {
        let Some(text) = self.given("since") else {
            return Ok(None);
        };
        let day: NaiveDate = format!("{text:.10}")
            .parse()
            .map_err(|_| io::Error::other("since is a day, as YYYY-MM-DD"))?;
        Ok(Some(
            day.and_time(NaiveTime::MIN).and_utc()
                - TimeDelta::seconds(self.run.setup.utc_offset_seconds.into()),
        ))
    }

    async fn list(&self) -> io::Result<String> {
        let since = self.since()?;
        let is_only_open = since.is_none() && self.given("status").is_none();
        let status = if is_only_open {
            Some(OPEN)
        } else {
            self.given("status")
        };
        let filter = json!({"status": status, "assigneeAgentId": self.agent("assignee")});
        let all = self
            .api
            .call(
                Method::GET,
                &["companies", &self.run.company, "issues"],
                filter,
            )
            .await?;
        let changed_at = |issue: &Value| issue["updatedAt"].as_str()?.parse::<DateTime<Utc>>().ok();
        let recent = Vec::from_iter(
            all.as_array()
                .into_iter()
                .flatten()
                .filter(|issue| changed_at(issue) >= since),
        );
        Ok(results::list(&recent, is_only_open))
    }

    async fn get(&self) -> io::Result<String> {
        let name = self.issue()?;
        let issue = self.api.get(&["issues", name]).await?;
        let plan = self
            .api
            .get(&["issues", name, "documents", "plan"])
            .await
            .unwrap_or_default();
        let comments = self.api.get(&["issues", name, "comments"]).await?;
        self.plans
            .lock()
            .insert(name.into(), plan["latestRevisionId"].clone());
        Ok(results::whole(&issue, &plan, &comments))
    }

    async fn create(&self) -> io::Result<String> {
        let arguments = self.arguments;
        let new = json!({"title": arguments["title"], "description": arguments["description"], "priority": arguments["priority"],
            "assigneeAgentId": self.agent("assignee"), "reviewerAgentId": self.agent("reviewer"), "parentId": self.run.issue,
            "projectId": arguments["project"], "blockedByIssueIds": arguments["blockedBy"]});
        let issue = self
            .api
            .call(
                Method::POST,
                &["companies", &self.run.company, "issues"],
                new,
            )
            .await?;
        Ok(results::filed(&issue, self.run))
    }

    async fn update(&self) -> io::Result<String> {
        if ["status", "comment", "assignee"]
            .iter()
            .all(|field| self.given(field).is_none())
        {
            return Err(io::Error::other(
                "nothing was changed. Give issue_update a status, a comment, or both",
            ));
        }
        let update = json!({"status": self.given("status"), "assigneeAgentId": self.agent("assignee"), "comment": self.arguments["comment"]});
        let issue = self
            .api
            .call(Method::PATCH, &["issues", self.issue()?], update)
            .await?;
        Ok(results::updated(&issue, self.run))
    }

    async fn plan(&self) -> io::Result<String> {
        let name = self.issue()?;
        let path = ["issues", name, "documents", "plan"];
        let latest = self.api.get(&path).await.unwrap_or_default();
        let base = &latest["latestRevisionId"];
        let is_known = self.plans.lock().get(name) == Some(base)
            || results::name(&latest["updatedByAgentId"]) == self.run.agent;
        if !base.is_null() && !is_known {
            return Err(io::Error::other(
                "someone else has written a version of the plan that you have not read, so nothing was saved. Read it with \
                 issue_get, and keep their changes",
            ));
        }
        self.api
            .call(
                Method::PUT,
                &path,
                json!({"body": self.arguments["plan"], "baseRevisionId": base}),
            )
            .await?;
        Ok("The plan is saved. It does none of the work by itself.".into())
    }

    async fn ask_board(&self) -> io::Result<String> {
        let question = json!({"kind": "ask_user_questions", "payload": {"questions": [{"prompt": self.arguments["question"]}]}});
        self.api
            .call(
                Method::POST,
                &["issues", self.issue()?, "interactions"],
                question,
            )
            .await?;
        Ok("The board has your question. End your turn now. Their answer wakes you.".into())
    }

    async fn request_approval(&self) -> io::Result<String> {
        let payload = self.arguments;
        let approval = match self.given("resubmit") {
            Some(name) => {
                self.api
                    .call(
                        Method::POST,
                        &["approvals", name, "resubmit"],
                        json!({"payload": payload}),
                    )
                    .await?
            }
            None => {
                let new = json!({"type": payload["type"], "payload": payload});
                self.api
                    .call(
                        Method::POST,
                        &["companies", &self.run.company, "approvals"],
                        new,
                    )
                    .await?
            }
        };
        let name = results::name(&approval["id"]);
        Ok(format!(
            "The approval {name} waits for the board. Nothing is approved yet. End your turn, and you are told the decision."
        ))
    }
}
