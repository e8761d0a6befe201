//! All runs share this state. Lower modules are lent only the parts that they use.

use std::{collections::BTreeMap, convert::Infallible, io, sync::Arc, time::Duration};

use cadre_protocol::{Audience, Findings, has_tasks};
use parking_lot::Mutex;
use tokio::{sync::RwLock, time::sleep};

use crate::{
    environment::Host,
    gateway::Gateway,
    guest, mcp,
    memory::Memory,
    received,
    steps::KnownQuirks,
    text,
    tools::{self, Processes},
    workspace::Placer,
    worktree::Worktrees,
};

const FIRST_CLEANUP: Duration = Duration::from_secs(5);
const CLEANUP_INTERVAL: Duration = Duration::from_secs(3600);

pub(crate) struct Agent {
    pub(crate) host: Host,
    pub(crate) gateway: Gateway,
    pub(crate) placer: Placer,
    pub(crate) quirks: KnownQuirks,
    pub(crate) servers: mcp::Servers,
    pub(crate) worktrees: Worktrees,
    processes: Processes,
    memory: Memory,
    /// The last run could not read these files and skills.
    pub(crate) faults: Mutex<BTreeMap<String, String>>,
    /// A program whose run was cancelled holds a read lock on this until it has stopped.
    pub(crate) stopping: Arc<RwLock<()>>,
}

impl Agent {
    pub(crate) fn new(host: Host, gateway: Gateway) -> Self {
        Self {
            placer: Placer::new(&host.volume),
            memory: Memory::new(host.volume.clone(), gateway.clone()),
            quirks: KnownQuirks::default(),
            servers: mcp::Servers::default(),
            worktrees: Worktrees::default(),
            processes: Processes::default(),
            faults: Mutex::default(),
            stopping: Arc::default(),
            host,
            gateway,
        }
    }

    pub(crate) fn tool_services(&self) -> tools::Services<'_> {
        tools::Services {
            host: &self.host,
            gateway: &self.gateway,
            placer: &self.placer,
            processes: &self.processes,
            memory: &self.memory,
        }
    }

    pub(crate) fn token(&self) -> io::Result<String> {
        Ok(std::fs::read_to_string(&self.host.token_file)?
            .trim()
            .to_owned())
    }

    pub(crate) fn findings(&self) -> Findings {
        let has_tasks = text::read(&self.host.volume.workspace.join("HEARTBEAT.md"))
            .is_ok_and(|text| has_tasks(&text));
        let mut problems = self.faults.lock().clone();
        problems.extend(self.servers.faults());
        for tool in self.quirks.refused_tools() {
            problems.insert(format!("tool/{tool}"), "Refused".into());
        }
        if self.host.volume.balance_reserve() {
            problems.insert("volume".into(), "Full".into());
        }
        Findings {
            has_tasks,
            problems,
        }
    }

    /// Deletes expired folders and files, once an hour.
    pub(crate) async fn clean_up(&self) -> Infallible {
        // A run that woke the agent comes first.
        sleep(FIRST_CLEANUP).await;
        loop {
            let volume = self.host.volume.clone();
            let clean_up = move || {
                guest::forget_strangers(&volume);
                for audience in [Audience::Owner, Audience::Member, Audience::Stranger] {
                    // Nothing needs room, so nothing can fail to get it.
                    let _ = received::Pool::of(&volume, audience, &volume.workspace).make_room(0);
                }
            };
            let _ = tokio::task::spawn_blocking(clean_up).await;
            sleep(CLEANUP_INTERVAL).await;
        }
    }
}
