//! Reads a `SKILL.md`.

use std::{path::PathBuf, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

const FRONT_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Skill {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) location: PathBuf,
    pub(crate) body: String,
    pub(crate) is_for_the_model: bool,
    pub(crate) is_for_users: bool,
    /// `/skill` calls this tool instead of the model.
    pub(crate) tool: Option<String>,
    pub(crate) gates: Gates,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Gates {
    pub(super) always: bool,
    pub(super) os: Vec<String>,
    pub(super) bins: Vec<String>,
    pub(super) any_bins: Vec<String>,
    pub(super) env: Vec<String>,
    pub(super) config: Vec<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{0}")]
    Unreadable(String),
    #[error("it must begin with at most 16 KiB of front matter between two lines of ---")]
    NoFrontMatter,
    #[error("its front matter is not YAML: {0}")]
    NotYaml(String),
    #[error("its front matter needs a description")]
    NoDescription,
    #[error("its {0} must be true or false")]
    NotBoolean(&'static str),
}

impl Fault {
    pub(super) fn word(&self) -> &'static str {
        match self {
            Self::Unreadable(_) => "Unreadable",
            Self::NoFrontMatter => "NoFrontMatter",
            Self::NotYaml(_) => "NotYaml",
            Self::NoDescription => "NoDescription",
            Self::NotBoolean(_) => "NotBoolean",
        }
    }
}

fn text(value: &Value) -> Option<String> {
    let text = value
        .as_str()
        .map(String::from)
        .or_else(|| value.is_number().then(|| value.to_string()))?;
    Some(Vec::from_iter(text.split_whitespace()).join(" ")).filter(|text| !text.is_empty())
}

fn list(value: &Value) -> Vec<String> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter_map(text)
        .collect()
}

fn switch(fields: &Value, name: &'static str, usual: bool) -> Result<bool, Fault> {
    match (
        &fields[name],
        text(&fields[name])
            .map(|word| word.to_lowercase())
            .as_deref(),
    ) {
        (Value::Null, _) => Ok(usual),
        (Value::Bool(on), _) => Ok(*on),
        (_, Some("true" | "yes" | "on" | "1")) => Ok(true),
        (_, Some("false" | "no" | "off" | "0")) => Ok(false),
        _ => Err(Fault::NotBoolean(name)),
    }
}

impl Skill {
    pub(super) fn parse(file: &str, folder: &str, location: PathBuf) -> Result<Self, Fault> {
        static PARTS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?s)\A[ \t\n]*---[ \t]*\n(.*?\n)(?:---|\.\.\.)[ \t]*(?:\n|\z)")
                .expect("it is constant")
        });
        // People write a colon in a plain description, which YAML does not allow.
        static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?m)^description:[ \t]+([^"'|>\n])"#).expect("it is constant")
        });
        let parts = PARTS
            .captures(file)
            .filter(|parts| parts[1].len() <= FRONT_BYTES)
            .ok_or(Fault::NoFrontMatter)?;
        let yaml = |text: &str| {
            serde_yaml::from_str::<Value>(text).map_err(|error| Fault::NotYaml(error.to_string()))
        };
        // Text copied from a web page has no-break spaces, which YAML does not take for spaces.
        let front = parts[1].replace(['\u{a0}', '\u{202f}'], " ");
        let fields = yaml(&front).or_else(|fault| {
            yaml(&PLAIN.replace(&front, "description: >-\n $1")).map_err(|_| fault)
        })?;
        let metadata = fields["metadata"]
            .as_str()
            .map_or_else(|| Ok(fields["metadata"].clone()), yaml)?;
        // Many published skills still use one of OpenClaw's earlier names.
        let own = ["openclaw", "clawdbot", "moltbot"]
            .iter()
            .find_map(|name| metadata.get(name))
            .unwrap_or(&Value::Null);
        let base = location
            .parent()
            .unwrap_or(&location)
            .to_string_lossy()
            .into_owned();
        let requires = &own["requires"];
        Ok(Self {
            name: format!(
                "{:.64}",
                text(&fields["name"]).unwrap_or_else(|| folder.into())
            ),
            description: format!(
                "{:.1024}",
                text(&fields["description"]).ok_or(Fault::NoDescription)?
            ),
            body: file[parts[0].len()..].trim().replace("{baseDir}", &base),
            is_for_the_model: !switch(&fields, "disable-model-invocation", false)?,
            is_for_users: switch(&fields, "user-invocable", true)?,
            tool: text(&fields["command-tool"]).filter(|_| fields["command-dispatch"] == "tool"),
            gates: Gates {
                always: switch(own, "always", false)?,
                os: list(&own["os"]),
                bins: list(&requires["bins"]),
                any_bins: list(&requires["anyBins"]),
                env: list(&requires["env"]),
                config: list(&requires["config"]),
            },
            location,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Skill, Fault> {
        Skill::parse(text, "tide", "/s/tide/SKILL.md".into())
    }

    #[test]
    fn front_matter_is_bounded() {
        let padded = |size: usize| {
            parse(&format!(
                "---\ndescription: a\n{}\n---\n",
                "#".repeat(size - 16)
            ))
        };
        assert_eq!(
            [padded(16 << 10).is_ok(), padded((16 << 10) + 1).is_ok()],
            [true, false]
        );
    }

    #[test]
    fn a_skill_reads_the_same_however_it_is_typed() {
        let clean = parse("---\nname: tide\ndescription: 'Tides: when'\nuser-invocable: false\nmetadata: {openclaw: {requires: {bins: [jq]}}}\n---\nRun {baseDir}/t\n").unwrap();
        let typed = "\n--- \ndescription: Tides: when\nuser-invocable: No\nmetadata: '{\"openclaw\": {\"requires\": {\"bins\": \"jq\"}}}'\n---\t\n\nRun {baseDir}/t";
        assert_eq!(
            (parse(typed).as_ref(), &*clean.body, &*clean.gates.bins[0]),
            (Ok(&clean), "Run /s/tide/t", "jq")
        );
        assert_eq!(
            parse(&typed.replace("openclaw", "clawdbot")).as_ref(),
            Ok(&clean)
        );
        assert_eq!(parse(&typed.replace(": ", ":\u{a0}")), Ok(clean));
        assert_eq!(
            [parse("# Tide"), parse("---\nname: x\n---\n")],
            [Err(Fault::NoFrontMatter), Err(Fault::NoDescription)]
        );
    }
}
