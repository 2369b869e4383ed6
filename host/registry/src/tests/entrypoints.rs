//! Reading an image's entry point.

use std::collections::HashMap;

use ebb_api::standby::Entrypoint;

use super::*;

/// Manifests and blobs, by digest.
#[derive(Default)]
struct Repository(HashMap<String, String>);

impl Repository {
    fn add(&mut self, content: Value) -> Value {
        let (content, digest) = (content.to_string(), crate::digest(content.to_string().as_bytes()));
        let descriptor = json!({"mediaType": "application/json", "size": content.len(), "digest": digest});
        self.0.insert(digest, content);
        descriptor
    }

    fn image(&mut self, config: Value) -> Value {
        let config = self.add(json!({"config": config}));
        self.add(json!({"config": config, "layers": []}))
    }

    fn index(&mut self, images: &[(&str, &str, &str)]) -> Value {
        let manifests = Vec::from_iter(images.iter().map(|(os, architecture, program)| {
            let mut image = self.image(json!({"Entrypoint": [program]}));
            image["platform"] = json!({"os": os, "architecture": architecture});
            image
        }));
        self.add(json!({"manifests": manifests}))
    }

    async fn read(&self, image: &Value) -> Result<Entrypoint, String> {
        let files = self.0.clone();
        let file = async move |Path((_, digest)): Path<(String, String)>| {
            files.get(&digest).cloned().ok_or(StatusCode::NOT_FOUND)
        };
        let host = serve(Router::new().route("/v2/app/{kind}/{digest}", get(file))).await;
        let image: Reference = format!("{host}/app@{}", image["digest"].as_str().unwrap()).parse().unwrap();
        let logins = Keyring::default().logins(&image);
        Registries::unrestricted().entrypoint(&image, &logins).await.map_err(|error| format!("{error:#}"))
    }
}

#[tokio::test]
async fn entry_point_comes_from_the_image_or_from_the_platforms_that_a_pod_can_run_on() {
    let mut repository = Repository::default();
    let image = repository.image(json!({"Entrypoint": null, "Cmd": ["nginx"], "StopSignal": "SIGQUIT", "Env": null}));
    let expected = Entrypoint { command: vec![], args: vec!["nginx".into()], stop_signal: Some("SIGQUIT".into()) };
    assert_eq!(repository.read(&image).await, Ok(expected));

    let others = [("windows", "amd64", "app.exe"), ("unknown", "unknown", ""), ("linux", "s390x", "/other")];
    let index = repository.index(&[&others[..], &[("linux", "amd64", "/app"), ("linux", "arm64", "/app")]].concat());
    assert_eq!(repository.read(&index).await.unwrap().command, ["/app"]);
}

#[tokio::test]
async fn entry_point_that_cannot_be_trusted_is_refused_with_the_cause() {
    let mut repository = Repository::default();
    let tampered = repository.image(json!({"Cmd": ["good"]}));
    repository.0.values_mut().for_each(|content| *content = content.replace("good", "evil"));
    for (image, ending) in [
        (tampered, "does not match its digest"),
        (repository.index(&[("linux", "amd64", "/a"), ("linux", "arm64", "/b")]), "different entry points"),
        (repository.index(&[("windows", "amd64", "/a")]), "no platform for Linux on amd64 or arm64"),
        (repository.index(&[("linux", "amd64", "/a"); 9]), "over 8 platforms for amd64 and arm64"),
        (repository.image(json!({"Cmd": ["a".repeat(40_000)]})), "over 32 KiB"),
    ] {
        let error = repository.read(&image).await.unwrap_err();
        assert!(error.ends_with(ending), "{error}");
    }
}
