//! The kinds of `serving.knative.dev/v1`.

mod configuration;
mod equivalence;
mod obstacles;
mod revision;
mod route;
mod service;

pub use configuration::{Configuration, ConfigurationSpec, ConfigurationStatus, GENERATION_OFFSET, LatestRevisions};
pub use revision::{
    CONTAINER_HEALTHY, ContainerStatus, DEFAULT_PORT, DEFAULT_TIMEOUT_SECONDS, RESOURCES_AVAILABLE, Revision,
    RevisionSpec, RevisionStatus, RevisionTemplate, RoutingState,
};
pub use route::{
    ALL_TRAFFIC_ASSIGNED, Address, CERTIFICATE_PROVISIONED, INGRESS_READY, PUBLIC, Route, RouteSpec, RouteStatus,
    Routing, TrafficTarget,
};
pub use service::{CONFIGURATIONS_READY, ROUTES_READY, Service, ServiceSpec, ServiceStatus};
