mod properties;

use serde_json::{Value, json};

use super::*;
use crate::{config::Config, defaults, faults::Faults, serving::Service, validation::Validator};

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "app", "namespace": "own"}, "spec": spec})
}

fn service(spec: Value) -> Value {
    object(API_VERSION, "Service", spec)
}

fn configuration(mut revision: Value) -> Value {
    revision["container"]["image"] = "app".into();
    json!({"revisionTemplate": {"spec": revision}})
}

fn run_latest(revision: Value) -> Value {
    json!({"runLatest": {"configuration": configuration(revision)}})
}

fn release(revisions: Value, percent: Value) -> Value {
    json!({"release": {"revisions": revisions, "rolloutPercent": percent, "configuration": configuration(json!({}))}})
}

fn after(convert: fn(&mut Value), object: &Value) -> Value {
    let mut object = object.clone();
    convert(&mut object);
    object
}

#[test]
fn modes_become_traffic() {
    let pinned = json!({"pinned": {"revisionName": "a", "configuration": configuration(json!({}))}});
    let latest = json!(["latest", null, 0]);
    for (spec, expected) in [
        (run_latest(json!({})), json!([[null, null, 100]])),
        (pinned, json!([[null, "a", 100]])),
        (release(json!(["a"]), json!(null)), json!([["current", "a", 100], latest])),
        (release(json!(["a", "@latest"]), json!(20)), json!([["current", "a", 80], ["candidate", null, 20], latest])),
    ] {
        let spec = &after(to_v1, &service(spec))["spec"];
        let targets = spec["traffic"].as_array().unwrap().iter();
        assert_eq!(Value::from_iter(targets.map(|it| json!([it["tag"], it["revisionName"], it["percent"]]))), expected);
        assert_eq!(spec["template"], json!({"spec": {"containers": [{"image": "app"}]}}));
    }
}

#[test]
fn older_fields_of_a_revision_become_those_of_v1() {
    let build = json!({"apiVersion": "build.knative.dev/v1alpha1", "kind": "Build", "name": "b"});
    for (written, mut expected) in [
        (json!({"concurrencyModel": "Single", "containerConcurrency": 0}), json!({"containerConcurrency": 1})),
        (json!({"concurrencyModel": "Multi"}), json!({"containerConcurrency": 0})),
        (json!({"buildName": "b", "generation": 3, "servingState": "Active"}), json!({"buildRef": build})),
    ] {
        expected["containers"] = json!([{"image": "app"}]);
        assert_eq!(after(to_v1, &service(run_latest(written)))["spec"]["template"]["spec"], expected);
    }
}

#[test]
fn a_change_through_v1_shows_whatever_the_hints_say() {
    let mut written = release(json!(["a", "b"]), json!(null));
    written["release"]["configuration"] = configuration(json!({"concurrencyModel": "Single"}));
    let mut stored = after(to_v1, &service(written));
    stored["spec"]["template"]["spec"]["containerConcurrency"] = 5.into();
    stored["spec"]["traffic"][0]["percent"] = 70.into();
    stored["spec"]["traffic"][1]["percent"] = 30.into();
    let mut expected = release(json!(["a", "b"]), json!(30));
    expected["release"]["configuration"] = configuration(json!({"containerConcurrency": 5}));
    assert_eq!(after(from_v1, &stored), service(expected));

    stored["spec"]["traffic"][1]["tag"] = "next".into();
    assert_eq!(after(from_v1, &stored)["spec"], stored["spec"]);
}

#[test]
fn a_status_has_what_older_clients_read() {
    let mut route = object(STORED_API_VERSION, "Route", json!({}));
    route["status"] = json!({
        "url": "https://app.example.com:8443", "address": {"url": "http://app.own.svc"}, "traffic": [{"tag": "a"}],
    });
    let status = &after(from_v1, &route)["status"];
    assert_eq!(
        [&status["domain"], &status["domainInternal"], &status["address"]["hostname"], &status["traffic"][0]["name"]],
        ["app.example.com", "app.own.svc", "app.own.svc", "a"]
    );

    let mut revision = object(STORED_API_VERSION, "Revision", json!({"containers": [{}, {"ports": [{}]}]}));
    revision["status"] = json!({"containerStatuses": [{"imageDigest": "sidecar"}, {"imageDigest": "app"}]});
    assert_eq!(after(from_v1, &revision)["status"]["imageDigest"], "app");
}

#[test]
fn a_fault_is_named_as_it_was_written() {
    let (one, two) = (json!(["a"]), json!(["a", "b"]));
    let revision = "spec.runLatest.configuration.revisionTemplate.spec";
    for (spec, start) in [
        (json!(null), "spec: needs one of runLatest, "),
        (json!({"manual": {}, "pinned": {}}), "spec: may have only one of pinned and manual"),
        (json!({"manual": {}, "traffic": []}), "spec: may have only one of manual and traffic"),
        (json!({"manual": true}), "spec.manual: must be an object, not true"),
        (json!({"manual": {}, "generation": "1"}), "spec.generation: must be a number"),
        (json!({"runLatest": {}}), "spec.runLatest.configuration: is required"),
        (json!({"runLatest": {"configuration": {}}}), "spec.runLatest.configuration.revisionTemplate: is required"),
        (json!({"runLatest": {"revisionName": "a"}}), "spec.runLatest.revisionName: is not a known field"),
        (json!({"pinned": {}}), "spec.pinned.revisionName: is required"),
        (json!({"template": {"spec": {}}}), "spec.template.spec: needs one of container and containers"),
        (json!({"template": {}, "traffic": [{"name": "a", "tag": "a"}]}), "spec.traffic[0]: may have only one of"),
        (release(json!([]), json!(0)), "spec.release.revisions: must list one or two"),
        (release(json!(["a", "b", "c"]), json!(0)), "spec.release.revisions: must list one or two"),
        (release(json!(["a", "@new"]), json!(0)), "spec.release.revisions[1]: must be the name of a Revision"),
        (release(one, json!(10)), "spec.release.rolloutPercent: needs a candidate"),
        (release(two.clone(), json!(100)), "spec.release.rolloutPercent: must be a whole number from 0 to 99, not 100"),
        (release(two, json!("5")), "spec.release.rolloutPercent: must be a whole number"),
        (run_latest(json!({"containers": []})), &format!("{revision}: may have only one of container and containers")),
        (run_latest(json!({"concurrencyModel": "One"})), &format!("{revision}.concurrencyModel: must be Single or")),
        (run_latest(json!({"concurrencyModel": "Multi", "containerConcurrency": 1})), &format!("{revision}: contai")),
        (run_latest(json!({"buildRef": {"namespace": "other"}})), &format!("{revision}.buildRef.namespace: must be")),
    ] {
        let faults = admit(&mut service(spec), None).unwrap_err().to_string();
        assert!(faults.starts_with(start), "{faults}");
    }
}

#[test]
fn messages_about_v1_get_the_written_names() {
    let error_paths = ErrorPaths::of(&service(release(json!(["a", "b"]), json!(1))));
    assert_eq!(
        error_paths.reword(
            "spec.template.spec.containers[0].image: see spec.build, spec.builder\nspec.traffic[1].revisionName"
        ),
        "spec.release.configuration.revisionTemplate.spec.container.image: see spec.release.configuration.build, \
         spec.builder\nspec.release.revisions[1]"
    );
}

#[test]
fn only_a_manifest_supersedes_the_form_that_was_there() {
    let (old, manifest) = (service(run_latest(json!({}))), service(json!({"manual": {}})));
    let mut merged = old.clone();
    merged["spec"]["manual"] = json!({});
    let admitted = |applied: Option<&Value>| {
        let mut new = merged.clone();
        new["metadata"]["annotations"][crate::keys::LAST_APPLIED] = json!(applied.map(Value::to_string));
        admit(&mut new, Some(&old)).ok().map(|()| new["spec"].take())
    };
    assert_eq!(admitted(Some(&manifest)).as_ref(), Some(&manifest["spec"]));
    assert_eq!([admitted(None), admitted(Some(&old)), admitted(Some(&merged))], [None, None, None]);
}

#[test]
fn a_fault_that_only_v1_finds_is_named_as_it_was_written() {
    for (revision, field) in
        [(json!({"timeoutSeconds": -1}), "timeoutSeconds"), (json!({"container": {"stdin": true}}), "container.stdin")]
    {
        let (written, config, faults) = (service(run_latest(revision)), Config::default(), Faults::default());
        let mut stored: Service = serde_json::from_value(after(to_v1, &written)).unwrap();
        defaults::service(&mut stored.spec, None, &stored.metadata, &config);
        Validator { config: &config, check_policy: &|_, _, _| {}, faults: &faults }.service(&stored, None);
        let message = ErrorPaths::of(&written).reword(&faults.to_string());
        assert!(
            message.starts_with(&format!("spec.runLatest.configuration.revisionTemplate.spec.{field}: ")),
            "{message}"
        );
    }
}

/// The `fieldsV1` that server-side apply records for a manifest that has no lists.
fn managed_fields(manifest: &Value) -> Value {
    let fields = manifest.as_object().into_iter().flatten();
    fields.map(|(name, value)| (format!("f:{name}"), managed_fields(value))).collect()
}

#[test]
fn either_kind_of_apply_replaces_a_field_that_was_written_another_way() {
    let probe = |action: &str| json!({"container": {"readinessProbe": {action: {"port": 80}}}});
    for (stored, written) in [
        (json!({"containerConcurrency": 5}), json!({"concurrencyModel": "Single"})),
        (json!({"concurrencyModel": "Single"}), json!({"containerConcurrency": 5})),
        (probe("tcpSocket"), probe("httpGet")),
    ] {
        let (old, manifest) = (service(run_latest(stored)), service(run_latest(written)));
        let applier = json!({"operation": "Apply", "apiVersion": API_VERSION, "fieldsV1": managed_fields(&manifest)});
        for metadata in [
            json!({"annotations": {crate::keys::LAST_APPLIED: manifest.to_string()}}),
            json!({"managedFields": [applier]}),
        ] {
            let mut merged = old.clone();
            json_patch::merge(&mut merged, &json!({"metadata": metadata, "spec": manifest["spec"]}));
            admit(&mut merged, Some(&old)).unwrap();
            assert_eq!(merged["spec"], manifest["spec"], "{metadata}");
        }
    }
}

#[test]
fn nulls_are_dropped_so_that_applying_again_changes_nothing() {
    let mut written = service(run_latest(json!({"container": {"env": null}})));
    admit(&mut written, None).unwrap();
    assert_eq!(written, service(run_latest(json!({}))));
}

#[test]
fn definitions_leave_room_in_the_annotation_of_kubectl_apply() {
    let older = Vec::from_iter(crate::crd::all().into_iter().filter(|one| one.spec.conversion.is_some()));
    assert_eq!(Vec::from_iter(older.iter().flat_map(|one| one.metadata.name.as_deref())), DEFINITIONS);
    older.iter().for_each(|one| assert!(json!(one).to_string().len() < 64 << 10, "{:?}", one.metadata.name));
}
