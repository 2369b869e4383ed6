//! Picks the logins for an image from pull secrets, as the kubelet does. It never runs a credential helper.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::Secret;
use oci_spec::distribution::Reference;
use serde::Deserialize;

use crate::write::secret_text;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Login {
    pub username: String,
    pub password: String,
    /// Both of the above, in base64.
    auth: String,
}

/// The logins to try for one image, the most specific first.
pub struct Logins {
    pub matching: Vec<Login>,
    /// What is wrong with the pull secrets. As for the kubelet, it matters only if the registry refuses.
    pub faults: Vec<String>,
}

#[derive(Default)]
pub struct Keyring {
    entries: Vec<(String, Login)>,
    faults: Vec<String>,
}

impl Keyring {
    pub fn add(&mut self, name: &str, secret: Option<&Secret>) {
        match secret.context("does not exist").and_then(read) {
            Ok(entries) => self.entries.extend(entries),
            Err(fault) => self.faults.push(format!("the pull secret {name:?} {fault}")),
        }
    }

    pub fn logins(&self, image: &Reference) -> Logins {
        let mut matching: Vec<_> = self.entries.iter().filter(|(place, _)| matches(place, image)).collect();
        matching.sort_by_key(|(place, _)| Reverse(place.len()));
        Logins { matching: matching.into_iter().map(|(_, login)| login.clone()).collect(), faults: self.faults.clone() }
    }
}

/// Its errors leave out their causes, which could quote a password.
fn read(secret: &Secret) -> anyhow::Result<BTreeMap<String, Login>> {
    #[derive(Deserialize)]
    struct File {
        auths: BTreeMap<String, Login>,
    }
    let mut entries = match (secret_text(secret, ".dockerconfigjson"), secret_text(secret, ".dockercfg")) {
        (Some(text), _) => serde_json::from_str(&text).ok().map(|file: File| file.auths),
        (None, Some(text)) => serde_json::from_str(&text).ok(),
        (None, None) => None,
    }
    .context("holds no registry login; make it with `kubectl create secret docker-registry`")?;
    for login in entries.values_mut().filter(|login| !login.auth.is_empty()) {
        let text = BASE64_STANDARD
            .decode(std::mem::take(&mut login.auth))
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok());
        let pair = text
            .as_deref()
            .and_then(|text| text.split_once(':'))
            .context("has an auth that is not USER:PASSWORD in base64")?;
        (login.username, login.password) = (pair.0.into(), pair.1.into());
    }
    Ok(entries)
}

/// A place is a host, in which `*` stands for one label, and perhaps a scheme and the start of a repository.
fn matches(place: &str, image: &Reference) -> bool {
    let place = place.split_once("://").map_or(place, |(_, rest)| rest);
    let (host, path) = place.split_once('/').unwrap_or((place, ""));
    let path = if matches!(path.trim_end_matches('/'), "v1" | "v2") { "" } else { path };
    let is_host = |registry: &str| {
        host.split('.').count() == registry.split('.').count()
            && host.split('.').zip(registry.split('.')).all(|(pattern, label)| match pattern.split_once('*') {
                Some((start, end)) => label.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
                None => pattern == label,
            })
    };
    (is_host(image.registry()) || is_host(image.resolve_registry())) && image.repository().starts_with(path)
}
