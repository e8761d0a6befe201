//! Watches the objects that the controller creates. A change to one makes its owner due.

mod gateways;
mod set;
mod workloads;

pub(crate) use self::{gateways::Gateways, set::Set, workloads::Workloads};
