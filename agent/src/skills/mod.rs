//! Skills are bundled, the company's or the workspace's. Of those with one name, the last wins.

mod file;
mod listing;

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use cadre_protocol::Skills;
pub(crate) use file::{Fault, Skill};
pub(crate) use listing::{Listing, listing};
use serde_json::Value;
use walkdir::WalkDir;

use crate::{
    shell, text,
    volume::{Volume, replace},
};

/// These folders are in the workspace. A skill in the second wins over one in the first.
pub(crate) const FOLDERS: [&str; 2] = [".agents/skills", "skills"];
pub(crate) const CREATOR: &str = "skill-creator";
const BUNDLED: [(&str, &str); 2] = [
    ("github", include_str!("github.md")),
    (CREATOR, include_str!("skill-creator.md")),
];
/// As in OpenClaw, skills may be grouped in folders to this depth.
const GROUP_DEPTH: usize = 6;
/// Each run looks for skills, so a large tree among them must not hold it up.
const SEARCHED_ENTRIES: usize = 20_000;

/// Puts the bundled and the company's skills on the volume, where tools can read and run them.
pub(crate) fn install(folder: &Path, settings: &Skills) -> io::Result<()> {
    let bundled = BUNDLED.map(|(name, text)| {
        (
            name,
            BTreeMap::from([("SKILL.md".to_owned(), text.to_owned())]),
        )
    });
    let mut wanted = BTreeMap::from_iter(bundled.iter().map(|(name, files)| (*name, files)));
    wanted.extend(
        settings
            .entries
            .iter()
            .filter_map(|(name, entry)| Some((name.as_str(), entry.files.as_ref()?))),
    );
    for skill in folder.read_dir()?.flatten() {
        match wanted.get(&*skill.file_name().to_string_lossy()) {
            None => fs::remove_dir_all(skill.path())?,
            Some(files) => {
                let mut dropped = skill
                    .path()
                    .read_dir()?
                    .flatten()
                    .filter(|file| !files.contains_key(&*file.file_name().to_string_lossy()));
                dropped.try_for_each(|file| fs::remove_file(file.path()))?;
            }
        }
    }
    for (name, files) in wanted {
        for (file, text) in files {
            let path = folder.join(name).join(file);
            if !text::read_bytes(&path).is_ok_and(|now| now == text.as_bytes()) {
                replace(&path, text.as_bytes(), 0o555)?;
            }
        }
    }
    Ok(())
}

/// Returns the folders below `root` that have a `SKILL.md`, and are within no other that has one.
fn skill_folders(root: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    let mut walk = WalkDir::new(root)
        .min_depth(1)
        .max_depth(GROUP_DEPTH)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    for _ in 0..SEARCHED_ENTRIES {
        let entry = match walk.next() {
            Some(Ok(entry)) if entry.file_type().is_dir() => entry,
            Some(_) => continue,
            None => break,
        };
        let name = entry.file_name().to_string_lossy();
        if name.starts_with('.') || name == "node_modules" {
            walk.skip_current_dir();
        } else if entry.path().join("SKILL.md").is_file() {
            walk.skip_current_dir();
            folders.push(entry.into_path());
        }
    }
    folders
}

/// Returns the folder of each skill below `root`, by the name that an agent would know it by.
pub fn find_skills(root: &Path) -> BTreeMap<String, PathBuf> {
    let named = |folder: PathBuf| {
        let (folder_name, skill) = read(&folder);
        (skill.map_or(folder_name, |skill| skill.name), folder)
    };
    skill_folders(root).into_iter().map(named).collect()
}

/// Returns the folder's name, and the skill in it.
fn read(folder: &Path) -> (String, Result<Skill, Fault>) {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let location = folder.join("SKILL.md");
    let text = text::read(&location).map_err(|error| Fault::Unreadable(error.to_string()));
    let skill = text.and_then(|text| Skill::parse(&text, &name, location));
    (name.into(), skill)
}

/// Reads each skill below `root`, by the name of its folder.
pub(crate) fn scan(root: &Path) -> Vec<(String, Result<Skill, Fault>)> {
    skill_folders(root)
        .iter()
        .map(|folder| read(folder))
        .collect()
}

pub(crate) struct SkillFolders {
    folders: Vec<PathBuf>,
    path: std::ffi::OsString,
}

impl SkillFolders {
    pub(crate) fn of(volume: &Volume) -> Self {
        Self {
            folders: [volume.skills.clone()]
                .into_iter()
                .chain(FOLDERS.map(|name| volume.workspace.join(name)))
                .collect(),
            path: shell::path(volume),
        }
    }

    /// Returns the skills that this agent has, and one word for each that cannot be read.
    pub(crate) fn load(&self, settings: &Skills) -> (Vec<Skill>, BTreeMap<String, String>) {
        let lacking = settings.entries.iter().filter(|(_, entry)| {
            entry
                .files
                .as_ref()
                .is_some_and(|files| !files.contains_key("SKILL.md"))
        });
        let mut faults = BTreeMap::from_iter(
            lacking.map(|(name, _)| (format!("skill/{name}"), "ConfigMapHasNoSkillFile".into())),
        );
        let mut skills = BTreeMap::new();
        for (place, folder) in self.folders.iter().enumerate() {
            for (folder, read) in scan(folder) {
                match read {
                    // The Company's name for a skill is the one that its settings and allowlists
                    // use.
                    Ok(skill) if place == 0 => drop(skills.insert(
                        folder.clone(),
                        Skill {
                            name: folder,
                            ..skill
                        },
                    )),
                    Ok(skill) => drop(skills.insert(skill.name.clone(), skill)),
                    Err(fault) => {
                        drop(faults.insert(format!("skill/{folder}"), fault.word().into()))
                    }
                }
            }
        }
        (
            skills
                .into_values()
                .filter(|skill| self.admits(skill, settings))
                .collect(),
            faults,
        )
    }

    fn admits(&self, skill: &Skill, settings: &Skills) -> bool {
        let entry = settings.entries.get(&skill.name);
        let gates = &skill.gates;
        let has_program = |name: &String| which::which_in(name, Some(&self.path), "/").is_ok();
        let has_variable = |name: &String| {
            std::env::var_os(name).is_some_and(|value| !value.is_empty())
                || entry.is_some_and(|entry| entry.env.contains_key(name))
        };
        let is_set = |path: &String| {
            let value = path
                .split('.')
                .fold(&settings.config, |value, name| &value[name]);
            ![
                Value::Null,
                false.into(),
                0.into(),
                "".into(),
                "false".into(),
            ]
            .contains(value)
        };
        let passes = (gates.os.is_empty() || gates.os.iter().any(|os| os == "linux"))
            && gates.bins.iter().all(has_program)
            && (gates.any_bins.is_empty() || gates.any_bins.iter().any(has_program))
            && gates.env.iter().all(has_variable)
            && gates.config.iter().all(is_set);
        settings
            .allowed
            .as_ref()
            .is_none_or(|allowed| allowed.contains(&skill.name))
            && !entry.is_some_and(|entry| entry.disabled)
            && (gates.always || passes)
    }
}

#[test]
fn skills_are_found_in_groups_but_not_within_a_skill() {
    let root = tempfile::tempdir().unwrap();
    let folders = [
        "tide",
        "tide/examples/inner",
        "a/b/c/d/e/sixth",
        "a/b/c/d/e/f/seventh",
        ".trash/old",
        "node_modules/theirs",
    ];
    for folder in folders.map(|folder| root.path().join(folder)) {
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("SKILL.md"), "---\ndescription: A\n---\n").unwrap();
    }
    let found = find_skills(root.path());
    assert_eq!(Vec::from_iter(found.keys()), ["sixth", "tide"]);
}
