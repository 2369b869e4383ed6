//! Admits a build only if its adapter takes it, and its author may create what that adapter plans.
//!
//! The kinds that were checked stay on the object, and the controller creates no other. So an adapter that is installed
//! or changed later cannot create more than was checked.

use std::sync::Arc;

use anyhow::ensure;
use ebb_api::{
    Entries,
    build::{self, Inputs, KINDS, Kinds},
    faults::Path,
    names,
    serving::{Configuration, Service},
};
use k8s_openapi::api::authentication::v1::UserInfo;
use kube::{Client, ResourceExt, api::ApiResource, core::GroupVersion, discovery};
use tokio::runtime::Handle;

use crate::builds::{Adapters, Unplanned, kind_of, rights};

pub struct Builds {
    pub adapters: Arc<Adapters>,
    /// `None` where there is only one user.
    pub authority: Option<(Client, Handle)>,
}

/// One version of a Service or a Configuration.
pub struct Version<'a> {
    inputs: Option<Inputs<'a>>,
    annotations: &'a Entries,
}

impl<'a> From<&'a Service> for Version<'a> {
    fn from(service: &'a Service) -> Self {
        Self { inputs: service.build_inputs(), annotations: service.annotations() }
    }
}

impl<'a> From<&'a Configuration> for Version<'a> {
    fn from(configuration: &'a Configuration) -> Self {
        Self { inputs: configuration.build_inputs(), annotations: configuration.annotations() }
    }
}

impl Builds {
    /// The value for [`KINDS`].
    pub fn kinds(&self, namespace: &str, new: Option<Inputs>, old: Option<Version>) -> Option<String> {
        match old.filter(|old| old.inputs == new) {
            Some(old) => old.annotations.get(KINDS).cloned(),
            None => Some(serde_json::json!(self.plan(namespace, &new?).ok()?).to_string()),
        }
    }

    pub fn check(&self, namespace: &str, user: &UserInfo, new: Version, old: Option<Version>, root: &Path) {
        let (path, kinds) = (root.field("spec.build"), build::kinds(new.annotations));
        let is_same = old.is_some_and(|old| old.inputs == new.inputs && build::kinds(old.annotations) == kinds);
        let Some(inputs) = new.inputs.filter(|_| !is_same) else { return };
        match self.plan(namespace, &inputs) {
            // Validation has named the missing one.
            _ if inputs.build.0.contains_key("kind") != inputs.build.0.contains_key("apiVersion") => {}
            Err(Unplanned::Invalid(faults)) => {
                faults.iter().for_each(|fault| path.field(&fault.key).refuse(&fault.message))
            }
            Err(Unplanned::Failed(cause)) => path.refuse(cause),
            Ok(_) => {}
        }
        for (version, kind) in &kinds {
            match self.may_create(user, version, kind, namespace) {
                _ if rights::is_ebbs_own(version) => path.refuse(format_args!("a {kind} of {version} is no build")),
                Ok(true) => {}
                Ok(false) => path.refuse(format_args!(
                    "this build runs as a {kind} ({version}), which {} may not create in the namespace {namespace}",
                    user.username.as_deref().unwrap_or_default()
                )),
                Err(error) => path.refuse(format_args!("cannot check the right to create a {kind}: {error:#}")),
            }
        }
    }

    fn plan(&self, namespace: &str, inputs: &Inputs) -> Result<Kinds, Unplanned> {
        let adapter = self.adapters.taking(&inputs.build.kind()).map_err(Unplanned::Failed)?;
        Ok(adapter
            .plan(&adapter.request(namespace, "build", inputs.build, inputs.image))?
            .iter()
            .map(kind_of)
            .collect())
    }

    fn may_create(&self, user: &UserInfo, version: &str, kind: &str, namespace: &str) -> anyhow::Result<bool> {
        let Some((client, runtime)) = &self.authority else { return Ok(true) };
        // The annotation is the user's to write, and this goes into a URL.
        ensure!(version.split('/').all(names::is_host), "{version:?} is no apiVersion");
        let kind = version.parse::<GroupVersion>()?.with_kind(kind);
        runtime.block_on(async {
            let resource = match discovery::pinned_kind(client, &kind).await {
                Ok((resource, _)) => resource,
                // It may be installed later, and the status says so until then. A role can name it already.
                Err(kube::Error::Discovery(_)) => ApiResource::from_gvk(&kind),
                Err(kube::Error::Api(refusal)) if refusal.code == 404 => ApiResource::from_gvk(&kind),
                Err(error) => return Err(error.into()),
            };
            Ok(rights::may(client, user.clone(), "create", &resource, namespace).await?)
        })
    }
}
