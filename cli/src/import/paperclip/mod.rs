//! A Paperclip company package.

mod agents;
mod package;
mod tasks;

use std::{path::Path, rc::Rc};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use self::package::{Entry, Names, Package};
use super::{
    models::Providers,
    report::Report,
    setting::{Setting, Source},
};
use crate::{files::read_text, manifest, values::non_empty};

const NEWEST_VERSION: i64 = 7;
/// A ConfigMap holds 1 MiB, and kubectl keeps a copy of what it applies in 256 KiB.
const SKILL_BYTES: usize = 200 << 10;

fn advice(path: &str) -> &'static str {
    match path.rsplit([' ', '.']).next().unwrap_or_default() {
        "permissions" => {
            "what an agent may do follows from its place in the org tree; see docs/issues.md"
        }
        "comments" => "add what still matters with `cadre issue comment`",
        "heartbeat" | "runtime" => {
            "as in Paperclip's own import, timers are off; set heartbeat.every to turn one on"
        }
        "description" | "owner" => {
            "Cadre has no place for it; put what matters in a goal or in an agent's instructions"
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

/// Returns a skill's files as a ConfigMap, which has no folders and holds only text.
fn skill(entry: Entry, package: &Package) -> Result<Value> {
    let Entry {
        name,
        folder,
        front,
        ..
    } = entry;
    front.ignore();
    let mut files = Map::new();
    let mut room = SKILL_BYTES;
    let mut all = folder.read_dir()?.collect::<std::io::Result<Vec<_>>>()?;
    all.sort_by_key(|file| {
        (
            !file.file_name().eq_ignore_ascii_case("SKILL.md"),
            file.file_name(),
        )
    });
    for file in all
        .iter()
        .filter(|file| !file.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let key = if files.is_empty() {
            "SKILL.md".into()
        } else {
            file.file_name().to_string_lossy().into_owned()
        };
        let is_plain = file.file_type()?.is_file()
            && key
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let text = if is_plain {
            read_text(&file.path()).ok()
        } else {
            None
        };
        match text.filter(|text| text.len() <= room) {
            Some(text) => {
                room -= text.len();
                files.insert(key, text.replace("\r\n", "\n").into());
            }
            None => {
                let path = file
                    .path()
                    .strip_prefix(&package.root)?
                    .display()
                    .to_string();
                ensure!(
                    !files.is_empty(),
                    "{path} is larger than {} KiB",
                    SKILL_BYTES >> 10
                );
                package.source.report.left_behind(
                    &path,
                    "a company's skill is up to 200 KiB of text with no folders; push the skill \
                     to the agents' workspaces instead",
                );
            }
        }
    }
    Ok(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": format!("skill-{name}")},
        "data": files,
    }))
}

pub(super) fn import(root: &Path, model: Option<String>, report: &Report) -> Result<Vec<Value>> {
    ensure!(
        root.join("COMPANY.md").is_file(),
        "{} has no COMPANY.md; name the package's own folder, unpacked",
        root.display()
    );
    let package = Package {
        root: root.into(),
        source: Rc::new(Source {
            report: report.clone(),
            advice,
            variables: None,
        }),
    };
    let manifests = convert(&package, model)?;
    report.check()?;
    Ok(manifests)
}

fn convert(package: &Package, model: Option<String>) -> Result<Vec<Value>> {
    let (mut front, body) = package.document(&package.root.join("COMPANY.md"))?;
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
    let agents = package.entries(&["agents"], "AGENTS.md", 40)?;
    let projects = package.entries(&["projects"], "PROJECT.md", 63)?;
    let skills = package.entries(&["skills"], "SKILL.md", 57)?;
    let mut providers = Providers::new(&package.source.report);
    let agent_names = Names::of(&agents);
    let project_names = Names::of(&projects);
    let skill_names = Names::of(&skills);

    let titles = front.take("goals").texts().unwrap_or_default();
    let goals = manifest::labels(&titles, "goal", 40)
        .into_iter()
        .zip(titles)
        .map(|(name, title)| json!({"name": name, "title": title}));
    let display_name = front
        .take("name")
        .text()
        .context("COMPANY.md has no name in its front matter, between two lines of ---")?;
    let project_spec = |project: &Entry| json!({"name": project.name});
    let skill_spec = |Entry { name, .. }: &Entry| {
        json!({
            "name": name,
            "configMapRef": {"name": format!("skill-{name}")},
        })
    };
    let company = json!({
        "displayName": display_name,
        "agentDefaults": {"model": model.as_ref().map(|model| providers.model(model))},
        "goals": non_empty(goals.collect()),
        "projects": non_empty(projects.iter().map(project_spec).collect()),
        "skills": non_empty(skills.iter().map(skill_spec).collect()),
    });
    let mut budgets = Vec::from_iter(budget(
        "company",
        Value::Null,
        extension.take("company").take("budgetMonthlyCents"),
    ));
    let mut extras = extension.take("projects");
    let tasks = tasks::read(package, &mut extension, &agent_names, &project_names)?;
    for mut project in projects {
        project.front.take("name").ignore();
        let cents = extras.take(&project.slug).take("budgetMonthlyCents");
        budgets.extend(budget(
            &format!("project-{}", project.name),
            json!({"project": project.name}),
            cents,
        ));
        if project.body.is_some() {
            let path = format!("{}(its text)", project.front.path);
            package
                .source
                .report
                .left_behind(&path, advice("description"));
        }
    }
    let known = agents::Known {
        agents: &agent_names,
        skills: &skill_names,
        has_model: model.is_some(),
    };
    let agents = agents::read(
        agents,
        extension.take("agents"),
        &known,
        &mut providers,
        &mut budgets,
    );
    let skills: Result<Vec<_>> = skills
        .into_iter()
        .map(|entry| skill(entry, package))
        .collect();
    // Budgets come before the work that they are to limit.
    Ok([
        vec![manifest::of("Company", "default", company)],
        providers.manifests().collect(),
        skills?,
        budgets,
        agents,
        tasks,
    ]
    .concat())
}
