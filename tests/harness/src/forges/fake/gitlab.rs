//! GitLab's REST API, under `/api/v4`.

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{
    call::{Call, refuse, reply},
    issues,
    store::{Check, NotMerged, NotOpened, Note, NoteKind, Pull, Store},
};
use crate::forges::{CHECK, Person, State};

const USUAL_PAGE: usize = 20;
const PROJECT_ID: usize = 42;
const REPORTER: u32 = 20;
const DEVELOPER: u32 = 30;

pub(super) fn answer(store: &mut Store, call: &Call, path: &[&str]) -> Response {
    let bearer = call.header("authorization").strip_prefix("Bearer ");
    let token = bearer.unwrap_or(call.header("private-token"));
    if store.grant(token).is_none() {
        return refuse(401, "401 Unauthorized");
    }
    match path {
        ["user"] => reply(200, user(Person::Bot)),
        // A project goes by its id, or by its path with the slashes encoded.
        ["projects", "42" | "acme%2Fweb", path @ ..] => answer_for_project(store, call, path),
        _ => refuse(404, "404 Project Not Found"),
    }
}

fn answer_for_project(store: &mut Store, call: &Call, path: &[&str]) -> Response {
    match (call.method.as_str(), path) {
        ("GET", []) => reply(
            200,
            json!({"id": PROJECT_ID, "path_with_namespace": "acme/web", "default_branch": "main"}),
        ),
        ("GET", ["merge_requests"]) => list_requests(store, call),
        ("POST", ["merge_requests"]) => open_request(store, call),
        (_, ["merge_requests", number, rest @ ..]) => match store.pull(number) {
            Some(pull) => answer_for_request(store, call, &pull, rest),
            None => refuse(404, "404 Not found"),
        },
        (_, ["issues", rest @ ..]) => issues::answer_as_gitlab(store, call, rest),
        ("GET", ["members", "all", id]) => member(id),
        // A pipeline has one job, and both have the check's id.
        ("GET", ["pipelines", id, "jobs"]) => match store.check(id) {
            Some(check) => list(call, &[job(check)]),
            None => refuse(404, "404 Not found"),
        },
        ("GET", ["pipelines", _, "bridges"]) => list(call, &[]),
        ("GET", ["repository", "commits", commit, "statuses"]) => {
            list(call, store.check_of(commit).map(job).as_slice())
        }
        ("GET", ["jobs", id, "trace"]) => match store.check(id) {
            Some(check) => check.log.clone().into_response(),
            None => refuse(404, "404 Not found"),
        },
        _ => store.unknown_route(call),
    }
}

fn answer_for_request(store: &mut Store, call: &Call, pull: &Pull, path: &[&str]) -> Response {
    match (call.method.as_str(), path) {
        ("GET", []) => reply(200, whole_request(store, pull)),
        ("GET", ["raw_diffs"]) => store.diff(pull).into_response(),
        ("PUT", ["merge"]) => merge(store, call, pull),
        ("GET", ["notes"]) => {
            let mut notes = Vec::from_iter(store.notes_on(pull).into_iter().map(note));
            if call.lets_through("sort", "desc") {
                notes.reverse();
            }
            list(call, &notes)
        }
        ("GET", ["discussions"]) => {
            let thread = |found: &Note| json!({"id": found.id.to_string(), "notes": [note(found)]});
            let threads = store.notes_on(pull).into_iter().map(thread);
            list(call, &Vec::from_iter(threads))
        }
        ("POST", ["notes"]) if call.text("body").is_empty() => refuse(400, "body is missing"),
        ("POST", ["notes"]) => {
            let body = call.text("body");
            let added = store.add_note(pull.number, Person::Bot, NoteKind::Comment, &body);
            reply(201, note(&added))
        }
        ("GET", ["reviewers"]) => {
            let state = review_state(store, pull);
            list(
                call,
                &[json!({"user": user(Person::Writer), "state": state})],
            )
        }
        _ => store.unknown_route(call),
    }
}

fn list(call: &Call, items: &[Value]) -> Response {
    let (page, next) = call.page(items, USUAL_PAGE);
    let mut response = call.answer_page(page, next);
    let next = next.map(|next| next.to_string()).unwrap_or_default();
    let headers = response.headers_mut();
    headers.insert("x-next-page", next.parse().unwrap());
    response
}

fn list_requests(store: &Store, call: &Call) -> Response {
    let is_wanted = |pull: &&Pull| {
        (call.lets_through("state", "all") || call.lets_through("state", state_name(pull)))
            && call.lets_through("source_branch", &pull.branch)
            && call.lets_through("target_branch", &pull.base)
    };
    let found = store.pulls.iter().rev().filter(is_wanted);
    let listed = Vec::from_iter(found.map(|pull| listed_request(store, pull)));
    list(call, &listed)
}

fn open_request(store: &mut Store, call: &Call) -> Response {
    let title = call.text("title");
    if title.is_empty() || title.chars().count() > 255 {
        return refuse(400, "title is missing or too long");
    }
    let branch = call.text("source_branch");
    let base = call.text("target_branch");
    match store.open(branch, base, title, call.text("description")) {
        Ok(pull) => reply(201, whole_request(store, &pull)),
        Err(NotOpened::NoSuchBranch) => refuse(400, "the branch does not exist"),
        Err(NotOpened::Exists(number)) => {
            let message = format!(
                "Another open merge request already exists for this source branch: !{number}"
            );
            reply(409, json!({"message": [message]}))
        }
    }
}

fn merge(store: &mut Store, call: &Call, pull: &Pull) -> Response {
    let head = call.text("sha");
    if head.is_empty() {
        return store.complain(call, 400, "a merge must name the commit that was seen");
    }
    if review_state(store, pull) == "requested_changes" {
        return refuse(405, "405 Method Not Allowed");
    }
    let is_squashed = call.json()["squash"] == true;
    match store.merge(pull.number, Person::Bot, Some(&head), is_squashed) {
        Ok(_) => {
            let merged = store.pulls[pull.number - 1].clone();
            reply(200, whole_request(store, &merged))
        }
        Err(NotMerged::HeadMoved) => refuse(409, "SHA does not match HEAD of source branch"),
        Err(NotMerged::NotOpen) => refuse(405, "405 Method Not Allowed"),
        Err(NotMerged::Conflict) => refuse(422, "Branch cannot be merged"),
    }
}

fn member(id: &str) -> Response {
    for (person, level) in [
        (Person::Bot, DEVELOPER),
        (Person::Writer, DEVELOPER),
        (Person::Stranger, REPORTER),
    ] {
        if person.id().to_string() == id {
            let mut member = user(person);
            member["access_level"] = json!(level);
            return reply(200, member);
        }
    }
    refuse(404, "404 Not found")
}

/// The writer is every merge request's one reviewer.
fn review_state(store: &Store, pull: &Pull) -> &'static str {
    let mut state = "unreviewed";
    for note in store.notes_on(pull) {
        match (note.by, note.kind) {
            (Person::Writer, NoteKind::ChangesRequested) => state = "requested_changes",
            (Person::Writer, NoteKind::Approved) => state = "approved",
            _ => (),
        }
    }
    state
}

pub(super) fn user(person: Person) -> Value {
    json!({"id": person.id(), "username": person.name(), "name": person.name(), "state": "active"})
}

fn state_name(pull: &Pull) -> &'static str {
    match pull.state {
        State::Open => "opened",
        State::Merged => "merged",
        State::Closed => "closed",
    }
}

/// A list leaves out `head_pipeline`, and does not look for conflicts.
fn listed_request(store: &Store, pull: &Pull) -> Value {
    let mut listed = json!({
        "id": 9000 + pull.number,
        "iid": pull.number,
        "project_id": PROJECT_ID,
        "source_project_id": PROJECT_ID,
        "target_project_id": PROJECT_ID,
        "web_url": format!("{}/acme/web/-/merge_requests/{}", store.url, pull.number),
        "state": state_name(pull),
        "draft": false,
        "title": pull.title,
        "description": pull.body,
        "author": user(Person::Bot),
        "source_branch": pull.branch,
        "target_branch": pull.base,
        "sha": store.head(pull),
        "detailed_merge_status": "unchecked",
        "has_conflicts": false,
        "merge_commit_sha": null,
        "squash_commit_sha": null,
        "merge_user": null,
    });
    // A squash is fast-forwarded here, so it has no merge commit.
    if let Some(merge) = &pull.merge {
        let field = match merge.is_squashed {
            true => "squash_commit_sha",
            false => "merge_commit_sha",
        };
        listed[field] = json!(merge.commit);
        listed["merge_user"] = user(merge.by);
    }
    listed
}

fn whole_request(store: &mut Store, pull: &Pull) -> Value {
    let has_conflict = store.has_conflict(pull);
    let status = match has_conflict {
        _ if pull.state != State::Open => "not_open",
        None => "checking",
        Some(true) => "conflict",
        Some(false) if review_state(store, pull) == "requested_changes" => "requested_changes",
        Some(false) => "mergeable",
    };
    let pipeline = store.check_of(&store.head(pull)).map(|check| {
        json!({
            "id": check.id,
            "project_id": PROJECT_ID,
            "sha": check.commit,
            "status": result(check),
            "web_url": format!("https://gitlab.example/acme/web/-/pipelines/{}", check.id),
        })
    });
    let mut whole = listed_request(store, pull);
    whole["detailed_merge_status"] = json!(status);
    whole["has_conflicts"] = json!(has_conflict == Some(true));
    whole["head_pipeline"] = json!(pipeline);
    whole
}

fn result(check: &Check) -> &'static str {
    if check.passed { "success" } else { "failed" }
}

fn job(check: &Check) -> Value {
    json!({
        "id": check.id,
        "name": CHECK,
        "stage": "test",
        "status": result(check),
        "allow_failure": false,
        "web_url": format!("https://gitlab.example/acme/web/-/jobs/{}", check.id),
    })
}

/// A review's verdict shows as a note that the system wrote in the reviewer's name.
fn note(note: &Note) -> Value {
    let (body, is_system) = match note.kind {
        NoteKind::ChangesRequested => ("requested changes", true),
        NoteKind::Approved => ("approved this merge request", true),
        NoteKind::Comment | NoteKind::OnLine { .. } => (note.body.as_str(), false),
    };
    let mut shown = json!({
        "id": note.id,
        "type": null,
        "author": user(note.by),
        "body": body,
        "system": is_system,
        "created_at": note.time(),
    });
    if let NoteKind::OnLine { place, .. } = note.kind {
        shown["type"] = json!("DiffNote");
        shown["position"] = json!({
            "position_type": "text",
            "old_path": place.path,
            "new_path": place.path,
            "old_line": null,
            "new_line": place.line,
        });
    }
    shown
}
