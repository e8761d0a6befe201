//! Lets agents work on the user's own Git checkouts.
//!
//! Each one that was added is a file in the state folder. Only the user can write there, so no
//! right in the cluster is enough to have a folder served.

mod git;
mod server;

use std::{
    fs,
    net::Ipv4Addr,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cadre_crds::Repository;
pub use git::Checkout;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use crate::{
    folder::{Folder, State, new_secret, write_private},
    servers::Servers,
};

const RECORDS: &str = "checkouts";
const LOOPBACK: &str = "http://127.0.0.1:";

/// Says that a checkout is served as one Repository, to whoever has the token.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    namespace: String,
    repository: String,
    git_dir: PathBuf,
    token: String,
}

impl Record {
    fn path(state_dir: &Path, id: &str) -> PathBuf {
        state_dir.join(RECORDS).join(id)
    }

    fn read(state_dir: &Path, id: &str) -> Option<Self> {
        // An id comes from a request, and must not lead to another file.
        if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return None;
        }
        let bytes = fs::read(Self::path(state_dir, id)).ok()?;
        serde_json::from_slice(&bytes).ok()
    }
}

fn url_of(port: u16, id: &str) -> String {
    format!("{LOOPBACK}{port}/{id}.git")
}

/// An offer is the address and the token at which `cadre up` would serve a checkout.
pub struct Offer {
    pub url: String,
    record: Record,
    file: PathBuf,
}

impl Offer {
    /// The same checkout and Repository get the same offer each time.
    pub fn new(
        state_dir: &Path,
        checkout: &Checkout,
        namespace: &str,
        repository: &str,
    ) -> Result<Self> {
        let user = rustix::process::geteuid().as_raw();
        ensure!(
            fs::metadata(state_dir).is_ok_and(|about| about.uid() == user),
            "only the user who runs `cadre up` can add a folder, and on the same machine"
        );
        let mut digest = Sha256::new();
        digest.update(format!("{namespace}/{repository}/"));
        digest.update(checkout.git_dir.as_os_str().as_bytes());
        let id = hex::encode(&digest.finalize()[..10]);
        let record = Record::read(state_dir, &id).unwrap_or_else(|| Record {
            namespace: namespace.into(),
            repository: repository.into(),
            git_dir: checkout.git_dir.clone(),
            token: new_secret(),
        });
        Ok(Self {
            url: url_of(State::read(state_dir)?.ports.checkouts, &id),
            record,
            file: Record::path(state_dir, &id),
        })
    }

    pub fn token(&self) -> &str {
        &self.record.token
    }

    /// Has the checkout served from now on.
    pub fn accept(&self) -> Result<()> {
        write_private(&self.file, serde_json::to_vec_pretty(&self.record)?)
    }
}

pub(crate) async fn start(folder: &Folder, servers: &mut Servers, client: &Client) -> Result<()> {
    let port = folder.state.ports.checkouts;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("cannot listen on port {port}; start again"))?;
    for file in fs::read_dir(folder.path(RECORDS)).into_iter().flatten() {
        let id = file?.file_name();
        catch_up(folder, client, &id.to_string_lossy()).await?;
    }
    let state_dir = folder.root.clone();
    servers.add(|stop| server::run(listener, state_dir, stop));
    Ok(())
}

/// Forgets a checkout whose Repository is gone. If another program has taken the old port, this
/// gives the Repository the new one, so that the token is not sent to that program.
async fn catch_up(folder: &Folder, client: &Client, id: &str) -> Result<()> {
    let Some(record) = Record::read(&folder.root, id) else {
        return Ok(());
    };
    let repositories = Api::<Repository>::namespaced(client.clone(), &record.namespace);
    let repository = repositories.get_opt(&record.repository).await?;
    let old_url = repository.map(|found| found.spec.url).unwrap_or_default();
    if !old_url.starts_with(LOOPBACK) || !old_url.ends_with(&format!("/{id}.git")) {
        return Ok(fs::remove_file(Record::path(&folder.root, id))?);
    }
    let url = url_of(folder.state.ports.checkouts, id);
    if url != old_url {
        let change = Patch::Merge(json!({"spec": {"url": url}}));
        repositories
            .patch(&record.repository, &PatchParams::default(), &change)
            .await?;
    }
    Ok(())
}
