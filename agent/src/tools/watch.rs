//! What a run's tools do and print, as people may watch it.

use cadre_protocol::OUTPUT_BYTES;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::history::redact;
use crate::text::hide_variables;

const ENOUGH: &str = "[The rest is not shown.]\n";

pub(crate) struct Watch {
    lines: mpsc::UnboundedSender<String>,
    run_key: String,
    /// The start of a line, and how much has been sent.
    state: Mutex<(String, usize)>,
}

impl Watch {
    pub(crate) fn new(run_key: &str) -> (Self, mpsc::UnboundedReceiver<String>) {
        let (lines, receiver) = mpsc::unbounded_channel();
        (Self { lines, run_key: run_key.into(), state: Mutex::default() }, receiver)
    }

    /// Only whole lines go out, so that no secret is missed for being in two pieces.
    pub(super) fn show(&self, text: &str) {
        let (begun, sent) = &mut *self.state.lock();
        if *sent >= OUTPUT_BYTES {
            return;
        }
        *begun += text;
        let end = if begun.len() > OUTPUT_BYTES { begun.len() } else { begun.rfind('\n').map_or(0, |end| end + 1) };
        let mut lines = redact(&hide_variables(begun.drain(..end).as_str(), &self.run_key));
        if *sent + lines.len() + ENOUGH.len() > OUTPUT_BYTES {
            lines.truncate(lines.floor_char_boundary(OUTPUT_BYTES - ENOUGH.len() - *sent));
            (lines, *sent) = (lines + ENOUGH, OUTPUT_BYTES);
        }
        *sent += lines.len();
        if !lines.is_empty() {
            // The receiver outlives the run.
            let _ = self.lines.send(lines);
        }
    }
}

#[test]
fn a_secret_in_two_pieces_is_hidden_and_a_flood_is_cut() {
    let (watch, mut lines) = Watch::new("the-key-of-the-run");
    ["a the-key-", "of-the-run b\nc"].into_iter().for_each(|piece| watch.show(piece));
    assert_eq!(lines.try_recv().unwrap(), "a [hidden] b\n");
    (0..3).for_each(|_| watch.show(&"한\n".repeat(OUTPUT_BYTES / 6)));
    let rest: String = std::iter::from_fn(|| lines.try_recv().ok()).collect();
    assert!(rest.len() <= OUTPUT_BYTES && rest.ends_with(ENOUGH));
}
