//! `edit` replaces pieces of text in one file.

use std::io;

use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use serde::Deserialize;

use super::{Registration, Tool, Toolbox};
use crate::files::Files;

#[derive(Deserialize)]
struct Arguments {
    path: String,
    edits: Vec<Replacement>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Replacement {
    old_text: String,
    new_text: String,
}

struct Edit;

inventory::submit!(Registration::of::<Edit>());

impl Tool for Edit {
    const NAME: ToolName = ToolName::Edit;

    type Arguments = Arguments;

    fn define(_: &Run) -> Option<ToolDefinition> {
        let replacement = [
            Argument::text("oldText").required(),
            Argument::text("newText").required(),
        ];
        Some(ToolDefinition::new(
            "Replace text in a file that you have read. Each oldText must occur once. \
             All edits apply, or none does.",
            [
                Argument::text("path").required(),
                Argument::objects("edits", replacement).required(),
            ],
        ))
    }

    async fn call(toolbox: &Toolbox<'_>, arguments: Arguments) -> io::Result<String> {
        toolbox
            .with_files(move |files| edit(&files, arguments))
            .await
    }
}

fn edit(files: &Files, Arguments { path, edits }: Arguments) -> io::Result<String> {
    let mut text = files.text(&path)?;
    // Models write `\n` whatever the file has.
    let has_crlf =
        text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count();
    let as_saved = |text: &str| {
        if has_crlf {
            text.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            text.into()
        }
    };
    for (index, Replacement { old_text, new_text }) in edits.iter().enumerate() {
        let old = as_saved(old_text);
        let problem = match (text.find(&old), text.rfind(&old)) {
            (None, _) => "does not occur",
            (first, last) if first != last => "occurs more than once",
            _ => {
                text = text.replacen(&old, &as_saved(new_text), 1);
                continue;
            }
        };
        return Err(io::Error::other(format!(
            "oldText of edit {} {problem} in {path}; nothing was changed. \
             Read the file, and copy a part that occurs once",
            index + 1
        )));
    }
    files.save(&path, &text)?;
    Ok(format!("Edited {path}."))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn edits_apply_together_or_not_at_all_and_keep_line_endings() {
        let folder = tempfile::tempdir().unwrap();
        let files = Files {
            root: folder.path().canonicalize().unwrap(),
            ..Files::default()
        };
        fs::write(files.root.join("f"), "\u{feff}one\r\ntwo\r\naaa\r\n").unwrap();
        let edit = |edits: Value| {
            super::edit(
                &files,
                from_value(json!({"path": "f", "edits": edits})).unwrap(),
            )
        };
        let good = json!({"oldText": "one\ntwo", "newText": "1\n2"});
        for bad in ["aa", "", "three"] {
            assert!(
                edit(json!([good, {"oldText": bad, "newText": ""}]))
                    .unwrap_err()
                    .to_string()
                    .contains("edit 2")
            );
        }
        edit(json!([good])).unwrap();
        assert_eq!(files.text("f").unwrap(), "\u{feff}1\r\n2\r\naaa\r\n");
    }
}
