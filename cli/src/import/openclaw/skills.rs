//! The skills that OpenClaw finds outside an agent's workspace. They are pushed into the workspace,
//! since a ConfigMap has no room for their folders and programs.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use cadre_agent::find_skills;
use tempfile::TempDir;
use walkdir::WalkDir;

use super::state::locate;
use crate::{import::setting::Setting, manifest, output::harmless};

/// The folder of each skill, by the skill's name.
pub(super) type Skills = BTreeMap<String, PathBuf>;

/// Returns the skills of `skills.load.extraDirs`. A folder that has none is left behind.
pub(super) fn extra(folders: Setting, state: &Path) -> Skills {
    let report = folders.report().clone();
    let mut skills = Skills::new();
    for setting in folders.items() {
        let path = setting.path.clone();
        let Some(folder) = setting.text().map(|folder| locate(&folder, state)) else {
            continue;
        };
        let found = if folder.join("SKILL.md").is_file() {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            Skills::from([(name.into(), folder.clone())])
        } else {
            find_skills(&folder)
        };
        if found.is_empty() {
            report.left_behind(
                &path,
                "this machine has no skill there; copy its skills into the workspace's skills folder",
            );
        }
        skills.extend(found);
    }
    skills
}

/// Returns the skills that an agent had from outside its workspace. Of two with one name the later
/// wins, in OpenClaw's order, and one in the workspace wins over all.
pub(super) fn outside(extra: &Skills, state: &Path, agent: &Path, workspace: &Path) -> Skills {
    let mut skills = extra.clone();
    skills.extend(find_skills(&agent.join("agent/workshop-skills")));
    skills.extend(find_skills(&state.join("skills")));
    // OpenClaw reads its user's own skills only if its state is in the usual folder.
    if let Ok(state) = state.join(".").canonicalize()
        && state.ends_with(".openclaw")
    {
        skills.extend(find_skills(&state.with_file_name(".agents/skills")));
    }
    for folder in ["skills", ".agents/skills"] {
        let own = find_skills(&workspace.join(folder));
        skills.retain(|name, _| !own.contains_key(name));
    }
    skills
}

/// Returns a folder that has copies of the skills, laid out as a workspace.
pub(super) fn stage(skills: &Skills) -> Result<TempDir> {
    let stage = tempfile::tempdir()?;
    let names = manifest::labels(&Vec::from_iter(skills.keys().cloned()), "skill", 64);
    for (folder, name) in skills.values().zip(names) {
        let target = stage.path().join(".agents/skills").join(name);
        let walk = WalkDir::new(folder).into_iter();
        for entry in walk.filter_entry(|entry| entry.file_name() != ".git") {
            let entry = entry?;
            let path = entry.path();
            let copy = target.join(path.strip_prefix(folder)?);
            if entry.depth() == 0 || entry.file_type().is_dir() {
                fs::create_dir_all(copy)?;
            } else if entry.file_type().is_file() {
                fs::copy(path, copy).with_context(|| format!("cannot read {}", path.display()))?;
            } else {
                let path = harmless(&path.to_string_lossy());
                eprintln!("left out {path}, which is no plain file");
            }
        }
    }
    Ok(stage)
}
