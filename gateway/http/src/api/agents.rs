//! Declares the routes for agents.

use cadre_crds::AgentState;
use cadre_services::{agents, permissions, staffing};

use super::table::{Nothing, Table};

pub(super) fn add_routes(api: &mut Table) {
    api.add(
        "GET agents/{id}",
        permissions::READ_ORG,
        "An agent and its chain of command. Its own id may be `me`.",
        async |caller, path, _: Nothing| agents::get(&caller, &path.name).await,
    );
    api.add(
        "PATCH agents/{id}",
        permissions::EDIT_AGENTS,
        "Change an agent, or its monthly Budget",
        async |mut caller, path, input| staffing::update(&mut caller, &path.name, input).await,
    );
    api.add(
        "POST agents/{id}/pause",
        permissions::EDIT_AGENTS,
        "Pause an agent",
        async |mut caller, path, _: Nothing| {
            staffing::set_state(&mut caller, &path.name, AgentState::Paused).await
        },
    );
    api.add(
        "POST agents/{id}/resume",
        permissions::EDIT_AGENTS,
        "Resume an agent",
        async |mut caller, path, _: Nothing| {
            staffing::set_state(&mut caller, &path.name, AgentState::Active).await
        },
    );
    api.add(
        "POST agents/{id}/terminate",
        permissions::EDIT_AGENTS,
        "Terminate an agent, for good",
        async |mut caller, path, _: Nothing| {
            staffing::set_state(&mut caller, &path.name, AgentState::Terminated).await
        },
    );
    api.add(
        "POST companies/{company}/agent-hires 201",
        permissions::REQUEST_APPROVAL,
        "Ask the board for a hire",
        async |mut caller, _, input| staffing::hire(&mut caller, input).await,
    );
    api.add(
        "GET companies/{company}/agents",
        permissions::READ_ORG,
        "Its agents, and the hires that await the board",
        async |caller, _, _: Nothing| agents::list(&caller).await,
    );
    api.add(
        "POST companies/{company}/agents 201",
        permissions::CREATE_AGENTS,
        "Create an agent. An agent gets 409, and asks for a hire instead.",
        async |mut caller, _, input| staffing::create(&mut caller, input).await,
    );
    api.add(
        "GET companies/{company}/org",
        permissions::READ_ORG,
        "The org tree",
        async |caller, _, _: Nothing| agents::org(&caller).await,
    );
}
