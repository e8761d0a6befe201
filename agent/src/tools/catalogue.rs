//! The built-in tools, as a model is told of them. Every call pays for these words, so they are few.

use serde_json::{Value, json};

use super::company;

#[derive(Clone, serde::Serialize)]
pub(crate) struct Tool {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) schema: Value,
}

/// Each field is a name, `!` if it is required, a colon, a type or some `|` values, and maybe a description.
fn object(fields: &[&str]) -> Value {
    let mut schema = json!({"type": "object", "properties": {}, "required": []});
    for field in fields {
        let (name, rest) = field.split_once(':').unwrap_or((field, "string"));
        let (kind, description) =
            rest.split_once(' ').map_or((rest, None), |(kind, description)| (kind, Some(description)));
        let mut property = if kind.contains('|') {
            json!({"type": "string", "enum": Vec::from_iter(kind.split('|'))})
        } else {
            json!({"type": kind})
        };
        description.into_iter().for_each(|text| property["description"] = json!(text));
        schema["properties"][name.trim_end_matches('!')] = property;
        schema["required"]
            .as_array_mut()
            .into_iter()
            .for_each(|required| required.extend(name.strip_suffix('!').map(Value::from)));
    }
    schema
}

/// The one tool of the memory flush.
pub(crate) fn note_taking() -> Tool {
    Tool { name: "write".into(), description: "Add Markdown to today's notes.".into(), schema: object(&["content!"]) }
}

pub(super) fn define(name: &str, may_elevate: bool) -> Option<Tool> {
    let (description, fields): (_, &[&str]) = match name {
        "read" => ("Read a text file.", &["path!", "offset:integer First line, from 1", "limit:integer Lines"]),
        "write" => ("Create or replace a file, and the folders above it.", &["path!", "content!"]),
        "edit" => (
            "Replace text in a file. Each oldText must occur once. All edits apply, or none does.",
            &["path!", "edits!:array"],
        ),
        "apply_patch" => (
            "Change several files at once. Between the lines `*** Begin Patch` and `*** End Patch`, each file begins with \
             `*** Add File: PATH`, `*** Delete File: PATH` or `*** Update File: PATH`, which `*** Move to: PATH` may follow. \
             A hunk begins with `@@`, and its lines with a space, `-` or `+`.",
            &["input!"],
        ),
        "exec" => (
            "Run a shell command. Whatever it starts ends with it.",
            &[
                "command!",
                "workdir",
                "timeoutSeconds:integer Default 120, or 1800 in the background",
                "background:boolean",
                "yieldMs:integer Go to the background after this",
            ],
        ),
        "process" => (
            "Manage background commands. poll gives new output.",
            &["action!:list|poll|log|write|kill|remove", "sessionId", "data:string For its input"],
        ),
        "web_fetch" => ("Read a web page as Markdown.", &["url!", "maxChars:integer"]),
        "web_search" => ("Search the web.", &["query!", "count:integer"]),
        "memory_search" => ("Search your notes and collections.", &["query!", "maxResults:integer"]),
        "memory_get" => ("Read lines of a search result.", &["path!", "from:integer", "lines:integer"]),
        "message" => (
            "Send a message now, besides your reply.",
            &[
                "message",
                "path:string A file to send",
                "emoji:string React to their message",
                "channel:string A chat platform or account; default: here",
                "target:string With channel, a person's or group's id; else a session key or board",
            ],
        ),
        "cron" => (
            "Schedule a prompt to yourself. Its reply is sent here.",
            &[
                "action!:list|add|update|remove|run",
                "jobId",
                "text:string The prompt, with all that it needs",
                "cron:string Five fields",
                "at:string Once: 20m, or an ISO time",
                "timeZone",
                "enabled:boolean",
            ],
        ),
        "session_status" => ("The time, and a session's model and queue.", &["sessionKey"]),
        "sessions_list" => ("List the sessions that you may see.", &["limit:integer", "activeMinutes:integer"]),
        "sessions_history" => ("Read a session.", &["sessionKey!", "limit:integer", "includeTools:boolean"]),
        "sessions_send" => (
            "Message another session or agent.",
            &["message!", "sessionKey", "agentId", "timeoutSeconds:integer To wait for the reply; default 30"],
        ),
        "sessions_spawn" => (
            "Start a sub-agent on a task. It reports back by itself.",
            &["task!", "label", "agentId", "model", "runTimeoutSeconds:integer"],
        ),
        other => {
            return company::define(other).map(|(description, schema)| Tool {
                name: name.into(),
                description: description.into(),
                schema,
            });
        }
    };
    let mut schema = object(fields);
    if name == "edit" {
        schema["properties"]["edits"]["items"] = object(&["oldText!", "newText!"]);
    }
    if name == "exec" && may_elevate {
        schema["properties"]["elevated"] = json!({"type": "boolean", "description": "Outside the sandbox"});
    }
    Some(Tool { name: name.into(), description: description.into(), schema })
}
