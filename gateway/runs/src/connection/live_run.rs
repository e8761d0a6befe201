//! Keeps what a connection knows of a run in progress.

use std::time::Duration;

use cadre_core::{bus::AgentId, traces};
use cadre_protocol::Address;
use cadre_rules::{allowance::Allowance, settings::Settings};
use cadre_services::outbox::Blocks;
use cadre_store::{Claim, CostAttribution};
use tokio::time::Instant;
use tracing::Span;
use uuid::Uuid;

pub(super) struct LiveRun {
    pub(super) message: Uuid,
    pub(super) streamed: bool,
    pub(super) failures: u32,
    /// Its model had been failing this long when it began.
    pub(super) outage: Option<Duration>,
    pub(super) retry_for: Duration,
    pub(super) attribution: CostAttribution,
    /// It only moves files.
    pub(super) is_transfer: bool,
    pub(super) allowance: Allowance,
    /// Its outcome goes on to another session.
    pub(super) owes_report: bool,
    /// This is set if its reply goes to a chat in blocks.
    pub(super) blocks: Option<Blocks>,
    /// A person waits for it in this chat.
    pub(super) chat: Option<Address>,
    pub(super) issue: Option<String>,
    pub(super) has_told_of_wait: bool,
    pub(super) began: Instant,
    pub(super) span: Span,
    /// It has sent this many bytes of text.
    pub(super) text_bytes: usize,
    /// It has sent this many bytes of tool output.
    pub(super) output_bytes: usize,
    /// It has reported this many starts and ends of tool calls.
    pub(super) tool_events: usize,
    /// It is stopped at this time.
    pub(super) until: Instant,
}

impl LiveRun {
    pub(super) fn of(
        agent: &AgentId,
        claim: &Claim,
        settings: &Settings,
    ) -> cadre_store::Result<Self> {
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
            attribution: CostAttribution {
                project: claim.project.clone(),
                issue: claim.issue.clone(),
            },
            is_transfer: claim.input.is_transfer(),
            allowance: claim.provenance.allowance.clone(),
            owes_report: claim.input.relay.is_some(),
            blocks: Blocks::of(claim, settings)?,
            chat: claim.input.address.clone().filter(|_| origin.is_person()),
            issue: origin.issue().map(Into::into),
            has_told_of_wait: false,
            began,
            span: traces::run(agent, claim.message, claim.run),
            text_bytes: 0,
            output_bytes: 0,
            tool_events: 0,
            until: began + settings.adapter.timeout.min(asked),
        })
    }
}
