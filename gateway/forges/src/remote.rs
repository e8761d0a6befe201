//! One Repository's server, with its credential and its caches.

use std::sync::Arc;

use cadre_crds::ForgeKind;
use cadre_egress::Egress;
use cadre_rules::repositories::Location;
use http::header;
use reqwest::{Method, RequestBuilder};

use crate::{
    Forge, ForgeCredential, ForgeError, LabelledIssue,
    api::Api,
    body,
    credential::{Purpose, Tokens},
    gitea::Gitea,
    github::Github,
    gitlab::Gitlab,
    labels::Labellings,
    refs::{self, Handshake, Ref},
};

const BRANCH_PREFIX: &str = "refs/heads/";
const MAX_BRANCH_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GitAccess {
    Fetch,
    Push,
}

pub struct Remote {
    location: Location,
    egress: Egress,
    tokens: Arc<Tokens>,
    api: Arc<Api>,
    forge: Option<Box<dyn Forge>>,
    labellings: Labellings,
}

impl Remote {
    pub fn new(location: Location, credential: ForgeCredential, egress: Egress) -> Self {
        let tokens = Arc::new(Tokens::new(&location, credential, &egress));
        let api = Arc::new(Api::new(&location, tokens.clone(), egress.clone()));
        let forge: Option<Box<dyn Forge>> = match location.forge {
            ForgeKind::Gitea => Some(Box::new(Gitea::new(api.clone()))),
            ForgeKind::Github => Some(Box::new(Github::new(api.clone(), &location.path))),
            ForgeKind::Gitlab => Some(Box::new(Gitlab::new(api.clone()))),
            _ => None,
        };
        Self {
            location,
            egress,
            tokens,
            api,
            forge,
            labellings: Labellings::new(),
        }
    }

    /// Returns `None` for plain Git, which has no pull requests.
    pub fn forge(&self) -> Option<&dyn Forge> {
        self.forge.as_deref()
    }

    /// Returns the open issues on which someone with write access has set this label.
    pub async fn labelled_by_writers(&self, label: &str) -> Result<Vec<LabelledIssue>, ForgeError> {
        match self.forge() {
            Some(forge) => self.labellings.find(forge, label).await,
            None => Ok(Vec::new()),
        }
    }

    /// Comments on an issue, unless a comment has this text already.
    pub async fn tell_issue_once(&self, number: i64, text: &str) -> Result<(), ForgeError> {
        let Some(forge) = self.forge() else {
            return Ok(());
        };
        let comments = forge.issue_comments(number).await?;
        if comments.iter().any(|comment| comment.contains(text)) {
            return Ok(());
        }
        forge.comment_on_issue(number, text).await
    }

    /// Starts a request under the clone address, with the credential. It has no timeout, since a
    /// large pack takes long. `path_and_query` must not come from an agent.
    pub async fn git_request(
        &self,
        method: Method,
        path_and_query: &str,
        access: GitAccess,
    ) -> Result<RequestBuilder, ForgeError> {
        let purpose = match access {
            GitAccess::Fetch => Purpose::Fetch,
            GitAccess::Push => Purpose::Push,
        };
        let token = self.tokens.get(purpose).await?;
        let url = format!("{}/{path_and_query}", self.location.clone_url);
        let request = self.egress.request(method, url);
        let Some(token) = token else {
            return Ok(request);
        };
        let user = match self.location.forge {
            ForgeKind::Gitlab => "oauth2",
            _ => "x-access-token",
        };
        Ok(request.basic_auth(user, Some(token)))
    }

    /// Returns the branch that HEAD names, or `None` if there is none, as in an empty repository.
    pub async fn default_branch(&self) -> Result<Option<String>, ForgeError> {
        let head = self.find_ref("HEAD").await?;
        let target = head.and_then(|head| head.target).unwrap_or_default();
        let branch = target.strip_prefix(BRANCH_PREFIX);
        let branch = branch.filter(|branch| branch.len() <= MAX_BRANCH_BYTES);
        Ok(branch.map(String::from))
    }

    /// Returns the branch's last commit, or `None` if the branch does not exist.
    pub async fn branch_head(&self, branch: &str) -> Result<Option<String>, ForgeError> {
        if branch.len() > MAX_BRANCH_BYTES {
            return Err(ForgeError::Refused(format!(
                "a branch's name has at most {MAX_BRANCH_BYTES} bytes; use a shorter one"
            )));
        }
        let found = self.find_ref(&format!("{BRANCH_PREFIX}{branch}")).await?;
        Ok(found.map(|found| found.commit))
    }

    /// Proves that the credential can read by git and by any API, and returns the default branch.
    pub async fn check(&self) -> Result<Option<String>, ForgeError> {
        let default_branch = self.default_branch().await?;
        if self.forge.is_some() {
            self.api.check().await?;
        }
        Ok(default_branch)
    }

    async fn find_ref(&self, name: &str) -> Result<Option<Ref>, ForgeError> {
        let path = "info/refs?service=git-upload-pack";
        let request = self
            .git_request(Method::GET, path, GitAccess::Fetch)
            .await?;
        let question = match refs::read_handshake(&self.ask_git(request).await?, name)? {
            Handshake::Listed(found) => return Ok(found),
            Handshake::Ask(question) => question,
        };
        let request = self
            .git_request(Method::POST, "git-upload-pack", GitAccess::Fetch)
            .await?
            .header(
                header::CONTENT_TYPE,
                "application/x-git-upload-pack-request",
            )
            .header(header::ACCEPT, "application/x-git-upload-pack-result")
            .body(question);
        refs::read_listing(&self.ask_git(request).await?, name)
    }

    async fn ask_git(&self, request: RequestBuilder) -> Result<Vec<u8>, ForgeError> {
        let request = request.header("git-protocol", "version=2");
        let response = request.timeout(body::TIMEOUT).send().await?;
        self.tokens.forget_if_refused(&response);
        if let Some(error) = ForgeError::of_response(&response) {
            return Err(error);
        }
        body::whole(response).await
    }
}
