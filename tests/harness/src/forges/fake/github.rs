//! GitHub's REST API, as an Enterprise Server has it under `/api/v3`.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    call::{Call, refuse, reply},
    github_app, issues,
    store::{Check, Grant, NotMerged, NotOpened, Note, NoteKind, Pull, Store},
};
use crate::forges::{CHECK, Kind, Person, State};

const USUAL_PAGE: usize = 30;
const MAX_TEXT: usize = 65_536;
const NOT_COVERED: &str = "Resource not accessible by integration";

pub(super) fn answer(store: &mut Store, call: &Call, path: &[&str]) -> Response {
    if call.header("user-agent").is_empty() {
        return store.complain(call, 403, "a request needs a User-Agent header");
    }
    if matches!(path, ["app", ..] | ["repos", _, _, "installation"]) {
        return github_app::answer(store, call, path);
    }
    let token = call.header("authorization").strip_prefix("Bearer ");
    let Some(grant) = token.and_then(|token| store.grant(token)) else {
        return refuse(401, "Bad credentials");
    };
    match (path, &grant) {
        (["user"], Grant::Everything) => reply(200, user(store, Person::Bot)),
        (["user"], Grant::Only(_)) => refuse(403, NOT_COVERED),
        (["repos", "acme", "web", path @ ..], _) => {
            if !is_covered(&grant, call, path) {
                return store.complain(call, 403, NOT_COVERED);
            }
            answer_for_repository(store, call, path)
        }
        _ => refuse(404, "Not Found"),
    }
}

fn is_covered(grant: &Grant, call: &Call, path: &[&str]) -> bool {
    let any_of: &[&str] = match path {
        ["pulls", _, "merge"] => &["contents"],
        ["pulls", _] => &["pull_requests", "contents"],
        ["pulls", ..] => &["pull_requests"],
        ["issues", ..] => &["issues", "pull_requests"],
        ["commits", _, "status"] => &["statuses"],
        ["commits", _, "check-runs"] => &["checks"],
        ["actions", ..] => &["actions"],
        _ => &["metadata"],
    };
    let level = if call.method == "GET" {
        "read"
    } else {
        "write"
    };
    any_of.iter().any(|name| grant.covers(name, level))
}

fn answer_for_repository(store: &mut Store, call: &Call, path: &[&str]) -> Response {
    if call.text("body").chars().count() > MAX_TEXT {
        return store.complain(call, 422, "body is too long (maximum is 65536 characters)");
    }
    if let ["issues", rest @ ..] = path
        && let Some(response) = issues::answer_as_github(store, call, rest)
    {
        return response;
    }
    match (call.method.as_str(), path) {
        ("GET", []) => reply(200, repository()),
        ("GET", ["pulls"]) => list_pulls(store, call),
        ("POST", ["pulls"]) => open_pull(store, call),
        (_, [area @ ("pulls" | "issues"), number, rest @ ..]) => match store.pull(number) {
            Some(pull) => answer_for_pull(store, call, &pull, area, rest),
            None => refuse(404, "Not Found"),
        },
        ("GET", ["collaborators", name, "permission"]) => {
            let is_writer = [Person::Bot.name(), Person::Writer.name()].contains(name);
            let level = if is_writer { "write" } else { "read" };
            reply(200, json!({"permission": level, "role_name": level}))
        }
        // Actions reports check runs and no statuses, and with none the state is `pending`.
        ("GET", ["commits", commit, "status"]) => reply(
            200,
            json!({"state": "pending", "sha": commit, "total_count": 0, "statuses": []}),
        ),
        ("GET", ["commits", commit, "check-runs"]) => {
            let runs = store.check_of(commit).map(check_runs).unwrap_or_default();
            let (page, next) = call.page(&runs, USUAL_PAGE);
            call.answer_page(json!({"total_count": runs.len(), "check_runs": page}), next)
        }
        ("GET", ["actions", "jobs", id, "logs"]) if store.check(id).is_some() => {
            let location = format!("{}/{id}?signature=good-for-a-minute", store.logs_url);
            (StatusCode::FOUND, [("location", location)]).into_response()
        }
        ("GET", ["actions", "jobs", _, "logs"]) => refuse(404, "Not Found"),
        _ => store.unknown_route(call),
    }
}

fn answer_for_pull(
    store: &mut Store,
    call: &Call,
    pull: &Pull,
    area: &str,
    path: &[&str],
) -> Response {
    match (call.method.as_str(), area, path) {
        ("GET", "pulls", []) if call.header("accept").contains("diff") => {
            store.diff(pull).into_response()
        }
        ("GET", "pulls", []) => reply(200, whole_pull(store, pull)),
        ("PUT", "pulls", ["merge"]) => merge(store, call, pull),
        ("GET", "pulls", ["reviews"]) => list_notes(store, call, pull, |kind| {
            matches!(kind, NoteKind::Approved | NoteKind::ChangesRequested)
        }),
        ("GET", "pulls", ["comments"]) => list_notes(store, call, pull, |kind| {
            matches!(kind, NoteKind::OnLine { .. })
        }),
        ("GET", "issues", ["comments"]) => {
            list_notes(store, call, pull, |kind| matches!(kind, NoteKind::Comment))
        }
        ("POST", "issues", ["comments"]) if call.text("body").is_empty() => {
            invalid("body cannot be blank")
        }
        ("POST", "issues", ["comments"]) => {
            let body = call.text("body");
            let added = store.add_note(pull.number, Person::Bot, NoteKind::Comment, &body);
            reply(201, note(store, &added))
        }
        _ => store.unknown_route(call),
    }
}

fn list_pulls(store: &Store, call: &Call) -> Response {
    let state = call.query("state").unwrap_or_else(|| "open".into());
    // GitHub ignores a `head` that does not name the owner.
    let head = call.query("head").filter(|head| head.contains(':'));
    let mut found = Vec::new();
    for pull in store.pulls.iter().rev() {
        let label = format!("acme:{}", pull.branch);
        let has_state = state == "all" || state == state_name(pull);
        let has_head = head.as_ref().is_none_or(|head| *head == label);
        if has_state && has_head && call.lets_through("base", &pull.base) {
            found.push(listed_pull(store, pull));
        }
    }
    let (page, next) = call.page(&found, USUAL_PAGE);
    call.answer_page(page, next)
}

fn open_pull(store: &mut Store, call: &Call) -> Response {
    let title = call.text("title");
    if title.is_empty() || title.chars().count() > 256 {
        return invalid("title is missing or too long");
    }
    let branch = call.text("head").trim_start_matches("acme:").to_owned();
    match store.open(branch, call.text("base"), title, call.text("body")) {
        Ok(pull) => reply(201, whole_pull(store, &pull)),
        Err(NotOpened::NoSuchBranch) => invalid("head or base is invalid"),
        Err(NotOpened::Exists(number)) => {
            let branch = &store.pulls[number - 1].branch;
            invalid(&format!("A pull request already exists for acme:{branch}."))
        }
    }
}

fn merge(store: &mut Store, call: &Call, pull: &Pull) -> Response {
    let head = call.text("sha");
    if head.is_empty() {
        return store.complain(call, 422, "a merge must name the commit that was seen");
    }
    // A rebase lands here as one commit, like a squash.
    let is_squashed = match call.text("merge_method").as_str() {
        "squash" | "rebase" => true,
        "merge" | "" => false,
        _ => return invalid("merge_method is invalid"),
    };
    match store.merge(pull.number, Person::Bot, Some(&head), is_squashed) {
        Ok(commit) => reply(
            200,
            json!({"sha": commit, "merged": true, "message": "Pull Request successfully merged"}),
        ),
        Err(NotMerged::HeadMoved) => refuse(409, "Head branch was modified."),
        Err(NotMerged::NotOpen | NotMerged::Conflict) => {
            refuse(405, "Pull Request is not mergeable")
        }
    }
}

fn list_notes(
    store: &Store,
    call: &Call,
    pull: &Pull,
    is_wanted: fn(NoteKind) -> bool,
) -> Response {
    let notes = store.notes_on(pull).into_iter();
    let wanted = notes.filter(|found| is_wanted(found.kind));
    let listed = Vec::from_iter(wanted.map(|found| note(store, found)));
    let (page, next) = call.page(&listed, USUAL_PAGE);
    call.answer_page(page, next)
}

/// Answers for the host that keeps the logs, which is not GitHub's API and must get no token.
pub(super) fn stored_log(store: &mut Store, call: &Call) -> Response {
    if !call.header("authorization").is_empty() {
        return store.complain(call, 403, "the token was sent to the host of the logs");
    }
    match store.check(call.parts()[0]) {
        Some(check) if call.query("signature").is_some() => check.log.clone().into_response(),
        _ => refuse(404, "Not Found"),
    }
}

pub(super) fn rate_limit() -> Response {
    let mut response = refuse(403, "API rate limit exceeded");
    let reset = jsonwebtoken::get_current_timestamp() + 1;
    let headers = response.headers_mut();
    headers.insert("x-ratelimit-remaining", 0.into());
    headers.insert("x-ratelimit-reset", reset.into());
    response
}

fn invalid(message: &str) -> Response {
    let errors = json!([{"code": "custom", "message": message}]);
    reply(
        422,
        json!({"message": "Validation Failed", "errors": errors}),
    )
}

fn repository() -> Value {
    json!({"id": 42, "full_name": "acme/web", "private": true, "default_branch": "main"})
}

pub(super) fn user(store: &Store, person: Person) -> Value {
    if person == Person::Bot && store.kind == Kind::GithubApp {
        return json!({"id": person.id(), "login": "bot[bot]", "type": "Bot"});
    }
    json!({"id": person.id(), "login": person.name(), "type": "User"})
}

fn state_name(pull: &Pull) -> &'static str {
    match pull.state {
        State::Open => "open",
        State::Merged | State::Closed => "closed",
    }
}

/// A list leaves out `merged`, `merged_by` and `mergeable`.
fn listed_pull(store: &Store, pull: &Pull) -> Value {
    // Before the merge this names a trial merge, which is on no branch.
    let merge_commit = match &pull.merge {
        Some(merge) => merge.commit.clone(),
        None => "f".repeat(40),
    };
    json!({
        "id": 9000 + pull.number,
        "number": pull.number,
        "html_url": format!("{}/acme/web/pull/{}", store.url, pull.number),
        "state": state_name(pull),
        "draft": false,
        "title": pull.title,
        "body": pull.body,
        "user": user(store, Person::Bot),
        "head": {
            "label": format!("acme:{}", pull.branch),
            "ref": pull.branch,
            "sha": store.head(pull),
            "repo": repository(),
        },
        "base": {"ref": pull.base, "sha": store.branch_head(&pull.base), "repo": repository()},
        "merge_commit_sha": merge_commit,
        "merged_at": pull.merge.as_ref().map(|_| "2026-01-02T00:00:00Z"),
    })
}

fn whole_pull(store: &mut Store, pull: &Pull) -> Value {
    let has_conflict = store.has_conflict(pull);
    let mut whole = listed_pull(store, pull);
    whole["merged"] = json!(pull.merge.is_some());
    whole["merged_by"] = json!(pull.merge.as_ref().map(|merge| user(store, merge.by)));
    whole["mergeable"] = json!(has_conflict.map(|has_conflict| !has_conflict));
    whole["mergeable_state"] = json!(match has_conflict {
        None => "unknown",
        Some(true) => "dirty",
        Some(false) => "clean",
    });
    whole
}

fn note(store: &Store, note: &Note) -> Value {
    // Someone who may only read a private repository is a collaborator too.
    let mut shown = json!({
        "id": note.id,
        "user": user(store, note.by),
        "body": note.body,
        "author_association": "COLLABORATOR",
    });
    let mut time = "created_at";
    match note.kind {
        NoteKind::Comment => (),
        NoteKind::OnLine { review, place } => {
            shown["pull_request_review_id"] = json!(review);
            shown["path"] = json!(place.path);
            shown["line"] = json!(place.line);
            shown["original_line"] = json!(place.line);
        }
        NoteKind::ChangesRequested => {
            shown["state"] = json!("CHANGES_REQUESTED");
            time = "submitted_at";
        }
        NoteKind::Approved => {
            shown["state"] = json!("APPROVED");
            time = "submitted_at";
        }
    }
    shown[time] = json!(note.time());
    shown
}

/// Beside the check there is always a job that was skipped, which must count as passed.
fn check_runs(check: &Check) -> Vec<Value> {
    let run = |id: usize, name: &str, conclusion: &str| {
        let page = format!("https://github.example/acme/web/actions/runs/1/job/{id}");
        json!({
            "id": id,
            "name": name,
            "head_sha": check.commit,
            "status": "completed",
            "conclusion": conclusion,
            "html_url": page,
            "details_url": page,
            "output": {"title": null, "summary": null, "text": null},
            "app": {"slug": "github-actions"},
        })
    };
    let conclusion = if check.passed { "success" } else { "failure" };
    vec![
        run(check.id, CHECK, conclusion),
        run(1000 + check.id, "deploy", "skipped"),
    ]
}
