//! This module holds one connection to a relay, which may ask the bot to sign in (NIP-42).

use std::time::Duration;

use nostr::{
    event::{Event, EventBuilder, FinalizeEvent, Kind, Tag},
    key::Keys,
};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{Fault, Remedy, socket::Socket};

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(15);
/// The bot waits this long when it is rate limited, since a relay does not say for how long.
const RATE_LIMIT_WAIT: Duration = Duration::from_secs(5);
/// One page of stored events is cut off at this size.
const PAGE_BYTES: usize = 16 << 20;

pub(super) struct Relay<'a> {
    url: &'a str,
    keys: &'a Keys,
    socket: Socket,
    challenge: Option<String>,
    /// These events have arrived and are not yet taken. None of them is verified.
    events: Vec<Event>,
    bytes: usize,
}

impl<'a> Relay<'a> {
    pub(super) fn new(url: &'a str, keys: &'a Keys, socket: Socket) -> Self {
        Self {
            url,
            keys,
            socket,
            challenge: None,
            events: Vec::new(),
            bytes: 0,
        }
    }

    async fn frame(&mut self) -> Result<Value, Fault> {
        let frame = self.socket.next().await?;
        match frame[0].as_str() {
            Some("AUTH") => self.challenge = frame[1].as_str().map(Into::into),
            Some("EVENT") if self.bytes < PAGE_BYTES => {
                self.bytes += frame[2].to_string().len();
                self.events
                    .extend(serde_json::from_value(frame[2].clone()).ok());
            }
            _ => (),
        }
        Ok(frame)
    }

    fn take(&mut self) -> Vec<Event> {
        self.bytes = 0;
        std::mem::take(&mut self.events)
    }

    /// Sends a request, and returns the relay's reason if it refuses the request with this id.
    async fn exchange(&mut self, request: &Value, id: &str) -> Result<Option<String>, Fault> {
        self.socket.send(request.clone()).await?;
        let response = async {
            loop {
                let frame = self.frame().await?;
                let error_text = |at: usize| frame[at].as_str().unwrap_or_default().to_owned();
                if frame[1] != id {
                    continue;
                }
                match frame[0].as_str() {
                    Some("EOSE") => return Ok(None),
                    Some("OK") => {
                        let is_accepted =
                            frame[2] == true || error_text(3).starts_with("duplicate:");
                        return Ok(if is_accepted {
                            None
                        } else {
                            Some(error_text(3))
                        });
                    }
                    Some("CLOSED") => return Ok(Some(error_text(2))),
                    _ => (),
                }
            }
        };
        timeout(RESPONSE_TIMEOUT, response)
            .await
            .map_err(|_| Fault::timed_out())?
    }

    async fn request_with_auth(&mut self, request: Value, id: &str) -> Result<(), Fault> {
        let mut refusal = self.exchange(&request, id).await?;
        if refusal
            .as_ref()
            .is_some_and(|error_text| error_text.contains("auth-required:"))
        {
            while self.challenge.is_none() {
                timeout(RESPONSE_TIMEOUT, self.frame())
                    .await
                    .map_err(|_| Fault::timed_out())??;
            }
            let tags = [
                Tag::custom("relay", [self.url]),
                Tag::custom("challenge", self.challenge.clone()),
            ];
            let proof = EventBuilder::new(Kind::Authentication, "")
                .tags(tags)
                .finalize(self.keys)
                .map_err(Fault::refused)?;
            refusal = match self
                .exchange(&json!(["AUTH", proof]), &proof.id.to_hex())
                .await?
            {
                None => self.exchange(&request, id).await?,
                refusal => refusal,
            };
        }
        let Some(error_text) = refusal else {
            return Ok(());
        };
        let remedy = match error_text.split(':').next() {
            Some("rate-limited") => Remedy::Wait(RATE_LIMIT_WAIT),
            Some("error") => Remedy::Retry,
            _ => Remedy::None,
        };
        Err(Fault::new(
            remedy,
            format_args!("the relay refused it: {error_text}"),
        ))
    }

    pub(super) async fn publish(&mut self, event: &Event) -> Result<(), Fault> {
        self.request_with_auth(json!(["EVENT", event]), &event.id.to_hex())
            .await
    }

    /// Returns the events that the relay has stored. Later events follow, until `id` is used for
    /// another subscription.
    pub(super) async fn subscribe(
        &mut self,
        id: &str,
        filter: &Value,
    ) -> Result<Vec<Event>, Fault> {
        self.request_with_auth(json!(["REQ", id, filter]), id)
            .await?;
        Ok(self.take())
    }

    pub(super) async fn next_events(&mut self, id: &str) -> Result<Vec<Event>, Fault> {
        let frame = self.frame().await?;
        if frame[0] == "CLOSED" && frame[1] == id {
            return Err(Fault::transient(format_args!(
                "the relay ended the subscription: {}",
                frame[2]
            )));
        }
        Ok(self.take())
    }
}
