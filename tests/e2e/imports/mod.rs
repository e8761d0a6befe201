//! `cadre import`.

mod openclaw;
mod paperclip;

use std::{collections::BTreeMap, fs, path::PathBuf};

use cadre_harness::{cadre, scratch};
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug)]
pub(crate) struct Imported {
    is_done: bool,
    manifests: String,
    pub(crate) report: String,
    /// By `Kind/name`.
    specs: BTreeMap<String, Value>,
}

pub(crate) async fn import(arguments: &[&str], variables: &[(&str, &str)]) -> Imported {
    let output = cadre(&["import"])
        .args(arguments)
        .envs(variables.iter().copied())
        .output()
        .await
        .unwrap();
    let [manifests, report] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(
        !format!("{manifests}{report}").contains("canary"),
        "a secret is in:\n{manifests}{report}"
    );
    let objects = serde_yaml::Deserializer::from_str(&manifests)
        .map(|document| Value::deserialize(document).unwrap());
    let named = |mut object: Value| {
        Some((
            format!(
                "{}/{}",
                object["kind"].as_str()?,
                object["metadata"]["name"].as_str()?
            ),
            object["spec"].take(),
        ))
    };
    Imported {
        is_done: output.status.success(),
        specs: objects.filter_map(named).collect(),
        manifests,
        report,
    }
}

pub(crate) fn folder(files: &[(&str, &str)]) -> PathBuf {
    let root = scratch("import");
    for (path, text) in files {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), text).unwrap();
    }
    root
}
