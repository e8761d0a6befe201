//! The built-in loop of model calls and tools.

mod everyday;
mod haste;
mod looping;
mod quirks;
mod rambling;
mod recap;
mod retries;
mod summarizer;
mod suspension;
mod tries;
mod written;

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use cadre_protocol::{AgentRequest, Api, Failure, Follower, Image, Model};
pub(crate) use quirks::KnownQuirks;
pub(crate) use suspension::resume;
use tokio::time::sleep;
use uuid::Uuid;

use self::{looping::Repeats, quirks::Adaptation};
use crate::{
    attachments,
    context::{self, Engine, Room, Turn},
    incoming,
    model::{self, BUDGET_EXHAUSTED, Chain, Completed, Request, ToolSpec},
    reply_stream::ReplyStream,
    tools::Toolbox,
    transcript::{Answer, Block, Call, Message, Transcript, blocks, calls_of},
    volume::volume_failure,
};

/// One message may take this many steps.
const MAX_STEPS: usize = 100;
/// People are told of a model that has said nothing for this long.
const SLOWNESS_NOTICE: Duration = Duration::from_secs(120);
const SKIPPED: &str = "Skipped due to queued user message.";
const NOT_SUMMARISED: &str = "[Older messages could not be summarised just now, so this reply may \
    miss some of them. They are kept.]";

pub(crate) struct Steps<'a> {
    toolbox: &'a Toolbox<'a>,
    known_quirks: &'a KnownQuirks,
    system: &'a str,
    chain: Chain<'a>,
    adaptation: Adaptation,
    /// This is the chain's current model, with the limits that it has shown.
    model: Model,
    /// The model is offered these tools.
    tools: Vec<ToolSpec>,
    /// The system prompt and those tools take this many tokens.
    opening_tokens: usize,
    repeats: Repeats,
    may_compact: bool,
    offers_all_tools: bool,
    /// This says whether the model has shown, in this run, that it loses the thread of a
    /// conversation.
    needs_recaps: bool,
    /// This says whether the next step is the first after a suspension.
    follows_outage: bool,
}

impl<'a> Steps<'a> {
    /// Returns None unless the run is the built-in loop's, and has a model.
    pub(crate) fn new(
        toolbox: &'a Toolbox<'a>,
        known_quirks: &'a KnownQuirks,
        system: &'a str,
    ) -> Option<Self> {
        if toolbox.run.adapter.is_some() {
            return None;
        }
        let chain = Chain::of(toolbox.run)?;
        let adaptation = Adaptation::of(chain.model, toolbox.run.setup.effort, known_quirks);
        let model = chain.model.clone();
        // A history that the sender brings each time would be summarised each time.
        let may_compact = toolbox.run.input.history.is_empty();
        let mut steps = Self {
            toolbox,
            known_quirks,
            system,
            chain,
            adaptation,
            model,
            tools: Vec::new(),
            opening_tokens: 0,
            repeats: Repeats::default(),
            may_compact,
            offers_all_tools: toolbox.run.issue.is_none(),
            needs_recaps: false,
            follows_outage: toolbox.run.follows_outage,
        };
        steps.follow_model();
        Some(steps)
    }

    /// Brings `model` and `tools` in line with the chain and the adaptation.
    fn follow_model(&mut self) {
        if self.model.reference != self.chain.model.reference {
            let effort = self.toolbox.run.setup.effort;
            self.adaptation = Adaptation::of(self.chain.model, effort, self.known_quirks);
        }
        let Adaptation {
            quirks,
            most_output,
            ..
        } = &self.adaptation;
        self.model = self.chain.model.clone();
        self.model.context_window = self
            .model
            .context_window
            .min(quirks.window.unwrap_or(u32::MAX));
        self.model.max_output_tokens = self.model.max_output_tokens.min(*most_output);
        let is_taken =
            |tool: &&ToolSpec| self.model.tools && !quirks.refused_tools.contains(&tool.name);
        let tools = self
            .toolbox
            .definitions
            .iter()
            .filter(is_taken)
            .cloned()
            .collect();
        self.tools = if self.offers_all_tools {
            tools
        } else {
            everyday::first_offer(tools, self.model.context_window, self.toolbox.run)
        };
        self.opening_tokens = opening_tokens(self.system, &self.tools);
    }

    fn has_small_window(&self) -> bool {
        self.model.context_window <= context::SMALL_WINDOW
    }

    fn is_small(&self) -> bool {
        self.has_small_window() || self.needs_recaps
    }

    /// Returns what is left for the conversation, after the system prompt, the tools and a reply.
    fn room(&self) -> Room<'_> {
        let model = &self.model;
        let reply = model.max_output_tokens.min(model.context_window / 4);
        let tokens = ((model.context_window - reply) as usize).saturating_sub(self.opening_tokens);
        Room {
            model,
            tokens: tokens.min(self.adaptation.most_history),
            tools: !self.tools.is_empty(),
            reasoning: self.adaptation.sends_reasoning,
        }
    }

    fn request(&self, mut turns: Vec<Turn>) -> Request<'_> {
        self.adaptation.simplify(&mut turns);
        Request {
            model: &self.model,
            session: self.toolbox.run.session_id,
            system: self.system,
            turns,
            tools: &self.tools,
            max_output_tokens: self.model.max_output_tokens,
            effort: self.adaptation.effort_form(&self.model),
            reasoning: self.adaptation.sends_reasoning,
            fills_reasoning: self.adaptation.quirks.needs_reasoning_field,
            temperature: None,
            top_p: None,
            stop: &[],
        }
    }

    /// Lowers the request's output cap to what its window has left.
    fn fitted<'r>(&self, request: Request<'r>) -> Request<'r> {
        let opening_tokens = opening_tokens(request.system, request.tools);
        self.fitted_after(opening_tokens, request)
    }

    /// Does the same for a request whose system prompt and tools have been counted.
    fn fitted_after<'r>(&self, opening_tokens: usize, mut request: Request<'r>) -> Request<'r> {
        let history: usize = request.turns.iter().map(Turn::tokens).sum();
        // The count is a guess, so the cap leaves it some room.
        let used = (opening_tokens + history) * 5 / 4;
        let window = self.model.context_window;
        let left = window.saturating_sub(used.try_into().unwrap_or(u32::MAX));
        request.max_output_tokens = request
            .max_output_tokens
            .min(left.clamp(window / 8, window / 2));
        request
    }

    /// Makes one call of the chain's current model.
    async fn ask(
        &self,
        mut request: Request<'_>,
        mut say: impl FnMut(&str) -> Result<(), Failure>,
    ) -> Result<Completed, Failure> {
        let Toolbox {
            services,
            run,
            watch,
            ..
        } = self.toolbox;
        let is_sealed = self.model.api == Api::AnthropicMessages;
        let after = is_sealed
            .then(|| context::seal(&opening(request.system, request.tools), &mut request.turns));
        let has_spoken = AtomicBool::new(false);
        let call = model::call(services.gateway, request, &run.key, |text| {
            has_spoken.fetch_or(!text.is_empty(), Ordering::Relaxed);
            say(text)
        });
        let tell_if_slow = async {
            sleep(SLOWNESS_NOTICE).await;
            if !has_spoken.load(Ordering::Relaxed) {
                watch.tell_of_wait();
            }
            std::future::pending().await
        };
        let mut completed = tokio::select! {
            completed = call => completed?,
            never = tell_if_slow => never,
        };
        completed.answer.after = after;
        watch.note_model_call(completed.call);
        Ok(completed)
    }

    pub(crate) async fn compact_on_demand(
        &mut self,
        transcript: &mut Transcript,
        hint: &str,
    ) -> Result<&'static str, Failure> {
        let compacted = transcript.compact(self.room(), Some(0), hint, self).await?;
        Ok(if compacted {
            "All but the last turn is summarised."
        } else {
            "There is nothing to summarise."
        })
    }

    /// `taken` is how many steps earlier runs of the message took.
    pub(crate) async fn work(
        &mut self,
        transcript: &mut Transcript,
        reply_stream: &mut ReplyStream,
        mut taken: usize,
    ) -> Result<(), Failure> {
        loop {
            if taken >= MAX_STEPS {
                return Err(Failure::permanent(
                    "StepLimit",
                    format!("the agent stopped after {MAX_STEPS} steps; tell it to go on"),
                ));
            }
            if !self.offers_all_tools && everyday::has_asked_for_more(transcript) {
                self.offers_all_tools = true;
                self.follow_model();
            }
            let answer = self.next_step(transcript, reply_stream, taken).await?;
            taken += 1;
            reply_stream.end_step(&answer);
            let calls = Vec::from_iter(calls_of(&answer.content).cloned());
            transcript
                .ingest(vec![(Uuid::new_v4(), Message::Assistant(answer))])
                .map_err(volume_failure)?;
            if calls.is_empty() {
                return Ok(());
            }
            if self.use_tools(calls, transcript, reply_stream).await? {
                // A rerun that finds an answer at the end calls no model either.
                let end = (Uuid::new_v4(), Message::Assistant(Answer::default()));
                return transcript.ingest(vec![end]).map_err(volume_failure);
            }
            self.repeats.check()?;
        }
    }

    /// Summarises old turns if the history is near what the model takes.
    async fn make_room(
        &mut self,
        transcript: &mut Transcript,
        reply_stream: &mut ReplyStream,
    ) -> Result<(), Failure> {
        if !self.may_compact || !transcript.is_full(self.room()) {
            return Ok(());
        }
        let Err(failure) = transcript.compact(self.room(), None, "", self).await else {
            return Ok(());
        };
        if failure.code == BUDGET_EXHAUSTED {
            return Err(failure);
        }
        let run = self.toolbox.run.id;
        tracing::warn!(%run, code = failure.code, "cannot summarise a session");
        self.may_compact = false;
        reply_stream.paragraph(NOT_SUMMARISED)
    }

    async fn use_tool(
        &self,
        call: &Call,
        transcript: &Transcript,
        has_unseen_results: bool,
    ) -> io::Result<String> {
        if self.toolbox.run.issue.is_some() {
            if call.name == everyday::MORE_TOOLS {
                return Ok(everyday::ALL_OFFERED.into());
            }
            if has_unseen_results && haste::finishes_issue(call) {
                return self.toolbox.watch.refuse_tool(call, haste::UNSEEN_RESULTS);
            }
            if self.needs_recaps && recap::repeats(call, &transcript.messages) {
                return self.toolbox.watch.refuse_tool(call, recap::REPEATED);
            }
            // A larger model does this on purpose, to leave a follow-up.
            if self.is_small()
                && haste::finishes_issue(call)
                && haste::has_just_filed(&transcript.messages)
            {
                return self.toolbox.watch.refuse_tool(call, haste::OPEN_PARTS);
            }
            if haste::writes_blindly(call, self.system, &transcript.messages) {
                return self.toolbox.create_only(call).await;
            }
        }
        self.toolbox.call(call).await
    }

    /// Returns whether the turn is over. It is if the last call has passed the Issue on, and the
    /// model has nothing new to read.
    async fn use_tools(
        &mut self,
        calls: Vec<Call>,
        transcript: &mut Transcript,
        reply_stream: &mut ReplyStream,
    ) -> Result<bool, Failure> {
        let Toolbox { services, run, .. } = self.toolbox;
        let mut arrived = Vec::new();
        if run.setup.verbose {
            for call in &calls {
                reply_stream.mention(call)?;
            }
        }
        let mut has_unseen_results = false;
        let mut has_failed_call = false;
        let mut ends_turn = false;
        // A call that was made while notes were taken has no effect on these.
        self.toolbox.take_effects();
        for call in calls {
            let (is_error, text) = if arrived.is_empty() {
                match self.use_tool(&call, transcript, has_unseen_results).await {
                    Ok(output) => (false, output),
                    Err(error) => (true, format!("Error: {error}")),
                }
            } else {
                (true, SKIPPED.into())
            };
            // The tool may have filled the volume, and its result must still be written.
            services.host.volume.balance_reserve();
            let effects = self.toolbox.take_effects();
            suspension::suspend_if_awaited(effects.awaited, run, transcript)?;
            has_unseen_results |= haste::must_be_seen(&call, is_error);
            has_failed_call |= is_error;
            ends_turn = effects.ends_turn;
            let warning = self.repeats.note(&call, &text);
            let result = result_of(call, text + warning, effects.pictures, is_error);
            transcript.ingest(vec![result]).map_err(volume_failure)?;
            if run.setup.steer && arrived.is_empty() {
                // The gateway may have merged some, so this run must not end without having seen
                // them.
                let mut followers: Vec<Follower> = services
                    .gateway
                    .ask(run, &AgentRequest::Steer)
                    .await
                    .map_err(|error| Failure::transient("GatewayLost", error))?;
                followers.retain(|follower| transcript.position(follower.id).is_none());
                attachments::receive_all(services.host, services.gateway, run, &mut followers)
                    .await?;
                arrived = incoming::new_followers(transcript, &followers, run);
            }
        }
        let has_news = has_unseen_results || has_failed_call || !arrived.is_empty();
        transcript.ingest(arrived).map_err(volume_failure)?;
        Ok(ends_turn && !has_news)
    }
}

/// Returns the transcript's entry for a call's result.
fn result_of(call: Call, text: String, pictures: Vec<Image>, is_error: bool) -> (Uuid, Message) {
    let mut content = blocks(text);
    content.extend(pictures.into_iter().map(Block::Image));
    let result = Message::ToolResult {
        tool_call_id: call.id,
        tool_name: call.name,
        content,
        is_error,
    };
    (Uuid::new_v4(), result)
}

fn opening(system: &str, tools: &[ToolSpec]) -> String {
    let tools = serde_json::to_string(tools).unwrap_or_default();
    format!("{system}{tools}")
}

fn opening_tokens(system: &str, tools: &[ToolSpec]) -> usize {
    context::tokens(&opening(system, tools))
}
