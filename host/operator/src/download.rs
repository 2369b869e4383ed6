//! Fetches manifests by their URLs: over HTTPS all the way, or with a checksum after `#sha256=`.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, anyhow, ensure};
use ebb_api::{names, yaml};
use reqwest::Certificate;
use serde_json::Value;

use crate::{
    object::{self, Id},
    resource::ManifestUrl,
};

const MAX_BYTES: usize = 16 << 20;
const MAX_URLS: usize = 32;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);
const CHECKSUM_HINT: &str = "#sha256= and the 64 digits that `sha256sum` prints for the file";

/// A cache, so that each URL is fetched once.
#[derive(Default)]
pub struct Downloads {
    fetched: HashMap<String, Vec<Value>>,
    /// Trusted besides the authorities of `ebb_net::client`.
    pub(crate) authorities: Vec<Certificate>,
}

impl Downloads {
    pub(crate) fn clear(&mut self) {
        self.fetched.clear();
    }

    /// The objects at these URLs, in order. The error names the URL.
    pub async fn objects(&mut self, urls: &[String]) -> Result<Vec<Value>, String> {
        if urls.len() > MAX_URLS {
            return Err(format!("there are {} manifests, and the limit is {MAX_URLS}", urls.len()));
        }
        let mut objects = Vec::new();
        for url in urls {
            if !self.fetched.contains_key(url) {
                let found = fetch(url, &self.authorities).await;
                let found = found.map_err(|error| format!("cannot use {url}: {error:#}"))?;
                self.fetched.insert(url.clone(), found);
            }
            objects.extend_from_slice(&self.fetched[url]);
        }
        Ok(objects)
    }
}

pub fn urls(manifests: &[ManifestUrl], version: &str) -> impl Iterator<Item = String> {
    manifests.iter().map(move |manifest| manifest.url.replace("${VERSION}", version))
}

async fn fetch(url: &str, authorities: &[Certificate]) -> anyhow::Result<Vec<Value>> {
    ensure!(url.starts_with("https://") || url.starts_with("http://"), "it must start with https:// or http://");
    let (url, checksum) = split_checksum(url)?;
    ensure!(url.starts_with("https://") || checksum.is_some(), "use https://, or end the URL with {CHECKSUM_HINT}");
    let client = ebb_net::client::builder()?.tls_certs_merge(authorities.to_vec()).https_only(checksum.is_none());
    let response = client.timeout(DOWNLOAD_TIMEOUT).build()?.get(url).send().await.map_err(|error| {
        match error.url().filter(|target| error.is_redirect() && target.scheme() == "http" && checksum.is_none()) {
            Some(_) => anyhow!("it redirects to plain HTTP; use another URL, or end this one with {CHECKSUM_HINT}"),
            None => anyhow!(ebb_net::client::root_cause(&error)),
        }
    })?;
    ensure!(response.status().is_success(), "the server answers {}", response.status());
    let bytes = ebb_net::client::read(response, MAX_BYTES).await?;
    let found = ebb_registry::sha256(&bytes);
    ensure!(checksum.is_none_or(|checksum| checksum.eq_ignore_ascii_case(&found)), "its checksum is {found}");
    parse(&String::from_utf8(bytes).context("it is not UTF-8")?)
}

/// The checksum is the URL's fragment, because Knative's schema has no field for one. No client sends a fragment.
fn split_checksum(url: &str) -> anyhow::Result<(&str, Option<&str>)> {
    let Some((url, fragment)) = url.split_once('#') else { return Ok((url, None)) };
    let is_checksum = |digits: &&str| digits.len() == 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    let checksum = fragment.strip_prefix("sha256=").filter(is_checksum);
    ensure!(checksum.is_some(), "a checksum is written as {CHECKSUM_HINT}");
    Ok((url, checksum))
}

fn parse(text: &str) -> anyhow::Result<Vec<Value>> {
    let documents = serde_saphyr::from_multiple_with_options::<Value>(text, yaml::options(MAX_BYTES));
    let documents =
        documents.map_err(|error| anyhow!(yaml::describe(&error)))?.into_iter().filter(|one| !one.is_null());
    let unlisted = documents.flat_map(|mut document| match document.get_mut("items") {
        Some(Value::Array(items)) => std::mem::take(items),
        _ => vec![document],
    });
    let objects =
        unlisted.zip(1..).map(|(object, number)| validate(object).with_context(|| format!("object {number}")));
    let objects = objects.collect::<anyhow::Result<Vec<_>>>()?;
    ensure!(!objects.is_empty(), "it holds no manifest");
    Ok(objects)
}

fn validate(mut object: Value) -> anyhow::Result<Value> {
    ensure!(object["metadata"].is_object(), "a manifest is a mapping with apiVersion, kind and metadata");
    if object["metadata"]["name"].is_null() {
        object["metadata"]["name"] = object::text(&object["metadata"]["generateName"]).trim_end_matches('-').into();
    }
    let id = Id::of(&object);
    // These go into a URL. The API has the stricter rules.
    let is_name = id.name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._:@".contains(letter));
    ensure!(is_name && !id.name.is_empty() && !id.name.starts_with('.'), "metadata.name is missing or malformed");
    ensure!(id.namespace.is_empty() || names::is_label(&id.namespace), "metadata.namespace is malformed");
    ensure!(id.api_version.splitn(2, '/').all(names::is_host), "apiVersion is missing or malformed");
    ensure!(!id.kind.is_empty(), "kind is missing");
    object.as_object_mut().map(|fields| fields.remove("status"));
    // Kubernetes fills in the rules of an aggregated role.
    if object.get("aggregationRule").is_some() {
        object.as_object_mut().map(|fields| fields.remove("rules"));
    }
    Ok(object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_as_editors_save_them_read_alike() {
        let clean = "apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: tidy-}\n";
        let expected = parse(clean).unwrap();
        assert_eq!(object::name(&expected[0]), "tidy");
        let listed = serde_json::json!({"kind": "List", "items": expected}).to_string();
        for text in
            [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), format!("---\n# A\n---\n{clean}---"), listed]
        {
            assert_eq!(parse(&text).unwrap(), expected, "{text:?}");
        }
    }

    #[test]
    fn error_says_why_text_is_not_a_manifest() {
        for (text, cause) in [
            ("", "holds no manifest"),
            ("<html>Sign in</html>", "object 1: a manifest is a mapping"),
            ("{apiVersion: v1, kind: Secret, metadata: {name: ../x}}", "metadata.name"),
            ("a: [", "line 1"),
        ] {
            let error = format!("{:#}", parse(text).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
