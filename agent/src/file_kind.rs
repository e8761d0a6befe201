//! Tells documents and pictures from other files, by their first bytes.

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::Path,
};

/// In base64 this is still below the 5 MB that every provider takes.
pub(crate) const PICTURE_BYTES: usize = 3_500_000;
/// A PDF's header may be anywhere in this many bytes.
const HEAD_BYTES: usize = 1024;
const PDF: &[u8] = b"%PDF-";
/// Office files are in one of these two containers.
const ZIP: &[u8] = b"PK\x03\x04";
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";
/// No program opens plain text under one of these extensions.
const NEVER_TEXT: [&str; 7] = ["pdf", "docx", "xlsx", "pptx", "odt", "ods", "odp"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FileKind {
    Document,
    /// A provider refuses a request for one picture that is not of the type that it claims.
    Picture {
        mime_type: &'static str,
    },
    Other,
}

impl FileKind {
    pub(crate) fn of(name: &str, bytes: &[u8]) -> Self {
        let head = &bytes[..bytes.len().min(HEAD_BYTES)];
        // A text may quote that header, so it counts after the start only if the name agrees.
        let is_late_pdf = extension(name) == "pdf" && head.windows(PDF.len()).any(|at| at == PDF);
        let mut signatures = [PDF, ZIP, COMPOUND_FILE].into_iter();
        if is_late_pdf || signatures.any(|signature| head.starts_with(signature)) {
            return Self::Document;
        }
        let mime_type = match head {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', ..] => "image/gif",
            _ if head.starts_with(b"RIFF") && head.get(8..12) == Some(b"WEBP") => "image/webp",
            _ => return Self::Other,
        };
        Self::Picture { mime_type }
    }

    /// Leaves the file at its start.
    pub(crate) fn of_file(name: &str, mut file: &File) -> io::Result<Self> {
        let mut head = Vec::new();
        file.take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        file.rewind()?;
        Ok(Self::of(name, &head))
    }
}

pub(crate) fn is_document_name(name: &str) -> bool {
    NEVER_TEXT.contains(&extension(name).as_str())
}

fn extension(name: &str) -> String {
    let extension = Path::new(name).extension().unwrap_or_default();
    extension.to_string_lossy().to_lowercase()
}

#[test]
fn the_content_decides_and_not_the_name() {
    for (name, bytes, kind) in [
        ("download", &b"%PDF-1.7"[..], FileKind::Document),
        ("A.PDF", b"\xef\xbb\xbf\r\n%PDF-1.7", FileKind::Document),
        ("notes.md", b"It starts with %PDF-1.7.", FileKind::Other),
        ("export.xls", b"item;amount\r\n", FileKind::Other),
        ("report.pdf", b"<html>Please sign in", FileKind::Other),
        ("empty.docx", b"", FileKind::Other),
    ] {
        assert_eq!(FileKind::of(name, bytes), kind, "{name}");
    }
}
