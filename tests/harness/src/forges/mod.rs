//! The people's side of a forge. Gitea is the real server, and GitHub and GitLab are fakes.

mod checkout;
mod fake;
mod gitea;

use std::{net::Ipv4Addr, sync::Arc};

use async_trait::async_trait;
use aws_lc_rs::hmac;
use serde_json::Value;

pub use checkout::{Checkout, INSTRUCTIONS, git};
pub use fake::{Fake, Trouble};
pub use gitea::Gitea;

/// Every repository's Secret has this under `signingSecret`.
pub const SIGNING_SECRET: &str = "the-forge-signs-with-this";
/// This is the name of the one check that the forges' CI runs.
pub const CHECK: &str = "unit-tests";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Gitea,
    Github,
    GithubApp,
    Gitlab,
    /// This is a git server with no API.
    Git,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Person {
    /// Cadre's token belongs to this account.
    Bot,
    Writer,
    /// This person can read and comment, and no more.
    Stranger,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Open,
    Merged,
    Closed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PullRequest {
    pub number: usize,
    pub branch: String,
    pub body: String,
    pub state: State,
}

/// A review asks for a change at this place.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub path: &'static str,
    pub line: u32,
}

/// This is one private repository on a forge, whose `main` has a README and an AGENTS.md.
#[async_trait]
pub trait Forge: Send + Sync {
    fn kind(&self) -> Kind;

    fn url(&self) -> String;

    /// Returns the data of the Secret that admits Cadre.
    fn secret(&self) -> Value;

    /// Returns every credential that Cadre has been given, none of which may leak.
    fn credentials(&self) -> Vec<String>;

    /// Returns a maintainer's own clone.
    fn checkout(&self) -> &Checkout;

    /// Returns all pull requests, oldest first.
    async fn pull_requests(&self) -> Vec<PullRequest>;

    /// Gitea keeps no log for an outside check, so there the log is the check's description.
    async fn end_check(&self, commit: &str, passed: bool, log: &str);

    async fn comment(&self, by: Person, number: usize, body: &str);

    async fn request_changes(&self, by: Person, number: usize, place: Place, body: &str);

    /// The writer approves.
    async fn approve(&self, number: usize);

    /// The writer squashes and merges.
    async fn merge(&self, number: usize);

    async fn close(&self, number: usize);

    async fn revoke_token(&self);

    /// The stranger opens an issue. Returns its number.
    async fn open_issue(&self, title: &str, body: &str) -> usize;

    /// Sets a label, also if the issue has it already. On Gitea, only a writer can.
    async fn set_label(&self, by: Person, number: usize, label: &str);

    async fn issue_comments(&self, number: usize) -> Vec<String>;

    /// Returns what Cadre did that the forge's documentation does not allow. Only fakes can tell.
    fn complaints(&self) -> Vec<String> {
        Vec::new()
    }

    /// Returns the start of a Repository's spec, with the Secret `forge`.
    fn spec(&self) -> Value {
        let forge = match self.kind() {
            Kind::Gitea => "gitea",
            Kind::Github | Kind::GithubApp => "github",
            Kind::Gitlab => "gitlab",
            Kind::Git => "git",
        };
        serde_json::json!({"url": self.url(), "forge": forge, "secretRef": {"name": "forge"}})
    }

    /// Returns the header with which the forge would vouch for a webhook.
    fn sign(&self, secret: &str, body: &str) -> (&'static str, String) {
        if self.kind() == Kind::Gitlab {
            return ("x-gitlab-token", secret.into());
        }
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let signature = hex::encode(hmac::sign(&key, body.as_bytes()));
        ("x-hub-signature-256", format!("sha256={signature}"))
    }
}

impl Kind {
    /// Creates a repository that no other test uses.
    pub async fn start(self) -> Arc<dyn Forge> {
        match self {
            Self::Gitea => Arc::new(Gitea::create_repository(Ipv4Addr::LOCALHOST).await),
            _ => Fake::start(self),
        }
    }
}

impl Person {
    fn name(self) -> &'static str {
        match self {
            Self::Bot => "bot",
            Self::Writer => "writer",
            Self::Stranger => "stranger",
        }
    }

    fn id(self) -> usize {
        self as usize + 1
    }
}
