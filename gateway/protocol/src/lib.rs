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
mod run;
mod setup;
pub mod surrogates;
mod tool_events;

use std::time::Duration;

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
pub use run::*;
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
