//! The files of a new Issue are uploaded before it is filed. So its first run cannot begin without
//! them, and a file that is refused files nothing.

use std::collections::HashSet;

use cadre_core::error::{ErrorKind, ServiceError, ServiceResult};
use cadre_crds::Issue;
use cadre_protocol::files::FILES_AN_ISSUE;
use cadre_store::FileRow;
use kube::ResourceExt;
use uuid::Uuid;

use super::{
    attachments::{self, Attachment, Upload, too_many_files},
    parse_id,
};
use crate::{caller::Caller, permissions};

/// Keeps a file for an hour, in which the caller may file an Issue with it.
pub async fn add(caller: &Caller, upload: Upload) -> ServiceResult<Attachment> {
    caller.check(permissions::UPLOAD_FOR_NEW_ISSUE).await?;
    let file = attachments::store(caller, None, &upload).await?;
    Ok(Attachment::of(caller, &file))
}

/// Returns the names of the uploads, which must all be the caller's and have no Issue yet.
async fn names_of(caller: &Caller, ids: &[Uuid]) -> ServiceResult<HashSet<String>> {
    let is_free = |file: &FileRow| file.issue.is_none() && file.author == caller.name;
    let files = caller.tenant.files_with_ids(ids).await?;
    if !caller.is_person() || files.len() != ids.len() || !files.iter().all(is_free) {
        return Err(ServiceError::unprocessable(
            "each of attachmentIds must be your own upload of the last hour, which no issue has",
        ));
    }
    let names: HashSet<String> = files.into_iter().map(|file| file.name).collect();
    if names.len() != ids.len() {
        return Err(ServiceError::unprocessable(
            "two of the files have the same name; rename one",
        ));
    }
    Ok(names)
}

/// Creates the Issue's resource once the uploads are under its name.
pub(crate) async fn create_with(
    caller: &mut Caller,
    mut issue: Issue,
    upload_ids: &[String],
) -> ServiceResult<Issue> {
    if upload_ids.is_empty() || caller.is_dry_run {
        return caller.create(&issue).await;
    }
    if upload_ids.len() > FILES_AN_ISSUE {
        return Err(too_many_files());
    }
    let ids = Vec::from_iter(upload_ids.iter().map(|id| parse_id(caller, id)));
    let mut names = names_of(caller, &ids).await?;

    // The trial has the API server judge the Issue, and choose its name.
    let name = caller.dry_run().create(&issue).await?.name_any();
    issue.metadata.name = Some(name.clone());
    issue.metadata.generate_name = None;
    // A deleted Issue of this name may have left files.
    let earlier = caller.tenant.file_versions(&name).await?;
    names.extend(earlier.into_iter().map(|file| file.name));
    if names.len() > FILES_AN_ISSUE {
        return Err(too_many_files());
    }

    caller.tenant.move_files(&ids, Some(&name)).await?;
    let created = caller.create(&issue).await;
    // If the API server gave no answer, the Issue may exist all the same.
    let is_refused = created
        .as_ref()
        .is_err_and(|error| error.kind != ErrorKind::Unavailable);
    if is_refused {
        caller.tenant.move_files(&ids, None).await?;
    }
    created
}
