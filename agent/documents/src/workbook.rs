//! Says what the text of an `.xlsx` file leaves out, since a gap would otherwise look like an empty
//! cell.

use std::{
    error::Error,
    io::{BufRead, BufReader, Cursor},
};

use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};
use zip::ZipArchive;

const UNCALCULATED: &str = "[Some formulas have no saved value, and show as empty cells. A \
    spreadsheet program calculates them when it opens the file.]\n";
const HIDDEN: &str = "[Hidden sheets, rows or columns are left out.]\n";

#[derive(Default)]
struct Gaps {
    has_uncalculated: bool,
    has_hidden: bool,
}

/// Returns a line for each kind of gap.
pub(crate) fn notes(bytes: &[u8]) -> String {
    let mut gaps = Gaps::default();
    // An `.xls` file is no archive, and the parser has already reported a damaged part.
    let _ = gaps.find_in_archive(bytes);
    let mut notes = String::new();
    if gaps.has_uncalculated {
        notes += UNCALCULATED;
    }
    if gaps.has_hidden {
        notes += HIDDEN;
    }
    notes
}

impl Gaps {
    fn find_in_archive(&mut self, bytes: &[u8]) -> Result<(), Box<dyn Error>> {
        let mut archive = ZipArchive::new(Cursor::new(bytes))?;
        for index in 0..archive.len() {
            let part = archive.by_index(index)?;
            if part.name() == "xl/workbook.xml" || part.name().starts_with("xl/worksheets/sheet") {
                self.find_in_part(BufReader::new(part))?;
            }
        }
        Ok(())
    }

    fn find_in_part(&mut self, xml: impl BufRead) -> quick_xml::Result<()> {
        let mut reader = Reader::from_reader(xml);
        let mut buffer = Vec::new();
        let mut is_text_cell = false;
        let mut awaits_value = false;
        let mut is_in_value = false;
        loop {
            buffer.clear();
            match reader.read_event_into(&mut buffer)? {
                Event::Start(tag) | Event::Empty(tag) => {
                    let name = tag.local_name();
                    is_in_value = name.as_ref() == b"v";
                    match name.as_ref() {
                        b"c" => is_text_cell = has(&tag, "t", &["str"]),
                        // A formula that gives text may well give an empty one.
                        b"f" => awaits_value = !is_text_cell,
                        b"row" | b"col" => self.has_hidden |= has(&tag, "hidden", &["1", "true"]),
                        b"sheet" => {
                            self.has_hidden |= has(&tag, "state", &["hidden", "veryHidden"]);
                        }
                        _ => (),
                    }
                }
                Event::Text(_) if is_in_value => awaits_value = false,
                Event::End(tag) if tag.local_name().as_ref() == b"c" => {
                    self.has_uncalculated |= std::mem::take(&mut awaits_value);
                }
                Event::Eof => return Ok(()),
                _ => (),
            }
        }
    }
}

/// Says whether the attribute has one of these values.
fn has(tag: &BytesStart, attribute: &str, values: &[&str]) -> bool {
    let Ok(Some(found)) = tag.try_get_attribute(attribute) else {
        return false;
    };
    values.iter().any(|value| *found.value == *value.as_bytes())
}
