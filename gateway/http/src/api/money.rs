//! Declares the routes for Budgets and costs.

use cadre_services::{budgets, costs, permissions};

use super::table::{Nothing, Table};

pub(super) fn add_routes(api: &mut Table) {
    api.add(
        "PATCH agents/{id}/budgets",
        permissions::EDIT_BUDGETS,
        "Set an agent's monthly Budget",
        async |mut caller, path, input| {
            budgets::set_for_agent(&mut caller, &path.name, input).await
        },
    );
    api.add(
        "POST companies/{company}/budget-incidents/{key}/resolve",
        permissions::EDIT_BUDGETS,
        "Raise a Budget that warns or stops work, or leave it so",
        async |mut caller, path, input| budgets::resolve(&mut caller, &path.key, input).await,
    );
    api.add(
        "PATCH companies/{company}/budgets",
        permissions::EDIT_BUDGETS,
        "Set the company's monthly Budget",
        async |mut caller, _, input| budgets::set_for_company(&mut caller, input).await,
    );
    api.add(
        "GET companies/{company}/budgets/overview",
        permissions::READ_COSTS,
        "Its Budgets, and those that warn or stop work",
        async |caller, _, _: Nothing| budgets::overview(&caller).await,
    );
    api.add(
        "POST companies/{company}/budgets/policies 201",
        permissions::EDIT_BUDGETS,
        "Set a Budget",
        async |mut caller, _, input| budgets::set_policy(&mut caller, input).await,
    );
    api.add(
        "POST companies/{company}/cost-events 201",
        permissions::REPORT_COSTS,
        "Book a cost that did not pass the proxy",
        async |caller, _, input| costs::report(&caller, input).await,
    );
    api.add(
        "GET companies/{company}/costs/by-agent",
        permissions::READ_COSTS,
        "Costs by agent",
        async |caller, _, input| costs::by_agent(&caller, input).await,
    );
    api.add(
        "GET companies/{company}/costs/by-project",
        permissions::READ_COSTS,
        "Costs by project",
        async |caller, _, input| costs::by_project(&caller, input).await,
    );
    api.add(
        "GET companies/{company}/costs/summary",
        permissions::READ_COSTS,
        "Costs against the monthly Budget",
        async |caller, _, input| costs::summary(&caller, input).await,
    );
}
