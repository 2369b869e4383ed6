//! What a KnativeEventing installs: the release manifests of Knative Eventing and of its sources.

use serde_json::{Value, json};

use crate::{
    download,
    object::{self, CONTAINERS, POD},
    overrides,
    rendered::Rendered,
    resource::{KnativeEventingSpec, Registry},
    version::Version,
};

pub const NAMESPACE: &str = "knative-eventing";

/// Where the releases are published.
pub const RELEASES: &str = "https://github.com";

/// The newest known patch of each of the latest three minor versions, the newest first.
const VERSIONS: [Version; 3] = [release(23, 0), release(22, 2), release(21, 4)];

const FILES: [&str; 4] = ["eventing-core", "in-memory-channel", "mt-channel-broker", "eventing-post-install"];

/// Each with its repository under `knative-extensions`, and its files.
const SOURCES: [(&str, &str, &[&str]); 6] = [
    ("ceph", "eventing-ceph", &["ceph"]),
    ("github", "eventing-github", &["github"]),
    ("gitlab", "eventing-gitlab", &["gitlab"]),
    (
        "kafka",
        "eventing-kafka-broker",
        &["eventing-kafka-controller", "eventing-kafka-source", "eventing-kafka-post-install"],
    ),
    ("rabbitmq", "eventing-rabbitmq", &["rabbitmq-source"]),
    ("redis", "eventing-redis", &["redis-source"]),
];

const fn release(minor: u16, patch: u16) -> Version {
    Version { major: 1, minor, patch: Some(patch) }
}

pub struct Eventing<'a> {
    spec: &'a KnativeEventingSpec,
    version: Version,
}

impl<'a> Eventing<'a> {
    /// Fails if `spec.version` is malformed or unknown.
    pub fn new(spec: &'a KnativeEventingSpec) -> Result<Self, String> {
        let given = spec.common.version.trim();
        if given.is_empty() || given.eq_ignore_ascii_case("latest") {
            return Ok(Self { spec, version: VERSIONS[0] });
        }
        let wanted: Version =
            given.parse().map_err(|()| format!("spec.version: must be X.Y or X.Y.Z, not {given:?}"))?;
        match VERSIONS.iter().find(|known| wanted.minors_after(**known) == Some(0)) {
            Some(known) => Ok(Self { spec, version: Version { patch: wanted.patch.or(known.patch), ..wanted } }),
            None if !spec.common.manifests.is_empty() => Ok(Self { spec, version: wanted }),
            None => Err(format!(
                "spec.version: this operator knows 1.{} to 1.{}, not {given}. For another, list its URLs in spec.manifests.",
                VERSIONS[2].minor, VERSIONS[0].minor
            )),
        }
    }

    pub fn version(&self) -> String {
        self.version.to_string()
    }

    /// Fails if a file of a release is needed, and `releases` is not HTTPS.
    pub fn urls(&self, releases: &str) -> Result<Vec<String>, String> {
        let (common, releases) = (&self.spec.common, releases.trim_end_matches('/'));
        let url = |repository: &str, version: Version, file: &str| match releases.starts_with("https://") {
            true => Ok(format!("{releases}/{repository}/releases/download/knative-v{version}/{file}.yaml")),
            false => Err(format!(
                "EBB_RELEASES_URL must start with https://, not {releases:?}. For a mirror with plain HTTP, list \
                     each file with its checksum in spec.manifests."
            )),
        };
        let mut urls = match common.manifests.is_empty() {
            true => FILES.iter().map(|file| url("knative/eventing", self.version, file)).collect::<Result<_, _>>()?,
            false => Vec::from_iter(download::urls(&common.manifests, &common.version)),
        };
        // A source numbers its patch releases separately from Eventing, so only X.Y.0 is sure to exist.
        let first = Version { patch: Some(0), ..self.version };
        for (name, repository, files) in SOURCES {
            if self.spec.source.get(name).is_some_and(|source| source.enabled) {
                for file in files {
                    urls.push(url(&format!("knative-extensions/{repository}"), first, file)?);
                }
            }
        }
        urls.extend(download::urls(&common.additional_manifests, &common.version));
        Ok(urls)
    }

    pub fn render(&self, downloaded: Vec<Value>) -> Result<Rendered, String> {
        let (spec, mut rendered) = (self.spec, Rendered::new(NAMESPACE, |_| None));
        overrides::check(&spec.common)?;
        rendered.extend(downloaded);
        for name in spec.source.keys().filter(|name| SOURCES.iter().all(|(known, ..)| known != name)) {
            rendered
                .ignore(&format!("source.{name}"), &format!("the sources are {}", SOURCES.map(|one| one.0).join(", ")));
        }
        overrides::config(&mut rendered, &spec.common);
        overrides::apply(&mut rendered, &spec.common, NAMESPACE);
        override_images(&mut rendered, &spec.common.registry);
        if !spec.default_broker_class.is_empty() {
            set_broker_class(&mut rendered, &spec.default_broker_class)?;
        }
        let (setting, mode) = ("sinkBindingSelectionMode", &spec.sink_binding_selection_mode);
        if !mode.is_empty()
            && let Some(webhook) = rendered.resolve(&["Deployment"], "eventing-webhook", setting)
        {
            let variable = json!({"name": "SINK_BINDING_SELECTION_MODE", "value": mode});
            rendered.set(
                webhook,
                CONTAINERS,
                &["eventing-webhook", "env", "SINK_BINDING_SELECTION_MODE"],
                variable,
                setting,
            );
        }
        Ok(rendered)
    }
}

/// An override may also name a variable, from which a controller takes the image of the pods that it starts.
fn override_images(rendered: &mut Rendered, registry: &Registry) {
    let mut unused = registry.overrides.clone();
    let mut find = |key: &str| {
        unused.remove(key);
        registry.overrides.get(key).cloned()
    };
    for workload in rendered.objects.iter_mut().filter(|one| !object::containers(one).is_empty()) {
        let parent = object::name(workload).to_owned();
        for container in object::containers_mut(workload) {
            let name = object::text(&container["name"]);
            let default =
                (!registry.default.is_empty()).then(|| registry.default.replace("${NAME}", image_name(container)));
            if let Some(image) = find(&format!("{parent}/{name}")).or(find(name)).or(default) {
                container["image"] = image.into();
            }
            for variable in container.get_mut("env").and_then(Value::as_array_mut).into_iter().flatten() {
                if let Some(image) = find(object::text(&variable["name"])) {
                    *variable = json!({"name": variable["name"], "value": image});
                }
            }
        }
        for secret in &registry.image_pull_secrets {
            object::field_mut(workload, POD, &["imagePullSecrets", &secret.name]);
        }
    }
    unused.keys().for_each(|key| {
        rendered.ignore(&format!("registry.override[{key}]"), "there is no such container or variable")
    });
}

/// The last part of the image's path. The container's name would not do, since different programs share one.
fn image_name(container: &Value) -> &str {
    let last = object::text(&container["image"]).rsplit_once('/').and_then(|(_, last)| last.split(['@', ':']).next());
    last.unwrap_or(object::text(&container["name"]))
}

fn set_broker_class(rendered: &mut Rendered, class: &str) -> Result<(), String> {
    let Some(map) = rendered.resolve(&["ConfigMap"], "config-br-defaults", "defaultBrokerClass") else { return Ok(()) };
    let entry = rendered.field_mut(map, "data.default-br-config", &[]);
    let malformed = |error| format!("config-br-defaults[default-br-config]: {}", ebb_api::yaml::describe(&error));
    let mut defaults: Value = serde_saphyr::from_str(entry.as_str().unwrap_or("{}")).map_err(malformed)?;
    *object::field_mut(&mut defaults, "clusterDefault.brokerClass", &[]) = class.into();
    *entry = defaults.to_string().into();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::read_spec;

    fn urls(spec: Value) -> Result<Vec<String>, String> {
        Eventing::new(&read_spec(&json!({"spec": spec}))?)?.urls("https://example.com/")
    }

    #[test]
    fn version_and_sources_choose_the_files() {
        let sources = Value::from_iter(SOURCES.map(|(name, ..)| (name, json!({"enabled": name != "redis"}))));
        let more = json!([{"URL": "https://example.com/${VERSION}/more.yaml"}]);
        let found = urls(json!({"version": "1.22", "source": sources, "additionalManifests": more})).unwrap();
        assert_eq!(found.len(), 4 + 7 + 1);
        assert_eq!(
            found[0],
            "https://example.com/knative/eventing/releases/download/knative-v1.22.2/eventing-core.yaml"
        );
        assert!(found[4].ends_with("/knative-extensions/eventing-ceph/releases/download/knative-v1.22.0/ceph.yaml"));
        assert_eq!(found[11], "https://example.com/1.22/more.yaml");
    }

    #[test]
    fn the_default_image_is_named_after_the_original() {
        let spec = read_spec(&json!({"spec": {"registry": {"default": "mirror.example/${NAME}:1"}}})).unwrap();
        let containers =
            json!([{"name": "dispatcher", "image": "a.example:1/cmd/mtping@sha256:00"}, {"name": "own", "image": "b"}]);
        let workload = json!({"kind": "Deployment", "spec": {"template": {"spec": {"containers": containers}}}});
        let rendered = Eventing::new(&spec).unwrap().render(vec![workload]).unwrap();
        let images = Vec::from_iter(object::containers(&rendered.objects[0]).iter().map(|one| &one["image"]));
        assert_eq!(images, ["mirror.example/mtping:1", "mirror.example/own:1"]);
    }

    #[test]
    fn another_version_needs_its_own_manifests() {
        assert!(urls(json!({"version": "1.7"})).unwrap_err().contains("knows 1.21 to 1.23"));
        assert_eq!(urls(json!({"version": "1.7", "manifests": [{"URL": "http://a/b"}]})).unwrap(), ["http://a/b"]);
    }
}
