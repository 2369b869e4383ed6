//! OpenAPI v3, as far as `kubectl apply` and `kubectl explain` read it.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};
use tokio::{sync::OnceCell, task::spawn_blocking};

use crate::apiserver::{
    body,
    error::{ApiError, ApiResult},
    kinds::{self, Kind, KindSchema},
    store::Store,
};

/// The document of each root, such as `apis/serving.knative.dev/v1`. They are large, so each is built when first read.
pub struct OpenApi(BTreeMap<String, OnceCell<Bytes>>);

impl OpenApi {
    pub fn new(store: &Store) -> Self {
        let roots = store.kinds().flat_map(|kind| kind.versions().map(|version| kind.root(version)));
        Self(roots.map(|root| (root, OnceCell::new())).collect())
    }

    /// Returns `None` if `path` is neither the index nor a document.
    pub async fn get(&self, store: &Arc<Store>, path: &str) -> Option<ApiResult<Response>> {
        if path == "openapi/v3" {
            let paths =
                self.0.keys().map(|root| (root.clone(), json!({"serverRelativeURL": format!("/{path}/{root}")})));
            return Some(Ok(Json(json!({"paths": Map::from_iter(paths)})).into_response()));
        }
        let (root, text) = self.0.get_key_value(path.strip_prefix("openapi/v3/")?)?;
        let (store, root) = (store.clone(), root.clone());
        let build = move || document(&store, &root).map(|document| Bytes::from(document.to_string()));
        let text = text.get_or_try_init(async || {
            spawn_blocking(build)
                .await
                .map_err(ApiError::internal)?
                .ok_or_else(|| ApiError::internal("a kind has no schema"))
        });
        Some(text.await.map(|text| ([(CONTENT_TYPE, "application/json")], text.clone()).into_response()))
    }
}

fn document(store: &Store, root: &str) -> Option<Value> {
    let kinds: Vec<_> = store.kinds().filter_map(|kind| Some((kind, kind.version_at(root)?))).collect();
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

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures::FutureExt;
    use tokio::{runtime::Builder, task::spawn_blocking};

    use crate::apiserver::{ApiServer, store::Caller};

    /// Building takes long, and kubectl asks for the document with every `apply`.
    #[test]
    fn a_document_is_built_once_and_on_a_blocking_thread() {
        let runtime = Builder::new_current_thread().enable_all().max_blocking_threads(1).build().unwrap();
        let data_dir = tempfile::tempdir().unwrap();
        runtime.block_on(async {
            let server = ApiServer::open(data_dir.path()).unwrap();
            let get = |root: &str| {
                let request = http::Request::get(format!("/openapi/v3/{root}")).body(axum::body::Body::empty());
                server.router.handle(Caller::User, request.unwrap())
            };
            assert_eq!(get("apis/serving.knative.dev/v1").await.status(), 200);

            let (_release, released) = mpsc::channel::<()>();
            spawn_blocking(move || released.recv());
            assert!(get("apis/ebb.dev/v1alpha1").now_or_never().is_none(), "it was built on the runtime's thread");
            assert_eq!(get("apis/serving.knative.dev/v1").now_or_never().expect("it was kept").status(), 200);
            assert_eq!(get("apis/unknown/v1").now_or_never().expect("nothing is built").status(), 404);
        });
    }
}
