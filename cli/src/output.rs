//! Printing for people and for programs.

use std::io::{self, Write};

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Yaml,
}

impl Format {
    /// `rows` is the table that people get.
    pub(crate) fn print(
        self,
        value: &impl Serialize,
        rows: impl FnOnce() -> Vec<Vec<String>>,
    ) -> Result<()> {
        let text = match self {
            Self::Text => table(&rows()),
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
            Self::Yaml => yaml(value)?,
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

/// kubectl reads YAML 1.1, where a bare `no` or `on` is a boolean. This writer quotes those.
pub(crate) fn yaml(value: &impl Serialize) -> Result<String> {
    Ok(serde_saphyr::to_string(value)?)
}

/// A value of the gateway's as a table shows it.
pub(crate) fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(crate) fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| Some(row.get(column)?.chars().count()))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}   "))
            .collect();
        format!("{}\n", harmless(cells.replace('\n', " ").trim_end()))
    };
    rows.iter().map(line).collect()
}

/// Text from a model or a stranger must not steer the terminal.
pub(crate) fn harmless(text: &str) -> String {
    text.chars()
        .filter(|c| !c.is_control() || matches!(c, '\n' | '\t'))
        .collect()
}

/// The error, and its causes where they add something.
pub(crate) fn explain(error: &anyhow::Error) -> String {
    if let Some(kube::Error::Api(status)) =
        error.chain().next().and_then(|error| error.downcast_ref())
    {
        return harmless(&status.message);
    }
    let mut text = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text += &format!("\n  because: {cause}");
        }
    }
    harmless(&text)
}
