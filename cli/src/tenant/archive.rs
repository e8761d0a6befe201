//! A company exported to a folder. The folder has `rows.jsonl`, `resources.yaml`,
//! `workspaces/AGENT`, `transcripts/AGENT`, `members/AGENT` and `homes/AGENT`.

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use cadre_crds::Agent;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{adopt, id_of, list, request};
use crate::{
    connect::{self, Company, Target},
    output::{self, cell},
    values::items,
    workspace::{self, Direction, Part},
};

const ROWS: &str = "rows.jsonl";
const RESOURCES: &str = "resources.yaml";
const CONFIG_MAP: &str = "ConfigMap";
const PARTS: [(&str, Part); 4] = [
    ("workspaces", Part::Workspace),
    ("transcripts", Part::Transcripts),
    ("members", Part::Members),
    ("homes", Part::Home),
];
/// The kinds are applied in this order, so that what limits spend comes before what starts work.
const KINDS: [&str; 13] = [
    CONFIG_MAP,
    "Company",
    "Budget",
    "Provider",
    "Repository",
    "Connection",
    "Agent",
    "Approval",
    "Binding",
    "Channel",
    "Issue",
    "Routine",
    "Trigger",
];
const BATCH_BYTES: usize = 1 << 20;
/// A copy is tried this many times, a second apart, while the gateway does not know the new Agent.
const TRIES: u32 = 10;

fn api(client: &Client, kind: &str) -> Api<DynamicObject> {
    if kind == CONFIG_MAP {
        return Api::default_namespaced_with(client.clone(), &ApiResource::erase::<ConfigMap>(&()));
    }
    let plural = match kind {
        "Company" => "companies".into(),
        "Repository" => "repositories".into(),
        _ => format!("{}s", kind.to_lowercase()),
    };
    let resource = ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk("cadre.dev", "v1alpha1", kind),
        &plural,
    );
    Api::default_namespaced_with(client.clone(), &resource)
}

/// Keeps the annotations, because they record that a hire has been made and who filed an Issue.
fn manifest(kind: &str, mut object: DynamicObject) -> Value {
    object
        .annotations_mut()
        .remove("kubectl.kubernetes.io/last-applied-configuration");
    let metadata = json!({
        "name": object.name_any(),
        "labels": object.labels(),
        "annotations": object.annotations(),
    });
    if kind == CONFIG_MAP {
        let mut manifest = object.data;
        manifest["apiVersion"] = json!("v1");
        manifest["kind"] = json!(kind);
        manifest["metadata"] = metadata;
        return manifest;
    }
    json!({
        "apiVersion": "cadre.dev/v1alpha1",
        "kind": kind,
        "metadata": metadata,
        "spec": object.data["spec"],
    })
}

/// Returns the ConfigMaps that a spec names, for skills and for variables.
fn config_maps_of(spec: &Value) -> Vec<String> {
    let of_skills = items(&spec["skills"]).map(|skill| &skill["configMapRef"]);
    let variables = [&spec["pod"]["env"], &spec["agentDefaults"]["pod"]["env"]];
    let of_variables = variables
        .into_iter()
        .flat_map(items)
        .map(|variable| &variable["valueFrom"]["configMapKeyRef"]);
    let references = of_skills.chain(of_variables);
    references
        .filter_map(|it| it["name"].as_str().map(Into::into))
        .collect()
}

/// Returns the company's resources, after the ConfigMaps that they name.
async fn read_resources(client: &Client) -> Result<Vec<Value>> {
    let mut resources = Vec::new();
    for kind in KINDS.into_iter().filter(|kind| *kind != CONFIG_MAP) {
        let objects = api(client, kind).list(&Default::default()).await?;
        resources.extend(objects.into_iter().map(|object| manifest(kind, object)));
    }
    let named = resources
        .iter()
        .flat_map(|object| config_maps_of(&object["spec"]));
    let mut config_maps = Vec::new();
    for name in BTreeSet::from_iter(named) {
        match api(client, CONFIG_MAP).get_opt(&name).await? {
            Some(object) => config_maps.push(manifest(CONFIG_MAP, object)),
            None => eprintln!("cadre: warning: ConfigMap {name} is named, but does not exist"),
        }
    }
    Ok([config_maps, resources].concat())
}

/// Copies each agent's files. A copy that fails does not stop the others.
async fn copy_all(
    company: &Company,
    agents: Vec<String>,
    folder: &Path,
    direction: Direction,
) -> Result<()> {
    let mut problems = Vec::new();
    for (agent, (name, part)) in agents
        .iter()
        .flat_map(|agent| PARTS.map(|part| (agent, part)))
    {
        let own = folder.join(name).join(agent);
        let mut tries = 0;
        match direction {
            Direction::Pull => fs::create_dir_all(&own)?,
            Direction::Push if !own.is_dir() => continue,
            Direction::Push => (),
        }
        while let Err(error) = workspace::copy(company, agent, &own, direction, part).await {
            tries += 1;
            if tries == TRIES || !error.to_string().contains("does not exist") {
                problems.push(format!("{name}/{agent}: {error}"));
                break;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
    ensure!(
        problems.is_empty(),
        "all else is done, but these were not copied; `cadre workspace` copies a workspace once \
         its agent is Ready:\n{}",
        problems.join("\n")
    );
    Ok(())
}

pub(super) async fn export(target: &Target, folder: &Path) -> Result<()> {
    let company = target.company().await?;
    let client = target.cluster.client().await?;
    // This makes a tenant of a namespace that the gateway has not yet had work for.
    company
        .json::<Value>(company.request(Method::GET, &["usage"]))
        .await?;
    let is_own =
        |tenant: &Value| tenant["bound"] == true && tenant["namespace"] == company.namespace;
    let tenants = list(&company).await?;
    let tenant = tenants
        .into_iter()
        .find(is_own)
        .context("that namespace has no tenant")?;
    let id = cell(&tenant["id"]);
    fs::DirBuilder::new()
        .mode(0o700)
        .create(folder)
        .with_context(|| format!("cannot create {}; name a new folder", folder.display()))?;

    let mut resources = String::new();
    let mut agents = Vec::new();
    for object in read_resources(&client).await? {
        if object["kind"] == "Agent" && object["spec"]["state"] != "terminated" {
            agents.push(cell(&object["metadata"]["name"]));
        }
        resources += &format!("---\n{}", output::yaml(&object)?);
    }
    fs::write(folder.join(RESOURCES), resources)?;
    let response = request(&company, Method::GET, &[&id, "rows"])
        .send()
        .await
        .with_context(|| company.unreachable())?;
    let mut response = connect::check_status(response).await?;
    let mut rows = File::create(folder.join(ROWS))?;
    while let Some(chunk) = response
        .chunk()
        .await
        .context("the rows broke off; delete the folder and export again")?
    {
        rows.write_all(&chunk)?;
    }
    rows.sync_all()?;
    copy_all(&company, agents, folder, Direction::Pull).await?;
    Ok(writeln!(
        io::stdout(),
        "tenant {id} is in {}",
        folder.display()
    )?)
}

async fn send_rows(company: &Company, id: &str, file: &Path) -> Result<()> {
    let mut table = String::new();
    let mut rows = Vec::new();
    let mut bytes = 0;
    for (index, line) in BufReader::new(File::open(file)?).lines().enumerate() {
        let line = line?;
        let (next, row): (String, Value) = match line.trim_start_matches('\u{feff}').trim() {
            "" => continue,
            json => serde_json::from_str(json)
                .ok()
                .with_context(|| format!("line {} is not as it was exported", index + 1))?,
        };
        if !rows.is_empty() && (next != table || bytes > BATCH_BYTES) {
            let batch = json!({"table": table, "rows": std::mem::take(&mut rows)});
            company
                .json::<Value>(request(company, Method::POST, &[id, "rows"]).json(&batch))
                .await?;
            bytes = 0;
        }
        if next == "end" {
            return Ok(());
        }
        table = next;
        bytes += line.len();
        rows.push(row);
    }
    bail!("its last line is missing, so it was cut short; export again")
}

/// Returns the Approvals of actions with their Issues, and then all the other resources.
fn needed_by_actions(resources: &[Value]) -> (Vec<&Value>, Vec<&Value>) {
    let is_action =
        |object: &Value| object["kind"] == "Approval" && object["spec"]["type"] == "action";
    let actions = resources.iter().filter(|object| is_action(object));
    let issues = actions.flat_map(|action| items(&action["spec"]["issues"]));
    let issues = HashSet::<_>::from_iter(issues);
    resources.iter().partition(|object| {
        is_action(object)
            || (object["kind"] == "Issue" && issues.contains(&object["metadata"]["name"]))
    })
}

/// The gateway may have made a tenant for the resources that came before the adoption. It has
/// nothing else, and is not among `known`. If this fails, `cadre tenant list` shows what is left.
async fn purge_interim_tenant(company: &Company, known: &[Value]) {
    for tenant in list(company).await.unwrap_or_default() {
        let is_new = known.iter().all(|other| other["id"] != tenant["id"]);
        if is_new && tenant["namespace"] == company.namespace && tenant["bound"] == false {
            let id = cell(&tenant["id"]);
            let _ = request(company, Method::DELETE, &[&id]).send().await;
        }
    }
}

pub(super) async fn import(target: &Target, folder: &Path) -> Result<()> {
    let company = target.company().await?;
    let client = target.cluster.client().await?;
    let text = fs::read_to_string(folder.join(RESOURCES))
        .with_context(|| format!("{} has no {RESOURCES}", folder.display()))?;
    let resources: Vec<Value> = serde_yaml::Deserializer::from_str(&text)
        .map(Value::deserialize)
        .collect::<Result<_, _>>()
        .context(RESOURCES)?;
    let resources = Vec::from_iter(resources.into_iter().filter(|object| !object.is_null()));
    ensure!(
        connect::all::<Agent>(&client).await?.is_empty(),
        "namespace {} has Agents; import into a new one",
        company.namespace
    );
    let apply = async |object: &Value, params: &PatchParams| {
        let kind = cell(&object["kind"]);
        let name = cell(&object["metadata"]["name"]);
        ensure!(
            KINDS.contains(&&*kind) && connect::is_name(&name),
            "{RESOURCES} has something that is not Cadre's"
        );
        api(&client, &kind)
            .patch(&name, params, &Patch::Apply(object))
            .await
            .with_context(|| format!("{kind} {name}"))
    };
    let params = PatchParams::apply("cadre-import");
    for object in &resources {
        apply(object, &params.clone().dry_run()).await?;
    }

    // The namespace gets the tenant only when all rows are in, and its resources only after that,
    // so that no work runs a second time.
    let create =
        request(&company, Method::POST, &[]).json(&json!({"namespace": company.namespace}));
    let created: Value = company.json(create).await?;
    let id = cell(&created["id"]);
    if let Err(error) = send_rows(&company, &id, &folder.join(ROWS)).await {
        // If this fails too, `cadre tenant list` shows what is left.
        let _ = request(&company, Method::DELETE, &[&id]).send().await;
        return Err(error.context(format!("cannot import {ROWS}")));
    }
    // The gateway withdraws a waiting action whose Approval or Issue is missing, so those are the
    // exception. They start no work, since there is no Agent yet.
    let (early, others) = needed_by_actions(&resources);
    let known = list(&company).await?;
    for object in early {
        apply(object, &params).await?;
    }
    adopt(&company, id_of(&created), &company.namespace).await?;
    purge_interim_tenant(&company, &known).await;
    for object in others {
        apply(object, &params).await?;
    }
    let agents = resources
        .iter()
        .filter(|object| object["kind"] == "Agent")
        .map(|agent| cell(&agent["metadata"]["name"]));
    copy_all(&company, agents.collect(), folder, Direction::Push).await
}
