//! A package's tasks, as Issues or as what files them.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    package::{Entry, Names, Package},
    paragraphs,
    repositories::Repositories,
    routines::Recurring,
};
use crate::{import::setting::Setting, manifest, values::non_empty};

const STATUSES: [&str; 7] = [
    "backlog",
    "todo",
    "in_progress",
    "in_review",
    "blocked",
    "done",
    "cancelled",
];
const PRIORITIES: [&str; 5] = ["critical", "high", "medium", "low", "urgent=critical"];

/// What a task may refer to.
pub(super) struct Known<'a> {
    pub(super) agents: &'a Names,
    pub(super) projects: &'a Names,
    pub(super) goals: &'a Names,
    pub(super) repositories: &'a Repositories,
}

pub(super) struct Work {
    pub(super) manifests: Vec<Value>,
    /// The Company's `people` are those who have a task.
    pub(super) people: Vec<Value>,
}

struct Task {
    entry: Entry,
    /// This is the task's part of `tasks` in `.paperclip.yaml`.
    own: Setting,
    /// This is its part of `routines` there.
    routine: Setting,
    status: Option<&'static str>,
    is_recurring: bool,
}

impl Task {
    /// A field may be in `.paperclip.yaml` or in the front matter.
    fn take(&mut self, name: &str) -> Setting {
        self.own.take(name).or(self.entry.front.take(name))
    }

    /// Sets the Issue's `assignee` or its `assigneeUser`, since it cannot have both.
    fn assign(&mut self, issue: &mut Value, agents: &Names) {
        let assignee = self.take("assignee");
        let user = self.take("assigneeUser").or(self.take("assigneeUserId"));
        let is_person = assignee
            .value()
            .as_str()
            .is_some_and(|name| name.contains('@') && agents.get(name).is_none());
        let user = if is_person {
            user.or(assignee)
        } else {
            issue["assignee"] = agents.find(assignee).into();
            user
        };
        if issue["assignee"].is_string() {
            user.leave("an Issue has one assignee, and this one has an agent");
        } else {
            issue["assigneeUser"] = user.text().map(|user| user.trim().to_owned()).into();
        }
    }

    /// Returns the part of an Issue's spec that a Routine's Issues have too.
    fn issue(&mut self, known: &Known) -> Value {
        let folder = self.entry.folder.strip_prefix("projects").ok();
        let within = folder.and_then(|path| known.projects.get(path.iter().next()?.to_str()?));
        let project = known.projects.find(self.take("project")).or(within);
        let title = self.take("name").or(self.take("title")).text();
        let priority = self.routine.take("priority").or(self.take("priority"));
        let mut issue = json!({
            "title": title.unwrap_or(self.entry.slug.clone()),
            "description": paragraphs([self.take("description").text(), self.entry.body.take()]),
            "priority": priority.choice(&PRIORITIES),
            "project": project,
            "goal": known.goals.find(self.take("goal")),
            "repository": known.repositories.find(project.as_deref(), self.take("projectWorkspaceKey")),
        });
        self.assign(&mut issue, known.agents);
        issue
    }

    /// Adds what the Issue waits for. `others` are the names of the Issues that are imported.
    fn add_order(&mut self, issue: &mut Value, others: &Names) {
        let listed = self.take("blockedBy").items();
        let blockers = Vec::from_iter(
            listed
                .into_iter()
                .filter_map(|blocker| others.find(blocker)),
        );
        // A blocked task waits for a person if none of its blockers was imported.
        if matches!(self.status, None | Some("backlog"))
            || (self.status == Some("blocked") && blockers.is_empty())
        {
            issue["backlog"] = true.into();
            self.own.report().note(
                "Tasks with no status, or blocked by no task, are in the backlog. Take `backlog` \
                 out of one to start it.",
            );
        }
        issue["blockedBy"] = non_empty(blockers).into();
        issue["parent"] = others.find(self.take("parent")).into();
    }
}

fn open_tasks(package: &Package, extension: &mut Setting) -> Result<Vec<Task>> {
    let mut tasks = extension.take("tasks");
    let mut routines = extension.take("routines");
    let mut open = Vec::new();
    for mut entry in package.entries(&["tasks", "projects"], "TASK.md", 49)? {
        let mut own = tasks.take(&entry.slug);
        let status = own
            .take("status")
            .or(entry.front.take("status"))
            .choice(&STATUSES);
        // An Issue cannot be created closed, and its work must not be done twice.
        if matches!(status, Some("done" | "cancelled")) {
            own.ignore();
            entry.front.ignore();
            let file = entry.file.display().to_string();
            package
                .source
                .report
                .left_behind(&file, "it is closed, so nothing is left to do");
            continue;
        }
        let routine = routines.take(&entry.slug);
        let is_recurring = entry.front.take("recurring").flag() == Some(true)
            || routine.is_given()
            || !entry.front.peek("schedule").is_null();
        open.push(Task {
            entry,
            own,
            routine,
            status,
            is_recurring,
        });
    }
    Ok(open)
}

/// No person gets an agent's name, since a mention could then mean either.
fn people(users: BTreeSet<String>, agents: &Names) -> Vec<Value> {
    let short_name = |user: &String| {
        let name = manifest::label(user.split('@').next().unwrap_or(user), "person", 30);
        if agents.get(&name).is_some() {
            name + "-person"
        } else {
            name
        }
    };
    let wanted = Vec::from_iter(users.iter().map(short_name));
    let names = manifest::labels(&wanted, "person", 40);
    let person = |(name, user)| json!({"name": name, "user": user});
    names.into_iter().zip(users).map(person).collect()
}

pub(super) fn read(package: &Package, extension: &mut Setting, known: &Known) -> Result<Work> {
    let report = &package.source.report;
    let tasks = open_tasks(package, extension)?;
    let single = tasks.iter().filter(|task| !task.is_recurring);
    let names = Names::of(single.map(|task| &task.entry));
    let mut manifests = Vec::new();
    let mut recurring = Recurring::default();
    let mut users = BTreeSet::new();
    for mut task in tasks {
        let mut issue = task.issue(known);
        users.extend(issue["assigneeUser"].as_str().map(String::from));
        if !task.is_recurring {
            task.add_order(&mut issue, &names);
            manifests.push(manifest::of("Issue", &task.entry.name, issue));
            continue;
        }
        let older_schedule = task.take("schedule");
        if !recurring.add(&task.entry.name, &issue, task.routine, older_schedule) {
            report.left_behind(
                &task.entry.file.display().to_string(),
                "the task recurs but has no schedule that Cadre reads; write a Routine for it",
            );
        }
    }
    if !users.is_empty() {
        report.note(
            "Some tasks are people's. Check that each assigneeUser, and each user in the Company's \
             people, is that person's Kubernetes user name.",
        );
    }
    manifests.extend(recurring.manifests(report));
    Ok(Work {
        manifests,
        people: people(users, known.agents),
    })
}
