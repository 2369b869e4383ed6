use super::*;

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: added}}";

#[tokio::test]
async fn a_manifest_comes_by_https_all_the_way_or_has_its_checksum() {
    let test = Fixture::new(Component::Eventing).await;
    test.serve("map", MAP);
    let (https, http) = (format!("{}/map", test.url), format!("http://{}/map", test.server.http));
    let [right, wrong] = [MAP, "another"].map(|text| ebb_registry::sha256(text.as_bytes()));
    let spec = |url: &str| json!({"manifests": [{"URL": url}]});

    for (url, words) in [
        (http.clone(), "use https://, or end the URL with #sha256="),
        (format!("{https}?{http}"), "it redirects to plain HTTP"),
        (format!("{https}?{http}?{https}"), "it redirects to plain HTTP"),
        (format!("{http}#sha256={wrong}"), &format!("its checksum is {right}")),
        (format!("{https}#sha256={wrong}"), &format!("its checksum is {right}")),
        (format!("{http}#sha256="), "a checksum is written as"),
        (format!("{https}#sha512={right}"), "a checksum is written as"),
    ] {
        test.assert_fails(spec(&url), "DownloadFailed", words).await;
    }
    for url in [
        format!("{https}?{https}"),
        format!("{http}#sha256={right}"),
        format!("{https}?{http}#sha256={}", right.to_uppercase()),
    ] {
        test.assert_installs(spec(&url)).await;
    }
    assert_eq!(test.api.get("ConfigMap", "added")["metadata"]["name"], "added");

    let untrusted = Downloads::default().objects(&[https]).await.unwrap_err();
    assert!(untrusted.contains("certificate"), "{untrusted}");
}

#[tokio::test]
async fn releases_are_not_taken_by_plain_http() {
    let mut test = Fixture::new(Component::Eventing).await;
    test.url = format!("http://{}", test.server.http);
    test.assert_fails(json!({}), "DownloadFailed", "EBB_RELEASES_URL must start with https://").await;
}
