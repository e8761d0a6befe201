//! `cadre crds`.

use std::io::{self, Write};

pub(crate) fn print() -> anyhow::Result<()> {
    let documents: Result<Vec<_>, _> = cadre_crds::definitions().iter().map(serde_yaml::to_string).collect();
    Ok(io::stdout().write_all(documents?.join("---\n").as_bytes())?)
}
