//! A bearer token for the gateway, from any kubeconfig.

use std::future::ready;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::{
    authentication::v1::{SelfSubjectReview, TokenRequest},
    authorization::v1::SelfSubjectRulesReview,
    core::v1::ServiceAccount,
    rbac::v1::{Role, RoleBinding},
};
use kube::{
    Api, Config,
    api::{Patch, PatchParams, PostParams},
    client::ConfigExt,
};
use serde_json::{from_value, json};
use sha2::{Digest, Sha256};
use tower::{BoxError, Layer, ServiceExt};

use crate::manifest::label;

/// As long as a sign-in to the console may last.
const SECONDS: u32 = 12 * 3600;

/// What kubectl would send, be it from the file or from a plugin.
pub(super) async fn of(config: &Config) -> Result<String> {
    let echo = tower::service_fn(|request: http::Request<String>| {
        ready(Ok::<_, BoxError>(http::Response::new(request.headers().get("authorization").cloned())))
    });
    let header = match config.auth_layer()? {
        Some(layer) => layer.layer(echo).oneshot(http::Request::default()).await.map_err(|e| anyhow!(e))?.into_body(),
        None => None,
    };
    match header.as_ref().and_then(|header| header.to_str().ok()?.strip_prefix("Bearer ")) {
        Some(token) => Ok(token.into()),
        None => stand_in(config).await.context(
            "this kubeconfig has no token, and its user may not make one; set CADRE_TOKEN to one from `kubectl create token`",
        ),
    }
}

/// A certificate proves nothing to the gateway, so a ServiceAccount stands in for its user. It has
/// their rights to Cadre's resources in this one company, and lives where no tenant can borrow it.
async fn stand_in(config: &Config) -> Result<String> {
    let (client, company, post) = (super::client(config.clone())?, &config.default_namespace, PostParams::default());
    let review = Api::all(client.clone()).create(&post, &SelfSubjectReview::default()).await?;
    let user = review.status.and_then(|status| status.user_info?.username).context("the API server names no user")?;
    let review: SelfSubjectRulesReview = from_value(json!({"metadata": {}, "spec": {"namespace": company}}))?;
    let mut rules = Api::all(client.clone()).create(&post, &review).await?.status.unwrap_or_default().resource_rules;
    rules.retain(|rule| rule.api_groups.iter().flatten().any(|group| group == "*" || group == "cadre.dev"));
    rules.iter_mut().for_each(|rule| rule.api_groups = Some(vec!["cadre.dev".into()]));

    let digest = hex::encode(&Sha256::digest(format!("{company}/{user}"))[..5]);
    let (name, home) = (format!("cli-{}-{digest}", label(&user, "user", 40)), super::tunnel::home(&client).await?);
    let metadata = json!({"name": name, "annotations": {"cadre.dev/stands-in-for": user}});
    let (rbac, apply) = ("rbac.authorization.k8s.io/v1", PatchParams::apply("cadre-cli").force());
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    let role = json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": rules});
    let binding = json!({
        "apiVersion": rbac, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": home}],
    });
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), &home);
    let is_new = accounts.get_opt(&name).await?.is_none();
    Api::<Role>::namespaced(client.clone(), company).patch(&name, &apply, &Patch::Apply(role)).await?;
    accounts.patch(&name, &apply, &Patch::Apply(account)).await?;
    Api::<RoleBinding>::namespaced(client, company).patch(&name, &apply, &Patch::Apply(binding)).await?;
    if is_new {
        eprintln!(
            "cadre: the gateway takes tokens, so ServiceAccount {home}/{name} now stands in for {user} in {company}"
        );
    }
    let request: TokenRequest =
        from_value(json!({"metadata": {}, "spec": {"audiences": [], "expirationSeconds": SECONDS}}))?;
    Ok(accounts
        .create_token_request(&name, &post, &request)
        .await?
        .status
        .context("the API server gave no token")?
        .token)
}
