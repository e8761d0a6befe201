//! The gateway, agents and the CLI share these limits on an Issue's files, and this rule for their
//! names.

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use uuid::Uuid;

pub const FILE_MEBIBYTES: usize = 10;
/// All versions of one name count as one file.
pub const FILES_AN_ISSUE: usize = 50;
pub const VERSIONS_A_FILE: usize = 100;
pub const LINKS_AN_ISSUE: usize = 50;
const NAME_BYTES: usize = 255;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FileProblem {
    #[error("the file has no name; give it one such as report.pdf")]
    NoName,
    #[error("the file's name is longer than {NAME_BYTES} bytes; shorten it")]
    LongName,
    #[error("the file is empty")]
    Empty,
    #[error("the file is larger than {FILE_MEBIBYTES} MiB; compress it, split it or give a link")]
    TooLarge,
}

pub fn check_size(bytes: usize) -> Result<(), FileProblem> {
    if bytes == 0 {
        Err(FileProblem::Empty)
    } else if bytes > FILE_MEBIBYTES << 20 {
        Err(FileProblem::TooLarge)
    } else {
        Ok(())
    }
}

/// Says whether a character could break a line or a quotation, or disguise a name's extension.
fn is_unsafe(c: char) -> bool {
    let changes_layout = matches!(
        c,
        '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}'
    );
    c.is_control() || changes_layout || matches!(c, '"' | '`')
}

/// Returns the name under which a file is kept, which is the last part of its path. It is composed,
/// so that a name from macOS equals the one that somebody types.
pub fn safe_name(path: &str) -> Result<String, FileProblem> {
    let last = path.rsplit(['/', '\\']).next().unwrap_or_default();
    let composed: String = last.nfc().collect();
    let name = composed.trim().replace(is_unsafe, "_");
    if name.chars().all(|c| c == '.') {
        Err(FileProblem::NoName)
    } else if name.len() > NAME_BYTES {
        Err(FileProblem::LongName)
    } else {
        Ok(name)
    }
}

pub fn readable_size(bytes: u64) -> String {
    humansize::format_size(bytes, humansize::BINARY)
}

/// A run for an Issue is given these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IssueFiles {
    /// The Issue's own files come first.
    pub files: Vec<IssueFile>,
    pub links: Vec<IssueLink>,
    /// The lists would be this much longer if they had no limit.
    pub left_out: usize,
    /// The Issue's spec lists deliverables.
    pub has_promises: bool,
}

/// The run's key opens this file in the company API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IssueFile {
    pub id: Uuid,
    pub issue: String,
    pub name: String,
    pub size: u64,
    /// This Agent delivered it. It is `None` for a person's attachment.
    pub agent: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IssueLink {
    pub issue: String,
    pub title: String,
    pub url: String,
}

/// Returns the route that serves a file's bytes.
pub fn content_path(company: &str, file: Uuid) -> String {
    format!("/api/attachments/{company}.{file}/content")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_harmless_part_of_a_path() {
        for (given, kept) in [
            ("Q3 report (final).xlsx", "Q3 report (final).xlsx"),
            ("../../.ssh/config", "config"),
            (r"C:\Users\ann\a.csv", "a.csv"),
            ("a\r\nb\0\"c.txt", "a__b__c.txt"),
            ("a\u{202e}gnp.exe", "a_gnp.exe"),
            ("re\u{301}sume\u{301}.pdf ", "résumé.pdf"),
        ] {
            assert_eq!(safe_name(given).as_deref(), Ok(kept));
            assert_eq!(safe_name(kept).as_deref(), Ok(kept));
        }
        for nameless in ["", " ", ".", "a/..", " .. ", "a/"] {
            assert_eq!(safe_name(nameless), Err(FileProblem::NoName));
        }
    }

    #[test]
    fn each_limit_can_be_met_and_not_passed() {
        assert!(safe_name(&"a".repeat(255)).is_ok());
        assert_eq!(safe_name(&"a".repeat(256)), Err(FileProblem::LongName));
        assert_eq!(check_size(10 << 20), Ok(()));
        assert_eq!(check_size((10 << 20) + 1), Err(FileProblem::TooLarge));
        assert_eq!(check_size(0), Err(FileProblem::Empty));
    }
}
