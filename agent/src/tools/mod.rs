//! A run's tools. A tool's failure is a result for the model to read, never the end of the run.

mod arguments;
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

use cadre_protocol::{AgentRequest, Run};
pub(crate) use catalogue::{Tool, note_taking};
pub(crate) use files::{Files, Read};
pub(crate) use process::Processes;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub(crate) use watch::Watch;

use crate::{
    Agent, environment::ToolEnvironment, mcp, memory, reply_stream, text::shorten, transcript::Call,
};

/// The most output that one call returns, if the model's window has room for it.
const OUTPUT_BYTES: usize = 50_000;
/// How much of one result people are shown.
const WATCHED_BYTES: usize = 4000;

/// The arguments that people read, by tool.
const TEXT_FOR_PEOPLE: [(&str, &str); 4] = [
    ("message", "message"),
    ("issue_update", "comment"),
    ("ask_board", "question"),
    ("request_approval", "rationale"),
];

pub(crate) struct Toolbox<'a> {
    pub(crate) agent: &'a Agent,
    pub(crate) run: &'a Run,
    pub(crate) environment: ToolEnvironment,
    pub(crate) definitions: Vec<Tool>,
    /// What its skills add to commands.
    variables: BTreeMap<String, String>,
    pub(crate) mcp: mcp::Offer<'a>,
    pub(crate) watch: Watch,
    plans: company::SeenPlans,
}

impl<'a> Toolbox<'a> {
    pub(crate) async fn open(
        agent: &'a Agent,
        run: &'a Run,
        environment: ToolEnvironment,
        variables: BTreeMap<String, String>,
        watch: Watch,
    ) -> Self {
        let mcp = mcp::Offer::of(agent, run).await;
        let definitions = run
            .tools
            .iter()
            .filter_map(|name| catalogue::define(name, run))
            .chain(mcp.definitions())
            .collect();
        Self {
            agent,
            run,
            environment,
            definitions,
            variables,
            mcp,
            watch,
            plans: Default::default(),
        }
    }

    /// About an eighth of the window.
    fn limit(&self) -> usize {
        OUTPUT_BYTES.min(
            self.run
                .model
                .as_ref()
                .map_or(usize::MAX, |model| model.context_window as usize / 3),
        )
    }

    async fn with_files<T: DeserializeOwned + Send + 'static, R: Send + 'static>(
        &self,
        call: &Call,
        work: impl FnOnce(Files, T) -> io::Result<R> + Send + 'static,
    ) -> io::Result<R> {
        let ToolEnvironment {
            root,
            readable,
            hidden,
            ..
        } = self.environment.clone();
        let owned = self
            .run
            .workspace
            .files
            .keys()
            .map(|name| self.agent.volume.workspace.join(name))
            .collect();
        let arguments = arguments(call)?;
        let _writing = self.agent.placer.writing.lock().await;
        self.environment
            .sandbox
            .run(true, move || {
                work(
                    Files {
                        root,
                        readable,
                        hidden,
                        owned,
                    },
                    arguments,
                )
            })
            .await
    }

    pub(crate) async fn call(&self, call: &Call) -> io::Result<String> {
        self.watch.show(&format!(
            "▸ {:.64} {}\n",
            call.name,
            shorten(&call.arguments.to_string(), 600)
        ));
        let result = self.dispatch(call).await;
        // A command's output has been shown as it came.
        let shown = match (&result, call.name == "exec") {
            (Ok(_), true) => String::new(),
            (Ok(output), false) => shorten(output, WATCHED_BYTES),
            (Err(error), _) => format!(
                "Error: {:.500}",
                error.to_string().lines().next().unwrap_or_default()
            ),
        };
        self.watch.show(&format!("{shown}\n"));
        result
    }

    /// Runs a call of `write`, unless it would replace a file.
    pub(crate) async fn create_only(&self, call: &Call) -> io::Result<String> {
        if self.definitions.iter().any(|tool| tool.name == call.name) {
            self.with_files(call, |files, read| files.ensure_absent(read))
                .await?;
        }
        self.call(call).await
    }

    /// Whether the run's Issue is this agent's to work on, and waits for nothing.
    pub(crate) async fn has_work_left(&self) -> bool {
        company::has_work_left(self.agent, self.run)
            .await
            .unwrap_or(false)
    }

    async fn dispatch(&self, call: &Call) -> io::Result<String> {
        let &Self { agent, run, .. } = self;
        let name = call.name.as_str();
        let limit = self.limit();
        let Some(tool) = self.definitions.iter().find(|tool| tool.name == name) else {
            let names = Vec::from_iter(self.definitions.iter().map(|tool| tool.name.as_str()));
            return Err(io::Error::other(format!(
                "you have no tool named {name:.64}. Yours are: {}",
                names.join(", ")
            )));
        };
        let mut call = call.clone();
        // An MCP server gets exactly what the model wrote.
        if !name.contains("__") {
            call.arguments = arguments::conform(call.arguments, &tool.schema);
        }
        for field in TEXT_FOR_PEOPLE
            .iter()
            .filter(|(tool, _)| *tool == name)
            .map(|(_, field)| field)
        {
            if let Some(Value::String(text)) = call.arguments.get_mut(field) {
                *text = reply_stream::for_people(text);
            }
        }
        let call = &call;
        let fields = || arguments(call).map(Value::Object);
        let output = match name {
            "read" => {
                return self
                    .with_files(call, move |files, read| files.read(read, limit))
                    .await;
            }
            "write" => {
                self.with_files(call, |files, write| files.write(write))
                    .await?
            }
            "edit" => {
                self.with_files(call, |files, edit| files.edit(edit))
                    .await?
            }
            "apply_patch" => {
                self.with_files(call, |files, patch| patch::apply(&files, patch))
                    .await?
            }
            "exec" => return exec::run(self, arguments(call)?).await,
            "process" => {
                return agent
                    .processes
                    .act(process::Starter::of(run), arguments(call)?)
                    .await;
            }
            "web_fetch" => web::fetch(arguments(call)?, &run.setup.allowed_hosts).await?,
            "memory_search" => {
                memory::search(agent, run, &self.environment, arguments(call)?).await?
            }
            "memory_get" => {
                return memory::get(agent, run, &self.environment, arguments(call)?, limit).await;
            }
            "sessions_history" => return history::read(agent, run, fields()?, limit).await,
            "message" => {
                let mut arguments = fields()?;
                arguments["file"] = match arguments["path"]
                    .take()
                    .as_str()
                    .filter(|path| !path.is_empty())
                {
                    Some(path) => {
                        let data = self
                            .with_files(call, |files, read| files.encoded(read))
                            .await?;
                        json!({"name": path, "data": data})
                    }
                    None => Value::Null,
                };
                agent
                    .ask::<Value>(
                        run,
                        &AgentRequest::Tool {
                            name: name.into(),
                            arguments,
                        },
                    )
                    .await?
                    .to_string()
            }
            "cron" | "web_search" | "session_status" | "sessions_list" | "sessions_send"
            | "sessions_spawn" => agent
                .ask::<Value>(
                    run,
                    &AgentRequest::Tool {
                        name: name.into(),
                        arguments: fields()?,
                    },
                )
                .await?
                .to_string(),
            _ if name.contains("__") => self
                .mcp
                .call(name, arguments(call)?, &self.environment)
                .await
                .map_err(|error| io::Error::other(shorten(&error.to_string(), limit)))?,
            _ => company::call(agent, run, &self.plans, name, &fields()?).await?,
        };
        Ok(shorten(&output, limit))
    }
}

fn arguments<T: DeserializeOwned>(call: &Call) -> io::Result<T> {
    let invalid = |why: String| {
        io::Error::other(format!(
            "the arguments of {} are wrong: {why}. Mend them, and call it again",
            call.name
        ))
    };
    if !call.arguments.is_object() {
        return Err(invalid("they are not a JSON object".into()));
    }
    T::deserialize(&call.arguments).map_err(|error| invalid(error.to_string()))
}
