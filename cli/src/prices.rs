//! `cadre prices` shows which price table is in force, and supplies a newer one.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cadre_crds::CadreGateway;
use cadre_rules::prices::{CONFIG_MAP, DATE_KEY, PriceTable, Prices, TABLE_KEY};
use chrono::{NaiveDate, Utc};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{connect::Cluster, files::read_text};

/// A ConfigMap holds 1 MiB.
const TABLE_BYTES: usize = 1000 << 10;
/// These fields are about half of the published file, and no price depends on them.
const UNUSED: [&str; 5] = [
    "description",
    "extractors",
    "price_comments",
    "price_variants",
    "pricing_urls",
];
/// `cadre up` and the manual install Cadre in this namespace.
const USUAL_HOME: &str = "cadre-system";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print the date of the table in force.
    Show(Cluster),
    /// Supply a newer table, in the JSON format of genai-prices.
    Set {
        file: PathBuf,
        /// The day of its prices. The newer of this and the built-in table wins. [default: today]
        #[arg(long, value_name = "YYYY-MM-DD")]
        date: Option<NaiveDate>,
        #[command(flatten)]
        cluster: Cluster,
    },
}

async fn config_maps_of_host(client: Client) -> Result<Api<ConfigMap>> {
    let gateway = Api::<CadreGateway>::all(client.clone())
        .get_opt("default")
        .await?;
    let home = gateway.and_then(|gateway| gateway.status?.namespace);
    Ok(Api::namespaced(
        client,
        home.as_deref().unwrap_or(USUAL_HOME),
    ))
}

fn drop_unused(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_unused),
        Value::Object(fields) => {
            fields.retain(|name, _| !UNUSED.contains(&name.as_str()));
            fields.values_mut().for_each(drop_unused);
        }
        _ => (),
    }
}

fn read_table(file: &Path, date: &str) -> Result<String> {
    let mut table: Value = serde_json::from_str(&read_text(file)?)?;
    drop_unused(&mut table);
    let table = table.to_string();
    PriceTable::read(&table, date)?;
    ensure!(
        table.len() <= TABLE_BYTES,
        "its prices take more than 1,000 KiB; leave out providers that nobody uses"
    );
    Ok(table)
}

async fn show(config_maps: &Api<ConfigMap>) -> Result<()> {
    let mut stdout = io::stdout();
    writeln!(
        stdout,
        "The built-in table is of {}.",
        Prices::default().date()
    )?;
    let config_map = config_maps.get_opt(CONFIG_MAP).await?;
    let Some(data) = config_map.and_then(|config_map| config_map.data) else {
        return Ok(writeln!(stdout, "The host has supplied none.")?);
    };
    let value = |key: &str| data.get(key).map_or("", String::as_str);
    PriceTable::read(value(TABLE_KEY), value(DATE_KEY)).context("the host's table is not used")?;
    Ok(writeln!(
        stdout,
        "The host's table is of {}. The newer one wins.",
        value(DATE_KEY).trim()
    )?)
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Show(cluster) => show(&config_maps_of_host(cluster.client().await?).await?).await,
            Self::Set {
                file,
                date,
                cluster,
            } => {
                let date = date.unwrap_or_else(|| Utc::now().date_naive()).to_string();
                let table = read_table(&file, &date)
                    .with_context(|| format!("cannot use {}", file.display()))?;
                let config_maps = config_maps_of_host(cluster.client().await?).await?;
                let data = json!({TABLE_KEY: table, DATE_KEY: date});
                let wanted = json!({
                    "apiVersion": "v1",
                    "kind": "ConfigMap",
                    "metadata": {"name": CONFIG_MAP},
                    "data": data,
                });
                config_maps
                    .patch(
                        CONFIG_MAP,
                        &PatchParams::apply("cadre").force(),
                        &Patch::Apply(wanted),
                    )
                    .await?;
                show(&config_maps).await
            }
        }
    }
}
