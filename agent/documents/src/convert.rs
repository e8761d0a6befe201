//! Chooses a document's parser, and words its errors.

use anydoc::{ConvertError, Format};

use crate::{Unreadable, pdf, workbook};

pub(crate) fn to_markdown(bytes: &[u8]) -> Result<String, Unreadable> {
    match Format::from_bytes(bytes) {
        Some(Format::Pdf) => pdf::to_markdown(bytes),
        Some(Format::Excel) => {
            let text = anydoc::to_markdown_bytes(bytes, Format::Excel)?;
            Ok(workbook::notes(bytes) + &text)
        }
        Some(format) => Ok(anydoc::to_markdown_bytes(bytes, format)?),
        None => Err(why_unknown(bytes)),
    }
}

/// A file that is encrypted or cut short shows no format. Word's parser tells which it is, since all
/// office formats have the same two containers.
fn why_unknown(bytes: &[u8]) -> Unreadable {
    match anydoc::to_markdown_bytes(bytes, Format::Docx) {
        Ok(_) | Err(ConvertError::MissingPart { .. }) => Unreadable::UnknownFormat,
        Err(error) => error.into(),
    }
}

impl From<ConvertError> for Unreadable {
    fn from(error: ConvertError) -> Self {
        match error {
            ConvertError::Encrypted => Self::Encrypted,
            ConvertError::Unsupported(_) => Self::UnknownFormat,
            ConvertError::ResourceLimit {
                limit: "max_grid_slots",
                ..
            } => Self::SheetsTooLarge,
            ConvertError::ResourceLimit { detail, .. } => Self::UnpacksTooLarge(detail),
            ConvertError::Malformed { detail, .. } => Self::Damaged(detail),
            other => Self::Damaged(other.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn case(name: &str) -> Vec<u8> {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cases/documents");
        std::fs::read(format!("{folder}/{name}")).unwrap()
    }

    fn text(name: &str) -> String {
        to_markdown(&case(name)).unwrap()
    }

    #[test]
    fn a_report_reads_the_same_however_it_was_saved() {
        let report = text("report.docx");
        assert!(
            report.starts_with("# Quarterly report\n\nSales at the café rose by 12% to €4,200.")
        );
        assert!(report.contains("| North | 120 | Zoë |\n| South | 80 | Ana |\n"));
        assert_eq!(text("report.doc"), report);
        assert_eq!(text("report.odt"), report);
        assert_eq!(text("print-protected.pdf"), text("report.pdf"));
    }

    #[test]
    fn cells_read_as_a_person_sees_them_however_they_were_saved() {
        let budget = text("budget.xlsx");
        assert!(budget.starts_with("## Costs\n"));
        assert!(budget.contains("| Rent | 2026-03-01 | 1,200.50 | 75% |\n"));
        assert!(budget.contains("## Notes\n") && budget.contains("김민준"));
        assert_eq!(text("budget.xls"), budget);
        assert_eq!(text("budget.ods"), budget);
    }

    #[test]
    fn what_is_left_out_is_named() {
        let budget = text("uncalculated.xlsx");
        assert!(budget.starts_with("[Some formulas have no saved value"));
        assert!(budget.contains("[Hidden sheets"));
        let letter = text("scan-in-part.pdf");
        assert!(letter.contains("The signed invoice follows."));
        assert!(letter.contains("[Page 2 of 2]\n[This page has no text"));
    }

    #[test]
    fn a_scan_gives_the_words_that_its_scanner_recognised() {
        assert!(text("scan-recognised.pdf").contains("Invoice 42"));
    }

    #[test]
    fn a_file_that_gives_no_text_says_why() {
        for (name, why) in [
            ("scan.pdf", Unreadable::NoText),
            ("encrypted.pdf", Unreadable::Encrypted),
            ("encrypted.docx", Unreadable::Encrypted),
            ("far-cell.xlsx", Unreadable::SheetsTooLarge),
        ] {
            assert_eq!(to_markdown(&case(name)), Err(why), "{name}");
        }
        for name in ["report.pdf", "report.docx", "budget.xlsx", "budget.xls"] {
            let bytes = case(name);
            let half = to_markdown(&bytes[..bytes.len() / 2]);
            assert!(matches!(half, Err(Unreadable::Damaged(_))), "{name}");
        }
    }
}
