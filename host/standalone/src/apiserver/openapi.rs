//! OpenAPI v3, as far as `kubectl apply` and `kubectl explain` read it. Built on request, since it is large.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::apiserver::{
    body,
    kinds::{self, Kind, KindSchema},
    store::Store,
};

/// `root` is empty for the index, or else like `/apis/serving.knative.dev/v1`.
pub fn document(store: &Store, root: &str) -> Option<Value> {
    let kinds = store.kinds();
    let Some(root) = root.strip_prefix('/') else {
        let roots = kinds.flat_map(|kind| kind.versions().map(|version| kind.root(version)));
        let paths = roots.map(|root| (root.clone(), json!({"serverRelativeURL": format!("/openapi/v3/{root}")})));
        return Some(json!({"paths": Map::from_iter(paths)}));
    };
    let kinds: Vec<_> = kinds.filter_map(|kind| Some((kind, kind.version_at(root)?))).collect();
    let definitions = if kinds.first()?.0.is_custom() { kinds::definitions().collect() } else { Vec::new() };
    let mut generator = SchemaSettings::openapi3().into_generator();
    let (mut paths, mut schemas) = (Map::new(), Map::new());
    for (kind, version) in kinds {
        let gvk = json!({"group": kind.group, "version": version, "kind": kind.name});
        let mut schema = match kind.schema {
            KindSchema::BuiltIn { schema, .. } => {
                let reference = schema(&mut generator);
                let name = reference.get("$ref")?.as_str()?.rsplit('/').next()?;
                generator.definitions_mut().remove(name)?
            }
            KindSchema::Custom(_) => {
                let definition = definitions.iter().find(|found| found.metadata.name == Some(kind.resource()))?;
                let version = definition.spec.versions.iter().find(|found| found.name == version)?;
                let mut schema = json!(version.schema.as_ref()?.open_api_v3_schema);
                schema["properties"]["apiVersion"] = json!({"type": "string"});
                schema["properties"]["kind"] = json!({"type": "string"});
                schema["properties"]["metadata"] = generator.subschema_for::<ObjectMeta>().into();
                schema
            }
        };
        schema["x-kubernetes-group-version-kind"] = json!([gvk]);
        schemas.insert(kind.name.clone(), schema);
        paths.insert(path(kind, root), operations(&gvk));
    }
    schemas.extend(generator.take_definitions(false));
    let info = json!({"title": "ebb", "version": env!("CARGO_PKG_VERSION")});
    Some(json!({"openapi": "3.0.0", "info": info, "paths": paths, "components": {"schemas": schemas}}))
}

fn path(kind: &Kind, root: &str) -> String {
    let scope = if kind.is_namespaced { "/namespaces/{namespace}" } else { "" };
    format!("/{root}{scope}/{}/{{name}}", kind.plural)
}

/// Listing `fieldValidation` makes kubectl leave validation to the server. Strategic merge is not listed, because the
/// schemas do not say how lists merge. `kubectl apply` then sends merge patches.
fn operations(gvk: &Value) -> Value {
    let parameters = ["fieldValidation", "fieldManager", "dryRun"];
    let parameters = parameters.map(|name| json!({"name": name, "in": "query", "schema": {"type": "string"}}));
    let types = ["application/json-patch+json", "application/merge-patch+json", body::APPLY];
    let content = Map::from_iter(types.map(|name| (name.to_owned(), json!({}))));
    json!({"patch": {
        "x-kubernetes-action": "patch",
        "x-kubernetes-group-version-kind": gvk,
        "parameters": parameters,
        "requestBody": {"content": content},
        "responses": {"200": {"description": "OK"}},
    }})
}
