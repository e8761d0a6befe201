//! `message` is sent by the gateway. The pod's part attaches the file that the model has named.

use std::io;

use base64::{Engine, prelude::BASE64_STANDARD};
use cadre_protocol::{Run, ToolDefinition, ToolName};
use serde_json::{Map, Value, json};

use super::{Registration, Tool, Toolbox, output_text};

struct Message;

inventory::submit!(Registration::of::<Message>());

impl Tool for Message {
    const NAME: ToolName = ToolName::Message;

    type Arguments = Map<String, Value>;

    fn define(run: &Run) -> Option<ToolDefinition> {
        run.gateway_tools.get(Self::NAME.as_str()).cloned()
    }

    async fn call(toolbox: &Toolbox<'_>, arguments: Map<String, Value>) -> io::Result<String> {
        let mut arguments = Value::Object(arguments);
        arguments["file"] = match arguments["path"].take() {
            Value::String(path) if !path.is_empty() => attachment(toolbox, path).await?,
            _ => Value::Null,
        };
        let output = toolbox.call_gateway(Self::NAME.as_str(), arguments).await?;
        Ok(output_text(output))
    }
}

async fn attachment(toolbox: &Toolbox<'_>, path: String) -> io::Result<Value> {
    toolbox
        .with_files(move |files| {
            let data = BASE64_STANDARD.encode(files.bytes(&path)?);
            Ok(json!({"name": path, "data": data}))
        })
        .await
}
