//! The issues and labels of the fakes of GitHub and GitLab.

use std::time::SystemTime;

use axum::response::Response;
use serde_json::{Value, json};

use super::{
    call::{Call, refuse, reply},
    github, gitlab,
    store::Store,
};
use crate::forges::Person;

/// On GitHub, no issue has the number of a pull request.
const FIRST_NUMBER: usize = 101;
const USUAL_PAGE: usize = 20;

pub(super) struct Issue {
    title: String,
    body: String,
    updated_at: SystemTime,
    /// The issue has each label that was ever set on it.
    labellings: Vec<Labelling>,
    pub(super) comments: Vec<String>,
}

struct Labelling {
    by: Person,
    label: String,
}

impl Issue {
    fn labels(&self) -> Vec<&str> {
        let mut labels = Vec::from_iter(self.labellings.iter().map(|set| set.label.as_str()));
        labels.sort_unstable();
        labels.dedup();
        labels
    }
}

impl Store {
    pub(super) fn open_issue(&mut self, title: &str, body: &str) -> usize {
        self.issues.push(Issue {
            title: title.into(),
            body: body.into(),
            updated_at: SystemTime::now(),
            labellings: Vec::new(),
            comments: Vec::new(),
        });
        FIRST_NUMBER + self.issues.len() - 1
    }

    pub(super) fn issue(&mut self, number: usize) -> Option<&mut Issue> {
        self.issues.get_mut(number.checked_sub(FIRST_NUMBER)?)
    }

    pub(super) fn set_label(&mut self, by: Person, number: usize, label: &str) {
        let issue = self.issue(number).unwrap();
        let label = label.into();
        issue.labellings.push(Labelling { by, label });
        issue.updated_at = SystemTime::now();
    }

    /// Returns the newest first.
    fn listed_issues(&self, call: &Call) -> Vec<(usize, &Issue)> {
        let wanted = call.query("labels");
        let mut found = Vec::from_iter((FIRST_NUMBER..).zip(&self.issues));
        found.retain(|(_, issue)| {
            wanted
                .as_deref()
                .is_none_or(|it| issue.labels().contains(&it))
        });
        found.reverse();
        found
    }
}

fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

fn list(call: &Call, items: &[Value]) -> Response {
    let (page, next) = call.page(items, USUAL_PAGE);
    call.answer_page(page, next)
}

/// `path` follows `issues`. Returns `None` if it is not about an issue.
pub(super) fn answer_as_github(store: &mut Store, call: &Call, path: &[&str]) -> Option<Response> {
    let [number, rest @ ..] = path else {
        let show = |(number, issue): (usize, &Issue)| {
            let labels = issue.labels().into_iter().map(|name| json!({"name": name}));
            json!({
                "id": 9000 + number,
                "number": number,
                "html_url": format!("{}/acme/web/issues/{number}", store.url),
                "state": "open",
                "title": issue.title,
                "body": issue.body,
                "labels": Value::from_iter(labels),
                "updated_at": time(issue.updated_at),
            })
        };
        let issues = Vec::from_iter(store.listed_issues(call).into_iter().map(show));
        return Some(list(call, &issues));
    };
    let people = [Person::Bot, Person::Writer, Person::Stranger];
    let users = people.map(|person| github::user(store, person));
    let issue = store.issue(number.parse().ok()?)?;
    Some(match (call.method.as_str(), rest) {
        ("GET", ["events"]) => {
            let mut events = vec![json!({"id": 1, "event": "subscribed", "actor": null})];
            events.extend((2..).zip(&issue.labellings).map(|(id, set)| {
                let actor = &users[set.by as usize];
                json!({"id": id, "event": "labeled", "actor": actor, "label": {"name": set.label}})
            }));
            list(call, &events)
        }
        (_, ["comments"]) => comments(issue, call, "user", &users[Person::Bot as usize]),
        _ => refuse(404, "Not Found"),
    })
}

/// `path` follows `issues`.
pub(super) fn answer_as_gitlab(store: &mut Store, call: &Call, path: &[&str]) -> Response {
    let [number, rest @ ..] = path else {
        if !call.lets_through("state", "opened") {
            return refuse(400, "state does not have a valid value");
        }
        let show = |(number, issue): (usize, &Issue)| {
            json!({
                "id": 9000 + number,
                "iid": number,
                "web_url": format!("{}/acme/web/-/issues/{number}", store.url),
                "state": "opened",
                "title": issue.title,
                "description": issue.body,
                "labels": issue.labels(),
                "updated_at": time(issue.updated_at),
            })
        };
        let issues = Vec::from_iter(store.listed_issues(call).into_iter().map(show));
        return list(call, &issues);
    };
    let Some(issue) = store.issue(number.parse().unwrap_or(0)) else {
        return refuse(404, "404 Not found");
    };
    match (call.method.as_str(), rest) {
        ("GET", ["resource_label_events"]) => {
            let events = (1..).zip(&issue.labellings).map(|(id, set)| {
                let user = gitlab::user(set.by);
                json!({"id": id, "action": "add", "user": user, "label": {"name": set.label}})
            });
            list(call, &Vec::from_iter(events))
        }
        (_, ["notes"]) => comments(issue, call, "author", &gitlab::user(Person::Bot)),
        _ => refuse(404, "404 Not found"),
    }
}

/// Only Cadre comments on these issues. The forges name the author's field differently.
fn comments(issue: &mut Issue, call: &Call, author_field: &str, bot: &Value) -> Response {
    let show = |(id, body): (usize, &String)| json!({"id": id, author_field: bot, "body": body});
    if call.method == "GET" {
        return list(call, &Vec::from_iter((1..).zip(&issue.comments).map(show)));
    }
    let body = call.text("body");
    issue.comments.push(body.clone());
    reply(201, show((issue.comments.len(), &body)))
}
