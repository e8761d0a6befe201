//! Reading a package's files: Markdown with front matter, and `.paperclip.yaml`.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{
    files::{likely_cause, read_text},
    import::setting::{Setting, Source},
    manifest,
};

/// A folder that stands for one thing, such as `agents/ceo`.
pub(super) struct Entry {
    pub(super) slug: String,
    /// The name is a DNS label.
    pub(super) name: String,
    pub(super) folder: PathBuf,
    pub(super) front: Setting,
    pub(super) body: Option<String>,
}

pub(super) struct Package {
    pub(super) root: PathBuf,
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

impl Package {
    fn setting(&self, file: &Path, value: Value) -> Setting {
        let file = file.strip_prefix(&self.root).unwrap_or(file);
        Setting::new(format!("{} ", file.display()), value, &self.source)
    }

    pub(super) fn extension(&self) -> Result<Setting> {
        let file = self.root.join(".paperclip.yaml");
        let value = if file.exists() {
            read_text(&file).and_then(|text| yaml(&text))
        } else {
            Ok(Value::Null)
        };
        let value = value.with_context(|| format!("cannot read {}", file.display()))?;
        Ok(self.setting(&file, value))
    }

    /// Returns a Markdown file's front matter, if it has any, and the rest of its text.
    pub(super) fn document(&self, file: &Path) -> Result<(Setting, Option<String>)> {
        let read = || {
            let text = read_text(file)?.replace("\r\n", "\n").replace('\r', "\n");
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
            anyhow::Ok((yaml(&rest[..end].join("\n"))?, rest[end + 1..].join("\n")))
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
            let folder = self.root.join(top);
            if !folder.is_dir() {
                continue;
            }
            for file in walkdir::WalkDir::new(folder)
                .min_depth(2)
                .max_depth(6)
                .sort_by_file_name()
            {
                let file = file?;
                if !file.file_name().eq_ignore_ascii_case(file_name) {
                    continue;
                }
                // A link in a package from elsewhere could name any file of this machine.
                ensure!(
                    file.file_type().is_file(),
                    "{} is a link; put the file itself there",
                    file.path().display()
                );
                let (mut front, body) = self.document(file.path())?;
                let folder = file.path().with_file_name("");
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

    pub(super) fn get(&self, slug: &str) -> Option<String> {
        let known = self.0.iter().find(|known| known.slug == slug.trim())?;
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
