//! One declaration of a route gives its checks, its parsing and its part of the OpenAPI document.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, Query, Request, State, rejection::PathRejection},
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
    routing::{MethodFilter, get, on},
};
use cadre_core::{
    Core,
    auth::Right,
    error::{ServiceError, ServiceResult},
    web::{ApiError, read_body},
};
use cadre_protocol::ToolName;
use cadre_services::{
    caller::Caller,
    fields::typed,
    files::attachments::{Content, Upload},
    permissions::Permission,
};
use futures::{FutureExt, future::BoxFuture};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::sign_in::{PathIds, sign_in};
use crate::{HttpState, transfer};

type Handler = Arc<
    dyn Fn(Caller, PathIds, Request) -> BoxFuture<'static, Result<Response, Refusal>> + Send + Sync,
>;

/// This describes the body of a request or an answer.
struct Payload {
    media_type: &'static str,
    schema: Value,
}

impl Payload {
    fn json(schema: impl Into<Value>) -> Self {
        Self {
            media_type: "application/json",
            schema: schema.into(),
        }
    }

    fn content(&self) -> Value {
        json!({self.media_type: {"schema": self.schema}})
    }
}

pub(super) struct Table {
    router: Router<HttpState>,
    paths: Value,
    inputs: SchemaGenerator,
    outputs: SchemaGenerator,
}

/// A route that takes no input has this as its input.
#[derive(serde::Deserialize, JsonSchema)]
pub(super) struct Nothing {}

/// This is sent as an error in Paperclip's shape.
struct Refusal(ApiError, Option<Box<Value>>);

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Self(error, None)
    }
}

impl From<ServiceError> for Refusal {
    fn from(mut error: ServiceError) -> Self {
        let details = error.details.take();
        Self(error.into(), details)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(error, details) = self;
        (
            error.status,
            Json(json!({"error": error.message, "details": details})),
        )
            .into_response()
    }
}

fn bad_request(why: impl ToString) -> ServiceError {
    ServiceError::invalid(format!("{:.300}", why.to_string()))
}

/// An empty body is an empty object.
async fn parse<T: DeserializeOwned>(body: Body) -> Result<T, Refusal> {
    let bytes = read_body(body, 1).await?;
    let bytes = bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&bytes)
        .trim_ascii();
    let text = if bytes.is_empty() { b"{}" } else { bytes };
    let value = serde_json::from_slice(text).map_err(bad_request)?;
    Ok(typed(&value)?)
}

impl Table {
    pub(super) fn new() -> Self {
        let settings = || {
            SchemaSettings::draft2020_12()
                .with(|settings| settings.definitions_path = "/components/schemas".into())
        };
        Self {
            router: Router::new(),
            paths: json!({}),
            inputs: settings()
                .with(|settings| settings.inline_subschemas = true)
                .into_generator(),
            outputs: settings().for_serialize().into_generator(),
        }
    }

    /// `route` is a method, a path, and a status unless that is 200. A GET's input is its query.
    pub(super) fn add<I, O, F>(
        &mut self,
        route: &'static str,
        permission: Permission,
        summary: &str,
        handler: impl Fn(Caller, PathIds, I) -> F + Copy + Send + Sync + 'static,
    ) where
        I: DeserializeOwned + JsonSchema + Send + 'static,
        O: Serialize + JsonSchema,
        F: Future<Output = ServiceResult<O>> + Send + 'static,
    {
        let call = move |caller, path, request: Request| async move {
            let input = if route.starts_with("GET") {
                Query::try_from_uri(request.uri()).map_err(bad_request)?.0
            } else {
                parse(request.into_body()).await?
            };
            let output = json!(handler(caller, path, input).await?);
            Ok(Json(output).into_response())
        };
        let input = Payload::json(self.inputs.subschema_for::<I>());
        let output = Payload::json(self.outputs.subschema_for::<O>());
        let handler = Arc::new(move |caller, path, request| call(caller, path, request).boxed());
        self.mount(route, permission, summary, (input, output), handler);
    }

    /// Adds a route whose input is a file in a form.
    pub(super) fn add_upload<O, F>(
        &mut self,
        route: &'static str,
        permission: Permission,
        summary: &str,
        handler: impl Fn(Caller, PathIds, Upload) -> F + Copy + Send + Sync + 'static,
    ) where
        O: Serialize + JsonSchema,
        F: Future<Output = ServiceResult<O>> + Send + 'static,
    {
        let call = move |caller, path, request: Request| async move {
            let (head, body) = request.into_parts();
            let upload = transfer::read_upload(&head.headers, body).await?;
            let output = json!(handler(caller, path, upload).await?);
            Ok(Json(output).into_response())
        };
        let input = Payload {
            media_type: "multipart/form-data",
            schema: json!({
                "type": "object",
                "required": ["file"],
                "properties": {
                    "file": {"type": "string", "format": "binary"},
                    "title": {"type": "string", "description": "The title of an agent's file."},
                },
            }),
        };
        let output = Payload::json(self.outputs.subschema_for::<O>());
        let handler = Arc::new(move |caller, path, request| call(caller, path, request).boxed());
        self.mount(route, permission, summary, (input, output), handler);
    }

    /// Adds a route whose answer is a file.
    pub(super) fn add_download<F>(
        &mut self,
        route: &'static str,
        permission: Permission,
        summary: &str,
        handler: impl Fn(Caller, PathIds) -> F + Copy + Send + Sync + 'static,
    ) where
        F: Future<Output = ServiceResult<Content>> + Send + 'static,
    {
        let call =
            move |caller, path| async move { Ok(transfer::serve(handler(caller, path).await?)) };
        let input = Payload::json(json!({}));
        let output = Payload {
            media_type: "*/*",
            schema: json!({"type": "string", "format": "binary"}),
        };
        let handler = Arc::new(move |caller, path, _| call(caller, path).boxed());
        self.mount(route, permission, summary, (input, output), handler);
    }

    fn mount(
        &mut self,
        route: &str,
        permission: Permission,
        summary: &str,
        (input, output): (Payload, Payload),
        handler: Handler,
    ) {
        let mut words = route.split(' ');
        let method = words
            .next()
            .and_then(|word| word.parse().ok())
            .unwrap_or(Method::GET);
        let path = format!("/api/{}", words.next().unwrap_or_default());
        let status = words
            .next()
            .and_then(|code| code.parse().ok())
            .unwrap_or(StatusCode::OK);

        let in_path = path.split('{').filter_map(|part| part.split_once('}'));
        let mut parameters = Vec::from_iter(in_path.map(|(name, _)| {
            json!({
                "name": name,
                "in": "path",
                "required": true,
                "schema": {"type": "string"},
            })
        }));
        let needs =
            |Right(verb, resource)| format!("A person needs the right to {verb} {resource}.");
        let takes = |tools: &[ToolName]| {
            if tools.is_empty() {
                return String::new();
            }
            let names = Vec::from_iter(tools.iter().map(|tool| tool.as_str()));
            format!(" A run needs the tool {}.", names.join(" or "))
        };
        let description = match permission {
            Permission::Anyone(right, tools) => needs(right) + &takes(tools),
            Permission::People(right) => format!("For people only. {}", needs(right)),
            Permission::Agents(tools) => format!("For agents only.{}", takes(tools)),
        };
        let refusal = json!({
            "description": "Refused",
            "content": Payload::json(json!({"$ref": "#/components/schemas/Refusal"})).content(),
        });
        let mut operation = json!({
            "summary": summary,
            "description": description,
            "operationId": format!("{method} {path}"),
            "responses": {
                status.as_str(): {"description": "Done", "content": output.content()},
                "default": refusal,
            },
        });
        match input.schema["properties"].as_object() {
            Some(fields) if method == Method::GET => parameters.extend(
                fields
                    .iter()
                    .map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema})),
            ),
            Some(_) => operation["requestBody"] = json!({"content": input.content()}),
            None => (),
        }
        operation["parameters"] = parameters.into();
        self.paths[&path][method.as_str().to_lowercase()] = operation;

        type Parts = Result<Path<HashMap<String, String>>, PathRejection>;
        let serve = async move |State(core): State<Arc<Core>>, parts: Parts, request: Request| {
            let path = PathIds::of(&parts.map_err(ApiError::invalid)?.0);
            let caller = sign_in(core, request.headers(), &path, permission).await?;
            Ok::<_, Refusal>((status, handler(caller, path, request).await?))
        };
        let filter = MethodFilter::try_from(method).unwrap_or(MethodFilter::GET);
        self.router = std::mem::take(&mut self.router).route(&path, on(filter, serve));
    }

    pub(super) fn finish(mut self) -> Router<HttpState> {
        let mut schemas = self.outputs.take_definitions(true);
        let refusal = json!({
            "type": "object",
            "required": ["error"],
            "properties": {"error": {"type": "string"}, "details": {}},
        });
        schemas.insert("Refusal".into(), refusal);
        let bearer = json!({
            "type": "http",
            "scheme": "bearer",
            "description": "A person's Kubernetes token, or a run's PAPERCLIP_API_KEY.",
        });
        let about = "Paperclip's routes. A company's id is its namespace, and any other id is \
            NAMESPACE.NAME.";
        let document = json!({
            "openapi": "3.1.0",
            "info": {"title": "Cadre", "version": env!("CARGO_PKG_VERSION"), "description": about},
            "paths": self.paths,
            "security": [{"bearer": []}],
            "components": {"schemas": schemas, "securitySchemes": {"bearer": bearer}},
        });
        let document = axum::body::Bytes::from(document.to_string());
        self.router.route(
            "/api/openapi.json",
            get(async move || ([("content-type", "application/json")], document)),
        )
    }
}
