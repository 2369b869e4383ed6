use std::time::Duration;

use http::Uri;

use super::{
    Reader,
    request_log::{LineFormat, RequestLog},
    rules,
    rules::Rule,
};

/// `config-observability`: where metrics and traces go, and what is logged of requests.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observability {
    /// Every metric except the request metrics.
    pub metrics: Metrics,
    pub request_metrics: Metrics,
    pub tracing: Option<Tracing>,
    pub request_log: Option<RequestLog>,
    pub(super) log_url: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Metrics {
    Off,
    #[default]
    Served,
    /// Pushed by OTLP, and also served to Prometheus.
    Pushed {
        to: Collector,
        every: Duration,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tracing {
    /// `None` prints the spans.
    pub to: Option<Collector>,
    /// From 0 to 1.
    pub rate: f64,
}

/// An OpenTelemetry collector.
#[derive(Clone, Debug, PartialEq)]
pub struct Collector {
    pub url: Uri,
    pub is_grpc: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    None,
    Prometheus,
    Stdout,
    Http,
    Grpc,
}

const DEFAULT_EXPORT_INTERVAL: Duration = Duration::from_secs(60);
const MIN_EXPORT_INTERVAL: Duration = Duration::from_secs(1);

const METRICS_PROTOCOL: Rule<Protocol> = Rule("prometheus, http/protobuf, grpc or none", |text| {
    protocol(text).filter(|protocol| *protocol != Protocol::Stdout)
});
const TRACING_PROTOCOL: Rule<Protocol> = Rule("http/protobuf, grpc, stdout or none", |text| {
    protocol(text).filter(|protocol| *protocol != Protocol::Prometheus)
});
const RATE: Rule<f64> =
    Rule("a number from 0 to 1", |text| text.parse().ok().filter(|rate| (0.0..=1.0).contains(rate)));

fn protocol(text: &str) -> Option<Protocol> {
    Some(match text {
        "none" => Protocol::None,
        "prometheus" => Protocol::Prometheus,
        "stdout" => Protocol::Stdout,
        "http/protobuf" => Protocol::Http,
        "grpc" => Protocol::Grpc,
        _ => return None,
    })
}

impl Observability {
    pub(super) fn read(reader: &Reader) -> Self {
        let is_on = |key| reader.get(&[key], rules::BOOLEAN).unwrap_or(false);
        let (format, has_probes) = (LineFormat::read(reader), is_on("logging.enable-probe-request-log"));
        Self {
            metrics: Metrics::read(reader, "metrics"),
            request_metrics: Metrics::read(reader, "request-metrics"),
            tracing: Tracing::read(reader),
            request_log: is_on("logging.enable-request-log").then_some(RequestLog { format, has_probes }),
            log_url: reader.get(&["logging.revision-url-template"], rules::TEXT).filter(|url| !url.is_empty()),
        }
    }
}

impl Metrics {
    fn read(reader: &Reader, prefix: &str) -> Self {
        let every = reader.get(&[&format!("{prefix}-export-interval")], rules::ANY_DURATION);
        let every = every.filter(|every| !every.is_zero()).unwrap_or(DEFAULT_EXPORT_INTERVAL).max(MIN_EXPORT_INTERVAL);
        match destination(reader, prefix, METRICS_PROTOCOL) {
            (_, Some(to)) => Self::Pushed { to, every },
            (Some(Protocol::None), _) => Self::Off,
            _ => Self::Served,
        }
    }
}

impl Tracing {
    fn read(reader: &Reader) -> Option<Self> {
        let rate = reader.get(&["tracing-sampling-rate"], RATE).unwrap_or(0.0);
        match destination(reader, "tracing", TRACING_PROTOCOL) {
            (Some(Protocol::Stdout), _) => Some(Self { to: None, rate: 1.0 }),
            (_, to) => (to.is_some() && rate > 0.0).then_some(Self { to, rate }),
        }
    }
}

/// Reads `PREFIX-protocol` and `PREFIX-endpoint`.
fn destination(reader: &Reader, prefix: &str, rule: Rule<Protocol>) -> (Option<Protocol>, Option<Collector>) {
    let (protocol_key, endpoint_key) = (format!("{prefix}-protocol"), format!("{prefix}-endpoint"));
    let protocol = reader.get(&[&protocol_key], rule);
    let endpoint = reader.get(&[&endpoint_key], rules::TEXT).unwrap_or_default();
    if !endpoint.is_empty() && !reader.entries.contains_key(&protocol_key) {
        reader.refuse(&[&protocol_key], format_args!("http/protobuf or grpc, since {endpoint_key} is set"));
    }
    if !matches!(protocol, Some(Protocol::Http | Protocol::Grpc)) {
        return (protocol, None);
    }
    let url = collector_url(&endpoint);
    if url.is_none() {
        reader.refuse(&[&endpoint_key], "a URL such as http://collector.observability:4318, with no password");
    }
    (protocol, url.map(|url| Collector { url, is_grpc: protocol == Some(Protocol::Grpc) }))
}

/// As in Knative, a host and a port alone mean TLS.
fn collector_url(text: &str) -> Option<Uri> {
    let url: Uri = if text.contains("://") { text.parse() } else { format!("https://{text}").parse() }.ok()?;
    let (authority, host) = (url.authority()?, url.host().filter(|host| !host.is_empty())?);
    let is_plain = !authority.as_str().contains('@') && (authority == host || authority.port().is_some());
    (is_plain && matches!(url.scheme_str()?, "http" | "https")).then_some(url)
}
