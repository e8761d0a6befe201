//! `models.providers`, `auth`, and aliases.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::{
    import::{
        address::{Reach, address, reach},
        models::Providers,
        setting::Setting,
    },
    values::non_empty,
};

const APIS: [&str; 6] = [
    "openai-completions",
    "openai-responses",
    "anthropic-messages",
    "google-generative-ai",
    "openai-compatible=openai-completions",
    "ollama=openai-completions",
];

/// A `cost` of zeros is often a template that nobody filled in, and would switch every Budget off.
fn price(mut cost: Setting, may_be_free: bool) -> Option<Value> {
    let input = cost.take("input").number();
    let output = cost.take("output").number();
    let cache_read = cost.take("cacheRead").number();
    let cache_write = cost.take("cacheWrite").number();
    let path = &cost.path;
    let Some((input, output)) = input.zip(output) else {
        if input.or(output).is_some() {
            cost.report().left_behind(
                path,
                "a price needs both input and output; set it in the Provider",
            );
        }
        return None;
    };
    if may_be_free && input == 0.0 && output == 0.0 {
        cost.report().note(format_args!(
            "{path} is zero, so no Budget's limitCents counts this local model."
        ));
    } else if !may_be_free && (input == 0.0 || output == 0.0) {
        cost.report().left_behind(
            path,
            "a price of zero is taken as unknown, so the price table holds; if the model is free, \
             set its price in the Provider",
        );
        return None;
    }
    // Without a rate of their own, cached tokens cost as much as other input.
    let is_known = |rate: &f64| may_be_free || *rate > 0.0;
    Some(json!({
        "input": input,
        "output": output,
        "cacheRead": cache_read.filter(is_known),
        "cacheWrite": cache_write.filter(is_known),
    }))
}

fn model(mut model: Setting, may_be_free: bool) -> Option<Value> {
    if !model.is_object() {
        return Some(json!({"id": model.text()?}));
    }
    model.ignore_fields(&["name", "reasoning"]);
    model
        .take("maxTokens")
        .leave("set maxOutputTokens on the agents that use it");
    let price = price(model.take("cost"), may_be_free);
    Some(json!({
        "id": model.take("id").text()?,
        "contextWindow": model.take("contextTokens").or(model.take("contextWindow")).count(1024, 100_000_000),
        "images": model.take("input").texts().map(|kinds| kinds.iter().any(|kind| kind == "image")),
        "price": price,
    }))
}

pub(super) fn read(mut models: Setting) -> Providers {
    let mut providers = Providers::new(models.report());
    models.take("mode").ignore();
    for (id, mut provider) in models.take("providers").entries() {
        let is_ollama = provider.peek("api") == "ollama";
        let path = provider.path.clone();
        let url = address(provider.take("baseUrl")).map(|url| {
            if is_ollama && !url.ends_with("/v1") {
                url + "/v1"
            } else {
                url
            }
        });
        // A hosted service behind a local relay still bills.
        let is_hosted = cadre_rules::builtin::named(&id.trim().to_lowercase()).is_some();
        let may_be_free = !is_hosted
            && url
                .as_deref()
                .is_some_and(|url| reach(url) != Reach::Anyone);
        let listed = provider.take("models").items();
        let mut models = Vec::from_iter(
            listed
                .into_iter()
                .filter_map(|setting| model(setting, may_be_free)),
        );
        let mut seen = HashSet::new();
        models.retain(|model| {
            let is_first = seen.insert(model["id"].clone());
            if !is_first {
                provider.report().note(format_args!(
                    "{path} lists {} twice, and the first is kept.",
                    model["id"]
                ));
            }
            is_first
        });
        let api = provider.take("api").or(provider.take("type")).choice(&APIS);
        let spec = json!({"api": api, "baseUrl": url, "models": non_empty(models)});
        if !providers.add(&id, spec, provider.take("apiKey").secret()) {
            provider
                .leave("it has no baseUrl, and Cadre knows none for it; add one, and import again");
        }
    }
    providers
}

pub(super) fn aliases(models: Setting, providers: &mut Providers) {
    for (reference, mut model) in models.entries() {
        match model.take("alias").text() {
            Some(alias) if providers.alias(&reference, alias.trim()) => (),
            Some(_) => model.report().left_behind(
                &format!("{}.alias", model.path),
                "an alias is a word in the `models` of a Provider; add it there",
            ),
            None => drop(providers.model(&reference)),
        }
    }
}

/// Reads `auth`, which says which providers have keys. The keys themselves are in each agent's folder.
pub(super) fn auth_profiles(mut auth: Setting, providers: &mut Providers) {
    for (name, mut profile) in auth.take("profiles").entries() {
        profile.take("email").ignore();
        let named = name.split(':').next().unwrap_or_default();
        let id = profile.take("provider").text().unwrap_or(named.into());
        let is_key = profile
            .take("mode")
            .text()
            .is_none_or(|mode| mode == "api_key");
        let place = format!("the key of {name} in auth-profiles.json");
        if !is_key {
            profile
                .leave("subscriptions and OAuth are not supported; give the Provider an API key");
        } else if !providers.has_key(&id, place) {
            profile.leave("no imported Provider needs it; apply one if you use that service");
        }
    }
}
