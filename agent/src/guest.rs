//! Each member or stranger has a folder. Their runs' tools work there, and reach nothing of anyone
//! else's.
//!
//! | In it | Holds |
//! |---|---|
//! | `work/` | their files and notes, and links to the manifest's files |
//! | `home/`, `tmp/` | `HOME` and `TMPDIR` of their shell |
//! | `received/` | the files that they sent, which their tools can only read |

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::Duration,
};

use cadre_protocol::{Audience, Guest, Run, ToolName};

use crate::{sandbox::Sandbox, volume::Volume};

/// A guest's run finds the files that were sent to it in this folder of its working folder.
pub(crate) const GUEST_MEDIA: &str = "media";
/// An owner's run finds them in this one.
pub(crate) const OWNER_MEDIA: &str = "private-media";
/// In the workspace, these are the owners' alone.
const PRIVATE: [&str; 6] = [
    "MEMORY.md",
    "memory",
    "USER.md",
    OWNER_MEDIA,
    GUEST_MEDIA,
    crate::issue_files::FOLDER,
];
/// A stranger's folder is kept for this long after its last use.
const STRANGER_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
const USED: &str = "used";

pub(crate) struct Folder(PathBuf);

impl Folder {
    pub(crate) fn of(volume: &Volume, guest: &Guest) -> Self {
        let all = if guest.audience == Audience::Member {
            &volume.members
        } else {
            &volume.strangers
        };
        Self(all.join(name(guest)))
    }

    pub(crate) fn work(&self) -> PathBuf {
        self.0.join("work")
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    pub(crate) fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    pub(crate) fn received(&self) -> PathBuf {
        self.0.join("received")
    }

    /// Returns the folders that are in `all`.
    pub(crate) fn each(all: &Path) -> impl Iterator<Item = Self> + use<> {
        all.read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| Self(entry.path()))
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        [self.work(), self.home(), self.tmp(), self.received()]
            .iter()
            .try_for_each(fs::create_dir_all)?;
        fs::write(self.0.join(USED), "")
    }
}

/// Returns the guest's id, with nothing in it that could lead out of a folder.
pub(crate) fn name(guest: &Guest) -> String {
    guest.id.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

/// Returns what no guest may see, even with a sandbox that opens the workspace. A link's target is
/// private too.
pub(crate) fn private_paths(workspace: &Path) -> Vec<PathBuf> {
    let paths = PRIVATE.map(|name| workspace.join(name));
    paths
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .chain(paths.clone())
        .collect()
}

/// Returns the files of the manifest that the run's guest may read, by their paths in the
/// workspace.
pub(crate) fn shared_files(run: &Run) -> impl Iterator<Item = &String> {
    let may_read = run
        .guest
        .as_ref()
        .is_some_and(|guest| guest.reads_manifest_files);
    let is_private = |name: &str| {
        PRIVATE
            .iter()
            .any(|private| Path::new(name).starts_with(private))
    };
    run.workspace
        .files
        .keys()
        .filter(move |name| may_read && !is_private(name))
}

/// Makes the folder of the run's guest, if it has one. A stranger who can only talk leaves none
/// behind.
pub(crate) async fn prepare_folder(
    volume: &Volume,
    run: &Run,
    sandbox: &Sandbox,
) -> io::Result<()> {
    let Some(guest) = &run.guest else {
        return Ok(());
    };
    let has_files = !run.input.files.is_empty()
        || run
            .followers
            .iter()
            .any(|next| !next.input.files.is_empty());
    let has_tools =
        run.tools.iter().any(|tool| *tool != ToolName::Read) || !run.setup.mcp.servers.is_empty();
    let folder = Folder::of(volume, guest);
    if !(has_files
        || has_tools
        || guest.reads_manifest_files
        || run.adapter.is_some()
        || folder.0.exists())
    {
        return Ok(());
    }
    folder.create()?;
    let work = folder.work();
    let mut links = Vec::from_iter(
        shared_files(run).map(|name| (work.join(name), volume.workspace.join(name))),
    );
    links.push((work.join(GUEST_MEDIA), folder.received()));
    // The guest may have put a link anywhere in the folder, so this has no more rights than their
    // tools.
    let link_all = move || {
        for (link, target) in links
            .iter()
            .filter(|(link, _)| link.symlink_metadata().is_err())
        {
            // A file that the guest has put in the link's place stays.
            let _ = link
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| symlink(target, link));
        }
        Ok(())
    };
    sandbox.run(false, link_all).await
}

/// Deletes the folders of strangers who have not come back.
pub(crate) fn forget_strangers(volume: &Volume) {
    for Folder(path) in Folder::each(&volume.strangers) {
        let unused_for = || {
            path.join(USED)
                .metadata()
                .ok()?
                .modified()
                .ok()?
                .elapsed()
                .ok()
        };
        if unused_for() > Some(STRANGER_LIFE) {
            // Leftovers that cannot be removed do no harm.
            let _ = fs::remove_dir_all(
                volume.guest_index(&path.file_name().unwrap_or_default().to_string_lossy()),
            );
            let _ = fs::remove_dir_all(&path);
        }
    }
}
