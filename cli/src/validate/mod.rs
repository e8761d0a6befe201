//! `cadre validate`: what the API server and the controller would say of some manifests.

mod references;
mod schemas;

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Result, ensure};
use cadre_rules::Objects;
pub(crate) use schemas::Schemas;
use serde::Serialize;
use serde_json::Value;

use crate::{
    files::{self, Sourced},
    output::{Format, cell, harmless},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A manifest, a folder of them, or - for standard input. May be repeated.
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    files: Vec<PathBuf>,
    /// Only this company [default: each that the manifests name]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The files are part of a company, so what they refer to need not be among them.
    #[arg(long)]
    partial: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
pub(crate) struct Fault {
    file: PathBuf,
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) message: String,
}

fn identity(manifest: &Value) -> (String, String) {
    (cell(&manifest["kind"]), cell(&manifest["metadata"]["name"]))
}

/// Of one company.
pub(crate) fn faults(manifests: &[Sourced], schemas: &mut Schemas, is_partial: bool) -> Vec<Fault> {
    let mut objects = Objects::default();
    let mut files = HashMap::new();
    let mut faults = Vec::new();
    for (file, manifest) in manifests {
        let mut messages = schemas.check(manifest);
        if messages.is_empty() {
            messages.extend(
                files::add(&mut objects, manifest.clone())
                    .err()
                    .map(|error| error.to_string()),
            );
        }
        let twice = files
            .insert(identity(manifest), file)
            .map(|first| format!("it is also in {}; keep one of them", first.display()));
        faults.extend(
            messages
                .into_iter()
                .chain(twice)
                .map(|message| (file, identity(manifest), message)),
        );
    }
    // With an object missing, all that refer to it would be blamed too.
    if faults.is_empty() {
        let routines = manifests
            .iter()
            .filter(|(_, manifest)| manifest["kind"] == "Routine");
        let routines = Vec::from_iter(
            routines.filter_map(|(_, manifest)| serde_json::from_value(manifest.clone()).ok()),
        );
        let found = references::check(objects, &routines)
            .into_iter()
            .filter(|finding| !(is_partial && finding.is_missing));
        faults.extend(found.filter_map(|finding| {
            Some((
                *files.get(&finding.object)?,
                finding.object,
                finding.message,
            ))
        }));
    }
    faults
        .into_iter()
        .map(|(file, (kind, name), message)| Fault {
            file: file.clone(),
            kind,
            name,
            message,
        })
        .collect()
}

/// Prints what is valid and unlikely to be meant.
fn warn(manifests: &[Sourced]) {
    let mut objects = Objects::default();
    for (_, manifest) in manifests {
        // One that cannot be read is among the faults.
        let _ = files::add(&mut objects, manifest.clone());
    }
    let view = cadre_rules::CompanyView::new(objects);
    for (name, agent) in &view.agents {
        if let Some(warning) = view.settings(agent).unknown_tools() {
            eprintln!("cadre: warning: Agent {name}: {}", harmless(&warning));
        }
    }
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let companies = files::companies(files::manifests(&self.files)?, self.namespace.as_deref());
        let mut schemas = Schemas::default();
        let count: usize = companies.values().map(Vec::len).sum();
        ensure!(
            count > 0,
            "the files hold no cadre.dev object{}",
            self.namespace
                .map(|name| format!(" of namespace {name}"))
                .unwrap_or_default()
        );
        let faults = Vec::from_iter(
            companies
                .values()
                .flat_map(|manifests| faults(manifests, &mut schemas, self.partial)),
        );
        companies.values().for_each(|manifests| warn(manifests));
        let line = |Fault {
                        file,
                        kind,
                        name,
                        message,
                    }: &Fault| {
            vec![harmless(&format!(
                "{}: {kind} {name}: {message}",
                file.display()
            ))]
        };
        let valid = || {
            vec![vec![format!(
                "{count} {} valid",
                if count == 1 {
                    "object is"
                } else {
                    "objects are"
                }
            )]]
        };
        self.output.print(&faults, || {
            if faults.is_empty() {
                valid()
            } else {
                faults.iter().map(line).collect()
            }
        })?;
        ensure!(
            faults.is_empty(),
            "{} to fix",
            if faults.len() == 1 {
                "1 fault".into()
            } else {
                format!("{} faults", faults.len())
            }
        );
        Ok(())
    }
}
