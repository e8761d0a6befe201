//! Reads the host's price table, from its ConfigMap.

use std::pin::pin;

use cadre_rules::prices::{CONFIG_MAP, DATE_KEY, PriceTable, Prices, TABLE_KEY};
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    runtime::{WatchStreamExt, watcher::watch_object},
};
use tokio::sync::watch;

/// Watches the table. The value is `None` until the first answer is in. `on_change` is called after
/// each new value.
pub(crate) fn follow(
    client: &Client,
    home: &str,
    on_change: impl Fn() + Send + 'static,
) -> watch::Receiver<Option<Prices>> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), home);
    let (sender, receiver) = watch::channel(None);
    tokio::spawn(async move {
        let mut versions = pin!(watch_object(api, CONFIG_MAP).default_backoff());
        while let Some(version) = versions.next().await {
            match version {
                Ok(config_map) => {
                    sender.send_replace(Some(config_map.map(read).unwrap_or_default()));
                    on_change();
                }
                Err(error) => tracing::warn!(%error, "cannot watch the price table; trying again"),
            }
        }
    });
    receiver
}

fn read(config_map: ConfigMap) -> Prices {
    let data = config_map.data.unwrap_or_default();
    let value = |key: &str| data.get(key).map_or("", String::as_str);
    Prices::with_hosts(PriceTable::read(value(TABLE_KEY), value(DATE_KEY)))
}
