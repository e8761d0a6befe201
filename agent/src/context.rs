//! From a transcript to the messages of one model call: well-formed, and within the model's window.

use serde_json::json;

use crate::transcript::{Call, Message, text_of};

const NO_RESULT: &str = "Error: the run was interrupted. This call may or may not have taken effect.";
const NO_REPLY: &str = "[This turn ended without a reply.]";
const DROPPED: &str = "[This output was dropped to make room.]";

/// A user's message and all that followed from it.
#[derive(Debug, Default)]
pub(crate) struct Turn {
    pub(crate) question: String,
    pub(crate) steps: Vec<Step>,
}

/// An answer. A call and its result are one value, so no cut can part them.
#[derive(Debug, Default)]
pub(crate) struct Step {
    pub(crate) text: String,
    pub(crate) calls: Vec<(Call, String)>,
}

/// Tokenizers differ, and three bytes a token errs on the safe side for prose, code and CJK alike.
pub(crate) fn tokens(text: &str) -> usize {
    text.len() / 3 + 4
}

impl Turn {
    fn of(messages: &[Message], with_tools: bool) -> Self {
        let mut turn = Self::default();
        for message in messages {
            match message {
                Message::User { content } => turn.question = text_of(content),
                Message::Assistant(answer) => {
                    let calls = answer.calls().filter(|_| with_tools).map(|call| (call.clone(), NO_RESULT.into()));
                    turn.steps.push(Step { text: text_of(&answer.content), calls: calls.collect() });
                }
                Message::ToolResult { tool_call_id, content, .. } => {
                    let mut calls = turn.steps.last_mut().into_iter().flat_map(|step| &mut step.calls);
                    if let Some((_, result)) =
                        calls.find(|(call, result)| call.id == *tool_call_id && result == NO_RESULT)
                    {
                        *result = text_of(content);
                    }
                }
            }
        }
        turn
    }

    fn tokens(&self) -> usize {
        let call = |(call, result): &(Call, String)| tokens(&call.arguments.to_string()) + tokens(result);
        tokens(&self.question)
            + self
                .steps
                .iter()
                .map(|step| tokens(&step.text) + step.calls.iter().map(call).sum::<usize>())
                .sum::<usize>()
    }

    /// Providers refuse an empty message.
    fn drop_empty_steps(&mut self) {
        self.steps.retain(|step| !step.text.trim().is_empty() || !step.calls.is_empty());
    }

    /// Drops tool output, oldest first, but never the newest step's.
    fn shrink(&mut self, budget: usize) {
        let mut size = self.tokens();
        let older = self.steps.len().saturating_sub(1);
        for (_, result) in self.steps[..older].iter_mut().flat_map(|step| &mut step.calls) {
            if size > budget && result.len() > DROPPED.len() {
                size -= tokens(result) - tokens(DROPPED);
                *result = DROPPED.into();
            }
        }
    }
}

/// The last turn, and before it as many of the newest as fit in `budget` tokens.
pub(crate) fn assemble(messages: &[Message], budget: usize, with_tools: bool) -> Vec<Turn> {
    let newest_first = messages.chunk_by(|_, next| !matches!(next, Message::User { .. })).rev();
    let mut newest_first = newest_first.map(|messages| Turn::of(messages, with_tools));
    let mut current = newest_first.next().unwrap_or_default();
    current.drop_empty_steps();
    if !with_tools {
        // All that is left of these steps is talk of calls, and a request must not end with it.
        current.steps.clear();
    }
    current.shrink(budget);
    let mut room = budget.saturating_sub(current.tokens());
    let mut turns = vec![current];
    // A message that got no answer at all may be the very thing that the provider refuses.
    for mut turn in newest_first.filter(|turn| !turn.steps.is_empty() && !turn.question.trim().is_empty()) {
        turn.drop_empty_steps();
        if turn.steps.last().is_none_or(|step| !step.calls.is_empty()) {
            turn.steps.push(Step { text: NO_REPLY.into(), calls: Vec::new() });
        }
        turn.shrink(room);
        let Some(left) = room.checked_sub(turn.tokens()) else { break };
        room = left;
        turns.push(turn);
    }
    turns.reverse();
    // Nine letters and digits are an id that every provider takes, whichever made the call.
    for (number, (call, _)) in
        turns.iter_mut().flat_map(|turn| &mut turn.steps).flat_map(|step| &mut step.calls).enumerate()
    {
        call.id = format!("call{number:05}");
        if !call.arguments.is_object() {
            call.arguments = json!({});
        }
    }
    turns
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::vec,
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;
    use crate::transcript::{Answer, Block, blocks};

    fn user(text: &str) -> Message {
        Message::User { content: blocks(text) }
    }

    fn answer(text: &str, ids: &[u8]) -> Message {
        let call =
            |id: &u8| Block::ToolCall(Call { id: id.to_string(), name: "exec".into(), arguments: json!("torn") });
        Message::Assistant(Answer {
            content: [blocks(text), ids.iter().map(call).collect()].concat(),
            ..Answer::default()
        })
    }

    fn result(id: u8, text: &str) -> Message {
        Message::ToolResult {
            tool_call_id: id.to_string(),
            tool_name: "exec".into(),
            content: blocks(text),
            is_error: false,
        }
    }

    #[test]
    fn a_call_that_a_crash_left_open_gets_an_error_result() {
        let turns = assemble(&[user("go"), answer("", &[1, 2]), result(1, "done")], 1000, true);
        let results: Vec<_> = turns[0].steps[0].calls.iter().map(|(_, result)| result.as_str()).collect();
        assert_eq!(results, ["done", NO_RESULT]);
    }

    #[test]
    fn the_oldest_turns_and_unanswered_messages_are_left_out() {
        let long = "x".repeat(300);
        let messages = [user(&long), answer("1", &[]), user("b"), answer("2", &[]), user(&long), user("c")];
        let questions: Vec<_> = assemble(&messages, 50, true).into_iter().map(|turn| turn.question).collect();
        assert_eq!(questions, ["b", "c"]);
    }

    fn any_message() -> impl Strategy<Value = Message> {
        prop_oneof![
            "[a ]{0,40}".prop_map(|text| user(&text)),
            ("[a ]{0,3}", vec(0..3u8, 0..3)).prop_map(|(text, ids)| answer(&text, &ids)),
            (0..3u8, "a{0,200}").prop_map(|(id, text)| result(id, &text)),
        ]
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::with_cases(1000) })]

        #[test]
        fn any_transcript_gives_a_request_that_providers_take(mut messages in vec(any_message(), 0..30), budget in 5..400usize, with_tools: bool) {
            messages.push(user("new"));
            let mut turns = assemble(&messages, budget, with_tools);
            prop_assert!(turns.iter().map(Turn::tokens).sum::<usize>() <= budget);
            prop_assert_eq!(turns.pop().unwrap().question, "new");
            let mut ids = std::collections::HashSet::new();
            for turn in turns {
                prop_assert!(!turn.question.trim().is_empty() && turn.steps.last().unwrap().calls.is_empty());
                for step in turn.steps {
                    prop_assert!(!step.text.trim().is_empty() || !step.calls.is_empty());
                    prop_assert!(step.calls.into_iter().all(|(call, _)| with_tools && call.arguments.is_object() && ids.insert(call.id)));
                }
            }
        }
    }
}
