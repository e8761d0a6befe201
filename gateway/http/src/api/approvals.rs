//! Declares the routes for Approvals.

use cadre_crds::Decision;
use cadre_services::{approvals, permissions};

use super::table::{Nothing, Table};

pub(super) fn add_routes(api: &mut Table) {
    api.add(
        "GET approvals/{id}",
        permissions::READ_APPROVALS,
        "An Approval",
        async |caller, path, _: Nothing| approvals::get(&caller, &path.name).await,
    );
    api.add(
        "POST approvals/{id}/approve",
        permissions::DECIDE_APPROVALS,
        "Approve it",
        async |mut caller, path, input| {
            approvals::decide(&mut caller, &path.name, input, Decision::Approved).await
        },
    );
    api.add(
        "POST approvals/{id}/reject",
        permissions::DECIDE_APPROVALS,
        "Reject it",
        async |mut caller, path, input| {
            approvals::decide(&mut caller, &path.name, input, Decision::Rejected).await
        },
    );
    api.add(
        "POST approvals/{id}/request-revision",
        permissions::DECIDE_APPROVALS,
        "Send it back",
        async |mut caller, path, input| {
            approvals::decide(&mut caller, &path.name, input, Decision::RevisionRequested).await
        },
    );
    api.add(
        "POST approvals/{id}/resubmit",
        permissions::EDIT_APPROVALS,
        "Resubmit one that was sent back",
        async |mut caller, path, input| approvals::resubmit(&mut caller, &path.name, input).await,
    );
    api.add(
        "GET approvals/{id}/comments",
        permissions::READ_APPROVALS,
        "Its comments, oldest first",
        async |caller, path, _: Nothing| approvals::comments(&caller, &path.name).await,
    );
    api.add(
        "POST approvals/{id}/comments 201",
        permissions::EDIT_APPROVALS,
        "Comment on it",
        async |caller, path, input| approvals::comment(&caller, &path.name, input).await,
    );
    api.add(
        "GET approvals/{id}/issues",
        permissions::LIST_ISSUES,
        "The Issues that wait for it",
        async |caller, path, _: Nothing| approvals::issues(&caller, &path.name).await,
    );
    api.add(
        "GET companies/{company}/approvals",
        permissions::READ_APPROVALS,
        "Its Approvals",
        async |caller, _, input| approvals::list(&caller, input).await,
    );
    api.add(
        "POST companies/{company}/approvals 201",
        permissions::REQUEST_APPROVAL,
        "Ask the board",
        async |mut caller, _, input| approvals::create(&mut caller, input).await,
    );
    api.add(
        "GET issues/{id}/approvals",
        permissions::READ_APPROVALS,
        "The Approvals that bear on it",
        async |caller, path, _: Nothing| approvals::of_issue(&caller, &path.name).await,
    );
}
