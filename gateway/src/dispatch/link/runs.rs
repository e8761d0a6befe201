//! The runs on a connection: work out, replies in. Whatever the agent sends is a stranger's word.

use std::time::{Duration, SystemTime};

use cadre_protocol::{
    ADAPTER_FAILED, Address, Failure, OUTPUT_BYTES, Outcome, REPLY_BYTES, Run, ToAgent, ToGateway, codes,
};
use cadre_rules::{
    allowance::Allowance,
    budget::{Scope, Stop},
    settings::Settings,
};
use cadre_store::{ATTEMPTS, Claim, Ended, Ending, MessageState};
use tokio::time::Instant;
use uuid::Uuid;

use super::{Connection, Hangup};
use crate::{
    Gateway,
    bus::{AgentId, News},
    channels::{Blocks, Content},
    dispatch::brief::brief,
    traces::{self, Span},
    work,
};

/// The longest pause between two runs of a message, whatever the agent asks for.
const BACKOFF_SECONDS: u32 = 30;
const FAILURE_BYTES: usize = 2000;

pub(super) struct LiveRun {
    pub(super) message: Uuid,
    streamed: bool,
    failures: i32,
    project: Option<String>,
    allowance: Allowance,
    /// Whether its outcome goes on to another session.
    owes_report: bool,
    /// Set if its reply goes to a chat in blocks.
    blocks: Option<Blocks>,
    /// The chat in which a person waits for it.
    chat: Option<Address>,
    issue: Option<String>,
    has_told_of_wait: bool,
    began: Instant,
    /// Bytes of text so far.
    said: usize,
    /// Bytes of tool output so far.
    shown: usize,
    /// A failure that is committed at `until`. The run stays open meanwhile, which spaces the
    /// attempts out and keeps its session's later messages behind it.
    backing_off: Option<Failure>,
    pub(super) until: Instant,
}

impl LiveRun {
    fn of(claim: &Claim, settings: &Settings) -> cadre_store::Result<Self> {
        let began = Instant::now();
        let asked = claim.input.timeout_seconds.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into()));
        let origin = &claim.provenance.origin;
        Ok(Self {
            message: claim.message,
            streamed: claim.streamed,
            failures: claim.failures,
            project: claim.project.clone(),
            allowance: claim.provenance.allowance.clone(),
            owes_report: claim.input.relay.is_some(),
            blocks: Blocks::of(claim, settings)?,
            chat: claim.input.address.clone().filter(|_| origin.is_person()),
            issue: origin.issue().map(Into::into),
            has_told_of_wait: false,
            began,
            said: 0,
            shown: 0,
            backing_off: None,
            until: began + settings.adapter.timeout.min(asked),
        })
    }
}

impl Connection {
    pub(super) async fn begin_runs(&mut self) -> Result<(), Hangup> {
        while !self.agent_draining && !self.gateway.draining.is_cancelled() {
            let view = self.gateway.cluster.view(&self.agent.namespace);
            let Ok(agent) = view.available(&self.agent.name) else { break };
            let settings = view.settings(agent);
            let room = (settings.max_concurrent as usize).saturating_sub(self.runs.len());
            if room == 0 {
                break;
            }
            let name = &self.agent.name;
            let own_limits = view.limits(name, None);
            let projects = view.all_limits().filter_map(|limit| match &limit.scope {
                Scope::Project(project) => Some((project.as_str(), limit)),
                _ => None,
            });
            let (mut projects, project_limits): (Vec<_>, Vec<_>) = projects.unzip();
            let books = self.tenant.books(&[&own_limits[..], &project_limits].concat()).await?;
            if books.stop(&own_limits, name).is_some() {
                break;
            }
            let mut project_limits = project_limits.into_iter();
            projects.retain(|_| books.stop(project_limits.next().as_slice(), name).is_some());
            // Aliases are resolved now, so that a run keeps its models whatever is edited under it.
            let resolve =
                |name: &str| view.model(Some(name)).map_or_else(|_| name.to_owned(), |model| model.reference());
            let own = view.model_of(agent).map(resolve).unwrap_or_default();
            let fallbacks: Vec<_> = view.fallbacks_of(agent).iter().map(|name| resolve(name)).collect();
            let mut ended_some = false;
            for claim in self.link.claim(room, &own, &fallbacks, &projects).await? {
                let (id, message) = (claim.run, claim.message);
                self.runs.insert(id, LiveRun::of(&claim, &settings)?);
                let mut refusal = None;
                if claim.calls_made >= view.max_calls(&claim.provenance.allowance) {
                    refusal = self.check_allowance(&claim.provenance.allowance, message).await?;
                }
                if refusal.is_none() && !work::begin(&self.gateway, &self.tenant, &self.agent, &claim).await? {
                    refusal = Some(work::recalled());
                }
                if let Some(failure) = refusal {
                    self.end(id, Ending::Ended(&Outcome::Failure(failure))).await?;
                    ended_some = true;
                    continue;
                }
                let followers = if claim.mergeable {
                    self.gateway.gather(&self.tenant, &self.agent, message).await?
                } else {
                    Vec::new()
                };
                match brief(&self.gateway, claim, self.link.fence(), agent, &fallbacks, &view, &books).await {
                    Ok(run) => self.tell(ToAgent::Run(Box::new(Run { followers, ..run }))).await?,
                    Err(failure) => {
                        self.end(id, Ending::Ended(&Outcome::Failure(failure))).await?;
                        ended_some = true;
                    }
                }
            }
            if !ended_some {
                break;
            }
        }
        Ok(())
    }

    pub(super) async fn hear(&mut self, frame: ToGateway) -> Result<(), Hangup> {
        match frame {
            ToGateway::Text { run: id, text } => {
                let run = self.runs.get_mut(&id).filter(|run| run.streamed && run.said + text.len() <= REPLY_BYTES);
                let Some(run) = run else { return Ok(()) };
                match &mut run.blocks {
                    Some(blocks) => {
                        blocks.pass_on(&self.gateway, &self.tenant, &self.agent, id, run.said, &text).await?
                    }
                    None => self.gateway.bus.text(run.message, run.said, &text),
                }
                run.said += text.len();
            }
            ToGateway::Output { run: id, text } => {
                if let Some(run) = self.runs.get_mut(&id).filter(|run| run.shown + text.len() <= OUTPUT_BYTES) {
                    run.shown += text.len().max(1);
                    self.tenant.add_output(id, &text).await?;
                    self.gateway.bus.publish(News::Output(self.agent.namespace.clone()));
                }
            }
            ToGateway::Waiting { run, code } => self.tell_of_wait(run, code.as_deref()).await?,
            ToGateway::Restart { run } => self.runs.get_mut(&run).into_iter().for_each(|run| run.said = 0),
            ToGateway::Ended { run: id, mut outcome } => {
                let Some(run) = self.runs.get(&id) else { return Ok(()) };
                // A program does not say that it was the proxy's refusal that ended it.
                if matches!(&outcome, Outcome::Failure(failure) if failure.code == ADAPTER_FAILED) {
                    let (allowance, message) = (run.allowance.clone(), run.message);
                    outcome = self.check_allowance(&allowance, message).await?.map_or(outcome, Outcome::Failure);
                }
                let Some(run) = self.runs.get_mut(&id) else { return Ok(()) };
                let (view, name) = (self.gateway.cluster.view(&self.agent.namespace), &self.agent.name);
                let blames_budget = matches!(&outcome, Outcome::Failure(failure) if [Stop::REASON, ADAPTER_FAILED].contains(&&*failure.code));
                let limits = if blames_budget { view.limits(name, run.project.as_deref()) } else { Vec::new() };
                let paused =
                    view.available(name).is_err() || self.tenant.books(&limits).await?.stop(&limits, name).is_some();
                match bounded(outcome) {
                    // The proxy saw the pause first.
                    Outcome::Failure(_) if paused => drop(self.end(id, Ending::Interrupted).await?),
                    // With this replica out of the Service, the agent may have found no proxy.
                    Outcome::Failure(Failure { retry_after: Some(_), .. }) if self.gateway.draining.is_cancelled() => {
                        self.end(id, Ending::Interrupted).await?;
                    }
                    Outcome::Failure(failure) if failure.retry_after.is_some() && run.failures + 1 < ATTEMPTS => {
                        let seconds = failure.retry_after.unwrap_or(0).clamp(1 << run.failures, BACKOFF_SECONDS);
                        run.until = Instant::now() + Duration::from_secs(seconds.into());
                        run.backing_off = Some(failure);
                    }
                    outcome => {
                        // A message that is stored later brings its own nudge.
                        if self.end(id, Ending::Ended(&outcome)).await? {
                            self.begin_runs().await?;
                        }
                    }
                }
            }
            ToGateway::Found(mut findings) => {
                // They go on to status, so they are few and plain.
                let plain = |text: String| {
                    format!("{:.80}", text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_./".contains(c), "?"))
                };
                findings.problems =
                    findings.problems.into_iter().take(32).map(|(what, why)| (plain(what), plain(why))).collect();
                if self.findings.replace(findings.clone()).as_ref() != Some(&findings) {
                    self.link.record(&findings).await?;
                }
            }
            ToGateway::Draining => {
                self.agent_draining = true;
                self.tell(ToAgent::Drained).await?;
            }
            ToGateway::Unknown => (),
        }
        Ok(())
    }

    async fn check_allowance(&mut self, allowance: &Allowance, message: Uuid) -> cadre_store::Result<Option<Failure>> {
        self.gateway.check_allowance(&self.tenant, &self.agent.namespace, allowance, message).await
    }

    /// Tells the sender, once, why the reply takes long.
    async fn tell_of_wait(&mut self, id: Uuid, code: Option<&str>) -> Result<(), Hangup> {
        let Some(run) = self.runs.get_mut(&id).filter(|run| !run.has_told_of_wait) else { return Ok(()) };
        run.has_told_of_wait = true;
        let notice = match code {
            None => "My model is slow to answer. I am still waiting for it.",
            Some(codes::RATE_LIMITED) => {
                "My model is rate limited just now. I keep trying, and will answer when I can."
            }
            Some(_) => "My model is not available just now. I keep trying, and will answer when it is back.",
        };
        self.gateway.bus.publish(News::Waiting(run.message, notice.into()));
        if let Some(chat) = &run.chat {
            let key = format!("waiting/{}", run.message);
            Content::Text(notice.into()).send(&self.gateway, &self.tenant, &self.agent.namespace, &key, chat).await?;
        }
        if let (Some(issue), Some(_)) = (&run.issue, code) {
            work::tell_of_outage(&self.tenant, issue, &self.agent.name).await?;
        }
        Ok(())
    }

    pub(super) async fn end_overdue(&mut self) -> Result<(), Hangup> {
        let overdue = self.runs.iter_mut().filter(|(_, run)| run.until <= Instant::now());
        for (id, failure) in overdue.map(|(id, run)| (*id, run.backing_off.take())).collect::<Vec<_>>() {
            let failure = failure.unwrap_or_else(|| {
                Failure::permanent("DeadlineExceeded", "the run was stopped at its deadline; raise adapter.timeout")
            });
            self.stop(id, failure).await?;
        }
        self.begin_runs().await
    }

    pub(super) async fn stop(&mut self, run: Uuid, failure: Failure) -> Result<(), Hangup> {
        self.end(run, Ending::Ended(&Outcome::Failure(failure))).await?;
        self.tell(ToAgent::Cancel { run }).await
    }

    /// Stops every run and holds its message.
    pub(super) async fn interrupt(&mut self) -> Result<(), Hangup> {
        let runs: Vec<_> = self.runs.keys().copied().collect();
        for run in &runs {
            self.end(*run, Ending::Interrupted).await?;
        }
        for run in runs {
            self.tell(ToAgent::Cancel { run }).await?;
        }
        Ok(())
    }

    /// Returns whether other messages wait.
    async fn end(&mut self, id: Uuid, ending: Ending<'_>) -> Result<bool, Hangup> {
        let Some(run) = self.runs.remove(&id) else { return Ok(true) };
        let failure = match ending {
            Ending::Ended(Outcome::Failure(failure)) => Some(failure.code.as_str()),
            _ => None,
        };
        let Ended { state, others_wait, .. } = self.link.end(id, ending).await?.ok_or(Hangup::Fenced)?;
        let Gateway { bus, metrics, .. } = &*self.gateway;
        let mut reported = Ok(());
        if run.owes_report && state != MessageState::Queued {
            reported = self.gateway.inbox(&self.tenant).report(&self.agent.namespace, run.message).await;
        }
        bus.settled(&self.agent, &[run.message]);
        // After an error the publisher sends the report.
        reported?;
        if state == MessageState::Queued {
            bus.publish(News::Work(self.agent.clone()));
        }
        let (result, seconds) = (<&str>::from(state), run.began.elapsed().as_secs_f64());
        metrics.runs.get_or_create(&[("result", result)]).inc();
        metrics.run_seconds.observe(seconds);
        let (began, message) = (SystemTime::now() - run.began.elapsed(), run.message);
        let span = Span { name: "run", agent: &self.agent, message, id, parent: Some(message), began, failure };
        if state != MessageState::Queued {
            let began = traces::stored_at(message).unwrap_or(began);
            self.gateway.traces.record(Span { name: "message", id: message, parent: None, began, ..span }, Vec::new);
        }
        self.gateway.traces.record(span, Vec::new);
        let AgentId { namespace, name } = &self.agent;
        tracing::info!(namespace, agent = name, run = %id, message_id = %run.message, result, failure, seconds, "run ended");
        Ok(others_wait)
    }
}

/// Cuts an outcome to size. A failure's code goes on to status and logs, so it must be one word.
fn bounded(mut outcome: Outcome) -> Outcome {
    match &mut outcome {
        Outcome::Reply(reply) => {
            reply.truncated |= reply.text.len() > REPLY_BYTES;
            reply.text.truncate(reply.text.floor_char_boundary(REPLY_BYTES));
        }
        Outcome::Failure(failure) => {
            failure.code = failure.code.chars().filter(char::is_ascii_alphabetic).take(40).collect();
            failure.message.truncate(failure.message.floor_char_boundary(FAILURE_BYTES));
        }
    }
    outcome
}
