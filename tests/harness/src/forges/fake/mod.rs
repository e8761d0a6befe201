//! These fakes stand in for GitHub, GitLab and a plain git server. Each serves one real bare
//! repository, `acme/web`, and refuses what the forge's documentation says that it refuses.

mod call;
mod git_server;
mod github;
mod github_app;
mod gitlab;
mod issues;
mod store;

use std::{net::TcpListener, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use axum::{Router, extract::Request, http::Method, response::Response, serve::ListenerExt};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::{
    call::{Call, refuse},
    store::{Check, Note, NoteKind, Store},
};
use super::{Checkout, Forge, Kind, Person, Place, PullRequest, SIGNING_SECRET, State};
use crate::chats::PRIVATE_KEY;

/// While it lasts, this befalls every request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Outage,
    RateLimit,
}

pub struct Fake {
    store: Arc<Mutex<Store>>,
    checkout: Checkout,
}

impl Fake {
    pub fn start(kind: Kind) -> Arc<Self> {
        let forge = TcpListener::bind("127.0.0.1:0").unwrap();
        // GitHub keeps logs on another host.
        let logs = TcpListener::bind("127.0.0.2:0").unwrap();
        let url = |listener: &TcpListener| format!("http://{}", listener.local_addr().unwrap());
        let store = Store::new(kind, url(&forge), url(&logs));
        let checkout = Checkout::fill(store.folder.to_str().unwrap());
        let store = Arc::new(Mutex::new(store));

        let shared = store.clone();
        let routes =
            Router::new().fallback(move |request: Request| answer(shared.clone(), request));
        serve(forge, routes);
        let shared = store.clone();
        let routes = Router::new().fallback(move |request: Request| log(shared.clone(), request));
        serve(logs, routes);
        Arc::new(Self { store, checkout })
    }

    /// Returns the bare repository.
    pub fn folder(&self) -> PathBuf {
        self.store.lock().folder.clone()
    }

    pub fn set_trouble(&self, trouble: Option<Trouble>) {
        self.store.lock().trouble = trouble;
    }

    /// Returns how many requests have met with trouble.
    pub fn troubled_requests(&self) -> usize {
        self.store.lock().troubled_requests
    }

    /// The next change through the API is made, and its caller never hears of it.
    pub fn lose_next_answer(&self) {
        self.store.lock().loses_next_answer = true;
    }
}

/// Serves on a thread of its own, so that it answers while a test blocks.
fn serve(listener: TcpListener, routes: Router) {
    listener.set_nonblocking(true).unwrap();
    std::thread::spawn(|| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().build().unwrap().block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
            axum::serve(listener, routes).await
        })
    });
}

async fn answer(store: Arc<Mutex<Store>>, request: Request) -> Response {
    let call = Call::read(request).await;
    let refusal = trouble(&mut store.lock(), &call);
    if let Some(refusal) = refusal {
        return refusal;
    }
    if !call.is_for_api() {
        let admitted = git_server::admit(&store.lock(), &call);
        return match admitted {
            Ok(folder) => git_server::answer(&folder, call).await,
            Err(status) => git_server::refuse(status),
        };
    }
    let (response, is_lost) = answer_api(&mut store.lock(), &call);
    if is_lost {
        std::future::pending::<()>().await;
    }
    response
}

/// Returns the answer, and whether it gets lost.
fn answer_api(store: &mut Store, call: &Call) -> (Response, bool) {
    let response = match (store.kind, &call.parts()[..]) {
        (Kind::Github | Kind::GithubApp, ["api", "v3", path @ ..]) => {
            github::answer(store, call, path)
        }
        (Kind::Gitlab, ["api", "v4", path @ ..]) => gitlab::answer(store, call, path),
        _ => store.unknown_route(call),
    };
    let is_sign_in = call.url.path().ends_with("/access_tokens");
    let is_change = call.method != Method::GET && response.status().is_success() && !is_sign_in;
    let is_lost = is_change && std::mem::take(&mut store.loses_next_answer);
    (response, is_lost)
}

fn trouble(store: &mut Store, call: &Call) -> Option<Response> {
    let trouble = store.trouble?;
    store.troubled_requests += 1;
    let is_github = matches!(store.kind, Kind::Github | Kind::GithubApp);
    Some(match trouble {
        Trouble::Outage => refuse(503, "Service Unavailable"),
        Trouble::RateLimit if is_github && call.is_for_api() => github::rate_limit(),
        Trouble::RateLimit => {
            let mut response = refuse(429, "Retry later");
            response.headers_mut().insert("retry-after", 1.into());
            response
        }
    })
}

async fn log(store: Arc<Mutex<Store>>, request: Request) -> Response {
    let call = Call::read(request).await;
    github::stored_log(&mut store.lock(), &call)
}

#[async_trait]
impl Forge for Fake {
    fn kind(&self) -> Kind {
        self.store.lock().kind
    }

    fn url(&self) -> String {
        format!("{}/acme/web.git", self.store.lock().url)
    }

    fn secret(&self) -> Value {
        if self.kind() == Kind::GithubApp {
            return json!({
                "appId": github_app::APP_ID.to_string(),
                "privateKey": *PRIVATE_KEY,
                "signingSecret": SIGNING_SECRET,
            });
        }
        json!({"token": self.credentials()[0], "signingSecret": SIGNING_SECRET})
    }

    fn credentials(&self) -> Vec<String> {
        let store = self.store.lock();
        let mut credentials = Vec::from_iter(store.tokens.keys().cloned());
        if store.kind == Kind::GithubApp {
            credentials.extend(PRIVATE_KEY.lines().nth(10).map(String::from));
        }
        credentials
    }

    fn checkout(&self) -> &Checkout {
        &self.checkout
    }

    async fn pull_requests(&self) -> Vec<PullRequest> {
        let store = self.store.lock();
        let pulls = store.pulls.iter().map(|pull| PullRequest {
            number: pull.number,
            branch: pull.branch.clone(),
            body: pull.body.clone(),
            state: pull.state,
        });
        pulls.collect()
    }

    async fn end_check(&self, commit: &str, passed: bool, log: &str) {
        let mut store = self.store.lock();
        // A real log is long, and what matters is at its end.
        let log = format!("{}{log}\n", "Compiling one more crate\n".repeat(1000));
        let check = Check {
            id: store.checks.len() + 1,
            commit: commit.into(),
            passed,
            log,
        };
        store.checks.push(check);
    }

    async fn comment(&self, by: Person, number: usize, body: &str) {
        let mut store = self.store.lock();
        store.add_note(number, by, NoteKind::Comment, body);
    }

    async fn request_changes(&self, by: Person, number: usize, place: Place, body: &str) {
        let mut store = self.store.lock();
        let Note { id: review, .. } = store.add_note(number, by, NoteKind::ChangesRequested, "");
        store.add_note(number, by, NoteKind::OnLine { review, place }, body);
    }

    async fn approve(&self, number: usize) {
        let mut store = self.store.lock();
        store.add_note(number, Person::Writer, NoteKind::Approved, "");
    }

    async fn merge(&self, number: usize) {
        let merged = self.store.lock().merge(number, Person::Writer, None, true);
        merged.unwrap();
    }

    async fn close(&self, number: usize) {
        self.store.lock().end(number, State::Closed);
    }

    async fn revoke_token(&self) {
        self.store.lock().is_revoked = true;
    }

    async fn open_issue(&self, title: &str, body: &str) -> usize {
        self.store.lock().open_issue(title, body)
    }

    async fn set_label(&self, by: Person, number: usize, label: &str) {
        self.store.lock().set_label(by, number, label);
    }

    async fn issue_comments(&self, number: usize) -> Vec<String> {
        self.store.lock().issue(number).unwrap().comments.clone()
    }

    fn complaints(&self) -> Vec<String> {
        self.store.lock().complaints.clone()
    }
}
