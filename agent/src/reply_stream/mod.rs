//! Passes a reply to the gateway as it grows.

mod blocks;
mod chunks;
mod markers;
mod tags;

pub(crate) use blocks::pass_on;
use cadre_protocol::{Failure, REPLY_BYTES};
pub(crate) use tags::untagged;
use tokio::sync::mpsc;

use self::markers::{Marker, Unmarked, unmarked};
use crate::transcript::{Answer, Call, Usage};

/// A long step is read again only when it has grown by this part of itself, which keeps the work
/// linear.
const GROWTH: usize = 256;
/// With no more than this besides `HEARTBEAT_OK`, a heartbeat has nothing to say.
const ACK_CHARS: usize = 300;

pub(crate) enum Piece {
    Text(String),
    /// A step has said all that it will.
    Break,
    /// All so far is taken back.
    Restart,
}

fn readable(raw: &str, is_whole: bool) -> Unmarked {
    unmarked(&untagged(raw, is_whole).text, is_whole)
}

/// Returns a model's text without its reasoning tags and control markers.
pub(crate) fn for_people(raw: &str) -> String {
    readable(raw, true).text
}

/// Holds the text of each step, with a blank line between steps. People get no reasoning tag or
/// control marker of it.
pub(crate) struct ReplyStream {
    steps: Vec<String>,
    /// This is the step in progress, as the model writes it.
    raw: String,
    /// `raw` was this long when it was last read.
    read_at: usize,
    /// This much of the step in progress has been passed on.
    sent: String,
    /// These are the markers of the last step that had anything in it.
    markers: Vec<Marker>,
    /// These are the words of that step.
    last_words: String,
    length: usize,
    pub(crate) usage: Usage,
    pub(crate) truncated: bool,
    pieces: mpsc::UnboundedSender<Piece>,
}

impl ReplyStream {
    pub(crate) fn new(pieces: mpsc::UnboundedSender<Piece>) -> Self {
        Self {
            steps: Vec::new(),
            raw: String::new(),
            read_at: 0,
            sent: String::new(),
            markers: Vec::new(),
            last_words: String::new(),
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

    /// Brings what has been passed on of this step in line with `text`.
    fn catch_up(&mut self, text: &str) {
        if text.trim().is_empty() && self.sent.is_empty() || self.sent.trim_end() == text {
            return;
        }
        if !text.starts_with(&self.sent) {
            self.retract();
        }
        let added = &text[self.sent.len()..];
        if !added.is_empty() {
            let gap = if self.sent.is_empty() && !self.steps.is_empty() {
                "\n\n"
            } else {
                ""
            };
            self.send(Piece::Text(format!("{gap}{added}")));
            self.sent += added;
        }
    }

    fn retract(&mut self) {
        if !std::mem::take(&mut self.sent).is_empty() {
            self.send(Piece::Restart);
            self.send(Piece::Text(self.text()));
            self.send(Piece::Break);
        }
    }

    pub(crate) fn say(&mut self, text: &str) -> Result<(), Failure> {
        self.raw += text;
        if self.length + self.raw.len() > REPLY_BYTES {
            return Err(Failure::permanent(
                "ReplyTooLong",
                "the reply passed 1 MiB; ask for it as a file in the workspace",
            ));
        }
        if self.raw.len() > self.read_at + self.read_at / GROWTH {
            self.read_at = self.raw.len();
            let safe = readable(&self.raw, false).text;
            // What is in doubt again is settled when the step ends.
            if safe.starts_with(&self.sent) {
                self.catch_up(&safe);
            }
        }
        Ok(())
    }

    /// Forgets what a call that failed had said.
    pub(crate) fn take_back(&mut self) {
        self.raw.clear();
        self.read_at = 0;
        self.retract();
    }

    fn end_paragraph(&mut self) {
        let Unmarked { text, markers } = readable(&std::mem::take(&mut self.raw), true);
        self.read_at = 0;
        self.catch_up(&text);
        if !text.trim().is_empty() || !markers.is_empty() {
            self.markers = markers;
            self.last_words = text.trim().into();
        }
        if !self.sent.is_empty() {
            self.send(Piece::Break);
            self.length += self.sent.len() + 2;
            self.steps.push(std::mem::take(&mut self.sent));
        }
    }

    pub(crate) fn paragraph(&mut self, text: &str) -> Result<(), Failure> {
        self.say(text).map(|()| self.end_paragraph())
    }

    pub(crate) fn end_step(&mut self, answer: &Answer) {
        self.end_paragraph();
        self.count(answer.usage);
        self.truncated = answer.stop_reason == "length";
    }

    pub(crate) fn count(&mut self, usage: Usage) {
        self.usage.input += usage.input;
        self.usage.output += usage.output;
    }

    /// Adds one line on what a tool is about to do.
    pub(crate) fn mention(&mut self, call: &Call) -> Result<(), Failure> {
        let about = ["command", "path", "url", "query", "action", "title"]
            .iter()
            .find_map(|field| call.arguments[field].as_str());
        let about = about
            .and_then(|text| text.lines().next())
            .map(|line| format!(": {line:.120}"));
        self.paragraph(&format!("[{}{}]", call.name, about.unwrap_or_default()))
    }

    pub(crate) fn text(&self) -> String {
        self.steps.join("\n\n")
    }

    pub(crate) fn last_words(&self) -> String {
        self.last_words.clone()
    }

    /// Says whether the model has asked that its reply not go on to another session.
    pub(crate) fn is_skipped(&self) -> bool {
        self.markers.contains(&Marker::Skip)
    }

    /// Returns what a heartbeat has to tell: its last words, unless they only say that all is well.
    pub(crate) fn alert(&self) -> String {
        let is_all_well = self.markers.contains(&Marker::AllIsWell)
            && self.last_words.chars().count() <= ACK_CHARS;
        if is_all_well {
            String::new()
        } else {
            self.last_words()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns what was sent as the text came a character at a time, and the stream at its end.
    fn heard(text: &str) -> (String, ReplyStream) {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let mut reply_stream = ReplyStream::new(sender);
        text.chars()
            .for_each(|c| reply_stream.say(&c.to_string()).unwrap());
        reply_stream.end_step(&Answer::default());
        let mut sent = String::new();
        while let Ok(piece) = receiver.try_recv() {
            match piece {
                Piece::Text(text) => sent += &text,
                Piece::Restart => sent += "[restart]",
                Piece::Break => (),
            }
        }
        (sent, reply_stream)
    }

    #[track_caller]
    fn assert_heard(text: &str, expected: &str) {
        assert_eq!(heard(text).0.trim_end(), expected, "streamed from {text:?}");
        assert_eq!(for_people(text).trim_end(), expected, "whole from {text:?}");
    }

    #[test]
    fn a_marker_is_never_heard_however_it_is_dressed() {
        for silence in [
            " no_RepLY\n",
            "**NO_REPLY**",
            "`NO_REPLY`.",
            "\"NO_REPLY\"",
            "[NO_REPLY]",
            "<NO_REPLY>",
            "NO\\_REPLY",
            "NO REPLY",
            "```\nNO_REPLY\n```",
            "{\"action\": \"NO_REPLY\"}",
            "<think>Nothing to add.</think>\nNO_REPLY",
            "HEARTBEAT_OK",
            "_REPLY_SKIP_",
            "ANNOUNCE_SKIP!",
        ] {
            assert_heard(silence, "");
        }
        assert_heard("Noted.\n\nNO_REPLY", "Noted.");
        assert_heard("Noted. **NO_REPLY**", "Noted.");
        assert_heard("NO_REPLY\n\nIt was not for me.", "It was not for me.");
        assert_heard("NO_REPLY - It was not for me.", "It was not for me.");
        assert_heard("One.\nHEARTBEAT_OK\nTwo.", "One.\nTwo.");
    }

    #[test]
    fn reasoning_is_never_heard_however_it_is_dressed() {
        for text in [
            "\n<think>a secret</think>\n\nHi",
            "<THINKING type=\"x\">a `secret\n```</Thinking>Hi",
            "<think>a secret</think><final>Hi</final>",
            "[THINK]a secret[/THINK]Hi",
            "◁think▷a secret◁/think▷Hi",
            "<|channel|>analysis<|message|>a secret<|end|><|start|>assistant<|channel|>final<|message|>Hi",
            "H<thought>a secret</thought>i<|im_end|>",
            "Hi\n<reasoning>a secret that never ends",
            "Hi\n<tool_call>{\"name\": \"secret\"}</tool_call>",
        ] {
            assert_heard(text, "Hi");
        }
        // Nothing shows that this is reasoning until its end, so a stream has to start again.
        assert_eq!(heard("a secret</think>Hi").1.text(), "Hi");
    }

    #[test]
    fn what_only_looks_like_either_is_heard() {
        for text in [
            "No",
            "No reply.",
            "NO_REPLY is a word",
            "Write to no_reply",
            "Set NO_REPLY_ADDRESS",
            "Hi <think> is a tag",
            "<thin air",
            "a < b, and [x] > y",
            "Use `<think>x</think>` here",
            "Like this:\n```\n<think>x</think>\nNO_REPLY\n```",
            "{\"a\": 1}",
            "a <|> b",
        ] {
            assert_heard(text, text);
        }
    }

    #[test]
    fn a_heartbeat_is_dropped_only_for_its_word_at_either_end() {
        let long = "x".repeat(301);
        let alerts = [
            "**HEARTBEAT_OK**",
            "All quiet. HEARTBEAT_OK.",
            "Not HEARTBEAT_OK today",
            &format!("HEARTBEAT_OK {long}"),
        ]
        .map(|text| heard(text).1.alert());
        assert_eq!(alerts, ["", "", "Not HEARTBEAT_OK today", &long]);
    }
}
