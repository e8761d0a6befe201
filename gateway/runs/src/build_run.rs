//! Builds the frame that tells an agent all that it needs for one run.

use std::collections::BTreeMap;

use cadre_core::{Core, principal::RunKey};
use cadre_crds::{AdapterType, Agent, Egress, ProviderApi};
use cadre_protocol::{
    Adapter, AdapterKind, Api, Colleague, Connection, Failure, Model, Persona, Proxy, Run,
    ToolName, Workspace,
};
use cadre_rules::{
    CompanyView, access::RunFacts, adapter::Runner, connections::base_url, models::ResolvedModel,
};
use cadre_services::{authority, files, repositories};
use cadre_store::{Balances, Claim, Tenant};
use kube::ResourceExt;

use crate::{setup::RunContext, tools};

/// The prompt names this many of an agent's reports. `org_chart` has the rest.
const LISTED_REPORTS: usize = 20;
/// The definition of `issue_create` names this many people.
const LISTED_PEOPLE: usize = 10;

fn colleague(agent: &Agent) -> Colleague {
    let spec = &agent.spec;
    let capabilities = spec
        .capabilities
        .as_deref()
        .and_then(|text| text.lines().next())
        .map(|line| format!("{line:.200}"));
    Colleague {
        name: agent.name_any(),
        position: spec.title.clone().or_else(|| spec.role.clone()),
        capabilities,
    }
}

fn adapter(
    Runner {
        kind,
        command,
        cwd,
        prompt_template,
        url,
        headers,
        ..
    }: Runner,
) -> Option<Adapter> {
    let kind = match kind {
        AdapterType::Process => AdapterKind::Process,
        AdapterType::Http => AdapterKind::Http,
        AdapterType::Claude => AdapterKind::Claude,
        AdapterType::Codex => AdapterKind::Codex,
        AdapterType::Acp => AdapterKind::Acp,
        _ => return None,
    };
    Some(Adapter {
        kind,
        command,
        cwd,
        prompt_template,
        url,
        headers,
    })
}

/// Leaves out a Connection whose address is invalid.
fn connection(resource: &cadre_crds::Connection) -> Option<Connection> {
    let spec = &resource.spec;
    let description = spec
        .description
        .as_deref()
        .and_then(|text| text.trim().lines().next());
    Some(Connection {
        name: resource.name_any(),
        url: base_url(spec).ok()?.origin().ascii_serialization(),
        description: description.map(Into::into),
        env: spec.env.clone(),
    })
}

async fn proxy(core: &Core, tenant: &Tenant) -> Result<Proxy, Failure> {
    let authority = authority::of(tenant).await;
    let authority = authority.map_err(|error| Failure::transient(&error.code, error.message))?;
    Ok(Proxy {
        port: core.replica.proxy_port,
        authority: authority.certificate,
    })
}

fn database_failure(_: cadre_store::Error) -> Failure {
    Failure::transient("DatabaseUnavailable", "the gateway cannot use its database")
}

/// Returns the name of a Budget over this Issue that is nearly spent.
async fn low_issue_budget(
    tenant: &Tenant,
    view: &CompanyView,
    issue: Option<&str>,
) -> cadre_store::Result<Option<String>> {
    let limits = tenant.issue_limits(view, issue).await?;
    let balances = tenant.balances(&limits).await?;
    let low = limits.iter().find(|limit| limit.warns(&balances.of(limit)));
    Ok(low.map(|limit| limit.name.clone()))
}

/// Models that cannot be resolved are left out. With none left, the run fails with the first one's
/// problem.
#[expect(clippy::too_many_arguments)]
pub(super) async fn build_run(
    core: &Core,
    tenant: &Tenant,
    claim: Claim,
    fence: i64,
    agent: &Agent,
    fallbacks: &[String],
    view: &CompanyView,
    balances: &Balances,
) -> Result<Run, Failure> {
    let settings = view.settings(agent);
    let spec = &agent.spec;
    let identity = spec.identity.clone().unwrap_or_default();
    let describe = |model: ResolvedModel, place: String| Model {
        api: match model.endpoint.api {
            ProviderApi::AnthropicMessages => Api::AnthropicMessages,
            ProviderApi::OpenaiResponses => Api::OpenaiResponses,
            ProviderApi::GoogleGenerativeAi => Api::GoogleGenerativeAi,
            _ => Api::OpenaiCompletions,
        },
        path: format!("/agent/v1/runs/{}/{fence}/{place}", claim.run),
        reference: model.reference(),
        context_window: model.context_window,
        max_output_tokens: model
            .output_cap(&settings)
            .min(claim.input.max_output_tokens.unwrap_or(u32::MAX)),
        tools: model.tools,
        images: model.images,
        streaming: model.streaming,
        cache_marks: model.endpoint.cache_marks,
        retry_seconds: model.endpoint.retry_for.as_secs(),
    };
    let usable = |reference: Option<&str>| {
        view.model(reference)
            .and_then(|model| settings.check_adapter(&model).map(|()| model))
    };
    let mut others = fallbacks
        .iter()
        .enumerate()
        .filter_map(|(number, reference)| {
            Some(describe(
                usable(Some(reference)).ok()?,
                format!("fallbacks/{number}"),
            ))
        });
    let model = match usable(Some(claim.model.as_str()).filter(|model| !model.is_empty())) {
        Ok(model) => Some(describe(model, "model".into())),
        Err(_) if settings.adapter.is_foreign() || claim.input.is_transfer() => None,
        Err(problem) => Some(
            others
                .next()
                .ok_or_else(|| Failure::permanent(problem.reason(), problem))?,
        ),
    };
    let namespace = agent.namespace().unwrap_or_default();
    let limits = view.limits(&agent.name_any(), claim.project.as_deref());
    let facts = RunFacts {
        agent,
        settings: &settings,
        session_key: &claim.session_key,
        origin: &claim.provenance.origin,
        party: &claim.provenance.party,
        is_subagent: claim.input.subagent,
    };
    let context = RunContext {
        view,
        facts,
        claim: &claim,
    };
    if context.is_closed_to_sender() {
        let why = "this agent's adapter has a shell, which a stranger does not get; list exec in \
            its tools.strangers";
        return Err(Failure::permanent("NotForStrangers", why));
    }
    let guest = context.guest();
    let tools = facts.tools(view);
    let setup = context.setup(core, fence).await;
    let repositories = repositories::readable(view, facts);
    let connections = view.connections_of(facts).into_iter();
    let connections: Vec<_> = connections
        .filter_map(|resource| connection(resource))
        .collect();
    let proxy = if connections.is_empty() && !tools.contains(&ToolName::Browser) {
        None
    } else {
        Some(proxy(core, tenant).await?)
    };
    let worktree = repositories::worktree(tenant, view, facts, claim.issue.as_deref())
        .await
        .map_err(database_failure)?;
    let issue_files = files::for_run(tenant, view, facts)
        .await
        .map_err(database_failure)?;
    let low_issue_budget = low_issue_budget(tenant, view, claim.issue.as_deref())
        .await
        .map_err(database_failure)?;
    let key = RunKey {
        namespace: &namespace,
        run: claim.run,
        secret: claim.secret,
    };
    let mut run = Run {
        agent: agent.name_any(),
        key: key.to_token(),
        company: namespace,
        issue: claim.provenance.origin.issue().map(Into::into),
        issue_files,
        guest,
        id: claim.run,
        message_id: claim.message,
        session_id: claim.session,
        persona: Persona {
            name: identity.name.unwrap_or_else(|| agent.name_any()),
            emoji: identity.emoji,
            position: spec.title.clone().or_else(|| spec.role.clone()),
            capabilities: spec.capabilities.clone(),
            company: view
                .company
                .as_ref()
                .and_then(|company| company.spec.display_name.clone()),
            manager: spec.reports_to.clone(),
            reports: view
                .reports_of(&agent.name_any())
                .take(LISTED_REPORTS)
                .map(|report| colleague(report))
                .collect(),
            people: view
                .people()
                .iter()
                .take(LISTED_PEOPLE)
                .map(|person| person.name.clone())
                .collect(),
            proposes_strategy: view.proposes_strategy(&agent.name_any()),
        },
        fallbacks: others
            .filter(|other| {
                model
                    .as_ref()
                    .is_some_and(|model| other.reference != model.reference)
            })
            .collect(),
        model,
        low_budget: limits
            .iter()
            .find(|limit| limit.warns(&balances.of(limit)))
            .map(|limit| limit.name.clone())
            .or(low_issue_budget),
        tools: tools.iter().map(ToolName::to_string).collect(),
        gateway_tools: BTreeMap::new(),
        repositories,
        worktree,
        connections,
        proxy,
        setup,
        followers: Vec::new(),
        is_first_try: claim.is_first_try,
        follows_outage: claim.outage_seconds.is_some(),
        session_key: claim.session_key,
        network: settings.egress == Egress::Public,
        adapter: adapter(settings.adapter),
        workspace: Workspace {
            files: settings.files,
            seed: settings.seed,
        },
        input: claim.input,
    };
    run.gateway_tools = tools::definitions(&tools, &run);
    Ok(run)
}
