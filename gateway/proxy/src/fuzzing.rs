//! `scripts/fuzz` runs these functions. Each returns whether its input was accepted.

use std::{
    convert::Infallible,
    sync::{Arc, LazyLock},
};

use cadre_protocol::surrogates::Mender;
use cadre_rules::{CompanyView, Objects, models::ResolvedModel};
use eventsource_stream::Eventsource;
use futures::{executor::block_on_stream, stream};
use serde_json::{Value, json};

use crate::{
    refusal,
    request::Request,
    usage::{Meter, Reading},
};

/// This has a model of each protocol, with its path.
static MODELS: LazyLock<[(ResolvedModel, &str); 4]> = LazyLock::new(|| {
    let paths = [
        ("anthropic", "v1/messages"),
        ("openai", "v1/responses"),
        ("google", "v1beta/models/m:generateContent"),
        ("groq", "v1/chat/completions"),
    ];
    paths.map(|(name, path)| {
        let provider = json!({
            "metadata": {"name": name},
            "spec": {"baseUrl": "http://relay", "models": [{"id": "m"}]},
        });
        let providers = vec![Arc::new(serde_json::from_value(provider).unwrap())];
        let view = CompanyView::new(Objects {
            providers,
            ..Objects::default()
        });
        (view.model(Some(&format!("{name}/m"))).unwrap(), path)
    })
});

/// Reads the data as a provider's stream.
pub fn usage(data: &[u8]) -> bool {
    let events = stream::iter(data.chunks(97).map(Ok::<_, Infallible>)).eventsource();
    let mut mender = Mender::default();
    let events = block_on_stream(events).map_while(Result::ok);
    let events =
        Vec::from_iter(events.filter_map(|event| super::events::parse(&mender.mend(&event.data))));
    let is_metered = |(model, _): &&(ResolvedModel, _)| {
        let mut meter = Meter::new(&model.endpoint);
        for event in &events {
            meter.observe(event);
            refusal::within(event).inspect(|_| drop(refusal::in_answer(model, event, None)));
        }
        let Reading::Final(used, _) = meter.reading() else {
            return false;
        };
        assert!(
            used.input > 0 && used.cache_read.min(used.cache_write).min(used.reasoning) >= 0,
            "{used:?}"
        );
        assert!(
            used.cache_read + used.cache_write <= used.input && used.reasoning <= used.output,
            "{used:?}"
        );
        true
    };
    MODELS.iter().filter(is_metered).count() > 0
}

/// Reads the data as an agent's call.
pub fn requests(data: &[u8]) -> bool {
    let goes_out = |(model, path): &&(ResolvedModel, &str)| {
        let Ok(request) = Request::check(path, data, model, 100) else {
            return false;
        };
        let sent: Value = serde_json::from_slice(&request.body(request.cap)).unwrap();
        let caps = [
            "/max_tokens",
            "/max_completion_tokens",
            "/max_output_tokens",
            "/generationConfig/maxOutputTokens",
        ];
        let caps = Vec::from_iter(caps.into_iter().filter_map(|place| sent.pointer(place)));
        assert!(
            request.cap <= 100 && caps == [&json!(request.cap)] && request.worst_input > 0,
            "{sent}"
        );
        assert!(sent["model"].is_null() || sent["model"] == "m", "{sent}");
        true
    };
    MODELS.iter().filter(goes_out).count() > 0
}

#[test]
fn the_seeds_are_taken() {
    cadre_seeds::replay("usage", usage);
    cadre_seeds::replay("requests", requests);
}
