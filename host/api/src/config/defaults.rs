use kube::api::ObjectMeta;

use super::{Reader, name_template::NameTemplate, rules, rules::Rule};
use crate::{Entries, names, serving::DEFAULT_TIMEOUT_SECONDS};

/// `config-defaults`: the defaults and the upper limits of a template's fields.
#[derive(Clone, Debug, PartialEq)]
pub struct Defaults {
    pub timeout_seconds: i64,
    pub max_timeout_seconds: i64,
    pub response_start_timeout_seconds: i64,
    pub idle_timeout_seconds: i64,
    pub container_concurrency: i64,
    pub max_container_concurrency: i64,
    pub allow_unlimited_concurrency: bool,
    /// `None` leaves it to Kubernetes.
    pub enable_service_links: Option<bool>,
    pub requests: Entries,
    pub limits: Entries,
    container_name: NameTemplate,
    init_container_name: NameTemplate,
}

const SERVICE_LINKS: Rule<Option<bool>> = Rule("true, false or default", |text| {
    if text.eq_ignore_ascii_case("default") { Some(None) } else { rules::BOOLEAN.parse(text).map(Some) }
});

impl Defaults {
    pub(super) fn read(reader: &Reader) -> Self {
        let number = |key, default| reader.get(&[key], rules::COUNT).map_or(default, i64::from);
        let resources = |kind| {
            let read = |name| reader.get(&[&format!("revision-{name}-{kind}")], rules::QUANTITY);
            ["cpu", "memory", "ephemeral-storage"]
                .iter()
                .filter_map(|name| Some((name.to_string(), read(name)?)))
                .collect()
        };
        let name = |key, default| NameTemplate::read(reader, &[key], default, "a container's name", names::is_label);
        let config = Self {
            timeout_seconds: number("revision-timeout-seconds", DEFAULT_TIMEOUT_SECONDS),
            max_timeout_seconds: number("max-revision-timeout-seconds", 600),
            response_start_timeout_seconds: number("revision-response-start-timeout-seconds", 0),
            idle_timeout_seconds: number("revision-idle-timeout-seconds", 0),
            container_concurrency: number("container-concurrency", 0),
            max_container_concurrency: number("container-concurrency-max-limit", 1000),
            allow_unlimited_concurrency: reader
                .get(&["allow-container-concurrency-zero"], rules::BOOLEAN)
                .unwrap_or(true),
            enable_service_links: reader.get(&["enable-service-links"], SERVICE_LINKS).unwrap_or(Some(false)),
            requests: resources("request"),
            limits: resources("limit"),
            container_name: name("container-name-template", "user-container"),
            init_container_name: name("init-container-name-template", "init-container"),
        };

        let timeout = ("revision-timeout-seconds", config.timeout_seconds);
        let concurrency = ("container-concurrency", config.container_concurrency);
        let max_concurrency = ("container-concurrency-max-limit", config.max_container_concurrency);
        for ((key, value), (limit_key, limit)) in [
            (timeout, ("max-revision-timeout-seconds", config.max_timeout_seconds)),
            (("revision-response-start-timeout-seconds", config.response_start_timeout_seconds), timeout),
            (("revision-idle-timeout-seconds", config.idle_timeout_seconds), timeout),
            (concurrency, max_concurrency),
        ] {
            if value > limit {
                reader.refuse(&[key], format_args!("at most {limit_key}, which is {limit}"));
            }
        }
        for (key, _) in [timeout, max_concurrency].into_iter().filter(|(_, value)| *value == 0) {
            reader.refuse(&[key], "at least 1");
        }
        config
    }

    /// The name for a container that has none. A template that fails leaves it empty, which validation reports.
    pub fn container_name(&self, owner: &ObjectMeta, is_init: bool) -> String {
        let template = if is_init { &self.init_container_name } else { &self.container_name };
        template.render(owner, &[]).unwrap_or_default()
    }
}
