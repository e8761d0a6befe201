//! Reading a package's files: Markdown with front matter, and `.paperclip.yaml`.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::files::Files;
use crate::{
    files::likely_cause,
    import::setting::{Setting, Source},
    manifest,
};

/// One manifest has this much room for files, since kubectl keeps a copy of it in 256 KiB.
pub(super) const TEXT_BYTES: usize = 200 << 10;

/// A folder that stands for one thing, such as `agents/ceo`.
pub(super) struct Entry {
    pub(super) slug: String,
    /// The name is a DNS label.
    pub(super) name: String,
    /// This and `file` are from the root of the package.
    pub(super) folder: PathBuf,
    pub(super) file: PathBuf,
    pub(super) front: Setting,
    pub(super) body: Option<String>,
}

pub(super) struct Package {
    pub(super) files: Files,
    pub(super) source: Rc<Source>,
}

fn yaml(text: &str) -> Result<Value> {
    // Text copied from a web page has no-break spaces, which YAML does not take for spaces.
    let value: Value =
        serde_yaml::from_str(&text.replace('\u{a0}', " ")).with_context(|| likely_cause(text))?;
    ensure!(
        value.is_object() || value.is_null(),
        "it must be fields, each a name, a colon and a value"
    );
    Ok(value)
}

/// Quotes a line of prose. People write a colon in one, which Paperclip takes and YAML does not.
fn quote_prose(line: &str) -> String {
    match line.split_once(": ") {
        Some((field @ ("name" | "title" | "description"), text))
            if !text.trim_start().starts_with(['"', '\'', '|', '>']) =>
        {
            format!("{field}: {}", Value::from(text.trim()))
        }
        _ => line.into(),
    }
}

fn front_matter(lines: &[&str]) -> Result<Value> {
    yaml(&lines.join("\n")).or_else(|error| {
        let quoted = Vec::from_iter(lines.iter().map(|line| quote_prose(line)));
        yaml(&quoted.join("\n")).map_err(|_| error)
    })
}

impl Package {
    fn setting(&self, file: &Path, value: Value) -> Setting {
        self.files.settle(file);
        Setting::new(format!("{} ", file.display()), value, &self.source)
    }

    pub(super) fn extension(&self) -> Result<Setting> {
        let file = Path::new(".paperclip.yaml");
        let value = if self.files.has(file) {
            self.files.read(file).and_then(|text| yaml(&text))
        } else {
            Ok(Value::Null)
        };
        let value = value.with_context(|| format!("cannot read {}", file.display()))?;
        Ok(self.setting(file, value))
    }

    /// Returns a Markdown file's front matter, if it has any, and the rest of its text.
    pub(super) fn document(&self, file: &Path) -> Result<(Setting, Option<String>)> {
        let read = || {
            let text = self.files.read(file)?;
            let lines = Vec::from_iter(text.trim_start().lines());
            let is_rule = |line: &&str| line.trim() == "---";
            ensure!(
                !lines.first().is_some_and(|line| line.starts_with("```")),
                "it begins with a Markdown fence; take that off"
            );
            if !lines.first().is_some_and(is_rule) {
                return Ok((Value::Null, text));
            }
            let rest = &lines[1..];
            let end = rest
                .iter()
                .position(is_rule)
                .context("its front matter has no closing ---")?;
            anyhow::Ok((front_matter(&rest[..end])?, rest[end + 1..].join("\n")))
        };
        let (front, body) = read().with_context(|| format!("cannot read {}", file.display()))?;
        let body = match body.trim() {
            "" => None,
            body => Some(body.to_owned()),
        };
        Ok((self.setting(file, front), body))
    }

    /// Returns each folder below the `top` folders that has this file, in order of path. Their
    /// names have at most `length` characters.
    pub(super) fn entries(
        &self,
        top: &[&str],
        file_name: &str,
        length: usize,
    ) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for top in top {
            for file in self.files.unsettled(Path::new(top)) {
                let folder = file.parent().unwrap_or(&file).to_owned();
                let is_wanted = file
                    .file_name()
                    .is_some_and(|name| name.eq_ignore_ascii_case(file_name));
                if !is_wanted || folder == Path::new(top) {
                    continue;
                }
                let (mut front, body) = self.document(&file)?;
                front.ignore_fields(&["kind", "schema"]);
                let slug = front.take("slug").text().unwrap_or_else(|| {
                    folder
                        .file_name()
                        .unwrap_or_default()
                        .to_string_lossy()
                        .into()
                });
                entries.push(Entry {
                    slug,
                    name: String::new(),
                    folder,
                    file,
                    front,
                    body,
                });
            }
        }
        let slugs: Vec<_> = entries.iter().map(|entry| entry.slug.clone()).collect();
        let names = manifest::labels(&slugs, top[0].trim_end_matches('s'), length);
        for (entry, name) in entries.iter_mut().zip(names) {
            if name != entry.slug {
                self.source.report.note(format_args!(
                    "{:?} is named {name}, since names are distinct DNS labels.",
                    entry.slug
                ));
            }
            entry.name = name;
        }
        Ok(entries)
    }
}

/// Returns the slug in a reference, which may be a path or a key such as `acme/tone`.
pub(super) fn slug_in(reference: &str) -> &str {
    let mut parts = reference.trim().rsplit('/');
    parts
        .find(|part| !part.is_empty() && !part.ends_with(".md"))
        .unwrap_or(reference)
}

/// The names that Cadre gives to the package's slugs.
pub(super) struct Names(Vec<NamedSlug>);

struct NamedSlug {
    slug: String,
    name: String,
}

impl Names {
    pub(super) fn of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let named = |entry: &Entry| NamedSlug {
            slug: entry.slug.clone(),
            name: entry.name.clone(),
        };
        Self(entries.into_iter().map(named).collect())
    }

    pub(super) fn pair(slugs: Vec<String>, names: Vec<String>) -> Self {
        let named = |(slug, name)| NamedSlug { slug, name };
        Self(slugs.into_iter().zip(names).map(named).collect())
    }

    /// Returns the name for a slug, or for a path such as `../ceo/AGENTS.md`.
    pub(super) fn get(&self, reference: &str) -> Option<String> {
        let by_slug = |slug: &str| self.0.iter().find(|known| known.slug == slug);
        let slug = slug_in(reference);
        let known = by_slug(reference.trim())
            .or(by_slug(slug))
            .or(by_slug(&slug.to_lowercase()))?;
        Some(known.name.clone())
    }

    /// Returns the name that a setting refers to. A setting that refers to nothing is left behind.
    pub(super) fn find(&self, setting: Setting) -> Option<String> {
        let path = setting.path.clone();
        let report = setting.report().clone();
        let slug = setting.text()?;
        let name = self.get(&slug);
        if name.is_none() {
            report.left_behind(
                &path,
                format_args!(
                    "{slug} is not among what is imported; set it by hand if it is needed"
                ),
            );
        }
        name
    }
}
