//! Publishes the keys that verify receipts. The route needs no token, so that whoever is handed a
//! receipt can check it.

use std::sync::Arc;

use axum::{Json, extract::State};
use cadre_core::{Core, web::ApiError};
use cadre_services::receipts::public_keys;
use serde_json::{Value, json};

pub(crate) async fn keys(State(core): State<Arc<Core>>) -> Result<Json<Value>, ApiError> {
    let keys = public_keys(&core).await?;
    Ok(Json(json!(keys)))
}
