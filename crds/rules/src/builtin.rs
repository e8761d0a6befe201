//! Lists the providers that need only a credential.

use std::sync::LazyLock;

use cadre_crds::{MaxTokensField, ProviderApi};
use serde::Deserialize;

use crate::prices::{Prices, Purpose};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Builtin {
    pub name: String,
    pub base_url: String,
    pub(crate) api: ProviderApi,
    pub(crate) max_tokens_field: MaxTokensField,
    pub(crate) refuses_stream_options: bool,
    /// Models whose id begins with this prefix cache only the prompts that are marked for it.
    pub(crate) cache_marks: Option<String>,
    resells: Vec<Resale>,
    /// The provider's own SDK looks for the key in these variables.
    pub key_variables: Vec<String>,
    /// The quickstart gives its agents this model.
    pub quickstart_model: String,
}

/// Describes resold models, which keep their maker's protocol and list price.
#[derive(Debug, Deserialize)]
struct Resale {
    prefix: String,
    of: String,
}

pub static BUILTINS: LazyLock<Vec<Builtin>> = LazyLock::new(|| {
    serde_yaml::from_str(include_str!("builtin.yaml")).expect("the tests read this file")
});

pub fn named(name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.name == name)
}

impl Builtin {
    /// Returns the provider whose protocol and price `model` has here.
    pub(crate) fn maker(&self, model: &str) -> &Self {
        let resale = self
            .resells
            .iter()
            .find(|resale| model.starts_with(&resale.prefix));
        resale.and_then(|resale| named(&resale.of)).unwrap_or(self)
    }
}

/// Returns whether the built-in table prices this `provider/model`.
pub fn is_priced(reference: &str) -> bool {
    let Some((provider, model)) = reference.split_once('/') else {
        return false;
    };
    let builtin = BUILTINS.iter().find(|builtin| builtin.name == provider);
    builtin.is_some_and(|builtin| {
        Prices::default()
            .find(&builtin.maker(model).base_url, model, Purpose::Chat)
            .is_some()
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_row_is_distinct_and_every_quickstart_model_is_priced() {
        assert!(BUILTINS.len() >= 35);
        assert_eq!(
            BUILTINS
                .iter()
                .map(|row| &row.name)
                .collect::<HashSet<_>>()
                .len(),
            BUILTINS.len()
        );
        assert!(
            BUILTINS
                .iter()
                .all(|row| row.base_url.starts_with("https://") && !row.base_url.ends_with('/'))
        );
        for row in BUILTINS.iter().filter(|row| !row.key_variables.is_empty()) {
            let model = &row.quickstart_model;
            assert!(
                Prices::default()
                    .find(&row.maker(model).base_url, model, Purpose::Chat)
                    .is_some(),
                "{}/{model}",
                row.name
            );
        }
    }
}
