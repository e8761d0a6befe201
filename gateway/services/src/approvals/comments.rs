//! Reads and adds the comments on an Approval.

use super::visible;
use crate::{
    caller::Caller,
    issues::thread::{self, Comment},
    permissions,
};
use cadre_core::error::ServiceResult;
use cadre_store::{About, Entity};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

pub async fn comments(caller: &Caller, name: &str) -> ServiceResult<Vec<Comment>> {
    caller.check(permissions::READ_APPROVALS).await?;
    visible(caller, name)?;
    let about = About {
        entity: Some(Entity {
            kind: "approval",
            name,
        }),
        actions: &["approval.comment_added"],
        key: None,
    };
    Ok(caller
        .tenant
        .events(about, thread::COMMENTS)
        .await?
        .iter()
        .rev()
        .map(|said| Comment::of(caller, said))
        .collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Remark {
    body: String,
}

pub async fn comment(
    caller: &Caller,
    name: &str,
    Remark { body }: Remark,
) -> ServiceResult<Comment> {
    caller.check(permissions::EDIT_APPROVALS).await?;
    visible(caller, name)?;
    thread::check_text(&body, crate::work::COMMENT_BYTES)?;
    Ok(Comment::of(
        caller,
        &caller
            .log("approval", name, "comment_added", json!({"body": body}))
            .await?,
    ))
}
