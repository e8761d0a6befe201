//! Says how the controller is configured, and what it calls itself.

use std::net::SocketAddr;

/// This is the name of the Lease, the field manager and the reporter of Events.
pub(crate) const NAME: &str = "cadre-controller";

pub struct Options {
    /// Cadre itself is installed in this namespace.
    pub namespace: String,
    /// This name tells the replica from the others. One that restarts under its old name leads
    /// again at once.
    pub identity: String,
    pub image: String,
    pub image_pull_policy: Option<String>,
    /// The gateway's pods use these Secrets.
    pub image_pull_secrets: Vec<String>,
    /// If this is set, the controller brings the CRD of CadreGateway up to date.
    pub upgrade_definition: bool,
    /// An agent's pod reaches the gateway at this address.
    pub gateway_url: String,
    pub metrics_address: SocketAddr,
}
