//! The agent workload. It dials the gateway, listens on nothing, and holds no provider key.
//!
//! Its volume has all that it keeps:
//!
//! | Path | Holds |
//! |---|---|
//! | `workspace/` | the files that its tools work on |
//! | `sessions/<id>.jsonl` | one transcript a session |
//! | `home/`, `tmp/` | `HOME` and `TMPDIR` of its shell |
//! | `placed.json` | which workspace files came from the manifest |

mod adapter;
mod connection;
mod context;
mod model;
mod output;
mod prompt;
mod sandbox;
mod shell;
mod speech;
mod tools;
mod transcript;
mod turn;
mod volume;
mod workspace;

use std::{io, path::PathBuf, sync::Arc};

pub use sandbox::confinement_gap;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use crate::{model::Models, sandbox::Sandbox, volume::Volume, workspace::Placer};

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
    #[error("cannot set up the model client: {0}")]
    Client(reqwest::Error),
}

/// What all runs share.
struct Agent {
    options: Options,
    volume: Volume,
    sandbox: Sandbox,
    placer: Placer,
    models: Models,
    /// Read while a program whose run was cancelled is on its way out.
    stopping: Arc<RwLock<()>>,
}

impl Agent {
    fn token(&self) -> io::Result<String> {
        Ok(std::fs::read_to_string(&self.options.token_file)?.trim().to_owned())
    }
}

/// Works until `shutdown`, then finishes the runs that it has.
pub async fn run(options: Options, shutdown: CancellationToken) -> Result<(), Error> {
    let Some(volume) = shutdown.run_until_cancelled(Volume::open(&options.data)).await else { return Ok(()) };
    let volume = volume.map_err(|error| Error::Volume(options.data.clone(), error))?;
    let agent = Agent {
        sandbox: Sandbox::new(options.confine.then(|| volume.writable())),
        placer: Placer::new(&volume),
        models: Models::new(&options.gateway_url).map_err(Error::Client)?,
        stopping: Arc::default(),
        volume,
        options,
    };
    if let Some(command) = &agent.options.setup_command {
        shutdown.run_until_cancelled(shell::set_up(&agent, command)).await.transpose().map_err(Error::Setup)?;
    }
    connection::keep(&agent, &shutdown).await
}
