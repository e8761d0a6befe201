//! This crate defines what the gateway and an agent say to each other: JSON text frames on a
//! WebSocket that the agent opens, and model calls over HTTP.
//!
//! An agent may be a release behind its gateway, so unknown fields and frames are skipped.

mod actions;
mod audience;
mod catalog;
mod chats;
pub mod codes;
mod definition;
pub mod files;
mod mcp;
mod mcp_fault;
mod network;
mod repositories;
mod requests;
mod setup;
pub mod surrogates;
mod tool_events;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

pub use actions::*;
pub use audience::{Audience, Guest};
pub use catalog::{Effect, Place, ToolGroup, ToolName};
pub use chats::*;
pub use definition::{Argument, ToolDefinition};
pub use mcp::{declares_destructive, mcp_output};
pub use mcp_fault::{MCP_FAULT_FIELD, McpFault};
pub use network::is_public;
pub use repositories::{GIT_PATH, GitRemote, Worktree, WorktreeState};
pub use requests::*;
use serde::{Deserialize, Serialize};
pub use setup::*;
pub use tool_events::{CALL_HEADER, TOOL_EVENTS, ToolEvent};
use uuid::Uuid;

/// An agent dials in here, with its projected token as the bearer. The number rises when agents
/// come to need something that earlier gateways lack, so that they wait for an upgraded replica.
pub const CONNECT_PATH: &str = "/agent/v2/connect";

/// The previous release's agents dial in here until a rolling upgrade has replaced them.
pub const PREVIOUS_CONNECT_PATH: &str = "/agent/v1/connect";

/// A gateway that has a certificate also serves its routes on this port, with TLS.
pub const TLS_PORT: u16 = 8443;
/// It serves the proxy for Connections with TLS on this one.
pub const TLS_PROXY_PORT: u16 = 8444;

/// The gateway pings this often. Either side hangs up after three silent intervals.
pub const PING_SECONDS: u64 = 10;

/// This is the longest reply. An agent ends a turn that would say more.
pub const REPLY_BYTES: usize = 1 << 20;

/// This much of a run's tool output is kept for people to watch.
pub const OUTPUT_BYTES: usize = 128 << 10;

/// This header is `false` on an error that another try will not mend. The OpenAI and Anthropic SDKs
/// obey it too.
pub const RETRY_HEADER: &str = "x-should-retry";

/// This header is on an answer whose output cap a Budget lowered.
pub const LOWERED_HEADER: &str = "cadre-cap-lowered";

/// An agent tries a failing model again for this long. Then it ends the run, and the gateway
/// suspends the message.
pub const QUICK_RETRIES: Duration = Duration::from_secs(10);
/// This is the code of a failure of another program, which may have met a Budget's refusal.
pub const ADAPTER_FAILED: &str = "AdapterFailed";

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ToAgent {
    Run(Box<Run>),
    /// The gateway has ended this run already.
    Cancel {
        run: Uuid,
    },
    /// This answers [`ToGateway::Draining`]: no further run will come.
    Drained,
    /// The run wants to finish its Issue. The agent answers with [`ToGateway::WorktreeChecked`].
    CheckWorktree {
        run: Uuid,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ToGateway {
    /// This is the next piece of the reply.
    Text {
        run: Uuid,
        text: String,
    },
    /// The reply so far is taken back, and its pieces begin again.
    Restart {
        run: Uuid,
    },
    Ended {
        run: Uuid,
        outcome: Outcome,
    },
    /// These are the next lines of what the run's tools do and print, for people to watch.
    Output {
        run: Uuid,
        text: String,
        /// This is set if a tool call starts or ends with these lines.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        event: Option<ToolEvent>,
    },
    /// The run's model is slow to answer.
    Waiting {
        run: Uuid,
    },
    Found(Findings),
    /// This answers [`ToAgent::CheckWorktree`].
    WorktreeChecked {
        run: Uuid,
        state: WorktreeState,
    },
    /// The agent is stopping. It finishes the runs that it has and wants no more.
    Draining,
    #[serde(other)]
    Unknown,
}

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

/// Sets someone's words apart, so that they cannot pass for the lines around them.
pub fn quoted(text: &str) -> String {
    let lines = text
        .trim()
        .lines()
        .flat_map(|line| line.split(['\r', '\u{85}', '\u{2028}', '\u{2029}']));
    Vec::from_iter(lines.map(|line| format!("> {line}"))).join("\n")
}

/// Sets a text apart and keeps every line as it is, since it may be a file's content. No text can
/// end its fence.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '"').map(str::len).max().unwrap_or(0);
    let fence = "\"".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}

/// This begins the last paragraph of a wake for work on an Issue, which has the moves that are open
/// to the agent.
pub const WORKERS_MOVES: &str = "When the work is finished, call issue_update with the status \
     done, and with the result as its comment.";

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

/// An outcome says how a run ended. The outbox stores it in this form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Reply(Reply),
    Failure(Failure),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reply {
    /// This is all that the agent said in the turn, which is its [`ToGateway::Text`] pieces joined.
    /// For an Issue or a heartbeat it is only the last words.
    pub text: String,
    /// This says whether a cap cut it short.
    pub truncated: bool,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Reply {
    /// Returns the text for readers who cannot be told in another way that it was cut short.
    pub fn with_warning(&self) -> String {
        const CUT_OFF: &str = "[This reply was cut off at the output limit, which is the agent's \
             maxOutputTokens or what a Budget had left.]";
        if self.truncated {
            format!("{}\n\n{CUT_OFF}", self.text)
        } else {
            self.text.clone()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// This is one CamelCase word for the kind of failure.
    pub code: String,
    /// This says what happened, and how to fix it.
    pub message: String,
    /// If this is set, another run may succeed after at least so many seconds.
    pub retry_after: Option<u32>,
}

impl Failure {
    pub fn permanent(code: &str, message: impl ToString) -> Self {
        Self {
            code: code.into(),
            message: message.to_string(),
            retry_after: None,
        }
    }

    pub fn transient(code: &str, message: impl ToString) -> Self {
        Self {
            retry_after: Some(0),
            ..Self::permanent(code, message)
        }
    }

    /// Makes the failure of an outage final.
    pub fn given_up_after(self, outage: Duration) -> Self {
        let seconds = outage.as_secs();
        let message = format!(
            "{}. Cadre gave up after {seconds} s, by the Provider's retryFor",
            self.message
        );
        Self::permanent(&self.code, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_line_break_is_quoted() {
        assert_eq!(quoted(" a\r\nb\rc\u{2028}d\n"), "> a\n> b\n> c\n> d");
    }

    #[test]
    fn a_fence_is_longer_than_any_run_of_quotes_inside_it() {
        assert_eq!(fenced("a\n"), "\"\"\"\na\n\"\"\"");
        assert_eq!(fenced("\"\"\""), "\"\"\"\"\n\"\"\"\n\"\"\"\"");
    }

    #[test]
    fn frames_of_a_later_release_are_skipped() {
        assert!(matches!(
            serde_json::from_str(r#"{"type":"steer","text":"x"}"#),
            Ok(ToAgent::Unknown)
        ));
        assert!(matches!(
            serde_json::from_str(r#"{"type":"draining","why":1}"#),
            Ok(ToGateway::Draining)
        ));
    }
}
