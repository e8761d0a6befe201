//! Keeps copies of Issues' files on the volume, as `issue-files/ISSUE/NAME`.
//!
//! Each copy has a marker, which holds the id of its version. So a version is fetched once, the
//! agent's edits to it last until a new version comes, and the agent's own files are never deleted.

use std::{
    fs, io,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use cadre_protocol::files::IssueFile;
use walkdir::WalkDir;

use crate::{files::Files, text, volume::replace};

pub(crate) const FOLDER: &str = "issue-files";
/// No Issue's name begins with a dot.
const MARKERS: &str = ".placed";
/// A copy is kept for this long after the last run that was given it.
const LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) fn path_of(file: &IssueFile) -> String {
    format!("{FOLDER}/{}/{}", file.issue, file.name)
}

fn marker_of(file: &IssueFile) -> String {
    format!("{FOLDER}/{MARKERS}/{}/{}", file.issue, file.name)
}

struct PlacedFile {
    path: PathBuf,
    marker: PathBuf,
    bytes: u64,
    used_at: SystemTime,
}

/// All paths go through [`Files`], so no link that the agent has made leads out of its folder.
pub(super) struct Shelf(Files);

impl Shelf {
    pub(super) fn within(root: PathBuf) -> Self {
        Self(Files {
            root,
            ..Files::default()
        })
    }

    /// Returns whether this version is there already, and if so notes that it is in use.
    pub(super) fn renew(&self, file: &IssueFile) -> io::Result<bool> {
        let marker = self.0.writable(&marker_of(file))?;
        let is_current = text::read(&marker).is_ok_and(|id| id == file.id.to_string());
        if !is_current || !self.0.writable(&path_of(file))?.is_file() {
            return Ok(false);
        }
        text::open(&marker)?.set_modified(SystemTime::now())?;
        Ok(true)
    }

    pub(super) fn put(&self, file: &IssueFile, bytes: &[u8]) -> io::Result<()> {
        // The agent may have made its workspace a repository.
        self.0.save(&format!("{FOLDER}/.gitignore"), "*\n")?;
        replace(&self.0.writable(&path_of(file))?, bytes, 0o644)?;
        // The marker has the file's name, under which `save` may refuse plain text.
        let marker = self.0.writable(&marker_of(file))?;
        replace(&marker, file.id.to_string().as_bytes(), 0o644)
    }

    /// Returns the copies, with the one that was used last at the front.
    fn copies(&self) -> io::Result<Vec<PlacedFile>> {
        let markers = self.0.writable(&format!("{FOLDER}/{MARKERS}"))?;
        let read = |entry: walkdir::DirEntry| {
            let name = entry.path().strip_prefix(&markers).ok()?.to_str()?;
            let path = self.0.writable(&format!("{FOLDER}/{name}")).ok()?;
            Some(PlacedFile {
                bytes: path.metadata().map_or(0, |metadata| metadata.len()),
                used_at: entry.metadata().ok()?.modified().ok()?,
                marker: entry.into_path(),
                path,
            })
        };
        let entries = WalkDir::new(&markers).min_depth(2).max_depth(2);
        let mut copies = Vec::from_iter(entries.into_iter().flatten().filter_map(read));
        copies.sort_by_key(|copy| std::cmp::Reverse(copy.used_at));
        Ok(copies)
    }

    /// Of the copies that are not `needed`, this deletes the old ones and those that pass `room`.
    pub(super) fn clear_others(&self, needed: &[IssueFile], room: u64) -> io::Result<()> {
        let mut held = 0;
        for copy in self.copies()? {
            if needed.iter().any(|file| copy.path.ends_with(path_of(file))) {
                continue;
            }
            held += copy.bytes;
            let is_old = copy.used_at.elapsed().is_ok_and(|age| age > LIFE);
            if !is_old && held <= room {
                continue;
            }
            for path in [copy.path, copy.marker] {
                // The agent may have moved the file, and its folder may have other files.
                let _ = fs::remove_file(&path);
                let _ = path.parent().map(fs::remove_dir);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    fn file(name: &str) -> IssueFile {
        IssueFile {
            id: Uuid::new_v4(),
            issue: "report".into(),
            name: name.into(),
            ..IssueFile::default()
        }
    }

    fn shelf() -> (tempfile::TempDir, Shelf) {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("own");
        fs::create_dir(&root).unwrap();
        (folder, Shelf::within(root))
    }

    #[test]
    fn an_edited_copy_stays_until_a_new_version_comes() {
        let (_folder, shelf) = shelf();
        let first = file("a.txt");
        assert!(!shelf.renew(&first).unwrap());
        shelf.put(&first, b"given").unwrap();
        shelf.0.save(&path_of(&first), "edited").unwrap();
        assert!(shelf.renew(&first).unwrap());
        assert!(!shelf.renew(&file("a.txt")).unwrap());
    }

    #[test]
    fn a_document_is_placed_like_any_file() {
        let (_folder, shelf) = shelf();
        let report = file("report.pdf");
        shelf.put(&report, b"%PDF-1.7").unwrap();
        assert!(shelf.renew(&report).unwrap());
    }

    #[test]
    fn room_is_made_only_from_copies_that_are_not_needed() {
        let (_folder, shelf) = shelf();
        let [needed, other, own] = ["needed", "other", "own"].map(file);
        shelf.put(&needed, b"1234").unwrap();
        shelf.put(&other, b"1234").unwrap();
        shelf.0.save(&path_of(&own), "1234").unwrap();
        let left_with = |room| {
            let needed_now = std::slice::from_ref(&needed);
            shelf.clear_others(needed_now, room).unwrap();
            [&needed, &other, &own].map(|file| shelf.0.bytes(&path_of(file)).is_ok())
        };
        assert_eq!(left_with(4), [true, true, true]);
        assert_eq!(left_with(3), [true, false, true]);
    }

    #[test]
    fn a_link_leads_no_file_out_of_the_folder() {
        let (folder, shelf) = shelf();
        std::os::unix::fs::symlink(folder.path(), shelf.0.root.join(FOLDER)).unwrap();
        assert!(shelf.put(&file("a.txt"), b"given").is_err());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
