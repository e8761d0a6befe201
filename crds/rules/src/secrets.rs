//! Why a referenced Secret cannot be used.

use cadre_crds::{AGENT_VISIBLE_LABEL, CREDENTIAL_LABEL};

/// The key of a Channel's Secret that holds its token.
pub const TOKEN_KEY: &str = "token";

/// The variant's name is the condition's reason.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum SecretProblem {
    #[error(
        "Secret {name} does not exist; run: kubectl -n {namespace} create secret generic {name} \
         --from-literal={key}=... && kubectl -n {namespace} label secret {name} {CREDENTIAL_LABEL}=true"
    )]
    SecretNotFound { namespace: String, name: String, key: String },
    #[error(
        "Secret {name} is not labelled for Cadre; run: kubectl -n {namespace} label --overwrite secret {name} {CREDENTIAL_LABEL}=true"
    )]
    SecretNotLabelled { namespace: String, name: String },
    /// The gateway sees only labelled Secrets, so it cannot tell the first two apart.
    #[error(
        "Secret {name} does not exist or is not labelled; create it, then run: \
         kubectl -n {namespace} label --overwrite secret {name} {CREDENTIAL_LABEL}=true"
    )]
    SecretNotReadable { namespace: String, name: String },
    #[error("Secret {name} has no value under the key {key}; add one")]
    SecretKeyNotFound { name: String, key: String },
}

/// Why a Secret is not given to an agent's pod. The variant's name is the condition's reason.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum Withheld {
    #[error("Secret {0} of pod.env does not exist; create it with the label {AGENT_VISIBLE_LABEL}=true")]
    SecretNotFound(String),
    #[error(
        "Secret {name} of pod.env is not labelled for agents; if the model may read it, run: \
         kubectl -n {namespace} label --overwrite secret {name} {AGENT_VISIBLE_LABEL}=true"
    )]
    SecretNotAgentVisible { namespace: String, name: String },
    #[error("Secret {0} of pod.env is labelled {CREDENTIAL_LABEL}, and no agent gets a credential; use another Secret")]
    SecretIsCredential(String),
}
