//! `cadre costs` and `cadre usage`.

use std::io::{self, Write};

use anyhow::Result;
use cadre_rules::budget::NANOS_A_CENT;
use chrono::NaiveDate;
use reqwest::Method;
use serde_json::Value;

use crate::{
    connect::Target,
    output::{self, Format},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to add up by. An Issue includes its parts, and `call` lists the ledger itself,
    /// newest first.
    #[arg(long, default_value = "agent")]
    #[arg(value_parser = ["agent", "model", "project", "day", "issue", "pull-request", "call"])]
    by: String,
    /// The first day, in UTC [default: with no --to, the first of this month]
    #[arg(long, value_name = "YYYY-MM-DD")]
    from: Option<NaiveDate>,
    /// The last day [default: today]
    #[arg(long, value_name = "YYYY-MM-DD")]
    to: Option<NaiveDate>,
    /// With --by call, how many; at most 10000.
    #[arg(long, default_value_t = 100)]
    limit: u16,
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(crate) struct Usage {
    /// Every tenant's, also of those whose namespace is gone.
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// In UTC [default: this month]
    #[arg(long, value_name = "YYYY-MM", num_args = 0..=1)]
    month: Option<Option<String>>,
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    #[value(alias = "table")]
    Text,
    Json,
    Yaml,
    Csv,
}

/// A field of the gateway's rows, and its heading in a table.
#[derive(Clone, Copy)]
struct Column<'a> {
    field: &'a str,
    heading: &'a str,
}

impl<'a> Column<'a> {
    const fn new(field: &'a str, heading: &'a str) -> Self {
        Self { field, heading }
    }

    /// Returns a column whose heading is its field's name.
    fn named(field: &'a str) -> Self {
        Self::new(field, field)
    }
}

const COST: &str = "nanodollars";
const COUNTS: [Column; 6] = [
    Column::new("inputTokens", "INPUT"),
    Column::new("cacheReadTokens", "CACHE READ"),
    Column::new("cacheWriteTokens", "CACHE WRITE"),
    Column::new("outputTokens", "OUTPUT"),
    Column::new("reasoningTokens", "REASONING"),
    Column::new(COST, "USD"),
];

/// Returns the columns of a table whose rows are sums, one for each combination of the `keys`.
fn sum_columns<'a>(keys: &[&'a str]) -> Vec<Column<'a>> {
    let mut columns: Vec<_> = keys.iter().copied().map(Column::named).collect();
    columns.push(Column::named("calls"));
    columns.extend(COUNTS);
    columns.push(Column::named("estimated"));
    columns.push(Column::named("unpriced"));
    columns
}

/// Returns the columns of a table whose rows are single calls.
fn call_columns() -> Vec<Column<'static>> {
    let fields = [
        "state", "agent", "run", "project", "issue", "provider", "model",
    ];
    let mut columns = vec![Column::new("startedAt", "STARTED")];
    columns.extend(fields.map(Column::named));
    columns.extend(COUNTS);
    columns
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let company = self.target.company().await?;
        let by = self.by.as_str();
        let each_call = self.by == "call";
        let request = if each_call {
            company
                .request(Method::GET, &["calls"])
                .query(&[("limit", self.limit)])
        } else {
            company
                .request(Method::GET, &["costs"])
                .query(&[("by", by)])
        };
        let request = request.query(&[("from", self.from), ("to", self.to)]);
        let mut list: Value = company.json(request).await?;
        let mut rows: Vec<Value> = serde_json::from_value(list["data"].take())?;
        for row in rows.iter_mut().filter_map(Value::as_object_mut) {
            if let Some(key) = row.remove("key") {
                row.insert(by.to_owned(), key);
            }
        }
        let columns = if each_call {
            call_columns()
        } else {
            sum_columns(&[by])
        };
        self.output.print(&columns, rows, !each_call)
    }
}

impl Usage {
    pub(crate) async fn run(self) -> Result<()> {
        let company = self.target.company().await?;
        let request = if self.all_namespaces {
            company.request_at(Method::GET, &["host", "v1", "usage"])
        } else {
            company.request(Method::GET, &["usage"])
        };
        let mut list: Value = company
            .json(request.query(&[("month", self.month.flatten())]))
            .await?;
        let columns = sum_columns(&["namespace", "tenant", "model", "payer"]);
        let rows = serde_json::from_value(list["data"].take())?;
        self.output.print(&columns, rows, true)
    }
}

impl Output {
    fn print(self, columns: &[Column], mut rows: Vec<Value>, adds_up: bool) -> Result<()> {
        match self {
            Output::Json => Format::Json.print(&rows, Vec::new),
            Output::Yaml => Format::Yaml.print(&rows, Vec::new),
            Output::Csv => Ok(io::stdout().write_all(&csv(columns, &rows)?)?),
            Output::Text => {
                if adds_up && rows.len() > 1 {
                    rows.push(total(columns, &rows));
                }
                let head = columns
                    .iter()
                    .map(|column| column.heading.to_uppercase())
                    .collect();
                let cells = |row: &Value| {
                    columns
                        .iter()
                        .map(|column| {
                            cell(column.field, &row[column.field], 6).unwrap_or("-".into())
                        })
                        .collect()
                };
                let table: Vec<_> = [head].into_iter().chain(rows.iter().map(cells)).collect();
                Ok(io::stdout().write_all(output::table(&table).as_bytes())?)
            }
        }
    }
}

fn total(columns: &[Column], rows: &[Value]) -> Value {
    let sum = |name: &str| {
        rows.iter()
            .filter_map(|row| row[name].as_i64())
            .reduce(i64::saturating_add)
    };
    let mut total: Value = columns
        .iter()
        .filter(|column| column.field != "tenant")
        .map(|column| (column.field, sum(column.field)))
        .collect();
    total[columns[0].field] = "TOTAL".into();
    total
}

/// Formats a field's value. Dollars are rounded up to `decimals` places, and nine places are exact.
pub(crate) fn cell(name: &str, value: &Value, decimals: u32) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        _ if name == COST => {
            let unit = 10u64.pow(9 - decimals);
            let dollar = 100 * NANOS_A_CENT.unsigned_abs();
            let nanos = value.as_u64()?.next_multiple_of(unit);
            Some(format!(
                "{}.{:0width$}",
                nanos / dollar,
                nanos % dollar / unit,
                width = decimals as usize
            ))
        }
        _ => Some(value.to_string()),
    }
}

fn csv(columns: &[Column], rows: &[Value]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.iter().map(|column| match column.field {
        COST => "usd",
        field => field,
    }))?;
    for row in rows {
        writer.write_record(columns.iter().map(|column| {
            let text = cell(column.field, &row[column.field], 9).unwrap_or_default();
            let text = output::harmless(&text);
            // A spreadsheet would run it as a formula.
            if text.trim_start().starts_with(['=', '+', '-', '@']) {
                format!("'{text}")
            } else {
                text
            }
        }))?;
    }
    Ok(writer.into_inner()?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn csv_has_exact_dollars_and_no_formula() {
        let rows = [
            json!({"model": "=1+1,\"x\"", COST: 12_000_000_001u64}),
            json!({"model": "@cf/llama", COST: null}),
        ];
        let written = csv(&["model", COST].map(Column::named), &rows).unwrap();
        assert_eq!(
            String::from_utf8(written).unwrap(),
            "model,usd\n\"'=1+1,\"\"x\"\"\",12.000000001\n'@cf/llama,\n"
        );
        assert_eq!(
            [0, 1, 999_999_001].map(|nanos| cell(COST, &json!(nanos), 6).unwrap()),
            ["0.000000", "0.000001", "1.000000"]
        );
    }
}
