//! A company is a namespace that belongs to one test.

mod chat;

use std::{ops::Deref, path::PathBuf};

use kube::config::{KubeConfigOptions, Kubeconfig};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

pub use self::chat::{Answer, Stream};
use super::{Instance, KEY, Model, PATIENCE, Site, cadre, run, until};

pub fn http() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(PATIENCE)
        .build()
        .unwrap()
}

pub struct Company<'a, S = Instance> {
    pub up: &'a S,
    pub name: String,
    client: kube::Client,
}

struct Condition {
    /// This is the status and the reason, as in `True Resolved`.
    state: String,
    message: String,
}

impl Company<'static> {
    pub async fn new() -> Self {
        Self::on(Instance::shared()).await
    }

    /// Creates a company with an agent `main`, on a fake model that speaks `api`.
    pub async fn staffed(api: &str, main: Value) -> (Self, Model) {
        let company = Self::new().await;
        let model = company.staff(api, main).await;
        (company, model)
    }
}

impl<'a, S: Deref<Target = Site>> Company<'a, S> {
    /// Creates a company. Its namespace refuses pods that do not meet restricted Pod Security.
    pub async fn on(up: &'a S) -> Self {
        let company = Self::existing(up, &format!("t{:08x}", rand::random::<u32>())).await;
        company.create_namespace().await;
        company
    }

    pub async fn create_namespace(&self) {
        let metadata = json!({
            "name": self.name,
            "labels": {"pod-security.kubernetes.io/enforce": "restricted"},
        });
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        self.apply_one(namespace).await;
    }

    pub async fn existing(up: &'a S, name: &str) -> Self {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let kubeconfig = Kubeconfig::read_from(up.dir.join("kubeconfig")).unwrap();
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                .await
                .unwrap();
        config.proxy_url = None;
        Self {
            up,
            name: name.into(),
            client: config.try_into().unwrap(),
        }
    }

    /// Adds the Provider `fake`, and its key.
    pub async fn provide(&self, api: &str) -> Model {
        let model = Model::start_on(self.up.host).await;
        let credentials = json!([{"secretKeyRef": {"name": "key", "key": "apiKey"}}]);
        let provider = json!({"api": api, "baseUrl": model.url, "credentials": credentials});
        self.secret("key", json!({"apiKey": KEY})).await;
        self.put(&[("Provider", "fake", provider)]).await;
        model
    }

    pub async fn staff(&self, api: &str, main: Value) -> Model {
        let model = self.provide(api).await;
        let company = json!({
            "agentDefaults": {"model": "fake/small"},
            "session": {"reset": {"mode": "none"}},
        });
        self.put(&[("Company", "default", company), ("Agent", "main", main)])
            .await;
        self.await_condition("agents/main", "ModelReady", "True Resolved")
            .await;
        model
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> Result<String, String> {
        self.up
            .kubectl(&[&["-n", &self.name], arguments].concat(), "")
            .await
    }

    pub async fn try_apply(&self, manifests: &str) -> Result<String, String> {
        self.up
            .kubectl(&["-n", &self.name, "apply", "-f", "-"], manifests)
            .await
    }

    pub async fn apply(&self, manifests: &str) {
        self.try_apply(manifests).await.unwrap();
    }

    /// Creates a new object as `kubectl apply` would, since starting kubectl takes a sixth of the
    /// suite's time. One that exists is left to kubectl.
    async fn apply_one(&self, manifest: Value) {
        let mut noted = manifest.clone();
        noted["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
            json!(manifest.to_string());
        let plural = match manifest["kind"].as_str().unwrap() {
            "Company" => "companies".into(),
            "Repository" => "repositories".into(),
            kind => format!("{}s", kind.to_lowercase()),
        };
        let path =
            self.path(&plural) + "?fieldManager=kubectl-client-side-apply&fieldValidation=Strict";
        let request = axum::http::Request::post(path).header("content-type", "application/json");
        let created = self
            .client
            .request_text(request.body(noted.to_string().into()).unwrap())
            .await;
        if created.is_err() {
            self.apply(&manifest.to_string()).await;
        }
    }

    /// Applies each kind, name and spec in turn.
    pub async fn put(&self, objects: &[(&str, &str, Value)]) {
        for (kind, name, spec) in objects {
            self.apply_one(Company::object(kind, name, spec)).await;
        }
    }

    pub async fn secret(&self, name: &str, data: Value) {
        let metadata = json!({"name": name, "labels": {"cadre.dev/credential": "true"}});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
        self.apply_one(secret).await;
    }

    /// Returns once the controller has seen the change, and so in practice the gateway too.
    pub async fn patch(&self, object: &str, spec: Value) {
        let request = axum::http::Request::patch(self.path(object) + "?fieldManager=kubectl-patch")
            .header("content-type", "application/merge-patch+json")
            .body(json!({"spec": spec}).to_string().into());
        let patched: Value = self.client.request(request.unwrap()).await.unwrap();
        let generation = patched["metadata"]["generation"].clone();
        self.await_field(object, "/status/observedGeneration", generation)
            .await;
    }

    /// Returns the API server's path for `plural/name` or `plural`.
    fn path(&self, object: &str) -> String {
        let object = object.replace(".cadre.dev", "");
        let group = match object.split('/').next().unwrap() {
            "pods"
            | "services"
            | "persistentvolumeclaims"
            | "serviceaccounts"
            | "configmaps"
            | "events"
            | "namespaces"
            | "secrets" => "api/v1",
            "poddisruptionbudgets" => "apis/policy/v1",
            "statefulsets" | "deployments" => "apis/apps/v1",
            "networkpolicies" => "apis/networking.k8s.io/v1",
            "rolebindings" => "apis/rbac.authorization.k8s.io/v1",
            _ => "apis/cadre.dev/v1alpha1",
        };
        let scope = if object.starts_with("cadregateways") || object.starts_with("namespaces") {
            String::new()
        } else {
            format!("/namespaces/{}", self.name)
        };
        format!("/{group}{scope}/{object}")
    }

    /// Reads `plural/name` or `plural`. Returns null for what does not exist.
    pub async fn get(&self, object: &str) -> Value {
        let request = axum::http::Request::get(self.path(object)).body(Vec::new());
        match self.client.request(request.unwrap()).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Value::Null,
            found => found.unwrap(),
        }
    }

    pub async fn await_field(&self, object: &str, pointer: &str, wanted: impl Into<Value>) {
        let observe = async || {
            self.get(object)
                .await
                .pointer(pointer)
                .cloned()
                .unwrap_or_default()
        };
        until(
            &format!("{}/{object}{pointer}", self.name),
            wanted.into(),
            observe,
        )
        .await;
    }

    async fn condition(&self, object: &str, kind: &str) -> Condition {
        let object = self.get(object).await;
        let found = object["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|condition| condition["type"] == kind);
        let text = |field: &str| {
            found
                .and_then(|condition| condition[field].as_str())
                .unwrap_or_default()
        };
        Condition {
            state: format!("{} {}", text("status"), text("reason")),
            message: text("message").into(),
        }
    }

    /// `wanted` is a status and a reason. Returns the condition's message.
    pub async fn await_condition(&self, object: &str, kind: &str, wanted: &str) -> String {
        until(
            &format!("{}/{object} {kind}", self.name),
            wanted,
            async || self.condition(object, kind).await.state,
        )
        .await;
        self.condition(object, kind).await.message
    }

    /// Waits for an Event with this reason about an object of this name. Those about the
    /// CadreGateway are in `default`.
    pub async fn await_event(&self, name: &str, reason: &str) {
        let happened =
            async || {
                let events = self.get("events").await;
                events["items"].as_array().unwrap().iter().any(|event| {
                    event["involvedObject"]["name"] == name && event["reason"] == reason
                })
            };
        until(
            &format!("whether {name} has an Event {reason}"),
            true,
            happened,
        )
        .await;
    }

    /// Returns whether RBAC lets `user` do this here, as in `["list", "secrets"]`.
    pub async fn allows(&self, user: &str, action: &[&str]) -> bool {
        let question = [&["auth", "can-i", "--as", user], action].concat();
        self.kubectl(&question).await.is_ok()
    }

    /// Returns a token like the one that this agent's pod has.
    pub async fn agent_token(&self, agent: &str) -> String {
        let account = format!("cadre-{agent}");
        let create = ["create", "token", &account, "--audience=cadre"];
        self.kubectl(&create).await.unwrap()
    }

    /// Starts a request to the company API, as the admin. A `~` in the path is the company's id.
    pub fn api(&self, method: reqwest::Method, path: &str) -> RequestBuilder {
        http()
            .request(
                method,
                format!("{}/api/{}", self.up.url, path.replace('~', &self.name)),
            )
            .bearer_auth(self.up.admin_token())
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub fn http(&self) -> reqwest::Client {
        http()
    }

    pub async fn cadre(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        let mut command = cadre(arguments);
        command
            .args(["-n", &self.name])
            .env("KUBECONFIG", self.up.dir.join("kubeconfig"));
        // The kubeconfig of `cadre up` names its gateway.
        if !self.up.host.is_loopback() {
            command.env("CADRE_GATEWAY", &self.up.url);
        }
        run(&mut command, input).await
    }

    /// Returns the ledger, oldest call first.
    pub async fn calls(&self) -> Vec<Value> {
        let calls = Answer::of(
            http()
                .get(self.url("calls?limit=10000&from=2000-01-01"))
                .bearer_auth(self.up.admin_token()),
        )
        .await;
        calls.body["data"]
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .cloned()
            .collect()
    }

    /// Returns what the agent has said unprompted to the board, or in the session `sam`.
    pub async fn notices(&self, agent: &str) -> Vec<String> {
        let arguments = ["notices", agent, "--session=sam", "-o=json"];
        let printed = self.cadre(&arguments, "").await.unwrap();
        let notices: Vec<Value> = serde_json::from_str(&printed).unwrap();
        notices
            .iter()
            .map(|notice| notice["text"].as_str().unwrap().into())
            .collect()
    }

    /// Returns the messages, newest first.
    pub async fn messages(&self) -> Vec<Value> {
        let request = http().get(self.url("messages?limit=50"));
        let mut listed = Answer::of(request.bearer_auth(self.up.admin_token())).await;
        serde_json::from_value(listed.body["data"].take()).unwrap()
    }
}

impl Company<'_> {
    fn object(kind: &str, name: &str, spec: &Value) -> Value {
        json!({
            "apiVersion": "cadre.dev/v1alpha1",
            "kind": kind,
            "metadata": {"name": name},
            "spec": spec,
        })
    }

    pub fn manifest(kind: &str, name: &str, spec: &Value) -> String {
        format!("---\n{}\n", Self::object(kind, name, spec))
    }

    /// Runs one statement, in which `$1` is the company's tenant id. Returns how many rows it
    /// changed or found.
    pub async fn sql(&self, statement: &'static str) -> u64 {
        let mut database =
            <sqlx::PgConnection as sqlx::Connection>::connect(&self.up.database_uri("postgres"))
                .await
                .unwrap();
        let tenant =
            sqlx::query_scalar("select id from tenants where namespace = $1").bind(&self.name);
        let tenant: i64 = tenant.fetch_one(&mut database).await.unwrap();
        sqlx::query(statement)
            .bind(tenant)
            .execute(&mut database)
            .await
            .unwrap()
            .rows_affected()
    }

    /// Waits until no message is queued or running, and a moment later still none is.
    pub async fn await_quiet(&self) {
        let statement = "select from inbox \
                         where tenant = $1 and (state in ('queued', 'running') or owes_report)";
        let open = async || self.sql(statement).await;
        let twice = async || {
            let first = open().await;
            tokio::time::sleep(std::time::Duration::from_millis(700)).await;
            first + open().await
        };
        until("the messages that are open", 0, twice).await;
    }

    pub async fn volume(&self, agent: &str) -> PathBuf {
        let claim = self
            .get(&format!("persistentvolumeclaims/cadre-{agent}"))
            .await;
        self.up.dir.join(format!(
            "volumes/{}/cadre-{agent}.{:.8}",
            self.name,
            claim["metadata"]["uid"].as_str().unwrap()
        ))
    }

    /// Puts the programs from npm on the agent's PATH, as its `setupCommand` would have.
    pub async fn install_node_packages(&self, agent: &str) {
        self.install(agent, crate::programs::node_packages().await)
            .await;
    }

    pub async fn install_curl(&self, agent: &str) {
        self.install(agent, crate::programs::curl().await).await;
    }

    /// Links this folder's files into the agent's `~/.local`.
    pub async fn install(&self, agent: &str, programs: &std::path::Path) {
        self.await_condition(&format!("agents/{agent}"), "Ready", "True Reconciled")
            .await;
        let local = self.volume(agent).await.join("home/.local");
        std::fs::create_dir_all(&local).unwrap();
        let mut link = tokio::process::Command::new("cp");
        run(
            link.args(["-al", "--remove-destination"])
                .arg(programs.join("."))
                .arg(local),
            "",
        )
        .await
        .unwrap();
    }

    pub fn kill_agent(&self, agent: &str) {
        let volume = format!("volumes/{}/cadre-{agent}.", self.name);
        self.up
            .kill(&["agent --confine", &volume], rustix::process::Signal::KILL);
    }

    /// Returns how many writes the API server's audit log has from `user` in this namespace.
    pub fn writes_by(&self, user: &str) -> usize {
        let log = self.up.log("audit");
        let user = format!("\"username\":\"{user}\"");
        let namespace = format!("/namespaces/{}/", self.name);
        log.lines()
            .filter(|line| line.contains(&user) && line.contains(&namespace))
            .count()
    }
}
