//! What an agent is told for one run.

use cadre_crds::{Agent, Egress, ProviderApi};
use cadre_protocol::{Api, Model, Persona, Run, Workspace};
use cadre_rules::{CompanyView, models::ResolvedModel};
use cadre_store::Claim;
use kube::ResourceExt;

pub(super) fn brief(claim: Claim, fence: i64, agent: &Agent, model: &ResolvedModel, view: &CompanyView) -> Run {
    let (settings, spec) = (view.settings(agent), &agent.spec);
    let identity = spec.identity.clone().unwrap_or_default();
    Run {
        id: claim.run,
        message_id: claim.message,
        session_id: claim.session,
        persona: Persona {
            name: identity.name.unwrap_or_else(|| agent.name_any()),
            emoji: identity.emoji,
            position: spec.title.clone().or_else(|| spec.role.clone()),
            capabilities: spec.capabilities.clone(),
            company: view.company.as_ref().and_then(|company| company.spec.display_name.clone()),
            manager: spec.reports_to.clone(),
        },
        model: Model {
            api: match model.endpoint.api {
                ProviderApi::AnthropicMessages => Api::AnthropicMessages,
                _ => Api::OpenaiCompletions,
            },
            path: format!("/agent/v1/runs/{}/{fence}/model/v1/", claim.run),
            reference: model.reference(),
            context_window: model.context_window,
            max_output_tokens: settings.max_output_tokens.min(claim.input.max_output_tokens.unwrap_or(u32::MAX)),
        },
        tools: settings.tools.permitted().into_iter().filter(|_| model.tools).map(Into::into).collect(),
        network: settings.egress == Egress::Public,
        workspace: Workspace { files: settings.files, seed: settings.seed },
        input: claim.input,
    }
}
