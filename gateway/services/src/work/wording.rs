//! Writes the text of a wake. The task comes first, then what is new, and last the moves that are
//! open to this agent now.

use cadre_crds::IssuePhase;
use cadre_protocol::{ToolName, WORKERS_MOVES, fenced, quoted};
use cadre_rules::{
    CompanyView,
    issues::{Halt, is_closed, reasons},
};
use cadre_store::{IssueRow, LogEntry};
use kube::ResourceExt;
use serde_json::json;

use super::QUESTION;

/// A wake has at most this much of a text that belongs to another Issue.
const EXCERPT_CHARS: usize = 4000;

pub(super) struct Part<'a> {
    pub(super) name: &'a str,
    pub(super) phase: IssuePhase,
    pub(super) last_comment: Option<LogEntry>,
    /// It is not trusted as the woken Issue is, so its title is left out.
    pub(super) is_apart: bool,
}

/// This is an Issue, as the agent who is woken for it finds it.
pub(super) struct Situation<'a> {
    pub(super) view: &'a CompanyView,
    pub(super) agent: &'a str,
    pub(super) row: &'a IssueRow,
    /// The newest comment comes first.
    pub(super) thread: &'a [LogEntry],
    pub(super) parts: Vec<Part<'a>>,
    /// The Issue waited for these, which are now done.
    pub(super) blockers: Vec<Part<'a>>,
    /// This is what has been reported of the agent's sub-agents and actions since its last turn.
    pub(super) reports: Vec<String>,
}

#[derive(PartialEq)]
enum Role {
    Worker,
    Reviewer,
    /// The agent is above the assignee, who cannot go on.
    Unblocker,
    Bystander,
}

pub fn phase_name(phase: IssuePhase) -> String {
    json!(phase).as_str().unwrap_or_default().into()
}

pub(super) fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

pub(super) fn author(said: &LogEntry) -> &str {
    match said.actor_type.as_str() {
        "agent" => &said.actor,
        "user" => "the board",
        _ => "Cadre",
    }
}

fn body(said: &LogEntry) -> &str {
    said.details["body"].as_str().unwrap_or_default()
}

fn excerpt(text: &str) -> String {
    let rest = if text.chars().count() > EXCERPT_CHARS {
        "\n[issue_get has the rest.]"
    } else {
        ""
    };
    quoted(&format!("{text:.EXCERPT_CHARS$}")) + rest
}

impl Situation<'_> {
    pub(super) fn wake(&self) -> String {
        let mut paragraphs = vec![self.task()];
        paragraphs.extend(self.background());
        paragraphs.extend(self.promises());
        paragraphs.extend(self.others("It waited for", &self.blockers));
        paragraphs.extend(self.others("Its parts", &self.parts));
        paragraphs.extend(self.comments());
        paragraphs.extend(self.reports.iter().cloned());
        paragraphs.extend(self.context());
        paragraphs.push(self.moves());
        paragraphs.join("\n\n")
    }

    fn assignee(&self) -> &str {
        self.row.progress.assignee.as_deref().unwrap_or("nobody")
    }

    /// Names the agent or the person who has the Issue.
    fn holder(&self) -> &str {
        match &self.row.progress.assignee_user {
            Some(user) => self.view.person_name(user),
            None => self.assignee(),
        }
    }

    /// A person whom the Company lists is named, so that the agent can mention them.
    fn signature(&self, said: &LogEntry) -> String {
        match self.view.person_of(&said.actor) {
            Some(person) if said.actor_type == "user" => format!("{} of the board", person.name),
            _ => author(said).into(),
        }
    }

    fn role(&self) -> Role {
        let progress = &self.row.progress;
        let is_own = self.assignee() == self.agent;
        match progress.phase {
            IssuePhase::Todo | IssuePhase::InProgress if is_own => Role::Worker,
            IssuePhase::InReview if is_own && !progress.awaits_board_review() => Role::Reviewer,
            IssuePhase::Blocked
                if !is_own
                    && self.is_stuck()
                    && self.view.is_under(self.assignee(), self.agent) =>
            {
                Role::Unblocker
            }
            _ => Role::Bystander,
        }
    }

    fn is_stuck(&self) -> bool {
        self.row.progress.halt.is_none() && self.row.progress.waits_for.is_empty()
    }

    fn is_for(&self, reason: &str) -> bool {
        self.row
            .progress
            .turn
            .reasons
            .iter()
            .any(|other| other == reason)
    }

    fn has_tool(&self, tool: ToolName) -> bool {
        let agent = self.view.agents.get(self.agent);
        agent.is_some_and(|agent| !self.view.settings(agent).tools.denies(tool))
    }

    fn task(&self) -> String {
        let IssueRow {
            name,
            spec,
            progress,
            ..
        } = self.row;
        let title = one_line(&spec.title);
        let heading = match self.role() {
            Role::Worker => format!("Your task is the issue {name}: {title}"),
            Role::Reviewer => {
                format!(
                    "Review the work of {} on the issue {name}: {title}",
                    progress.author.as_deref().unwrap_or("its author")
                )
            }
            Role::Unblocker => format!(
                "Help {}, who is blocked on the issue {name}: {title}",
                self.assignee()
            ),
            Role::Bystander => {
                format!(
                    "There is news on the issue {name}, which is {} and with {}: {title}",
                    phase_name(progress.phase),
                    self.holder()
                )
            }
        };
        match spec
            .description
            .as_deref()
            .filter(|text| !text.trim().is_empty())
        {
            Some(description) => format!("{heading}\n{}", fenced(description)),
            None => heading,
        }
    }

    fn promises(&self) -> Option<String> {
        let promised = self.row.spec.deliverables.as_deref().unwrap_or_default();
        if promised.is_empty() {
            return None;
        }
        let names = Vec::from_iter(promised.iter().map(|name| one_line(name))).join(", ");
        let mut text = format!("It promises these deliverables: {names}.");
        if self.role() == Role::Worker && !self.view.only_replies(self.agent) {
            text += " Hand each over with deliver, under that name, unless a part has delivered \
                     it. Until then the issue cannot be done.";
        }
        Some(text)
    }

    /// The person's own words are in the top Issue, and may say what a manager left out.
    fn background(&self) -> Vec<String> {
        let name = &self.row.name;
        let mut paragraphs = Vec::new();
        if let Some(top) = self.view.issues.lineage(name).skip(1).last() {
            let heading = format!(
                "As background only, it is part of {}: {}",
                top.name_any(),
                one_line(&top.spec.title)
            );
            let description = top
                .spec
                .description
                .as_deref()
                .map(|text| format!("\n{}", excerpt(text)));
            paragraphs.push(heading + &description.unwrap_or_default());
        }
        paragraphs.extend(
            self.view
                .goal_of(name)
                .map(|goal| format!("It serves the company's goal: {}", one_line(&goal.title))),
        );
        paragraphs
    }

    /// Lists other Issues, each with its result.
    fn others(&self, heading: &str, issues: &[Part]) -> Option<String> {
        let line = |Part {
                        name,
                        phase,
                        last_comment,
                        is_apart,
                    }: &Part| {
            if *is_apart {
                return format!("\n- {name} is {}", phase_name(*phase));
            }
            let title = self
                .view
                .issues
                .all
                .get(*name)
                .map(|part| one_line(&part.spec.title))
                .unwrap_or_default();
            let result = last_comment.as_ref().map(|said| {
                format!(
                    "\nIts last comment, by {}:\n{}",
                    self.signature(said),
                    excerpt(body(said))
                )
            });
            format!(
                "\n- {name} is {}: {title}{}",
                phase_name(*phase),
                result.unwrap_or_default()
            )
        };
        if issues.is_empty() {
            return None;
        }
        let lines = String::from_iter(issues.iter().map(line));
        Some(format!("{heading}:{lines}"))
    }

    /// The agent's own comments are in its conversation already, and a failed run is nothing that
    /// it can mend.
    fn comments(&self) -> impl Iterator<Item = String> {
        let is_relevant = |said: &&LogEntry| {
            author(said) != self.agent
                && (said.details["failure"].is_null() || said.details["failure"] == "Looping")
        };
        self.thread.iter().rev().filter(is_relevant).map(|said| {
            let kind = if said.action == QUESTION {
                "A question to the board"
            } else {
                "A comment"
            };
            format!(
                "{kind}, from {}:\n{}",
                self.signature(said),
                quoted(body(said))
            )
        })
    }

    fn context(&self) -> Option<String> {
        let sentences = [
            (
                reasons::CHILDREN_COMPLETED,
                "All its parts are closed. Their work is done, so do not file them again.",
            ),
            (
                reasons::BLOCKERS_RESOLVED,
                "The issues that it waited for are done.",
            ),
            (
                reasons::CHANGES_REQUESTED,
                "The review has sent it back to you.",
            ),
            (
                reasons::CONTINUATION,
                "Your last turn ended, and this issue is still open. Words alone neither do \
                 the work nor close it.",
            ),
            (
                reasons::RETRY,
                "Your last turn on it was cut short. Go on from where it stopped.",
            ),
            (
                reasons::CHECKS_FAILED,
                "A check of your pull request has failed. Fix the cause, commit and push.",
            ),
            (
                reasons::MERGE_CONFLICT,
                "Your pull request has a conflict. Resolve it, and push.",
            ),
            (
                reasons::REVIEW_RECEIVED,
                "Your pull request has been reviewed. Make the changes, commit and push, or answer with pull_request.",
            ),
            (reasons::MENTIONED, "A comment mentions you."),
            (reasons::TIMER, "This is your regular look at it."),
        ];
        let said = Vec::from_iter(
            sentences
                .into_iter()
                .filter(|(reason, _)| self.is_for(reason))
                .map(|(_, sentence)| sentence),
        );
        if said.is_empty() {
            return None;
        }
        Some(said.join(" "))
    }

    fn moves(&self) -> String {
        let progress = &self.row.progress;
        let role = self.role();
        if self.view.only_replies(self.agent) {
            return match role {
                Role::Worker => {
                    "Write the result now. Your reply is the result, and goes on to be reviewed."
                }
                _ => "Say briefly what you think of it. Your reply becomes a comment.",
            }
            .into();
        }
        match role {
            Role::Worker => self.workers_moves(),
            Role::Reviewer if progress.branch.is_some() => {
                "Your working folder has the author's branch. If the work is good, call \
                 issue_update with the status done. If not, call it with the status todo and a \
                 comment that says what to change."
                    .into()
            }
            Role::Reviewer => {
                "Judge by the comments, and by what the author has delivered, which is listed \
                 above if there is any. If the work is good, call issue_update with the \
                 status done. If not, call it with the status todo and a comment that says \
                 what to change or to show you."
                    .into()
            }
            Role::Unblocker => {
                let ask = if self.has_tool(ToolName::AskBoard) {
                    " If only the board can answer, call ask_board."
                } else {
                    ""
                };
                format!(
                    "If you can help, call issue_update with a comment that has the answer, \
                     and the work goes on. You may also give it another assignee.{ask} If you \
                     do nothing, it goes to the board."
                )
            }
            Role::Bystander
                if self.assignee() == self.agent
                    && progress.phase == IssuePhase::Blocked
                    && progress.halt != Some(Halt::Question) =>
            {
                "If you can go on now, call issue_update with the status in_progress, and do \
                 the work. If not, end your turn."
                    .into()
            }
            Role::Bystander => {
                "It is not yours to work on now. If you have something to add, call \
                 issue_update with a comment. Then end your turn."
                    .into()
            }
        }
    }

    fn workers_moves(&self) -> String {
        let view = self.view;
        let name = &self.row.name;
        if self.parts.iter().any(|part| !is_closed(part.phase)) {
            return "Some parts are still open, and you are woken when they are closed. Do not \
                 file them again. Act on what is new, if anything needs it, and then end your \
                 turn."
                .into();
        }
        if let Some(why) = view.hindrance(name, |_| Some(IssuePhase::Done)) {
            return format!(
                "It cannot start yet: {why}. You may comment with issue_update. Then end your turn."
            );
        }
        let mut moves = vec![WORKERS_MOVES.to_owned()];
        if let Some(reviewer) = self
            .row
            .spec
            .reviewer
            .as_ref()
            .filter(|reviewer| *reviewer != self.agent && view.repository_of(name).is_none())
        {
            moves.push(format!(
                "Then {reviewer} reviews it, and gets that comment and the files that you hand \
                 over with deliver."
            ));
        }
        if self.has_tool(ToolName::IssueCreate)
            && view.reports_of(self.agent).next().is_some()
            && self.parts.is_empty()
        {
            moves.push(
                "To have one of your reports do it, call issue_create with all that they \
                 need, and end your turn."
                    .into(),
            );
            if view.holds_filed_issues() {
                let whose = if view.proposes_strategy(self.agent) {
                    "your strategy, so send that with request_approval, of the type \
                     approve_ceo_strategy"
                } else {
                    "a strategy"
                };
                moves.push(format!(
                    "What you file starts only when the board has approved {whose}."
                ));
            }
        }
        if self.has_tool(ToolName::AskBoard) {
            moves.push("If you need something that only the board knows, call ask_board.".into());
        }
        let helper = view
            .org
            .chain_of_command(self.agent)
            .into_iter()
            .next()
            .unwrap_or("the board".into());
        moves.push(format!(
            "If you cannot go on, set the status blocked with the reason, which goes to {helper}."
        ));
        // The order to begin is last. Without it, small models describe a plan and end their turn.
        let may_be_finished =
            self.is_for(reasons::CONTINUATION) || self.is_for(reasons::CHILDREN_COMPLETED);
        let order = if may_be_finished {
            "If no work is left, call issue_update now. Else take the next step. Do not explain it."
        } else {
            "Take the first step now. Do not explain it."
        };
        moves.push(order.into());
        moves.join("\n")
    }
}
