//! The client for MCP servers. A program is started when a run first needs its tools, and then
//! stays up. A server with a URL is reached through the gateway, with the run's key, and only by
//! runs that need it. A guest's calls go to a copy of the program that lasts for their run, and is
//! confined like their other tools.

mod connection;
mod pictures;
mod schema;

use std::{
    collections::{BTreeMap, HashMap},
    io,
    sync::Arc,
    time::Duration,
};

use cadre_protocol::{GuardedTool, McpFault, McpServer, Run, declares_destructive, quoted};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout};

pub(crate) use self::connection::{Connection, Output, piped};
use crate::{
    environment::{Host, ToolEnvironment},
    gateway::Gateway,
    model::ToolSpec,
    shell,
};

/// `npx` may have to download the server first.
const START_TIME: Duration = Duration::from_secs(60);
const HTTP_START_TIME: Duration = Duration::from_secs(15);
/// A list of tools is cached for this long, and a failure for `FAULT_LIFE`.
const LIST_LIFE: Duration = Duration::from_secs(300);
const FAULT_LIFE: Duration = Duration::from_secs(30);
const MAX_TOOLS: usize = 100;
const INSTRUCTION_CHARS: usize = 2048;

/// Says whether this is the name of an MCP tool, which is `SERVER__TOOL`.
pub(crate) fn is_mcp_tool(name: &str) -> bool {
    name.contains("__")
}

#[derive(Default)]
struct State {
    /// Only a server that is a program has a connection here.
    connection: Option<Arc<Connection>>,
    listing: Listing,
    fresh_until: Option<Instant>,
}

#[derive(Clone, Default)]
struct Listing {
    tools: Vec<rmcp::model::Tool>,
    /// The server says this about using its tools.
    instructions: Option<String>,
}

#[derive(PartialEq, Eq, Hash)]
struct ServerKey {
    name: String,
    version: String,
}

impl ServerKey {
    fn of(server: &McpServer) -> Self {
        Self {
            name: server.name.clone(),
            version: server.version.clone(),
        }
    }
}

type SharedState = Arc<tokio::sync::Mutex<State>>;

#[derive(Default)]
pub(crate) struct Servers {
    states: Mutex<HashMap<ServerKey, SharedState>>,
    faults: Mutex<BTreeMap<String, McpFault>>,
}

impl Servers {
    pub(crate) fn faults(&self) -> BTreeMap<String, String> {
        self.faults
            .lock()
            .iter()
            .map(|(name, why)| (format!("mcp/{name}"), why.to_string()))
            .collect()
    }

    /// Forgets the servers that have been edited or removed. Returns whether there were any.
    pub(crate) fn forget_outdated(&self, current: &[McpServer]) -> bool {
        self.faults
            .lock()
            .retain(|name, _| current.iter().any(|server| server.name == *name));
        let mut states = self.states.lock();
        let before = states.len();
        states.retain(|key, _| current.iter().any(|server| ServerKey::of(server) == *key));
        states.len() < before
    }

    fn state(&self, server: &McpServer) -> SharedState {
        self.states
            .lock()
            .entry(ServerKey::of(server))
            .or_default()
            .clone()
    }
}

struct OfferedTool<'a> {
    spec: ToolSpec,
    server: &'a McpServer,
    /// The server knows the tool by this name.
    own_name: String,
    /// Each call waits for an Approval.
    asks: bool,
}

/// Holds what the servers offer one run.
pub(crate) struct Offer<'a> {
    servers: &'a Servers,
    host: &'a Host,
    gateway: &'a Gateway,
    run: &'a Run,
    tools: Vec<OfferedTool<'a>>,
    /// The key is a server's name.
    instructions: BTreeMap<&'a str, String>,
    /// These lead to servers with a URL, and to the programs that were started for a guest.
    connections: Mutex<HashMap<String, Arc<Connection>>>,
}

impl<'a> Offer<'a> {
    pub(crate) async fn of(
        servers: &'a Servers,
        host: &'a Host,
        gateway: &'a Gateway,
        run: &'a Run,
    ) -> Self {
        let mut offer = Self {
            servers,
            host,
            gateway,
            run,
            tools: Vec::new(),
            instructions: BTreeMap::new(),
            connections: Mutex::default(),
        };
        let mcp = &run.setup.mcp;
        let wanted = mcp.servers.iter().filter(|_| {
            run.adapter.is_none() && run.model.as_ref().is_some_and(|model| model.tools)
        });
        let listed = futures::future::join_all(
            wanted.map(async |server| (server, offer.list(server).await)),
        )
        .await;
        for (server, listing) in listed {
            if let Some(text) = listing.instructions {
                offer.instructions.insert(&server.name, text);
            }
            for tool in listing.tools {
                offer.add(server, tool);
            }
        }
        offer.tools.truncate(MAX_TOOLS);
        offer
    }

    /// Offers a server's tool, unless the policy denies it or its name is taken.
    fn add(&mut self, server: &'a McpServer, tool: rmcp::model::Tool) {
        let Some(name) = self.run.setup.mcp.permitted(&server.name, &tool.name) else {
            return;
        };
        if self.tools.iter().any(|other| other.spec.name == name) {
            return;
        }
        let hints = tool.annotations.clone().unwrap_or_default();
        let is_destructive = declares_destructive(hints.destructive_hint, hints.read_only_hint);
        let asks = (is_destructive && server.asks_if_destructive)
            || self.run.setup.mcp.lists_to_ask(&server.name, &tool.name);
        let description = tool.description.as_deref().unwrap_or(&tool.name);
        let spec = ToolSpec {
            name,
            description: format!("{description:.1024}"),
            schema: Value::Object(schema::as_one_object((*tool.input_schema).clone())).into(),
            read_by_people: Vec::new(),
        };
        self.tools.push(OfferedTool {
            spec,
            server,
            own_name: tool.name.into(),
            asks,
        });
    }

    fn find(&self, name: &str) -> Option<&OfferedTool<'a>> {
        self.tools.iter().find(|tool| tool.spec.name == name)
    }

    /// Returns whether each call of the tool waits for an Approval.
    pub(crate) fn asks(&self, name: &str) -> bool {
        self.find(name).is_some_and(|tool| tool.asks)
    }

    pub(crate) fn as_guarded(&self, name: &str) -> Option<GuardedTool> {
        self.find(name).map(|tool| GuardedTool::Mcp {
            server: tool.server.name.clone(),
            tool: tool.own_name.clone(),
        })
    }

    pub(crate) fn definitions(&self) -> impl Iterator<Item = ToolSpec> {
        self.tools.iter().map(|tool| tool.spec.clone())
    }

    /// Returns the system prompt's sections on what the servers say whose tools the run has.
    pub(crate) fn instructions(&self) -> String {
        let is_used = |name: &str| self.tools.iter().any(|tool| tool.server.name == name);
        let used = self
            .instructions
            .iter()
            .filter(|(name, text)| is_used(name) && !text.trim().is_empty());
        let section = |(name, text): (_, &String)| {
            let said = quoted(&format!("{text:.INSTRUCTION_CHARS$}"));
            format!("\n\n## About the tools named {name}__*\n\nTheir server says:\n{said}")
        };
        used.map(section).collect()
    }

    /// Connects to a server. A program runs in `environment`, if there is one.
    async fn dial(
        &self,
        server: &McpServer,
        environment: Option<&ToolEnvironment>,
    ) -> Result<Connection, McpFault> {
        let Self {
            host, gateway, run, ..
        } = *self;
        let Some((name, arguments)) = server.command.split_first() else {
            return Connection::through_gateway(gateway, run, &server.name).await;
        };
        let start = || async move {
            match environment {
                Some(environment) => {
                    let command = piped(environment.program(name, arguments));
                    environment.spawn(run.network.into(), command).await
                }
                None => {
                    let command = shell::program(&host.volume, name, arguments);
                    let mut command = piped(command);
                    let spawn = move || cadre_process::Group::spawn(&mut command);
                    host.sandbox.run(run.network, spawn).await
                }
            }
        };
        Connection::to_program(start).await
    }

    async fn connect(
        &self,
        server: &McpServer,
        state: &mut State,
    ) -> Result<Arc<Connection>, McpFault> {
        let known = state
            .connection
            .clone()
            .or_else(|| self.connections.lock().get(&server.name).cloned());
        if let Some(connection) = known.filter(|connection| connection.is_open()) {
            return Ok(connection);
        }
        let start_time = if server.command.is_empty() {
            HTTP_START_TIME
        } else {
            START_TIME
        };
        let connection = Arc::new(
            timeout(start_time, self.dial(server, None))
                .await
                .map_err(|_| McpFault::Timeout)??,
        );
        if server.command.is_empty() {
            self.connections
                .lock()
                .insert(server.name.clone(), connection.clone());
        } else {
            state.connection = Some(connection.clone());
        }
        Ok(connection)
    }

    /// The shared program has the owners' files and state, so a guest gets one of their own.
    async fn connect_for_guest(
        &self,
        server: &McpServer,
        environment: &ToolEnvironment,
    ) -> Result<Arc<Connection>, McpFault> {
        let known = self.connections.lock().get(&server.name).cloned();
        if let Some(connection) = known.filter(|connection| connection.is_open()) {
            return Ok(connection);
        }
        let connection = Arc::new(
            timeout(START_TIME, self.dial(server, Some(environment)))
                .await
                .map_err(|_| McpFault::Timeout)??,
        );
        self.connections
            .lock()
            .insert(server.name.clone(), connection.clone());
        Ok(connection)
    }

    fn record_fault<T>(
        &self,
        server: &McpServer,
        result: Result<T, McpFault>,
    ) -> Result<T, McpFault> {
        let mut faults = self.servers.faults.lock();
        faults.remove(&server.name);
        result.inspect_err(|why| _ = faults.insert(server.name.clone(), why.clone()))
    }

    async fn list(&self, server: &McpServer) -> Listing {
        let state = self.servers.state(server);
        let mut state = state.lock().await;
        if state.fresh_until <= Some(Instant::now()) {
            let listed = async {
                let connection = self.connect(server, &mut state).await?;
                let tools = timeout(HTTP_START_TIME, connection.client.list_all_tools())
                    .await
                    .map_err(|_| McpFault::Timeout)?;
                let instructions = connection
                    .client
                    .peer_info()
                    .and_then(|info| info.instructions.clone());
                Ok(Listing {
                    tools: tools.map_err(|error| {
                        connection::fault_in(&error).unwrap_or(McpFault::NoToolList)
                    })?,
                    instructions,
                })
            };
            let listed = self.record_fault(server, listed.await);
            let life = if listed.is_ok() {
                LIST_LIFE
            } else {
                FAULT_LIFE
            };
            state.fresh_until = Some(Instant::now() + life);
            state.listing = listed.unwrap_or_default();
        }
        state.listing.clone()
    }

    /// Ends the run's own connections, while its key still works.
    pub(crate) async fn close(&self) {
        let connections = std::mem::take(&mut *self.connections.lock());
        for connection in connections.into_values().filter_map(Arc::into_inner) {
            connection.close().await;
        }
    }

    pub(crate) async fn call(
        &self,
        name: &str,
        arguments: Map<String, Value>,
        environment: &ToolEnvironment,
    ) -> io::Result<Output> {
        let OfferedTool {
            server, own_name, ..
        } = self.find(name).ok_or(io::ErrorKind::NotFound)?;
        let connected = if self.run.guest.is_some() && !server.command.is_empty() {
            self.connect_for_guest(server, environment).await
        } else {
            self.record_fault(
                server,
                self.connect(server, &mut *self.servers.state(server).lock().await)
                    .await,
            )
        };
        let connection = connected.map_err(|fault| io::Error::other(fault.call_error()))?;
        connection.call(self.run, own_name, arguments).await
    }
}
