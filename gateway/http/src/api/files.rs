//! Declares the routes for an Issue's attachments and work products.

use cadre_services::{
    files::{attachments, products, uploads},
    permissions,
};

use super::table::{Nothing, Table};

pub(super) fn add_routes(api: &mut Table) {
    api.add_upload(
        "POST companies/{company}/issues/{id}/attachments 201",
        permissions::DELIVER,
        "Attach a file. An agent's file is also a work product",
        async |caller, path, upload| attachments::add(&caller, &path.name, upload).await,
    );
    api.add_upload(
        "POST companies/{company}/attachments 201",
        permissions::UPLOAD_FOR_NEW_ISSUE,
        "Upload a file for the attachmentIds of an Issue that is filed within the hour",
        async |caller, _, upload| uploads::add(&caller, upload).await,
    );
    api.add(
        "GET issues/{id}/attachments",
        permissions::READ_ISSUE,
        "Every version of its files, newest first",
        async |caller, path, _: Nothing| attachments::list(&caller, &path.name).await,
    );
    api.add_download(
        "GET attachments/{id}/content",
        permissions::READ_FILE,
        "A file's bytes",
        async |caller, path| attachments::content(&caller, &path.name).await,
    );
    api.add(
        "DELETE attachments/{id}",
        permissions::DIRECT_ISSUES,
        "Delete one version of a file",
        async |caller, path, _: Nothing| attachments::remove(&caller, &path.name).await,
    );
    api.add(
        "GET issues/{id}/work-products",
        permissions::READ_ISSUE,
        "What it and its parts have delivered, their pull requests, and its documents",
        async |caller, path, _: Nothing| products::list(&caller, &path.name).await,
    );
    api.add(
        "POST issues/{id}/work-products 201",
        permissions::DELIVER,
        "Deliver a link, or one of its attachments",
        async |caller, path, input| products::add(&caller, &path.name, input).await,
    );
    api.add(
        "PATCH work-products/{id}",
        permissions::DELIVER,
        "Change a work product",
        async |caller, path, input| products::change(&caller, &path.name, input).await,
    );
    api.add(
        "DELETE work-products/{id}",
        permissions::DELIVER,
        "Withdraw a work product. Its file stays attached",
        async |caller, path, _: Nothing| products::remove(&caller, &path.name).await,
    );
}
