//! `process` manages the commands that `exec` has left in the background.

use std::{io, time::Duration};

use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use serde::Deserialize;
use tokio::{io::AsyncWriteExt, time::timeout};

use super::{
    Registration, Tool, Toolbox,
    jobs::{Job, JobKey, Processes, Starter},
};

/// `poll`, `kill` and `write` wait this long for the command.
const WAIT: Duration = Duration::from_secs(2);

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Poll,
    Log,
    Write,
    Kill,
    #[serde(alias = "clear")]
    Remove,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    action: Action,
    session_id: Option<String>,
    data: Option<String>,
}

struct Process;

inventory::submit!(Registration::of::<Process>());

impl Tool for Process {
    const NAME: ToolName = ToolName::Process;
    const LIMITS_ITS_OUTPUT: bool = true;

    type Arguments = Arguments;

    fn define(_: &Run) -> Option<ToolDefinition> {
        let actions = ["list", "poll", "log", "write", "kill", "remove"];
        Some(ToolDefinition::new(
            "Manage background commands. poll gives new output.",
            [
                Argument::one_of("action", &actions).required(),
                Argument::text("sessionId"),
                Argument::text("data").about("For its input"),
            ],
        ))
    }

    async fn call(toolbox: &Toolbox<'_>, arguments: Arguments) -> io::Result<String> {
        let processes = toolbox.services.processes;
        let key = JobKey {
            starter: Starter::of(toolbox.run),
            id: arguments.session_id.unwrap_or_default(),
        };
        match arguments.action {
            Action::List => {
                let list = processes.list(&key.starter);
                return Ok(if list.is_empty() {
                    "[none]".into()
                } else {
                    list
                });
            }
            Action::Log => {
                return processes
                    .with(&key, |job| format!("{}[{}]", job.all_output(), job.state()));
            }
            Action::Write => {
                write_input(processes, &key, &arguments.data.unwrap_or_default()).await?
            }
            Action::Kill | Action::Remove => processes.with(&key, Job::kill)?,
            Action::Poll => (),
        }
        let _ = timeout(WAIT, processes.with(&key, |job| job.wait())?).await;
        let report = processes.with(&key, |job| {
            format!("{}[{}]", job.take_new_output(), job.state())
        })?;
        if arguments.action == Action::Remove {
            processes.remove(&key);
        }
        Ok(report)
    }
}

async fn write_input(processes: &Processes, key: &JobKey, data: &str) -> io::Result<()> {
    let Some(mut input) = processes.with(key, |job| job.input.take())? else {
        return Err(io::Error::other("its input is closed"));
    };
    let written = timeout(WAIT, input.write_all(data.as_bytes())).await;
    processes.with(key, |job| job.input = Some(input))?;
    written.map_err(|_| io::Error::other("it does not read its input"))?
}
