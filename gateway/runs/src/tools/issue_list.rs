//! `issue_list` lists the Issues that an agent may see.

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use cadre_services::issues::{self, Filter};
use chrono::{DateTime, NaiveDate, Utc};
use chrono_tz::Tz;
use serde::Deserialize;
use serde_json::Value;

use super::{Registration, Tool, ToolContext, arguments::trimmed, company::issue_line};

const OPEN: &str = "backlog,todo,in_progress,in_review,blocked";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    #[serde(default, deserialize_with = "trimmed")]
    status: Option<String>,
    #[serde(default, deserialize_with = "trimmed")]
    assignee: Option<String>,
    #[serde(default, deserialize_with = "trimmed")]
    since: Option<String>,
}

struct IssueList;

inventory::submit!(Registration::of::<IssueList>());

impl Tool for IssueList {
    const NAME: ToolName = ToolName::IssueList;
    type Arguments = Arguments;

    fn define(_: &Run) -> ToolDefinition {
        ToolDefinition::new(
            "List your issues and those of the agents below you. Without status or since, only the \
             open ones.",
            [
                Argument::text("status").about("Such as todo,done"),
                Argument::text("assignee"),
                Argument::text("since").about("All that changed from this day, as YYYY-MM-DD"),
            ],
        )
    }

    async fn call(context: &mut ToolContext, arguments: Arguments) -> ServiceResult<Value> {
        let zone = context.caller.view.time_zone();
        let since = arguments
            .since
            .map(|day| start_of(&day, zone))
            .transpose()?;
        let is_only_open = since.is_none() && arguments.status.is_none();
        let filter = Filter {
            status: if is_only_open {
                Some(OPEN.into())
            } else {
                arguments.status
            },
            assignee: context.agent_name(arguments.assignee),
            ..Filter::default()
        };

        let mut text = String::new();
        for issue in issues::list(&context.caller, filter).await? {
            if Some(issue.updated_at) >= since {
                text += &format!("- {}\n", issue_line(&issue));
            }
        }
        if text.is_empty() {
            text += "No issue matches.\n";
        }
        if is_only_open {
            text += "Closed issues are left out. Give status or since to get them.";
        }
        Ok(text.into())
    }
}

/// Returns the start of a local day.
fn start_of(day: &str, zone: Tz) -> ServiceResult<DateTime<Utc>> {
    let day: NaiveDate = format!("{day:.10}")
        .parse()
        .map_err(|_| ServiceError::invalid("since is a day, as YYYY-MM-DD"))?;
    // Where clocks skip midnight, the day begins an hour later.
    let start = |hour| {
        day.and_hms_opt(hour, 0, 0)?
            .and_local_timezone(zone)
            .earliest()
    };
    let start = start(0)
        .or_else(|| start(1))
        .ok_or_else(|| ServiceError::invalid("that day does not exist in this time zone"))?;
    Ok(start.to_utc())
}

#[test]
fn a_day_begins_in_the_companys_time_zone() {
    let start = start_of("2027-01-15T09:00", Tz::Asia__Seoul).unwrap();
    assert_eq!(start.to_rfc3339(), "2027-01-14T15:00:00+00:00");
    assert!(start_of("yesterday", Tz::UTC).is_err());
}
