//! `cadre chat`.

use std::{
    io::{self, IsTerminal, Read, Write},
    os::unix::fs::FileTypeExt,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use cadre_protocol::codes;
use eventsource_stream::Eventsource;
use futures::StreamExt;
use reqwest::{Method, Response, StatusCode};
use serde_json::{Value, json};

use crate::{
    connect::{Company, Target, check_status},
    output::{cell, explain, harmless},
    values::items,
};

/// The command waits this long for a gateway that went away in the middle of a turn.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// The command asks this often for a reply that waits for an Approval.
const DECISION_POLL: Duration = Duration::from_secs(2);
const MESSAGE_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Agent's name.
    agent: String,
    /// What to say. A last word `-` adds standard input. Left out, standard input is the message, or at a terminal each line is one.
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

fn read_input() -> Result<String> {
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
    Ok(message.into())
}

/// Joins the words of a message. Standard input is read only for a last word `-`, since a script's
/// may be meant for another command, or never end.
fn compose(words: &[String]) -> Result<String> {
    match words {
        [dash] if dash == "-" => read_input(),
        [words @ .., dash] if dash == "-" => {
            Ok(format!("{}\n\n{}", words.join(" "), read_input()?))
        }
        _ => {
            if has_piped_input() {
                eprintln!(
                    "cadre: standard input is not sent; to send it too, end the message with -"
                );
            }
            Ok(words.join(" "))
        }
    }
}

fn has_piped_input() -> bool {
    let kind = std::fs::metadata("/dev/stdin").map(|input| input.file_type());
    kind.is_ok_and(|kind| kind.is_fifo() || kind.is_file())
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let company = self.target.company().await?;
        if !self.message.is_empty() {
            return self.turn(&company, &compose(&self.message)?).await;
        }
        if !io::stdin().is_terminal() {
            return self.turn(&company, &read_input()?).await;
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
        let body = json!({
            "model": self.agent,
            "user": self.session,
            "stream": true,
            "metadata": {"project": self.project},
            "messages": [{"role": "user", "content": message}],
        });
        let mut turn = Turn {
            company,
            body,
            key: uuid::Uuid::new_v4().to_string(),
            shown: String::new(),
            may_be_stored: false,
        };
        let mut lost_at = None;
        let result = loop {
            match turn.send().await {
                Ok(false)
                    if turn.may_be_stored
                        && lost_at.get_or_insert_with(Instant::now).elapsed()
                            < RECONNECT_TIMEOUT =>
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

/// One message and its reply. The key lets the message be sent again without being answered twice.
struct Turn<'a> {
    company: &'a Company,
    body: Value,
    key: String,
    shown: String,
    may_be_stored: bool,
}

impl Turn<'_> {
    /// Returns false if the gateway went away before the reply's end.
    async fn send(&mut self) -> Result<bool> {
        // A stream that is joined late cannot be matched to the text that is already shown, so then
        // the reply is asked for whole.
        let whole = !self.shown.is_empty();
        self.body["stream"] = json!(!whole);
        let request = self
            .company
            .request(Method::POST, &["chat", "completions"])
            .header("idempotency-key", &self.key);
        let sent = request.json(&self.body).send().await;
        let never_left = sent
            .as_ref()
            .is_err_and(|error| error.is_connect() || error.is_builder());
        if !never_left {
            self.may_be_stored = true;
        }
        let Ok(response) = sent else { return Ok(false) };
        if response.status() == StatusCode::SERVICE_UNAVAILABLE {
            let body: Value = response.json().await.unwrap_or_default();
            return if body["error"].is_null() {
                Ok(false)
            } else {
                retry_or_fail(&body)
            };
        }
        if response.status() == StatusCode::CONFLICT {
            let body = response.json().await.unwrap_or_default();
            return self.go_on_after(&body).await;
        }
        let response = check_status(response).await?;
        if whole {
            return self.show_whole(response).await;
        }
        let mut events = response.bytes_stream().eventsource();
        while let Some(Ok(event)) = events.next().await {
            if event.data == "[DONE]" {
                return Ok(true);
            }
            let chunk: Value = serde_json::from_str(&event.data)?;
            if !chunk["error"].is_null() {
                return self.go_on_after(&chunk).await;
            }
            let delta = &chunk["choices"][0]["delta"];
            if let Some(notice) = delta["notice"].as_str() {
                eprintln!("[{}]", harmless(notice));
            }
            self.show(delta["content"].as_str().unwrap_or_default())?;
            if chunk["choices"][0]["finish_reason"] == "length" {
                eprint!(" [cut off at the agent's maxOutputTokens]");
            }
        }
        Ok(false)
    }

    /// Shows what is new in a whole reply. Returns false if that broke off.
    async fn show_whole(&mut self, response: Response) -> Result<bool> {
        let Ok(completion) = response.json::<Value>().await else {
            return Ok(false);
        };
        let reply = completion["choices"][0]["message"]["content"]
            .as_str()
            .unwrap_or_default();
        match reply.strip_prefix(&self.shown) {
            Some(rest) => self.show(rest)?,
            None => self.show(&format!("\n\n{reply}"))?,
        }
        Ok(true)
    }

    /// A message that waits for an Approval has not failed, so its reply is waited for.
    async fn go_on_after(&mut self, body: &Value) -> Result<bool> {
        if body["error"]["code"] != codes::AWAITING_APPROVAL {
            return retry_or_fail(body);
        }
        // The message's first sentence names the Approval, and it ends with the reply's address.
        let message = cell(&body["error"]["message"]);
        let why = message.split(". ").next().unwrap_or_default();
        let id = message.rsplit('/').next().unwrap_or_default();
        eprintln!(
            "[{}. The reply follows here. If you leave with Ctrl-C, `cadre notices` will have it.]",
            harmless(why)
        );
        self.await_reply(id).await
    }

    /// Waits for a stored message's reply, through any outage of the gateway. Meanwhile it shows
    /// each new notice, such as that of a further Approval.
    async fn await_reply(&mut self, id: &str) -> Result<bool> {
        let mut known = self.notices().await;
        loop {
            tokio::time::sleep(DECISION_POLL).await;
            // The reply becomes a notice too. These were read before it, if it is still to come.
            let notices = self.notices().await;
            let request = self
                .company
                .request(Method::GET, &["chat", "completions", id]);
            let Ok(response) = request.send().await else {
                continue;
            };
            match response.status() {
                StatusCode::SERVICE_UNAVAILABLE => continue,
                StatusCode::ACCEPTED => (),
                _ => return self.show_whole(check_status(response).await?).await,
            }
            if let (Some(known), Some(notices)) = (&known, &notices) {
                for notice in notices.iter().filter(|notice| !known.contains(notice)) {
                    eprintln!("[{}]", harmless(&cell(&notice["text"])));
                }
            }
            known = notices.or(known);
        }
    }

    /// Returns the conversation's notices, or `None` if they cannot be read just now.
    async fn notices(&self) -> Option<Vec<Value>> {
        let session = json!({"model": self.body["model"], "user": self.body["user"]});
        let request = self.company.request(Method::GET, &["notices"]);
        let list: Value = self.company.json(request.query(&session)).await.ok()?;
        Some(items(&list["data"]).cloned().collect())
    }

    fn show(&mut self, text: &str) -> io::Result<()> {
        self.shown += text;
        let mut stdout = io::stdout();
        if stdout.is_terminal() {
            stdout.write_all(harmless(text).as_bytes())?;
        } else {
            stdout.write_all(text.as_bytes())?;
        }
        stdout.flush()
    }
}

/// Returns false if the gateway is stopping, so that the turn is sent again. Any other error fails.
fn retry_or_fail(body: &Value) -> Result<bool> {
    let error = &body["error"];
    if error["code"] == "GatewayStopping" {
        return Ok(false);
    }
    let message = error["message"].as_str();
    bail!("{}", message.unwrap_or("the gateway gave no reason"))
}
