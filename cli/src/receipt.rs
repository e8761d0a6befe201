//! `cadre receipt`.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cadre_receipts::{Envelope, KeySet};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{connect::Target, output::harmless};

const FILE_MEBIBYTES: usize = 16;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The closed Issue whose receipt to print.
    #[arg(required_unless_present_any = ["verify", "print_keys"])]
    issue: Option<String>,
    /// Print the Issue's receipt that has this SHA-256, such as one from before it was reopened.
    #[arg(long, value_name = "HEX", conflicts_with_all = ["verify", "print_keys"])]
    digest: Option<String>,
    /// Check a saved receipt with no cluster, and print what it says.
    #[arg(long, value_name = "FILE", requires = "keys", conflicts_with = "issue")]
    verify: Option<PathBuf>,
    /// With --verify, the public keys to trust, as --print-keys gives them.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["issue", "print_keys"])]
    keys: Option<PathBuf>,
    /// Print the gateway's public keys.
    #[arg(long, conflicts_with_all = ["issue", "verify"])]
    print_keys: bool,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        if let (Some(receipt), Some(keys)) = (&self.verify, &self.keys) {
            return verify(receipt, keys);
        }
        let company = self.target.company().await?;
        let Some(issue) = &self.issue else {
            let request = company.request_at(Method::GET, &["receipts", "keys"]);
            let keys: Value = company.json(request).await?;
            return print(&keys);
        };
        let id = company.id(issue);
        let query = match &self.digest {
            Some(digest) => json!({"digest": digest}),
            None => json!({}),
        };
        let path = ["issues", id.as_str(), "receipt"];
        let receipt = company.api(Method::GET, &path, query).await?;
        print(&receipt)
    }
}

fn verify(receipt: &Path, keys: &Path) -> Result<()> {
    let envelope: Envelope = read_json(receipt)
        .with_context(|| format!("cannot read a receipt from {}", receipt.display()))?;
    let trusted: KeySet = read_json(keys)
        .with_context(|| format!("cannot read public keys from {}", keys.display()))?;
    let payload = envelope.verify(&trusted)?;
    let statement: Value = serde_json::from_slice(&payload)?;
    let digest = cadre_receipts::digest(&payload);
    eprintln!("The signature is good. The receipt's digest is {digest}.");
    print(&statement)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let limit = FILE_MEBIBYTES << 20;
    let mut bytes = Vec::new();
    let mut file = File::open(path)?.take(limit as u64 + 1);
    file.read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= limit, "it is over {FILE_MEBIBYTES} MiB");
    Ok(serde_json::from_slice(&bytes)?)
}

fn print(value: &Value) -> Result<()> {
    let text = serde_json::to_string_pretty(value)?;
    Ok(writeln!(io::stdout(), "{}", harmless(&text))?)
}
