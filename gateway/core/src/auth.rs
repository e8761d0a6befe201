//! Asks the API server who is calling and what they may do, and caches the answers briefly.

use std::{sync::Arc, time::Duration};

use cadre_rules::sign_in::{PERSON_EXTRA, PERSON_USER};
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, Client, api::PostParams, config::AuthInfo};
use moka::future::Cache;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

pub use crate::{acting::Person, loans::Loan};
use crate::{
    cluster::Credential,
    error::{ErrorKind, ServiceError, ServiceResult},
    loans::Loans,
    refusals::{MAX_CONCURRENT_REVIEWS, RefusalLimit},
};

/// A revoked token or right may go on working for this long.
const CACHE_TTL: Duration = Duration::from_secs(10);
const PROVEN_TTL: Duration = Duration::from_secs(24 * 3600);
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) type Fingerprint = [u8; 32];

/// A user is someone whose rights the API server decides.
pub struct User {
    /// This is who the API server takes them for.
    info: UserInfo,
    fingerprint: Fingerprint,
    proof: Proof,
}

/// A user's writes to resources carry this, so that RBAC and admission judge them.
enum Proof {
    Token(Credential),
    /// The gateway vouches for the person, and has checked that it may act as all these groups.
    Impersonation(Person),
}

impl User {
    pub(crate) fn impersonating(person: Person) -> Self {
        // The API server adds this group to whoever is impersonated.
        let everyone = "system:authenticated".to_owned();
        let groups = person.groups.iter().cloned().chain([everyone]).collect();
        let info = UserInfo {
            username: Some(PERSON_USER.into()),
            groups: Some(groups),
            extra: Some([(PERSON_EXTRA.into(), vec![person.name.clone()])].into()),
            uid: None,
        };
        // No token has a line break, so none shares the grants that are cached for this.
        let fingerprint = Sha256::digest(format!("\n{}", json!(person))).into();
        Self {
            info,
            fingerprint,
            proof: Proof::Impersonation(person),
        }
    }

    pub fn name(&self) -> &str {
        match &self.proof {
            Proof::Token(_) => self.info.username.as_deref().unwrap_or_default(),
            Proof::Impersonation(person) => &person.name,
        }
    }

    /// Returns what [`Core::act_as`](crate::Core::act_as) needs to act for them later.
    pub fn person(&self) -> Person {
        match &self.proof {
            Proof::Token(_) => Person {
                name: self.name().into(),
                groups: self.info.groups.clone().unwrap_or_default(),
            },
            Proof::Impersonation(person) => person.clone(),
        }
    }

    /// Returns how a client signs in as this user. `gateway` is how the gateway signs in itself.
    pub(crate) fn auth_info(&self, gateway: &AuthInfo) -> AuthInfo {
        match &self.proof {
            Proof::Token(token) => AuthInfo {
                token: Some(String::from_utf8_lossy(&token.0).as_ref().into()),
                ..AuthInfo::default()
            },
            Proof::Impersonation(person) => AuthInfo {
                impersonate: Some(PERSON_USER.into()),
                impersonate_uid: None,
                impersonate_groups: Some(person.groups.clone()),
                impersonate_user_extra: Some(
                    [(PERSON_EXTRA.into(), vec![person.name.clone()])].into(),
                ),
                ..gateway.clone()
            },
        }
    }
}

/// This is a right in RBAC's terms: a verb, and one of Cadre's resources.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Right(pub &'static str, pub &'static str);

impl Right {
    pub const CHAT: Self = Self("create", "agents/chat");
    pub const WORKSPACE: Self = Self("create", "agents/workspace");
}

/// A grant says that a token has a right in a namespace, over one agent or over all.
#[derive(PartialEq, Eq, Hash)]
struct Grant {
    token: Fingerprint,
    right: Right,
    namespace: String,
    agent: Option<String>,
}

pub struct Authenticator {
    client: Client,
    /// The key is a token and an audience. The value is `None` for a token that was refused.
    users: Cache<(Fingerprint, Option<&'static str>), Option<Arc<User>>>,
    /// These tokens have passed lately. No flood of others keeps them from being reviewed again.
    proven: Cache<Fingerprint, ()>,
    /// Thousands of agents may dial again at once, and their reviews take turns here.
    proven_reviews: Semaphore,
    /// The first index is whether a token is a JWT, and the second is whether it should be an
    /// agent's. So a flood of one kind spares the others.
    unproven: [[RefusalLimit; 2]; 2],
    /// Only grants are kept, and no refusals, so that a new grant works at once.
    grants: Cache<Grant, ()>,
    loans: Loans,
}

async fn await_review<T>(review: impl Future<Output = kube::Result<T>>) -> ServiceResult<T> {
    let cause = match tokio::time::timeout(REVIEW_TIMEOUT, review).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(error)) => error.to_string(),
        Err(elapsed) => elapsed.to_string(),
    };
    tracing::error!(cause, "the API server did not answer a review");
    Err(ServiceError::unavailable(
        "ApiServerUnavailable",
        "the API server cannot check the token now; try again",
    ))
}

impl Authenticator {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            users: Cache::builder()
                .max_capacity(50_000)
                .time_to_live(CACHE_TTL)
                .build(),
            proven: Cache::builder()
                .max_capacity(50_000)
                .time_to_live(PROVEN_TTL)
                .build(),
            proven_reviews: Semaphore::new(MAX_CONCURRENT_REVIEWS),
            unproven: Default::default(),
            loans: Loans::default(),
            grants: Cache::builder()
                .max_capacity(50_000)
                .time_to_live(CACHE_TTL)
                .build(),
        }
    }

    /// Makes a token that [`Self::user`] takes for this user. It must not leave the process.
    pub fn lend(&self, user: Arc<User>) -> Loan<'_> {
        self.loans.lend(user)
    }

    /// With no `audience`, the token must be one that the API server itself would take, or a loan.
    pub async fn user(
        &self,
        token: &str,
        audience: Option<&'static str>,
    ) -> ServiceResult<Arc<User>> {
        let fingerprint: Fingerprint = Sha256::digest(token).into();
        if audience.is_none()
            && let Some(user) = self.loans.user(&fingerprint)
        {
            return Ok(user);
        }
        let review = async {
            let is_jwt = token.starts_with("eyJ") && token.split('.').count() == 3;
            let limit = &self.unproven[usize::from(is_jwt)][usize::from(audience.is_some())];
            let _permit = if self.proven.contains_key(&fingerprint) {
                let turn = self.proven_reviews.acquire().await;
                turn.map_err(|_| ServiceError::draining())?
            } else {
                limit.admit().await?
            };
            let spec = TokenReviewSpec {
                token: Some(token.into()),
                audiences: audience.map(|name| vec![name.into()]),
            };
            let api = Api::all(self.client.clone());
            let review = TokenReview {
                spec,
                ..Default::default()
            };
            let status = await_review(api.create(&PostParams::default(), &review))
                .await?
                .status
                .unwrap_or_default();
            let has_audience = audience
                .is_none_or(|name| status.audiences.iter().flatten().any(|other| other == name));
            let Some(info) = status
                .user
                .filter(|_| status.authenticated == Some(true) && has_audience)
            else {
                self.proven.invalidate(&fingerprint).await;
                limit.note_refusal();
                return Ok(None);
            };
            self.proven.insert(fingerprint, ()).await;
            Ok(Some(Arc::new(User {
                info,
                fingerprint,
                proof: Proof::Token(Credential(token.into())),
            })))
        };
        let user = self
            .users
            .try_get_with((fingerprint, audience), review)
            .await
            .map_err(Arc::<ServiceError>::unwrap_or_clone)?;
        user.ok_or_else(|| match audience {
            Some(_) => ServiceError::unauthenticated("this route takes an agent's projected token"),
            None => ServiceError::unauthenticated(
                "the token is neither a Kubernetes token nor an api Channel's of this company",
            ),
        })
    }

    /// With no `agent`, the right must hold for all in the namespace.
    pub async fn require(
        &self,
        user: &User,
        right: Right,
        namespace: &str,
        agent: Option<&str>,
    ) -> ServiceResult<()> {
        let review = async {
            let Right(verb, whole) = right;
            let (resource, subresource) = match whole.split_once('/') {
                Some((kind, part)) => (kind, Some(part)),
                None => (whole, None),
            };
            let UserInfo {
                username,
                uid,
                groups,
                extra,
            } = user.info.clone();
            let resource_attributes = Some(ResourceAttributes {
                group: Some("cadre.dev".into()),
                resource: Some(resource.into()),
                subresource: subresource.map(Into::into),
                verb: Some(verb.into()),
                namespace: Some(namespace.into()),
                name: agent.map(Into::into),
                ..Default::default()
            });
            let spec = SubjectAccessReviewSpec {
                user: username,
                uid,
                groups,
                extra,
                resource_attributes,
                ..Default::default()
            };
            let api = Api::all(self.client.clone());
            let review = SubjectAccessReview {
                spec,
                ..Default::default()
            };
            if await_review(api.create(&PostParams::default(), &review))
                .await?
                .status
                .is_some_and(|status| status.allowed)
            {
                return Ok(());
            }
            let message = format!(
                "{} may not {verb} {whole} {}, API group cadre.dev",
                user.name(),
                if namespace.is_empty() {
                    "in the cluster; grant that in a ClusterRole".into()
                } else {
                    format!("in namespace {namespace}; grant that in a Role")
                }
            );
            Err(ServiceError::new(
                ErrorKind::Forbidden,
                "Forbidden",
                message,
            ))
        };
        let key = Grant {
            token: user.fingerprint,
            right,
            namespace: namespace.to_owned(),
            agent: agent.map(str::to_owned),
        };
        self.grants
            .try_get_with(key, review)
            .await
            .map_err(Arc::unwrap_or_clone)
    }
}

#[tokio::test]
async fn known_tokens_that_all_come_back_at_once_take_turns_at_the_api_server() {
    use axum::http::{Request, Response};
    use kube::client::Body;
    use parking_lot::Mutex;

    // These are the reviews under way, and the most that there have been.
    let counts = Arc::new(Mutex::new((0, 0)));
    let shared = counts.clone();
    let api_server = tower::service_fn(move |_: Request<Body>| {
        let counts = shared.clone();
        async move {
            counts.lock().0 += 1;
            tokio::time::sleep(Duration::from_millis(20)).await;
            let (now, most) = &mut *counts.lock();
            *most = usize::max(*most, *now);
            *now -= 1;
            let review = json!({"status": {"authenticated": true, "user": {"username": "main"}}});
            let body = Body::from(review.to_string().into_bytes());
            Ok::<_, std::io::Error>(Response::new(body))
        }
    });
    let authenticator = Authenticator::new(Client::new(api_server, "default"));
    let tokens = Vec::from_iter((0..50).map(|number| format!("token-{number}")));
    for token in &tokens {
        let fingerprint = Sha256::digest(token).into();
        authenticator.proven.insert(fingerprint, ()).await;
    }

    let reviews = tokens.iter().map(|token| authenticator.user(token, None));
    let users = futures::future::join_all(reviews).await;

    assert!(users.iter().all(Result::is_ok));
    assert!((2..=MAX_CONCURRENT_REVIEWS).contains(&counts.lock().1));
}
