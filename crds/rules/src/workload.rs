//! The names on which Cadre's processes must agree.

/// The audience of an agent's token. The API server accepts no token made out to it.
pub const AUDIENCE: &str = "cadre";
/// Where the volume is mounted.
pub const DATA_PATH: &str = "/data";
/// The folder that holds the projected token.
pub const TOKEN_PATH: &str = "/var/run/cadre";
/// The extension of a kubeconfig's cluster whose `url` is the gateway's.
pub const GATEWAY_EXTENSION: &str = "cadre.dev/gateway";

const PREFIX: &str = "cadre-";

/// The name of each object of the agent's workload.
pub fn name(agent: &str) -> String {
    format!("{PREFIX}{agent}")
}

/// The namespace and agent that a Kubernetes user name stands for.
pub fn agent_of(user: &str) -> Option<(&str, &str)> {
    let (namespace, account) = user.strip_prefix("system:serviceaccount:")?.split_once(':')?;
    Some((namespace, account.strip_prefix(PREFIX)?))
}
