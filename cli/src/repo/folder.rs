//! `cadre repo add FOLDER` has `cadre up` serve a local checkout.

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result};
use cadre_local::{Checkout, Offer};
use serde_json::json;

use super::{Add, NEEDS_UP, address, token::Credential};
use crate::output::harmless;

pub(super) async fn add(add: &Add) -> Result<()> {
    let client = add.cluster.client().await?;
    let state_dir = add.cluster.state_dir().context(NEEDS_UP)?;
    let checkout = Checkout::open(Path::new(&add.address)).await?;
    let path = checkout.folder.to_string_lossy();
    let name = add.name_or(address::last_part(&path))?;
    let offer = Offer::new(&state_dir, &checkout, client.default_namespace(), &name)?;
    let mut draft = add.draft(client, name, &offer.url).await?;
    if draft.existing.is_none() || add.base_branch.is_some() {
        let branch = checkout.base_branch(add.base_branch.as_deref()).await?;
        draft.changes["baseBranch"] = json!(branch);
        draft.changes["forge"] = json!("git");
    }
    let base = draft.checked_spec()?.base_branch;
    offer.accept()?;
    let summary = format!(
        "Agents start from what is committed on {}. Each result arrives in {path} as a new \
         branch, and your checkout stays as it is.",
        base.as_deref().unwrap_or("the current branch")
    );
    writeln!(io::stdout(), "{}", harmless(&summary))?;
    draft.save(&Credential::Token(offer.token().into())).await
}
