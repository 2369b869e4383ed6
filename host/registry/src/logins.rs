//! Picks the logins for an image from pull secrets, as the kubelet does. It never runs a credential helper.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::{PodSpec, Secret, ServiceAccount};
use kube::{Api, Client};
use oci_spec::distribution::Reference;
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Login {
    pub username: String,
    pub password: String,
    /// Both of the above, in base64.
    auth: String,
    /// The name of the pull secret that it is from.
    #[serde(skip)]
    secret: String,
}

/// The logins to try for one image, the most specific first.
pub struct Logins {
    pub matching: Vec<Login>,
    /// What is wrong with the pull secrets. As for the kubelet, it matters only if the registry refuses.
    pub faults: Vec<String>,
}

impl Login {
    pub fn new(username: String, password: String) -> Self {
        Self { username, password, ..Self::default() }
    }
}

/// Names the pull secrets, and shows nothing of what they hold.
impl fmt::Display for Logins {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let names: BTreeSet<_> = self.matching.iter().map(|login| format!("{:?}", login.secret)).collect();
        match names.len() {
            0 => write!(formatter, "no pull secret"),
            1 => write!(formatter, "the pull secret {}", String::from_iter(names)),
            _ => write!(formatter, "the pull secrets {}", Vec::from_iter(names).join(" and ")),
        }
    }
}

#[derive(Default)]
pub struct Keyring {
    entries: Vec<(String, Login)>,
    faults: Vec<String>,
}

pub fn service_account(pod: &PodSpec) -> &str {
    pod.service_account_name.as_deref().filter(|name| !name.is_empty()).unwrap_or("default")
}

/// The names of the pull secrets of a pod and of its service account.
pub async fn pull_secrets(client: &Client, namespace: &str, pod: &PodSpec) -> kube::Result<Vec<String>> {
    let account = Api::<ServiceAccount>::namespaced(client.clone(), namespace).get_opt(service_account(pod)).await?;
    let mut references = pod.image_pull_secrets.clone().unwrap_or_default();
    references.extend(account.and_then(|account| account.image_pull_secrets).unwrap_or_default());
    // A name goes into a URL.
    Ok(references.into_iter().map(|reference| reference.name).filter(|name| ebb_api::names::is_host(name)).collect())
}

impl Keyring {
    pub async fn of_pod(client: &Client, namespace: &str, pod: &PodSpec) -> kube::Result<Self> {
        let (secrets, mut keyring) = (Api::<Secret>::namespaced(client.clone(), namespace), Self::default());
        for name in pull_secrets(client, namespace, pod).await? {
            keyring.add(&name, secrets.get_opt(&name).await?.as_ref());
        }
        Ok(keyring)
    }

    pub fn add(&mut self, name: &str, secret: Option<&Secret>) {
        match secret.context("does not exist").and_then(read) {
            Ok(entries) => {
                let named = entries.into_iter().map(|(key, login)| (key, Login { secret: name.into(), ..login }));
                self.entries.extend(named);
            }
            Err(fault) => self.faults.push(format!("the pull secret {name:?} {fault}")),
        }
    }

    pub fn logins(&self, image: &Reference) -> Logins {
        let mut matching: Vec<_> = self.entries.iter().filter(|(key, _)| matches(key, image)).collect();
        matching.sort_by_key(|(key, _)| Reverse(key.len()));
        Logins { matching: matching.into_iter().map(|(_, login)| login.clone()).collect(), faults: self.faults.clone() }
    }
}

/// The errors leave out their causes, which could quote a password.
fn read(secret: &Secret) -> anyhow::Result<BTreeMap<String, Login>> {
    #[derive(Deserialize)]
    struct File {
        auths: BTreeMap<String, Login>,
    }
    let entry = |name| secret.data.as_ref()?.get(name);
    let mut entries = match (entry(".dockerconfigjson"), entry(".dockercfg")) {
        (Some(json), _) => serde_json::from_slice(&json.0).ok().map(|file: File| file.auths),
        (None, Some(json)) => serde_json::from_slice(&json.0).ok(),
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

/// A key of a Docker config file is a host, in which `*` stands for one label, and perhaps a scheme and the start of a
/// repository.
fn matches(key: &str, image: &Reference) -> bool {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest);
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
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
