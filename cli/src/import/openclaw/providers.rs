//! `models.providers`, and aliases.

use serde_json::{Value, json};

use crate::{
    import::{models::Providers, setting::Setting},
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

/// Reads a URL, and leaves out its user, password and query, since those may be secrets.
pub(super) fn address(setting: Setting) -> Option<String> {
    let path = setting.path.clone();
    let report = setting.report().clone();
    let url = setting.text()?;
    let (scheme, rest) = url
        .trim()
        .split_once("://")
        .unwrap_or(("https", url.trim()));
    let rest = rest.split(['?', '#']).next()?;
    let (authority, url_path) = rest.split_once('/').unwrap_or((rest, ""));
    let host = authority.rsplit('@').next()?;
    let plain = format!("{scheme}://{host}/{url_path}")
        .trim_end_matches('/')
        .to_owned();
    // A `/`, `?` or `#` in a password ends the host early, and the rest of the URL cannot be told apart.
    if url.contains('@') && reqwest::Url::parse(&plain).is_err() {
        report.left_behind(
            &path,
            "it has a password that is not URL-encoded; set the address without it",
        );
        return None;
    }
    if url.contains(['@', '?']) {
        report.left_behind(
            &path,
            "its user, password or query is left out; give the key as a credential",
        );
    }
    if ["//localhost", "//127.", "//[::1]"]
        .iter()
        .any(|local| plain.contains(local))
    {
        report.note(format_args!(
            "{path} is on localhost, which on a cluster is the gateway's own pod. It works under \
             `cadre up`."
        ));
    }
    Some(plain)
}

/// Returns whether the address is on this machine or a private network, where a model may really
/// cost nothing.
fn is_local(url: &str) -> bool {
    let Ok(url) = reqwest::Url::parse(url) else {
        return false;
    };
    let host = url.host_str().unwrap_or_default();
    match host.trim_matches(['[', ']']).parse() {
        Ok(address) => !cadre_protocol::is_public(address),
        Err(_) => {
            let suffixes = [
                ".local",
                ".localhost",
                ".lan",
                ".internal",
                ".svc",
                ".home.arpa",
            ];
            !host.contains('.') || suffixes.iter().any(|suffix| host.ends_with(suffix))
        }
    }
}

/// A `cost` of zeros is often a template that nobody filled in, and would switch every Budget off.
fn price(mut cost: Setting, may_be_free: bool) -> Option<Value> {
    let input = cost.take("input").number();
    let output = cost.take("output").number();
    let cache_read = cost.take("cacheRead").number();
    let cache_write = cost.take("cacheWrite").number();
    let (input, output) = input.zip(output)?;
    let path = &cost.path;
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
        "contextWindow": model.take("contextWindow").count(1024, 100_000_000),
        "images": model.take("input").texts().map(|kinds| kinds.iter().any(|kind| kind == "image")),
        "price": price,
    }))
}

pub(super) fn read(mut models: Setting) -> Providers {
    let mut providers = Providers::new(models.report());
    models.take("mode").ignore();
    for (id, mut provider) in models.take("providers").entries() {
        let is_ollama = provider.peek("api") == "ollama";
        let url = address(provider.take("baseUrl")).map(|url| {
            if is_ollama && !url.ends_with("/v1") {
                url + "/v1"
            } else {
                url
            }
        });
        // A hosted service behind a local relay still bills.
        let is_hosted = cadre_rules::builtin::named(&id.trim().to_lowercase()).is_some();
        let may_be_free = !is_hosted && url.as_deref().is_some_and(is_local);
        let listed = provider.take("models").items();
        let models = Vec::from_iter(
            listed
                .into_iter()
                .filter_map(|setting| model(setting, may_be_free)),
        );
        let api = provider.take("api").or(provider.take("type")).choice(&APIS);
        let spec = json!({"api": api, "baseUrl": url, "models": non_empty(models)});
        providers.add(&id, spec, provider.take("apiKey").secret());
    }
    providers
}

pub(super) fn aliases(models: Setting, providers: &mut Providers) {
    for (reference, mut model) in models.entries() {
        match model.take("alias").text() {
            Some(alias) => providers.alias(&reference, alias.trim()),
            None => drop(providers.model(&reference)),
        }
    }
}

#[test]
fn no_part_of_a_password_stays_in_an_address() {
    let read = |url: &str| {
        let source = crate::import::setting::Source {
            report: Default::default(),
            advice: |_| "",
            variables: None,
        };
        address(Setting::new("baseUrl", url.into(), &source.into()))
    };
    assert_eq!(
        read("https://sam:hunter@a.example/v1?key=x").unwrap(),
        "https://a.example/v1"
    );
    assert_eq!(
        read("https://a.example/@cf/v1").unwrap(),
        "https://a.example/@cf/v1"
    );
    for password in ["hunter#2", "hunter?2", "hunter/2"] {
        assert_eq!(read(&format!("https://sam:{password}@a.example")), None);
    }
}
