//! The built-in tools, as a model is told of them. Every call pays for these words, so they are few.

use cadre_protocol::Run;
use serde_json::{Value, json};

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
        let (kind, description) = rest
            .split_once(' ')
            .map_or((rest, None), |(kind, description)| {
                (kind, Some(description))
            });
        let mut property = if kind.contains('|') {
            json!({"type": "string", "enum": Vec::from_iter(kind.split('|'))})
        } else {
            json!({"type": kind})
        };
        if kind == "array" {
            property["items"] = json!({"type": "string"});
        }
        description
            .into_iter()
            .for_each(|text| property["description"] = json!(text));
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
    Tool {
        name: "write".into(),
        description: "Add Markdown to today's notes.".into(),
        schema: object(&["content!"]),
    }
}

/// A tool as this run is offered it. It has only the arguments that can work in the run.
pub(super) fn define(name: &str, run: &Run) -> Option<Tool> {
    let (description, fields) = describe(name, run).or_else(|| describe_company_tool(name, run))?;
    let mut schema = object(&Vec::from_iter(
        fields.into_iter().filter(|field| !field.is_empty()),
    ));
    if name == "edit" {
        schema["properties"]["edits"]["items"] = object(&["oldText!", "newText!"]);
    }
    Some(Tool {
        name: name.into(),
        description: description.into(),
        schema,
    })
}

fn only_if(is_offered: bool, field: &str) -> &str {
    if is_offered { field } else { "" }
}

fn describe(name: &str, run: &Run) -> Option<(&'static str, Vec<&'static str>)> {
    let has_background = run.tools.iter().any(|tool| tool == "process");
    let may_elevate = run
        .setup
        .sandbox
        .as_ref()
        .is_some_and(|sandbox| sandbox.may_elevate);
    let is_in_chat = run.input.address.is_some();
    let is_private = run.guest.is_none();
    let writes_elsewhere = run.setup.reaches_chats && is_private;
    let agent_id = only_if(run.setup.reaches_agents, "agentId");
    Some(match name {
        "read" => (
            "Read a text file, or list a folder. Read a file before you use or change it.",
            vec![
                "path!",
                "offset:integer First line, from 1",
                "limit:integer Lines",
            ],
        ),
        "write" => (
            "Create a file, and the folders above it. To change a file that exists, use edit.",
            vec!["path!", "content!"],
        ),
        "edit" => (
            "Replace text in a file that you have read. Each oldText must occur once. All edits apply, or none does.",
            vec!["path!", "edits!:array"],
        ),
        "apply_patch" => (
            "Change several files at once. Between the lines `*** Begin Patch` and `*** End Patch`, each file begins with \
             `*** Add File: PATH`, `*** Delete File: PATH` or `*** Update File: PATH`, which `*** Move to: PATH` may follow. \
             A hunk begins with `@@`, and its lines with a space, `-` or `+`.",
            vec!["input!"],
        ),
        "exec" => (
            "Run a shell command in your workspace, and get its output.",
            vec![
                "command!",
                "workdir",
                "timeoutSeconds:integer Default 120",
                only_if(has_background, "background:boolean"),
                only_if(
                    has_background,
                    "yieldMs:integer Go to the background after this",
                ),
                only_if(may_elevate, "elevated:boolean Outside the sandbox"),
            ],
        ),
        "process" => (
            "Manage background commands. poll gives new output.",
            vec![
                "action!:list|poll|log|write|kill|remove",
                "sessionId",
                "data:string For its input",
            ],
        ),
        "web_fetch" => (
            "Read a web page as Markdown.",
            vec!["url!", "maxChars:integer"],
        ),
        "web_search" => ("Search the web.", vec!["query!", "count:integer"]),
        "memory_search" => (
            "Search your notes and collections.",
            vec!["query!", "maxResults:integer"],
        ),
        "memory_get" => (
            "Read lines of a search result.",
            vec!["path!", "from:integer", "lines:integer"],
        ),
        "message" => (
            "Send a message now, besides your reply.",
            vec![
                "message",
                only_if(is_in_chat, "path:string A file to send to a chat"),
                only_if(
                    !is_in_chat && writes_elsewhere,
                    "path:string A file to send; only with channel",
                ),
                only_if(is_in_chat, "emoji:string React to their message"),
                only_if(
                    writes_elsewhere,
                    "channel:string Another chat platform or account",
                ),
                only_if(
                    writes_elsewhere,
                    "target:string With channel, a person's or group's id. Without, for text alone: a session key or board",
                ),
                only_if(
                    !writes_elsewhere && is_private,
                    "target:string For text alone: a session key or board",
                ),
            ],
        ),
        "cron" => (
            "Schedule a prompt to yourself. Its reply is sent here.",
            vec![
                "action!:list|add|update|remove|run",
                "jobId",
                "text:string The prompt, with all that it needs",
                "cron:string Five fields",
                "at:string Once: 20m, or a local time as 2027-01-31T09:00",
                "timeZone:string Default: the local one",
                "enabled:boolean",
            ],
        ),
        "session_status" => (
            "The time, and a session's model and queue.",
            vec!["sessionKey"],
        ),
        "sessions_list" => (
            "List the sessions that you may see.",
            vec!["limit:integer", "activeMinutes:integer"],
        ),
        "sessions_history" => (
            "Read a session.",
            vec!["sessionKey!", "limit:integer", "includeTools:boolean"],
        ),
        "sessions_send" => (
            if run.setup.reaches_agents {
                "Message another session or agent."
            } else {
                "Message another of your sessions."
            },
            vec![
                "message!",
                "sessionKey",
                agent_id,
                "timeoutSeconds:integer To wait for the reply; default 30",
            ],
        ),
        "sessions_spawn" => (
            "Start a sub-agent on a task. It reports back by itself.",
            vec![
                "task!",
                "label",
                agent_id,
                only_if(is_private, "model"),
                "runTimeoutSeconds:integer",
            ],
        ),
        _ => return None,
    })
}

fn describe_company_tool(name: &str, run: &Run) -> Option<(&'static str, Vec<&'static str>)> {
    let has_issue = run.issue.is_some();
    let has_reports = !run.persona.reports.is_empty();
    let is_top = run.persona.manager.is_none();
    let issue = if has_issue {
        "issue:string Leave out for your task"
    } else {
        "issue!:string Its name"
    };
    Some(match name {
        "org_chart" => (
            "List the company's agents.",
            vec!["of:string An agent, to get only it and its managers"],
        ),
        "issue_list" => (
            "List your issues and those of the agents below you. Without status or since, only the open ones.",
            vec![
                "status:string Such as todo,done",
                "assignee",
                "since:string All that changed from this day, as YYYY-MM-DD",
            ],
        ),
        "issue_get" => (
            "Read an issue with its parts, comments and plan.",
            vec![issue],
        ),
        "issue_create" => (
            if has_reports {
                "Delegate work to an agent below you, as a new issue. That agent cannot read your files, nor you its."
            } else {
                "File an issue for yourself, for work that can wait."
            },
            vec![
                "title!",
                "description:string All that the assignee needs to know",
                "assignee!:string An agent's name",
                "reviewer:string An agent who must pass the work",
                "priority:critical|high|medium|low",
                "project",
                "blockedBy:array Issues that must be done first",
            ],
        ),
        "issue_update" => (
            "Finish an issue with the status done, change it, or comment. @name in a comment wakes that agent.",
            vec![
                "status:done|blocked|in_review|todo|in_progress|cancelled",
                "comment:string The result, or the reason",
                only_if(
                    has_reports || !is_top,
                    "assignee:string Only to hand it to your manager or an agent below you",
                ),
                issue,
            ],
        ),
        "issue_plan" => ("Write or replace an issue's plan.", vec!["plan!", issue]),
        "ask_board" => (
            "Ask the board, who are the people that run the company. The issue waits for their answer.",
            vec!["question!", issue],
        ),
        "request_approval" => (
            "Ask the board to approve something. You are told the decision.",
            vec![
                if is_top {
                    "type!:hire_agent|approve_ceo_strategy|budget_override|request_board_approval"
                } else {
                    "type!:hire_agent|budget_override|request_board_approval"
                },
                "rationale!:string What you propose, and why",
                "resubmit:string The approval that this revises",
                "name:string hire_agent: lower-case, one word",
                "role:string hire_agent",
                "capabilities:string hire_agent",
                "instructions:string hire_agent",
                "budgetMonthlyCents:integer hire_agent",
                "budget:string budget_override",
                "extraCents:integer budget_override",
            ],
        ),
        "costs" => (
            "What you and the agents below you have spent, by default this month.",
            vec!["from:string YYYY-MM-DD", "to"],
        ),
        _ => return None,
    })
}
