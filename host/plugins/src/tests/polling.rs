//! What following a tag asks of its registry.

use std::future::ready;

use ebb_api::config::PluginKeys;
use ebb_testing::{FakeApi, FakeRegistry};
use serde_json::json;

use crate::source::{Request, Sources};

#[tokio::test]
async fn a_tag_that_has_not_moved_costs_one_head() {
    ebb_net::tls::provider();
    let registry = FakeRegistry::start(false).await;
    let source = &serde_json::from_value(json!({"image": format!("{}:v1", registry.repository)})).unwrap();
    let (cluster, _tasks) = FakeApi::new().cluster().await;
    let (sources, mut seen, last) = (Sources::new(cluster), None, &mut None);
    for content in ["first", "second"] {
        registry.push("v1", content.as_bytes());
        let request = Request { source, keys: &PluginKeys::None, seen: seen.as_ref(), in_use: None, is_pinned: false };
        let component = sources.read(request, last, ready(None)).await.unwrap().unwrap();
        assert_eq!(component.bytes, content.as_bytes());
        let request = Request { seen: Some(&component.version), ..request };
        assert!(sources.read(request, last, ready(None)).await.unwrap().is_none());
        assert_eq!(registry.take_requests(), ["HEAD manifests", "GET manifests", "GET blobs", "HEAD manifests"]);
        seen = Some(component.version);
    }
}
