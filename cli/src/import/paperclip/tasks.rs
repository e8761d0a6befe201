//! A package's tasks, as Issues and Routines.

use anyhow::Result;
use serde_json::{Value, json};

use super::package::{Entry, Names, Package};
use crate::{import::setting::Setting, manifest, output::cell, values::non_empty};

const STATUSES: [&str; 7] = [
    "backlog",
    "todo",
    "in_progress",
    "in_review",
    "blocked",
    "done",
    "cancelled",
];

/// Returns one Routine for each schedule.
fn routines(name: &str, issue: &Value, mut own: Setting) -> Vec<Value> {
    let concurrency = own.take("concurrencyPolicy").choice(&[
        "coalesce_if_active",
        "skip_if_active",
        "always_enqueue",
    ]);
    let catch_up = own
        .take("catchUpPolicy")
        .choice(&["skip_missed", "enqueue_missed_with_cap"]);
    let report = own.report().clone();
    let mut all = Vec::new();
    for mut trigger in own.take("triggers").items() {
        if trigger.peek("cronExpression").is_null() {
            trigger.leave(
                "a Routine has only a schedule; have the caller file an Issue through the API",
            );
            continue;
        }
        trigger.ignore_fields(&["kind", "label"]);
        let mut spec = json!({
            "schedule": trigger.take("cronExpression").text(),
            "timeZone": trigger.take("timezone").text(),
            "issue": issue,
            "concurrencyPolicy": concurrency,
            "catchUpPolicy": catch_up,
        });
        if trigger.take("enabled").flag() == Some(false) {
            spec["suspend"] = true.into();
        }
        all.push(manifest::of("Routine", name, spec));
    }
    if all.is_empty() {
        report.left_behind(
            &own.path,
            "the task recurs but has no schedule; write a Routine for it",
        );
    }
    all
}

pub(super) fn read(
    package: &Package,
    extension: &mut Setting,
    agents: &Names,
    projects: &Names,
) -> Result<Vec<Value>> {
    let mut tasks = extension.take("tasks");
    let mut recurring = extension.take("routines");
    let mut open = Vec::new();
    for mut entry in package.entries(&["tasks", "projects"], "TASK.md", 49)? {
        let mut own = tasks.take(&entry.slug);
        let status = own.take("status").or(entry.front.take("status"));
        match status.choice(&STATUSES) {
            // An Issue cannot be created closed, and its work must not be done twice.
            Some("done" | "cancelled") => {
                own.ignore();
                package.source.report.left_behind(
                    entry.front.path.trim(),
                    "it is closed, so nothing is left to do",
                );
                entry.front.ignore();
            }
            status => open.push((entry, own, status)),
        }
    }
    let names = Names::of(open.iter().map(|(entry, ..)| entry));
    let mut manifests = Vec::new();
    for (entry, mut own, status) in open {
        let Entry {
            slug,
            name,
            folder,
            mut front,
            body,
        } = entry;
        let within = folder
            .strip_prefix(package.root.join("projects"))
            .ok()
            .and_then(|path| path.iter().next()?.to_str());
        let mut issue = json!({
            "title": front.take("name").or(front.take("title")).text().unwrap_or(slug.clone()),
            "description": body.or(front.take("description").text()),
            "priority": own.take("priority").or(front.take("priority"))
                .choice(&["critical", "high", "medium", "low"]),
            "assignee": agents.find(front.take("assignee")),
            "project": projects.find(front.take("project")).or_else(|| projects.get(within?)),
        });
        let schedule = recurring.take(&slug);
        if front.take("recurring").flag() == Some(true) || schedule.is_given() {
            manifests.extend(routines(&name, &issue, schedule));
            continue;
        }
        let blockers = Vec::from_iter(
            own.take("blockedBy")
                .items()
                .into_iter()
                .filter_map(|blocker| names.find(blocker)),
        );
        // A blocked task waits for a person if none of its blockers was imported.
        if matches!(status, None | Some("backlog"))
            || (status == Some("blocked") && blockers.is_empty())
        {
            issue["backlog"] = true.into();
            package.source.report.note(
                "Tasks with no status, or blocked by no task, are in the backlog. Take `backlog` \
                 out of one to start it.",
            );
        }
        issue["blockedBy"] = non_empty(blockers).into();
        manifests.push(manifest::of("Issue", &name, issue));
    }
    // The Routines of a task with several schedules need distinct names.
    let routine_names = Vec::from_iter(
        manifests
            .iter_mut()
            .filter(|manifest| manifest["kind"] == "Routine")
            .map(|routine| &mut routine["metadata"]["name"]),
    );
    let wanted: Vec<_> = routine_names.iter().map(|name| cell(name)).collect();
    let distinct = manifest::labels(&wanted, "routine", 49);
    for (name, distinct) in routine_names.into_iter().zip(distinct) {
        *name = distinct.into();
    }
    Ok(manifests)
}
