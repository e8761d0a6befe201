//! Starts the process that parses a document, and waits for its answer.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::ffi::OsStrExt,
    process::Stdio,
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
    sync::Semaphore,
    time::timeout,
};

use crate::{SECONDS, SUBCOMMAND, TEXT_BYTES, Unreadable};

/// The answer is JSON, whose escapes make it longer than the text.
const ANSWER_BYTES: u64 = 3 * TEXT_BYTES as u64;

/// Documents take turns, so that the limit on one's memory is also the limit on all.
static TURN: Semaphore = Semaphore::const_new(1);

/// Returns the document's text. Its format is told by its content.
pub async fn text_of(document: impl AsyncRead + Unpin) -> Result<String, Unreadable> {
    let _turn = TURN.acquire().await;
    let command = own_program().map_err(process_failure)?;
    ask(command, document, Duration::from_secs(SECONDS)).await
}

fn process_failure(error: impl ToString) -> Unreadable {
    Unreadable::Process(error.to_string())
}

fn own_program() -> io::Result<Command> {
    let command_line = fs::read("/proc/self/cmdline")?;
    // This path still works after an upgrade has replaced the program's file.
    let mut command = Command::new("/proc/self/exe");
    command.args(loader_arguments(&command_line, env::args_os().len()));
    command.arg(SUBCOMMAND);
    // Each of the PDF parser's threads would have a stack that counts towards the memory limit.
    command.env_clear().env("RAYON_NUM_THREADS", "1");
    Ok(command)
}

/// In an image that is not Cadre's, the process is a dynamic loader that was told to run Cadre. This
/// returns what it was told, which the kernel's command line has and the program's arguments lack.
fn loader_arguments(command_line: &[u8], own_count: usize) -> Vec<OsString> {
    let command_line = command_line.strip_suffix(b"\0").unwrap_or(command_line);
    let words = Vec::from_iter(command_line.split(|byte| *byte == 0));
    let count = words.len().saturating_sub(own_count);
    let arguments = words.into_iter().skip(1).take(count);
    arguments
        .map(|word| OsStr::from_bytes(word).into())
        .collect()
}

async fn ask(
    mut command: Command,
    mut document: impl AsyncRead + Unpin,
    time: Duration,
) -> Result<String, Unreadable> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    let mut child = command.spawn().map_err(process_failure)?;
    let mut answer = Vec::new();
    let exchange = async {
        if let Some(mut input) = child.stdin.take() {
            match tokio::io::copy(&mut document, &mut input).await {
                // The child stops reading a file that is too large, and its answer says so.
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error),
                _ => (),
            }
        }
        if let Some(output) = child.stdout.take() {
            output.take(ANSWER_BYTES).read_to_end(&mut answer).await?;
        }
        child.wait().await
    };
    let ended = timeout(time, exchange).await;
    let status = ended
        .map_err(|_| Unreadable::TooSlow)?
        .map_err(process_failure)?;
    match status.code() {
        Some(0) => serde_json::from_slice(&answer).map_err(process_failure)?,
        Some(_) => Err(process_failure(status)),
        // A Rust program aborts when it runs out of heap or of stack.
        None => Err(Unreadable::OutOfMemory),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_program_is_started_through_the_loader_only_if_it_was_itself() {
        assert!(loader_arguments(b"cadre\0agent\0\0", 3).is_empty());
        let loaded = b"/c/ld.so\0--library-path\0/c\0/c/cadre\0agent\0";
        assert_eq!(
            loader_arguments(loaded, 2),
            ["--library-path", "/c", "/c/cadre"]
        );
    }

    #[tokio::test]
    async fn a_parser_that_hangs_or_dies_is_an_error() {
        let outcome = async |script: &str, time| {
            let mut command = Command::new("/bin/sh");
            command.args(["-c", script]);
            ask(command, &[0; 1 << 20][..], time).await
        };
        let hung = outcome("exec sleep 1000", Duration::from_millis(10)).await;
        assert_eq!(hung, Err(Unreadable::TooSlow));
        let killed = outcome("kill -KILL $$", Duration::from_secs(SECONDS)).await;
        assert_eq!(killed, Err(Unreadable::OutOfMemory));
    }
}
