//! A KIngress. Gateways share their tables among namespaces, so nothing may get through that one of them would refuse.

use http::{HeaderName, HeaderValue};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use super::access;
use crate::{
    Entries,
    faults::Path,
    ingress::{HttpPath, Ingress, REDIRECTED, TRAFFIC, Visibility},
    names,
};

const HOST: &str = "a host name in lower case";

pub fn check(ingress: &Ingress, root: &Path) {
    let (spec, path, namespace) = (&ingress.spec, root.field("spec"), ingress.namespace().unwrap_or_default());
    if !["", "Enabled", REDIRECTED].contains(&spec.http_option.as_str()) {
        path.field("httpOption").expected("Enabled or Redirected", &spec.http_option);
    }
    // Requests for a plain Service may pass only a gateway, where nothing would check them.
    if !ingress.annotations().contains_key(TRAFFIC) {
        access::refuse_all(&ingress.metadata, None, &root.field("metadata"));
    }
    for (index, tls) in spec.tls.iter().enumerate() {
        let path = path.field("tls").at(index);
        path.field("secretName").require(&tls.secret_name);
        path.field("secretNamespace").require(&tls.secret_namespace);
    }
    for (index, rule) in spec.rules.iter().enumerate() {
        let path = path.field("rules").at(index);
        for (index, host) in rule.hosts.iter().enumerate() {
            let mut labels = host.split('.').skip(1);
            let is_own = labels.next() == Some(&namespace) && labels.next().is_none_or(|label| label == "svc");
            if !names::is_host(host) {
                path.field("hosts").at(index).expected(HOST, host);
            } else if rule.visibility == Visibility::ClusterLocal && !is_own {
                path.field("hosts")
                    .at(index)
                    .expected(format_args!("NAME.{namespace}, perhaps with .svc and more"), host);
            }
        }
        if rule.http.paths.is_empty() {
            path.field("http.paths").refuse("needs a path");
        }
        for (index, one) in rule.http.paths.iter().enumerate() {
            check_path(one, &namespace, &path.field("http.paths").at(index));
        }
    }
}

fn check_path(one: &HttpPath, namespace: &str, path: &Path) {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"?#".contains(&byte);
    if !(one.path.is_empty() || (one.path.starts_with('/') && one.path.bytes().all(is_plain))) {
        path.field("path").expected("a prefix that starts with /", &one.path);
    }
    if !(one.rewrite_host.is_empty() || names::is_host(&one.rewrite_host)) {
        path.field("rewriteHost").expected(HOST, &one.rewrite_host);
    }
    check_headers(
        &one.headers.iter().map(|(name, test)| (name.clone(), test.exact.clone())).collect(),
        &path.field("headers"),
    );
    check_headers(&one.append_headers, &path.field("appendHeaders"));

    let total: i64 = one.splits.iter().map(|split| i64::from(split.percent)).sum();
    if total != 100 && (total, one.splits.len()) != (0, 1) {
        path.field("splits").refuse(format_args!("the percents add up to {total}, not 100"));
    }
    for (index, split) in one.splits.iter().enumerate() {
        let path = path.field("splits").at(index);
        path.field("percent").within(Some(split.percent), 0, 100);
        if split.service_namespace != namespace {
            path.field("serviceNamespace").expected("the namespace of the KIngress", &split.service_namespace);
        }
        if !names::is_label(&split.service_name) {
            path.field("serviceName").expected("the name of a Service", &split.service_name);
        }
        if let IntOrString::Int(port) = split.service_port {
            path.field("servicePort").within(Some(port), 1, u16::MAX.into());
        }
        check_headers(&split.append_headers, &path.field("appendHeaders"));
    }
}

fn check_headers(headers: &Entries, path: &Path) {
    const FRAMING: [&str; 4] = ["host", "content-length", "transfer-encoding", "connection"];
    if headers.len() > 100 {
        path.refuse("may have at most 100 headers");
    }
    for (name, value) in headers {
        if !HeaderName::try_from(name).is_ok_and(|name| name.as_str().len() <= 256 && !FRAMING.contains(&name.as_str()))
        {
            path.at(name).refuse("is not a header that an ingress may use");
        }
        if HeaderValue::try_from(value).is_err() || value.len() > 4096 {
            path.at(name).refuse("must be one line of at most 4096 bytes");
        }
    }
}
