//! The class `contour`: an HTTPProxy for each host.

mod config;

use config::{Config, Installation};
use ebb_ingress_kit::{
    child_name, hash, invalid_configuration, items, name_value_list, object, object_name, objects_of_kind, output,
};
use ebb_sdk::{
    Entries, Failure, Fault,
    ingress::{
        self, Gateway, Input, Kingress, Needs, Output, Path, Protocol, Rule, SecretCopy, Translator, Visibility,
    },
    lookup,
};
use serde_json::{Value, json};

/// Names the ExtensionService that authorizes requests.
const AUTHORIZATION: &str = "contour.networking.knative.dev/extension-service";

struct Contour;

impl Translator for Contour {
    fn configure(configuration: &Entries) -> Result<Needs, Vec<Fault>> {
        Config::read(configuration).map(|_| Needs { reads: vec![], endpoints: false, xds: vec![] })
    }

    fn translate(input: &Input) -> Result<Output, Failure> {
        let (config, kingress) = (Config::read(&input.configuration).map_err(invalid_configuration)?, &input.kingress);
        let (mut objects, mut secrets, mut gateways) = (Vec::new(), Vec::new(), Vec::new());
        let (is_authorized, mut lacks_tls) = (lookup(&kingress.annotations, &[AUTHORIZATION]).is_some(), None);
        let installations =
            [(Visibility::External, Some(&config.external)), (Visibility::ClusterLocal, config.local.as_ref())];
        for (visibility, installation) in installations {
            let Some(Installation { class, service }) = installation else { continue };
            gateways.push(Gateway { service: service.clone(), visibility, proxy_protocol: false });
            for rule in kingress.rules.iter().filter(|rule| rule.visibility == visibility) {
                for host in &rule.hosts {
                    let (virtual_host, mut paths) =
                        (virtual_host(&config, kingress, rule, host, &mut secrets), rule.paths.clone());
                    // Contour asks for authorization only over TLS, so nothing else may reach the app.
                    if is_authorized && visibility == Visibility::External {
                        paths.iter_mut().for_each(|path| path.redirect_to_https = !is_challenge(path));
                        if virtual_host["tls"].is_null() {
                            paths.retain(is_challenge);
                            lacks_tls = Some(authorization_needs_tls(host));
                        }
                    }
                    if paths.is_empty() {
                        continue;
                    }
                    let spec = json!({"virtualhost": virtual_host, "routes": routes(&config, &paths)});
                    let name = child_name(&format!("{}-{class}-", kingress.name.name), host);
                    let mut proxy = object("projectcontour.io/v1", "HTTPProxy", &name, kingress, spec);
                    proxy["metadata"]["annotations"] = json!({"projectcontour.io/ingress.class": class});
                    objects.push(proxy);
                }
            }
        }
        Ok(Output {
            secrets,
            gateways,
            rejected: lacks_tls.or_else(|| objects_of_kind(&input.written, "HTTPProxy").find_map(rejection)),
            ..output(objects)
        })
    }
}

fn is_challenge(path: &Path) -> bool {
    path.prefix.starts_with("/.well-known/acme-challenge/")
}

fn authorization_needs_tls(host: &str) -> Failure {
    let message =
        format!("Contour authorizes only requests over TLS, so {host} is not served until it has a certificate.");
    Failure { reason: "AuthorizationNeedsTLS".into(), message }
}

fn virtual_host(
    config: &Config,
    kingress: &Kingress,
    rule: &Rule,
    host: &String,
    copies: &mut Vec<SecretCopy>,
) -> Value {
    let (kingress_name, is_public) = (&kingress.name, rule.visibility == Visibility::External);
    let secret = kingress.tls.iter().find(|tls| tls.hosts.contains(host)).map(|tls| {
        if tls.secret.namespace == kingress_name.namespace {
            return tls.secret.name.clone();
        }
        // A copy saves a TLSCertificateDelegation in the other namespace.
        let name = format!(
            "ebb-tls-{}",
            hash(&format!("{} {}/{}", kingress_name.name, tls.secret.namespace, tls.secret.name))
        );
        copies
            .push(SecretCopy { source: tls.secret.clone(), destination: object_name(&kingress_name.namespace, &name) });
        name
    });
    let annotation = |key| lookup(&kingress.annotations, &[key]).map(|(_, value)| value);
    let authorization = annotation(AUTHORIZATION).map(|name| {
        json!({"extensionRef": {"name": name, "namespace": annotation("contour.networking.knative.dev/extension-service-namespace")}})
    });
    json!({
        "fqdn": host,
        "tls": secret.or(config.default_secret.clone()).filter(|_| is_public).map(|name| json!({"secretName": name})),
        "corsPolicy": config.cors.as_ref().filter(|_| is_public),
        "authorization": authorization,
    })
}

/// Contour takes the most specific route and not the first, so a path that an earlier path hides is left out.
fn routes(config: &Config, paths: &[Path]) -> Vec<Value> {
    let hides = |earlier: &Path, path: &Path| {
        path.prefix.starts_with(&earlier.prefix)
            && earlier.match_headers.iter().all(|test| path.match_headers.contains(test))
    };
    let reachable =
        paths.iter().enumerate().filter(|(index, path)| !paths[..*index].iter().any(|earlier| hides(earlier, path)));
    reachable.map(|(_, path)| route(config, path)).collect()
}

fn route(config: &Config, path: &Path) -> Value {
    let set = |headers: &[(String, String)]| (!headers.is_empty()).then(|| json!({"set": name_value_list(headers)}));
    let services = path.splits.iter().map(|split| {
        json!({
            "name": split.service.name,
            "port": split.port,
            "weight": split.percent,
            "protocol": (split.protocol == Protocol::H2c).then_some("h2c"),
            "requestHeadersPolicy": set(&split.set_headers),
        })
    });
    let headers = path.match_headers.iter().map(|(name, value)| json!({"header": {"name": name, "exact": value}}));
    let rewrite = path.rewrite_host.clone().map(|host| ("Host".into(), host));
    json!({
        "conditions": Value::from_iter([json!({"prefix": path.prefix})].into_iter().chain(headers)),
        "services": Value::from_iter(services),
        "requestHeadersPolicy": set(&Vec::from_iter(path.set_headers.iter().cloned().chain(rewrite))),
        "permitInsecure": !path.redirect_to_https,
        "enableWebsockets": true,
        "timeoutPolicy": {"response": config.response_timeout, "idle": config.idle_timeout},
        // Only requests that never reached a backend are retried.
        "retryPolicy": {"count": 2, "retryOn": ["connect-failure", "refused-stream"]},
    })
}

fn rejection(proxy: Value) -> Option<Failure> {
    let valid = items(&proxy["status"]["conditions"]).find(|condition| {
        condition["type"] == "Valid" && condition["observedGeneration"] == proxy["metadata"]["generation"]
    });
    let causes: Vec<_> = items(&valid?["errors"]).filter_map(|error| error["message"].as_str()).collect();
    (valid?["status"] == "False").then(|| Failure {
        reason: "Rejected".into(),
        message: format!("Contour rejects the HTTPProxy {}: {}", proxy["metadata"]["name"], causes.join("; ")),
    })
}

ingress::export!(Contour);
