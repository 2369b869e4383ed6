use kube::api::ObjectMeta;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};

use super::*;
use crate::autoscaling::Bounds;

fn entries(pairs: &[(&str, &str)]) -> Entries {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

fn config(map: &str, pairs: &[(&str, &str)]) -> Config {
    Config::default().with_map(map, &entries(pairs)).unwrap()
}

#[test]
fn empty_maps_and_examples_give_the_defaults() {
    for map in MAPS {
        assert_eq!(config(map, &[("_example", "anything: [")]), Config::default(), "{map}");
    }
}

#[test]
fn every_fault_is_named_by_its_key() {
    for (map, pairs) in [
        ("config-autoscaler", &[("min-scale", "-1"), ("initial-scale", "0"), ("enable-scale-to-zero", "no")][..]),
        ("config-defaults", &[("revision-timeout-seconds", "601"), ("revision-cpu-limit", "1 core")]),
        ("config-defaults", &[("container-name-template", "Upper"), ("container-concurrency-max-limit", "0")]),
        ("config-deployment", &[("progressDeadline", "1.5s"), ("digest-resolution-timeout", "0s")]),
        ("config-domain", &[("a.org", "selector: ["), ("b.org", "selectr: {a: b}"), ("Not_A_Host", "")]),
        ("config-deployment", &[("runtime-class-name", "gvisor"), ("pod-is-always-schedulable", "maybe")]),
        ("config-deployment", &[("runner-min-replicas", "0"), ("runner-memory-limit", "0")]),
        ("config-gc", &[("retain-since-create-time", "2d"), ("max-non-active-revisions", "19")]),
        ("config-features", &[("multi-container", "true")]),
        (LOGGING, &[("loglevel.webhook", "loud"), ("zap-logger-config", r#"{"level": "all"}"#)]),
        (OBSERVABILITY, &[("metrics-protocol", "stdout"), ("tracing-protocol", "zipkin")]),
        (OBSERVABILITY, &[("tracing-sampling-rate", "NaN"), ("request-metrics-export-interval", "-1s")]),
        (OBSERVABILITY, &[("logging.request-log-template", "{{.Request.Verb}}"), ("logging.enable-request-log", "on")]),
        ("config-network", &[("domain-template", "{{.Name"), ("tag-template", "{{.Tag}}.{{.Name}}")]),
        ("config-network", &[("domain-template", "{{.Nmae}}.{{.Domain}}")]),
    ] {
        let faults = Config::default().with_map(map, &entries(pairs)).unwrap_err().to_string();
        assert_eq!(faults.lines().count(), pairs.len(), "{faults}");
        for (key, _) in pairs {
            assert!(faults.contains(&format!("data[{key}]: ")), "{key} is missing from {faults}");
        }
    }
}

#[test]
fn runners_defaults_give_way_to_settings_and_settings_must_agree() {
    let pairs = [("runner-memory-request", "3Gi"), ("runner-cpu-limit", "50m"), ("runner-min-replicas", "12")];
    let runner = config("config-deployment", &pairs).deployment.runner;
    let amounts = entries(&[("cpu", "50m"), ("memory", "3Gi")]);
    assert_eq!((runner.resources.memory_limit(), runner.max_replicas), (3 << 30, 12));
    assert_eq!(runner.resources, Resources { requests: amounts.clone(), limits: amounts });

    let contradictions = [("runner-memory-limit", "1Gi"), ("runner-max-replicas", "2")];
    let all = entries(&[&pairs[..], &contradictions].concat());
    let faults = Config::default().with_map("config-deployment", &all).unwrap_err().to_string();
    assert!(faults.contains("at most runner-memory-limit") && faults.contains("at least runner-min-"), "{faults}");
}

#[test]
fn most_specific_selector_picks_the_domain() {
    let domains = config(
        "config-domain",
        &[
            ("z.org", ""),
            ("y.org", "# everything else\n"),
            ("team.org", "selector:\r\n  team: blue\r\n"),
            ("prod.org", "selector: {team: blue, prod: true}"),
        ],
    )
    .domains;
    assert_eq!(domains.find(&entries(&[("team", "red")])), Some("y.org"));
    assert_eq!(domains.find(&entries(&[("team", "blue")])), Some("team.org"));
    assert_eq!(domains.find(&entries(&[("team", "blue"), ("prod", "true")])), Some("prod.org"));
    assert_eq!(Config::default().domains.find(&Entries::new()), None);
}

#[test]
fn templates_see_labels_and_annotations() {
    let template = r#"{{.Name}}{{if index .Annotations "sub"}}.{{index .Annotations "sub"}}{{end}}.{{.Domain}}"#;
    let network = config("config-network", &[("domainTemplate", template)]).network;
    let mut route = ObjectMeta { name: Some("app".into()), ..ObjectMeta::default() };
    assert_eq!(network.host(&route, "app", "example.com").unwrap(), "app.example.com");
    route.annotations = Some(entries(&[("sub", "shop")]));
    assert_eq!(network.host(&route, "next-app", "example.com").unwrap(), "next-app.shop.example.com");
    assert_eq!(network.tagged_name(&route, "next").unwrap(), "next-app");
}

#[test]
fn bounds_stay_consistent_whatever_is_stored() {
    for (map, annotations, min, max, initial, fault) in [
        (&[][..], &[][..], 0, None, 1, false),
        (&[("enable-scale-to-zero", "false")], &[], 1, None, 1, false),
        (&[("max-scale", "5")], &[("minScale", "9"), ("initial-scale", "7")], 5, Some(5), 5, false),
        (&[("max-scale", "5")], &[("max-scale", "0")], 0, None, 1, false),
        (&[("max-scale-limit", "3")], &[("max-scale", "0")], 0, Some(3), 1, true),
        (&[], &[("min-scale", "4"), ("max-scale", "2")], 2, Some(2), 1, true),
        (&[("min-scale", "2")], &[("min-scale", "many")], 2, None, 1, true),
    ] {
        let full = annotations.iter().map(|&(key, value)| (format!("autoscaling.knative.dev/{key}"), value.into()));
        let faults = Faults::default();
        let bounds = Bounds::read(&full.collect(), &config(AUTOSCALER, map).autoscaler, &faults.root());
        assert_eq!(bounds, Bounds { min, max, initial }, "{map:?} {annotations:?}");
        assert_eq!(faults.into_result().is_err(), fault, "{map:?} {annotations:?}");
    }
}

#[test]
fn old_spellings_mean_the_same() {
    for (map, old, new, value) in [
        ("config-deployment", "progressDeadline", "progress-deadline", "5s"),
        ("config-gc", "stale-revision-create-delay", "retain-since-create-time", "1h"),
        ("config-gc", "stale-revision-timeout", "retain-since-last-active-time", "Disabled"),
        ("config-gc", "stale-revision-minimum-generations", "min-non-active-revisions", "1"),
        ("config-network", "clusteringress.class", "ingress-class", "other"),
        ("config-network", "rolloutDuration", "rollout-duration", "90"),
    ] {
        assert_eq!(config(map, &[(old, value)]), config(map, &[(new, value)]), "{old}");
        assert_ne!(config(map, &[(old, value)]), Config::default(), "{old}");
    }
}

#[test]
fn key_with_no_effect_gets_a_warning() {
    for (map, key, value, words) in [
        ("config-network", "mesh-compatibility-mode", "enabled", Some("straight to pods")),
        ("config-network", "mesh-compatibility-mode", "auto", None),
        ("config-network", "domain-templat", "x", Some("spelling")),
        ("config-network", "autoTLS", "Enabled", None),
        ("config-features", "kubernetes.podspec-afinity", "enabled", Some("spelling")),
        ("config-features", "kubernetes.podspec-affinity", "enabled", None),
        ("config-gc", "_example", "x", None),
        (LOGGING, "loglevel.queueproxy", "debug", Some("no queue-proxy")),
        (OBSERVABILITY, "tracing-endpoint", "http://collector", None),
        (OBSERVABILITY, "tracing-rate", "1", Some("spelling")),
        ("config-autoscaler", "activator-capacity", "5", Some("only hop")),
        ("config-autoscaler", "a-policys-own", "5", None),
        ("config-domain", "example.com", "", None),
    ] {
        let warnings = Config::warnings(map, &entries(&[(key, value)]));
        assert_eq!(warnings.len(), usize::from(words.is_some()), "{key}: {warnings:?}");
        assert!(warnings.iter().zip(words).all(|(warning, words)| warning.contains(words)), "{warnings:?}");
    }
}

#[test]
fn most_specific_selector_picks_the_runtime_class() {
    let classes = "gvisor: {}\nkata:\n  selector: {tier: gold}\n\"\":\n  selector: {trusted: \"yes\"}\n";
    let classes = config("config-deployment", &[("runtime-class-name", classes)]).deployment.runtime_classes;
    let found = [&[][..], &[("tier", "gold")], &[("trusted", "yes")]].map(|labels| classes.find(&entries(labels)));
    assert_eq!(found, [Some("gvisor"), Some("kata"), Some("")]);
    assert_eq!(config("config-deployment", &[("runtime-class-name", "")]), Config::default());
}

#[test]
fn collector_needs_a_protocol_and_a_url() {
    let read = |pairs: &[_]| Config::default().with_map(OBSERVABILITY, &entries(pairs)).map_err(|it| it.to_string());
    let url = |endpoint| match read(&[("metrics-protocol", "grpc"), ("metrics-endpoint", endpoint)]) {
        Ok(Config { observability: Observability { metrics: Metrics::Pushed { to, .. }, .. }, .. }) => {
            Some(to.url.to_string())
        }
        _ => None,
    };
    assert_eq!(url("collector:4317").unwrap(), "https://collector:4317/");
    assert_eq!(url("http://[::1]/v1/metrics").unwrap(), "http://[::1]/v1/metrics");
    for endpoint in ["", ":4317", "ftp://collector", "http://me:secret@collector", "http://collector:99999", "a b"] {
        assert_eq!(url(endpoint), None, "{endpoint}");
    }
    assert!(read(&[("tracing-protocol", "grpc")]).unwrap_err().contains("data[tracing-endpoint]: must be set"));
    assert!(read(&[("tracing-endpoint", "a:1")]).unwrap_err().contains("data[tracing-protocol]: must be set"));
}

#[test]
fn request_log_template_sees_what_go_would() {
    let template = r#"{{js .Request.RequestURI}} {{.Request.URL.Path}} {{.Request.ContentLength}} {{.Response.Code}}
        {{- " "}}{{.Response.Latency}}s {{index .Request.Header "X-Request-Id"}} {{.Revision.Name}}"#;
    let pairs = [("logging.enable-request-log", "true"), ("logging.request-log-template", template)];
    let format = config(OBSERVABILITY, &pairs).observability.request_log.unwrap().format.unwrap();
    let record = RequestRecord {
        target: "/a?\"b".into(),
        headers: vec![("x-request-id".into(), "7".into())],
        code: 200,
        seconds: 0.25,
        revision: "app-00001".into(),
        ..RequestRecord::default()
    };
    assert_eq!(format.render(&record).unwrap(), r#"/a?\"b /a -1 200 0.25s [7] app-00001"#);
}

#[test]
fn a_duration_has_the_same_maximum_as_in_go() {
    assert!(rules::SECONDS.parse("2562047h").is_some());
    for text in ["2562048h", "18446744073709549568s"] {
        assert_eq!(rules::SECONDS.parse(text), None, "{text}");
    }
}

const VALUE: &str = concat!(
    r"(0|1|-1|2147483648|1e400|NaN|9999999h|5s|Ei|true|enabled|grpc|http://|\[::1\]|10\.0\.0\.0/8",
    r"|selector: |\{a: b\}|\{\{|\[|&a |\*a|é|,| |\n){0,3}",
);

const TEMPLATE_PIECES: [&str; 12] = [
    "{{.Name}}",
    "{{.Namespace}}",
    ".{{.Domain}}",
    "{{if .Name}}",
    "{{else}}",
    "{{end}}",
    "{{len .Name}}",
    "{{99999999999999999999}}",
    "{{",
    "a",
    "-",
    "é",
];

/// The keys that ebb reads from the map, and a domain for config-domain.
fn keys_of(map: &str) -> Vec<String> {
    let (empty, faults, known_keys) = (Entries::new(), Faults::default(), RefCell::default());
    Config::default().read(map, &Reader::new(&empty, &faults.root()).recording_keys(&known_keys));
    let mut keys = Vec::from_iter(known_keys.into_inner());
    keys.push("example.com".into());
    keys.sort();
    keys
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_duration_is_the_sum_of_its_parts(parts in vec((0..100_000_u64, 0..3_usize), 1..5)) {
        let units = [("s", 1_u64), ("m", 60), ("h", 3600)];
        let text: String = parts.iter().map(|&(count, unit)| count.to_string() + units[unit].0).collect();
        let seconds: u64 = parts.iter().map(|&(count, unit)| count * units[unit].1).sum();
        prop_assert_eq!(rules::SECONDS.parse(&text).map(|duration| duration.as_secs()), Some(seconds));
    }

    #[test]
    fn any_duration_can_be_added_to_a_time(
        text in r"[-+]?((0|1|\.5|2562047|9999999999|18446744073709549568|é)(ns|µs|s|s|m|h|h|d)){0,3}",
    ) {
        if let Some(duration) = rules::ANY_DURATION.parse(&text) {
            prop_assert!(jiff::Timestamp::UNIX_EPOCH.checked_add(duration).is_ok());
        }
    }

    #[test]
    fn any_map_is_accepted_or_refused_by_its_key(pairs in vec((any::<Index>(), VALUE), 1..4)) {
        for map in MAPS {
            let keys = keys_of(map);
            let chosen = pairs.iter().map(|(key, value)| (keys[key.index(keys.len())].clone(), value.clone()));
            let data: Entries = chosen.collect();
            match Config::default().with_map(map, &data) {
                Ok(config) => prop_assert_eq!(config.with_map(map, &Entries::new()).unwrap(), Config::default()),
                Err(faults) => prop_assert!(faults.to_string().starts_with("data["), "{}", faults),
            }
        }
    }

    #[test]
    fn a_template_that_is_accepted_gives_a_host(pieces in vec(select(TEMPLATE_PIECES.to_vec()), 1..6)) {
        let data = entries(&[("domain-template", pieces.concat().as_str())]);
        match Config::default().with_map("config-network", &data) {
            Ok(config) => {
                let route = ObjectMeta { namespace: Some("team".into()), ..ObjectMeta::default() };
                prop_assert!(crate::names::is_host(&config.network.host(&route, "app", "example.com").unwrap()));
            }
            Err(faults) => prop_assert!(faults.to_string().starts_with("data[domain-template]: must be ")),
        }
    }
}
