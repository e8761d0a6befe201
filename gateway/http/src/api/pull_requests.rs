//! The routes for an Issue's pull request.

use cadre_services::{permissions, pull_requests};

use super::table::{Nothing, Table};

pub(super) fn add_routes(api: &mut Table) {
    api.add(
        "GET issues/{id}/diff",
        permissions::READ_PULL_REQUEST,
        "The changes of its pull request",
        async |caller, path, _: Nothing| pull_requests::diff(&caller, &path.name).await,
    );
    api.add(
        "GET issues/{id}/pull-request",
        permissions::READ_PULL_REQUEST,
        "Its pull request, as the forge has it now",
        async |caller, path, _: Nothing| pull_requests::get(&caller, &path.name).await,
    );
    api.add(
        "POST issues/{id}/pull-request 201",
        permissions::WRITE_PULL_REQUEST,
        "Open its pull request",
        async |caller, path, input| pull_requests::open(&caller, &path.name, input).await,
    );
    api.add(
        "POST issues/{id}/pull-request/comments 201",
        permissions::WRITE_PULL_REQUEST,
        "Comment on its pull request",
        async |caller, path, input| pull_requests::comment(&caller, &path.name, input).await,
    );
    api.add(
        "GET issues/{id}/pull-request/logs",
        permissions::READ_PULL_REQUEST,
        "The failed checks of its pull request",
        async |caller, path, _: Nothing| pull_requests::logs(&caller, &path.name).await,
    );
}
