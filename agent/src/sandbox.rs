//! Where tools run. In a pod, the pod confines them. Under `cadre up`, Landlock does.
//!
//! Landlock binds a thread and the processes that it starts, so each piece of work gets a thread.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use landlock::{
    ABI, Access, AccessFs, AccessNet, NetPort, RestrictionStatus, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

const NEWEST: ABI = ABI::V10;

/// Programs, and what they need to start. Most of `/etc` is left out, since keys live there.
const READABLE: &[&str] = &[
    "/bin",
    "/sbin",
    "/usr",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/proc",
    "/sys/devices/system/cpu",
    "/etc/alternatives",
    "/etc/ca-certificates",
    "/etc/gitconfig",
    "/etc/group",
    "/etc/hosts",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/resolv.conf",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
];
const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// Where confined work may connect to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    Anywhere,
    Port(u16),
    Nowhere,
}

impl From<bool> for Reach {
    fn from(network: bool) -> Self {
        if network { Self::Anywhere } else { Self::Nowhere }
    }
}

#[derive(Clone)]
pub(crate) struct Sandbox {
    /// `None` confines nothing.
    writable: Option<Arc<[PathBuf]>>,
}

impl Sandbox {
    pub(crate) fn new(writable: Option<Vec<PathBuf>>) -> Self {
        Self { writable: writable.map(Into::into) }
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        network: impl Into<Reach>,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let network = network.into();
        let Some(writable) = self.writable.clone() else { return tokio::task::spawn_blocking(work).await? };
        let (runtime, (done, result)) = (tokio::runtime::Handle::current(), tokio::sync::oneshot::channel());
        std::thread::Builder::new().spawn(move || {
            let _entered = runtime.enter();
            // The run may have been cancelled.
            let _ = done.send(confine(&writable, network).and_then(|_| work()));
        })?;
        result.await.map_err(io::Error::other)?
    }
}

fn confine(writable: &[PathBuf], network: Reach) -> io::Result<RestrictionStatus> {
    // Landlock does not stop root from loading a module or setting the clock.
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    let restrict = || -> Result<_, RulesetError> {
        let ruleset = Ruleset::default().handle_access(AccessFs::from_all(NEWEST))?.scope(Scope::from_all(NEWEST))?;
        let ruleset =
            if network == Reach::Anywhere { ruleset } else { ruleset.handle_access(AccessNet::from_all(NEWEST))? };
        let port = if let Reach::Port(port) = network { Some(NetPort::new(port, AccessNet::ConnectTcp)) } else { None };
        ruleset
            .create()?
            .add_rules(port.map(Ok::<_, RulesetError>))?
            .add_rules(path_beneath_rules(READABLE, AccessFs::from_read(NEWEST)))?
            .add_rules(path_beneath_rules(DEVICES, AccessFs::from_all(NEWEST)))?
            .add_rules(path_beneath_rules(writable, AccessFs::from_all(NEWEST)))?
            .restrict_self()
    };
    restrict().map_err(io::Error::other)
}

/// What confinement lacks on this machine, for agents whose volumes and secrets are under `state`.
pub fn confinement_gap(state: &Path) -> Option<String> {
    let status = std::thread::spawn(|| confine(&[], Reach::Nowhere)).join().ok().and_then(Result::ok);
    match status.map(|status| status.ruleset) {
        None | Some(RulesetStatus::NotEnforced) => {
            Some("this kernel has no Landlock, so agents' tools can do all that you can".into())
        }
        _ if let Some(open) = READABLE.iter().find(|open| state.starts_with(open)) => {
            Some(format!("agents' tools can read {open}, and so the keys in {}; choose another --dir", state.display()))
        }
        Some(RulesetStatus::PartiallyEnforced) => Some(
            "this kernel's Landlock confines the files that agents' tools open, but not every socket and signal".into(),
        ),
        Some(RulesetStatus::FullyEnforced) => None,
    }
}
