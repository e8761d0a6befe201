//! Declares the routes for the company itself.

use cadre_services::{company, export, permissions};

use super::table::{Nothing, Table};

pub(super) fn add_routes(api: &mut Table) {
    api.add(
        "GET companies/{company}",
        permissions::READ_ORG,
        "The company",
        async |caller, _, _: Nothing| company::get(&caller).await,
    );
    api.add(
        "PATCH companies/{company}",
        permissions::OVERSEE_COMPANY,
        "Change its name, or its monthly Budget",
        async |mut caller, _, input| company::update(&mut caller, input).await,
    );
    api.add(
        "GET companies/{company}/dashboard",
        permissions::READ_COSTS,
        "Counts of agents, Issues, costs and Approvals",
        async |caller, _, _: Nothing| company::dashboard(&caller).await,
    );
    api.add(
        "POST companies/{company}/export",
        permissions::OVERSEE_COMPANY,
        "The company as a Paperclip package",
        async |caller, _, input| export::package(&caller, input).await,
    );
    api.add(
        "GET companies/{company}/goals",
        permissions::READ_GOALS,
        "Its goals",
        async |caller, _, _: Nothing| company::goals(&caller).await,
    );
    api.add(
        "POST companies/{company}/goals 201",
        permissions::EDIT_COMPANY,
        "Add a goal",
        async |mut caller, _, input| company::add_goal(&mut caller, input).await,
    );
    api.add(
        "GET companies/{company}/projects",
        permissions::READ_GOALS,
        "Its projects",
        async |caller, _, _: Nothing| company::projects(&caller).await,
    );
    api.add(
        "POST companies/{company}/projects 201",
        permissions::EDIT_COMPANY,
        "Add a project",
        async |mut caller, _, input| company::add_project(&mut caller, input).await,
    );
}
