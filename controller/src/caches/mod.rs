//! Watches the objects that the controller creates. A change to one makes its owner due.

mod gateways;
mod stateful_set;
mod workloads;

pub(crate) use self::{gateways::Gateways, stateful_set::CachedStatefulSet, workloads::Workloads};
