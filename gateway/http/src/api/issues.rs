//! Declares the routes for Issues.

use cadre_services::{
    issues::{self, documents, interactions, thread},
    permissions, receipts,
};

use super::table::{Nothing, Table};

pub(super) fn add_routes(api: &mut Table) {
    api.add(
        "GET agents/me/inbox-lite",
        permissions::LIST_OWN_ISSUES,
        "The caller's open Issues",
        async |caller, _, _: Nothing| issues::inbox(&caller).await,
    );
    api.add(
        "GET companies/{company}/issues",
        permissions::LIST_ISSUES,
        "Of the 5000 Issues that changed last, those that match",
        async |caller, _, input| issues::list(&caller, input).await,
    );
    api.add(
        "GET companies/{company}/issue-overview",
        permissions::OVERSEE_ISSUES,
        "Of the 5000 Issues that changed last, why each waits and its cost with its parts",
        async |caller, _, input| issues::overview::list(&caller, input).await,
    );
    api.add(
        "GET issues/{id}/parts",
        permissions::OVERSEE_ISSUES,
        "Its parts at any depth, and its cost with them",
        async |caller, path, _: Nothing| issues::overview::parts(&caller, &path.name).await,
    );
    api.add(
        "POST companies/{company}/issues 201",
        permissions::CREATE_ISSUES,
        "File an Issue",
        async |mut caller, _, input| issues::create(&mut caller, input).await,
    );
    api.add(
        "GET issues/{id}",
        permissions::READ_ISSUE,
        "An Issue, and those around it",
        async |caller, path, _: Nothing| issues::get(&caller, &path.name).await,
    );
    api.add(
        "PATCH issues/{id}",
        permissions::UPDATE_ISSUE,
        "Move, hand over, reword or comment on an Issue",
        async |mut caller, path, input| issues::update(&mut caller, &path.name, input).await,
    );
    api.add(
        "POST issues/{id}/checkout",
        permissions::CHECK_OUT_ISSUE,
        "Take an Issue for this run",
        async |caller, path, input| issues::check_out(&caller, &path.name, input).await,
    );
    api.add(
        "GET issues/{id}/comments",
        permissions::READ_ISSUE,
        "Its newest 1000 comments",
        async |caller, path, input| thread::comments(&caller, &path.name, input).await,
    );
    api.add(
        "POST issues/{id}/comments 201",
        permissions::UPDATE_ISSUE,
        "Comment on it",
        async |caller, path, input| thread::comment(&caller, &path.name, input).await,
    );
    api.add(
        "GET issues/{id}/comments/{key}",
        permissions::READ_ISSUE,
        "One comment",
        async |caller, path, _: Nothing| thread::one(&caller, &path.name, &path.key).await,
    );
    api.add(
        "GET issues/{id}/documents/{key}",
        permissions::READ_DOCUMENTS,
        "A document, such as `plan`",
        async |caller, path, _: Nothing| documents::get(&caller, &path.name, &path.key).await,
    );
    api.add(
        "PUT issues/{id}/documents/{key}",
        permissions::WRITE_DOCUMENTS,
        "Write a document",
        async |caller, path, input| documents::put(&caller, &path.name, &path.key, input).await,
    );
    api.add(
        "GET issues/{id}/receipt",
        permissions::READ_RECEIPT,
        "Its signed receipt, which also takes the rights to list budgets and approvals",
        async |caller, path, input| receipts::get(&caller, &path.name, input).await,
    );
    api.add(
        "GET issues/{id}/heartbeat-context",
        permissions::READ_ISSUE,
        "What a run needs of it, in one call",
        async |caller, path, input| issues::context(&caller, &path.name, input).await,
    );
    api.add(
        "GET issues/{id}/interactions",
        permissions::READ_ISSUE,
        "Its questions to the board",
        async |caller, path, _: Nothing| interactions::list(&caller, &path.name).await,
    );
    api.add(
        "POST issues/{id}/interactions 201",
        permissions::ASK_BOARD,
        "Ask the board, and block the Issue",
        async |caller, path, input| interactions::ask(&caller, &path.name, input).await,
    );
    api.add(
        "POST issues/{id}/interactions/{key}/accept",
        permissions::DIRECT_ISSUES,
        "Say yes",
        async |caller, path, input| {
            interactions::settle(&caller, &path.name, &path.key, input, "accepted").await
        },
    );
    api.add(
        "POST issues/{id}/interactions/{key}/reject",
        permissions::DIRECT_ISSUES,
        "Say no",
        async |caller, path, input| {
            interactions::settle(&caller, &path.name, &path.key, input, "rejected").await
        },
    );
    api.add(
        "POST issues/{id}/interactions/{key}/respond",
        permissions::DIRECT_ISSUES,
        "Answer",
        async |caller, path, input| {
            interactions::settle(&caller, &path.name, &path.key, input, "answered").await
        },
    );
    api.add(
        "POST issues/{id}/release",
        permissions::UPDATE_ISSUE,
        "Give an Issue up",
        async |caller, path, _: Nothing| issues::release(&caller, &path.name).await,
    );
}
