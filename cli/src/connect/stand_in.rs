//! A client certificate proves nothing to the gateway, so a ServiceAccount stands in for the
//! certificate's user while a command runs.
//!
//! The account has the user's rights to Cadre's resources in one company, and lives where no tenant
//! can borrow it. Its name is the same each time, so that the user's conversations continue.

use std::{
    fmt::Debug,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result};
use cadre_rules::stand_in::{HOLD_PREFIX, HOLD_TIME, USER_ANNOTATION, is_abandoned};
use chrono::Utc;
use k8s_openapi::api::{
    authentication::v1::{SelfSubjectReview, TokenRequest},
    authorization::v1::SelfSubjectRulesReview,
    core::v1::ServiceAccount,
    rbac::v1::{Role, RoleBinding},
};
use kube::{
    Api, Client, Config, Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde::de::DeserializeOwned;
use serde_json::{from_value, json};
use sha2::{Digest, Sha256};
use tokio::task::JoinHandle;

use crate::manifest::label;

/// A token lasts as long as a sign-in to the console may. It ends sooner if its account is deleted.
const TOKEN_SECONDS: u32 = 12 * 3600;
const RENEWAL: Duration = Duration::from_secs(60);
/// The exit code of a process that a signal ended.
const INTERRUPTED: i32 = 130;

/// This lists the holds of this process, each with the task that renews it.
static HELD: Mutex<Vec<(Arc<Hold>, JoinHandle<()>)>> = Mutex::new(Vec::new());

/// One command's hold on a stand-in.
struct Hold {
    client: Client,
    user: String,
    /// The account, its Role and its RoleBinding all have this name.
    name: String,
    /// Cadre is installed in this namespace, and the account lives there.
    home: String,
    company: String,
    annotation: String,
}

pub(super) async fn token(config: &Config) -> Result<String> {
    let client = super::client(config.clone())?;
    let review = Api::all(client.clone())
        .create(&PostParams::default(), &SelfSubjectReview::default())
        .await?;
    let user = review
        .status
        .and_then(|status| status.user_info?.username)
        .context("the API server names no user")?;
    let company = config.default_namespace.clone();
    let digest = hex::encode(&Sha256::digest(format!("{company}/{user}"))[..5]);
    let hold = Arc::new(Hold {
        name: format!("cli-{}-{digest}", label(&user, "user", 40)),
        home: super::tunnel::home(&client).await?,
        annotation: format!("{HOLD_PREFIX}{}", uuid::Uuid::new_v4().simple()),
        client,
        user,
        company,
    });
    let signal = cadre_service::shutdown_signal()?;
    hold.hold_account().await?;
    // From here on there is something to remove, even if the rest fails.
    let renewals = tokio::spawn(hold.clone().renew());
    HELD.lock()
        .unwrap_or_else(PoisonError::into_inner)
        .push((hold.clone(), renewals));
    tokio::spawn(async move {
        signal.cancelled().await;
        release_all().await;
        std::process::exit(INTERRUPTED);
    });
    hold.copy_rights().await?;
    let request: TokenRequest = from_value(
        json!({"metadata": {}, "spec": {"audiences": [], "expirationSeconds": TOKEN_SECONDS}}),
    )?;
    let granted = hold
        .accounts()
        .create_token_request(&hold.name, &PostParams::default(), &request)
        .await?;
    Ok(granted
        .status
        .context("the API server gave no token")?
        .token)
}

/// Returns whether this process uses a stand-in, whose token ends when the process does.
pub(crate) fn is_in_use() -> bool {
    !HELD
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .is_empty()
}

/// Removes each stand-in that no other command holds.
pub(crate) async fn release_all() {
    // The process must not end while another task is half way through this.
    static RELEASING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = RELEASING.lock().await;
    let held = std::mem::take(&mut *HELD.lock().unwrap_or_else(PoisonError::into_inner));
    for (hold, renewals) in held {
        renewals.abort();
        if let Err(error) = hold.release().await {
            let Hold { home, name, .. } = &*hold;
            eprintln!(
                "cadre: cannot remove the account {home}/{name}, which the controller deletes \
                 within minutes: {error}"
            );
        }
    }
}

impl Hold {
    fn accounts(&self) -> Api<ServiceAccount> {
        Api::namespaced(self.client.clone(), &self.home)
    }

    fn roles(&self) -> Api<Role> {
        Api::namespaced(self.client.clone(), &self.company)
    }

    fn bindings(&self) -> Api<RoleBinding> {
        Api::namespaced(self.client.clone(), &self.company)
    }

    async fn hold_account(&self) -> kube::Result<()> {
        let annotations = json!({
            USER_ANNOTATION: self.user,
            &self.annotation: (Utc::now() + HOLD_TIME).to_rfc3339(),
        });
        let account = json!({
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": {"name": self.name, "annotations": annotations},
        });
        // Each hold is its own field manager, so this leaves other commands' holds in place.
        self.accounts()
            .patch(
                &self.name,
                &PatchParams::apply(&self.annotation).force(),
                &Patch::Apply(account),
            )
            .await?;
        Ok(())
    }

    /// Gives the account the rights that its user has now.
    async fn copy_rights(&self) -> Result<()> {
        let review: SelfSubjectRulesReview =
            from_value(json!({"metadata": {}, "spec": {"namespace": self.company}}))?;
        let review = Api::all(self.client.clone())
            .create(&PostParams::default(), &review)
            .await?;
        let mut rules = review.status.unwrap_or_default().resource_rules;
        rules.retain(|rule| {
            rule.api_groups
                .iter()
                .flatten()
                .any(|group| group == "*" || group == "cadre.dev")
        });
        for rule in &mut rules {
            rule.api_groups = Some(vec!["cadre.dev".into()]);
        }

        // The hold's id changes the versions of the Role and the RoleBinding, so that a command
        // that is exiting does not delete them.
        let annotations =
            json!({USER_ANNOTATION: self.user, "cadre.dev/last-used-by": self.annotation});
        let metadata = json!({"name": self.name, "annotations": annotations});
        let rbac = "rbac.authorization.k8s.io/v1";
        let role =
            json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": rules});
        let binding = json!({
            "apiVersion": rbac, "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": self.name},
            "subjects": [{"kind": "ServiceAccount", "name": self.name, "namespace": self.home}],
        });
        let apply = PatchParams::apply("cadre-cli").force();
        self.roles()
            .patch(&self.name, &apply, &Patch::Apply(role))
            .await?;
        self.bindings()
            .patch(&self.name, &apply, &Patch::Apply(binding))
            .await?;
        Ok(())
    }

    /// Extends the hold, but only while the user can still give the account their rights.
    async fn renew(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RENEWAL).await;
            if self.copy_rights().await.is_ok() {
                // After a failure there is time for two more tries.
                let _ = self.hold_account().await;
            }
        }
    }

    async fn release(&self) -> kube::Result<()> {
        // These two are read first. A later command changes their versions, and then they stay.
        let role = self.roles().get_opt(&self.name).await;
        let binding = self.bindings().get_opt(&self.name).await;
        let without = json!({"metadata": {"annotations": {&self.annotation: null}}});
        let account = self
            .accounts()
            .patch(&self.name, &PatchParams::default(), &Patch::Merge(without))
            .await?;
        if is_abandoned(account.annotations(), Utc::now())
            && delete_unchanged(self.accounts(), Some(account)).await?
        {
            delete_unchanged(self.bindings(), binding?).await?;
            delete_unchanged(self.roles(), role?).await?;
        }
        Ok(())
    }
}

/// Deletes the object unless it has changed since it was read. Returns whether it is gone.
async fn delete_unchanged<K>(api: Api<K>, object: Option<K>) -> kube::Result<bool>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let Some(object) = object else {
        return Ok(true);
    };
    let preconditions = Some(Preconditions {
        uid: object.uid(),
        resource_version: object.resource_version(),
    });
    let params = DeleteParams {
        preconditions,
        ..DeleteParams::default()
    };
    match api.delete(&object.name_any(), &params).await {
        Err(kube::Error::Api(status)) if status.is_conflict() => Ok(false),
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(true),
        other => other.map(|_| true),
    }
}
