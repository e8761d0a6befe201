//! `cadre notices`.

use anyhow::Result;
use reqwest::Method;
use serde_json::Value;

use crate::{
    connect::Target,
    output::{Format, with_header},
    values::items,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Agent's name.
    agent: String,
    /// Your conversation with it, as in `cadre chat`.
    #[arg(long, default_value = "cli")]
    session: String,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let company = self.target.company().await?;
        let request = company
            .request(Method::GET, &["notices"])
            .query(&[("model", &self.agent), ("user", &self.session)]);
        let list: Value = company.json(request).await?;
        let row = |notice: &Value| {
            vec![
                format!("{:.19}Z", notice["createdAt"].as_str().unwrap_or_default()),
                notice["text"].as_str().unwrap_or_default().into(),
            ]
        };
        let notices = &list["data"];
        self.output.print(notices, || {
            with_header(&["TIME", "TEXT"], items(notices).map(row))
        })
    }
}
