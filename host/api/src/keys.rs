//! The labels and annotations that mean something to ebb.

use crate::{
    Entries,
    autoscaling::{KNATIVE_PREFIX, PREFIX},
};

pub const SERVICE: &str = "serving.knative.dev/service";
pub const SERVICE_UID: &str = "serving.knative.dev/serviceUID";
pub const CONFIGURATION: &str = "serving.knative.dev/configuration";
pub const CONFIGURATION_UID: &str = "serving.knative.dev/configurationUID";
pub const CONFIGURATION_GENERATION: &str = "serving.knative.dev/configurationGeneration";
pub const REVISION: &str = "serving.knative.dev/revision";
pub const REVISION_UID: &str = "serving.knative.dev/revisionUID";
pub const ROUTE: &str = "serving.knative.dev/route";
pub const ROUTE_NAMESPACE: &str = "serving.knative.dev/routeNamespace";
pub const DOMAIN_MAPPING_UID: &str = "serving.knative.dev/domainMappingUID";
pub const ROUTES: &str = "serving.knative.dev/routes";
pub const ROUTING_STATE: &str = "serving.knative.dev/routingState";
pub const ROUTING_STATE_MODIFIED: &str = "serving.knative.dev/routingStateModified";
pub const CREATOR: &str = "serving.knative.dev/creator";
pub const LAST_MODIFIER: &str = "serving.knative.dev/lastModifier";
pub const NO_GC: &str = "serving.knative.dev/no-gc";
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// On a Wasm Revision: the hosts to which it may send requests.
pub const ALLOWED_HOSTS: &str = "ebb.dev/allowed-hosts";
/// On a Wasm template: `pod` keeps its revisions out of the shared runner.
pub const ISOLATION: &str = "ebb.dev/isolation";
/// The label of a shared runner's objects.
pub const RUNNER: &str = "ebb.dev/runner";

/// On a Service: the namespaces and service accounts that may call it from inside the cluster.
pub const ALLOW_CALLERS: &str = "ebb.dev/allow-callers";
/// On a Service: who must have issued a request's bearer token, and for whom.
pub const JWT_ISSUER: &str = "ebb.dev/jwt-issuer";
pub const JWT_AUDIENCE: &str = "ebb.dev/jwt-audience";

/// On a Service or a Route: the name of the strategy that moves its traffic to each new Revision.
pub const ROLLOUT: &str = "ebb.dev/rollout";
/// On a Service or a Route: what keeps a client with its revision and its pod.
pub const AFFINITY: &str = "ebb.dev/affinity";
pub const RATE_LIMIT: &str = "ebb.dev/rate-limit";
/// On a Service or a Route: a path whose requests wake nothing.
pub const HEALTH_PATH: &str = "ebb.dev/health-path";
/// On a DomainMapping: the Services that answer under some of its paths.
pub const PATHS: &str = "ebb.dev/paths";

/// A hash of what the controller last applied. Comparing with the stored object cannot show that a field must go.
pub const APPLIED: &str = "ebb.dev/applied";

/// On a pod that shares its address with others: the port at which it takes requests.
pub const HOST_PORT: &str = "ebb.dev/host-port";

/// On a pod that can stand by: the port at which it takes the proxies' holds. Like [`HOST_PORT`], the value counts only
/// where pods share an address.
pub const WAKE_PORT: &str = "ebb.dev/wake-port";

/// On a pod that has been in standby: the requests that its containers had before, as JSON.
pub const ORIGINAL_REQUESTS: &str = "ebb.dev/original-requests";

/// Of two ready pods, a ReplicaSet removes the one with the lower cost.
pub const POD_DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// On a pod to which KServe is expected to add its agent.
pub const KSERVE_AGENT: &str = "ebb.dev/kserve-agent";

/// On a pod whose helper takes requests over TLS.
pub const INTERNAL_TLS: &str = "ebb.dev/internal-tls";

/// Labels the Secrets with the helpers' keys.
pub const HELPER_SECRET: &str = "ebb.dev/helper-secret";
/// Selects the pull secrets in ebb's namespace that the operator shares with apps' namespaces, for the helper's image.
pub const SHARED_PULL_SECRETS: &str = "ebb.dev/helper-pull-secret=true";
/// Labels the copies of those.
pub const PULL_SECRET_COPY: &str = "ebb.dev/pull-secret-copy";
/// On a Deployment of the install: its count of pods, unless somebody chooses one.
pub const DEFAULT_REPLICAS: &str = "ebb.dev/default-replicas";

/// On ebb's own pods: `controller` or `proxy`.
pub const COMPONENT: &str = "app.kubernetes.io/component";
/// Selects everything that the install creates.
pub const SYSTEM_SELECTOR: &str = "app.kubernetes.io/name=ebb";
/// Selects the pods of Knative's controllers, which would write the same objects as ebb.
pub const KNATIVE_PODS_SELECTOR: &str = "app in (controller,autoscaler,autoscaler-hpa,net-kourier-controller,net-istio-controller,\
    net-contour-controller,net-gateway-api-controller),app.kubernetes.io/name!=ebb";

pub const VISIBILITY: Aliases = Aliases(&["networking.knative.dev/visibility", "serving.knative.dev/visibility"]);
pub const CLUSTER_LOCAL: &str = "cluster-local";
pub const INGRESS_CLASS: Aliases =
    Aliases(&["networking.knative.dev/ingress.class", "networking.knative.dev/ingress-class"]);
pub const HTTP_PROTOCOL: Aliases =
    Aliases(&["networking.knative.dev/http-protocol", "networking.knative.dev/httpOption"]);
pub const CERTIFICATE_CLASS: Aliases =
    Aliases(&["networking.knative.dev/certificate.class", "networking.knative.dev/certificate-class"]);
pub const DISABLE_TLS: Aliases = Aliases(&[
    "networking.knative.dev/disable-external-domain-tls",
    "networking.knative.dev/disable-auto-tls",
    "networking.knative.dev/disableAutoTLS",
]);
pub const PROGRESS_DEADLINE: Aliases = Aliases(&["serving.knative.dev/progress-deadline"]);
pub const ROLLOUT_DURATION: Aliases =
    Aliases(&["serving.knative.dev/rollout-duration", "serving.knative.dev/rolloutDuration"]);
/// On a Route: the longest that a change of traffic waits for pods.
pub const SCALE_AHEAD: Aliases = Aliases(&["ebb.dev/scale-ahead"]);

pub const SCALING_CLASS: Aliases = Aliases(&["autoscaling.knative.dev/class"]);
pub const MIN_SCALE: Aliases = Aliases(&["autoscaling.knative.dev/min-scale", "autoscaling.knative.dev/minScale"]);
pub const MAX_SCALE: Aliases = Aliases(&["autoscaling.knative.dev/max-scale", "autoscaling.knative.dev/maxScale"]);
pub const INITIAL_SCALE: Aliases =
    Aliases(&["autoscaling.knative.dev/initial-scale", "autoscaling.knative.dev/initialScale"]);

/// Whether an annotation is addressed to the autoscaler.
pub fn is_scaling(key: &str) -> bool {
    key.starts_with(KNATIVE_PREFIX) || key.starts_with(PREFIX)
}

/// The spellings of one key. The first that is present wins.
#[derive(Clone, Copy)]
pub struct Aliases(pub &'static [&'static str]);

impl Aliases {
    pub const fn preferred(self) -> &'static str {
        self.0[0]
    }

    /// The key as it is spelled in `entries`, and its value.
    pub fn find(self, entries: &Entries) -> Option<(&'static str, &str)> {
        self.0.iter().find_map(|&key| Some((key, entries.get(key)?.as_str())))
    }

    pub fn get(self, entries: &Entries) -> Option<&str> {
        self.find(entries).map(|(_, value)| value)
    }

    pub fn contains(self, key: &str) -> bool {
        self.0.contains(&key)
    }
}
