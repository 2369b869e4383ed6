use std::collections::HashMap;

use gtmpl_ng::Value;
use kube::api::ObjectMeta;

use super::{Reader, reader::Rule, rules};
use crate::{Entries, ingress::EBB_CLASS, names};

/// `config-network`: the ingress class and the shape of hosts.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    pub ingress_class: String,
    /// The scheme of public URLs.
    pub scheme: String,
    domain_template: NameTemplate,
    tag_template: NameTemplate,
}

const SCHEME: Rule<String> = Rule("http or https", |text| matches!(text, "http" | "https").then(|| text.into()));

impl Network {
    pub(super) fn read(reader: &Reader) -> Self {
        Self {
            ingress_class: reader
                .get(&["ingress-class", "ingress.class"], rules::TEXT)
                .unwrap_or_else(|| EBB_CLASS.into()),
            scheme: reader
                .get(&["default-external-scheme", "defaultExternalScheme"], SCHEME)
                .unwrap_or_else(|| "http".into()),
            domain_template: NameTemplate::read(
                reader,
                &["domain-template", "domainTemplate"],
                "{{.Name}}.{{.Namespace}}.{{.Domain}}",
                "a host name",
                names::is_host,
            ),
            tag_template: NameTemplate::read(
                reader,
                &["tag-template", "tagTemplate"],
                "{{.Tag}}-{{.Name}}",
                "a DNS label",
                names::is_service_name,
            ),
        }
    }

    /// The public host for `name`, which is the Route's own or a tag's.
    pub fn host(&self, route: &ObjectMeta, name: &str, domain: &str) -> Result<String, String> {
        self.domain_template.render(route, &[("Name", name), ("Domain", domain)])
    }

    /// What stands for the Route's name in the hosts of a tag.
    pub fn tagged_name(&self, route: &ObjectMeta, tag: &str) -> Result<String, String> {
        self.tag_template.render(route, &[("Tag", tag)])
    }
}

/// A Go template that yields a name.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct NameTemplate(String);

impl NameTemplate {
    pub fn read(reader: &Reader, keys: &[&str], default: &str, what: &str, is_valid: fn(&str) -> bool) -> Self {
        let template = Self(reader.get(keys, rules::TEXT).unwrap_or_else(|| default.into()));
        let sample = ObjectMeta { name: Some("app".into()), namespace: Some("team".into()), ..ObjectMeta::default() };
        let by_object = template.0.contains(".Labels") || template.0.contains(".Annotations");
        match template.render(&sample, &[("Tag", "tag"), ("Domain", "example.com")]) {
            // The sample lacks whichever labels the template expects.
            Ok(name) if is_valid(&name) || by_object => {}
            Ok(name) => reader.refuse(keys, format_args!("a template that gives {what} (this gives {name:?})")),
            Err(error) => reader.refuse(keys, format_args!("a Go template ({error})")),
        }
        template
    }

    pub fn render(&self, object: &ObjectMeta, extra: &[(&str, &str)]) -> Result<String, String> {
        let text = |text: &Option<String>| Value::from(text.clone().unwrap_or_default());
        let map = |entries: &Option<Entries>| {
            Value::Map(entries.iter().flatten().map(|(key, value)| (key.clone(), value.clone().into())).collect())
        };
        let mut fields = HashMap::from([
            ("Name".to_owned(), text(&object.name)),
            ("Namespace".to_owned(), text(&object.namespace)),
            ("Labels".to_owned(), map(&object.labels)),
            ("Annotations".to_owned(), map(&object.annotations)),
        ]);
        fields.extend(extra.iter().map(|&(key, value)| (key.to_owned(), value.into())));
        // Go prints nothing for a key that a map of strings lacks.
        let rendered = gtmpl_ng::template(&self.0, Value::Object(fields)).map_err(|error| error.to_string())?;
        Ok(rendered.replace("<no value>", ""))
    }
}
