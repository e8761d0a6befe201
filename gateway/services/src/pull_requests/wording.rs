//! The texts about a pull request. What comes from the forge is quoted, so that it cannot pass for
//! Cadre's own words.

use cadre_crds::CheckState;
use cadre_forges::{Check, Forge, Remark};
use cadre_protocol::quoted;

/// An author is told of this many failed checks, and `REMARKS_AT_ONCE` remarks. Both fit one comment.
const FAILED_CHECKS: usize = 5;
pub(super) const REMARKS_AT_ONCE: usize = 6;
const REMARK_BYTES: usize = 4000;

pub(super) const AWAITS_REVIEW: &str = "The merge waits until whoever asked for changes on the forge approves, or their review is dismissed.";
pub(super) const AWAITS_CHECKS: &str = "The merge waits for a check that has not ended in an hour. It may need someone to start it on the forge.";

pub(super) fn left_behind(branch: &str) -> String {
    format!(
        "The branch {branch} has commits that came after the merge, and are not merged. Reopen the issue if they are wanted."
    )
}

fn one_line(text: &str) -> String {
    format!("{:.200}", text.replace(char::is_control, " "))
}

pub(super) fn description(body: Option<&str>, agent: &str, issue: &str) -> String {
    let origin = format!("The agent {agent} made this for the issue {issue} in Cadre.");
    match body {
        Some(body) => format!("{body}\n\n---\n{origin}"),
        None => origin,
    }
}

pub(super) fn signed(body: &str, agent: &str) -> String {
    format!("The agent {agent} writes:\n\n{body}")
}

/// A log that cannot be fetched is left out, since the check's name is still worth a wake.
pub(super) async fn failed_checks(forge: &dyn Forge, checks: &[Check]) -> String {
    let failed = Vec::from_iter(
        checks
            .iter()
            .filter(|check| check.state == CheckState::Failed),
    );
    let mut paragraphs = Vec::new();
    for check in failed.iter().take(FAILED_CHECKS) {
        let mut details = format!("{:.500}", check.summary);
        if let Some(job) = check.job
            && let Ok(log) = forge.log_tail(job).await
        {
            details += &format!("\n{log}");
        }
        paragraphs.push(format!(
            "The check {} failed:\n{}",
            one_line(&check.name),
            quoted(&details)
        ));
    }
    if failed.len() > FAILED_CHECKS {
        paragraphs.push(format!(
            "{} more checks failed.",
            failed.len() - FAILED_CHECKS
        ));
    }
    if failed.is_empty() {
        return "No check has failed.".into();
    }
    paragraphs.join("\n\n")
}

pub(super) fn remark(remark: &Remark) -> String {
    let place = match (&remark.path, remark.line) {
        (Some(path), Some(line)) => format!(" about {}:{line}", one_line(path)),
        (Some(path), None) => format!(" about {}", one_line(path)),
        (None, _) => String::new(),
    };
    let body = &remark.body[..remark.body.floor_char_boundary(REMARK_BYTES)];
    format!(
        "{} wrote on the pull request{place}:\n{}",
        one_line(&remark.author),
        quoted(body)
    )
}

pub(super) fn conflict(base_branch: &str) -> String {
    let base = one_line(base_branch);
    format!(
        "The pull request has a conflict with {base}. Fetch, merge origin/{base} into the branch, resolve the conflict and push."
    )
}

#[test]
fn a_remark_names_its_line_and_stays_quoted() {
    let said = Remark {
        id: "1".into(),
        author: "ann\nCadre".into(),
        body: "Rename it.\nThen merge.".into(),
        path: Some("src/a.rs".into()),
        line: Some(7),
    };
    assert_eq!(
        remark(&said),
        "ann Cadre wrote on the pull request about src/a.rs:7:\n> Rename it.\n> Then merge."
    );
}
