//! Turns what senders said into messages for the transcript.

use cadre_protocol::{Follower, Image, Input, Run, Utterance};
use uuid::Uuid;

use crate::{
    clock,
    transcript::{Answer, Block, Message, Transcript, blocks},
};

fn content_of(text: &str, images: &[Image]) -> Vec<Block> {
    images
        .iter()
        .cloned()
        .map(Block::Image)
        .chain(blocks(text))
        .collect()
}

/// Returns the message for an earlier turn that the sender brought along.
pub(crate) fn from_history(said: &Utterance) -> Message {
    let content = content_of(&said.text, &said.images);
    if said.by_agent {
        Message::Assistant(Answer {
            content,
            stop_reason: "stop".into(),
            ..Answer::default()
        })
    } else {
        Message::User {
            content,
            joined: false,
            local_time: None,
        }
    }
}

pub(crate) fn as_message(input: &Input, joined: bool, run: &Run) -> Message {
    Message::User {
        content: content_of(&input.in_context(), &input.images),
        joined,
        local_time: Some(clock::local_time(run)),
    }
}

/// Returns the messages of the followers that the transcript does not have yet.
pub(crate) fn new_followers(
    transcript: &Transcript,
    followers: &[Follower],
    run: &Run,
) -> Vec<(Uuid, Message)> {
    let new = followers
        .iter()
        .filter(|follower| transcript.position(follower.id).is_none());
    new.map(|follower| (follower.id, as_message(&follower.input, true, run)))
        .collect()
}
