//! A package's agents, and their org tree.

use std::path::Path;

use cadre_rules::builtin::BUILTINS;
use serde_json::{Value, json};

use super::{
    budget,
    package::{Entry, Names},
};
use crate::{
    files::read_text,
    import::{models::Providers, setting::Setting},
    manifest,
    values::non_empty,
};

pub(super) struct Known<'a> {
    pub(super) agents: &'a Names,
    pub(super) skills: &'a Names,
    /// This is true if the Company has a model for the agents that name none.
    pub(super) has_model: bool,
}

/// Returns the adapter's spec and the model.
fn adapter(mut adapter: Setting, providers: &mut Providers) -> (Value, Option<String>) {
    let kind = adapter.take("type").text().unwrap_or("builtin".into());
    let mut config = adapter.take("config");
    let (ours, maker) = match &*kind {
        "claude_local" => (Some("claude"), Some("anthropic")),
        "codex_local" => (Some("codex"), Some("openai")),
        "process" | "http" => (Some(&*kind), None),
        "gemini_local" => (None, Some("google")),
        _ => (None, None),
    };
    if ours.is_none() && kind != "builtin" {
        adapter.report().note(format_args!(
            "{} is {kind}, which Cadre does not run, so that agent has Cadre's own tool loop.",
            adapter.path
        ));
    }
    let model = config.take("model").text().map(|model| match maker {
        Some(maker) if !model.contains('/') => providers.model(&format!("{maker}/{model}")),
        _ => providers.model(&model),
    });
    let Some(ours) = ours else {
        return (Value::Null, model);
    };
    let command = config.take("command").text().map(|program| {
        let mut command = vec![program];
        command.extend(config.take("args").texts().unwrap_or_default());
        command
    });
    let mut cwd = config.take("cwd").text();
    if let Some(path) = &cwd
        && (path.starts_with(['/', '~']) || path.contains(".."))
    {
        config.report().left_behind(
            &format!("{}.cwd", config.path),
            "an agent works in its own workspace; push or clone the folder there",
        );
        cwd = None;
    }
    let timeout = config
        .take("timeoutSec")
        .count(0, 86_400)
        .filter(|seconds| *seconds > 0)
        .map(|seconds| format!("{seconds}s"));
    let spec = json!({
        "type": ours,
        "command": command,
        "cwd": cwd,
        "url": config.take("url").text(),
        "promptTemplate": config.take("promptTemplate").text(),
        "timeout": timeout,
    });
    (spec, model)
}

fn variables(mut inputs: Setting, agent: &str) -> Option<Vec<Value>> {
    let variable = |(name, mut input): (String, Setting)| {
        input.ignore_fields(&["requirement", "description", "portability"]);
        if input.take("kind").text().as_deref() == Some("plain") {
            return Some(json!({"name": name, "value": input.take("default").text()?}));
        }
        input.take("default").ignore();
        // The gateway holds providers' keys, and no agent gets one.
        if !BUILTINS
            .iter()
            .any(|builtin| builtin.key_variables.contains(&name))
        {
            input.report().left_behind(
                &input.path,
                format_args!(
                    "put it in a Secret labelled cadre.dev/agent-visible=true, and name that in \
                     {agent}'s pod.env"
                ),
            );
        }
        None
    };
    let entries = inputs.take("env").entries();
    non_empty(entries.into_iter().filter_map(variable).collect())
}

/// Reads a file that lies beside an agent's `AGENTS.md`, unless it is a link.
fn seed_file(folder: &Path, name: &str) -> Option<String> {
    let path = folder.join(name);
    if path.is_symlink() {
        return None;
    }
    read_text(&path).ok()
}

pub(super) fn read(
    entries: Vec<Entry>,
    mut extension: Setting,
    known: &Known,
    providers: &mut Providers,
    budgets: &mut Vec<Value>,
) -> Vec<Value> {
    let report = extension.report().clone();
    let mut specs = Vec::new();
    for Entry {
        slug,
        name,
        folder,
        mut front,
        body,
    } in entries
    {
        let mut own = extension.take(&slug);
        let (adapter, model) = adapter(own.take("adapter"), providers);
        if model.is_none()
            && !known.has_model
            && !matches!(adapter["type"].as_str(), Some("process" | "http"))
        {
            report.note(
                "Some agents name no model. Import again with --model, or set the Company's \
                 agentDefaults.model.",
            );
        }
        budgets.extend(budget(
            &format!("agent-{name}"),
            json!({"agent": name}),
            own.take("budgetMonthlyCents"),
        ));
        // A skill that the package does not have may be a bundled one.
        let skill = |key: String| {
            key.rsplit('/')
                .next()
                .map(|slug| known.skills.get(slug).unwrap_or(slug.into()))
        };
        let seed = json!({
            "SOUL.md": seed_file(&folder, "SOUL.md"),
            "TOOLS.md": seed_file(&folder, "TOOLS.md"),
            "HEARTBEAT.md": seed_file(&folder, "HEARTBEAT.md"),
        });
        let spec = json!({
            "role": own.take("role").or(front.take("role")).text(),
            "title": front.take("title").text(),
            "reportsTo": known.agents.find(front.take("reportsTo")),
            "capabilities": own.take("capabilities").or(front.take("description")).text(),
            "identity": {"name": front.take("name").text().filter(|shown| *shown != name)},
            "model": model,
            "instructions": body,
            "skills": front.take("skills").texts()
                .map(|keys| Vec::from_iter(keys.into_iter().filter_map(skill))),
            "workspace": {"seed": seed},
            "adapter": adapter,
            "pod": {"env": variables(own.take("inputs"), &name)},
        });
        specs.push((name, spec));
    }

    // In Cadre the org tree has one root, which is the CEO.
    let is_ceo = |spec: &Value| {
        spec["role"]
            .as_str()
            .is_some_and(|role| role.eq_ignore_ascii_case("ceo"))
    };
    let roots = || specs.iter().filter(|(_, spec)| spec["reportsTo"].is_null());
    let has_reports = |name: &String| specs.iter().any(|(_, spec)| spec["reportsTo"] == *name);
    let ceo = roots()
        .min_by_key(|(name, spec)| (!is_ceo(spec), name != "ceo", !has_reports(name)))
        .map(|(name, _)| name.clone());
    for (name, spec) in &mut specs {
        let role = spec["role"].as_str().unwrap_or("general").to_owned();
        let is_top = ceo.as_ref() == Some(name);
        if is_top != is_ceo(spec) && spec["role"].is_string() {
            report.note(format_args!(
                "Agent {name} no longer has the role {role}, since the ceo is the one root of the \
                 org tree."
            ));
        }
        let role = if is_top {
            "ceo"
        } else if is_ceo(spec) {
            "general"
        } else {
            &role
        };
        spec["role"] = role.into();
        if !is_top
            && spec["reportsTo"].is_null()
            && let Some(ceo) = &ceo
        {
            report.note(format_args!(
                "Agent {name} had no manager, and now reports to {ceo}."
            ));
            spec["reportsTo"] = json!(ceo);
        }
    }
    specs
        .into_iter()
        .map(|(name, spec)| manifest::of("Agent", &name, spec))
        .collect()
}
