//! Decides which of the deliverables in an Issue's spec are still missing.

use cadre_protocol::files::safe_name;

/// A promise may be written as a path, and in another case than the file's name.
fn comparable(name: &str) -> String {
    let name = safe_name(name).unwrap_or_else(|_| name.trim().into());
    name.to_lowercase()
}

/// `delivered` has the name and the title of each thing that was delivered.
pub fn missing<'a>(promised: &'a [String], delivered: &[&str]) -> Vec<&'a str> {
    let delivered = Vec::from_iter(delivered.iter().map(|name| comparable(name)));
    promised
        .iter()
        .map(String::as_str)
        .filter(|name| !delivered.contains(&comparable(name)))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_promise_is_kept_by_its_name_however_that_is_written() {
        let promised = ["out/Report.PDF", "Live preview", "chart.png"].map(String::from);
        let delivered = ["report.pdf", "live preview", "chart.png.bak"];
        assert_eq!(missing(&promised, &delivered), ["chart.png"]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_promise_can_be_kept_and_none_keeps_itself(promise in ".{1,40}") {
            let stored_as = safe_name(&promise).unwrap_or_else(|_| promise.clone());
            let promised = [promise];
            prop_assert!(missing(&promised, &[&stored_as]).is_empty());
            prop_assert_eq!(missing(&promised, &[]).len(), 1);
        }
    }
}
