//! Works out what became of a request to merge.

use cadre_crds::{MergeMethod, PullRequestState};

use crate::{Forge, ForgeError, MergeOutcome, api::Answer};

/// GitHub and Gitea have the same names for the methods.
pub(crate) fn method_name(method: MergeMethod) -> &'static str {
    match method {
        MergeMethod::Merge => "merge",
        MergeMethod::Rebase => "rebase",
        _ => "squash",
    }
}

/// A forge takes an empty commit for no condition, and would merge whatever the branch has.
pub(crate) fn require_commit(head_sha: &str) -> Result<(), ForgeError> {
    if head_sha.is_empty() {
        return Err(ForgeError::Refused(
            "a merge must name its commit; wait until the forge reports one".into(),
        ));
    }
    Ok(())
}

/// Forges use one status for several causes, so after a refusal the pull request itself is read.
/// That also makes it harmless to repeat a merge whose answer was lost.
pub(crate) async fn outcome(
    forge: &dyn Forge,
    number: i64,
    head_sha: &str,
    answer: Answer,
) -> Result<MergeOutcome, ForgeError> {
    match answer.error() {
        None => return Ok(MergeOutcome::Merged),
        // GitLab answers 401 to a user who may not merge. A bad token fails the read below too.
        Some(ForgeError::Refused(_) | ForgeError::AuthFailed) => {}
        Some(error) => return Err(error),
    }
    let words = answer.words().await;
    let pull_request = forge.pull_request(number).await?;
    if pull_request.head_sha != head_sha {
        return Ok(MergeOutcome::HeadMoved);
    }
    if pull_request.state == PullRequestState::Merged {
        return Ok(MergeOutcome::Merged);
    }
    Ok(MergeOutcome::Refused(words))
}
