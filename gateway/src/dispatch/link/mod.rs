//! One agent's connection, from taking its fence to giving it up.

mod runs;

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::extract::ws::{Message, WebSocket};
use cadre_protocol::{Findings, PING_SECONDS, ToAgent};
use cadre_store::{Lease, Link, Tenant};
use serde_json::json;
use tokio::time::{Instant, interval, sleep_until, timeout};
use uuid::Uuid;

use self::runs::LiveRun;
use crate::{
    Gateway,
    bus::{AgentId, News, Nudge},
};

const PING: Duration = Duration::from_secs(PING_SECONDS);

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
enum Hangup {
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
    // Which runs began or ended is unknown then. The next connection starts from what is stored.
    #[error(transparent)]
    Store(#[from] cadre_store::Error),
}

struct Connection {
    gateway: Arc<Gateway>,
    agent: AgentId,
    tenant: Tenant,
    link: Link,
    socket: WebSocket,
    runs: HashMap<Uuid, LiveRun>,
    agent_draining: bool,
    findings: Option<Findings>,
}

pub(super) async fn serve(
    gateway: Arc<Gateway>,
    agent: AgentId,
    tenant: Tenant,
    lease: Lease,
    socket: WebSocket,
) {
    let AgentId { namespace, name } = &agent;
    let link = match tenant.connect(name, &lease).await {
        Ok((link, dead)) => {
            gateway.bus.settled(&agent, &dead);
            link
        }
        Err(error) => {
            return tracing::warn!(namespace, agent = name, %error, "cannot take an agent's connection");
        }
    };
    tracing::info!(
        namespace,
        agent = name,
        fence = link.fence(),
        "agent connected"
    );
    gateway.metrics.agents.inc();
    let runs = HashMap::new();
    let mut connection = Connection {
        gateway: gateway.clone(),
        agent: agent.clone(),
        tenant,
        link,
        socket,
        runs,
        agent_draining: false,
        findings: None,
    };
    let Err(why) = connection.run(&lease).await;
    tracing::info!(namespace, agent = name, %why, "agent disconnected");
    gateway.metrics.agents.dec();

    let Connection {
        link, socket, runs, ..
    } = connection;
    drop(socket);
    // Until this commits the agent counts as connected. A lost lease leaves that to the publisher.
    while gateway.membership.lease().as_ref() == Some(&lease) {
        match link.disconnect().await {
            Ok(mut ended) => {
                ended.extend(runs.values().map(|run| run.message));
                gateway.bus.settled(&agent, &ended);
                return gateway.bus.publish(News::Linked(agent));
            }
            Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    }
}

impl Connection {
    async fn run(&mut self, lease: &Lease) -> Result<std::convert::Infallible, Hangup> {
        let gateway = self.gateway.clone();
        let mut nudges = gateway.bus.agents.subscribe(self.agent.clone());
        let mut edits = gateway
            .bus
            .companies
            .subscribe(self.agent.namespace.clone());
        // This connection hears it too, and so looks for work.
        gateway.bus.publish(News::Linked(self.agent.clone()));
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
                    match frame.ok_or(Hangup::Closed)?? {
                        Message::Text(text) => self.hear(serde_json::from_str(&text).map_err(|_| Hangup::Malformed)?).await?,
                        Message::Close(_) => return Err(Hangup::Closed),
                        _ => (),
                    }
                }
                nudges = nudges.next() => {
                    for nudge in nudges {
                        self.follow(nudge).await?;
                    }
                    self.begin_runs().await?;
                }
                _ = edits.next() => match gateway.cluster.view(&self.agent.namespace).available(&self.agent.name) {
                    Ok(_) => self.begin_runs().await?,
                    Err(_) => self.interrupt().await?,
                },
                _ = pings.tick() => {
                    if heard.elapsed() > 3 * PING {
                        return Err(Hangup::Silent);
                    }
                    self.send(Message::Ping(Default::default())).await?;
                }
                () = sleep_until(next_timer.unwrap_or(heard)), if next_timer.is_some() => self.end_overdue().await?,
                () = gateway.draining.cancelled(), if drain_until.is_none() => {
                    drain_until = Some(Instant::now() + gateway.options.drain);
                }
                () = gateway.membership.lost(lease) => return Err(Hangup::Fenced),
            }
            if drain_until.is_some_and(|until| self.runs.is_empty() || until <= Instant::now()) {
                self.interrupt().await?;
                return Err(Hangup::Draining);
            }
        }
    }

    async fn follow(&mut self, nudge: Nudge) -> Result<(), Hangup> {
        match nudge {
            Nudge::Work => (),
            Nudge::Cancel(run) => self.cancel(run).await?,
            Nudge::Doubt if !self.is_current().await? => return Err(Hangup::Fenced),
            Nudge::Doubt if self.runs.is_empty() => (),
            // The event of a cancellation may have been lost.
            Nudge::Doubt => {
                for run in self.link.cancelled_runs().await? {
                    self.cancel(run).await?;
                }
            }
        }
        Ok(())
    }

    async fn is_current(&mut self) -> Result<bool, Hangup> {
        let is_adopted = self
            .gateway
            .cluster
            .tenant(&self.agent.namespace)
            .await
            .is_ok_and(|now| now.id() != self.tenant.id());
        Ok(!is_adopted && self.link.is_current().await?)
    }

    async fn send(&mut self, message: Message) -> Result<(), Hangup> {
        Ok(timeout(3 * PING, self.socket.send(message))
            .await
            .map_err(|_| Hangup::Silent)??)
    }

    async fn tell(&mut self, frame: ToAgent) -> Result<(), Hangup> {
        self.send(Message::text(json!(frame).to_string())).await
    }
}
