//! A run's tools. A tool's failure is a result for the model to read, never the end of the run.
//!
//! To add a tool that runs in the pod, give it a line in the protocol's catalog, and a file here
//! that implements [`Tool`] and registers it. `write.rs` is a short example. The gateway's tools
//! have no code here, since each run brings their definitions.

// Each of these is one tool.
mod apply_patch;
mod browser;
mod deliver;
mod edit;
mod exec;
mod memory_get;
mod memory_search;
mod message;
mod process;
mod read;
mod sessions_history;
mod web_fetch;
mod write;

// The tools are built from these.
mod approvals;
mod arguments;
pub(crate) mod history;
mod jobs;
pub(crate) mod patch;
mod registry;
mod watch;

use std::{collections::BTreeMap, io, time::Instant};

use cadre_protocol::{AgentRequest, Image, Run, ToolCall, ToolName, ToolNotes, ToolResult};
pub(crate) use jobs::Processes;
use parking_lot::Mutex;
use serde_json::Value;
pub(crate) use watch::Watch;

use self::registry::{Registration, Tool};
use crate::{
    browser::Browser,
    environment::{Host, ToolEnvironment},
    files::Files,
    gateway::Gateway,
    mcp::{self, is_mcp_tool},
    memory::Memory,
    model::ToolSpec,
    reply_stream,
    text::shorten,
    transcript::Call,
    workspace::Placer,
};

/// One call returns at most this much, and less if the model's window is small.
const OUTPUT_BYTES: usize = 50_000;

/// Tools use these parts of the agent, which outlast a run.
#[derive(Clone, Copy)]
pub(crate) struct Services<'a> {
    pub(crate) host: &'a Host,
    pub(crate) gateway: &'a Gateway,
    pub(crate) placer: &'a Placer,
    pub(crate) processes: &'a Processes,
    pub(crate) memory: &'a Memory,
}

/// Holds the tools of one run, and carries out its calls.
pub(crate) struct Toolbox<'a> {
    pub(crate) services: Services<'a>,
    pub(crate) run: &'a Run,
    pub(crate) environment: ToolEnvironment,
    pub(crate) definitions: Vec<ToolSpec>,
    /// The run's skills add these to the environment of commands.
    variables: BTreeMap<String, String>,
    pub(crate) mcp: mcp::Offer<'a>,
    /// This is started by the first call that needs it.
    browser: tokio::sync::Mutex<Option<Browser>>,
    pub(crate) watch: Watch,
    /// The gateway's tools remember things here from one call to the next.
    notes: Mutex<ToolNotes>,
    /// A call leaves its effects here.
    effects: Mutex<Effects>,
}

/// These are what a call gives its run, besides the text of its result. A call that fails may have
/// them too.
#[derive(Default)]
pub(crate) struct Effects {
    pub(crate) pictures: Vec<Image>,
    /// The run is to be suspended for this Approval.
    pub(crate) awaited: Option<String>,
    /// The model has nothing left to say after this call.
    pub(crate) ends_turn: bool,
}

impl<'a> Toolbox<'a> {
    pub(crate) fn new(
        services: Services<'a>,
        run: &'a Run,
        environment: ToolEnvironment,
        variables: BTreeMap<String, String>,
        mcp: mcp::Offer<'a>,
        watch: Watch,
    ) -> Self {
        let definitions = run
            .tools
            .iter()
            .filter_map(|name| define(name, run))
            .chain(mcp.definitions())
            .collect();
        Self {
            services,
            run,
            environment,
            definitions,
            variables,
            mcp,
            browser: Default::default(),
            watch,
            notes: Mutex::default(),
            effects: Mutex::default(),
        }
    }

    /// Ends what was started for this run alone, while its key still works.
    pub(crate) async fn close(&self) {
        self.mcp.close().await;
        if let Some(browser) = self.browser.lock().await.take() {
            browser.close().await;
        }
    }

    /// Returns how many bytes one result may have, which is about an eighth of the model's window.
    fn limit(&self) -> usize {
        match &self.run.model {
            Some(model) => OUTPUT_BYTES.min(model.context_window as usize / 3),
            None => OUTPUT_BYTES,
        }
    }

    /// Does `work` inside the run's sandbox, while no other session changes the workspace's files.
    async fn with_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(Files) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let environment = &self.environment;
        let workspace = &environment.volume.workspace;
        let owned = self.run.workspace.files.keys();
        let files = Files {
            root: environment.root.clone(),
            also_writable: vec![environment.own_folder.clone()],
            readable: environment.readable.clone(),
            hidden: environment.hidden.clone(),
            owned: owned.map(|name| workspace.join(name)).collect(),
        };
        let _writing = self.services.placer.writing.lock().await;
        environment.sandbox.run(true, move || work(files)).await
    }

    /// Has the gateway carry out one of its tools, and returns the output.
    async fn call_gateway(&self, name: &str, arguments: Value) -> io::Result<Value> {
        let request = AgentRequest::CallTool(ToolCall {
            name: name.into(),
            arguments,
            notes: self.notes.lock().clone(),
        });
        let ToolResult {
            output,
            notes,
            standing,
            ends_turn,
        } = self.services.gateway.ask(self.run, &request).await?;
        *self.notes.lock() = notes;
        self.effects.lock().ends_turn = ends_turn;
        match standing {
            Some(standing) => self.follow(standing).map(Value::String),
            None => Ok(output),
        }
    }

    pub(crate) async fn call(&self, call: &Call) -> io::Result<String> {
        self.watch.start_tool(call);
        let began = Instant::now();
        let result = self.dispatch_guarded(call).await;
        self.show_result(call, &result, began);
        result
    }

    fn show_result(&self, call: &Call, result: &io::Result<String>, began: Instant) {
        let shown = match result {
            // A command's output has been shown as it came.
            Ok(_) if call.name == ToolName::Exec => String::new(),
            _ => Watch::excerpt(result),
        };
        self.watch.end_tool(&shown, result, began.elapsed());
    }

    /// Takes the effects of the last call.
    pub(crate) fn take_effects(&self) -> Effects {
        std::mem::take(&mut self.effects.lock())
    }

    /// Returns the text of an MCP tool's result, and keeps its pictures.
    fn take_in(&self, result: io::Result<mcp::Output>) -> io::Result<String> {
        match result {
            Ok(output) => {
                self.effects.lock().pictures = output.pictures;
                Ok(shorten(&output.text, self.limit()))
            }
            Err(error) => Err(io::Error::other(shorten(&error.to_string(), self.limit()))),
        }
    }

    /// Runs a call of `write`, unless it would replace a file.
    pub(crate) async fn create_only(&self, call: &Call) -> io::Result<String> {
        let is_offered = self.definitions.iter().any(|tool| tool.name == call.name);
        if is_offered && let Some(path) = call.arguments["path"].as_str() {
            let path = path.to_owned();
            let absent = self.with_files(move |files| files.ensure_absent(&path));
            if let Err(error) = absent.await {
                return self.watch.refuse_tool(call, &error.to_string());
            }
        }
        self.call(call).await
    }

    /// Says whether the run's Issue is this agent's to work on, and waits for nothing.
    pub(crate) async fn has_work_left(&self) -> bool {
        let answer = self
            .services
            .gateway
            .ask(self.run, &AgentRequest::HasWorkLeft)
            .await;
        answer.unwrap_or(false)
    }

    async fn dispatch(&self, call: &Call) -> io::Result<String> {
        let name = call.name.as_str();
        let limit = self.limit();
        let Some(spec) = self.definitions.iter().find(|tool| tool.name == name) else {
            let names = Vec::from_iter(self.definitions.iter().map(|tool| tool.name.as_str()));
            return Err(io::Error::other(format!(
                "you have no tool named {name:.64}. Yours are: {}",
                names.join(", ")
            )));
        };
        if is_mcp_tool(name) {
            // An MCP server gets exactly what the model wrote.
            let arguments = arguments::parse(call)?;
            return self.take_in(self.mcp.call(name, arguments, &self.environment).await);
        }
        let call = cleaned(call, spec);
        if let Some(tool) = Registration::find(name) {
            return (tool.call)(self, &call).await;
        }
        let arguments = Value::Object(arguments::parse(&call)?);
        let output = self.call_gateway(name, arguments).await?;
        Ok(shorten(&output_text(output), limit))
    }
}

/// Returns None for a tool that neither this agent nor the gateway defines.
fn define(name: &str, run: &Run) -> Option<ToolSpec> {
    let definition = match Registration::find(name) {
        Some(tool) => (tool.define)(run)?,
        None => run.gateway_tools.get(name)?.clone(),
    };
    Some(ToolSpec::new(name, definition))
}

/// Converts arguments of the wrong type, and strips a model's markers from what people will read.
fn cleaned(call: &Call, spec: &ToolSpec) -> Call {
    let mut call = call.clone();
    call.arguments = arguments::conform(call.arguments, &spec.schema);
    for name in &spec.read_by_people {
        if let Some(Value::String(text)) = call.arguments.get_mut(name) {
            *text = reply_stream::for_people(text);
        }
    }
    call
}

/// A model reads a gateway tool's string as it is, and any other output as JSON.
fn output_text(output: Value) -> String {
    match output {
        Value::String(text) => text,
        other => other.to_string(),
    }
}
