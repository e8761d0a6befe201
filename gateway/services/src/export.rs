//! Exports a company as a Paperclip package, which is Markdown with front matter and holds no
//! secret.

use std::collections::BTreeMap;

use cadre_core::error::ServiceResult;
use cadre_crds::{AgentState, Routine};
use cadre_rules::budget::Scope;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{agents, budgets::Money, caller::Caller, company, fields::given, issues, permissions};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wanted {
    #[serde(default)]
    include: Include,
}

/// If this is left out, the package has only the company and its agents.
#[derive(Default, Deserialize, JsonSchema)]
struct Include {
    company: Option<bool>,
    agents: Option<bool>,
    projects: Option<bool>,
    /// This includes Routines.
    issues: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Package {
    root_path: String,
    /// This is what `.paperclip.yaml` holds.
    manifest: Value,
    files: BTreeMap<String, String>,
    warnings: Vec<String>,
}

fn yaml(fields: &Value) -> String {
    serde_yaml::to_string(fields).unwrap_or_default()
}

impl Package {
    fn add(&mut self, path: String, front: Value, body: Option<&str>) {
        self.files.insert(
            path,
            format!(
                "---\n{}---\n\n{}\n",
                yaml(&given(front)),
                body.unwrap_or_default().trim_end()
            ),
        );
    }

    fn add_agents(&mut self, caller: &Caller, money: &Money) {
        for (name, agent) in caller
            .view
            .agents
            .iter()
            .filter(|(_, agent)| agent.spec.state != Some(AgentState::Terminated))
        {
            let spec = &agent.spec;
            let settings = caller.view.settings(agent);
            let shown = spec
                .identity
                .as_ref()
                .and_then(|identity| identity.name.as_ref())
                .unwrap_or(name);
            let front = json!({"name": shown, "title": spec.title, "reportsTo": spec.reports_to});
            self.add(
                format!("agents/{name}/AGENTS.md"),
                front,
                settings.files.get("AGENTS.md").map(String::as_str),
            );
            let adapter = &settings.adapter;
            let kind = agents::adapter_name(caller, agent);
            let config = json!({
                "model": caller.view.model_of(agent),
                "command": adapter.command.first(),
                "cwd": adapter.cwd,
                "url": adapter.url,
                "args": adapter.command.get(1..).filter(|rest| !rest.is_empty()),
                "promptTemplate": adapter.prompt_template,
            });
            let timer = settings
                .heartbeat
                .map(|every| json!({"enabled": true, "intervalSec": every.as_secs()}));
            let month = money.month(caller, &Scope::Agent(name.clone()));
            self.manifest["agents"][name] = json!({
                "role": spec.role,
                "capabilities": spec.capabilities,
                "adapter": {"type": kind, "config": config},
                "runtime": {"heartbeat": timer},
                "budgetMonthlyCents": month.budget_monthly_cents,
            });
            if kind == "builtin" {
                self.warnings.push(format!(
                    "Agent {name} runs Cadre's own tool loop; give it an adapter in Paperclip."
                ));
            }
            if settings.pod.env.is_some() {
                self.warnings
                    .push(format!("The variables of agent {name} are left out."));
            }
        }
    }

    async fn add_tasks(&mut self, caller: &Caller) -> ServiceResult<()> {
        caller.require("list", "issues").await?;
        caller.require("list", "routines").await?;
        for row in issues::recent(caller)
            .await?
            .iter()
            .filter(|row| row.listed)
        {
            if row.progress.assignee_user.is_some() {
                self.warnings.push(format!(
                    "Issue {} is a person's, and is exported with no assignee.",
                    row.name
                ));
            }
            let front = json!({
                "name": row.spec.title,
                "assignee": row.progress.assignee,
                "project": caller.view.issues.project(&row.name),
            });
            self.add(
                format!("tasks/{}/TASK.md", row.name),
                front,
                row.spec.description.as_deref(),
            );
            self.manifest["tasks"][&row.name] = json!({
                "status": row.progress.phase,
                "priority": row.spec.priority,
                "blockedBy": row.spec.blocked_by,
            });
        }
        for routine in caller.all::<Routine>() {
            let name = routine.name_any();
            let spec = &routine.spec;
            let Some(issue) = spec
                .issue
                .as_ref()
                .filter(|_| self.manifest["tasks"][&name].is_null())
            else {
                self.warnings.push(format!(
                    "Routine {name} is left out: it sends a prompt, or an Issue has its name."
                ));
                continue;
            };
            if issue.assignee_user.is_some() {
                self.warnings.push(format!(
                    "Routine {name} is a person's, and is exported with no assignee."
                ));
            }
            let front = json!({
                "name": issue.title,
                "assignee": issue.assignee,
                "project": issue.project,
                "recurring": true,
            });
            self.add(
                format!("tasks/{name}/TASK.md"),
                front,
                issue.description.as_deref(),
            );
            let trigger = json!({
                "kind": "schedule",
                "cronExpression": spec.schedule,
                "timezone": spec.time_zone.as_deref().unwrap_or("UTC"),
            });
            self.manifest["routines"][&name] = json!({
                "triggers": [trigger],
                "concurrencyPolicy": spec.concurrency_policy,
                "catchUpPolicy": spec.catch_up_policy,
            });
        }
        Ok(())
    }
}

pub async fn package(caller: &Caller, Wanted { include }: Wanted) -> ServiceResult<Package> {
    caller.check(permissions::OVERSEE_COMPANY).await?;
    caller.require("list", "companies").await?;
    let money = Money::read(caller).await?;
    let manifest = json!({"schema": "paperclip/v1", "schemaVersion": 7});
    let mut package = Package {
        root_path: caller.namespace.clone(),
        manifest,
        files: BTreeMap::new(),
        warnings: Vec::new(),
    };
    if include.company != Some(false) {
        let front = json!({
            "schema": "agentcompanies/v1",
            "name": company::display_name(caller),
            "slug": caller.namespace,
        });
        package.add("COMPANY.md".into(), front, None);
        package.manifest["company"] = json!({
            "budgetMonthlyCents": money.month(caller, &Scope::Company).budget_monthly_cents,
        });
    }
    if include.agents != Some(false) {
        package.add_agents(caller, &money);
    }
    if include.projects == Some(true) {
        for project in company::all_projects(caller) {
            let path = format!("projects/{}/PROJECT.md", project.name);
            package.add(path, json!({"name": project.name}), None);
        }
    }
    if include.issues == Some(true) {
        package.add_tasks(caller).await?;
    }
    package.manifest = given(package.manifest);
    package
        .files
        .insert(".paperclip.yaml".into(), yaml(&package.manifest));
    Ok(package)
}
