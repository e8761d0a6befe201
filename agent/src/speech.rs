//! A reply, as it grows and is passed to the gateway.

use cadre_protocol::{Failure, REPLY_BYTES, Reply, ToGateway};
use uuid::Uuid;

use crate::transcript::{Answer, calls_of};

/// The reply so far: the text of each step, with a blank line between steps.
pub(crate) struct Speech<F> {
    pub(crate) reply: Reply,
    step_has_text: bool,
    run: Uuid,
    send: F,
}

impl<F: Fn(ToGateway)> Speech<F> {
    pub(crate) fn new(run: Uuid, send: F) -> Self {
        Self { reply: Reply::default(), step_has_text: false, run, send }
    }

    /// Says a step's whole text.
    pub(crate) fn paragraph(&mut self, text: &str) -> Result<(), Failure> {
        self.step_has_text = false;
        self.say(text)
    }

    pub(crate) fn say(&mut self, text: &str) -> Result<(), Failure> {
        if text.is_empty() {
            return Ok(());
        }
        let from = self.reply.text.len();
        if !std::mem::replace(&mut self.step_has_text, true) && from > 0 {
            self.reply.text.push_str("\n\n");
        }
        self.reply.text.push_str(text);
        if self.reply.text.len() > REPLY_BYTES {
            return Err(Failure::permanent(
                "ReplyTooLong",
                "the reply passed 1 MiB; ask for it as a file in the workspace",
            ));
        }
        (self.send)(ToGateway::Text { run: self.run, text: self.reply.text[from..].into() });
        Ok(())
    }

    /// Forgets what a call that failed had said.
    pub(crate) fn take_back(&mut self, to: usize) {
        if std::mem::take(&mut self.step_has_text) {
            self.reply.text.truncate(to);
            (self.send)(ToGateway::Restart { run: self.run });
            (self.send)(ToGateway::Text { run: self.run, text: self.reply.text.clone() });
        }
    }

    /// Returns whether that was the last step.
    pub(crate) fn end_step(&mut self, answer: &Answer) -> bool {
        self.step_has_text = false;
        self.reply.input_tokens += answer.usage.input;
        self.reply.output_tokens += answer.usage.output;
        self.reply.truncated = answer.stop_reason == "length";
        calls_of(&answer.content).next().is_none()
    }
}
