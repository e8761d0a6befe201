//! Reads text from files, and makes text fit.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use cadre_protocol::PROXY_USER;
use rustix::fs::OFlags;

/// Tools and the prompt take in no larger file.
const FILE_BYTES: u64 = 16 << 20;

/// Opens a regular file. A named pipe in its place would otherwise block for ever.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    let file = File::options()
        .read(true)
        .custom_flags(OFlags::NONBLOCK.bits() as i32)
        .open(path)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a file"))
    }
}

pub(crate) fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let file = open(path)?;
    let length = file.metadata()?.len();
    if length > FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is larger than {} MiB; use a shell command",
            FILE_BYTES >> 20
        )));
    }
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a file as people save it: UTF-8, or UTF-16 with its byte order mark, and any line endings.
pub(crate) fn read(path: &Path) -> io::Result<String> {
    let bytes = read_bytes(path)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(unix_lines(&text)),
        _ => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "it is not UTF-8 text; save it as that",
        )),
    }
}

pub(crate) fn unix_lines(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}');
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text.into()
    }
}

/// Returns the text without the run's key and the values of the pod's own variables.
pub(crate) fn hide_variables(text: &str, run_key: &str) -> String {
    // `curl -v` prints the key as the proxy gets it.
    let for_proxy = BASE64_STANDARD.encode(format!("{PROXY_USER}:{run_key}"));
    let values =
        std::env::vars_os().filter(|(name, _)| !name.to_string_lossy().starts_with("CADRE_"));
    let values = values.filter_map(|(_, value)| value.into_string().ok());
    // The key goes first, since hiding a value that is a part of it would leave the rest.
    let secrets = [run_key.into(), for_proxy].into_iter().chain(values);
    secrets
        .filter(|value| value.len() >= 8)
        .fold(text.into(), |text: String, value| {
            text.replace(&value, "[hidden]")
        })
}

/// Keeps the start and the end of a text that is longer than `bytes`.
pub(crate) fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    let head = text.floor_char_boundary(bytes * 3 / 4);
    let tail = text.ceil_char_boundary(text.len() - bytes / 4);
    format!(
        "{}\n[{} bytes left out]\n{}",
        &text[..head],
        tail - head,
        &text[tail..]
    )
}
