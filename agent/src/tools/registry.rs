//! Lists the tools that have code in the pod. Each one registers itself from its own file.

use std::io;

use cadre_protocol::{Run, ToolDefinition, ToolName};
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;

use super::{Toolbox, arguments};
use crate::{text::shorten, transcript::Call};

/// Each built-in tool whose place in the catalog is `Pod` or `Both` implements this.
pub(super) trait Tool: 'static {
    const NAME: ToolName;

    /// A tool that keeps its output within [`Toolbox::limit`] by itself sets this. The output of
    /// any other is shortened to that limit.
    const LIMITS_ITS_OUTPUT: bool = false;

    type Arguments: DeserializeOwned + Send;

    /// Describes the tool with only the arguments that can work in this run. Returns None if the
    /// definition is the gateway's to give, and the gateway gave none.
    fn define(run: &Run) -> Option<ToolDefinition>;

    fn call(
        toolbox: &Toolbox<'_>,
        arguments: Self::Arguments,
    ) -> impl Future<Output = io::Result<String>> + Send;
}

type Handler = for<'a> fn(&'a Toolbox<'a>, &'a Call) -> BoxFuture<'a, io::Result<String>>;

/// This is a [`Tool`] with its types erased.
pub(super) struct Registration {
    name: ToolName,
    pub(super) define: fn(&Run) -> Option<ToolDefinition>,
    pub(super) call: Handler,
}

inventory::collect!(Registration);

impl Registration {
    pub(super) const fn of<T: Tool>() -> Self {
        Self {
            name: T::NAME,
            define: T::define,
            call: handle::<T>,
        }
    }

    pub(super) fn find(name: &str) -> Option<&'static Self> {
        inventory::iter::<Self>().find(|tool| tool.name.as_str() == name)
    }
}

fn handle<'a, T: Tool>(
    toolbox: &'a Toolbox<'a>,
    call: &'a Call,
) -> BoxFuture<'a, io::Result<String>> {
    Box::pin(async move {
        let output = T::call(toolbox, arguments::parse(call)?).await?;
        if T::LIMITS_ITS_OUTPUT {
            Ok(output)
        } else {
            Ok(shorten(&output, toolbox.limit()))
        }
    })
}

#[test]
fn each_tool_that_the_catalog_places_in_the_pod_is_registered_once() {
    use cadre_protocol::Place;

    for &name in ToolName::ALL {
        let expected = match name.place() {
            Place::Pod | Place::Both => 1,
            Place::Gateway => 0,
        };
        let registered = inventory::iter::<Registration>().filter(|tool| tool.name == name);
        assert_eq!(registered.count(), expected, "{name}");
    }
}
