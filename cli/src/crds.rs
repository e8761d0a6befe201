//! `cadre crds`.

use std::io::{self, Write};

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this kind, such as Agent.
    kind: Option<String>,
    /// Print a table of each kind's fields instead.
    #[arg(long)]
    markdown: bool,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let mut definitions = cadre_crds::definitions();
        let kinds: Vec<_> = definitions
            .iter()
            .map(|definition| definition.spec.names.kind.clone())
            .collect();
        definitions.retain(|definition| {
            self.kind
                .as_ref()
                .is_none_or(|kind| kind.eq_ignore_ascii_case(&definition.spec.names.kind))
        });
        ensure!(
            !definitions.is_empty(),
            "there is no such kind; choose one of {}",
            kinds.join(", ")
        );
        if self.markdown {
            let page = crate::reference::of(&serde_json::json!(definitions));
            return Ok(io::stdout().write_all(page.as_bytes())?);
        }
        let documents: Result<Vec<_>, _> = definitions.iter().map(serde_yaml::to_string).collect();
        Ok(io::stdout().write_all(documents?.join("---\n").as_bytes())?)
    }
}
