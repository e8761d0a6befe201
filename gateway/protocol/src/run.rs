//! What the gateway tells an agent about a run.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    Address, Command, Connection, Effort, File, Follower, GitRemote, Guest, Proxy, Relay, Setup,
    ToolDefinition, ToolName, Worktree, files, quoted,
};

/// A run is one try at answering one message, with all the settings that it needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub id: Uuid,
    /// This is the same on every try, so that a rerun can pick up from the transcript.
    pub message_id: Uuid,
    pub session_id: Uuid,
    pub session_key: String,
    pub input: Input,
    /// This is `None` if the run is for an owner.
    pub guest: Option<Guest>,
    pub followers: Vec<Follower>,
    pub setup: Setup,
    pub persona: Persona,
    /// This is the Agent's name.
    pub agent: String,
    /// This key opens the company API and the proxy for this run alone, and only while it lasts.
    pub key: String,
    /// This is `None` for the built-in tool loop.
    pub adapter: Option<Adapter>,
    /// This is the company's id in the API.
    pub company: String,
    /// This is the Issue that the run is for.
    pub issue: Option<String>,
    #[serde(default)]
    pub issue_files: files::IssueFiles,
    /// A run with an adapter may have no model.
    pub model: Option<Model>,
    pub fallbacks: Vec<Model>,
    /// This names a Budget over this run that is nearly spent.
    pub low_budget: Option<String>,
    /// This says whether the message was suspended for an outage of its model, which may not be
    /// over.
    pub follows_outage: bool,
    /// This says whether the message has had no earlier run.
    #[serde(default)]
    pub is_first_try: bool,
    /// The run may read these repositories. They include that of its worktree.
    #[serde(default)]
    pub repositories: Vec<GitRemote>,
    #[serde(default)]
    pub worktree: Option<Worktree>,
    /// The run may use these outside services.
    #[serde(default)]
    pub connections: Vec<Connection>,
    /// Only a run that has a Connection or a browser gets this.
    #[serde(default)]
    pub proxy: Option<Proxy>,
    pub workspace: Workspace,
    /// These are the names of the run's built-in tools, in the order in which to offer them.
    pub tools: Vec<String>,
    /// The gateway defines those of the tools that it carries out. The key is a tool's name.
    pub gateway_tools: BTreeMap<String, ToolDefinition>,
    /// This says whether tools may open network connections.
    pub network: bool,
}

impl Run {
    pub fn has_tool(&self, tool: ToolName) -> bool {
        self.tools.iter().any(|name| *name == tool)
    }

    pub fn sees_pictures(&self) -> bool {
        self.model.as_ref().is_some_and(|model| model.images)
    }
}

/// This is what a sender said. The inbox stores it in this form, so its fields are only ever added
/// to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Input {
    pub text: String,
    pub images: Vec<Image>,
    /// These are the sender's own system messages.
    pub instructions: Vec<String>,
    /// These are earlier turns that the sender brought along. They open a session that has none.
    pub history: Vec<Utterance>,
    /// This is true if the audience is below the owner's. Only a row that has no audience is
    /// judged by it, and only the previous release's agents read it.
    pub shared_audience: bool,
    pub max_output_tokens: Option<u32>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub stop: Vec<String>,
    /// This says why Cadre itself sent this.
    pub wake: Option<Wake>,
    pub command: Option<Command>,
    /// These are the beginnings of earlier messages that a full queue dropped.
    pub dropped: Vec<String>,
    /// These three are what the sender's directives ask for.
    pub verbose: Option<bool>,
    pub effort: Option<Effort>,
    pub elevated: bool,
    /// This says whether later messages join this one's run, rather than only its start.
    pub steer: bool,
    /// The message is a timer's call to follow `HEARTBEAT.md`.
    pub heartbeat: bool,
    pub subagent: bool,
    pub relay: Option<Relay>,
    /// This many agents' messages led to this one.
    pub hops: u32,
    /// These agents passed the work on, so the run has no right that one of them lacks.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub delegators: BTreeSet<String>,
    pub timeout_seconds: Option<u32>,
    /// This is the chat whose people the message is from or for. The reply goes there, unless it is
    /// relayed.
    pub address: Option<Address>,
    pub files: Vec<File>,
    /// This is what its chat was sent unprompted since the last turn, oldest first.
    pub sent_meanwhile: Vec<String>,
    /// These are the reports and jobs that got no turn because their allowance was used up, oldest
    /// first.
    pub unread: Vec<String>,
}

impl Input {
    /// Returns the text and the names of the files.
    pub fn shown(&self) -> String {
        let mut lines = Vec::new();
        if !self.text.is_empty() {
            lines.push(self.text.clone());
        }
        for file in &self.files {
            lines.push(format!("📎 {}", file.name));
        }
        lines.join("\n")
    }

    /// Returns the text, after what the model must know to understand it.
    pub fn in_context(&self) -> String {
        let mut text = String::new();
        for start in &self.dropped {
            text += &format!("[A full queue dropped an earlier message, which began: {start}]\n");
        }
        for sent in &self.sent_meanwhile {
            text += &format!(
                "[Since your last turn, this chat was sent this in your name:]\n{}\n\n",
                quoted(&format!("{sent:.4000}"))
            );
        }
        for unread in &self.unread {
            text += &format!(
                "[This came while your work was stopped:]\n{}\n\n",
                quoted(unread)
            );
        }
        text + &self.text
    }

    pub fn is_transfer(&self) -> bool {
        self.command.as_ref().is_some_and(Command::is_transfer)
    }
}

/// This tells a program what woke its agent. The ids are those of the company API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Wake {
    pub reasons: Vec<String>,
    pub comment_id: Option<Uuid>,
    pub approval_id: Option<String>,
    pub approval_status: Option<String>,
    pub linked_issue_ids: Vec<String>,
    /// This has the Issue and its latest comments, in short.
    pub payload: serde_json::Value,
}

/// An adapter is another program, which does the run's work.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Adapter {
    pub kind: AdapterKind,
    pub command: Vec<String>,
    pub cwd: Option<String>,
    pub prompt_template: Option<String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AdapterKind {
    Process,
    Http,
    Claude,
    Codex,
    Acp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Utterance {
    pub by_agent: bool,
    pub text: String,
    #[serde(default)]
    pub images: Vec<Image>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub mime_type: String,
    /// The data is in base64.
    pub data: String,
}

/// A persona says who the agent is, for its prompt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Persona {
    pub name: String,
    pub emoji: Option<String>,
    /// This is the agent's title, or else its role.
    pub position: Option<String>,
    pub capabilities: Option<String>,
    pub company: Option<String>,
    pub manager: Option<String>,
    /// These are the agent's direct reports.
    pub reports: Vec<Colleague>,
    /// These are the names of the people for whom the agent may file an Issue.
    pub people: Vec<String>,
    /// The agent is the one to ask the board for a strategy's approval.
    pub proposes_strategy: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Colleague {
    /// This is the Agent's name.
    pub name: String,
    pub position: Option<String>,
    pub capabilities: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    pub api: Api,
    /// This is the path on the gateway that stands for the provider's host. It holds the run's id
    /// and fence.
    pub path: String,
    /// This has the form `provider/model`.
    pub reference: String,
    pub context_window: u32,
    pub max_output_tokens: u32,
    pub tools: bool,
    pub images: bool,
    pub streaming: bool,
    /// This says whether the provider caches only what is marked for it.
    pub cache_marks: bool,
    /// An outage of the model's provider is waited out for this long.
    pub retry_seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    OpenaiCompletions,
    OpenaiResponses,
    AnthropicMessages,
    GoogleGenerativeAi,
}

/// Each map has the contents of files by their relative paths.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workspace {
    /// The manifest owns these files.
    pub files: BTreeMap<String, String>,
    /// These files are written once.
    pub seed: BTreeMap<String, String>,
}
