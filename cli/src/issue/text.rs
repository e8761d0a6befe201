//! Reads a description or a comment from the command line, a file or standard input.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::files::read_text;

/// The gateway has the same limits. Checking them here names the file, and spares the upload.
const DESCRIPTION_CHARS: usize = 65_536;
const COMMENT_BYTES: usize = 32 << 10;

const STANDARD_INPUT: &str = "-";

#[derive(clap::Args)]
pub(super) struct Description {
    /// The rest, in Markdown. `-` reads it from standard input.
    #[arg(short, long)]
    description: Option<String>,
    /// Read the description from this file.
    #[arg(long, value_name = "FILE", conflicts_with = "description")]
    description_file: Option<PathBuf>,
}

/// A comment that goes with a move.
#[derive(clap::Args)]
pub(crate) struct Remark {
    /// Also say this. `-` reads it from standard input.
    #[arg(short = 'm', long)]
    comment: Option<String>,
    /// Read the comment from this file.
    #[arg(long, value_name = "FILE", conflicts_with = "comment")]
    comment_file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct CommentText {
    /// `-` reads it from standard input.
    #[arg(required_unless_present = "comment_file")]
    text: Vec<String>,
    /// Read the comment from this file.
    #[arg(long, value_name = "FILE", conflicts_with = "text")]
    comment_file: Option<PathBuf>,
}

impl Description {
    pub(super) fn read(self) -> Result<Option<String>> {
        let text = read(self.description, self.description_file)?;
        let length = text.as_ref().map_or(0, |text| text.chars().count());
        ensure!(
            length <= DESCRIPTION_CHARS,
            "the description has {length} characters, and the most is {DESCRIPTION_CHARS}; shorten it"
        );
        Ok(text)
    }
}

impl Remark {
    pub(super) fn read(self) -> Result<Option<String>> {
        let text = read(self.comment, self.comment_file)?;
        ensure!(
            text.as_ref().map_or(0, String::len) <= COMMENT_BYTES,
            "the comment is longer than {} KiB; shorten it",
            COMMENT_BYTES >> 10
        );
        Ok(text)
    }
}

impl CommentText {
    pub(super) fn read(self) -> Result<Option<String>> {
        let remark = Remark {
            comment: Some(self.text.join(" ")),
            comment_file: self.comment_file,
        };
        remark.read()
    }
}

fn read(typed: Option<String>, file: Option<PathBuf>) -> Result<Option<String>> {
    match file {
        Some(file) => read_file(&file).map(Some),
        None if typed.as_deref() == Some(STANDARD_INPUT) => {
            read_file(Path::new(STANDARD_INPUT)).map(Some)
        }
        None => Ok(typed),
    }
}

fn read_file(file: &Path) -> Result<String> {
    let source = if file == STANDARD_INPUT {
        "standard input".into()
    } else {
        file.display().to_string()
    };
    let text = read_text(file).with_context(|| format!("cannot read {source}"))?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // The command at the other end of a pipe may have failed.
    ensure!(!text.trim().is_empty(), "{source} is empty");
    Ok(text.trim_end().into())
}

#[test]
fn a_text_may_be_as_long_as_its_limit_and_no_longer() {
    let description = |length| Description {
        description: Some("한".repeat(length)),
        description_file: None,
    };
    assert!(description(DESCRIPTION_CHARS).read().is_ok());
    assert!(description(DESCRIPTION_CHARS + 1).read().is_err());
    let comment = |length| CommentText {
        text: vec!["x".repeat(length)],
        comment_file: None,
    };
    assert!(comment(COMMENT_BYTES).read().is_ok());
    assert!(comment(COMMENT_BYTES + 1).read().is_err());
}
