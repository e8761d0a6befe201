//! `deliver` hands a file or a link over, as a result of the run's Issue.

use std::io;

use cadre_protocol::{
    Argument, Run, ToolDefinition, ToolName,
    files::{FILE_MEBIBYTES, check_size, safe_name},
};
use reqwest::{
    RequestBuilder,
    multipart::{Form, Part},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Registration, Tool, Toolbox};

#[derive(Deserialize)]
struct Arguments {
    path: Option<String>,
    url: Option<String>,
    title: Option<String>,
}

struct Deliver;

inventory::submit!(Registration::of::<Deliver>());

impl Tool for Deliver {
    const NAME: ToolName = ToolName::Deliver;

    type Arguments = Arguments;

    fn define(_: &Run) -> Option<ToolDefinition> {
        Some(ToolDefinition::new(
            "Hand a file or a link over as a result of your task. Others get only what you deliver.",
            [
                Argument::text("path").about(&format!("A file of up to {FILE_MEBIBYTES} MiB")),
                Argument::text("url").about("A link, instead of a file"),
                Argument::text("title").read_by_people(),
            ],
        ))
    }

    async fn call(toolbox: &Toolbox<'_>, arguments: Arguments) -> io::Result<String> {
        let title = given(arguments.title);
        match (given(arguments.path), given(arguments.url)) {
            (Some(path), None) => deliver_file(toolbox, path, title).await,
            (None, Some(url)) => deliver_link(toolbox, url, title).await,
            _ => Err(io::Error::other("give deliver either a path or a url")),
        }
    }
}

/// Models fill the arguments that they do not need with blanks.
fn given(text: Option<String>) -> Option<String> {
    let trimmed = text?.trim().to_owned();
    (!trimmed.is_empty()).then_some(trimmed)
}

fn issue_id(run: &Run) -> String {
    let issue = run.issue.as_deref().unwrap_or_default();
    format!("{}.{issue}", run.company)
}

fn post(toolbox: &Toolbox<'_>, route: &str) -> RequestBuilder {
    let gateway = toolbox.services.gateway;
    let request = gateway.http.post(format!("{}/api/{route}", gateway.url));
    request.bearer_auth(&toolbox.run.key)
}

/// If the company API refuses, its message is the error.
async fn send(request: RequestBuilder) -> io::Result<Value> {
    let lost = |_| io::Error::other("the gateway cannot be reached; try again");
    let response = request.send().await.map_err(lost)?;
    let is_accepted = response.status().is_success();
    let answer: Value = response.json().await.map_err(lost)?;
    if is_accepted {
        return Ok(answer);
    }
    let message = answer["error"].as_str();
    Err(io::Error::other(
        message.unwrap_or("the gateway refused; try again"),
    ))
}

async fn deliver_file(
    toolbox: &Toolbox<'_>,
    path: String,
    title: Option<String>,
) -> io::Result<String> {
    let name = safe_name(&path).map_err(io::Error::other)?;
    let bytes = toolbox.with_files(move |files| files.bytes(&path)).await?;
    check_size(bytes.len()).map_err(io::Error::other)?;
    let form = Form::new()
        .text("title", title.unwrap_or_default())
        .part("file", Part::bytes(bytes).file_name(name.clone()));
    let run = toolbox.run;
    let route = format!(
        "companies/{}/issues/{}/attachments",
        run.company,
        issue_id(run)
    );
    let stored = send(post(toolbox, &route).multipart(form)).await?;
    Ok(format!(
        "Delivered {name}, as version {}.",
        stored["version"]
    ))
}

async fn deliver_link(
    toolbox: &Toolbox<'_>,
    url: String,
    title: Option<String>,
) -> io::Result<String> {
    let title = title.ok_or_else(|| io::Error::other("give the link a title"))?;
    let product = json!({"type": "preview_url", "provider": "custom", "title": title, "url": url});
    let route = format!("issues/{}/work-products", issue_id(toolbox.run));
    send(post(toolbox, &route).json(&product)).await?;
    Ok(format!("Delivered the link {title}."))
}
