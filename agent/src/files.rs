//! Tools reach files through this. It allows the working folder and the skills and nothing else, so
//! that an agent without `exec` can read neither its token nor other people's transcripts.

use std::{
    fs::File,
    io::{Error, ErrorKind, Result},
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use crate::{
    file_kind::{FileKind, is_document_name},
    text,
    volume::replace,
};

const LISTING_BYTES: usize = 2000;

/// Names some lines of a file.
pub(crate) struct Excerpt {
    pub(crate) path: String,
    /// This is the first line, counted from 1.
    pub(crate) offset: Option<usize>,
    /// This is the most lines to read.
    pub(crate) limit: Option<usize>,
}

impl Excerpt {
    /// Returns those lines of the file's text, cut to about `bytes`.
    pub(crate) fn of(&self, text: &str, bytes: usize) -> String {
        let Self {
            path,
            offset,
            limit,
        } = self;
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        let first = offset.unwrap_or(1).max(1) - 1;
        if first >= lines.len() {
            return format!("[{path} has {} lines]", lines.len());
        }
        let mut shown = String::new();
        let mut next = first;
        for line in lines[first..]
            .iter()
            .take(limit.filter(|lines| *lines > 0).unwrap_or(usize::MAX))
        {
            if shown.len() + line.len() > bytes && next > first {
                break;
            }
            shown += &text::shorten(line, bytes);
            next += 1;
        }
        if next < lines.len() {
            shown += &format!(
                "\n[{} more lines; go on with offset {}]",
                lines.len() - next,
                next + 1
            );
        }
        shown
    }
}

/// This is an open file, with what its first bytes say that it is.
pub(crate) struct Opened {
    pub(crate) file: File,
    pub(crate) kind: FileKind,
}

#[derive(Default)]
pub(crate) struct Files {
    /// This path has no symbolic links.
    pub(crate) root: PathBuf,
    /// These may be read and changed besides `root`.
    pub(crate) also_writable: Vec<PathBuf>,
    /// These may be read besides `root`.
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) hidden: Vec<PathBuf>,
    /// The manifest owns these files.
    pub(crate) owned: Vec<PathBuf>,
}

impl Files {
    /// Returns where `path` really leads, whether or not it exists yet.
    fn resolve(&self, path: &str, besides: &[PathBuf]) -> Result<PathBuf> {
        // Models put `workspace/` before a path. That means the workspace itself, unless it has
        // such a folder.
        let inner = path
            .trim_start_matches("./")
            .trim_start_matches('/')
            .strip_prefix("workspace/");
        let is_literal =
            self.root.join("workspace").exists() || self.root.starts_with("/workspace");
        let full = self
            .root
            .join(inner.filter(|_| !is_literal).unwrap_or(path));
        let existing = full
            .ancestors()
            .find(|part| part.symlink_metadata().is_ok())
            .ok_or(ErrorKind::NotFound)?;
        let rest = full.strip_prefix(existing).map_err(Error::other)?;
        let mut real = existing.canonicalize()?;
        real.extend(rest);
        if !besides
            .iter()
            .chain(&self.also_writable)
            .chain([&self.root])
            .any(|root| real.starts_with(root))
            || rest.components().any(|part| part == Component::ParentDir)
        {
            return Err(Error::other(format!(
                "{path} is outside the workspace; use a path relative to it"
            )));
        }
        if self.hidden.iter().any(|hidden| real.starts_with(hidden)) {
            return Err(Error::other(format!(
                "{path} is private, and others may be listening here"
            )));
        }
        Ok(real)
    }

    pub(crate) fn bytes(&self, path: &str) -> Result<Vec<u8>> {
        let real = self.resolve(path, &self.readable)?;
        text::read_bytes(&real).map_err(|error| self.unreadable(path, &real, &error))
    }

    pub(crate) fn open(&self, path: &str) -> Result<Opened> {
        let file = text::open(&self.resolve(path, &self.readable)?)?;
        let kind = FileKind::of_file(path, &file)?;
        Ok(Opened { file, kind })
    }

    /// Refuses a path where saving text would destroy a document or a picture, or make a document
    /// that nothing opens.
    pub(crate) fn ensure_takes_text(&self, path: &str) -> Result<()> {
        let takes_text = match self.open(path) {
            Ok(opened) => opened.kind == FileKind::Other,
            Err(_) => !is_document_name(path),
        };
        if takes_text {
            return Ok(());
        }
        Err(Error::other(format!(
            "{path} is not a plain text file, so nothing was changed. Make or change it with a \
             program, or write your text to a .md or .csv file"
        )))
    }

    /// Returns the names in a folder that this run may see.
    fn listing(&self, folder: &Path) -> String {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let visible = entries
            .map(|entry| entry.path())
            .filter(|path| !self.hidden.contains(path));
        let name = |path: PathBuf| {
            format!(
                "{}{}",
                path.file_name().unwrap_or_default().display(),
                if path.is_dir() { "/" } else { "" }
            )
        };
        let mut names = Vec::from_iter(visible.map(name));
        names.sort();
        if names.is_empty() {
            "nothing".into()
        } else {
            text::shorten(&names.join(", "), LISTING_BYTES)
        }
    }

    /// Returns an error that tells the model what to do instead.
    fn unreadable(&self, path: &str, real: &Path, error: &Error) -> Error {
        Error::other(
            match (error.kind(), real.parent().filter(|folder| folder.is_dir())) {
                (ErrorKind::NotFound, Some(folder)) => {
                    format!(
                        "{path} does not exist. Its folder has: {}",
                        self.listing(folder)
                    )
                }
                (ErrorKind::NotFound, None) => {
                    format!(
                        "{path} does not exist. Your workspace has: {}",
                        self.listing(&self.root)
                    )
                }
                (ErrorKind::InvalidData, _) => format!(
                    "{path} is not UTF-8 text, a document or a picture, so read cannot show it. \
                     Convert it with a command if you can, or ask for it as UTF-8 text"
                ),
                _ => format!("cannot read {path}: {error}"),
            },
        )
    }

    /// Returns the text exactly as it is saved, so that an edit changes nothing else.
    pub(crate) fn text(&self, path: &str) -> Result<String> {
        let bytes = self.bytes(path)?;
        self.ensure_takes_text(path)?;
        String::from_utf8(bytes).map_err(|_| Error::other(format!("{path} is not UTF-8 text")))
    }

    pub(crate) fn writable(&self, path: &str) -> Result<PathBuf> {
        let real = self.resolve(path, &[])?;
        if self.owned.contains(&real) {
            Err(Error::other(format!(
                "{path} comes from the Agent's manifest and is read-only"
            )))
        } else {
            Ok(real)
        }
    }

    pub(crate) fn save(&self, path: &str, text: &str) -> Result<()> {
        let real = self.writable(path)?;
        self.ensure_takes_text(path)?;
        let mode = real
            .metadata()
            .map_or(0o644, |metadata| metadata.permissions().mode());
        replace(&real, text.as_bytes(), mode)
            .map_err(|error| Error::other(format!("cannot write {path}: {error}")))
    }

    /// Returns the excerpt, cut to about `bytes`, or the names in a folder.
    pub(crate) fn read(&self, excerpt: Excerpt, bytes: usize) -> Result<String> {
        let path = &excerpt.path;
        let real = self.resolve(path, &self.readable)?;
        if real.is_dir() {
            return Ok(format!("{path} is a folder, with: {}", self.listing(&real)));
        }
        let text = text::read(&real).map_err(|error| self.unreadable(path, &real, &error))?;
        Ok(excerpt.of(&text, bytes))
    }

    pub(crate) fn ensure_absent(&self, path: &str) -> Result<()> {
        match self.writable(path)?.metadata() {
            Ok(metadata) if metadata.is_file() && metadata.len() > 0 => Err(Error::other(format!(
                "{path} exists and you have not read it, so nothing was written. Read it first"
            ))),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    fn workspace() -> (tempfile::TempDir, Files) {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("workspace");
        fs::create_dir(&root).unwrap();
        (
            folder,
            Files {
                owned: vec![root.join("AGENTS.md")],
                root,
                ..Files::default()
            },
        )
    }

    #[test]
    fn no_spelling_of_a_path_leaves_the_workspace_or_changes_an_owned_file() {
        let (folder, files) = workspace();
        fs::write(files.root.join("AGENTS.md"), "owned").unwrap();
        symlink(folder.path(), files.root.join("out")).unwrap();
        symlink(folder.path().join("absent"), files.root.join("dangling")).unwrap();
        symlink("AGENTS.md", files.root.join("alias")).unwrap();
        let absolute = folder.path().join("x").display().to_string();
        for path in [
            "../x",
            "new/../../x",
            "out/x",
            "dangling",
            "./AGENTS.md",
            "alias",
            "",
            &absolute,
        ] {
            assert!(files.save(path, "x").is_err(), "{path}");
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        assert_eq!(files.text("alias").unwrap(), "owned");
    }

    #[test]
    fn a_long_file_is_read_in_parts() {
        let (_folder, files) = workspace();
        files.save("a/b", "1\n2\n3\n4\n").unwrap();
        let read = |offset, limit, bytes| {
            files
                .read(
                    Excerpt {
                        path: "a/b".into(),
                        offset,
                        limit,
                    },
                    bytes,
                )
                .unwrap()
        };
        assert_eq!(
            read(Some(2), Some(1), 100),
            "2\n\n[2 more lines; go on with offset 3]"
        );
        assert_eq!(
            read(None, None, 6),
            "1\n2\n3\n\n[1 more lines; go on with offset 4]"
        );
        assert_eq!(read(Some(9), None, 100), "[a/b has 4 lines]");
    }
}
