//! The kinds that are served.

use ebb_api::v1alpha1;
use k8s_openapi::{
    api::{apps::v1::Deployment, batch::v1::Job, core::v1 as core},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::apiserver::{
    schema::StructuralSchema,
    table::{self, Column},
};

pub const NAMESPACES: &str = "namespaces";
pub const PODS: &str = "pods";
pub const SERVICE_ACCOUNTS: &str = "serviceaccounts";

/// Parsing the generated CRDs takes far less time and memory than deriving them from the Rust types.
const DEFINITIONS: &[&str] = &[
    include_str!("../../../../crds/clusterdomainclaims.networking.internal.knative.dev.yaml"),
    include_str!("../../../../crds/domainmappings.serving.knative.dev.yaml"),
    include_str!("../../../../crds/plugins.ebb.dev.yaml"),
    include_str!("../../../../crds/configurations.serving.knative.dev.yaml"),
    include_str!("../../../../crds/images.caching.internal.knative.dev.yaml"),
    include_str!("../../../../crds/ingresses.networking.internal.knative.dev.yaml"),
    include_str!("../../../../crds/podautoscalers.autoscaling.internal.knative.dev.yaml"),
    include_str!("../../../../crds/revisions.serving.knative.dev.yaml"),
    include_str!("../../../../crds/routes.serving.knative.dev.yaml"),
    include_str!("../../../../crds/services.serving.knative.dev.yaml"),
];

pub fn definitions() -> impl Iterator<Item = CustomResourceDefinition> {
    DEFINITIONS.iter().map(|yaml| serde_saphyr::from_str(yaml).expect("a unit test parses every CRD"))
}

pub struct Kind {
    pub group: String,
    /// The storage version.
    pub version: String,
    /// Whether the kind is also served as `serving.knative.dev/v1alpha1`.
    pub has_v1alpha1: bool,
    pub name: String,
    pub plural: String,
    pub short_names: Vec<String>,
    pub categories: Vec<String>,
    pub schema: KindSchema,
    pub columns: Vec<Column>,
    pub is_namespaced: bool,
    /// Whether `status` is a subresource.
    pub has_status: bool,
    /// False for Pods, Deployments and Events, which end with the process. They stay in memory, and only ebb writes
    /// them.
    pub is_persistent: bool,
}

pub enum KindSchema {
    Custom(StructuralSchema),
    BuiltIn {
        /// Converts to the Rust type and back, which drops unknown fields.
        round_trip: fn(&Value) -> Result<Value, String>,
        schema: fn(&mut SchemaGenerator) -> Schema,
    },
}

impl Kind {
    pub fn api_version(&self) -> String {
        self.api_version_of(&self.version)
    }

    pub fn api_version_of(&self, version: &str) -> String {
        if self.group.is_empty() { version.into() } else { format!("{}/{version}", self.group) }
    }

    pub fn versions(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.version.as_str()).chain(self.has_v1alpha1.then_some(v1alpha1::VERSION))
    }

    pub fn is_served_as(&self, api_version: &str) -> bool {
        self.versions().any(|version| self.api_version_of(version) == api_version)
    }

    /// The URL prefix of the kind's group in this version, such as `apis/batch/v1`.
    pub fn root(&self, version: &str) -> String {
        format!("{}/{}", if self.group.is_empty() { "api" } else { "apis" }, self.api_version_of(version))
    }

    /// The version of the kind that is served under the prefix `root`, if any.
    pub fn version_at(&self, root: &str) -> Option<&str> {
        self.versions().find(|version| self.root(version) == root)
    }

    /// As in `services.serving.knative.dev`.
    pub fn resource(&self) -> String {
        if self.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group) }
    }

    pub fn is_core(&self, plural: &str) -> bool {
        self.group.is_empty() && self.plural == plural
    }

    pub fn is_custom(&self) -> bool {
        matches!(self.schema, KindSchema::Custom(_))
    }

    pub fn is_namespace(&self) -> bool {
        self.is_core(NAMESPACES)
    }
}

pub fn all() -> Vec<Kind> {
    let category_all = || vec!["all".to_owned()];
    let mut kinds = vec![
        Kind { has_status: true, is_namespaced: false, ..built_in::<core::Namespace>(&["ns"]) },
        built_in::<core::ConfigMap>(&["cm"]),
        built_in::<core::Secret>(&[]),
        built_in::<core::ServiceAccount>(&["sa"]),
        Kind { has_status: true, categories: category_all(), ..built_in::<core::Service>(&["svc"]) },
        Kind { has_status: true, categories: category_all(), is_persistent: false, ..built_in::<core::Pod>(&["po"]) },
        Kind {
            has_status: true,
            categories: category_all(),
            is_persistent: false,
            ..built_in::<Deployment>(&["deploy"])
        },
        Kind { has_status: true, categories: category_all(), ..built_in::<Job>(&[]) },
        Kind { is_persistent: false, ..built_in::<core::Event>(&["ev"]) },
    ];
    definitions().for_each(|definition| kinds.extend(custom(&definition)));
    kinds
}

fn built_in<K: k8s_openapi::Resource + Serialize + DeserializeOwned + JsonSchema>(short_names: &[&str]) -> Kind {
    let round_trip = |object: &Value| match serde_path_to_error::deserialize::<_, K>(object) {
        Ok(object) => Ok(json!(object)),
        Err(error) => Err(error.to_string()),
    };
    Kind {
        group: K::GROUP.into(),
        version: K::VERSION.into(),
        has_v1alpha1: false,
        name: K::KIND.into(),
        plural: K::URL_PATH_SEGMENT.into(),
        short_names: short_names.iter().map(ToString::to_string).collect(),
        categories: Vec::new(),
        schema: KindSchema::BuiltIn { round_trip, schema: SchemaGenerator::subschema_for::<K> },
        columns: table::built_in(K::KIND),
        is_namespaced: true,
        has_status: false,
        is_persistent: true,
    }
}

fn custom(definition: &CustomResourceDefinition) -> impl Iterator<Item = Kind> {
    let names = &definition.spec.names;
    definition.spec.versions.iter().filter(|version| version.storage).map(|version| Kind {
        group: definition.spec.group.clone(),
        version: version.name.clone(),
        has_v1alpha1: definition.spec.versions.iter().any(|other| !other.storage && other.name == v1alpha1::VERSION),
        name: names.kind.clone(),
        plural: names.plural.clone(),
        short_names: names.short_names.clone().unwrap_or_default(),
        categories: names.categories.clone().unwrap_or_default(),
        schema: KindSchema::Custom(
            version.schema.as_ref().and_then(|schema| schema.open_api_v3_schema.as_ref()).into(),
        ),
        columns: table::custom(version.additional_printer_columns.as_deref().unwrap_or_default()),
        is_namespaced: definition.spec.scope == "Namespaced",
        has_status: version.subresources.as_ref().is_some_and(|subresources| subresources.status.is_some()),
        is_persistent: true,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_definition_is_served() {
        let (served, all): (Vec<_>, _) = (super::definitions().map(|one| one.spec).collect(), ebb_api::crd::all());
        assert_eq!(served.len(), all.len());
        all.iter().for_each(|one| assert!(served.contains(&one.spec), "{:?}", one.metadata.name));
    }
}
