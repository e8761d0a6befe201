//! `read` shows a text file, a document or a picture, or lists a folder.

use std::{fs::File, io};

use base64::{Engine, prelude::BASE64_STANDARD};
use cadre_protocol::{Argument, Image, Run, ToolDefinition, ToolName};
use serde::Deserialize;
use tokio::io::AsyncReadExt;

use super::{Registration, Tool, Toolbox};
use crate::{
    file_kind::{FileKind, PICTURE_BYTES},
    files::{Excerpt, Opened},
};

#[derive(Deserialize)]
struct Arguments {
    path: String,
    #[serde(alias = "from")]
    offset: Option<usize>,
    #[serde(alias = "lines")]
    limit: Option<usize>,
}

struct Read;

inventory::submit!(Registration::of::<Read>());

impl Tool for Read {
    const NAME: ToolName = ToolName::Read;
    const LIMITS_ITS_OUTPUT: bool = true;

    type Arguments = Arguments;

    fn define(run: &Run) -> Option<ToolDefinition> {
        let picture = if run.sees_pictures() { ", picture" } else { "" };
        Some(ToolDefinition::new(
            &format!(
                "Read a text, PDF{picture}, Word or Excel file, or list a folder. \
                 Read a file before you use or change it."
            ),
            [
                Argument::text("path").required(),
                Argument::integer("offset").about("First line, from 1"),
                Argument::integer("limit").about("Lines"),
            ],
        ))
    }

    async fn call(toolbox: &Toolbox<'_>, arguments: Arguments) -> io::Result<String> {
        let excerpt = Excerpt {
            path: arguments.path,
            offset: arguments.offset,
            limit: arguments.limit,
        };
        let bytes = toolbox.limit();
        let path = excerpt.path.clone();
        let opened = toolbox.with_files(move |files| files.open(&path)).await;
        match opened {
            Ok(Opened {
                file,
                kind: FileKind::Document,
            }) => {
                let text = document_text(file, &excerpt.path).await?;
                Ok(excerpt.of(&text, bytes))
            }
            Ok(Opened {
                file,
                kind: FileKind::Picture { mime_type },
            }) => show_picture(toolbox, file, mime_type, &excerpt.path).await,
            // This also lists a folder, and explains a path that leads nowhere.
            _ => {
                toolbox
                    .with_files(move |files| files.read(excerpt, bytes))
                    .await
            }
        }
    }
}

async fn document_text(file: File, path: &str) -> io::Result<String> {
    cadre_documents::text_of(tokio::fs::File::from_std(file))
        .await
        .map_err(|why| io::Error::other(format!("cannot read {path}: {why}")))
}

async fn show_picture(
    toolbox: &Toolbox<'_>,
    file: File,
    mime_type: &str,
    path: &str,
) -> io::Result<String> {
    if !toolbox.run.sees_pictures() {
        return Err(io::Error::other(format!(
            "{path} is a picture, and your model takes no pictures. Ask for its content as text"
        )));
    }
    let mut bytes = Vec::new();
    let mut start = tokio::fs::File::from_std(file).take(PICTURE_BYTES as u64 + 1);
    let size = start.read_to_end(&mut bytes).await?;
    if size > PICTURE_BYTES {
        return Err(io::Error::other(format!(
            "{path} is a picture of over 3.5 MB. Make a smaller copy with a command, and read that"
        )));
    }
    toolbox.effects.lock().pictures.push(Image {
        mime_type: mime_type.into(),
        data: BASE64_STANDARD.encode(bytes),
    });
    Ok(format!(
        "{path} is a picture of {size} bytes, which follows."
    ))
}
