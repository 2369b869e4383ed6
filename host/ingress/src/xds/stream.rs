//! What to send one Envoy next, so that nothing is used before it is there or removed while it is in use.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Resources, Xds,
    messages::{Any, CLUSTERS, ENDPOINTS, LISTENERS, Request, Response, SECRETS},
};

/// Each waits until the Envoy has answered for those before it. Route tables and all else come last.
const ORDER: [&str; 4] = [CLUSTERS, ENDPOINTS, SECRETS, LISTENERS];

const MAX_TYPES: usize = 16;

pub struct Session<'a> {
    xds: &'a Xds,
    class: &'a str,
    /// In the order of sending.
    subscriptions: Vec<Subscription>,
    nonce: u64,
}

struct Subscription {
    type_url: String,
    /// Of clusters and listeners, an Envoy asks for all.
    names: BTreeSet<String>,
    /// Whether the Envoy waits for an answer, having asked for something new.
    is_owed: bool,
    sent: Resources,
    /// The nonce of a response that it has not answered.
    awaited: Option<String>,
}

impl<'a> Session<'a> {
    pub fn new(xds: &'a Xds, class: &'a str) -> Self {
        Self { xds, class, subscriptions: Vec::new(), nonce: 0 }
    }

    pub fn hear(&mut self, request: Request) {
        let (names, type_url) = (BTreeSet::from_iter(request.resource_names), request.type_url);
        let Some(known) = self.subscriptions.iter_mut().find(|known| known.type_url == type_url) else {
            self.subscriptions.push(Subscription {
                type_url,
                names,
                is_owed: true,
                sent: Resources::new(),
                awaited: None,
            });
            self.subscriptions
                .sort_by_key(|one| ORDER.iter().position(|known| *known == one.type_url).unwrap_or(ORDER.len()));
            return self.subscriptions.truncate(MAX_TYPES);
        };
        known.is_owed |= !names.is_subset(&known.names);
        known.sent.retain(|name, _| names.contains(name) || is_whole(&type_url));
        known.names = names;
        if known.awaited.take_if(|nonce| *nonce == request.response_nonce).is_some() {
            let rejection = request.error_detail.map(|status| status.message);
            rejection
                .iter()
                .for_each(|cause| tracing::warn!("a gateway of {} rejects {type_url}: {cause}", self.class));
            self.xds.note_answer(self.class, &type_url, rejection);
        }
    }

    pub fn next(&mut self) -> Option<Response> {
        // A cluster stays until no route can lead to it.
        let with_old_clusters = |one: &Subscription| {
            let mut wanted = self.wanted(one);
            if one.type_url == CLUSTERS {
                one.sent.iter().for_each(|(name, old)| _ = wanted.entry(name.clone()).or_insert_with(|| old.clone()));
            }
            wanted
        };
        if let Some(index) = self.subscriptions.iter().position(|one| one.is_owed) {
            return Some(self.send(index, with_old_clusters(&self.subscriptions[index])));
        }
        for (index, one) in self.subscriptions.iter().enumerate() {
            let wanted = one.awaited.is_none().then(|| with_old_clusters(one))?;
            if wanted != one.sent {
                return Some(self.send(index, wanted));
            }
        }
        let clusters = self.subscriptions.first().filter(|one| one.type_url == CLUSTERS)?;
        let wanted = Some(self.wanted(clusters)).filter(|wanted| *wanted != clusters.sent)?;
        Some(self.send(0, wanted))
    }

    fn wanted(&self, one: &Subscription) -> Resources {
        let all = self.xds.get(self.class, &one.type_url);
        let chosen = all.iter().filter(|(name, _)| is_whole(&one.type_url) || one.names.contains(*name));
        chosen.map(|(name, bytes)| (name.clone(), Arc::clone(bytes))).collect()
    }

    fn send(&mut self, index: usize, resources: Resources) -> Response {
        self.nonce += 1;
        let (one, nonce) = (&mut self.subscriptions[index], self.nonce.to_string());
        let any = |bytes: &Arc<[u8]>| Any { type_url: one.type_url.clone(), value: bytes.to_vec() };
        let response = Response {
            version_info: nonce.clone(),
            resources: resources.values().map(any).collect(),
            type_url: one.type_url.clone(),
            nonce,
        };
        // Envoy does not acknowledge an empty answer for a type that it has stopped asking for.
        let expects_answer = is_whole(&one.type_url) || !one.names.is_empty();
        (one.is_owed, one.sent, one.awaited) = (false, resources, expects_answer.then(|| response.nonce.clone()));
        response
    }
}

fn is_whole(type_url: &str) -> bool {
    type_url == CLUSTERS || type_url == LISTENERS
}

#[cfg(test)]
mod tests {
    use ebb_kube::Key;
    use ebb_sandbox::ingress::XdsResource;

    use super::*;

    const ROUTES: &str = "routes";

    fn route_to(xds: &Xds, ingress: &str, cluster: &str) {
        let resource = |type_url: &str, name: &str, base: &str, addition: &str| XdsResource {
            type_url: type_url.into(),
            name: name.into(),
            protobuf: base.into(),
            addition: addition.into(),
        };
        let resources = vec![resource(CLUSTERS, cluster, cluster, ""), resource(ROUTES, "table", "to ", cluster)];
        xds.tables.lock().entry("class".into()).or_default();
        xds.set(&Key::new("team", ingress), [("class".into(), resources)].into_iter());
    }

    /// Acknowledges each response, and returns the content of each.
    fn drain(session: &mut Session) -> Vec<String> {
        let mut seen = Vec::new();
        while let Some(Response { resources, type_url, nonce, .. }) = session.next() {
            assert!(session.next().is_none(), "it waits for the answer");
            seen.push(resources.iter().map(|any| String::from_utf8_lossy(&any.value)).collect());
            session.hear(Request {
                type_url,
                resource_names: vec!["table".into()],
                response_nonce: nonce,
                ..Request::default()
            });
        }
        seen
    }

    #[test]
    fn a_cluster_comes_before_its_route_and_goes_after_it() {
        let xds = Xds::default();
        route_to(&xds, "one", "a");
        route_to(&xds, "two", "b");
        let mut session = Session::new(&xds, "class");
        for (type_url, first) in [(CLUSTERS, "ab"), (ROUTES, "to ab")] {
            session.hear(Request {
                type_url: type_url.into(),
                resource_names: vec!["table".into()],
                ..Request::default()
            });
            assert_eq!(drain(&mut session), [first]);
        }
        route_to(&xds, "two", "c");
        assert_eq!(drain(&mut session), ["abc", "to ac", "ac"]);
        route_to(&xds, "two", "c");
        assert!(drain(&mut session).is_empty());
    }
}
