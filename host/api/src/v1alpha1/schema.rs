//! Adds v1alpha1 to a CRD. The fields that it shares with v1 have no schema, and are checked after conversion.
//! With the pod spelled out under each mode, the CRD would be too large for `kubectl apply`.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceConversion, CustomResourceDefinition, CustomResourceDefinitionVersion, ServiceReference,
    WebhookClientConfig, WebhookConversion,
};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::kind::{DEFINITIONS, Kind, VERSION};
use crate::SYSTEM_NAMESPACE;

pub fn add_to(definition: &mut CustomResourceDefinition) {
    let has_v1alpha1 = DEFINITIONS.contains(&definition.name_any().as_str());
    let Some(kind) = Kind::named(&definition.spec.names.kind).filter(|_| has_v1alpha1) else { return };
    let Some(stored) = definition.spec.versions.first().cloned() else { return };
    let root = json!({"openAPIV3Schema": closed(
        "An older way to write the object of the same name in v1.",
        json!({"spec": spec(kind), "status": status(kind)}),
    )});
    let schema = Some(serde_json::from_value(root).expect("a test has read each"));
    let version = CustomResourceDefinitionVersion { name: VERSION.into(), storage: false, schema, ..stored };
    definition.spec.versions.push(version);

    // The controller adds the caBundle.
    let service = ServiceReference {
        namespace: SYSTEM_NAMESPACE.into(),
        name: "ebb-controller".into(),
        path: Some("/convert".into()),
        port: Some(443),
    };
    let webhook = WebhookConversion {
        client_config: Some(WebhookClientConfig { service: Some(service), ..WebhookClientConfig::default() }),
        conversion_review_versions: vec!["v1".into()],
    };
    definition.spec.conversion = Some(CustomResourceConversion { strategy: "Webhook".into(), webhook: Some(webhook) });
}

fn spec(kind: Kind) -> Value {
    match kind {
        Kind::Service => service(),
        Kind::Configuration => configuration(),
        Kind::Revision => revision(),
        Kind::Route => closed("How to divide traffic.", json!({"generation": generation(), "traffic": traffic()})),
    }
}

fn service() -> Value {
    let pinned =
        json!({"configuration": configuration(), "revisionName": typed("string", "The Revision that serves.")});
    let mut revisions = typed("array", "The current Revision, and perhaps a candidate. Either may be @latest.");
    revisions["items"] = json!({"type": "string"});
    let percent = typed("integer", "The candidate's share, from 0 to 99.");
    let release = json!({"configuration": configuration(), "revisions": revisions, "rolloutPercent": percent});
    let fields = json!({
        "runLatest": closed("All traffic goes to the latest ready Revision.", json!({"configuration": configuration()})),
        "pinned": closed("All traffic goes to one Revision.", pinned),
        "release": closed("Traffic goes to the names current, candidate and latest.", release),
        "manual": typed("object", "The Service leaves its Configuration and its Route alone."),
        "build": as_in_v1(),
        "template": as_in_v1(),
        "traffic": traffic(),
        "generation": generation(),
    });
    closed("One of the modes runLatest, pinned, release and manual, or else the fields of v1.", fields)
}

fn configuration() -> Value {
    let template = closed("Each change makes a Revision.", json!({"metadata": as_in_v1(), "spec": revision()}));
    let fields =
        json!({"build": as_in_v1(), "revisionTemplate": template, "template": as_in_v1(), "generation": generation()});
    closed("What to run.", fields)
}

fn revision() -> Value {
    let fields = json!({
        "container": open(typed("object", "The only container.")),
        "concurrencyModel": typed("string", "Single or Multi: a containerConcurrency of 1 or 0."),
        "buildName": typed("string", "A buildRef to this Build of build.knative.dev/v1alpha1."),
        "servingState": typed("string", "Has no effect."),
        "generation": generation(),
    });
    open(closed("Also has the fields of v1.", fields))
}

fn traffic() -> Value {
    let target = open(closed("Also has the fields of v1.", json!({"name": typed("string", "The tag.")})));
    json!({"type": "array", "items": target})
}

fn status(kind: Kind) -> Value {
    let fields = match kind {
        Kind::Service | Kind::Route => json!({
            "domain": typed("string", "The host of url."),
            "domainInternal": typed("string", "The host of address.url, as is address.hostname."),
        }),
        Kind::Revision => json!({"imageDigest": typed("string", "The serving container's image, by its digest.")}),
        Kind::Configuration => return as_in_v1(),
    };
    open(closed("Also has the fields of v1.", fields))
}

fn generation() -> Value {
    typed("integer", "Has no effect.")
}

fn as_in_v1() -> Value {
    open(json!({"type": "object"}))
}

fn typed(name: &str, description: &str) -> Value {
    json!({"type": name, "description": description})
}

fn closed(description: &str, fields: Value) -> Value {
    json!({"type": "object", "description": description, "properties": fields})
}

fn open(mut schema: Value) -> Value {
    schema["x-kubernetes-preserve-unknown-fields"] = true.into();
    schema
}
