//! Has a person approve a call before it is made, and takes the outcome up when the run goes on.

use std::{io, time::Instant};

use cadre_protocol::{AgentRequest, Failure, GuardedCall, GuardedTool, Standing};
use serde_json::Value;

use super::{Toolbox, arguments};
use crate::{text::shorten, transcript::Call};

impl Toolbox<'_> {
    fn asks(&self, name: &str) -> bool {
        self.run.setup.guarded_tools.iter().any(|tool| tool == name) || self.mcp.asks(name)
    }

    /// Returns what the model reads of a call that the pod does not make.
    pub(super) fn follow(&self, standing: Standing) -> io::Result<String> {
        match standing {
            Standing::Tell {
                text,
                is_error: false,
            } => Ok(shorten(&text, self.limit())),
            Standing::Tell {
                text,
                is_error: true,
            } => Err(io::Error::other(shorten(&text, self.limit()))),
            Standing::Suspend { approval } | Standing::Granted { approval } => {
                let text = format!("this call waits for Approval {approval}; do not retry");
                self.effects.lock().awaited = Some(approval);
                Err(io::Error::other(text))
            }
        }
    }

    /// Makes the call, once it is approved if it needs to be.
    pub(super) async fn dispatch_guarded(&self, call: &Call) -> io::Result<String> {
        let is_offered = self.definitions.iter().any(|tool| tool.name == call.name);
        if is_offered && self.asks(&call.name) {
            self.ask_and_dispatch(call).await
        } else {
            self.dispatch(call).await
        }
    }

    async fn ask_and_dispatch(&self, call: &Call) -> io::Result<String> {
        let built_in = || GuardedTool::BuiltIn(call.name.clone());
        let tool = self.mcp.as_guarded(&call.name).unwrap_or_else(built_in);
        let gateway = self.services.gateway;
        let arguments = Value::Object(arguments::parse(call)?);
        let request = AgentRequest::AskFirst(GuardedCall { tool, arguments });
        let approval = match gateway.ask(self.run, &request).await? {
            Standing::Granted { approval } => approval,
            standing => return self.follow(standing),
        };
        let result = self.dispatch(call).await;
        let is_error = result.is_err();
        // If this is lost, the record says that the outcome is unknown.
        let _: io::Result<Value> = gateway
            .ask(self.run, &AgentRequest::CarriedOut { approval, is_error })
            .await;
        result
    }

    /// Returns the result of the call for which an earlier run was suspended.
    pub(crate) async fn collect(
        &self,
        call: &Call,
        approval: String,
    ) -> Result<io::Result<String>, Failure> {
        let began = Instant::now();
        let standing = self
            .services
            .gateway
            .ask(self.run, &AgentRequest::Collect { approval })
            .await;
        let standing = standing.map_err(|error| Failure::transient("GatewayLost", error))?;
        self.watch.start_tool(call);
        let result = match standing {
            // The grant is used up even if the tool no longer asks, or the agent would be woken for it.
            Standing::Granted { .. } => self.ask_and_dispatch(call).await,
            standing => self.follow(standing),
        };
        self.show_result(call, &result, began);
        Ok(result)
    }
}
