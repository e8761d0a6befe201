//! Talks to a company's agents through the chat route.

use std::{ops::Deref, pin::Pin};

use eventsource_stream::Eventsource;
use futures::StreamExt;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{Company, http};
use crate::{Site, assert_has, until};

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub body: Value,
}

impl Answer {
    pub async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        Self {
            status: response.status().as_u16(),
            body: response.json().await.unwrap(),
        }
    }

    #[track_caller]
    pub fn text(&self) -> String {
        self.body["choices"][0]["message"]["content"]
            .as_str()
            .unwrap_or_else(|| panic!("no reply in {self:?}"))
            .into()
    }

    #[track_caller]
    pub fn assert_error(&self, status: u16, code: &str, part: &str) {
        assert_eq!(
            (self.status, self.body["error"]["code"].as_str()),
            (status, Some(code)),
            "{self:?}"
        );
        assert_has(self.body["error"]["message"].as_str().unwrap(), part);
    }
}

/// A stream is a reply that arrives in pieces.
pub struct Stream {
    events: Pin<Box<dyn futures::Stream<Item = String>>>,
    pub id: String,
    pub text: String,
}

impl Stream {
    pub async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap().error_for_status().unwrap();
        let events = response
            .bytes_stream()
            .eventsource()
            .map(|event| event.unwrap().data);
        Self {
            events: Box::pin(events),
            id: String::new(),
            text: String::new(),
        }
    }

    /// Reads on until the text so far ends with `end`, or with none until `[DONE]`.
    pub async fn read_to(&mut self, end: Option<&str>) -> Result<&str, Value> {
        while !end.is_some_and(|end| self.text.ends_with(end)) {
            let data = self.events.next().await.expect("the stream broke off");
            if data == "[DONE]" {
                break;
            }
            let chunk: Value = serde_json::from_str(&data).unwrap();
            self.id = chunk["id"]
                .as_str()
                .ok_or_else(|| chunk["error"].clone())?
                .into();
            self.text += chunk["choices"][0]["delta"]["content"]
                .as_str()
                .unwrap_or_default();
        }
        Ok(&self.text)
    }
}

impl<S: Deref<Target = Site>> Company<'_, S> {
    pub fn url(&self, path: &str) -> String {
        format!("{}/companies/{}/v1/{path}", self.up.url, self.name)
    }

    pub fn post_as(&self, token: &str, body: &Value) -> RequestBuilder {
        http()
            .post(self.url("chat/completions"))
            .bearer_auth(token)
            .json(body)
    }

    pub fn post(&self, body: &Value) -> RequestBuilder {
        self.post_as(&self.up.admin_token(), body)
    }

    pub async fn ask(&self, agent: &str, text: &str) -> Answer {
        Answer::of(self.post(&Company::body(agent, text))).await
    }

    pub async fn say(&self, text: &str) -> String {
        self.ask("main", text).await.text()
    }

    pub async fn stream(&self, text: &str) -> Stream {
        let mut body = Company::body("main", text);
        body["stream"] = json!(true);
        Stream::of(self.post(&body)).await
    }

    /// Waits for the stored outcome of a message, through any outage.
    pub async fn outcome(&self, id: &str) -> Answer {
        let request = || {
            http()
                .get(self.url(&format!("chat/completions/{id}")))
                .bearer_auth(self.up.admin_token())
        };
        let settled = async || {
            request()
                .send()
                .await
                .is_ok_and(|response| ![202, 503].contains(&response.status().as_u16()))
        };
        until("whether the message is settled", true, settled).await;
        Answer::of(request()).await
    }
}

impl Company<'_> {
    /// Returns the body of a request to `agent` in the session `sam`.
    pub fn body(agent: &str, text: &str) -> Value {
        json!({"model": agent, "user": "sam", "messages": [{"role": "user", "content": text}]})
    }
}
