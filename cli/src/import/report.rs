//! What an import has to say.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    rc::Rc,
};

use anyhow::{Result, ensure};

use crate::output::harmless;

#[derive(Default)]
struct Entries {
    /// The arguments of each `cadre credential set`, and a remark.
    credentials: BTreeSet<(String, String)>,
    notes: Vec<String>,
    /// By setting, what to do about it.
    left: BTreeMap<String, String>,
    errors: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub(super) struct Report(Rc<RefCell<Entries>>);

/// Where a secret's value is. The value itself is never read.
pub(super) enum Secret {
    Variable(String),
    /// What to pipe in, in words.
    Elsewhere(String),
}

impl Report {
    pub(super) fn credential(&self, name: &str, key: &str, secret: Secret) {
        self.0.borrow_mut().credentials.insert(match secret {
            Secret::Variable(variable) => (
                format!("{name} --key {key} --from-env {variable}"),
                String::new(),
            ),
            Secret::Elsewhere(place) => (
                format!("{name} --key {key} --from-stdin"),
                format!("    # pipe in {place}"),
            ),
        });
    }

    /// Something that was carried over, but not as it was.
    pub(super) fn note(&self, text: impl Display) {
        let notes = &mut self.0.borrow_mut().notes;
        notes.extend(Some(text.to_string()).filter(|note| !notes.contains(note)));
    }

    pub(super) fn left(&self, setting: &str, advice: impl Display) {
        self.0
            .borrow_mut()
            .left
            .entry(setting.into())
            .or_insert_with(|| advice.to_string());
    }

    /// Something without which the result would be wrong.
    pub(super) fn error(&self, text: impl Display) {
        self.0.borrow_mut().errors.insert(text.to_string());
    }

    pub(super) fn check(&self) -> Result<()> {
        let errors = Vec::from_iter(self.0.borrow().errors.iter().cloned());
        ensure!(errors.is_empty(), "{}", errors.join("\n"));
        Ok(())
    }

    pub(super) fn print(&self, namespace: Option<&str>) {
        let Entries {
            credentials,
            notes,
            left,
            ..
        } = &*self.0.borrow();
        let namespace = namespace
            .map(|name| format!(" -n {name}"))
            .unwrap_or_default();
        let commands = credentials.iter().map(|(arguments, remark)| {
            format!("cadre credential set {arguments}{namespace}{remark}")
        });
        let sections = [
            (
                "Run these, with the values that you had:",
                Vec::from_iter(commands),
            ),
            ("Changed on the way:", notes.clone()),
            (
                "Left behind:",
                left.iter()
                    .map(|(setting, advice)| format!("{setting}: {advice}"))
                    .collect(),
            ),
        ];
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            eprintln!("\n{title}");
            // People paste these lines, so no name from the file may begin one of its own.
            lines
                .iter()
                .for_each(|line| eprintln!("  {}", harmless(&line.replace('\n', " "))));
        }
    }
}
