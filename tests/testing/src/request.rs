//! What the URL of a request to the API says.

use std::collections::HashMap;

use http::Uri;

pub struct RequestUrl {
    pub api_version: String,
    pub namespace: Option<String>,
    /// `None` for discovery.
    pub plural: Option<String>,
    pub name: Option<String>,
    pub is_status: bool,
    query: HashMap<String, String>,
}

impl RequestUrl {
    pub fn of(uri: &Uri) -> Self {
        let segments = Vec::from_iter(uri.path().split('/').skip(1));
        let (version, rest) = segments[1..].split_at(if segments[0] == "api" { 1 } else { 2 });
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(namespace.to_string()), rest),
            _ => (None, rest),
        };
        let [plural, name] = [0, 1].map(|index| rest.get(index).map(ToString::to_string));
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        Self {
            api_version: version.join("/"),
            namespace,
            plural,
            name,
            is_status: rest.get(2) == Some(&"status"),
            query,
        }
    }

    /// Empty if it is absent.
    pub fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }
}
