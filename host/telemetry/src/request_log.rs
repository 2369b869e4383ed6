//! Writes a line for each request to standard output.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use ebb_api::config::{LineFormat, RequestRecord};
use serde_json::json;
use tokio::{sync::mpsc::Receiver, task::spawn_blocking};

use crate::{Identity, logs::Line, queue::DropCounter};

const MAX_BATCH: usize = 256;

/// A request, and how long it waited for a pod with a free slot.
pub type LoggedRequest = (Arc<RequestRecord>, Duration);

pub async fn write(
    identity: Identity,
    format: Option<LineFormat>,
    mut records: Receiver<LoggedRequest>,
    dropped: DropCounter,
) {
    let mut batch = Vec::new();
    while records.recv_many(&mut batch, MAX_BATCH).await > 0 {
        let (identity, format, dropped) = (identity.clone(), format.clone(), dropped.clone());
        let batch = std::mem::take(&mut batch);
        let write = move || {
            let line = |(record, waited): &LoggedRequest| match &format {
                Some(format) => format.render(record).ok(),
                None => default_line(&identity, record, *waited).ok(),
            };
            let lines = Vec::from_iter(batch.iter().filter_map(|record| Some(line(record)? + "\n")));
            let written = io::stdout().write_all(lines.concat().as_bytes()).map_or(0, |()| lines.len());
            dropped.add(batch.len() - written);
        };
        let _ = spawn_blocking(write).await;
    }
}

/// `httpRequest` and `traceId` are where readers of Knative's request log look.
fn default_line(identity: &Identity, record: &RequestRecord, waited: Duration) -> serde_json::Result<String> {
    let fields = json!({
        "namespace": record.namespace,
        "service": record.service,
        "configuration": record.configuration,
        "revision": record.revision,
        "host": record.host,
        "traceId": record.trace_id,
        "queueWait": format!("{:.6}s", waited.as_secs_f64()),
        "httpRequest": {
            "requestMethod": record.method,
            "requestUrl": record.target,
            "requestSize": record.request_bytes.map(|bytes| bytes.to_string()),
            "protocol": record.protocol,
            "remoteIp": record.client,
            "userAgent": record.user_agent,
            "referer": record.referer,
            "serverIp": record.pod_ip,
            "status": record.code,
            "responseSize": record.response_bytes.to_string(),
            "latency": format!("{:.6}s", record.seconds),
        },
    });
    serde_json::to_string(&Line::new(identity, "INFO", "request", fields))
}
