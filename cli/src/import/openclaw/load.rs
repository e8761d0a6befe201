//! Reading `openclaw.json`: JSON5, with `$include`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use crate::files::read_text;

const MAX_INCLUDE_DEPTH: usize = 10;
const MAX_INCLUDES: usize = 1000;
/// The parser recurses, so brackets are counted first.
const MAX_NESTING: usize = 200;

pub(super) fn read(file: &Path) -> Result<Value> {
    let folder = file
        .parent()
        .filter(|folder| *folder != Path::new(""))
        .unwrap_or(Path::new("."));
    let root = folder
        .canonicalize()
        .with_context(|| format!("cannot read {}", file.display()))?;
    let mut loader = Loader {
        root,
        open: Vec::new(),
        count: 0,
    };
    loader.file(file)
}

struct Loader {
    root: PathBuf,
    /// These files are being read. The outermost comes first.
    open: Vec<PathBuf>,
    count: usize,
}

/// Objects merge, lists join, and otherwise the later wins.
fn merge(under: Value, over: Value) -> Value {
    match (under, over) {
        (Value::Object(mut under), Value::Object(over)) => {
            for (name, value) in over {
                let slot = under.entry(name).or_insert(Value::Null);
                *slot = merge(slot.take(), value);
            }
            under.into()
        }
        (Value::Array(under), Value::Array(over)) => [under, over].concat().into(),
        (_, over) => over,
    }
}

fn all_finite(value: &serde_yaml::Value) -> bool {
    match value {
        serde_yaml::Value::Sequence(items) => items.iter().all(all_finite),
        serde_yaml::Value::Mapping(fields) => fields.values().all(all_finite),
        other => other.as_f64().is_none_or(f64::is_finite),
    }
}

fn parse(text: &str) -> Result<Value> {
    let mut depth = 0usize;
    for c in text.chars() {
        match c {
            '[' | '{' => depth += 1,
            ']' | '}' => depth = depth.saturating_sub(1),
            _ => (),
        }
        ensure!(
            depth <= MAX_NESTING,
            "it nests more than {MAX_NESTING} deep"
        );
    }
    ensure!(!text.trim().is_empty(), "it is empty");
    // JSON has no NaN or infinity, so such a number would pass for a setting that is absent.
    let is_finite = json5::from_str(text).as_ref().map_or(true, all_finite);
    ensure!(
        is_finite,
        "it has NaN or Infinity for a number; give a real one, or leave the setting out"
    );
    json5::from_str(text).map_err(|error| {
        let message = error.to_string();
        let hint = if text.trim_start().starts_with("```") {
            "; take the Markdown fence off"
        } else if text.contains(['“', '”', '‘', '’']) {
            "; if it has curly quotes around a value, make them straight"
        } else if message.contains("range") || message.contains("128") {
            "; put a long id in quotes"
        } else {
            ""
        };
        // The parser's message is not shown, because it may quote a token.
        let place = error
            .position()
            .map(|at| format!(" at line {}, column {}", at.line + 1, at.column + 1))
            .unwrap_or_default();
        let code = error
            .code()
            .map(|code| format!(": {code}"))
            .unwrap_or_default();
        anyhow::anyhow!("it is not JSON5{place}{code}{hint}")
    })
}

impl Loader {
    fn file(&mut self, file: &Path) -> Result<Value> {
        let mut read = || {
            let real = if file == "-" {
                self.root.join("-")
            } else {
                file.canonicalize()?
            };
            self.count += 1;
            ensure!(
                self.open.is_empty() || real.starts_with(&self.root),
                "an $include must be within {}",
                self.root.display()
            );
            ensure!(!self.open.contains(&real), "it includes itself");
            ensure!(
                self.open.len() <= MAX_INCLUDE_DEPTH && self.count <= MAX_INCLUDES,
                "$include goes at most {MAX_INCLUDE_DEPTH} deep, and to {MAX_INCLUDES} files"
            );
            let value = parse(&read_text(file)?)?;
            self.open.push(real);
            let whole = self.resolve(value, file.parent().unwrap_or(file));
            self.open.pop();
            whole
        };
        read().with_context(|| format!("cannot read {}", file.display()))
    }

    fn resolve(&mut self, value: Value, folder: &Path) -> Result<Value> {
        let mut fields = match value {
            Value::Object(fields) => fields,
            Value::Array(items) => {
                return items
                    .into_iter()
                    .map(|item| self.resolve(item, folder))
                    .collect();
            }
            other => return Ok(other),
        };
        let paths = match fields.shift_remove("$include") {
            Some(Value::Array(paths)) => paths,
            Some(path) => vec![path],
            None => Vec::new(),
        };
        let mut included = Value::Null;
        for path in &paths {
            let Some(path) = path.as_str() else {
                bail!("$include is a path or a list of paths")
            };
            included = merge(included, self.file(&folder.join(path))?);
        }
        if fields.is_empty() && !included.is_null() {
            return Ok(included);
        }
        ensure!(
            included.is_null() || included.is_object(),
            "what an $include with other keys beside it includes must be an object"
        );
        let own: Result<Map<_, _>> = fields
            .into_iter()
            .map(|(name, value)| Ok((name, self.resolve(value, folder)?)))
            .collect();
        Ok(merge(included, own?.into()))
    }
}
