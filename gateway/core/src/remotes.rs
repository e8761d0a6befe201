//! The gateway's clients of tenants' Git repositories. They hold the credentials.

use std::{sync::Arc, time::Duration};

use cadre_crds::{ForgeKind, Repository};
use cadre_forges::{ForgeCredential, ForgeError, Remote};
use cadre_rules::{
    repositories::{APP_ID_KEY, Location, PRIVATE_KEY_KEY},
    secrets::{SecretProblem, TOKEN_KEY},
};
use kube::ResourceExt;
use moka::sync::Cache;
use serde::{Deserialize, Serialize};

use crate::{
    Core,
    error::{ErrorKind, ServiceError, ServiceResult},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RepositoryId {
    pub namespace: String,
    pub name: String,
}

impl RepositoryId {
    pub fn of(repository: &Repository) -> Self {
        Self {
            namespace: repository.namespace().unwrap_or_default(),
            name: repository.name_any(),
        }
    }
}

/// A client is kept until its address or credential changes, since it caches tokens and answers.
pub struct Remotes(Cache<RepositoryId, Arc<OpenRemote>>);

pub struct OpenRemote {
    pub location: Location,
    pub remote: Remote,
    credential: ForgeCredential,
}

impl Default for Remotes {
    fn default() -> Self {
        Self(
            Cache::builder()
                .time_to_idle(Duration::from_secs(3600))
                .build(),
        )
    }
}

impl Core {
    pub fn open_remote(&self, repository: &Repository) -> ServiceResult<Arc<OpenRemote>> {
        let id = RepositoryId::of(repository);
        let not_ready = |why: String| {
            let message = format!("Repository {} is not ready: {why}", id.name);
            ServiceError::new(ErrorKind::Conflict, "RepositoryNotReady", message)
        };
        let location = Location::of(&repository.spec).map_err(|why| not_ready(why.to_string()))?;
        let credential = self
            .forge_credential(repository, &location)
            .map_err(|why| not_ready(why.to_string()))?;
        if let Some(known) = self.remotes.0.get(&id)
            && known.location == location
            && known.credential == credential
        {
            return Ok(known);
        }
        let egress = self.egress.of(&id.namespace)?;
        let remote = Remote::new(location.clone(), credential.clone(), egress);
        let open = Arc::new(OpenRemote {
            location,
            remote,
            credential,
        });
        self.remotes.0.insert(id, open.clone());
        Ok(open)
    }

    fn forge_credential(
        &self,
        repository: &Repository,
        location: &Location,
    ) -> Result<ForgeCredential, SecretProblem> {
        let Some(secret) = &repository.spec.secret_ref else {
            return Ok(ForgeCredential::None);
        };
        let namespace = repository.namespace().unwrap_or_default();
        let read = |key: &str| {
            let value = self.cluster.secret(&namespace, &secret.name, key)?;
            Ok(String::from_utf8_lossy(&value.0).into_owned())
        };
        match read(APP_ID_KEY) {
            Ok(id) if location.forge == ForgeKind::Github => Ok(ForgeCredential::App {
                id,
                private_key: read(PRIVATE_KEY_KEY)?,
            }),
            _ => read(TOKEN_KEY).map(ForgeCredential::Token),
        }
    }
}

impl From<ForgeError> for ServiceError {
    fn from(error: ForgeError) -> Self {
        let failure = Self::new(ErrorKind::Upstream, error.reason(), &error);
        match error {
            ForgeError::RateLimited { retry_after } => {
                failure.retry_after(retry_after.as_secs().try_into().unwrap_or(u32::MAX))
            }
            ForgeError::Unreachable(_) => failure.retry_after(0),
            _ => failure,
        }
    }
}
