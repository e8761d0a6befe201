//! `cadre tenant`. A tenant is one company's rows in the database, bound to one namespace's UID.

mod archive;

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::{
    connect::{Company, Target},
    costs,
    output::{Format, cell, with_header},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Every tenant, and whether its namespace still exists.
    List {
        #[arg(short, long, value_enum, default_value_t)]
        output: Format,
        #[command(flatten)]
        target: Target,
    },
    /// Give a namespace the rows of one that is gone, as after a restore. Do it before applying its
    /// resources.
    Adopt {
        /// From `cadre tenant list` [default: the one that had this namespace's name]
        id: Option<i64>,
        /// Each namespace that has no rows in use, and one such tenant.
        #[arg(short = 'A', long, conflicts_with = "id")]
        all_namespaces: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Write a company's rows, resources, ConfigMaps and agents' files to a new folder. Secrets are left out.
    Export {
        folder: PathBuf,
        #[command(flatten)]
        target: Target,
    },
    /// Read such a folder into a namespace that has no Agent yet.
    Import {
        folder: PathBuf,
        #[command(flatten)]
        target: Target,
    },
    /// Delete for good the rows of a tenant whose namespace is gone, with its ledger.
    Purge {
        /// From `cadre tenant list`.
        id: i64,
        /// Without it, nothing is deleted.
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        target: Target,
    },
}

fn request(company: &Company, method: Method, path: &[&str]) -> RequestBuilder {
    company.request_at(method, &[&["host", "v1", "tenants"], path].concat())
}

async fn list(company: &Company) -> Result<Vec<Value>> {
    let mut list: Value = company.json(request(company, Method::GET, &[])).await?;
    Ok(serde_json::from_value(list["data"].take())?)
}

async fn adopt(company: &Company, id: i64, namespace: &str) -> Result<()> {
    let request = request(company, Method::POST, &[&id.to_string(), "adopt"])
        .json(&json!({"namespace": namespace}));
    company.json::<Value>(request).await?;
    Ok(writeln!(
        io::stdout(),
        "namespace {namespace} has tenant {id}"
    )?)
}

fn id_of(tenant: &Value) -> i64 {
    tenant["id"].as_i64().unwrap_or_default()
}

fn is_used(tenant: &Value) -> bool {
    !tenant["lastMessageAt"].is_null() || tenant["nanodollars"] != 0
}

/// Returns the tenant that a namespace of this name once had.
fn former<'a>(tenants: &'a [Value], namespace: &str) -> Result<&'a Value> {
    let mut found = Vec::from_iter(
        tenants
            .iter()
            .filter(|tenant| tenant["namespace"] == namespace && tenant["bound"] == false),
    );
    if found.iter().any(|tenant| is_used(tenant)) {
        found.retain(|tenant| is_used(tenant));
    }
    match found.as_slice() {
        [] => bail!(
            "no tenant without a namespace was named {namespace}; `cadre tenant list` has them"
        ),
        [only] => Ok(only),
        several => bail!(
            "tenants {} were all named {namespace}; give the id of one",
            Vec::from_iter(several.iter().map(|tenant| cell(&tenant["id"]))).join(", ")
        ),
    }
}

/// Adopting or importing leaves the namespace's last tenant unbound, and taking that one back would
/// undo it. So a tenant that was not named must be older, and may not replace a past with none.
fn check_undoes_nothing(tenants: &[Value], former: &Value) -> Result<()> {
    let namespace = cell(&former["namespace"]);
    let is_present = |tenant: &&Value| tenant["namespace"] == namespace && tenant["bound"] == true;
    let Some(present) = tenants.iter().find(is_present) else {
        return Ok(());
    };
    ensure!(
        id_of(former) < id_of(present) && (is_used(former) || !is_used(present)),
        "namespace {namespace} has its past already, in tenant {}; to replace that with tenant \
         {}, give its id",
        present["id"],
        former["id"]
    );
    Ok(())
}

/// Adopts a tenant for each namespace that needs one. A failure does not stop the others.
async fn adopt_all(company: &Company) -> Result<()> {
    let tenants = list(company).await?;
    let mut problems = Vec::new();
    let names = |bound: bool, test: fn(&Value) -> bool| {
        let chosen = tenants
            .iter()
            .filter(|tenant| tenant["bound"] == bound && test(tenant));
        std::collections::BTreeSet::from_iter(chosen.map(|tenant| cell(&tenant["namespace"])))
    };
    let bound = names(true, |_| true);
    let busy = names(true, is_used);
    let unbound_and_used = names(false, is_used);
    let only_unbound = &names(false, |_| true) - &bound;
    for namespace in unbound_and_used.union(&only_unbound) {
        let adopted = async {
            ensure!(
                !busy.contains(namespace),
                "it has rows in use; to replace them, name it with -n"
            );
            adopt(company, id_of(former(&tenants, namespace)?), namespace).await
        };
        if let Err(error) = adopted.await {
            problems.push(format!("{namespace}: {error}"));
        }
    }
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    Ok(())
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::List { output, target } => {
                let tenants = list(&target.company().await?).await?;
                let row = |tenant: &Value| {
                    let state = if tenant["bound"] == true {
                        "bound"
                    } else {
                        "no namespace"
                    };
                    let spent =
                        costs::cell("nanodollars", &tenant["nanodollars"], 2).unwrap_or_default();
                    vec![
                        cell(&tenant["id"]),
                        cell(&tenant["namespace"]),
                        state.into(),
                        cell(&tenant["plan"]),
                        cell(&tenant["agents"]),
                        spent,
                        format!("{:.10}", cell(&tenant["lastMessageAt"])),
                    ]
                };
                let headings = [
                    "ID",
                    "NAMESPACE",
                    "STATE",
                    "PLAN",
                    "AGENTS",
                    "USD IN ALL",
                    "LAST MESSAGE",
                ];
                output.print(&tenants, || with_header(&headings, tenants.iter().map(row)))
            }
            Self::Adopt {
                all_namespaces: true,
                target,
                ..
            } => adopt_all(&target.company().await?).await,
            Self::Adopt { id, target, .. } => {
                let company = target.company().await?;
                let id = match id {
                    Some(id) => id,
                    None => {
                        let tenants = list(&company).await?;
                        let former = former(&tenants, &company.namespace)?;
                        check_undoes_nothing(&tenants, former)?;
                        id_of(former)
                    }
                };
                adopt(&company, id, &company.namespace).await
            }
            Self::Export { folder, target } => archive::export(&target, &folder).await,
            Self::Import { folder, target } => archive::import(&target, &folder).await,
            Self::Purge { id, yes, target } => {
                let company = target.company().await?;
                let tenant = list(&company)
                    .await?
                    .into_iter()
                    .find(|tenant| tenant["id"] == id)
                    .context("no tenant has that id; `cadre tenant list` has them")?;
                let name = cell(&tenant["namespace"]);
                ensure!(
                    yes,
                    "this deletes the messages, history and ledger of {name} for good; add --yes"
                );
                company
                    .json::<Value>(request(&company, Method::DELETE, &[&id.to_string()]))
                    .await?;
                Ok(writeln!(
                    io::stdout(),
                    "tenant {id}, once {name}, is purged"
                )?)
            }
        }
    }
}

#[test]
fn adopting_again_undoes_neither_a_restore_nor_an_import() {
    let tenant = |id: i64, bound: bool, nanodollars: i64| json!({"id": id, "namespace": "acme", "bound": bound, "nanodollars": nanodollars});
    // Each case has the id and the spend of the bound tenant, and then those of the other.
    for (present, former, is_allowed) in [
        ((7, 0), (4, 9), true),
        ((7, 1), (4, 9), true),
        ((7, 0), (4, 0), true),
        ((4, 9), (7, 0), false),
        ((4, 9), (7, 1), false),
        ((8, 9), (7, 0), false),
    ] {
        let tenants = [
            tenant(present.0, true, present.1),
            tenant(former.0, false, former.1),
        ];
        let checked = check_undoes_nothing(&tenants, &tenants[1]);
        assert_eq!(checked.is_ok(), is_allowed, "{tenants:?}");
    }
}
