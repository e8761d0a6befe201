//! Decides which conditions mean trouble.

use cadre_crds::Status;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

/// Returns whether a condition means trouble. Most are good when they hold, and the listed ones are
/// good when they do not.
pub fn is_trouble(type_: &str, holds: bool) -> bool {
    holds
        == matches!(
            type_,
            "Stalled" | "Shadowed" | "Paused" | "Warning" | "Exhausted" | "Limited"
        )
}

/// Returns each trouble once, although `Ready` and `Stalled` repeat what other conditions say.
pub fn troubles(status: &Status) -> impl Iterator<Item = &Condition> {
    let mut said = std::collections::HashSet::new();
    status
        .conditions
        .iter()
        .filter(move |it| is_trouble(&it.type_, it.status == "True") && said.insert(&it.reason))
}
