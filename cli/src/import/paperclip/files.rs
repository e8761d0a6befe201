//! The files of a package. Each is left behind unless something carries it over, so that none can
//! go missing in silence.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use crate::{files::read_text, import::report::Report};

/// Version control and file managers make these, and they are no part of a package.
const CLUTTER: [&str; 6] = [
    ".git",
    ".gitignore",
    ".gitkeep",
    ".DS_Store",
    "__MACOSX",
    "Thumbs.db",
];
/// The report names this many of the files of a folder that is left behind whole.
const NAMED_FILES: usize = 5;

/// All paths are from the package's root.
pub(super) struct Files {
    root: PathBuf,
    all: BTreeSet<PathBuf>,
    settled: RefCell<BTreeSet<PathBuf>>,
}

fn advice(path: &Path) -> &'static str {
    match path.iter().next().and_then(|top| top.to_str()) {
        Some("skills") => {
            "a company's skill is up to 200 KiB of text with no folders; push the skill to the \
             agents' workspaces instead"
        }
        Some("agents") => {
            "an Agent's manifest holds up to 64 text files of 200 KiB in all, and none that is \
             hidden; copy it in with `cadre workspace push`"
        }
        _ => {
            "Cadre has no place for it; if an agent needs it, copy it in with `cadre workspace push`"
        }
    }
}

impl Files {
    pub(super) fn list(root: &Path) -> Result<Self> {
        let is_content = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(CLUTTER.contains(&&*name) || name.starts_with("._"))
        };
        let mut all = BTreeSet::new();
        for entry in WalkDir::new(root).into_iter().filter_entry(is_content) {
            let entry = entry?;
            if entry.depth() > 0 && !entry.file_type().is_dir() {
                all.insert(entry.path().strip_prefix(root)?.to_owned());
            }
        }
        Ok(Self {
            root: root.into(),
            all,
            settled: RefCell::default(),
        })
    }

    pub(super) fn has(&self, file: &Path) -> bool {
        self.all.contains(file)
    }

    /// Returns the files within a folder that nothing has settled yet, in order of path.
    pub(super) fn unsettled(&self, folder: &Path) -> Vec<PathBuf> {
        let settled = self.settled.borrow();
        let onward = self.all.range(folder.to_owned()..);
        let within = onward.take_while(|file| file.starts_with(folder));
        within
            .filter(|file| !settled.contains(*file))
            .cloned()
            .collect()
    }

    /// Returns a file's text, with Unix line ends.
    pub(super) fn read(&self, file: &Path) -> Result<String> {
        let path = self.root.join(file);
        // A link in a package from elsewhere could name any file of this machine.
        ensure!(
            path.symlink_metadata()?.is_file(),
            "it is a link; put the file itself there"
        );
        Ok(read_text(&path)?.replace("\r\n", "\n").replace('\r', "\n"))
    }

    /// Records that a file was carried over, or that the report has a line of its own for it.
    pub(super) fn settle(&self, file: &Path) {
        self.settled.borrow_mut().insert(file.into());
    }

    /// Reports every other file. A folder of which nothing was settled gets one line.
    pub(super) fn report_the_rest(&self, report: &Report) {
        let settled = self.settled.borrow();
        let used = BTreeSet::from_iter(settled.iter().flat_map(|file| file.ancestors()));
        let mut left = BTreeMap::<&Path, Vec<String>>::new();
        for file in self.all.difference(&settled) {
            let topmost = file
                .ancestors()
                .take_while(|path| !used.contains(path))
                .last();
            left.entry(topmost.unwrap_or(file))
                .or_default()
                .push(file.display().to_string());
        }
        for (path, files) in left {
            let mut text = advice(path).to_owned();
            if !self.has(path) {
                text += &format!(
                    "; it has {}",
                    files[..files.len().min(NAMED_FILES)].join(", ")
                );
            }
            if files.len() > NAMED_FILES {
                text += &format!(" and {} more", files.len() - NAMED_FILES);
            }
            report.left_behind(&path.display().to_string(), text);
        }
    }
}
