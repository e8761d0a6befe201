//! Makes one attempt at a provider. None of the provider's headers come back.

use std::{io, pin::pin, time::Duration};

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, HeaderValue, header},
    response::{IntoResponse, Response},
};
use cadre_core::{cluster::Credential, web::ApiError};
use cadre_protocol::{LOWERED_HEADER, surrogates};
use cadre_rules::models::ResolvedModel;
use futures::{Stream, TryStreamExt, stream};
use reqwest::RequestBuilder;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    CALL_TIME, Call,
    clouds::Proof,
    events::{Event, Events, Next},
    refusal, relay,
    request::Request,
    reserve::Reservation,
    usage::{Meter, Reading},
};

const ANSWER_BYTES: usize = 256 << 20;
const WHOLE_ANSWER_BYTES: usize = 32 << 20;
/// Only this much of a refusal is read.
const REFUSAL_BYTES: usize = 16 << 10;
const REFUSAL_TIME: Duration = Duration::from_secs(5);
/// A failure with no answer that comes later than this may be a relay's, which gave up on a model
/// at work.
const QUICK_FAILURE: Duration = Duration::from_secs(10);
/// This many of the events before the first output are passed on. Any more are pings.
const OPENING_EVENTS: usize = 16;
/// The answer of each protocol has one of these fields.
const ANSWER_FIELDS: [&str; 7] = [
    "choices",
    "content",
    "output",
    "candidates",
    "promptFeedback",
    "data",
    "usage",
];

enum Answer {
    /// This is a stream, with its events up to the first output.
    Begun(Box<Events>, Vec<Event>),
    Whole(Vec<u8>, Reading),
}

pub(super) struct Failed(pub(super) ApiError, pub(super) Reading);

pub(super) struct Attempt<'a> {
    pub(super) model: &'a ResolvedModel,
    pub(super) proof: &'a Proof,
    pub(super) began: Instant,
    pub(super) patience: Duration,
}

/// Every way out of here settles the reservation. A stream is held back until its first output, so
/// that an error before that is a refusal like any other: it costs nothing, and the next key is
/// tried.
pub(super) async fn send(
    call: &Call,
    key: Option<&Credential>,
    reservation: Reservation,
) -> Result<Response, ApiError> {
    let clouds = &call.caller.proxy.clouds;
    let proof = match clouds.proof(&call.model, key, &call.egress).await {
        Ok(proof) => proof,
        Err(error) => {
            reservation.settle(Reading::Nothing).await;
            return Err(error);
        }
    };
    let body = call.request.body(reservation.cap);
    let patience = call.model.endpoint.patience(body.len());
    let attempt = Attempt {
        model: &call.model,
        proof: &proof,
        began: Instant::now(),
        patience,
    };
    let agent_left = async {
        call.caller.gone.cancelled().await;
        sleep(relay::GRACE).await;
    };
    let answer = tokio::select! {
        answer = attempt.make(call, body) => answer,
        () = agent_left => Err(Failed(super::no_run(), Reading::Unknown)),
    };
    let lowered = (reservation.cap < call.request.cap)
        .then(|| [(LOWERED_HEADER, reservation.cap.to_string())]);
    match answer {
        Ok(Answer::Begun(events, opening)) => {
            let stream = relay::start(call, proof, opening, *events, reservation);
            Ok((lowered, stream).into_response())
        }
        Ok(Answer::Whole(body, reading)) => {
            reservation.settle(reading).await;
            Ok((
                lowered,
                [(header::CONTENT_TYPE, "application/json")],
                Body::from(body),
            )
                .into_response())
        }
        Err(Failed(error, reading)) => {
            reservation.settle(reading).await;
            Err(if reading == Reading::Nothing {
                error
            } else {
                refusal::charged(error)
            })
        }
    }
}

/// An error in place of an answer costs nothing, unless it comes with usage.
fn of_refusal(reading: Reading) -> Reading {
    if matches!(reading, Reading::Final(..)) {
        reading
    } else {
        Reading::Nothing
    }
}

impl Attempt<'_> {
    fn provider(&self) -> String {
        self.model.provider_name()
    }

    /// This is for a failure that does not show whether the model had begun.
    fn doubtful(&self, error: ApiError) -> Failed {
        Failed(
            error,
            if self.began.elapsed() < QUICK_FAILURE {
                Reading::Nothing
            } else {
                Reading::Unknown
            },
        )
    }

    async fn make(&self, call: &Call, body: Bytes) -> Result<Answer, Failed> {
        let Call {
            model,
            request,
            egress,
            ..
        } = call;
        let url = if request.embeds() {
            format!("{}/embeddings", model.endpoint.base_url)
        } else {
            model.endpoint.url(&model.id, request.streamed)
        };
        let mut headers = call.headers.clone();
        headers.insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static("application/json"),
        );
        let post = egress.request(reqwest::Method::POST, url).body(body);
        let response = self.post(post, headers).await?;
        let content_type = content_type(&response);
        if request.streamed && !content_type.contains("json") {
            self.read_opening(response, &content_type).await
        } else {
            self.read_whole(request, response, &content_type).await
        }
    }

    /// Sends the request with the key, and returns the answer unless its status is a refusal.
    pub(super) async fn post(
        &self,
        post: RequestBuilder,
        headers: HeaderMap,
    ) -> Result<reqwest::Response, Failed> {
        let response = self.reach(post, headers).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let headers = response.headers().clone();
        // The status says enough if the rest never comes.
        let (body, _) = read(
            pieces(response, REFUSAL_BYTES),
            self.patience.min(REFUSAL_TIME),
        )
        .await;
        let error = refusal::refused(self.model, status, &headers, &body, self.proof.secret());
        let is_timeout = matches!(status.as_u16(), 408 | 504 | 524);
        Err(if is_timeout {
            self.doubtful(error)
        } else {
            Failed(error, Reading::Nothing)
        })
    }

    async fn reach(
        &self,
        post: RequestBuilder,
        headers: HeaderMap,
    ) -> Result<reqwest::Response, Failed> {
        let model = self.model;
        let (client, request) = post.timeout(CALL_TIME).headers(headers).build_split();
        let send = match request {
            Ok(mut request) => {
                let proved = self.proof.add_to(&mut request, model).await;
                proved.map_err(|error| Failed(error, Reading::Nothing))?;
                client.execute(request)
            }
            Err(error) => {
                let base_url = &model.endpoint.base_url;
                let unreachable = refusal::unreachable(&self.provider(), base_url, &error);
                return Err(Failed(unreachable, Reading::Nothing));
            }
        };
        match timeout(self.patience, send).await {
            Ok(Ok(response)) => Ok(response),
            Ok(Err(error)) => {
                let unreachable =
                    refusal::unreachable(&self.provider(), &model.endpoint.base_url, &error);
                let was_sent = !error.is_connect() && !error.is_builder();
                Err(if was_sent {
                    self.doubtful(unreachable)
                } else {
                    Failed(unreachable, Reading::Nothing)
                })
            }
            Err(_) => Err(Failed(
                refusal::silent(&self.provider(), self.patience),
                Reading::Unknown,
            )),
        }
    }

    async fn read_opening(
        &self,
        response: reqwest::Response,
        content_type: &str,
    ) -> Result<Answer, Failed> {
        let model = self.model;
        let mut events = Events::new(
            pieces(response, ANSWER_BYTES),
            &model.endpoint,
            self.patience,
            self.began,
        );
        let mut opening = Vec::new();
        let error = loop {
            match events.next().await {
                Next::Filler(event) if opening.len() < OPENING_EVENTS => opening.push(event),
                Next::Filler(_) => (),
                Next::Output(event) => {
                    opening.push(event);
                    return Ok(Answer::Begun(events.into(), opening));
                }
                Next::Error(json) => {
                    return Err(Failed(
                        refusal::in_answer(model, &json, self.proof.secret()),
                        of_refusal(events.meter.reading()),
                    ));
                }
                Next::End | Next::Garbled
                    if opening.is_empty() && !content_type.contains("event-stream") =>
                {
                    return Err(Failed(
                        refusal::not_a_model(model, content_type),
                        Reading::Nothing,
                    ));
                }
                Next::End if opening.is_empty() => {
                    return Err(self.doubtful(refusal::hung_up(&self.provider())));
                }
                Next::End => break refusal::incomplete(&self.provider()),
                Next::Garbled => {
                    let _ = timeout(relay::GRACE, events.drain()).await;
                    break refusal::incomplete(&self.provider());
                }
                Next::Silence => break refusal::silent(&self.provider(), self.patience),
            }
        };
        Err(Failed(error, events.meter.reading()))
    }

    async fn read_whole(
        &self,
        request: &Request,
        response: reqwest::Response,
        content_type: &str,
    ) -> Result<Answer, Failed> {
        let model = self.model;
        let not_a_model = || Failed(refusal::not_a_model(model, content_type), Reading::Nothing);
        let (mut body, is_complete) =
            read(pieces(response, WHOLE_ANSWER_BYTES), self.patience).await;
        let json = serde_json::from_slice::<Value>(&body).or_else(|_| {
            body = surrogates::mended(&body).into();
            serde_json::from_slice(&body)
        });
        let json = match json {
            Ok(json) if is_complete => json,
            // A server that streams although it was not asked to has a model at work.
            _ if is_complete
                && !content_type.contains("event-stream")
                && !body.trim_ascii().starts_with(b"{") =>
            {
                return Err(not_a_model());
            }
            _ => {
                return Err(Failed(
                    refusal::incomplete(&self.provider()),
                    Reading::Unknown,
                ));
            }
        };
        let reading = if request.embeds() {
            Meter::embedding(&json)
        } else {
            Meter::whole(&model.endpoint, &json)
        };
        if refusal::within(&json).is_some() {
            return Err(Failed(
                refusal::in_answer(model, &json, self.proof.secret()),
                of_refusal(reading),
            ));
        }
        // Gemini's stream is a list when a relay drops `alt=sse`, and that has been paid for.
        if json.get(0).is_some_and(is_answer) {
            return Err(Failed(
                refusal::not_a_model(model, content_type),
                Reading::Unknown,
            ));
        }
        if is_answer(&json) || reading != Reading::Unknown {
            Ok(Answer::Whole(body, reading))
        } else {
            Err(not_a_model())
        }
    }
}

pub(super) fn content_type(response: &reqwest::Response) -> String {
    let kind = response.headers().get(header::CONTENT_TYPE);
    let kind = kind.and_then(|kind| kind.to_str().ok());
    kind.unwrap_or("untyped content").to_lowercase()
}

fn is_answer(json: &Value) -> bool {
    ANSWER_FIELDS.iter().any(|field| !json[field].is_null())
}

/// Ends with an error if the provider breaks off, or goes on past `limit` bytes.
pub(super) fn pieces(
    response: reqwest::Response,
    limit: usize,
) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold((response, 0), move |(mut response, length)| async move {
        match response.chunk().await {
            Ok(piece) if length <= limit => {
                Ok(piece.map(|piece| (piece.clone(), (response, length + piece.len()))))
            }
            _ => Err(io::Error::other("the provider's answer broke off")),
        }
    })
}

/// Returns as much as came in `time`, and whether that is all.
pub(super) async fn read(
    pieces: impl Stream<Item = io::Result<Bytes>>,
    time: Duration,
) -> (Vec<u8>, bool) {
    let mut body = Vec::new();
    let read_all = async {
        let mut pieces = pin!(pieces);
        while let Some(piece) = pieces.try_next().await? {
            body.extend_from_slice(&piece);
        }
        io::Result::Ok(())
    };
    let is_complete = matches!(timeout(time, read_all).await, Ok(Ok(())));
    (body, is_complete)
}
