//! How the controller is configured, and what it calls itself.

use std::net::SocketAddr;

/// The name of the Lease, the field manager and the reporter of Events.
pub(crate) const NAME: &str = "cadre-controller";

pub struct Options {
    /// Where Cadre itself is installed.
    pub namespace: String,
    /// Tells this replica from the others. One that restarts under its old name leads again at once.
    pub identity: String,
    pub image: String,
    pub image_pull_policy: Option<String>,
    /// For the gateway's pods.
    pub image_pull_secrets: Vec<String>,
    /// Whether to bring the definition of CadreGateway up to date.
    pub upgrade_definition: bool,
    /// The gateway's address, as an agent's pod reaches it.
    pub gateway_url: String,
    pub metrics_address: SocketAddr,
}
