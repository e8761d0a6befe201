//! Finds which files a run's memory is made of.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use cadre_protocol::{AgentRequest, Exchange, Run};
use chrono::DateTime;
use walkdir::WalkDir;
use wildmatch::WildMatch;

use crate::{
    environment::ToolEnvironment,
    gateway::Gateway,
    volume::{Volume, replace},
};

/// These are in the folder of a run's notes.
const NOTES: [&str; 2] = ["MEMORY.md", "memory"];
const MAX_FILES: usize = 20_000;
/// One search fetches at most this many pages of conversations. Later ones do the rest.
const MAX_PAGES: usize = 25;

/// Returns the files at or under `start` whose path from there fits `pattern`. No link is followed.
fn walk(start: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let is_real = start.canonicalize().is_ok_and(|real| real == start);
    let pattern = WildMatch::new_case_insensitive(&pattern.replace("**/", "*"));
    let entries = WalkDir::new(start)
        .into_iter()
        .take_while(move |_| is_real)
        .flatten();
    let root = start.to_owned();
    let files = entries
        .filter(|entry| entry.file_type().is_file())
        .map(walkdir::DirEntry::into_path);
    files
        .filter(move |file| {
            *file == root
                || file
                    .strip_prefix(&root)
                    .is_ok_and(|rest| pattern.matches(&rest.to_string_lossy()))
        })
        .take(MAX_FILES)
}

/// Brings the copy of an agent's conversations up to date: a Markdown file a day.
async fn fetch(gateway: &Gateway, run: &Run, owner: &str, folder: &Path) -> io::Result<()> {
    let cursor = folder.join("cursor");
    for _ in 0..MAX_PAGES {
        let after = fs::read_to_string(&cursor)
            .ok()
            .and_then(|text| text.parse().ok())
            .unwrap_or(0);
        let exchanges: Vec<Exchange> = gateway
            .ask(
                run,
                &AgentRequest::Conversations {
                    agent: owner.into(),
                    after,
                },
            )
            .await?;
        let Some(last) = exchanges.last() else { break };
        fs::create_dir_all(folder)?;
        for Exchange {
            at,
            asked,
            answered,
        } in &exchanges
        {
            let time = DateTime::from_timestamp_micros(*at).unwrap_or_default();
            let mut day = File::options()
                .append(true)
                .create(true)
                .open(folder.join(format!("{}.md", time.date_naive())))?;
            write!(
                day,
                "## {} UTC\n\nUser: {asked}\n\n{owner}: {answered}\n\n",
                time.format("%R")
            )?;
        }
        replace(&cursor, last.at.to_string().as_bytes(), 0o600)?;
    }
    Ok(())
}

/// Returns the notes of the run's own people, by their paths.
pub(super) fn notes(environment: &ToolEnvironment) -> impl Iterator<Item = (String, PathBuf)> {
    NOTES
        .into_iter()
        .flat_map(|name| walk(&environment.notes.join(name), "*.md"))
        .filter_map(|file| named(&environment.notes, file))
}

fn named(folder: &Path, file: PathBuf) -> Option<(String, PathBuf)> {
    Some((file.strip_prefix(folder).ok()?.to_str()?.to_owned(), file))
}

/// Returns the files by the paths that results have. A guest gets their own notes, and nothing
/// private.
pub(super) async fn of(
    volume: &Volume,
    gateway: &Gateway,
    run: &Run,
    environment: &ToolEnvironment,
) -> io::Result<BTreeMap<String, PathBuf>> {
    let workspace = &volume.workspace;
    let copies = volume.root.join("index/conversations");
    let collections = &run.setup.collections;
    let mut files = BTreeMap::new();
    for collection in collections {
        let found = collection
            .path
            .iter()
            .flat_map(|path| walk(&workspace.join(path), &collection.pattern));
        let open = found.filter(|file| {
            !environment
                .hidden
                .iter()
                .any(|hidden| file.starts_with(hidden))
        });
        files.extend(open.filter_map(|file| named(workspace, file)));
    }
    files.extend(notes(environment));
    let is_shared = |owner: &std::ffi::OsStr| {
        collections
            .iter()
            .any(|collection| collection.agent.as_deref() == owner.to_str())
    };
    // What is no longer shared is not kept.
    for copy in copies
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(|copy| run.guest.is_none() && !is_shared(&copy.file_name()))
    {
        fs::remove_dir_all(copy.path())?;
    }
    for (name, owner) in collections
        .iter()
        .filter_map(|collection| Some((&collection.name, collection.agent.as_ref()?)))
    {
        fetch(gateway, run, owner, &copies.join(owner)).await?;
        files.extend(
            walk(&copies.join(owner), "*.md")
                .filter_map(|day| Some((format!("{name}:{}", day.file_name()?.to_str()?), day))),
        );
    }
    Ok(files)
}

#[test]
fn a_source_has_at_most_20_000_files() {
    let folder = tempfile::tempdir().unwrap();
    (0..20_001)
        .for_each(|number| std::fs::write(folder.path().join(format!("{number}.md")), "").unwrap());
    assert_eq!(
        walk(&folder.path().canonicalize().unwrap(), "*.md").count(),
        20_000
    );
}
