//! CustomResourceDefinitions, generated from the types.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps as Schema, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::{CustomResourceExt, ResourceExt};

use crate::{
    autoscaling::PodAutoscaler,
    caching::Image,
    domains::{ClusterDomainClaim, DomainMapping},
    ingress::Ingress,
    plugin::Plugin,
    serving::{Configuration, Revision, Route, Service},
    v1alpha1,
    validation::is_common_volume_field,
};

pub fn all() -> Vec<CustomResourceDefinition> {
    let mut definitions = vec![
        with_duck_labels(Service::crd(), &["addressable", "podspecable"]),
        with_duck_labels(Configuration::crd(), &["podspecable"]),
        Revision::crd(),
        with_duck_labels(Route::crd(), &["addressable"]),
        with_duck_labels(DomainMapping::crd(), &["addressable"]),
        PodAutoscaler::crd(),
        Ingress::crd(),
        ClusterDomainClaim::crd(),
        Image::crd(),
        Plugin::crd(),
    ];
    definitions.iter_mut().for_each(trim_schemas);
    definitions.iter_mut().for_each(v1alpha1::schema::add_to);
    definitions
}

/// Takes out of a derived schema what the API server should not enforce or fill in.
pub fn trim_schemas(definition: &mut CustomResourceDefinition) {
    for version in &mut definition.spec.versions {
        if let Some(root) = version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut()) {
            trim(root, false);
        }
    }
}

/// Knative Eventing finds by these labels what it can send to, and what it can bind a sink to.
fn with_duck_labels(mut definition: CustomResourceDefinition, duck_types: &[&str]) -> CustomResourceDefinition {
    definition
        .labels_mut()
        .extend(duck_types.iter().map(|duck_type| (format!("duck.knative.dev/{duck_type}"), "true".into())));
    definition
}

/// Written out in full, with Kubernetes' descriptions, one pod spec makes a definition of half a megabyte.
fn trim(schema: &mut Schema, in_pod: bool) {
    schema.nullable = None;
    schema.default = None;
    if in_pod {
        schema.description = None;
        // The webhook reports every missing field at once, and some that Kubernetes requires have defaults here.
        schema.required = None;
        // A quantity may be a fraction, which stays as it was written.
        if schema.x_kubernetes_int_or_string.take().is_some() {
            schema.x_kubernetes_preserve_unknown_fields = Some(true);
        }
    }
    let fields = schema.properties.as_ref();
    let has = |name: &str| fields.is_some_and(|fields| fields.contains_key(name));
    let (is_pod, is_volume, is_template) = (has("containers"), has("emptyDir"), has("metadata") && has("spec"));
    if is_pod {
        schema.required = None;
    }

    for (name, field) in schema.properties.iter_mut().flatten() {
        let is_knative_field = name.ends_with("imeoutSeconds") || name == "containerConcurrency" || name == "buildRef";
        match name.as_str() {
            "affinity" | "ephemeralContainers" | "lifecycle" => preserve_unknown_fields(field),
            name if is_volume && !is_common_volume_field(name) => preserve_unknown_fields(field),
            "metadata" if is_template => {
                let named = ["name", "labels", "annotations"];
                field.properties.iter_mut().for_each(|fields| fields.retain(|name, _| named.contains(&name.as_str())));
                field.properties.iter_mut().flatten().for_each(|(_, field)| trim(field, true));
                field.x_kubernetes_preserve_unknown_fields = Some(true);
                field.nullable = None;
            }
            "lastTransitionTime" => trim(field, true),
            _ => trim(field, in_pod || (is_pod && !is_knative_field)),
        }
    }
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        trim(items, in_pod);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(values)) = &mut schema.additional_properties {
        trim(values, in_pod);
    }
}

/// Leaves the checking of a large and rarely used field to the webhook.
fn preserve_unknown_fields(schema: &mut Schema) {
    let open =
        Schema { type_: Some("object".into()), x_kubernetes_preserve_unknown_fields: Some(true), ..Schema::default() };
    *schema = match schema.items {
        Some(_) => Schema {
            type_: Some("array".into()),
            items: Some(JSONSchemaPropsOrArray::Schema(Box::new(open))),
            ..Schema::default()
        },
        None => open,
    };
}
