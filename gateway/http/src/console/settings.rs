//! Lists the company's resources by kind, with the way to each one's form.

use cadre_rules::conditions::troubles;
use cadre_services::resources::{self, Kind, Resource, spec_path};
use maud::{Markup, html};

use super::{
    forms::{FORMS, Form, plain},
    parts::{badge, empty, heading},
    visit::{Page, Visit},
};

const ROWS: usize = 50;

pub(super) async fn show(visit: Visit) -> Page {
    let caller = visit.open("agents").await?;
    let mut tiles = Vec::new();
    for form in FORMS.into_iter().filter(|form| form.kind != Kind::Issue) {
        let plural = form.kind.plural();
        if !visit.may("list", plural).await {
            continue;
        }
        let count = resources::count(&caller, form.kind).await?;
        let path = match form.kind {
            Kind::Company if count > 0 => "edit/companies/default".into(),
            Kind::Company if visit.may("create", plural).await => "new/companies".into(),
            _ => format!("settings/{plural}"),
        };
        tiles.push(html! {
            a.card.stack href=(visit.link(&path)) {
                h2 {
                    (form.title)
                    @if form.kind != Kind::Company {
                        " "
                        span.muted { (count) }
                    }
                }
                p.muted { (form.about) }
            }
        });
    }
    let content = html! {
        (heading("Settings", "All that the company is made of.", html! {}))
        div.thirds.level {
            @for tile in tiles { (tile) }
        }
    };
    visit.page("settings", "Settings", content).await
}

fn summary(form: &Form, resource: &Resource) -> String {
    let values = form.summary.iter();
    let values = values.map(|path| plain(spec_path::get(&resource.seen.spec, path)));
    Vec::from_iter(values.filter(|text| !text.is_empty())).join(" · ")
}

fn row(visit: &Visit, form: &Form, resource: &Resource) -> Markup {
    let name = &resource.name;
    let trouble = troubles(&resource.status).next();
    html! {
        li id={ "r-" (name) } {
            div {
                a href=(visit.edit_link(form.kind, name)) { (name) }
                p.muted { (summary(form, resource)) }
                @if let Some(trouble) = trouble {
                    p.danger { (trouble.message) }
                }
            }
            div.actions {
                @if resource.git_owner.is_some() {
                    span.mark.calm { "In Git" }
                }
                @if resource.seen.spec["suspend"] == true { (badge("suspended")) }
            }
        }
    }
}

pub(super) async fn list(visit: Visit) -> Page {
    let form = visit.form()?;
    let caller = visit.open(form.kind.plural()).await?;
    let mut found = resources::list(&caller, form.kind).await?;
    let search = visit.search();
    found.retain(|resource| search.matches([&resource.name, &summary(form, resource)]));
    let page = visit.pager("page", ROWS).cut(found);
    let actions = html! {
        (visit.search_box("Find"))
        (visit.new_button(form.kind).await)
    };
    let content = html! {
        ol.path aria-label="Path" {
            li {
                a href=(visit.link("settings")) { "Settings" }
            }
        }
        (heading(form.title, form.about, actions))
        section.card {
            ul.list {
                @for resource in &page.items { (row(&visit, form, resource)) }
            }
            @if page.items.is_empty() {
                ({
                    visit
                        .nothing_found()
                        .unwrap_or_else(|| empty("gear", "There is none yet", html! {}))
                })
            }
            (page.links)
        }
    };
    visit.page("settings", form.title, content).await
}

impl Visit {
    /// Returns nothing for a person who may not create the kind.
    pub(super) async fn new_button(&self, kind: Kind) -> Markup {
        let form = FORMS.into_iter().find(|form| form.kind == kind);
        let may_create = self.may("create", kind.plural()).await;
        html! {
            @if let Some(form) = form.filter(|_| may_create) {
                a.button.primary href=(self.link(&format!("new/{}", kind.plural()))) {
                    "New "
                    (form.noun)
                }
            }
        }
    }

    pub(super) fn edit_link(&self, kind: Kind, name: &str) -> String {
        self.link(&format!("edit/{}/{name}", kind.plural()))
    }
}
