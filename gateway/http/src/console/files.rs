//! Lists an Issue's files and work products, and serves a file.

use cadre_core::error::ServiceResult;
use cadre_protocol::files::readable_size;
use cadre_services::{
    caller::Caller,
    files::{
        attachments::{self, Attachment},
        products::{self, WorkProduct, is_web_address},
    },
};
use maud::{Markup, html};

use super::{
    parts::{humanize, word},
    visit::{Page, Visit},
};
use crate::transfer;

/// A link cannot carry the API's token, so the console serves files under its own cookie.
pub(super) async fn download(visit: Visit) -> Page {
    let caller = visit.open("issues").await?;
    let content = attachments::content(&caller, &visit.name).await?;
    Ok(transfer::serve(content))
}

fn file_link(visit: &Visit, file: &Attachment) -> Markup {
    html! {
        a href=(visit.link(&format!("files/{}", file.id))) { (file.original_filename) }
        span.muted {
            " · " (readable_size(file.byte_size))
            @if file.version > 1 { " · version " (file.version) }
        }
    }
}

fn product_line(visit: &Visit, caller: &Caller, product: &WorkProduct) -> Markup {
    let details = &product.details;
    let issue = caller.name_of(&product.issue_id);
    html! {
        @if let Some(file) = &product.attachment {
            (file_link(visit, file))
            @if details.title != file.original_filename { " · " (details.title) }
        } @else {
            @match details.url.as_deref().filter(|url| is_web_address(url)) {
                Some(url) => a href=(url) rel="noreferrer" { (details.title) },
                None => (details.title),
            }
            span.muted { " · " (humanize(&word(details.kind))) }
        }
        @if issue != visit.name { span.muted { " · from " } (visit.issue_link(issue)) }
    }
}

/// The card is empty if the Issue has no files and promises none.
pub(super) async fn card(visit: &Visit, caller: &Caller) -> ServiceResult<Markup> {
    let delivered = products::list(caller, &visit.name).await?;
    let promised = products::still_promised(caller, &visit.name).await?;
    let mut attached = attachments::latest(caller, &visit.name).await?;
    attached.retain(|file| {
        let mut delivered_files = delivered.iter().filter_map(|one| one.attachment.as_ref());
        !delivered_files.any(|other| other.id == file.id)
    });
    if delivered.is_empty() && promised.is_empty() && attached.is_empty() {
        return Ok(html! {});
    }
    Ok(html! {
        section.card #files {
            h2 { "Files" }
            dl {
                @if !attached.is_empty() {
                    dt { "Attached" }
                    dd { @for file in &attached { p { (file_link(visit, file)) } } }
                }
                @if !delivered.is_empty() {
                    dt { "Delivered" }
                    dd { @for one in &delivered { p { (product_line(visit, caller, one)) } } }
                }
                @if !promised.is_empty() {
                    dt { "Still to deliver" }
                    dd { @for name in &promised { p { (name) } } }
                }
            }
        }
    })
}
