//! Landlock confines all tools under `cadre up`. In a pod it confines those of sandboxed sessions,
//! members and strangers.
//!
//! Landlock binds a thread and the processes that it starts, so each piece of work gets a thread.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use landlock::{
    ABI, Access, AccessFs, AccessNet, NetPort, RestrictionStatus, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use rustix::{
    fs::{CWD, Mode, OFlags, ResolveFlags, openat2},
    thread::{CapabilitySet, CapabilitySets, set_capabilities},
};

const NEWEST: ABI = ABI::V10;

/// These hold programs, and what they need to start. Most of `/etc` is left out, since keys live
/// there.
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
    "/etc/bash.bashrc",
    "/etc/ca-certificates",
    "/etc/chromium.d",
    "/etc/fonts",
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
/// These parts of `/proc` are about no process.
const MACHINE_FACTS: &[&str] = &[
    "/proc/cpuinfo",
    "/proc/filesystems",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/sys",
    "/proc/uptime",
    "/proc/version",
];
const DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];

/// Says where confined work may connect to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NetworkAccess {
    Anywhere,
    /// These are the gateway's ports. Only a run that has a Connection or a browser gets the proxy's.
    Gateway {
        port: u16,
        proxy_port: Option<u16>,
    },
    Nowhere,
}

impl From<bool> for NetworkAccess {
    fn from(network: bool) -> Self {
        if network {
            Self::Anywhere
        } else {
            Self::Nowhere
        }
    }
}

/// Says what confined work may open.
#[derive(Default)]
pub(crate) struct SandboxPolicy {
    /// In a pod, all of the image may be read but these. It is None under `cadre up`.
    pub(crate) image_but: Option<Vec<PathBuf>>,
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) writable: Vec<PathBuf>,
    /// These are exceptions to `readable` and `writable`.
    pub(crate) hidden: Vec<PathBuf>,
    /// If this is true, `/proc` shows no process, since other people's commands are there.
    pub(crate) hides_processes: bool,
}

/// The default confines nothing.
#[derive(Clone, Default)]
pub(crate) struct Sandbox(Option<Arc<SandboxPolicy>>);

impl Sandbox {
    pub(crate) fn new(policy: SandboxPolicy) -> Self {
        Self(Some(policy.into()))
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        network: impl Into<NetworkAccess>,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let network = network.into();
        let Some(policy) = self.0.clone() else {
            return tokio::task::spawn_blocking(work).await?;
        };
        let runtime = tokio::runtime::Handle::current();
        let (done, result) = tokio::sync::oneshot::channel();
        std::thread::Builder::new().spawn(move || {
            let _entered = runtime.enter();
            // The run may have been cancelled.
            let _ = done.send(confine(&policy, network).and_then(|_| work()));
        })?;
        result.await.map_err(io::Error::other)?
    }
}

/// Landlock only allows, so a folder with something to hide is allowed entry by entry. A link is
/// left out, since allowing it would allow its target.
fn all_but(path: PathBuf, hidden: &[PathBuf]) -> Vec<PathBuf> {
    if hidden.iter().any(|hidden| path.starts_with(hidden)) {
        return Vec::new();
    }
    if !hidden.iter().any(|hidden| hidden.starts_with(&path)) {
        return vec![path];
    }
    let entries = path
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    entries
        .flat_map(|entry| all_but(entry.path(), hidden))
        .collect()
}

/// Every kernel that has Landlock has `openat2` too.
fn exists_without_links(path: &Path) -> bool {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).is_ok()
}

fn confine(policy: &SandboxPolicy, network: NetworkAccess) -> io::Result<RestrictionStatus> {
    // Landlock does not stop root from loading a module or setting the clock.
    let none = CapabilitySet::empty();
    set_capabilities(
        None,
        CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )?;
    let mut system: Vec<PathBuf> = match &policy.image_but {
        Some(hidden) => all_but("/".into(), hidden),
        None => READABLE.iter().map(Into::into).collect(),
    };
    if policy.hides_processes {
        system.retain(|path| path != Path::new("/proc"));
        system.extend(MACHINE_FACTS.iter().map(Into::into));
    }
    let hidden = Vec::from_iter(
        policy
            .hidden
            .iter()
            .filter_map(|path| path.canonicalize().ok()),
    );
    // The agent may have put a link where a folder was.
    let real = |paths: &[PathBuf]| {
        Vec::from_iter(
            paths
                .iter()
                .filter(|path| exists_without_links(path))
                .cloned(),
        )
    };
    let readable = real(&policy.readable);
    let writable = real(&policy.writable);
    let open = |paths: &[PathBuf]| {
        Vec::from_iter(paths.iter().flat_map(|path| all_but(path.clone(), &hidden)))
    };
    let restrict = || -> Result<_, RulesetError> {
        let ruleset = Ruleset::default()
            .handle_access(AccessFs::from_all(NEWEST))?
            .scope(Scope::from_all(NEWEST))?;
        let ruleset = if network == NetworkAccess::Anywhere {
            ruleset
        } else {
            ruleset.handle_access(AccessNet::from_all(NEWEST))?
        };
        let ports = match network {
            NetworkAccess::Gateway { port, proxy_port } => [Some(port), proxy_port],
            _ => [None, None],
        };
        let ports = ports.into_iter().flatten();
        let ports = ports.map(|port| NetPort::new(port, AccessNet::ConnectTcp));
        ruleset
            .create()?
            .add_rules(ports.map(Ok::<_, RulesetError>))?
            .add_rules(path_beneath_rules(
                system.iter().chain(&open(&readable)),
                AccessFs::from_read(NEWEST),
            ))?
            .add_rules(path_beneath_rules(
                readable
                    .iter()
                    .chain(&writable)
                    .filter(|path| path.is_dir()),
                AccessFs::ReadDir,
            ))?
            .add_rules(path_beneath_rules(DEVICES, AccessFs::from_all(NEWEST)))?
            .add_rules(path_beneath_rules(
                open(&writable),
                AccessFs::from_all(NEWEST),
            ))?
            .restrict_self()
    };
    restrict().map_err(io::Error::other)
}

fn status() -> Option<RulesetStatus> {
    Some(
        std::thread::spawn(|| confine(&SandboxPolicy::default(), NetworkAccess::Nowhere))
            .join()
            .ok()?
            .ok()?
            .ruleset,
    )
}

pub(crate) fn has_landlock() -> bool {
    static HAS: LazyLock<bool> =
        LazyLock::new(|| !matches!(status(), None | Some(RulesetStatus::NotEnforced)));
    *HAS
}

/// Returns what confinement lacks on this machine, for agents whose volumes and secrets are under
/// `state`.
pub fn confinement_gap(state: &Path) -> Option<String> {
    match status() {
        None | Some(RulesetStatus::NotEnforced) => {
            Some("this kernel has no Landlock, so agents' tools can do all that you can".into())
        }
        _ if let Some(open) = READABLE.iter().find(|open| state.starts_with(open)) => {
            Some(format!(
                "agents' tools can read {open}, and so the keys in {}; choose another --dir",
                state.display()
            ))
        }
        Some(RulesetStatus::PartiallyEnforced) => Some(
            "this kernel's Landlock confines the files that agents' tools open, but not every \
             socket and signal"
                .into(),
        ),
        Some(RulesetStatus::FullyEnforced) => None,
    }
}

#[test]
fn no_part_of_an_allowed_path_may_be_a_link() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    std::fs::create_dir_all(root.join("real/inner")).unwrap();
    std::os::unix::fs::symlink("real", root.join("link")).unwrap();
    let passes = |path| exists_without_links(&root.join(path));
    assert_eq!(
        ["real/inner", "link", "link/inner", "missing"].map(passes),
        [true, false, false, false]
    );
}
