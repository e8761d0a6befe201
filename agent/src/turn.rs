//! One run: the loop of model calls and tools that answers a message.
//!
//! Each step is in the transcript before the next begins. So a rerun goes on from where its
//! predecessor died, and one that finds the reply there calls no model at all.

use std::io;

use cadre_protocol::{Api, Failure, Image, Reply, Run, ToGateway};
use serde_json::json;
use uuid::Uuid;

use crate::{
    Agent, adapter,
    context::{self, Room},
    model::{Chain, Request},
    prompt,
    speech::Speech,
    tools::{self, Toolbox},
    transcript::{Answer, Block, Message, Transcript, blocks, calls_of, text_of},
};

/// The most model calls for one message.
const STEPS: usize = 100;

pub(crate) fn volume_failure(error: io::Error) -> Failure {
    Failure::permanent(
        "VolumeError",
        format!("the agent cannot use its volume: {error}; free some space or raise storage.size"),
    )
}

pub(crate) async fn answer(agent: &Agent, run: &Run, send: impl Fn(ToGateway)) -> Result<Reply, Failure> {
    let (path, workspace, session) =
        (agent.volume.transcript(run.session_id), agent.volume.workspace.clone(), run.session_id);
    let open = async { tokio::task::spawn_blocking(move || Transcript::open(path, session, &workspace)).await? };
    let (transcript, system) = tokio::join!(open, system_prompt(agent, run));
    let (mut transcript, system) = (transcript.map_err(volume_failure)?, system?);
    let earlier = transcript.position(run.message_id);
    let question = match earlier {
        Some(position) => position,
        None => begin(&mut transcript, run).map_err(volume_failure)?,
    };

    let mut speech = Speech::new(run.id, send);
    let (mut steps, mut done) = (0, false);
    for message in &transcript.messages[question..] {
        if let Message::Assistant(answer) = message {
            speech.say(&text_of(&answer.content))?;
            (steps, done) = (steps + 1, speech.end_step(answer));
        }
    }

    if let Some(adapter) = run.adapter.as_ref().filter(|_| !done) {
        let job = adapter::Job { agent, run, adapter, system: &system, is_rerun: earlier.is_some() };
        job.work(&mut transcript, &mut speech).await?;
        transcript.sync().await.map_err(volume_failure)?;
        return Ok(speech.reply);
    }
    let Some(mut chain) = Chain::of(run) else { return Ok(speech.reply) };
    while !done {
        if steps >= STEPS {
            return Err(Failure::permanent(
                "StepLimit",
                format!("the agent stopped after {STEPS} steps; tell it to go on"),
            ));
        }
        let said = speech.reply.text.len();
        let answer = match ask(agent, run, &chain, &system, &transcript.messages, |text| speech.say(text)).await {
            Ok(answer) => answer,
            Err(failure) => {
                chain.fail(failure)?;
                speech.take_back(said);
                continue;
            }
        };
        steps += 1;
        // The next try is refused, and so the message waits for the Budget instead of getting a blank.
        let Some(answer) = answer else { continue };
        done = speech.end_step(&answer);
        let calls: Vec<_> = calls_of(&answer.content).cloned().collect();
        transcript.append([(Uuid::new_v4(), Message::Assistant(answer))]).map_err(volume_failure)?;
        for call in calls {
            let (is_error, text) = match (Toolbox { agent, run, model: chain.model }).call(&call).await {
                Ok(output) => (false, output),
                Err(error) => (true, format!("Error: {error}")),
            };
            let result =
                Message::ToolResult { tool_call_id: call.id, tool_name: call.name, content: blocks(text), is_error };
            transcript.append([(Uuid::new_v4(), result)]).map_err(volume_failure)?;
        }
    }
    transcript.sync().await.map_err(volume_failure)?;
    Ok(speech.reply)
}

/// One call of the chain's current model, with as much of the conversation as that one takes.
async fn ask(
    agent: &Agent,
    run: &Run,
    &Chain { model, reasoning, .. }: &Chain<'_>,
    system: &str,
    messages: &[Message],
    say: impl FnMut(&str) -> Result<(), Failure>,
) -> Result<Option<Answer>, Failure> {
    let tools = tools::definitions(if model.tools { &run.tools } else { &[] });
    let opening = format!("{system}{}", json!(tools));
    let max_output_tokens = model.max_output_tokens.min(model.context_window / 2);
    let tokens = ((model.context_window - max_output_tokens) as usize).saturating_sub(context::tokens(&opening));
    let mut turns = context::assemble(messages, Room { model, tokens, tools: !tools.is_empty(), reasoning });
    let after = (model.api == Api::AnthropicMessages).then(|| context::seal(&opening, &mut turns));
    let token = agent.token().map_err(|error| Failure::transient("TokenUnreadable", error))?;
    let (input, session) = (&run.input, run.session_id);
    let request = Request { model, input, session, system, turns, tools: &tools, max_output_tokens, reasoning };
    Ok(agent.models.call(request, &token, say).await?.map(|answer| Answer { after, ..answer }))
}

async fn system_prompt(agent: &Agent, run: &Run) -> Result<String, Failure> {
    let failed =
        |error| Failure::permanent("WorkspaceError", format!("cannot place the manifest's workspace files: {error}"));
    agent.placer.place(&run.workspace, &agent.sandbox).await.map_err(failed)?;
    let (root, shared) = (agent.volume.workspace.clone(), run.input.shared_audience);
    let files = agent.sandbox.run(true, move || Ok(prompt::read_files(&root, shared))).await.map_err(volume_failure)?;
    Ok(prompt::system(run, &files))
}

/// Writes the new message, after the history that its sender brought. Returns where it is.
fn begin(transcript: &mut Transcript, run: &Run) -> io::Result<usize> {
    let shown = |text: &str, images: &[Image]| images.iter().cloned().map(Block::Image).chain(blocks(text)).collect();
    let brought = run.input.history.iter().skip(transcript.messages.len()).map(|said| {
        let content = shown(&said.text, &said.images);
        let message = match said.by_agent {
            true => Message::Assistant(Answer { content, stop_reason: "stop".into(), ..Answer::default() }),
            false => Message::User { content },
        };
        (Uuid::new_v4(), message)
    });
    let entries: Vec<_> = brought
        .chain([(run.message_id, Message::User { content: shown(&run.input.text, &run.input.images) })])
        .collect();
    transcript.append(entries)?;
    Ok(transcript.messages.len() - 1)
}
