//! Declares the routes for runs and the log.

use cadre_services::{permissions, run_steps, runs};

use super::table::{Nothing, Table};

pub(super) fn add_routes(api: &mut Table) {
    api.add(
        "POST agents/{id}/wakeup 202",
        permissions::DIRECT_ISSUES,
        "Wake an agent for an open Issue",
        async |caller, path, input| runs::wake(&caller, &path.name, input).await,
    );
    api.add(
        "GET companies/{company}/activity",
        permissions::READ_ACTIVITY,
        "The newest 200 entries of the log",
        async |caller, _, _: Nothing| runs::activity(&caller).await,
    );
    api.add(
        "GET companies/{company}/heartbeat-runs",
        permissions::READ_ORG,
        "The newest 200 runs",
        async |caller, _, input| runs::list(&caller, input).await,
    );
    api.add(
        "GET heartbeat-runs/{id}",
        permissions::OVERSEE_COMPANY,
        "A run, with its model calls, tool calls and reply. The start of its id is enough.",
        async |caller, path, _: Nothing| run_steps::get(&caller, &path.name).await,
    );
    api.add(
        "POST heartbeat-runs/{id}/cancel",
        permissions::EDIT_AGENTS,
        "Stop a run, and block its Issue",
        async |caller, path, _: Nothing| runs::cancel(&caller, &path.name).await,
    );
    api.add(
        "GET issues/{id}/runs",
        permissions::READ_ISSUE_RUNS,
        "Its newest 200 runs",
        async |caller, path, _: Nothing| runs::of_issue(&caller, &path.name).await,
    );
}
