//! The request log's settings, and the Go template that may shape its lines.

use std::{collections::HashMap, sync::Arc};

use gtmpl_ng::{Context, Limits, Template, Value};

use super::{Reader, rules};

const KEY: &[&str] = &["logging.request-log-template"];

/// A template runs for every request, so a loop in it must not run long.
const MAX_ITERATIONS: usize = 1000;
const MAX_LINE_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct RequestLog {
    /// `None` for ebb's own JSON.
    pub format: Option<LineFormat>,
    pub has_probes: bool,
}

/// What is known of a request once it has ended.
#[derive(Default)]
pub struct RequestRecord {
    pub method: String,
    pub host: String,
    /// The path and the query.
    pub target: String,
    pub protocol: &'static str,
    pub client: String,
    pub user_agent: String,
    pub referer: String,
    /// Empty unless [`LineFormat::reads_headers`].
    pub headers: Vec<(String, String)>,
    pub request_bytes: Option<u64>,
    pub code: u16,
    pub response_bytes: u64,
    pub seconds: f64,
    pub namespace: String,
    pub service: String,
    pub configuration: String,
    pub revision: String,
    pub pod_ip: String,
    pub trace_id: String,
}

#[derive(Clone)]
pub struct LineFormat {
    text: String,
    template: Arc<Template>,
}

impl PartialEq for LineFormat {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl std::fmt::Debug for LineFormat {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.text.fmt(formatter)
    }
}

impl LineFormat {
    pub(super) fn read(reader: &Reader) -> Option<Self> {
        let text = reader.get(KEY, rules::TEXT).filter(|text| !text.is_empty())?;
        Self::new(text).inspect_err(|error| reader.refuse(KEY, format_args!("a Go template ({error})"))).ok()
    }

    fn new(text: String) -> Result<Self, String> {
        let limits = Limits::default().with_total_iterations(MAX_ITERATIONS).with_output_bytes(MAX_LINE_BYTES);
        let mut template = Template::with_limits(limits);
        template.parse(&text).map_err(|error| error.to_string())?;
        let format = Self { text, template: Arc::new(template) };
        format.render(&RequestRecord::default()).map(|_| format)
    }

    pub fn reads_headers(&self) -> bool {
        self.text.contains(".Header")
    }

    pub fn render(&self, record: &RequestRecord) -> Result<String, String> {
        let (path, query) = record.target.split_once('?').unwrap_or((&record.target, ""));
        let request = object([
            ("Method", record.method.as_str().into()),
            ("Host", record.host.as_str().into()),
            ("RequestURI", record.target.as_str().into()),
            ("URL", object([("Path", path.into()), ("RawQuery", query.into())])),
            ("Proto", record.protocol.into()),
            ("RemoteAddr", record.client.as_str().into()),
            ("UserAgent", record.user_agent.as_str().into()),
            ("Referer", record.referer.as_str().into()),
            ("ContentLength", record.request_bytes.map_or(Value::from(-1), Value::from)),
            ("Header", headers(&record.headers)),
        ]);
        let response = object([
            ("Code", record.code.into()),
            ("Size", record.response_bytes.into()),
            ("Latency", record.seconds.into()),
        ]);
        let revision = object([
            ("Name", record.revision.as_str().into()),
            ("Namespace", record.namespace.as_str().into()),
            ("Service", record.service.as_str().into()),
            ("Configuration", record.configuration.as_str().into()),
            ("PodIP", record.pod_ip.as_str().into()),
            // The proxy knows a pod by its address.
            ("PodName", "".into()),
        ]);
        let trace = record.trace_id.as_str().into();
        let all = object([("Request", request), ("Response", response), ("Revision", revision), ("TraceID", trace)]);
        self.template.render(&Context::from(all)).map_err(|error| error.to_string())
    }
}

fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Object(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

/// In the form of Go's `http.Header`: lists of values, under names such as `X-Request-Id`.
fn headers(fields: &[(String, String)]) -> Value {
    let capitalised = |word: &str| match word.split_at_checked(1) {
        Some((first, rest)) => first.to_ascii_uppercase() + rest,
        None => word.into(),
    };
    let mut lists = HashMap::<String, Vec<Value>>::new();
    for (name, value) in fields {
        lists.entry(name.split_inclusive('-').map(capitalised).collect()).or_default().push(value.as_str().into());
    }
    Value::Map(lists.into_iter().map(|(name, values)| (name, Value::Array(values))).collect())
}
