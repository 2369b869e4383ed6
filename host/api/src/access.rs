//! Who may call a Service: what its annotations ask for, and what the NetworkPolicies of its namespace admit.

mod caller;
mod gateways;
mod isolation;
mod pod_selectors;
mod policy;
mod rules;
#[cfg(test)]
mod tests;

pub use caller::{Caller, Labels, Workload};
pub use gateways::{Gateway, GatewayRole, OTHER_GATEWAYS};
pub use isolation::Isolation;
pub use pod_selectors::{IndexKey, PodPair, index_keys, lookup_keys};
pub use policy::{IngressPolicy, Peer, is_written_by_ebb, policy_name};
pub use rules::{AccessRules, AllowedCallers, KEYS, TokenRule, is_requested};
