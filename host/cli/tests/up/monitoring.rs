//! Metrics, traces and the request log.

use std::net::TcpListener;

use opentelemetry_proto::tonic::{
    collector::{metrics::v1::ExportMetricsServiceRequest, trace::v1::ExportTraceServiceRequest},
    common::v1::{KeyValue, any_value},
    metrics::v1::metric::Data,
};
use serde_json::{Value, json};

use crate::{
    collector::Collector,
    harness::{Home, HttpClient, Up, assert_has, eventually, guest},
};

const APP: &str = r#"namespace="default",service="app",configuration="app",revision="app-00001""#;
const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

fn map(name: &str, data: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "knative-serving"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

fn observability(data: Value) -> Value {
    map("config-observability", data)
}

struct Metrics(HttpClient);

impl Metrics {
    fn text(&self) -> String {
        self.0.send("GET /metrics HTTP/1.0\r\n\r\n").expect("an answer").1
    }

    fn value(&self, series: &str) -> Option<f64> {
        self.text().lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    #[track_caller]
    fn until(&self, series: &str, check: impl Fn(f64) -> bool) {
        eventually(&format!("{series} is as expected"), || self.value(series).filter(|value| check(*value)));
    }
}

/// With the Service `app`, which has no pod yet.
fn start(home: &Home) -> (Up, Metrics) {
    let up = home.up(&["--metrics-port", "0"]);
    let port = up.lines.port_after("Metrics are at http://127.0.0.1:");
    let zero = map("config-autoscaler", json!({"allow-zero-initial-scale": "true", "initial-scale": "0"}));
    home.apply(format!("{zero}\n---\n{}", guest("app")));
    (up, Metrics(HttpClient(port)))
}

/// The `traceparent` that the app is given.
fn traced(http: HttpClient, headers: &str) -> String {
    let request = format!("GET /header/traceparent?secret HTTP/1.0\r\nhost: app.default.localhost\r\n{headers}\r\n");
    http.send(&request).expect("an answer").1
}

fn has(attributes: &[KeyValue], key: &str, text: &str) -> bool {
    let value = attributes.iter().find(|it| it.key == key).and_then(|it| it.value.clone()?.value);
    value == Some(any_value::Value::StringValue(text.into()))
}

#[test]
fn a_revision_is_counted_until_it_is_deleted() {
    let home = Home::new();
    let (up, metrics) = start(&home);
    let own = |name: &str| format!("ebb_{name}{{{APP}}}");
    // Only a revision with pods of its own has cold starts.
    let (mut isolated, cold_labels) = (guest("cold"), APP.replace("app", "cold"));
    isolated["spec"]["template"]["metadata"] = json!({"annotations": {"ebb.dev/isolation": "pod"}});
    home.apply(isolated);
    let cold = |name: &str| format!("ebb_{name}{{{cold_labels}}}");
    metrics.until(&cold("cold_start_duration_seconds_count"), |count| count == 0.0);
    assert_eq!(up.http.post("cold", "/").0, 200);
    assert_eq!(["/", "/", "/crash"].map(|path| up.http.post("app", path).0), [200, 200, 500]);
    assert_eq!(up.http.post("other", "/metrics").0, 404);
    assert_eq!(up.http.post("app", "/metrics").1, "done");
    assert_eq!(metrics.0.post("app", "/").0, 404);

    for (series, wanted) in [
        (format!(r#"ebb_requests_total{{{APP},code="200"}}"#), 3.0),
        (format!(r#"ebb_requests_total{{{APP},code="500"}}"#), 1.0),
        (r#"ebb_requests_total{code="404"}"#.into(), 1.0),
        (own("request_duration_seconds_count"), 4.0),
        (cold("queue_wait_seconds_count"), 1.0),
        (own("requests_in_flight"), 0.0),
        (cold("cold_start_duration_seconds_count"), 1.0),
        (own("pods_desired"), 1.0),
        (own("pods_ready"), 1.0),
        (r#"ebb_plugin_failures_total{plugin="kpa",cause="trap"}"#.into(), 0.0),
    ] {
        metrics.until(&series, |value| value == wanted);
    }
    for series in ["calls_total", "call_seconds_total", "memory_peak_bytes"] {
        metrics.until(&format!(r#"ebb_plugin_{series}{{plugin="kpa"}}"#), |value| value > 0.0);
    }
    let phase = |name| metrics.value(&format!(r#"ebb_cold_start_phase_seconds_total{{{cold_labels},phase="{name}"}}"#));
    let phases: f64 = ["scale", "create", "start", "ready"].map(|name| phase(name).unwrap()).iter().sum();
    assert!((phases - metrics.value(&cold("cold_start_duration_seconds_sum")).unwrap()).abs() < 1e-5);

    home.output(&["delete", "app"]);
    eventually("its series are gone", || (!metrics.text().contains("app-00001")).then_some(()));
    home.apply(observability(json!({"request-metrics-protocol": "none"})));
    eventually("those of requests are off", || (!metrics.text().contains("ebb_request")).then_some(()));
    assert_eq!(metrics.value("ebb_leader"), Some(1.0));
}

#[test]
fn traces_and_metrics_reach_a_collector_by_either_protocol() {
    let home = Home::new();
    let (up, _) = start(&home);
    let parent = format!("traceparent: {PARENT}\r\ntracestate: a=b\r\n");
    assert_eq!(traced(up.http, &parent), PARENT);

    let grpc = |signal: &str| format!("/opentelemetry.proto.collector.{signal}Service/Export");
    for (protocol, traces, metrics) in [
        ("http/protobuf", "/v1/traces".into(), "/v1/metrics".into()),
        ("grpc", grpc("trace.v1.Trace"), grpc("metrics.v1.Metrics")),
    ] {
        let collector = Collector::start();
        let mut data = json!({"tracing-sampling-rate": "0.001", "metrics-export-interval": "1s"});
        data["request-metrics-export-interval"] = "1s".into();
        for prefix in ["tracing", "metrics", "request-metrics"] {
            data[format!("{prefix}-protocol")] = protocol.into();
            data[format!("{prefix}-endpoint")] = format!("http://{}", collector.address).into();
        }
        home.apply(observability(data));
        let until_metric = |name: &str| {
            collector.until(&metrics, |mut message: ExportMetricsServiceRequest| {
                let all = message.resource_metrics.pop()?.scope_metrics.pop()?.metrics;
                all.into_iter().find(|metric| metric.name == name)?.data
            })
        };
        assert!(matches!(until_metric("ebb_plugin_calls_total"), Data::Sum(sum) if sum.is_monotonic));
        let Data::Histogram(durations) = until_metric("ebb_request_duration_seconds") else { panic!("no histogram") };
        let point = &durations.data_points[0];
        assert!(has(&point.attributes, "revision", "app-00001") && point.count > 0, "{point:?}");
        assert_eq!(point.bucket_counts.len(), point.explicit_bounds.len() + 1);

        let unsampled = PARENT.replace("-01", "-00");
        assert_eq!(traced(up.http, &format!("traceparent: {unsampled}\r\n")), unsampled);
        let seen = traced(up.http, &parent);
        let span = collector.until(&traces, |mut message: ExportTraceServiceRequest| {
            message.resource_spans.pop()?.scope_spans.pop()?.spans.pop()
        });
        let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        assert_eq!(format!("00-{}-{}-01", hex(&span.trace_id), hex(&span.span_id)), seen);
        assert_eq!(format!("00-{}-{}-01", hex(&span.trace_id), hex(&span.parent_span_id)), PARENT);
        assert_eq!((span.name.as_str(), span.trace_state.as_str()), ("GET", "a=b"));
        assert!(has(&span.attributes, "kn.revision.name", "app-00001"), "{span:?}");
        assert!(has(&span.attributes, "url.path", "/header/traceparent"), "{span:?}");
    }
}

#[test]
fn a_collector_that_never_answers_costs_only_spans() {
    let home = Home::new();
    let (up, metrics) = start(&home);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    home.apply(observability(
        json!({"tracing-protocol": "grpc", "tracing-endpoint": url, "tracing-sampling-rate": "1"}),
    ));
    eventually("requests are sampled", || traced(up.http, "").ends_with("-01").then_some(()));
    // More than the queue and a batch hold. Had each waited for the collector, they would take hours.
    (0..5000).for_each(|_| assert_eq!(up.http.post("other", "/").0, 404));
    metrics.until(r#"ebb_telemetry_dropped_total{signal="traces"}"#, |count| count > 0.0);
    assert_eq!(up.http.post("app", "/").0, 200);
    up.interrupt();
    assert!(up.wait().success());
}

#[test]
fn requests_are_logged_as_json_or_by_a_template() {
    let home = Home::new();
    let (up, _) = start(&home);
    let with = |template: &str| {
        observability(json!({
            "logging.enable-request-log": "true", "logging.request-log-template": template, "tracing-protocol": "stdout",
        }))
    };
    assert_has(
        &home.error_output(&["apply", "-f", home.save(with("{{.Request.Verb}}"))]),
        "logging.request-log-template",
    );

    home.apply(with(""));
    let seen = eventually("the settings are in force", || Some(traced(up.http, "")).filter(|it| it.ends_with("-01")));
    // The line and the span have a queue each.
    let mut both = [(); 2].map(|()| serde_json::from_str::<Value>(&up.until_line(&seen[3..35])).unwrap());
    both.sort_by_key(|line| line["logger"] == "span");
    let [line, span] = both;
    let request = &line["httpRequest"];
    assert_eq!(
        json!([line["revision"], line["traceId"], request["status"], request["responseSize"], request["serverIp"]]),
        json!(["app-00001", seen[3..35], 200, "55", "127.0.0.1"])
    );
    let seconds = |time: &Value| time.as_str().unwrap().strip_suffix('s').unwrap().parse::<f64>().unwrap();
    assert!(seconds(&line["queueWait"]) <= seconds(&request["latency"]), "{line}");
    assert_eq!(span["spanId"], seen[36..52]);

    home.apply(with(r#"{{.Revision.Name}} gave {{.Response.Code}} to {{index .Request.Header "X-Who"}}"#));
    eventually("the template is in force", || {
        traced(up.http, "x-who: me\r\n");
        up.has_printed("app-00001 gave 200 to [me]").then_some(())
    });
}
