//! Turns Issues into runs. The rules say whose turn it is. A turn is a message in that agent's
//! inbox, so it is as durable as any other, and Budgets hold and resume it in the same way.

pub mod jobs;
mod outcomes;
mod requester;
pub mod routines;
pub(crate) mod subagents;
mod turn_end;
mod wake;
mod wording;

use std::collections::{HashMap, HashSet};

use cadre_core::{
    Core,
    bus::{AgentId, Event},
    error::ServiceResult,
};
use cadre_crds::{Issue, IssuePhase, IssueSpec};
use cadre_protocol::{Failure, codes};
use cadre_rules::{
    CompanyView,
    allowance::{ALLOWANCE_ANNOTATION, Allowance},
    issues::{Actor, Hindrance, IssueContext, IssueEdit, filed_by, halts, is_closed},
    trust::CADRE,
};
use cadre_store::{About, Claim, IssueFilter, IssueRow, LogEntry, MessageState, Stopped, Tenant};
use chrono::Utc;
use kube::{Api, ResourceExt, api::PostParams};
use serde_json::{Value, json};
use uuid::Uuid;

pub use self::requester::Requester;
pub use self::wording::phase_name;

/// On an Issue that an agent filed, this says how many turns led to it.
pub(crate) const HOPS_ANNOTATION: &str = "cadre.dev/hops";

// The entries with these actions make an Issue's thread and documents.
pub const COMMENT: &str = "issue.comment_added";
pub const QUESTION: &str = "issue.question_asked";
pub(crate) const DOCUMENT: &str = "issue.document_updated";
const OTHER_WORK: &str = "This issue was applied again with other content, so it is new work. The comments above are about the earlier work.";
const HALTED: &str = "issue.halted";

pub(crate) const COMMENT_BYTES: usize = 32 << 10;
/// An Issue that an outage stopped is tried again at the first look after this. There is a look at
/// least every hour.
const RETRY_SECONDS: f64 = 15.0 * 60.0;

pub(crate) fn thread_of(issue: &str) -> About<'_> {
    About {
        entity: Some(("issue", issue)),
        actions: &[COMMENT, QUESTION],
        key: None,
    }
}

/// Returns a log entry about an Issue, whose actor is Cadre itself.
pub fn event(issue: &str, action: &str, details: Value) -> LogEntry {
    let [entity_type, entity, action, actor_type, actor] =
        ["issue", issue, action, "system", CADRE].map(String::from);
    LogEntry {
        id: Uuid::now_v7(),
        entity_type,
        entity,
        action,
        actor_type,
        actor,
        run: None,
        details,
        once: None,
        created_at: Utc::now(),
    }
}

pub fn recalled() -> Failure {
    Failure::permanent("Cancelled", "its Issue was changed, cancelled or deleted")
}

/// Brings a row in line with its resource. Returns whether that is other work under the name of a
/// closed Issue.
pub fn follow(row: &mut IssueRow, issue: &Issue) -> bool {
    let uid = issue.uid();
    let is_new_resource = match &row.progress.uid {
        Some(known) => uid.as_ref() != Some(known),
        None => !row.listed && !row.name.is_empty(),
    };
    let was_closed = is_new_resource && is_closed(row.progress.phase);
    let is_other_work = was_closed && row.spec != issue.spec;
    if is_other_work {
        row.progress.start_over();
    }
    row.progress.follow(&issue.spec);
    row.progress.uid = uid;
    row.progress.is_reapplied = (row.progress.is_reapplied || was_closed)
        && !is_other_work
        && is_closed(row.progress.phase);
    row.progress.allowance = issue
        .annotations()
        .get(ALLOWANCE_ANNOTATION)
        .and_then(|text| Allowance::parse(text));
    if row.name.is_empty() {
        row.name = issue.name_any();
        row.progress.hops = issue
            .annotations()
            .get(HOPS_ANNOTATION)
            .and_then(|hops| hops.parse().ok())
            .unwrap_or(0);
    }
    row.spec = issue.spec.clone();
    row.filed_by = filed_by(issue).map(Into::into);
    row.listed = true;
    is_other_work
}

/// Returns the allowances of these Issues that have stopped their work, and have not been raised
/// since.
async fn used_up(
    tenant: &Tenant,
    view: &CompanyView,
    rows: &[IssueRow],
) -> cadre_store::Result<HashSet<Allowance>> {
    let open = rows
        .iter()
        .filter(|row| row.listed && !is_closed(row.progress.phase));
    let allowances = Vec::from_iter(open.map(IssueRow::allowance).collect::<HashSet<_>>());
    if allowances.is_empty() {
        return Ok(HashSet::new());
    }
    let stopped = tenant.stopped_allowances(&allowances).await?;
    let still = |stopped: Stopped| {
        Allowance::parse(&stopped.name).filter(|name| stopped.limit >= view.max_calls(name))
    };
    Ok(stopped.into_iter().filter_map(still).collect())
}

pub async fn hindrance(
    tenant: &Tenant,
    view: &CompanyView,
    row: &IssueRow,
) -> cadre_store::Result<Option<Hindrance>> {
    let blockers = match row.spec.blocked_by.as_deref().unwrap_or_default() {
        [] => Vec::new(),
        names => tenant.issues(IssueFilter::Named(names)).await?,
    };
    Ok(view.hindrance(&row.name, |name| {
        Some(
            blockers
                .iter()
                .find(|row| row.listed && row.name == name)?
                .progress
                .phase,
        )
    }))
}

/// Says on an Issue that its run waits out an outage. Like a failure, that is for people and not
/// for the next wake.
pub async fn tell_of_outage(
    tenant: &Tenant,
    issue: &str,
    agent: &str,
    message: Uuid,
) -> cadre_store::Result<()> {
    let body =
        format!("The model of {agent} is not available just now. The run goes on when it is back.");
    let comment = event(
        issue,
        COMMENT,
        json!({"body": body, "failure": codes::UNAVAILABLE}),
    );
    tenant
        .log(&[LogEntry {
            once: Some(format!("waiting/{message}")),
            ..comment
        }])
        .await
}

/// Checks an Issue out to the run that begins for it. Returns false if the run is no longer wanted.
pub async fn begin(
    core: &Core,
    tenant: &Tenant,
    agent: &AgentId,
    claim: &Claim,
) -> cadre_store::Result<bool> {
    let Some(name) = claim.provenance.origin.issue() else {
        return Ok(true);
    };
    let view = core.cluster.view(&agent.namespace);
    let run = claim.run.to_string();
    loop {
        let row = tenant
            .issues(IssueFilter::Named(&[name.into()]))
            .await?
            .pop();
        let Some(mut row) = row.filter(|row| row.listed && !row.progress.turn.recalled) else {
            return Ok(false);
        };
        let hindrance = hindrance(tenant, &view, &row).await?;
        let own = row.progress.assignee.as_ref() == Some(&agent.name);
        let actor = Actor::Agent {
            name: &agent.name,
            run: &run,
        };
        let filed_by = row.filed_by.as_deref();
        let mut issue_edit = IssueEdit {
            view: &view,
            spec: &row.spec,
            filed_by,
            hindrance,
            actor,
            progress: &mut row.progress,
        };
        // A reviewer, a manager or an agent who was mentioned only looks.
        if !own
            || issue_edit
                .check_out(&[IssuePhase::Todo, IssuePhase::InProgress])
                .is_err()
        {
            return Ok(true);
        }
        let by_agent = LogEntry {
            actor_type: "agent".into(),
            actor: agent.name.clone(),
            run: Some(claim.run),
            ..event(name, "issue.checked_out", json!({}))
        };
        if tenant.save_issue(&row, &[by_agent]).await? {
            core.bus.publish(Event::Issues(agent.namespace.clone()));
            return Ok(true);
        }
    }
}

/// Looks at all of a company's Issues, and gives out each turn that is due.
pub async fn schedule(core: &Core, namespace: &str) -> ServiceResult<()> {
    let view = core.cluster.view(namespace);
    let tenant = core.cluster.tenant(namespace).await?;
    let plans = view.goals().map(|goal| format!("plan-{}", goal.name));
    let names: Vec<_> = view.issues.all.keys().cloned().chain(plans).collect();
    let mut stored: HashMap<_, _> = tenant
        .issues(IssueFilter::Listed(&names))
        .await?
        .into_iter()
        .map(|row| (row.name.clone(), row))
        .collect();
    turn_end::take_in(&tenant, &view, &mut stored).await?;
    let mut rows = stored.clone();
    rows.values_mut()
        .for_each(|row| row.listed &= view.issues.all.contains_key(&row.name));
    let mut begun_again = Vec::new();
    for (name, issue) in &view.issues.all {
        if follow(rows.entry(name.clone()).or_default(), issue) {
            tenant.renew_allowance(&Allowance::of_issue(name)).await?;
            begun_again.push(name);
        }
    }
    let mut events = outcomes::tell(core, &tenant, &view, namespace, &mut rows).await?;
    for name in begun_again {
        events.entry(name.clone()).or_default().push(event(
            name,
            COMMENT,
            json!({"body": OTHER_WORK}),
        ));
    }
    let phases: HashMap<_, _> = rows
        .values()
        .filter(|row| row.listed)
        .map(|row| (row.name.clone(), row.progress.phase))
        .collect();
    // A part counts as open until its run has ended, so that its parent is woken with its last
    // words.
    let is_finished =
        |row: &&IssueRow| row.listed && is_closed(row.progress.phase) && !turn_end::is_awaited(row);
    let finished: HashSet<_> = rows
        .values()
        .filter(is_finished)
        .map(|row| row.name.clone())
        .collect();

    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by_key(|row| {
        (
            row.spec.priority.unwrap_or_default(),
            view.issues
                .all
                .get(&row.name)
                .and_then(|issue| issue.creation_timestamp()),
        )
    });
    let used_up = used_up(&tenant, &view, &rows).await?;
    let awaiting_reports = tenant.issues_awaiting_reports().await?;
    for mut row in rows {
        let mut events = events.remove(&row.name).unwrap_or_default();
        let turn = row.progress.turn.number;
        let going = matches!(
            row.seen.message_state,
            Some(MessageState::Queued | MessageState::Running)
        );
        // The publisher died between giving out this turn and storing its message.
        let is_wanted = row.progress.turn.is_open || (turn > 0 && !is_closed(row.progress.phase));
        let unsent = is_wanted && row.seen.message.is_none() && !row.progress.turn.recalled;
        row.progress
            .forget_blockers(|name| phases.get(name) == Some(&IssuePhase::Done));
        if row.listed
            && !going
            && !unsent
            && row.progress.holder.is_none()
            && !turn_end::is_awaited(&row)
        {
            if row
                .progress
                .follow_allowance(used_up.contains(&row.allowance()))
            {
                events.push(event(
                    &row.name,
                    HALTED,
                    json!({"reason": halts::CALL_LIMIT}),
                ));
            }
            let awaits_report = awaiting_reports.contains(&row.name);
            let issue_context = IssueContext {
                awaits_report,
                ..issue_context(&view, &row, &phases, &finished)
            };
            events.extend(advance(core, &view, &mut row, &issue_context));
        }
        if row.listed {
            requester::report(core, &tenant, namespace, &mut row).await?;
        }
        // Learning its UID is no change to an Issue, and must not move the time of its last one.
        if let Some(before) = stored
            .get_mut(&row.name)
            .filter(|before| before.progress.uid.is_none())
        {
            before.progress.uid.clone_from(&row.progress.uid);
        }
        let before = stored.get(&row.name);
        if before.is_none_or(|before| before.spec != row.spec) {
            let action = if before.is_none() {
                "issue.created"
            } else {
                "issue.updated"
            };
            events.insert(
                0,
                event(
                    &row.name,
                    action,
                    json!({"title": row.spec.title, "assignee": row.spec.assignee, "filedBy": row.filed_by}),
                ),
            );
        }
        // Whoever changed it meanwhile has asked for another look.
        if (before != Some(&row) || !events.is_empty()) && !tenant.save_issue(&row, &events).await?
        {
            continue;
        }
        let agent = AgentId {
            namespace: namespace.into(),
            name: row.progress.turn.agent.clone(),
        };
        match (row.seen.message, row.seen.live_run) {
            _ if row.listed && (unsent || row.progress.turn.number > turn) => {
                wake::for_issue(core, &tenant, &view, agent, &row, &phases).await?
            }
            _ if !going || (row.listed && !row.progress.turn.recalled) => (),
            (_, Some(run)) => core.bus.publish(Event::Cancel(agent, run)),
            (message, None) => {
                tenant
                    .withdraw(message.unwrap_or_default(), recalled())
                    .await?;
                core.bus.settled(&agent, message.as_slice());
            }
        }
    }
    plan_goals(core, &view, namespace, |name| stored.contains_key(name)).await;
    Ok(())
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

fn issue_context(
    view: &CompanyView,
    row: &IssueRow,
    phases: &HashMap<String, IssuePhase>,
    finished: &HashSet<String>,
) -> IssueContext {
    let assignee = row
        .progress
        .assignee
        .as_ref()
        .and_then(|name| view.agents.get(name))
        .filter(|_| !is_closed(row.progress.phase));
    let timer = assignee.and_then(|agent| view.settings(agent).heartbeat);
    IssueContext {
        hindrance: view.hindrance(&row.name, |name| phases.get(name).copied()),
        open_children: view
            .issues
            .children(&row.name)
            .iter()
            .any(|child| !finished.contains(child)),
        awaits_approval: view.issues.awaits_approval(&row.name),
        awaits_report: false,
        timer_due: timer.is_some_and(|every| row.seen.quiet_seconds >= every.as_secs_f64()),
    }
}

/// Each goal that has an owner gets one Issue, ever: its row outlives it.
async fn plan_goals(
    core: &Core,
    view: &CompanyView,
    namespace: &str,
    is_known: impl Fn(&str) -> bool,
) {
    for goal in view.goals().filter(|goal| goal.owner.is_some()) {
        let name = format!("plan-{}", goal.name);
        if is_known(&name) || view.issues.all.contains_key(&name) {
            continue;
        }
        let mut spec = IssueSpec::default();
        spec.title = format!("Plan and reach the goal: {}", goal.title);
        spec.assignee = goal.owner.clone();
        spec.goal = Some(goal.name.clone());
        spec.description = goal.description.clone();
        if let Err(error) = file_once(core, namespace, &Issue::new(&name, spec)).await {
            tracing::warn!(namespace, issue = name, %error, "cannot create a goal's Issue");
        }
    }
}

/// Creates the Issue, unless one of that name exists.
async fn file_once(core: &Core, namespace: &str, issue: &Issue) -> kube::Result<()> {
    match Api::namespaced(core.cluster.client.clone(), namespace)
        .create(&PostParams::default(), issue)
        .await
    {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        other => other.map(drop),
    }
}
