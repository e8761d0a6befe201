//! Keeps the signing key in a Secret in Cadre's own namespace.
//!
//! The Secret has none of the labels that would let a Provider, a Channel or a pod use it. To
//! rotate the key, the host deletes the Secret.

use cadre_core::{
    Core,
    error::{ServiceError, ServiceResult},
};
use cadre_receipts::{KeyError, SigningKey};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api,
    api::{ObjectMeta, Patch, PatchParams},
};

/// `charts/cadre/rules/gateway-home.yaml` grants the rights to this name.
const SECRET: &str = "cadre-receipt-key";
const FIELD: &str = "key.pem";

pub(super) fn unusable(error: KeyError) -> ServiceError {
    let message = format!(
        "cannot sign with {FIELD} of the Secret {SECRET}: {error}; delete the Secret to get a \
         new key"
    );
    ServiceError::unavailable("ReceiptKeyUnusable", message)
}

/// Returns the current key, and makes one if there is none. Its public half is published before it
/// can sign anything.
pub async fn signing_key(core: &Core) -> ServiceResult<SigningKey> {
    let secrets = Api::<Secret>::default_namespaced(core.cluster.client.clone());
    let secret = match secrets.get_opt(SECRET).await? {
        Some(secret) => secret,
        None => create(&secrets).await?,
    };
    let pem = secret.data.unwrap_or_default().remove(FIELD);
    let key = SigningKey::from_pem(&pem.unwrap_or_default().0).map_err(unusable)?;
    let public = key.public();
    core.store
        .publish_receipt_key(&public.keyid, &public.public_key)
        .await?;
    Ok(key)
}

/// Returns the Secret that this replica made, or that of a replica that was quicker.
async fn create(secrets: &Api<Secret>) -> ServiceResult<Secret> {
    let pem = SigningKey::generate_pem().map_err(unusable)?;
    let secret = Secret {
        metadata: ObjectMeta {
            name: Some(SECRET.into()),
            ..ObjectMeta::default()
        },
        // The API server then refuses a second replica's key.
        immutable: Some(true),
        data: Some([(FIELD.to_owned(), ByteString(pem.into_bytes()))].into()),
        ..Secret::default()
    };
    // RBAC can limit an apply to one name, while the right to POST would cover every Secret.
    let params = PatchParams::apply("cadre-gateway");
    match secrets.patch(SECRET, &params, &Patch::Apply(&secret)).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 409 | 422) => {
            Ok(secrets.get(SECRET).await?)
        }
        created => Ok(created?),
    }
}
