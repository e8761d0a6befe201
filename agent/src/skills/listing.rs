//! The list of skills in the prompt, with just enough for the model to choose which to read.

use std::{collections::BTreeMap, path::Path};

use super::Skill;

const LISTED: usize = 150;
const LISTING_BYTES: usize = 30_000;
/// Descriptions are shortened by this many characters at a time, from the most that one can have.
const STEP_CHARS: usize = 8;
const DESCRIPTION_CHARS: usize = 1024;

#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) text: String,
    /// These are the names of the skills for which there was no room.
    pub(crate) left_out: Vec<String>,
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

fn entry(skill: &Skill, description_chars: usize, has_location: bool) -> String {
    let mut entry = format!("<skill><name>{}</name>", escape(&skill.name));
    if description_chars > 0 {
        let mut description = format!("{:.description_chars$}", skill.description);
        if description.len() < skill.description.len() {
            description.push('…');
        }
        entry += &format!("<description>{}</description>", escape(&description));
    }
    if has_location {
        let location = escape(&skill.location.to_string_lossy());
        entry += &format!("<location>{location}</location>");
    }
    entry + "</skill>\n"
}

/// Returns the folder above the skill's own, if the skill's name is enough to find it there.
fn shared_folder(skill: &Skill) -> Option<&Path> {
    let own = skill.location.parent()?;
    own.parent().filter(|_| own.ends_with(&skill.name))
}

/// Names a folder once for all the skills in it, which leaves more room for their descriptions.
fn compact(skills: &[&Skill], description_chars: usize) -> String {
    let mut by_folder = BTreeMap::<_, String>::new();
    for skill in skills {
        let folder = shared_folder(skill);
        *by_folder.entry(folder).or_default() += &entry(skill, description_chars, folder.is_none());
    }
    let mut list = String::new();
    for (folder, entries) in by_folder {
        if let Some(folder) = folder {
            let folder = escape(&folder.to_string_lossy());
            list += &format!("Each of these is at {folder}/NAME/SKILL.md:\n");
        }
        list += &entries;
    }
    list
}

/// Returns the fullest list of all these skills that fits, if any does.
fn fit(skills: &[&Skill], bytes: usize) -> Option<String> {
    let whole = String::from_iter(
        skills
            .iter()
            .map(|skill| entry(skill, DESCRIPTION_CHARS, true)),
    );
    if whole.len() <= bytes {
        return Some(whole);
    }
    let lengths = Vec::from_iter((0..=DESCRIPTION_CHARS).step_by(STEP_CHARS));
    let fitting = lengths.partition_point(|chars| compact(skills, *chars).len() <= bytes);
    Some(compact(skills, *lengths[..fitting].last()?))
}

/// Shortens the descriptions before it leaves any skill out.
pub(crate) fn listing(skills: &[Skill], bytes: usize) -> Listing {
    let bytes = bytes.min(LISTING_BYTES);
    let offered = Vec::from_iter(skills.iter().filter(|skill| skill.is_for_the_model));
    let counts = Vec::from_iter(1..=offered.len().min(LISTED));
    let count = counts.partition_point(|count| compact(&offered[..*count], 0).len() <= bytes);
    let (listed, rest) = offered.split_at(count);
    let left_out = Vec::from_iter(rest.iter().map(|skill| skill.name.clone()));
    let list = fit(listed, bytes).unwrap_or_default();
    if list.is_empty() {
        return Listing {
            text: list,
            left_out,
        };
    }
    let mut text = format!(
        "\n\n## Skills\n\nIf one fits the task, read its file first. In it, {{baseDir}} is its \
         folder.\n<available_skills>\n{list}</available_skills>"
    );
    if !left_out.is_empty() {
        text += &format!("\n[{} more did not fit.]", left_out.len());
    }
    Listing { text, left_out }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skills(count: usize) -> Vec<Skill> {
        let file = format!("---\ndescription: {}\n---\n", "d".repeat(250));
        let skill = |number| {
            let name = format!("skill-{number:03}");
            let location = format!("/var/lib/cadre/volume/workspace/skills/{name}/SKILL.md");
            Skill::parse(&file, &name, location.into()).unwrap()
        };
        (0..count).map(skill).collect()
    }

    #[test]
    fn descriptions_are_shortened_before_a_skill_is_left_out() {
        for (count, bytes, least_chars) in [(60, 25_000, 250), (150, 25_000, 80), (150, 7000, 0)] {
            let Listing { text, left_out } = listing(&skills(count), bytes);
            assert_eq!((text.matches("<name>").count(), left_out.len()), (count, 0));
            assert!(text.contains(&"d".repeat(least_chars)) && text.len() <= bytes + 200);
        }
        let text = listing(&skills(150), usize::MAX).text;
        assert!(text.contains("workspace/skills/NAME/SKILL.md") && text.len() <= 30_200);
    }

    #[test]
    fn skills_that_are_left_out_are_named() {
        let Listing { text, left_out } = listing(&skills(151), usize::MAX);
        assert_eq!(left_out, ["skill-150"]);
        assert!(text.ends_with("[1 more did not fit.]"));
        let Listing { text, left_out } = listing(&skills(60), 1000);
        assert_eq!(text.matches("<name>").count() + left_out.len(), 60);
        assert_eq!(listing(&skills(3), 0).left_out.len(), 3);
    }
}
