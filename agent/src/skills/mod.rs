//! Skills are bundled, the company's or the workspace's. Of those with one name, the last wins.

mod file;

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use cadre_protocol::Skills;
pub(crate) use file::{Fault, Skill};
use serde_json::Value;

use crate::{
    shell,
    text::{self, unix_lines},
    volume::{Volume, replace},
};

/// These folders are in the workspace. A skill in the second wins over one in the first.
pub(crate) const FOLDERS: [&str; 2] = [".agents/skills", "skills"];
pub(crate) const CREATOR: &str = "skill-creator";
const BUNDLED: [(&str, &str); 2] = [
    ("github", include_str!("github.md")),
    (CREATOR, include_str!("skill-creator.md")),
];
const LISTED: usize = 150;
const LISTING_BYTES: usize = 18_000;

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

/// Reads each subfolder that has a `SKILL.md`, by its name.
pub(crate) fn scan(folder: &Path) -> Vec<(String, Result<Skill, Fault>)> {
    let mut folders = Vec::from_iter(
        folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .take(10 * LISTED)
            .map(|entry| entry.path()),
    );
    folders.sort();
    let read = |folder: PathBuf| {
        let name = folder.file_name()?.to_string_lossy().into_owned();
        let location = folder.join("SKILL.md");
        if !location.is_file() {
            return None;
        }
        let text = text::read(&location).map_err(|error| Fault::Unreadable(error.to_string()));
        Some((
            name.clone(),
            text.and_then(|text| Skill::parse(&unix_lines(&text), &name, location)),
        ))
    };
    folders.into_iter().filter_map(read).collect()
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

/// Lists the skills for the prompt, with just enough for the model to choose which to read.
pub(crate) fn listing(skills: &[Skill], bytes: usize) -> String {
    let escape = |text: &str| {
        text.replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
    };
    let mut list = String::new();
    let mut left_out = 0;
    for (place, skill) in skills
        .iter()
        .filter(|skill| skill.is_for_the_model)
        .enumerate()
    {
        let name = escape(&skill.name);
        let description = escape(&skill.description);
        let location = escape(&skill.location.to_string_lossy());
        let entry = format!(
            "<skill><name>{name}</name><description>{description}</description><location>{location}</location></skill>\n"
        );
        if place < LISTED && list.len() + entry.len() <= bytes.min(LISTING_BYTES) {
            list += &entry
        } else {
            left_out += 1
        }
    }
    if list.is_empty() {
        return list;
    }
    let more = if left_out > 0 {
        format!("\n[{left_out} more did not fit.]")
    } else {
        String::new()
    };
    format!(
        "\n\n## Skills\n\nIf one fits the task, read its file first. In it, {{baseDir}} is its \
         folder.\n<available_skills>\n{list}</available_skills>{more}"
    )
}
