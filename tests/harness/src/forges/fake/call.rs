//! A request to a fake forge, and the forms of its answers.

use axum::{
    Json,
    body::{Bytes, to_bytes},
    extract::Request,
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
};
use reqwest::Url;
use serde_json::{Value, json};

const MAX_BODY: usize = 64 << 20;
const MAX_PAGE: usize = 100;

pub(super) struct Call {
    pub(super) method: Method,
    pub(super) url: Url,
    headers: HeaderMap,
    pub(super) body: Bytes,
}

impl Call {
    pub(super) async fn read(request: Request) -> Self {
        let (head, body) = request.into_parts();
        let host = head.headers["host"].to_str().unwrap();
        let url = Url::parse(&format!("http://{host}{}", head.uri)).unwrap();
        Self {
            method: head.method,
            url,
            headers: head.headers,
            // A caller may die in the middle of its request.
            body: to_bytes(body, MAX_BODY).await.unwrap_or_default(),
        }
    }

    /// Returns the parts of the path, which are still percent-encoded.
    pub(super) fn parts(&self) -> Vec<&str> {
        self.url.path().split('/').skip(1).collect()
    }

    pub(super) fn is_for_api(&self) -> bool {
        self.url.path().starts_with("/api/")
    }

    /// A header that is missing is empty.
    pub(super) fn header(&self, name: &str) -> &str {
        let value = self.headers.get(name);
        value.map_or("", |value| value.to_str().unwrap())
    }

    pub(super) fn query(&self, name: &str) -> Option<String> {
        let found = self.url.query_pairs().find(|(key, _)| key == name);
        found.map(|(_, value)| value.into())
    }

    /// Says whether the query leaves this filter out, or sets it to `value`.
    pub(super) fn lets_through(&self, filter: &str, value: &str) -> bool {
        self.query(filter).is_none_or(|wanted| wanted == value)
    }

    pub(super) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Returns a text field of the body, which is empty if it is missing.
    pub(super) fn text(&self, field: &str) -> String {
        self.json()[field].as_str().unwrap_or_default().into()
    }

    /// Returns the page that was asked for, and the number of the next one if there is one.
    pub(super) fn page(&self, items: &[Value], usual_size: usize) -> (Value, Option<usize>) {
        let number = |name: &str| self.query(name)?.parse::<usize>().ok();
        let size = number("per_page").unwrap_or(usual_size).clamp(1, MAX_PAGE);
        let page = number("page").unwrap_or(1).max(1);
        let shown = items.chunks(size).nth(page - 1).unwrap_or_default();
        let next = (page * size < items.len()).then_some(page + 1);
        (json!(shown), next)
    }

    /// Answers with a page, and a `Link` to the next.
    pub(super) fn answer_page(&self, page: Value, next: Option<usize>) -> Response {
        let mut response = reply(200, page);
        if let Some(next) = next {
            let others = self.url.query_pairs().filter(|(key, _)| key != "page");
            let mut url = self.url.clone();
            url.query_pairs_mut()
                .clear()
                .extend_pairs(others)
                .append_pair("page", &next.to_string());
            let link = format!("<{url}>; rel=\"next\"");
            response.headers_mut().insert("link", link.parse().unwrap());
        }
        response
    }
}

pub(super) fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

pub(super) fn refuse(status: u16, message: &str) -> Response {
    reply(status, json!({"message": message}))
}
