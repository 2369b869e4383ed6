//! One JSON object for each line of the log, with the keys that Knative's have.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

use crate::Identity;

#[derive(Serialize)]
pub struct Line<'a, T> {
    timestamp: String,
    severity: &'a str,
    logger: &'a str,
    #[serde(flatten)]
    fields: T,
    commit: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<&'a str>,
}

impl<'a, T> Line<'a, T> {
    pub fn new(identity: &'a Identity, severity: &'a str, logger: &'a str, fields: T) -> Self {
        let (timestamp, pod) = (format!("{:.6}", Timestamp::now()), identity.pod.as_deref());
        Self { timestamp, severity, logger, fields, commit: identity.commit, pod }
    }
}

pub struct Json(pub Identity);

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Json {
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let (mut fields, metadata) = (Fields::default(), event.metadata());
        event.record(&mut fields);
        let severity = if *metadata.level() == tracing::Level::WARN { "WARNING" } else { metadata.level().as_str() };
        let line = serde_json::to_string(&Line::new(&self.0, severity, metadata.target(), fields.0));
        writeln!(writer, "{}", line.map_err(|_| fmt::Error)?)
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
