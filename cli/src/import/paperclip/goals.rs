//! A package's goals, which `COMPANY.md` lists or `goals/` holds.

use anyhow::Result;
use serde_json::{Value, json};

use super::package::{Names, Package};
use crate::{import::setting::Setting, manifest};

const TITLE_CHARS: usize = 200;

struct Goal {
    /// Other files refer to the goal by this.
    slug: String,
    title: String,
    description: Option<String>,
}

impl Goal {
    fn read(mut fields: Setting, slug: Option<String>, body: Option<String>) -> Option<Self> {
        if !fields.is_object() && slug.is_none() {
            let title = fields.text()?;
            return Some(Self {
                slug: title.clone(),
                title,
                description: None,
            });
        }
        let slug = slug.or(fields.take("slug").text());
        let title = fields
            .take("title")
            .or(fields.take("name"))
            .text()
            .or(slug.clone())?;
        Some(Self {
            slug: slug.unwrap_or(title.clone()),
            title,
            description: super::paragraphs([fields.take("description").text(), body]),
        })
    }

    fn spec(self, name: &str) -> Value {
        let line = Vec::from_iter(self.title.split_whitespace()).join(" ");
        // A title that will be cut is kept whole in the description.
        let overflow = (line.chars().count() > TITLE_CHARS).then_some(self.title);
        json!({"name": name, "title": line, "description": super::paragraphs([overflow, self.description])})
    }
}

/// Returns the Company's `goals`, and their names.
pub(super) fn read(listed: Setting, package: &Package) -> Result<(Vec<Value>, Names)> {
    let mut goals = Vec::new();
    for entry in package.entries(&["goals"], "GOAL.md", 40)? {
        goals.extend(Goal::read(entry.front, Some(entry.slug), entry.body));
    }
    for goal in listed
        .items()
        .into_iter()
        .filter_map(|item| Goal::read(item, None, None))
    {
        let is_repeat = |known: &Goal| known.slug == goal.slug || known.title == goal.title;
        if goal.description.is_some() || !goals.iter().any(is_repeat) {
            goals.push(goal);
        }
    }
    let slugs = Vec::from_iter(goals.iter().map(|goal| goal.slug.clone()));
    let labels = manifest::labels(&slugs, "goal", 40);
    let specs = Vec::from_iter(
        goals
            .into_iter()
            .zip(&labels)
            .map(|(goal, name)| goal.spec(name)),
    );
    Ok((specs, Names::pair(slugs, labels)))
}
