//! A Paperclip company package.

mod agents;
mod files;
mod goals;
mod package;
mod repositories;
mod routines;
mod skills;
mod tasks;
mod workspaces;

use std::{path::Path, rc::Rc};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use self::{
    files::Files,
    package::{Entry, Names, Package},
    repositories::Repositories,
    skills::Skill,
};
use super::{
    models::Providers,
    report::Report,
    setting::{Setting, Source},
};
use crate::{manifest, values::non_empty};

const NEWEST_VERSION: i64 = 7;
/// A prompt lists this many skills.
const LISTED_SKILLS: usize = 150;

fn advice(path: &str) -> &'static str {
    match path.rsplit([' ', '.']).next().unwrap_or_default() {
        "permissions" => {
            "what an agent may do follows from its place in the org tree; see docs/issues.md"
        }
        "secret" => "no secret is imported; set it with the `cadre credential set` command above",
        "comments" => "add what still matters with `cadre issue comment`",
        "heartbeat" | "runtime" => {
            "as in Paperclip's own import, timers are off; set heartbeat.every to turn one on"
        }
        "description" | "owner" => {
            "Cadre has no place for it; put what matters in a goal or in an agent's instructions"
        }
        "cwd" | "instructionsFilePath" | "instructionsRootPath" => {
            "a pod has no folder of this machine; an agent works in its workspace, or in its \
             Issue's Repository"
        }
        "setupCommand" | "cleanupCommand" => {
            "Cadre runs no command for a Repository; put tools in a pod.image, and the steps in \
             the repository's AGENTS.md"
        }
        "includes" => {
            "only the package's usual folders are read; copy what it names elsewhere into those"
        }
        "env" | "requirements" => {
            "give agents variables with pod.env, and secret ones from a Secret; see docs/agents.md"
        }
        "version" | "license" | "authors" | "homepage" | "tags" | "icon" | "color"
        | "brandColor" | "logoPath" | "sidebar" => {
            "it only describes or decorates the package, and no agent needs it"
        }
        _ => "Cadre has no such setting, so check its spelling or do without it",
    }
}

/// Returns None for a limit of 0, which means no limit.
fn budget(name: &str, scope: Value, cents: Setting) -> Option<Value> {
    let cents = cents.count(0, 100_000_000_000).filter(|cents| *cents > 0)?;
    Some(manifest::of(
        "Budget",
        name,
        json!({"scope": scope, "limitCents": cents}),
    ))
}

/// Joins the texts that are given. One that the next repeats is left out.
fn paragraphs([first, second]: [Option<String>; 2]) -> Option<String> {
    match (first, second) {
        (Some(first), Some(second)) if !second.contains(first.trim()) => {
            Some(format!("{}\n\n{second}", first.trim_end()))
        }
        (first, second) => second.or(first),
    }
}

/// What a package's projects become.
#[derive(Default)]
struct Projects {
    specs: Vec<Value>,
    repositories: Repositories,
    budgets: Vec<Value>,
}

fn projects(entries: Vec<Entry>, mut extension: Setting, goals: &Names) -> Projects {
    let mut projects = Projects::default();
    for Entry {
        slug,
        name,
        mut front,
        body,
        ..
    } in entries
    {
        let shown = front.take("name");
        if shown
            .value()
            .as_str()
            .is_some_and(|shown| manifest::label(shown, "", 63) == name)
        {
            shown.ignore();
        } else {
            shown.leave(format_args!("a project has only its short name, {name}"));
        }
        if body.is_some() {
            front
                .report()
                .left_behind(&format!("{}(its text)", front.path), advice("description"));
        }
        let mut own = extension.take(&slug);
        let workspaces = own.take("workspaces").or(front.take("workspaces"));
        projects.specs.push(json!({
            "name": name,
            "goal": goals.find(own.take("goal").or(front.take("goal"))),
            "repository": projects.repositories.read(&name, workspaces),
        }));
        let cents = own.take("budgetMonthlyCents");
        projects.budgets.extend(budget(
            &format!("project-{name}"),
            json!({"project": name}),
            cents,
        ));
    }
    projects
}

pub(super) fn import(root: &Path, model: Option<String>, report: &Report) -> Result<Vec<Value>> {
    ensure!(
        root.join("COMPANY.md").is_file(),
        "{} has no COMPANY.md; name the package's own folder, unpacked",
        root.display()
    );
    let package = Package {
        files: Files::list(root)?,
        source: Rc::new(Source {
            report: report.clone(),
            advice,
            variables: None,
        }),
    };
    let manifests = convert(&package, model)?;
    package.files.report_the_rest(report);
    report.check()?;
    Ok(manifests)
}

fn convert(package: &Package, model: Option<String>) -> Result<Vec<Value>> {
    let (mut front, body) = package.document(Path::new("COMPANY.md"))?;
    let mut extension = package.extension()?;
    let version = extension
        .take("schemaVersion")
        .count(0, i64::MAX)
        .unwrap_or(5);
    ensure!(
        version <= NEWEST_VERSION,
        "the package has schemaVersion {version}, and this Cadre reads up to {NEWEST_VERSION}; \
         upgrade it"
    );
    extension.take("schema").ignore();
    front.ignore_fields(&["schema", "slug", "kind"]);
    if body.is_some() {
        package
            .source
            .report
            .left_behind("COMPANY.md (its text)", advice("description"));
    }
    let display_name = front
        .take("name")
        .text()
        .context("COMPANY.md has no name in its front matter, between two lines of ---")?;
    let agents = package.entries(&["agents"], "AGENTS.md", 40)?;
    let projects = package.entries(&["projects"], "PROJECT.md", 63)?;
    let skills = package.entries(&["skills"], "SKILL.md", 57)?;
    let agent_names = Names::of(&agents);
    let project_names = Names::of(&projects);
    let skill_names = Names::of(&skills);

    let (goals, goal_names) = goals::read(front.take("goals"), package)?;
    let projects = self::projects(projects, extension.take("projects"), &goal_names);
    let skills = skills::read(skills, package)?;
    let known = tasks::Known {
        agents: &agent_names,
        projects: &project_names,
        goals: &goal_names,
        repositories: &projects.repositories,
    };
    let work = tasks::read(package, &mut extension, &known)?;

    let report = &package.source.report;
    let mut providers = Providers::new(report);
    let mut defaults = json!({"model": model.as_ref().map(|model| providers.chosen_model(model))});
    if skills.len() > LISTED_SKILLS {
        defaults["skills"] = json!([]);
        report.note("The package has more skills than a prompt lists, so an agent gets only those that it names.");
    }
    let skill_spec = |skill: &Skill| json!({"name": skill.name, "configMapRef": {"name": skill.config_map["metadata"]["name"]}});
    let company = json!({
        "displayName": display_name,
        "agentDefaults": defaults,
        "goals": non_empty(goals),
        "projects": non_empty(projects.specs),
        "people": non_empty(work.people),
        "skills": non_empty(skills.iter().map(skill_spec).collect()),
    });

    let cents = extension.take("company").take("budgetMonthlyCents");
    let mut budgets = Vec::from_iter(budget("company", Value::Null, cents));
    budgets.extend(projects.budgets);
    let known = agents::Known {
        agents: &agent_names,
        skills: &skill_names,
        seeds: &workspaces::seeds(&agents, &agent_names, package)?,
        has_model: model.is_some(),
    };
    let agents = agents::read(
        agents,
        extension.take("agents"),
        &known,
        &mut providers,
        &mut budgets,
    );
    // Budgets come before the work that they are to limit.
    Ok([
        vec![manifest::of("Company", "default", company)],
        providers.manifests(),
        projects.repositories.manifests(),
        skills.into_iter().map(|skill| skill.config_map).collect(),
        budgets,
        agents,
        work.manifests,
    ]
    .concat())
}
