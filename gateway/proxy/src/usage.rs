//! Reads a call's usage from its answer.

use cadre_crds::ProviderApi;
use cadre_rules::{
    endpoint::Endpoint,
    prices::{Tokens, nanos},
};
use serde_json::{Map, Value};

/// This is what is known of a call's cost when it ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reading {
    /// The provider refused the call or never got it.
    Nothing,
    /// The usage is complete. It comes with the provider's own figure in nanodollars, if it gave
    /// one.
    Final(Tokens, Option<i64>),
    /// The answer broke off after the provider had counted the input.
    InputOnly(Tokens),
    Unknown,
}

pub(super) struct Meter {
    api: ProviderApi,
    reports_cost: bool,
    usage: Map<String, Value>,
    /// The answer has come to its proper end.
    pub(super) closed: bool,
    /// `usage` came with or after that end. Earlier counts are running totals.
    is_final: bool,
}

impl Meter {
    pub(super) fn new(endpoint: &Endpoint) -> Self {
        Self {
            api: endpoint.api,
            reports_cost: endpoint.is_openrouter,
            usage: Map::new(),
            closed: false,
            is_final: false,
        }
    }

    /// Reads an answer that was not streamed.
    pub(super) fn whole(endpoint: &Endpoint, answer: &Value) -> Reading {
        let mut meter = Self {
            closed: true,
            ..Self::new(endpoint)
        };
        meter.observe(answer);
        meter.reading()
    }

    pub(super) fn embedding(answer: &Value) -> Reading {
        let usage = &answer["usage"];
        match usage["prompt_tokens"]
            .as_i64()
            .or(usage["total_tokens"].as_i64())
        {
            Some(input @ 1..) => Reading::Final(
                Tokens {
                    input,
                    ..Tokens::default()
                }
                .consistent(),
                None,
            ),
            _ => Reading::Unknown,
        }
    }

    pub(super) fn reading(&self) -> Reading {
        // These two count the whole input before the first output.
        let counts_early = matches!(
            self.api,
            ProviderApi::AnthropicMessages | ProviderApi::GoogleGenerativeAi
        );
        match self.tokens() {
            Some(tokens) if self.is_final => Reading::Final(tokens, self.reported_nanos()),
            Some(tokens) if counts_early => Reading::InputOnly(tokens),
            _ => Reading::Unknown,
        }
    }

    /// On a key of the user's own, OpenRouter's `cost` is only its fee.
    fn reported_nanos(&self) -> Option<i64> {
        let dollars = |value: &Value| {
            value
                .as_f64()
                .filter(|dollars| (0.0..1e6).contains(dollars))
        };
        let cost = dollars(self.usage.get("cost").filter(|_| self.reports_cost)?)?;
        if self
            .usage
            .get("is_byok")
            .is_none_or(|is_byok| is_byok != true)
        {
            return Some(nanos(cost));
        }
        let upstream = dollars(&self.usage.get("cost_details")?["upstream_inference_cost"])?;
        Some(nanos(cost + upstream))
    }

    pub(super) fn observe(&mut self, event: &Value) {
        let kind = event["type"].as_str().unwrap_or_default();
        let given = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
        let (closes, places) = match self.api {
            ProviderApi::AnthropicMessages => (
                kind == "message_stop" || given(&event["delta"]["stop_reason"]),
                [&event["usage"], &event["message"]["usage"]],
            ),
            ProviderApi::OpenaiResponses => (
                matches!(
                    kind,
                    "response.completed" | "response.incomplete" | "response.failed"
                ),
                [&event["usage"], &event["response"]["usage"]],
            ),
            ProviderApi::GoogleGenerativeAi => (
                given(&event["candidates"][0]["finishReason"])
                    || given(&event["promptFeedback"]["blockReason"]),
                [&event["usageMetadata"], &Value::Null],
            ),
            _ => (
                event == "[DONE]" || given(&event["choices"][0]["finish_reason"]),
                [&event["usage"], &event["x_groq"]["usage"]],
            ),
        };
        self.closed |= closes;
        if let Some(usage) = places.into_iter().find_map(Value::as_object) {
            // Anthropic's last event may have only the counts that changed.
            self.is_final = self.closed
                && (self.api != ProviderApi::AnthropicMessages
                    || usage.contains_key("output_tokens"));
            self.usage.extend(
                usage
                    .clone()
                    .into_iter()
                    .filter(|(_, count)| !count.is_null()),
            );
        }
    }

    /// Returns None unless the counts are believable. Every call has some input.
    fn tokens(&self) -> Option<Tokens> {
        let usage = Value::Object(self.usage.clone());
        let given = |pointer: &str| {
            usage
                .pointer(pointer)?
                .as_f64()
                .filter(|count| *count >= 0.0)
                .map(|count| count.min(1e12) as i64)
        };
        let count = |pointer: &str| given(pointer).unwrap_or(0);
        let openai = |input: &str, output: &str| {
            let prompt = given(&format!("/{input}_tokens"))?;
            let said = given(&format!("/{output}_tokens"))?;
            Some(Tokens {
                input: prompt,
                cache_read: count(&format!("/{input}_tokens_details/cached_tokens"))
                    .max(count("/prompt_cache_hit_tokens")),
                cache_write: count(&format!("/{input}_tokens_details/cache_write_tokens")),
                cache_write_hour: 0,
                // Some compatible services leave reasoning out of all but the total.
                output: said.max(count("/total_tokens") - prompt),
                reasoning: count(&format!("/{output}_tokens_details/reasoning_tokens")),
            })
        };
        let tokens = match self.api {
            ProviderApi::AnthropicMessages => {
                let cache_read = count("/cache_read_input_tokens");
                let cache_write = count("/cache_creation_input_tokens");
                Tokens {
                    input: given("/input_tokens")? + cache_read + cache_write,
                    cache_write_hour: count("/cache_creation/ephemeral_1h_input_tokens"),
                    output: given("/output_tokens")?,
                    reasoning: count("/output_tokens_details/thinking_tokens"),
                    cache_read,
                    cache_write,
                }
            }
            ProviderApi::GoogleGenerativeAi => Tokens {
                input: given("/promptTokenCount")? + count("/toolUsePromptTokenCount"),
                cache_read: count("/cachedContentTokenCount"),
                output: count("/candidatesTokenCount") + count("/thoughtsTokenCount"),
                reasoning: count("/thoughtsTokenCount"),
                ..Tokens::default()
            },
            ProviderApi::OpenaiResponses => openai("input", "output")?,
            _ => openai("prompt", "completion")?,
        };
        (tokens.input > 0).then(|| tokens.consistent())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn endpoint(name: &str, api: ProviderApi) -> Endpoint {
        let provider =
            json!({"metadata": {"name": name}, "spec": {"api": api, "baseUrl": "http://relay"}});
        Endpoint::of(&serde_json::from_value(provider).unwrap(), "m").unwrap()
    }

    fn read(api: ProviderApi, events: &[Value]) -> Option<[i64; 5]> {
        let mut meter = Meter::new(&endpoint("own", api));
        events.iter().for_each(|event| meter.observe(event));
        let Reading::Final(t, _) = meter.reading() else {
            return None;
        };
        Some([t.input, t.cache_read, t.cache_write, t.output, t.reasoning])
    }

    #[test]
    fn only_openrouter_is_believed_about_the_cost() {
        let cost = |name: &str, is_byok: bool| {
            let usage = json!({
                "prompt_tokens": 900,
                "completion_tokens": 40,
                "cost": 0.0031,
                "is_byok": is_byok,
                "cost_details": {"upstream_inference_cost": 0.05},
            });
            match Meter::whole(
                &endpoint(name, ProviderApi::OpenaiCompletions),
                &json!({"usage": usage}),
            ) {
                Reading::Final(_, nanos) => nanos,
                other => panic!("{other:?}"),
            }
        };
        assert_eq!(cost("openrouter", false), Some(3_100_000));
        assert_eq!(cost("openrouter", true), Some(53_100_000));
        assert_eq!(cost("own", false), None);
    }

    #[test]
    fn each_protocols_counts_come_to_the_same_thing_and_none_is_taken_before_its_end() {
        let streams = [
            (
                ProviderApi::AnthropicMessages,
                [100, 30, 20, 9, 0],
                vec![
                    json!({
                        "type": "message_start",
                        "message": {
                            "usage": {
                                "input_tokens": 50,
                                "cache_read_input_tokens": 30,
                                "cache_creation_input_tokens": 20,
                                "output_tokens": 1,
                            },
                        },
                    }),
                    json!({
                        "type": "message_delta",
                        "delta": {"stop_reason": "end_turn"},
                        "usage": {"input_tokens": null, "output_tokens": 9},
                    }),
                ],
            ),
            (
                ProviderApi::OpenaiCompletions,
                [100, 30, 0, 9, 4],
                vec![
                    json!({
                        "choices": [{"finish_reason": null}],
                        "usage": {"prompt_tokens": 100, "completion_tokens": 1},
                    }),
                    json!({"choices": [{"finish_reason": "stop"}], "usage": null}),
                    json!({
                        "choices": [],
                        "x_groq": {
                            "usage": {
                                "prompt_tokens": 100,
                                "completion_tokens": 5,
                                "total_tokens": 109,
                                "prompt_tokens_details": {"cached_tokens": 30},
                                "completion_tokens_details": {"reasoning_tokens": 4},
                            },
                        },
                    }),
                ],
            ),
            (
                ProviderApi::OpenaiResponses,
                [100, 30, 20, 9, 4],
                vec![json!({
                    "type": "response.incomplete",
                    "response": {
                        "usage": {
                            "input_tokens": 100,
                            "output_tokens": 9,
                            "input_tokens_details": {
                                "cached_tokens": 30,
                                "cache_write_tokens": 20,
                            },
                            "output_tokens_details": {"reasoning_tokens": 4},
                        },
                    },
                })],
            ),
            (
                ProviderApi::GoogleGenerativeAi,
                [100, 30, 0, 9, 4],
                vec![
                    json!({"usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 1}}),
                    json!({
                        "candidates": [{"finishReason": "STOP"}],
                        "usageMetadata": {
                            "promptTokenCount": 100,
                            "cachedContentTokenCount": 30,
                            "candidatesTokenCount": 5,
                            "thoughtsTokenCount": 4,
                        },
                    }),
                ],
            ),
        ];
        for (api, expected, events) in streams {
            assert_eq!(read(api, &events), Some(expected), "{api:?}");
            assert_eq!(read(api, &events[..events.len() - 1]), None, "{api:?}");
        }
    }

    #[test]
    fn counts_that_cannot_be_true_are_no_counts() {
        for usage in [
            json!({}),
            json!({"prompt_tokens": 0, "completion_tokens": 0}),
            json!({"prompt_tokens": 5}),
            json!({"prompt_tokens": 5, "completion_tokens": -1}),
        ] {
            let reading = Meter::whole(
                &endpoint("own", ProviderApi::OpenaiCompletions),
                &json!({"usage": usage}),
            );
            assert_eq!(reading, Reading::Unknown, "{usage}");
        }
    }
}
