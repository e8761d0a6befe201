//! The files that a package's agents start with: those beside an `AGENTS.md`, and their teams'.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;

use super::package::{Entry, Names, Package, TEXT_BYTES};

/// These are the limits of an Agent's `workspace.seed`.
const SEED_FILES: usize = 64;
const PATH_CHARS: usize = 200;

/// An agent's `workspace.seed`.
pub(super) struct Seed {
    pub(super) files: BTreeMap<String, String>,
    room: usize,
}

impl Seed {
    /// Returns whether there was room for the file.
    fn add(&mut self, path: String, text: String) -> bool {
        let fits = self.files.len() < SEED_FILES
            && path.chars().count() <= PATH_CHARS
            && text.len() <= self.room;
        if fits {
            self.room -= text.len();
            self.files.insert(path, text);
        }
        fits
    }
}

fn own_files(agent: &Entry, agents: &[Entry], package: &Package) -> Result<Seed> {
    let instructions = agent.body.as_deref().unwrap_or_default();
    let mut seed = Seed {
        files: BTreeMap::new(),
        room: TEXT_BYTES.saturating_sub(instructions.len()),
    };
    let is_anothers = |file: &Path| {
        agents.iter().any(|other| {
            !agent.folder.starts_with(&other.folder) && file.starts_with(&other.folder)
        })
    };
    let mut files = package.files.unsettled(&agent.folder);
    // The files that go into the prompt are at the top, so those get room first.
    files.sort_by_key(|file| file.iter().count());
    for file in files.iter().filter(|file| !is_anothers(file)) {
        let path = file.strip_prefix(&agent.folder)?.to_string_lossy();
        // A hidden file, such as `.env`, may hold secrets.
        let is_hidden = path.split('/').any(|part| part.starts_with('.'));
        if !is_hidden
            && let Ok(text) = package.files.read(file)
            && seed.add(path.into(), text)
        {
            package.files.settle(file);
        }
    }
    Ok(seed)
}

/// Cadre's teams follow from `reportsTo`, so a team's file only goes to its members to read.
fn share_team(
    mut team: Entry,
    names: &Names,
    seeds: &mut BTreeMap<String, Seed>,
    package: &Package,
) -> Result<()> {
    let mut references = team.front.take("includes").texts().unwrap_or_default();
    references.extend(team.front.take("manager").text());
    team.front.ignore();
    let members = Vec::from_iter(
        references
            .iter()
            .filter_map(|reference| names.get(reference)),
    );
    let path = team.file.display().to_string();
    let text = package.files.read(&team.file)?;
    let mut readers = Vec::new();
    for (name, seed) in seeds.iter_mut().filter(|(name, _)| members.contains(name)) {
        if seed.add(path.clone(), text.clone()) {
            readers.push(name.as_str());
        }
    }
    let report = &package.source.report;
    if readers.is_empty() {
        report.left_behind(
            &path,
            "teams follow from reportsTo; put what matters in its manager's instructions",
        );
    } else {
        report.note(format_args!(
            "{path} is now only a file in the workspace of {}, since teams follow from reportsTo.",
            readers.join(", ")
        ));
    }
    Ok(())
}

/// Returns the seed of each agent, by the agent's name.
pub(super) fn seeds(
    agents: &[Entry],
    names: &Names,
    package: &Package,
) -> Result<BTreeMap<String, Seed>> {
    let mut seeds = BTreeMap::new();
    for agent in agents {
        seeds.insert(agent.name.clone(), own_files(agent, agents, package)?);
    }
    for team in package.entries(&["teams"], "TEAM.md", 63)? {
        share_team(team, names, &mut seeds, package)?;
    }
    Ok(seeds)
}
