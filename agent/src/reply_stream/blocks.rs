//! Passes a reply on, either as it comes or in blocks.

use std::time::Duration;

use cadre_protocol::Blocks;
use tokio::{sync::mpsc, time::timeout};

use super::{Piece, chunks::Chunker};

/// `send` gets each text, or `None` when all is taken back. Returns what stands in the end.
pub(crate) async fn pass_on(
    settings: Option<&Blocks>,
    mut pieces: mpsc::UnboundedReceiver<Piece>,
    send: impl Fn(Option<String>),
) -> String {
    let Blocks {
        at_message_end,
        min_chars,
        max_chars,
        coalesce_ms,
    } = settings.cloned().unwrap_or_default();
    // `held` is whole blocks that wait for more to merge with.
    let mut sent = String::new();
    let mut held = String::new();
    let mut chunker = Chunker::new(min_chars, max_chars);
    let emit = |sent: &mut String, text: String| {
        if !text.is_empty() {
            *sent += &text;
            send(Some(text));
        }
    };
    loop {
        let is_ready = held.chars().count() >= min_chars.max(1);
        let piece = if is_ready {
            timeout(Duration::from_millis(coalesce_ms), pieces.recv()).await
        } else {
            Ok(pieces.recv().await)
        };
        let Ok(piece) = piece else {
            emit(&mut sent, std::mem::take(&mut held));
            continue;
        };
        let is_end = piece.is_none();
        let is_break = matches!(piece, Some(Piece::Break));
        match piece {
            Some(Piece::Text(text)) if settings.is_none() => emit(&mut sent, text),
            Some(Piece::Text(text)) => chunker.push(&text),
            Some(Piece::Restart) => {
                sent = String::new();
                held = String::new();
                chunker = Chunker::new(min_chars, max_chars);
                send(None);
            }
            _ => (),
        }
        while (is_end || !at_message_end)
            && let Some(block) = chunker.next(is_end || is_break)
        {
            if held.chars().count() + block.chars().count() > max_chars {
                emit(&mut sent, std::mem::take(&mut held));
            }
            if coalesce_ms == 0 {
                emit(&mut sent, block)
            } else {
                held += &block
            }
        }
        if is_end {
            emit(&mut sent, held);
            return sent;
        }
    }
}
