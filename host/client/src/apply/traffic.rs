//! Checks a status against the objects around it.
//!
//! A status says only whether it describes its own object's spec. A Route is Ready while it still serves the Revision
//! before, and a Service keeps its status for a moment after a change to its annotations asks for a new build.

use std::collections::BTreeSet;

use ebb_api::{
    keys,
    rollout::{IN_PROGRESS, ROLLED_BACK, USE_REPLACE, strategy},
    serving::{CONFIGURATIONS_READY, Configuration, ROUTES_READY, Revision, Route, Routing, Service},
    status::{HasConditions, READY},
};
use kube::{Api, Client, ResourceExt, api::ListParams};

use crate::state::State;

pub struct Checked {
    pub state: State,
    /// Why the newest Revision has no traffic, although there is nothing to wait for.
    pub warning: Option<String>,
}

impl From<State> for Checked {
    fn from(state: State) -> Self {
        Self { state, warning: None }
    }
}

pub struct TrafficChecker<'a> {
    pub client: &'a Client,
    pub namespace: &'a str,
    /// Whether a Route has had time to clear a failure that the Configuration's new Revision has fixed.
    pub are_failures_current: bool,
}

impl TrafficChecker<'_> {
    /// `None` for a kind that has no bearing on traffic.
    pub async fn check(&self, kind: &str, name: &str) -> kube::Result<Option<Checked>> {
        Ok(Some(match kind {
            "Service" => self.service(name).await?,
            "Configuration" => self.configuration(name).await?,
            "Route" => self.route(name).await?.into(),
            _ => return Ok(None),
        }))
    }

    fn api<K>(&self) -> Api<K>
    where
        K: kube::Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>,
    {
        Api::namespaced(self.client.clone(), self.namespace)
    }

    async fn service(&self, name: &str) -> kube::Result<Checked> {
        let service: Service = self.api().get(name).await?;
        let status = service.cloned_status();
        let state = State::of(&service.metadata, service.common(), status.routing.url.as_deref());
        if service.spec.is_manual(&service.metadata) {
            return Ok(if state.ready == Some(true) { self.route(name).await? } else { state }.into());
        }
        if service.build_inputs().is_some()
            && let Some(configuration) = self.api().get_opt(name).await?
            && awaits_rebuild(&service, &configuration)
        {
            return Ok(waiting(state, "OutOfDate", "The new build has not yet begun.".into()).into());
        }
        if state.ready == Some(false) && !self.are_failures_current && is_cured_by_annotation(&service, &state) {
            return Ok(waiting(
                state,
                "OutOfDate",
                format!("The change to {} has not yet taken effect.", keys::ROLLOUT),
            )
            .into());
        }
        let routes = service.condition(ROUTES_READY);
        // The strategy has yet to answer the new Revision's failure.
        if state.ready == Some(false) && routes.reason == IN_PROGRESS && strategy(service.annotations()).is_some() {
            return Ok(waiting(state, IN_PROGRESS, routes.message).into());
        }
        if state.ready == Some(true) {
            // Other Routes may follow its Configuration too.
            let checked = self.configuration(name).await?;
            if checked.state.ready.is_none() {
                return Ok(waiting(state, &checked.state.reason, checked.state.message).into());
            }
        }
        let unused =
            status.latest.created.filter(|newest| state.ready == Some(true) && share(&status.routing, newest) == 0);
        let warning =
            unused.map(|newest| format!("spec.traffic gives the newest Revision, {newest}, 0% of the traffic"));
        Ok(Checked { state, warning })
    }

    async fn configuration(&self, name: &str) -> kube::Result<Checked> {
        let configuration: Configuration = self.api().get(name).await?;
        let mut checked = Checked::from(State::of(&configuration.metadata, configuration.common(), None));
        let Some(newest) = configuration.cloned_status().latest.ready.filter(|_| configuration.is_ready()) else {
            return Ok(checked);
        };
        for route in &self.followers(name, &newest).await? {
            if route.has_failed() && self.are_failures_current {
                checked.warning =
                    Some(format!("the Route {} fails: {}", route.name_any(), route.condition(READY).message));
            } else if !route.is_ready() || !serves(route, &newest) {
                return Ok(not_moved(checked.state, route, &newest).into());
            }
        }
        Ok(checked)
    }

    /// Does not read the Routes of all other Services, which may be thousands. Only a Service in manual mode can have
    /// a Route that follows another's Configuration, and the newest Revision's annotation names that Route.
    async fn followers(&self, name: &str, newest: &str) -> kube::Result<Vec<Route>> {
        let (api, newest) = (self.api::<Route>(), self.api::<Revision>().get_opt(newest).await?);
        let mut routes = api.list(&ListParams::default().labels(&format!("!{}", keys::SERVICE))).await?.items;
        let annotated = newest.iter().filter_map(|revision| revision.annotations().get(keys::ROUTES));
        for other in BTreeSet::from_iter(annotated.flat_map(|names| names.split(',')).chain([name])) {
            if !other.is_empty() && routes.iter().all(|route| route.name_any() != other) {
                routes.extend(api.get_opt(other).await?);
            }
        }
        routes.retain(|route| route.spec.traffic.iter().any(|target| target.configuration() == Some(name)));
        Ok(routes)
    }

    async fn route(&self, name: &str) -> kube::Result<State> {
        let route: Route = self.api().get(name).await?;
        let state = State::of(&route.metadata, route.common(), route.cloned_status().routing.url.as_deref());
        for name in route.spec.traffic.iter().filter_map(|target| target.configuration()).filter(|_| route.is_ready()) {
            let configuration = self.api::<Configuration>().get_opt(name).await?;
            let Some(configuration) = configuration.filter(|configuration| !configuration.has_failed()) else {
                continue;
            };
            let newest = configuration.cloned_status().latest.ready.filter(|_| configuration.is_ready());
            if !newest.as_ref().is_some_and(|newest| serves(&route, newest)) {
                return Ok(not_moved(state, &route, &newest.unwrap_or_else(|| configuration.revision_name())));
            }
        }
        Ok(state)
    }
}

/// A change of annotations leaves the generation as it is, so the status does not show that it is out of date.
fn is_cured_by_annotation(service: &Service, State { reason, message, .. }: &State) -> bool {
    match strategy(service.annotations()) {
        None => reason == ROLLED_BACK,
        Some(name) => name == "replace" && reason != ROLLED_BACK && message.contains(USE_REPLACE),
    }
}

/// Whether the Service's status is from before the last change to `ebb.dev/rebuild`.
fn awaits_rebuild(service: &Service, configuration: &Configuration) -> bool {
    if !configuration.owner_references().iter().any(|owner| Some(&owner.uid) == service.metadata.uid.as_ref()) {
        return false;
    }
    let [requested, propagated] = [service.build_inputs(), configuration.build_inputs()].map(|inputs| inputs?.rebuild);
    if requested != propagated {
        // Any other condition says why the Configuration cannot be written.
        return service.condition(CONFIGURATIONS_READY) == configuration.condition(READY);
    }
    configuration.ready().is_none() || service.cloned_status().latest != configuration.cloned_status().latest
}

/// Whether the targets that follow the latest Revision have moved to `newest`. A target that names it does not count.
fn serves(route: &Route, newest: &str) -> bool {
    let mut traffic = route.status().into_iter().flat_map(|status| &status.routing.traffic);
    traffic.any(|target| target.latest_revision == Some(true) && target.revision() == Some(newest))
}

fn share(routing: &Routing, revision: &str) -> i64 {
    routing
        .traffic
        .iter()
        .filter(|target| target.revision() == Some(revision))
        .filter_map(|target| target.percent)
        .sum()
}

fn not_moved(state: State, route: &Route, revision: &str) -> State {
    let message = format!("The Route {:?} has not yet moved its traffic to Revision {revision:?}.", route.name_any());
    waiting(state, "TrafficNotMigrated", message)
}

fn waiting(state: State, reason: &str, message: String) -> State {
    State { ready: None, reason: reason.into(), message, ..state }
}
