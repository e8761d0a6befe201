//! Decides what the state of its pull request means for an Issue: who is woken, and when it may be
//! merged.

use cadre_crds::{CheckState, IssuePhase, MergePolicy, PullRequestState};
use chrono::{DateTime, TimeDelta, Utc};

use super::{Progress, PullRequest, is_closed, reasons};

/// CI takes a moment to begin, so a commit with no checks passes only after this time.
const CHECKS_GRACE: TimeDelta = TimeDelta::minutes(2);
/// A forge may report a conflict while it is still working that out.
pub const CONFLICT_GRACE: TimeDelta = TimeDelta::seconds(3);

/// One look at the forge has found this.
pub struct Observation<'a> {
    pub state: PullRequestState,
    pub head_sha: &'a str,
    pub checks: CheckState,
    /// This is `None` while the forge has not worked it out.
    pub has_conflict: Option<bool>,
    pub changes_requested: bool,
    pub now: DateTime<Utc>,
}

/// The Issue's thread is told of each of these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    Merged,
    Closed,
    ChecksFailed,
    Conflict,
    FixLimit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MergeStep {
    Wait,
    AskBoard,
    Merge,
}

/// Returns the state of a commit's checks together. They have failed only once all have ended.
pub fn overall(checks: impl IntoIterator<Item = CheckState>) -> CheckState {
    let checks = Vec::from_iter(checks);
    [CheckState::Pending, CheckState::Failed, CheckState::Passed]
        .into_iter()
        .find(|state| checks.contains(state))
        .unwrap_or(CheckState::None)
}

/// Returns how long to wait for the next look at a pull request whose head is this old.
pub fn poll_interval(head_age: TimeDelta) -> TimeDelta {
    (head_age / 10).clamp(TimeDelta::seconds(30), TimeDelta::minutes(10))
}

impl Progress {
    /// Returns the pull request if the agents have finished, so that the Issue waits only for that.
    pub fn submitted_pull_request(&self) -> Option<&PullRequest> {
        let pull_request = self.pull_request.as_ref()?;
        let is_merged = pull_request.state == PullRequestState::Merged;
        (self.awaits_board_review() && !is_merged).then_some(pull_request)
    }

    pub fn awaits_merge(&self) -> bool {
        self.submitted_pull_request()
            .is_some_and(PullRequest::is_open)
    }

    /// Returns whether the Issue is this agent's to work on, and not only to review.
    pub fn may_push(&self, agent: &str) -> bool {
        let is_at_work = matches!(
            self.phase,
            IssuePhase::Todo | IssuePhase::InProgress | IssuePhase::Blocked
        );
        is_at_work && self.assignee.as_deref() == Some(agent)
    }

    /// Leaves the Issue with its author, who is not woken until the pull request needs it. An
    /// Issue that a person has taken over stays as it is.
    pub(super) fn submit(&mut self) {
        if self.assignee_user.is_some() {
            return;
        }
        self.assignee = self.author.take().or(self.assignee.take());
        self.author.clone_from(&self.assignee);
        self.phase = IssuePhase::InReview;
        self.holder = None;
    }

    /// Hands in work that its author, or its reviewer if it has one, has said is done.
    pub(super) fn pass(&mut self) {
        self.submit();
        if let Some(pull_request) = &mut self.pull_request {
            pull_request.needs_board = false;
        }
    }

    /// Returns the number that tells the Issue's branch from those of earlier work of its name.
    pub fn branch_number(&self) -> u32 {
        self.earlier_turns.max(self.merged_turns)
    }

    /// A person has stepped in, so the count of fixes starts again. A pull request that is no longer
    /// open is forgotten, so that further work gets a new one. After a merge that work also gets a
    /// new branch, since a squash leaves the old one's commits looking unmerged.
    pub(super) fn restart_fixes(&mut self) {
        if is_closed(self.phase) {
            return;
        }
        let ended = self
            .pull_request
            .take_if(|pull_request| !pull_request.is_open());
        if ended.is_some_and(|ended| ended.state == PullRequestState::Merged) {
            self.branch = None;
            self.merged_turns = self.turn.number;
        }
        if let Some(pull_request) = &mut self.pull_request {
            pull_request.fix_rounds = 0;
            pull_request.is_stuck = false;
        }
    }

    /// Wakes the author for what someone wrote on the forge. That counts as a person's word, but it
    /// renews no allowance, since the writer may be a bot that answers each push.
    pub fn take_review(&mut self) {
        self.restart_fixes();
        self.heard_of_a_decision();
        self.send_back(reasons::REVIEW_RECEIVED);
    }

    /// Wakes the author, and gives the Issue back to it if it was in review.
    pub fn send_back(&mut self, reason: &str) {
        if self.phase == IssuePhase::InReview {
            self.assignee = self.author.take().or(self.assignee.take());
            self.phase = IssuePhase::Todo;
            self.reason = Some(reason.into());
        } else if let Some(assignee) = self.assignee.clone() {
            self.wake(&assignee, reason);
        }
    }

    /// Blocks the Issue, because the board has rejected its merge.
    pub fn reject_merge(&mut self) {
        self.assignee = self.author.take().or(self.assignee.take());
        self.phase = IssuePhase::Blocked;
        self.holder = None;
        self.turn.recalled = true;
    }

    /// Records a look at the pull request of an open Issue. Each fact is found only once.
    pub fn observe(&mut self, seen: &Observation, max_fix_rounds: u32) -> Option<Finding> {
        let is_unfinished = !self.awaits_board_review();
        let pull_request = self.pull_request.as_mut()?;
        let was = std::mem::replace(&mut pull_request.state, seen.state);
        pull_request.move_head(seen.head_sha, seen.now);
        match seen.state {
            PullRequestState::Merged => {
                self.submit();
                self.author = None;
                self.phase = IssuePhase::Done;
                self.halt = None;
                self.turn.recalled = true;
                Some(Finding::Merged)
            }
            PullRequestState::Closed if was == seen.state => None,
            PullRequestState::Closed => {
                pull_request.was_unfinished = is_unfinished;
                self.submit();
                self.turn.recalled = true;
                self.halts += 1;
                Some(Finding::Closed)
            }
            _ if pull_request.was_unfinished => {
                pull_request.was_unfinished = false;
                self.send_back(reasons::STATUS_CHANGED);
                None
            }
            _ => {
                pull_request.checks = seen.checks;
                if seen.has_conflict == Some(true) {
                    pull_request.conflict_since.get_or_insert(seen.now);
                } else {
                    pull_request.conflict_since = None;
                }
                self.ask_for_fix(seen.now, max_fix_rounds)
            }
        }
    }

    /// An author who is still at work hears of a problem once it says that it has finished.
    fn ask_for_fix(&mut self, now: DateTime<Utc>, max_fix_rounds: u32) -> Option<Finding> {
        if !self.awaits_merge() {
            return None;
        }
        let pull_request = self.pull_request.as_mut()?;
        let has_conflict = pull_request
            .conflict_since
            .is_some_and(|since| now - since >= CONFLICT_GRACE);
        let (finding, reason) = if has_conflict {
            (Finding::Conflict, reasons::MERGE_CONFLICT)
        } else if pull_request.checks == CheckState::Failed {
            (Finding::ChecksFailed, reasons::CHECKS_FAILED)
        } else {
            pull_request.is_stuck = false;
            return None;
        };
        if pull_request.is_stuck {
            return None;
        }
        let key = format!("{reason}/{}", pull_request.head_sha);
        if pull_request.fix_rounds >= max_fix_rounds || !pull_request.handle(&key) {
            pull_request.is_stuck = true;
            self.halts += 1;
            return Some(Finding::FixLimit);
        }
        pull_request.fix_rounds += 1;
        self.send_back(reason);
        Some(finding)
    }

    /// Returns what to do about the merge, after `observe` has recorded `seen`.
    pub fn merge_step(&self, seen: &Observation, policy: MergePolicy) -> MergeStep {
        let Some(pull_request) = self.submitted_pull_request().filter(|it| it.is_open()) else {
            return MergeStep::Wait;
        };
        let has_no_checks =
            seen.checks == CheckState::None && seen.now - pull_request.head_since >= CHECKS_GRACE;
        let has_passed = seen.checks == CheckState::Passed;
        let is_clean = seen.has_conflict == Some(false) && !seen.changes_requested;
        // A stranger may have steered untrusted work, so a person must look at it.
        let needs_board = pull_request.needs_board || self.untrusted.is_some();
        match policy {
            _ if !is_clean || !(has_passed || has_no_checks) => MergeStep::Wait,
            MergePolicy::Manual => MergeStep::Wait,
            MergePolicy::Auto if has_passed && !needs_board => MergeStep::Merge,
            // Nothing has tried the commit, or the board wants to see it.
            _ => MergeStep::AskBoard,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::issues::{TurnEnd, halts};

    fn submitted() -> Progress {
        let mut progress = Progress::default();
        progress.assignee = Some("dev".into());
        progress.pull_request = Some(PullRequest::default());
        progress.submit();
        progress
    }

    fn seen(head_sha: &str, checks: CheckState, seconds: i64) -> Observation<'_> {
        Observation {
            state: PullRequestState::Open,
            head_sha,
            checks,
            has_conflict: Some(false),
            changes_requested: false,
            now: DateTime::UNIX_EPOCH + TimeDelta::seconds(seconds),
        }
    }

    #[test]
    fn failed_checks_wake_the_author_once_a_commit_up_to_the_limit() {
        let mut progress = submitted();
        for sha in ["a", "b"] {
            let failed = seen(sha, CheckState::Failed, 0);
            assert_eq!(progress.observe(&failed, 2), Some(Finding::ChecksFailed));
            assert!(progress.may_push("dev"));
            assert_eq!(progress.observe(&failed, 2), None);
            progress.submit();
        }
        let failed = seen("c", CheckState::Failed, 0);
        assert_eq!(progress.observe(&failed, 2), Some(Finding::FixLimit));
        assert_eq!(progress.observe(&failed, 2), None);
        assert_eq!(progress.halt_reason(), Some(halts::FIX_LIMIT));

        progress.record_person_input();
        assert_eq!(progress.observe(&failed, 2), Some(Finding::ChecksFailed));
    }

    #[test]
    fn an_author_who_changes_nothing_leaves_it_to_a_person_or_to_a_rerun_of_the_checks() {
        let mut progress = submitted();
        progress.observe(&seen("a", CheckState::Failed, 0), 3);
        progress.submit();
        assert_eq!(
            progress.observe(&seen("a", CheckState::Failed, 0), 3),
            Some(Finding::FixLimit)
        );
        progress.observe(&seen("a", CheckState::Passed, 0), 3);
        assert_eq!(progress.halt_reason(), None);
    }

    #[test]
    fn untrusted_work_is_never_merged_without_the_board() {
        let mut progress = submitted();
        let passed = seen("a", CheckState::Passed, 0);
        progress.observe(&passed, 3);
        assert_eq!(
            progress.merge_step(&passed, MergePolicy::Auto),
            MergeStep::Merge
        );
        progress.untrusted = Some(crate::trust::Untrusted::by("alerts"));
        assert_eq!(
            progress.merge_step(&passed, MergePolicy::Auto),
            MergeStep::AskBoard
        );
    }

    #[test]
    fn a_conflict_counts_only_when_it_lasts() {
        let conflict = |seconds| Observation {
            has_conflict: Some(true),
            ..seen("a", CheckState::Passed, seconds)
        };
        let mut progress = submitted();
        assert_eq!(progress.observe(&conflict(0), 3), None);
        assert_eq!(
            progress.merge_step(&conflict(0), MergePolicy::Auto),
            MergeStep::Wait
        );
        assert_eq!(progress.observe(&conflict(5), 3), Some(Finding::Conflict));
    }

    #[test]
    fn a_commit_with_no_checks_waits_two_minutes_and_is_never_merged_unasked() {
        let mut progress = submitted();
        let mut step = |seconds, policy| {
            let unchecked = seen("a", CheckState::None, seconds);
            progress.observe(&unchecked, 3);
            progress.merge_step(&unchecked, policy)
        };
        assert_eq!(step(0, MergePolicy::Approval), MergeStep::Wait);
        assert_eq!(step(120, MergePolicy::Approval), MergeStep::AskBoard);
        assert_eq!(step(120, MergePolicy::Auto), MergeStep::AskBoard);
        assert_eq!(step(120, MergePolicy::Manual), MergeStep::Wait);
    }

    #[test]
    fn a_merge_finishes_the_issue_and_a_close_stops_it_until_it_is_reopened() {
        let with_state = |state| Observation {
            state,
            ..seen("a", CheckState::None, 0)
        };
        let mut progress = submitted();
        assert_eq!(
            progress.observe(&with_state(PullRequestState::Closed), 3),
            Some(Finding::Closed)
        );
        assert_eq!(progress.halt_reason(), Some(halts::PULL_REQUEST_CLOSED));
        progress.observe(&with_state(PullRequestState::Open), 3);
        assert!(progress.awaits_merge());
        assert_eq!(
            progress.observe(&with_state(PullRequestState::Merged), 3),
            Some(Finding::Merged)
        );
        assert_eq!(progress.phase, IssuePhase::Done);
    }

    #[test]
    fn work_that_a_reviewer_has_not_passed_is_never_merged_unasked() {
        let passed = seen("a", CheckState::Passed, 0);
        let with_reviewer = || {
            let mut progress = submitted();
            progress.assignee = Some("qa".into());
            progress.turn.agent = "qa".into();
            progress
        };

        let mut only_replied = with_reviewer();
        only_replied.end_turn(TurnEnd::GaveResult(Some("qa")));
        assert_eq!(
            only_replied.merge_step(&passed, MergePolicy::Auto),
            MergeStep::AskBoard
        );
        only_replied.pass();
        assert_eq!(
            only_replied.merge_step(&passed, MergePolicy::Auto),
            MergeStep::Merge
        );

        let mut reopened = with_reviewer();
        let closed = Observation {
            state: PullRequestState::Closed,
            ..seen("a", CheckState::None, 0)
        };
        reopened.observe(&closed, 3);
        reopened.observe(&passed, 3);
        assert_eq!(
            reopened.merge_step(&passed, MergePolicy::Auto),
            MergeStep::Wait
        );
        assert!(reopened.may_push("dev"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn fixes_are_bounded_and_only_a_passed_commit_is_merged(
            looks in prop::collection::vec(("[a-f]", 0..4_usize, any::<Option<bool>>()), 0..40),
        ) {
            let states = [CheckState::None, CheckState::Pending, CheckState::Passed, CheckState::Failed];
            let mut progress = submitted();
            let mut wakes = 0;
            for (minute, (sha, state, has_conflict)) in (0..).zip(&looks) {
                let look = Observation { has_conflict: *has_conflict, ..seen(sha, states[*state], 60 * minute) };
                let finding = progress.observe(&look, 3);
                wakes += u32::from(matches!(finding, Some(Finding::ChecksFailed | Finding::Conflict)));
                if progress.merge_step(&look, MergePolicy::Auto) == MergeStep::Merge {
                    prop_assert!(look.checks == CheckState::Passed && look.has_conflict == Some(false));
                }
                progress.submit();
            }
            prop_assert!(wakes <= 3);
        }
    }
}
