//! Applies `ebb.dev/rate-limit`. One proxy counts all requests of a Route, and the others ask it.

mod buckets;
mod owner;
#[cfg(test)]
mod tests;

use std::{
    net::{IpAddr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use ebb_api::routing::{Per, RateLimit};
use http::{HeaderMap, HeaderValue};
use parking_lot::RwLock;

use self::buckets::{Buckets, Charge};
pub use self::owner::CHARGES;
use crate::{
    descriptors::Descriptors,
    endpoint::Endpoint,
    error::RequestError,
    hashing::{hash, score},
    headers::SUBJECT,
    route_rules::RouteRules,
};

/// If so many proxies do not answer, this one counts the request itself.
const MAX_OWNERS_ASKED: usize = 2;

/// A ready proxy: the hash of its name, and how to reach it unless it is this one.
pub type Candidate = (u64, Option<Arc<Endpoint>>);

#[derive(Default)]
pub struct RateLimiter {
    buckets: Buckets,
    pub proxies: RwLock<Vec<Candidate>>,
}

impl RateLimiter {
    /// Counts a request, or refuses it. A refused request counts for no limit.
    pub async fn admit(
        &self,
        RouteRules { route, rules }: &RouteRules,
        client: IpAddr,
        headers: &HeaderMap,
        descriptors: &Descriptors,
    ) -> Result<(), RequestError> {
        let charges = Vec::from_iter(rules.rate_limits.iter().map(|limit| charge(limit, client, headers)));
        let refuse = |(index, wait): (usize, Duration)| {
            let limit = rules.rate_limits.get(index).map(|limit| limit.text.clone()).unwrap_or_default();
            RequestError::RateLimited { limit, wait }
        };
        // What the owner said earlier still holds, so most of a flood is refused without asking.
        self.buckets.check(*route, &charges).map_err(refuse)?;
        for owner in (0..MAX_OWNERS_ASKED).map_while(|_| self.owner(*route)) {
            match owner::ask(&owner, *route, &charges, descriptors).await {
                Some(answer) => {
                    self.buckets.learn(*route, &charges, &answer.debts);
                    return answer.verdict.map_err(refuse);
                }
                None => owner.pause(),
            }
        }
        self.buckets.charge(*route, &charges).verdict.map_err(refuse)
    }

    /// Answers another proxy's question, which is the value of [`CHARGES`].
    pub fn answer(&self, question: &HeaderValue) -> Option<HeaderValue> {
        let (route, charges): (u64, Vec<Charge>) = serde_json::from_slice(question.as_bytes()).ok()?;
        serde_json::to_string(&self.buckets.charge(route, &charges)).ok()?.try_into().ok()
    }

    /// Forgets the clients that have their whole allowance again, and closes idle connections.
    pub fn maintain(&self, descriptors: &Descriptors) {
        self.buckets.expire();
        self.proxies.read().iter().filter_map(|(_, peer)| peer.as_ref()).for_each(|peer| peer.close_idle(descriptors));
    }

    /// `None` if that is this proxy. One that does not answer is passed over.
    fn owner(&self, route: u64) -> Option<Arc<Endpoint>> {
        let proxies = self.proxies.read();
        let answering = proxies.iter().filter(|(_, peer)| peer.as_ref().is_none_or(|it| it.paused_until().is_none()));
        answering.max_by_key(|(name, _)| score(route, *name))?.1.clone()
    }
}

/// A request without the header counts for its address.
fn charge(limit: &RateLimit, client: IpAddr, headers: &HeaderMap) -> Charge {
    let value = match &limit.per {
        Per::Service => Some(&[][..]),
        Per::Client => None,
        Per::Header(name) => headers.get(name).map(HeaderValue::as_bytes).filter(|value| !value.is_empty()),
        Per::Subject => headers.get(SUBJECT).map(HeaderValue::as_bytes),
    };
    // One subscriber has a whole /64.
    let network = match client.to_canonical() {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64),
    };
    let bucket = match value {
        Some(value) => hash(&[limit.text.as_bytes(), value]),
        None => hash(&[limit.text.as_bytes(), &[], &network.octets()]),
    };
    Charge { bucket, cost: limit.period / limit.requests, period: limit.period }
}
