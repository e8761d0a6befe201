//! The adapters for Claude Code and Codex. Each program takes its prompt on standard input, prints
//! JSON lines, calls the proxy, and keeps sessions of its own, whose ids the transcript notes.

use std::{io::Write, path::Path};

use cadre_protocol::{Failure, Model, ToolName};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::process::{ChildStdout, Command};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::{Job, program};
use crate::{
    clock::{local_time, time_note},
    envelope::Envelope,
    reply_stream::ReplyStream,
    transcript::{Transcript, Usage},
    volume::volume_failure,
};

const API_GUIDE: &str = include_str!("guide.md");
/// A run that has any of these tools gets the guide to the API.
const ISSUE_TOOLS: [ToolName; 5] = [
    ToolName::IssueList,
    ToolName::IssueGet,
    ToolName::IssueCreate,
    ToolName::IssueUpdate,
    ToolName::IssuePlan,
];
const RERUN: &str = "Your last turn was cut short. Go on from where it stopped. It was about this:";
const LINE_BYTES: usize = 64 << 20;

pub(super) struct Program {
    /// The transcript keeps the id of the program's session in a note of this kind.
    note: &'static str,
    /// This is true if the program takes standing instructions from a file. Otherwise they precede
    /// a session's first prompt.
    takes_instructions: bool,
    prepare: fn(&mut Command, &Launch),
    read: fn(&Value) -> Vec<Event>,
}

struct Launch<'a> {
    job: &'a Job<'a>,
    model: &'a Model,
    envelope: &'a Envelope,
    instructions: &'a Path,
    session: Option<&'a str>,
}

enum Event {
    Session(String),
    Said(String),
    Used { input: u64, output: u64 },
    Failed(String),
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn sum(usage: &Value, names: &[&str]) -> u64 {
    names
        .iter()
        .filter_map(|name| usage[name].as_u64())
        .fold(0, u64::saturating_add)
}

pub(super) const CLAUDE: Program = Program {
    note: "claudeSession",
    takes_instructions: true,
    prepare: prepare_claude,
    read: claude_events,
};

fn prepare_claude(command: &mut Command, launch: &Launch) {
    let Launch {
        job,
        model,
        envelope,
        instructions,
        session,
    } = launch;
    // Its other tools search through the provider, or wait for a turn that never comes here.
    let optional = [
        (ToolName::Read, "Read,Glob,Grep"),
        (ToolName::Write, "Write"),
        (ToolName::Edit, "Edit,NotebookEdit"),
        (ToolName::WebFetch, "WebFetch"),
    ];
    let allowed = optional
        .iter()
        .filter(|(ours, _)| job.run.has_tool(*ours))
        .map(|(_, its)| *its);
    let tools = Vec::from_iter(allowed.chain(["Bash,Agent,Skill"])).join(",");
    let id = &envelope.variables["CADRE_MODEL"];
    command.args([
        "--print",
        "--output-format=stream-json",
        "--verbose",
        "--dangerously-skip-permissions",
    ]);
    command
        .args([format!("--model={id}"), format!("--tools={tools}")])
        .arg("--append-system-prompt-file")
        .arg(instructions);
    command.args(session.map(|id| format!("--resume={id}")));
    command
        .env_remove("ANTHROPIC_API_KEY")
        .env("ANTHROPIC_AUTH_TOKEN", &job.run.key);
    command.env("ANTHROPIC_BASE_URL", &envelope.variables["CADRE_MODEL_URL"]);
    // The proxy calls the run's model whichever is asked for, so every request must suit that
    // one.
    command.envs(
        ["HAIKU", "SONNET", "OPUS"].map(|size| (format!("ANTHROPIC_DEFAULT_{size}_MODEL"), id)),
    );
    command.env(
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
        model.max_output_tokens.to_string(),
    );
    command.envs(
        [
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
        ]
        .map(|name| (name, "1")),
    );
    // The pod or Landlock confines it. Without this it refuses to run as root, as `cadre up`
    // may.
    command
        .env("IS_SANDBOX", "1")
        .env("CLAUDE_CODE_TMPDIR", &job.environment.tmp);
}

fn claude_events(line: &Value) -> Vec<Event> {
    match line["type"].as_str() {
        Some("system") if line["subtype"] == "init" => {
            vec![Event::Session(text(&line["session_id"]))]
        }
        Some("assistant") if line["parent_tool_use_id"].is_null() && line["error"].is_null() => {
            line["message"]["content"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|block| Event::Said(text(&block["text"])))
                .collect()
        }
        Some("result") if line["is_error"] == true => {
            vec![Event::Failed(text(
                line.get("result").unwrap_or(&line["errors"][0]),
            ))]
        }
        Some("result") => {
            let input = sum(
                &line["usage"],
                &[
                    "input_tokens",
                    "cache_read_input_tokens",
                    "cache_creation_input_tokens",
                ],
            );
            vec![Event::Used {
                input,
                output: sum(&line["usage"], &["output_tokens"]),
            }]
        }
        _ => Vec::new(),
    }
}

pub(super) const CODEX: Program = Program {
    note: "codexSession",
    takes_instructions: false,
    prepare: prepare_codex,
    read: codex_events,
};

fn prepare_codex(command: &mut Command, launch: &Launch) {
    let Launch {
        model,
        envelope,
        session,
        ..
    } = launch;
    let settings = [
        ("model_provider", json!("cadre")),
        ("model_providers.cadre.name", json!("Cadre")),
        (
            "model_providers.cadre.base_url",
            json!(envelope.variables["CADRE_MODEL_URL"]),
        ),
        ("model_providers.cadre.env_key", json!("PAPERCLIP_API_KEY")),
        ("model_providers.cadre.stream_max_retries", json!(2)),
        ("model_context_window", json!(model.context_window)),
        ("web_search", json!("disabled")),
        ("analytics.enabled", json!(false)),
        // Without this, Codex hides variables that are named like keys from its shell, which
        // needs the run's key.
        (
            "shell_environment_policy.ignore_default_excludes",
            json!(true),
        ),
    ];
    // The pod or Landlock confines it, and its own sandbox cannot start inside either.
    command.args([
        "exec",
        "--json",
        "--skip-git-repo-check",
        "--dangerously-bypass-approvals-and-sandbox",
    ]);
    command.arg(format!("--model={}", envelope.variables["CADRE_MODEL"]));
    command.args(
        settings
            .iter()
            .flat_map(|(name, value)| ["-c".into(), format!("{name}={value}")]),
    );
    command
        .args(session.iter().flat_map(|id| ["resume", id]))
        .arg("-");
}

fn codex_events(line: &Value) -> Vec<Event> {
    match line["type"].as_str() {
        Some("thread.started") => vec![Event::Session(text(&line["thread_id"]))],
        Some("item.completed") if line["item"]["type"] == "agent_message" => {
            vec![Event::Said(text(&line["item"]["text"]))]
        }
        Some("turn.failed") => vec![Event::Failed(text(&line["error"]["message"]))],
        Some("turn.completed") => {
            vec![Event::Used {
                input: sum(&line["usage"], &["input_tokens"]),
                output: sum(&line["usage"], &["output_tokens"]),
            }]
        }
        _ => Vec::new(),
    }
}

pub(super) async fn converse(
    job: &Job<'_>,
    program: &Program,
    envelope: &Envelope,
    transcript: &mut Transcript,
    reply_stream: &mut ReplyStream,
) -> Result<(), Failure> {
    let model = job
        .run
        .model
        .as_ref()
        .ok_or_else(|| Failure::permanent("ModelNotSet", "set the agent's model"))?;
    let has_issue_tools = ISSUE_TOOLS.iter().any(|tool| job.run.has_tool(*tool));
    let guide = if has_issue_tools { API_GUIDE } else { "" };
    let standing = format!("{}\n\n{guide}", job.system);
    let mut file = tempfile::NamedTempFile::new_in(&job.environment.tmp).map_err(volume_failure)?;
    file.write_all(standing.as_bytes())
        .map_err(volume_failure)?;

    let mut session = transcript.notes.get(program.note).map(text);
    loop {
        let opening = match session {
            Some(_) if job.is_rerun => RERUN,
            None if !program.takes_instructions => &standing,
            _ => "",
        };
        let mut command = program::command(job, envelope);
        (program.prepare)(
            &mut command,
            &Launch {
                job,
                model,
                envelope,
                instructions: file.path(),
                session: session.as_deref(),
            },
        );
        let mut began = false;
        let mut failure = None;
        let read = async |stdout: ChildStdout| {
            let mut lines = FramedRead::new(
                stdout,
                AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), LINE_BYTES),
            );
            while let Some(Ok(line)) = lines.next().await {
                for event in (program.read)(&serde_json::from_slice(&line).unwrap_or_default()) {
                    match event {
                        Event::Session(id) => {
                            began = true;
                            transcript
                                .note(program.note, id.into())
                                .map_err(volume_failure)?;
                        }
                        Event::Said(text) => reply_stream.paragraph(&text)?,
                        Event::Used { input, output } => {
                            reply_stream.usage = Usage { input, output }
                        }
                        Event::Failed(why) => failure = Some(why),
                    }
                }
            }
            Ok(())
        };
        let prompt = format!(
            "{opening}\n\n{}{}",
            envelope.prompt,
            time_note(&local_time(job.run))
        );
        let ended = program::run(job, command, prompt.trim_start(), read).await;
        // The program has lost that session, or `cwd` has changed.
        if !began && session.take().is_some() {
            continue;
        }
        return match failure {
            Some(why) => Err(job.failure("the agent's program failed", &why)),
            None => ended,
        };
    }
}
