//! What is in OpenClaw's state folder: workspaces and transcripts.

use std::{
    collections::HashMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use chrono::DateTime;
use reqwest::Method;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::{
    connect::Company,
    files::read_text,
    import::report::Report,
    output::harmless,
    workspace::{Direction, Part, copy},
};

/// An agent, and where its files are.
pub(in crate::import) struct Resident {
    id: String,
    name: String,
    workspace: PathBuf,
    sessions: PathBuf,
}

impl Resident {
    /// The state folder may be a copy from another machine, so paths within it are looked for there.
    pub(super) fn new(
        id: &str,
        name: &str,
        workspace: Option<String>,
        usual: &str,
        state: &Path,
    ) -> Self {
        let place = |path: String| match (
            path.split_once(".openclaw/"),
            path.strip_prefix("~/").zip(dirs::home_dir()),
        ) {
            (Some((_, within)), _) => state.join(within),
            (_, Some((rest, home))) => home.join(rest),
            _ => state.join(&path),
        };
        let sessions = state
            .join("agents")
            .join(id.replace('/', "-"))
            .join("sessions");
        Self {
            id: id.into(),
            name: name.into(),
            workspace: place(workspace.unwrap_or(usual.into())),
            sessions,
        }
    }
}

/// Says what is there besides the configuration.
pub(super) fn survey(state: &Path, residents: &[Resident], report: &Report) {
    report.note(
        "Workspaces and conversations are not in the manifests. Once those are applied, run this again with --push.",
    );
    let has = |folder: &Path, end: &str| {
        folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .any(|file| file.file_name().to_string_lossy().ends_with(end))
    };
    if state.join("cron/jobs.json").exists() {
        report.left(
            "cron/jobs.json",
            "write each job as a Routine, or ask the agent to add it again",
        );
    }
    if has(&state.join("credentials"), "allowFrom.json") {
        report.left(
            "credentials/*-allowFrom.json",
            "those who were paired must pair again, or be added to allowFrom",
        );
    }
    if residents.iter().any(|resident| {
        [
            &resident.sessions,
            &resident.sessions.with_file_name("agent"),
        ]
        .iter()
        .any(|folder| has(folder, ".sqlite"))
    }) {
        report.left(
            "agents/*/*.sqlite",
            "sessions that are kept in SQLite cannot be pushed, and start afresh",
        );
    }
}

/// The branch that ends with the last line, with each message in the form that Cadre reads.
/// A line that cannot be read, such as a torn last one, costs only itself.
fn transcript(text: &[u8]) -> String {
    let mut lines = Vec::from_iter(
        text.split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<Value>(line).ok()),
    );
    lines.retain(|line| line.is_object() && line["type"] != "session");
    let places = HashMap::<_, _>::from_iter(
        lines
            .iter()
            .enumerate()
            .filter_map(|(place, line)| Some((line["id"].as_str()?, place))),
    );
    let parent = |place: &usize| match lines[*place].get("parentId") {
        Some(Value::Null) => None,
        id => id
            .and_then(|id| places.get(id.as_str()?))
            .copied()
            .filter(|parent| parent < place)
            .or(place.checked_sub(1)),
    };
    let branch = Vec::from_iter(std::iter::successors(lines.len().checked_sub(1), parent));
    let convert = |place: &usize| {
        let line = &lines[*place];
        let message = &lines[*place]["message"];
        let id = line["id"].as_str().map_or(place.to_string(), Into::into);
        let blocks = message["content"].as_array().cloned().unwrap_or_else(|| {
            vec![json!({"type": "text", "text": message["content"].as_str().unwrap_or_default()})]
        });
        let content =
            Vec::from_iter(blocks.into_iter().filter(|block| {
                matches!(block["type"].as_str(), Some("text" | "image" | "toolCall"))
            }));
        let message = match (line["type"].as_str()?, message["role"].as_str()) {
            ("compaction", _) => return Some(line.clone()),
            ("message", Some("user")) => json!({"role": "user", "content": content}),
            ("message", Some("assistant")) if !content.is_empty() => {
                json!({"role": "assistant", "content": content, "stopReason": "stop"})
            }
            ("message", Some("toolResult")) => json!({
                "role": "toolResult", "toolCallId": message["toolCallId"], "toolName": message["toolName"].as_str().unwrap_or_default(),
                "content": content, "isError": message["isError"] == true,
            }),
            _ => return None,
        };
        Some(json!({"type": "message", "id": id, "message": message}))
    };
    branch
        .iter()
        .rev()
        .filter_map(convert)
        .map(|line| format!("{line}\n"))
        .collect()
}

impl Resident {
    /// OpenClaw's keys are in lower case, and Cadre's keep that of ids. The entry may have the id as it was.
    fn key(&self, key: &str, entry: &Value) -> Option<String> {
        let mut rest = key.strip_prefix(&format!("agent:{}:", self.id))?.to_owned();
        let spellings = [
            &entry["groupId"],
            &entry["origin"]["from"],
            &entry["origin"]["to"],
            &entry["lastTo"],
        ]
        .into_iter()
        .filter_map(Value::as_str);
        for spelt in spellings
            .flat_map(|id| id.split(':'))
            .filter(|part| part.contains(char::is_uppercase))
        {
            rest = Vec::from_iter(rest.split(':').map(|part| {
                if part.eq_ignore_ascii_case(spelt) {
                    spelt
                } else {
                    part
                }
            }))
            .join(":");
        }
        (!rest.starts_with("cron:") && !rest.starts_with("subagent:"))
            .then(|| format!("agent:{}:{rest}", self.name))
    }

    /// Returns how many sessions go on.
    async fn push_sessions(&self, company: &Company) -> Result<usize> {
        let index = self.sessions.join("sessions.json");
        if !index.exists() {
            return Ok(0);
        }
        let read = || {
            anyhow::Ok(serde_json::from_str::<Map<String, Value>>(&read_text(
                &index,
            )?)?)
        };
        let folder = tempfile::tempdir()?;
        let mut sessions = Vec::new();
        for (key, entry) in read().with_context(|| format!("cannot read {}", index.display()))? {
            let Some(key) = self.key(&key, &entry) else {
                continue;
            };
            let named = entry["sessionFile"]
                .as_str()
                .and_then(|file| Path::new(file).file_name())
                .map(|name| self.sessions.join(name));
            let id = entry["sessionId"]
                .as_str()
                .and_then(|id| id.parse::<Uuid>().ok());
            let Some((id, text)) = id.and_then(|id| {
                Some((
                    id,
                    fs::read(named.unwrap_or(self.sessions.join(format!("{id}.jsonl")))).ok()?,
                ))
            }) else {
                eprintln!("left out {}, which has no transcript", harmless(&key));
                continue;
            };
            fs::write(folder.path().join(format!("{id}.jsonl")), transcript(&text))?;
            let last_used = entry["updatedAt"]
                .as_i64()
                .and_then(DateTime::from_timestamp_millis)
                .unwrap_or_else(chrono::Utc::now);
            sessions.push(json!({"key": key, "id": id, "lastUsed": last_used}));
        }
        copy(
            company,
            &self.name,
            folder.path(),
            Direction::Push,
            Part::Transcripts,
        )
        .await?;
        let mut count = 0;
        for session in sessions {
            let answer: Value = company
                .json(
                    company
                        .request(Method::POST, &["workspaces", &self.name, "sessions"])
                        .json(&session),
                )
                .await?;
            match answer["adopted"] == true {
                true => count += 1,
                false => eprintln!(
                    "left out {}, which has begun here already",
                    harmless(session["key"].as_str().unwrap_or_default())
                ),
            }
        }
        Ok(count)
    }
}

pub(in crate::import) async fn push(residents: &[Resident], company: &Company) -> Result<()> {
    for resident in residents {
        let name = &resident.name;
        let workspace = &resident.workspace;
        let push = async {
            if !workspace.is_dir() {
                eprintln!(
                    "agent {name} has no workspace at {}; use `cadre workspace push` if it is elsewhere",
                    workspace.display()
                );
            }
            let files = if workspace.is_dir() {
                copy(company, name, workspace, Direction::Push, Part::Workspace).await?
            } else {
                0
            };
            anyhow::Ok((files, resident.push_sessions(company).await?))
        };
        let (files, sessions) = push
            .await
            .with_context(|| format!("cannot push to agent {name}"))?;
        writeln!(
            io::stdout(),
            "agent/{name}: {files} files and {sessions} sessions"
        )?;
    }
    Ok(())
}
