//! Which of the things that a registry has beside an artifact count as its signature.

use ebb_api::config::{Config, PLUGIN_KEYS, PluginKeys};
use ebb_testing::{FakeRegistry, Signer};
use serde_json::{Value, json};

use crate::{Artifact, Keyring, Provenance, Registries, digest};

fn keys(entries: Value) -> PluginKeys {
    Config::default().with_map(PLUGIN_KEYS, &serde_json::from_value(entries).unwrap()).unwrap().plugin_keys
}

async fn start(has_referrers_api: bool) -> FakeRegistry {
    ebb_net::tls::provider();
    FakeRegistry::start(has_referrers_api).await
}

async fn find(registry: &FakeRegistry, known: Option<&Provenance>) -> Artifact {
    let image = format!("{}:v1", registry.repository).parse().unwrap();
    let (registries, logins) = (Registries::unrestricted(), Keyring::default().logins(&image));
    registries.changed_artifact(&image, &logins, None, known).await.unwrap().unwrap()
}

/// The names of the keys that have signed it, or the refusal.
async fn verify(artifact: &mut Artifact, keys: &PluginKeys) -> String {
    artifact.look_up_signatures().await.unwrap();
    let signers = artifact.provenance().signers(&artifact.digest(), keys);
    signers.map_or_else(|refusal| refusal.to_string(), |names| names.join(" "))
}

#[track_caller]
fn assert_unsigned(outcome: &str, ending: &str) {
    assert!(outcome.contains("is not signed") && outcome.ends_with(ending), "{outcome}");
}

/// `cosign.json` has what a registry held after each command.
#[tokio::test]
async fn what_cosign_has_written_is_verified_with_each_kind_of_key() {
    let recorded: Value = serde_json::from_str(include_str!("cosign.json")).unwrap();
    for case in recorded["cases"].as_array().unwrap() {
        let registry = start(false).await;
        registry.put("manifests/v1", recorded["manifest"].as_str().unwrap().as_bytes());
        for (path, content) in case["files"].as_object().unwrap() {
            let content = content.as_str().unwrap().as_bytes();
            registry.put(path, content);
            registry.put(&format!("manifests/{}", digest(content)), content);
        }
        let outcome = verify(&mut find(&registry, None).await, &keys(recorded["keys"].clone())).await;
        match case["signer"].as_str() {
            Some(signer) => assert_eq!(outcome, signer, "{}", case["command"]),
            None => assert_unsigned(&outcome, "an attestation, which is not a signature"),
        }
    }
}

#[tokio::test]
async fn only_a_signature_of_this_manifest_by_a_named_key_counts() {
    let [first, second, stranger] = [(); 3].map(|()| Signer::generate());
    let (keys, other) = (keys(json!({"a": first.public_key(), "b": second.public_key()})), digest(b"other"));
    for has_referrers_api in [true, false] {
        let registry = start(has_referrers_api).await;
        let subject = registry.push("v1", b"component");
        let artifact = &mut find(&registry, None).await;
        assert_unsigned(&verify(artifact, &keys).await, "a key of config-plugin-keys (a, b)");

        registry.attach(&subject, &first.attestation(&subject, "https://cyclonedx.org/bom"));
        assert_unsigned(&verify(artifact, &keys).await, "an attestation, which is not a signature");
        registry.attach(&subject, &first.bundle(&other));
        registry.attach_to_tag(&subject, first.simple_signing(&other));
        assert_unsigned(&verify(artifact, &keys).await, "a signature of another artifact");
        registry.attach(&subject, &json!({"messageSignature": {}}));
        assert_unsigned(&verify(artifact, &keys).await, "malformed or incomplete");
        let mut padded = first.bundle(&subject);
        padded["padding"] = "x".repeat(200_000).into();
        registry.attach(&subject, &padded);
        assert_unsigned(&verify(artifact, &keys).await, "too large for a signature");

        // The right payloads, with the named key's signatures of other payloads.
        let mut forged = first.bundle(&other);
        forged["dsseEnvelope"]["payload"] = first.bundle(&subject)["dsseEnvelope"]["payload"].take();
        registry.attach(&subject, &forged);
        registry.attach_to_tag(&subject, (first.simple_signing(&subject).0, first.simple_signing(&other).1));
        registry.attach(&subject, &stranger.bundle(&subject));
        assert!(verify(artifact, &keys).await.contains("is signed, but not by a key of config-plugin-keys (a, b)"));

        registry.attach_to_tag(&subject, second.simple_signing(&subject));
        assert_eq!(verify(artifact, &keys).await, "b");
        let mut logged = first.bundle(&subject);
        logged["verificationMaterial"] = json!({"tlogEntries": [{"logIndex": "7"}]});
        registry.attach(&subject, &logged);
        assert_eq!(verify(artifact, &keys).await, "a b");
        let refusal = artifact.provenance().signers(&other, &keys).unwrap_err();
        assert!(refusal.0.starts_with("the component is not that of"), "{refusal}");
    }
}

#[tokio::test]
async fn neither_a_moved_tag_nor_a_false_digest_lends_a_signature_to_another_manifest() {
    let (registry, signer) = (start(true).await, Signer::generate());
    let keys = keys(json!({"a": signer.public_key()}));
    registry.push("v1", b"unsigned");
    let mut unsigned = find(&registry, None).await;
    let signed = registry.push("v1", b"signed");
    registry.attach(&signed, &signer.bundle(&signed));
    assert_unsigned(&verify(&mut unsigned, &keys).await, "(a)");
    assert_eq!(verify(&mut find(&registry, None).await, &keys).await, "a");

    registry.push("v1", b"unsigned");
    registry.state_digest("manifests/v1", &signed);
    assert_unsigned(&verify(&mut find(&registry, None).await, &keys).await, "(a)");
}

#[tokio::test]
async fn referrers_are_read_across_pages_and_up_to_a_limit() {
    let (signer, stranger) = (Signer::generate(), Signer::generate());
    for (others, ending) in [(31, "a"), (100, "it has more attachments than ebb reads")] {
        let registry = start(true).await;
        let subject = registry.push("v1", b"component");
        (0..others).for_each(|_| registry.attach(&subject, &stranger.bundle(&subject)));
        registry.attach(&subject, &signer.bundle(&subject));
        let outcome = verify(&mut find(&registry, None).await, &keys(json!({"a": signer.public_key()}))).await;
        assert!(outcome.ends_with(ending), "{outcome}");
        assert_eq!(registry.take_requests().iter().filter(|request| *request == "GET blobs").count(), 32);
    }
}

#[tokio::test]
async fn asking_again_pulls_nothing_and_an_outage_is_no_answer() {
    let (registry, stranger) = (start(false).await, Signer::generate());
    let subject = registry.push("v1", b"component");
    registry.attach(&subject, &stranger.bundle(&subject));
    registry.attach_to_tag(&subject, stranger.simple_signing(&subject));
    let mut first = find(&registry, None).await;
    first.look_up_signatures().await.unwrap();
    registry.take_requests();

    let mut again = find(&registry, Some(first.provenance())).await;
    again.look_up_signatures().await.unwrap();
    assert_eq!(again.provenance(), first.provenance());
    assert_eq!(registry.take_requests(), ["HEAD manifests", "GET referrers", "HEAD manifests", "HEAD manifests"]);

    registry.set_down(true);
    let error = again.look_up_signatures().await.unwrap_err();
    assert_eq!(crate::Failure::of(&error).unwrap().retry_after().unwrap().as_secs(), 600);
    assert_eq!(again.provenance(), first.provenance());
}
