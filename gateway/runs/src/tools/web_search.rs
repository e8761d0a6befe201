//! `web_search` searches the web through the configured service.

use std::time::Duration;

use axum::http::Method;
use cadre_core::{
    error::{ErrorKind, ServiceError, ServiceResult},
    web::read_body,
};
use cadre_crds::SearchProvider;
use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Registration, Tool, ToolContext};

#[derive(Deserialize)]
struct Query {
    query: String,
    count: Option<usize>,
}

struct WebSearch;

inventory::submit!(Registration::of::<WebSearch>());

impl Tool for WebSearch {
    const NAME: ToolName = ToolName::WebSearch;
    type Arguments = Query;

    fn define(_: &Run) -> ToolDefinition {
        ToolDefinition::new(
            "Search the web.",
            [
                Argument::text("query").required(),
                Argument::integer("count"),
            ],
        )
    }

    async fn call(context: &mut ToolContext, query: Query) -> ServiceResult<Value> {
        search(context, query).await
    }
}

async fn search(context: &ToolContext, Query { query, count }: Query) -> ServiceResult<Value> {
    let service = context
        .run
        .settings
        .tools
        .spec
        .web
        .clone()
        .and_then(|web| web.search)
        .ok_or_else(|| ServiceError::forbidden("no search service is set"))?;
    let key = service
        .secret_key_ref
        .map(|key| {
            context
                .caller
                .core
                .cluster
                .secret(&context.run.agent_id.namespace, &key.name, &key.key)
        })
        .transpose()
        .map_err(ServiceError::forbidden)?;
    let key = key.map(|key| String::from_utf8_lossy(&key.0).into_owned());
    let http = context
        .caller
        .core
        .egress
        .of(&context.run.agent_id.namespace)?;
    let query = format!("{query:.400}");
    let count = count.unwrap_or(5).clamp(1, 10);
    let url = |usual: &str, path: &str| {
        format!(
            "{}{path}",
            service
                .base_url
                .as_deref()
                .unwrap_or(usual)
                .trim_end_matches('/')
        )
    };
    let (request, results, snippet) = match service.provider {
        SearchProvider::Brave => {
            let request = http
                .request(
                    Method::GET,
                    url("https://api.search.brave.com", "/res/v1/web/search"),
                )
                .query(&[("q", query), ("count", count.to_string())]);
            (
                request.header("x-subscription-token", key.clone().unwrap_or_default()),
                "/web/results",
                "description",
            )
        }
        SearchProvider::Tavily => (
            http.request(Method::POST, url("https://api.tavily.com", "/search"))
                .json(&json!({"query": query, "max_results": count})),
            "/results",
            "content",
        ),
        _ => (
            http.request(Method::GET, url("", "/search"))
                .query(&[("q", query.as_str()), ("format", "json")]),
            "/results",
            "content",
        ),
    };
    let request = match key {
        Some(key) if service.provider != SearchProvider::Brave => request.bearer_auth(key),
        _ => request,
    };
    // The service's own words may quote the key.
    let failed = |what: String| {
        ServiceError::new(
            ErrorKind::Upstream,
            "SearchFailed",
            format!("the search service {what}; check tools.web.search"),
        )
    };
    let response = request
        .header("accept", "application/json")
        .timeout(Duration::from_secs(30))
        .send()
        .await
        .map_err(|_| failed("cannot be reached, or is at an address that is not allowed".into()))?;
    if !response.status().is_success() {
        return Err(failed(format!("answered {}", response.status())));
    }
    let body = read_body(axum::body::Body::from_stream(response.bytes_stream()), 4)
        .await
        .ok();
    let answer: Value = body
        .and_then(|body| serde_json::from_slice(&body).ok())
        .ok_or_else(|| failed("sent no JSON".into()))?;
    let describe = |result: &Value| {
        json!({
            "title": result["title"],
            "url": result["url"],
            "snippet": format!("{:.700}", result[snippet].as_str().unwrap_or_default()),
        })
    };
    Ok(answer
        .pointer(results)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .take(count)
        .map(describe)
        .collect())
}
