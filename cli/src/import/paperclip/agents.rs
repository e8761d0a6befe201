//! A package's agents, and their org tree.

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
};

pub(super) struct Known<'a> {
    pub(super) agents: &'a Names,
    pub(super) skills: &'a Names,
    /// Whether the Company has one for those that name none.
    pub(super) has_model: bool,
}

/// The adapter and the model.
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
    let model =
        config
            .take("model")
            .text()
            .map(|model| match maker.filter(|_| !model.contains('/')) {
                Some(maker) => providers.model(&format!("{maker}/{model}")),
                None => providers.model(&model),
            });
    let Some(ours) = ours else {
        return (Value::Null, model);
    };
    let command = config.take("command").text().map(|program| {
        [
            vec![program],
            config.take("args").texts().unwrap_or_default(),
        ]
        .concat()
    });
    let cwd = config.take("cwd").text().filter(|cwd| {
        let is_inside = !cwd.starts_with(['/', '~']) && !cwd.contains("..");
        (!is_inside).then(|| {
            config.report().left(
                &format!("{}.cwd", config.path),
                "an agent works in its own workspace; push or clone the folder there",
            )
        });
        is_inside
    });
    let timeout = config
        .take("timeoutSec")
        .count(0, 86_400)
        .filter(|seconds| *seconds > 0)
        .map(|seconds| format!("{seconds}s"));
    let spec = json!({"type": ours, "command": command, "cwd": cwd, "url": config.take("url").text(), "promptTemplate": config.take("promptTemplate").text(), "timeout": timeout});
    (spec, model)
}

fn variables(mut inputs: Setting, agent: &str) -> Option<Vec<Value>> {
    let variable = |(name, mut input): (String, Setting)| {
        ["requirement", "description", "portability"]
            .into_iter()
            .for_each(|field| input.take(field).ignore());
        if input.take("kind").text().as_deref() == Some("plain") {
            return Some(json!({"name": name, "value": input.take("default").text()?}));
        }
        input.take("default").ignore();
        // The gateway has those, and no agent gets one.
        if !BUILTINS
            .iter()
            .any(|builtin| builtin.key_variables.contains(&name))
        {
            input.report().left(
                &input.path,
                format_args!(
                    "put it in a Secret labelled cadre.dev/agent-visible=true, and name that in {agent}'s pod.env"
                ),
            );
        }
        None
    };
    Some(Vec::from_iter(
        inputs
            .take("env")
            .entries()
            .into_iter()
            .filter_map(variable),
    ))
    .filter(|all| !all.is_empty())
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
                "Some agents name no model. Import again with --model, or set the Company's agentDefaults.model.",
            );
        }
        budgets.extend(budget(
            &format!("agent-{name}"),
            json!({"agent": name}),
            own.take("budgetMonthlyCents"),
        ));
        // One that the package does not have may be a bundled one.
        let skill = |key: String| {
            key.rsplit('/')
                .next()
                .map(|slug| known.skills.get(slug).unwrap_or(slug.into()))
        };
        let beside = ["SOUL.md", "TOOLS.md", "HEARTBEAT.md"].map(|file| {
            Some(folder.join(file))
                .filter(|path| !path.is_symlink())
                .and_then(|path| read_text(&path).ok())
        });
        let spec = json!({
            "role": own.take("role").or(front.take("role")).text(),
            "title": front.take("title").text(),
            "reportsTo": known.agents.find(front.take("reportsTo")),
            "capabilities": own.take("capabilities").or(front.take("description")).text(),
            "identity": {"name": front.take("name").text().filter(|shown| *shown != name)},
            "model": model,
            "instructions": body,
            "skills": front.take("skills").texts().map(|keys| Vec::from_iter(keys.into_iter().filter_map(skill))),
            "workspace": {"seed": {"SOUL.md": beside[0], "TOOLS.md": beside[1], "HEARTBEAT.md": beside[2]}},
            "adapter": adapter,
            "pod": {"env": variables(own.take("inputs"), &name)},
        });
        specs.push((name, spec));
    }

    // A tree has one root here, and that is the CEO.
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
                "Agent {name} no longer has the role {role}, since the ceo is the one root of the org tree."
            ));
        }
        spec["role"] = if is_top {
            "ceo"
        } else if is_ceo(spec) {
            "general"
        } else {
            &role
        }
        .into();
        if let Some(ceo) = ceo
            .as_ref()
            .filter(|_| !is_top && spec["reportsTo"].is_null())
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
