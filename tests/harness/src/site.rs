//! A site is an API server and a gateway, wherever they run.

use std::{fs, net::Ipv4Addr, path::PathBuf};

use serde_json::Value;

use crate::run;

pub struct Site {
    /// This folder holds `kubeconfig`.
    pub dir: PathBuf,
    /// This folder holds `kubectl`.
    pub tools: PathBuf,
    /// This is the gateway's URL.
    pub url: String,
    /// The gateway reaches this machine at this address.
    pub host: Ipv4Addr,
}

impl Site {
    pub fn admin_token(&self) -> String {
        let config: Value =
            serde_yaml::from_slice(&fs::read(self.dir.join("kubeconfig")).unwrap()).unwrap();
        config["users"][0]["user"]["token"].as_str().unwrap().into()
    }

    /// Runs one of the tools as the admin, with an otherwise empty environment.
    pub async fn tool(
        &self,
        name: &str,
        arguments: &[&str],
        input: &str,
    ) -> Result<String, String> {
        let mut tool = tokio::process::Command::new(self.tools.join(name));
        tool.args(arguments)
            .current_dir(crate::repository())
            .env_clear();
        run(
            tool.env("HOME", self.dir.join("home"))
                .env("KUBECONFIG", self.dir.join("kubeconfig")),
            input,
        )
        .await
    }

    pub async fn kubectl(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        self.tool("kubectl", arguments, input).await
    }
}
