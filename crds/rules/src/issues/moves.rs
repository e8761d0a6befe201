//! Decides what an agent or the board may do to an Issue: the transition table and the chain of
//! command.

use cadre_crds::{
    IssuePhase::{self, Backlog, Blocked, Cancelled, Done, InProgress, InReview, Todo},
    IssueSpec,
};

use super::{
    Halt, Hindrance, Mention, Progress, PullRequest, is_closed,
    reasons::{
        ASSIGNED, BLOCKED, CHANGES_REQUESTED, COMMENTED, MENTIONED, REVIEW_REQUESTED,
        STATUS_CHANGED,
    },
};
use crate::CompanyView;

#[derive(Clone, Copy, Debug)]
pub enum Actor<'a> {
    Board,
    Agent { name: &'a str, run: &'a str },
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Denial {
    /// The chain of command does not allow it.
    #[error("{0}")]
    Forbidden(&'static str),
    /// Someone else has the Issue, or it is not in the phase that was expected.
    #[error("{0}")]
    Conflict(&'static str),
    #[error("{0}")]
    Invalid(String),
}

/// Applies one actor's changes to an Issue.
pub struct IssueEdit<'a> {
    pub view: &'a CompanyView,
    pub spec: &'a IssueSpec,
    pub filed_by: Option<&'a str>,
    pub hindrance: Option<Hindrance>,
    pub actor: Actor<'a>,
    pub progress: &'a mut Progress,
}

fn may_follow(from: IssuePhase, to: IssuePhase) -> bool {
    matches!(
        (from, to),
        (
            Backlog | InProgress | InReview | Blocked | Done | Cancelled,
            Todo
        ) | (Todo, Backlog)
            | (Todo | InReview | Blocked, InProgress)
            | (InProgress, InReview)
            | (InProgress | InReview, Done)
            | (Todo | InProgress, Blocked)
            | (Backlog | Todo | InProgress | InReview | Blocked, Cancelled)
    )
}

fn quoted(phase: IssuePhase) -> String {
    serde_json::json!(phase).to_string()
}

impl IssueEdit<'_> {
    fn directs(&self, agent: Option<&str>) -> bool {
        match self.actor {
            Actor::Board => true,
            Actor::Agent { name, .. } => agent.is_some_and(|agent| self.view.is_under(agent, name)),
        }
    }

    fn manager_of(&self, agent: &str) -> Option<String> {
        self.view.org.chain_of_command(agent).into_iter().next()
    }

    /// Returns whether the actor may see the Issue. An agent sees its own work, its reports' work,
    /// work that nobody has, and what it was woken for. The CEO also sees what people have.
    pub fn is_visible(&self) -> bool {
        let Progress {
            assignee,
            assignee_user,
            author,
            turn,
            ..
        } = &*self.progress;
        let involved = [
            assignee.as_deref(),
            author.as_deref(),
            self.filed_by,
            self.spec.reviewer.as_deref(),
            Some(&turn.agent),
            assignee_user.as_ref().and(self.view.org.ceo()),
        ];
        self.progress.is_unassigned() || involved.into_iter().any(|agent| self.directs(agent))
    }

    /// Checks that the actor may change the Issue. No agent does a person's step for them, or takes
    /// it away.
    fn take_control(&mut self) -> Result<(), Denial> {
        if self.progress.assignee_user.is_some() && !matches!(self.actor, Actor::Board) {
            return Err(Denial::Forbidden(
                "a person has this issue, so you may only comment, or cancel it if you filed it",
            ));
        }
        self.take_command()
    }

    /// Checks the chain of command, and stops the turn of any other agent.
    fn take_command(&mut self) -> Result<(), Denial> {
        let assignee = self.progress.assignee.clone();
        let owner = assignee.as_deref().or(self.filed_by);
        if !self.directs(owner) {
            return Err(Denial::Forbidden(
                "only its assignee, those above the assignee and the board may change this issue; comment instead",
            ));
        }
        let progress = &mut *self.progress;
        match self.actor {
            Actor::Board => progress.record_person_input(),
            Actor::Agent { name, run }
                if owner == Some(name)
                    && progress.holder.as_ref().is_some_and(|holder| holder != run) =>
            {
                return Err(Denial::Conflict(
                    "another of your runs has this issue checked out",
                ));
            }
            Actor::Agent { .. } => (),
        }
        progress.retry();
        progress.turn.has_last_word = false;
        progress.turn.recalled |=
            !matches!(self.actor, Actor::Agent { name, .. } if name == progress.turn.agent);
        Ok(())
    }

    fn check_workable(&self) -> Result<(), Denial> {
        let is_a_persons = self.progress.assignee_user.is_some();
        let why = match &self.hindrance {
            Some(hindrance) if is_a_persons && !hindrance.holds_a_person() => return Ok(()),
            Some(hindrance) => hindrance,
            None if self.progress.is_unassigned() => &Hindrance::Unassigned,
            None => return Ok(()),
        };
        Err(Denial::Invalid(format!("it cannot start: {why}")))
    }

    pub fn check_out(&mut self, expected: &[IssuePhase]) -> Result<(), Denial> {
        let Actor::Agent { name, run } = self.actor else {
            return Err(Denial::Forbidden("only an agent's run checks an issue out"));
        };
        let progress = &mut *self.progress;
        if progress.holder.as_deref() == Some(run) && progress.phase == InProgress {
            return Ok(());
        }
        if progress.assignee_user.is_some() {
            return Err(Denial::Conflict(
                "a person has this issue; do not try again",
            ));
        }
        let parked = self.spec.backlog == Some(true)
            || progress.halt.is_some()
            || is_closed(progress.phase)
            || progress.phase == InReview;
        if progress.holder.is_some()
            || progress
                .assignee
                .as_ref()
                .is_some_and(|agent| agent != name)
        {
            return Err(Denial::Conflict(
                "another agent or run has this issue; do not try again",
            ));
        }
        if parked || !expected.contains(&progress.phase) {
            return Err(Denial::Conflict(
                "the issue is not in a status from which you expected to take it",
            ));
        }
        progress.assignee = Some(name.into());
        self.check_workable()?;
        self.progress.phase = InProgress;
        self.progress.holder = Some(run.into());
        Ok(())
    }

    pub fn release(&mut self) -> Result<(), Denial> {
        self.take_control()
            .map_err(|_| Denial::Conflict("another agent or run has this issue"))?;
        let progress = &mut *self.progress;
        progress.assignee = None;
        progress.assignee_user = None;
        progress.holder = None;
        if matches!(progress.phase, InProgress | InReview) {
            progress.phase = Todo;
        }
        Ok(())
    }

    /// Reassigns the Issue. An agent may pass it down its line, or up to its own manager.
    pub fn hand_to(&mut self, agent: &str) -> Result<(), Denial> {
        if self.progress.assignee.as_deref() == Some(agent) {
            return Ok(());
        }
        self.take_control()?;
        let upward = match self.actor {
            Actor::Agent { name, .. } => self.manager_of(name).as_deref() == Some(agent),
            Actor::Board => false,
        };
        if let Err(missing) = self.view.check_agent(agent) {
            return Err(Denial::Invalid(missing.to_string()));
        }
        if !upward && !self.directs(Some(agent)) {
            return Err(Denial::Forbidden(
                "work goes to yourself, to those below you, or to your own manager",
            ));
        }
        self.begin_handover()?;
        self.progress.assignee = Some(agent.into());
        self.progress.assignee_user = None;
        Ok(())
    }

    /// Gives the Issue to the person who has this user name.
    pub fn hand_to_person(&mut self, user: &str) -> Result<(), Denial> {
        if self.progress.assignee_user.as_deref() == Some(user) {
            return Ok(());
        }
        if !matches!(self.actor, Actor::Board) {
            return Err(Denial::Forbidden(
                "only the board hands an issue to a person; file a new issue for them instead",
            ));
        }
        self.take_control()?;
        self.begin_handover()?;
        self.progress.assignee = None;
        self.progress.set_assignee_user(Some(user.into()));
        self.progress.wakes.clear();
        Ok(())
    }

    fn begin_handover(&mut self) -> Result<(), Denial> {
        if is_closed(self.progress.phase) {
            return Err(Denial::Invalid(
                "the issue is closed; the board can reopen it".into(),
            ));
        }
        let progress = &mut *self.progress;
        progress.phase = if self.spec.backlog == Some(true) {
            Backlog
        } else {
            Todo
        };
        progress.author = None;
        progress.holder = None;
        progress.halt.take_if(|halt| *halt == Halt::Question);
        progress.reason = Some(ASSIGNED.into());
        Ok(())
    }

    fn check_move(&self, to: IssuePhase) -> Result<(), Denial> {
        let from = self.progress.phase;
        let pinned = self.spec.cancelled == Some(true)
            || (self.spec.backlog == Some(true) && to != Cancelled);
        if pinned {
            return Err(Denial::Invalid(
                "its spec says cancelled or backlog; change that first".into(),
            ));
        }
        let is_by_hand = self.progress.assignee.is_none() && matches!(self.actor, Actor::Board);
        if is_by_hand && !is_closed(from) && matches!(to, Done | InReview) {
            return self.check_finish_by_hand(to);
        }
        if !may_follow(from, to) {
            let all = [
                Todo, InProgress, InReview, Done, Blocked, Backlog, Cancelled,
            ];
            let open = Vec::from_iter(
                all.into_iter()
                    .filter(|next| may_follow(from, *next))
                    .map(quoted),
            )
            .join(", ");
            let first = if may_follow(from, InProgress) && may_follow(InProgress, to) {
                ". Set \"in_progress\" first"
            } else {
                ""
            };
            return Err(Denial::Invalid(format!(
                "an issue cannot go from {} to {}, only to {open}{first}",
                quoted(from),
                quoted(to)
            )));
        }
        if to == Done && self.progress.awaits_merge() {
            return Err(Denial::Conflict(
                "it is done when its pull request is merged; approve its Approval once it has one, merge it on the forge, or cancel the issue",
            ));
        }
        let Actor::Agent { name, .. } = self.actor else {
            return Ok(());
        };
        let in_line = self.filed_by.is_some_and(|filer| {
            self.view.is_under(filer, name) || self.view.is_under(name, filer)
        });
        match to {
            _ if is_closed(from) => Err(Denial::Forbidden("only the board reopens an issue")),
            _ if self.progress.halt == Some(Halt::Question) => {
                Err(Denial::Forbidden("it waits for the board's answer"))
            }
            _ if self.progress.awaits_board_review()
                && self.progress.assignee.as_deref() == Some(name) =>
            {
                Err(Denial::Forbidden(
                    "it waits for the board's review; you may still comment",
                ))
            }
            Cancelled if !in_line => Err(Denial::Forbidden(
                "work from outside your line cannot be cancelled; pass it to your manager",
            )),
            _ => Ok(()),
        }
    }

    /// A person finishes work that no agent has in one step, from any open phase.
    fn check_finish_by_hand(&self, to: IssuePhase) -> Result<(), Denial> {
        let pull_request = self.progress.pull_request.as_ref();
        if to == InReview {
            Err(Denial::Invalid(
                "only an agent's work is reviewed; set it to \"done\", or assign it to an agent"
                    .into(),
            ))
        } else if pull_request.is_some_and(PullRequest::is_open) {
            Err(Denial::Conflict(
                "it is done when its pull request is merged; merge or close that on the forge, or cancel the issue",
            ))
        } else {
            Ok(())
        }
    }

    pub fn move_to(&mut self, to: IssuePhase) -> Result<(), Denial> {
        let from = self.progress.phase;
        if from == to {
            return Ok(());
        }
        self.check_move(to)?;
        if to == Cancelled {
            self.take_command()?;
        } else {
            self.take_control()?;
        }
        if to == InProgress && from != InReview {
            self.check_workable()?;
        }
        let assignee = self.progress.assignee.clone();
        let manager = assignee.as_deref().and_then(|agent| self.manager_of(agent));
        let reviewer = self
            .spec
            .reviewer
            .clone()
            .filter(|reviewer| Some(reviewer) != assignee.as_ref());
        let progress = &mut *self.progress;
        let by_agent = matches!(self.actor, Actor::Agent { .. });
        if is_closed(from) && progress.assignee_user.is_some() {
            progress.people_news.handovers += 1;
        }
        progress.phase = to;
        progress.holder = None;
        progress.reason = Some(STATUS_CHANGED.into());
        if is_closed(from) {
            progress.restart_fixes();
        }
        let has_pull_request = progress
            .pull_request
            .as_ref()
            .is_some_and(PullRequest::is_open);
        let passes_review = from == InReview && to == Done;
        let needs_no_review = from == InProgress
            && matches!(to, Done | InReview)
            && (reviewer.is_none() || (to == Done && !by_agent));
        match (from, to, self.actor) {
            _ if has_pull_request && (passes_review || needs_no_review) => progress.pass(),
            (InProgress, ..)
                if to == InReview || (to == Done && by_agent && reviewer.is_some()) =>
            {
                // With no reviewer and no manager, it stays with its author, which means that the
                // board reviews it.
                let reviewer = reviewer.or(manager).or(assignee.clone());
                progress.phase = InReview;
                progress.author = assignee;
                progress.assignee = reviewer;
                progress.reason = Some(REVIEW_REQUESTED.into());
            }
            (InReview, ..) => {
                progress.assignee = progress.author.take().or(assignee);
                if !is_closed(to) {
                    progress.phase = Todo;
                    progress.reason = Some(CHANGES_REQUESTED.into());
                }
            }
            (_, Blocked, Actor::Agent { name, .. }) if assignee.as_deref() == Some(name) => {
                if let Some(manager) = &manager {
                    progress.wake(manager, BLOCKED);
                }
            }
            (_, InProgress, Actor::Agent { name, run }) if assignee.as_deref() == Some(name) => {
                progress.holder = Some(run.into())
            }
            _ => (),
        }
        Ok(())
    }

    /// Blocks the Issue until `blockers` are done, without a change to its spec. None of them may
    /// be waiting for this Issue.
    pub fn wait_for(&mut self, blockers: &[String]) -> Result<(), Denial> {
        self.take_control()?;
        if !blockers.is_empty() && self.progress.phase != Blocked {
            self.check_move(Blocked)?;
            self.progress.phase = Blocked;
            self.progress.holder = None;
        }
        if blockers.is_empty() {
            self.progress.forget_blockers(|_| true);
        } else {
            self.progress.waited_for = blockers.into();
        }
        self.progress.waits_for = blockers.into();
        Ok(())
    }

    /// Returns whether the actor may reword the Issue. Git may own any Issue that no agent filed.
    pub fn may_edit_spec(&self) -> bool {
        self.filed_by.is_some()
            && self.progress.assignee_user.is_none()
            && [self.progress.assignee.as_deref(), self.filed_by]
                .into_iter()
                .any(|agent| self.directs(agent))
    }

    /// Handles a run that the board cancels. The Issue stays blocked until someone moves it on.
    pub fn stop(&mut self) {
        let progress = &mut *self.progress;
        progress.turn.recalled = true;
        if matches!(progress.phase, Todo | InProgress)
            && progress.assignee.as_ref() == Some(&progress.turn.agent)
        {
            progress.phase = Blocked;
            progress.holder = None;
        }
    }

    /// Blocks the Issue until a person comments.
    pub fn ask_board(&mut self) -> Result<(), Denial> {
        self.take_control()?;
        if !matches!(self.progress.phase, Todo | InProgress | Blocked) {
            return Err(Denial::Invalid(format!(
                "an issue that is {} takes no question",
                quoted(self.progress.phase)
            )));
        }
        self.progress.phase = Blocked;
        self.progress.halt = Some(Halt::Question);
        self.progress.holder = None;
        self.progress.turn.has_last_word = true;
        Ok(())
    }

    /// Handles a comment that comes with no other change. A person's comment sends blocked or
    /// reviewed work back to its agent, and so does a manager's answer to blocked work.
    pub fn answer(&mut self) -> Result<(), Denial> {
        let progress = &*self.progress;
        let is_blocked = progress.phase == Blocked;
        let goes_back = match self.actor {
            Actor::Board => is_blocked || progress.awaits_board_review(),
            Actor::Agent { name, .. } => {
                let assignee = progress.assignee.as_deref();
                let is_above = assignee != Some(name) && self.directs(assignee);
                is_blocked && is_above && progress.halt.is_none() && progress.waits_for.is_empty()
            }
        };
        if goes_back {
            self.move_to(Todo)
        } else {
            Ok(())
        }
    }

    pub fn comment(&mut self, text: &str) {
        let progress = &mut *self.progress;
        let own = if let Actor::Agent { name, .. } = self.actor {
            Some(name)
        } else {
            None
        };
        if own.is_none() {
            progress.record_person_input();
        }
        progress.turn.has_last_word |= own == Some(progress.turn.agent.as_str());
        let open = !is_closed(progress.phase) && progress.phase != Backlog;
        if let Some(assignee) = progress
            .assignee
            .clone()
            .filter(|agent| open && Some(agent.as_str()) != own)
        {
            progress.wake(&assignee, COMMENTED);
        }
        for mentioned in self.view.mentioned_in(text) {
            let Some(agent) = mentioned.agent().filter(|agent| Some(*agent) != own) else {
                continue;
            };
            progress.wake(agent, MENTIONED);
        }
    }

    /// Records that the people whom a comment mentions are to be told. `id` is the comment's.
    pub fn mention_people(&mut self, text: &str, id: &str) {
        for mentioned in self.view.mentioned_in(text) {
            if let Some(user) = mentioned.user() {
                self.progress.people_news.add_mention(Mention {
                    user: user.into(),
                    comment: id.into(),
                });
            }
        }
    }
}
