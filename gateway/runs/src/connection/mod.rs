//! Serves one agent's connection, from taking its fence to giving it up.

mod begin;
mod end;
mod frames;
mod live_run;

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::extract::ws::{Message, WebSocket};
use cadre_core::{
    Core,
    bus::{AgentId, Event, Signal},
};
use cadre_protocol::{Findings, PING_SECONDS, ToAgent};
use cadre_store::{AgentLease, Lease, Tenant};
use tokio::time::{Instant, interval, sleep_until, timeout};
use uuid::Uuid;

use self::live_run::LiveRun;

const PING: Duration = Duration::from_secs(PING_SECONDS);

/// This is why a connection ends.
#[derive(Debug, thiserror::Error)]
enum DisconnectReason {
    #[error("the agent hung up")]
    Closed,
    #[error("the agent fell silent")]
    Silent,
    #[error("the connection is no longer this replica's")]
    Fenced,
    #[error("the gateway is stopping")]
    Draining,
    #[error("the agent sent a malformed frame")]
    Malformed,
    #[error(transparent)]
    Socket(#[from] axum::Error),
    // After this error it is unknown which runs began or ended. The next connection starts from
    // what is stored.
    #[error(transparent)]
    Store(#[from] cadre_store::Error),
}

struct Connection {
    core: Arc<Core>,
    agent: AgentId,
    tenant: Tenant,
    agent_lease: AgentLease,
    socket: WebSocket,
    runs: HashMap<Uuid, LiveRun>,
    agent_draining: bool,
    findings: Option<Findings>,
}

pub(super) async fn serve(
    core: Arc<Core>,
    agent: AgentId,
    tenant: Tenant,
    lease: Lease,
    socket: WebSocket,
) {
    let AgentId { namespace, name } = &agent;
    let agent_lease = match tenant.connect(name, &lease).await {
        Ok((agent_lease, dead)) => {
            core.bus.settled(&agent, &dead);
            agent_lease
        }
        Err(error) => {
            tracing::warn!(namespace, agent = name, %error, "cannot take an agent's connection");
            return;
        }
    };
    tracing::info!(
        namespace,
        agent = name,
        fence = agent_lease.fence(),
        "agent connected"
    );
    core.metrics.agents.inc();
    let runs = HashMap::new();
    let mut connection = Connection {
        core: core.clone(),
        agent: agent.clone(),
        tenant,
        agent_lease,
        socket,
        runs,
        agent_draining: false,
        findings: None,
    };
    let Err(why) = connection.run(&lease).await;
    tracing::info!(namespace, agent = name, %why, "agent disconnected");
    core.metrics.agents.dec();

    let Connection {
        agent_lease,
        socket,
        runs,
        ..
    } = connection;
    drop(socket);
    // Until this commits, the agent counts as connected. If the lease is lost, the leader does it
    // instead.
    while core.replica.membership.lease().as_ref() == Some(&lease) {
        match agent_lease.disconnect().await {
            Ok(mut ended) => {
                ended.extend(runs.values().map(|run| run.message));
                core.bus.settled(&agent, &ended);
                return core.bus.publish(Event::Linked(agent));
            }
            Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    }
}

impl Connection {
    async fn run(&mut self, lease: &Lease) -> Result<std::convert::Infallible, DisconnectReason> {
        let core = self.core.clone();
        let mut signals = core.bus.agents.subscribe(self.agent.clone());
        let mut edits = core.bus.companies.subscribe(self.agent.namespace.clone());
        // This connection gets the event too, and so looks for work.
        core.bus.publish(Event::Linked(self.agent.clone()));
        let mut pings = interval(PING);
        let mut heard = Instant::now();
        let mut drain_until = None;
        loop {
            let next_timer = self
                .runs
                .values()
                .map(|run| run.until)
                .chain(drain_until)
                .min();
            tokio::select! {
                frame = self.socket.recv() => {
                    heard = Instant::now();
                    match frame.ok_or(DisconnectReason::Closed)?? {
                        Message::Text(text) => {
                            let frame = serde_json::from_str(&text)
                                .map_err(|_| DisconnectReason::Malformed)?;
                            self.handle_frame(frame).await?;
                        }
                        Message::Close(_) => return Err(DisconnectReason::Closed),
                        _ => (),
                    }
                }
                signals = signals.next() => {
                    for signal in signals {
                        self.follow(signal).await?;
                    }
                    self.begin_runs().await?;
                }
                _ = edits.next() => {
                    let view = core.cluster.view(&self.agent.namespace);
                    if view.available(&self.agent.name).is_ok() {
                        self.begin_runs().await?;
                    } else {
                        self.interrupt().await?;
                    }
                }
                _ = pings.tick() => {
                    if heard.elapsed() > 3 * PING {
                        return Err(DisconnectReason::Silent);
                    }
                    self.send(Message::Ping(Default::default())).await?;
                }
                () = sleep_until(next_timer.unwrap_or(heard)), if next_timer.is_some() => {
                    self.end_overdue().await?;
                }
                () = core.replica.draining.cancelled(), if drain_until.is_none() => {
                    drain_until = Some(Instant::now() + core.replica.drain);
                }
                () = core.replica.membership.lost(lease) => return Err(DisconnectReason::Fenced),
            }
            if drain_until.is_some_and(|until| self.runs.is_empty() || until <= Instant::now()) {
                self.interrupt().await?;
                return Err(DisconnectReason::Draining);
            }
        }
    }

    async fn follow(&mut self, signal: Signal) -> Result<(), DisconnectReason> {
        match signal {
            Signal::Work => (),
            Signal::CheckWorktree(run) => self.send_frame(ToAgent::CheckWorktree { run }).await?,
            Signal::Cancel(run) => self.cancel(run).await?,
            Signal::Recheck if !self.is_current().await? => return Err(DisconnectReason::Fenced),
            Signal::Recheck if self.runs.is_empty() => (),
            // The event of a cancellation may have been lost.
            Signal::Recheck => {
                for run in self.agent_lease.cancelled_runs().await? {
                    self.cancel(run).await?;
                }
            }
        }
        Ok(())
    }

    async fn is_current(&mut self) -> Result<bool, DisconnectReason> {
        let is_adopted = self
            .core
            .cluster
            .tenant(&self.agent.namespace)
            .await
            .is_ok_and(|now| now.id() != self.tenant.id());
        Ok(!is_adopted && self.agent_lease.is_current().await?)
    }

    async fn send(&mut self, message: Message) -> Result<(), DisconnectReason> {
        Ok(timeout(3 * PING, self.socket.send(message))
            .await
            .map_err(|_| DisconnectReason::Silent)??)
    }

    async fn send_frame(&mut self, frame: ToAgent) -> Result<(), DisconnectReason> {
        let text = serde_json::to_string(&frame).expect("a frame's maps have texts as keys");
        self.send(Message::text(text)).await
    }
}
