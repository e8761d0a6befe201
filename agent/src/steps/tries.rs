//! One step calls the model until it gives an answer that the run can go on from. No other answer
//! reaches the transcript.

use std::time::Duration;

use cadre_protocol::{Failure, ToolName, codes};
use tokio::time::{Instant, sleep_until};

use super::{Steps, haste, quirks::Sent, rambling, recap, retries::Retries, written};
use crate::{
    context::{self, Engine, Turn},
    model::{Completed, Flaw, Request},
    reply_stream::ReplyStream,
    transcript::{Answer, Block, Transcript, calls_of, text_of},
};

/// This code ends a model call whose text repeats itself. It is never a run's failure.
const RAMBLING: &str = "Rambling";

/// Says what came of one model call.
enum Outcome {
    Good(Answer),
    /// The string has the model's words, if they may say what it meant to do.
    Flawed(Flaw, String),
    /// A Budget cut the answer short. The Budget refuses the next call, and the message then waits
    /// for it.
    CutByBudget,
    Failed(Failure),
}

impl Steps<'_> {
    /// `taken` is how many steps the message has had.
    pub(super) async fn next_step(
        &mut self,
        transcript: &mut Transcript,
        reply_stream: &mut ReplyStream,
        taken: usize,
    ) -> Result<Answer, Failure> {
        let mut retries = Retries::new(std::mem::take(&mut self.follows_outage));
        let mut last_words = String::new();
        loop {
            self.make_room(transcript, reply_stream).await?;
            let recap = self.recap(transcript, &last_words).await;
            let is_recap = recap.is_some();
            let request = self.step_request(transcript, recap, retries.flaw);
            let sent = Sent::of(&request);
            // A model that is asked again may insist on its answer.
            let is_first_try = retries.flaw.is_none();
            let outcome = match self
                .call_model(request, reply_stream, is_first_try || is_recap)
                .await
            {
                Ok(completed) => {
                    self.adaptation.keep(&self.model, self.known_quirks);
                    let completed = if is_recap {
                        self.with_bare_call(completed, reply_stream)
                    } else {
                        completed
                    };
                    self.judge(completed, transcript, reply_stream, is_first_try, taken)
                        .await
                }
                Err(outcome) => outcome,
            };
            let failure = match outcome {
                Outcome::Good(mut answer) => {
                    if self.works_on_an_issue() && self.is_small() {
                        haste::drop_guesses(&mut answer);
                    }
                    return Ok(answer);
                }
                Outcome::CutByBudget => None,
                Outcome::Failed(failure) => Some(failure),
                Outcome::Flawed(flaw, words) => {
                    self.needs_recaps |= self.has_small_window() || self.only_talks(&words);
                    last_words = words;
                    retries.after_flaw(flaw, &self.model).err()
                }
            };
            reply_stream.take_back();
            if let Some(failure) = failure {
                self.recover(failure, &sent, &mut retries).await?;
                self.follow_model();
            }
        }
    }

    /// Says whether the run is for an Issue, which the model can move by a tool.
    fn works_on_an_issue(&self) -> bool {
        self.toolbox.run.issue.is_some()
            && self
                .tools
                .iter()
                .any(|tool| tool.name == ToolName::IssueUpdate)
    }

    /// Says whether these words show a model of the kind that a recap helps.
    fn only_talks(&self, words: &str) -> bool {
        written::describes_a_call(words, &self.tools) || rambling::repeats_itself(words)
    }

    async fn recap(&self, transcript: &Transcript, last_words: &str) -> Option<String> {
        if !self.needs_recaps || !self.works_on_an_issue() || !transcript.summary.is_empty() {
            return None;
        }
        let recap = recap::recap(&transcript.messages, last_words)?;
        let fits = context::tokens(&recap) <= recap::MOST_TOKENS.min(self.room().tokens);
        (fits && self.toolbox.has_work_left().await).then_some(recap)
    }

    /// Returns the request for the run's next step, with what its sender asked for.
    fn step_request(
        &self,
        transcript: &Transcript,
        recap: Option<String>,
        flaw: Option<Flaw>,
    ) -> Request<'_> {
        let input = &self.toolbox.run.input;
        // A recap asks for a call by itself.
        let flaw = flaw.filter(|flaw| recap.is_none() || *flaw != Flaw::StopsShort);
        let mut turns = match recap {
            Some(question) => vec![Turn {
                question,
                ..Turn::default()
            }],
            None => transcript.assemble(self.room()),
        };
        if let (Some(current), Some(flaw)) = (turns.last_mut(), flaw) {
            current.add_note(flaw.note());
        }
        let mut request = Request {
            stop: &input.stop,
            ..self.request(turns)
        };
        if !self.adaptation.quirks.refuses_sampling {
            request.temperature = input.temperature;
            request.top_p = input.top_p;
        }
        self.fitted_after(self.opening_tokens, request)
    }

    /// Calls the model, and passes its text on. The error is the outcome of a call that did not
    /// come to its end.
    async fn call_model(
        &self,
        request: Request<'_>,
        reply_stream: &mut ReplyStream,
        may_interrupt: bool,
    ) -> Result<Completed, Outcome> {
        let may_interrupt = may_interrupt && self.works_on_an_issue();
        let mut words = String::new();
        let on_text = |text: &str| {
            if may_interrupt && !text.is_empty() {
                words += text;
                if rambling::repeats_itself(&words) {
                    return Err(Failure::permanent(RAMBLING, "the model repeats itself"));
                }
            }
            reply_stream.say(text)
        };
        match self.ask(request, on_text).await {
            Ok(completed) => Ok(completed),
            Err(failure) if failure.code == RAMBLING && self.toolbox.has_work_left().await => {
                Err(Outcome::Flawed(Flaw::StopsShort, words))
            }
            Err(failure) if failure.code == RAMBLING => {
                Err(Outcome::Flawed(Flaw::Rambling, String::new()))
            }
            Err(failure) if failure.code == codes::MALFORMED_CALL => {
                Err(Outcome::Flawed(Flaw::MalformedCall, String::new()))
            }
            Err(failure) => Err(Outcome::Failed(failure)),
        }
    }

    /// A recap asks for a call and no words. An answer to it that is just a call's JSON is that
    /// call.
    fn with_bare_call(
        &self,
        mut completed: Completed,
        reply_stream: &mut ReplyStream,
    ) -> Completed {
        let answer = &mut completed.answer;
        let is_only_text = completed.flaw.is_none() && calls_of(&answer.content).next().is_none();
        if is_only_text
            && let Some(call) = written::bare_call(&text_of(&answer.content), &self.tools)
        {
            reply_stream.take_back();
            answer.content = vec![Block::ToolCall(call)];
            answer.stop_reason = "toolUse".into();
        }
        completed
    }

    async fn judge(
        &self,
        Completed {
            answer,
            flaw,
            was_lowered,
            ..
        }: Completed,
        transcript: &Transcript,
        reply_stream: &mut ReplyStream,
        is_first_try: bool,
        taken: usize,
    ) -> Outcome {
        let flaw = match flaw {
            Some(flaw) if !self.tolerates(flaw, was_lowered, taken) => flaw,
            None if is_first_try && self.stops_short(&answer, transcript).await => Flaw::StopsShort,
            _ => return Outcome::Good(answer),
        };
        reply_stream.count(answer.usage);
        if was_lowered && answer.stop_reason == "length" {
            return Outcome::CutByBudget;
        }
        let words = if flaw == Flaw::StopsShort {
            text_of(&answer.content)
        } else {
            String::new()
        };
        Outcome::Flawed(flaw, words)
    }

    /// Says whether the answer would end the turn in the middle of the work on an Issue.
    async fn stops_short(&self, answer: &Answer, transcript: &Transcript) -> bool {
        self.works_on_an_issue()
            && haste::may_stop_short(answer, &self.tools, &transcript.messages)
            && self.toolbox.has_work_left().await
    }

    fn tolerates(&self, flaw: Flaw, was_lowered: bool, taken: usize) -> bool {
        let run = self.toolbox.run;
        match flaw {
            // The work on an Issue is in its tools, so there need be no last word.
            Flaw::Empty => run.issue.is_some() && taken > 0,
            // The sender chose that cap, and is told that it was reached.
            Flaw::CutBeforeText => run.input.max_output_tokens.is_some() && !was_lowered,
            Flaw::CutInCall | Flaw::MalformedCall | Flaw::StopsShort | Flaw::Rambling => false,
        }
    }

    /// Changes the request, else the model, else waits. Returns the run's failure if none of those
    /// can help.
    async fn recover(
        &mut self,
        mut failure: Failure,
        sent: &Sent,
        retries: &mut Retries,
    ) -> Result<(), Failure> {
        if self.adaptation.adapt(&failure, sent, &self.model) {
            return Ok(());
        }
        if failure.code == codes::REFUSED && sent.has_new_images {
            failure.message +=
                ". If the model takes no pictures, set `images: false` on it in the Provider";
        }
        let Err(failures) = self.chain.fail(failure) else {
            return Ok(());
        };
        let retry_for = Duration::from_secs(self.chain.model.retry_seconds);
        let until = retries.after_failures(&failures, retry_for, Instant::now(), rand::random())?;
        let run = self.toolbox.run.id;
        tracing::warn!(%run, code = failures[0].code, "waiting to call the model again");
        sleep_until(until).await;
        Ok(())
    }
}
