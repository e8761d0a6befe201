//! Gets a PDF's text, page by page.

use pdf_inspector::{PageMarkdown, PdfError};
use regex::Regex;

use crate::Unreadable;

/// This rectangle, in points, covers the largest page that a PDF may have.
const WHOLE_PAGE: [f32; 4] = [-14_400.0, -14_400.0, 14_400.0, 14_400.0];
const NO_TEXT: &str = "[This page has no text that can be read. It may be a scan.]";

pub(crate) fn to_markdown(bytes: &[u8]) -> Result<String, Unreadable> {
    let mut pages = pdf_inspector::extract_pages_markdown_mem(bytes, None)?.pages;
    fill_pictured_pages(bytes, &mut pages)?;
    if pages.iter().all(is_blank) {
        return Err(Unreadable::NoText);
    }
    let marked = pages.iter().map(|page| {
        let text = if is_blank(page) {
            NO_TEXT
        } else {
            page.markdown.trim()
        };
        format!("[Page {} of {}]\n{text}\n", page.page + 1, pages.len())
    });
    Ok(Vec::from_iter(marked).join("\n"))
}

fn is_blank(page: &PageMarkdown) -> bool {
    page.markdown.trim().is_empty()
}

/// The parser gives no Markdown for a page that is mostly a picture. Such a page may still have
/// words: those of a slide, or those that a scanner recognised.
fn fill_pictured_pages(bytes: &[u8], pages: &mut [PageMarkdown]) -> Result<(), PdfError> {
    let blank = Vec::from_iter(pages.iter_mut().filter(|page| is_blank(page)));
    if blank.is_empty() {
        return Ok(());
    }
    let regions = Vec::from_iter(blank.iter().map(|page| (page.page, vec![WHOLE_PAGE])));
    let found = pdf_inspector::extract_text_in_regions_mem(bytes, &regions)?;
    // The parser puts the inner name of each picture among the words.
    let picture_name = Regex::new(r"\[Image: [^\]]*\]").expect("the pattern is valid");
    for (page, found) in blank.into_iter().zip(found) {
        let Some(region) = found.regions.first().filter(|region| !region.needs_ocr) else {
            continue;
        };
        let words = picture_name.replace_all(&region.text, "");
        if !words.trim().is_empty() {
            page.markdown = format!(
                "[This page may show more than these words.]\n{}",
                words.trim()
            );
        }
    }
    Ok(())
}

impl From<PdfError> for Unreadable {
    fn from(error: PdfError) -> Self {
        match error {
            PdfError::Encrypted => Self::Encrypted,
            other => Self::Damaged(other.to_string()),
        }
    }
}
