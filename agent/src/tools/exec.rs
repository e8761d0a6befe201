//! `exec`: a shell command, bounded in time and output.

use std::{collections::BTreeMap, io, process::Stdio, time::Duration};

use serde::Deserialize;
use tokio::time::timeout;

use super::{Toolbox, process::Job};
use crate::{adapter::Envelope, environment::ToolEnvironment};

const SECONDS: u64 = 120;
const MOST_SECONDS: u64 = 1800;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Exec {
    command: String,
    workdir: Option<String>,
    env: Option<BTreeMap<String, String>>,
    #[serde(alias = "timeout")]
    timeout_seconds: Option<u64>,
    background: Option<bool>,
    yield_ms: Option<u64>,
    elevated: Option<bool>,
}

pub(super) async fn run(toolbox: &Toolbox<'_>, exec: Exec) -> io::Result<String> {
    let Toolbox { agent, run, .. } = *toolbox;
    let environment = match &run.setup.sandbox {
        Some(sandbox) if exec.elevated == Some(true) && !sandbox.may_elevate => {
            return Err(io::Error::other(
                "this sender is not in tools.elevated.allowFrom, so commands stay in the sandbox",
            ));
        }
        Some(sandbox) if exec.elevated.unwrap_or(sandbox.elevated) => {
            &ToolEnvironment::of(agent, run, true)?
        }
        _ => &toolbox.environment,
    };
    // Without `process` it could never be looked at again.
    let patience = if exec.background == Some(true) {
        Some(0)
    } else {
        exec.yield_ms.filter(|millis| *millis > 0)
    };
    let patience = patience
        .filter(|_| run.tools.iter().any(|tool| tool == "process"))
        .map(Duration::from_millis);
    patience.map_or(Ok(()), |_| agent.processes.check_room())?;

    let (reader, writer) = io::pipe()?;
    let mut command = environment.program(agent, "/bin/sh", ["-c", &exec.command]);
    command
        .current_dir(environment.root.join(exec.workdir.unwrap_or_default()))
        .envs(&toolbox.variables)
        .envs(exec.env.unwrap_or_default());
    if run.input.wake.is_some() {
        command.envs(Envelope::of(agent, run, environment).variables);
    }
    command
        .stdin(patience.map_or_else(Stdio::null, |_| Stdio::piped()))
        .stdout(writer.try_clone()?)
        .stderr(writer);
    let seconds = exec
        .timeout_seconds
        .filter(|seconds| *seconds > 0)
        .unwrap_or(patience.map_or(SECONDS, |_| MOST_SECONDS))
        .min(MOST_SECONDS);
    let mut job = Job::start(
        environment
            .spawn(environment.network.into(), command)
            .await?,
        reader,
        seconds,
        toolbox.limit(),
    )?;
    match timeout(
        patience.unwrap_or(Duration::MAX),
        job.watched(&toolbox.watch),
    )
    .await
    {
        Ok(Ok(())) => Ok(Some(job.news())
            .filter(|output| !output.trim().is_empty())
            .unwrap_or("[The command succeeded, and printed nothing.]".into())),
        Ok(Err(why)) => Err(io::Error::other(format!("{why}\n{}", job.news()))),
        Err(_) => {
            let output = job.news();
            Ok(format!(
                "{output}[It goes on in the background, with the sessionId {}.]",
                agent
                    .processes
                    .keep(super::process::Starter::of(run), &exec.command, job)
            ))
        }
    }
}
