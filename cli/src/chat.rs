//! `cadre chat`.

use std::{
    io::{self, IsTerminal, Read, Write},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use eventsource_stream::Eventsource;
use futures::StreamExt;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::{
    connect::{Company, Target, accepted},
    output::{explain, harmless},
};

/// How long to wait for a gateway that went away in mid-turn.
const PATIENCE: Duration = Duration::from_secs(60);
const MESSAGE_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Agent's name.
    agent: String,
    /// What to say. Left out, standard input is the message, or at a terminal each line is one.
    message: Vec<String>,
    /// The conversation to go on with. `/new` as a message starts it afresh.
    #[arg(long, default_value = "cli")]
    session: String,
    /// The Company's project to book the cost to.
    #[arg(long)]
    project: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let company = self.target.company().await?;
        if !self.message.is_empty() {
            return self.turn(&company, &self.message.join(" ")).await;
        }
        if !io::stdin().is_terminal() {
            let mut bytes = Vec::new();
            io::stdin()
                .take(MESSAGE_BYTES + 1)
                .read_to_end(&mut bytes)?;
            ensure!(
                bytes.len() as u64 <= MESSAGE_BYTES,
                "a message is at most 4 MiB"
            );
            let message = String::from_utf8(bytes)
                .ok()
                .context("standard input is not UTF-8 text")?;
            let message = message.trim_start_matches('\u{feff}').trim_end();
            ensure!(
                !message.is_empty(),
                "standard input is empty; give the message there or after the agent's name"
            );
            return self.turn(&company, message).await;
        }
        eprintln!(
            "Talking to {}. /help lists commands, and Ctrl-D leaves.",
            self.agent
        );
        loop {
            eprint!("\n> ");
            let mut line = String::new();
            if io::stdin().read_line(&mut line)? == 0 {
                eprintln!();
                return Ok(());
            }
            if !line.trim().is_empty()
                && let Err(error) = self.turn(&company, line.trim()).await
            {
                eprintln!("cadre: {}", explain(&error));
            }
        }
    }

    async fn turn(&self, company: &Company, message: &str) -> Result<()> {
        let body = json!({"model": self.agent, "user": self.session, "stream": true, "metadata": {"project": self.project}, "messages": [{"role": "user", "content": message}]});
        let mut turn = Turn {
            company,
            body,
            key: uuid::Uuid::new_v4().to_string(),
            shown: String::new(),
            may_be_stored: false,
        };
        let mut lost_at = None;
        let result = loop {
            match turn.ask().await {
                Ok(false)
                    if turn.may_be_stored
                        && lost_at.get_or_insert_with(Instant::now).elapsed() < PATIENCE =>
                {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
                other => break other,
            }
        };
        if !turn.shown.is_empty() {
            writeln!(io::stdout())?;
        }
        ensure!(result?, "{}", company.unreachable());
        Ok(())
    }
}

/// One message. Its key lets it be sent again without being answered twice.
struct Turn<'a> {
    company: &'a Company,
    body: Value,
    key: String,
    shown: String,
    may_be_stored: bool,
}

impl Turn<'_> {
    /// Returns false if the gateway went away before the reply's end.
    async fn ask(&mut self) -> Result<bool> {
        // A stream that is joined late cannot be laid over what is shown already.
        let whole = !self.shown.is_empty();
        self.body["stream"] = json!(!whole);
        let request = self
            .company
            .request(Method::POST, &["chat", "completions"])
            .header("idempotency-key", &self.key);
        let sent = request.json(&self.body).send().await;
        self.may_be_stored |= !sent
            .as_ref()
            .is_err_and(|error| error.is_connect() || error.is_builder());
        let Ok(response) = sent else { return Ok(false) };
        if response.status() == StatusCode::SERVICE_UNAVAILABLE {
            let body: Value = response.json().await.unwrap_or_default();
            return if body["error"].is_null() {
                Ok(false)
            } else {
                refusal(&body)
            };
        }
        let response = accepted(response).await?;
        if whole {
            let Ok(completion) = response.json::<Value>().await else {
                return Ok(false);
            };
            let reply = completion["choices"][0]["message"]["content"]
                .as_str()
                .unwrap_or_default();
            self.show(
                &reply
                    .strip_prefix(&self.shown)
                    .map_or_else(|| format!("\n\n{reply}"), Into::into),
            )?;
            return Ok(true);
        }
        let mut events = response.bytes_stream().eventsource();
        while let Some(Ok(event)) = events.next().await {
            if event.data == "[DONE]" {
                return Ok(true);
            }
            let chunk: Value = serde_json::from_str(&event.data)?;
            if !chunk["error"].is_null() {
                return refusal(&chunk);
            }
            if let Some(notice) = chunk["choices"][0]["delta"]["notice"].as_str() {
                eprintln!("[{}]", harmless(notice));
            }
            self.show(
                chunk["choices"][0]["delta"]["content"]
                    .as_str()
                    .unwrap_or_default(),
            )?;
            if chunk["choices"][0]["finish_reason"] == "length" {
                eprint!(" [cut off at the agent's maxOutputTokens]");
            }
        }
        Ok(false)
    }

    fn show(&mut self, text: &str) -> io::Result<()> {
        self.shown += text;
        let mut stdout = io::stdout();
        stdout.write_all(
            if stdout.is_terminal() {
                harmless(text)
            } else {
                text.into()
            }
            .as_bytes(),
        )?;
        stdout.flush()
    }
}

fn refusal(body: &Value) -> Result<bool> {
    match body["error"]["code"].as_str() {
        Some("GatewayStopping") => Ok(false),
        _ => bail!(
            "{}",
            body["error"]["message"]
                .as_str()
                .unwrap_or("the gateway gave no reason")
        ),
    }
}
