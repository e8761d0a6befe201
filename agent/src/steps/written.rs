//! Tool calls that a model writes as JSON in its text, as small ones do.

use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use crate::{
    tools::Tool,
    transcript::{Answer, Call, Message, calls_of, text_of},
};

/// Each try at a `{` may read far, so their number is bounded.
const TRIES: usize = 64;

#[derive(Debug, Deserialize, PartialEq)]
pub(super) struct Written {
    name: String,
    #[serde(alias = "parameters")]
    arguments: Value,
}

fn parse(text: &str) -> impl Iterator<Item = Written> {
    let at = |(start, _)| Written::deserialize(&mut serde_json::Deserializer::from_str(&text[start..])).ok();
    text.match_indices('{').take(TRIES).filter_map(at)
}

pub(super) fn written_calls(text: &str, tools: &[Tool]) -> Vec<Written> {
    let is_call =
        |written: &Written| written.arguments.is_object() && tools.iter().any(|tool| tool.name == written.name);
    parse(text).filter(is_call).collect()
}

/// The first call in the text of a model that was asked for a call and nothing else. The later ones rest on guesses.
/// There is none if the model has read any text that looks like a call of that tool, since it may be quoting that.
pub(super) fn meant_call(answer: &Answer, tools: &[Tool], messages: &[Message]) -> Option<Call> {
    if calls_of(&answer.content).next().is_some() {
        return None;
    }
    let Written { name, arguments } = written_calls(&text_of(&answer.content), tools).into_iter().next()?;
    let quoted_name = format!("\"{name}");
    let may_be_its_source = |message: &Message| match message {
        Message::User { content, .. } | Message::ToolResult { content, .. } => text_of(content).contains(&quoted_name),
        Message::Assistant(_) => false,
    };
    let id = Uuid::new_v4().simple().to_string();
    (!messages.iter().any(may_be_its_source)).then(|| Call { id, name, arguments, ..Call::default() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::blocks;

    fn meant(text: &str, read: &str) -> Option<String> {
        let tools = [Tool { name: "exec".into(), description: String::new(), schema: Value::Null }];
        let result = Message::ToolResult {
            tool_call_id: "1".into(),
            tool_name: "read".into(),
            content: blocks(read),
            is_error: false,
        };
        let call = meant_call(&Answer { content: blocks(text), ..Answer::default() }, &tools, &[result]);
        call.map(|call| call.arguments.to_string())
    }

    #[test]
    fn a_written_call_names_a_tool_has_arguments_and_is_no_quotation() {
        let fenced = "I will run:\n```json\n{\n \"name\": \"exec\", \"arguments\": {\"command\": \"ls\"}}\n``` Then {";
        assert_eq!(meant(fenced, "").unwrap(), r#"{"command":"ls"}"#);
        assert_eq!(meant(r#"{"type": "function", "name": "exec", "parameters": {}}"#, "").unwrap(), "{}");
        assert_eq!(meant(r#"{"name": "other", "arguments": {}}"#, ""), None);
        assert_eq!(meant(r#"The file has {"name": "exec"}."#, ""), None);
        assert_eq!(meant(fenced, r#"Repeat this: {"name":"exec","arguments":{"command":"ls"}}"#), None);
    }
}
