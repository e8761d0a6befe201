//! Lists an Issue's files and work products, and finds a file among them.

use anyhow::{Context, Result, bail};
use cadre_protocol::files::{readable_size, safe_name};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{connect::Company, output::with_header};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Attachment {
    pub(super) id: String,
    pub(super) original_filename: String,
    pub(super) version: i32,
    pub(super) sha256: String,
    byte_size: u64,
    created_by_agent_id: Option<String>,
    created_by_user_id: Option<String>,
    /// `-o json` prints the fields that the CLI has no use for too.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct WorkProduct {
    issue_id: String,
    #[serde(rename = "type")]
    kind: String,
    title: String,
    url: Option<String>,
    attachment: Option<Attachment>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Listing {
    issue_id: String,
    /// This has every version of the Issue's own files, newest first.
    attachments: Vec<Attachment>,
    work_products: Vec<WorkProduct>,
}

fn name_in(id: &str) -> &str {
    id.split_once('.').map_or(id, |(_, name)| name)
}

impl Attachment {
    fn row(&self, name: String, kind: &str) -> Vec<String> {
        let agent = self.created_by_agent_id.as_deref().map(name_in);
        let author = agent.or(self.created_by_user_id.as_deref());
        vec![
            name,
            kind.into(),
            self.version.to_string(),
            readable_size(self.byte_size),
            author.unwrap_or_default().into(),
        ]
    }
}

impl Listing {
    pub(crate) async fn fetch(company: &Company, issue: &str) -> Result<Self> {
        let id = company.id(issue);
        let attachments = ["issues", &id, "attachments"];
        let products = ["issues", &id, "work-products"];
        let listing = json!({
            "issueId": id,
            "attachments": company.api(Method::GET, &attachments, json!({})).await?,
            "workProducts": company.api(Method::GET, &products, json!({})).await?,
        });
        Ok(serde_json::from_value(listing)?)
    }

    pub(super) fn versions_of(&self, name: &str) -> Vec<&Attachment> {
        let all = self.attachments.iter();
        all.filter(|file| file.original_filename == name).collect()
    }

    /// Returns the name with its part in front, if a part delivered it.
    fn qualified(&self, product: &WorkProduct, name: &str) -> String {
        if product.issue_id == self.issue_id {
            name.into()
        } else {
            format!("{}/{name}", name_in(&product.issue_id))
        }
    }

    /// Returns a table with headings, or no rows at all if there is nothing to list.
    pub(crate) fn rows(&self) -> Vec<Vec<String>> {
        let mut rows = Vec::new();
        for file in self.attachments.iter().rev() {
            let name = &file.original_filename;
            let is_latest = self.versions_of(name)[0].id == file.id;
            let mut delivered = self.work_products.iter().flat_map(|one| &one.attachment);
            if is_latest && !delivered.any(|other| other.id == file.id) {
                rows.push(file.row(name.clone(), "attachment"));
            }
        }
        for product in &self.work_products {
            rows.push(match &product.attachment {
                Some(file) => {
                    let name = self.qualified(product, &file.original_filename);
                    file.row(name, "deliverable")
                }
                None => vec![
                    self.qualified(product, &product.title),
                    product.kind.replace('_', " "),
                    String::new(),
                    String::new(),
                    product.url.clone().unwrap_or_default(),
                ],
            });
        }
        if rows.is_empty() {
            return rows;
        }
        with_header(&["NAME", "KIND", "VERSION", "SIZE", "FROM"], rows)
    }

    /// The Issue's own file comes before a part's of the same name.
    pub(super) fn find(&self, wanted: &str, version: Option<i32>) -> Result<&Attachment> {
        let is_version = |file: &&Attachment| version.is_none_or(|number| number == file.version);
        let name = safe_name(wanted)?;
        let part = wanted.rsplit_once('/').map(|(part, _)| part);
        let own = self.versions_of(&name);
        if part.is_none() && !own.is_empty() {
            let latest = own[0].version;
            let no_version = || format!("{name} has no such version; its latest is {latest}");
            return own.into_iter().find(is_version).with_context(no_version);
        }

        let mut matches = Vec::new();
        for product in &self.work_products {
            let is_in_part = part.is_none_or(|part| part == name_in(&product.issue_id));
            let file_name = product.attachment.as_ref();
            let file_name = file_name.map(|file| &file.original_filename);
            if is_in_part && (file_name == Some(&name) || product.title == name) {
                matches.push(product);
            }
        }
        let issue = name_in(&self.issue_id);
        let product = match matches[..] {
            [product] => product,
            [] => bail!("issue/{issue} has no file {wanted}; `cadre issue get {issue}` lists them"),
            _ => {
                let in_full = |product: &&WorkProduct| self.qualified(product, &name);
                let names = Vec::from_iter(matches.iter().map(in_full)).join(", ");
                bail!("several files have that name; choose one of {names}")
            }
        };
        let Some(file) = &product.attachment else {
            let url = product.url.as_deref().unwrap_or("it has no address");
            bail!("{name} is not a file: {url}")
        };
        let owner = name_in(&product.issue_id);
        let elsewhere = || format!("for another version, run `cadre issue get {owner}`");
        Some(file).filter(is_version).with_context(elsewhere)
    }
}

#[test]
fn a_name_that_two_parts_delivered_needs_its_part() {
    let file = |id: &str, name: &str, version: i32| json!({"id": id, "originalFilename": name, "version": version, "sha256": "", "byteSize": 1});
    let of_part = |part: &str| json!({"issueId": format!("acme.{part}"), "type": "artifact", "title": "Chart", "attachment": file(part, "chart.png", 1)});
    let listing: Listing = serde_json::from_value(json!({
        "issueId": "acme.top",
        "attachments": [file("new", "a.csv", 2), file("old", "a.csv", 1)],
        "workProducts": [of_part("east"), of_part("west")],
    }))
    .unwrap();
    let found = |name, version| match listing.find(name, version) {
        Ok(file) => file.id.clone(),
        Err(error) => error.to_string(),
    };
    assert_eq!(found("a.csv", None), "new");
    assert_eq!(found("a.csv", Some(1)), "old");
    assert_eq!(found("west/chart.png", None), "west");
    assert!(found("chart.png", None).ends_with("east/chart.png, west/chart.png"));
    assert_eq!(listing.rows().len(), 4);
}
