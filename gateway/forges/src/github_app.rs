//! Trades a GitHub App's key for tokens that cover one repository and one purpose.

use cadre_egress::Egress;
use cadre_rules::repositories::Location;
use chrono::{DateTime, TimeDelta, Utc};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use moka::future::Cache;
use reqwest::{Method, RequestBuilder};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{ForgeError, body, credential::Purpose};

const RENEWAL_MARGIN: TimeDelta = TimeDelta::minutes(5);

pub(crate) struct GithubApp {
    id: String,
    /// This is `None` if the Secret's key is not an RSA key in PEM.
    key: Option<EncodingKey>,
    location: Location,
    egress: Egress,
    tokens: Cache<Purpose, Token>,
}

#[derive(Deserialize)]
struct Installation {
    id: i64,
}

#[derive(Clone, Deserialize)]
struct Token {
    token: String,
    expires_at: DateTime<Utc>,
}

/// None of these has `workflows`, so GitHub itself refuses a push that edits a workflow.
fn permissions(purpose: Purpose) -> Value {
    match purpose {
        Purpose::Fetch => json!({"contents": "read"}),
        Purpose::Push => json!({"contents": "write"}),
        // In a private repository, opening a pull request also takes the right to read its branches.
        Purpose::PullRequests => json!({
            "pull_requests": "write",
            "issues": "write",
            "contents": "read",
            "checks": "read",
            "statuses": "read",
            "actions": "read",
        }),
    }
}

impl GithubApp {
    pub(crate) fn new(location: &Location, id: &str, private_key: &str, egress: &Egress) -> Self {
        Self {
            id: id.into(),
            key: EncodingKey::from_rsa_pem(private_key.as_bytes()).ok(),
            location: location.clone(),
            egress: egress.clone(),
            tokens: Cache::builder().build(),
        }
    }

    pub(crate) async fn token(&self, purpose: Purpose) -> Result<String, ForgeError> {
        if let Some(cached) = self.tokens.get(&purpose).await {
            if Utc::now() + RENEWAL_MARGIN < cached.expires_at {
                return Ok(cached.token);
            }
            self.tokens.invalidate(&purpose).await;
        }
        // Callers that come at the same time share one request.
        let making = self.make_token(purpose);
        match self.tokens.try_get_with(purpose, making).await {
            Ok(made) => Ok(made.token),
            Err(error) => Err(ForgeError::clone(&error)),
        }
    }

    pub(crate) fn forget_tokens(&self) {
        self.tokens.invalidate_all();
    }

    async fn make_token(&self, purpose: Purpose) -> Result<Token, ForgeError> {
        let Location { api_url, path, .. } = &self.location;
        let jwt = self.sign()?;

        // This is asked each time, because an App that is installed again gets another id.
        let url = format!("{api_url}/repos/{path}/installation");
        let installation: Installation = call(self.egress.request(Method::GET, url), &jwt).await?;

        let id = installation.id;
        let url = format!("{api_url}/app/installations/{id}/access_tokens");
        let name = path.rsplit('/').next().unwrap_or_default();
        let wanted = json!({"repositories": [name], "permissions": permissions(purpose)});
        let request = self.egress.request(Method::POST, url).json(&wanted);
        call(request, &jwt).await.map_err(|error| match error {
            ForgeError::Refused(words) => ForgeError::Refused(format!(
                "{words}; grant the App the permissions {}",
                permissions(purpose)
            )),
            other => other,
        })
    }

    fn sign(&self) -> Result<String, ForgeError> {
        let key = self.key.as_ref().ok_or(ForgeError::AuthFailed)?;
        // GitHub allows ten minutes. These times pass if the clocks differ by one.
        let now = Utc::now().timestamp();
        let claims = json!({"iss": self.id, "iat": now - 60, "exp": now + 480});
        let header = Header::new(Algorithm::RS256);
        jsonwebtoken::encode(&header, &claims, key).map_err(|_| ForgeError::AuthFailed)
    }
}

async fn call<T: DeserializeOwned>(request: RequestBuilder, jwt: &str) -> Result<T, ForgeError> {
    let request = request.bearer_auth(jwt).timeout(body::TIMEOUT);
    let response = request.send().await?;
    let response = body::successful(response, jwt).await?;
    body::parse(&body::whole(response).await?)
}
