//! Finds tool calls that a model writes as JSON in its text, as small ones do.

use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use crate::{model::ToolSpec, transcript::Call};

/// Each try at a `{` may read far, so their number is bounded.
const TRIES: usize = 64;

#[derive(Deserialize)]
struct Written {
    name: String,
    #[serde(alias = "parameters")]
    arguments: Value,
}

impl Written {
    fn is_call(&self, tools: &[ToolSpec]) -> bool {
        self.arguments.is_object() && tools.iter().any(|tool| tool.name == self.name)
    }
}

pub(super) fn describes_a_call(text: &str, tools: &[ToolSpec]) -> bool {
    let at = |(start, _)| {
        Written::deserialize(&mut serde_json::Deserializer::from_str(&text[start..])).ok()
    };
    text.match_indices('{')
        .take(TRIES)
        .filter_map(at)
        .any(|written| written.is_call(tools))
}

/// Returns the call, if the text is one and nothing else. With any word or fence around it, it may
/// be a quotation.
pub(super) fn bare_call(text: &str, tools: &[ToolSpec]) -> Option<Call> {
    let written = serde_json::from_str::<Written>(text)
        .ok()
        .filter(|written| written.is_call(tools))?;
    let id = Uuid::new_v4().simple().to_string();
    Some(Call {
        id,
        name: written.name,
        arguments: written.arguments,
        ..Call::default()
    })
}

#[test]
fn only_a_text_that_is_nothing_but_a_call_is_one() {
    let tools = [ToolSpec {
        name: "exec".into(),
        ..ToolSpec::default()
    }];
    let call = r#"{"name": "exec", "arguments": {"command": "ls"}}"#;
    assert_eq!(
        bare_call(&format!(" {call}\n"), &tools).unwrap().arguments["command"],
        "ls"
    );
    for quoting in [
        format!("The file has {call}"),
        format!("{call} is in it."),
        format!("```\n{call}\n```"),
    ] {
        assert!(
            describes_a_call(&quoting, &tools) && bare_call(&quoting, &tools).is_none(),
            "{quoting}"
        );
    }
    for other in [
        r#"{"name": "other", "arguments": {}}"#,
        r#"{"name": "exec"}"#,
    ] {
        assert!(
            !describes_a_call(other, &tools) && bare_call(other, &tools).is_none(),
            "{other}"
        );
    }
}
