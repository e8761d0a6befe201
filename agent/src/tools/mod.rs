//! The built-in tools. A tool's failure is a result for the model to read, never the end of the run.

mod company;
mod exec;
mod files;

use std::io;

use cadre_protocol::{Model, Run};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Agent, transcript::Call};

/// The most output that one call returns, if the model's window has room for it.
const OUTPUT_BYTES: usize = 50_000;

#[derive(serde::Serialize)]
pub(crate) struct Tool {
    pub(crate) name: String,
    pub(crate) description: &'static str,
    pub(crate) schema: Value,
}

/// The tools that `names` has, as the model is told of them.
pub(crate) fn definitions(names: &[String]) -> Vec<Tool> {
    let object = |properties: Value, required: &[&str]| json!({"type": "object", "properties": properties, "required": required});
    let of = |kind: &str, description: &str| json!({"type": kind, "description": description});
    let path = || of("string", "Relative to the workspace");
    let define = |name: &String| {
        let (description, schema) = match name.as_str() {
            "read" => (
                "Read a text file.",
                object(
                    json!({"path": path(), "offset": of("integer", "First line, from 1"), "limit": of("integer", "How many lines")}),
                    &["path"],
                ),
            ),
            "write" => (
                "Create or replace a file, and the folders above it.",
                object(json!({"path": path(), "content": {"type": "string"}}), &["path", "content"]),
            ),
            "edit" => {
                let edit = json!({"oldText": of("string", "Must occur exactly once"), "newText": {"type": "string"}});
                let edits = json!({"type": "array", "items": object(edit, &["oldText", "newText"])});
                (
                    "Replace text in a file. All edits apply, in order, or none does.",
                    object(json!({"path": path(), "edits": edits}), &["path", "edits"]),
                )
            }
            "exec" => (
                "Run a shell command and get its output. Whatever it starts ends with it.",
                object(
                    json!({"command": {"type": "string"}, "workdir": path(), "timeoutSeconds": of("integer", "120 unless given; at most 1800")}),
                    &["command"],
                ),
            ),
            other => company::define(other)?,
        };
        Some(Tool { name: name.clone(), description, schema })
    };
    names.iter().filter_map(define).collect()
}

pub(crate) struct Toolbox<'a> {
    pub(crate) agent: &'a Agent,
    pub(crate) run: &'a Run,
    pub(crate) model: &'a Model,
}

impl Toolbox<'_> {
    pub(crate) async fn call(&self, call: &Call) -> io::Result<String> {
        let (&Self { agent, run, model }, name) = (self, call.name.as_str());
        // About an eighth of the window.
        let limit = OUTPUT_BYTES.min(model.context_window as usize / 3);
        let files =
            files::Files { root: agent.volume.workspace.clone(), owned: run.workspace.files.keys().cloned().collect() };
        let sandbox = &agent.sandbox;
        match Some(name).filter(|_| run.tools.contains(&call.name)) {
            Some("read") => {
                let read = arguments(call)?;
                sandbox.run(true, move || files.read(read, limit)).await
            }
            Some("write") => {
                let (write, _writing) = (arguments(call)?, agent.placer.writing.lock().await);
                sandbox.run(true, move || files.write(write)).await
            }
            Some("edit") => {
                let (edit, _writing) = (arguments(call)?, agent.placer.writing.lock().await);
                sandbox.run(true, move || files.edit(edit)).await
            }
            Some("exec") => exec::run(agent, run, arguments(call)?, limit).await,
            Some(name) => company::call(agent, run, name, &Value::Object(arguments(call)?), limit).await,
            None => Err(io::Error::other(format!("you have no tool named {name}"))),
        }
    }
}

fn arguments<T: DeserializeOwned>(call: &Call) -> io::Result<T> {
    let invalid = |why: String| io::Error::other(format!("the arguments of {} are wrong: {why}", call.name));
    if !call.arguments.is_object() {
        return Err(invalid("they are not a JSON object".into()));
    }
    T::deserialize(&call.arguments).map_err(|error| invalid(error.to_string()))
}
