//! The messages with which git asks a server for its refs. This module does no I/O.

use crate::{
    ForgeError,
    pkt_line::{self, Packet},
};

#[derive(Debug, PartialEq)]
pub(crate) struct Ref {
    pub(crate) commit: String,
    /// A symbolic ref, such as HEAD, stands for this other ref.
    pub(crate) target: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Handshake {
    /// The server speaks version 2, and lists the ref in answer to this request.
    Ask(Vec<u8>),
    /// The server speaks an older version, and has listed all its refs already.
    Listed(Option<Ref>),
}

/// Reads the answer to `info/refs`, in search of the ref `name`.
pub(crate) fn read_handshake(mut bytes: &[u8], name: &str) -> Result<Handshake, ForgeError> {
    let mut lines = take_section(&mut bytes)?;
    let names_service = |line: &&[u8]| line.starts_with(b"# service=");
    if lines.first().is_some_and(names_service) {
        lines = take_section(&mut bytes)?;
    }
    if lines.first().is_some_and(|line| *line == b"version 2") {
        return Ok(Handshake::Ask(request(&lines, name)));
    }
    Ok(Handshake::Listed(find(&lines, name)))
}

/// Reads the answer to `ls-refs`, which also has the refs whose names only start with `name`.
pub(crate) fn read_listing(mut bytes: &[u8], name: &str) -> Result<Option<Ref>, ForgeError> {
    Ok(find(&take_section(&mut bytes)?, name))
}

fn request(capabilities: &[&[u8]], name: &str) -> Vec<u8> {
    let mut request = pkt_line::encode(b"command=ls-refs\n");
    // A repository that uses SHA-256 refuses a client that does not say so too.
    if capabilities.contains(&b"object-format=sha256".as_slice()) {
        request.extend(pkt_line::encode(b"object-format=sha256\n"));
    }
    request.extend_from_slice(pkt_line::DELIMITER);
    request.extend(pkt_line::encode(b"symrefs\n"));
    request.extend(pkt_line::encode(format!("ref-prefix {name}\n").as_bytes()));
    request.extend_from_slice(pkt_line::FLUSH);
    request
}

/// Takes the lines up to the next flush. An answer that breaks off is an error, so that it cannot
/// pass for proof that a branch does not exist.
fn take_section<'a>(bytes: &mut &'a [u8]) -> Result<Vec<&'a [u8]>, ForgeError> {
    let mut lines = Vec::new();
    loop {
        let rest: &'a [u8] = bytes;
        let Ok(Some((packet, used))) = pkt_line::decode(rest) else {
            return Err(not_git());
        };
        *bytes = &rest[used..];
        match packet {
            Packet::Flush => return Ok(lines),
            Packet::Data(line) if !line.starts_with(b"ERR ") => lines.push(line.trim_ascii_end()),
            _ => return Err(not_git()),
        }
    }
}

fn not_git() -> ForgeError {
    ForgeError::Unreachable("it did not list its refs by git's smart HTTP protocol".into())
}

fn find(lines: &[&[u8]], name: &str) -> Option<Ref> {
    lines.iter().find_map(|line| read_ref(line, name))
}

/// A line is `COMMIT NAME` and then attributes. In version 0, a NUL comes before those.
fn read_ref(line: &[u8], name: &str) -> Option<Ref> {
    let line = String::from_utf8_lossy(line);
    let mut words = line.split([' ', '\0']);
    let commit = words.next()?;
    let is_commit = [40, 64].contains(&commit.len()) && hex::decode(commit).is_ok();
    if words.next()? != name || !is_commit {
        return None;
    }
    let old_prefix = format!("symref={name}:");
    let target = words.find_map(|word| {
        let target = word.strip_prefix("symref-target:");
        target.or(word.strip_prefix(old_prefix.as_str()))
    });
    Some(Ref {
        commit: commit.into(),
        target: target.map(String::from),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMIT: &str = "cb834204cb834204cb834204cb834204cb834204";

    fn section(lines: &[&str]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for line in lines {
            let line = format!("{}\n", line.replace("COMMIT", COMMIT));
            bytes.extend(pkt_line::encode(line.as_bytes()));
        }
        bytes.extend_from_slice(pkt_line::FLUSH);
        bytes
    }

    fn head() -> Option<Ref> {
        Some(Ref {
            commit: COMMIT.into(),
            target: Some("refs/heads/trunk".into()),
        })
    }

    #[test]
    fn version_2_is_asked_for_the_one_ref() {
        let handshake = section(&["version 2", "ls-refs=unborn", "object-format=sha1"]);
        let request = b"0014command=ls-refs\n0001000csymrefs\n0014ref-prefix HEAD\n0000";
        let expected = Handshake::Ask(request.to_vec());
        assert_eq!(read_handshake(&handshake, "HEAD"), Ok(expected));

        let listing = section(&["COMMIT HEAD symref-target:refs/heads/trunk"]);
        assert_eq!(read_listing(&listing, "HEAD"), Ok(head()));
    }

    #[test]
    fn version_0_lists_its_refs_at_once() {
        let mut bytes = section(&["# service=git-upload-pack"]);
        bytes.extend(section(&[
            "COMMIT HEAD\0thin-pack symref=HEAD:refs/heads/trunk",
            "COMMIT refs/heads/fix-2",
        ]));
        let found = |name: &str| read_handshake(&bytes, name).unwrap();
        assert_eq!(found("HEAD"), Handshake::Listed(head()));
        assert_eq!(found("refs/heads/fix"), Handshake::Listed(None));
    }

    #[test]
    fn only_a_whole_answer_says_that_a_ref_is_missing() {
        assert_eq!(read_listing(b"0000", "HEAD"), Ok(None));
        for answer in ["", "<html>", "0008abc\n", "000aERR no0000"] {
            assert_eq!(read_listing(answer.as_bytes(), "HEAD"), Err(not_git()));
        }
    }
}
