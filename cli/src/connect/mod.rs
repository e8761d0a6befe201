//! Finding the cluster and its gateway.

pub(crate) mod stand_in;
mod token;
mod tunnel;

use std::{fmt::Debug, net::IpAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use cadre_rules::workload::GATEWAY_EXTENSION;
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Config, Resource,
    config::{KubeConfigOptions, Kubeconfig},
};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Returns the folder in which `cadre up` keeps its state by default.
pub(crate) fn default_dir() -> Option<PathBuf> {
    Some(dirs::data_dir()?.join("cadre"))
}

fn is_loopback(host: Option<&str>) -> bool {
    let Some(host) = host else {
        return false;
    };
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

/// As in kubectl, a proxy is never used for loopback.
fn bypass_proxy_on_loopback(mut config: Config) -> Config {
    if is_loopback(config.cluster_url.host()) {
        config.proxy_url = None;
    }
    config
}

pub(crate) fn client(config: Config) -> Result<Client> {
    Ok(bypass_proxy_on_loopback(config).try_into()?)
}

/// Returns a component's configuration, which comes from `KUBECONFIG` or else from its pod.
pub(crate) async fn own_config() -> Result<Config> {
    Ok(bypass_proxy_on_loopback(Config::infer().await?))
}

#[derive(clap::Args)]
pub(crate) struct Cluster {
    /// The company [default: the context's namespace]
    #[arg(short, long)]
    pub(crate) namespace: Option<String>,
    /// [default: KUBECONFIG, else ~/.kube/config, else that of `cadre up`]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use.
    #[arg(long)]
    context: Option<String>,
}

impl Cluster {
    fn kubeconfig(&self) -> Result<Kubeconfig> {
        let has_own = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty())
            || dirs::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        let local = default_dir()
            .map(|dir| dir.join("kubeconfig"))
            .filter(|path| !has_own && path.exists());
        let read = match self.kubeconfig.clone().or(local) {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        // The parser's error is dropped, because it may quote a token.
        read.ok().context(
            "cannot read a kubeconfig; run `cadre up` and follow what it prints, or set KUBECONFIG",
        )
    }

    /// Returns the configuration, with the chosen namespace as its default.
    pub(crate) async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let mut config = Config::from_custom_kubeconfig(self.kubeconfig()?, &options).await?;
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        Ok(config)
    }

    pub(crate) async fn client(&self) -> Result<Client> {
        client(self.config().await?)
    }

    fn gateway_url(&self) -> Option<Url> {
        self.extension()?["url"].as_str()?.parse().ok()
    }

    /// Returns the state folder of the `cadre up` that runs this cluster, if one does.
    #[cfg(feature = "up")]
    pub(crate) fn state_dir(&self) -> Option<PathBuf> {
        self.extension()?["dir"].as_str().map(PathBuf::from)
    }

    /// Returns what `cadre up` says about itself in its kubeconfig.
    fn extension(&self) -> Option<Value> {
        let kubeconfig = self.kubeconfig().ok()?;
        let name = self
            .context
            .as_ref()
            .or(kubeconfig.current_context.as_ref())?;
        let context = kubeconfig
            .contexts
            .iter()
            .find(|context| context.name == *name)?
            .context
            .as_ref()?;
        let cluster = kubeconfig
            .clusters
            .iter()
            .find(|cluster| cluster.name == context.cluster)?
            .cluster
            .as_ref()?;
        let extension = cluster
            .extensions
            .iter()
            .flatten()
            .find(|extension| extension.name == GATEWAY_EXTENSION)?;
        Some(extension.extension.clone())
    }
}

#[derive(clap::Args)]
#[command(after_help = "CADRE_TOKEN, if set, is sent instead of the kubeconfig's token.")]
pub(crate) struct Target {
    /// The gateway's URL [default: that of `cadre up`, else a port-forward to the cluster's]
    #[arg(long, env = "CADRE_GATEWAY", value_name = "URL")]
    gateway: Option<Url>,
    #[command(flatten)]
    pub(crate) cluster: Cluster,
}

/// A client for one company's routes on a gateway.
pub(crate) struct Company {
    http: reqwest::Client,
    pub(crate) gateway: Url,
    /// This is true if `gateway` is a port-forward that this process runs.
    pub(crate) is_tunnelled: bool,
    pub(crate) namespace: String,
    token: String,
}

impl Target {
    pub(crate) async fn company(&self) -> Result<Company> {
        let given = std::env::var("CADRE_TOKEN")
            .ok()
            .filter(|token| !token.trim().is_empty());
        let config = match self.cluster.config().await {
            Err(error) if given.is_none() || self.gateway.is_none() => return Err(error),
            config => config.ok(),
        };
        let known = self.gateway.clone().or_else(|| self.cluster.gateway_url());
        let gateway = match (known.clone(), &config) {
            (Some(url), _) => url,
            (None, config) => {
                tunnel::open(client(config.clone().context("pass --gateway URL")?)?).await?
            }
        };
        let token = match given {
            Some(token) => token,
            None => token::of(config.as_ref().context("set CADRE_TOKEN")?).await?,
        };
        let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        if is_loopback(gateway.host_str()) {
            http = http.no_proxy();
        }
        let http = http.build()?;
        let namespace = self
            .cluster
            .namespace
            .clone()
            .or(config.map(|config| config.default_namespace));
        Ok(Company {
            http,
            gateway,
            is_tunnelled: known.is_none(),
            namespace: namespace.unwrap_or_else(|| "default".into()),
            token: token.trim().into(),
        })
    }
}

impl Company {
    pub(crate) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.request_at(
            method,
            &[&["companies", &self.namespace, "v1"], path].concat(),
        )
    }

    pub(crate) fn request_at(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.gateway.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        self.http.request(method, url).bearer_auth(&self.token)
    }

    /// Returns an object's id in the company API, given its name, `kind/name` or that id.
    pub(crate) fn id(&self, name: &str) -> String {
        let prefix = format!("{}.", self.namespace);
        let name = name.rsplit('/').next().unwrap_or(name);
        format!("{prefix}{}", name.strip_prefix(&prefix).unwrap_or(name))
    }

    /// Calls the company API. A GET's `fields` are its query.
    pub(crate) async fn api(&self, method: Method, path: &[&str], fields: Value) -> Result<Value> {
        let request = self.request_at(method.clone(), &[&["api"], path].concat());
        let request = if method == Method::GET {
            request.query(&fields)
        } else {
            request.json(&fields)
        };
        self.json(request).await
    }

    /// Sends a request to the gateway, and reads its answer.
    pub(crate) async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let response = request.send().await.with_context(|| self.unreachable())?;
        Ok(check_status(response).await?.json().await?)
    }

    pub(crate) fn unreachable(&self) -> String {
        format!(
            "cannot reach the gateway at {}; is `cadre up` running?",
            self.gateway
        )
    }
}

/// Lists the objects of one kind in the client's namespace.
pub(crate) async fn all<K>(client: &Client) -> kube::Result<Vec<Arc<K>>>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned,
{
    let api = Api::<K>::default_namespaced(client.clone());
    let objects = api.list(&Default::default()).await?;
    Ok(objects.into_iter().map(Arc::new).collect())
}

/// Gets the named object from the client's namespace.
pub(crate) async fn fetch<K>(client: &Client, name: &str) -> Result<(Api<K>, K)>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned,
{
    let api = Api::<K>::default_namespaced(client.clone());
    let kind = K::kind(&());
    let namespace = client.default_namespace();
    // As kubectl prints it, a name has its kind in front.
    let name = name.rsplit('/').next().unwrap_or(name);
    let found = if is_name(name) {
        api.get_opt(name).await?
    } else {
        None
    };
    let missing = || {
        format!(
            "namespace {namespace} has no {kind} {name}; `kubectl get {}` lists them",
            K::plural(&())
        )
    };
    Ok((api, found.with_context(missing)?))
}

/// Returns whether `name` could name an object, and so is safe in a path.
pub(crate) fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
}

/// Turns a failed response into an error that has the gateway's own message.
pub(crate) async fn check_status(response: Response) -> Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let error = response.json::<Value>().await.unwrap_or_default()["error"].take();
    match error.get("message").unwrap_or(&error).as_str() {
        Some(message) => bail!("{message}"),
        None => bail!("the gateway answered {status}; check that the URL is Cadre's"),
    }
}
