//! The report that an import prints.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    rc::Rc,
};

use anyhow::{Result, ensure};

use crate::output::harmless;

/// A `cadre credential set` command for the user to run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CredentialCommand {
    secret: String,
    arguments: String,
    /// This is a shell comment for the end of the line, or is empty.
    remark: String,
}

#[derive(Default)]
struct Entries {
    credentials: BTreeSet<CredentialCommand>,
    notes: Vec<String>,
    /// The key is the path of a setting that was left behind, and the value says what to do.
    left: BTreeMap<String, String>,
    /// The key is a field of the manifests that relies on the old machine, and the value says how.
    not_in_a_pod: BTreeMap<String, String>,
    missing: BTreeSet<String>,
    errors: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub(super) struct Report(Rc<RefCell<Entries>>);

/// Where a secret's value is. The value itself is never read.
pub(super) enum Secret {
    Variable(String),
    /// The text describes what to pipe in.
    Elsewhere(String),
}

impl Report {
    pub(super) fn credential(&self, name: &str, key: &str, secret: Secret) {
        let command = match secret {
            Secret::Variable(variable) => CredentialCommand {
                secret: name.into(),
                arguments: format!("--key {key} --from-env {variable}"),
                remark: String::new(),
            },
            Secret::Elsewhere(place) => CredentialCommand {
                secret: name.into(),
                arguments: format!("--key {key} --from-stdin"),
                remark: format!("    # pipe in {place}"),
            },
        };
        self.0.borrow_mut().credentials.insert(command);
    }

    /// Takes back the commands for a Secret that nothing needs after all.
    pub(super) fn forget_credential(&self, name: &str) {
        let credentials = &mut self.0.borrow_mut().credentials;
        credentials.retain(|command| command.secret != name);
    }

    /// Records something that was carried over but may not work in a pod. The first reason is kept.
    pub(super) fn not_in_a_pod(&self, place: &str, why: &str) {
        let all = &mut self.0.borrow_mut().not_in_a_pod;
        all.entry(place.into()).or_insert_with(|| why.into());
    }

    /// Records something that the manifests refer to and do not have.
    pub(super) fn missing(&self, text: String) {
        self.0.borrow_mut().missing.insert(text);
    }

    /// Records something that was carried over with a change.
    pub(super) fn note(&self, text: impl Display) {
        let note = text.to_string();
        let notes = &mut self.0.borrow_mut().notes;
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// Records a setting that was not carried over. The first advice for a setting is kept.
    pub(super) fn left_behind(&self, setting: &str, advice: impl Display) {
        self.0
            .borrow_mut()
            .left
            .entry(setting.into())
            .or_insert_with(|| advice.to_string());
    }

    /// Records a problem that would make the result wrong, and so fails the import.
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
            not_in_a_pod,
            missing,
            ..
        } = &*self.0.borrow();
        let namespace = namespace
            .map(|name| format!(" -n {name}"))
            .unwrap_or_default();
        let commands = credentials.iter().map(
            |CredentialCommand {
                 secret,
                 arguments,
                 remark,
             }| {
                format!("cadre credential set {secret} {arguments}{namespace}{remark}")
            },
        );
        let lines = |entries: &BTreeMap<String, String>| {
            Vec::from_iter(
                entries
                    .iter()
                    .map(|(place, text)| format!("{place}: {text}")),
            )
        };
        let sections = [
            (
                "Run these, with the values that you had:",
                Vec::from_iter(commands),
            ),
            ("Changed on the way:", notes.clone()),
            ("May not work in a pod:", lines(not_in_a_pod)),
            (
                "Still needed, unless the namespace has it:",
                Vec::from_iter(missing.iter().cloned()),
            ),
            ("Left behind:", lines(left)),
        ];
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            eprintln!("\n{title}");
            // People paste these lines, so no name from the file may begin one of its own.
            for line in lines {
                eprintln!("  {}", harmless(&line.replace('\n', " ")));
            }
        }
    }
}
