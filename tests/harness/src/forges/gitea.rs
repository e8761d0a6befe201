//! One real Gitea serves all tests, with a repository and a token for each.

use std::{
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::{process::Command, sync::OnceCell};

use super::{CHECK, Checkout, Forge, Kind, Person, Place, PullRequest, SIGNING_SECRET, State};
use crate::{PATIENCE, Process, free_port, http, instance::PATH, programs, scratch, until};

const SCRIPT: &str = include_str!("../../../programs/gitea.sh");
const NOBODY: u32 = 65534;
const PASSWORD: &str = "a-password-for-tests";

struct Server {
    address: String,
    /// This belongs to the admin, who can act as anyone.
    token: String,
    _process: Process,
}

impl Server {
    /// All tests of one process name the same `host`.
    async fn shared(host: Ipv4Addr) -> &'static Self {
        static SHARED: OnceCell<Server> = OnceCell::const_new();
        SHARED.get_or_init(|| Self::start(host)).await
    }

    async fn start(host: Ipv4Addr) -> Self {
        let programs = programs::gitea().await.parent().unwrap();
        let port = free_port();
        let mut command = Command::new("/bin/sh");
        command
            .args([
                "-c",
                SCRIPT,
                "gitea.sh",
                &host.to_string(),
                &port.to_string(),
            ])
            .current_dir("/")
            .env_clear()
            .env("PATH", format!("{}:{PATH}", programs.display()));
        // Gitea will not run as root.
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        let mut process = Process::spawn(&mut command, scratch("gitea").join("log"));
        process.await_line("token: ");
        let address = format!("{host}:{port}");
        let is_healthy = async || {
            let request = http().get(format!("http://{address}/api/healthz"));
            let answer = request.send().await;
            answer.is_ok_and(|answer| answer.status() == 200)
        };
        until("whether Gitea is healthy", true, is_healthy).await;

        let printed = process.printed();
        let mut lines = printed.lines();
        let token = lines.find_map(|line| line.strip_prefix("token: "));
        let server = Self {
            address,
            token: token.unwrap().into(),
            _process: process,
        };
        for person in [Person::Bot, Person::Writer, Person::Stranger] {
            let user = json!({
                "username": person.name(),
                "email": format!("{}@example.com", person.name()),
                "password": PASSWORD,
                "must_change_password": false,
            });
            send(server.as_admin(Method::POST, "admin/users").json(&user)).await;
        }
        let organization = json!({"username": "acme"});
        send(server.as_admin(Method::POST, "orgs").json(&organization)).await;
        server
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        http().request(method, format!("http://{}/api/v1/{path}", self.address))
    }

    fn as_admin(&self, method: Method, path: &str) -> RequestBuilder {
        self.request(method, path).bearer_auth(&self.token)
    }

    /// Only a password may create or delete a token.
    fn as_bot(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.request(method, path);
        request.basic_auth(Person::Bot.name(), Some(PASSWORD))
    }
}

/// Sends a request that must succeed. An empty answer is null.
async fn send(request: RequestBuilder) -> Value {
    let answer = request.send().await.unwrap();
    let status = answer.status();
    let body = answer.text().await.unwrap();
    assert!(status.is_success(), "Gitea answered {status}: {body}");
    serde_json::from_str(&body).unwrap_or_default()
}

pub struct Gitea {
    server: &'static Server,
    /// The repository and the bot's token for it both have this name.
    name: String,
    token: String,
    checkout: Checkout,
}

impl Gitea {
    /// The server listens at `host`, which is an address of this machine.
    pub async fn create_repository(host: Ipv4Addr) -> Self {
        let server = Server::shared(host).await;
        let name = format!("web-{:08x}", rand::random::<u32>());
        let repository = json!({"name": name, "private": true, "default_branch": "main"});
        let create = server.as_admin(Method::POST, "orgs/acme/repos");
        send(create.json(&repository)).await;
        for (person, permission) in [
            (Person::Bot, "write"),
            (Person::Writer, "write"),
            (Person::Stranger, "read"),
        ] {
            let path = format!("repos/acme/{name}/collaborators/{}", person.name());
            let admit = server.as_admin(Method::PUT, &path);
            send(admit.json(&json!({"permission": permission}))).await;
        }

        let scopes = ["write:repository", "write:issue", "read:user"];
        let create = server.as_bot(Method::POST, "users/bot/tokens");
        let token = send(create.json(&json!({"name": name, "scopes": scopes}))).await;
        let remote = format!(
            "http://owner:{}@{}/acme/{name}.git",
            server.token, server.address
        );
        let gitea = Self {
            server,
            name,
            token: token["sha1"].as_str().unwrap().into(),
            checkout: Checkout::fill(&remote),
        };
        // Gitea takes note of a push a moment later, and has no pull requests until it has.
        let is_empty = async || {
            let path = format!("repos/acme/{}", gitea.name);
            send(server.as_admin(Method::GET, &path)).await["empty"] == true
        };
        until("whether the repository is empty", false, is_empty).await;
        gitea
    }

    /// Has Gitea send its events about issues to this address.
    pub async fn add_webhook(&self, url: &str, secret: &str) {
        let config = json!({"url": url, "content_type": "json", "secret": secret});
        let hook = json!({"type": "gitea", "active": true, "events": ["issues"], "config": config});
        let path = format!("repos/acme/{}/hooks", self.name);
        send(self.server.as_admin(Method::POST, &path).json(&hook)).await;
    }

    fn request(&self, by: Person, method: Method, path: &str) -> RequestBuilder {
        let path = format!("repos/acme/{}/{path}", self.name);
        let request = self.server.as_admin(method, &path);
        request.header("sudo", by.name())
    }

    async fn post(&self, by: Person, path: &str, body: Value) {
        send(self.request(by, Method::POST, path).json(&body)).await;
    }
}

#[async_trait]
impl Forge for Gitea {
    fn kind(&self) -> Kind {
        Kind::Gitea
    }

    fn url(&self) -> String {
        format!("http://{}/acme/{}.git", self.server.address, self.name)
    }

    fn secret(&self) -> Value {
        json!({"token": self.token, "signingSecret": SIGNING_SECRET})
    }

    fn credentials(&self) -> Vec<String> {
        vec![self.token.clone()]
    }

    fn checkout(&self) -> &Checkout {
        &self.checkout
    }

    async fn pull_requests(&self) -> Vec<PullRequest> {
        let path = "pulls?state=all&sort=oldest&limit=50";
        let listed = send(self.request(Person::Writer, Method::GET, path)).await;
        let read = |pull: &Value| PullRequest {
            number: pull["number"].as_u64().unwrap() as usize,
            branch: pull["head"]["label"].as_str().unwrap().into(),
            body: pull["body"].as_str().unwrap_or_default().into(),
            state: match (pull["merged"] == true, pull["state"] == "open") {
                (true, _) => State::Merged,
                (false, true) => State::Open,
                (false, false) => State::Closed,
            },
        };
        listed.as_array().unwrap().iter().map(read).collect()
    }

    async fn end_check(&self, commit: &str, passed: bool, log: &str) {
        let state = if passed { "success" } else { "failure" };
        let status = json!({"context": CHECK, "state": state, "description": log});
        let path = format!("statuses/{commit}");
        self.post(Person::Writer, &path, status).await;
    }

    async fn comment(&self, by: Person, number: usize, body: &str) {
        let path = format!("issues/{number}/comments");
        self.post(by, &path, json!({"body": body})).await;
    }

    async fn request_changes(&self, by: Person, number: usize, place: Place, body: &str) {
        let review = json!({
            "event": "REQUEST_CHANGES",
            "body": "See my remark.",
            "comments": [{"path": place.path, "new_position": place.line, "body": body}],
        });
        let path = format!("pulls/{number}/reviews");
        self.post(by, &path, review).await;
    }

    async fn approve(&self, number: usize) {
        let path = format!("pulls/{number}/reviews");
        let review = json!({"event": "APPROVED"});
        self.post(Person::Writer, &path, review).await;
    }

    async fn merge(&self, number: usize) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let path = format!("pulls/{number}/merge");
            let request = self.request(Person::Writer, Method::POST, &path);
            let answer = request.json(&json!({"Do": "squash"})).send().await;
            let status = answer.unwrap().status();
            if status.is_success() {
                return;
            }
            // Gitea answers 405 while it is still looking for conflicts.
            let may_pass = status == 405 && Instant::now() < deadline;
            assert!(may_pass, "Gitea answered {status} to a merge");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn close(&self, number: usize) {
        let request = self.request(Person::Writer, Method::PATCH, &format!("pulls/{number}"));
        send(request.json(&json!({"state": "closed"}))).await;
    }

    async fn revoke_token(&self) {
        let path = format!("users/bot/tokens/{}", self.name);
        send(self.server.as_bot(Method::DELETE, &path)).await;
    }

    async fn open_issue(&self, title: &str, body: &str) -> usize {
        let request = self.request(Person::Stranger, Method::POST, "issues");
        let issue = send(request.json(&json!({"title": title, "body": body}))).await;
        issue["number"].as_u64().unwrap() as usize
    }

    async fn set_label(&self, by: Person, number: usize, label: &str) {
        let labels = send(self.request(by, Method::GET, "labels")).await;
        if !labels
            .as_array()
            .unwrap()
            .iter()
            .any(|known| known["name"] == label)
        {
            self.post(by, "labels", json!({"name": label, "color": "#00aabb"}))
                .await;
        }
        let path = format!("issues/{number}/labels");
        send(self.request(by, Method::DELETE, &path)).await;
        self.post(by, &path, json!({"labels": [label]})).await;
    }

    async fn issue_comments(&self, number: usize) -> Vec<String> {
        let path = format!("issues/{number}/comments");
        let comments = send(self.request(Person::Writer, Method::GET, &path)).await;
        let comments = comments.as_array().unwrap().iter();
        comments
            .map(|comment| comment["body"].as_str().unwrap().into())
            .collect()
    }
}
