//! The spec of a VirtualService.

use std::collections::BTreeSet;

use ebb_ingress_kit::{escape_header_value, map};
use ebb_sdk::{
    Entries,
    ingress::{Input, Path, Rule, Visibility},
};
use serde_json::{Value, json};

/// Puts public rules on the gateways in `public`, and the others on those in `private`. `None` if no rule has a gateway.
pub fn virtual_service(input: &Input, public: &[String], private: &[String]) -> Option<Value> {
    let (mut hosts, mut used, mut routes) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    let gateways_of = |rule: &Rule| if rule.visibility == Visibility::External { public } else { private };
    for rule in &input.kingress.rules {
        let gateways = gateways_of(rule);
        if gateways.is_empty() {
            continue;
        }
        hosts.extend(&rule.hosts);
        used.extend(gateways);
        // A bare prefix would also match a longer host of another rule.
        let is_only_rule = input.kingress.rules.iter().filter(|other| !gateways_of(other).is_empty()).count() == 1;
        let named = rule.hosts.iter().flat_map(|host| [json!({"exact": host}), json!({"prefix": format!("{host}:")})]);
        let authorities = if is_only_rule { vec![Value::Null] } else { named.collect() };
        for path in &rule.paths {
            let matches = |scheme: Value| {
                Value::from_iter(authorities.iter().map(|authority| {
                    let headers = map(&path.match_headers, |value| json!({"exact": value}));
                    json!({"gateways": gateways, "scheme": scheme, "authority": authority, "uri": {"prefix": path.prefix}, "headers": headers})
                }))
            };
            if path.redirect_to_https {
                let redirect = json!({"scheme": "https", "redirectCode": 301});
                routes.push(json!({"match": matches(json!({"exact": "http"})), "redirect": redirect}));
            }
            routes.push(route(input, path, matches(Value::Null)));
        }
    }
    (!routes.is_empty()).then(|| json!({"hosts": hosts, "gateways": used, "http": routes}))
}

fn route(input: &Input, path: &Path, matches: Value) -> Value {
    let destinations = path.splits.iter().map(|split| {
        let host = format!("{}.{}.svc.{}", split.service.name, split.service.namespace, input.cluster_domain);
        json!({"destination": {"host": host, "port": {"number": split.port}}, "weight": split.percent, "headers": set(&split.set_headers)})
    });
    json!({
        "match": matches,
        "route": Value::from_iter(destinations),
        "rewrite": path.rewrite_host.as_ref().map(|host| json!({"authority": host})),
        "headers": set(&path.set_headers),
        // Only requests that never reached a backend are retried.
        "retries": {"attempts": 2, "retryOn": "connect-failure,refused-stream"},
    })
}

fn set(headers: &Entries) -> Option<Value> {
    map(headers, |value| escape_header_value(value).into()).map(|headers| json!({"request": {"set": headers}}))
}
