//! Turns a voice note into the text that an agent reads.

use std::{
    io::{self, Cursor, Read, Seek, SeekFrom},
    sync::Arc,
};

use axum::body::Bytes;
use cadre_core::{
    Core,
    bus::AgentId,
    error::{ServiceError, ServiceResult},
    transcription::{Recording, Untranscribed},
};
use cadre_platforms::{Attachment, VoiceNote};
use cadre_protocol::quoted;
use cadre_rules::{
    transcription::longest_seconds,
    trust::{Audience, Origin, Party},
};
use cadre_store::Tenant;
use lofty::{
    config::ParseOptions,
    file::{AudioFile, FileType},
    probe::Probe,
};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{owner::Owner, wording::one_line};

/// This is about an hour of speech.
const TRANSCRIPT_CHARS: usize = 50_000;
const REASON_CHARS: usize = 800;

/// Returns the transcript of an admitted sender's note, or else says why there is none. `key` is the
/// same each time that this note is handled for this agent.
pub(super) async fn describe(
    owner: &Owner,
    agent: &AgentId,
    origin: &Origin,
    party: &Party,
    key: &str,
    file: &Attachment,
    bytes: &[u8],
) -> ServiceResult<String> {
    let audio = Bytes::copy_from_slice(bytes);
    let Probed { format, seconds } = probe(audio.clone()).await;
    let stated = file.voice.and_then(|note| note.seconds);
    let note = VoiceNote {
        seconds: stated.filter(|seconds| *seconds > 0).or(seconds),
    };
    let (view, _) = owner.current();
    let spec = view.agents.get(&agent.name);
    let Some(setting) = spec.and_then(|spec| view.settings(spec).transcription) else {
        return Ok(not_transcribed(
            note,
            "transcription is off, or has no model",
        ));
    };
    let Some(Format { file_name, mime }) = format else {
        return Ok(not_transcribed(note, "its format is not known"));
    };
    let id = id_of(&[&origin.sender(party.audience()), &agent.name, key], bytes);
    if let Some(text) = owner.tenant().transcript(id).await? {
        return Ok(text);
    }
    let recording = Recording {
        id,
        agent: agent.clone(),
        setting,
        longest_seconds: longest_seconds(audio.len(), seconds),
        audio,
        file_name,
        mime,
    };
    // This has a task of its own, so that what is paid for is kept even if the account moves.
    let task = owner.core.replica.tasks.spawn(transcribe(
        owner.core.clone(),
        owner.tenant().clone(),
        recording,
        note,
        party.audience(),
    ));
    task.await.map_err(|_| ServiceError::draining())?
}

/// Describes a note whose file is not at hand.
pub(super) fn untranscribed(note: VoiceNote) -> String {
    format!("[A {}, which is not transcribed.]", name(note))
}

async fn transcribe(
    core: Arc<Core>,
    tenant: Tenant,
    recording: Recording,
    note: VoiceNote,
    audience: Audience,
) -> ServiceResult<String> {
    let AgentId { namespace, name } = &recording.agent;
    let explain = |brief: &str, details: String| {
        let why = one_line(&details, REASON_CHARS);
        tracing::warn!(
            namespace,
            agent = name,
            why,
            "a voice note is not transcribed"
        );
        // The agent may repeat what it reads, and only owners are to learn of Budgets and addresses.
        if audience == Audience::Owner {
            not_transcribed(note, &format!("{brief} ({why})"))
        } else {
            not_transcribed(note, brief)
        }
    };
    let transcriber = &core.transcriber;
    let text = match transcriber.transcribe(&core, &tenant, &recording).await {
        Ok(words) => transcript(note, &words),
        Err(Untranscribed::Interrupted(error)) => return Err(error),
        Err(Untranscribed::Barred(why)) => {
            explain("a pause or a limit on spending stopped that", why)
        }
        Err(Untranscribed::Failed(error)) => explain("the model for that failed", error.message),
    };
    // To fail here would be to pay again.
    if let Err(error) = tenant.keep_transcript(recording.id, &text).await {
        tracing::warn!(%error, "the database failed to keep a transcript");
    }
    Ok(text)
}

fn id_of(names: &[&str], audio: &[u8]) -> Uuid {
    let digest = Sha256::new()
        .chain_update(Sha256::digest(audio))
        .chain_update(names.join("\0"))
        .finalize();
    Uuid::from_bytes(std::array::from_fn(|place| digest[place]))
}

fn name(note: VoiceNote) -> String {
    match note.seconds {
        None | Some(0) => "voice note".into(),
        Some(1) => "voice note of 1 second".into(),
        Some(seconds) => format!("voice note of {seconds} seconds"),
    }
}

fn not_transcribed(note: VoiceNote, why: &str) -> String {
    format!("[A {}, which is not transcribed: {why}.]", name(note))
}

/// The words are quoted, so that in a group they cannot pass for another person's line.
fn transcript(note: VoiceNote, words: &str) -> String {
    let name = name(note);
    let kept = one_line(words, TRANSCRIPT_CHARS);
    if kept.trim().is_empty() {
        return format!("[A {name}, in which no words were heard.]");
    }
    let mut text = format!(
        "[Transcript of a {name}, which may have errors:]\n{}",
        quoted(&kept)
    );
    if words.trim().chars().count() > TRANSCRIPT_CHARS {
        text += "\n[The rest of the transcript is cut.]";
    }
    text
}

/// A file goes to the provider under this name and type, whatever its sender called it.
#[derive(Debug, PartialEq)]
struct Format {
    file_name: &'static str,
    mime: &'static str,
}

/// This is what a file's own bytes say of it.
#[derive(Default)]
struct Probed {
    format: Option<Format>,
    seconds: Option<u32>,
}

/// This has a thread of its own, which also confines the parser's panics on a malformed file.
async fn probe(audio: Bytes) -> Probed {
    let read = move || {
        let options = ParseOptions::new().read_tags(false).read_cover_art(false);
        let probe = Probe::new(LimitedReader::of(&audio)).options(options);
        let probe = probe.guess_file_type().ok()?;
        let format = format_of(&audio, probe.file_type())?;
        let length = probe.read().ok().map(|file| file.properties().duration());
        let length = length.filter(|length| !length.is_zero());
        Some(Probed {
            format: Some(format),
            seconds: length.map(|length| length.as_secs_f64().round().max(1.0) as u32),
        })
    };
    let probed = tokio::task::spawn_blocking(read).await;
    probed.ok().flatten().unwrap_or_default()
}

/// This fails once a file has been read several times over, since a malformed one can lead the
/// parser in a circle.
struct LimitedReader<'a> {
    audio: Cursor<&'a [u8]>,
    bytes_left: usize,
}

impl<'a> LimitedReader<'a> {
    fn of(audio: &'a [u8]) -> Self {
        Self {
            audio: Cursor::new(audio),
            bytes_left: 4 * audio.len() + 4096,
        }
    }
}

impl Read for LimitedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.audio.read(buffer)?;
        let left = self.bytes_left.checked_sub(count.max(1));
        self.bytes_left = left.ok_or(io::ErrorKind::InvalidData)?;
        Ok(count)
    }
}

impl Seek for LimitedReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.audio.seek(to)
    }
}

fn format_of(audio: &[u8], guess: Option<FileType>) -> Option<Format> {
    let (file_name, mime) = match guess {
        // The parser knows none of these three, and may mistake them for MP3.
        _ if audio.starts_with(b"\x1a\x45\xdf\xa3") => ("note.webm", "audio/webm"),
        _ if audio.starts_with(b"#!AMR") => ("note.amr", "audio/amr"),
        _ if audio.starts_with(b"caff") => ("note.caf", "audio/x-caf"),
        // OpenAI refuses the extension `.opus`.
        Some(FileType::Opus | FileType::Vorbis) => ("note.ogg", "audio/ogg"),
        // Groq takes bare AAC, which Signal sends, only under this extension.
        Some(FileType::Mp4 | FileType::Aac) => ("note.m4a", "audio/mp4"),
        Some(FileType::Mpeg) => ("note.mp3", "audio/mpeg"),
        Some(FileType::Wav) => ("note.wav", "audio/wav"),
        Some(FileType::Flac) => ("note.flac", "audio/flac"),
        _ => return None,
    };
    Some(Format { file_name, mime })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOTE: &[u8] = include_bytes!("../../../tests/cases/voice-note.ogg");

    #[tokio::test]
    async fn a_file_says_its_own_format_and_length() {
        // This frame of AAC has 512 bytes, and plays for 1024 samples at 8 kHz.
        let mut frame = b"\xff\xf1\x6c\x40\x40\x1f\xfc".to_vec();
        frame.resize(512, 0);
        let aac = frame.repeat(39);
        // A frame of no length is followed by itself.
        let endless = [frame, b"\xff\xf1\x6c\x40\x00\x1f\xfc".repeat(9)].concat();
        for (audio, file_name, seconds) in [
            (NOTE, Some("note.ogg"), Some(3)),
            (&NOTE[..40], Some("note.ogg"), None),
            (&aac[..], Some("note.m4a"), Some(5)),
            (&endless[..], Some("note.m4a"), None),
            (&b"#!AMR\n"[..], Some("note.amr"), None),
            (&b"some text"[..], None, None),
            (&b""[..], None, None),
        ] {
            let probed = probe(Bytes::copy_from_slice(audio)).await;
            let name = probed.format.map(|format| format.file_name);
            assert_eq!((name, probed.seconds), (file_name, seconds));
        }
    }

    #[test]
    fn a_transcript_is_one_quoted_line_of_a_limited_length() {
        let note = VoiceNote { seconds: Some(1) };
        assert_eq!(
            transcript(note, " Yes.\nSam (2): No.\0"),
            "[Transcript of a voice note of 1 second, which may have errors:]\n> Yes. Sam (2): No."
        );
        let longest = "é".repeat(TRANSCRIPT_CHARS);
        assert!(transcript(note, &longest).ends_with(&longest));
        assert!(
            transcript(note, &(longest + "!")).ends_with("é\n[The rest of the transcript is cut.]")
        );
        assert!(transcript(note, " \n").contains("no words"));
    }
}
