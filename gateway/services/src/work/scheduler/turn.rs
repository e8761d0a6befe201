//! Advances one Issue, and sends or recalls its turn.

use std::time::{Duration, Instant};

use cadre_core::{
    Core,
    bus::{AgentId, Event},
};
use cadre_crds::IssuePhase;
use cadre_protocol::codes;
use cadre_rules::{
    CompanyView,
    issues::{IssueContext, halts, is_closed},
};
use cadre_store::{IssueRow, LogEntry, MessageState};
use serde_json::json;

use super::{
    Round, scope,
    snapshot::{Snapshot, heartbeat_of},
};
use crate::work::{HALTED, event, people::Notifier, recalled, requester, turn_end, wake};

/// An Issue that an outage stopped is tried again at the first look after this. There is a look at
/// least every five minutes.
const RETRY_SECONDS: f64 = 15.0 * 60.0;

impl Round<'_> {
    /// Advances one Issue, saves it, and then sends or recalls its turn. `before` is its row as
    /// the database has it.
    pub(super) async fn schedule_issue(
        &mut self,
        snapshot: &Snapshot,
        before: Option<&mut IssueRow>,
        mut row: IssueRow,
        mut entries: Vec<LogEntry>,
    ) -> cadre_store::Result<()> {
        let last_turn = LastTurn::of(&row);
        row.progress
            .forget_blockers(|name| snapshot.phases.get(name) == Some(&IssuePhase::Done));
        self.follow_actions(snapshot, &row).await?;
        if last_turn.allows_another(&row) {
            let is_used_up = snapshot.used_up.contains(&row.allowance());
            if row.progress.follow_allowance(is_used_up) {
                entries.push(event(
                    &row.name,
                    HALTED,
                    json!({"reason": halts::CALL_LIMIT}),
                ));
            }
            let context = snapshot.context_of(self.view, &row);
            entries.extend(advance(self.core, self.view, &mut row, &context));
        }
        if row.listed {
            let is_reported =
                requester::report(self.core, self.tenant, self.namespace, &mut row).await?;
            let notifier = Notifier {
                core: self.core,
                tenant: self.tenant,
                view: self.view,
                namespace: self.namespace,
            };
            let are_told = notifier.tell_people(&mut row, &snapshot.phases).await?;
            if !is_reported || !are_told || waits_unnamed(&row) {
                self.leftovers.watched.insert(row.name.clone());
            }
            if let Some(every) = heartbeat_of(self.view, &row) {
                let when = Instant::now() + until_heartbeat(every, row.seen.quiet_seconds);
                let alarms = &self.core.work_queue.issue_alarms;
                alarms.set(self.namespace, &row.name, when);
            }
        }
        if !self.save(before, &row, entries).await? {
            // Whoever changed the row meanwhile has asked for another look.
            return Ok(());
        }
        self.send_or_recall(snapshot, &row, &last_turn).await
    }

    /// Withdraws the Issue's open actions if it has changed hands. A turn that is suspended for one
    /// goes on if there is news, since it would hold that up for days.
    async fn follow_actions(&self, snapshot: &Snapshot, row: &IssueRow) -> cadre_store::Result<()> {
        let has_news =
            row.progress.has_wakes() && row.seen.message_state == Some(MessageState::Queued);
        for held in snapshot.actions_of(row).filter(|held| !held.is_abandoned) {
            if held.assignee.as_deref() != row.progress.working_assignee() {
                // The row may be older than the action.
                let now = self.tenant.issue(&row.name).await?;
                if now
                    .is_some_and(|now| held.assignee.as_deref() != now.progress.working_assignee())
                {
                    self.tenant.withdraw_action(held.id).await?;
                }
            } else if has_news && held.is_awaited && Some(held.message) == row.seen.message {
                self.tenant.stop_awaiting(held.id).await?;
            }
        }
        Ok(())
    }

    /// Saves the row if anything has changed. Returns false if someone else has saved it first.
    async fn save(
        &self,
        mut before: Option<&mut IssueRow>,
        row: &IssueRow,
        mut entries: Vec<LogEntry>,
    ) -> cadre_store::Result<bool> {
        // Learning its UID is no change to an Issue, and must not move the time of its last one.
        if let Some(before) = before.as_deref_mut()
            && before.progress.uid.is_none()
        {
            before.progress.uid.clone_from(&row.progress.uid);
        }
        let before = before.as_deref();
        if let Some(entry) = spec_change(before, row) {
            entries.insert(0, entry);
        }
        if before == Some(row) && entries.is_empty() {
            return Ok(true);
        }
        self.tenant.save_issue(row, &entries).await
    }

    /// Stores the message of a turn that is due, or stops a turn that is no longer wanted.
    async fn send_or_recall(
        &mut self,
        snapshot: &Snapshot,
        row: &IssueRow,
        last_turn: &LastTurn,
    ) -> cadre_store::Result<()> {
        let agent = AgentId {
            namespace: self.namespace.into(),
            name: row.progress.turn.agent.clone(),
        };
        let has_new_turn = row.progress.turn.number > last_turn.number;
        if row.listed && (last_turn.is_unsent || has_new_turn) {
            let (name, phases) = (&row.progress.turn.agent, &snapshot.phases);
            let is_sent = !self.leftovers.is_full(name)
                && wake::for_issue(self.core, self.tenant, self.view, agent, row, phases).await?;
            if !is_sent {
                self.leftovers
                    .hold_turn(name, scope::urgency(self.view, row));
            }
            return Ok(());
        }
        let is_wanted = row.listed && !row.progress.turn.recalled;
        if is_wanted || !last_turn.is_queued_or_running {
            return Ok(());
        }
        if let Some(run) = row.seen.live_run {
            self.core.bus.publish(Event::Cancel(agent, run));
        } else {
            let message = row.seen.message;
            self.tenant
                .withdraw(message.unwrap_or_default(), recalled())
                .await?;
            self.core.bus.settled(&agent, message.as_slice());
        }
        Ok(())
    }
}

/// This is the state of an Issue's last turn, before the round gives out another.
struct LastTurn {
    number: u32,
    is_queued_or_running: bool,
    /// The agent's queue was full, or the leader died before it had stored this turn's message.
    is_unsent: bool,
}

impl LastTurn {
    fn of(row: &IssueRow) -> Self {
        let turn = &row.progress.turn;
        let is_wanted = turn.is_open || (turn.number > 0 && !is_closed(row.progress.phase));
        Self {
            number: turn.number,
            is_queued_or_running: matches!(
                row.seen.message_state,
                Some(MessageState::Queued | MessageState::Running)
            ),
            is_unsent: is_wanted && row.seen.message.is_none() && !turn.recalled,
        }
    }

    /// Returns whether the Issue exists and is free for another turn.
    fn allows_another(&self, row: &IssueRow) -> bool {
        row.listed
            && !self.is_queued_or_running
            && !self.is_unsent
            && row.progress.holder.is_none()
            && !turn_end::is_awaited(row)
    }
}

/// Returns how long it is until an Issue that has been quiet for `quiet_seconds` needs a look. One
/// whose heartbeat is due has just had that look.
fn until_heartbeat(every: Duration, quiet_seconds: f64) -> Duration {
    let quiet = Duration::try_from_secs_f64(quiet_seconds).unwrap_or_default();
    every.checked_sub(quiet).unwrap_or(every)
}

/// Says whether the Issue waits for something whose event will not name it. That is the renewal of
/// an allowance that it shares, or the end of another message's run that has checked it out.
fn waits_unnamed(row: &IssueRow) -> bool {
    let own_run = row.seen.live_run.map(|run| run.to_string());
    row.progress.failure.as_deref() == Some(halts::CALL_LIMIT)
        || (row.progress.holder.is_some() && row.progress.holder != own_run)
}

/// Returns the log entry for an Issue that is new, or whose spec has changed.
fn spec_change(before: Option<&IssueRow>, row: &IssueRow) -> Option<LogEntry> {
    let action = match before {
        None => "issue.created",
        Some(before) if before.spec != row.spec => "issue.updated",
        Some(_) => return None,
    };
    let assignee = row
        .spec
        .assignee
        .as_ref()
        .or(row.spec.assignee_user.as_ref());
    let details = json!({"title": row.spec.title, "assignee": assignee, "filedBy": row.filed_by});
    Some(event(&row.name, action, details))
}

/// Gives out the Issue's next turn if one is due. Returns the entry for the log if it halts
/// instead.
fn advance(
    core: &Core,
    view: &CompanyView,
    row: &mut IssueRow,
    issue_context: &IssueContext,
) -> Option<LogEntry> {
    let progress = &mut row.progress;
    let setup_of = |agent: &str| core.cluster.setup_digest(view, agent);
    if let Some(code) = progress
        .failure
        .as_deref()
        .filter(|code| *code != halts::CALL_LIMIT)
    {
        // These cost nothing to try, and are mended where no watch sees it.
        let may_have_passed = (codes::is_outage(code) || code == codes::BILLING)
            && row.seen.quiet_seconds > RETRY_SECONDS;
        if may_have_passed || setup_of(&progress.turn.agent) != progress.turn.setup {
            progress.retry();
        }
    }
    let halt = progress.halt;
    let number = progress.turn.number;
    progress.advance(issue_context, |agent| view.absence(Some(agent)).is_none());
    if progress.turn.number != number {
        progress.turn.setup = setup_of(&progress.turn.agent);
    }
    let new_halt = progress.halt.filter(|_| progress.halt != halt)?;
    Some(event(&row.name, HALTED, json!({"reason": new_halt})))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed_row() -> IssueRow {
        IssueRow {
            name: "fix-login".into(),
            listed: true,
            ..IssueRow::default()
        }
    }

    #[test]
    fn a_turn_with_no_message_is_unsent_unless_it_was_recalled() {
        let mut row = listed_row();
        assert!(LastTurn::of(&row).allows_another(&row));

        row.progress.turn.number = 1;
        row.progress.turn.is_open = true;
        assert!(LastTurn::of(&row).is_unsent);
        assert!(!LastTurn::of(&row).allows_another(&row));

        row.progress.turn.recalled = true;
        assert!(!LastTurn::of(&row).is_unsent);
    }

    #[test]
    fn the_next_look_is_when_the_heartbeat_is_due_or_a_whole_period_later() {
        let every = Duration::from_secs(60);
        for (quiet, wait) in [(-0.1, 60), (0.0, 60), (45.0, 15), (61.0, 60)] {
            assert_eq!(until_heartbeat(every, quiet).as_secs(), wait, "{quiet}");
        }
    }

    #[test]
    fn only_a_new_or_changed_spec_is_logged() {
        let before = listed_row();
        let mut edited = listed_row();
        edited.spec.title = "Fix the login page".into();

        assert_eq!(spec_change(None, &before).unwrap().action, "issue.created");
        assert!(spec_change(Some(&before), &before).is_none());
        let entry = spec_change(Some(&before), &edited).unwrap();
        assert_eq!(entry.action, "issue.updated");
        assert_eq!(entry.details["title"], "Fix the login page");
    }
}
