//! A package's skills, as ConfigMaps.

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::package::{Entry, Package, TEXT_BYTES};
use crate::values::items;

pub(super) struct Skill {
    pub(super) name: String,
    pub(super) config_map: Value,
}

/// Returns where a skill's text is, if the package only refers to it.
fn upstream(skill: &Entry) -> Option<String> {
    let sources = [
        &skill.front.peek("metadata")["sources"],
        skill.front.peek("sources"),
    ];
    let source = sources
        .into_iter()
        .flat_map(items)
        .find(|source| source["usage"] == "referenced")?;
    let place = match (source["repo"].as_str(), source["path"].as_str()) {
        (Some(repository), Some(path)) => format!("another repository, {repository}, at {path}"),
        (Some(repository), None) => format!("another repository, {repository}"),
        // An address may have a token in it.
        _ => "another repository, which its `sources` name".into(),
    };
    Some(place)
}

/// Returns the files of a skill that a ConfigMap can hold, which is text in no folder.
fn data(skill: &Entry, package: &Package) -> Result<Map<String, Value>> {
    let main = package.files.read(&skill.file)?;
    ensure!(
        main.len() <= TEXT_BYTES,
        "{} is larger than {} KiB",
        skill.file.display(),
        TEXT_BYTES >> 10
    );
    let mut room = TEXT_BYTES - main.len();
    let mut data = Map::from_iter([("SKILL.md".into(), main.into())]);
    for file in package.files.unsettled(&skill.folder) {
        let key = file.strip_prefix(&skill.folder)?.to_string_lossy();
        let is_key = key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if is_key
            && !key.starts_with('.')
            && let Ok(text) = package.files.read(&file)
            && text.len() <= room
        {
            room -= text.len();
            package.files.settle(&file);
            data.insert(key.into(), text.into());
        }
    }
    Ok(data)
}

/// Returns the skills that have a text. The others are left behind.
pub(super) fn read(entries: Vec<Entry>, package: &Package) -> Result<Vec<Skill>> {
    let report = &package.source.report;
    let mut skills = Vec::new();
    for entry in entries {
        let file = entry.file.display().to_string();
        let remedy = format!(
            "copy that skill's files into {}, and import again",
            entry.folder.display()
        );
        match (&entry.body, upstream(&entry)) {
            (None, Some(place)) => {
                report.left_behind(
                    &file,
                    format_args!("it is only referenced, and its text is in {place}; {remedy}"),
                );
            }
            (None, None) => {
                report.left_behind(&file, "it has no text; write one, and import again")
            }
            (Some(_), place) => {
                if let Some(place) = place {
                    report.note(format_args!(
                        "{file} is referenced, so it may be only a summary of the text in {place}. If so, {remedy}."
                    ));
                }
                if entry.front.peek("description").is_null() {
                    report.note(format_args!(
                        "{file} has no description, and no agent is offered it until it has one."
                    ));
                }
                let config_map = json!({
                    "apiVersion": "v1",
                    "kind": "ConfigMap",
                    "metadata": {"name": format!("skill-{}", entry.name)},
                    "data": data(&entry, package)?,
                });
                skills.push(Skill {
                    name: entry.name,
                    config_map,
                });
            }
        }
        // The front matter goes wherever the file does.
        entry.front.ignore();
    }
    Ok(skills)
}
