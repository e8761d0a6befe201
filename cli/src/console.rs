//! `cadre console`.

use std::io::{self, Write};

use anyhow::Result;
use reqwest::Method;
use serde_json::Value;

use crate::{
    connect::{Target, stand_in},
    output::cell,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let company = self.target.company().await?;
        let link: Value = company
            .json(company.request_at(Method::POST, &["console", "_", "links"]))
            .await?;
        writeln!(
            io::stdout(),
            "{}{}",
            company.gateway.as_str().trim_end_matches('/'),
            cell(&link["path"])
        )?;
        if company.is_tunnelled || stand_in::is_in_use() {
            eprintln!("The console is there for as long as this runs. Ctrl-C ends it.");
            tokio::signal::ctrl_c().await?;
        }
        Ok(())
    }
}
