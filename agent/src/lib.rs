//! The agent workload. It dials the gateway, listens on nothing, and holds no provider key.
//!
//! Its volume has all that it keeps:
//!
//! | Path | Holds |
//! |---|---|
//! | `workspace/` | the files that its tools work on |
//! | `sessions/<id>.jsonl` | one transcript a session |
//! | `home/`, `tmp/` | `HOME` and `TMPDIR` of its shell |
//! | `skills/` | the bundled and the company's skills |
//! | `sandboxes/` | the folders of sandboxed sessions |
//! | `members/`, `strangers/` | a folder for each person or group that is no owner |
//! | `reserve` | room that is given up when the volume fills |
//! | `index/` | what memory search has derived, which may be deleted |
//! | `placed.json` | which workspace files came from the manifest |

mod adapter;
mod attachments;
pub mod batches;
mod connection;
mod context;
mod environment;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod guest;
mod mcp;
mod memory;
mod model;
mod output;
mod prompt;
mod received;
mod reply_stream;
mod sandbox;
mod shell;
mod skills;
mod steps;
mod text;
mod tools;
mod transcript;
mod transfer;
mod turn;
mod volume;
mod workspace;

use std::{
    collections::BTreeMap, convert::Infallible, io, path::PathBuf, sync::Arc, time::Duration,
};

use cadre_protocol::{ASK_PATH, AgentRequest, Audience, Findings, Run, has_tasks};
use parking_lot::Mutex;
pub use prompt::preview;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
pub use sandbox::confinement_gap;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{sync::RwLock, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    model::Models,
    sandbox::{Sandbox, SandboxPolicy},
    volume::Volume,
    workspace::Placer,
};

const FIRST_TIDYING: Duration = Duration::from_secs(5);
const TIDYING: Duration = Duration::from_secs(3600);

pub struct Options {
    pub gateway_url: String,
    /// Read again for each use, because the token in it is rotated.
    pub token_file: PathBuf,
    pub data: PathBuf,
    /// Confines tools with Landlock, for where no pod does.
    pub confine: bool,
    pub setup_command: Option<String>,
    /// Under confinement, keeps the setup command off the network.
    pub setup_offline: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the volume at {0}; it must be writable by this user: {1}")]
    Volume(PathBuf, io::Error),
    #[error("the gateway's URL must be http://HOST:PORT, not {0}")]
    GatewayUrl(String),
    #[error("sandbox.setupCommand failed: {0}")]
    Setup(io::Error),
    #[error("cannot keep the agent's memory from its own commands: {0}")]
    Shield(io::Error),
    #[error("cannot set up the model client: {0}")]
    Client(reqwest::Error),
}

/// What all runs share.
struct Agent {
    options: Options,
    volume: Arc<Volume>,
    sandbox: Sandbox,
    placer: Placer,
    models: Models,
    quirks: steps::KnownQuirks,
    servers: mcp::Servers,
    processes: tools::Processes,
    /// Held while the memory index changes.
    indexing: Arc<tokio::sync::Mutex<()>>,
    /// The files and skills that the last run could not read.
    faults: Mutex<BTreeMap<String, String>>,
    /// Read while a program whose run was cancelled is on its way out.
    stopping: Arc<RwLock<()>>,
}

impl Agent {
    fn token(&self) -> io::Result<String> {
        Ok(std::fs::read_to_string(&self.options.token_file)?
            .trim()
            .to_owned())
    }

    async fn ask<T: DeserializeOwned>(&self, run: &Run, ask: &AgentRequest) -> io::Result<T> {
        self.post(run, ASK_PATH, ask).await
    }

    /// Posts to the gateway for `run`. A refusal is an error in its words.
    async fn post<T: DeserializeOwned>(
        &self,
        run: &Run,
        path: &str,
        body: &impl serde::Serialize,
    ) -> io::Result<T> {
        let request = self
            .models
            .http
            .post(format!("{}{path}", self.models.gateway_url))
            .bearer_auth(&run.key)
            .json(body);
        let response = request
            .send()
            .await
            .map_err(|_| io::Error::other("the gateway cannot be reached"))?;
        if response.status().is_success() {
            return response
                .json()
                .await
                .map_err(|_| io::Error::other("the gateway's answer broke off"));
        }
        let refusal: Value = response.json().await.unwrap_or_default();
        Err(io::Error::other(
            refusal["error"]["message"]
                .as_str()
                .unwrap_or("the gateway refused")
                .to_owned(),
        ))
    }

    fn findings(&self) -> Findings {
        let has_tasks = text::read(&self.volume.workspace.join("HEARTBEAT.md"))
            .is_ok_and(|text| has_tasks(&text));
        let refused_tools = self
            .quirks
            .refused_tools()
            .into_iter()
            .map(|tool| (format!("tool/{tool}"), "Refused".into()));
        let faults = self.faults.lock().clone().into_iter();
        let full = self
            .volume
            .balance_reserve()
            .then(|| ("volume".into(), "Full".into()));
        Findings {
            has_tasks,
            problems: faults
                .chain(self.servers.faults())
                .chain(refused_tools)
                .chain(full)
                .collect(),
        }
    }

    /// Deletes what has outlived its time, now and then.
    async fn tidy(&self) -> Infallible {
        // A run that woke the agent comes first.
        sleep(FIRST_TIDYING).await;
        loop {
            let volume = self.volume.clone();
            let tidy = move || {
                guest::forget_strangers(&volume);
                for audience in [Audience::Owner, Audience::Member, Audience::Stranger] {
                    // Nothing needs room, so nothing can fail to get it.
                    let _ = received::Pool::of(&volume, audience, &volume.workspace).make_room(0);
                }
            };
            let _ = tokio::task::spawn_blocking(tidy).await;
            sleep(TIDYING).await;
        }
    }
}

/// Works until `shutdown`, then finishes the runs that it has.
pub async fn run(options: Options, shutdown: CancellationToken) -> Result<(), Error> {
    let Some(volume) = shutdown
        .run_until_cancelled(Volume::open(&options.data))
        .await
    else {
        return Ok(());
    };
    let volume = volume.map_err(|error| Error::Volume(options.data.clone(), error))?;
    // Its memory has other people's conversations, and its commands run as the same user.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .map_err(|error| Error::Shield(error.into()))?;
    let agent = Agent {
        sandbox: match options.confine {
            true => Sandbox::new(SandboxPolicy {
                readable: vec![volume.skills.clone()],
                writable: volume.writable(),
                ..SandboxPolicy::default()
            }),
            false => Sandbox::default(),
        },
        quirks: Default::default(),
        servers: Default::default(),
        processes: Default::default(),
        indexing: Arc::default(),
        faults: Mutex::default(),
        placer: Placer::new(&volume),
        models: Models::new(&options.gateway_url).map_err(Error::Client)?,
        stopping: Arc::default(),
        volume: volume.into(),
        options,
    };
    if let Some(command) = &agent.options.setup_command {
        shutdown
            .run_until_cancelled(shell::set_up(&agent, command))
            .await
            .transpose()
            .map_err(Error::Setup)?;
    }
    tokio::select! {
        ended = connection::keep(&agent, &shutdown) => ended,
        never = agent.tidy() => match never {},
    }
}
