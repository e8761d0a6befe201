//! Finds the agent or person whom a request names, and checks what agents file for people.

use std::collections::HashMap;

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_crds::IssueSpec;
use cadre_rules::{
    Assignee,
    issues::{Denial, FILED_FOR_A_PERSON, IssueEdit, filed_by, is_closed},
};
use cadre_store::{IssueFilter, IssueRow};

use crate::caller::Caller;

/// This is the longest user name that an Issue's spec takes.
const USER_CHARS: usize = 253;

/// A request names its assignee in at most one of these fields.
pub(crate) struct AssigneeFields {
    /// This may name an agent or a person.
    pub(crate) name: Option<String>,
    pub(crate) agent_id: Option<String>,
    pub(crate) user_id: Option<String>,
}

impl Caller {
    fn user(&self) -> Option<&str> {
        self.is_person().then_some(self.name.as_str())
    }

    pub(crate) fn find_assignee(&self, fields: AssigneeFields) -> ServiceResult<Option<Assignee>> {
        let assignee = match (fields.name, fields.agent_id, fields.user_id) {
            (None, None, None) => return Ok(None),
            (Some(name), None, None) => self.find_by_name(&name)?,
            (None, Some(id), None) => Assignee::Agent(self.name_of(&id).into()),
            (None, None, Some(id)) => Assignee::Person(self.find_user(id.trim())?),
            _ => {
                return Err(ServiceError::unprocessable(
                    "an issue has one assignee; give only one of assignee, assigneeAgentId and \
                     assigneeUserId",
                ));
            }
        };
        let is_no_user_name = |user: &str| {
            user.is_empty() || user.chars().count() > USER_CHARS || user.contains(char::is_control)
        };
        if assignee.user().is_some_and(is_no_user_name) {
            return Err(ServiceError::unprocessable(format!(
                "a user name is one line of 1 to {USER_CHARS} characters"
            )));
        }
        Ok(Some(assignee))
    }

    fn find_by_name(&self, given: &str) -> ServiceResult<Assignee> {
        let name = self.name_of(given);
        // An id, and a name from a model, mean the agent even if a person has that name too.
        let prefers_agents = name != given || self.is_agent();
        if prefers_agents && self.view.agents.contains_key(name) {
            return Ok(Assignee::Agent(name.into()));
        }
        let found = self.view.find_assignee(given, self.user());
        found.map_err(ServiceError::unprocessable)
    }

    /// A person may name any user, and an agent only those in the Company's `people`.
    fn find_user(&self, given: &str) -> ServiceResult<String> {
        match (self.view.find_person(given), self.user()) {
            (_, Some(user)) if given == "me" => Ok(user.into()),
            (Some(person), _) => Ok(person.user.clone()),
            (None, Some(_)) => Ok(given.into()),
            (None, None) => Err(ServiceError::unprocessable(self.view.unknown_name(given))),
        }
    }

    /// Handles a comment that comes with no other change. A person's note on their own Issue
    /// answers nothing, so it leaves that blocked.
    pub(super) fn answer(&self, issue_edit: &mut IssueEdit) -> Result<(), Denial> {
        let holder = issue_edit.progress.assignee_user.as_deref();
        if holder.is_some() && holder == self.user() {
            return Ok(());
        }
        issue_edit.answer()
    }
}

pub(super) fn is_with(row: &IssueRow, assignee: &Assignee) -> bool {
    let progress = &row.progress;
    progress.assignee.as_deref() == assignee.agent()
        && progress.assignee_user.as_deref() == assignee.user()
}

/// Checks a new Issue, if it is for a person.
pub(super) async fn check_filing(caller: &Caller, spec: &IssueSpec) -> ServiceResult<()> {
    let Some(user) = &spec.assignee_user else {
        return Ok(());
    };
    if spec.reviewer.is_some() {
        return Err(ServiceError::unprocessable(
            "a person's issue has no reviewer; leave that out, or file the review as an issue \
             that this one blocks",
        ));
    }
    if caller.is_agent() && open_issues_of(caller, user).await? >= FILED_FOR_A_PERSON {
        return Err(ServiceError::too_many(format!(
            "{} has {FILED_FOR_A_PERSON} open issues from agents; comment on one of those, or \
             wait until one is closed",
            caller.view.person_name(user)
        )));
    }
    Ok(())
}

/// Counts the open Issues that agents filed and this user has.
async fn open_issues_of(caller: &Caller, user: &str) -> ServiceResult<usize> {
    let rows = caller.tenant.issues(IssueFilter::Listed(&[])).await?;
    let stored: HashMap<_, _> = rows.iter().map(|row| (&row.name, &row.progress)).collect();
    let mut count = 0;
    for (name, issue) in &caller.view.issues.all {
        let holder = match stored.get(name) {
            Some(progress) if is_closed(progress.phase) => None,
            Some(progress) => progress.assignee_user.as_deref(),
            // It was filed a moment ago, and has no row yet.
            None => issue.spec.assignee_user.as_deref(),
        };
        count += usize::from(holder == Some(user) && filed_by(&**issue).is_some());
    }
    Ok(count)
}
