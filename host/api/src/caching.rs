//! A hint to whatever keeps images on the nodes. ebb writes these, and reads none.

use k8s_openapi::api::core::v1::LocalObjectReference;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::status::Status;

/// An image, and the credentials with which to pull it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "caching.internal.knative.dev", version = "v1alpha1", kind = "Image", namespaced, status = "Status")]
#[kube(doc = "An image that a Revision may need at short notice.", category = "knative-internal", category = "caching")]
#[kube(printcolumn = r#"{"name":"Image","type":"string","jsonPath":".spec.image"}"#)]
#[serde(rename_all = "camelCase")]
pub struct ImageSpec {
    pub image: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,
}
