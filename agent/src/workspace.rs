//! Puts the manifest's files into the workspace.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use cadre_protocol::Workspace;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::{
    sandbox::Sandbox,
    text::read_bytes as read,
    volume::{Volume, replace},
};

/// A brand-new workspace starts with these. They are short, since every call pays for them.
const TEMPLATES: [(&str, &str); 6] = [
    ("AGENTS.md", "(How you work.)\n"),
    (
        "SOUL.md",
        "Be direct and kind. Say so when you do not know.\n",
    ),
    ("IDENTITY.md", "(How you present yourself.)\n"),
    (
        "USER.md",
        "(What the people that you work for want you to know.)\n",
    ),
    ("TOOLS.md", "(Your notes on the tools and services here.)\n"),
    (
        BOOTSTRAP,
        "This workspace is new. First do what you are asked. When it suits, ask what the user \
         would like to be called, note that in USER.md, and empty this file.\n",
    ),
];
pub(crate) const BOOTSTRAP: &str = "BOOTSTRAP.md";

/// Says whether a file is still the template that only says, in brackets, what it is for.
pub(crate) fn is_placeholder(name: &str, text: &str) -> bool {
    // A volume keeps the wording that it began with, which may have a further sentence.
    let is_like = |template: &str| {
        text.starts_with(template.trim_end_matches(")\n")) && text.ends_with(")\n")
    };
    text.starts_with('(')
        && text.lines().count() == 1
        && TEMPLATES
            .iter()
            .any(|(other, template)| *other == name && is_like(template))
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Placed {
    /// These are removed again when the manifest drops them.
    owned: BTreeSet<String>,
    /// These are never written again, even if the agent deletes them.
    seeded: BTreeSet<String>,
    /// The workspace has had its first run, so it is not new, whatever is deleted.
    begun: bool,
}

impl Placed {
    /// Says whether there is no file to write, check or remove.
    fn settles(&self, wanted: &Workspace) -> bool {
        let is_seeded = wanted.seed.keys().all(|name| self.seeded.contains(name));
        self.begun && is_seeded && self.owned.is_empty() && wanted.files.is_empty()
    }
}

pub(crate) struct Placer {
    workspace: PathBuf,
    record: PathBuf,
    /// No run had begun when the process started.
    had_no_session: bool,
    /// This is held while workspace files change, since sessions run side by side.
    pub(crate) writing: Mutex<()>,
}

impl Placer {
    pub(crate) fn new(volume: &Volume) -> Self {
        let had_no_session = volume
            .root
            .join("sessions")
            .read_dir()
            .is_ok_and(|mut sessions| sessions.next().is_none());
        Self {
            workspace: volume.workspace.clone(),
            record: volume.root.join("placed.json"),
            had_no_session,
            writing: Mutex::default(),
        }
    }

    /// Places the files from inside the sandbox, because the agent may have put a symbolic link at
    /// any path.
    pub(crate) async fn place(
        &self,
        wanted: &Workspace,
        templates: bool,
        sandbox: &Sandbox,
    ) -> io::Result<()> {
        let _writing = self.writing.lock().await;
        let before: Placed = match fs::read(&self.record) {
            Ok(record) => serde_json::from_slice(&record)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Placed::default(),
            Err(error) => return Err(error),
        };
        if before.settles(wanted) {
            return Ok(());
        }
        let root = self.workspace.clone();
        let wanted = wanted.clone();
        let earlier = before.clone();
        let templates = templates && self.had_no_session;
        let placed = sandbox
            .run(true, move || place(&root, wanted, templates, earlier))
            .await?;
        if placed != before {
            replace(&self.record, &serde_json::to_vec(&placed)?, 0o644)?;
        }
        Ok(())
    }
}

fn place(
    root: &Path,
    wanted: Workspace,
    templates: bool,
    mut placed: Placed,
) -> io::Result<Placed> {
    let is_new = templates && !placed.begun && root.read_dir()?.next().is_none();
    placed.begun = true;
    if is_new {
        for (name, text) in TEMPLATES {
            replace(&root.join(name), text.as_bytes(), 0o644)?;
        }
    }
    let at =
        |name: &str, error: io::Error| io::Error::new(error.kind(), format!("{name}: {error}"));
    for name in placed
        .owned
        .iter()
        .filter(|name| !wanted.files.contains_key(*name))
    {
        // The agent may have removed it first.
        let _ = fs::remove_file(root.join(name));
    }
    for (name, text) in &wanted.files {
        if read(&root.join(name)).ok().as_deref() != Some(text.as_bytes()) {
            replace(&root.join(name), text.as_bytes(), 0o444).map_err(|error| at(name, error))?;
        }
    }
    for (name, text) in wanted
        .seed
        .into_iter()
        .filter(|(name, _)| !wanted.files.contains_key(name))
    {
        let path = root.join(&name);
        let is_template = || {
            let now = read(&path)
                .ok()
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .unwrap_or_default();
            TEMPLATES.contains(&(&name, &now)) || is_placeholder(&name, &now)
        };
        if !placed.seeded.contains(&name) && (path.symlink_metadata().is_err() || is_template()) {
            replace(&path, text.as_bytes(), 0o644).map_err(|error| at(&name, error))?;
        }
        placed.seeded.insert(name);
    }
    placed.owned = wanted.files.into_keys().collect();
    Ok(placed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest(files: &[(&str, &str)], seed: &[(&str, &str)]) -> Workspace {
        let map = |pairs: &[(&str, &str)]| {
            pairs
                .iter()
                .map(|(a, b)| (a.to_string(), b.to_string()))
                .collect()
        };
        Workspace {
            files: map(files),
            seed: map(seed),
        }
    }

    #[test]
    fn templates_come_once_and_give_way_to_a_seed() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let placed = place(root, manifest(&[], &[]), true, Placed::default()).unwrap();
        let placed = place(root, manifest(&[], &[("USER.md", "Sam")]), true, placed).unwrap();
        assert_eq!(
            (
                fs::read_to_string(root.join("USER.md")).unwrap(),
                root.join(BOOTSTRAP).exists()
            ),
            ("Sam".into(), true)
        );
        root.read_dir()
            .unwrap()
            .for_each(|entry| fs::remove_file(entry.unwrap().path()).unwrap());
        place(root, manifest(&[], &[]), true, placed).unwrap();
        assert_eq!(root.read_dir().unwrap().count(), 0);
    }

    #[test]
    fn files_follow_the_manifest_and_a_seed_is_written_once() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let text = |name: &str| fs::read_to_string(folder.path().join(name)).ok();
        let seed = [("kept", "seed"), ("deleted", "seed")];
        let placed = place(
            root,
            manifest(&[("a/b", "1"), ("dropped", "1")], &seed),
            false,
            Placed::default(),
        )
        .unwrap();
        assert_eq!(
            (text("a/b"), text("deleted")),
            (Some("1".into()), Some("seed".into()))
        );

        fs::write(root.join("kept"), "mine").unwrap();
        fs::remove_file(root.join("deleted")).unwrap();
        place(root, manifest(&[("a/b", "2")], &seed), false, placed).unwrap();
        assert_eq!(
            ["a/b", "dropped", "kept", "deleted"].map(text),
            [Some("2".into()), None, Some("mine".into()), None]
        );
    }
}
