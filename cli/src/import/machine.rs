//! Finds what in the manifests relies on the machine that the other system ran on. It looks at the
//! result and not at the input, so it also covers any setting that is imported later.

use serde_json::Value;

use super::{
    address::{Reach, reach},
    report::Report,
};
use crate::{
    output::cell,
    values::{fields, items},
};

/// These folders are on people's own machines, and not in an agent's image.
const HOST_FOLDERS: [&str; 8] = [
    "/Users/",
    "/home/",
    "/root/",
    "/Volumes/",
    "/Applications/",
    "/opt/",
    "/mnt/",
    "~/.openclaw",
];

/// Returns whether any word of the text is a path on someone's own machine.
pub(super) fn has_host_path(text: &str) -> bool {
    let is_host_path = |word: &str| {
        let has_drive =
            matches!(word.as_bytes(), [drive, b':', b'\\', ..] if drive.is_ascii_alphabetic());
        has_drive || HOST_FOLDERS.iter().any(|folder| word.starts_with(folder))
    };
    text.split(|c: char| c.is_whitespace() || "\"'`=(".contains(c))
        .any(is_host_path)
}

/// Returns why a text may not work in a pod. `field` is the name of the field that has it.
fn concern(field: &str, text: &str) -> Option<&'static str> {
    if has_host_path(text) {
        return Some("it names a path that no pod has; use one within the agent's workspace");
    }
    if ![
        "baseUrl",
        "url",
        "relays",
        "value",
        "command",
        "setupCommand",
    ]
    .contains(&field)
    {
        return None;
    }
    let urls = text
        .split([' ', '=', '"', '\''])
        .filter(|word| word.contains("://"));
    urls.map(reach).find_map(|reach| match reach {
        Reach::ThisMachine => Some(
            "it is on localhost, which on a cluster is the pod itself; give an address that the \
             cluster reaches, or use `cadre up`",
        ),
        Reach::PrivateNetwork => Some(
            "it is on a private network, which the cluster must reach and its host must allow; \
             see docs/install.md",
        ),
        Reach::Anyone => None,
    })
}

fn visit(place: &str, field: &str, value: &Value, report: &Report) {
    if let Some(concern) = value.as_str().and_then(|text| concern(field, text)) {
        report.not_in_a_pod(place, concern);
    }
    for item in items(value) {
        visit(place, field, item, report);
    }
    for (name, inner) in fields(value) {
        // An entry of `pod.env` is better known by its name.
        let label = match (&**name, value["name"].as_str()) {
            ("value", Some(variable)) => variable,
            _ => name,
        };
        visit(&format!("{place}.{label}"), name, inner, report);
    }
}

pub(super) fn survey(manifest: &Value, report: &Report) {
    let object = format!(
        "{} {}",
        cell(&manifest["kind"]),
        cell(&manifest["metadata"]["name"])
    );
    if manifest["spec"]["adapter"]["command"].is_array() {
        report.not_in_a_pod(
            &format!("{object} spec.adapter.command"),
            "it runs a local program, which must be in the agent's pod.image or its workspace",
        );
    }
    for part in ["spec", "data"] {
        visit(&format!("{object} {part}"), part, &manifest[part], report);
    }
}

#[test]
fn a_host_path_is_a_word_of_its_own() {
    for text in ["cd /Users/sam/shop", "--out=/home/sam", r"Read `C:\notes`"] {
        assert!(has_host_path(text), "{text}");
    }
    for text in [
        "https://a.example/home/",
        "src/home/page.tsx",
        "/usr/bin/env",
    ] {
        assert!(!has_host_path(text), "{text}");
    }
}
