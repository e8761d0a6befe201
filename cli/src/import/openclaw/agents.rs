//! The agents: their names, and how OpenClaw's layers of settings become Cadre's.

use std::{collections::BTreeSet, path::Path};

use cadre_rules::{routing::normal_account, tools::in_both};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{settings, state::Resident};
use crate::{
    import::{models::Providers, report::Report, setting::Setting},
    manifest::{self, given},
};

struct Member {
    /// In OpenClaw's normal form.
    id: String,
    name: String,
    /// `None` for one that only a binding names.
    settings: Option<Setting>,
}

pub(super) struct Roster {
    members: Vec<Member>,
    /// The default agent's name.
    pub(super) default: String,
}

fn normal(id: &str) -> String {
    Some(normal_account(Some(id)))
        .filter(|normal| normal != "default" || id.trim().eq_ignore_ascii_case("default"))
        .unwrap_or("main".into())
}

impl Roster {
    /// With no list, any id that a binding names is an agent.
    pub(super) fn read(mut agents: Setting, bindings: &[Setting]) -> Self {
        let listed = agents
            .take("list")
            .items()
            .into_iter()
            .map(|mut agent| (agent.take("id").text().unwrap_or_default(), agent));
        let mut members = Vec::<Member>::new();
        let mut flagged = None;
        let report = agents.report().clone();
        let mut spellings = Vec::new();
        for (spelt, mut agent) in Vec::from_iter(listed)
            .into_iter()
            .chain(agents.take("entries").entries())
        {
            agent.take("id").ignore();
            if spellings.contains(&spelt) {
                agent.leave(
                    "an earlier agent has this id, and OpenClaw used that one; give it another",
                );
                continue;
            }
            flagged =
                flagged.or((agent.take("default").flag() == Some(true)).then_some(members.len()));
            // Where two ids have one normal form, the later keeps its own, so that each stays an agent.
            let id = Some(normal(&spelt))
                .filter(|id| members.iter().all(|member| member.id != *id))
                .unwrap_or(spelt.clone());
            members.push(Member {
                id,
                name: String::new(),
                settings: Some(agent),
            });
            spellings.push(spelt);
        }
        if members.is_empty() {
            let named = BTreeSet::from_iter(
                bindings
                    .iter()
                    .filter_map(|binding| binding.peek("agentId").as_str())
                    .map(normal),
            );
            spellings = Vec::from_iter(
                ["main".into()]
                    .into_iter()
                    .chain(named.into_iter().filter(|id| id != "main")),
            );
            members.extend(spellings.iter().map(|id| Member {
                id: id.clone(),
                name: String::new(),
                settings: None,
            }));
        }
        let ids = Vec::from_iter(members.iter().map(|member| member.id.clone()));
        for ((member, name), spelt) in members
            .iter_mut()
            .zip(manifest::labels(&ids, "agent", 40))
            .zip(spellings)
        {
            if name != spelt {
                report.note(format_args!(
                    "Agent {spelt:?} is named {name}, since a name is a DNS label."
                ));
            }
            member.name = name;
        }
        Self {
            default: members[flagged.unwrap_or(0)].name.clone(),
            members,
        }
    }

    pub(super) fn name_of(&self, id: &str) -> Option<&str> {
        let find = |id: &str| self.members.iter().find(|member| member.id == id);
        find(id)
            .or_else(|| find(&normal(id)))
            .map(|member| &*member.name)
    }

    /// The names of those whose ids fit a pattern with `*`.
    pub(super) fn matching(&self, pattern: &str) -> Vec<String> {
        let pattern = wildmatch::WildMatch::new_case_insensitive(pattern.trim());
        self.members
            .iter()
            .filter(|member| pattern.matches(&member.id))
            .map(|member| member.name.clone())
            .collect()
    }

    pub(super) fn residents(&mut self, defaults: &mut Setting, state: &Path) -> Vec<Resident> {
        let usual = defaults.take("workspace").text();
        let resident = |member: &mut Member| {
            let own = member
                .settings
                .as_mut()
                .and_then(|settings| settings.take("workspace").text());
            let is_default = member.name == self.default;
            let folder = if is_default {
                "workspace".into()
            } else {
                format!("workspace-{}", member.id)
            };
            Resident::new(
                &member.id,
                &member.name,
                own.or(usual.clone().filter(|_| is_default)),
                &folder,
                state,
            )
        };
        self.members.iter_mut().map(resident).collect()
    }

    /// What cannot be inherited as it was moves from `defaults` to the agents.
    pub(super) fn manifests(
        mut self,
        defaults: &mut Value,
        providers: &mut Providers,
        report: &Report,
    ) -> Vec<Value> {
        let read = |member: &mut Member| {
            let Some(mut own) = member.settings.take() else {
                return json!({});
            };
            let mut identity = own.take("identity");
            let tools = own.take("tools");
            let shown = own.take("name").text();
            let mut spec = settings::read(&mut own, tools, providers);
            spec["identity"] = json!({"name": identity.take("name").text().or(shown.clone()), "emoji": identity.take("emoji").text()});
            spec["title"] = shown
                .filter(|shown| spec["identity"]["name"] != *shown)
                .into();
            spec
        };
        let mut specs = Vec::from_iter(self.members.iter_mut().map(read));
        let has_own = |spec: &Value| !given(spec["heartbeat"].clone()).is_null();
        let some_beat = specs.iter().any(has_own);
        let shared = defaults["memory"]["collections"].take();
        for (spec, Member { name, .. }) in specs.iter_mut().zip(&self.members) {
            narrow(&mut spec["tools"], &defaults["tools"]);
            // Once any agent has a heartbeat of its own, only those do.
            if some_beat && !has_own(spec) && !defaults["heartbeat"]["every"].is_null() {
                spec["heartbeat"] = json!({"every": "never"});
            }
            spec["memory"]["collections"] =
                self.collections(name, [&shared, &spec["memory"]["collections"]], report);
            if spec["model"].is_null() && defaults["model"].is_null() {
                report.note(
                    "Some agents name no model. Import again with --model, or set the Company's agentDefaults.model.",
                );
            }
        }
        for (place, Member { name, .. }) in self.members.iter().enumerate() {
            let reads = |spec: &Value| {
                spec["memory"]["collections"]
                    .as_array()
                    .is_some_and(|all| all.iter().any(|one| one["agent"] == *name))
            };
            let readers = Vec::from_iter(
                self.members
                    .iter()
                    .zip(&specs)
                    .filter(|(reader, spec)| reader.name != *name && reads(spec))
                    .map(|(reader, _)| &reader.name),
            );
            specs[place]["memory"]["shareWith"] =
                json!(Some(readers).filter(|readers| !readers.is_empty()));
        }
        self.members
            .iter()
            .zip(specs)
            .map(|(member, spec)| manifest::of("Agent", &member.name, spec))
            .collect()
    }

    /// OpenClaw adds an agent's to the defaults', where Cadre's lists replace each other.
    fn collections(&self, agent: &str, lists: [&Value; 2], report: &Report) -> Value {
        let mut all = Vec::from_iter(
            lists
                .into_iter()
                .filter_map(Value::as_array)
                .flatten()
                .cloned(),
        );
        all.retain_mut(|collection| {
            let Some(id) = collection["agent"].as_str().map(str::to_owned) else { return true };
            collection["agent"] = self.name_of(&id).into();
            if collection["agent"].is_null() {
                report.note(format_args!(
                    "Agent {agent} no longer searches the conversations of {id}, which is not in the list."
                ));
            }
            !collection["agent"].is_null()
        });
        let names = Vec::from_iter(
            all.iter()
                .map(|collection| collection["name"].as_str().unwrap_or_default().to_owned()),
        );
        all.iter_mut()
            .zip(manifest::labels(&names, "collection", 40))
            .for_each(|(collection, name)| collection["name"] = name.into());
        Some(all).filter(|all| !all.is_empty()).into()
    }
}

/// In OpenClaw a tool must pass both allowlists. In Cadre the agent's would replace the other.
fn narrow(own: &mut Value, global: &Value) {
    let (Ok(one), Ok(other)) = (
        Vec::<String>::deserialize(&own["allow"]),
        Vec::<String>::deserialize(&global["allow"]),
    ) else {
        return;
    };
    match in_both(&one, &other) {
        none if none.is_empty() => own["deny"] = json!(["*"]),
        both => own["allow"] = json!(both),
    }
}
