//! The providers that need only a credential.

use cadre_crds::{
    MaxTokensField::{self, MaxCompletionTokens, MaxTokens},
    ProviderApi::{self, AnthropicMessages, OpenaiCompletions},
};

#[derive(Debug)]
pub struct Builtin {
    pub name: &'static str,
    pub api: ProviderApi,
    pub base_url: &'static str,
    pub max_tokens_field: MaxTokensField,
    /// Whether it accepts `stream_options`. Mistral refuses fields that it does not know.
    pub stream_options: bool,
    /// Where its own SDK looks for the key.
    pub key_variables: &'static [&'static str],
    /// The model that the quickstart gives its agents.
    pub quickstart_model: &'static str,
}

/// In the order in which the quickstart prefers them.
pub const BUILTINS: &[Builtin] = &[
    Builtin {
        name: "anthropic",
        api: AnthropicMessages,
        base_url: "https://api.anthropic.com",
        max_tokens_field: MaxTokens,
        stream_options: false,
        key_variables: &["ANTHROPIC_API_KEY"],
        quickstart_model: "claude-sonnet-4-6",
    },
    Builtin {
        name: "openai",
        api: OpenaiCompletions,
        base_url: "https://api.openai.com/v1",
        max_tokens_field: MaxCompletionTokens,
        stream_options: true,
        key_variables: &["OPENAI_API_KEY"],
        quickstart_model: "gpt-5.4",
    },
    Builtin {
        name: "google",
        api: OpenaiCompletions,
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        max_tokens_field: MaxTokens,
        stream_options: true,
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        quickstart_model: "gemini-2.5-flash",
    },
    Builtin {
        name: "openrouter",
        api: OpenaiCompletions,
        base_url: "https://openrouter.ai/api/v1",
        max_tokens_field: MaxCompletionTokens,
        stream_options: true,
        key_variables: &["OPENROUTER_API_KEY"],
        quickstart_model: "anthropic/claude-sonnet-4.6",
    },
    Builtin {
        name: "mistral",
        api: OpenaiCompletions,
        base_url: "https://api.mistral.ai/v1",
        max_tokens_field: MaxTokens,
        stream_options: false,
        key_variables: &["MISTRAL_API_KEY"],
        quickstart_model: "mistral-medium-latest",
    },
    Builtin {
        name: "groq",
        api: OpenaiCompletions,
        base_url: "https://api.groq.com/openai/v1",
        max_tokens_field: MaxCompletionTokens,
        stream_options: true,
        key_variables: &["GROQ_API_KEY"],
        quickstart_model: "openai/gpt-oss-120b",
    },
];

pub(crate) fn named(name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.name == name)
}
