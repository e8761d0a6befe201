//! The one binary.

mod agents;
mod channels;
mod chat;
mod connect;
mod copy;
mod costs;
mod crds;
mod credential;
mod decide;
mod files;
mod issue;
mod messages;
mod notices;
mod org;
mod output;
mod pairing;
mod route;
mod runs;
mod serve;
#[cfg(feature = "up")]
mod up;
mod workspace;

use std::{io, process::ExitCode};

use cadre_crds::{AgentState, Decision};
use clap::{Parser, Subcommand};

/// Runs a company of AI agents on Kubernetes.
#[derive(Parser)]
#[command(name = "cadre", version)]
enum Command {
    /// Run the whole system on this machine, in the foreground.
    #[cfg(feature = "up")]
    Up(up::Args),
    /// Talk to an agent.
    Chat(chat::Args),
    /// List what became of recent messages, dead letters included.
    Messages(messages::Args),
    /// List what an agent has said unprompted: heartbeats, jobs and sub-agents' results.
    Notices(notices::Args),
    /// See how the accounts on chat platforms fare.
    #[command(subcommand)]
    Channels(channels::Command),
    /// Let in strangers who have written to a Channel.
    #[command(subcommand)]
    Pairing(pairing::Command),
    /// Copy files to or from an agent's workspace.
    #[command(subcommand)]
    Workspace(workspace::Command),
    /// Show the org tree, with each agent's phase and spend.
    Org(org::Args),
    /// File, read and steer Issues.
    #[command(subcommand)]
    Issue(issue::Command),
    /// List recent runs, or cancel one.
    Runs(runs::List),
    /// Wake an agent for its most urgent open Issue.
    Wake(runs::Wake),
    /// Approve an Approval.
    Approve(decide::Args),
    /// Reject an Approval.
    Reject(decide::Args),
    /// Send an Approval back for revision.
    Revise(decide::Args),
    /// Stop an agent's runs, and hold its messages.
    Pause(agents::Named),
    /// Let a paused agent work again.
    Resume(agents::Named),
    /// Print manifests, to keep in Git.
    #[command(subcommand)]
    Export(agents::Export),
    /// Show what model calls have cost.
    Costs(costs::Args),
    /// Manage the Secrets that hold providers' keys and channels' tokens.
    #[command(subcommand)]
    Credential(credential::Command),
    /// Say which agent and session a message would go to.
    Route(route::Args),
    /// Print the CustomResourceDefinitions.
    Crds(crds::Args),
    /// Copy this program into a folder, so that it runs in any image. Agents' init containers do this.
    CopyTo { folder: std::path::PathBuf },
    #[command(flatten)]
    Serve(Component),
}

#[derive(Subcommand)]
enum Component {
    /// Run the controller.
    Controller(serve::Controller),
    /// Run a gateway replica.
    Gateway(serve::Gateway),
    /// Run an agent. This is the command of its pod.
    Agent(serve::Agent),
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            #[cfg(feature = "up")]
            Self::Up(args) => args.run().await,
            Self::Chat(args) => args.run().await,
            Self::Messages(args) => args.run().await,
            Self::Notices(args) => args.run().await,
            Self::Channels(command) => command.run().await,
            Self::Pairing(command) => command.run().await,
            Self::Workspace(command) => command.run().await,
            Self::Org(args) => args.run().await,
            Self::Issue(command) => command.run().await,
            Self::Runs(args) => args.run().await,
            Self::Wake(args) => args.run().await,
            Self::Approve(args) => args.run(Decision::Approved).await,
            Self::Reject(args) => args.run(Decision::Rejected).await,
            Self::Revise(args) => args.run(Decision::RevisionRequested).await,
            Self::Pause(agent) => agent.set_state(AgentState::Paused).await,
            Self::Resume(agent) => agent.set_state(AgentState::Active).await,
            Self::Export(command) => command.run().await,
            Self::Costs(args) => args.run().await,
            Self::Credential(command) => command.run().await,
            Self::Route(args) => args.run().await,
            Self::Crds(args) => args.run(),
            Self::CopyTo { folder } => copy::to(&folder),
            Self::Serve(component) => {
                cadre_service::init_logs();
                let shutdown = cadre_service::shutdown_signal()?;
                match component {
                    Component::Controller(args) => args.run(shutdown).await,
                    Component::Gateway(args) => args.run(shutdown).await,
                    Component::Agent(args) => args.run(shutdown).await,
                }
            }
        }
    }
}

fn main() -> ExitCode {
    let command = Command::parse();
    // Two TLS providers are linked in, and rustls will not choose. This fails only if one is set.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut runtime = match command {
        // There may be thousands of agents, and each mostly waits.
        Command::Serve(Component::Agent(_)) => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let run = |runtime: tokio::runtime::Runtime| {
        let result = runtime.block_on(command.run());
        // A thread may still be reading standard input or unpacking a download.
        runtime.shutdown_background();
        result
    };
    match runtime.enable_all().build().map_err(Into::into).and_then(run) {
        Ok(()) => ExitCode::SUCCESS,
        // As in `cadre crds | head`.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("cadre: {}", output::explain(&error));
            let setup = matches!(error.downcast_ref(), Some(cadre_agent::Error::Setup(_)));
            if setup { cadre_rules::workload::SETUP_FAILED.into() } else { ExitCode::FAILURE }
        }
    }
}
