//! Decides what a model is sent of a session.

mod assemble;

use std::io;

pub(crate) use assemble::{Room, Step, Turn, seal, tokens};
use cadre_protocol::Failure;
use serde_json::json;
use uuid::Uuid;

use self::assemble::turns_of;
use crate::{
    text::shorten,
    transcript::{Message, Transcript, calls_of, text_of},
    volume::volume_failure,
};

/// Only small models have a window of this size or less.
pub(crate) const SMALL_WINDOW: u32 = 32_768;

/// At most this much recent history stays as it was said.
const KEPT_TOKENS: usize = 20_000;
/// Compaction comes this far before the window is full, so that the notes are taken with all in
/// view.
const MARGIN_TOKENS: usize = 4000;
/// One compaction makes at most this many summaries. A longer history takes several turns.
const MAX_SUMMARIES: usize = 8;
const ATTEMPTS: usize = 2;
/// This note says for which summary the memory flush was last done.
const FLUSHED: &str = "memoryFlush";

/// Makes the model calls that compaction needs.
pub(crate) trait Summarizer {
    /// Lets the agent save notes while it can still see these turns.
    async fn take_notes(&self, turns: Vec<Turn>) -> Result<(), Failure>;

    async fn summarise(&self, request: String, most_tokens: u32) -> Result<String, Failure>;
}

/// Holds a session's history, and keeps it within a model's window.
pub(crate) trait Engine {
    fn ingest(&mut self, entries: Vec<(Uuid, Message)>) -> io::Result<()>;

    /// Returns turns that always have the newest message, and never part a call from its result.
    fn assemble(&self, room: Room) -> Vec<Turn>;

    fn is_full(&self, room: Room) -> bool;

    /// Replaces old turns by a summary, keeping about `keep` tokens of the newest. Returns whether
    /// it replaced any. What it fails on stays as it is.
    async fn compact(
        &mut self,
        room: Room<'_>,
        keep: Option<usize>,
        hint: &str,
        summarizer: &impl Summarizer,
    ) -> Result<bool, Failure>;

    /// A reply is reported only after this.
    async fn after_turn(self) -> io::Result<()>;
}

impl Transcript {
    fn kept(&self) -> &[Message] {
        &self.messages[self.first_kept..]
    }

    fn preface(&self) -> String {
        if self.summary.is_empty() {
            String::new()
        } else {
            format!(
                "[A summary of the conversation so far]\n{}\n[End of the summary]\n\n",
                self.summary
            )
        }
    }

    fn size(&self, room: Room) -> usize {
        tokens(&self.preface())
            + turns_of(self.kept())
                .map(|turn| Turn::of(turn, room).tokens())
                .sum::<usize>()
    }

    /// Returns where the turns begin that stay. The newest turn always stays.
    fn cut(&self, room: Room, keep: usize) -> usize {
        let mut cut = self.messages.len();
        let mut size = 0;
        for turn in turns_of(self.kept()).rev() {
            size += Turn::of(turn, room).tokens();
            if size > keep && cut < self.messages.len() {
                break;
            }
            cut -= turn.len();
        }
        cut
    }
}

fn as_text(turn: &[Message]) -> String {
    let line = |message: &Message| match message {
        Message::User { content, .. } => format!("User: {}\n", text_of(content)),
        Message::Assistant(answer) => {
            let calls: String = calls_of(&answer.content)
                .map(|call| {
                    format!(
                        " [{} {}]",
                        call.name,
                        shorten(&call.arguments.to_string(), 300)
                    )
                })
                .collect();
            format!("You: {}{calls}\n", text_of(&answer.content))
        }
        Message::ToolResult {
            tool_name, content, ..
        } => {
            format!("{tool_name} gave: {}\n", shorten(&text_of(content), 1000))
        }
    };
    turn.iter().map(line).collect()
}

impl Engine for Transcript {
    fn ingest(&mut self, entries: Vec<(Uuid, Message)>) -> io::Result<()> {
        self.append(entries)
    }

    fn assemble(&self, room: Room) -> Vec<Turn> {
        let preface = self.preface();
        let mut turns = assemble::assemble(
            self.kept(),
            Room {
                tokens: room.tokens.saturating_sub(tokens(&preface) - tokens("")),
                ..room
            },
        );
        turns[0].question.insert_str(0, &preface);
        turns
    }

    fn is_full(&self, room: Room) -> bool {
        self.size(room) > room.tokens - MARGIN_TOKENS.min(room.tokens / 6)
    }

    async fn compact(
        &mut self,
        room: Room<'_>,
        keep: Option<usize>,
        hint: &str,
        summarizer: &impl Summarizer,
    ) -> Result<bool, Failure> {
        let cut = self.cut(room, keep.unwrap_or(KEPT_TOKENS.min(room.tokens / 4)));
        let before = self.size(room);
        if cut == self.first_kept {
            return Ok(false);
        }
        if self.notes.get(FLUSHED) != Some(&json!(self.first_kept_id())) {
            summarizer.take_notes(self.assemble(room)).await?;
            self.note(FLUSHED, json!(self.first_kept_id()))
                .map_err(volume_failure)?;
        }
        let window = room.model.context_window as usize;
        let most_tokens = (room.tokens / 5).clamp(200, 4000);
        let piece_bytes = window.min(2 * room.tokens).max(2000) * 3 / 2;
        for _ in 0..MAX_SUMMARIES {
            let mut piece = String::new();
            let mut end = self.first_kept;
            for turn in turns_of(&self.messages[end..cut]) {
                let text = shorten(&as_text(turn), piece_bytes);
                if !piece.is_empty() && piece.len() + text.len() > piece_bytes {
                    break;
                }
                piece += &text;
                end += turn.len();
            }
            if piece.is_empty() {
                break;
            }
            let request = format!(
                "<summary>\n{}\n</summary>\n<conversation>\n{piece}</conversation>\nWrite one \
                 summary of both, in at most {} words. Keep every name, number, decision, promise \
                 and open task. {hint:.500}",
                self.summary,
                most_tokens / 2
            );
            let mut summary = Err(Failure::permanent(
                "SummaryFailed",
                "the model gave an empty summary",
            ));
            for _ in 0..ATTEMPTS {
                match summarizer
                    .summarise(request.clone(), most_tokens as u32)
                    .await
                {
                    Ok(text) if text.trim().is_empty() => continue,
                    other => summary = other,
                }
                let may_retry = summary
                    .as_ref()
                    .is_err_and(|failure| failure.retry_after.is_some());
                if !may_retry {
                    break;
                }
            }
            self.summarise(shorten(summary?.trim(), 5 * most_tokens), end, before)
                .map_err(volume_failure)?;
        }
        Ok(true)
    }

    async fn after_turn(self) -> io::Result<()> {
        self.sync().await
    }
}
