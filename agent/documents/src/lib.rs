//! Gets the text of PDF and office files, as Markdown.
//!
//! Anyone may send such a file, and a parser may panic, loop or fill the memory. So [`text_of`]
//! parses nothing itself. It starts this program again with the subcommand [`SUBCOMMAND`], which
//! must call [`serve`]. That also keeps the parsers' code and heap out of an idle agent's memory.

mod child;
mod convert;
mod parent;
mod pdf;
mod warnings;
mod workbook;

pub use child::serve;
pub use parent::text_of;
use serde::{Deserialize, Serialize};

pub const SUBCOMMAND: &str = "read-document";

const FILE_BYTES: u64 = 64 << 20;
const TEXT_BYTES: usize = 16 << 20;
const SECONDS: u64 = 60;

/// Says why a file gives no text. Each message follows "cannot read NAME: ".
#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Unreadable {
    #[error("it is protected by a password; ask for a copy without one")]
    Encrypted,
    #[error("it is damaged ({0:.300}); ask for another copy")]
    Damaged(String),
    #[error("it is not a PDF or an office document; if it is an archive, unpack it with a command")]
    UnknownFormat,
    #[error(
        "it has no text, and is probably a scan; turn its pages into pictures with a command \
         such as pdftoppm and read those, or ask for a copy with text"
    )]
    NoText,
    #[error("it is larger than {} MiB; ask for it in parts", FILE_BYTES >> 20)]
    FileTooLarge,
    #[error("its text is over {} MiB; ask for it in parts", TEXT_BYTES >> 20)]
    TextTooLong,
    #[error("it unpacks to more than is safe to read ({0:.300}); ask for a smaller file")]
    UnpacksTooLarge(String),
    #[error(
        "its sheets span over 4 million cells, which one far-away cell can cause; ask for a \
         smaller range, or for CSV"
    )]
    SheetsTooLarge,
    #[error("it needs more memory than one document may take; ask for a smaller file")]
    OutOfMemory,
    #[error("it took over {SECONDS} seconds; ask for a smaller file")]
    TooSlow,
    #[error("the process that reads documents failed: {0}")]
    Process(String),
}
