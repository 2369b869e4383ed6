//! `ingress`: the default class, and the objects that each class needs.

use ebb_api::{Entries, SYSTEM_NAMESPACE, ingress::CLASS_SUFFIX};
use serde_json::{Value, json};

use crate::{
    install::Install,
    object::{self, POD},
    rendered::Rendered,
    resource::{Gateway, Ingresses, Istio, KnativeServingSpec, Kourier},
};

pub const CLASSES: [&str; 5] = ["ebb", "contour", "gateway-api", "istio", "kourier"];

const CLASS_KEYS: [&str; 3] = ["ingress-class", "ingress.class", "clusteringress.class"];

const EXTERNAL: &str = "knative-ingress-gateway";
const LOCAL: &str = "knative-local-gateway";

pub fn add(rendered: &mut Rendered, install: &Install, spec: &KnativeServingSpec, fallback: Option<&str>) {
    let network = config_entries(spec, "network");
    let configured =
        CLASS_KEYS.iter().find_map(|key| network.get(*key)).map(|class| class.trim_end_matches(CLASS_SUFFIX));
    let enabled = match &spec.ingress {
        Some(Ingresses { istio, kourier, contour, gateway_api }) => {
            let switches = [istio.enabled, kourier.enabled, contour.enabled, gateway_api.enabled];
            let classes = ["istio", "kourier", "contour", "gateway-api"].into_iter().zip(switches);
            classes.filter_map(|(class, is_on)| is_on.then_some(class)).collect()
        }
        None => Vec::from_iter(configured.or(fallback)),
    };
    if let (None, Some(class), Some(index)) =
        (configured, enabled.first(), rendered.find(&["ConfigMap"], "config-network"))
    {
        *rendered.field_mut(index, "data.ingress-class", &[]) = format!("{class}{CLASS_SUFFIX}").into();
    }
    if let Some(class) = configured.filter(|class| ["istio", "kourier"].contains(class) && !enabled.contains(class)) {
        rendered.note(format!("spec.ingress.{class}: is not enabled, so the default class has no gateway"));
    }
    let settings = spec.ingress.clone().unwrap_or_default();
    for (class, given, default) in [
        ("istio", json!(settings.istio), json!(Istio::default())),
        ("kourier", json!(settings.kourier), json!(Kourier::default())),
    ] {
        if given != default && !enabled.contains(&class) {
            rendered.ignore(&format!("ingress.{class}"), "it is not enabled");
        }
    }
    if enabled.contains(&"kourier") {
        kourier(rendered, install, &settings.kourier);
    }
    if enabled.contains(&"istio") {
        let external = settings.istio.knative_ingress_gateway.as_ref().or(spec.knative_ingress_gateway.as_ref());
        let local = settings.istio.knative_local_gateway.as_ref().or(spec.cluster_local_gateway.as_ref());
        istio(rendered, install, spec, external, local);
    }
}

fn config_entries(spec: &KnativeServingSpec, name: &str) -> Entries {
    let spellings = [name.into(), format!("config-{name}")];
    spellings
        .iter()
        .filter_map(|name| spec.common.config.get(name))
        .flatten()
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

fn kourier(rendered: &mut Rendered, install: &Install, settings: &Kourier) {
    let changes = [
        ("Service", "spec", &["type"][..], json!(settings.service_type)),
        ("Service", "spec", &["loadBalancerIP"], json!(settings.service_load_balancer_ip)),
        ("Service", "spec", &["ports", "http", "nodePort"], json!(settings.http_port)),
        ("Service", "spec", &["ports", "https", "nodePort"], json!(settings.https_port)),
        ("Deployment", POD, &["volumes", "bootstrap", "configMap", "name"], json!(settings.bootstrap_configmap)),
    ];
    for mut one in install.read(include_str!("../install/kourier.yaml")) {
        for (kind, path, keys, value) in &changes {
            if object::kind(&one) == *kind && !(value.is_null() || *value == 0 || *value == "") {
                *object::field_mut(&mut one, path, keys) = value.clone();
            }
        }
        rendered.add(one);
    }
}

fn istio(
    rendered: &mut Rendered,
    install: &Install,
    spec: &KnativeServingSpec,
    external: Option<&Gateway>,
    local: Option<&Gateway>,
) {
    let config = config_entries(spec, "istio");
    let [externals, locals] = [("external-gateways", "gateway."), ("local-gateways", "local-gateway.")]
        .map(|(key, prefix)| gateways(&config, key, prefix));
    let default_local = locals.iter().find(|one| one.is_default(LOCAL));
    for mut one in install.read(include_str!("../install/istio.yaml")) {
        let settings = if object::name(&one) == EXTERNAL { external } else { local };
        let is_wanted = match (object::kind(&one), object::name(&one)) {
            (_, EXTERNAL) => true,
            ("Gateway", _) => default_local.is_some() || local.is_some(),
            _ => default_local.is_some_and(|default_local| default_local.service.1 == LOCAL),
        };
        if let Some(selector) = settings.map(|settings| &settings.selector).filter(|selector| !selector.is_empty()) {
            one["spec"]["selector"] = json!(selector);
        }
        if object::kind(&one) == "Service" {
            one["metadata"]["namespace"] = json!(default_local.map(|default_local| &default_local.service.0));
        } else if let Some(servers) = settings.map(|settings| &settings.servers).filter(|servers| !servers.is_empty()) {
            one["spec"]["servers"] = servers.iter().map(|server| rename_target_port(json!(server))).collect();
        }
        if is_wanted {
            rendered.add(one);
        }
    }
    // If only the local gateway's entry names Istio's namespace, assume that the external gateway is there too.
    let (namespace, name) = istio_service(spec);
    if let Some(index) =
        rendered.find(&["ConfigMap"], "config-istio").filter(|_| externals.is_empty() && namespace != "istio-system")
    {
        let entry =
            json!([{"name": EXTERNAL, "namespace": SYSTEM_NAMESPACE, "service": format!("{name}.{namespace}.svc")}]);
        *rendered.field_mut(index, "data.external-gateways", &[]) = entry.to_string().into();
    }
}

/// Knative's resource has one field in the spelling of Istio's protocol buffers.
fn rename_target_port(mut server: Value) -> Value {
    if let Some(Value::Object(port)) = server.get_mut("port")
        && let Some(target) = port.remove("target_port")
    {
        port.insert("targetPort".into(), target);
    }
    server
}

/// An entry of `config-istio`. Each pair is a namespace and a name.
struct GatewayEntry {
    gateway: (String, String),
    service: (String, String),
}

impl GatewayEntry {
    fn is_default(&self, name: &str) -> bool {
        self.gateway.0 == SYSTEM_NAMESPACE && self.gateway.1 == name
    }
}

/// Reads the list under `key`, and Knative's older form of one `PREFIX.NAME` key for each gateway. Malformed entries
/// are skipped here, and the Istio plugin refuses them.
fn gateways(config: &Entries, key: &str, prefix: &str) -> Vec<GatewayEntry> {
    let list: Value = config.get(key).and_then(|text| serde_saphyr::from_str(text).ok()).unwrap_or_default();
    let listed =
        object::items(&list).iter().map(|one| ["namespace", "name", "service"].map(|field| object::text(&one[field])));
    let by_key = config.iter().filter_map(|(key, host)| {
        let rest = key.strip_prefix(prefix)?;
        let (namespace, name) = rest.split_once('.').unwrap_or((SYSTEM_NAMESPACE, rest));
        Some([namespace, name, host.trim()])
    });
    let entries = listed.chain(by_key).filter_map(|[namespace, name, host]| {
        let mut labels = host.split('.').filter(|label| ebb_api::names::is_label(label)).map(String::from);
        let (service, service_namespace) = (labels.next()?, labels.next()?);
        Some(GatewayEntry { gateway: (namespace.into(), name.into()), service: (service_namespace, service) })
    });
    entries.collect()
}

pub fn istio_service(spec: &KnativeServingSpec) -> (String, String) {
    let config = config_entries(spec, "istio");
    let external = gateways(&config, "external-gateways", "gateway.").into_iter().next().map(|first| first.service);
    external.unwrap_or_else(|| {
        let local =
            gateways(&config, "local-gateways", "local-gateway.").into_iter().find(|one| one.service.1 == LOCAL);
        (local.map_or("istio-system".into(), |local| local.service.0), "istio-ingressgateway".into())
    })
}
