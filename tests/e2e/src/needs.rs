//! What a test may need beyond the Serving API, containers and a registry, which every run has.

use std::env;

use crate::harness::environment::variable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// No other test runs meanwhile, because this one changes ebb itself or takes all of its time.
    Exclusive,
    /// ebb's own pods, roles and webhooks, as `ebb manifests` installs them.
    Install,
    /// Two controllers and three proxies.
    Replicas,
    /// Root on the node of `tests/cluster`, to kill processes, drop packets and connect to pods.
    Node,
    /// Ingress classes other than `ebb`.
    Gateways,
    Hpas,
    /// A kubelet: pods that are not ebb's, `kubectl exec`, and a helper container beside the app.
    Kubelet,
    Scheduler,
    /// ResourceQuotas and LimitRanges.
    Quotas,
    /// Several users, and roles.
    Rbac,
    /// A registry that asks for a login.
    PrivateRegistry,
}

impl Need {
    /// By what the run script has exported.
    pub fn is_met(self) -> bool {
        let is_set = |name| env::var(name).is_ok_and(|value| !value.is_empty());
        let is_kubernetes = variable("EBB_TEST_PLATFORM") == "kubernetes";
        match self {
            Self::Exclusive => true,
            Self::PrivateRegistry => is_set("CLUSTER_PRIVATE_REGISTRY"),
            Self::Node => is_kubernetes && is_set("CLUSTER_STATE"),
            Self::Install
            | Self::Replicas
            | Self::Gateways
            | Self::Hpas
            | Self::Kubelet
            | Self::Scheduler
            | Self::Quotas
            | Self::Rbac => is_kubernetes,
        }
    }
}
