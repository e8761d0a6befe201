//! A Repository's credential, and the token that it gives for each kind of call.

use cadre_crds::ForgeKind;
use cadre_egress::Egress;
use cadre_rules::repositories::Location;

use crate::{ForgeError, github_app::GithubApp};

/// This has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq)]
pub enum ForgeCredential {
    None,
    Token(String),
    App { id: String, private_key: String },
}

/// A GitHub App has a token for each of these. A plain token serves for all three.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    Fetch,
    /// A merge writes to a branch, so it counts as a push.
    Push,
    PullRequests,
}

pub(crate) enum Tokens {
    None,
    Fixed(String),
    App(Box<GithubApp>),
    /// The credential is an App's, and the server is not GitHub.
    MisplacedApp,
}

impl Tokens {
    pub(crate) fn new(location: &Location, credential: ForgeCredential, egress: &Egress) -> Self {
        match credential {
            ForgeCredential::None => Self::None,
            // A Secret that was made from a file usually ends in a newline.
            ForgeCredential::Token(token) => Self::Fixed(token.trim().into()),
            ForgeCredential::App { id, private_key } if location.forge == ForgeKind::Github => {
                let app = GithubApp::new(location, id.trim(), &private_key, egress);
                Self::App(Box::new(app))
            }
            ForgeCredential::App { .. } => Self::MisplacedApp,
        }
    }

    pub(crate) async fn get(&self, purpose: Purpose) -> Result<Option<String>, ForgeError> {
        match self {
            Self::None => Ok(None),
            Self::Fixed(token) => Ok(Some(token.clone())),
            Self::App(app) => app.token(purpose).await.map(Some),
            Self::MisplacedApp => Err(ForgeError::Refused(
                "only GitHub has Apps; put the key `token` in the Repository's Secret".into(),
            )),
        }
    }

    /// An App's tokens can be revoked before they expire, so a 401 has them made again.
    pub(crate) fn forget_if_refused(&self, response: &reqwest::Response) {
        if let Self::App(app) = self
            && response.status() == http::StatusCode::UNAUTHORIZED
        {
            app.forget_tokens();
        }
    }
}
