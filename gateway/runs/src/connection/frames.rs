//! Handles the frames that an agent sends. Nothing in them is trusted.

use cadre_core::bus::Event;
use cadre_protocol::{
    OUTPUT_BYTES, Outcome, REPLY_BYTES, TOOL_EVENTS, ToAgent, ToGateway, ToolEvent, WorktreeState,
    codes,
};
use cadre_services::{outbox::Content, work};
use cadre_store::RunOutcome;
use uuid::Uuid;

use super::{Connection, DisconnectReason};
use crate::outcome::bounded;

impl Connection {
    pub(super) async fn handle_frame(&mut self, frame: ToGateway) -> Result<(), DisconnectReason> {
        match frame {
            ToGateway::Text { run: id, text } => {
                let run = self
                    .runs
                    .get_mut(&id)
                    .filter(|run| run.streamed && run.text_bytes + text.len() <= REPLY_BYTES);
                let Some(run) = run else { return Ok(()) };
                match &mut run.blocks {
                    Some(blocks) => {
                        blocks
                            .pass_on(
                                &self.core,
                                &self.tenant,
                                &self.agent,
                                id,
                                run.text_bytes,
                                &text,
                            )
                            .await?
                    }
                    None => self.core.bus.text(run.message, run.text_bytes, &text),
                }
                run.text_bytes += text.len();
            }
            ToGateway::Output { run, text, event } => self.keep_output(run, &text, event).await?,
            ToGateway::Waiting { run } => self.tell_of_wait(run, None).await?,
            ToGateway::Restart { run } => {
                if let Some(run) = self.runs.get_mut(&run) {
                    run.text_bytes = 0;
                }
            }
            ToGateway::Ended { run: id, outcome } => {
                let outcome = match bounded(outcome) {
                    Outcome::Reply(reply) => RunOutcome::Replied(reply),
                    Outcome::Failure(failure) => self.judge_failure(id, failure).await?,
                };
                // A message that is stored later brings its own signal.
                if self.end(id, outcome).await? {
                    self.begin_runs().await?;
                }
            }
            ToGateway::Found(mut findings) => {
                // Findings go on to status, so they are kept few and plain.
                let plain = |text: String| {
                    format!(
                        "{:.80}",
                        text.replace(
                            |c: char| !c.is_ascii_alphanumeric() && !"-_./".contains(c),
                            "?"
                        )
                    )
                };
                findings.problems = findings
                    .problems
                    .into_iter()
                    .take(32)
                    .map(|(what, why)| (plain(what), plain(why)))
                    .collect();
                if self.findings.replace(findings.clone()).as_ref() != Some(&findings) {
                    self.agent_lease.record(&findings).await?;
                }
            }
            ToGateway::WorktreeChecked { run, mut state } => {
                if let WorktreeState::Unfinished(text) = &mut state {
                    // Even as escapes, this much fits a notification between replicas.
                    *text = format!("{text:.1000}");
                }
                if self.runs.contains_key(&run) {
                    self.core.bus.publish(Event::WorktreeChecked(run, state));
                }
            }
            ToGateway::Draining => {
                self.agent_draining = true;
                self.send_frame(ToAgent::Drained).await?;
            }
            ToGateway::Unknown => (),
        }
        Ok(())
    }

    /// The text and the events have a limit each, so that a flood of output hides no later step.
    async fn keep_output(
        &mut self,
        id: Uuid,
        text: &str,
        event: Option<ToolEvent>,
    ) -> Result<(), DisconnectReason> {
        let Some(run) = self.runs.get_mut(&id) else {
            return Ok(());
        };
        let has_room = run.output_bytes + text.len() <= OUTPUT_BYTES;
        let text = if has_room { text } else { "" };
        let mut event = event
            .filter(|_| run.tool_events < TOOL_EVENTS)
            .map(ToolEvent::bounded);
        if text.is_empty() && event.is_none() {
            return Ok(());
        }
        run.output_bytes += text.len();
        run.tool_events += usize::from(event.is_some());
        // Another program does not say which model call asked for a tool. It is the latest, since
        // the next one waits for the tool's result.
        if let Some(ToolEvent::Started { asked_by, .. }) = &mut event
            && asked_by.is_none()
        {
            *asked_by = self.tenant.latest_model_call(id).await?;
        }
        self.tenant.add_output(id, text, event.as_ref()).await?;
        self.core
            .bus
            .publish(Event::Output(self.agent.namespace.clone()));
        Ok(())
    }

    /// Tells the sender, once for each message, why the reply takes long. `code` is that of the
    /// outage, if there is one.
    pub(super) async fn tell_of_wait(
        &mut self,
        id: Uuid,
        code: Option<&str>,
    ) -> Result<(), DisconnectReason> {
        let Some(run) = self.runs.get_mut(&id).filter(|run| !run.has_told_of_wait) else {
            return Ok(());
        };
        run.has_told_of_wait = true;
        let notice = match code {
            None => "My model is slow to answer. I am still waiting for it.",
            Some(codes::RATE_LIMITED) => {
                "My model is rate limited just now. I keep trying, and will answer when I can."
            }
            Some(_) => {
                "My model is not available just now. I keep trying, and will answer when it is \
                 back."
            }
        };
        self.core
            .bus
            .publish(Event::Waiting(run.message, notice.into()));
        if let Some(chat) = &run.chat {
            let key = format!("waiting/{}", run.message);
            Content::Text(notice.into())
                .send(&self.core, &self.tenant, &self.agent.namespace, &key, chat)
                .await?;
        }
        if let (Some(issue), Some(_)) = (&run.issue, code) {
            work::tell_of_outage(&self.tenant, issue, &self.agent.name, run.message).await?;
        }
        Ok(())
    }
}
