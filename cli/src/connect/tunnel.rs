//! Reaching a cluster's gateway through its API server, as `kubectl port-forward` does.

use anyhow::{Context, Result};
use cadre_crds::CadreGateway;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::{Api, Client, ResourceExt, api::ListParams};
use reqwest::Url;
use tokio::net::TcpListener;

const PORT: u16 = 8080;

/// Returns the namespace in which Cadre is installed. Only the controller writes that status, so a
/// tenant's Service of the same name gets no token.
pub(super) async fn home(client: &Client) -> kube::Result<String> {
    let gateway = match Api::<CadreGateway>::all(client.clone())
        .get_opt("default")
        .await
    {
        Err(kube::Error::Api(status)) if status.is_forbidden() => None,
        found => found?,
    };
    Ok(gateway
        .and_then(|gateway| gateway.status?.namespace)
        .unwrap_or("cadre-system".into()))
}

/// Returns a loopback address that leads to the gateway for as long as this process runs.
pub(super) async fn open(client: Client) -> Result<Url> {
    let connect = async {
        let home = home(&client).await?;
        let service = Api::<Service>::namespaced(client.clone(), &home)
            .get("cadre-gateway")
            .await?;
        let labels = service
            .spec
            .and_then(|spec| spec.selector)
            .context("its Service selects no pod")?;
        let pods = Api::<Pod>::namespaced(client, &home);
        let is_ready = |pod: &Pod| {
            let mut conditions = pod
                .status
                .iter()
                .flat_map(|status| status.conditions.iter().flatten());
            pod.metadata.deletion_timestamp.is_none()
                && conditions.any(|it| it.type_ == "Ready" && it.status == "True")
        };
        let listed = pods
            .list(&ListParams::default().labels_from(&labels.into_iter().collect()))
            .await?;
        let pod = listed
            .into_iter()
            .find(is_ready)
            .context("none of its pods is ready")?
            .name_any();
        // This reports a refusal now, and not later as a broken connection.
        pods.portforward(&pod, &[PORT]).await?.abort();
        anyhow::Ok((pods, pod))
    };
    let advice = "cannot port-forward to the cluster's gateway; pass its address with \
                  --gateway or CADRE_GATEWAY";
    let (pods, pod) = connect.await.context(advice)?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?).parse()?;
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let pods = pods.clone();
            let pod = pod.clone();
            tokio::spawn(async move {
                let mut forwarder = pods.portforward(&pod, &[PORT]).await.ok()?;
                tokio::io::copy_bidirectional(&mut socket, &mut forwarder.take_stream(PORT)?)
                    .await
                    .ok()
            });
        }
    });
    Ok(url)
}
