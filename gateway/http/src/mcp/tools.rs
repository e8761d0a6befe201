//! These are the tools of Cadre's MCP server. None decides an Approval or moves an Issue to done,
//! since an assistant must not be able to approve for its person.

use std::{sync::LazyLock, time::Duration};

use cadre_core::{auth::Right, bus::AgentId, error::ServiceError, web::ApiError};
use cadre_crds::Priority;
use cadre_services::{
    agents,
    fields::typed,
    files::{attachments, products},
    issues::{self, Filter, NewIssue, thread},
    permissions,
};
use futures::{FutureExt, future::BoxFuture};
use rmcp::model::{Tool, ToolAnnotations};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::timeout;
use uuid::Uuid;

use super::Assistant;
use crate::chat::{
    accept::{Accepted, accept},
    request::Chat,
    wait::Waiter,
};

/// Most clients give up on a call after a minute.
const REPLY_TIME: Duration = Duration::from_secs(45);
const LISTED_ISSUES: usize = 50;
const SHOWN_COMMENTS: usize = 20;
const FILE_BYTES: usize = 256 << 10;

type Output = Result<Value, ApiError>;
type Handler = Box<dyn Fn(Assistant, Value) -> BoxFuture<'static, Output> + Send + Sync>;

pub(super) struct Entry {
    pub(super) definition: Tool,
    pub(super) call: Handler,
}

#[derive(PartialEq)]
enum Access {
    Reads,
    Writes,
}

pub(super) static ALL: LazyLock<[Entry; 8]> = LazyLock::new(|| {
    use Access::{Reads, Writes};
    [
        entry(
            "list_agents",
            Reads,
            "List the company's agents, and what each is good for.",
            list_agents,
        ),
        entry(
            "create_issue",
            Writes,
            "File an Issue. Its assignee starts on it at once.",
            create_issue,
        ),
        entry(
            "list_issues",
            Reads,
            "List the Issues that match, at most 50.",
            list_issues,
        ),
        entry(
            "get_issue",
            Reads,
            "Read an Issue: its state, its cost, its latest comments and its files.",
            get_issue,
        ),
        entry(
            "comment_on_issue",
            Writes,
            "Comment on an Issue. That answers a question, or sends a result back for changes.",
            comment_on_issue,
        ),
        entry(
            "read_file",
            Reads,
            "Read a text file of an Issue.",
            read_file,
        ),
        entry(
            "ask_agent",
            Writes,
            "Send an agent a message, and wait up to 45 seconds for its reply.",
            ask_agent,
        ),
        entry(
            "get_reply",
            Reads,
            "Wait again for a reply that ask_agent did not get in time.",
            get_reply,
        ),
    ]
});

fn entry<I, F>(
    name: &'static str,
    access: Access,
    description: &'static str,
    handler: fn(Assistant, I) -> F,
) -> Entry
where
    I: DeserializeOwned + JsonSchema + Send + 'static,
    F: Future<Output = Output> + Send + 'static,
{
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<I>();
    schema.remove("title");
    let schema = schema.as_object().cloned().unwrap_or_default();
    let hints = ToolAnnotations::new()
        .read_only(access == Access::Reads)
        .destructive(false);
    Entry {
        definition: Tool::new(name, description, schema).with_annotations(hints),
        call: Box::new(move |assistant, arguments| {
            async move {
                let input = typed(&arguments)?;
                handler(assistant, input).await
            }
            .boxed()
        }),
    }
}

/// Returns those of an object's fields that have one of these names, and a value.
fn fields(object: Value, names: &str) -> Value {
    let field = |name| {
        Some((
            name,
            object.get(name).filter(|value| !value.is_null())?.clone(),
        ))
    };
    names.split(' ').filter_map(field).collect()
}

const ISSUE_FIELDS: &str =
    "identifier title status priority assigneeName halt spentCents pullRequest updatedAt";

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

async fn list_agents(Assistant { caller, .. }: Assistant, _: Nothing) -> Output {
    caller.check(permissions::READ_ORG).await?;
    let listed = agents::list(&caller).await?.into_iter();
    let shown =
        listed.map(|agent| fields(json!(agent), "urlKey name role title capabilities status"));
    Ok(json!({"agents": Vec::from_iter(shown)}))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct IssueToFile {
    title: String,
    /// What is wanted, in Markdown.
    description: Option<String>,
    /// An agent's urlKey.
    assignee: String,
    priority: Option<Priority>,
    /// The name of the Repository to work in.
    repository: Option<String>,
    /// The names of the files that must come out of it.
    deliverables: Option<Vec<String>>,
    /// The most that it may cost.
    budget_cents: Option<u32>,
}

async fn create_issue(Assistant { mut caller, .. }: Assistant, input: IssueToFile) -> Output {
    caller.check(permissions::CREATE_ISSUES).await?;
    let new = NewIssue {
        title: input.title,
        description: input.description,
        assignee: Some(input.assignee),
        priority: input.priority,
        repository: input.repository,
        deliverables: input.deliverables,
        budget_cents: input.budget_cents,
        ..NewIssue::default()
    };
    Ok(fields(
        json!(issues::create(&mut caller, new).await?),
        ISSUE_FIELDS,
    ))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct IssueSearch {
    /// One or more of backlog, todo, in_progress, in_review, blocked, done and cancelled, with commas between.
    status: Option<String>,
    assignee: Option<String>,
    /// Words to look for.
    text: Option<String>,
}

async fn list_issues(Assistant { caller, .. }: Assistant, input: IssueSearch) -> Output {
    let filter = Filter {
        status: input.status,
        assignee: input.assignee,
        q: input.text,
        ..Filter::default()
    };
    let found = issues::list(&caller, filter).await?;
    let shown = found
        .iter()
        .take(LISTED_ISSUES)
        .map(|issue| fields(json!(issue), ISSUE_FIELDS));
    Ok(json!({"issues": Vec::from_iter(shown), "total": found.len()}))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NamedIssue {
    /// The Issue's identifier.
    issue: String,
}

async fn get_issue(
    Assistant { caller, .. }: Assistant,
    NamedIssue { issue }: NamedIssue,
) -> Output {
    let issue = printable(issue)?;
    let names = format!("{ISSUE_FIELDS} description hindrance children blockedBy");
    let mut shown = fields(json!(issues::get(&caller, &issue).await?), &names);
    let page = typed(&json!({"order": "desc", "limit": SHOWN_COMMENTS}))?;
    let comments = thread::comments(&caller, &issue, page).await?;
    let comment_fields = "body authorAgentId authorUserId question createdAt";
    shown["comments"] = comments
        .iter()
        .rev()
        .map(|said| fields(json!(said), comment_fields))
        .collect();
    let files = attachments::latest(&caller, &issue).await?;
    shown["files"] = files
        .iter()
        .map(|file| fields(json!(file), "id originalFilename byteSize"))
        .collect();
    let products = products::list(&caller, &issue).await?;
    shown["products"] = products
        .iter()
        .map(|product| fields(json!(product), "type title url"))
        .collect();
    Ok(shown)
}

/// The database takes no NUL, and no name has a control character.
fn printable(name: String) -> Result<String, ApiError> {
    if name.contains(char::is_control) {
        return Err(ServiceError::missing("issue").into());
    }
    Ok(name)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewComment {
    /// The Issue's identifier.
    issue: String,
    /// The comment, in Markdown.
    body: String,
}

async fn comment_on_issue(Assistant { caller, .. }: Assistant, input: NewComment) -> Output {
    let issue = printable(input.issue)?;
    thread::comment(&caller, &issue, typed(&json!({"body": input.body}))?).await?;
    Ok(fields(
        json!(issues::get(&caller, &issue).await?),
        ISSUE_FIELDS,
    ))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NamedFile {
    /// The file's id, from get_issue.
    id: String,
}

async fn read_file(Assistant { caller, .. }: Assistant, NamedFile { id }: NamedFile) -> Output {
    let name = id.rsplit('.').next().unwrap_or_default();
    let content = attachments::content(&caller, name).await?;
    let text = String::from_utf8(content.bytes).ok();
    let text = text
        .filter(|text| text.len() <= FILE_BYTES)
        .ok_or_else(|| {
            ApiError::invalid(
                "it is no UTF-8 text of up to 256 KiB; the person can download it in the console",
            )
        })?;
    Ok(text.into())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Question {
    /// An agent's urlKey.
    agent: String,
    message: String,
    /// Any name. Messages with the same one continue one conversation. Left out, this one stands alone.
    conversation: Option<String>,
}

async fn ask_agent(Assistant { state, caller }: Assistant, input: Question) -> Output {
    let messages = json!([{"role": "user", "content": input.message}]);
    let body = json!({"model": input.agent, "user": input.conversation, "messages": messages});
    let chat = Chat::parse(body.to_string().as_bytes())?;
    match accept(state, caller.namespace, caller.principal, chat, None).await? {
        Accepted::Answered { text, .. } => Ok(json!({"reply": text})),
        Accepted::Stored(waiter) => reply(*waiter).await,
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NamedMessage {
    message_id: String,
}

async fn get_reply(Assistant { caller, .. }: Assistant, input: NamedMessage) -> Output {
    let missing = || ServiceError::missing("message");
    let id: Uuid = input.message_id.parse().map_err(|_| missing())?;
    let sender = caller.principal.sender();
    let stored = caller
        .tenant
        .message(id, &sender)
        .await?
        .ok_or_else(missing)?;
    caller.require_over(&stored.agent, Right::CHAT).await?;
    let agent = AgentId {
        namespace: caller.namespace,
        name: stored.agent,
    };
    let waiter = Waiter::new(&caller.core, caller.tenant, agent, id, sender).already_stored();
    reply(waiter).await
}

async fn reply(mut waiter: Waiter) -> Output {
    let id = waiter.id;
    match timeout(REPLY_TIME, waiter.end()).await {
        Ok(Ok(reply)) => Ok(json!({"messageId": id, "reply": reply.with_warning()})),
        Ok(Err(mut error)) => {
            error.message += &format!(" (messageId {id})");
            Err(error)
        }
        Err(_) => {
            Ok(json!({"messageId": id, "note": "The agent is still at work. Call get_reply."}))
        }
    }
}
