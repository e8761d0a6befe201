//! Resolves an agent's settings in force: its own, else the Company's defaults, else the built-in
//! values.

use std::{collections::BTreeMap, time::Duration};

use cadre_crds::{
    Adapter, AgentSettings, Amounts, BlockStreaming, Egress, Files, McpServer, Memory, PodSettings,
    Queue, Resources, Sandbox, Tools, Workspace,
};
use cadre_protocol::Effort;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{duration::duration_or, runner::Runner, tools::ToolPolicy};

const SLEEP_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// If this is `None`, the cap depends on the model.
    pub(crate) max_output_tokens: Option<u32>,
    /// `None` means the model's own default.
    pub effort: Option<Effort>,
    pub max_concurrent: u32,
    /// The manifest owns these files. `instructions` is among them, as `AGENTS.md`.
    pub files: BTreeMap<String, String>,
    pub seed: BTreeMap<String, String>,
    pub skip_bootstrap: bool,
    pub tools: ToolPolicy,
    /// `None` means all skills.
    pub skills: Option<Vec<String>>,
    pub memory: Memory,
    pub mcp_servers: Vec<McpServer>,
    pub queue: Queue,
    /// `None` means that voice notes are not transcribed.
    pub transcription: Option<Transcription>,
    /// `None` means the name and emoji of the agent's identity.
    pub mention_patterns: Option<Vec<String>>,
    pub block_streaming: BlockStreaming,
    pub verbose: bool,
    pub sandbox: Sandbox,
    pub egress: Egress,
    /// `None` means that the agent never sleeps.
    pub sleep_after: Option<Duration>,
    pub heartbeat: Option<Duration>,
    /// The heartbeat's alerts go to this Channel and to this recipient there.
    pub heartbeat_to: Option<HeartbeatChat>,
    pub adapter: Runner,
    pub storage: Volume,
    pub pod: PodSettings,
    pub setup_command: Option<String>,
}

fn effort_of(effort: cadre_crds::Effort) -> Effort {
    match effort {
        cadre_crds::Effort::None => Effort::None,
        cadre_crds::Effort::Low => Effort::Low,
        cadre_crds::Effort::Medium => Effort::Medium,
        cadre_crds::Effort::High => Effort::High,
        _ => Effort::Max,
    }
}

/// A heartbeat's alerts go to this chat.
#[derive(Clone, Debug, PartialEq)]
pub struct HeartbeatChat {
    /// This is a Channel's name or type.
    pub channel: String,
    pub to: String,
}

/// Voice notes go to this model.
#[derive(Clone, Debug, PartialEq)]
pub struct Transcription {
    pub model: String,
    pub language: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    pub size: String,
    pub class: Option<String>,
    pub retain: bool,
}

/// Holds the Agent's settings, and then the Company's.
struct Layers<'a>(Vec<&'a AgentSettings>);

impl<'a> Layers<'a> {
    fn of(own: &'a AgentSettings, defaults: Option<&'a AgentSettings>) -> Self {
        Self([own].into_iter().chain(defaults).collect())
    }

    fn first<T>(&self, field: impl Fn(&'a AgentSettings) -> Option<T>) -> Option<T> {
        self.0.iter().find_map(|layer| field(layer))
    }

    /// Merges one field of all layers. Objects are merged, and any other value replaces the one
    /// below it.
    fn merged<T: Default + Serialize + DeserializeOwned>(
        &self,
        field: fn(&AgentSettings) -> &Option<T>,
    ) -> T {
        let layers = self
            .0
            .iter()
            .rev()
            .filter_map(|layer| field(layer).as_ref())
            .map(|part| json!(part));
        layers
            .reduce(overlay)
            .and_then(|merged| serde_json::from_value(merged).ok())
            .unwrap_or_default()
    }

    fn tools(&self) -> Tools {
        let mut tools = self.merged(|s| &s.tools);
        let of_all_layers = |list: fn(&Tools) -> &Option<Vec<String>>| {
            let lists = self
                .0
                .iter()
                .filter_map(|s| list(s.tools.as_ref()?).clone());
            Some(lists.flatten().collect())
        };
        tools.deny = of_all_layers(|tools| &tools.deny);
        tools.ask = of_all_layers(|tools| &tools.ask);
        // One service's key must never go to another's address.
        if let Some(web) = &mut tools.web {
            web.search = self.first(|s| s.tools.as_ref()?.web.as_ref()?.search.clone());
        }
        tools
    }

    fn adapter(&self) -> Runner {
        let kind = self
            .first(|s| s.adapter.as_ref()?.type_)
            .unwrap_or_default();
        // One program's command makes no sense for another.
        let alike = |adapter: &&Adapter| adapter.type_.is_none_or(|other| other == kind);
        Runner::of(
            kind,
            &Vec::from_iter(
                self.0
                    .iter()
                    .filter_map(|s| s.adapter.as_ref())
                    .filter(alike),
            ),
        )
    }

    fn transcription(&self) -> Option<Transcription> {
        let merged = self.merged(|s| &s.transcription);
        if merged.enabled == Some(false) {
            return None;
        }
        Some(Transcription {
            model: merged.model?,
            language: merged.language,
        })
    }

    fn heartbeat(&self) -> Option<Duration> {
        let every = self.first(|s| s.heartbeat.as_ref()?.every.as_deref())?;
        humantime::parse_duration(every).ok()
    }

    fn pod(&self) -> PodSettings {
        let amounts = |pick: fn(&Resources) -> &Option<Amounts>| {
            let layers = self
                .0
                .iter()
                .rev()
                .filter_map(|s| pick(s.pod.as_ref()?.resources.as_ref()?).clone());
            layers.reduce(|under, over| Amounts(under.0.into_iter().chain(over.0).collect()))
        };
        let mut pod = PodSettings::default();
        let mut resources = Resources::default();
        resources.requests = amounts(|r| &r.requests);
        resources.limits = amounts(|r| &r.limits);
        pod.resources = Some(resources);
        pod.image = self.first(|s| s.pod.as_ref()?.image.clone());
        pod.image_pull_secrets = self.first(|s| s.pod.as_ref()?.image_pull_secrets.clone());
        pod.runtime_class_name = self.first(|s| s.pod.as_ref()?.runtime_class_name.clone());
        pod.env = self.first(|s| s.pod.as_ref()?.env.clone());
        pod
    }
}

fn overlay(mut under: Value, over: Value) -> Value {
    match over {
        Value::Object(fields) if under.is_object() => {
            for (name, value) in fields {
                under[&name] = overlay(under[&name].take(), value);
            }
            under
        }
        over => over,
    }
}

impl Settings {
    /// Returns a warning if the tool policy has entries that name nothing. A misspelt `deny` denies
    /// nothing.
    pub fn unknown_tools(&self) -> Option<String> {
        let servers = Vec::from_iter(self.mcp_servers.iter().map(|server| server.name.as_str()));
        let unknown = self.tools.unknown_entries(&servers);
        if unknown.is_empty() {
            return None;
        }
        let listed = format!("{:.500}", unknown.join(", "));
        Some(format!(
            "these name no tool, so they have no effect: {listed}; check their spelling"
        ))
    }

    /// Resolves this one setting, which the scheduler needs for each Issue.
    pub(crate) fn resolve_heartbeat(
        own: &AgentSettings,
        defaults: Option<&AgentSettings>,
    ) -> Option<Duration> {
        Layers::of(own, defaults).heartbeat()
    }

    pub(crate) fn resolve(own: &AgentSettings, defaults: Option<&AgentSettings>) -> Self {
        let layers = Layers::of(own, defaults);
        let mut files = BTreeMap::new();
        let mut seed = BTreeMap::new();
        for layer in layers.0.iter().rev() {
            let part = |pick: fn(&Workspace) -> &Option<Files>| {
                layer
                    .workspace
                    .as_ref()
                    .and_then(|w| pick(w).clone())
                    .unwrap_or_default()
                    .0
            };
            files.extend(part(|w| &w.files));
            if let Some(text) = &layer.instructions {
                files.insert("AGENTS.md".into(), text.clone());
            }
            seed.extend(part(|w| &w.seed));
        }
        Self {
            max_output_tokens: layers.first(|s| s.max_output_tokens).map(i32::unsigned_abs),
            effort: layers.first(|s| s.effort).map(effort_of),
            max_concurrent: layers
                .first(|s| s.max_concurrent)
                .map_or(4, i32::unsigned_abs),
            files,
            seed,
            skip_bootstrap: layers
                .first(|s| s.workspace.as_ref()?.skip_bootstrap)
                .unwrap_or(false),
            tools: ToolPolicy {
                spec: layers.tools(),
                network: layers.first(|s| s.egress) != Some(Egress::None),
            },
            skills: layers.first(|s| s.skills.clone()),
            memory: layers.merged(|s| &s.memory),
            mcp_servers: layers.first(|s| s.mcp_servers.clone()).unwrap_or_default(),
            queue: layers.merged(|s| &s.queue),
            transcription: layers.transcription(),
            mention_patterns: layers.first(|s| s.group_chat.as_ref()?.mention_patterns.clone()),
            block_streaming: layers.merged(|s| &s.block_streaming),
            verbose: layers.first(|s| s.verbose).unwrap_or(false),
            sandbox: layers.merged(|s| &s.sandbox),
            egress: layers.first(|s| s.egress).unwrap_or_default(),
            sleep_after: match layers.first(|s| s.sleep_after.as_deref()) {
                Some("never") => None,
                text => Some(duration_or(text, SLEEP_AFTER)),
            },
            heartbeat: layers.heartbeat(),
            heartbeat_to: layers.first(|s| {
                s.heartbeat.clone().and_then(|beat| {
                    Some(HeartbeatChat {
                        channel: beat.target?,
                        to: beat.to?,
                    })
                })
            }),
            adapter: layers.adapter(),
            pod: layers.pod(),
            setup_command: layers
                .first(|s| s.sandbox.as_ref()?.setup_command.clone())
                .filter(|text| !text.trim().is_empty()),
            storage: Volume {
                size: layers
                    .first(|s| s.storage.as_ref()?.size.clone())
                    .unwrap_or_else(|| "1Gi".into()),
                class: layers.first(|s| s.storage.as_ref()?.storage_class_name.clone()),
                retain: layers.first(|s| s.storage.as_ref()?.retain).unwrap_or(true),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse;

    fn resolve(own: Value, defaults: Value) -> Settings {
        Settings::resolve(&parse(own), Some(&parse(defaults)))
    }

    #[test]
    fn objects_merge_lists_replace_and_deny_accumulates() {
        let settings = resolve(
            json!({"storage": {"size": "5Gi"}, "tools": {"allow": [], "deny": ["exec"]},
                   "workspace": {"files": {"SOUL.md": "mine"}}}),
            json!({"maxConcurrent": 7, "storage": {"size": "2Gi", "retain": false},
                   "tools": {"allow": ["read"], "deny": ["write"]},
                   "workspace": {"files": {"SOUL.md": "ours", "USER.md": "Sam"}}}),
        );
        assert_eq!(settings.max_concurrent, 7);
        assert_eq!(
            settings.storage,
            Volume {
                size: "5Gi".into(),
                class: None,
                retain: false
            }
        );
        assert!(settings.tools.spec.allow.unwrap().is_empty());
        assert_eq!(settings.tools.spec.deny.unwrap(), ["exec", "write"]);
        assert_eq!(
            (&*settings.files["SOUL.md"], &*settings.files["USER.md"]),
            ("mine", "Sam")
        );
    }

    #[test]
    fn an_agents_own_file_beats_the_companys_instructions() {
        let own = json!({"workspace": {"files": {"AGENTS.md": "mine"}}});
        assert_eq!(
            resolve(own, json!({"instructions": "ours"})).files["AGENTS.md"],
            "mine"
        );
    }

    #[test]
    fn an_adapter_inherits_only_from_one_of_its_own_type() {
        let adapter = |own: Value| {
            let defaults =
                json!({"adapter": {"type": "process", "command": ["work"], "timeout": "99h"}});
            let adapter = resolve(json!({"adapter": own}), defaults).adapter;
            (adapter.command, adapter.timeout.as_secs() / 3600)
        };
        assert_eq!(adapter(json!({"cwd": "repo"})), (vec!["work".into()], 24));
        assert_eq!(
            adapter(json!({"type": "claude"})),
            (vec!["claude".into()], 1)
        );
    }

    #[test]
    fn sleep_after_reads_every_spelling() {
        let seconds = |text: Value| {
            resolve(json!({"sleepAfter": text}), json!({}))
                .sleep_after
                .map(|d| d.as_secs())
        };
        assert_eq!(seconds(json!(null)), Some(300));
        assert_eq!(seconds(json!("never")), None);
        assert_eq!(seconds(json!("0s")), Some(0));
        assert_eq!(seconds(json!("1d1h30m5s")), Some(91_805));
    }

    #[test]
    fn pod_resources_merge_by_name_and_env_replaces() {
        let own = json!({"pod": {"resources": {"limits": {"cpu": 2}}, "env": []}});
        let defaults = json!({"pod": {"image": "a", "resources": {"limits": {"cpu": 1, "memory": "1Gi"}}, "env": [{"name": "A"}]}});
        let pod = Settings::resolve(&parse(own), Some(&parse(defaults))).pod;
        assert_eq!(
            json!(pod),
            json!({"image": "a", "resources": {"limits": {"cpu": 2, "memory": "1Gi"}}, "env": []})
        );
    }
}
