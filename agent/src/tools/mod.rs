//! A run's tools. A tool's failure is a result for the model to read, never the end of the run.

mod catalogue;
mod company;
mod exec;
mod files;
pub(crate) mod history;
pub(crate) mod patch;
mod process;
mod watch;
mod web;

use std::{collections::BTreeMap, io};

use cadre_protocol::{Ask, Run};
pub(crate) use catalogue::{Tool, note_taking};
pub(crate) use files::{Files, Read};
pub(crate) use process::Processes;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub(crate) use watch::Watch;

use crate::{Agent, cell::Cell, mcp, memory, text::shorten, transcript::Call};

/// The most output that one call returns, if the model's window has room for it.
const OUTPUT_BYTES: usize = 50_000;
/// How much of one result people are shown.
const WATCHED_BYTES: usize = 4000;

pub(crate) struct Toolbox<'a> {
    pub(crate) agent: &'a Agent,
    pub(crate) run: &'a Run,
    pub(crate) cell: Cell,
    pub(crate) definitions: Vec<Tool>,
    /// What its skills add to commands.
    variables: BTreeMap<String, String>,
    pub(crate) mcp: mcp::Offer<'a>,
    watch: Watch,
}

impl<'a> Toolbox<'a> {
    pub(crate) async fn open(
        agent: &'a Agent,
        run: &'a Run,
        cell: Cell,
        variables: BTreeMap<String, String>,
        watch: Watch,
    ) -> Self {
        let (mcp, may_elevate) =
            (mcp::Offer::of(agent, run).await, run.setup.sandbox.as_ref().is_some_and(|sandbox| sandbox.may_elevate));
        let definitions =
            run.tools.iter().filter_map(|name| catalogue::define(name, may_elevate)).chain(mcp.definitions()).collect();
        Self { agent, run, cell, definitions, variables, mcp, watch }
    }

    /// About an eighth of the window.
    fn limit(&self) -> usize {
        OUTPUT_BYTES.min(self.run.model.as_ref().map_or(usize::MAX, |model| model.context_window as usize / 3))
    }

    async fn with_files<T: DeserializeOwned + Send + 'static>(
        &self,
        call: &Call,
        work: impl FnOnce(Files, T) -> io::Result<String> + Send + 'static,
    ) -> io::Result<String> {
        let Cell { root, readable, hidden, .. } = self.cell.clone();
        let owned = self.run.workspace.files.keys().map(|name| self.agent.volume.workspace.join(name)).collect();
        let (arguments, _writing) = (arguments(call)?, self.agent.placer.writing.lock().await);
        self.cell.sandbox.run(true, move || work(Files { root, readable, hidden, owned }, arguments)).await
    }

    pub(crate) async fn call(&self, call: &Call) -> io::Result<String> {
        self.watch.show(&format!("▸ {:.64} {}\n", call.name, shorten(&call.arguments.to_string(), 600)));
        let result = self.dispatch(call).await;
        // A command's output has been shown as it came.
        let shown = match (&result, call.name == "exec") {
            (Ok(_), true) => String::new(),
            (Ok(output), false) => shorten(output, WATCHED_BYTES),
            (Err(error), _) => format!("Error: {:.500}", error.to_string().lines().next().unwrap_or_default()),
        };
        self.watch.show(&format!("{shown}\n"));
        result
    }

    async fn dispatch(&self, call: &Call) -> io::Result<String> {
        let (&Self { agent, run, .. }, name, limit) = (self, call.name.as_str(), self.limit());
        if !self.definitions.iter().any(|tool| tool.name == name) {
            return Err(io::Error::other(format!("you have no tool named {name}")));
        }
        let fields = || arguments(call).map(Value::Object);
        let output = match name {
            "read" => return self.with_files(call, move |files, read| files.read(read, limit)).await,
            "write" => self.with_files(call, |files, write| files.write(write)).await?,
            "edit" => self.with_files(call, |files, edit| files.edit(edit)).await?,
            "apply_patch" => self.with_files(call, |files, patch| patch::apply(&files, patch)).await?,
            "exec" => return exec::run(self, arguments(call)?).await,
            "process" => return agent.processes.act(run.session_id, arguments(call)?).await,
            "web_fetch" => web::fetch(arguments(call)?, &run.setup.allowed_hosts).await?,
            "memory_search" => memory::search(agent, run, arguments(call)?).await?,
            "memory_get" => return memory::get(agent, run, arguments(call)?, limit).await,
            "sessions_history" => return history::read(agent, run, fields()?, limit).await,
            "message" => {
                let mut arguments = fields()?;
                arguments["file"] = match arguments["path"].take().as_str().filter(|path| !path.is_empty()) {
                    Some(path) => {
                        let data = self.with_files(call, |files, read| files.encoded(read)).await?;
                        json!({"name": path, "data": data})
                    }
                    None => Value::Null,
                };
                agent.ask::<Value>(run, &Ask::Tool { name: name.into(), arguments }).await?.to_string()
            }
            "cron" | "web_search" | "session_status" | "sessions_list" | "sessions_send" | "sessions_spawn" => {
                agent.ask::<Value>(run, &Ask::Tool { name: name.into(), arguments: fields()? }).await?.to_string()
            }
            _ if name.contains("__") => self
                .mcp
                .call(name, arguments(call)?)
                .await
                .map_err(|error| io::Error::other(shorten(&error.to_string(), limit)))?,
            _ => company::call(agent, run, name, &fields()?).await?,
        };
        Ok(shorten(&output, limit))
    }
}

fn arguments<T: DeserializeOwned>(call: &Call) -> io::Result<T> {
    let invalid = |why: String| io::Error::other(format!("the arguments of {} are wrong: {why}", call.name));
    if !call.arguments.is_object() {
        return Err(invalid("they are not a JSON object".into()));
    }
    T::deserialize(&call.arguments).map_err(|error| invalid(error.to_string()))
}
