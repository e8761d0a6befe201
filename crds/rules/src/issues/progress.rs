//! How far an Issue has come, and the one gate through which all its wakes pass.
//!
//! Most wakes are not queued but derived: an Issue that can be worked on, and has no turn going,
//! gets one. So none is lost in a crash, and any number of causes make one run.

use cadre_crds::{IssuePhase, IssueSpec};
use serde::{Deserialize, Serialize};

use super::Hindrance;

/// How many turns may follow from one another with no word from a person.
pub const HOPS: u32 = 25;
/// How many turns in a row may leave an Issue as they found it.
pub const IDLE_RUNS: u32 = 3;

pub(super) const ASSIGNED: &str = "issue_assigned";
pub(super) const STATUS_CHANGED: &str = "issue_status_changed";
const BLOCKERS_RESOLVED: &str = "issue_blockers_resolved";
const CHILDREN_COMPLETED: &str = "issue_children_completed";
const CONTINUATION: &str = "issue_continuation";
const TIMER: &str = "heartbeat_timer";

/// The database stores this, so its fields are only ever added to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    pub phase: IssuePhase,
    pub assignee: Option<String>,
    /// While it is in review, whom it goes back to.
    pub author: Option<String>,
    /// The run that has checked it out. That counts only while the run lives.
    pub holder: Option<String>,
    pub halt: Option<Halt>,
    /// The last turn that was given out.
    pub turn: Turn,
    pub hops: u32,
    /// Issues that an agent has said it waits for. They count while it is blocked.
    pub waits_for: Vec<String>,
    pub(super) idle_runs: u32,
    /// Why its assignee's next turn will be due.
    pub(super) reason: Option<String>,
    /// Other wakes that wait: an agent and a reason, each pair once.
    pub(super) wakes: Vec<(String, String)>,
    /// The spec as last seen. Only a change to it counts, so a sync undoes no handover.
    seen: Seen,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Seen {
    assignee: Option<String>,
    backlog: bool,
    cancelled: bool,
}

/// Why an Issue waits for a person.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
pub enum Halt {
    Question,
    NoProgress,
    HopLimit,
}

/// One message to one agent about the Issue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// From 1.
    pub number: u32,
    pub agent: String,
    pub reasons: Vec<String>,
    /// It is no longer wanted, so its run is stopped.
    pub recalled: bool,
}

/// What is around an Issue that has no turn going.
#[derive(Default)]
pub struct Outlook {
    pub hindrance: Option<Hindrance>,
    pub open_children: bool,
    pub awaits_approval: bool,
    pub timer_due: bool,
}

pub fn is_closed(phase: IssuePhase) -> bool {
    matches!(phase, IssuePhase::Done | IssuePhase::Cancelled)
}

impl Progress {
    /// Takes in what has changed in the spec. A finished Issue stays finished.
    pub fn follow(&mut self, spec: &IssueSpec) {
        let now = Seen {
            assignee: spec.assignee.clone(),
            backlog: spec.backlog == Some(true),
            cancelled: spec.cancelled == Some(true),
        };
        let before = std::mem::replace(&mut self.seen, now.clone());
        let revived = before.cancelled && !now.cancelled && self.phase == IssuePhase::Cancelled;
        if now == before || (is_closed(self.phase) && !revived) {
            return;
        }
        if now.assignee != before.assignee {
            self.assignee = now.assignee;
        }
        self.phase = match (now.cancelled, now.backlog || self.assignee.is_none()) {
            (true, _) => IssuePhase::Cancelled,
            (_, true) => IssuePhase::Backlog,
            _ => IssuePhase::Todo,
        };
        (self.author, self.holder, self.turn.recalled, self.reason) = (None, None, true, Some(ASSIGNED.into()));
        self.wakes.clear();
        self.heard_from_a_person();
    }

    pub(crate) fn heard_from_a_person(&mut self) {
        if self.halt.take() == Some(Halt::Question) && self.phase == IssuePhase::Blocked {
            self.phase = IssuePhase::Todo;
        }
        self.heard_of_a_decision();
    }

    /// That is a person's word too, but answers no question.
    pub fn heard_of_a_decision(&mut self) {
        self.halt.take_if(|halt| *halt != Halt::Question);
        (self.hops, self.idle_runs) = (0, 0);
    }

    /// Something was made, so the run that did it was not idle.
    pub fn made_headway(&mut self) {
        self.reason.get_or_insert_with(|| CONTINUATION.into());
    }

    /// Unblocks it once all that its agent waits for is done.
    pub fn forget_blockers(&mut self, is_done: impl Fn(&str) -> bool) {
        let (waited, blocked) = (!self.waits_for.is_empty(), self.phase == IssuePhase::Blocked);
        self.waits_for.retain(|name| blocked && !is_done(name));
        if waited && blocked && self.waits_for.is_empty() && self.halt.is_none() {
            (self.phase, self.reason) = (IssuePhase::Todo, Some(BLOCKERS_RESOLVED.into()));
        }
    }

    pub fn wake(&mut self, agent: &str, reason: &str) {
        let wake = (agent.to_owned(), reason.to_owned());
        if !self.wakes.contains(&wake) {
            self.wakes.push(wake);
        }
    }

    /// Gives out the next turn, if one is due. `available` says who takes work now.
    pub fn advance(&mut self, outlook: &Outlook, available: impl Fn(&str) -> bool) {
        if matches!(outlook.hindrance, Some(Hindrance::BlockedBy(_))) {
            self.reason = Some(BLOCKERS_RESOLVED.into());
        } else if self.phase == IssuePhase::InProgress && outlook.open_children {
            self.reason = Some(CHILDREN_COMPLETED.into());
        }
        if matches!(self.halt, Some(Halt::NoProgress | Halt::HopLimit)) {
            return;
        }
        let assignee = self.assignee.clone().filter(|agent| available(agent) && outlook.hindrance.is_none());
        let due = match self.phase {
            IssuePhase::Todo | IssuePhase::InReview => true,
            IssuePhase::InProgress => !outlook.open_children && !outlook.awaits_approval,
            _ => false,
        };
        let timer = outlook.timer_due && !is_closed(self.phase) && self.phase != IssuePhase::Backlog;
        let woken = self.wakes.iter().map(|(agent, _)| agent).find(|agent| available(agent)).cloned();
        let Some(agent) = woken.or(assignee.clone().filter(|_| due || timer)) else { return };

        let mut reasons: Vec<_> =
            self.wakes.iter().filter(|(to, _)| *to == agent).map(|(_, reason)| reason.clone()).collect();
        let works = due && assignee.as_ref() == Some(&agent);
        reasons.extend(self.reason.clone().filter(|_| works));
        let (idle, by_timer) = (reasons.is_empty() && works, reasons.is_empty() && !works);
        self.idle_runs = if idle { self.idle_runs + 1 } else { 0 };
        if self.idle_runs >= IDLE_RUNS || (self.hops >= HOPS && !by_timer) {
            self.halt = Some(if self.hops >= HOPS { Halt::HopLimit } else { Halt::NoProgress });
            return;
        }
        reasons.extend(
            [(idle, CONTINUATION), (by_timer, TIMER)].iter().filter(|(is, _)| *is).map(|(_, reason)| (*reason).into()),
        );
        self.wakes.retain(|(to, _)| *to != agent);
        self.reason.take_if(|_| works);
        self.hops += u32::from(!by_timer);
        self.turn = Turn { number: self.turn.number + 1, agent, reasons, recalled: false };
    }
}
