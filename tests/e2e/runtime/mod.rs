//! The built-in agent: its workspace, context, memory, skills, tools and queue.

mod context;
mod memory;
mod queue;
mod reading;
pub(crate) mod sandbox;
mod services;
mod sessions;
mod wording;
mod workspace;

use std::ops::Deref;

use cadre_harness::{Act, Answer, Company, Model, Site};
use serde_json::{Value, json};

const API: &str = "anthropic-messages";

/// Opens the company to strangers, who have the token `t`.
pub(crate) async fn admit_strangers(company: &Company<'_, impl Deref<Target = Site>>) {
    company.secret("web", json!({"token": "t"})).await;
    company
        .put(&[(
            "Channel",
            "web",
            json!({"type": "api", "secretRef": {"name": "web"}}),
        )])
        .await;
    company
        .await_condition("channels/web", "Ready", "True Reconciled")
        .await;
}

/// Gives strangers all of the agent's tools.
pub(crate) async fn grant_strangers_all(company: &Company<'_, impl Deref<Target = Site>>) {
    company
        .patch("agents/main", json!({"tools": {"strangers": ["*"]}}))
        .await;
}

/// Has the model call one tool for a stranger, and returns its result.
pub(crate) async fn stranger_calls(
    company: &Company<'_, impl Deref<Target = Site>>,
    model: &Model,
    tool: &'static str,
    arguments: Value,
) -> String {
    model.will([Act::Call("", vec![(tool, arguments)]), Act::Say("Done.")]);
    Answer::of(company.post_as("t", &Company::body("main", "/new go")))
        .await
        .text();
    model.last().messages.pop().unwrap()
}

/// Serves these routes on loopback, and returns their URL.
pub(crate) async fn serve(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

fn leak(text: String) -> &'static str {
    text.leak()
}
