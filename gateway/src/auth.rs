//! Who is calling, and what they may do. The API server decides both; answers are kept briefly.

use std::{sync::Arc, time::Duration};

use axum::http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use cadre_crds::{Channel, ChannelType};
use cadre_rules::{
    CompanyView,
    secrets::TOKEN_KEY,
    trust::{Audience, Origin},
    workload,
};
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, Client, ResourceExt, api::PostParams};
use moka::future::Cache;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use crate::{Gateway, bus::AgentId, error::ApiError, refusals::RefusalLimit};

/// How long a revoked token or right may go on working.
const REMEMBERED: Duration = Duration::from_secs(10);
const PROVEN: Duration = Duration::from_secs(24 * 3600);
const REVIEW_TIME: Duration = Duration::from_secs(10);
const TOKEN_BYTES: usize = 16 << 10;

type Fingerprint = [u8; 32];

/// Someone whom the API server knows.
pub(crate) struct User {
    info: UserInfo,
    token: Fingerprint,
}

impl User {
    pub(crate) fn name(&self) -> &str {
        self.info.username.as_deref().unwrap_or_default()
    }
}

/// Someone on the chat routes whose token has been checked.
pub(crate) enum Caller {
    User(Arc<User>),
    /// They have this `api` Channel's token.
    Channel(Arc<Channel>),
    /// Anyone at all, in this `webchat` Channel's widget and under this id.
    Visitor(Arc<Channel>, String),
}

impl Caller {
    pub(crate) fn origin(&self) -> Origin {
        match self {
            Self::User(user) => Origin::User(user.name().into()),
            Self::Channel(channel) => Origin::Client(channel.name_any()),
            Self::Visitor(channel, id) => Origin::Peer {
                channel: channel.name_any(),
                id: id.clone(),
                is_direct: true,
            },
        }
    }

    /// Stands for the caller in the inbox.
    pub(crate) fn sender(&self) -> String {
        let audience = if matches!(self, Self::User(_)) {
            Audience::Owner
        } else {
            Audience::Stranger
        };
        self.origin().sender(audience)
    }
}

/// A right in RBAC's terms: a verb, and one of Cadre's resources.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Right(pub(crate) &'static str, pub(crate) &'static str);

impl Right {
    pub(crate) const CHAT: Self = Self("create", "agents/chat");
    pub(crate) const WORKSPACE: Self = Self("create", "agents/workspace");
}

/// An agent, as its pod's token or a run's key shows it.
pub(crate) struct RunIdentity {
    pub(crate) agent: AgentId,
    /// The one run that the credential is good for, if it is a run's key.
    pub(crate) run: Option<Uuid>,
}

const RUN_KEY: &str = "cadre-run.";

pub(crate) fn run_key(namespace: &str, run: Uuid, secret: Uuid) -> String {
    format!("{RUN_KEY}{namespace}.{}.{}", run.simple(), secret.simple())
}

pub(crate) fn has_run_key(headers: &HeaderMap) -> bool {
    bearer(headers).is_ok_and(|token| token.starts_with(RUN_KEY))
}

pub(crate) struct Authenticator {
    client: Client,
    /// By token and audience. `None` for a token that was refused.
    users: Cache<(Fingerprint, Option<&'static str>), Option<Arc<User>>>,
    /// The tokens that have passed lately. No flood of others keeps them from being reviewed again.
    proven: Cache<Fingerprint, ()>,
    /// By whether a token is a JWT, and whether it is to be an agent's, so that a flood of one kind spares the others.
    unproven: [[RefusalLimit; 2]; 2],
    /// By token, right, namespace and agent. Only grants are kept, so a new one works at once.
    grants: Cache<(Fingerprint, Right, String, Option<String>), ()>,
}

fn unauthenticated(message: &str) -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, "Unauthenticated", message)
}

/// Anthropic's and Google's SDKs send their key in a header of their own.
pub(crate) fn bearer(headers: &HeaderMap) -> Result<&str, ApiError> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let bearer = text(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let token = bearer
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token);
    let token = token
        .or_else(|| text("x-api-key"))
        .or_else(|| text("x-goog-api-key"))
        .map(str::trim);
    token
        .filter(|token| (1..=TOKEN_BYTES).contains(&token.len()))
        .ok_or_else(|| unauthenticated("send a token in the header `Authorization: Bearer TOKEN`"))
}

async fn reviewed<T>(review: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    let cause = match tokio::time::timeout(REVIEW_TIME, review).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(error)) => error.to_string(),
        Err(elapsed) => elapsed.to_string(),
    };
    tracing::error!(cause, "the API server did not answer a review");
    Err(ApiError::unavailable(
        "ApiServerUnavailable",
        "the API server cannot check the token now; try again",
    ))
}

impl Authenticator {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            users: Cache::builder()
                .max_capacity(50_000)
                .time_to_live(REMEMBERED)
                .build(),
            proven: Cache::builder()
                .max_capacity(50_000)
                .time_to_live(PROVEN)
                .build(),
            unproven: Default::default(),
            grants: Cache::builder()
                .max_capacity(50_000)
                .time_to_live(REMEMBERED)
                .build(),
        }
    }

    /// With no `audience`, the token must be one that the API server itself would take.
    pub(crate) async fn user(
        &self,
        token: &str,
        audience: Option<&'static str>,
    ) -> Result<Arc<User>, ApiError> {
        let fingerprint: Fingerprint = Sha256::digest(token).into();
        let review = async {
            let is_jwt = token.starts_with("eyJ") && token.split('.').count() == 3;
            let limit = &self.unproven[usize::from(is_jwt)][usize::from(audience.is_some())];
            let _turn = if self.proven.contains_key(&fingerprint) {
                None
            } else {
                Some(limit.admit().await?)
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
            let status = reviewed(api.create(&PostParams::default(), &review))
                .await?
                .status
                .unwrap_or_default();
            let meant = audience
                .is_none_or(|name| status.audiences.iter().flatten().any(|other| other == name));
            let Some(info) = status
                .user
                .filter(|_| status.authenticated == Some(true) && meant)
            else {
                self.proven.invalidate(&fingerprint).await;
                limit.note_refusal();
                return Ok(None);
            };
            self.proven.insert(fingerprint, ()).await;
            Ok(Some(Arc::new(User {
                info,
                token: fingerprint,
            })))
        };
        let user = self
            .users
            .try_get_with((fingerprint, audience), review)
            .await
            .map_err(Arc::<ApiError>::unwrap_or_clone)?;
        user.ok_or_else(|| match audience {
            Some(_) => unauthenticated("this route takes an agent's projected token"),
            None => unauthenticated(
                "the token is neither a Kubernetes token nor an api Channel's of this company",
            ),
        })
    }

    /// With no `agent`, the right must hold for all in the namespace.
    pub(crate) async fn require(
        &self,
        user: &User,
        right: Right,
        namespace: &str,
        agent: Option<&str>,
    ) -> Result<(), ApiError> {
        let review = async {
            let Right(verb, whole) = right;
            let (resource, subresource) = whole
                .split_once('/')
                .map_or((whole, None), |(kind, part)| (kind, Some(part)));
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
            if reviewed(api.create(&PostParams::default(), &review))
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
            Err(ApiError::new(StatusCode::FORBIDDEN, "Forbidden", message))
        };
        let key = (
            user.token,
            right,
            namespace.to_owned(),
            agent.map(str::to_owned),
        );
        self.grants
            .try_get_with(key, review)
            .await
            .map_err(Arc::unwrap_or_clone)
    }
}

impl Gateway {
    pub(crate) async fn caller(
        &self,
        headers: &HeaderMap,
        namespace: &str,
        view: &CompanyView,
    ) -> Result<Caller, ApiError> {
        let token = bearer(headers)?;
        let opens = |channel: &&Arc<Channel>| {
            let secret = channel
                .spec
                .secret_ref
                .as_ref()
                .filter(|_| channel.spec.type_ == ChannelType::Api);
            let expected = secret
                .and_then(|secret| self.cluster.secret(namespace, &secret.name, TOKEN_KEY).ok());
            expected.is_some_and(|expected| expected.0.ct_eq(token.as_bytes()).into())
        };
        match view
            .router
            .channels()
            .filter(opens)
            .min_by_key(|channel| channel.name_any())
        {
            Some(channel) => Ok(Caller::Channel(channel.clone())),
            None => self.authenticator.user(token, None).await.map(Caller::User),
        }
    }

    /// For routes that take only a Kubernetes token, with `right` in the whole namespace.
    pub(crate) async fn authorize(
        &self,
        headers: &HeaderMap,
        namespace: &str,
        right: Right,
    ) -> Result<Arc<User>, ApiError> {
        let Caller::User(user) = self
            .caller(headers, namespace, &self.cluster.view(namespace))
            .await?
        else {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "Forbidden",
                "this route takes a Kubernetes token",
            ));
        };
        self.authenticator
            .require(&user, right, namespace, None)
            .await?;
        Ok(user)
    }

    pub(crate) async fn run_identity(&self, headers: &HeaderMap) -> Result<RunIdentity, ApiError> {
        let Some(key) = bearer(headers)?.strip_prefix(RUN_KEY) else {
            return Ok(RunIdentity {
                agent: self.agent(headers).await?,
                run: None,
            });
        };
        let void = || unauthenticated("this key is not that of a run in progress");
        let [namespace, run, secret] = Vec::from_iter(key.split('.'))[..] else {
            return Err(void());
        };
        let (run, secret) = run.parse().ok().zip(secret.parse().ok()).ok_or_else(void)?;
        let tenant = self.cluster.tenant(namespace).await;
        let tenant = tenant.map_err(|error| {
            if error.status == StatusCode::NOT_FOUND {
                void()
            } else {
                error
            }
        })?;
        let name = tenant.holder_of(run, secret).await?.ok_or_else(void)?;
        Ok(RunIdentity {
            agent: AgentId {
                namespace: namespace.into(),
                name,
            },
            run: Some(run),
        })
    }

    /// The agent whose pod holds this token.
    pub(crate) async fn agent(&self, headers: &HeaderMap) -> Result<AgentId, ApiError> {
        let user = self
            .authenticator
            .user(bearer(headers)?, Some(workload::AUDIENCE))
            .await?;
        let Some((namespace, name)) = workload::agent_of(user.name()) else {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "Forbidden",
                "this token is not an agent's",
            ));
        };
        Ok(AgentId {
            namespace: namespace.into(),
            name: name.into(),
        })
    }
}
