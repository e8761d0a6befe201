//! Begins the runs on a connection and handles their frames. Nothing that the agent sends is
//! trusted.

use std::time::Duration;

use cadre_core::{
    Core,
    bus::{AgentId, Event},
    traces,
};
use cadre_protocol::{
    ADAPTER_FAILED, Address, Failure, OUTPUT_BYTES, Outcome, QUICK_RETRIES, REPLY_BYTES, Run,
    ToAgent, ToGateway, codes,
};
use cadre_rules::{
    allowance::Allowance,
    budget::{Scope, Stop},
    settings::Settings,
};
use cadre_services::{
    allowance,
    inbox::Inbox,
    outbox::{Blocks, Content},
    work,
};
use cadre_store::{Claim, Ended, MessageState, RunOutcome};
use tokio::time::Instant;
use tracing::Span;
use uuid::Uuid;

use super::{Connection, DisconnectReason};
use crate::{
    build_run::build_run,
    outcome::{Circumstances, after_failure, bounded},
};

/// People are told of an outage that will have lasted this long by the next try.
const OUTAGE_NOTICE: Duration = Duration::from_secs(30);

pub(super) struct LiveRun {
    pub(super) message: Uuid,
    streamed: bool,
    failures: u32,
    /// Its model had been failing this long when it began.
    outage: Option<Duration>,
    retry_for: Duration,
    project: Option<String>,
    allowance: Allowance,
    /// Its outcome goes on to another session.
    owes_report: bool,
    /// This is set if its reply goes to a chat in blocks.
    blocks: Option<Blocks>,
    /// A person waits for it in this chat.
    chat: Option<Address>,
    issue: Option<String>,
    has_told_of_wait: bool,
    began: Instant,
    span: Span,
    /// It has sent this many bytes of text.
    said: usize,
    /// It has sent this many bytes of tool output.
    shown: usize,
    /// It is stopped at this time.
    pub(super) until: Instant,
}

impl LiveRun {
    fn of(agent: &AgentId, claim: &Claim, settings: &Settings) -> cadre_store::Result<Self> {
        let began = Instant::now();
        let asked = claim
            .input
            .timeout_seconds
            .map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into()));
        let origin = &claim.provenance.origin;
        Ok(Self {
            message: claim.message,
            streamed: claim.streamed,
            failures: claim.failures.unsigned_abs(),
            outage: claim
                .outage_seconds
                .map(|seconds| Duration::from_secs_f64(seconds.max(0.0))),
            retry_for: Duration::ZERO,
            project: claim.project.clone(),
            allowance: claim.provenance.allowance.clone(),
            owes_report: claim.input.relay.is_some(),
            blocks: Blocks::of(claim, settings)?,
            chat: claim.input.address.clone().filter(|_| origin.is_person()),
            issue: origin.issue().map(Into::into),
            has_told_of_wait: false,
            began,
            span: traces::run(agent, claim.message, claim.run),
            said: 0,
            shown: 0,
            until: began + settings.adapter.timeout.min(asked),
        })
    }
}

impl Connection {
    pub(super) async fn begin_runs(&mut self) -> Result<(), DisconnectReason> {
        while !self.agent_draining && !self.core.replica.draining.is_cancelled() {
            let view = self.core.cluster.view(&self.agent.namespace);
            let Ok(agent) = view.available(&self.agent.name) else {
                break;
            };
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
            let balances = self
                .tenant
                .balances(&[&own_limits[..], &project_limits].concat())
                .await?;
            if balances.stop(&own_limits, name).is_some() {
                break;
            }
            let mut project_limits = project_limits.into_iter();
            projects.retain(|_| {
                balances
                    .stop(project_limits.next().as_slice(), name)
                    .is_some()
            });
            // Aliases are resolved now, so that a run keeps its models whatever is edited under it.
            let resolve = |name: &str| {
                view.model(Some(name))
                    .map_or_else(|_| name.to_owned(), |model| model.reference())
            };
            let own = view.model_of(agent).map(resolve).unwrap_or_default();
            let fallbacks: Vec<_> = view
                .fallbacks_of(agent)
                .iter()
                .map(|name| resolve(name))
                .collect();
            let mut ended_some = false;
            for claim in self
                .agent_lease
                .claim(room, &own, &fallbacks, &projects)
                .await?
            {
                let id = claim.run;
                let message = claim.message;
                self.runs
                    .insert(id, LiveRun::of(&self.agent, &claim, &settings)?);
                let mut refusal = None;
                if claim.calls_made >= view.max_calls(&claim.provenance.allowance) {
                    refusal = self
                        .check_allowance(&claim.provenance.allowance, message)
                        .await?;
                }
                if refusal.is_none()
                    && !work::begin(&self.core, &self.tenant, &self.agent, &claim).await?
                {
                    refusal = Some(work::recalled());
                }
                if let Some(failure) = refusal {
                    self.end(id, RunOutcome::Failed(failure)).await?;
                    ended_some = true;
                    continue;
                }
                let followers = if claim.mergeable {
                    Inbox::new(&self.core, &self.tenant)
                        .gather(&self.agent, message)
                        .await?
                } else {
                    Vec::new()
                };
                match build_run(
                    &self.core,
                    claim,
                    self.agent_lease.fence(),
                    agent,
                    &fallbacks,
                    &view,
                    &balances,
                )
                .await
                {
                    Ok(run) => {
                        if let (Some(live), Some(model)) = (self.runs.get_mut(&id), &run.model) {
                            live.retry_for = Duration::from_secs(model.retry_seconds);
                        }
                        self.send_frame(ToAgent::Run(Box::new(Run { followers, ..run })))
                            .await?;
                    }
                    Err(failure) => {
                        self.end(id, RunOutcome::Failed(failure)).await?;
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

    pub(super) async fn handle_frame(&mut self, frame: ToGateway) -> Result<(), DisconnectReason> {
        match frame {
            ToGateway::Text { run: id, text } => {
                let run = self
                    .runs
                    .get_mut(&id)
                    .filter(|run| run.streamed && run.said + text.len() <= REPLY_BYTES);
                let Some(run) = run else { return Ok(()) };
                match &mut run.blocks {
                    Some(blocks) => {
                        blocks
                            .pass_on(&self.core, &self.tenant, &self.agent, id, run.said, &text)
                            .await?
                    }
                    None => self.core.bus.text(run.message, run.said, &text),
                }
                run.said += text.len();
            }
            ToGateway::Output { run: id, text } => {
                if let Some(run) = self
                    .runs
                    .get_mut(&id)
                    .filter(|run| run.shown + text.len() <= OUTPUT_BYTES)
                {
                    run.shown += text.len().max(1);
                    self.tenant.add_output(id, &text).await?;
                    self.core
                        .bus
                        .publish(Event::Output(self.agent.namespace.clone()));
                }
            }
            ToGateway::Waiting { run } => self.tell_of_wait(run, None).await?,
            ToGateway::Restart { run } => self
                .runs
                .get_mut(&run)
                .into_iter()
                .for_each(|run| run.said = 0),
            ToGateway::Ended { run: id, outcome } => {
                let outcome = match bounded(outcome) {
                    Outcome::Reply(reply) => RunOutcome::Replied(reply),
                    Outcome::Failure(failure) => self.judge(id, failure).await?,
                };
                // A message that is stored later brings its own signal.
                if self.end(id, outcome).await? {
                    self.begin_runs().await?;
                }
            }
            ToGateway::Found(mut findings) => {
                // Findings go on to status, so they are kept few and plain.
                let plain = |text: String| {
                    format!(
                        "{:.80}",
                        text.replace(
                            |c: char| !c.is_ascii_alphanumeric() && !"-_./".contains(c),
                            "?"
                        )
                    )
                };
                findings.problems = findings
                    .problems
                    .into_iter()
                    .take(32)
                    .map(|(what, why)| (plain(what), plain(why)))
                    .collect();
                if self.findings.replace(findings.clone()).as_ref() != Some(&findings) {
                    self.agent_lease.record(&findings).await?;
                }
            }
            ToGateway::Draining => {
                self.agent_draining = true;
                self.send_frame(ToAgent::Drained).await?;
            }
            ToGateway::Unknown => (),
        }
        Ok(())
    }

    /// Decides what becomes of the message of a run that has failed.
    async fn judge(
        &mut self,
        id: Uuid,
        mut failure: Failure,
    ) -> Result<RunOutcome, DisconnectReason> {
        let Some(run) = self.runs.get(&id) else {
            return Ok(RunOutcome::Failed(failure));
        };
        let core = self.core.clone();
        let AgentId { namespace, name } = &self.agent;
        // A program does not say that it was the proxy's refusal that ended it.
        if failure.code == ADAPTER_FAILED {
            let refusal =
                allowance::check(&core, &self.tenant, namespace, &run.allowance, run.message)
                    .await?;
            failure = refusal.unwrap_or(failure);
        }
        let view = core.cluster.view(namespace);
        let may_be_budget = [Stop::REASON, ADAPTER_FAILED].contains(&failure.code.as_str());
        let limits = if may_be_budget {
            view.limits(name, run.project.as_deref())
        } else {
            Vec::new()
        };
        let is_stopped = self
            .tenant
            .balances(&limits)
            .await?
            .stop(&limits, name)
            .is_some();
        let outage = match run.outage {
            Some(earlier) if !self.tenant.was_answered(id).await? => earlier + run.began.elapsed(),
            _ => run.began.elapsed().min(QUICK_RETRIES),
        };
        let circumstances = Circumstances {
            is_paused: is_stopped || view.available(name).is_err(),
            is_draining: core.replica.draining.is_cancelled(),
            failures: run.failures,
            outage,
            retry_for: run.retry_for,
            jitter: rand::random(),
        };
        let code = failure.code.clone();
        let outcome = after_failure(failure, circumstances);
        if let RunOutcome::Suspended { pause, outage } = outcome
            && outage + pause >= OUTAGE_NOTICE
        {
            self.tell_of_wait(id, Some(&code)).await?;
        }
        Ok(outcome)
    }

    async fn check_allowance(
        &mut self,
        allowance: &Allowance,
        message: Uuid,
    ) -> cadre_store::Result<Option<Failure>> {
        allowance::check(
            &self.core,
            &self.tenant,
            &self.agent.namespace,
            allowance,
            message,
        )
        .await
    }

    /// Tells the sender, once for each message, why the reply takes long. `code` is that of the
    /// outage, if there is one.
    async fn tell_of_wait(&mut self, id: Uuid, code: Option<&str>) -> Result<(), DisconnectReason> {
        let Some(run) = self.runs.get_mut(&id).filter(|run| !run.has_told_of_wait) else {
            return Ok(());
        };
        run.has_told_of_wait = true;
        let notice = match code {
            None => "My model is slow to answer. I am still waiting for it.",
            Some(codes::RATE_LIMITED) => {
                "My model is rate limited just now. I keep trying, and will answer when I can."
            }
            Some(_) => {
                "My model is not available just now. I keep trying, and will answer when it is back."
            }
        };
        self.core
            .bus
            .publish(Event::Waiting(run.message, notice.into()));
        if let Some(chat) = &run.chat {
            let key = format!("waiting/{}", run.message);
            Content::Text(notice.into())
                .send(&self.core, &self.tenant, &self.agent.namespace, &key, chat)
                .await?;
        }
        if let (Some(issue), Some(_)) = (&run.issue, code) {
            work::tell_of_outage(&self.tenant, issue, &self.agent.name, run.message).await?;
        }
        Ok(())
    }

    pub(super) async fn end_overdue(&mut self) -> Result<(), DisconnectReason> {
        let overdue = self
            .runs
            .iter()
            .filter(|(_, run)| run.until <= Instant::now());
        for id in Vec::from_iter(overdue.map(|(id, _)| *id)) {
            let why = "the run was stopped at its deadline; raise adapter.timeout";
            self.stop(id, Failure::permanent("DeadlineExceeded", why))
                .await?;
        }
        self.begin_runs().await
    }

    pub(super) async fn cancel(&mut self, run: Uuid) -> Result<(), DisconnectReason> {
        self.stop(
            run,
            Failure::permanent(codes::CANCELLED, "the run was cancelled"),
        )
        .await
    }

    async fn stop(&mut self, run: Uuid, failure: Failure) -> Result<(), DisconnectReason> {
        self.end(run, RunOutcome::Failed(failure)).await?;
        self.send_frame(ToAgent::Cancel { run }).await
    }

    /// Stops every run and holds its message.
    pub(super) async fn interrupt(&mut self) -> Result<(), DisconnectReason> {
        let runs: Vec<_> = self.runs.keys().copied().collect();
        for run in &runs {
            self.end(*run, RunOutcome::Interrupted).await?;
        }
        for run in runs {
            self.send_frame(ToAgent::Cancel { run }).await?;
        }
        Ok(())
    }

    /// Returns whether other messages wait.
    async fn end(&mut self, id: Uuid, outcome: RunOutcome) -> Result<bool, DisconnectReason> {
        let Some(run) = self.runs.remove(&id) else {
            return Ok(true);
        };
        let failure = match &outcome {
            RunOutcome::Failed(failure) => Some(failure.code.clone()),
            _ => None,
        };
        let failure = failure.as_deref();
        let Ended {
            state, others_wait, ..
        } = self
            .agent_lease
            .end(id, outcome)
            .await?
            .ok_or(DisconnectReason::Fenced)?;
        let Core { bus, metrics, .. } = &*self.core;
        let mut reported = Ok(());
        if run.owes_report && state != MessageState::Queued {
            reported = Inbox::new(&self.core, &self.tenant)
                .report(&self.agent.namespace, run.message)
                .await;
        }
        bus.settled(&self.agent, &[run.message]);
        // After an error the leader sends the report.
        reported?;
        if state == MessageState::Queued {
            bus.publish(Event::Work(self.agent.clone()));
        }
        let result = <&str>::from(state);
        let seconds = run.began.elapsed().as_secs_f64();
        metrics.runs.get_or_create(&[("result", result)]).inc();
        metrics.run_seconds.observe(seconds);
        if let Some(code) = failure {
            traces::mark_failed(&run.span, code);
        }
        tracing::info!(parent: &run.span, result, failure, seconds, "run ended");
        Ok(others_wait)
    }
}
