//! Reports the state of a company's chat accounts.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::HeaderMap,
};
use cadre_core::{
    Core,
    auth::Right,
    web::{ApiError, bearer},
};
use cadre_crds::{Channel, ChannelRuntime};
use cadre_services::pairings::chosen_channels;
use cadre_store::AccountState;
use futures::future::join_all;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use crate::listener::Health;

const PROBE_TIME: Duration = Duration::from_secs(20);

pub(crate) fn runtime(channel: &Channel, state: &AccountState) -> ChannelRuntime {
    let health = state
        .health
        .as_ref()
        .and_then(|json| serde_json::from_str::<Health>(json).ok());
    let mut runtime = health
        .filter(|health| health.uid == channel.uid())
        .unwrap_or_default()
        .runtime;
    runtime.send_failure = state.send_failure.clone();
    runtime.paired = Some(state.paired).filter(|paired| *paired > 0);
    runtime
}

async fn probe(core: &Core, channel: &Channel) -> Value {
    let (account, platform) = core.open_account(channel);
    let began = Instant::now();
    match timeout(PROBE_TIME, async { platform?.identify().await }).await {
        Ok(Ok(name)) => {
            json!({"ok": true, "name": name, "milliseconds": began.elapsed().as_millis() as u64})
        }
        Ok(Err(fault)) => json!({"ok": false, "error": account.explain(&fault)}),
        Err(_) => {
            json!({
                "ok": false,
                "error": format!("the platform did not answer in {} seconds", PROBE_TIME.as_secs()),
            })
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Options {
    channel: Option<String>,
    #[serde(default)]
    probe: bool,
}

pub(crate) async fn list(
    State(core): State<Arc<Core>>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    options: Result<Query<Options>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    core.user_with_right(bearer(&headers)?, &namespace, Right("list", "channels"))
        .await?;
    let options = options.map_err(ApiError::invalid)?.0;
    let tenant = core.cluster.tenant(&namespace).await?;
    let channels = chosen_channels(&core.cluster.view(&namespace), options.channel.as_deref())?;
    let mut probes = join_all(
        channels
            .iter()
            .filter(|_| options.probe)
            .map(|channel| probe(&core, channel)),
    )
    .await
    .into_iter();
    let names = Vec::from_iter(channels.iter().map(|channel| channel.name_any()));
    let states = core
        .store
        .account_states(&Vec::from_iter(names.iter().map(|name| (&tenant, &**name))))
        .await?;
    let mut data = Vec::new();
    for ((channel, name), state) in channels.iter().zip(&names).zip(states) {
        let runtime = runtime(channel, &state);
        let (backlog, failures) = tenant.backlog(name).await?;
        data.push(json!({
            "name": name,
            "type": channel.spec.type_,
            "accountId": channel.spec.account_id.as_deref().unwrap_or("default"),
            "connected": runtime.connected_as.is_some() && state.owner.is_some(),
            "connectedAs": runtime.connected_as,
            "error": runtime.error,
            "unreadable": runtime.unreadable,
            "owner": state.owner,
            "queues": backlog,
            "failures": failures,
            "lastRefusal": state.last_refusal.and_then(
                |json| serde_json::from_str::<Value>(&json).ok(),
            ),
            "probe": probes.next(),
        }));
    }
    Ok(Json(json!({"object": "list", "data": data})))
}
