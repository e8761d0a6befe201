//! The connection to the gateway. Runs belong to it: when it ends, the gateway has fenced them
//! out, so they are dropped and come again on the next one.

use std::{collections::HashMap, sync::Arc, time::Duration};

use cadre_protocol::{CONNECT_PATH, Outcome, PING_SECONDS, Run, ToAgent, ToGateway, WorktreeState};
use futures::{
    SinkExt, StreamExt,
    future::{AbortHandle, abortable},
    stream::FuturesUnordered,
};
use tokio::{
    net::TcpStream,
    sync::mpsc,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async_with_config,
    tungstenite::{ClientRequestBuilder, Message, http::Uri, protocol::WebSocketConfig},
};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{agent::Agent, turn, worktree};

const SILENCE_LIMIT: Duration = Duration::from_secs(3 * PING_SECONDS);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(2);
const CLOSE_TIME: Duration = Duration::from_secs(5);

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;
type ConnectionError = Box<dyn std::error::Error + Send + Sync>;

/// Returns the address to dial, or None if the gateway's URL is not plain HTTP.
pub(crate) fn uri(gateway_url: &str) -> Option<Uri> {
    let host = gateway_url.strip_prefix("http://")?.trim_end_matches('/');
    format!("ws://{host}{CONNECT_PATH}").parse().ok()
}

/// Stays connected, and dials again after each failure, until `shutdown` has drained the runs.
pub(crate) async fn keep(agent: &Agent, uri: Uri, shutdown: &CancellationToken) {
    let mut retry = FIRST_RETRY;
    while let Some(dialled) = shutdown.run_until_cancelled(dial(agent, uri.clone())).await {
        let began = Instant::now();
        let ended = match dialled {
            Ok(socket) => serve(agent, socket, shutdown).await,
            Err(error) => Err(error),
        };
        let Err(error) = ended else { break };
        tracing::warn!(%error, "no connection to the gateway; dialling again");
        retry = if began.elapsed() > LAST_RETRY {
            FIRST_RETRY
        } else {
            LAST_RETRY.min(retry * 2)
        };
        // A restarted gateway should not be dialled by every agent in the same instant.
        shutdown
            .run_until_cancelled(sleep(retry.mul_f64(rand::random_range(0.5..1.0))))
            .await;
    }
}

async fn dial(agent: &Agent, uri: Uri) -> Result<Socket, ConnectionError> {
    let request = ClientRequestBuilder::new(uri)
        .with_header("authorization", format!("Bearer {}", agent.token()?));
    let config = WebSocketConfig::default()
        .read_buffer_size(8 << 10)
        .max_frame_size(None);
    let (socket, _) = timeout(
        Duration::from_secs(10),
        connect_async_with_config(request, Some(config), true),
    )
    .await??;
    *agent.host.gateway_address.lock() = socket.get_ref().get_ref().peer_addr().ok();
    tracing::info!("connected to the gateway");
    Ok(socket)
}

/// Returns `Ok` once it has drained.
async fn serve(
    agent: &Agent,
    mut socket: Socket,
    shutdown: &CancellationToken,
) -> Result<(), ConnectionError> {
    let (outgoing, mut to_send) = mpsc::unbounded_channel();
    // Runs are polled here rather than spawned, so one that is dropped has stopped for good.
    let mut runs = FuturesUnordered::new();
    let mut handles: HashMap<Uuid, (Arc<Run>, AbortHandle)> = HashMap::new();
    let mut checks = FuturesUnordered::new();
    let mut last_frame_at = Instant::now();
    let mut draining = false;
    let mut drained = false;
    while !(drained && runs.is_empty()) {
        tokio::select! {
            frame = socket.next() => {
                last_frame_at = Instant::now();
                let Message::Text(text) = frame.ok_or("the gateway hung up")?? else { continue };
                match serde_json::from_str(&text)? {
                    ToAgent::Run(run) => {
                        let run: Arc<Run> = Arc::from(run);
                        let (work, handle) = abortable(work(agent, run.clone(), &outgoing));
                        handles.insert(run.id, (run, handle));
                        runs.push(work);
                    }
                    ToAgent::Cancel { run } => {
                        if let Some((_, handle)) = handles.remove(&run) {
                            handle.abort();
                        }
                    }
                    ToAgent::CheckWorktree { run: id } => {
                        let run = handles.get(&id).map(|(run, _)| run.clone());
                        checks.push(check_worktree(agent, id, run));
                    }
                    ToAgent::Drained => drained = true,
                    ToAgent::Unknown => (),
                }
            }
            Some(ended) = runs.next() => if let Ok(id) = ended {
                handles.remove(&id);
            },
            Some(answer) = checks.next() => outgoing.send(answer)?,
            () = shutdown.cancelled(), if !draining => {
                draining = true;
                outgoing.send(ToGateway::Draining)?;
            }
            Some(frame) = to_send.recv() => socket.feed(encode(&frame)).await?,
            () = sleep_until(last_frame_at + SILENCE_LIMIT) => {
                return Err("the gateway fell silent".into());
            }
        }
        let flush = async {
            while let Ok(frame) = to_send.try_recv() {
                socket.feed(encode(&frame)).await?;
            }
            socket.flush().await
        };
        timeout(SILENCE_LIMIT, flush).await??;
    }
    socket.close(None).await?;
    // The tunnel ends with this process, so only the gateway's answer shows that the last frames have left it.
    let answered = async { while let Some(Ok(_)) = socket.next().await {} };
    let _ = timeout(CLOSE_TIME, answered).await;
    Ok(())
}

fn encode(frame: &ToGateway) -> Message {
    Message::text(serde_json::to_string(frame).expect("a frame's maps have texts as keys"))
}

/// `run` is None if it has ended.
async fn check_worktree(agent: &Agent, id: Uuid, run: Option<Arc<Run>>) -> ToGateway {
    let state = match run {
        Some(run) => worktree::check(&agent.host, &run).await,
        None => WorktreeState::Finished,
    };
    ToGateway::WorktreeChecked { run: id, state }
}

async fn work(agent: &Agent, run: Arc<Run>, outgoing: &mpsc::UnboundedSender<ToGateway>) -> Uuid {
    // The receiver outlives every run.
    let send = |frame| drop(outgoing.send(frame));
    let outcome = match turn::answer(agent, &run, send).await {
        Ok(reply) => Outcome::Reply(reply),
        Err(failure) => {
            tracing::warn!(run = %run.id, code = failure.code, "a run failed");
            Outcome::Failure(failure)
        }
    };
    send(ToGateway::Found(agent.findings()));
    send(ToGateway::Ended {
        run: run.id,
        outcome,
    });
    run.id
}
