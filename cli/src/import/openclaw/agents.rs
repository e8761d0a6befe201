//! The agents: their names, and how OpenClaw's layers of settings become Cadre's.

use std::{collections::BTreeSet, path::Path};

use cadre_rules::routing::normal_account;
use serde_json::{Value, json};

use super::{policy::Policy, settings, skills::Skills, state::AgentFiles};
use crate::{
    import::{models::Providers, report::Report, setting::Setting},
    manifest::{self, prune},
    values::{items, non_empty},
};

struct Member {
    /// The id is in OpenClaw's normal form.
    id: String,
    name: String,
    /// This is None for an agent that only a binding names.
    settings: Option<Setting>,
}

pub(super) struct Roster {
    members: Vec<Member>,
    /// This is the default agent's name.
    pub(super) default: String,
}

fn normal_id(id: &str) -> String {
    let normal = normal_account(Some(id));
    // An id with nothing usable in it becomes `default` for an account, but `main` for an agent.
    if normal == "default" && !id.trim().eq_ignore_ascii_case("default") {
        return "main".into();
    }
    normal
}

impl Roster {
    /// If the file lists no agents, any id that a binding names is an agent.
    pub(super) fn read(mut agents: Setting, bindings: &[Setting]) -> Self {
        let mut listed = Vec::new();
        for mut agent in agents.take("list").items() {
            listed.push((agent.take("id").text().unwrap_or_default(), agent));
        }
        listed.extend(agents.take("entries").entries());
        let mut members = Vec::<Member>::new();
        let mut default_index = None;
        let report = agents.report().clone();
        let mut spellings = Vec::new();
        for (spelling, mut agent) in listed {
            agent.take("id").ignore();
            if spellings.contains(&spelling) {
                agent.leave(
                    "an earlier agent has this id, and OpenClaw used that one; give it another",
                );
                continue;
            }
            if agent.take("default").flag() == Some(true) && default_index.is_none() {
                default_index = Some(members.len());
            }
            // If two ids have one normal form, the later keeps its spelling, so that both stay
            // agents.
            let mut id = normal_id(&spelling);
            if members.iter().any(|member| member.id == id) {
                id = spelling.clone();
            }
            members.push(Member {
                id,
                name: String::new(),
                settings: Some(agent),
            });
            spellings.push(spelling);
        }
        if members.is_empty() {
            let named = BTreeSet::from_iter(
                bindings
                    .iter()
                    .filter_map(|binding| binding.peek("agentId").as_str())
                    .map(normal_id),
            );
            spellings = vec!["main".into()];
            spellings.extend(named.into_iter().filter(|id| id != "main"));
            members.extend(spellings.iter().map(|id| Member {
                id: id.clone(),
                name: String::new(),
                settings: None,
            }));
        }
        let ids = Vec::from_iter(members.iter().map(|member| member.id.clone()));
        let names = manifest::labels(&ids, "agent", 40);
        for ((member, name), spelling) in members.iter_mut().zip(names).zip(spellings) {
            if name != spelling {
                report.note(format_args!(
                    "Agent {spelling:?} is named {name}, since a name is a DNS label."
                ));
            }
            member.name = name;
        }
        Self {
            default: members[default_index.unwrap_or(0)].name.clone(),
            members,
        }
    }

    pub(super) fn name_of(&self, id: &str) -> Option<&str> {
        let find = |id: &str| self.members.iter().find(|member| member.id == id);
        find(id)
            .or_else(|| find(&normal_id(id)))
            .map(|member| &*member.name)
    }

    /// Returns the names of the agents whose ids match a pattern with `*`.
    pub(super) fn matching(&self, pattern: &str) -> Vec<String> {
        let pattern = wildmatch::WildMatch::new_case_insensitive(pattern.trim());
        self.members
            .iter()
            .filter(|member| pattern.matches(&member.id))
            .map(|member| member.name.clone())
            .collect()
    }

    pub(super) fn agent_files(
        &mut self,
        defaults: &mut Setting,
        state: &Path,
        extra_skills: &Skills,
    ) -> Vec<AgentFiles> {
        let default_workspace = defaults.take("workspace").text();
        let locate = |member: &mut Member| {
            let own = member
                .settings
                .as_mut()
                .and_then(|settings| settings.take("workspace").text());
            let workspace = if member.name == self.default {
                own.or(default_workspace.clone())
                    .unwrap_or("workspace".into())
            } else {
                own.unwrap_or(format!("workspace-{}", member.id))
            };
            AgentFiles::new(&member.id, &member.name, &workspace, state, extra_skills)
        };
        self.members.iter_mut().map(locate).collect()
    }

    /// Returns the Agents. A setting that Cadre would inherit differently moves out of `defaults`
    /// and into each of them.
    pub(super) fn manifests(
        mut self,
        defaults: &mut Value,
        global_policy: &Policy,
        providers: &mut Providers,
        report: &Report,
    ) -> Vec<Value> {
        let read = |member: &mut Member| {
            let Some(mut own) = member.settings.take() else {
                return json!({});
            };
            let mut identity = own.take("identity");
            let mut tools = own.take("tools");
            let policy = Policy::read(&mut tools);
            let shown = own.take("name").text();
            let mut spec = settings::read(&mut own, tools, providers);
            policy.write(global_policy, &mut spec["tools"]);
            spec["identity"] = json!({
                "name": identity.take("name").text().or(shown.clone()),
                "emoji": identity.take("emoji").text(),
            });
            spec["title"] = shown
                .filter(|shown| spec["identity"]["name"] != *shown)
                .into();
            spec
        };
        let mut specs = Vec::from_iter(self.members.iter_mut().map(read));
        let has_own = |spec: &Value| !prune(spec["heartbeat"].clone()).is_null();
        let any_has_own = specs.iter().any(has_own);
        let shared = defaults["memory"]["collections"].take();
        for (spec, Member { name, .. }) in specs.iter_mut().zip(&self.members) {
            // In OpenClaw, once any agent has a heartbeat of its own, only such agents have one.
            if any_has_own && !has_own(spec) && !defaults["heartbeat"]["every"].is_null() {
                spec["heartbeat"] = json!({"every": "never"});
            }
            spec["memory"]["collections"] =
                self.collections(name, [&shared, &spec["memory"]["collections"]], report);
            if spec["model"].is_null() && defaults["model"].is_null() {
                report.note(
                    "Some agents name no model. Import again with --model, or set the Company's \
                     agentDefaults.model.",
                );
            }
        }
        for (index, Member { name, .. }) in self.members.iter().enumerate() {
            let reads = |spec: &Value| {
                items(&spec["memory"]["collections"]).any(|one| one["agent"] == *name)
            };
            let readers = Vec::from_iter(
                self.members
                    .iter()
                    .zip(&specs)
                    .filter(|(reader, spec)| reader.name != *name && reads(spec))
                    .map(|(reader, _)| &reader.name),
            );
            specs[index]["memory"]["shareWith"] = json!(non_empty(readers));
        }
        self.members
            .iter()
            .zip(specs)
            .map(|(member, spec)| manifest::of("Agent", &member.name, spec))
            .collect()
    }

    /// OpenClaw adds an agent's collections to the default ones. In Cadre one list replaces the
    /// other.
    fn collections(&self, agent: &str, lists: [&Value; 2], report: &Report) -> Value {
        let mut all: Vec<_> = lists.into_iter().flat_map(items).cloned().collect();
        all.retain_mut(|collection| {
            let Some(id) = collection["agent"].as_str().map(str::to_owned) else {
                return true;
            };
            collection["agent"] = self.name_of(&id).into();
            if collection["agent"].is_null() {
                report.note(format_args!(
                    "Agent {agent} no longer searches the conversations of {id}, which is not in \
                     the list."
                ));
            }
            !collection["agent"].is_null()
        });
        let names = Vec::from_iter(
            all.iter()
                .map(|collection| collection["name"].as_str().unwrap_or_default().to_owned()),
        );
        let names = manifest::labels(&names, "collection", 40);
        for (collection, name) in all.iter_mut().zip(names) {
            collection["name"] = name.into();
        }
        non_empty(all).into()
    }
}
