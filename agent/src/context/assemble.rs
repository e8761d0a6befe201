//! Turns a transcript into the messages of one model call, which are well-formed and fit the
//! model's window.

#[cfg(test)]
#[path = "tests.rs"]
mod tests;

use std::collections::HashSet;

use cadre_protocol::{Image, Model};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{
    clock::time_note,
    text::shorten,
    transcript::{Answer, Block, Call, Message, blocks, calls_of, text_of},
};

const NO_RESULT: &str =
    "Error: the run was interrupted. This call may or may not have taken effect.";
const NO_REPLY: &str = "[This turn ended without a reply.]";
const DROPPED: &str = "[This output was dropped to make room.]";
const NO_IMAGE: &str = "\n[An image was left out here.]";
/// A photograph takes about this many tokens.
const IMAGE_TOKENS: usize = 1600;
/// Older messages keep their images until there are this many, or this many bytes of them.
const IMAGES: usize = 8;
const IMAGE_BYTES: usize = 16 << 20;

/// Says what a request may hold.
#[derive(Clone, Copy)]
pub(crate) struct Room<'a> {
    pub(crate) model: &'a Model,
    pub(crate) tokens: usize,
    pub(crate) tools: bool,
    /// This says whether the model gets its own reasoning state back.
    pub(crate) reasoning: bool,
}

/// A turn is a user's message and all that followed from it.
#[derive(Debug, Default)]
pub(crate) struct Turn {
    pub(crate) question: String,
    pub(crate) images: Vec<Image>,
    pub(crate) steps: Vec<Step>,
}

/// A step is an answer and the results of its calls. They are one value, so no cut can part them.
#[derive(Debug, Default)]
pub(crate) struct Step {
    pub(crate) content: Vec<Block>,
    results: Vec<String>,
    images: Vec<ReadImage>,
    /// This is true if the step came from the model that is being called, and so keeps its state.
    pub(crate) own: bool,
    after: Option<String>,
}

/// This is a picture that came with a tool's result.
#[derive(Debug)]
struct ReadImage {
    /// This is the place of that result in its step.
    result: usize,
    image: Image,
}

fn images_of(content: &[Block]) -> impl Iterator<Item = Image> {
    content.iter().filter_map(|block| match block {
        Block::Image(image) => Some(image.clone()),
        _ => None,
    })
}

/// Says whether one request may hold images of these sizes.
fn images_fit(sizes: &[usize]) -> bool {
    sizes.len() <= IMAGES && sizes.iter().sum::<usize>() <= IMAGE_BYTES
}

/// Estimates a text's tokens. Tokenizers differ, but three bytes a token errs on the safe side for
/// prose and CJK, and two for digits and line breaks.
pub(crate) fn tokens(text: &str) -> usize {
    let dense = text
        .bytes()
        .filter(|byte| byte.is_ascii_digit() || *byte == b'\n')
        .count();
    (2 * text.len() + dense) / 6 + 4
}

impl Step {
    fn of(answer: &Answer, room: Room) -> Self {
        let own = room.reasoning
            && answer.model == room.model.reference
            && answer.api == Some(room.model.api);
        let mut content = answer.content.clone();
        content.retain_mut(|block| match block {
            Block::Text { text, state } => {
                state.retain(|_, _| own);
                !text.trim().is_empty() || !state.is_empty()
            }
            Block::ToolCall(call) => {
                call.state.retain(|_, _| own);
                room.tools
            }
            Block::Reasoning { .. } => own,
            Block::Image(_) | Block::Unknown => false,
        });
        Self {
            results: calls_of(&content).map(|_| NO_RESULT.into()).collect(),
            images: Vec::new(),
            content,
            own,
            after: answer.after.clone(),
        }
    }

    /// Returns each call with its result.
    pub(crate) fn calls(&self) -> impl Iterator<Item = (&Call, &String)> {
        calls_of(&self.content).zip(&self.results)
    }

    /// Returns the pictures that came with the results, in their order.
    pub(crate) fn images(&self) -> impl Iterator<Item = &Image> {
        self.images.iter().map(|read| &read.image)
    }

    fn add_result(&mut self, call_id: &str, content: &[Block]) {
        let is_open = |(call, result): (&Call, &String)| call.id == call_id && result == NO_RESULT;
        let Some(result) = self.calls().position(is_open) else {
            return;
        };
        self.results[result] = text_of(content);
        let images = images_of(content).map(|image| ReadImage { result, image });
        self.images.extend(images);
    }

    fn tokens(&self) -> usize {
        let block = |block: &Block| match block {
            Block::Text { text, .. } => tokens(text),
            Block::ToolCall(call) => tokens(&call.arguments.to_string()),
            other => tokens(&json!(other).to_string()),
        };
        self.content
            .iter()
            .map(block)
            .chain(self.results.iter().map(|result| tokens(result)))
            .chain(self.images.iter().map(|_| IMAGE_TOKENS))
            .sum()
    }
}

impl Turn {
    pub(super) fn of(messages: &[Message], room: Room) -> Self {
        let mut turn = Self::default();
        for message in messages {
            match message {
                Message::User {
                    content,
                    local_time,
                    ..
                } => {
                    let is_first = turn.question.is_empty() && turn.images.is_empty();
                    if !turn.question.is_empty() {
                        turn.question += "\n\n";
                    }
                    turn.question += &text_of(content);
                    if is_first && let Some(time) = local_time {
                        turn.question += &time_note(time);
                    }
                    turn.images.extend(images_of(content));
                }
                Message::Assistant(answer) => turn.steps.push(Step::of(answer, room)),
                Message::ToolResult {
                    tool_call_id,
                    content,
                    ..
                } => {
                    if let Some(step) = turn.steps.last_mut() {
                        step.add_result(tool_call_id, content);
                    }
                }
            }
        }
        if !room.model.images {
            turn.drop_images();
        }
        turn
    }

    pub(crate) fn tokens(&self) -> usize {
        tokens(&self.question)
            + self.images.len() * IMAGE_TOKENS
            + self.steps.iter().map(Step::tokens).sum::<usize>()
    }

    /// Makes the turn end with the model's words, so that another turn may follow.
    pub(crate) fn close(&mut self) {
        if self
            .steps
            .last()
            .is_none_or(|step| !step.results.is_empty())
        {
            self.steps.push(Step {
                content: blocks(NO_REPLY),
                ..Step::default()
            });
        }
    }

    /// Adds to the last thing that the model is told. It is for one request, and not in the
    /// transcript.
    pub(crate) fn add_note(&mut self, note: &str) {
        let last_result = self
            .steps
            .last_mut()
            .and_then(|step| step.results.last_mut());
        *last_result.unwrap_or(&mut self.question) += &format!("\n\n{note}");
    }

    /// Leaves only the words of its steps, as one step, which every provider takes.
    pub(crate) fn flatten(&mut self) {
        let said = self
            .steps
            .iter()
            .map(|step| text_of(&step.content))
            .filter(|text| !text.trim().is_empty());
        let words = Vec::from_iter(said).join("\n\n");
        self.steps = vec![Step {
            content: blocks(words),
            ..Step::default()
        }];
    }

    pub(crate) fn drop_images(&mut self) {
        self.question += &NO_IMAGE.repeat(std::mem::take(&mut self.images).len());
        self.keep_read_images(0);
    }

    /// Returns the question's images, and then those that tools gave.
    pub(crate) fn all_images(&self) -> impl Iterator<Item = &Image> {
        let read = self.steps.iter().flat_map(Step::images);
        self.images.iter().chain(read)
    }

    fn image_sizes(&self) -> Vec<usize> {
        self.all_images().map(|image| image.data.len()).collect()
    }

    /// Leaves only the newest `count` of the pictures that tools gave.
    pub(crate) fn keep_read_images(&mut self, mut count: usize) {
        for step in self.steps.iter_mut().rev() {
            let kept = count.min(step.images.len());
            count -= kept;
            for dropped in step.images.drain(..step.images.len() - kept) {
                step.results[dropped.result] += NO_IMAGE;
            }
        }
    }

    /// Drops the pictures that tools gave, oldest first, until the rest fit a request and `budget`.
    fn fit_read_images(&mut self, budget: usize) {
        let most = IMAGES.min(budget / IMAGE_TOKENS);
        for count in (0..=most).rev() {
            self.keep_read_images(count);
            if images_fit(&self.image_sizes()) {
                return;
            }
        }
    }

    /// Providers refuse an empty message.
    fn drop_empty_steps(&mut self) {
        self.steps
            .retain(|step| !text_of(&step.content).trim().is_empty() || !step.results.is_empty());
    }

    /// Drops tool output, oldest first, but never the newest step's.
    fn shrink(&mut self, budget: usize) {
        let mut size = self.tokens();
        let older = self.steps.len().saturating_sub(1);
        for result in self.steps[..older]
            .iter_mut()
            .flat_map(|step| &mut step.results)
        {
            if size > budget && result.len() > DROPPED.len() {
                size -= tokens(result) - tokens(DROPPED);
                *result = DROPPED.into();
            }
        }
    }

    /// Shrinks the turn in progress, which cannot be left out. Its question stays whole.
    fn squeeze(&mut self, budget: usize) {
        self.shrink(budget);
        let mut size = self.tokens();
        while size > budget && self.steps.len() > 1 {
            size -= self.steps.remove(0).tokens();
        }
        if size <= budget {
            return;
        }
        let results = Vec::from_iter(self.steps.iter_mut().flat_map(|step| &mut step.results));
        let room = (budget + results.iter().map(|result| tokens(result)).sum::<usize>())
            .saturating_sub(size);
        let each = (2 * room / results.len().max(1))
            .saturating_sub(50)
            .max(200);
        for result in results {
            *result = shorten(result, each);
        }
    }
}

/// Returns the messages of each turn.
pub(super) fn turns_of(messages: &[Message]) -> impl DoubleEndedIterator<Item = &[Message]> {
    messages.chunk_by(|last, next| match next {
        Message::User { joined, .. } => *joined && matches!(last, Message::User { .. }),
        _ => true,
    })
}

/// Returns the last turn, and before it as many of the newest as there is room for.
pub(super) fn assemble(messages: &[Message], room: Room) -> Vec<Turn> {
    let mut newest_first = turns_of(messages)
        .rev()
        .map(|messages| Turn::of(messages, room));
    let mut current = newest_first.next().unwrap_or_default();
    current.drop_empty_steps();
    if !room.tools {
        // All that is left of these steps is talk of calls, and a request must not end with it.
        current.steps.clear();
    }
    current.fit_read_images(room.tokens);
    current.squeeze(room.tokens);
    let mut left = room.tokens.saturating_sub(current.tokens());
    let mut image_sizes = current.image_sizes();
    let mut turns = vec![current];
    // A message that got no answer at all may be the very thing that the provider refuses.
    let answered = |turn: &Turn| {
        !turn.steps.is_empty() && (!turn.question.trim().is_empty() || !turn.images.is_empty())
    };
    for mut turn in newest_first.filter(answered) {
        turn.drop_empty_steps();
        turn.close();
        image_sizes.extend(turn.image_sizes());
        if !images_fit(&image_sizes) {
            turn.drop_images();
        }
        turn.shrink(left);
        let Some(rest) = left.checked_sub(turn.tokens()) else {
            break;
        };
        left = rest;
        turns.push(turn);
    }
    turns.reverse();
    repair_calls(&mut turns);
    turns
}

/// A model gets its own ids back, because its reasoning may refer to them. Any other call gets
/// nine letters and digits, an id that every provider takes.
fn repair_calls(turns: &mut [Turn]) {
    let mut used = HashSet::new();
    let mut fresh = (0..).map(|number| format!("call{number:05}"));
    for step in turns.iter_mut().flat_map(|turn| &mut turn.steps) {
        for block in &mut step.content {
            let Block::ToolCall(call) = block else {
                continue;
            };
            if !step.own || call.id.is_empty() || used.contains(&call.id) {
                call.id = fresh.find(|id| !used.contains(id)).unwrap_or_default();
            }
            used.insert(call.id.clone());
            if !call.arguments.is_object() {
                call.arguments = json!({});
            }
            // A model may make up a name that its provider then refuses in the history.
            call.name = format!(
                "{:.64}",
                call.name
                    .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
            );
        }
    }
}

/// Some models sign their reasoning together with all that came before it. This drops the reasoning
/// whose past has changed since, and returns the digest for the next answer.
pub(crate) fn seal(opening: &str, turns: &mut [Turn]) -> String {
    let hex = |past: &Sha256| hex::encode(&past.clone().finalize()[..12]);
    let mut past = Sha256::new().chain_update(opening);
    for turn in turns {
        past.update(json!([turn.question, turn.images.len()]).to_string());
        for step in &mut turn.steps {
            if step.after != Some(hex(&past)) {
                step.content
                    .retain(|block| !matches!(block, Block::Reasoning { .. }));
            }
            past.update(json!([step.content, step.results]).to_string());
        }
    }
    hex(&past)
}
