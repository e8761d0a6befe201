//! This module wraps a WebSocket that carries JSON.

use std::time::Duration;

use bytes::Bytes;
use cadre_egress::Egress;
use futures::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::{net::TcpStream, time::timeout};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, client_async_tls_with_config,
    tungstenite::{self, Message as Frame, client::IntoClientRequest, protocol::WebSocketConfig},
};

use crate::Fault;

/// After this much silence the socket is pinged, and after as much again given up on.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
const FRAME_BYTES: usize = 4 << 20;
const NO_CLOSE_CODE: u16 = 1005;

pub(crate) struct Socket(WebSocketStream<MaybeTlsStream<TcpStream>>);

pub(crate) enum Received {
    /// The value is null for a frame that is not JSON.
    Json(Value),
    Closed {
        code: u16,
        reason: String,
    },
}

impl From<tungstenite::Error> for Fault {
    fn from(error: tungstenite::Error) -> Self {
        Self::unreachable(&error)
    }
}

impl Socket {
    pub(crate) async fn open(
        egress: &Egress,
        url: &str,
        bearer: Option<&str>,
    ) -> Result<Self, Fault> {
        let mut request = url.into_client_request()?;
        if let Some(token) = bearer {
            request.headers_mut().insert(
                "authorization",
                format!("Bearer {token}").parse().map_err(Fault::denied)?,
            );
        }
        let uri = request.uri().clone();
        let is_secure = uri.scheme_str() == Some("wss");
        let port = uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
        let open = async {
            let stream = egress.connect(uri.host().unwrap_or_default(), port).await?;
            let limits = WebSocketConfig::default()
                .max_message_size(Some(FRAME_BYTES))
                .read_buffer_size(16 << 10);
            let (socket, _) =
                client_async_tls_with_config(request, stream, Some(limits), None).await?;
            Ok(Self(socket))
        };
        timeout(OPEN_TIMEOUT, open)
            .await
            .map_err(|_| Fault::timed_out())?
    }

    pub(crate) async fn send(&mut self, value: Value) -> Result<(), Fault> {
        Ok(self.0.send(Frame::text(value.to_string())).await?)
    }

    /// Returns null for a frame that is not JSON.
    pub(crate) async fn next(&mut self) -> Result<Value, Fault> {
        match self.receive().await? {
            Received::Json(value) => Ok(value),
            Received::Closed { .. } => Err(Fault::transient("the server closed the socket")),
        }
    }

    /// Works like [`Self::next`], but returns the close code, for protocols in which it means
    /// something.
    pub(crate) async fn receive(&mut self) -> Result<Received, Fault> {
        let frame = match timeout(IDLE_TIMEOUT, self.0.next()).await {
            Ok(frame) => frame,
            Err(_) => {
                self.0.send(Frame::Ping(Bytes::new())).await?;
                timeout(IDLE_TIMEOUT, self.0.next())
                    .await
                    .map_err(|_| Fault::timed_out())?
            }
        };
        Ok(match frame.transpose()? {
            Some(Frame::Close(Some(close))) => Received::Closed {
                code: close.code.into(),
                reason: close.reason.as_str().into(),
            },
            Some(Frame::Close(None)) | None => Received::Closed {
                code: NO_CLOSE_CODE,
                reason: String::new(),
            },
            Some(frame) => {
                Received::Json(crate::web::parse(&frame.into_data()).unwrap_or_default())
            }
        })
    }
}
