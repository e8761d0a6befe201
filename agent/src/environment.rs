//! Says where one run's tools work, and what they may see from there.

use std::{ffi::OsStr, fs, io, path::PathBuf, sync::Arc};

use cadre_process::Group;
use cadre_protocol::Run;
use tokio::process::Command;

use crate::{
    guest::{self, Folder},
    sandbox::{NetworkAccess, Sandbox, SandboxPolicy, has_landlock},
    shell, skills, text,
    volume::Volume,
};

/// A program that gets none of the pod's environment still needs these.
const PLAIN_VARIABLES: [&str; 5] = ["LANG", "LC_ALL", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR"];
/// The owners' programs can write to these folders of the image, so no guest may read them.
const SCRATCH_FOLDERS: [&str; 5] = ["/tmp", "/var/tmp", "/dev/shm", "/dev/mqueue", "/run/lock"];
/// Installers put programs in these folders of `~/.local`. The rest of it has the owners' logins
/// and history.
const INSTALL_FOLDERS: [&str; 11] = [
    "bin",
    "include",
    "lib",
    "lib64",
    "libexec",
    "node_modules",
    "pipx/venvs",
    "share/claude/versions",
    "share/pipx/venvs",
    "share/uv/python",
    "share/uv/tools",
];

/// This is the pod or the machine that the agent runs on. Each run's environment is made from it.
pub(crate) struct Host {
    pub(crate) volume: Arc<Volume>,
    /// This confines all work that has no narrower sandbox. In a pod it confines nothing.
    pub(crate) sandbox: Sandbox,
    pub(crate) token_file: PathBuf,
    /// This is true where there is no pod, so that Landlock must confine every tool.
    confines_all: bool,
}

impl Host {
    pub(crate) fn new(volume: Volume, token_file: PathBuf, confines_all: bool) -> Self {
        let sandbox = if confines_all {
            Sandbox::new(SandboxPolicy {
                readable: vec![volume.skills.clone()],
                writable: volume.writable(),
                ..SandboxPolicy::default()
            })
        } else {
            Sandbox::default()
        };
        Self {
            volume: volume.into(),
            sandbox,
            token_file,
            confines_all,
        }
    }
}

#[derive(Clone)]
pub(crate) struct ToolEnvironment {
    pub(crate) volume: Arc<Volume>,
    /// This is the working folder. It is the workspace unless a guest or a sandbox has its own.
    pub(crate) root: PathBuf,
    /// This folder has the `MEMORY.md` and the notes of the run's people.
    pub(crate) notes: PathBuf,
    home: PathBuf,
    pub(crate) tmp: PathBuf,
    /// The file tools may read these besides `root`.
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) hidden: Vec<PathBuf>,
    pub(crate) network: bool,
    pub(crate) sandbox: Sandbox,
    /// If this is true, no program runs where Landlock is missing.
    is_strict: bool,
    has_pod_env: bool,
    /// Commits are made under this name, unless the pod or a `.gitconfig` gives one.
    git_name: String,
    git_email: String,
}

impl ToolEnvironment {
    /// With `elevated`, the environment is as if the session had no sandbox. That does not let a
    /// guest out of their folder.
    pub(crate) fn of(host: &Host, run: &Run, elevated: bool) -> io::Result<Self> {
        let volume = &host.volume;
        let mut environment = Self {
            volume: volume.clone(),
            root: volume.workspace.clone(),
            notes: volume.workspace.clone(),
            home: volume.home.clone(),
            tmp: volume.tmp.clone(),
            readable: vec![volume.skills.clone()],
            hidden: Vec::new(),
            network: run.network,
            sandbox: host.sandbox.clone(),
            is_strict: false,
            has_pod_env: true,
            git_name: run.persona.name.clone(),
            git_email: format!("{}@{}.cadre.invalid", run.agent, run.company),
        };
        let sandbox = run.setup.sandbox.as_ref().filter(|_| !elevated);
        match (&run.guest, sandbox) {
            (None, None) => return Ok(environment),
            (None, Some(sandbox)) => {
                let folder = volume.sandboxes.join(if sandbox.per_session {
                    run.session_id.to_string()
                } else {
                    "agent".into()
                });
                environment.root = folder.join("work");
                environment.home = folder.join("home");
                environment.tmp = folder.join("tmp");
                for path in [&environment.root, &environment.home, &environment.tmp] {
                    fs::create_dir_all(path)?;
                }
                fs::write(folder.join("used"), "")?;
            }
            (Some(guest), _) => {
                let folder = Folder::of(volume, guest);
                environment.root = folder.work();
                environment.notes = folder.work();
                environment.home = folder.home();
                environment.tmp = folder.tmp();
                environment.readable.push(folder.received());
                environment
                    .readable
                    .extend(guest::shared_files(run).map(|name| volume.workspace.join(name)));
                environment.hidden = guest::private_paths(&volume.workspace);
                environment.has_pod_env = guest.has_pod_env;
            }
        }
        let mut writable = vec![
            environment.root.clone(),
            environment.home.clone(),
            environment.tmp.clone(),
        ];
        environment
            .readable
            .extend(skills::FOLDERS.map(|name| volume.workspace.join(name)));
        if let Some(sandbox) = run.setup.sandbox.as_ref() {
            if sandbox.writes_workspace {
                environment.root.clone_from(&volume.workspace);
                writable.push(volume.workspace.clone());
            }
            if sandbox.reads_workspace {
                environment.readable.push(volume.workspace.clone());
            }
            environment.network &= sandbox.network || elevated;
        }
        environment.is_strict = true;
        let token = host
            .token_file
            .parent()
            .and_then(|folder| folder.canonicalize().ok());
        let mut closed = Vec::from_iter([volume.root.clone()].into_iter().chain(token));
        let local = volume.home.join(".local");
        let mut readable = environment.readable.clone();
        if run.guest.is_some() {
            closed.extend(SCRATCH_FOLDERS.map(PathBuf::from));
            readable.extend(INSTALL_FOLDERS.map(|folder| local.join(folder)));
        } else {
            readable.push(local);
        }
        environment.sandbox = Sandbox::new(SandboxPolicy {
            image_but: (!host.confines_all).then_some(closed),
            readable,
            writable,
            hidden: environment.hidden.clone(),
            hides_processes: run.guest.is_some(),
        });
        Ok(environment)
    }

    /// Says whether its programs get this variable from the pod.
    pub(crate) fn inherits(&self, name: &str) -> bool {
        self.has_pod_env && std::env::var_os(name).is_some()
    }

    pub(crate) fn has_pod_env(&self) -> bool {
        self.has_pod_env
    }

    pub(crate) fn program(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Command {
        let mut command = shell::program(&self.volume, name, arguments);
        if !self.has_pod_env {
            let plain = std::env::vars_os()
                .filter(|(name, _)| PLAIN_VARIABLES.iter().any(|plain| name == plain));
            command
                .env_clear()
                .envs(plain)
                .env("PATH", shell::path(&self.volume));
        }
        command
            .current_dir(&self.root)
            .env("HOME", &self.home)
            .env("TMPDIR", &self.tmp);
        command.env("PYTHONUSERBASE", self.volume.home.join(".local"));
        let has_identity =
            text::read(&self.home.join(".gitconfig")).is_ok_and(|config| config.contains("[user]"));
        let identity = [
            ("GIT_AUTHOR_NAME", &self.git_name),
            ("GIT_AUTHOR_EMAIL", &self.git_email),
            ("GIT_COMMITTER_NAME", &self.git_name),
            ("GIT_COMMITTER_EMAIL", &self.git_email),
        ];
        for (name, value) in identity {
            if !has_identity && !self.inherits(name) {
                command.env(name, value);
            }
        }
        command
    }

    pub(crate) async fn spawn(
        &self,
        access: NetworkAccess,
        mut command: Command,
    ) -> io::Result<Group> {
        if self.is_strict && !has_landlock() {
            return Err(io::Error::other(
                "this session's programs must be confined, and this node has no Landlock",
            ));
        }
        self.sandbox
            .run(access, move || Group::spawn(&mut command))
            .await
    }
}
