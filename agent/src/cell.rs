//! Where one run's tools work, and what they may see from there.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
};

use cadre_process::Group;
use cadre_protocol::Run;
use tokio::process::Command;

use crate::{
    Agent, attachments,
    sandbox::{Reach, Sandbox, Walls, has_landlock},
    shell, skills, text,
};

/// In the workspace. No shared audience gets at them.
pub(crate) const PRIVATE: [&str; 2] = ["MEMORY.md", "memory"];

#[derive(Clone)]
pub(crate) struct Cell {
    /// The working folder, which is the workspace unless a sandbox has its own.
    pub(crate) root: PathBuf,
    home: PathBuf,
    pub(crate) tmp: PathBuf,
    /// What the file tools may read besides `root`.
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) hidden: Vec<PathBuf>,
    pub(crate) network: bool,
    pub(crate) sandbox: Sandbox,
    /// Whether a program must not run where Landlock is missing.
    is_strict: bool,
    /// Who its commits are by, unless the pod or its `.gitconfig` says.
    git_name: String,
    git_email: String,
}

/// What a run with a shared audience must not see.
pub(crate) fn private_paths(workspace: &Path) -> Vec<PathBuf> {
    let paths = Vec::from_iter(PRIVATE.into_iter().chain([attachments::PRIVATE]).map(|name| workspace.join(name)));
    paths.iter().filter_map(|path| path.canonicalize().ok()).chain(paths.clone()).collect()
}

impl Cell {
    /// With `elevated`, as if the session had no sandbox.
    pub(crate) fn of(agent: &Agent, run: &Run, elevated: bool) -> io::Result<Self> {
        let (volume, is_shared) = (&agent.volume, run.input.shared_audience);
        let mut cell = Self {
            root: volume.workspace.clone(),
            home: volume.home.clone(),
            tmp: volume.tmp.clone(),
            readable: vec![volume.skills.clone()],
            hidden: if is_shared { private_paths(&volume.workspace) } else { Vec::new() },
            network: run.network,
            sandbox: agent.sandbox.clone(),
            is_strict: false,
            git_name: run.persona.name.clone(),
            git_email: format!("{}@{}.cadre.invalid", run.agent, run.company),
        };
        let sandbox = run.setup.sandbox.as_ref().filter(|_| !elevated);
        if let Some(sandbox) = sandbox {
            let folder =
                volume.sandboxes.join(if sandbox.per_session { run.session_id.to_string() } else { "agent".into() });
            [cell.root, cell.home, cell.tmp] = ["work", "home", "tmp"].map(|name| folder.join(name));
            [&cell.root, &cell.home, &cell.tmp].into_iter().try_for_each(fs::create_dir_all)?;
            fs::write(folder.join("used"), "")?;
            if sandbox.writes_workspace {
                cell.root.clone_from(&volume.workspace);
            }
            cell.readable.extend(skills::FOLDERS.map(|name| volume.workspace.join(name)));
            cell.readable.extend(sandbox.reads_workspace.then(|| volume.workspace.clone()));
            cell.network &= sandbox.network;
        } else if !is_shared {
            return Ok(cell);
        }
        cell.is_strict = sandbox.is_some() || cell.hidden.iter().any(|path| path.exists());
        let token = agent.options.token_file.parent().and_then(|folder| folder.canonicalize().ok());
        cell.sandbox = Sandbox::new(Walls {
            image_but: (!agent.options.confine).then(|| [volume.root.clone()].into_iter().chain(token).collect()),
            // What `setupCommand` installed is there.
            readable: cell.readable.iter().cloned().chain([volume.home.join(".local")]).collect(),
            writable: vec![cell.root.clone(), cell.home.clone(), cell.tmp.clone()],
            hidden: cell.hidden.clone(),
        });
        Ok(cell)
    }

    pub(crate) fn program(
        &self,
        agent: &Agent,
        name: &str,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Command {
        let mut command = shell::program(&agent.volume, name, arguments);
        command.current_dir(&self.root).env("HOME", &self.home).env("TMPDIR", &self.tmp);
        command.env("PYTHONUSERBASE", agent.volume.home.join(".local"));
        let has_identity = text::read(&self.home.join(".gitconfig")).is_ok_and(|config| config.contains("[user]"));
        let identity = [
            ("GIT_AUTHOR_NAME", &self.git_name),
            ("GIT_AUTHOR_EMAIL", &self.git_email),
            ("GIT_COMMITTER_NAME", &self.git_name),
            ("GIT_COMMITTER_EMAIL", &self.git_email),
        ];
        command.envs(identity.into_iter().filter(|(name, _)| !has_identity && std::env::var_os(name).is_none()));
        command
    }

    pub(crate) async fn spawn(&self, reach: Reach, mut command: Command) -> io::Result<Group> {
        if self.is_strict && !has_landlock() {
            return Err(io::Error::other("this session's programs must be confined, and this node has no Landlock"));
        }
        self.sandbox.run(reach, move || Group::spawn(&mut command)).await
    }
}
