//! Declares the routes for Routines.

use cadre_services::{manual_firing, permissions, routines};

use super::table::{Nothing, Table};

pub(super) fn add_routes(api: &mut Table) {
    api.add(
        "GET companies/{company}/routines",
        permissions::READ_ROUTINES,
        "Its Routines",
        async |caller, _, _: Nothing| routines::list(&caller).await,
    );
    api.add(
        "POST companies/{company}/routines 201",
        permissions::CREATE_ROUTINES,
        "Create a Routine. An agent's is for itself.",
        async |mut caller, _, input| routines::create(&mut caller, input).await,
    );
    api.add(
        "PATCH routines/{id}",
        permissions::EDIT_ROUTINES,
        "Change, pause or resume a Routine",
        async |mut caller, path, input| routines::update(&mut caller, &path.name, input).await,
    );
    api.add(
        "POST routines/{id}/run 202",
        permissions::FIRE_ROUTINES,
        "Fire a Routine now, by its concurrency policy. Its schedule stays as it is.",
        async |mut caller, path, _: Nothing| manual_firing::fire(&mut caller, &path.name).await,
    );
    api.add(
        "DELETE routines/{id}",
        permissions::DELETE_ROUTINES,
        "Delete a Routine",
        async |mut caller, path, _: Nothing| routines::delete(&mut caller, &path.name).await,
    );
}
