use axum::http::{HeaderMap, Uri};
use serde_json::{Value, json};

use super::{
    Said, Written,
    check::{Asked, Item, Refusal, header, list, only, require, text, thinks},
};

/// `parameters` is a subset of OpenAPI. JSON Schema goes in `parametersJsonSchema`.
fn is_openapi(schema: &Value) -> bool {
    let mut properties = schema["properties"].as_object().into_iter().flatten();
    !schema["type"].is_array()
        && schema.get("additionalProperties").is_none()
        && properties.all(|(_, property)| is_openapi(property))
}

pub(super) fn read(uri: &Uri, headers: &HeaderMap, body: &Value) -> Result<Asked, Refusal> {
    only(body, "contents systemInstruction tools generationConfig")?;
    only(
        &body["generationConfig"],
        "maxOutputTokens temperature topP stopSequences",
    )?;
    let (model, method) = uri
        .path()
        .trim_start_matches("/v1/models/")
        .split_once(':')
        .unwrap();
    let streamed = method == "streamGenerateContent";
    require(
        if streamed {
            uri.query() == Some("alt=sse")
        } else {
            method == "generateContent"
        },
        "unknown method",
    )?;
    for tool in list(&body["tools"][0]["functionDeclarations"]) {
        only(tool, "name description parameters parametersJsonSchema")?;
        require(
            is_openapi(&tool["parameters"]),
            "Invalid JSON payload received. Unknown name",
        )?;
    }
    let mut items = Vec::new();
    for content in list(&body["contents"]) {
        let role = text(&content["role"]).replace("model", "assistant");
        let parts = list(&content["parts"]);
        require(!parts.is_empty(), "parts must not be empty")?;
        let first_call = parts.iter().find(|part| part.get("functionCall").is_some());
        require(
            !thinks(model) || first_call.is_none_or(|part| part["thoughtSignature"].is_string()),
            "Function call is missing a thought_signature",
        )?;
        for part in parts {
            let signature = part["thoughtSignature"]
                .as_str()
                .filter(|signature| *signature != "skip_thought_signature_validator");
            items.extend(signature.map(|signature| Item::Thought(signature.into())));
            let id = |call: &Value| text(call.get("id").unwrap_or(&call["name"]));
            items.extend(
                match (
                    part.get("inlineData"),
                    part.get("functionCall"),
                    part.get("functionResponse"),
                ) {
                    (Some(blob), ..) => Some(Item::Image(text(
                        blob.get("mime_type").unwrap_or(&blob["mimeType"]),
                    ))),
                    (_, Some(call), _) => Some(Item::Call(id(call), text(&call["name"]))),
                    (.., Some(result)) => Some(Item::Result(
                        id(result),
                        text(&result["response"]["output"]),
                    )),
                    _ if signature.is_some() && part["text"] == "" => None,
                    _ => Some(Item::Text(role.clone(), text(&part["text"]))),
                },
            );
        }
    }
    Ok(Asked {
        key: header(headers, "x-goog-api-key"),
        model: model.into(),
        cap: body["generationConfig"]["maxOutputTokens"].as_u64(),
        system: text(&body["systemInstruction"]["parts"]),
        tools: list(&body["tools"][0]["functionDeclarations"])
            .iter()
            .map(|tool| text(&tool["name"]))
            .collect(),
        streamed,
        items,
    })
}

pub(super) fn write(said: &Said, _: &Value) -> Written {
    let chunk = |parts: &[Value], finish: Option<&str>| {
        let usage = said.bill.map(|bill| {
            let output = if finish.is_some() { bill.output - bill.reasoning } else { 1 };
            json!({"promptTokenCount": bill.input, "cachedContentTokenCount": bill.cache_read, "candidatesTokenCount": output, "thoughtsTokenCount": bill.reasoning})
        });
        json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}], "usageMetadata": usage})
    };
    let mut parts = Vec::from_iter(
        said.thought
            .as_ref()
            .map(|_| json!({"text": "Hmm, secret.", "thought": true})),
    );
    parts.extend(said.words.iter().map(|word| json!({"text": word})));
    // The signature is on the first call, else on a last part with no text.
    let mut last: Vec<_> = said
        .calls
        .iter()
        .map(|(name, arguments)| json!({"functionCall": {"name": name, "args": arguments}}))
        .collect();
    last.extend(last.is_empty().then(|| json!({"text": ""})));
    if let Some(signature) = &said.thought {
        last[0]["thoughtSignature"] = json!(signature);
    }
    let finish = Some(said.ending(["STOP", "STOP", "MAX_TOKENS"]));
    let events = parts
        .chunks(1)
        .map(|part| chunk(part, None))
        .chain([chunk(&last, finish)])
        .collect();
    (chunk(&[parts, last].concat(), finish), events)
}
