//! Sends what people may watch of a run: what its tools do and print, and that it waits.

use std::sync::Once;

use cadre_protocol::{OUTPUT_BYTES, ToGateway};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use uuid::Uuid;

use super::history::redact;
use crate::text::hide_variables;

const CUT_NOTICE: &str = "[The rest is not shown.]\n";

pub(crate) struct Watch {
    frames: mpsc::UnboundedSender<ToGateway>,
    run: Uuid,
    told_of_wait: Once,
    run_key: String,
    state: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// This is the start of a line, whose end has not come yet.
    begun: String,
    /// This many bytes have been sent.
    sent: usize,
}

impl Watch {
    pub(crate) fn new(run: Uuid, run_key: &str) -> (Self, mpsc::UnboundedReceiver<ToGateway>) {
        let (frames, receiver) = mpsc::unbounded_channel();
        (
            Self {
                frames,
                run,
                told_of_wait: Once::new(),
                run_key: run_key.into(),
                state: Mutex::default(),
            },
            receiver,
        )
    }

    fn send(&self, frame: ToGateway) {
        // The receiver outlives the run.
        let _ = self.frames.send(frame);
    }

    /// Says, once in a run, that the model is slow.
    pub(crate) fn tell_of_wait(&self) {
        self.told_of_wait.call_once(|| {
            self.show("Waiting for the model, which is slow.\n");
            self.send(ToGateway::Waiting { run: self.run });
        });
    }

    /// Only whole lines go out, so that no secret is missed for being in two pieces.
    pub(super) fn show(&self, text: &str) {
        let Progress { begun, sent } = &mut *self.state.lock();
        if *sent >= OUTPUT_BYTES {
            return;
        }
        *begun += text;
        let end = if begun.len() > OUTPUT_BYTES {
            begun.len()
        } else {
            begun.rfind('\n').map_or(0, |end| end + 1)
        };
        let mut lines = redact(&hide_variables(begun.drain(..end).as_str(), &self.run_key));
        if *sent + lines.len() + CUT_NOTICE.len() > OUTPUT_BYTES {
            lines.truncate(lines.floor_char_boundary(OUTPUT_BYTES - CUT_NOTICE.len() - *sent));
            lines += CUT_NOTICE;
            *sent = OUTPUT_BYTES;
        }
        *sent += lines.len();
        if !lines.is_empty() {
            self.send(ToGateway::Output {
                run: self.run,
                text: lines,
            });
        }
    }
}

#[test]
fn a_secret_in_two_pieces_is_hidden_and_a_flood_is_cut() {
    let (watch, mut frames) = Watch::new(Uuid::nil(), "the-key-of-the-run");
    let mut next = || match frames.try_recv() {
        Ok(ToGateway::Output { text, .. }) => Some(text),
        _ => None,
    };
    ["a the-key-", "of-the-run b\nc"]
        .into_iter()
        .for_each(|piece| watch.show(piece));
    assert_eq!(next().unwrap(), "a [hidden] b\n");
    (0..3).for_each(|_| watch.show(&"한\n".repeat(OUTPUT_BYTES / 6)));
    let rest: String = std::iter::from_fn(next).collect();
    assert!(rest.len() <= OUTPUT_BYTES && rest.ends_with(CUT_NOTICE));
}
