//! Cadre's rules, as functions of the resources in one namespace.
//!
//! The controller reports them as conditions and the gateway enforces them, each on its own cache,
//! so the two agree without calling each other. Nothing here does I/O or reads a clock.

pub mod access;
pub mod adapter;
pub mod allowance;
pub mod approvals;
pub mod budget;
pub mod builtin;
pub mod channels;
pub mod commands;
pub mod conditions;
pub mod endpoint;
pub mod failures;
pub mod hiring;
pub mod hosting;
pub mod issues;
pub mod models;
pub mod org;
pub mod prices;
pub mod quantity;
pub mod reset;
pub mod routines;
pub mod routing;
pub mod secrets;
pub mod settings;
mod sharing;
pub mod stand_in;
pub mod tools;
pub mod trust;
mod view;
pub mod workload;

pub use view::{CompanyView, Objects, Unavailable};

#[cfg(test)]
mod testing;
