//! What the controller, the gateway and a node must agree on about an agent's pod.

/// The audience of an agent's token. The API server accepts no token made out to it.
pub const AUDIENCE: &str = "cadre";
/// Where the volume is mounted.
pub const DATA_PATH: &str = "/data";
/// The folder that holds the projected token.
pub const TOKEN_PATH: &str = "/var/run/cadre";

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
