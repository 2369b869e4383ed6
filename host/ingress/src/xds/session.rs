//! What to send one Envoy next, so that nothing is used before it is there or removed while it is in use.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    messages::{Any, CLUSTERS, DiscoveryRequest, DiscoveryResponse, ENDPOINTS, LISTENERS, SECRETS},
    store::{Resources, XdsStore},
};
use crate::log;

/// A type is sent only once the Envoy has acknowledged the types before it. Route tables and all others come last.
const ORDER: [&str; 4] = [CLUSTERS, ENDPOINTS, SECRETS, LISTENERS];

const MAX_TYPES: usize = 16;

pub struct Session<'a> {
    xds: &'a XdsStore,
    class: &'a str,
    /// In the order of sending.
    types: Vec<TypeState>,
    nonce: u64,
}

struct TypeState {
    type_url: String,
    /// The resources that the Envoy asks for. Clusters and listeners are always all sent.
    names: BTreeSet<String>,
    /// Whether the Envoy waits for a response, having asked for something new.
    needs_response: bool,
    sent: Resources,
    /// The nonce of a response that the Envoy has not acknowledged.
    unacked_nonce: Option<String>,
}

impl<'a> Session<'a> {
    pub fn new(xds: &'a XdsStore, class: &'a str) -> Self {
        Self { xds, class, types: Vec::new(), nonce: 0 }
    }

    pub fn on_request(&mut self, request: DiscoveryRequest) {
        let (names, type_url) = (BTreeSet::from_iter(request.resource_names), request.type_url);
        let Some(known) = self.types.iter_mut().find(|known| known.type_url == type_url) else {
            self.types.push(TypeState {
                type_url,
                names,
                needs_response: true,
                sent: Resources::new(),
                unacked_nonce: None,
            });
            self.types.sort_by_key(|one| ORDER.iter().position(|known| *known == one.type_url).unwrap_or(ORDER.len()));
            return self.types.truncate(MAX_TYPES);
        };
        known.needs_response |= !names.is_subset(&known.names);
        known.sent.retain(|name, _| names.contains(name) || is_wildcard(&type_url));
        known.names = names;
        if known.unacked_nonce.take_if(|nonce| *nonce == request.response_nonce).is_some() {
            let rejection = request.error_detail.map(|status| status.message);
            rejection.iter().for_each(
                |cause| tracing::warn!(target: log::INGRESS, "a gateway of {} rejects {type_url}: {cause}", self.class),
            );
            self.xds.record_ack(self.class, &type_url, rejection);
        }
    }

    pub fn next(&mut self) -> Option<DiscoveryResponse> {
        // A cluster stays until no route can lead to it.
        let with_old_clusters = |one: &TypeState| {
            let mut wanted = self.wanted(one);
            if one.type_url == CLUSTERS {
                one.sent.iter().for_each(|(name, old)| _ = wanted.entry(name.clone()).or_insert_with(|| old.clone()));
            }
            wanted
        };
        if let Some(index) = self.types.iter().position(|one| one.needs_response) {
            return Some(self.send(index, with_old_clusters(&self.types[index])));
        }
        for (index, one) in self.types.iter().enumerate() {
            let wanted = one.unacked_nonce.is_none().then(|| with_old_clusters(one))?;
            if wanted != one.sent {
                return Some(self.send(index, wanted));
            }
        }
        let clusters = self.types.first().filter(|one| one.type_url == CLUSTERS)?;
        let wanted = Some(self.wanted(clusters)).filter(|wanted| *wanted != clusters.sent)?;
        Some(self.send(0, wanted))
    }

    fn wanted(&self, one: &TypeState) -> Resources {
        let all = self.xds.get(self.class, &one.type_url);
        let chosen = all.iter().filter(|(name, _)| is_wildcard(&one.type_url) || one.names.contains(*name));
        chosen.map(|(name, bytes)| (name.clone(), Arc::clone(bytes))).collect()
    }

    fn send(&mut self, index: usize, resources: Resources) -> DiscoveryResponse {
        self.nonce += 1;
        let (one, nonce) = (&mut self.types[index], self.nonce.to_string());
        let any = |bytes: &Arc<[u8]>| Any { type_url: one.type_url.clone(), value: bytes.to_vec() };
        let response = DiscoveryResponse {
            version_info: nonce.clone(),
            resources: resources.values().map(any).collect(),
            type_url: one.type_url.clone(),
            nonce,
        };
        // Envoy does not acknowledge an empty response for a type that it has stopped asking for.
        let expects_ack = is_wildcard(&one.type_url) || !one.names.is_empty();
        (one.needs_response, one.sent, one.unacked_nonce) =
            (false, resources, expects_ack.then(|| response.nonce.clone()));
        response
    }
}

fn is_wildcard(type_url: &str) -> bool {
    type_url == CLUSTERS || type_url == LISTENERS
}

#[cfg(test)]
mod tests {
    use ebb_kube::Key;
    use ebb_plugins::classes::Setup;
    use ebb_sandbox::ingress::{Needs, XdsResource};

    use super::*;

    const ROUTES: &str = "routes";

    fn route_to(xds: &XdsStore, ingress: &str, cluster: &str) {
        let resource = |type_url: &str, name: &str, base: &str, addition: &str| XdsResource {
            type_url: type_url.into(),
            name: name.into(),
            protobuf: base.into(),
            addition: addition.into(),
        };
        let resources = vec![resource(CLUSTERS, cluster, cluster, ""), resource(ROUTES, "table", "to ", cluster)];
        let needs = Needs { reads: vec![], endpoints: false, xds: vec![] };
        xds.set_setup("class", &Arc::new(Setup { configuration: vec![], needs }));
        xds.set(&Key::new("team", ingress), [("class".into(), resources)].into_iter());
    }

    /// Acknowledges each response, and returns the content of each.
    fn drain(session: &mut Session) -> Vec<String> {
        let mut seen = Vec::new();
        while let Some(DiscoveryResponse { resources, type_url, nonce, .. }) = session.next() {
            assert!(session.next().is_none(), "it waits for the acknowledgement");
            seen.push(resources.iter().map(|any| String::from_utf8_lossy(&any.value)).collect());
            session.on_request(DiscoveryRequest {
                type_url,
                resource_names: vec!["table".into()],
                response_nonce: nonce,
                ..DiscoveryRequest::default()
            });
        }
        seen
    }

    #[test]
    fn a_cluster_comes_before_its_route_and_goes_after_it() {
        let xds = XdsStore::default();
        route_to(&xds, "one", "a");
        route_to(&xds, "two", "b");
        let mut session = Session::new(&xds, "class");
        for (type_url, first) in [(CLUSTERS, "ab"), (ROUTES, "to ab")] {
            session.on_request(DiscoveryRequest {
                type_url: type_url.into(),
                resource_names: vec!["table".into()],
                ..DiscoveryRequest::default()
            });
            assert_eq!(drain(&mut session), [first]);
        }
        route_to(&xds, "two", "c");
        assert_eq!(drain(&mut session), ["abc", "to ac", "ac"]);
        route_to(&xds, "two", "c");
        assert!(drain(&mut session).is_empty());
    }
}
