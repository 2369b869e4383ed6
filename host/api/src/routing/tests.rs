use std::time::Duration;

use super::*;
use crate::{faults::Faults, keys::PATHS};

fn read<T>(key: &str, value: &str, reader: fn(&Entries, &Path) -> T) -> Result<T, String> {
    let faults = Faults::default();
    let read = reader(&[(key.into(), value.into())].into(), &faults.root());
    faults.into_result().map(|()| read).map_err(|faults| faults.to_string())
}

#[test]
fn rules_are_read_as_people_write_them() {
    let rules = |key, value| read(key, value, RoutingRules::read).unwrap();
    assert_eq!(rules(AFFINITY, "cookie\n").affinity, Some(Affinity::OwnCookie));
    assert_eq!(rules(AFFINITY, "cookie:JSESSIONID").affinity, Some(Affinity::Cookie("JSESSIONID".into())));
    assert_eq!(rules(AFFINITY, "header: X-User").affinity, Some(Affinity::Header(HeaderName::from_static("x-user"))));
    let limits = rules(RATE_LIMIT, "100/s,\r\n6 / m per client\n9/d per header:X-Key\n").rate_limits;
    let limits = Vec::from_iter(limits.into_iter().map(|limit| (limit.requests, limit.period, limit.per)));
    let [second, minute, day] = [1, 60, 86_400].map(Duration::from_secs);
    let key = Per::Header(HeaderName::from_static("x-key"));
    assert_eq!(limits, [(100, second, Per::Service), (6, minute, Per::Client), (9, day, key)]);
}

#[test]
fn mistakes_in_rules_are_refused() {
    for (key, values) in [
        (AFFINITY, &["", "true", "header", "header:", "header:a b", "cookie:a=b", "ip:x"][..]),
        (
            RATE_LIMIT,
            &["", "100", "0/s", "1.5/s", "1,000/s", "1/w", "1/s per user", "1/s per subject", "1/s,2/s,3/s,4/s,5/s"],
        ),
        (HEALTH_PATH, &["", "/", "healthz", "/a?b", "/a b", "/a#b", "/a/*", "/a,/b", "/é"]),
    ] {
        for value in values {
            assert!(read(key, value, RoutingRules::read).unwrap_err().contains(key), "{key}: {value}");
        }
    }
}

#[test]
fn longest_prefix_comes_first() {
    let text = "- {prefix: /api/, service: api}\n- prefix: /api/v2\n  service: next\n  stripPrefix: true\n";
    let rules = read(PATHS, text, path_rules).unwrap();
    let rules = Vec::from_iter(rules.iter().map(|rule| (&*rule.prefix, rule.strip_prefix)));
    assert_eq!(rules, [("/api/v2", true), ("/api", false)]);
}

#[test]
fn mistakes_in_paths_name_their_cause() {
    for (text, cause) in [
        ("/api: api", "must be a list"),
        ("[]", "from 1 to 100"),
        ("[{prefix: /api}]", "service"),
        ("[{prefix: /api, service: api, strip: true}]", "strip"),
        ("[{prefix: /, service: api}]", "spec.ref serves"),
        ("[{prefix: api, service: api}]", "[0].prefix"),
        ("[{prefix: /api/*, service: api}]", "no wildcard"),
        ("[{prefix: /a/../b, service: api}]", "[0].prefix"),
        ("[{prefix: /api, service: api.other}]", "in this namespace"),
        ("[{prefix: /api, service: one}, {prefix: /api/, service: two}]", "twice"),
    ] {
        let error = read(PATHS, text, path_rules).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}
