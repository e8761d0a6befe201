//! A reply, as it grows and is passed to the gateway.

mod blocks;
mod chunks;

pub(crate) use blocks::pass_on;
use cadre_protocol::{Failure, REPLY_BYTES};
use tokio::sync::mpsc;

use crate::transcript::{Answer, Call, Usage};

const SILENCE: &str = "NO_REPLY";
const ALL_IS_WELL: &str = "HEARTBEAT_OK";
/// With no more than this besides that word, a heartbeat has nothing to say.
const ACK_CHARS: usize = 300;

pub(crate) enum Piece {
    Text(String),
    /// A step has said all that it will.
    Break,
    /// All so far is taken back.
    Restart,
}

/// The text of each step, with a blank line between steps.
pub(crate) struct Speech {
    steps: Vec<String>,
    step: String,
    /// Whether `step` has been passed on. It is held back while it may be [`SILENCE`].
    is_aloud: bool,
    length: usize,
    pub(crate) usage: Usage,
    pub(crate) truncated: bool,
    pieces: mpsc::UnboundedSender<Piece>,
}

impl Speech {
    pub(crate) fn new(pieces: mpsc::UnboundedSender<Piece>) -> Self {
        Self {
            steps: Vec::new(),
            step: String::new(),
            is_aloud: false,
            length: 0,
            usage: Usage::default(),
            truncated: false,
            pieces,
        }
    }

    fn send(&self, piece: Piece) {
        // The receiver outlives this.
        let _ = self.pieces.send(piece);
    }

    fn speak_up(&mut self) {
        if !std::mem::replace(&mut self.is_aloud, true) {
            self.send(Piece::Text(format!("{}{}", if self.steps.is_empty() { "" } else { "\n\n" }, self.step)));
        }
    }

    pub(crate) fn say(&mut self, text: &str) -> Result<(), Failure> {
        self.step += text;
        if self.length + self.step.len() > REPLY_BYTES {
            return Err(Failure::permanent(
                "ReplyTooLong",
                "the reply passed 1 MiB; ask for it as a file in the workspace",
            ));
        }
        if self.is_aloud && !text.is_empty() {
            self.send(Piece::Text(text.into()));
        } else if !self.is_aloud && !SILENCE.starts_with(&self.step.trim().to_ascii_uppercase()) {
            self.speak_up();
        }
        Ok(())
    }

    /// Forgets what a call that failed had said.
    pub(crate) fn take_back(&mut self) {
        self.step.clear();
        if std::mem::take(&mut self.is_aloud) {
            [Piece::Restart, Piece::Text(self.text()), Piece::Break].into_iter().for_each(|piece| self.send(piece));
        }
    }

    fn end_paragraph(&mut self) {
        if !self.step.trim().is_empty() && !self.step.trim().eq_ignore_ascii_case(SILENCE) {
            self.speak_up();
            self.send(Piece::Break);
            self.length += self.step.len() + 2;
            self.steps.push(self.step.clone());
        }
        (self.step, self.is_aloud) = (String::new(), false);
    }

    pub(crate) fn paragraph(&mut self, text: &str) -> Result<(), Failure> {
        self.say(text).map(|()| self.end_paragraph())
    }

    pub(crate) fn end_step(&mut self, answer: &Answer) {
        self.end_paragraph();
        self.usage =
            Usage { input: self.usage.input + answer.usage.input, output: self.usage.output + answer.usage.output };
        self.truncated = answer.stop_reason == "length";
    }

    /// One line on what a tool is about to do.
    pub(crate) fn mention(&mut self, call: &Call) -> Result<(), Failure> {
        let about = ["command", "path", "url", "query", "action", "title"]
            .iter()
            .find_map(|field| call.arguments[field].as_str());
        let about = about.and_then(|text| text.lines().next()).map(|line| format!(": {line:.120}"));
        self.paragraph(&format!("[{}{}]", call.name, about.unwrap_or_default()))
    }

    pub(crate) fn text(&self) -> String {
        self.steps.join("\n\n")
    }

    /// What a heartbeat has to tell: its last words, unless they only say that all is well.
    pub(crate) fn alert(&self) -> String {
        let last = self.steps.last().map_or("", |step| step.trim());
        let bare = last.trim_matches(|c: char| c.is_whitespace() || "*_`.!".contains(c));
        match bare
            .strip_prefix(ALL_IS_WELL)
            .or_else(|| bare.strip_suffix(ALL_IS_WELL))
            .map(|rest| rest.trim_matches(|c: char| c.is_whitespace() || "*`".contains(c)))
        {
            Some(rest) if rest.chars().count() <= ACK_CHARS => String::new(),
            rest => rest.unwrap_or(last).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heard(pieces: &[&str]) -> (String, String) {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let mut speech = Speech::new(sender);
        pieces.iter().for_each(|piece| speech.say(piece).unwrap());
        speech.end_step(&Answer::default());
        let sent = std::iter::from_fn(|| receiver.try_recv().ok())
            .filter_map(|piece| if let Piece::Text(text) = piece { Some(text) } else { None });
        (sent.collect(), speech.alert())
    }

    #[test]
    fn silence_is_never_heard_and_what_only_begins_like_it_is() {
        assert_eq!(
            [&[" no", "_Rep", "LY\n"][..], &["No"], &["NO_", "REPLY", " is a word"]].map(|pieces| heard(pieces).0),
            ["", "No", "NO_REPLY is a word"]
        );
    }

    #[test]
    fn a_heartbeat_is_dropped_only_for_its_word_at_either_end() {
        let long = "x".repeat(301);
        let alerts =
            ["**HEARTBEAT_OK**", "All quiet. HEARTBEAT_OK.", "Not HEARTBEAT_OK today", &format!("HEARTBEAT_OK {long}")]
                .map(|text| heard(&[text]).1);
        assert_eq!(alerts, ["", "", "Not HEARTBEAT_OK today", &long]);
    }
}
